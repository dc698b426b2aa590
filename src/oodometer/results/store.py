"""Result files on disk: a JSON record per method, and an npz of its per-image scores."""

import io
import json
import re
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from oodometer.errors import InputError
from oodometer.files import write_atomically
from oodometer.hashing import digest
from oodometer.registry import State
from oodometer.results.schema import FORMAT, MethodRecord, MethodResult

SUFFIX = ".result.json"
_MAX_RECORD_BYTES = 64 * 2**20
_MAX_ARRAY_BYTES = 2**30


def write_result(result: MethodResult, out: Path) -> None:
    """Replace the method's earlier result, keeping what a run with other monitors found."""
    record = result.record.model_copy(update={"arrays": digest(result.arrays)}, deep=True)
    suite, (extractor, scorer) = record.suite, record.method
    name = f"{slug(extractor)}--{slug(scorer)}--{digest(record.method, record.seed)[:8]}"
    path = out / f"{slug(suite.name)}-v{suite.version}-{suite.fingerprint[:8]}" / f"{name}{SUFFIX}"
    with suppress(InputError, FileNotFoundError):
        earlier = _read_record(path)
        if record.status != "ok" and earlier.status == "ok":
            # A failed attempt is recorded beside the scores that it would have replaced.
            path = _failure_beside(path)
        elif earlier.arrays == record.arrays:
            record.adopt_monitors(earlier)
    if result.arrays:
        buffer = io.BytesIO()
        arrays: dict[str, Any] = result.arrays
        np.savez_compressed(buffer, **arrays)
        write_atomically(_arrays_path(path, record), buffer.getvalue())
    # The record goes last, and names its arrays by digest: the two can never be mismatched.
    write_atomically(path, record.model_dump_json(indent=1).encode() + b"\n")
    if record.status == "ok":
        _failure_beside(path).unlink(missing_ok=True)
        for stale in set(path.parent.glob(f"{name}.*.npz")) - {_arrays_path(path, record)}:
            stale.unlink(missing_ok=True)


def result_paths(place: Path) -> list[Path]:
    """Every result file in a folder, at any depth, or the one that is named."""
    if not place.exists():
        raise InputError(f"{place}: no such folder")
    paths = [place] if place.is_file() else sorted(place.rglob(f"[!.]*{SUFFIX}"))
    if not paths:
        raise InputError(f"{place}: holds no result files (*{SUFFIX}); `oodometer run` makes them")
    return paths


def read_result(path: Path) -> MethodResult:
    record = _read_record(path)
    return MethodResult(record, _read_arrays(path, record) if record.status == "ok" else {})


def _read_record(path: Path) -> MethodRecord:
    if path.stat().st_size > _MAX_RECORD_BYTES:
        raise InputError(f"{path}: a result file may have at most {_MAX_RECORD_BYTES:,} bytes")
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not a whole JSON file: {error}") from None
    if isinstance(content, dict) and content.get("format", FORMAT) != FORMAT:
        raise InputError(
            f"{path}: has result format {content['format']}, and this Oodometer reads format "
            f"{FORMAT}; upgrade it"
        )
    try:
        return MethodRecord.model_validate(content)
    except ValidationError as error:
        cause = error.errors()[0]
        where = ".".join(map(str, cause["loc"]))
        raise InputError(f"{path}: not a valid result: {where}: {cause['msg']}") from None


def _read_arrays(record_path: Path, record: MethodRecord) -> State:
    path = _arrays_path(record_path, record)
    try:
        with np.load(path, allow_pickle=False) as file:
            if sum(member.file_size for member in file.zip.infolist()) > _MAX_ARRAY_BYTES:
                raise ValueError(f"over the limit of {_MAX_ARRAY_BYTES:,} bytes")
            arrays = dict(file)
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: can't read these per-image scores: {error}") from None
    if digest(arrays) != record.arrays:
        raise InputError(f"{path}: these are not the scores that {record_path.name} was made from")
    for name in record.suite.reported:
        shape = record.seeds, record.suite.sets[name].images
        scores, groups = (
            arrays.get(f"{kind}/{name}", np.empty(0)) for kind in ("scores", "groups")
        )
        if scores.shape != shape or groups.shape != shape[1:] or "resampled_auroc" not in arrays:
            raise InputError(f"{path}: {name} must have {shape[1]} scores for each training seed")
    return arrays


def _arrays_path(path: Path, record: MethodRecord) -> Path:
    return path.with_name(f"{path.name.removesuffix(SUFFIX)}.{slug(record.arrays[:12])}.npz")


def _failure_beside(path: Path) -> Path:
    return path.with_name(f"{path.name.removesuffix(SUFFIX)}.failed{SUFFIX}")


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:48] or "x"
