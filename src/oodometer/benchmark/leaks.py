"""Keeps the splits of a suite disjoint, by patient and by image."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from oodometer.benchmark import near_duplicates
from oodometer.errors import InputError
from oodometer.hashing import digest
from oodometer.registry.sources import code_digest
from oodometer.scoring.cache import CacheEntry
from oodometer.scoring.context import Context
from oodometer.scoring.images import Item

logger = logging.getLogger(__name__)

_STAGE = "Looking for near-duplicates"


@dataclass(frozen=True)
class _RegroupedItem(Item):
    """An image that is resampled together with the patient of a near-duplicate."""

    shared_group: str = field(kw_only=True)

    @property
    def group(self) -> str:
        return self.shared_group


def check_patients(items: Mapping[str, Sequence[Item]], sides: Sequence[Sequence[str]]) -> None:
    """Refuse a patient who is on two sides. A side names sets that may share patients."""
    seen: dict[str, str] = {}
    for side in sides:
        sets = {name: {i.patient for i in items[name] if i.patient is not None} for name in side}
        for name, patients in sets.items():
            if shared := sorted(patients & seen.keys()):
                others = f" (and {len(shared) - 1} more)" if len(shared) > 1 else ""
                raise InputError(
                    f"patient {shared[0]!r}{others} is in both {seen[shared[0]]} and {name}, and "
                    "splits must be disjoint by patient. If two datasets merely use the same ids "
                    "for different people, give each its own `cohort`"
                )
        seen |= {patient: name for name, patients in sets.items() for patient in patients}


def drop_duplicates(items: dict[str, list[Item]], priority: Sequence[Sequence[str]]) -> list[str]:
    """Drop each image that is also in a set of higher priority, and say what was dropped."""
    notes = []
    seen: dict[str, str] = {}
    for names in priority:
        for name in names:
            twins = [seen[item.pixels] for item in items[name] if item.pixels in seen]
            if not twins:
                continue
            where = " or ".join(dict.fromkeys(twins))
            if len(twins) == len(items[name]):
                raise InputError(f"{name} is empty: each of its images is also in {where}")
            items[name] = [item for item in items[name] if item.pixels not in seen]
            notes.append(f"Left out of {name}: {len(twins)} exact duplicate(s) of {where} images.")
        seen |= {item.pixels: name for name in names for item in items[name]}
    return notes


def separate_near_duplicates(
    items: dict[str, list[Item]],
    names: Sequence[str],
    sides: Sequence[Collection[str]],
    context: Context,
) -> list[str]:
    """Keep each cluster of near-duplicates on one side, as one patient, and say what was done.

    `names` are the sets to search. A cluster stays on the side of the first that it has an image
    in, and its images on the other sides are dropped.
    """
    members = [(name, item) for name in names for item in items[name]]
    if not members or not near_duplicates.is_comparable(members[0][1].shape):
        return []
    pairs = _near_duplicate_pairs([items[name] for name in names if items[name]], context)
    side_of = {name: number for number, side in enumerate(sides) for name in side}
    kept_in: dict[str, list[str]] = {name: [] for name in names}
    dropped, same_patient = set(), []
    for index, first in _first_of_cluster(pairs).items():
        (name, item), (first_name, first_item) = members[index], members[first]
        logger.debug("%s in %s is a near-duplicate of %s", item.id, name, first_item.id)
        if side_of[name] == side_of[first_name]:
            same_patient.append((item.group, first_item.group))
        else:
            dropped.add(index)
            kept_in[name].append(first_name)

    notes = []
    for name, others in kept_in.items():
        if not others:
            continue
        where = " or ".join(each for each in names if each in others)
        if len(others) == len(items[name]):
            raise InputError(
                f"{name} is empty: each of its images has a near-duplicate in {where}. If that is "
                "meant, set `near_duplicates = false` in the suite"
            )
        notes.append(f"Left out of {name}: {len(others)} near-duplicate(s) of {where} images.")
    if same_patient:
        notes.append(f"{len(same_patient)} near-duplicate(s) share a patient with their original.")

    shared = _first_of_cluster(same_patient)
    items.update({name: [] for name in names})
    for index, (name, item) in enumerate(members):
        if index in dropped:
            continue
        if item.group in shared:
            items[name].append(_RegroupedItem(**vars(item), shared_group=shared[item.group]))
        else:
            items[name].append(item)
    return notes


def _near_duplicate_pairs(sets: Sequence[Sequence[Item]], context: Context) -> list[list[int]]:
    """Pairs of positions in the sets joined together. A cached answer needs no image."""
    cache, code = context.cache, code_digest(Path(near_duplicates.__file__))
    keys = [digest("signatures", code, [item.key for item in each]) for each in sets]
    numbers: dict[str, int] = {}
    groups = np.array([numbers.setdefault(i.group, len(numbers)) for each in sets for i in each])

    def signatures(members: Sequence[Item]) -> CacheEntry:
        return CacheEntry({"found": near_duplicates.signatures(i.read().image for i in members)})

    def search() -> CacheEntry:
        found = []
        for done, (key, members) in enumerate(zip(keys, sets, strict=True)):
            context.progress(_STAGE, done, len(sets))
            found.append(cache.fetch(key, partial(signatures, members)).arrays["found"])
        pairs = near_duplicates.find_pairs(np.concatenate(found), groups)
        context.progress(_STAGE, len(sets), len(sets))
        return CacheEntry({}, {"pairs": pairs.tolist()})

    return list(cache.fetch(digest("near-duplicates", keys, groups), search).facts["pairs"])


def _first_of_cluster[Member: (int, str)](
    pairs: Sequence[Sequence[Member]],
) -> dict[Member, Member]:
    """Join pairs into clusters, and map each member but the smallest to the smallest."""
    if not pairs:
        return {}
    from scipy.cluster.hierarchy import DisjointSet  # slow to import, and seldom needed

    clusters = DisjointSet(member for pair in pairs for member in pair)
    for pair in pairs:
        clusters.merge(*pair)
    ordered = [sorted(cluster) for cluster in clusters.subsets()]
    return {member: first for first, *others in ordered for member in others}
