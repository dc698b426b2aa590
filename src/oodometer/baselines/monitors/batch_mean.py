"""What the charts of the batch mean share."""

from typing import Literal

import numpy as np

from oodometer.registry import Array, Monitor


class BatchMeanMonitor(Monitor):
    """Summarises a batch by its mean, in standard errors above the baseline."""

    sides: Literal["upper", "both"] = "upper"

    def fit(self, scores: Array) -> None:
        self.mean = float(np.mean(scores))
        # On a constant baseline any real change is large, but rounding error is not.
        self.sd = max(float(np.std(scores, ddof=1)), 1e-12 * abs(self.mean), 1e-100)

    def summarise(self, batches: Array) -> Array:
        return (batches.mean(axis=1) - self.mean) * (np.sqrt(batches.shape[1]) / self.sd)
