"""Peak memory for one 170×204×170 volume with 8 classes, 5 members and 20 dropout passes."""

import resource
import tempfile
import time

from oodometer.benchmark.plan import Choice, make_plan
from oodometer.benchmark.suite import read_suite
from oodometer.benchmark.workspace import workspace
from oodometer.scoring.pipeline import Pipeline

SETTINGS = {
    "datasets.phantom": {"train": 1, "calibration": 1, "test": 1},
    "defaults.unet": {"steps": 1, "patch": 32},
}
file, start = read_suite("brain-phantom-1mm", SETTINGS), time.perf_counter()
with tempfile.TemporaryDirectory() as cache, workspace(file, cache, None) as (context, spool):
    plan = make_plan(file, Choice(["unet:dropout=0.1"]), None, context, spool)
    for method in plan.methods:
        method.models = method.models[:1]  # the ensemble still has all five
    pipeline = Pipeline(context, spool, plan.data.train, None, {"id": plan.data.scored["id"]})
    scored = pipeline.run(plan.methods)
print(*(method.label for method in scored), sep="\n")
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
print(f"{peak:.2f} GB at the peak, {time.perf_counter() - start:.0f} s")
