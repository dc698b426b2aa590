"""The bootstrap over patients that all methods share, and the intervals made from it.

Each resample gives every patient an exponential weight (Rubin's Bayesian bootstrap) in place of
a count. No source can then drop out of a resample, and a patient has one weight in every source,
so a corrupted image goes with its original.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, stdtrit

from oodometer.hashing import derive_rng
from oodometer.registry import Array

_TAIL = 0.025


@dataclass(frozen=True)
class Pool:
    """The scores of one set of images."""

    scores: Array
    """`[N]`, or `[seeds, N]` where a function says that it takes several training seeds."""
    groups: Array
    """`[N]` patient indices, which mean the same in every pool of a suite."""

    @property
    def patients(self) -> int:
        return len(np.unique(self.groups))

    def of_seed(self, seed: int) -> "Pool":
        return Pool(self.scores[seed], self.groups)


@dataclass(frozen=True)
class Bootstrap:
    groups: int
    seed: int = 0
    resamples: int = 1000

    def weights(self, rows: int) -> Iterator[Array]:
        """Patient weights `[≤ rows, groups]`: first the data as they are, then each resample."""
        yield np.ones((1, self.groups))
        rng = derive_rng(self.seed, "bootstrap")
        for start in range(0, self.resamples, rows):
            yield rng.standard_exponential((min(rows, self.resamples - start), self.groups))


class Interval(NamedTuple):
    value: float
    low: float
    high: float

    def columns(self, name: str) -> dict[str, float]:
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


def standard_error(resampled: Array, patients: int) -> float:
    """The SD of resampled values, corrected for the bootstrap's optimism on few patients."""
    if patients < 2:
        return np.inf
    return float(np.std(resampled, ddof=1) * np.sqrt((patients + 1) / (patients - 1)))


def half_width(resampled: Array, patients: int) -> float:
    freedom = max(1, min(patients, len(resampled)) - 1)
    return float(stdtrit(freedom, 1 - _TAIL)) * standard_error(resampled, patients)


def share_interval(values: Array, patients: int, items: float) -> Interval:
    """A 95% logit-scale interval for a share of `items`: `values[0]`, then its resamples.

    Near 0 and 1 resamples hardly vary, so no limit is put closer to an end than the exact
    binomial limit for a perfect result on this many patients.
    """
    value = float(np.clip(values[0], 0, 1))
    edge = 0.5 / max(items, 2)
    logits = logit(np.clip(values, edge, 1 - edge))
    half = half_width(logits[1:], patients)
    perfect = _TAIL ** (1 / patients)
    low = min(expit(logits[0] - half), perfect, value)
    high = max(expit(logits[0] + half), 1 - perfect, value)
    return Interval(value, float(low), float(high))


def run_length_interval(values: Array, patients: int, cap: int) -> Interval:
    """A 95% log-scale interval for a mean number of days: `values[0]`, then its resamples."""
    half = min(half_width(np.log(values[1:]), patients), np.log(cap))
    value = float(values[0])
    factor = float(np.exp(half))
    return Interval(value, max(1.0, value / factor), min(float(cap), value * factor))
