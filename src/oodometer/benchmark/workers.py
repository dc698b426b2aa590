"""Sends a run's stages to other processes, which leave what they make in the shared cache.

The run itself then finds everything there. Whatever a worker lost or failed at, it does again,
so its results and errors are those of a run without workers.
"""

import os
import sys
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, as_completed
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_info, threadpool_limits

from oodometer.benchmark.metrics import MetricCalculator
from oodometer.benchmark.plan import Choice, Plan, make_plan
from oodometer.benchmark.suite import SuiteFile
from oodometer.benchmark.workspace import workspace
from oodometer.errors import InputError, describe_error
from oodometer.files import write_atomically
from oodometer.hashing import digest
from oodometer.registry import catalogue, sources
from oodometer.scoring.context import Progress
from oodometer.scoring.pipeline import Pipeline
from oodometer.scoring.threads import core_count

_CONNECT_SECONDS = 15


def _blas_threads() -> dict[str, int]:
    """The threads of each BLAS library, since the one in faiss may have more than NumPy's."""
    pools = (each for each in threadpool_info() if each["user_api"] == "blas")
    return {each["prefix"]: each["num_threads"] for each in pools}


@dataclass(frozen=True)
class Job:
    """All that a worker needs to plan the same run."""

    file: SuiteFile
    choice: Choice
    data: Path | None
    cache: Path
    seed: int
    device: str
    batch_size: int | None
    folder: Path = field(default_factory=Path.cwd)
    usual_data: str = field(default_factory=lambda: os.environ.get("OODOMETER_DATA", ""))
    blas_threads: dict[str, int] = field(default_factory=_blas_threads)
    """Resampling rounds by these counts, and training magnifies any rounding."""
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    sign: Path | None = None
    """A file in the cache, by which a worker knows that it sees the same folder."""


