import io

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import oodometer


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    source = np.repeat(["id", "near", "far", "calibration"], 60)
    score = (rng.normal(size=240) + (source == "near") + 3 * (source == "far")).round(1)
    return pd.DataFrame({"id": range(240), "source": source, "score": score})


def evaluate(table, tmp_path, **options):
    table.to_csv(tmp_path / "scores.csv", index=False, **options)
    return oodometer.evaluate(tmp_path / "scores.csv").set_index("source").sort_index()


def test_figures_equal_scikit_learns(table, tmp_path):
    found, calibration = evaluate(table, tmp_path), table.query("source == 'calibration'").score
    assert list(found.index) == ["far", "near"]
    for name, row in found.iterrows():
        own = table[table.source.isin(["id", name])]
        assert row.auroc == pytest.approx(roc_auc_score(own.source != "id", own.score))
        flagged = own.score > calibration.mean() + 3 * calibration.std()
        assert row.sensitivity == pytest.approx(flagged[own.source == name].mean())


def test_without_calibration_rows_no_limit_is_made_up(table, tmp_path):
    assert "sensitivity" not in evaluate(table.query("source != 'calibration'"), tmp_path)


def test_a_file_as_people_save_it_gives_the_same_result(table, tmp_path):
    messy = table.sample(frac=1, random_state=0).replace({"source": {"id": "ID "}})
    found = evaluate(messy.rename(columns=str.title), tmp_path, sep=";", decimal=",")
    pd.testing.assert_frame_equal(found, evaluate(table, tmp_path))


@pytest.mark.parametrize("spelling", ["Id", "id.", "\uff49\uff44"])
def test_one_oddly_spelt_row_stays_in_its_source(table, tmp_path, spelling):
    odd = table.assign(source=[spelling, *table.source[1:]])
    pd.testing.assert_frame_equal(evaluate(odd, tmp_path), evaluate(table, tmp_path))


def test_patients_widen_the_intervals(table, tmp_path):
    table = table.sort_values(["source", "score"]).assign(id=range(240))
    by_image = evaluate(table, tmp_path).loc["near"]
    by_patient = evaluate(table.assign(patient=table.id // 6), tmp_path).loc["near"]
    assert (by_image.intervals_by, by_patient.intervals_by) == ("image", "patient")
    assert by_patient.auroc_low < by_image.auroc_low - 0.05


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,source\n1,id", "score"),
        ("id,source,score\n1,id,1\n2,x,nan", "line 3"),
        ("id,source,score\n1,a,1\n2,b,2", "no row has the source `id`"),
        ("id,source,score\n1,id,1", "no OOD rows"),
        ("id,source,score\n1,id,1\n1,id,2\n2,x,3", "stands twice"),
        ("id,source,score,patient\n1,id,1,p\n2,calibration,2,p\n3,x,3,q", "in both calibration"),
    ],
)
def test_bad_tables(cli, tmp_path, text, message):
    (tmp_path / "bad.csv").write_text(text)
    status, out, err = cli("evaluate", "bad.csv")
    assert (status, out) == (2, "")
    assert "bad.csv" in err
    assert message in err


def test_one_image_a_side_gives_an_interval_that_says_nothing(cli, tmp_path):
    (tmp_path / "two.csv").write_text("id,source,score\n1,id,1\n2,x,2")
    row = pd.read_csv(io.StringIO(cli("evaluate", "two.csv", "--format", "csv")[1])).iloc[0]
    assert (row.auroc_low, row.auroc, row.auroc_high) == (0, 1, 1)
