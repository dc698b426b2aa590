"""What a detector keeps of its held-out images, for a watch to compare each day with."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oodometer.data.attributes import Attributes
from oodometer.deploy.settings import Settings
from oodometer.monitoring.header_mix import OTHER
from oodometer.monitoring.images import Images
from oodometer.registry import Array, State
from oodometer.scoring.batches import prefixed, with_prefix

KEPT = ("station", "manufacturer", "model", "site", "modality", "view", "body_part", "protocol")
COUNTED = ("age_band", "sex")
_CAUSE = "cause"


@dataclass(frozen=True)
class Profile(Images):
    """The reference's held-out images: their scores, vectors, patients and attributes."""

    causes: Array = field(default_factory=lambda: np.empty(0, str))

    @classmethod
    def of(
        cls,
        scores: Array,
        groups: Array,
        vectors: Array | None,
        attributes: Sequence[Attributes],
        causes: Sequence[str],
    ) -> Profile:
        """Keep what describes the equipment for each image, and only counts of the rest."""
        columns = {name: [each.get(name, "") for each in attributes] for name in KEPT}
        # A protocol's name is typed by hand, and one that a single patient has may name them.
        patients = Counter(name for name, _ in set(zip(columns["protocol"], groups, strict=True)))
        columns["protocol"] = [
            OTHER if name and patients[name] == 1 else name for name in columns["protocol"]
        ]
        counts = {name: Counter(a[name] for a in attributes if name in a) for name in COUNTED}
        return cls(
            scores=scores,
            vectors=vectors,
            attributes={name: np.array(each) for name, each in columns.items() if any(each)},
            counts={name: dict(sorted(each.items())) for name, each in counts.items() if each},
            groups=groups,
            causes=np.array(causes),
        )

    def stored(self) -> tuple[dict[str, Any], State]:
        """The fields of a detector's settings, and its arrays."""
        assert self.groups is not None
        categories, arrays = {}, {"scores": self.scores, "groups": self.groups}
        if self.vectors is not None:
            arrays["vectors"] = self.vectors
        for name, column in {**self.attributes, _CAUSE: self.causes}.items():
            values, numbers = np.unique(column, return_inverse=True)
            categories[name], arrays[f"attributes/{name}"] = values.tolist(), numbers
        return {"categories": categories, "counts": self.counts}, prefixed(arrays, "baseline")

    @classmethod
    def restored(cls, settings: Settings, arrays: State) -> Profile:
        own = with_prefix(arrays, "baseline")
        columns = {
            name: np.array(values)[own[f"attributes/{name}"]]
            for name, values in settings.categories.items()
        }
        return cls(
            scores=own["scores"],
            vectors=own.get("vectors"),
            causes=columns.pop(_CAUSE, np.full(len(own["scores"]), "")),
            attributes=columns,
            counts=settings.counts,
            groups=own["groups"],
        )


def check_profile(settings: Settings, arrays: State) -> None:
    """Raise `ValueError` or `LookupError` unless the stored arrays make a whole profile."""
    profile = Profile.restored(settings, arrays)
    count, vectors = len(profile.scores), profile.vectors
    if any(each.shape != (count,) for each in (profile.causes, *profile.attributes.values())):
        raise ValueError("its attributes are not one for each image")
    if vectors is not None and (vectors.ndim != 2 or len(vectors) != count):
        raise ValueError("its vectors are not one for each image")
