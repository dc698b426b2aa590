"""Many simulated streams of days, advanced together through one monitor."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from oodometer.registry import Array, Monitor

MAX_DAYS = 3650
_MAX_BLOCK_DAYS = 512
_MAX_BLOCK_VALUES = 2**21

Schedule = Callable[[Array], tuple[Array, Array]]
"""Takes day numbers from 0, and says from which rows of a table of days each one is drawn.

The rows are given by their start and their width, both as shares of the table.
"""


def anywhere(days: Array) -> tuple[Array, Array]:
    """The schedule under which every day is drawn from the whole table."""
    return np.zeros(len(days)), np.ones(len(days))


class Streams:
    """Groups of streams. Each group has its own fitted monitor and table of day summaries."""

    _cached_values = 2**16

    def __init__(
        self,
        unfitted: Monitor,
        fitted: Sequence[Monitor],
        tables: Sequence[Array],
        counts: Sequence[int],
        rng: np.random.Generator,
        schedule: Schedule = anywhere,
    ) -> None:
        # Stepping an unfitted monitor makes it an error, not a wrong number, to read a baseline.
        self._step, self._rng, self._schedule = unfitted.step, rng, schedule
        self.counts = np.array(counts)
        self.group = np.repeat(np.arange(len(counts)), counts)
        self.levels = np.array([monitor.alarm_level for monitor in fitted])
        self.day = 0
        starts = [monitor.start(count) for monitor, count in zip(fitted, counts, strict=True)]
        self._state = {key: np.concatenate([each[key] for each in starts]) for key in starts[0]}
        self._tables = tables

    def advance(self, days: int) -> Array:
        """Simulate up to this many more days, and return the statistics `[days, streams]`."""
        return np.concatenate(list(self.blocks(days)))

    def blocks(self, days: int) -> Iterator[Array]:
        """As `advance`, a few days at a time, so that they stay in the processor's cache."""
        days = max(1, min(days, _MAX_BLOCK_DAYS, _MAX_BLOCK_VALUES // len(self.group)))
        last, at_once = self.day + days, max(1, self._cached_values // len(self.group))
        while self.day < last:
            statistics = np.empty((min(at_once, last - self.day), len(self.group)))
            for day, summaries in enumerate(self._draw(len(statistics))):
                statistics[day] = self._step(self._state, summaries)
            if np.isnan(statistics.max()):
                raise ValueError("the monitor's statistic is NaN")
            self.day += len(statistics)
            yield statistics

    @cached_property
    def _joined(self) -> tuple[Array, Array, Array]:
        """All the tables as one, with the length and the first row of each."""
        lengths = np.array([len(table) for table in self._tables])
        return np.concatenate(self._tables), lengths.astype(float), np.cumsum(lengths) - lengths

    def _draw(self, days: int) -> Iterable[Array]:
        """Each day's summaries: one random row of its group's table for each stream."""
        table, lengths, offsets = self._joined
        start, width = self._schedule(np.arange(self.day, self.day + days))
        places = self._rng.random((days, len(self.group)))
        places *= width[:, None] * (1 - 1e-12)
        places += start[:, None]
        places *= lengths[self.group]
        rows = places.astype(np.intp)
        rows += offsets[self.group]
        return (table.take(each, axis=0) for each in rows)

    def advance_all(self, days: int) -> Array:
        """Simulate exactly this many more days, and return the statistics `[days, streams]`."""
        last, blocks = self.day + days, []
        while self.day < last:
            blocks.append(self.advance(last - self.day))
        return np.concatenate(blocks)

    def keep(self, wanted: Array) -> None:
        """Go on with only the streams for which `wanted` is true."""
        self.group = self.group[wanted]
        self._state = {key: values[wanted] for key, values in self._state.items()}


class AdjacentStreams(Streams):
    """Streams that take adjacent rows from a random place each day, which is much quicker.

    Each table must hold single numbers in random order, and many more of them than it has streams.
    There is no schedule.
    """

    _cached_values = 2**18

    @cached_property
    def _windows(self) -> list[Array]:
        return list(map(sliding_window_view, self._tables, self.counts.tolist(), strict=True))

    def _draw(self, days: int) -> Iterable[Array]:
        running = np.diff(np.searchsorted(self.group, np.arange(len(self.counts) + 1)))
        choices = np.array([len(each) for each in self._windows])
        places = (self._rng.random((len(choices), days)) * choices[:, None]).astype(np.intp)
        groups = zip(self._windows, places, running.tolist(), strict=True)
        return np.hstack([windows[rows, :count] for windows, rows, count in groups if count])


def run_lengths(streams: Streams, cap: int = MAX_DAYS) -> list[Array]:
    """For each group, the day of each stream's first alarm, from 1. A miss counts as `cap`."""
    lengths = np.full(len(streams.group), cap)
    running = np.arange(len(lengths))
    while len(running) and streams.day < cap:
        before, levels = streams.day, streams.levels[streams.group]
        blocks = streams.blocks(min(max(8, before), cap - before))
        alarms = np.concatenate([statistics > levels for statistics in blocks])
        alarmed = np.asarray(alarms.any(axis=0))
        lengths[running[alarmed]] = before + 1 + alarms[:, alarmed].argmax(axis=0)
        running = running[~alarmed]
        streams.keep(~alarmed)
    return np.split(lengths, np.cumsum(streams.counts)[:-1])
