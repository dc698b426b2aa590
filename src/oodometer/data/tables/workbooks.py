"""Turns the sheets of an xlsx workbook into delimited text, for the table reader."""

import csv
import io
import warnings
import zipfile
from contextlib import closing
from pathlib import Path
from typing import Any

from oodometer.errors import InputError

MAX_CELLS = 50 * 10**6


def sheets_as_text(path: Path, max_bytes: int) -> list[str]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > max_bytes:
                raise InputError(f"{path}: unpacks to over the limit of {max_bytes // 10**6} MB")
        with (
            warnings.catch_warnings(action="ignore"),  # about styles, which aren't read
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            return [_as_text(path, sheet) for sheet in book.worksheets] or [""]
    except InputError, OSError:
        raise
    except Exception as error:
        raise InputError(f"{path}: damaged, or not an xlsx workbook ({error})") from error


def _as_text(path: Path, sheet: Any) -> str:
    sheet.reset_dimensions()  # writers often state them wrongly
    rows: list[tuple[object, ...]] = []
    width = 0
    for row in sheet.iter_rows(values_only=True):
        rows.append(row)
        width = max(width, len(row))
        if len(rows) * max(width, 1) > MAX_CELLS:
            raise InputError(f"{path}: a sheet is over the limit of {MAX_CELLS:,} cells")
    writer = csv.writer(text := io.StringIO(), delimiter=";", lineterminator="\n")
    writer.writerows([*row, *[None] * (width - len(row))] for row in rows)
    return text.getvalue()
