"""Pixel AUROC, average precision and best Dice, and the counts that a result keeps of them.

An abnormal pixel is a positive. All counts have the axes `[..., kinds, thresholds]`, and say how
many normal and abnormal pixels are at or above each threshold, from the highest threshold down.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from oodometer.registry import Array, State
from oodometer.stats.bootstrap import Bootstrap, share_interval
from oodometer.stats.detection import Figures
from oodometer.stats.pixel_summary import (
    COUNT_ERROR,
    KINDS,
    Histogram,
    count_at_or_above,
    levels,
)

PIXEL_METRICS = ("pixel_auroc", "pixel_ap", "best_dice")
_STEPS, _FINE_STEPS = 20, 1000
THRESHOLDS, FINE_THRESHOLDS = 2 * _STEPS, 2 * _FINE_STEPS
_ROUNDING = 1e-9


class PixelEvidence(NamedTuple):
    """What a result keeps of one source's maps and those of the test images, by training seed."""

    metrics: Array
    """`[seeds, 3]`: the `PIXEL_METRICS`, from the whole histograms."""
    totals: Array
    """`[seeds, 2, FINE_THRESHOLDS]`: exact counts of all pixels, which enclose `metrics`."""
    thresholds: Array
    """`[seeds, THRESHOLDS]`: those of the images' counts. Each is one of the fine thresholds."""
    places: Array
    """`[seeds, THRESHOLDS]`: where each of them is among the fine thresholds."""
    images: Array
    """`[seeds, images, 2, THRESHOLDS]`: each image's counts, for the bootstrap and for reruns.
    They are stored as differences between thresholds, which compress better."""

    @classmethod
    def stored_in(cls, arrays: State, source: str) -> PixelEvidence:
        """The reverse of `arrays`."""
        return cls(*(arrays[f"pixel_{name}/{source}"] for name in cls._fields))

    def arrays(self, source: str) -> State:
        """The arrays under the names that they have in a result file."""
        return {f"pixel_{name}/{source}": each for name, each in self._asdict().items()}

    @property
    def counts(self) -> Array:
        """Each image's pixels at or above each threshold."""
        return self.images.cumsum(axis=-1, dtype=np.int64)


def pixel_evidence(by_seed: Sequence[State]) -> PixelEvidence:
    """Reduce each seed's summary, which must hold both kinds of pixel, to what a result keeps."""
    return PixelEvidence(*map(np.stack, zip(*map(_evidence_of_seed, by_seed), strict=True)))


def _evidence_of_seed(summary: State) -> tuple[Array, ...]:
    histograms = [Histogram.of_kind(summary, kind) for kind in KINDS]
    bits = max(each.dropped_bits for each in histograms)
    histograms = [each.coarsened(bits) for each in histograms]
    values = np.union1d(*(each.values for each in histograms))[::-1]
    counts = np.zeros((2, len(values)), np.int64)
    for row, each in zip(counts, histograms, strict=True):
        row[np.searchsorted(-values, -each.values)] = each.counts
    counts = counts.cumsum(axis=1)

    # Quantiles of both kinds, so that the thresholds are dense wherever either has pixels.
    shares = levels(_FINE_STEPS)[1:]
    quantiles = np.array([np.searchsorted(row, shares * row[-1]) for row in counts])
    step = _FINE_STEPS // _STEPS
    fine, coarse = (np.sort(each, None) for each in (quantiles, quantiles[:, step - 1 :: step]))
    images = np.diff(count_at_or_above(summary, values[coarse]), prepend=0)
    places = np.searchsorted(fine, coarse)
    return pixel_metrics(counts), counts[:, fine], values[coarse], places, images


def pixel_metrics(counts: Array) -> Array:
    """The `PIXEL_METRICS` as `[..., 3]`. Pixels between two thresholds are tied."""
    false, true = np.moveaxis(counts.astype(float), -2, 0)
    false_before = _before(false)
    return _metrics(true, false, (false + false_before) / 2, true, false)


def _before(counts: Array) -> Array:
    """The counts at the next higher threshold."""
    return counts - np.diff(counts, prepend=0)


