"""Sets any monitor's threshold for a target average run length, in one simulation.

The statistic doesn't depend on the threshold, so a stream's run length at threshold h is one
more than the days on which its running maximum was at most h. Counting the days spent at each
level therefore gives the ARL of every threshold at once, with no search.
"""

import numpy as np

from oodometer.registry import Array
from oodometer.stats.streams import MAX_DAYS, Streams


def calibrate(streams: Streams, arl0: float, cap: int = MAX_DAYS) -> tuple[Array, Array]:
    """For each group: the lowest threshold whose ARL is at least `arl0`, and that ARL."""
    groups = len(streams.counts)
    levels, spans = [np.empty(0)] * groups, [np.empty(0, dtype=int)] * groups
    thresholds, achieved = np.full(groups, np.inf), np.zeros(groups)
    highest = np.full(len(streams.group), -np.inf)
    while len(streams.group) and streams.day < cap - 1:
        statistics = streams.advance(min(max(256, streams.day // 2), cap - 1 - streams.day))
        stream, level, span = _days_at_each_maximum(statistics, highest)
        ends = np.searchsorted(streams.group[stream], np.arange(groups + 1))
        for group in np.flatnonzero(np.diff(ends)):
            own = slice(ends[group], ends[group + 1])
            levels[group], inverse = np.unique(
                np.concatenate([levels[group], level[own]]), return_inverse=True
            )
            spans[group] = np.bincount(inverse, np.concatenate([spans[group], span[own]]))
            # Unfinished streams make these ARLs too low, so the threshold can only come down.
            arls = 1 + np.cumsum(spans[group]) / streams.counts[group]
            if (first := np.searchsorted(arls, arl0)) < len(arls):
                thresholds[group], achieved[group] = levels[group][first], arls[first]
                levels[group], spans[group] = levels[group][: first + 1], spans[group][: first + 1]
        undecided = highest <= thresholds[streams.group]
        highest = highest[undecided]
        streams.keep(undecided)
    return thresholds, achieved


def _days_at_each_maximum(statistics: Array, highest: Array) -> tuple[Array, Array, Array]:
    """Runs of the running maximum as (stream, level, days), by stream. Updates `highest`."""
    days = len(statistics)
    starts = np.empty(statistics.shape, dtype=bool)
    for day, values in enumerate(statistics):
        np.greater(values, highest, out=starts[day])
        np.maximum(values, highest, out=highest)
        if day == 0:
            values[:], starts[0] = highest, True
    flat = np.flatnonzero(starts.T)
    stream, day_of_run = np.divmod(flat, days)
    return stream, statistics[day_of_run, stream], np.diff(flat, append=starts.size)
