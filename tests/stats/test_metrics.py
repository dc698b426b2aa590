import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from oodometer.stats import metrics
from oodometer.stats.bootstrap import Bootstrap, Pool

tied_scores = st.lists(st.integers(-5, 5), min_size=1, max_size=60).map(np.array)
any_scores = st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=60).map(np.array)


@given(tied_scores | any_scores, tied_scores | any_scores)
def test_metrics_equal_scikit_learns_on_the_data_and_on_every_resample(negatives, positives):
    scores = np.concatenate([negatives, positives]).astype(float)
    truth, groups = np.arange(len(scores)) >= len(negatives), np.arange(len(scores)) % 17
    bootstrap = Bootstrap(17, resamples=3)
    pools = [Pool(scores[side], groups[side]) for side in (~truth, truth)]
    ours = metrics.resampled_metrics(pools[0], {"x": pools[1]}, None, bootstrap)["x"]
    for row, weights in enumerate(np.concatenate(list(bootstrap.weights(2)))):
        given = {"y_true": truth, "y_score": scores, "sample_weight": weights[groups]}
        false, true, _ = reference.roc_curve(**given, drop_intermediate=False)
        assert ours["auroc"][row] == pytest.approx(reference.roc_auc_score(**given))
        assert ours["auprc"][row] == pytest.approx(reference.average_precision_score(**given))
        assert ours["fpr95"][row] == pytest.approx(false[true >= 0.95 - 1e-12][0])


@pytest.mark.parametrize("n", [5, 18, 19, 39, 100, 201])
@pytest.mark.parametrize("tied", [False, True])
def test_limits_come_from_the_calibration_split(n, tied):
    rng = np.random.default_rng(n)
    calibration, negatives, positives = (
        rng.gamma(shape, size=size).round(0 if tied else 9)
        for shape, size in [(2, n), (2, 300), (6, 200)]
    )
    pools = [Pool(each, np.arange(len(each))) for each in (negatives, positives, calibration)]
    ours = metrics.resampled_metrics(pools[0], {"x": pools[1]}, pools[2], Bootstrap(300, 0, 2))["x"]
    conformal_p = (1 + (calibration >= np.r_[negatives, positives][:, None]).sum(axis=1)) / (n + 1)
    truth = np.arange(500) >= 300
    for suffix, flagged in {
        "": np.r_[negatives, positives] > calibration.mean() + 3 * calibration.std(ddof=1),
        "_conformal": conformal_p <= 0.05,
    }.items():
        assert ours[f"sensitivity{suffix}"][0] == pytest.approx(flagged[truth].mean())
        assert ours[f"specificity{suffix}"][0] == pytest.approx(1 - flagged[~truth].mean())
        assert ours[f"accuracy{suffix}"][0] == pytest.approx(
            reference.accuracy_score(truth, flagged)
        )


def test_constant_scores_flag_nothing():
    pool = Pool(np.full(30, 0.1), np.arange(30))
    ours = metrics.resampled_metrics(pool, {"x": pool}, pool, Bootstrap(30, resamples=50))["x"]
    assert ours["auroc"] == pytest.approx(0.5)
    assert not ours["sensitivity"].any()


def test_the_resamples_do_not_depend_on_the_block_size():
    bootstrap = Bootstrap(7, resamples=25)
    assert np.array_equal(*(np.concatenate(list(bootstrap.weights(n))) for n in (4, 100)))