def _metrics(true: Array, false: Array, outranking: Array, hits: Array, misses: Array) -> Array:
    """The metrics, given what holds for the abnormal pixels between each two thresholds.

    Args:
        true: The abnormal pixels at or above each threshold.
        false: The normal ones.
        outranking: The normal pixels that lie above such an abnormal pixel.
        hits: The abnormal pixels that a threshold at such a pixel finds.
        misses: The normal pixels that it flags with them.
    """
    abnormal, normal = true[..., -1:], false[..., -1:]
    recall_gained = np.diff(true, prepend=0) / abnormal
    precision = np.divide(hits, hits + misses, out=np.zeros_like(hits), where=hits > 0)
    auroc = 1 - (recall_gained * outranking / normal).sum(axis=-1)
    dice = (2 * hits / (hits + misses + abnormal)).max(axis=-1)
    return np.stack([auroc, (recall_gained * precision).sum(axis=-1), dice], axis=-1)


def metric_bounds(counts: Array) -> tuple[Array, Array]:
    """Bounds on the metrics that hold whatever the order of the pixels between two thresholds."""
    false, true = np.moveaxis(counts.astype(float), -2, 0)
    first_hit = np.minimum(_before(true) + 1, true)
    low = _metrics(true, false, false, first_hit, false)
    low[..., 2] = pixel_metrics(counts)[..., 2]
    return low, _metrics(true, false, _before(false), true, _before(false))


def evidence_fault(evidence: PixelEvidence) -> str:
    """Say how the parts of the evidence contradict each other, if they do."""
    if (np.diff(evidence.totals, prepend=0) < 0).any() or (evidence.images < 0).any():
        return "its counts of pixels fall where they must rise"
    low, high = metric_bounds(evidence.totals)
    is_inside = (low - _ROUNDING <= evidence.metrics) & (evidence.metrics <= high + _ROUNDING)
    for name, inside in zip(PIXEL_METRICS, is_inside.T, strict=True):
        if not inside.all():
            return f"its {name} does not follow from its counts of pixels"
    totals = np.take_along_axis(evidence.totals, evidence.places[:, None], axis=2)
    allowed = COUNT_ERROR * totals[..., -1:] + evidence.images.shape[1]
    if (np.abs(evidence.counts.sum(axis=1) - totals) > allowed).any():
        return "its images' counts of pixels don't add up to its totals"
    return ""


def counts_agree(counts: Array, thresholds: Array, summary: State) -> bool:
    """Whether some images' stored counts are those of a new summary of them, but for rounding."""
    low, high = np.quantile(thresholds, [0.25, 0.75])
    slack = 1e-3 * (high - low) + 1e-5 * np.abs(thresholds)
    fewest, most = (count_at_or_above(summary, thresholds + each) for each in (slack, -slack))
    return bool(((fewest <= counts) & (counts <= most)).all())


def resampled_pixel_metrics(evidence: PixelEvidence, groups: Array, bootstrap: Bootstrap) -> Array:
    """The `PIXEL_METRICS` as `[3, seeds, 1 + resamples]`: on the data, then on each resample.

    A resample moves each exact figure as far, on the logit scale, as it moves the figure that the
    images' coarser counts give.
    """
    by_image = np.moveaxis(evidence.counts, 1, 0).astype(float)
    weighted = [np.tensordot(each[:, groups], by_image, 1) for each in bootstrap.weights(256)]
    coarse = pixel_metrics(np.concatenate(weighted))
    logits = logit(np.clip(coarse, _ROUNDING, 1 - _ROUNDING))
    exact = logit(np.clip(evidence.metrics, _ROUNDING, 1 - _ROUNDING))
    values = expit(logits - logits[0] + exact)
    values[0] = evidence.metrics
    return values.T


def pixel_figures(resampled: Array, patients: int, pixels: int) -> Figures:
    """Each metric's mean over the training seeds, with its 95% interval.

    Args:
        resampled: What `resampled_pixel_metrics` returned.
        patients: How many patients have abnormal pixels.
        pixels: How many pixels there are.
    """
    figures: Figures = {}
    for name, values in zip(PIXEL_METRICS, resampled, strict=True):
        figures |= share_interval(values.mean(axis=0), patients, pixels, values[:, 0]).columns(name)
        if len(values) > 1:
            figures[f"{name}_sd"] = float(values[:, 0].std(ddof=1))
    return figures
