"""Refuses to write over a command's own input.

Files are compared by device and inode, so links and other spellings of a path make no difference.
The readers are imported only once an output is found to exist, to keep the usual case quick.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oodometer.errors import InputError
from oodometer.registry import sources
from oodometer.registry.specs import Spec

if TYPE_CHECKING:
    from oodometer.benchmark.suite import SuiteFile


class OverwriteGuard:
    """Knows the files that a command will write. Each method takes one kind of input.

    A method raises `InputError` if its input is, holds or names one of those files.
    """

    def __init__(self, outputs: Iterable[Path]) -> None:
        # `realpath` also sees through `new/../old.csv`, where writing would create the folder.
        files = [path for path in outputs if os.path.isfile(os.path.realpath(path))]  # noqa: PTH113
        self._outputs = {_identity(os.path.realpath(path)): path for path in files}

    def __bool__(self) -> bool:
        """Whether any output exists already. If none does, there is nothing to check."""
        return bool(self._outputs)

    def files(self, paths: Iterable[str | Path]) -> None:
        for path in paths:
            if output := self._outputs.get(_identity(path)):
                raise InputError(f"{output}: would overwrite the input {path}; write elsewhere")

    def code(self, path: Path) -> None:
        """A Python file, and the files beside it that it imports."""
        if path.is_file():
            self.files([path, *(path.resolve().parent / each for each in sources.neighbours(path))])

    def plugin(self, spec: Spec) -> None:
        """The weights, source and other files that a plug-in's parameters name."""
        self.files(spec.data_files.values())
        for path in spec.code_files:
            self.code(path)

    def results(self, place: Path) -> None:
        """A result file or a folder of them, with their per-image scores."""
        from oodometer.results.store import result_paths

        paths = result_paths(place)
        self.files(paths)
        for folder in {path.parent for path in paths}:
            self.files(folder.glob("*.npz"))

    def images(self, path: Path) -> None:
        """An image or array file, a folder of images, or a manifest with all that it lists."""
        from oodometer.data.datasets import manifest
        from oodometer.data.io.folders import files_below
        from oodometer.data.io.image_file import ImageFile
        from oodometer.data.io.scans import NOT_AN_IMAGE, scans_of

        self._image_file(str(path))
        if path.is_dir():
            names = files_below(path)
            for name in filter(_may_be_detached, names):
                self._image_file(name)
            # Other files in the folder, such as the table of an earlier run, may be replaced.
            found = (ImageFile(Path(each)) for each in names if _identity(each) in self._outputs)
            images = (scan for scan in scans_of(found, "pictures") if scan.aside != NOT_AN_IMAGE)
            self.files(file for scan in images for file in scan.files)
        elif path.suffix.lower() in manifest.SUFFIXES:
            try:
                rows = manifest.read_manifest(path)
            except InputError, OSError:  # not a manifest, or one that the command will refuse
                return
            for row in rows:
                for listed in filter(None, (row.image.path, row.image.mask, row.image.brain_mask)):
                    if listed.is_dir():
                        self.images(listed)
                    self._image_file(str(listed))

    def suite(self, file: SuiteFile, data: str | Path | None) -> None:
        """A suite's own files, those of its plug-ins, and the paths in its datasets' tables."""
        from oodometer.benchmark.plan import data_roots
        from oodometer.benchmark.submitting.rerun import specs_named_by

        self.files(file.files)
        for spec in specs_named_by(file):
            self.plugin(spec)
        for root in data_roots(file, Path(data) if data else None):
            for table in file.suite.datasets.values():
                for text in _texts(table.model_extra or {}):
                    if os.path.exists(path := root / os.path.expanduser(text)):  # noqa: PTH110, PTH111
                        self.images(path)
                        self.files(path.glob("*.np[yz]"))

    def _image_file(self, name: str) -> None:
        from oodometer.data.io.itk import data_file

        self.files([name])
        if _may_be_detached(name) and Path(name).is_file():
            self.files([data_file(Path(name))])


def _may_be_detached(name: str) -> bool:
    """Whether the file may be a header whose voxels are in another file."""
    return name.lower().endswith((".mhd", ".nrrd"))


def _identity(path: str | Path) -> tuple[int, int] | None:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError, ValueError:
        return None
    return status.st_dev, status.st_ino


def _texts(value: Any) -> list[str]:
    """Every string in nested tables and lists. A dataset may take any of them as a path."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [text for each in value for text in _texts(each)]
    return [value] if isinstance(value, str) and value else []
