"""Times Oodometer and a peer in turn. These tests check that results are equal, never a time."""

import shutil
import subprocess
import time
from pathlib import Path

import pytest

LINES = []
RELEASE_0_1 = "fdf2279"


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """The files of Oodometer 0.1, from the repository's history."""
    archive = tmp_path_factory.mktemp("released") / "tree.tar"
    command = ["git", "archive", "--output", archive, RELEASE_0_1]
    if subprocess.run(command, cwd=Path(__file__).parents[2], check=False).returncode:
        pytest.skip(f"this checkout lacks the commit {RELEASE_0_1}")
    shutil.unpack_archive(archive, archive.parent)
    return archive.parent


@pytest.fixture
def note(request):
    return lambda text: LINES.append(f"{request.node.name.removeprefix('test_'):<44} {text}")


@pytest.fixture
def versus(benchmark, note):
    """Gives both results. `repeats` says how many times the peer's call stands for."""

    def run(ours, peer, rounds=3, repeats=1):
        seconds, theirs = [], []

        def peers_turn():
            start = time.perf_counter()
            theirs[:] = [peer()]
            seconds.append(time.perf_counter() - start)

        found = benchmark.pedantic(ours, setup=peers_turn, rounds=rounds)
        own, other = benchmark.stats["min"], min(seconds) * repeats
        benchmark.extra_info.update(peer_seconds=other, ratio=other / own)
        note(f"{own:8.3f} s against {other:8.3f} s: {other / own:6.2f}x")
        return found, theirs[0]

    return run


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("side by side, best round of each")
    for line in LINES:
        terminalreporter.line(line)
