"""What the charts of the batch mean share."""

from abc import abstractmethod
from typing import Literal

import numpy as np

from oodometer.registry import Array, Monitor


class MeanMonitor(Monitor):
    """Needs only the mean of a batch's per-image values, which is quick to simulate."""

    def summarise(self, batches: Array) -> Array:
        return self.summarise_means(batches.mean(axis=1), batches.shape[1])

    @abstractmethod
    def summarise_means(self, means: Array, size: int) -> Array:
        """As `summarise`, from the means of batches of `size` images."""


class BatchMeanMonitor(MeanMonitor):
    """Summarises a batch by its mean, in standard errors above the baseline."""

    sides: Literal["upper", "both"] = "upper"

    def fit(self, scores: Array) -> None:
        self.mean = float(np.mean(scores))
        # The floor lets a constant baseline alarm on any real change, but not on rounding error.
        self.sd = max(float(np.std(scores, ddof=1)), 1e-12 * abs(self.mean), 1e-100)

    def fit_normal(self, mean: float, sd: float) -> None:
        self.mean, self.sd = mean, sd

    def summarise_means(self, means: Array, size: int) -> Array:
        return np.asarray((means - self.mean) * (np.sqrt(size) / self.sd))

    def by_side(self, values: Array) -> Array:
        """`[streams, sides]`: the values, and for a two-sided chart their mirror image."""
        return np.stack([values, -values], axis=1) if self.sides == "both" else values[:, None]

    def zeros(self, streams: int) -> Array:
        """A statistic of 0 for each stream and side."""
        return self.by_side(np.zeros(streams))


def worst_side(statistics: Array) -> Array:
    """Each stream's largest statistic, from `[streams, sides]`."""
    return statistics[:, 0] if statistics.shape[1] == 1 else np.maximum(*statistics.T)


def side_lines(statistics: Array) -> dict[str, float]:
    """One stream's statistic for each side, with the lower one drawn downwards."""
    upper, *lower = statistics[0].tolist()
    return {"upper": upper, "lower": 0.0 - lower[0]} if lower else {"upper": upper}
