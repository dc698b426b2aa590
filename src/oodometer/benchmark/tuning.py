"""Picks among the candidates of each grid, in a development run that reads no test image."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from oodometer.benchmark.grids import Grid, Pick
from oodometer.benchmark.metrics import MetricCalculator, method_arrays
from oodometer.benchmark.plan import Plan
from oodometer.benchmark.suite import SuiteFile
from oodometer.results.schema import Candidate, Tuning
from oodometer.scoring.context import Context
from oodometer.scoring.methods import Method
from oodometer.scoring.pipeline import Scored


def development_suite(file: SuiteFile) -> SuiteFile:
    """The suite as a development run that gives just what a pick needs."""
    changes = {"development": True, "localise": (), "paper": {}}
    return replace(file, suite=file.suite.model_copy(update=changes))


def pick_best(
    grids: Sequence[Grid], plan: Plan, scored: Mapping[Method, Scored], context: Context
) -> dict[tuple[str, str], Pick]:
    """The candidate with the highest mean AUROC, by the labels of the extractor and of the grid.

    The mean is over the `near` sources if there are any, as on the overall board. Of equals, the
    one that was named first wins.
    """
    figures = MetricCalculator(plan.info, context.seed, context.cache)
    mean = "near" if "near" in plan.info.means else "all"
    methods = {(method.seeds[0].spec.label, method.spec.key): method for method in plan.methods}

    def candidate(name: str, method: Method) -> Candidate:
        auroc = None
        if method in scored:
            fields, _ = figures.of(method_arrays(scored[method], plan.data.groups), [])
            auroc = fields["means"][mean]["auroc"]
        return Candidate(label=name, parameters=method.spec.parameters, auroc=auroc)

    def pick(grid: Grid, tried: Sequence[Method]) -> Pick:
        candidates = list(map(candidate, grid.names, tried, strict=True))
        aurocs = {n: each.auroc for n, each in enumerate(candidates) if each.auroc is not None}
        if not aurocs:
            if failure := next((each.failure for each in tried if each.failure), None):
                return Pick(failure=f"no candidate gave development scores: {failure}")
            return Pick(skip=f"in the development run, it {plan.skips[tried[0]]}")
        best = max(aurocs, key=aurocs.__getitem__)
        tuning = Tuning(
            grid=grid.label,
            sources=plan.info.means[mean],
            fingerprint=plan.data.fingerprint,
            candidates=candidates,
            picked=candidates[best].label,
        )
        return Pick(best, tuning)

    return {
        (extractor, grid.label): pick(grid, [methods[extractor, c.key] for c in grid.candidates])
        for extractor in plan.extractors
        for grid in grids
    }
