"""The Shewhart chart of batch means, with run rules."""

from typing import Literal

import numpy as np
from pydantic import PositiveFloat

from oodometer.baselines.monitors.batch_mean import BatchMeanMonitor, worst_side
from oodometer.registry import Array, State, monitor

# Each rule is (count, window, factor, offset). Take the highest value that `count` of the last
# `window` means reach: value × factor + offset is above 3 exactly when the textbook rule fires.
# So one control limit tightens or loosens all the rules together.
RULES = {"2of3": (2, 3, 1.5, 0), "4of5": (4, 5, 3, 0), "8run": (8, 8, 1, 3), "7run": (7, 7, 1, 3)}


@monitor(
    "shewhart", citation="Shewhart 1931; Champ and Woodall 1987, doi:10.1080/00401706.1987.10488266"
)
class Shewhart(BatchMeanMonitor):
    """Alarms when a batch mean is over `limit` σ out, or on run rules.

    At the limit of 3: `2of3` is two of three means beyond 2σ, `4of5` four of five beyond 1σ, and
    `8run` and `7run` that many in a row on one side of the centre.
    """

    limit: PositiveFloat = 3.0
    rules: tuple[Literal["2of3", "4of5", "8run", "7run"], ...] = ()

    threshold = "limit"

    def start(self, streams: int) -> State:
        memory = max((RULES[rule][1] for rule in self.rules), default=1)
        return {"recent": np.full((*self.zeros(streams).shape, memory), -np.inf)}

    def step(self, state: State, summaries: Array) -> Array:
        statistics = self.by_side(summaries)
        recent = statistics[..., None]
        if self.rules:
            recent = np.concatenate([recent, state["recent"][..., :-1]], axis=2)
        state["recent"] = recent
        for count, window, factor, offset in (RULES[rule] for rule in self.rules):
            reached = np.sort(recent[..., :window], axis=2)[..., -count]
            statistics = np.maximum(statistics, reached * factor + offset)
        return worst_side(statistics)

    def lines(self, state: State, statistic: float) -> dict[str, float]:
        return {"z": float(state["recent"][0, 0, 0])}
