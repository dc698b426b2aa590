"""Chooses and computes what each plot of stored results shows. `drawing` draws it."""

from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from oodometer.errors import InputError, unknown
from oodometer.hashing import derive_rng
from oodometer.monitoring import zamzmi
from oodometer.monitoring.chart import Chart
from oodometer.monitoring.drift import CURVE_ARL0S, Experiment
from oodometer.monitoring.scenarios import SCENARIOS
from oodometer.registry import specs
from oodometer.results.board import Board, Standing
from oodometer.results.collection import Results
from oodometer.results.plots import drawing
from oodometer.results.plots.forest import forest_plot
from oodometer.results.plots.risk_coverage import risk_coverage_plot
from oodometer.results.store import unique_method
from oodometer.results.tables.zamzmi import pooled_scores

_MAX_METHODS = 6
_SHOWN_IMAGES, _SHOWN_OOD = 100, 15


def plot(
    results: Results,
    kind: Literal["charts", "delay", "severity", "risk-coverage", "forest"],
    *,
    extractor: str | None = None,
    scorer: str | None = None,
    source: str | None = None,
    monitors: Sequence[str] | None = None,
    scenario: str = "standard",
    board: str | None = None,
    against: str | None = None,
) -> Figure:
    """Draw stored results.

    Args:
        results: What `run` or `leaderboard` returned. But for `forest`, it must hold one suite.
        kind: `charts` for the control charts of one simulated stream, `delay` for the delay to an
            alarm against ARL0, `severity` for AUROC against each corruption's severity,
            `risk-coverage` for each task model's risk as more images are accepted, or `forest`
            for the rows of a board with their intervals.
        extractor: Draw only methods with this extractor. Of the methods that match, `charts` and
            `delay` draw the best one, `forest` as many as fit a page, and the others the best six.
        scorer: Draw only methods with this scorer.
        source: The OOD source that the stream drifts to. By default, the first drift source.
            For `risk-coverage`, the one set to draw, in place of all that the failure board pools.
            For `forest`, the one source of the localisation or drift board to draw.
        monitors: The monitors that `delay` compares. By default, those of the run, or `cusum`.
        scenario: The drift scenario that `charts` and `delay` simulate, or that `forest` draws.
        board: The board that `forest` draws. By default `overall` if the results hold several of
            its suites, and otherwise `detection`.
        against: A method, as for `oodometer.against`. `forest` then draws each row's paired
            difference from it.

    Returns:
        A Matplotlib figure, which is neither shown nor saved.

    Example:
        ```python
        results = oodometer.leaderboard("oodometer-results")
        oodometer.plot(results, "delay", scorer="knn").savefig("delay.png")
        ```
    """
    if kind == "forest":
        if monitors:
            raise InputError("a forest plot draws the monitors of the run; leave out --monitor")
        wanted = _with_plugins(results, extractor, scorer)
        return forest_plot(wanted, board, against, source, scenario)
    if board or against:
        raise InputError(f"--board and --against are for a forest plot, not for {kind}")
    if len(results.boards) > 1:
        names = ", ".join(board.suite.name for board in results.boards)
        raise InputError(f"a picture shows one suite, and these results hold several: {names}")
    return _suite_plot(results.boards[0], kind, extractor, scorer, source, monitors, scenario)


