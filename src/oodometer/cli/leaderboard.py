from argparse import Namespace
from collections.abc import Iterator

import pandas as pd

from oodometer.cli.output import chosen_format, emit
from oodometer.cli.terminal import complain
from oodometer.results import segmentation, zamzmi
from oodometer.results.collection import Results, leaderboard
from oodometer.results.views import detection_views, drift_views, matrix_views
from oodometer.text import View

_BRIEF_METHODS, _BRIEF_MONITORS, _BRIEF_SOURCES = 20, 10, 2


def command(arguments: Namespace) -> int:
    results = leaderboard(*arguments.folders)
    form, board = chosen_format(arguments.format, arguments.out), arguments.board
    emit(
        form,
        arguments.out,
        lambda: views(results, board, brief=form == "table"),
        lambda: _table(results, board),
    )
    report_problems(results)
    return 0


def _table(results: Results, which: str | None) -> pd.DataFrame:
    if which == "paper":
        return pd.DataFrame(results.rows(zamzmi.paper_rows))
    return results.drift if which == "drift" else results.detection


def views(results: Results, which: str | None, brief: bool) -> Iterator[View]:
    for board in results.boards:
        if which in (None, "detection"):
            yield from detection_views(board, _BRIEF_METHODS if brief else None)
            yield from () if brief else matrix_views(board)
        if which in (None, "drift"):
            yield from drift_views(board, *((_BRIEF_MONITORS, _BRIEF_SOURCES) if brief else ()))
        if which == "segmentation":
            yield from segmentation.segmentation_views(board, brief)
        if which == "severity":
            yield from segmentation.severity_views(board)
        if which == "paper":
            yield from zamzmi.paper_views(board, brief)


def report_problems(results: Results) -> None:
    by_reason: dict[str, list[str]] = {}
    for method, reason in results.skips.items():
        by_reason.setdefault(reason, []).append(method)
    for reason, methods in by_reason.items():
        complain(f"Skipped {', '.join(methods)}: {reason}")
    for method, error in results.failures.items():
        complain(f"FAILED {method}: {error}")
