"""The overall board, tiers, harmless changes and groups, as people read them."""

import io
import json

import pandas as pd
import pytest
from site_study import content_of

import oodometer
from oodometer.cli import leaderboard as command
from oodometer.data.datasets.npz import Npz
from oodometer.results.collection import Results
from oodometer.results.reference import with_reference, write_reference
from oodometer.results.render.site import build_site
from oodometer.results.schema import PROBE, Ceiling, MethodResult
from oodometer.results.tables import detection, flagged, layouts, overall

SUITE = """
overall = true
seeds = 1
extractors = ["stats"]
scorers = ["mahalanobis", "knn"]
monitors = []
corruptions = ["noise", "jpeg"]
split_by = ["sex"]
resamples = 100

[datasets]
own = { type = "npz", path = "own.npz", patients = "patients.csv" }
other = { type = "npz", path = "other.npz" }

[id]
dataset = "own"

[sources]
bright = { dataset = "other", split = "test", development = "train" }
remote = { dataset = "other", split = "val", tier = "far" }
"""


@pytest.fixture(scope="module")
def once():
    return {}


@pytest.fixture
def folder(once, project, monkeypatch):
    """Two overall suites. `stats + cosine` has run on the first alone."""
    if not once:
        monkeypatch.setattr(Npz, "downloads", True)
        project.suite.write_text(SUITE)
        lines = [
            f"{split},{index},{split}{index},{'FM'[index % 2]}"
            for split, count in (("train", 60), ("val", 30), ("test", 40))
            for index in range(count)
        ]
        (project.folder / "patients.csv").write_text("\n".join(["split,index,patient,sex", *lines]))
        project.run(overrides={"name": "first"}, scorers=["knn", "cosine"])
        project.save("other", project.pictures(2, 104))
        project.run(overrides={"name": "second"})
        once["folder"] = project.out
    return once["folder"]


@pytest.fixture
def results(folder):
    return oodometer.leaderboard(folder)


def by_name(table, column=0):
    labels = [each.label for each in table.columns]
    return {row[column].text: dict(zip(labels, row, strict=True)) for row in table.cells}


def test_the_overall_figure_is_of_near_sources_alone_with_the_other_tiers_beside_it(results):
    rows = by_name(overall.ranking_table(results, "unsupervised"), 1)
    figures = results.detection.query("scorer == 'knn'")
    (name,) = set(figures.name)
    for label, source in (("AUROC", "bright"), ("far", "remote"), ("simulated", "noise")):
        assert rows[name][label].value == pytest.approx(
            figures.auroc[figures.source == source].mean()
        )
    shares = results.harmless.query("scorer == 'knn'").flagged
    assert rows[name]["harmless"].value == pytest.approx(shares.mean())


def test_a_method_that_lacks_a_suite_shows_no_mean(results):
    row = by_name(overall.ranking_table(results, "unsupervised"), 1)["stats + cosine"]
    assert [str(cell) for cell in row.values() if str(cell)] == ["stats + cosine", "1 of 2 suites"]
    by_suite = by_name(overall.suites_table(results, "unsupervised"))["stats + cosine"]
    assert (by_suite["first"].value is None, by_suite["second"].value is None) == (False, True)


def test_every_format_gives_the_overall_board_and_selects_methods(folder, results, cli):
    expected = results.overall.set_index("scorer").loc["knn"]
    options = "leaderboard", folder, "--board", "overall", "--method", "stats + knn", "--format"
    for output_format in ("table", "markdown", "latex", "html"):
        status, text, _ = cli(*options, output_format)
        assert status == 0
        assert f"{expected.auroc:.3f}" in text
        assert "stats + knn" in text and "stats + cosine" not in text
    frame = pd.read_csv(io.StringIO(cli(*options, "csv")[1]))
    columns = "rank extractor scorer n_suites n_sources auroc auroc_low auroc_high p_value"
    assert list(frame.columns[:9]) == columns.split()
    assert list(frame["rank"]) == [expected["rank"]]
    assert [row["auroc"] for row in json.loads(cli(*options, "json")[1])] == [expected.auroc]


