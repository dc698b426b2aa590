"""Checks stored results against their own per-image scores, their suite and their plug-ins."""

import functools
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from oodometer.benchmark.metrics import MetricCalculator
from oodometer.benchmark.plan import load_data
from oodometer.benchmark.submitting.figures import figures_fault, first_difference
from oodometer.benchmark.submitting.pull_request import (
    MIN_RERUN,
    PullRequest,
    claims_fault,
    plugins_of,
)
from oodometer.benchmark.submitting.rerun import RebuiltSuite, files_named_by, recreate
from oodometer.benchmark.suite import SuiteFile, read_suite
from oodometer.benchmark.workspace import workspace
from oodometer.errors import InputError
from oodometer.hashing import digest
from oodometer.registry import catalogue
from oodometer.registry.sources import own_source_digest
from oodometer.registry.specs import Spec
from oodometer.results.findings import Finding, Findings
from oodometer.results.schema import Ceiling, MethodRecord, MethodResult, PluginInfo
from oodometer.results.store import read_result, result_paths
from oodometer.scoring.context import Progress
from oodometer.scoring.methods import track_of
from oodometer.scoring.threads import in_parallel

PINS = Path(__file__).with_name("pins.toml")

Check = tuple[str, bool | None, str]
"""A check's title, whether it passed (None if it could not be made), and why not."""


def layout_digest(result: MethodResult) -> str:
    """A digest of a result's suite: its version, fingerprints, sets, protocol and patients."""
    suite = result.record.suite
    patients = [result.pool(name).groups.tolist() for name in suite.reported]
    return digest(suite.identity, patients)[:32]


def verify(
    *folders: str | Path,
    plugins: Sequence[str | Path] = (),
    sources: Sequence[str | Path] = (),
    suite: str | Path | None = None,
    rerun: int = 0,
    base: str | Path | None = None,
    data: str | Path | None = None,
    cache: str | Path | None = None,
    progress: Progress | None = None,
) -> Findings:
    """Recompute every figure of stored results, and check their suite, plug-ins and track.

    No file runs because a result names it. Code runs only if it is installed, is one of `plugins`
    or `sources`, or is named in the file given as `suite`.

    Args:
        *folders: Folders of results, or result files.
        plugins: Python files that define the results' plug-ins. Each must be as it was at its
            run, comments and docstrings aside.
        sources: Python files that a plug-in takes as a parameter, such as the `source` of the
            extractor `network`. They are matched by their digest.
        suite: The results' suite, if it is not a registered one. It is built again from the data.
        rerun: How many random images of each set to score again. This needs the data.
        base: The one folder as it was before a pull request. Its results and plug-ins must be
            unchanged. Each new result must be no copy of them, and must pass a rerun of at least
            64 images of each set. A check of a new result that can't be made fails.
        data: The folder in which datasets look for their files.
        cache: The cache's folder, in place of `OODOMETER_CACHE` or the user's cache folder.
        progress: Called with a stage's name, the units done and the units in all.

    Returns:
        One finding for each result and check. All is well if its `failures` are empty.

    Example:
        ```python
        findings = oodometer.verify("oodometer-results", plugins=["mine.py"], rerun=5)
        assert not findings.failures
        ```
    """
    if base is not None and len(folders) != 1:
        raise InputError("--base goes with one folder of results")
    for plugin in plugins:
        catalogue.load_file(Path(plugin))
    paths = [path for folder in folders for path in result_paths(Path(folder))]
    file = read_suite(suite) if suite else None
    code = [*map(Path, sources), *(files_named_by(file) if file else [])]
    verifier, findings = _Verifier(code, is_submission=base is not None), Findings()
    request = None if base is None else PullRequest(Path(folders[0]), Path(base))
    if request:
        findings += request.unchanged_findings()
        for path, result in request.existing.items():
            findings += [Finding(str(path), *each) for each in _source_checks(result.record)]
        paths = [path for path in paths if path not in request.existing]
        rerun = max(rerun, MIN_RERUN)

    results, checks = {}, list[tuple[Path, Check]]()
    for path in paths:
        try:
            result = read_result(path)
        except InputError as error:
            checks.append((path, _check("complete", str(error).removeprefix(f"{path}: "))))
            continue
        if result.record.status == "failed":
            checks.append((path, _check("complete", f"failed: {result.record.reason}")))
        elif result.record.status == "ok" or request:
            results[path] = result
        if request:
            checks.append((path, _check("new row", request.row_fault(path, result))))

    checks += verifier.without_data(results, bool(rerun or file), progress)
    if rerun or file:
        checks += verifier.with_data(results, file, rerun, data, cache, progress)
    for path, (title, passed, message) in checks:
        findings.append(Finding(str(path), title, bool(passed) if request else passed, message))
    return findings


