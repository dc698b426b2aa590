"""Brings images of any size, spacing and range to the form that a suite's methods see."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Annotated, Any, Literal, Self

import numpy as np
from PIL import Image
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from oodometer.data.io.size_limits import MAX_VOXELS
from oodometer.errors import InputError
from oodometer.registry import Array, Sample

Length = Annotated[int, Field(gt=0, le=8192, strict=True)]
Millimetres = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_WIDEST_PICTURE_WINDOW = 10
"""A wider window would turn a picture in [0, 1] into one shade."""


class Preprocessing(BaseModel):
    """The `[preprocess]` table of a suite. Corruptions run between `regrid` and `finish`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    size: Length | tuple[Length, Length] | None = None
    channels: Literal[1, 3] = 1
    spacing: Millimetres | tuple[Millimetres, Millimetres, Millimetres] | None = None
    shape: tuple[Length, Length, Length] | None = None
    intensity: Literal["keep", "zscore"] = "keep"
    # Left out of dumps when unset, since those go into the fingerprints of stored results.
    window: tuple[FiniteFloat, FiniteFloat] | None = Field(
        default=None, exclude_if=lambda v: v is None
    )

    fast_resize: bool = Field(default=False, exclude_if=lambda v: not v)
    """Resize by sparse products. They are quicker than Pillow on large pictures, but round
    differently, which would send a training run down another path."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.size and (self.spacing or self.shape):
            raise ValueError("size is for 2D pictures, spacing and shape for volumes: not both")
        if self.shape and np.prod(self.shape) > MAX_VOXELS:
            raise ValueError(f"shape is over the limit of {MAX_VOXELS:,} voxels")
        if self.window and self.window[0] >= self.window[1]:
            raise ValueError("window must go from a lower value to a higher one")
        return self

    def apply(self, sample: Sample) -> Sample:
        """Run every step on an image that is not to be corrupted."""
        return self.finish(self.regrid(sample))

    def regrid(self, sample: Sample) -> Sample:
        """Resize, window, resample and crop.

        These steps look at where the anatomy lies, so after a corruption they might undo it.
        """
        axes = sample.image.ndim - 1
        if (self.size and axes != 2) or ((self.spacing or self.shape) and axes != 3):
            wanted = "2D pictures" if self.size else "3D volumes"
            raise InputError(f"{sample.id}: a {axes}D image, but [preprocess] is for {wanted}")
        if len(sample.image) != 1 and len(sample.image) != self.channels:
            sample = _luminance(sample)
        if self.size:
            size = (self.size,) * 2 if isinstance(self.size, int) else self.size
            sample = _resize(sample, size, self.fast_resize)
        if self.window:
            low, high = self.window
            if sample.bounded and high - low > _WIDEST_PICTURE_WINDOW:
                raise InputError(
                    f"{sample.id}: its values run from 0 to 1, and the window from {low:g} to "
                    f"{high:g} is for other units"
                )
            sample = replace(sample, image=((sample.image - low) / (high - low)).clip(0, 1))
            sample = replace(sample, bounded=True)
        if self.spacing:
            sample = _resample(sample, np.broadcast_to(self.spacing, 3).tolist())
        if self.shape and sample.image.shape[1:] != self.shape:
            # Zeros around a stripped brain are its background, and leave room for a skull.
            # Around any other volume they are foreign, so they wait until after normalisation.
            sample = _frame(sample, _first_frame(sample, self.shape), _centre(sample))
        if len(sample.image) != self.channels:
            sample = replace(sample, image=sample.image.repeat(self.channels, axis=0))
        return sample

    def finish(self, sample: Sample) -> Sample:
        """Normalise intensities, then pad evenly to the shape."""
        if self.intensity == "zscore":
            image = np.stack([_zscore(channel, sample.stripped) for channel in sample.image])
            sample = replace(sample, image=image, bounded=False)
        if self.shape:
            sample = _frame(sample, self.shape, [length / 2 for length in sample.image.shape[1:]])
        return sample

    def places_of(self, sample: Sample) -> list[Array]:
        """Where an image's pixels come to lie: for each axis, their coordinates after `apply`.

        A pixel that is cropped away gets a coordinate outside the preprocessed image.
        """
        sides = np.array(sample.image.shape[1:])
        whole = self.model_copy(update={"shape": None}).regrid(sample)
        resized = np.array(whole.image.shape[1:])
        steps = np.divide(whole.spacing, sample.spacing) if self.spacing else sides / resized
        starts = np.zeros(len(sides))
        if self.shape and tuple(resized) != self.shape:
            frame = _first_frame(whole, self.shape)
            starts += _frame_starts(resized.tolist(), frame, _centre(whole), whole.stripped)
            starts += _frame_starts(frame, self.shape, [each / 2 for each in frame], whole.stripped)
        return [
            (np.arange(old) - (old - 1) / 2) / step + (new - 1) / 2 - start
            for old, new, step, start in zip(sides, resized, steps, starts, strict=True)
        ]


def _luminance(sample: Sample) -> Sample:
    if len(sample.image) != 3:
        raise InputError(f"{sample.id}: {len(sample.image)} channels; images must have 1 or 3")
    red, green, blue = sample.image
    # BT.601, arranged so that equal channels give back exactly their value.
    grey = green + 0.299 * (red - green) + 0.114 * (blue - green)
    return replace(sample, image=grey[None])


def _resize(sample: Sample, size: tuple[int, ...], fast: bool) -> Sample:
    old = sample.image.shape[1:]
    if old == size:
        return sample

    def resize(plane: Array, method: Image.Resampling = Image.Resampling.BILINEAR) -> Array:
        return np.array(Image.fromarray(plane).resize((size[1], size[0]), method))

    def multiply(plane: Array) -> Array:
        rows, columns = map(_sparse_filter, old, size, strict=True)
        return (columns @ (rows @ plane).T).T

    spacing = sample.spacing
    if spacing != (1.0, 1.0):  # an unknown spacing stays unknown
        spacing = tuple(mm * was / now for mm, was, now in zip(spacing, old, size, strict=True))
    nearest = partial(resize, method=Image.Resampling.NEAREST)
    return _interpolate(sample, multiply if fast else resize, nearest, spacing)


@lru_cache(maxsize=64)
def _sparse_filter(old: int, new: int) -> Any:
    from scipy import sparse

    return sparse.csr_array(_triangle_filter(old, new, old / new))


def _resample(sample: Sample, spacing: Sequence[float]) -> Sample:
    steps = np.divide(spacing, sample.spacing)
    if np.allclose(steps, 1, atol=1e-3):
        return sample
    old = sample.image.shape[1:]
    new = np.maximum(1, np.round(old / steps))
    if new.prod() > MAX_VOXELS:
        raise InputError(
            f"{sample.id}: going from {sample.spacing} to {tuple(spacing)} mm gives more than "
            f"{MAX_VOXELS:,} voxels; check both spacings"
        )
    weights = [_triangle_filter(*axis) for axis in zip(old, new, steps, strict=True)]

    def smooth(volume: Array) -> Array:
        for matrix in weights:  # each product moves its axis to the end
            volume = np.tensordot(volume, matrix, axes=(0, 1))
        return volume

    nearest = np.ix_(*(matrix.argmax(axis=1) for matrix in weights))
    return _interpolate(sample, smooth, lambda mask: mask[nearest], tuple(spacing))


def _triangle_filter(old: int, new: int, step: float) -> Array:
    """Linear weights `[new, old]` between grids with one centre, widened against aliasing."""
    centres = ((np.arange(new) - (new - 1) / 2) * step + (old - 1) / 2).clip(0, old - 1)
    weights = (1 - np.abs(np.arange(old) - centres[:, None]) / max(step, 1)).clip(min=0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _interpolate(
    sample: Sample,
    smooth: Callable[[Array], Array],
    nearest: Callable[[Array], Array],
    spacing: tuple[float, ...],
) -> Sample:
    image = np.ascontiguousarray(np.stack([smooth(channel) for channel in sample.image]))
    tissues = None if sample.tissues is None else np.stack([smooth(t) for t in sample.tissues])
    if sample.stripped:  # or smoothing would grow the brain by a dim rim
        outside = smooth(np.asarray(sample.image.any(axis=0), np.float32)) < 0.499
        for array in (image,) if tissues is None else (image, tissues):
            array[:, outside] = 0
    if sample.bounded:
        image.clip(0, 1, out=image)
    mask = None if sample.mask is None else nearest(sample.mask)
    if sample.anomaly_mask is not None:
        sample = sample.replace(anomaly_mask=nearest(sample.anomaly_mask.astype(np.uint8)) > 0)
    return replace(sample, image=image, mask=mask, tissues=tissues, spacing=spacing)


def _centre(sample: Sample) -> list[float]:
    """The middle of the box around the foreground, in voxels from the volume's edge."""
    volume = sample.image[0]
    foreground = volume != 0 if sample.stripped else volume > volume.mean()
    stray = 0 if sample.stripped else 0.002 * np.count_nonzero(foreground)
    centre = []
    for axis in range(3):
        counts = foreground.sum(axis=tuple({0, 1, 2} - {axis}))
        before, after = (np.argmax(side.cumsum() > stray) for side in (counts, counts[::-1]))
        centre.append(float(before + len(counts) - after) / 2)
    return centre


