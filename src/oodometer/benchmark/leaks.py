"""Keeps the splits disjoint: by patient, and by image."""

from collections.abc import Mapping, Sequence

from oodometer.errors import InputError
from oodometer.scoring.images import Item


def check_patients(sides: Mapping[str, Mapping[str, set[str]]]) -> None:
    """Refuse a patient on two sides. Each side has named sets of patients, which may overlap."""
    seen: dict[str, str] = {}
    for sets in sides.values():
        for name, patients in sets.items():
            if shared := sorted(patients & seen.keys()):
                others = f" (and {len(shared) - 1} more)" if len(shared) > 1 else ""
                raise InputError(
                    f"patient {shared[0]!r}{others} is in both {seen[shared[0]]} and {name}, and "
                    "splits must be disjoint by patient. If two datasets merely use the same ids "
                    "for different people, give each its own `cohort`"
                )
        seen |= {patient: name for name, patients in sets.items() for patient in patients}


def drop_duplicates(tiers: Sequence[dict[str, list[Item]]]) -> list[str]:
    """Drop each image that also stands in an earlier tier, and say what was dropped."""
    notes = []
    seen: dict[str, str] = {}
    for sets in tiers:
        for name, items in sets.items():
            twins = [seen[item.pixels] for item in items if item.pixels in seen]
            if not twins:
                continue
            where = " or ".join(dict.fromkeys(twins))
            if len(twins) == len(items):
                raise InputError(f"{name} is empty: each of its images is also in {where}")
            sets[name] = [item for item in items if item.pixels not in seen]
            notes.append(f"Left out of {name}: {len(twins)} exact duplicate(s) of {where} images.")
        seen |= {item.pixels: name for name, items in sets.items() for item in items}
    return notes
