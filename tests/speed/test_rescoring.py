"""One more scorer on the bundled `cxr-sample`, with its drift board, against the cold run."""

import subprocess
import sys
import time

import oodometer
from oodometer.benchmark.selection import Selector
from oodometer.benchmark.suite import read_suite
from oodometer.registry import Folders

SUITE, ADDED, ROUNDS = "cxr-sample", "mahalanobis++", 2


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def download(folder):
    """Fetch the images beforehand, so that the cold run's time has no download in it."""
    selector = Selector(read_suite(SUITE).suite, Folders((folder,), folder))
    sets = selector.in_distribution(), *selector.sources()
    selector.fetch(selection for each in sets for selection in each.values())


def figures(folder):
    records = (each.record for each in oodometer.leaderboard(folder).boards[0].results)
    return {r.method: (r.detection, r.drift) for r in records if r.scorer.label == ADDED}


def test_adding_a_scorer(note, real_data, tmp_path):
    cache = tmp_path / "cache"
    settings = {"cache": cache, "data": real_data, "device": "cpu"}

    def command(out, *more, check=""):
        words = ["run", SUITE, f"--out={tmp_path / out}", *more]
        words += [f"--{key}={value}" for key, value in settings.items()]
        code = f"import sys; from oodometer.cli.main import main; assert not main(); {check}"
        subprocess.run([sys.executable, "-c", code, *words], check=True, capture_output=True)

    def by_command():  # which must make no forward pass
        command("command", f"--scorer={ADDED}", check="assert 'torch' not in sys.modules")

    def from_python():
        oodometer.run(SUITE, scorers=[ADDED], out=tmp_path / "python", **settings)

    download(cache / "downloads")
    cold = timed(lambda: command("cold"))
    after_cold = set(cache.glob("*/*.safetensors"))
    for add in (by_command, from_python):
        rounds = []
        for _ in range(ROUNDS):
            rounds.append(timed(add))
            for entry in set(cache.glob("*/*.safetensors")) - after_cold:
                entry.unlink()
        best, way = min(rounds), add.__name__.replace("_", " ")
        note(f"{best:8.3f} s against {cold:8.3f} s: {cold / best:6.2f}x {way}")

    found = figures(tmp_path / "command")
    assert [len(drift) for _, drift in found.values()] == [6, 6]
    assert found == figures(tmp_path / "python")
    assert not oodometer.verify(tmp_path / "command").failures
