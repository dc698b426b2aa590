"""Data frames as JSON."""

import json
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


def to_json(frame: pd.DataFrame) -> str:
    """Write a list with one object for each row. A missing value becomes `null`."""
    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    return json.dumps(records, indent=1, allow_nan=False) + "\n"
