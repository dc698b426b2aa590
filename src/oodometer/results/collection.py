"""Results from one run or from several folders, as boards and as pandas tables."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from oodometer.errors import InputError, unknown
from oodometer.registry import Array
from oodometer.results.board import Board, ReferenceRecord, Row
from oodometer.results.failure_board import failure_rows, task_rows
from oodometer.results.localisation_board import localisation_rows
from oodometer.results.overall import OverallBoard, counts_overall
from oodometer.results.schema import MethodResult
from oodometer.results.store import StoredResult, read_result, result_paths, unique_method
from oodometer.stats.localisation import PIXEL_METRICS

_METHOD = ["suite", "track", "extractor", "scorer"]
_AUROC = ["auroc", "auroc_low", "auroc_high"]
_DETECTION = ["source", "n_id", "n_ood", *_AUROC, "auprc", "fpr95"]
_AT_THRESHOLD = ["sensitivity", "specificity", "accuracy"]
_DRIFT = ["monitor", "scenario", "source", "arl0", "delay", "delay_low", "delay_high"]
_FLAGGED = ["images", "patients", "flagged", "flagged_low", "flagged_high"]


def _as_unicode(row: Row) -> Row:
    """Spell out the bytes of file names that are not UTF-8, which pandas can't hold."""
    return {
        column: value.encode(errors="backslashreplace").decode() if type(value) is str else value
        for column, value in row.items()
    }


def frame(rows: Sequence[Row], first: Sequence[str]) -> pd.DataFrame:
    """A table that starts with the columns in `first`, even if it has no rows."""
    table = pd.DataFrame(map(_as_unicode, rows)) if rows else pd.DataFrame(columns=list(first))
    order = dict.fromkeys([*(name for name in first if name in table), *table.columns])
    counts = {name: "Int64" for name in ("rank", "severity") if name in table}
    return table[list(order)].astype(counts)


def _with_intervals(*names: str) -> list[str]:
    return [name + end for name in names for end in ("", "_low", "_high")]


def detection_frame(rows: Sequence[Row]) -> pd.DataFrame:
    """A table of the figures on each source."""
    return frame(rows, [*_METHOD, *_DETECTION, *_AT_THRESHOLD])


