import tracemalloc

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_auc_score

from oodometer.stats import localisation, pixel_summary
from oodometer.stats.bootstrap import Bootstrap
from oodometer.stats.pixel_summary import join_pixels, summarise_pixels

SCALES = {
    "plain": lambda z: z,
    "ties": lambda z: np.round(z),
    "binary": lambda z: (z > 1) * 1.0,
    "flat": lambda z: 0 * z,  # with both signs of zero
    "tiny": lambda z: 1e-30 * z,
    "far from zero": lambda z: -1000 + z / 10,
    "heavy tail": lambda z: np.exp(8 * z),
    "zero background": lambda z: np.maximum(z - 1, 0),
}


def draw(images, shape, seed=0):
    """Maps whose contrast differs from image to image."""
    rng = np.random.default_rng(seed)
    masks = rng.random((images, *shape)) < 0.08
    contrast = rng.normal(1.5, 0.7, images).reshape(-1, *[1] * len(shape))
    return rng.normal(size=masks.shape) + contrast * masks, masks


def by_sklearn(maps, masks, weights=None):
    # Rounded as maps are stored, then widened, since scikit-learn computes in the scores' type.
    arguments = masks.ravel(), maps.astype(np.float32).astype(np.float64).ravel()
    precision, recall, _ = precision_recall_curve(*arguments, sample_weight=weights)
    return [
        roc_auc_score(*arguments, sample_weight=weights),
        average_precision_score(*arguments, sample_weight=weights),
        (2 * precision * recall / np.maximum(precision + recall, 1e-300)).max(),
    ]


@pytest.mark.parametrize("shape", [(24, 24), (6, 8, 9)])
@pytest.mark.parametrize("scale", SCALES)
def test_metrics_equal_sklearns_on_any_scale_ties_included(scale, shape):
    maps, masks = draw(10, shape)
    maps = SCALES[scale](maps)
    summary = summarise_pixels(maps, masks)
    evidence = localisation.pixel_evidence([summary])
    assert evidence.metrics[0] == pytest.approx(by_sklearn(maps, masks), abs=1e-12)
    assert not localisation.evidence_fault(evidence)
    assert localisation.counts_agree(evidence.counts[0], evidence.thresholds[0], summary)


@pytest.mark.parametrize("scale", ["plain", "far from zero", "heavy tail"])
def test_too_many_values_are_binned_alike_in_any_batches(scale, monkeypatch):
    monkeypatch.setattr(pixel_summary, "MAX_BINS", 2**12)
    monkeypatch.setattr(pixel_summary, "_WAITING_BINS", 2**13)
    maps, masks = draw(12, (64, 64))
    maps = SCALES[scale](maps)
    whole = summarise_pixels(maps, masks)
    assert whole["normal_dropped_bits"] > 0 and len(whole["normal_values"]) <= 2**12
    for cuts in ([1], [5, 6, 11]):
        joined = join_pixels(
            map(summarise_pixels, np.split(maps, cuts), np.split(masks, cuts), strict=True)
        )
        np.testing.assert_equal(joined, whole)
    evidence = localisation.pixel_evidence([whole])
    assert evidence.metrics[0] == pytest.approx(by_sklearn(maps, masks), abs=1e-3)
    assert not localisation.evidence_fault(evidence)


def test_memory_does_not_grow_with_the_number_of_maps(monkeypatch):
    monkeypatch.setattr(pixel_summary, "MAX_BINS", 2**14)
    monkeypatch.setattr(pixel_summary, "_WAITING_BINS", 2**15)

    def peak(images):
        tracemalloc.start()
        join_pixels(summarise_pixels(*draw(1, (128, 128), seed)) for seed in range(images))
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert peak(80) - peak(10) < 70 * 5000  # a map has 65,000 bytes


def test_resamples_follow_sklearns_with_the_same_patient_weights():
    maps, masks = draw(24, (24, 24))
    groups, bootstrap = np.arange(24) // 2, Bootstrap(12, resamples=12)
    evidence = localisation.pixel_evidence([summarise_pixels(maps, masks)])
    found = localisation.resampled_pixel_metrics(evidence, groups, bootstrap)[:, 0].T
    weights = np.concatenate(list(bootstrap.weights(99)))[:, groups].repeat(24 * 24, axis=1)
    expected = np.array([by_sklearn(maps, masks, each) for each in weights])
    assert (np.abs(found - expected).max(axis=0) < 0.25 * expected.std(axis=0)).all()


def test_an_image_with_no_mask_is_left_out_and_one_with_false_is_normal():
    summary = summarise_pixels(np.ones((3, 2, 2)), [None, False, np.eye(2, dtype=bool)])
    assert summary["sizes"].tolist() == [[0, 0], [4, 0], [2, 2]]


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e300])
def test_a_map_that_is_not_finite_is_refused(value):
    with pytest.raises(ValueError, match="not a finite"):
        summarise_pixels([np.array([0, value, 1])], [False])


def test_the_counts_enclose_each_metric_tightly():
    evidence = localisation.pixel_evidence([summarise_pixels(*draw(20, (64, 64)))])
    for number, name in enumerate(localisation.PIXEL_METRICS):
        forged = evidence._replace(metrics=evidence.metrics + 0.002 * np.eye(3)[number])
        assert name in localisation.evidence_fault(forged)
