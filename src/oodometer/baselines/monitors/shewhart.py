import numpy as np
from pydantic import PositiveFloat

from oodometer.baselines.monitors.batch_mean import BatchMeanMonitor
from oodometer.registry import Array, State, monitor


@monitor("shewhart", citation="Shewhart 1931, Economic Control of Quality of Manufactured Product")
class Shewhart(BatchMeanMonitor):
    """Alarms when one batch mean is over `limit` σ from the baseline."""

    limit: PositiveFloat = 3.0

    threshold = "limit"

    def step(self, state: State, summaries: Array) -> Array:
        return np.abs(summaries) if self.sides == "both" else summaries