class Results:
    """The results that `run` and `leaderboard` return, as pandas tables.

    In each table `extractor` and `scorer` hold the specs that make a method, and `name` holds the
    name that the printed boards show. A figure's 95% interval is in the columns that end in `_low`
    and `_high`.

    Args:
        results: One result for each method, suite and seed.
        shadowed: The files that were left out, because an earlier folder has the same method.
        unselected: Results that count for the ranks and are not shown. `select` sets this.

    Attributes:
        boards: One board for each suite version and fingerprint.

    Example:
        >>> results = oodometer.run("quick")
        >>> results.ranking[["name", "rank", "auroc", "auroc_low", "auroc_high"]]
    """

    def __init__(
        self,
        results: Iterable[MethodResult],
        shadowed: Sequence[Path] = (),
        unselected: Iterable[MethodResult] = (),
    ) -> None:
        self.results, self.shadowed, self.unselected = list(results), shadowed, list(unselected)
        boards: dict[object, Board] = {}
        for position, result in enumerate([*self.results, *self.unselected]):
            suite = result.record.suite
            board = boards.setdefault(suite.identity, Board(suite, []))
            (board.results if position < len(self.results) else board.unselected).append(result)
        self._all_boards = list(boards.values())
        self.boards = [board for board in self._all_boards if board.results]

    @property
    def ranking(self) -> pd.DataFrame:
        """One row for each method: its rank, and its figures averaged over the ranked sources."""
        return frame(self.rows(Board.ranking_rows), [*_METHOD, "rank", "auroc"])

    @property
    def overall(self) -> pd.DataFrame:
        """One row for each method: the mean over suites of its mean AUROC on their near sources.

        Only suites that are marked `overall` and fetch their own data count. A method that has not
        run on all of those in these results has no rank.
        """
        first = ["rank", "extractor", "scorer", "n_suites", "n_sources", *_AUROC, "p_value"]
        return frame(self.overall_board.rows, first)

    @cached_property
    def overall_board(self) -> OverallBoard:
        """The board behind `overall`, with the suites that count on it."""
        counted = [
            board
            for board in self._all_boards
            if any(counts_overall(each.record.suite) for each in board.all_results)
        ]
        return OverallBoard(sorted(_distinct(counted), key=lambda board: board.suite.name))

    @property
    def detection(self) -> pd.DataFrame:
        """One row for each method and OOD source, with the source's tier, floor and ceiling."""
        return detection_frame(self.rows(Board.detection_rows))

    @property
    def harmless(self) -> pd.DataFrame:
        """One row for each method and harmless change: the share of its images that is flagged."""
        return frame(self.rows(Board.harmless_rows), [*_METHOD, "source", *_FLAGGED])

    @property
    def attributes(self) -> pd.DataFrame:
        """The share of images flagged, for each method, set and value of an attribute.

        The attributes are those in the suite's `split_by`. Flags on the source `id` are false.
        """
        first = [*_METHOD, "attribute", "value", "source", *_FLAGGED]
        return frame(self.rows(Board.attribute_rows), first)

    @property
    def drift(self) -> pd.DataFrame:
        """One row for each method, monitor, scenario and source."""
        first = [*_METHOD, *_DRIFT, "detection_rate", "false_alarm_rate"]
        return frame(self.rows(Board.drift_rows), first)

    @property
    def failure(self) -> pd.DataFrame:
        """The failure board: one row for each method whose extractor classifies or segments.

        Methods are ranked by `aurc`, and only among those with the same `task_model`. Its bounds
        are `oracle_aurc` and `random_aurc`. For methods that raised an error, see `failures`.
        """
        figures = _with_intervals("aurc", "failure_auroc", "within_auroc")
        first = [*_METHOD, "task_model", "rank", *figures, "random_aurc", "oracle_aurc"]
        return frame(self.rows(failure_rows), first)

    @property
    def task(self) -> pd.DataFrame:
        """One row for each task model and set, with the model's own `accuracy` or `dice`."""
        first = ["suite", "extractor", "task_model", "source", "tier"]
        return frame(self.rows(task_rows), [*first, *_with_intervals("accuracy", "dice")])

    @property
    def localisation(self) -> pd.DataFrame:
        """One row for each method with heat maps and source with masks, ranked by `pixel_ap`."""
        first = [*_METHOD, "source", "rank", *_with_intervals(*PIXEL_METRICS)]
        return frame(self.rows(localisation_rows), first)

    @property
    def scores(self) -> pd.DataFrame:
        """One row for each method, training seed and image. `group` is an opaque patient number."""
        parts = []
        for board in self.distinct_boards():
            for standing in board.everyone:
                record, arrays = standing.record, standing.result.arrays
                if isinstance(record, ReferenceRecord):
                    continue
                method = (board.suite.name, record.track, *board.labels(record))
                for name in board.suite.reported:
                    for number, scores in enumerate(arrays[f"scores/{name}"]):
                        row: Row = dict(zip(_METHOD, method, strict=True))
                        row |= {"seed": record.seed, "training_seed": number, "source": name}
                        row |= {"image": range(len(scores)), "group": arrays[f"groups/{name}"]}
                        row |= {"score": scores, "name": board.name(record)}
                        parts.append(pd.DataFrame(_as_unicode(row)))
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()

    @property
    def failures(self) -> dict[str, str]:
        """The error of each method, or method and monitor, that failed."""
        failures = self._reasons("failed")
        for board in self.boards:
            for result in board.results:
                for monitor, error in result.record.monitor_failures.items():
                    name = " + ".join([*board.labels(result.record), monitor])
                    failures[name] = f"monitor: {error}"
        return failures

    @property
    def skips(self) -> dict[str, str]:
        """Why each method that doesn't apply to its suite was skipped."""
        return self._reasons("skipped")

    def _reasons(self, status: str) -> dict[str, str]:
        return {
            " + ".join(board.labels(result.record)): result.record.reason
            for board in self.boards
            for result in board.results
            if result.record.status == status
        }

    def select(self, methods: Sequence[str]) -> Results:
        """Keep only some methods' rows. Their ranks and p-values stay those of the whole board.

        Args:
            methods: Each as `EXTRACTOR + SCORER`, or by the name that a board shows. An empty list
                keeps every row.

        Returns:
            The selected results.

        Raises:
            InputError: If a name belongs to no row.

        Example:
            >>> oodometer.leaderboard("results").select(["timm + knn", "timm + msp"]).overall
        """
        if not methods:
            return self
        wanted = [" ".join(method.split()) for method in methods]
        selected: list[MethodResult] = []
        unselected, known = list(self.unselected), set()
        for board in self.boards:
            for result in board.results:
                known |= (names := board.aliases(result.record))
                (unselected if names.isdisjoint(wanted) else selected).append(result)
        if missing := [name for name in wanted if name not in known]:
            raise InputError(unknown("method", missing[0], sorted(known)))
        return Results(selected, self.shadowed, unselected)

    def distinct_boards(self) -> list[Board]:
        """The boards, or an `InputError` if two are of one suite and so can't share a table."""
        return _distinct(self.boards)

    def rows(self, of: Callable[[Board], list[Row]]) -> list[Row]:
        """The rows that a function makes of each board, in one list."""
        return [row for board in self.distinct_boards() for row in of(board)]


