"""The bootstrap over patients that all methods share, and the intervals made from it.

Each resample gives every patient an exponential weight (Rubin's Bayesian bootstrap) in place of
a count. No source can then drop out of a resample, and a patient has one weight in every source,
so a corrupted image goes with its original.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, stdtrit

from oodometer.hashing import derive_rng
from oodometer.registry import Array

_TAIL = 0.025
_KEPT_WEIGHTS = 2**23


@dataclass(frozen=True)
class Pool:
    """The scores of one set of images."""

    scores: Array
    """`[N]`, or `[seeds, N]` where a function says that it takes several training seeds."""
    groups: Array
    """`[N]` patient indices, which mean the same in every pool of a suite."""

    @property
    def patients(self) -> int:
        """How many patients the images are of."""
        return len(np.unique(self.groups))

    def of_seed(self, seed: int) -> Pool:
        """The scores of one training seed."""
        return Pool(self.scores[seed], self.groups)


@dataclass(frozen=True)
class Bootstrap:
    """The seeded resamples of `groups` patients."""

    groups: int
    seed: int = 0
    resamples: int = 1000

    def weights(self, rows: int) -> Iterator[Array]:
        """Patient weights `[≤ rows, groups]`: first the data as they are, then each resample."""
        yield np.ones((1, self.groups))
        if 0 < self.groups * self.resamples <= _KEPT_WEIGHTS:
            yield from np.split(_all_weights(self), range(rows, self.resamples, rows))
        else:
            yield from _draw_weights(self, rows)


def _draw_weights(bootstrap: Bootstrap, rows: int) -> Iterator[Array]:
    rng = derive_rng(bootstrap.seed, "bootstrap")
    for start in range(0, bootstrap.resamples, rows):
        yield rng.standard_exponential((min(rows, bootstrap.resamples - start), bootstrap.groups))


@lru_cache(maxsize=2)
def _all_weights(bootstrap: Bootstrap) -> Array:
    """The same weights serve every figure of every method on a suite, so they are drawn once."""
    (weights,) = _draw_weights(bootstrap, bootstrap.resamples)
    weights.flags.writeable = False
    return weights


class Interval(NamedTuple):
    """A figure and the bounds of its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def from_columns(cls, columns: Mapping[str, float], name: str) -> Interval:
        """The reverse of `columns`."""
        return cls(columns[name], columns[f"{name}_low"], columns[f"{name}_high"])

    def columns(self, name: str) -> dict[str, float]:
        """The figure as `NAME`, and its bounds as `NAME_low` and `NAME_high`."""
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


def standard_error(resampled: Array, patients: int) -> float:
    """The SD of resampled values, corrected for the bootstrap's optimism on few patients."""
    if patients < 2:
        return np.inf
    return float(np.std(resampled, ddof=1) * np.sqrt((patients + 1) / (patients - 1)))


def _freedom(resampled: Array, patients: int) -> int:
    return max(1, min(patients, len(resampled)) - 1)


def half_width(resampled: Array, patients: int) -> float:
    """Half the width of a 95% interval by Student's t."""
    quantile = float(stdtrit(_freedom(resampled, patients), 1 - _TAIL))
    return quantile * standard_error(resampled, patients)


def welch(parts: Sequence[tuple[float, int]]) -> tuple[float, float]:
    """Add independent variances, each given with its degrees of freedom.

    Returns:
        The standard error of the sum, and its degrees of freedom by Welch and Satterthwaite.
    """
    variance = sum(part for part, _ in parts)
    if not 0 < variance < np.inf:
        return variance, 1.0
    freedom = 1 / sum((part / variance) ** 2 / freedom for part, freedom in parts)
    return float(np.sqrt(variance)), freedom


def share_interval(
    values: Array, patients: int, items: float, by_seed: Array | None = None
) -> Interval:
    """A 95% interval for a share, such as an AUROC, made on the logit scale.

    Near 0 and 1 resamples hardly vary, so neither bound is put closer to an end than the exact
    binomial bound for a perfect result on this many patients.

    Args:
        values: The share on the data, followed by the share on each resample.
        patients: How many patients were resampled.
        items: How many images, or pairs of images, it is a share of.
        by_seed: The share for each training seed, if `values` are means over several. The
            interval then allows for their variance as well, and holds every one of them.
    """
    value = float(np.clip(values[0], 0, 1))
    edge = 0.5 / max(items, 2)
    logits = logit(np.clip(values, edge, 1 - edge))
    half, held = half_width(logits[1:], patients), [value]
    if by_seed is not None and len(by_seed) > 1:
        seeds, centre = len(by_seed), expit(logits[0])
        # The slope of the logit carries the seeds' standard error over to its scale.
        seed_error = float(np.std(by_seed, ddof=1) / np.sqrt(seeds) / (centre * (1 - centre)))
        of_patients = standard_error(logits[1:], patients) ** 2, _freedom(logits[1:], patients)
        error, freedom = welch([of_patients, (seed_error**2, seeds - 1)])
        half = max(half, float(stdtrit(freedom, 1 - _TAIL)) * error)
        held += np.clip(by_seed, 0, 1).tolist()
    perfect = _TAIL ** (1 / patients)
    low = min(expit(logits[0] - half), perfect, *held)
    high = max(expit(logits[0] + half), 1 - perfect, *held)
    return Interval(value, float(low), float(high))


def run_length_interval(values: Array, patients: int, cap: int) -> Interval:
    """A 95% log-scale interval for a mean number of days: `values[0]`, then its resamples."""
    half = min(half_width(np.log(values[1:]), patients), np.log(cap))
    value = float(values[0])
    factor = float(np.exp(half))
    return Interval(value, max(1.0, value / factor), min(float(cap), value * factor))
