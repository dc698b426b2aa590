"""Opens a DICOM file with pydicom, and finds a tag wherever the standard lets it lie."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from oodometer.errors import InputError
from oodometer.registry import Array

Tags = Any
"""A `pydicom.Dataset`. pydicom is slow to import, so that waits for the first DICOM file."""

# pydicom warns of each value that bends a rule, and quotes it, though it may be a patient's name.
# The filter is global, since files are read on threads.
warnings.filterwarnings("ignore", category=UserWarning, module=r"pydicom\.")


@contextmanager
def as_input_error(path: Path, part: str) -> Iterator[None]:
    """pydicom parses a tag when it is used, so any line of the block may meet damage."""
    try:
        yield
    except InputError, MemoryError, ImportError:
        raise
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or 'truncated or damaged'}") from error
    except Exception as error:  # pydicom's own messages may quote a patient's details
        raise InputError(f"{path}: damaged DICOM {part} ({type(error).__name__})") from error


@contextmanager
def open_tags(path: Path, part: str = "header") -> Iterator[Tags]:
    """The tags of a file. If the block fails, the `InputError` calls that `part` damaged."""
    from pydicom import dcmread, uid

    with as_input_error(path, part):
        tags = dcmread(path, defer_size=2**14, force=True)
        if not tags.file_meta.get("TransferSyntaxUID"):  # as in a file with no preamble
            implicit, little_endian = tags.original_encoding
            explicit = uid.ExplicitVRLittleEndian if little_endian else uid.ExplicitVRBigEndian
            tags.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit
        yield tags


def frame_tags(tags: Tags, group: str, frame: int) -> Tags:
    """Where a frame's tags of one functional group lie: its own item, the shared one, or `tags`."""
    for sequence, index in (
        ("PerFrameFunctionalGroupsSequence", frame),
        ("SharedFunctionalGroupsSequence", 0),
    ):
        items = tags.get(sequence) or ()
        if index < len(items) and (found := items[index].get(group)):
            return found[0]
    return tags


def text(tags: Tags, name: str) -> str:
    """A tag as one line of text, with several values joined by backslashes. Empty if absent."""
    value = tags.get(name) or ""
    is_list = hasattr(value, "append")
    joined = "\\".join(map(str, value)) if is_list else str(value)
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", joined).strip()


def numbers(tags: Tags, name: str) -> Array:
    """The values of a numeric tag: none if it is absent or empty, and NaN if it is no number."""
    value = tags.get(name)
    try:
        return np.array(() if value is None or value == "" else value, float).ravel()
    except TypeError, ValueError:
        return np.array([np.nan])


def number(tags: Tags, name: str, default: float = 0) -> float:
    """The first value of a numeric tag."""
    values = numbers(tags, name)
    return float(values[0]) if len(values) else default


def image_type(tags: Tags) -> tuple[str, ...]:
    words = text(tags, "ImageType").upper()
    return tuple(word.strip() for word in words.split("\\")) if words else ()


def sop_class(tags: Tags) -> str:
    """The standard's keyword for the kind of object, such as `CTImageStorage`, or else its UID."""
    uid = tags.file_meta.get("MediaStorageSOPClassUID") or tags.get("SOPClassUID") or ""
    return str(getattr(uid, "keyword", "") or uid)


def pixel_tag(tags: Tags) -> str | None:
    names = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
    return next((name for name in names if name in tags), None)
