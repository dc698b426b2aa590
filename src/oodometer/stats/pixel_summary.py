"""Summaries of heat maps that are enough for pixel metrics, and that can be joined.

A summary has two parts for each kind of pixel, normal and abnormal:

- A histogram of all images' pixels, with a bin for each distinct float32 value. If there are too
  many, the values lose their last bits, as few as will do. That suits any scale and any tail.
- A few quantiles of each image, from which the bootstrap learns how patients differ.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from oodometer.registry import Array, State

KINDS = ("normal", "abnormal")
MAX_BINS = 2**18
_QUANTILES = 256
_WAITING_BINS = 2 * MAX_BINS


def levels(steps: int) -> Array:
    """`steps + 1` shares from 0 to 1, which lie closest together in the two tails."""
    return np.sin(np.linspace(0, np.pi / 2, steps + 1)) ** 2


_LEVELS = levels(_QUANTILES)
_MIDDLES = (_LEVELS[:-1] + _LEVELS[1:]) / 2
COUNT_ERROR = float(np.diff(_LEVELS).max() / 2)
"""The share of an image's pixels by which `count_at_or_above` may be off, apart from rounding."""


@dataclass(frozen=True)
class Histogram:
    """How many pixels have each value."""

    values: Array
    """The lower edge of each bin that isn't empty, rising, in float32."""
    counts: Array
    dropped_bits: int = 0

    @classmethod
    def of_kind(cls, summary: State, kind: str) -> Histogram:
        """The histogram of a summary's normal or abnormal pixels."""
        bits = int(summary[f"{kind}_dropped_bits"])
        return cls(summary[f"{kind}_values"], summary[f"{kind}_counts"], bits)

    def coarsened(self, dropped_bits: int) -> Histogram:
        """Round each value down by dropping this many bits, and add up those that become equal."""
        bits, mask = self.values.view(np.uint32), np.uint32(2**dropped_bits - 1)
        # The bits of a negative number hold its magnitude, which must be rounded up.
        values = np.where(self.values < 0, bits | mask, bits & ~mask).view(np.float32)
        starts = _starts(values)
        return Histogram(values[starts], np.add.reduceat(self.counts, starts), dropped_bits)

    def limited(self) -> Histogram:
        """The finest form that has at most `MAX_BINS` bins."""
        histogram = self
        while (bins := len(histogram.values)) > MAX_BINS:
            # A bit at most halves the bins, so none is dropped in vain.
            needed = ((bins - 1) // MAX_BINS).bit_length()
            histogram = histogram.coarsened(histogram.dropped_bits + needed)
        return histogram


def _starts(rising: Array) -> Array:
    """Where each run of equal values starts."""
    is_new = np.ones(len(rising), bool)
    np.not_equal(rising[1:], rising[:-1], out=is_new[1:])
    return np.flatnonzero(is_new)


def add_histograms(parts: Sequence[Histogram]) -> Histogram:
    """The histogram of all the parts' pixels. It doesn't depend on how they were divided."""
    if len(parts) == 1:
        return parts[0]
    values = np.concatenate([part.values for part in parts])
    order = np.argsort(values, kind="stable")  # which merges sorted runs quickly
    counts = np.concatenate([part.counts for part in parts])
    bits = max(part.dropped_bits for part in parts)
    return Histogram(values[order], counts[order]).coarsened(bits).limited()


def summarise_pixels(maps: Iterable[Array], masks: Iterable[Array | bool | None]) -> State:
    """Summarise a batch of heat maps.

    Args:
        maps: One map for each image, of any shape. Its values are taken as float32.
        masks: For each image, which of its map's pixels are abnormal. False means that none is.
            None means that it is unknown, and leaves the image's pixels out.

    Returns:
        Plain arrays, for `join_pixels`. They take at most 6 MB, and 2 kB more for each image.

    Raises:
        ValueError: If a map is not finite, or has another shape than its mask.

    Example:
        >>> summary = summarise_pixels([np.array([[0.1, 0.9]])], [np.array([[False, True]])])
    """
    return join_pixels(_summarise_one(heat, mask) for heat, mask in zip(maps, masks, strict=True))


def _summarise_one(heat: Array, mask: Array | bool | None) -> State:
    if mask is None:
        heat, mask = np.empty(0), False
    if np.ndim(mask) and np.shape(mask) != np.shape(heat):
        raise ValueError(f"a heat map has the shape {np.shape(heat)}, its mask {np.shape(mask)}")
    with np.errstate(over="ignore"):
        heat = np.asarray(heat, np.float32) + np.float32(0)  # which turns -0.0 into 0.0
    is_abnormal = np.broadcast_to(np.asarray(mask, bool), heat.shape)
    histograms, sizes = [], np.zeros((1, 2), np.int64)
    quantiles = np.zeros((1, 2, _QUANTILES), np.float32)
    for kind, values in enumerate([heat[~is_abnormal], heat[is_abnormal]]):
        values.sort()
        if size := len(values):
            if not np.isfinite(values[[0, -1]]).all():  # NaN is sorted last
                raise ValueError("a heat map holds a value that is not a finite float32")
            sizes[0, kind], quantiles[0, kind] = size, values[(_MIDDLES * size).astype(np.int64)]
        starts = _starts(values)
        histograms.append(Histogram(values[starts], np.diff(starts, append=size)).limited())
    return _summary(histograms, sizes, quantiles)


def join_pixels(summaries: Iterable[State]) -> State:
    """Join the summaries of batches, in the order of their images, into one of the same form.

    Args:
        summaries: What `summarise_pixels` or this function returned. Few are held at a time.

    Returns:
        What `summarise_pixels` would return for all the images at once.

    Example:
        >>> summary = join_pixels(summarise_pixels(maps, masks) for maps, masks in batches)
    """
    joiner = PixelJoiner()
    for summary in summaries:
        joiner.add(summary)
    return joiner.summary()


class PixelJoiner:
    """Joins summaries as they come. Small ones wait, since each merger passes over all the bins."""

    def __init__(self) -> None:
        empty = Histogram(np.empty(0, np.float32), np.empty(0, np.int64))
        self._histograms, self._waiting_bins = {k: [empty] for k in KINDS}, dict.fromkeys(KINDS, 0)
        self._sizes = [np.empty((0, 2), np.int64)]
        self._quantiles = [np.empty((0, 2, _QUANTILES), np.float32)]

    def add(self, summary: State) -> None:
        """Add the summary of the next images."""
        self._sizes.append(summary["sizes"])
        self._quantiles.append(summary["quantiles"])
        for kind, parts in self._histograms.items():
            part = Histogram.of_kind(summary, kind)
            if part.dropped_bits < parts[0].dropped_bits:
                part = part.coarsened(parts[0].dropped_bits)
            parts.append(part)
            self._waiting_bins[kind] += len(part.values)
            if self._waiting_bins[kind] > _WAITING_BINS:
                parts[:], self._waiting_bins[kind] = [add_histograms(parts)], 0

    def summary(self) -> State:
        """The summary of all the images that were added."""
        histograms = [add_histograms(parts) for parts in self._histograms.values()]
        return _summary(histograms, np.concatenate(self._sizes), np.concatenate(self._quantiles))


def reorder_pixels(summary: State, rows: Array) -> State:
    """The summary whose image `i` is this one's image `rows[i]`. `rows` must be a permutation."""
    return summary | {name: summary[name][rows] for name in ("sizes", "quantiles")}


def _summary(histograms: Sequence[Histogram], sizes: Array, quantiles: Array) -> State:
    summary = {"sizes": sizes, "quantiles": quantiles}
    for kind, histogram in zip(KINDS, histograms, strict=True):
        summary[f"{kind}_values"], summary[f"{kind}_counts"] = histogram.values, histogram.counts
        summary[f"{kind}_dropped_bits"] = np.array(histogram.dropped_bits)
    return summary


def count_at_or_above(summary: State, thresholds: Array) -> Array:
    """Estimate how many pixels reach each threshold, as `[images, kinds, thresholds]`."""
    below = np.stack([(summary["quantiles"] < each).sum(axis=2) for each in thresholds], axis=2)
    return np.rint(summary["sizes"][..., None] * (1 - _LEVELS[below])).astype(np.int64)
