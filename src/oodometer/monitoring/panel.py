"""All the charts of a real stream, under one false-alarm budget and a finite reference.

The default monitor charts all images, and each station against its own reference images. Further
charts follow the mix of header values. All are on one scale, so the highest of them is held to one
limit. As in `thresholds.py`, that limit is strict enough for nearly every distribution that the
reference may have come from.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import cast

import numpy as np
from scipy.special import ndtri

from oodometer.baselines.monitors.combined import Combined
from oodometer.hashing import derive_rng
from oodometer.monitoring.calibration import calibrate_censored, days_to_calibrate
from oodometer.monitoring.days import adds_up, summaries
from oodometer.monitoring.header_mix import HeaderMix
from oodometer.monitoring.images import Images
from oodometer.monitoring.scenarios import QUANTILES, layout
from oodometer.monitoring.streams import Streams, run_lengths
from oodometer.monitoring.thresholds import CLEAR_DRIFT, COVERED
from oodometer.registry import Array, Monitor

UNITS = ("station", "site", "manufacturer")
"""The first of these that divides the reference is charted value by value."""
HEADERS = ("view", "body_part", "protocol", "age_band")
FEWEST_IMAGES, MAX_UNITS = 30, 16
_DRAWS, _STREAMS, _DAYS = 100, 30, 1500
_BLOCK_IMAGES = 128
# Among several small references, one is likely to be untypical, and would set the limit.
_STATION_CAUTION = 1.5
# The likelihood ratio of one share falls this far short of its -log p, near the usual limits.
_HEADER_HEAD_START = 1.7


@dataclass(frozen=True)
class Line:
    """One chart of a stream, with a value for each day."""

    kind: str
    """`tail`, `mean`, `features` or `header`, or `score` for the one line of another monitor."""
    attribute: str
    """What picks the line's images, or the header field. It is empty for all images."""
    value: str
    statistic: Array
    limit: Array

    @property
    def alarms(self) -> Array:
        """Whether each day is above its limit."""
        return self.statistic > self.limit


@dataclass(frozen=True)
class _Chart:
    """A monitor that is fitted on all of the reference, or on one station's part of it."""

    value: str
    monitor: Monitor
    reference: Images
    handicap: float
    """What is taken off its statistic, so that all stations together count as one chart."""


