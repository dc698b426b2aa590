"""Summaries of an image's power spectrum, in which acquisition faults stand out."""

from functools import reduce

import numpy as np

from oodometer.baselines.numerics import one_blas_thread
from oodometer.corruptions.harmless import through_jpeg
from oodometer.registry import Array

_BANDS_PER_AXIS = {2: 6, 3: 4}
_POWER_FLOOR = 1e-6
# About the steps, in grey levels of 255, to which a JPEG of quality 75 rounds these frequencies.
_JPEG_FREQUENCIES, _JPEG_STEPS = (0.1, 0.2, 0.3, 0.42, 0.6), (6, 9, 15, 30, 50)
_JPEG_ERROR_PER_STEP = 0.2
_COPY_QUALITY = 80
_TILE_SIDE, _MAX_TILES_PER_SIDE = 32, 12
_RING_EDGES = 0.045, 0.09, 0.13, 0.18, 0.25, 0.35, 0.5  # in cycles per pixel


def lines_and_bands(images: Array) -> tuple[Array, Array]:
    """Two summaries of `[N, C, *spatial]`, which don't depend on brightness or contrast.

    Lines are the mean log power at each frequency of each axis: ghosts, motion and resampling
    weaken whole lines of k-space. Bands are the log of the mean power in a coarse grid of
    frequencies, with and without a Hann window: noise and stripes add power.
    """
    axes = tuple(range(1, images.ndim - 1))
    grey = images.mean(axis=1, dtype=np.float32)
    grey -= grey.mean(axes, keepdims=True)
    sd = np.sqrt(np.square(grey).mean(axes, keepdims=True))
    grey /= np.where(sd > 0, sd, 1)
    shape = grey.shape[1:]
    with one_blas_thread():
        plain, windowed = _power(grey), _power(grey * _hann(shape))
        bands = [np.log(_banded(each, shape) + _POWER_FLOOR) for each in (plain, windowed)]
    logs = np.log(np.add(plain, _POWER_FLOOR, out=plain), out=plain)
    lines = [logs.mean(tuple({*axes} - {axis})) for axis in axes]
    # Only the last axis holds each frequency once; the others hold it with both signs.
    lines[:-1] = [(each + np.roll(each[:, ::-1], 1, axis=1)) / 2 for each in lines[:-1]]
    lines = [each[:, : side // 2 + 1] for each, side in zip(lines, shape, strict=True)]
    return np.concatenate(lines, axis=1), np.concatenate(bands, axis=1)


def grain(pictures: Array) -> Array:
    """How much fine detail there is in `[N, C, rows, columns]`, at the pictures' own resolution.

    Small tiles are spread over each picture, and their power is averaged in rings of frequency.
    The quartiles over the tiles tell smooth regions from busy ones, and ignore burnt-in text.
    Power counts only where it exceeds the error of a good JPEG.
    """
    side = min(_TILE_SIDE, *pictures.shape[2:])
    rows, columns = (_tile_places(length, side) for length in pictures.shape[2:])
    tiles = pictures.take(rows, axis=2).take(columns, axis=4).mean(axis=1, dtype=np.float32)
    tiles = tiles.swapaxes(2, 3).reshape(-1, side, side)
    tiles -= tiles.mean(axis=(1, 2), keepdims=True)
    window, radii = _hann((side, side)), _radii((side, side)).ravel()
    power = _power(tiles * window).reshape(len(pictures), -1, len(radii)) / np.square(window).mean()
    power = power / np.square(_white(pictures)) + _jpeg_error(radii)
    ring = np.digitize(radii, _RING_EDGES)
    members = np.float32(ring[:, None] == np.unique(ring[ring > 0]))
    with one_blas_thread():
        rings = np.log(power @ (members / members.sum(axis=0)))
    return np.hstack([*np.quantile(rings, [0.25, 0.5, 0.75], axis=1)], dtype=np.float32)


def jpeg_copies(pictures: Array) -> Array:
    """Grey copies `[N, 1, rows, columns]` of pictures, as a good JPEG would give them back."""
    grey = pictures.mean(axis=1, dtype=np.float32)
    levels = np.rint((grey - grey.min(axis=(1, 2), keepdims=True)) / _white(pictures) * 255)
    return np.stack([through_jpeg(each, _COPY_QUALITY) for each in levels.astype(np.uint8)])[
        :, None
    ]


def _tile_places(length: int, side: int) -> Array:
    """The pixel numbers `[tiles, side]` of evenly spaced tiles along one axis."""
    starts = np.linspace(0, length - side, min(length // side, _MAX_TILES_PER_SIDE))
    return starts.astype(int)[:, None] + np.arange(side)


def _white(pictures: Array) -> Array:
    """The range `[N, 1, 1]` that a file would span: 1, unless a picture is in other units."""
    return np.maximum(np.ptp(pictures, axis=(1, 2, 3)), 1)[:, None, None]


def _jpeg_error(radii: Array) -> Array:
    """The power of the error that saving a picture in [0, 1] may add at these frequencies."""
    steps = np.interp(radii, _JPEG_FREQUENCIES, _JPEG_STEPS) / 255
    return np.square(_JPEG_ERROR_PER_STEP * steps).astype(np.float32)


def _radii(shape: tuple[int, ...]) -> Array:
    """The frequency of each value in a picture's `_power`, in cycles per pixel."""
    return np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1]))


def _hann(shape: tuple[int, ...]) -> Array:
    window = reduce(np.multiply.outer, [np.hanning(side + 2)[1:-1] for side in shape])
    return window.astype(np.float32)


def _power(grey: Array) -> Array:
    """The power spectrum, with the last axis cut to its non-negative frequencies."""
    from scipy import fft

    spectrum = fft.rfftn(grey, axes=range(1, grey.ndim), norm="ortho")
    return np.square(spectrum.real) + np.square(spectrum.imag)


def _banded(power: Array, shape: tuple[int, ...]) -> Array:
    """The mean power in each cell of a coarse grid of frequencies, as `[N, cells]`."""
    count = _BANDS_PER_AXIS[len(shape)]
    for side in reversed(shape):  # each product moves its axis from the end to the front
        frequencies = np.abs(np.fft.fftfreq(side))[: power.shape[-1]]
        # Narrower at low frequencies, where the power changes fastest.
        band = np.minimum(np.sqrt(2 * frequencies) * count, count - 1).astype(int)
        members = np.float32(band[:, None] == np.unique(band))
        power = np.moveaxis(power @ (members / members.sum(axis=0)), -1, 1)
    return power.reshape(len(power), -1)
