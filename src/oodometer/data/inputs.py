"""Finds the images in whatever a user gives a detector: files, folders, manifests or arrays."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal

from oodometer.data import array_inputs
from oodometer.data.datasets import manifest
from oodometer.data.datasets.patients import PatientFinder, with_patients
from oodometer.data.input_form import InputForm
from oodometer.data.io.annotations import annotations_among
from oodometer.data.io.folders import all_files, path_prefix
from oodometer.data.io.image_file import ImageFile
from oodometer.data.io.scans import (
    Dicom,
    Scan,
    counted,
    is_named_like_an_image,
    relative_to,
    scans_of,
    set_aside,
    unreadable,
    without_those_set_aside,
)
from oodometer.errors import InputError
from oodometer.registry import Folders

Dates = Literal["ignored", "if clear", "needed"]
"""Whether the dates in a table are read, and whether an unclear one is an error."""
LIST_SUFFIXES = (*manifest.SUFFIXES, *array_inputs.SUFFIXES)
"""Of the files that list or hold many images."""


def paths_in(images: Any) -> list[Path]:
    """The paths that a user gave, or an empty list if the images are in memory."""
    listed = images if isinstance(images, list | tuple) else [images]
    are_paths = all(isinstance(each, str | os.PathLike) for each in listed)
    return [Path(each) for each in listed] if are_paths else []


def find_scans(images: Any, mode: Dicom, form: InputForm | None = None) -> Iterator[Scan]:
    """List the images without reading them, and without what is set aside."""
    return without_those_set_aside(all_scans(images, mode, form))


def all_scans(
    images: Any, mode: Dicom, form: InputForm | None = None, dates: Dates = "ignored"
) -> Iterator[Scan]:
    """List all that the user gave. A bad path gives a scan whose `read` says why.

    `form` is that of a fitted detector. It tells one image in an array from a batch.
    """
    if not (paths := paths_in(images)):
        yield from array_inputs.memory_scans(images, form)
        return
    refused: list[Scan] = []

    def refuse(path: Path, error: InputError) -> None:
        refused.append(unreadable(path, str(error)))

    yield from Listing(mode, form, dates).scans(paths, refuse)
    yield from refused


@dataclass(frozen=True)
class Listing:
    """How the files at a user's paths are listed."""

    mode: Dicom
    form: InputForm | None = None
    dates: Dates = "ignored"
    pick: Callable[[list[str]], list[str]] | None = None
    """A watch's choice of the files that it has not seen. An empty folder is then no error."""

    def scans(
        self, paths: Sequence[Path], refuse: Callable[[Path, InputError], object]
    ) -> Iterator[Scan]:
        """A scan for everything at the paths. A path that can't be listed goes to `refuse`."""
        single_files = []
        for path in dict.fromkeys(paths):
            try:
                if not path.exists():
                    raise InputError(f"{path}: no such file or folder")
                if path.is_dir():
                    yield from self._folder(path)
                elif path.suffix.lower() in manifest.SUFFIXES:
                    rows = self._with_dates(partial(manifest.read_manifest, path, False))
                    yield from manifest.scans(rows, self.mode, self.pick)
                elif path.suffix.lower() not in array_inputs.SUFFIXES:
                    single_files.append(str(path))
                elif self._picked([str(path)]):
                    yield from self._arrays(path)
            except InputError as error:
                refuse(path, error)
            except OSError as error:
                refuse(path, InputError(f"{error.filename or path}: {error.strerror}"))
        named = dict.fromkeys(map(Path, self._picked(single_files)))
        yield from scans_of(map(ImageFile, named), self.mode, named)

    def _folder(self, folder: Path) -> Iterator[Scan]:
        names, prefix = all_files(folder), path_prefix(folder)
        name_of = {prefix + name.replace("/", os.sep): name for name in names}
        picked = self._picked(list(name_of))
        annotations = annotations_among(names) if picked else {}
        images, arrays, others = [], [], []
        for file in picked:
            if reason := annotations.get(name_of[file]):
                others.append(set_aside(Path(file), reason))
            elif file.lower().endswith(array_inputs.SUFFIXES):
                arrays.append(Path(file))
            else:
                images.append(file)
        beside_images = bool(arrays) and any(
            is_named_like_an_image(name.rpartition("/")[2]) for name in names
        )
        reasons, found = [], False
        for scan in chain(
            scans_of((ImageFile(Path(file)) for file in images), self.mode),
            chain.from_iterable(self._arrays_in_folder(path, beside_images) for path in arrays),
            others,
        ):
            if scan.aside:
                reasons.append(scan.aside)
            found = found or not scan.aside
            yield scan
        if not (found or self.pick):
            rest = f". Set aside: {counted(reasons)}" if reasons else ""
            raise InputError(f"{folder}: no image in it or below{rest}")

    def _arrays_in_folder(self, path: Path, beside_images: bool) -> Iterator[Scan]:
        """An array file that the user did not name may hold labels, or one image and not many."""
        if self.form is None and (beside_images or path.suffix.lower() == ".npy"):
            yield set_aside(path, "array file, which is read only if it is named")
        elif beside_images and not self._holds_images_of_the_form(path):
            yield set_aside(path, "array file that holds no such images")
        else:
            try:
                yield from self._arrays(path)
            except (InputError, OSError) as error:
                cause = f"{path}: {error.strerror}" if isinstance(error, OSError) else str(error)
                yield unreadable(path, cause)

    def _holds_images_of_the_form(self, path: Path) -> bool:
        with suppress(InputError, OSError, StopIteration):
            axes = next(self._arrays(path)).read().image.ndim - 1
            return self.form is not None and axes == self.form.axes
        return False

    def _arrays(self, path: Path) -> Iterator[Scan]:
        def started(dated: bool) -> Iterator[Scan]:
            scans = array_inputs.file_scans(path, dated, self.form)
            return chain(list(islice(scans, 1)), scans)

        return self._with_dates(started)

    def _with_dates[T](self, read: Callable[[bool], T]) -> T:
        if self.dates == "if clear":
            with suppress(InputError):
                return read(True)
        return read(self.dates == "needed")

    def _picked(self, files: list[str]) -> list[str]:
        return self.pick(files) if self.pick else files


def with_named_patients(
    scans: list[Scan], root: Path, table: str | Path | None, pattern: str | None
) -> list[Scan]:
    """The scans as the dataset `images` gives them: named within `root`, with their patients."""
    try:
        finder = PatientFinder(patients=Path(table) if table else None, patient_pattern=pattern)
    except ValueError as error:
        raise InputError(str(error)) from None
    here = Folders((Path(),), Path())
    return finder.name_patients(relative_to(root, scans), root, here, otherwise=with_patients)
