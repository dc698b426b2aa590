"""Summarises simulated days, each of which is a row of indices into per-image values."""

import numpy as np
from scipy.sparse import csr_array

from oodometer.baselines.monitors.batch_mean import MeanMonitor
from oodometer.registry import Array, Monitor

_BLOCK_VALUES = 2**16


def adds_up(monitor: Monitor) -> bool:
    """Whether the monitor's summary of a batch is the sum of its per-image values."""
    return type(monitor).summarise is Monitor.summarise


def needs_only_totals(monitor: Monitor) -> bool:
    """Whether the monitor's summary of a batch follows from the sum of its per-image values."""
    return adds_up(monitor) or type(monitor).summarise is MeanMonitor.summarise


def summaries_of_totals(monitor: Monitor, totals: Array, size: int) -> Array:
    """Summarise days of `size` images, for a monitor that `needs_only_totals`."""
    if isinstance(monitor, MeanMonitor):
        return monitor.summarise_means(totals / size, size)
    return totals


def summaries(monitor: Monitor, values: Array, days: Array) -> Array:
    """Summarise each day. `days` `[days, n]` holds indices into `values` `[N]` or `[N, K]`."""
    if values.ndim == 2 and adds_up(monitor):
        # A sparse product never holds the rows of all those images at once.
        starts = np.arange(0, days.size + 1, days.shape[1], dtype=days.dtype)
        ones = np.ones(days.size, values.dtype)
        return np.asarray(
            csr_array((ones, days.ravel(), starts), (len(days), len(values))) @ values
        )
    rows = max(1, _BLOCK_VALUES // (days.shape[1] * values[0].size))
    blocks = (days[start : start + rows] for start in range(0, len(days), rows))
    found = np.concatenate([monitor.summarise(values.take(each, axis=0)) for each in blocks])
    if len(found) != len(days):
        raise ValueError("summarise must give one summary per batch")
    return found
