"""What monitors can know of a set of images, such as a reference or one day of a stream."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from oodometer.registry import Array, Monitor


@dataclass(frozen=True)
class Images:
    """The scores, feature vectors and header values of some images."""

    scores: Array
    vectors: Array | None = None
    """`[N, D]`, from a `Projection`. An image without a vector has a row of NaN."""
    attributes: Mapping[str, Array] = field(default_factory=dict)
    """One text for each image, by attribute. An empty one means unknown."""
    counts: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """The number of images with each value, for attributes that are never kept image by image."""
    groups: Array | None = None
    """A patient number for each image, if patients are known."""

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def patients(self) -> Array:
        """`groups`, or else a patient of its own for each image."""
        return np.arange(len(self)) if self.groups is None else self.groups

    def attribute(self, name: str) -> Array:
        """Each image's value of an attribute."""
        return (
            np.asarray(self.attributes[name]) if name in self.attributes else np.full(len(self), "")
        )

    def counts_of(self, name: str) -> dict[str, int]:
        """How many images have each known value of an attribute, however it is kept."""
        counts = self.counts.get(name) or Counter(self.attribute(name).tolist())
        return {value: count for value, count in counts.items() if value}

    def rows(self, chosen: Array | slice) -> Images:
        """Some of the images. Counts can't be divided, and are left out."""
        return Images(
            self.scores[chosen],
            None if self.vectors is None else self.vectors[chosen],
            {name: self.attribute(name)[chosen] for name in self.attributes},
            groups=None if self.groups is None else self.groups[chosen],
        )

    def padded_vectors(self, width: int) -> Array:
        """The vectors, or rows of NaN if there are none."""
        return np.full((len(self), width), np.nan) if self.vectors is None else self.vectors

    def inputs(self, monitor: Monitor) -> Array:
        """What a monitor reads of these images: scores `[N]`, or rows `[N, D]`."""
        if self.vectors is None or not self.vectors.shape[1] or not monitor.reads_features:
            if "features" in monitor.needs:
                raise ValueError("it needs features, and this method gives only scores")
            return self.scores
        vectors = self.vectors.astype(float)
        return np.column_stack([self.scores, vectors]) if "scores" in monitor.needs else vectors

    @staticmethod
    def joined(parts: Sequence[Images]) -> Images:
        """Several sets as one. Patient numbers must mean the same in all of them."""
        widths = [each.vectors.shape[1] for each in parts if each.vectors is not None]
        groups = [each.groups for each in parts if each.groups is not None]
        names = dict.fromkeys(name for each in parts for name in each.attributes)
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for part in parts:
            for name, by_value in part.counts.items():
                counts[name].update(by_value)
        return Images(
            np.concatenate([np.empty(0), *(each.scores for each in parts)]),
            np.concatenate([each.padded_vectors(widths[0]) for each in parts]) if widths else None,
            {name: np.concatenate([each.attribute(name) for each in parts]) for name in names},
            {name: dict(by_value) for name, by_value in counts.items()},
            np.concatenate(groups) if groups and len(groups) == len(parts) else None,
        )