@pytest.mark.parametrize(
    ("board", "cause"), [("overall", "run overall"), ("attributes", "split_by")]
)
def test_a_board_without_figures_is_refused(project, cli, board, cause):
    project.run()
    status, text, error = cli("leaderboard", project.out, "--board", board, "--format", "csv")
    assert (status, text) == (2, "")
    assert cause in error


def test_each_source_has_its_tier_floor_and_ceiling(results):
    board = results.boards[0]
    ceiling = Ceiling(extractor="timm", auroc=0.9, auroc_low=0.8, auroc_high=0.95)
    board.results[-1].record.suite.ceilings = {"bright": ceiling}
    rows = by_name(detection.sources_table(board))
    tiers = {name: row["tier"].text for name, row in rows.items()}
    assert tiers == {"id": "", "bright": "near", "remote": "far", "noise": "simulated"}
    probe = next(each.record for each in board.everyone if each.record.method == PROBE)
    for row in (rows["bright"], by_name(overall.near_sources_table(results))["first"]):
        assert row["floor"].value == probe.detection["bright"]["auroc"]
        assert str(row["ceiling"]) == "0.900 (.80–.95)"


def test_harmless_changes_and_groups_show_the_share_flagged(results):
    board = results.boards[0]
    harmless = by_name(flagged.harmless_table(board, "unsupervised"))
    (by_sex,) = flagged.attribute_tables(board, "unsupervised", brief=True)
    for record in (each.record for each in board.everyone):
        row, figures = harmless[board.name(record)], record.harmless["jpeg"]
        assert row["jpeg"].value == figures["flagged"]
        assert row["originals"].value == figures["originals_flagged"]
        row = by_name(by_sex)[board.name(record)]
        shown = {value: row[f"{value} (n = 20)"].value for value in "FM"}
        groups = [each for each in record.by_attribute if each.source == "id"]
        assert shown == {each.value: each.figures["flagged"] for each in groups}


def test_a_suite_that_is_not_reproducible_says_so_in_every_table(results):
    for result in results.results:
        result.record.suite.reproducible = False
    assert all("not reproducible" in t.title for t in layouts.results_tables(results, None, True))
    assert '"tags":["not reproducible"]' in build_site(results)


def test_a_new_row_is_shown_below_forty_better_reference_rows(
    results, monkeypatch, capsys, tmp_path
):
    def copy(result, name, loss=0.0):
        record = result.record.model_copy(deep=True)
        record.scorer.label = record.scorer.full_label = record.scorer.display_name = name
        for figures in record.means.values():
            figures.update(
                {key: figures[key] - loss for key in ("auroc", "auroc_low", "auroc_high")}
            )
        shifted = {k: v - loss for k, v in result.arrays.items() if k.startswith("resampled")}
        return MethodResult(record, result.arrays | shifted)

    knn = [each for each in results.results if each.record.scorer.label == "knn"]
    write_reference(Results(copy(r, f"m{n}") for r in knn for n in range(40)), tmp_path)
    monkeypatch.setattr(command, "with_reference", lambda own: with_reference(own, tmp_path))
    own = Results(copy(each, "mine", loss=0.2) for each in knn)
    command.print_run(own)
    lines = capsys.readouterr().out.splitlines()
    assert max(map(len, lines)) <= 100
    assert sum(line.split()[:5] == ["41", "stats", "+", "mine", "(new)"] for line in lines) == 3
    assert sum(line.startswith("20 more row(s)") for line in lines) == 3
    assert "stats + m39" in build_site(with_reference(own, tmp_path))


def test_the_site_starts_with_the_overall_board_if_there_is_one(results):
    page = build_site(results)
    assert content_of(page)["pages"][0]["view"] == "overall"
    assert "False flags by sex" in page and "Harmless changes" in page
    for result in results.results:
        result.record.suite.overall = False
    assert content_of(build_site(Results(results.results)))["pages"][0]["view"] == "detection"
