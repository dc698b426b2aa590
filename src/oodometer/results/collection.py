"""Results from one run or several folders, as boards and pandas tables."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from oodometer.errors import InputError
from oodometer.registry import Array
from oodometer.results.board import Board, Row
from oodometer.results.schema import MethodResult
from oodometer.results.store import read_result, result_paths

_METHOD = ["suite", "track", "extractor", "scorer"]
_DETECTION = ["source", "n_id", "n_ood", "auroc", "auroc_low", "auroc_high", "auprc", "fpr95"]
_AT_LIMIT = ["sensitivity", "specificity", "accuracy"]
_DRIFT = ["monitor", "scenario", "source", "arl0", "delay", "delay_low", "delay_high"]


def frame(rows: Sequence[Row], first: Sequence[str]) -> pd.DataFrame:
    """A table that starts with the columns in `first`, even if it has no rows."""
    table = pd.DataFrame(rows) if rows else pd.DataFrame(columns=list(first))
    order = dict.fromkeys([*(name for name in first if name in table), *table.columns])
    counts = {name: "Int64" for name in ("rank", "severity") if name in table}
    return table[list(order)].astype(counts)


def detection_frame(rows: Sequence[Row]) -> pd.DataFrame:
    return frame(rows, [*_METHOD, *_DETECTION, *_AT_LIMIT])


class Results:
    """One board per suite version and fingerprint."""

    def __init__(self, results: Iterable[MethodResult], shadowed: Sequence[Path] = ()) -> None:
        self.results, self.shadowed = list(results), shadowed
        boards: dict[object, Board] = {}
        for result in self.results:
            suite = result.record.suite
            boards.setdefault(suite.identity, Board(suite, [])).results.append(result)
        self.boards = list(boards.values())

    @property
    def ranking(self) -> pd.DataFrame:
        """One row per method: its rank, and its figures averaged over the ranked sources."""
        return frame(self.rows(Board.ranking_rows), [*_METHOD, "rank", "auroc"])

    @property
    def detection(self) -> pd.DataFrame:
        """One row per method and source."""
        return detection_frame(self.rows(Board.detection_rows))

    @property
    def drift(self) -> pd.DataFrame:
        """One row per method, monitor, scenario and source."""
        first = [*_METHOD, *_DRIFT, "detection_rate", "false_alarm_rate"]
        return frame(self.rows(Board.drift_rows), first)

    @property
    def scores(self) -> pd.DataFrame:
        """One row per method, training seed and image. `group` is an opaque patient number."""
        rows = []
        for board in self.distinct_boards():
            for standing in board.everyone:
                record, arrays = standing.record, standing.result.arrays
                method = (board.suite.name, record.track, *record.method)
                for name in board.suite.reported:
                    for number, scores in enumerate(arrays[f"scores/{name}"]):
                        row: Row = dict(zip(_METHOD, method, strict=True))
                        row |= {"seed": record.seed, "training_seed": number, "source": name}
                        row |= {"image": range(len(scores)), "group": arrays[f"groups/{name}"]}
                        rows.append(pd.DataFrame(row | {"score": scores}))
        return pd.concat(rows, ignore_index=True) if rows else pd.DataFrame()

    @property
    def failures(self) -> dict[str, str]:
        """The error of each method, or method and monitor, that failed."""
        failures = self._reasons("failed")
        for result in self.results:
            for monitor, error in result.record.monitor_failures.items():
                failures[" + ".join([*result.record.method, monitor])] = f"monitor: {error}"
        return failures

    @property
    def skips(self) -> dict[str, str]:
        """Why each method that doesn't apply to its suite was skipped."""
        return self._reasons("skipped")

    def _reasons(self, status: str) -> dict[str, str]:
        records = (result.record for result in self.results)
        return {" + ".join(each.method): each.reason for each in records if each.status == status}

    def distinct_boards(self) -> list[Board]:
        seen: dict[str, Board] = {}
        for board in self.boards:
            if (other := seen.setdefault(board.suite.name, board)) is not board:
                both = (f"v{b.suite.version}-{b.suite.fingerprint[:8]}" for b in (other, board))
                raise InputError(
                    f"results for {board.suite.name} differ in suite version or fingerprint "
                    f"({' and '.join(both)}), so they can't share a table; name one folder"
                )
        return self.boards

    def rows(self, of: Callable[[Board], list[Row]]) -> list[Row]:
        return [row for board in self.distinct_boards() for row in of(board)]


def same_scores(first: MethodResult, second: MethodResult) -> bool:
    """Equal but for rounding, as one method's scores on two machines are."""
    return first.arrays.keys() == second.arrays.keys() and all(
        scores_agree(values, second.arrays[name])
        for name, values in first.arrays.items()
        if name.startswith("scores/")
    )


def scores_agree(expected: Array, found: Array) -> bool:
    close = 1e-2 * float(np.std(expected))
    return expected.shape == found.shape and np.allclose(found, expected, rtol=1e-4, atol=close)


def leaderboard(*folders: str | Path) -> Results:
    """Read the results in these folders.

    A method that is found twice counts once. If its scores differ, as those of a network trained
    on two machines do, the earlier folder wins and `Results.shadowed` names the other file.
    """
    found: dict[object, tuple[int, Path, MethodResult]] = {}
    shadowed = []
    for number, folder in enumerate(folders):
        for path in result_paths(Path(folder)):
            record = (result := read_result(path)).record
            key = record.suite.identity, record.method, record.seed, record.status
            first_number, first_path, first = found.setdefault(key, (number, path, result))
            if same_scores(first, result):
                first.record.adopt_monitors(record)
            elif first_number < number:
                shadowed.append(path)
            else:
                raise InputError(
                    f"{first_path} and {path} hold different scores for one method and seed; "
                    "name the folder of one"
                )
    return Results((result for _, _, result in found.values()), shadowed)