def _check(title: str, fault: str) -> Check:
    return title, not fault, fault


class _Verifier:
    """Makes the checks, and keeps the plug-ins and calculators that many results share."""

    def __init__(self, code: Sequence[Path], is_submission: bool) -> None:
        self._code, self._is_submission = code, is_submission
        self._pins = tomllib.loads(PINS.read_text())
        self._specs: dict[str, Spec] = {}
        self._calculators: dict[object, MetricCalculator] = {}

    def without_data(
        self, results: Mapping[Path, MethodResult], has_data: bool, progress: Progress | None
    ) -> Iterator[tuple[Path, Check]]:
        """Make the checks that need only the result files."""
        # Plug-ins are loaded before the threads start, since importing is not thread-safe.
        jobs = {}
        for path, result in results.items():
            record = result.record
            checks = list(_source_checks(record))
            if record.status == "ok":
                monitors = []
                for info in record.monitors.values():
                    try:
                        monitors.append(self._spec("monitor", info))
                    except InputError as error:
                        checks.append(_check("figures", f"its delays can't be recomputed: {error}"))
                jobs[path] = result, self._calculator(record), monitors
                checks += [_check("complete", _incomplete(record)), self._track(record)]
                if not has_data or record.suite.name in self._pins:
                    checks.append(self._pinned(result))
                if not has_data and (record.by_attribute or record.suite.ceilings):
                    reason = "figures by attribute and ceilings need the data: give --rerun"
                    checks.append(("figures", None, reason))
            yield from ((path, each) for each in checks)
        faults = in_parallel(lambda job: figures_fault(*job), jobs.values())
        for done, (path, fault) in enumerate(zip(jobs, faults, strict=True), 1):
            yield path, _check("figures", fault)
            if progress:
                progress("Recomputing figures", done, len(jobs))

    def with_data(
        self,
        results: Mapping[Path, MethodResult],
        chosen: SuiteFile | None,
        sample_size: int,
        data: str | Path | None,
        cache: str | Path | None,
        progress: Progress | None,
    ) -> Iterator[tuple[Path, Check]]:
        """Build each suite again, and make the checks that need its images."""
        for name in dict.fromkeys(result.record.suite.name for result in results.values()):
            own = {path: each for path, each in results.items() if each.record.suite.name == name}
            # A result's word may select a registered suite, and never a file.
            if not chosen and name not in catalogue.entries("suite"):
                fault = f"{name!r} is not a registered suite; name its file with --suite"
                yield from ((path, _check("suite", fault)) for path in own)
                continue
            file = chosen or read_suite(name)
            with workspace(file, cache, progress) as (context, spool):
                found, info = load_data(file, data, context, spool)
                rebuilt = RebuiltSuite(file, found, info, context, spool, sample_size)
                for path, result in own.items():
                    yield from ((path, each) for each in self._against(rebuilt, result))
                yield from self._ceilings(rebuilt, own)

    def _ceilings(
        self, rebuilt: RebuiltSuite, results: Mapping[Path, MethodResult]
    ) -> Iterator[tuple[Path, Check]]:
        """A ceiling may be from any extractor of its run, and that run's results share it."""
        extractors = {
            each.record.extractor.label: each.record.extractor for each in results.values()
        }

        @functools.cache
        def check(source: str, stated: str) -> Check:
            ceiling = Ceiling.model_validate_json(stated)
            if ceiling.extractor not in extractors:
                return "ceilings", None, f"no result has their extractor, {ceiling.extractor}"
            try:
                extractor = self._spec("extractor", extractors[ceiling.extractor])
                return _check("ceilings", rebuilt.ceiling_fault(source, ceiling, extractor))
            except InputError as error:
                return _check("ceilings", str(error))

        for path, result in results.items():
            for source, ceiling in result.record.suite.ceilings.items():
                if rebuilt.sample_size:
                    yield path, check(source, ceiling.model_dump_json())
                else:
                    yield path, ("ceilings", None, "they need --rerun")

    def _against(self, rebuilt: RebuiltSuite, result: MethodResult) -> Iterator[Check]:
        record = result.record
        if not _same_suite(result, rebuilt):
            fault = f"its images, sources or protocol are not those of {rebuilt.file.where}"
            yield _check("suite", fault)
            return
        yield _check("suite", "")
        if record.status == "ok" and (record.by_attribute or self._is_submission):
            cells = self._calculator(record).by_attribute(result.arrays, rebuilt.data.subgroups)
            stated, found = (
                [c.model_dump() for c in each] for each in (record.by_attribute, cells)
            )
            yield _check("figures", first_difference({"attributes": stated}, {"attributes": found}))
        if not rebuilt.sample_size:
            return
        if record.external:
            yield "rerun", None, "externally scored, so it can't be run again"
            return
        try:
            plugins = [self._spec(kind, info) for kind, info in plugins_of(record)]
            if self._is_submission:
                yield _check("claims", claims_fault(record, plugins, rebuilt))
            if record.status == "ok":
                yield _check("rerun", rebuilt.rerun_fault(result, plugins[0], plugins[1]))
        except InputError as error:
            yield _check("rerun", str(error))

    def _spec(self, kind: str, info: PluginInfo) -> Spec:
        key = digest(kind, info.name, info.label, info.parameters)
        if key not in self._specs:
            self._specs[key] = recreate(kind, info, self._code)
        return self._specs[key]

    def _calculator(self, record: MethodRecord) -> MetricCalculator:
        key = record.suite.model_dump_json(exclude={"ceilings"}), record.seed, record.is_format_1
        if key not in self._calculators:
            calculator = MetricCalculator(record.suite, record.seed, format_1=record.is_format_1)
            self._calculators[key] = calculator
        return self._calculators[key]

    def _track(self, record: MethodRecord) -> Check:
        if record.external:
            return "track", None, "externally scored, so the track is as its maker states"
        try:
            extractor = self._spec("extractor", record.extractor).create()
            track = track_of(extractor, self._spec("scorer", record.scorer).create())
        except InputError as error:
            return "track", None, str(error)
        if record.tuning:  # development OOD images have shaped it
            track = "exposed"
        if track != record.track:
            return "track", False, f"it is stated as {record.track}, but its plug-ins are {track}"
        return "track", True, ""

    def _pinned(self, result: MethodResult) -> Check:
        name = result.record.suite.name
        if name not in self._pins:
            return "suite", None, f"{name} has no pin; to check it, give --suite and its data"
        if layout_digest(result) not in self._pins[name]:
            return "suite", False, f"its version, images, sources or protocol are not {name}'s"
        return "suite", True, ""


