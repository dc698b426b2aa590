import json
import shutil

import numpy as np
import pytest

import oodometer
from oodometer import InputError


def test_what_is_stored_reads_back_whole(project):
    made, read = project.run(monitors=["shewhart"]), oodometer.leaderboard(project.out)
    for table in ("ranking", "detection", "drift", "scores"):
        assert getattr(read, table).equals(getattr(made, table))
    record = read.results[0].record
    assert record.versions["numpy"] == np.__version__
    assert set(record.seconds) == {"fit", "extract", "score"}
    assert record.scorer.parameters
    assert record.scorer.source


def test_runs_add_up_in_one_folder(project):
    settings = {"overrides": {"drift.sources": "bright"}}
    project.run(scorers=["knn"], monitors=["cusum"], **settings)
    project.run(scorers=["knn", "cosine"], monitors=["shewhart"], **settings)
    drift = oodometer.leaderboard(project.out).drift
    assert set(drift.query("scorer == 'knn'").monitor) == {"cusum", "shewhart"}
    assert set(drift.scorer) == {"knn", "cosine", "mahalanobis"}


def test_a_failed_rerun_loses_no_earlier_scores(project):
    def run(body):
        source = f"@scorer('mine')\nclass Mine(Scorer):\n def score(self, e):\n  return {body}"
        project.run(plugins=[project.plugin(source)], scorers=["mine"])
        results = oodometer.leaderboard(project.out)
        return "mine" in set(results.ranking.scorer), bool(results.failures)

    assert run("e.layer()[:, 0]") == (True, False)
    assert run("1 / 0") == (True, True)
    assert run("e.layer()[:, 1]") == (True, False)
    assert len(list(project.out.rglob("*mine*"))) == 2


@pytest.mark.parametrize("change", [{"version": 2}, {"limits.test": 30}, {"seed": 1}])
def test_different_versions_or_fingerprints_never_share_a_table(project, cli, change):
    project.run()
    project.run(overrides=change)
    assert cli("leaderboard", project.out)[1].count("Detection: tiny") == 2
    status, _, err = cli("leaderboard", project.out, "--format", "csv")
    assert status == 2
    assert "can't share a table" in err


def test_a_method_that_is_found_twice_counts_once(project, cli):
    first = project.run()
    copy = shutil.copytree(project.out, project.folder / "copy")
    assert len(oodometer.leaderboard(copy, project.out).ranking) == 2
    project.run(overrides={"defaults.knn.k": 3})
    assert oodometer.leaderboard(copy, project.out).scores.equals(first.scores)
    assert "Left out 1 result(s)" in cli("leaderboard", copy, project.out)[2]
    with pytest.raises(InputError, match="different scores for one method"):
        oodometer.leaderboard(project.folder)


@pytest.mark.parametrize(
    ("pattern", "damage", "message"),
    [
        ("*.json", lambda content: content[:200], "not a whole JSON file"),
        ("*.json", lambda content: b"[]", "not a valid result"),
        ("*.json", lambda c: json.dumps(json.loads(c) | {"format": 99}).encode(), "format 99"),
        ("*.json", lambda c: json.dumps(json.loads(c) | {"detection": {}}).encode(), "not a valid"),
        ("*.json", lambda c: c.replace(b'"auroc_low"', b'"low"'), "not a valid"),
        ("*.npz", lambda content: content[:200], "can't read these per-image scores"),
    ],
)
def test_a_damaged_file_is_named(project, cli, pattern, damage, message):
    project.run()
    path = next(project.out.rglob(pattern))
    path.write_bytes(damage(path.read_bytes()))
    status, _, err = cli("leaderboard", project.out)
    assert status == 2
    assert path.name in err
    assert message in err
