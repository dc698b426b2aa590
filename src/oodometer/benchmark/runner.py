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
from oodometer.registry import catalogue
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
        result = MethodResult(_record(method, plan, context), {})
        if method in scored:
            _add_figures(result, scored[method], plan, figures)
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


def _record(method: Method, plan: Plan, context: Context) -> MethodRecord:
    model, skip = method.seeds[0], plan.skips.get(method)
    versions = {"oodometer": importlib.metadata.version("oodometer")}
    for spec in (model.spec, method.spec):
        versions |= library_versions(spec.entry.path)
    return MethodRecord(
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
    )


def _add_figures(result: MethodResult, scored: Scored, plan: Plan, figures: Figures) -> None:
    record, detection = result.record, figures.detection(scored.scores)
    record.seconds, record.detection, record.mean = (
        scored.seconds,
        detection.sources,
        detection.mean,
    )
    result.arrays["resampled_auroc"] = detection.resampled_auroc
    for name, scores in scored.scores.items():
        result.arrays[f"scores/{name}"] = scores
        result.arrays[f"groups/{name}"] = plan.data.groups[name]
    for name, dice in scored.dice.items():
        result.arrays[f"dice/{name}"] = dice
        record.dice |= {name: found} if (found := figures.dice(name, dice)) else {}
    for monitor in plan.monitors:
        record.monitors[monitor.label] = _plugin(monitor)
        try:
            record.drift += figures.drift(scored.scores, monitor)
        except OSError:
            raise
        except Exception as error:
            record.monitor_failures[monitor.label] = describe(error)
