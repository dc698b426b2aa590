"""Detection delay at a matched false-alarm rate, and false alarms as in deployment.

The whole experiment, from baseline to threshold to delay, is repeated on resamples of the
patients, so the intervals include the finite pools as well as the simulation's noise.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from oodometer.hashing import derive_rng
from oodometer.registry import Array, Monitor
from oodometer.stats.bootstrap import Bootstrap, Pool, run_length_interval, share_interval
from oodometer.stats.calibration import calibrate
from oodometer.stats.scenarios import QUANTILES, Range, Scenario, draw_days, quantiles
from oodometer.stats.streams import MAX_DAYS, Streams, anywhere, run_lengths

WINDOW_DAYS = 30
_DAYS = 100_000
# A resample gets less simulation than the estimate, which can only widen the interval.
_RESAMPLE_DAYS, _RESAMPLE_STREAMS = 8_000, 250
_BLOCK_VALUES = 2**16
_NO_OOD = (0.0, 0.0)


@dataclass(frozen=True)
class Experiment:
    create: Callable[[], Monitor]
    scenario: Scenario
    bootstrap: Bootstrap
    arl0: float = 365
    streams: int = 2000
    seed: int = 0
    resamples: int = 20

    def delay(self, negatives: Pool, positives: Pool) -> dict[str, float]:
        """The monitor learns its baseline from `negatives`, and `positives` are the drift."""
        ids, oods = self._quantiles(negatives), self._quantiles(positives)
        fitted = self._fit(ids)
        values = [
            np.concatenate([monitor.per_image(own), monitor.per_image(other)])
            for monitor, own, other in zip(fitted, ids, oods, strict=True)
        ]
        before = self.scenario.before
        thresholds, arl0 = calibrate(self._streams(fitted, values, [(before, before)]), self.arl0)
        shifted = self._streams(fitted, values, self.scenario.phases, shifted=True)
        delays = run_lengths(shifted, thresholds)
        patients = min(negatives.patients, positives.patients)
        mean = np.array([each.mean() for each in delays])
        return {
            "threshold": float(thresholds[0]),
            "arl0": float(arl0[0]),
            **run_length_interval(mean, patients, MAX_DAYS).columns("delay"),
            **self._share_in_window(delays, patients, "detection_rate"),
        }

    def false_alarms(self, calibration: Pool, negatives: Pool) -> dict[str, float]:
        """The share of OOD-free test months that alarm, with limits from `calibration` alone."""
        baselines = self._quantiles(calibration)
        fitted = self._fit(baselines)

        def streams(pools: Sequence[Array]) -> Streams:
            values = [monitor.per_image(pool) for monitor, pool in zip(fitted, pools, strict=True)]
            return self._streams(fitted, values, [(_NO_OOD, _NO_OOD)])

        thresholds, _ = calibrate(streams(baselines), self.arl0)
        lengths = run_lengths(streams(self._quantiles(negatives)), thresholds, WINDOW_DAYS + 1)
        patients = min(calibration.patients, negatives.patients)
        return self._share_in_window(lengths, patients, "false_alarm_rate")

    @cached_property
    def _weights(self) -> Array:
        bootstrap = replace(self.bootstrap, resamples=self.resamples)
        return np.concatenate(list(bootstrap.weights(self.resamples)))

    def _quantiles(self, pool: Pool) -> list[Array]:
        return [quantiles(pool.scores, weights[pool.groups]) for weights in self._weights]

    def _fit(self, pools: Sequence[Array]) -> list[Monitor]:
        run_in = derive_rng(self.seed, "run-in").permutation(QUANTILES)
        monitors = [self.create() for _ in pools]
        for monitor, pool in zip(monitors, pools, strict=True):
            monitor.fit(pool[run_in])
        return monitors

    def _streams(
        self,
        fitted: Sequence[Monitor],
        values: Sequence[Array],
        phases: Sequence[tuple[Range, Range]],
        shifted: bool = False,
    ) -> Streams:
        tables: list[Array] = []
        for monitor, own in zip(fitted, values, strict=True):
            days = _RESAMPLE_DAYS if tables else _DAYS
            drawn = (draw_days(*phase, self.scenario.sizes, days, self.seed) for phase in phases)
            tables.append(np.concatenate([_summaries(monitor, own, each) for each in drawn]))
        counts = [self.streams] + [_RESAMPLE_STREAMS] * (len(fitted) - 1)
        rng = derive_rng(self.seed, "streams", shifted)
        schedule = self.scenario.schedule if shifted else anywhere
        return Streams(self.create(), fitted, tables, counts, rng, schedule)

    def _share_in_window(
        self, lengths: Sequence[Array], patients: int, name: str
    ) -> dict[str, float]:
        shares = np.array([(each <= WINDOW_DAYS).mean() for each in lengths])
        return share_interval(shares, patients, _RESAMPLE_STREAMS).columns(name)


def _summaries(monitor: Monitor, values: Array, days_by_size: Sequence[Array]) -> Array:
    by_size = []
    for days in days_by_size:
        rows = max(1, _BLOCK_VALUES // days.shape[1])
        blocks = (days[start : start + rows] for start in range(0, len(days), rows))
        by_size.append(np.concatenate([monitor.summarise(values.take(each)) for each in blocks]))
        if len(by_size[-1]) != len(days):
            raise ValueError("summarise must give one summary per batch")
    # Interleaved, so that every stretch of a ramp has days of every size.
    return np.stack(by_size, axis=1).reshape(-1, *by_size[0].shape[1:])
