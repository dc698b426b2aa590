"""The dataset type `collection`."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from oodometer.data.collections.description import CollectionImage, Row, read_pins
from oodometer.data.collections.public import COLLECTIONS
from oodometer.data.io.image_file import ImageFile
from oodometer.data.io.pixels import from_stack
from oodometer.data.pinned import Origin, PinnedFile, RemoteFiles
from oodometer.errors import InputError, unknown
from oodometer.hashing import digest
from oodometer.registry import Dataset, Folders, Record, Sample, dataset

RESAVED_SIZE, RESAVED_QUALITY = 224, 75
"""How the copy of the children's X-rays was saved."""


@dataset("collection")
class Collection(Dataset):
    """A public collection that downloads the files a suite needs, each pinned by its content.

    `label` names the attribute that gives the class labels, in place of the collection's own.
    `resave` passes each picture through a 224 px JPEG of quality 75, so that collections which
    were stored differently can't be told apart by their compression. `anomaly_masks` also fetches
    the outlines of the lesions, which only `busi` has.
    """

    downloads = True

    name: str
    label: str | None = None
    resave: bool = False
    anomaly_masks: bool = False

    def __post_init__(self) -> None:
        if self.name not in COLLECTIONS:
            raise ValueError(unknown("collection", self.name, COLLECTIONS))
        if self.resave and COLLECTIONS[self.name].pattern.endswith(".nii.gz"):
            raise ValueError("resave is for pictures, not for volumes")
        if self.resave and self.anomaly_masks:
            raise ValueError("give either resave or anomaly_masks")

    @property
    def label_scheme(self) -> str:
        """What its label numbers stand for."""
        return f"collection {self.name} {self.label or COLLECTIONS[self.name].label}"

    def splits(self, folders: Folders) -> dict[str, list[Record]]:
        description, pins = COLLECTIONS[self.name], read_pins(self.name)
        rows: Iterator[Row] = iter(())
        if table := description.table:
            path = self._remote(table.origins, folders).checked_path(pins.pop(table.file))
            rows = read_rows(path)
        images = list(description.list_images(list(pins), rows))
        if self.anomaly_masks and not any(image.anomaly_masks for image in images):
            raise InputError(f"collection {self.name} has no anomaly masks")
        remote = self._remote(description.origins, folders)
        splits = defaultdict(list)
        for image, label in zip(images, self._labels(images), strict=True):
            mask = pins[image.mask] if image.mask else None
            outlines = tuple(pins[file] for file in image.anomaly_masks if self.anomaly_masks)
            read = _Reader(remote, pins[image.file], mask, image.tile, self.resave, outlines)
            name = f"{image.file}@{image.tile[0]},{image.tile[1]}" if image.tile else image.file
            patient = image.patient and f"{self.name}/{image.patient}"
            known = {key: value for key, value in image.attributes.items() if value}
            record = Record(f"{self.name}/{name}", read, patient, label, read.recipe, known)
            splits[image.split].append(record)
        return dict(splits)

    def fetch(self, records: Sequence[Record], folders: Folders) -> None:
        readers = [record.read for record in records if isinstance(record.read, _Reader)]
        files = [file for r in readers for file in (r.file, r.mask, *r.anomaly_masks) if file]
        remote = self._remote(COLLECTIONS[self.name].origins, folders)
        # A stored file is checked when it is read, and a cached run reads none.
        remote.fetch(file for file in files if not remote.path(file).is_file())

    def _remote(self, origins: tuple[Origin, ...], folders: Folders) -> RemoteFiles:
        description, folder = COLLECTIONS[self.name], folders.downloads.absolute() / self.name
        return RemoteFiles(description.title, description.licence, origins, folder)

    def _labels(self, images: Sequence[CollectionImage]) -> list[int | None]:
        """The values of the label attribute, numbered in alphabetical order."""
        attribute = self.label or COLLECTIONS[self.name].label
        if attribute is None:
            return [None] * len(images)
        if attribute not in images[0].attributes:
            cause = unknown("attribute", attribute, images[0].attributes)
            raise InputError(f"collection {self.name}: label: {cause}")
        values = [image.attributes[attribute] for image in images]
        numbers = {value: number for number, value in enumerate(sorted(set(values) - {""}))}
        return [numbers.get(value) for value in values]


def read_rows(path: Path) -> Iterator[Row]:
    """The rows of a pinned CSV file. Its content is known, so it needs no further checks."""
    with path.open(encoding="utf-8", newline="") as file:
        yield from csv.DictReader(file)


@dataclass(frozen=True)
class _Reader:
    """Reads one image, having checked its files against their pins."""

    remote: RemoteFiles
    file: PinnedFile
    mask: PinnedFile | None
    tile: tuple[int, int, int] | None
    resave: bool
    anomaly_masks: tuple[PinnedFile, ...]

    @property
    def recipe(self) -> str:
        """A digest of the files and the fixed steps, which no decoder's rounding can change."""
        steps = self.tile, (RESAVED_SIZE, RESAVED_QUALITY) if self.resave else None
        mask = self.mask.checksum if self.mask else None
        return digest(self.file.checksum, mask, steps, *(f.checksum for f in self.anomaly_masks))

    def __call__(self) -> Sample:
        path = self.remote.checked_path(self.file)
        mask = self.remote.checked_path(self.mask) if self.mask else None
        outlines = tuple(map(self.remote.checked_path, self.anomaly_masks))
        sample = ImageFile(path, mask, anomaly_masks=outlines).read()
        if self.tile:
            top, left, side = self.tile
            image = sample.image[:, top : top + side, left : left + side]
            sample = sample.replace(image=image.copy())
        return _resaved(sample, str(path)) if self.resave else sample


def _resaved(sample: Sample, where: str) -> Sample:
    pixels = np.moveaxis(np.rint(sample.image * 255).astype(np.uint8), 0, -1).squeeze()
    small = Image.fromarray(pixels).resize((RESAVED_SIZE,) * 2, Image.Resampling.BICUBIC)
    saved = io.BytesIO()
    small.save(saved, "JPEG", quality=RESAVED_QUALITY)
    return from_stack(np.asarray(Image.open(saved)), where)
