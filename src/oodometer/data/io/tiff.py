"""Reads a TIFF picture through tifffile."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from oodometer.data.io.pixels import from_pixels
from oodometer.data.io.size_limits import check_size
from oodometer.errors import InputError
from oodometer.registry import Array, Sample

_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_COLOUR_SAMPLES = {"MINISBLACK": 1, "MINISWHITE": 1, "PALETTE": 1, "RGB": 3}
_UNASSOCIATED_ALPHA = 2
# What tifffile logs of a damaged file, the refusal says too.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def is_tiff(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(4) in _SIGNATURES
    except OSError as error:
        raise InputError(f"{path}: unreadable ({error.strerror})") from error


@contextmanager
def open_page(path: Path) -> Iterator[Any]:
    """The one picture in a TIFF. Its thumbnails and smaller copies don't count."""
    import tifffile

    try:
        with tifffile.TiffFile(path, is_ome=False) as file:
            pages: list[Any] = [page for page in file.pages[:64] if not page.is_reduced]  # type: ignore[union-attr]
            page = pages[0] if pages else file.pages.first
            check_size(path, (page.imagelength, page.imagewidth))
            # A stack from ImageJ may have one page, and all the other frames behind it.
            behind = math.prod(file.series[0].shape) > page.size
            if len(pages) > 1 or page.imagedepth > 1 or behind:
                raise InputError(f"{path}: an animation or a stack; save one frame per file")
            if page.samplesperpixel > 4:
                raise InputError(f"{path}: has {page.samplesperpixel} channels; save grey or RGB")
            ends = np.add(page.dataoffsets, page.databytecounts)
            if not len(ends) or ends.max() > file.filehandle.size:
                raise InputError(f"{path}: truncated: it ends before its pixels do")
            yield page
    except InputError, MemoryError, ImportError:
        raise
    except Exception as error:  # each codec has errors of its own
        raise InputError(f"{path}: truncated, damaged or unreadable ({error})") from error


def is_deep(page: Any) -> bool:
    """Whether it holds more than unsigned bytes, which Pillow would cut short or misread."""
    return bool(page.dtype is None or page.dtype.itemsize > 1 or page.dtype.kind == "i")


def needs_pillow(page: Any) -> bool:
    """Whether it has bytes to convert, such as CMYK or packed bits, which tifffile leaves alone."""
    is_grey_or_rgb = getattr(page.photometric, "name", "") in ("MINISBLACK", "MINISWHITE", "RGB")
    is_plain = is_grey_or_rgb and page.bitspersample == 8 and not any(page.extrasamples)
    return not (is_plain or is_deep(page)) and page.index == 0


def read_page(path: Path, page: Any) -> Sample:
    """Unsigned values of up to 16 bits go to [0, 1], and all others are kept."""
    photometric = getattr(page.photometric, "name", "unknown")
    colours = _COLOUR_SAMPLES.get(photometric)
    if colours is None or page.dtype is None or page.dtype.kind == "c":
        raise InputError(f"{path}: holds {photometric} pixels of {page.dtype}; save grey or RGB")
    stored = page.asarray(squeeze=False, maxworkers=1)  # [planes, 1, rows, columns, samples]
    samples = np.moveaxis(stored, -1, 0).reshape(-1, page.imagelength, page.imagewidth)
    if colours == 1 and len(samples) > 1 + any(page.extrasamples):  # an alpha channel is fine
        raise InputError(f"{path}: has {len(samples)} channels; save grey or RGB")
    samples = _upright(samples, page.tags.valueof("Orientation", 1))
    if photometric == "PALETTE":
        return from_pixels(page.colormap[:, samples[0]], str(path))
    bits = page.bitspersample
    if samples.dtype in (np.uint8, np.uint16) and isinstance(bits, int) and bits % 8:
        samples = np.rint(samples * (65535 / (2**bits - 1))).astype(np.uint16)
    pixels = samples[:colours]
    if photometric == "MINISWHITE" and pixels.dtype.kind in "ui":
        pixels = ~pixels
    sample = from_pixels(pixels, str(path))
    if page.extrasamples[:1] == (_UNASSOCIATED_ALPHA,):  # transparent parts become black
        white = np.iinfo(samples.dtype).max if samples.dtype.kind in "ui" else 1
        return sample.replace(image=sample.image * (samples[colours] / white).astype(np.float32))
    return sample


def _upright(samples: Array, orientation: int) -> Array:
    """Undo one of the eight orientations of TIFF and Exif."""
    if orientation in (5, 6, 7, 8):
        samples = samples.swapaxes(1, 2)
    if orientation in (3, 4, 7, 8):
        samples = samples[:, ::-1]
    return samples[:, :, ::-1] if orientation in (2, 3, 6, 7) else samples
