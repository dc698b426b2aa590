import numpy as np
import pytest
from scipy import stats

from oodometer.monitoring.calibration import calibrate_censored, days_to_calibrate
from oodometer.monitoring.image_drift import ImageExperiment
from oodometer.monitoring.images import Images
from oodometer.monitoring.projection import Projection
from oodometer.monitoring.scenarios import SCENARIOS, Scenario
from oodometer.monitoring.streams import Streams, run_lengths
from oodometer.registry import specs
from oodometer.stats.bootstrap import Bootstrap

NORMAL = stats.norm.ppf((np.arange(2000) + 0.5) / 2000)


def experiment(text, odd_scores, odd_vectors=0, **settings):
    vectors = np.random.default_rng(0).normal(size=(2000, 4))
    usual = Images(NORMAL, vectors)
    odd = Images(odd_scores, vectors + odd_vectors, groups=np.arange(2000, 4000))
    sets = {"calibration": usual, "id": usual, "odd": odd}
    return ImageExperiment(specs.parse("monitor", text).create, sets, Bootstrap(4000), **settings)


def cusum_streams(calm_mean, h=4.0):
    (monitor := specs.parse("monitor", f"cusum:h={h}").create()).fit_normal(0, 1)
    values = calm_mean + stats.norm.ppf((np.arange(100_000) + 0.5) / 100_000)
    return Streams(monitor, [monitor], [values], [6000], np.random.default_rng(0))


def censored_threshold(calm_mean, arl0):
    statistics = cusum_streams(calm_mean).advance_all(days_to_calibrate(arl0))
    return calibrate_censored(statistics, [6000], arl0)[0]


def test_streams_that_stop_early_give_the_published_thresholds():
    found = [censored_threshold(0, arl0) for arl0 in (335.4, 930.9)]
    assert found == pytest.approx([4, 5], abs=0.06)


@pytest.mark.parametrize("calm_mean", [0.4, 0.5, 0.6, 0.8, 1.5])
def test_streams_that_stop_early_keep_the_arl0_of_a_chart_that_climbs_on_calm_days(calm_mean):
    (lengths,) = run_lengths(cusum_streams(calm_mean, censored_threshold(calm_mean, 365)))
    assert lengths.mean() == pytest.approx(365, rel=0.05)


def test_the_curve_has_true_arl0s_for_a_chart_that_climbs_on_calm_days():
    """Where nothing changes, each delay is a run length of calm days."""
    study, unchanged = experiment("cusum", NORMAL + 20), Scenario(after=(0, 0.01), sites=2)
    figures, _, curve = study.delay(unchanged, "odd", [30, 1000])
    stated, found = np.transpose([(figures["arl0"], figures["delay"]), *curve])
    assert stated == pytest.approx([365, 30, 1000], rel=0.02)
    assert found == pytest.approx(stated, rel=0.1)
    assert found[0] == pytest.approx(stated[0], rel=0.03)


@pytest.mark.parametrize("name", ["mix-up", "mix-down"])
def test_a_mix_shift_takes_the_days_that_the_binomial_gives(name):
    """The source scores so high that a Shewhart chart only counts its images."""
    study = experiment("shewhart:sides=both", NORMAL + 1e6, arl0=30)
    found, _, _ = study.delay(SCENARIOS[name], "odd")
    alarms = np.abs(np.arange(31) - 9) > found["threshold"] * np.sqrt(30 * 0.3 * 0.7)
    before, after = (stats.binom(30, p) for p in (0.3, SCENARIOS[name].after[0]))
    # The threshold may fall among the days of one count, of which only some then alarm.
    edge = np.abs(np.abs(np.arange(31) - 9) - found["threshold"] * np.sqrt(6.3)) < 0.05
    for figure, days in (("arl0", before), ("delay", after)):
        most, least = (
            days.pmf(np.flatnonzero(each)).sum() for each in (alarms | edge, alarms & ~edge)
        )
        assert 0.9 / most < found[figure] < 1.1 / least


def test_sites_share_one_arl0_and_only_one_of_them_changes():
    scenario = Scenario(before=(0, 0), after=(1, 1), images=4, sites=3)
    found, _, _ = experiment("shewhart", NORMAL + 0.5, arl0=30).measure(scenario, "odd")
    quiet = stats.norm.cdf(found["threshold"])
    assert 1 / (1 - quiet**3) == pytest.approx(30, rel=0.12)
    caught = 1 - quiet**2 * stats.norm.cdf(found["threshold"] - 1)
    assert found["delay"] == pytest.approx(1 / caught, rel=0.08)
    assert found["false_alarm_rate"] == pytest.approx(1 - (1 - 1 / 30) ** 30, abs=0.06)


@pytest.mark.parametrize(
    ("single", "scenario", "scores", "vectors"),
    [
        ("conformal-cusum", "standard", 4, 0),
        ("cusum", "standard", 1, 0),
        ("cusum:sides=both", "mix-down", 2, 0),
        ("mewma", "mix-up", 0, 1),
    ],
)
def test_the_default_is_never_far_behind_the_monitor_that_suits_a_change(
    single, scenario, scores, vectors
):
    default, best = (
        experiment(text, NORMAL + scores, vectors, streams=600).delay(SCENARIOS[scenario], "odd")[0]
        for text in ("combined", single)
    )
    assert default["delay"] < 1.5 * best["delay"] < 100


def test_the_projection_finds_the_principal_components_and_spreads_new_images_as_the_reference():
    rng = np.random.default_rng(0)
    pattern = rng.normal(size=(3, 200))

    def draw(count):
        hidden = rng.normal(size=(count, 3))
        return hidden, {"layer": (30 + hidden @ pattern + rng.normal(size=(count, 200))) ** 2}

    projection, reference = Projection.fit(draw(200)[1], None)
    hidden, features = draw(2000)
    new = projection(features)
    unexplained = np.linalg.lstsq(new[:, :3], hidden - hidden.mean(axis=0))[1] / 2000
    assert unexplained.max() < 0.05
    assert reference[:, 3:].std() == pytest.approx(new[:, 3:].std(), rel=0.1)
