"""Datasets that list their files one by one."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from oodometer.data import pictures, volumes
from oodometer.data.images import ImageFile, is_volume
from oodometer.data.labels import number_classes
from oodometer.data.patients import FILE_HEADINGS, PATIENT_HEADINGS
from oodometer.data.tables import read_table
from oodometer.errors import InputError, MissingDataError, unknown
from oodometer.registry import Dataset, Folders, Record, dataset

_OPTIONAL = ("patient", "split", "label", "mask", "brain_mask", "stripped")
_ALIASES = {
    "path": FILE_HEADINGS,
    "patient": PATIENT_HEADINGS,
    "mask": ("mask_path", "segmentation"),
    "brain_mask": ("brain_mask_path",),
}
_TRUTH = dict.fromkeys(("true", "yes", "y", "1", "1.0"), True) | dict.fromkeys(
    ("false", "no", "n", "0", "0.0"), False
)


class _Row(NamedTuple):
    where: str
    cells: dict[str, str]

    def __call__(self, column: str) -> str:
        return self.cells.get(column, "")


@dataset("manifest")
class Manifest(Dataset):
    """A list of NIfTI, PNG or JPEG files, with patients and masks."""

    path: Path | None = None
    rows: tuple[dict[str, str | bool | int], ...] = ()
    stripped: bool = False

    def __post_init__(self) -> None:
        if (self.path is None) == (not self.rows):
            raise ValueError("give either path or rows")
        for row in self.rows:
            for key in row.keys() - {"path", *_OPTIONAL}:
                raise ValueError(unknown("column", key, ("path", *_OPTIONAL)))

    def splits(self, folders: Folders) -> dict[str, list[Record]]:
        if self.path:
            table = read_table(folders.find(self.path), ["path"], _OPTIONAL, _ALIASES)
            folders = Folders((table.path.parent,), folders.downloads)
            # Paths stay as typed: a file system may tell two encodings of an accent apart.
            names = {
                name: table.text(name) for name in ("patient", "split", "label") if name in table
            }
            columns = table.columns | names
            rows = [
                _Row(table.where(at), {name: cells[at] for name, cells in columns.items()})
                for at in range(len(table))
            ]
        else:
            rows = [
                _Row(f"manifest row {at}", {name: str(cell).strip() for name, cell in row.items()})
                for at, row in enumerate(self.rows, 1)
            ]
        has_splits = any(row("split") for row in rows)
        with_patients = {row("split").lower() for row in rows if row("patient")}
        splits: dict[str, dict[Path, Record]] = {}
        for row, label in zip(rows, _labels(rows), strict=True):
            split = row("split").lower()
            needed = {"path": True, "split": has_splits, "patient": split in with_patients}
            for column in (name for name, need in needed.items() if need and not row(name)):
                raise InputError(f"{row.where}: {column} is empty")
            image = self._image(row, folders.find)
            split = split or "all"
            if image.path in splits.setdefault(split, {}):
                raise InputError(f"{row.where}: {row('path')} is listed twice in {split!r}")
            name = f"{split}/{_name(image.path, folders)}"
            splits[split][image.path] = Record(name, image.read, row("patient") or None, label)
        return {split: list(records.values()) for split, records in splits.items()}

    def _image(self, row: _Row, find: Callable[[str], Path]) -> ImageFile:
        def file(column: str, suffixes: tuple[str, ...]) -> Path:
            if not row(column).lower().endswith(suffixes):
                raise InputError(
                    f"{row.where}: {column} {row(column)!r} must end in {' or '.join(suffixes)}"
                )
            try:
                return find(row(column).replace("\\", "/"))
            except (MissingDataError, OSError, RuntimeError) as error:
                raise MissingDataError(f"{row.where}: {error}") from error

        path = file("path", volumes.SUFFIXES + pictures.SUFFIXES)
        mask, brain_mask = (
            file(column, volumes.SUFFIXES if is_volume(path) else (".png",))
            if row(column)
            else None
            for column in ("mask", "brain_mask")
        )
        stripped = _TRUTH.get(row("stripped").lower()) if row("stripped") else self.stripped
        if stripped is None:
            raise InputError(f"{row.where}: stripped {row('stripped')!r} must be true or false")
        return ImageFile(path, mask, brain_mask, stripped)


def _name(path: Path, folders: Folders) -> str:
    """Relative where it can be, so that moving the data changes no id."""
    inside = (path.relative_to(root) for root in folders.roots if path.is_relative_to(root))
    return next(inside, path).as_posix()


def _labels(rows: list[_Row]) -> list[int | None]:
    """Class numbers as they stand, or class names numbered in order."""
    labelled = {
        at: row("label")
        for at, row in enumerate(rows)
        if not re.fullmatch(r"(?i)|-1([.,]0*)?|#?n/?a|nan|null", row("label"))
    }
    numeric = {at: cell for at, cell in labelled.items() if re.fullmatch(r"[-+]?[\d.,]+", cell)}
    if not numeric:
        return number_classes([labelled.get(at) for at in range(len(rows))])
    labels: list[int | None] = [None] * len(rows)
    for at, cell in labelled.items():
        if not (whole := re.fullmatch(r"\+?(\d{1,6})([.,]0{0,2})?", cell)):
            raise InputError(
                f"{rows[at].where}: label {cell!r}: labels must be all names or all integers from 0"
            )
        labels[at] = int(whole[1])
    return labels
