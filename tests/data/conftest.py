import pytest

from oodometer.registry import Folders, specs


@pytest.fixture
def load(tmp_path):
    """The splits of a dataset, configured as a suite would, with files in `tmp_path`."""

    def load(kind, /, root=tmp_path, **parameters):
        folders = Folders((root,), tmp_path / "downloads")
        return specs.configure("dataset", kind, parameters).create().splits(folders)

    return load