def _source_checks(record: MethodRecord) -> Iterator[Check]:
    """Compare each plug-in's source with the one that ran. Built-in ones change with releases."""
    for kind, info in plugins_of(record):
        entry = catalogue.entries(kind).get(info.name)
        if entry is None:
            yield (
                "source",
                None,
                f"the {kind} {info.name!r} is unknown. Name its file with --plugin",
            )
        elif entry.module.startswith("oodometer."):
            continue
        elif not info.source_digest:
            yield "source", None, f"it holds no digest of the source of {info.name}; run it again"
        elif info.source_digest != own_source_digest(entry.path):
            yield "source", False, f"{entry.path} has been edited since its run; run it again"
        else:
            yield "source", True, ""


def _incomplete(record: MethodRecord) -> str:
    cells = [(cell.monitor, cell.scenario, cell.source) for cell in record.drift]
    if strays := {monitor for monitor, _, _ in cells} - record.monitors.keys():
        return f"it has delays for {min(strays)}, and doesn't say what that is"
    if misnamed := [label for label, info in record.monitors.items() if label != info.label]:
        return f"the monitor {misnamed[0]} has two names"
    if len(set(cells)) < len(cells):
        return "a drift figure stands twice"
    if record.tuning:
        tried = {each.label: each for each in record.tuning.candidates if each.auroc is not None}
        picked = tried.get(record.tuning.picked)
        if picked is None or picked.parameters != record.scorer.parameters:
            return "its scorer's settings are not those that its development run picked"
    failures = record.monitor_failures.items()
    return "; ".join(f"the monitor {monitor} failed: {error}" for monitor, error in failures)


def _same_suite(result: MethodResult, rebuilt: RebuiltSuite) -> bool:
    stated, info = result.record.suite, rebuilt.info
    if stated.identity != info.identity or (stated.overall and not info.overall):
        return False
    return result.record.status != "ok" or all(
        np.array_equal(result.pool(name).groups, rebuilt.data.groups[name])
        for name in info.reported
    )
