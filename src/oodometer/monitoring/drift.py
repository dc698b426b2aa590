"""Detection delay at a matched false-alarm rate, and false alarms as in deployment.

The whole experiment, from baseline to threshold to delay, is repeated on resamples of the
patients, so the intervals include the finite pools as well as the simulation's noise.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

import numpy as np

from oodometer.hashing import derive_rng
from oodometer.monitoring.calibration import calibrate, search
from oodometer.monitoring.days import summaries
from oodometer.monitoring.scenarios import QUANTILES, Range, Scenario, cached_days, quantiles
from oodometer.monitoring.streams import MAX_DAYS, Schedule, Streams, anywhere, run_lengths
from oodometer.registry import Array, Monitor
from oodometer.stats.bootstrap import Bootstrap, Interval, Pool, run_length_interval, share_interval

WINDOW_DAYS = 30
_DAYS, _SHUFFLES = 100_000, 4
# A resample gets less simulation than the estimate, which can only widen the interval.
_RESAMPLE_DAYS, _RESAMPLE_STREAMS = 8_000, 250
_FEWER_STREAMS_IN_SEARCH = 3
_NO_OOD = (0.0, 0.0)


@dataclass(frozen=True)
class Days:
    """Fitted monitors, each with a table of simulated days, as that monitor summarises them.

    The first is for the data as it is, and each of the others for one resample of the patients.
    """

    monitors: Sequence[Monitor]
    tables: Sequence[Array]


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

    def delay(self, negatives: Pool, positives: Pool) -> dict[str, float]:
        """Measure the delay. The baseline comes from `negatives`, and the drift is `positives`."""
        return self.study(negatives, positives).delay(self.arl0)[0]

    def study(self, negatives: Pool, positives: Pool) -> Study:
        """Simulate the days before and after the shift."""
        ids, oods = self._quantiles(negatives), self._quantiles(positives)
        monitors = self._fit(ids)
        pools = [np.stack(pair) for pair in zip(ids, oods, strict=True)]
        before = self._days(monitors, pools, [(self.scenario.before,) * 2])
        after = self._days(monitors, pools, self.scenario.phases)
        return Study(self, before, after, min(negatives.patients, positives.patients))

    def run(self, before: Days, after: Days, arl0: float) -> tuple[Array, Array, list[Array]]:
        """For each monitor: the threshold that gives `arl0`, the ARL0 reached, and the delays."""
        thresholds, reached = self._calibrate(before, arl0)
        streams = self._streams(after, "after", thresholds, self.scenario.schedule)
        return thresholds, reached, run_lengths(streams)

    def false_alarms(self, calibration: Pool, negatives: Pool) -> dict[str, float]:
        """The share of OOD-free test months that alarm, with limits from `calibration` alone."""
        baselines, tests = self._quantiles(calibration), self._quantiles(negatives)
        monitors = self._fit(baselines)
        own, other = (
            self._days(monitors, [each[None] for each in pools], [(_NO_OOD, _NO_OOD)])
            for pools in (baselines, tests)
        )
        thresholds, _ = self._calibrate(own, self.arl0)
        lengths = run_lengths(self._streams(other, "after", thresholds), WINDOW_DAYS + 1)
        patients = min(calibration.patients, negatives.patients)
        return share_in_window(lengths, patients).columns("false_alarm_rate")

    @cached_property
    def _weights(self) -> Array:
        bootstrap = replace(self.bootstrap, resamples=self.resamples)
        return np.concatenate(list(bootstrap.weights(self.resamples)))

    def _quantiles(self, pool: Pool) -> list[Array]:
        return [quantiles(pool.scores, weights[pool.groups]) for weights in self._weights]

    def _fit(self, pools: Sequence[Array]) -> list[Monitor]:
        monitors = [self.create() for _ in pools]
        for monitor, pool in zip(monitors, pools, strict=True):
            monitor.fit(pool.take(_shuffle(self.seed, 0)))
        return monitors

    def _days(
        self,
        monitors: Sequence[Monitor],
        pools: Sequence[Array],
        phases: Sequence[tuple[Range, Range]],
    ) -> Days:
        """Simulate days. Each pool has a row of in-distribution quantiles, and maybe one of OOD."""
        sizes, tables = self.scenario.sizes, list[Array]()
        # Days of many images are fewer, so that memory stays bounded.
        fewer_days = max(1, round(float(np.mean(sizes)) / 100))
        drawn = [cached_days(*phase, sizes, _DAYS // fewer_days, self.seed) for phase in phases]
        for monitor, pool in zip(monitors, pools, strict=True):
            values = _per_image(monitor, pool)
            # Shuffling the quantiles makes new days out of the same drawn indices.
            shuffles = 1 if tables else _SHUFFLES * fewer_days
            orders = (_shuffle(self.seed, number) for number in range(shuffles))
            shuffled = [values.take(order, axis=1).ravel() for order in orders]
            stride = max(1, _DAYS // fewer_days // _RESAMPLE_DAYS) if tables else 1
            parts = []
            for by_size in drawn:
                columns = [
                    summaries(monitor, v, days[::stride]) for v in shuffled for days in by_size
                ]
                # Interleaved, so that every stretch of a ramp has days of every size and shuffle.
                parts.append(np.stack(columns, axis=1).reshape(-1, *columns[0].shape[1:]))
            tables.append(np.concatenate(parts))
        return Days(monitors, tables)

    def _calibrate(self, days: Days, arl0: float) -> tuple[Array, Array]:
        if bounds := days.monitors[0].search:
            return search(partial(self._streams, days, "before"), bounds, len(days.tables), arl0)
        return calibrate(self._streams(days, "before"), arl0)

    def _streams(
        self, days: Days, name: str, thresholds: Array | None = None, schedule: Schedule = anywhere
    ) -> Streams:
        counts = [self.streams] + [_RESAMPLE_STREAMS] * (len(days.monitors) - 1)
        if days.monitors[0].search:
            counts = [count // _FEWER_STREAMS_IN_SEARCH for count in counts]
            counts[0] = max(1000, counts[0])
        if thresholds is not None:
            for monitor, threshold in zip(days.monitors, thresholds, strict=True):
                setattr(monitor, monitor.threshold, float(threshold))
        rng = derive_rng(self.seed, "streams", name)
        return Streams(self.create(), days.monitors, days.tables, counts, rng, schedule)


@dataclass(frozen=True)
class Study:
    """One source's days before and after the shift, ready for any ARL0."""

    experiment: Experiment
    before: Days
    after: Days
    patients: int

    def delay(self, arl0: float) -> tuple[dict[str, float], Array]:
        """Return the delay and detection rate with their intervals, and each resample's delay."""
        thresholds, reached, delays = self.experiment.run(self.before, self.after, arl0)
        mean = np.array([each.mean() for each in delays])
        figures = {"threshold": float(thresholds[0]), "arl0": float(reached[0])}
        figures |= run_length_interval(mean, self.patients, MAX_DAYS).columns("delay")
        return figures | share_in_window(delays, self.patients).columns("detection_rate"), mean[1:]

    def rough_delay(self, arl0: float) -> tuple[float, float]:
        """The ARL0 reached and the delay, from 1,000 streams and with no interval."""
        before, after = (
            Days(each.monitors[:1], each.tables[:1]) for each in (self.before, self.after)
        )
        _, reached, delays = replace(self.experiment, streams=1000).run(before, after, arl0)
        return float(reached[0]), float(delays[0].mean())


def _per_image(monitor: Monitor, pool: Array) -> Array:
    """The monitor's value for each quantile. A run of equal quantiles is looked up once."""
    scores = pool.ravel()
    starts = np.r_[0, 1 + np.flatnonzero(scores[1:] != scores[:-1])]
    values = monitor.per_image(scores[starts])
    return np.repeat(values, np.diff(starts, append=len(scores))).reshape(pool.shape)


@lru_cache(maxsize=64)
def _shuffle(seed: int, number: int) -> Array:
    return derive_rng(seed, "deal", number).permutation(QUANTILES)


def share_in_window(
    lengths: Sequence[Array], patients: int, streams: int = _RESAMPLE_STREAMS
) -> Interval:
    """The share of streams that alarm within a month: of the first group, with an interval."""
    shares = np.array([(each <= WINDOW_DAYS).mean() for each in lengths])
    return share_interval(shares, patients, streams)
