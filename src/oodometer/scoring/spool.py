"""Keeps samples for the length of a run, in bounded memory."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from oodometer.registry import Sample

_MEMORY_BYTES = 256 * 2**20
_ARRAYS = ("image", "mask", "tissues", "anomaly_mask")


class Spool:
    """Holds samples in memory, and past a fixed size in a nameless file that no crash leaves."""

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MEMORY_BYTES, dir=str(folder))  # noqa: SIM115
        self._reading = Lock()

    def keep(self, sample: Sample) -> Callable[[], Sample]:
        """Store a sample, and return the function that reads it back, on any thread."""
        start = self._file.seek(0, 2)
        layout = {}
        for name in _ARRAYS:
            if (array := getattr(sample, name)) is not None:
                layout[name] = array.shape, array.dtype
                self._file.write(array.tobytes())
        emptied: dict[str, Any] = dict.fromkeys(_ARRAYS)
        rest = sample.replace(**emptied)

        def read() -> Sample:
            arrays: dict[str, Any] = {name: np.empty(*each) for name, each in layout.items()}
            with self._reading:
                self._file.seek(start)
                for array in arrays.values():
                    self._file.readinto(array)
            return rest.replace(**arrays)

        return read

    def on_first_use(self, make: Callable[[], Sample]) -> Callable[[], Sample]:
        """Return a function that makes the sample once, and reads it back after that."""
        kept: list[Callable[[], Sample]] = []

        def read() -> Sample:
            if not kept:
                kept.append(self.keep(make()))
            return kept[0]()

        return read

    def close(self) -> None:
        self._file.close()
