"""Paired tests between methods, and ranks that share first place where the data can't decide."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from oodometer.registry import Array
from oodometer.stats.bootstrap import standard_error

ALPHA = 0.05


@dataclass(frozen=True)
class Estimate:
    value: float
    resampled: Array
    """On the resamples that all methods share."""
    seed_sd: float = 0.0
    seeds: int = 1


def paired_p_value(first: Estimate, second: Estimate, patients: int) -> float:
    """Two-sided, from the bootstrap's standard error and the spread over training seeds."""
    if first.value == second.value or patients < 2:
        return 1.0
    parts = [(standard_error(first.resampled - second.resampled, patients) ** 2, patients - 1)]
    parts += [(e.seed_sd**2 / e.seeds, e.seeds - 1) for e in (first, second) if e.seeds > 1]
    variance = sum(part for part, _ in parts)
    if variance == 0:
        return 0.0
    freedom = 1 / sum((part / variance) ** 2 / freedom for part, freedom in parts)  # Welch's
    return float(2 * stdtr(freedom, -abs(first.value - second.value) / np.sqrt(variance)))


def holm(p_values: Sequence[float]) -> Array:
    """Holm's adjusted p-values."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(scaled))
    return adjusted


def rank(estimates: Sequence[Estimate], patients: int) -> list[tuple[int, float]]:
    """Each method's rank, highest value first, and its adjusted p-value against the best."""
    values = np.array([each.value for each in estimates])
    best = int(values.argmax())
    others = [index for index in range(len(values)) if index != best]
    p_values = np.ones(len(values))
    p_values[others] = holm(
        [paired_p_value(estimates[best], estimates[index], patients) for index in others]
    )
    tied = p_values >= ALPHA
    return [
        (1 if tie else 1 + int((tied | (values > value)).sum()), float(p))
        for value, tie, p in zip(values, tied, p_values, strict=True)
    ]
