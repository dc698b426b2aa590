import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from safetensors.numpy import load_file

import oodometer
from oodometer import InputError
from oodometer.benchmark.workers import executor
from oodometer.registry import sources

PLUGIN = """
    import os
    from helper import GAIN

    def log(stage):
        with open("{log}", "a") as file:
            file.write(f"{{stage}} {{os.getpid()}} {{__file__}}\\n")

    @extractor("rows")
    class Rows(Extractor):
        def fit(self, training):
            log("fit")
            return dict(weights=np.random.default_rng(training.seed).random(12))
        def load(self, state, device):
            self.weights = state["weights"]
        def extract(self, batch):
            if Path("{log}.kill").exists() and os.getpid() != {parent}:
                Path("{log}.kill").unlink()
                os.kill(os.getpid(), 9)
            log("extract")
            return Evidence(features=dict(x=batch.images[:, 0] @ self.weights * GAIN))
"""
OPTIONS = {"extractors": ["rows"], "monitors": ["shewhart"], "overrides": {"seeds": 2}}


@pytest.fixture
def work(project, monkeypatch):
    """Runs the suite, and says who did which stage."""
    log, count = project.folder / "log", iter(range(9))
    (project.folder / "helper.py").write_text("GAIN = 3")
    monkeypatch.delitem(sys.modules, "helper", raising=False)
    plugin = project.plugin(PLUGIN.format(log=log, parent=os.getpid()))
    project.edit("resamples = 200", "resamples = 200\ndrift = { arl0 = 20, streams = 1000 }")

    def run(kill=False, **options):
        log.write_text("")
        if kill:
            Path(f"{log}.kill").touch()
        cache = project.folder / f"cache{next(count)}"
        results = project.run(plugins=[plugin], cache=cache, **OPTIONS | options)
        assert not Path(f"{log}.kill").exists()
        tables = results.scores, results.detection, results.drift
        return [each.to_csv() for each in tables], list(
            map(str.split, log.read_text().splitlines())
        )

    yield run
    sys.modules.pop("helper", None)


def done_by_workers(log):
    """From copies in the cache, so that a worker needs no sight of the user's files."""
    return {stage for stage, _, _ in log} == {"fit", "extract"} and all(
        int(process) != os.getpid() and "/plugins/" in Path(file).as_posix()
        for _, process, file in log
    )


def test_local_processes_give_the_serial_results_even_if_one_is_killed(work):
    expected, _ = work()
    found, log = work(jobs=2)
    assert (found, done_by_workers(log)) == (expected, True)
    assert work(jobs=2, kill=True)[0] == expected


def test_dask_workers_give_the_serial_results_even_if_one_is_killed(work, project):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    options["n_workers"] = 2
    # Dask's profiler samples every frame of a worker's imports, which takes most of the time.
    unprofiled = pytest.importorskip("dask").config.set({"distributed.worker.profile.enabled": 0})
    with mock.patch.dict(os.environ), unprofiled, distributed.LocalCluster(**options) as cluster:
        expected, _ = work()
        found, log = work(scheduler=cluster.scheduler_address, kill=True)
        assert (found, done_by_workers(log)) == (expected, True)

        # The same workers serve a later run, from a new process with an edited neighbour.
        (project.folder / "helper.py").write_text("GAIN = [*range(12)]")
        del sys.modules["helper"], sources._first_seen[project.folder / "helper.py"]
        expected, _ = work()
        found, log = work(scheduler=cluster.scheduler_address)
        assert (found, done_by_workers(log)) == (expected, True)


def test_a_network_trains_on_a_worker_as_it_does_here(tmp_path, monkeypatch):
    with suppress(ImportError):  # faiss brings a second BLAS, with its own thread count
        import faiss  # noqa: F401
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # as starting a cluster does, too late to count
    overrides = {"datasets.phantom": {"train": 3, "calibration": 2, "test": 2}, "seeds": 1}
    overrides |= {"defaults.unet": {"steps": 10}, "corruptions": "truncation", "far": []}
    options = {"scorers": ["msp"], "monitors": [], "overrides": overrides | {"drift.sources": []}}
    for jobs in (1, 2):
        oodometer.run("quick", jobs=jobs, cache=tmp_path / str(jobs), **options)
    entries = [[load_file(path) for path in tmp_path.glob(f"{n}/*/*.safetensors")] for n in "12"]
    (serial,), (shared,) = ([each for each in some if "layout" in each] for some in entries)
    assert all(np.array_equal(serial[name], shared[name]) for name in serial)


def test_two_runs_share_one_cache_while_it_is_pruned(project):
    command = [sys.executable, "-m", "oodometer", "run", project.suite, "--out"]
    outs = [project.folder / name for name in "ab"]
    running = [subprocess.Popen([*command, out], stdout=subprocess.DEVNULL) for out in outs]
    while not oodometer.cache(max_size=0).removed and running[0].poll() is None:
        pass
    assert [each.wait() for each in running] == [0, 0]
    expected = project.run(cache=project.folder / "own").ranking
    assert all(oodometer.leaderboard(out).ranking.equals(expected) for out in outs)


def test_bad_choices_of_workers(project):
    with pytest.raises(InputError, match="either --jobs"):
        project.run(jobs=0)
    pytest.importorskip("distributed")
    with pytest.raises(InputError, match="scheduler nonsense://"):
        project.run(scheduler="nonsense://127.0.0.1")


def test_a_worker_that_keeps_a_large_network_is_not_restarted():
    def load(size):
        sys.kept = np.ones(size)
        time.sleep(0.6)  # loky looks at a worker's memory once a second
        return os.getpid()

    with executor(2, None) as pool:
        workers = set(pool.map(load, [0, 0] + [50_000_000] * 8))
    assert len(workers) <= 2
