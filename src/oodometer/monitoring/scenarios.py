"""Drift scenarios, and the days of resampled images that they consist of."""

from functools import lru_cache
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt

from oodometer.hashing import derive_rng
from oodometer.registry import Array

QUANTILES = 2**16
"""A pool is laid out as this many quantiles, so that all pools can share one draw of days."""
MAX_DAY_SIZE, MAX_SITES = 1000, 16
_SIZES = 8
_SPARE_COUNTS = 8
Share = Annotated[float, Field(ge=0, le=1)]
DaySize = Annotated[int, Field(ge=1, le=MAX_DAY_SIZE)]
Range = tuple[float, float]


class Scenario(BaseModel):
    """How the daily share of OOD images changes. Each day's share is uniform in a range."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    before: tuple[Share, Share] = (0.0, 0.01)
    after: tuple[Share, Share] = (0.03, 0.05)
    ramp: NonNegativeInt = 0
    """Days over which the share climbs from `before` to `after`."""
    duration: PositiveInt | None = None
    """Days after which the share falls back to `before`."""
    images: DaySize | tuple[DaySize, DaySize] = 100
    """Images a day at each site, or the range in which that varies."""
    # These two are left out of dumps when unset, since those go into the fingerprints of results.
    baseline: Annotated[float, Field(ge=0, lt=1)] = Field(default=0.0, exclude_if=lambda v: not v)
    """The source's share of the baseline. With one, the source is part of the usual mix."""
    sites: Annotated[int, Field(ge=1, le=MAX_SITES)] = Field(default=1, exclude_if=lambda v: v == 1)
    """Each site has a chart of its own, all under one ARL0. Only one site's share changes."""

    @property
    def calm(self) -> Scenario:
        """The same stream, if nothing ever changed."""
        return self.model_copy(update={"after": self.before, "ramp": 0, "duration": None})

    @property
    def sizes(self) -> tuple[int, ...]:
        if isinstance(self.images, int):
            return (self.images,)
        return tuple(np.unique(np.linspace(*self.images, _SIZES).round().astype(int)).tolist())

    @property
    def phases(self) -> list[tuple[Range, Range]]:
        """The ranges at the start and end of each equal part of the shifted days' table."""
        ramp = [(self.before, self.after)] if self.ramp else []
        return [(self.after, self.after), *ramp] + [(self.before, self.before)] * bool(
            self.duration
        )

    def schedule(self, days: Array) -> tuple[Array, Array]:
        phases = len(self.phases)
        start, width = np.zeros(len(days)), np.ones(len(days))
        if self.ramp:
            climbing = days < self.ramp
            start[climbing], width[climbing] = 1 + days[climbing] / self.ramp, 1 / self.ramp
        if self.duration:
            over = days >= self.duration
            start[over], width[over] = phases - 1, 1
        return start / phases, width / phases


SCENARIOS = {
    "standard": Scenario(),
    "small-step": Scenario(after=(0.02, 0.04)),
    "ramp": Scenario(ramp=90),
    "burst": Scenario(after=(0.1, 0.15), duration=3),
    "switch": Scenario(after=(1, 1)),
    "no-shift": Scenario(after=(0, 0.01)),
    "small-days": Scenario(images=10),
    "varying-days": Scenario(images=(10, 190)),
    "mix-up": Scenario(baseline=0.3, before=(0.3, 0.3), after=(0.5, 0.5), images=30),
    "mix-down": Scenario(baseline=0.3, before=(0.3, 0.3), after=(0.1, 0.1), images=30),
    "one-site": Scenario(after=(0.1, 0.15), images=30, sites=3),
}


def layout(weights: Array, length: int = QUANTILES) -> Array:
    """`length` equally likely indices, in which each stands as often as its weight says."""
    edges = np.round(np.cumsum(weights) * (length / weights.sum())).astype(int)
    return np.repeat(np.arange(len(weights), dtype=np.int32), np.diff(edges, prepend=0))


def quantiles(scores: Array, weights: Array, length: int = QUANTILES) -> Array:
    """Lay weighted scores out as `length` equally likely values."""
    order = np.argsort(scores, kind="stable")
    return scores[order].take(layout(weights[order], length))


def draw_days(
    first: Range, last: Range, sizes: tuple[int, ...], days: int, seed: int
) -> list[Array]:
    """Days as indices `[days / len(sizes), size]` per size: ID quantiles, then OOD quantiles.

    The range of the OOD share goes from `first` on the first day to `last` on the last. The
    same seed gives the same days but for how many images are OOD, which steadies comparisons.
    """
    drawn = []
    for size in sizes:
        rng = derive_rng(seed, "days", size)
        count = days // len(sizes)
        indices = rng.integers(QUANTILES, size=(count, size), dtype=np.int32)
        oods = ood_counts(first, last, size, count, rng)
        indices[np.arange(size) < oods[:, None]] += QUANTILES
        drawn.append(indices)
    return drawn


def ood_counts(first: Range, last: Range, size: int, days: int, rng: np.random.Generator) -> Array:
    """How many of each day's `size` images are OOD."""
    low, high = np.linspace(first, last, days).T
    spare = _SPARE_COUNTS if first == last else 1
    order = rng.permutation(days)
    oods = rng.binomial(size, low + (high - low) * rng.random((spare, days))).ravel()
    # Rare days with many OOD images decide the threshold, so they are stratified.
    return np.sort(oods)[spare // 2 :: spare][order] if spare > 1 else oods


cached_days = lru_cache(maxsize=4)(draw_days)
"""`draw_days` for tables of 100,000 days, of which only a few are worth their memory."""
