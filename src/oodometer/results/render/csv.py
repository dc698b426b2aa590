"""Data frames as CSV that is safe to open in a spreadsheet or to print in a terminal."""

import re
from pathlib import PurePath
from typing import TYPE_CHECKING

from oodometer.text import printable

if TYPE_CHECKING:
    import pandas as pd

# Where a spreadsheet would start a formula. In much of Europe, it splits cells at semicolons.
_BEFORE_FORMULA = re.compile(r'(?:^|(?<=;))(?=[\s"]*[=+\-@])')


def to_csv(frame: pd.DataFrame) -> str:
    """Write a header line and one line for each row, without the frame's index.

    Text that a spreadsheet would run gets an apostrophe before it, and control characters are
    spelt out. Numbers stay as they are.
    """
    safe = frame.copy()
    for name in frame.select_dtypes(exclude="number"):
        safe[name] = frame[name].map(_harmless)
    return safe.rename(columns=_harmless).to_csv(index=False, lineterminator="\n")


def _harmless(value: object) -> object:
    if not isinstance(value, str | PurePath):
        return value
    return _BEFORE_FORMULA.sub("'", printable(str(value)))
