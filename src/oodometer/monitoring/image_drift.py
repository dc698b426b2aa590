"""The drift experiment for monitors of features, for a mixed baseline, and for several sites.

It follows the protocol of `drift.py`, but draws whole images where that draws quantiles of one
score. Each step then costs many times more, so it has fewer resamples and streams.
"""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial

import numpy as np

from oodometer.hashing import derive_rng
from oodometer.monitoring.calibration import calibrate, search
from oodometer.monitoring.days import summaries
from oodometer.monitoring.drift import WINDOW_DAYS, share_in_window
from oodometer.monitoring.images import Images
from oodometer.monitoring.scenarios import Scenario, draw_days, layout
from oodometer.monitoring.streams import MAX_DAYS, Streams, run_lengths
from oodometer.registry import Array, Monitor, State
from oodometer.stats.bootstrap import Bootstrap, run_length_interval

RESAMPLES = 10
_BASELINE_ROWS = 4096
_DAYS, _RESAMPLE_STRIDE = 16_000, 8
_RESAMPLE_STREAMS, _CURVE_STREAMS = 50, 200
_drawn_days = lru_cache(maxsize=8)(draw_days)


@dataclass(frozen=True)
class Days:
    """Fitted monitors, each with a table of simulated days, as that monitor summarises them.

    The first is for the data as it is, and each of the others for one resample of the patients.
    """

    monitors: Sequence[Monitor]
    tables: Sequence[Array]

    def with_curve(self, points: int) -> Days:
        """Each point of the curve is one more group of streams, on the data as they are."""
        monitors, tables = list(self.monitors), list(self.tables)
        return Days(monitors + monitors[:1] * points, tables + tables[:1] * points)


@dataclass(frozen=True)
class _Mix:
    """In-distribution images and a source's, which days and baselines are mixed from."""

    negatives: Images
    positives: Images


@dataclass(frozen=True)
class _Calibrated:
    """A monitor for each resample, with its calm days. The curve's thresholds follow theirs."""

    days: Days
    thresholds: Array
    reached: Array


