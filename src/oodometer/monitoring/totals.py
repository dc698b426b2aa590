"""Simulates days for a monitor that needs only each day's total, without drawing every image.

The per-image values are shuffled onto a ring. Day `i` has the images at `i + offset`, for one set
of random offsets, so adding a turned copy of the ring adds one image to all days at once. Each day
is still a random sample, two days hardly overlap, and every value is used equally often.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from oodometer.hashing import derive_rng
from oodometer.monitoring.scenarios import Range, ood_counts
from oodometer.registry import Array


class Ring(NamedTuple):
    """Which days to simulate: as many as there are `values` in a pool, of `size` images each."""

    values: int
    size: int
    seed: int
    number: int
    """Rings that differ in this give independent days."""


def day_totals(ring: Ring, pool: Array, phases: Sequence[tuple[Range, Range]]) -> list[Array]:
    """Each day's total in each phase. `pool` has a row of ID values, and maybe one of OOD values.

    A phase is the range of the OOD share on its first day, and that on its last.
    """
    order, fine, coarse = _layout(ring)
    usual = _twice(pool[0].take(order))
    # The offsets are all sums of a fine and a coarse one, so n images take 2√n additions.
    whole, rest = divmod(ring.size, len(fine))
    calm = _sum_of_turns(_twice(_sum_of_turns(usual, fine)), coarse[:whole])
    offsets = (coarse[:, None] + fine).ravel()[: ring.size] % ring.values
    if rest:
        calm += _sum_of_turns(usual, offsets[-rest:])
    if len(pool) == 1:
        return [calm for _ in phases]

    # Rolled by half, so that an OOD image has nothing to do with the one that it replaces.
    change = _twice(pool[1].take(np.roll(order, ring.values // 2))) - usual
    found = []
    for first, last in phases:
        totals, (counts, reaching) = calm.copy(), _ood_days(first, last, ring._replace(number=0))
        for offset, days in zip(offsets, reaching, strict=False):
            totals[:days] += change[offset : offset + days]
        # Those with the most OOD images now come first. A ramp's days go back to their places.
        found.append(totals.take(order if first == last else _ranks(-counts)))
    return found


def _twice(values: Array) -> Array:
    return np.concatenate([values, values], dtype=float)


def _sum_of_turns(twice: Array, offsets: Array) -> Array:
    total = np.zeros(len(twice) // 2)
    for offset in offsets:
        total += twice[offset : offset + len(total)]
    return total


@lru_cache(maxsize=64)
def _layout(ring: Ring) -> tuple[Array, Array, Array]:
    """The order of the values on the ring, and its fine and coarse offsets."""
    rng, side = derive_rng("ring", *ring), math.isqrt(ring.size)
    fine, coarse = (rng.integers(ring.values, size=n) for n in (side, math.ceil(ring.size / side)))
    return rng.permutation(ring.values), fine, coarse


@lru_cache(maxsize=32)
def _ood_days(first: Range, last: Range, ring: Ring) -> tuple[Array, Array]:
    """Each day's number of OOD images, and how many days have over 0, 1, 2... of them."""
    counts = ood_counts(first, last, ring.size, ring.values, derive_rng("shares", *ring))
    return counts, ring.values - np.cumsum(np.bincount(counts))[:-1]


def _ranks(counts: Array) -> Array:
    ranks = np.empty(len(counts), np.intp)
    ranks[np.argsort(counts.astype(np.int16), kind="stable")] = np.arange(len(counts))
    return ranks
