import io

import pandas as pd
import pytest
from PIL import Image

VALUES = [10, 11, 9, 13, 14, 14, 15, 10, 2]


@pytest.fixture
def values(tmp_path):
    (tmp_path / "values.csv").write_text("\n".join(["Value", *map(str, VALUES)]))
    return "values.csv"


def table(cli, *arguments):
    status, out, _ = cli("chart", *arguments, "--format", "csv")
    found = pd.read_csv(io.StringIO(out))
    assert status == found.alarm.any()
    return found


@pytest.mark.parametrize(
    ("monitor", "statistics", "alarms"),
    [
        ("shewhart", [0, 0.5, 0.5, 1.5, 2, 2, 2.5, 0, 4], [9]),
        ("cusum", [0, 0, 0, 1, 2.5, 4, 6, 5.5, 3.5], [7, 8]),
        ("ewma:lam=1,limit=2", [0, 0.5, 0.5, 1.5, 2, 2, 2.5, 0, 4], [7, 9]),
        ("shewhart:limit=5", [0, 0.5, 0.5, 1.5, 2, 2, 2.5, 0, 4], []),
    ],
)
def test_textbook_charts_by_hand(cli, values, monitor, statistics, alarms):
    found = table(cli, values, "--monitor", monitor, "--mean", 10, "--sd", 2)
    assert list(found)[:4] == ["index", "value", "statistic", "alarm"]
    assert (list(found.value), list(found.statistic)) == (VALUES, statistics)
    assert list(found["index"][found.alarm]) == alarms


def test_the_baseline_is_learnt_from_the_first_points(cli, values):
    assert list(table(cli, values, "--baseline", 3).z) == [each - 10 for each in VALUES]


def test_rows_group_into_batches(cli, tmp_path):
    (tmp_path / "days.csv").write_text("day,score\na,1\na,1\na,1\na,1\nb,1\n")
    assert list(table(cli, "days.csv", "--by", "day", "--mean", 0, "--sd", 1).statistic) == [2, 1]
    (tmp_path / "days.csv").write_text("day,score\na,1\nb,1\na,1\n")
    assert "line 4: day 'a' came before" in cli("chart", "days.csv", "--by", "day")[2]


def test_a_picture_and_the_table_together(cli, values, tmp_path):
    _, out, _ = cli(
        "chart", values, "--monitor", "cusum", "--mean", 10, "--sd", 2, "--out", "c.png"
    )
    assert "Episode 1: up, from about 4; alarms from 7 to 8." in out
    assert Image.open(tmp_path / "c.png").width > 600


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--mean", 1], "both a mean and an sd"),
        (["--mean", 1, "--sd", 0], "above 0"),
        (["--baseline", 1], "can't serve as the baseline"),
        (["--baseline", 99], "can't serve as the baseline"),
        (["--column", "other"], "other"),
        (["--monitor", "cusun"], "did you mean 'cusum'"),
    ],
)
def test_bad_input(cli, values, options, message):
    status, out, err = cli("chart", values, *options)
    assert (status, out) == (2, "")
    assert message in err
