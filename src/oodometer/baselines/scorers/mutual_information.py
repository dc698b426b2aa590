"""Mutual information between the prediction and the network's weights."""

from collections.abc import Callable, Iterator
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from oodometer.baselines.numerics import softmax
from oodometer.baselines.uncertainty import segmenter_logits
from oodometer.registry import Array, Evidence, Scorer, scorer


@scorer("mutual-information", citation="Smith and Gal 2018, arXiv:1803.08533")
class MutualInformation(Scorer):
    """Entropy of the mean prediction, minus the predictions' mean entropy.

    The predictions are `passes` with dropout on, or with `over=members` those of the training
    seeds. The score is averaged over voxels.
    """

    over: Literal["dropout", "members"] = "dropout"
    passes: Annotated[int, Field(ge=2)] = 20

    thread_safe = True

    def __post_init__(self) -> None:
        self.needs = (self.over,)

    def reduce(self, evidence: Evidence) -> Array:
        return self._information(evidence, _mean_entropy)

    def score(self, evidence: Evidence) -> Array:
        return evidence.summary

    def localise(self, evidence: Evidence) -> Array:
        segmenter_logits(evidence)
        return self._information(evidence, _voxel_entropy)

    def _information(self, evidence: Evidence, entropy: Callable[[Array], Array]) -> Array:
        if self.over == "members":
            assert evidence.members is not None
            predictions: Iterator[Array] = map(softmax, evidence.members())
        else:
            assert evidence.dropout is not None
            predictions = evidence.dropout(self.passes)
        total = next(predictions).copy()
        entropies, count = entropy(total).astype(np.float64), 1
        for probabilities in predictions:
            total += probabilities
            entropies += entropy(probabilities)
            count += 1
        return entropy(total / count) - entropies / count


def _voxel_entropy(probabilities: Array) -> Array:
    terms = np.log(np.maximum(probabilities, 1e-30))
    terms *= probabilities
    return -terms.sum(axis=1)


def _mean_entropy(probabilities: Array) -> Array:
    by_image = _voxel_entropy(probabilities).reshape(len(probabilities), -1)
    return by_image.mean(axis=1, dtype=np.float64)
