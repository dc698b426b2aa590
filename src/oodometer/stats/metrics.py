"""Detection metrics under many patient weightings at once. OOD is the positive class.

Scores are sorted once; each weighting then costs a cumulative sum.
"""

import math
from collections.abc import Mapping

import numpy as np

from oodometer.registry import Array
from oodometer.stats.bootstrap import Bootstrap, Pool

SIGMAS = 3.0
CONFORMAL_LEVEL = 0.05
_CAUGHT = 0.95
_BLOCK_VALUES = 2**19
_ROUNDING = 1e-12

Metrics = dict[str, Array]


class _Sorted:
    """A pool from its highest score down."""

    def __init__(self, pool: Pool) -> None:
        order = np.argsort(-pool.scores, kind="stable")
        self.scores, self.groups = pool.scores[order], pool.groups[order]
        self._negated = -self.scores

    def weigh(self, patient_weights: Array) -> None:
        self.weights = patient_weights.take(self.groups, axis=1)
        self.top = np.zeros((len(self.weights), len(self.scores) + 1))
        """Column i holds the weight of the i highest scores."""
        np.cumsum(self.weights, axis=1, out=self.top[:, 1:])
        self.total = self.top[:, -1]

    def above(self, limits: Array) -> Array:
        return np.searchsorted(self._negated, -limits, side="left")

    def at_or_above(self, limits: Array) -> Array:
        return np.searchsorted(self._negated, -limits, side="right")

    def weight_of(self, counts: Array) -> Array:
        """The weight of the highest scores, with one count per weighting."""
        return self.top[np.arange(len(counts)), counts]

    def score_at(self, share: float) -> Array:
        """The highest score that has this share of the weight at or above it."""
        short = self.top[:, 1:-1] < (share - _ROUNDING) * self.total[:, None]
        return self.scores[short.sum(axis=1)]


class _Source:
    def __init__(self, positives: Pool, negatives: _Sorted) -> None:
        self.ood, self.id = _Sorted(positives), negatives
        self.id_above = negatives.above(self.ood.scores)
        self.id_at_or_above = negatives.at_or_above(self.ood.scores)
        self.ood_at_or_above = self.ood.at_or_above(self.ood.scores)

    def metrics(self, patient_weights: Array, limits: Mapping[str, Array]) -> Metrics:
        ood, negatives = self.ood, self.id
        ood.weigh(patient_weights)

        def mean_over_ood(values: Array) -> Array:
            return np.einsum("bn,bn->b", ood.weights, values) / ood.total

        false = negatives.top.take(self.id_at_or_above, axis=1)
        true = ood.top.take(self.ood_at_or_above, axis=1)
        outranked = mean_over_ood(false + negatives.top.take(self.id_above, axis=1)) / 2
        at_95 = negatives.weight_of(negatives.at_or_above(ood.score_at(_CAUGHT)))
        metrics = {
            "auroc": 1 - outranked / negatives.total,
            "auprc": mean_over_ood(true / (true + false)),
            "fpr95": at_95 / negatives.total,
        }
        for suffix, limit in limits.items():
            caught = ood.weight_of(ood.above(limit))
            passed = negatives.total - negatives.weight_of(negatives.above(limit))
            metrics[f"sensitivity{suffix}"] = caught / ood.total
            metrics[f"specificity{suffix}"] = passed / negatives.total
            metrics[f"accuracy{suffix}"] = (caught + passed) / (ood.total + negatives.total)
        return metrics


def _limits(calibration: _Sorted) -> dict[str, Array]:
    """Mean + 3σ and the conformal limit, by the suffix of their metrics' names."""
    n = len(calibration.scores)
    # Measured from the top score, so that a constant pool's limit is exactly that constant.
    top = calibration.scores[0]
    below = calibration.scores - top
    mean = np.einsum("bn,n->b", calibration.weights, below) / calibration.total
    spread = np.einsum("bn,bn->b", calibration.weights, (below - mean[:, None]) ** 2)
    sd = np.sqrt(spread / calibration.total * n / max(1, n - 1))
    from_top = math.floor((n + 1) * CONFORMAL_LEVEL + _ROUNDING)
    # Under 19 images no limit can promise 5%, and nothing is flagged.
    conformal = calibration.score_at(from_top / n) if from_top else np.full(len(mean), np.inf)
    return {"": top + mean + SIGMAS * sd, "_conformal": conformal}


def resampled_metrics(
    negatives: Pool, sources: Mapping[str, Pool], calibration: Pool | None, bootstrap: Bootstrap
) -> dict[str, Metrics]:
    """Each metric of each source: its value on the data, then on each resample.

    The calibration patients are resampled too, so the limits move as they would with new data.
    Without them, the metrics that need a limit are left out.
    """
    sorted_id = _Sorted(negatives)
    sorted_calibration = None if calibration is None else _Sorted(calibration)
    prepared = {name: _Source(pool, sorted_id) for name, pool in sources.items()}
    blocks: dict[str, list[Metrics]] = {name: [] for name in sources}
    largest = max(bootstrap.groups, *(len(pool.scores) for pool in [negatives, *sources.values()]))
    for weights in bootstrap.weights(max(1, _BLOCK_VALUES // largest)):
        sorted_id.weigh(weights)
        limits = {}
        if sorted_calibration is not None:
            sorted_calibration.weigh(weights)
            limits = _limits(sorted_calibration)
        for name, source in prepared.items():
            blocks[name].append(source.metrics(weights, limits))
    return {
        name: {metric: np.concatenate([part[metric] for part in parts]) for metric in parts[0]}
        for name, parts in blocks.items()
    }
