import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

from oodometer.baselines.monitors.batch_mean import BatchMeanMonitor
from oodometer.registry import Array, State, monitor


@monitor("cusum", citation="Page 1954, doi:10.1093/biomet/41.1-2.100")
class Cusum(BatchMeanMonitor):
    """Cumulative sum of batch means beyond an allowance of `k` σ.

    S = max(0, S + z − k), with an alarm when S > h. Both are in σ of the batch mean.
    """

    k: NonNegativeFloat = 0.5
    h: PositiveFloat = 4.0

    threshold = "h"

    def start(self, streams: int) -> State:
        return {"high": np.zeros(streams), "low": np.zeros(streams)}

    def step(self, state: State, summaries: Array) -> Array:
        state["high"] = np.maximum(0, state["high"] + summaries - self.k)
        if self.sides == "upper":
            return state["high"]
        state["low"] = np.maximum(0, state["low"] - summaries - self.k)
        return np.maximum(state["high"], state["low"])