@contextmanager
def executor(jobs: int, scheduler: str | None) -> Iterator[Executor | None]:
    """Open a pool of local processes or of Dask workers, or give None for a serial run."""
    if jobs < 1 or (jobs > 1 and scheduler):
        raise InputError("give either --jobs of 1 or more, or --scheduler")
    if scheduler:
        try:
            from distributed import Client
        except ImportError:
            raise InputError("--scheduler needs Dask: pip install 'dask[distributed]'") from None
        try:
            client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"scheduler {scheduler}: {describe_error(error)}") from error
        with client:
            yield client.get_executor(pure=False)
    elif jobs > 1:
        from loky import ProcessPoolExecutor  # which needs no `if __name__` in a user's script

        threads = str(max(1, core_count() // jobs))
        limits = dict.fromkeys(
            ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], threads
        )
        # loky would take a loaded network for a leak, and restart its worker with a warning.
        pool = ProcessPoolExecutor(jobs, env=limits | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"})
        try:
            yield pool
        finally:
            pool.shutdown(kill_workers=True)
    else:
        yield None


def fill_cache(
    job: Job, plan: Plan, pipeline: Pipeline, pool: Executor, progress: Progress
) -> None:
    """Have the workers train, extract and score, one stage after another."""
    # A worker that can't see this file has a folder of its own at that path.
    with tempfile.NamedTemporaryFile(prefix=job.id, dir=job.cache) as sign:
        _fill(
            replace(_with_shared_plugins(job), sign=Path(sign.name)), plan, pipeline, pool, progress
        )


def _fill(job: Job, plan: Plan, pipeline: Pipeline, pool: Executor, progress: Progress) -> None:
    methods = plan.runnable
    identity = pipeline.identity(methods)

    def stage(name: str, work: Callable[..., None], tasks: Sequence[tuple[Any, ...]]) -> None:
        errors: list[BaseException] = []
        try:
            futures = [pool.submit(_on_worker, job, identity, work, *t) for t in tasks]
            for done, future in enumerate(as_completed(futures), 1):
                errors += filter(None, [future.exception()])
                progress(f"{name} on workers", done, len(tasks))
        except RuntimeError as error:  # a pool that has lost a process takes no more
            errors.append(error)
        if errors:
            progress(
                f"A worker failed, so its work is done here: {describe_error(errors[0])}", 0, 1
            )

    users = {model: number for number, method in enumerate(methods) for model in method.seeds}
    if trained := [(n, model.number) for model, n in users.items() if model.trained]:
        import torch

        stage("Fitting", _fit, [(*each, torch.get_num_threads()) for each in trained])
    pipeline.fit(methods)
    missing = pipeline.missing(methods)
    numbered = [(methods.index(method), model.number) for method, model in missing]
    tasks = [
        (numbered, images.name, number)
        for images in pipeline.wanted(missing)
        for number in range(len(images.rounds))
    ]
    stage("Extracting", _extract, tasks)
    # The streamed methods of one extractor stay together, since they share a forward pass.
    together: dict[object, list[int]] = {}
    for number in dict(numbered):
        method = methods[number]
        shared = method.seeds[0] if pipeline.is_streamed(method) else method
        together.setdefault(shared, []).append(number)
    stage("Scoring", _score, [(numbers,) for numbers in together.values()])


def _with_shared_plugins(job: Job) -> Job:
    """Copy the plug-in files, and the neighbours that they import, into the shared cache folder."""
    copies = []
    for plugin in job.choice.plugins:
        files = sources.neighbours(plugin)
        folder = job.cache / "plugins" / digest({str(k): v for k, v in files.items()})[:16]
        for name, content in files.items():
            write_atomically(folder / name, content)
        copies.append(folder / plugin.resolve().name)
    return replace(job, choice=replace(job.choice, plugins=copies))


def _fit(plan: Plan, pipeline: Pipeline, method: int, seed: int, threads: int) -> None:
    """Train on as many threads as a serial run uses, or the network would come out differently."""
    import torch

    usual = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        pipeline.fit([plan.runnable[method]], seed)
    finally:
        torch.set_num_threads(usual)


def _extract(
    plan: Plan, pipeline: Pipeline, numbered: Sequence[tuple[int, int]], name: str, number: int
) -> None:
    pairs = [(plan.runnable[m], plan.runnable[m].seeds[seed]) for m, seed in numbered]
    pipeline.fit([method for method, _ in pairs])
    for images, wanted in pipeline.wanted(pairs).items():
        if images.name == name:
            pipeline.extraction.run(images, wanted, slice(number, number + 1))


def _score(plan: Plan, pipeline: Pipeline, methods: Sequence[int]) -> None:
    context = pipeline.context
    for method, scored in pipeline.run([plan.runnable[number] for number in methods]).items():
        figures = MetricCalculator(plan.info, context.seed, context.cache)
        figures.of(plan.arrays(method, scored, pipeline), plan.monitors)


class _Worker:
    """A process's plan, which is kept from task to task since making it reads every image."""

    def __init__(self) -> None:
        self.lock, self.stack = threading.Lock(), ExitStack()
        self.ready: dict[str, tuple[Plan, Pipeline]] = {}

    def open(self, job: Job) -> tuple[Plan, Pipeline]:
        if job.folder.is_dir():  # relative paths mean what they meant to the user
            os.chdir(job.folder)
        if job.id not in self.ready:
            self.stack.close()
            self.ready.clear()
            os.environ["OODOMETER_DATA"] = job.usual_data
            os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # training workers may share cores
            for plugin in job.choice.plugins:
                self.stack.callback(_forget, plugin, sys.path[:])
                sys.path.insert(0, str(plugin.parent))  # its neighbours before any namesakes
                catalogue.load_file(plugin)
            settings = job.seed, job.device, job.batch_size
            context, spool = self.stack.enter_context(
                workspace(job.file, job.cache, None, *settings)
            )
            plan = make_plan(job.file, job.choice, job.data, context, spool)
            self.ready[job.id] = plan, plan.pipeline(context, spool)
        return self.ready[job.id]


def _forget(plugin: Path, search_path: list[str]) -> None:
    """Unload a plug-in and its neighbours, since the next run may bring another version."""
    catalogue.unload_file(plugin.resolve())
    sys.path[:] = search_path
    folder = str(plugin.resolve().parent)
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(folder):
            del sys.modules[name]


_worker = _Worker()


def _on_worker(job: Job, identity: str, work: Callable[..., None], *arguments: Any) -> None:
    if job.sign and not job.sign.exists():
        raise InputError(f"it doesn't share the cache {job.cache}; give --cache a shared folder")
    with _worker.lock:
        with threadpool_limits(job.blas_threads):
            plan, pipeline = _worker.open(job)
        if pipeline.identity(plan.runnable) != identity:
            raise InputError("it has other data, code, libraries or device than this process")
        with threadpool_limits(job.blas_threads if work is _fit else None):
            work(plan, pipeline, *arguments)