class Panel:
    """The charts of one reference. Any monitor but the default gets a single chart."""

    def __init__(self, create: Callable[[], Monitor], reference: Images) -> None:
        self._create, self._is_default = create, isinstance(create(), Combined)
        self._reference = replace(
            reference, groups=np.unique(reference.patients, return_inverse=True)[1]
        )
        self.unit, self.units = _units(reference) if self._is_default else ("", [])

    @cached_property
    def _charts(self) -> list[_Chart]:
        reference, charts = self._reference, []
        for value in ["", *self.units]:
            own = reference.rows(self._chosen(reference, value))
            monitor = self._create()
            monitor.baseline_size = len(own) / design_effect(own)
            if value:
                cast(Combined, monitor).caution = _STATION_CAUTION
            monitor.fit(own.inputs(monitor))
            charts.append(_Chart(value, monitor, own, math.log(len(self.units)) if value else 0))
        return charts

    @cached_property
    def _mixes(self) -> dict[str, HeaderMix]:
        reference = self._reference
        # A patient's images may well all have the same age band or protocol.
        per_patient = float(np.sum(np.bincount(reference.patients) ** 2) / len(reference))
        counts = {name: reference.counts_of(name) for name in HEADERS if self._is_default}
        mixes = {name: HeaderMix(each, per_patient) for name, each in counts.items()}
        return {
            name: mix
            for name, mix in mixes.items()
            if mix.images >= FEWEST_IMAGES and len(mix.values) > 1
        }

    @property
    def _header_handicap(self) -> float:
        return math.log(sum(len(mix.values) for mix in self._mixes.values())) - _HEADER_HEAD_START

    def _chosen(self, images: Images, value: str) -> Array:
        """Which images belong on the chart of this station, or of all."""
        if value:
            return images.attribute(self.unit) == value
        if images.vectors is not None and "features" in self._create().needs:
            return np.asarray(np.isfinite(images.vectors).all(axis=1))
        return np.ones(len(images), bool)

    def lines(self, days: Sequence[Images], limit: Array) -> list[Line]:
        """Chart real days. A line keeps its value on a day that has none of its images."""
        images, usual = Images.joined(days), self._reference.vectors
        vectors = None if usual is None else images.padded_vectors(usual.shape[1])
        images = replace(images, vectors=vectors)
        day_of = np.repeat(np.arange(len(days)), [len(day) for day in days])
        batches = []
        for chart in self._charts:
            chosen = self._chosen(images, chart.value)
            values = chart.monitor.per_image(images.rows(chosen).inputs(chart.monitor))
            ends = np.searchsorted(day_of[chosen], np.arange(len(days) + 1))
            batches.append([values[start:end] for start, end in pairwise(ends)])
        if not self._is_default:
            return [Line("score", "", "", _statistics(self._charts[0].monitor, batches[0]), limit)]
        return self._default_lines(batches, limit) + self._header_lines(days, limit)

    def _default_lines(self, batches: Sequence[Sequence[Array]], limit: Array) -> list[Line]:
        """Advance all charts together, as streams. A sum of no images leaves one where it was."""
        monitor = cast(Combined, self._charts[0].monitor)
        starts = [chart.monitor.start(1) for chart in self._charts]
        state = {key: np.concatenate([each[key] for each in starts]) for key in starts[0]}
        found = np.zeros((len(self._charts), len(monitor.parts), len(limit)))
        for day, by_chart in enumerate(zip(*batches, strict=True)):
            monitor.step(state, np.array([each.sum(axis=0) for each in by_chart]))
            found[..., day] = np.transpose([state[kind] for kind in monitor.parts])
        return [
            Line(
                kind, chart.value and self.unit, chart.value, (line - chart.handicap).clip(0), limit
            )
            for chart, own in zip(self._charts, found, strict=True)
            for kind, line in zip(monitor.parts, own, strict=True)
        ]

    def _header_lines(self, days: Sequence[Images], limit: Array) -> list[Line]:
        lines = []
        for name, mix in self._mixes.items():
            tallies = np.array([mix.tally(day.counts_of(name)) for day in days])
            found = mix.statistics(tallies.reshape(len(days), 1, len(mix.values)))[:, 0]
            found = np.maximum(0, found - self._header_handicap).astype(float)
            lines += [
                Line("header", name, *each, limit) for each in zip(mix.values, found.T, strict=True)
            ]
        return lines

    def threshold(self, per_day: int, arl0: int, adjusted: bool) -> float:
        """The limit of all lines. A plain one takes the reference as exact."""
        rng, patients = derive_rng("panel"), int(self._reference.patients.max()) + 1
        # The last weight is that of a patient who would score above the whole reference.
        weights = rng.standard_exponential((_DRAWS, patients + 1))
        if not adjusted:
            weights[:] = np.arange(patients + 1) < patients
        days = days_to_calibrate(arl0)
        highest = np.full((days, _DRAWS * _STREAMS), -np.inf)
        for chart in self._charts:
            size = max(1, round(per_day * len(chart.reference) / len(self._reference)))
            streams = self._streams(chart, weights, size, rng)
            np.maximum(highest, streams.advance_all(days) - chart.handicap, out=highest)
        for mix in self._mixes.values():
            size = max(1, round(per_day * mix.images / len(self._reference)))
            for own, tallies in _header_days(mix, size, days, adjusted, rng):
                found = mix.statistics(tallies).max(axis=2) - self._header_handicap
                np.maximum(highest[:, own], found, out=highest[:, own])
        thresholds = calibrate_censored(highest, [_STREAMS] * _DRAWS, arl0)
        return float(np.quantile(thresholds, COVERED if adjusted else 0.5, method="higher"))

    def clear_delay(self, per_day: int, threshold: float) -> float:
        """The mean days to an alarm once a share `CLEAR_DRIFT` scores above the whole reference."""
        chart = self._charts[0]
        weights = np.ones((4, self._reference.patients.max() + 2))
        weights[:, -1] = len(chart.reference) * CLEAR_DRIFT / (1 - CLEAR_DRIFT)
        streams = self._streams(chart, weights, per_day, derive_rng("clear drift"))
        streams.levels[:] = threshold
        return float(np.mean(run_lengths(streams)))

    def _streams(
        self, chart: _Chart, weights: Array, size: int, rng: np.random.Generator
    ) -> Streams:
        """A group of streams for each row of patients' weights, with days of `size` images."""
        monitor, reference = chart.monitor, chart.reference
        typical = None if reference.vectors is None else np.nanmean(reference.vectors, 0)[None]
        beyond = Images(np.nextafter(reference.scores.max(keepdims=True), np.inf), typical)
        values = monitor.per_image(Images.joined([reference, beyond]).inputs(monitor))
        owners = np.r_[reference.patients, -1]
        tables = [_days(monitor, values, each[owners], size, rng) for each in weights]
        groups = len(tables)
        return Streams(self._create(), [monitor] * groups, tables, [_STREAMS] * groups, rng)