@dataclass(frozen=True)
class ImageExperiment:
    """One monitor on one method's `sets`: `calibration`, `id` and the sources."""

    create: Callable[[], Monitor]
    sets: Mapping[str, Images]
    bootstrap: Bootstrap
    arl0: float = 365
    streams: int = 4000
    seed: int = 0
    # Scenarios that differ only after the change share these.
    _calibrations: dict[object, _Calibrated] = field(default_factory=dict, init=False)
    _false_alarm_rates: dict[object, dict[str, float]] = field(default_factory=dict, init=False)

    def measure(
        self, scenario: Scenario, source: str, curve_arl0s: Sequence[float] = ()
    ) -> tuple[dict[str, float], Array, list[tuple[float, float]]]:
        """Return the figures, each resample's delay, and the delays at some other ARL0s."""
        figures, resampled, curve = self.delay(scenario, source, curve_arl0s)
        return figures | self.false_alarms(scenario, source), resampled, curve

    def delay(
        self, scenario: Scenario, source: str, curve_arl0s: Sequence[float] = ()
    ) -> tuple[dict[str, float], Array, list[tuple[float, float]]]:
        """As `measure`, without the false alarms."""
        mix = _Mix(self.sets["id"], self.sets[source])
        if (key := (scenario.calm, source, *curve_arl0s)) not in self._calibrations:
            self._calibrations[key] = self._calibrate(mix, scenario.calm, curve_arl0s)
        found = self._calibrations[key]
        monitors, calm = found.days.monitors, found.days.tables
        changed = self._tables(monitors, mix, scenario)
        tables = [_by_site(*pair, scenario.sites) for pair in zip(changed, calm, strict=True)]

        days = Days(monitors, tables).with_curve(len(curve_arl0s))
        counts = self._counts(self.streams, len(curve_arl0s))
        lengths = run_lengths(self._streams(days, counts, scenario, "after", found.thresholds))
        means = np.array([each.mean() for each in lengths])

        patients = min(len(np.unique(each.patients)) for each in (mix.negatives, mix.positives))
        delays, curve = np.split(means, [len(monitors)])
        figures = {"threshold": float(found.thresholds[0]), "arl0": float(found.reached[0])}
        figures |= run_length_interval(delays, patients, MAX_DAYS).columns("delay")
        detected = share_in_window(lengths[: len(monitors)], patients, _RESAMPLE_STREAMS)
        points = list(zip(found.reached[len(monitors) :].tolist(), curve.tolist(), strict=True))
        return figures | detected.columns("detection_rate"), delays[1:], points

    def false_alarms(self, scenario: Scenario, source: str) -> dict[str, float]:
        """The share of unchanged test months that alarm, with limits from `calibration` alone.

        If the source is part of the mix, half of its patients go with each side.
        """
        usual = (scenario.baseline, scenario.baseline)
        calm = scenario.calm.model_copy(update={"before": usual, "after": usual})
        if (key := (calm, source if scenario.baseline else "")) not in self._false_alarm_rates:
            sides = self.sets["calibration"], self.sets["id"]
            known, new = map(_Mix, sides, _halves(self.sets[source]), strict=True)
            found = self._calibrate(known, calm)
            tables = self._tables(found.days.monitors, new, calm)
            days = Days(found.days.monitors, [_by_site(each, each, calm.sites) for each in tables])
            counts = self._counts(self.streams)
            streams = self._streams(days, counts, calm, "after", found.thresholds)
            patients = min(len(np.unique(each.patients)) for each in sides)
            lengths = run_lengths(streams, WINDOW_DAYS + 1)
            share = share_in_window(lengths, patients, _RESAMPLE_STREAMS)
            self._false_alarm_rates[key] = share.columns("false_alarm_rate")
        return self._false_alarm_rates[key]

    @cached_property
    def _weights(self) -> Array:
        bootstrap = replace(self.bootstrap, resamples=RESAMPLES)
        return np.concatenate(list(bootstrap.weights(RESAMPLES)))

    def _counts(self, streams: int, curve_points: int = 0) -> list[int]:
        return [streams] + [_RESAMPLE_STREAMS] * RESAMPLES + [_CURVE_STREAMS] * curve_points

    def _calibrate(self, mix: _Mix, calm: Scenario, curve: Sequence[float] = ()) -> _Calibrated:
        monitors = [self._fit(mix, calm.baseline, weights) for weights in self._weights]
        tables = self._tables(monitors, mix, calm)
        days = Days(monitors, [_by_site(each, each, calm.sites) for each in tables])
        # A stream of several sites costs several times as much.
        counts = [n // min(2, calm.sites) for n in self._counts(self.streams // 2, len(curve))]
        streams_at = partial(self._streams, days.with_curve(len(curve)), counts, calm, "before")
        arl0s = np.array([*[self.arl0] * len(monitors), *curve])
        if bounds := monitors[0].search:
            thresholds, reached = search(streams_at, bounds, arl0s)
        else:
            thresholds, reached = calibrate(streams_at(), arl0s)
        return _Calibrated(Days(monitors, tables), thresholds, reached)

    def _fit(self, mix: _Mix, source_share: float, weights: Array) -> Monitor:
        monitor = self.create()
        usual, odd = weights[mix.negatives.patients], weights[mix.positives.patients]
        chances = np.r_[usual * (1 - source_share) / usual.sum(), odd * source_share / odd.sum()]
        rows = derive_rng(self.seed, "deal").permutation(layout(chances, _BASELINE_ROWS))
        monitor.fit(_inputs(monitor, mix)[rows])
        return monitor

    def _tables(self, monitors: Sequence[Monitor], mix: _Mix, scenario: Scenario) -> list[Array]:
        """Each monitor's summaries of the scenario's days from the change on, at one site."""
        # Days of many images are fewer, so that memory stays bounded.
        count = _DAYS // max(1, round(float(np.mean(scenario.sizes)) / 200))
        drawn = [_drawn_days(*each, scenario.sizes, count, self.seed) for each in scenario.phases]
        inputs, tables = _inputs(monitors[0], mix), list[Array]()
        for monitor, weights in zip(monitors, self._weights, strict=True):
            values, stride = monitor.per_image(inputs), _RESAMPLE_STRIDE if tables else 1
            usual, odd = (layout(weights[each.patients]) for each in (mix.negatives, mix.positives))
            rows, parts = np.r_[usual, odd + len(mix.negatives)], []
            for by_size in drawn:
                columns = [summaries(monitor, values, rows.take(d[::stride])) for d in by_size]
                # Interleaved, so that every stretch of a ramp has days of every size.
                parts.append(np.stack(columns, axis=1).reshape(-1, *columns[0].shape[1:]))
            tables.append(np.concatenate(parts))
        return tables

    def _streams(
        self,
        days: Days,
        counts: Sequence[int],
        scenario: Scenario,
        name: str,
        thresholds: Array | None = None,
    ) -> Streams:
        monitors = [copy(each) for each in days.monitors]
        if thresholds is not None:
            for monitor, threshold in zip(monitors, thresholds, strict=True):
                setattr(monitor, monitor.threshold, float(threshold))
        unfitted, *fitted = (_Sites(each, scenario.sites) for each in (self.create(), *monitors))
        rng = derive_rng(self.seed, "streams", name)
        return Streams(unfitted, fitted, days.tables, counts, rng, scenario.schedule)


class _Sites(Monitor):
    """A monitor at each site, all with one limit. Summaries are `[streams, sites, ...]`."""

    def __init__(self, monitor: Monitor, sites: int) -> None:
        self._monitor, self._sites = monitor, sites

    def fit(self, scores: Array) -> None:
        self._monitor.fit(scores)

    @property
    def alarm_level(self) -> float:
        return self._monitor.alarm_level

    def start(self, streams: int) -> State:
        states = (self._monitor.start(streams) for _ in range(self._sites))
        return {f"{n}/{key}": each for n, state in enumerate(states) for key, each in state.items()}

    def step(self, state: State, summaries: Array) -> Array:
        statistics = []
        for site in range(self._sites):
            prefix = f"{site}/"
            own = {
                key[len(prefix) :]: each for key, each in state.items() if key.startswith(prefix)
            }
            statistics.append(self._monitor.step(own, summaries[:, site]))
            state.update({prefix + key: each for key, each in own.items()})
        return np.asarray(np.max(statistics, axis=0))


def _inputs(monitor: Monitor, mix: _Mix) -> Array:
    return np.concatenate([mix.negatives.inputs(monitor), mix.positives.inputs(monitor)])


def _by_site(changed: Array, calm: Array, sites: int) -> Array:
    """Days as `[days, sites, ...]`: the changed site's, beside calm ones for each other site."""
    # Day i of both tables has the same images, so each other site takes days far from it.
    others = ((np.arange(len(changed)) + site * 101) % len(calm) for site in range(1, sites))
    return np.stack([changed, *(calm[rows] for rows in others)], axis=1)


def _halves(images: Images) -> list[Images]:
    """Two sets with no patient in common, if there are two patients."""
    odd = np.unique(images.patients, return_inverse=True)[1] % 2 == 1
    return [images.rows(~odd), images.rows(odd)] if odd.any() else [images, images]
