import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import oodometer
from oodometer import InputError
from oodometer.results.store import read_result

STORED = Path(__file__).parent / "stored"


def test_what_is_stored_reads_back_whole(project):
    made = project.run(monitors=["shewhart"], overrides={"drift.arl0": 20})
    read = oodometer.leaderboard(project.out)
    for table in ("ranking", "detection", "drift", "scores"):
        assert getattr(read, table).equals(getattr(made, table))
    record = read.results[0].record
    assert record.versions["numpy"] == np.__version__
    assert set(record.seconds) == {"fit", "extract", "score"}
    assert record.scorer.parameters
    assert record.scorer.source


def test_runs_add_up_in_one_folder(project):
    settings = {"overrides": {"drift.sources": "bright", "drift.arl0": 20}}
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


def flipped(path, step=1):
    """Flip one bit of the file at a time, and put the file right at the end."""
    content = path.read_bytes()
    for at in range(0, len(content), step):
        path.write_bytes(content[:at] + bytes([content[at] ^ 1 << at % 8]) + content[at + 1 :])
        yield
    path.write_bytes(content)


@pytest.mark.parametrize("pattern", ["*.npz", "*.json"])
def test_a_flipped_bit_in_any_byte_is_refused_or_changes_nothing(project, pattern):
    project.run(scorers=["mahalanobis"], overrides={"corruptions": [], "resamples": 100})
    (record,), (path,) = (list(project.out.rglob(each)) for each in ("*.json", pattern))
    whole, refused = read_result(record), 0
    for _ in flipped(path):
        try:
            found = read_result(record)
        except InputError:
            refused += 1
            continue
        assert found.record == whole.record
        assert all(np.array_equal(found.arrays[name], whole.arrays[name]) for name in whole.arrays)
    assert refused > path.stat().st_size / 2


def test_a_flipped_bit_in_a_record_of_format_1_gives_no_traceback(tmp_path):
    for file in (STORED / "format-1").rglob("stats*"):
        shutil.copy(file, tmp_path)
    rows = 0
    for _ in flipped(next(tmp_path.glob("*.json")), step=5):
        with suppress(InputError):
            (board,) = oodometer.leaderboard(tmp_path).boards
            rows += len([*board.ranking_rows(), *board.detection_rows(), *board.drift_rows()])
    assert rows


def test_a_record_with_other_line_endings_or_layout_reads_the_same(project):
    made = project.run(scorers=["mahalanobis"])
    path = next(project.out.rglob("*.json"))
    content = path.read_bytes()
    for saved in (content.replace(b"\n", b"\r\n"), json.dumps(json.loads(content)).encode()):
        path.write_bytes(saved)
        assert oodometer.leaderboard(project.out).ranking.equals(made.ranking)


def test_latin_1_names_are_stored_and_read(project, cli):
    weights = project.folder / os.fsdecode(b"caf\xe9.txt")
    weights.write_text("1\n")
    out = project.folder / os.fsdecode(b"r\xe9sultats")
    extractors = [f"projection:weights={weights}"]
    made = project.run(out=out, plugins=[STORED / "projection.py"], extractors=extractors)
    assert not made.failures
    assert len(oodometer.leaderboard(out).ranking) == len(made.ranking) == 3
    assert "projection:weights=caf\\udce9.txt" in set(made.scores.extractor)
    for form in ("table", "csv", "json", "markdown", "junit"):
        assert cli("compare", out, out, "--format", form)[0] == 0
    assert cli("compare", out, out, "--out", "report.xml")[0] == 0
    assert ElementTree.parse("report.xml").find("*/testcase") is not None


def test_link_loops_pipes_and_deep_folders(project):
    project.run()
    (project.out / "up").symlink_to(project.out)
    os.mkfifo(pipe := project.out / "pipe.result.json")
    assert len(oodometer.leaderboard(project.out).ranking) == 2
    with pytest.raises(InputError, match="not a regular file"):
        oodometer.leaderboard(pipe)
    (loop := project.out / "loop.result.json").symlink_to(loop)
    for place in (project.out, loop):
        with pytest.raises(InputError, match=r"loop\.result\.json"):
            oodometer.leaderboard(place)
    loop.unlink()
    nested = [project.out.joinpath(*"d" * depth) for depth in range(1, 1101)]
    try:
        for folder in nested:
            folder.mkdir()
        with pytest.raises(InputError, match="nested"):
            oodometer.leaderboard(project.out)
    finally:
        for folder in reversed(nested):
            folder.rmdir()
