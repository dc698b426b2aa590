import numpy as np
import pytest
from scipy import stats

from oodometer.baselines.monitors.cusum import Cusum
from oodometer.monitoring.calibration import calibrate
from oodometer.monitoring.days import needs_only_totals, summaries_of_totals
from oodometer.monitoring.drift import Experiment
from oodometer.monitoring.scenarios import Scenario
from oodometer.monitoring.streams import AdjacentStreams, Streams
from oodometer.monitoring.totals import Ring, day_totals
from oodometer.registry import specs
from oodometer.stats.bootstrap import Bootstrap, Pool

VALUES = 2**14


@pytest.mark.parametrize("size", [1, 2, 7, 30, 100])
def test_totals_of_flags_are_binomial(size):
    pool = np.array([np.arange(VALUES) % 8 == 0, np.arange(VALUES) % 2 == 0], dtype=float)
    shares = (0, 0.2, 1)
    phases = [((share, share),) * 2 for share in shares]
    for share, totals in zip(
        shares, day_totals(Ring(VALUES, size, 0, 0), pool, phases), strict=True
    ):
        expected = stats.binom.pmf(np.arange(size + 1), size, (1 - share) / 8 + share / 2)
        found = np.bincount(totals.astype(int), minlength=size + 1) / VALUES
        assert np.array_equal(totals, totals.round())
        assert found.cumsum() == pytest.approx(expected.cumsum(), abs=0.015)


def test_the_days_of_a_ramp_stay_in_order():
    pool = np.array([np.zeros(VALUES), np.ones(VALUES)])
    (totals,) = day_totals(Ring(VALUES, 100, 0, 0), pool, [((0, 0), (0.4, 0.4))])
    assert totals.reshape(4, -1).mean(axis=1) == pytest.approx([5, 15, 25, 35], abs=0.3)


@pytest.mark.parametrize("text", ["cusum", "p-chart", "conformal-cusum"])
def test_a_total_gives_the_summary_of_its_images(text):
    rng, monitor = np.random.default_rng(0), specs.parse("monitor", text).create()
    monitor.fit(rng.normal(size=500))
    batches = monitor.per_image(rng.normal(1, size=(20, 30)))
    assert needs_only_totals(monitor)
    found = summaries_of_totals(monitor, batches.sum(axis=1), 30)
    assert found == pytest.approx(monitor.summarise(batches))


def test_a_subclass_that_summarises_otherwise_gets_every_image():
    class OfMedians(Cusum):
        def summarise(self, batches):
            return np.median(batches, axis=1)

    assert not needs_only_totals(OfMedians())


@pytest.mark.parametrize("kind", [Streams, AdjacentStreams])
def test_each_group_is_calibrated_to_its_own_published_threshold(kind):
    rng = np.random.default_rng(0)
    table = rng.permutation(stats.norm.ppf((np.arange(200_000) + 0.5) / 200_000))
    streams = kind(Cusum(), [Cusum()] * 2, [table] * 2, [3000, 2000], rng)
    thresholds, _ = calibrate(streams, np.array([335.4, 930.9]), cap=20_000)
    assert thresholds == pytest.approx([4, 5], abs=0.07)


@pytest.mark.parametrize(
    "scenario", [Scenario(), Scenario(ramp=30, duration=60, images=(5, 40), after=(0.1, 0.2))]
)
def test_totals_give_the_figures_of_drawing_every_image(scenario):
    rng = np.random.default_rng(0)
    ids = Pool(rng.lognormal(size=500), np.arange(500))
    oods = Pool(rng.lognormal(2, size=200), 500 + np.arange(200))
    quick, drawn = (
        Experiment(Cusum, scenario, Bootstrap(700), resamples=2, draw_all=each).delay(ids, oods)
        for each in (False, True)
    )
    for name in ("threshold", "delay", "detection_rate"):
        assert quick[name] == pytest.approx(drawn[name], rel=0.04)
