"""The names of splits, as people spell them."""

_SPELLINGS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "validate", "dev"),
    "test": ("test", "testing"),
    "calibration": ("calibration", "calib"),
}
_SPLITS = {spelling: split for split, spellings in _SPELLINGS.items() for spelling in spellings}


def split_named(name: str) -> str | None:
    """The split that a folder or a cell stands for: `val` for `Validation_set`."""
    name = name.lower().removesuffix("set").removesuffix("data").rstrip(" _-")
    return _SPLITS.get(name)
