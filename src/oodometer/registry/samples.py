"""Images, as datasets give them and as corruptions change them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from oodometer.errors import MissingDataError

Array = NDArray[Any]
"""A numpy array of any shape and type."""


@dataclass(frozen=True)
class Sample:
    """One 2D image or 3D volume. Its arrays may be shared, so never change them in place.

    Args:
        image: float32 `[C, *spatial]`. Pictures are (row, column), and volumes are in RAS order.
        spacing: Millimetres per voxel along each spatial axis, or 1.0 where that is unknown.
        mask: uint8 `[*spatial]` segmentation labels, with 0 for the background.
        tissues: float32 `[3, *spatial]` shares of CSF, grey matter and white matter.
        stripped: Whether the background was masked to exactly zero, as by skull stripping.
        bounded: Whether intensities are confined to [0, 1], as in an 8-bit or 16-bit picture.
        id: The id of the record that the image came from.
        group: The patient, where that is known.
        label: The class number, where there is one.
        anomaly_mask: bool `[*spatial]`: where the image is abnormal, if that is known. Heat maps
            are judged against it, and no extractor or scorer sees it.

    Example:
        ```python
        sample = Sample(np.zeros((1, 64, 64), np.float32), spacing=(1.0, 1.0), bounded=True)
        inverted = sample.replace(image=1 - sample.image)
        ```
    """

    image: Array
    spacing: tuple[float, ...]
    mask: Array | None = None
    tissues: Array | None = None
    stripped: bool = False
    bounded: bool = False
    id: str = ""
    group: str | None = None
    label: int | None = None
    anomaly_mask: Array | None = None

    def replace(self, **changes: Any) -> Sample:
        """Return a copy with some fields changed, as `dataclasses.replace` does, but faster."""
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), **changes)
        return changed

    but = replace  # Plug-ins that were written for version 0.1 call it by this name.


@dataclass(frozen=True)
class Record:
    """A sample that has not been read yet.

    Args:
        id: A name that is unique in its dataset, and the same wherever the data folder lies.
        read: A function that reads the sample.
        group: The patient, where that is known.
        label: The class number, where there is one.
        recipe: A digest of all that decides the pixels, such as a generator's version and seed,
            or the checksum of a pinned file. It stands in for a digest of the pixels, so that a
            cached run reads nothing.
        attributes: What else is known about the image, such as its `site` or `view`, with keys
            in lower case. Suites select by attributes. No extractor or scorer sees them.

    Example:
        ```python
        Record("scan-7", lambda: Sample(pixels, (1.0, 1.0)), group="p3", attributes={"view": "AP"})
        ```
    """

    id: str
    read: Callable[[], Sample]
    group: str | None = None
    label: int | None = None
    recipe: str | None = None
    attributes: Mapping[str, str] = field(default_factory=dict)

    def load(self) -> Sample:
        """Read the sample, and give it this record's id, patient and label."""
        return self.read().replace(id=self.id, group=self.group, label=self.label)


@dataclass(frozen=True)
class Folders:
    """Where a dataset looks for its files.

    Args:
        roots: The data folders, which are searched in order. There is at least one.
        downloads: The folder in which a dataset keeps what it downloads.

    Example:
        ```python
        pixels = np.load(folders.find("my-study/images.npy"))
        ```
    """

    roots: tuple[Path, ...]
    downloads: Path

    def find(self, path: str | Path) -> Path:
        """Return `path` in the first data folder that has it, or raise `MissingDataError`."""
        places = [root / Path(path).expanduser() for root in self.roots]
        for place in places:
            if place.exists():
                return place
        raise MissingDataError(f"{places[0]}: no such file or folder")
