"""Detection delay at a matched false-alarm rate, and false alarms as in deployment.

The whole experiment, from baseline to threshold to delay, is repeated on resamples of the
patients, so the intervals include the finite pools as well as the simulation's noise.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np

from oodometer.hashing import derive_rng
from oodometer.monitoring.calibration import calibrate, search
from oodometer.monitoring.days import needs_only_totals, summaries, summaries_of_totals
from oodometer.monitoring.scenarios import QUANTILES, Range, Scenario, cached_days, quantiles
from oodometer.monitoring.streams import (
    MAX_DAYS,
    AdjacentStreams,
    Schedule,
    Streams,
    anywhere,
    run_lengths,
)
from oodometer.monitoring.totals import Ring, day_totals
from oodometer.registry import Array, Monitor
from oodometer.stats.bootstrap import Bootstrap, Interval, Pool, run_length_interval, share_interval

CURVE_ARL0S = (30, 100, 1000)
"""The mean days between false alarms at which the curve of delays is simulated."""
WINDOW_DAYS = 30
_DAYS, _SHUFFLES, _RINGS = 100_000, 4, 8
# A resample gets less simulation than the estimate, which can only widen the interval.
_RESAMPLE_DAYS, _RESAMPLE_RING, _RESAMPLE_STREAMS = 8_000, 2**14, 250
_CURVE_STREAMS = 1000
_FEWER_STREAMS_IN_SEARCH = 3
_NO_OOD = (0.0, 0.0)
_Phase = tuple[Range, Range]


@dataclass(frozen=True)
class _Group:
    """Streams of one fitted monitor, with its summaries of days before and after the change."""

    monitor: Monitor
    before: Array
    after: Array
    streams: int
    arl0: float

    def scaled(self, factor: float) -> _Group:
        return replace(self, streams=math.ceil(factor * self.streams))


class _Outcome(NamedTuple):
    """A group's threshold, the ARL0 that this reaches, and each stream's days to an alarm."""

    threshold: float
    arl0: float
    lengths: Array


@dataclass(frozen=True)
class Experiment:
    """One monitor under one drift scenario. `create` makes a new instance of the monitor."""

    create: Callable[[], Monitor]
    scenario: Scenario
    bootstrap: Bootstrap
    arl0: float = 365
    streams: int = 4000
    seed: int = 0
    resamples: int = 20
    draw_all: bool = False
    """Whether to draw every image even for a monitor of totals, as results of format 1 did."""

    def delay(self, negatives: Pool, positives: Pool) -> dict[str, float]:
        """Measure the delay. The baseline comes from `negatives`, and the drift is `positives`."""
        return self.measure(negatives, positives)[0]

    def measure(
        self, negatives: Pool, positives: Pool, curve_arl0s: Sequence[float] = ()
    ) -> tuple[dict[str, float], Array, list[tuple[float, float]]]:
        """Return the figures, each resample's delay, and the delays at some other ARL0s."""
        ids, oods = self._quantiles(negatives), self._quantiles(positives)
        monitors = self._fit(ids)
        pools = [np.stack(pair) for pair in zip(ids, oods, strict=True)]
        calm = (self.scenario.before,) * 2
        before, after = self._tables(monitors, pools, [calm], self.scenario.phases)
        groups = [
            _Group(*each, self.arl0)
            for each in zip(monitors, before, after, self._counts, strict=True)
        ]
        # Each point of the curve is one more group of streams, on the data as they are.
        points = [
            replace(groups[0], monitor=copy(monitors[0]), streams=_CURVE_STREAMS, arl0=each)
            for each in curve_arl0s
        ]
        together = self._of_totals and not monitors[0].search
        runs = [groups + points] if together else [groups, *([each] for each in points)]
        found = [each for run in runs for each in self._run(run)]

        own, patients = found[: len(groups)], min(negatives.patients, positives.patients)
        means = np.array([each.lengths.mean() for each in own])
        figures = {"threshold": own[0].threshold, "arl0": own[0].arl0}
        figures |= run_length_interval(means, patients, MAX_DAYS).columns("delay")
        detected = share_in_window([each.lengths for each in own], patients)
        curve = [(each.arl0, float(each.lengths.mean())) for each in found[len(groups) :]]
        return figures | detected.columns("detection_rate"), means[1:], curve

    def false_alarms(self, calibration: Pool, negatives: Pool) -> dict[str, float]:
        """The share of OOD-free test months that alarm, with limits from `calibration` alone."""
        baselines, tests = self._quantiles(calibration), self._quantiles(negatives)
        monitors = self._fit(baselines)
        own, other = (
            self._tables(monitors, [each[None] for each in pools], [(_NO_OOD, _NO_OOD)])[0]
            for pools in (baselines, tests)
        )
        groups = [
            _Group(*each, self.arl0)
            for each in zip(monitors, own, other, self._counts, strict=True)
        ]
        # A month costs far less than a calibration, so streams are better spent on months.
        calibrating, running = (1 / 4, 2) if self._adjacent and not monitors[0].search else (1, 1)
        thresholds, _ = self._calibrate([each.scaled(calibrating) for each in groups])
        groups = [each.scaled(running) for each in groups]
        months = self._streams(groups, other, "after", None, thresholds)
        lengths = run_lengths(months, WINDOW_DAYS + 1)
        patients = min(calibration.patients, negatives.patients)
        return share_in_window(lengths, patients).columns("false_alarm_rate")

    @cached_property
    def _of_totals(self) -> bool:
        return not self.draw_all and needs_only_totals(self.create())

    @property
    def _adjacent(self) -> bool:
        return self._of_totals and self.streams <= QUANTILES

    @cached_property
    def _weights(self) -> Array:
        bootstrap = replace(self.bootstrap, resamples=self.resamples)
        return np.concatenate(list(bootstrap.weights(self.resamples)))

    @property
    def _counts(self) -> list[int]:
        counts = [self.streams] + [_RESAMPLE_STREAMS] * self.resamples
        if self.create().search:
            counts = [count // _FEWER_STREAMS_IN_SEARCH for count in counts]
            counts[0] = max(1000, counts[0])
        return counts

    def _quantiles(self, pool: Pool) -> list[Array]:
        """The pool as it is, and then each resample of it."""
        lengths = [QUANTILES] + [_RESAMPLE_RING if self._of_totals else QUANTILES] * self.resamples
        order = np.argsort(pool.scores, kind="stable")
        scores, weights = pool.scores[order], self._weights[:, pool.groups[order]]
        return [quantiles(scores, *each) for each in zip(weights, lengths, strict=True)]

    def _fit(self, pools: Sequence[Array]) -> list[Monitor]:
        monitors = [self.create() for _ in pools]
        for monitor, pool in zip(monitors, pools, strict=True):
            monitor.fit(pool.take(_shuffle(self.seed, 0, len(pool))))
        return monitors

    def _tables(
        self, monitors: Sequence[Monitor], pools: Sequence[Array], *periods: Sequence[_Phase]
    ) -> list[list[Array]]:
        """For each period, each monitor's summaries of simulated days, phase after phase.

        Each pool has a row of in-distribution quantiles, and maybe one of OOD quantiles.
        """
        phases = [phase for period in periods for phase in period]
        simulate = self._summed_days if self._of_totals else self._drawn_days
        tables: list[list[Array]] = [[] for _ in periods]
        for number, (monitor, pool) in enumerate(zip(monitors, pools, strict=True)):
            by_phase = iter(simulate(monitor, _per_image(monitor, pool), phases, number))
            for table, period in zip(tables, periods, strict=True):
                # Interleaved, so that every stretch of a ramp has days of every size and shuffle.
                parts = np.concatenate([np.stack(next(by_phase), axis=1) for _ in period])
                table.append(parts.reshape(-1, *parts.shape[2:]))
        return tables

    def _summed_days(
        self, monitor: Monitor, values: Array, phases: Sequence[_Phase], resample: int
    ) -> Iterable[Sequence[Array]]:
        sizes = self.scenario.sizes
        rings = [
            Ring(values.shape[1], size, self.seed, number)
            for number in ([resample] if resample else range(math.ceil(_RINGS / len(sizes))))
            for size in sizes
        ]
        by_ring = (
            [
                summaries_of_totals(monitor, each, ring.size)
                for each in day_totals(ring, values, phases)
            ]
            for ring in rings
        )
        return zip(*by_ring, strict=True)

    def _drawn_days(
        self, monitor: Monitor, values: Array, phases: Sequence[_Phase], resample: int
    ) -> Iterable[Sequence[Array]]:
        sizes = self.scenario.sizes
        # Days of many images are fewer, so that memory stays bounded.
        fewer_days = max(1, round(float(np.mean(sizes)) / 100))
        # Shuffling the quantiles makes new days out of the same drawn indices.
        shuffles = 1 if resample else _SHUFFLES * fewer_days
        orders = (_shuffle(self.seed, number, QUANTILES) for number in range(shuffles))
        shuffled = [values.take(order, axis=1).ravel() for order in orders]
        stride = max(1, _DAYS // fewer_days // _RESAMPLE_DAYS) if resample else 1
        for phase in phases:
            by_size = cached_days(*phase, sizes, _DAYS // fewer_days, self.seed)
            yield [summaries(monitor, v, days[::stride]) for v in shuffled for days in by_size]

    def _calibrate(self, groups: Sequence[_Group]) -> tuple[Array, Array]:
        """Each group's threshold, and the ARL0 that it reaches on the days before the change."""
        streams = partial(self._streams, groups, [each.before for each in groups], "before", None)
        arl0s = np.array([each.arl0 for each in groups])
        if bounds := groups[0].monitor.search:
            return search(streams, bounds, arl0s)
        return calibrate(streams(), arl0s)

    def _run(self, groups: Sequence[_Group]) -> list[_Outcome]:
        thresholds, reached = self._calibrate(groups)
        schedule = self.scenario.schedule if len(self.scenario.phases) > 1 else None
        tables = [each.after for each in groups]
        lengths = run_lengths(self._streams(groups, tables, "after", schedule, thresholds))
        return list(map(_Outcome, thresholds.tolist(), reached.tolist(), lengths, strict=True))

    def _streams(
        self,
        groups: Sequence[_Group],
        tables: Sequence[Array],
        name: str,
        schedule: Schedule | None,
        thresholds: Array | None = None,
    ) -> Streams:
        monitors, counts = [each.monitor for each in groups], [each.streams for each in groups]
        if thresholds is not None:
            for monitor, threshold in zip(monitors, thresholds, strict=True):
                setattr(monitor, monitor.threshold, float(threshold))
        rng = derive_rng(self.seed, "streams", name)
        kind = AdjacentStreams if self._adjacent and not schedule else Streams
        return kind(self.create(), monitors, tables, counts, rng, schedule or anywhere)


def _per_image(monitor: Monitor, pool: Array) -> Array:
    """The monitor's value for each quantile. A run of equal quantiles is looked up once."""
    scores = pool.ravel()
    starts = np.r_[0, 1 + np.flatnonzero(scores[1:] != scores[:-1])]
    values = monitor.per_image(scores[starts])
    return np.repeat(values, np.diff(starts, append=len(scores))).reshape(pool.shape)


@lru_cache(maxsize=64)
def _shuffle(seed: int, number: int, length: int) -> Array:
    return derive_rng(seed, "deal", number).permutation(length)


def share_in_window(
    lengths: Sequence[Array], patients: int, streams: int = _RESAMPLE_STREAMS
) -> Interval:
    """The share of streams that alarm within a month: of the first group, with an interval."""
    shares = np.array([(each <= WINDOW_DAYS).mean() for each in lengths])
    return share_interval(shares, patients, streams)
