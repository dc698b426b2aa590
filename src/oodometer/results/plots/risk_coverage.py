"""Computes the risk-coverage curves of stored results."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from oodometer.errors import InputError, unknown
from oodometer.results.board import Board, Standing
from oodometer.results.failure_board import failure_of, task_models
from oodometer.results.outcomes import failure_cases
from oodometer.results.plots import drawing
from oodometer.results.tables.parts import suite_title
from oodometer.stats.failure import oracle_risk_coverage, risk_coverage


def risk_coverage_plot(
    board: Board, wanted: Sequence[Standing], source: str | None, most_methods: int
) -> Figure:
    """Draw the best of the wanted methods of each task model, as means over training seeds."""
    panels, results = [], {id(each.result) for each in wanted}
    for model in task_models(board):
        if not (standings := [each for each in model.everyone if id(each.result) in results]):
            continue
        cell, curves = failure_of(model.record), {}
        if source is not None and source not in cell.sets:
            raise InputError(unknown("source with labels or masks", source, cell.sets))
        sets = [source] if source else cell.sets
        for each in standings[:most_methods]:
            cases = failure_cases(board.suite, each.result.arrays, cell.task, sets)
            risks = list(map(risk_coverage, cases.scores, cases.losses, strict=True))
            name = board.display_names(each.record)[1]
            name += " (exposed)" if each.record.track == "exposed" else ""
            curves[name] = np.mean(risks, axis=0)
        oracle = np.mean(list(map(oracle_risk_coverage, cases.losses)), axis=0)
        simulated = sum(board.suite.sets[name].simulated for name in sets)
        title = f"{model.name}, on {source or f'{len(sets)} sets'}"
        title += f" ({simulated} simulated)" if simulated else ""
        risk = "1 - Dice" if cell.task == "segmentation" else "error rate"
        panels.append(drawing.RiskPanel(title, risk, curves, oracle))
    if not panels:
        raise InputError(f"none of these methods has a task model on {board.suite.name}")
    return drawing.risk_coverage_curves(suite_title(board.suite), panels)
