"""Estimates the time of `verify` on all reference results, for this tree and for Oodometer 0.1.

Each tree verifies a sample of its own results, in a process of its own. Results are grouped by
their number of drift cells, which decides their cost, and each group is weighted by its size.
"""

import json
import math
import os
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

CELLS_PER_GROUP, RESULTS_WITHOUT_CELLS = 6, 16


def samples(folder):
    """Each group's size with an evenly spaced sample of it, from the cheapest group up."""
    groups = defaultdict(list)
    for path in sorted(folder.glob("*/*.result.json")):
        groups[len(json.loads(path.read_bytes()).get("drift", []))].append(str(path))
    for cells, paths in sorted(groups.items()):
        count = math.ceil(CELLS_PER_GROUP / cells) if cells else RESULTS_WITHOUT_CELLS
        count = min(count, len(paths))
        yield len(paths), [paths[int((n + 0.5) * len(paths) / count)] for n in range(count)]


def seconds(work, *arguments):
    """Wall time and CPU time."""
    start = time.perf_counter(), time.process_time()
    work(*arguments)
    return np.subtract((time.perf_counter(), time.process_time()), start)


def by_command(paths):
    from oodometer.cli.main import main

    assert main(["verify", *paths]) == 0


def from_python(paths):
    import oodometer

    assert not oodometer.verify(*paths).failures


def estimate(folder):
    """The number of results, and the seconds that one takes. Imports are counted once."""
    groups = list(samples(folder))
    first = seconds(by_command, groups[0][1])
    times = [seconds(from_python, paths) for _, paths in groups]
    total = first - times[0]
    total += sum(
        each * size / len(paths) for each, (size, paths) in zip(times, groups, strict=True)
    )
    results = sum(size for size, _ in groups)
    return [results, *(total / results).tolist()]


def measured(tree):
    environment = os.environ | {"PYTHONPATH": str(tree / "src")}
    command = [sys.executable, __file__, tree / "results"]
    done = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE)
    return json.loads(done.stdout.splitlines()[-1])


def test_verify_per_result(released, note):
    count, *ours = measured(Path(__file__).parents[2])
    released_count, *theirs = measured(released)
    note(f"{count} results against {released_count}")
    for kind, own, other in zip(("wall", "CPU"), ours, theirs, strict=True):
        note(f"{own:8.3f} s against {other:8.3f} s: {other / own:6.2f}x in {kind} time")


if __name__ == "__main__":
    print(json.dumps(estimate(Path(sys.argv[1]))))