def _distinct(boards: list[Board]) -> list[Board]:
    seen: dict[str, Board] = {}
    for board in boards:
        if (other := seen.setdefault(board.suite.name, board)) is not board:
            both = (f"v{b.suite.version}-{b.suite.fingerprint[:8]}" for b in (other, board))
            raise InputError(
                f"results for {board.suite.name} differ in suite version or fingerprint "
                f"({' and '.join(both)}), so they can't share a table; name one folder"
            )
    return boards


def same_scores(first: MethodResult, second: MethodResult) -> bool:
    """Whether two results' scores are equal but for rounding, as they are on two machines."""
    scores = {name for name in [*first.arrays, *second.arrays] if name.startswith("scores/")}
    shared = first.arrays.keys() & second.arrays.keys()
    of_maps = {name for name in shared if name.startswith("pixel_metrics/")}
    return scores <= shared and all(
        scores_agree(first.arrays[name], second.arrays[name]) for name in scores | of_maps
    )


def scores_agree(expected: Array, found: Array) -> bool:
    """Whether two arrays of scores differ by at most 1% of their standard deviation."""
    close = 1e-2 * float(np.std(expected))
    return expected.shape == found.shape and np.allclose(found, expected, rtol=1e-4, atol=close)


def leaderboard(*folders: str | Path) -> Results:
    """Read stored results. All the runs in a folder add up.

    A method that is found twice counts once. If its scores differ, as those of a network trained
    on two machines do, the earlier folder wins and `Results.shadowed` names the other file.

    Args:
        *folders: Folders that hold result files at any depth, or single result files.

    Returns:
        The results, ranked within each suite and track.

    Raises:
        InputError: If a folder holds no results, or a file is damaged.

    Example:
        >>> oodometer.leaderboard("results", "oodometer-results").ranking
    """
    return merge_folders(read_folder(folder) for folder in folders)


def read_folder(folder: str | Path) -> list[StoredResult]:
    """Every result in a folder, repeats included."""
    return [read_result(path) for path in result_paths(Path(folder))]


def merge_folders(folders: Iterable[Sequence[StoredResult]]) -> Results:
    """Keep the first result of each method, suite and seed, with the monitors of its repeats."""
    found: dict[object, tuple[int, StoredResult]] = {}
    shadowed = []
    for number, results in enumerate(folders):
        for result in results:
            record = result.record
            key = record.suite.identity, unique_method(record), record.seed, record.status
            first_number, first = found.setdefault(key, (number, result))
            if first is result:
                continue
            if same_scores(first, result):
                first.record.adopt_monitors(record)
            elif first_number < number:
                shadowed.append(result.path)
            else:
                raise InputError(
                    f"{first.path} and {result.path} hold different scores for one method and "
                    "seed; name the folder of one"
                )
    return Results((result for _, result in found.values()), shadowed)
