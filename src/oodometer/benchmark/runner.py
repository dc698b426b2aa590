"""Runs a suite: plan, score, compute the figures, write the results."""

import importlib.metadata
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from oodometer.benchmark.figures import Figures
from oodometer.benchmark.plan import Choice, Plan, make_plan
from oodometer.benchmark.suite import read_suite
from oodometer.errors import InputError
from oodometer.registry import State, catalogue
from oodometer.registry.sources import library_versions
from oodometer.registry.specs import Spec
from oodometer.results.collection import Results
from oodometer.results.schema import MethodRecord, MethodResult, PluginInfo
from oodometer.results.store import write_result
from oodometer.scoring.cache import Cache, default_folder
from oodometer.scoring.context import Context, Progress, check_device, describe
from oodometer.scoring.methods import Method
from oodometer.scoring.pipeline import Pipeline, Scored
from oodometer.scoring.spool import Spool


def run(
    suite: str | Path,
    *,
    data: str | Path | None = None,
    out: str | Path | None = None,
    cache: str | Path | None = None,
    seed: int = 0,
    plugins: Sequence[str | Path] = (),
    extractors: Sequence[str] | None = None,
    scorers: Sequence[str] | None = None,
    monitors: Sequence[str] | None = None,
    overrides: Mapping[str, Any] | None = None,
    device: str = "cpu",
    batch_size: int | None = None,
    progress: Progress | None = None,
) -> Results:
    """Run a registered suite or a TOML file, and write result files under `out` if it is given.

    `extractors`, `scorers` and `monitors` replace the suite's lists, and `overrides` sets any of
    its values by dotted key. Bad input raises `InputError` before any long work. A method that
    fails is recorded in `Results.failures`, and the others finish.
    """
    for plugin in plugins:
        catalogue.load_file(Path(plugin))
    file = read_suite(suite, overrides)
    check_device(device)
    if batch_size is not None and batch_size < 1:
        raise InputError(f"the batch size must be at least 1, not {batch_size}")
    store = Cache(_writable(Path(cache) if cache else default_folder()))
    report = progress or (lambda stage, done, total: None)
    context = Context(store, seed, device, batch_size, file.suite.target, report)

    with closing(Spool(store.folder)) as spool:
        choice = Choice(extractors, scorers, monitors)
        plan = make_plan(file, choice, Path(data) if data else None, context, spool)
        folder = _writable(Path(out)) if out else None
        pipeline = Pipeline(context, spool, plan.data.train, plan.data.outliers, plan.data.scored)
        scored = pipeline.run([method for method in plan.methods if method not in plan.skips])

    figures, results = Figures(context, plan.info, plan.data.groups), []
    for done, method in enumerate(plan.methods, 1):
        result = _result(method, scored.get(method), plan, figures)
        if folder:
            write_result(result, folder)
        results.append(result)
        report("Intervals and streams", done, len(plan.methods))
    return Results(results)


def _writable(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"{folder}: can't write in this folder: {error.strerror}") from None
    return folder


def _plugin(spec: Spec, weights: str = "") -> PluginInfo:
    return PluginInfo(
        label=spec.label,
        name=spec.entry.name,
        parameters=spec.parameters,
        citation=spec.entry.citation,
        source=spec.code,
        weights=weights,
    )


def _result(method: Method, scored: Scored | None, plan: Plan, figures: Figures) -> MethodResult:
    model, skip, context = method.seeds[0], plan.skips.get(method), figures.context
    versions = {"oodometer": importlib.metadata.version("oodometer")}
    for spec in (model.spec, method.spec):
        versions |= library_versions(spec.entry.path)
    found, arrays = _figures(scored, plan, figures) if scored else ({}, {})
    record = MethodRecord(
        suite=plan.info,
        track=method.track,
        extractor=_plugin(model.spec, model.weights),
        scorer=_plugin(method.spec),
        status="skipped" if skip else "failed" if method.failure else "ok",
        reason=skip or method.failure or "",
        seed=context.seed,
        seeds=len(method.models),
        device=context.device_type,
        versions=versions,
        **found,
    )
    return MethodResult(record, arrays)


def _figures(scored: Scored, plan: Plan, figures: Figures) -> tuple[dict[str, Any], State]:
    detection = figures.detection(scored.scores)
    arrays = {"resampled_auroc": detection.resampled_auroc}
    for kind, by_set in (
        ("scores", scored.scores),
        ("groups", plan.data.groups),
        ("dice", scored.dice),
    ):
        arrays |= {f"{kind}/{name}": values for name, values in by_set.items()}
    drift, failures = [], {}
    for monitor in plan.monitors:
        try:
            drift += figures.drift(scored.scores, monitor)
        except OSError:
            raise
        except Exception as error:
            failures[monitor.label] = describe(error)
    dice = {name: figures.dice(name, values) for name, values in scored.dice.items()}
    return {
        "seconds": scored.seconds,
        "mean": detection.mean,
        "detection": detection.sources,
        "dice": {name: found for name, found in dice.items() if found},
        "monitors": {monitor.label: _plugin(monitor) for monitor in plan.monitors},
        "monitor_failures": failures,
        "drift": drift,
    }, arrays
