"""Adapts detectors that take one number at a time, such as river's, by a loop."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from oodometer.baselines.monitors.batch_mean import BatchMeanMonitor
from oodometer.registry import Array, State


class ScalarMonitor(BatchMeanMonitor):
    """The statistic is 1 on an alarm, else 0. A subclass sets `threshold` and `search`."""

    @abstractmethod
    def detector(self) -> Callable[[float], bool]:
        """A fresh detector: it takes the next standardised batch mean, and says if it alarms."""

    @property
    def alarm_level(self) -> float:
        return 0.5

    def start(self, streams: int) -> State:
        return {"detectors": np.fromiter((self.detector() for _ in range(streams)), object)}

    def step(self, state: State, summaries: Array) -> Array:
        pairs = zip(state["detectors"].tolist(), summaries.tolist(), strict=True)
        return np.array([detector(value) for detector, value in pairs], dtype=float)
