"""The `run` command."""

from argparse import Namespace
from typing import TYPE_CHECKING

from oodometer.benchmark.suite import OVERALL, overall_suites, read_suite
from oodometer.cli import statuses
from oodometer.cli.parser import options
from oodometer.cli.terminal import print_message, progress_display
from oodometer.results.runs import start_run

if TYPE_CHECKING:
    from oodometer.results.collection import Results


def mark_as_started(arguments: Namespace) -> None:
    """Call this before any plug-in loads, so that a run that fails leaves no older rows valid."""
    for suite in _suites(arguments):
        start_run(arguments.out, suite, dict(arguments.set))


def command(arguments: Namespace) -> int:
    for suite in _suites(arguments):  # a misspelt second suite shouldn't wait for the first
        read_suite(suite, dict(arguments.set))
    return max([_run(suite, arguments) for suite in arguments.suites])


def _suites(arguments: Namespace) -> list[str]:
    suites = [name for name in arguments.suites if name != OVERALL]
    return [*suites, *overall_suites()] if OVERALL in arguments.suites else suites


def _run(suite: str, arguments: Namespace) -> int:
    from oodometer.benchmark.runner import run
    from oodometer.cli.leaderboard import print_run

    settings = options(arguments, "data", "out", "cache", "seed", "raise_errors")
    settings |= options(arguments, "device", "batch_size", "jobs", "scheduler")
    for name in ("plugin", "extractor", "scorer", "monitor"):
        settings[f"{name}s"] = getattr(arguments, name)
    with progress_display() as progress:
        results = run(suite, overrides=dict(arguments.set), progress=progress, **settings)
    print_run(results)
    _print_picks(results)
    print_message(f"Results are in {arguments.out}")
    return statuses.FAILED if results.failures else statuses.OK


def _print_picks(results: Results) -> None:
    for record in (result.record for board in results.boards for result in board.results):
        if not (tuning := record.tuning):
            continue
        print_message(
            f"{record.suite.name}: {' + '.join(record.method)}: development AUROC on "
            f"{', '.join(tuning.sources)}"
        )
        for each in tuning.candidates:
            figure = "failed" if each.auroc is None else f"{each.auroc:6.3f}"
            picked = "  (picked)" if each.label == tuning.picked else ""
            print_message(f"  {figure}  {each.label}{picked}")