def _first_frame(sample: Sample, shape: Sequence[int]) -> list[int]:
    """The shape of a volume after `regrid`, which pads only a stripped one."""
    return list(shape) if sample.stripped else np.minimum(shape, sample.image.shape[1:]).tolist()


def _frame_starts(
    sides: Sequence[int], shape: Sequence[int], centre: Sequence[float], stripped: bool
) -> list[int]:
    """Where a frame around `centre` starts. Only a stripped volume may slide out of it."""
    starts = []
    for old, new, middle in zip(sides, shape, centre, strict=True):
        start = int(np.floor(middle - new / 2))
        starts.append(min(max(start, 0), old - new) if old >= new and not stripped else start)
    return starts


def _frame(sample: Sample, shape: Sequence[int], centre: Sequence[float]) -> Sample:
    """Crop and pad to `shape` around `centre`."""
    if sample.image.shape[1:] == tuple(shape):
        return sample
    source, target = [], []
    starts = _frame_starts(sample.image.shape[1:], shape, centre, sample.stripped)
    for old, new, start in zip(sample.image.shape[1:], shape, starts, strict=True):
        first, last = max(start, 0), min(start + new, old)
        source.append(slice(first, last))
        target.append(slice(first - start, last - start))

    def move(array: Array) -> Array:
        framed = np.zeros((*array.shape[:-3], *shape), array.dtype)
        framed[..., target[0], target[1], target[2]] = array[..., source[0], source[1], source[2]]
        return framed

    arrays = {name: getattr(sample, name) for name in ("image", "mask", "tissues", "anomaly_mask")}
    return sample.replace(**{name: move(each) for name, each in arrays.items() if each is not None})


def _zscore(channel: Array, stripped: bool) -> Array:
    inside = channel != 0 if stripped else ...
    values = channel[inside].astype(np.float64)
    scored = np.zeros(channel.shape, np.float32)
    if values.size and values.min() < values.max():
        values -= values.mean()
        scored[inside] = values / np.sqrt(np.square(values).mean())
    return scored
