"""Sets any monitor's threshold for a target average run length (ARL).

Where the statistic doesn't depend on the threshold, one simulation is enough. A stream's run
length at threshold h is one more than the days on which its running maximum was at most h, so
counting the days spent at each level gives the ARL of every threshold at once.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

import numpy as np

from oodometer.monitoring.streams import MAX_DAYS, Streams, run_lengths
from oodometer.registry import Array

_BISECTIONS = 8
_FEW_STREAMS = 400


def calibrate(streams: Streams, arl0: float | Array, cap: int = MAX_DAYS) -> tuple[Array, Array]:
    """Find each group's laxest threshold whose ARL is at least its `arl0`, and that ARL."""
    groups = len(streams.counts)
    targets = np.broadcast_to(arl0, groups)
    levels, spans = [np.empty(0)] * groups, [np.empty(0, dtype=int)] * groups
    thresholds, achieved = np.full(groups, np.inf), np.zeros(groups)
    highest = np.full(len(streams.group), -np.inf)
    while len(streams.group) and streams.day < cap - 1:
        blocks = streams.blocks(min(max(256, streams.day // 2), cap - 1 - streams.day))
        stream, level, _, span = _days_at_each_maximum(blocks, highest)
        ends = np.searchsorted(streams.group[stream], np.arange(groups + 1))
        for group in np.flatnonzero(np.diff(ends)):
            own = slice(ends[group], ends[group + 1])
            levels[group] = np.concatenate([levels[group], level[own]])
            spans[group] = np.concatenate([spans[group], span[own]])
            if streams.day + 1 < targets[group]:
                continue
            levels[group], spans[group] = _by_level(levels[group], spans[group])
            # Unfinished streams make these ARLs too low, so the threshold can only come down.
            arls = 1 + np.cumsum(spans[group]) / streams.counts[group]
            if (first := np.searchsorted(arls, targets[group])) < len(arls):
                levels[group], spans[group] = levels[group][: first + 2], spans[group][: first + 2]
                # Midway to the next level, so that a discrete statistic never sits on the edge.
                thresholds[group], achieved[group] = levels[group][first:].mean(), arls[first]
        undecided = highest <= thresholds[streams.group]
        highest = highest[undecided]
        streams.keep(undecided)
    return thresholds, achieved


def _by_level(levels: Array, spans: Array) -> tuple[Array, Array]:
    """The distinct levels in order, with the total days at each."""
    order = np.argsort(levels)
    levels = levels[order]
    starts = np.flatnonzero(np.concatenate([[True], levels[1:] != levels[:-1]]))
    return levels[starts], np.add.reduceat(spans[order], starts)


def days_to_calibrate(arl0: float) -> int:
    """How long the streams for `calibrate_censored` must be.

    A chart that climbs on calm days alarms ever more often. After only one ARL0, too many of its
    streams are still quiet, and its ARL would be overstated by an eighth.
    """
    return math.ceil(1.5 * arl0)


def calibrate_censored(statistics: Array, counts: Sequence[int], arl0: float) -> Array:
    """Each group's threshold, from streams that all stop after `days_to_calibrate` days.

    A stream that is still quiet by then is taken to go on alarming at the rate that was seen after
    the first quarter of the days, by when a chart has forgotten its start.

    Args:
        statistics: `[days, streams]`, with the streams of each group side by side.
        counts: The number of streams in each group.
        arl0: The target.
    """
    days, settled = len(statistics), len(statistics) // 4
    stream, levels, first, span = _days_at_each_maximum([statistics], np.full(sum(counts), -np.inf))
    end = first + span
    # At any threshold from its level up, a stretch adds its days to these four totals.
    quiet_late = np.maximum(0, end - np.maximum(first, settled))
    totals = np.stack([span, quiet_late, (first <= settled) & (settled < end), end == days])
    ends = np.searchsorted(stream, np.cumsum([0, *counts]))
    thresholds = np.empty(len(counts))
    for group, count in enumerate(counts):
        own = slice(ends[group], ends[group + 1])
        level, inverse = np.unique(levels[own], return_inverse=True)
        quiet, late, once_settled, at_end = (
            np.bincount(inverse, each[own]).cumsum() for each in totals
        )
        days_per_alarm = (late - at_end) / np.maximum(once_settled - at_end, 0.5)
        arls = 1 + (quiet + at_end * np.maximum(days_per_alarm - 1, 0)) / count
        found = min(int(np.searchsorted(np.maximum.accumulate(arls), arl0)), len(level) - 1)
        # Midway to the next level, so that a discrete statistic never sits on the edge.
        thresholds[group] = level[found : found + 2].mean()
    return thresholds


def search(
    streams_at: Callable[[Array], Streams], bounds: tuple[float, float], arl0s: Array
) -> tuple[Array, Array]:
    """Calibrate by bisection on a log scale, for a monitor whose steps depend on its threshold."""
    lax, strict = (np.full(len(arl0s), each) for each in bounds)
    for _ in range(_BISECTIONS):
        middle = np.sqrt(lax * strict)
        long_enough = _reaches(streams_at(middle), arl0s)
        lax, strict = np.where(long_enough, lax, middle), np.where(long_enough, middle, strict)
    thresholds = np.sqrt(lax * strict)
    return thresholds, np.array([each.mean() for each in run_lengths(streams_at(thresholds))])


def _reaches(streams: Streams, arl0s: Array) -> Array:
    """Whether each group's ARL reaches its target. A group stops once that is certain."""
    days, needed = streams.counts.astype(float), arl0s * streams.counts
    while len(streams.group) and streams.day < MAX_DAYS - 1:
        statistics = streams.advance(min(32, MAX_DAYS - 1 - streams.day))
        quiet = np.logical_and.accumulate(statistics <= streams.levels[streams.group])
        days += np.bincount(streams.group, quiet.sum(axis=0), len(days))
        streams.keep(quiet[-1] & (days < needed)[streams.group])
    return days >= needed


def _days_at_each_maximum(
    blocks: Iterable[Array], highest: Array
) -> tuple[Array, Array, Array, Array]:
    """Find how long each stream's running maximum stays at each level, and update `highest`.

    Returns the stream, the level, the first day and the number of days of each such stretch.
    """
    days, found = 0, []
    for statistics in blocks:
        if days == 0:
            np.maximum(highest, statistics[0], out=highest)
            found.append((np.arange(len(highest)), np.zeros(len(highest), int), highest.copy()))
        # After the first weeks, most streams set no record in a block.
        rising = np.flatnonzero(statistics.max(axis=0) > highest)
        maxima = _running_maxima(highest[rising], statistics.take(rising, axis=1))
        column, day = np.divmod(np.flatnonzero((maxima[1:] > maxima[:-1]).T), len(statistics))
        found.append((rising[column], days + day, maxima[day + 1, column]))
        highest[rising], days = maxima[-1], days + len(statistics)
    stream, first, level = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(stream, kind="stable")
    stream, first, level = stream[order], first[order], level[order]
    return stream, level, first, np.diff(stream * days + first, append=len(highest) * days)


def _running_maxima(before: Array, statistics: Array) -> Array:
    """Each stream's highest statistic before the first day, and then after each day."""
    maxima = np.vstack([before, statistics])
    if len(before) < _FEW_STREAMS:
        return np.maximum.accumulate(maxima)
    for previous, values in pairwise(maxima):  # on many streams, `accumulate` is slower than this
        np.maximum(previous, values, out=values)
    return maxima
