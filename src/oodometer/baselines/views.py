"""Views of an image: short vectors that each describe one aspect of it. Nothing here is fitted.

Stored detectors hold these vectors, so what a function computes must not change.
"""

import math
from collections.abc import Sequence

import numpy as np

from oodometer.baselines.columns import LayerReader
from oodometer.baselines.numerics import fewer_channels, one_blas_thread, unit_rows
from oodometer.baselines.resampling import along_axes, local_mean, resizing
from oodometer.baselines.spectra import grain, jpeg_copies, lines_and_bands
from oodometer.registry import Array, State

_MAX_LAYERS, _MAX_WIDTH = 4, 512
_TEXTURE_CHANNELS, _PATCH_CHANNELS, _MAX_PATCH_VALUES = 64, 256, 2**18
_QUANTILES, _INTENSITY_PIXELS, _SPECTRUM_SIDE = 16, 4096, 256
_EDGE_SIDE, _EDGE_CELLS, _EDGE_DIRECTIONS = 32, 4, 8
AS_JPEG = "-as-jpeg"
"""Ends the name of a view that was taken of a JPEG copy of the picture."""


def evenly_spaced(names: list[str]) -> list[str]:
    """Up to four evenly spaced layers. A deep network's last is the least useful, and left out."""
    if len(names) <= _MAX_LAYERS:
        return names
    return [names[round(place)] for place in np.linspace(0, len(names) - 2, _MAX_LAYERS)]


def direction(means: Array) -> Array:
    """The square roots of `[N, C, cells]`, which tame heavy tails, as rows of unit length."""
    roots = fewer_channels(_roots(means), _MAX_WIDTH // means.shape[2])
    return unit_rows(roots.reshape(len(roots), -1))


def table_view(read: LayerReader, points: Array) -> Array:
    """The view of a user's table, from the reader's points with their added last column."""
    columns, added = points[:, :-1], points[:, -1:]
    if read.angles and read.angles.is_embedding:
        return np.hstack([direction(columns[..., None]), added], dtype=np.float32)
    return fewer_channels(columns.astype(np.float32), _MAX_WIDTH)


def of_maps(maps: Sequence[Array]) -> State:
    """The views of feature maps `[N, C, *spatial]`, which are in the network's order.

    A view that joins several layers has one array for each, named `VIEW/LAYER`.
    """
    middle = maps[len(maps) // 2].shape[2:]
    with one_blas_thread():
        grids = [_no_finer_than(middle, np.moveaxis(each, 1, -1)) for each in maps]
        listed = [each.reshape(len(each), -1, each.shape[-1]) for each in grids]
        views = {
            f"peaks/{n}": direction(each.max(axis=1)[..., None]) for n, each in enumerate(listed)
        }
        views |= {"fine-texture": _correlations(listed[0]), "patches": _patches(grids[-2:])}
        if len(listed) > 1:
            views["texture"] = _correlations(listed[1])
    return views


def of_pixels(images: Array) -> State:
    """The views of pictures or volumes `[N, C, *spatial]` that need no network."""
    views = {"intensity": _quantiles(images)}
    if images.ndim == 4:
        views |= {"grain": grain(images), "edges": _edges(images)}
        top, left = (max(side - _SPECTRUM_SIDE, 0) // 2 for side in images.shape[2:])
        images = images[:, :, top : top + _SPECTRUM_SIDE, left : left + _SPECTRUM_SIDE]
        views[f"lines{AS_JPEG}"], views[f"bands{AS_JPEG}"] = lines_and_bands(jpeg_copies(images))
    views["lines"], views["bands"] = lines_and_bands(images)
    return views


def _roots(values: Array) -> Array:
    return np.copysign(np.sqrt(np.abs(values)), values).astype(np.float32, copy=False)


def _no_finer_than(grid: Sequence[int], values: Array) -> Array:
    """Average a map `[N, *spatial, C]` down along each axis that is longer than the grid's."""
    sides = zip(grid, values.shape[1:-1], strict=False)
    return along_axes(values, [resizing(min(new, old), old, True) for new, old in sides])


def _correlations(values: Array) -> Array:
    """How pairs of channels of `[N, places, C]` vary together over each image."""
    channels = fewer_channels(values.swapaxes(1, 2), _TEXTURE_CHANNELS)
    channels = channels - channels.mean(axis=2, keepdims=True)
    products = channels @ channels.swapaxes(1, 2)
    squares = products.diagonal(axis1=1, axis2=2)
    # A channel that is all but constant would otherwise be correlated by rounding alone.
    lengths = np.sqrt(squares + 1e-3 * squares.mean(axis=1, keepdims=True))
    lengths[lengths == 0] = 1
    pairs = np.triu_indices(channels.shape[1], 1)
    first, second = (each[:: len(each) // _MAX_WIDTH + 1] for each in pairs)
    return products[:, first, second] / lengths[:, first] / lengths[:, second]


def _patches(maps: Sequence[Array]) -> Array:
    """Maps `[N, *spatial, C]` side by side on the coarsest one's grid, each at unit length.

    Without that length, the distance between two patches would mostly say how busy they are.
    """
    maps = [each for each in maps if each.ndim == maps[-1].ndim]
    grid = list(min((each.shape[1:-1] for each in maps), key=math.prod))
    width = sum(min(each.shape[-1], _PATCH_CHANNELS) for each in maps)
    while math.prod(grid) * width > _MAX_PATCH_VALUES:
        grid[np.argmax(grid)] = math.ceil(max(grid) / 2)
    parts = []
    for each in maps:
        sides = zip(grid, each.shape[1:-1], strict=True)
        smooth = along_axes(
            each, [resizing(new, old, True) @ local_mean(old, 3) for new, old in sides]
        )
        rows = fewer_channels(_roots(smooth).reshape(-1, each.shape[-1]), _PATCH_CHANNELS)
        parts.append(unit_rows(rows))
    return np.hstack(parts, dtype=np.float16).reshape(len(maps[0]), *grid, width)


def _edges(pictures: Array) -> Array:
    """A coarse histogram of oriented gradients: how strongly each part brightens in each way."""
    with one_blas_thread():
        small = _no_finer_than([_EDGE_SIDE] * 2, pictures.mean(axis=1, dtype=np.float32)[..., None])
        padded = np.pad(small, [(0, 0), (1, 1), (1, 1), (0, 0)], "edge")
        down = padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1]
        right = padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2]
        angles = np.linspace(0, 2 * np.pi, _EDGE_DIRECTIONS, endpoint=False, dtype=np.float32)
        # The fourth power leaves a gradient to the two or three directions nearest its own.
        shares = np.square(np.square(np.cos(np.arctan2(down, right) - angles).clip(0)))
        cells = _no_finer_than([_EDGE_CELLS] * 2, np.hypot(down, right) * shares)
    return unit_rows(_roots(cells).reshape(len(cells), -1))


def _quantiles(images: Array) -> Array:
    """Evenly spaced quantiles of each channel, from a regular sample of its pixels."""
    sides = images.shape[2:]
    step = max(1, int((math.prod(sides) / _INTENSITY_PIXELS) ** (1 / len(sides))))
    sample = images[:, :, *[slice(None, None, step)] * len(sides)]
    ordered = np.sort(sample.reshape(*images.shape[:2], -1), axis=2)
    places = (np.arange(_QUANTILES) + 0.5) / _QUANTILES * ordered.shape[2]
    return ordered[:, :, places.astype(int)].reshape(len(images), -1)
