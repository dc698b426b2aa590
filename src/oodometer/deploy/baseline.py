"""Held-out normal images: the source of p-values, of alarm limits and of a watch's charts."""

import math
from collections.abc import MutableMapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oodometer.deploy.detector_file import restore_plugin
from oodometer.deploy.settings import MAX_PER_DAY, Rates
from oodometer.monitoring.chart import MonitoredStream
from oodometer.monitoring.images import Images
from oodometer.monitoring.panel import Line, Panel
from oodometer.monitoring.thresholds import CLEAR_DRIFT, ThresholdSearch
from oodometer.registry import Array, specs
from oodometer.stats.bootstrap import Pool

MONITOR = "combined"
_QUICK_DAYS, _RECENT_DAYS = 7, 14
_LARGER_SIZES = (100, 200, 400, 800, 1600, 3200)


def images_for(level: float) -> int:
    """The fewest scores that can give a p-value of `level`: n of them give 1 / (n + 1) at best."""
    return math.ceil(1 / level - 1 - 1e-9)


@dataclass(frozen=True)
class Baseline:
    """Normal images, and the false-alarm rates that are to hold against them."""

    images: Images
    rates: Rates

    @cached_property
    def pool(self) -> Pool:
        return Pool(self.images.scores, self.images.patients)

    @property
    def unit(self) -> str:
        """The attribute that is charted value by value, such as `station`. It may be empty."""
        return self._panel.unit

    @property
    def units(self) -> list[str]:
        """The values of `unit` that have a chart of their own."""
        return self._panel.units

    @cached_property
    def _sorted(self) -> Array:
        return np.sort(self.pool.scores)

    def p_values(self, scores: Array) -> Array:
        """Conformal p-values: the share of normal images that score at least as high."""
        as_high = len(self._sorted) - np.searchsorted(self._sorted, scores, side="left")
        return (1 + as_high) / (1 + len(self._sorted))

    def flags(self, scores: Array) -> Array:
        return self.p_values(scores) <= self.rates.level

    def threshold_search(self, per_day: int) -> ThresholdSearch:
        return ThresholdSearch(self._monitor.create, self.pool, per_day)

    def threshold(self, per_day: int) -> float:
        """The control limit for days of this many images."""
        return self._threshold(per_day, self.rates.adjusted)

    def chart(self, days: Sequence[Images], limits: MutableMapping[str, float]) -> list[Line]:
        """Chart days of any size, from a fresh start.

        Args:
            days: The images of each day.
            limits: The control limits that are known, by the size of a day. Any that is missing is
                simulated, and added.
        """
        limit = np.zeros(len(days))
        for day, size in enumerate(self._sizes([len(each) for each in days])):
            if str(size) not in limits:
                limits[str(size)] = self.threshold(size)
            limit[day] = limits[str(size)]
        # Or the lower limit of a quiet weekend would meet a sum that the busy week had built.
        limit = np.array([max(each) for each in _recent(limit.tolist())])
        if self._reads_features:
            return self._panel.lines(days, limit)
        stream = MonitoredStream(self.threshold_search(self.rates.per_day).monitor)
        statistic = np.zeros(len(days))
        for day, images in enumerate(days):
            reading = stream.advance(images.scores[:MAX_PER_DAY], limit[day])
            statistic[day] = reading.statistic if len(images) else statistic[day - 1]
        return [Line("score", "", "", statistic, limit)]

    def _sizes(self, sizes: Sequence[int]) -> list[int]:
        """The size whose limit each day takes. They are a factor of 2 apart, as each takes time."""
        per_day = self.rates.per_day
        if self._monitor.entry.name == MONITOR:
            # Its charts count images, so fewer of them can only mean fewer false alarms.
            sizes = [max(per_day, sum(each) // len(each)) for each in _recent(sizes)]
        steps = (round(math.log2(max(1, min(size, MAX_PER_DAY)) / per_day)) for size in sizes)
        return [min(max(1, round(per_day * 2.0**each)), MAX_PER_DAY) for each in steps]

    @cached_property
    def _monitor(self) -> specs.Spec:
        return restore_plugin("monitor", self.rates.monitor)

    @cached_property
    def _reads_features(self) -> bool:
        return bool(self._monitor.create().reads_features)

    @cached_property
    def _panel(self) -> Panel:
        return Panel(self._monitor.create, self.images)

    def _threshold(self, per_day: int, adjusted: bool) -> float:
        if self._reads_features:
            return self._panel.threshold(per_day, self.rates.arl0, adjusted)
        search = self.threshold_search(per_day)
        return (search.adjusted if adjusted else search.plain)(self.rates.arl0)

    def _clear_delay(self, threshold: float) -> float:
        if self._reads_features:
            return self._panel.clear_delay(self.rates.per_day, threshold)
        return self.threshold_search(self.rates.per_day).clear_delay(threshold)

    def verdict(self, threshold: float) -> str:
        """Say how quickly a clear drift would alarm, and if slowly, how many images would help."""
        rates, count = self.rates, len(self.images)
        if "scores" not in self._monitor.create().needs:
            return f"The monitor {self._monitor.label} watches features, and ignores the scores."
        delay = self._clear_delay(threshold)
        # Streams stop at MAX_DAYS, so a long mean is only a bound.
        wait = "over a year" if delay > 365 else f"about {delay:.0f} day(s)"
        found = (
            f"If {CLEAR_DRIFT:.0%} of {rates.per_day} images a day scored above the whole "
            f"reference, the alarm would take {wait}."
        )
        if not rates.adjusted:
            return f"{found} Plain limits may give far more false alarms than asked for."
        if round(delay) <= _QUICK_DAYS:
            return found
        quick = max(_QUICK_DAYS, self._slowest_fair_delay(threshold))
        if round(delay) <= round(quick):
            return found
        larger = (size for size in _LARGER_SIZES if size > count)
        enough = next((n for n in larger if self._delay_with(n, threshold) <= quick), None)
        advice = f"About {enough:,}" if enough else f"Over {max(count, _LARGER_SIZES[-1]):,}"
        return (
            f"The reference is too small for one false alarm in {rates.arl0} days: to keep that "
            f"rate, the chart must be slow. {found} {advice} held-out images of different "
            f"patients would bring that to {quick:.0f}; there are {count:,}."
        )

    def _slowest_fair_delay(self, threshold: float) -> float:
        """Twice the delay that would remain if the reference were as good as exact."""
        if self._monitor.entry.name == MONITOR:
            return 2 * self._delay_with(_LARGER_SIZES[-1], threshold)
        return 2 * self._clear_delay(self._threshold(self.rates.per_day, adjusted=False))

    def _delay_with(self, images: int, threshold: float) -> float:
        """The delay of a clear drift if the reference had this many images, all independent."""
        scores = np.quantile(self.pool.scores, np.linspace(0, 1, images))
        larger = Baseline(Images(scores), self.rates)
        # The default monitor allows for the reference's size in its charts, not in their limit.
        if self._monitor.entry.name != MONITOR:
            threshold = larger.threshold(self.rates.per_day)
        return larger._clear_delay(threshold)


def _recent[Number: (int, float)](values: Sequence[Number]) -> list[Sequence[Number]]:
    """For each day, the values of the two weeks that end with it."""
    return [values[max(0, day + 1 - _RECENT_DAYS) : day + 1] for day in range(len(values))]
