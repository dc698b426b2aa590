"""One image file of any format, with its masks."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from oodometer.data import pictures, volumes
from oodometer.errors import InputError
from oodometer.registry import Array, Sample


def is_volume(path: Path) -> bool:
    return path.name.lower().endswith(volumes.SUFFIXES)


@dataclass(frozen=True)
class ImageFile:
    path: Path
    mask: Path | None = None
    brain_mask: Path | None = None
    stripped: bool = False

    def read(self) -> Sample:
        if is_volume(self.path):
            volume = volumes.read_volume(self.path)
            sample, read_mask = volume.sample(), volume.mask
        else:
            sample = pictures.read_picture(self.path)
            shape = sample.image.shape[1:]
            read_mask = partial(pictures.read_picture_mask, image=self.path, shape=shape)
        if self.mask:
            sample = replace(sample, mask=read_mask(self.mask))
        if self.brain_mask:
            brain = read_mask(self.brain_mask) > 0
            if not brain.any():
                raise InputError(f"{self.brain_mask}: the brain mask is empty")
            return replace(sample, image=_strip(sample.image, brain), stripped=True)
        if self.stripped and np.count_nonzero(sample.image) > 0.99 * sample.image.size:
            raise InputError(
                f"{self.path}: said to be stripped, but its background is not zero; "
                "set stripped to false, or give a brain_mask in a manifest"
            )
        return replace(sample, stripped=self.stripped)


def _strip(image: Array, brain: Array) -> Array:
    """Zero outside and positive inside, even if the image came z-scored."""
    inside = image[:, brain]
    inside = inside - min(inside.min(), 0)
    stripped = np.zeros_like(image)
    stripped[:, brain] = np.maximum(inside, 1e-6 * (inside.max() or 1))
    return stripped
