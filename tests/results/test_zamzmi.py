import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats

import oodometer
from oodometer.monitoring import zamzmi

NORMAL = stats.norm.ppf((np.arange(5000) + 0.5) / 5000)
PAPER = {"paper.shift": {"sources": ["bright"], "charted": ["stats", "knn"]}}


def test_the_first_month_has_no_ood_image_and_counts_round_down():
    shares, rng = [(0, 0.01), (0.03, 0.05)], np.random.default_rng(0)
    counts = zamzmi.months(np.zeros(1), np.ones(1), shares, 50, rng).sum(axis=2)
    assert (set(counts[:, :30].flat), set(counts[:, 30:].flat)) == ({0}, {3, 4})


def test_table_7_counts_delay_from_0_and_in_sample_limits_flatter():
    table = zamzmi.monitoring(NORMAL, NORMAL + 100, (0.03, 0.05), 1, np.random.default_rng(0))
    assert {each["delay"] for each in table.values()} == {0}
    assert all(each["fresh_false_runs"] > each["false_runs"] for each in table.values())


def test_the_papers_limits_come_from_the_train_scores(project, cli):
    results = project.run(overrides=PAPER)
    options = "leaderboard", project.out, "--board", "paper"
    table = pd.read_csv(io.StringIO(cli(*options, "--format", "csv")[1])).set_index("scorer")
    # A train image is its own nearest neighbour, so the limit is 0 and every test image is flagged.
    assert set(table.specificity["knn"]) == {0}
    assert results.detection.specificity.min() > 0.8
    assert table.specificity["mahalanobis"].min() > 0.8
    for form in ("table", "markdown"):
        assert "The paper's protocol, not Oodometer's" in cli(*options, "--format", form)[1]
    assert max(map(len, cli(*options)[1].splitlines())) <= 100


@pytest.mark.parametrize("kind", ["charts", "delay", "severity"])
def test_pictures(project, cli, kind):
    project.run(overrides={"name": r"$\nonsense$", "severity": [1, 5]})
    assert cli("plot", kind, project.out, "--out", "picture.png", "--scorer", "knn")[0] == 0
    assert Image.open(project.folder / "picture.png").convert("L").getextrema()[0] < 100
    status, _, err = cli("plot", kind, project.out, "--out", "picture.png", "--scorer", "knnn")
    assert status == 2
    assert "did you mean 'knn'" in err


@pytest.mark.parametrize("arl0", [365, 200])
def test_the_delay_curve_passes_through_the_boards_figure(project, arl0):
    overrides = {"drift.arl0": arl0}
    results = project.run(scorers=["mahalanobis"], monitors=["cusum"], overrides=overrides)
    (line,) = oodometer.plot(results, "delay").axes[0].lines
    assert line.get_ydata()[2] == pytest.approx(results.drift.delay[0])
    assert (np.diff(line.get_ydata()) > 0).all()
