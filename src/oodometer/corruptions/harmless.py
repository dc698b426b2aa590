"""Changes that a picture meets in storage, and that no one wants a detector to flag."""

import io
from abc import abstractmethod
from typing import ClassVar

import numpy as np
from PIL import Image

from oodometer.corruptions.common import severity_index
from oodometer.errors import InputError
from oodometer.registry import Array, Corruption, Sample, corruption

JPEG_QUALITIES = 95, 90, 85, 80, 75
# Eight bits are left out: most pictures have that depth already, and would not change.
BIT_DEPTHS = 12, 10, 7, 6, 5


class SavedAgain(Corruption):
    """Stores a picture and reads it back. Nothing about it is random."""

    harmless: ClassVar[bool] = True
    needs: ClassVar[tuple[str, ...]] = ("2d",)

    def __call__(self, sample: Sample, severity: int, rng: np.random.Generator) -> Sample:
        image, level = sample.image, severity_index(severity)
        if image.ndim != 3:
            raise InputError(f"{sample.id or 'image'}: only 2D pictures can be saved again")
        # A picture in real units is exported with its own range as black and white.
        black, white = (0, 1) if sample.bounded else (image.min(), image.max())
        if black == white:
            return sample
        saved = self.save_and_read((image - black) / (white - black), level)
        saved = saved * (white - black) + black
        if sample.stripped:
            saved = np.where((image == 0) | (saved == 0), image, saved)
        return sample.replace(image=np.ascontiguousarray(saved, np.float32))

    @abstractmethod
    def save_and_read(self, image: Array, level: int) -> Array:
        """What is read back after saving `image`, which is `[C, rows, columns]` in [0, 1]."""


@corruption("jpeg", citation="The Oodometer authors 2027")
class Jpeg(SavedAgain):
    """The picture is saved again as a good JPEG."""

    def save_and_read(self, image: Array, level: int) -> Array:
        pixels = np.moveaxis(np.rint(image * 255).astype(np.uint8), 0, -1)
        pictures = [pixels] if len(image) == 3 else list(np.moveaxis(pixels, -1, 0))
        decoded = [through_jpeg(picture, JPEG_QUALITIES[level]) for picture in pictures]
        return np.moveaxis(np.dstack(decoded), -1, 0) / np.float32(255)


@corruption("bit-depth", citation="The Oodometer authors 2027")
class BitDepth(SavedAgain):
    """The picture is saved again at another bit depth."""

    def save_and_read(self, image: Array, level: int) -> Array:
        white = 2 ** BIT_DEPTHS[level] - 1
        return np.rint(image * white) / white


def through_jpeg(pixels: Array, quality: int) -> Array:
    """Eight-bit pixels, grey or RGB, as they are read back from a JPEG file."""
    # Colour keeps its full resolution, since the picture has been scaled down already.
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=quality, subsampling=0)
    return np.asarray(Image.open(file))