def _suite_plot(
    board: Board,
    kind: str,
    extractor: str | None,
    scorer: str | None,
    source: str | None,
    monitors: Sequence[str] | None,
    scenario: str,
) -> Figure:
    standings = _matching_methods(board, extractor, scorer)
    if kind == "severity":
        return _severity_plot(board, standings[:_MAX_METHODS])
    if kind == "risk-coverage":
        return risk_coverage_plot(board, standings, source, _MAX_METHODS)
    suite, standing = board.suite, standings[0]
    source = source or next(iter([*suite.drift.sources, *suite.sources]))
    scenarios = SCENARIOS | suite.drift.scenarios
    for what, name, known in (("source", source, suite.sources), ("scenario", scenario, scenarios)):
        if name not in known:
            raise InputError(unknown(what, name, known))
    title = f"{suite.name}, {source}: {board.name(standing.record)}"
    if kind == "charts":
        return _simulated_charts(title, standing, source, scenarios[scenario].after)
    curves = {}
    for text in monitors or list(standing.record.monitors) or ["cusum"]:
        spec, result = specs.parse("monitor", text), standing.result
        experiment = Experiment(
            spec.create,
            scenarios[scenario],
            result.bootstrap,
            arl0=suite.drift.arl0,
            streams=suite.drift.streams,
            seed=result.record.seed,
            draw_all=result.record.is_format_1,
        )
        negatives, positives = (result.pool(name).of_seed(0) for name in ("id", source))
        # The board's own call, so that the curve passes through its figure. That gives the other
        # points no interval, so each is measured apart.
        points = [experiment.measure(negatives, positives, CURVE_ARL0S)[0]]
        points += [
            replace(experiment, arl0=arl0).measure(negatives, positives)[0] for arl0 in CURVE_ARL0S
        ]
        curves[spec.label] = sorted(points, key=itemgetter("arl0"))
    return drawing.delay_curves(title, curves)


def _matching_methods(board: Board, extractor: str | None, scorer: str | None) -> list[Standing]:
    """The methods that have this extractor and scorer, best first. None matches any."""
    standings = [each for each in board.everyone if not each.is_reference]
    if not standings:
        raise InputError(f"no method has scores on {board.suite.name}")
    return _matching(standings, extractor, scorer)


def _with_plugins(results: Results, extractor: str | None, scorer: str | None) -> Results:
    """Select the methods that have this extractor and scorer. None matches any."""
    everyone = [each for board in results.boards for each in board.everyone]
    matching = _matching(everyone, extractor, scorer)
    return results.select([" + ".join(unique_method(each.record)) for each in matching])


def _matching(
    standings: list[Standing], extractor: str | None, scorer: str | None
) -> list[Standing]:
    for what, wanted in (("extractor", extractor), ("scorer", scorer)):
        known = dict.fromkeys(name for each in standings for name in _names(each, what))
        if wanted is not None and wanted not in known:
            raise InputError(unknown(what, wanted, known))
        standings = [each for each in standings if wanted in (None, *_names(each, what))]
    return standings


def _names(standing: Standing, kind: str) -> list[str]:
    """The names that a method's extractor or scorer goes by."""
    plugin = standing.record.extractor if kind == "extractor" else standing.record.scorer
    return [plugin.label, plugin.display_name, plugin.full_label]


def _simulated_charts(
    title: str, standing: Standing, source: str, after: tuple[float, float]
) -> Figure:
    """One simulated run as Zamzmi et al. draw it: the first month is the daily charts' baseline."""
    result, rng = standing.result, derive_rng(standing.record.seed, "charts")
    negatives, positives = pooled_scores(result, ["id"]), pooled_scores(result, [source])
    is_ood = rng.permutation(_SHOWN_IMAGES) < _SHOWN_OOD
    shown = np.where(is_ood, *(rng.choice(each, _SHOWN_IMAGES) for each in (positives, negatives)))
    means = zamzmi.months(negatives, positives, [(0, 0.01), after], 1, rng)[0].mean(axis=1)
    reference = "train" if "scores/train" in result.arrays else "calibration"
    images = Chart("shewhart:sides=upper", pooled_scores(result, [reference]))
    daily, cusum = (Chart(name, means[: zamzmi.DAYS]) for name in ("shewhart", "cusum"))
    for chart, values in ((images, shown), (daily, means), (cusum, means)):
        for value in values:
            chart.update(value)
    return drawing.paper_charts(
        f"{title} (simulated stream)", images, is_ood, daily, cusum, zamzmi.DAYS + 1
    )


def _severity_plot(board: Board, standings: Sequence[Standing]) -> Figure:
    rows = [
        {
            "corruption": info.corruption,
            "severity": info.severity,
            "method": board.name(each.record),
        }
        | each.record.detection[name]
        for each in standings
        for name, info in board.suite.sources.items()
        if info.corruption
    ]
    if not rows:
        raise InputError(f"the suite {board.suite.name} has no corruptions")
    return drawing.severity_curves(board.suite.name, pd.DataFrame(rows))