def _statistics(monitor: Monitor, batches: Sequence[Array]) -> Array:
    """A monitor's statistic after each batch of `per_image` values. An empty one repeats it."""
    state, latest, statistics = monitor.start(1), 0.0, []
    for batch in batches:
        if len(batch):
            latest = float(monitor.step(state, monitor.summarise(batch[None]))[0])
        statistics.append(latest)
    return np.array(statistics)


def design_effect(images: Images) -> float:
    """How many of these images are worth one independent image, as a patient's are alike."""
    ranks = np.searchsorted(np.sort(images.scores), images.scores)
    columns = np.column_stack([ndtri((ranks + 0.5) / len(images)), images.padded_vectors(0)])
    columns = columns[:, np.isfinite(columns).any(axis=0)]
    centred = np.nan_to_num(columns - np.nanmean(columns, axis=0))
    by_patient = np.stack([np.bincount(images.patients, each) for each in centred.T], axis=1)
    return max(1.0, float(np.sum(by_patient**2) / max(np.sum(centred**2), 1e-300)))


def _units(reference: Images) -> tuple[str, list[str]]:
    """The attribute that is charted value by value, and the values that have enough images."""
    known = {name: counts for name in UNITS if (counts := reference.counts_of(name))}
    for name, counts in known.items():
        largest = sorted(counts, key=counts.__getitem__, reverse=True)[:MAX_UNITS]
        if own := [each for each in largest if FEWEST_IMAGES <= counts[each] < len(reference)]:
            return name, sorted(own)
    return next(iter(known), ""), []


def _days(
    monitor: Monitor, values: Array, weights: Array, size: int, rng: np.random.Generator
) -> Array:
    """The summaries of days of `size` images, each drawn with a chance in line with its weight."""
    # A large day's sum is made of the sums of smaller ones, so that it takes no longer.
    blocks = math.ceil(size / _BLOCK_IMAGES) if adds_up(monitor) else 1
    drawn = rng.integers(QUANTILES, size=(_DAYS, round(size / blocks)), dtype=np.uint16)
    table = summaries(monitor, values, layout(weights).take(drawn))
    if blocks == 1:
        return table
    return summaries(monitor, table, rng.integers(_DAYS, size=(_DAYS, blocks)))


def _header_days(
    mix: HeaderMix, size: int, days: int, adjusted: bool, rng: np.random.Generator
) -> Iterator[tuple[slice, Array]]:
    """Yield the streams of some draws, and their tallies `[days, streams, values]`."""
    shares = rng.dirichlet(mix.pseudo_counts, _DRAWS)
    if not adjusted:
        shares[:] = mix.pseudo_counts / mix.pseudo_counts.sum()
    tables = rng.multinomial(size, shares, (_DAYS, _DRAWS)).astype(np.float32)
    half = _DRAWS * _STREAMS // 2  # which bounds the memory
    for start in (0, half):
        draws = np.arange(start, start + half) // _STREAMS
        yield slice(start, start + half), tables[rng.integers(_DAYS, size=(days, half)), draws]
