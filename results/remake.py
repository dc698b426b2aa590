"""Remakes the reference results, and all that is made from them: pins, packed figures and docs."""

import argparse
import shutil
import subprocess
import sys
import tempfile
import tomllib
from functools import partial
from operator import call
from pathlib import Path

import tomli_w

import oodometer
from oodometer.benchmark.submitting.verification import PINS, layout_digest
from oodometer.benchmark.suite import overall_suites, read_suite
from oodometer.benchmark.workers import executor
from oodometer.results.reference import write_reference

ROOT = Path(__file__).resolve().parents[1]
RESULTS = ROOT / "results"

# The lists are kept short enough for this folder to stay under 30 MB.
OURS = ["oodometer", "oodometer-v1"]
ON_EVERY_BACKBONE = [*OURS, "cosine", "mahalanobis", "knn", "multi-mahalanobis"]
RIVALS = ["mahalanobis++", "gram"]
RIVALS += ["pytorch-ood:detector=KNN", "pytorch-ood:detector=MultiMahalanobis"]
CLASSICAL = ["residual", "isolation-forest", "lof", "one-class-svm", "gmm"]

OVERALL = {
    "timm": [*ON_EVERY_BACKBONE, *RIVALS, *CLASSICAL, "patchcore"],
    "resnet50": ON_EVERY_BACKBONE,
    "dinov2": ON_EVERY_BACKBONE,
    # Scorers of logits get classifiers of the suite's own labels, and never ImageNet's.
    "linear-probe": ["msp", "energy", "knn", "react", "vim", "fdbd", "relative-mahalanobis"],
    "cnn": ["oodometer", "msp", "odin", "gradnorm", "knn"],
}
PICTURES = {
    "timm": [*ON_EVERY_BACKBONE, *RIVALS],
    "cnn": ["energy", "odin", "react", "vim"],
}
OF_UNET = [*OURS, "knn", "multi-mahalanobis", *RIVALS, *CLASSICAL, "geodesic", "pca-mahalanobis"]
OF_UNET += ["dum", "multi-dum", "patchcore-grid", "msp", "max-logit", "entropy", "energy", "gen"]
OF_UNET += ["mc-dropout", "deep-ensemble", "pairwise-dice"]
OF_UNET += ["mutual-information", "mutual-information:over=members"]
WITHOUT_TRAINING = {
    "ihf": ["mahalanobis", "knn:normalise=false"],
    "slices": [*OURS, "mahalanobis"],
}


def with_first_recipe(name):
    """A suite's own methods and `oodometer-v1`, so that they share their forward passes."""
    suite = read_suite(name).suite
    return {extractor: [*suite.scorers, "oodometer-v1"] for extractor in suite.extractors}


# Each suite's scorers by extractor, beside its own methods. Only its own are on its drift board.
# The slowest suite starts first, and `brain-ms-sample`, which shares its networks, comes last.
FURTHER = {
    "brain-phantom": with_first_recipe("brain-phantom") | WITHOUT_TRAINING,
    **dict.fromkeys(overall_suites(), OVERALL),
    "ultrasound-lesion": {
        "dinov2:final_norm=true": ["anomaly-dino"],
        "autoencoder:steps=300,batch=8": ["reconstruction"],
    },
    "brain-tumour": {"unet": ["padim", "mutual-information:over=members"]},
    "xray-drift": {},
    "quick": with_first_recipe("quick"),
    "cxr-sample": PICTURES,
    "ct-view-sample": PICTURES,
    "organ-ct": PICTURES,
    "zamzmi-ct-sample": {},
    "zamzmi-cxr-sample": {},
    "hippocampus": {"unet": OF_UNET, "ihf:bins=8": ["mahalanobis"]} | WITHOUT_TRAINING,
    "brain-ms-sample": {},
}
# `verify` simulates every stored delay again, so suites that say little about drift store few.
FEWER_MONITORS = {"ultrasound-lesion": [], "brain-tumour": []}
FEWER_MONITORS |= {suite: ["cusum"] for suite in ("ct-view-sample", "organ-ct", "hippocampus")}
# The manual's further studies. Those that write to one page run in turn.
STUDIES = [("replay",), ("studies", "finite_reference"), ("ablation", "default_detector")]


def python(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, cwd=ROOT)


def remake(suite, **settings):
    """Run all of a suite's methods, and then remove the results of its earlier versions."""
    oodometer.tune_process()
    runs = [
        {"extractors": [extractor], "scorers": scorers, "monitors": []}
        for extractor, scorers in FURTHER[suite].items()
    ]
    # The suite's own methods come last, and find their forward passes cached.
    for methods in [*runs, {"monitors": FEWER_MONITORS.get(suite)}]:
        print(suite, *methods.get("extractors", ["(its own methods)"]), file=sys.stderr)
        results = oodometer.run(suite, out=RESULTS, **methods, **settings)
        if results.failures:
            raise RuntimeError(f"{suite}: {results.failures}")
    current = results.boards[0].suite
    for folder in RESULTS.glob(f"{suite}-v[0-9]*"):
        if folder.name != f"{suite}-v{current.version}-{current.fingerprint[:8]}":
            shutil.rmtree(folder)


def side_by_side(tasks, jobs):
    """Share the processes out among the tasks. That is quicker than many threads on one task."""
    with executor(min(jobs, len(tasks)), None) as pool:
        list(pool.map(call, tasks) if pool else map(call, tasks))


def run_studies(names):
    for name in names:
        python(f"docs/scripts/{name}.py")


def draw_severity(device):
    sweep = {"severity": [1, 2, 3, 4, 5], "seeds": 1, "drift.sources": []}
    with tempfile.TemporaryDirectory() as out:
        methods = {"extractors": ["unet"], "scorers": ["msp", "dum"]}
        oodometer.run("hippocampus", out=out, overrides=sweep, device=device, **methods)
        python("-m", "oodometer", "plot", "severity", out, "--out", "docs/img/severity.png")


def write_pins(results):
    """Earlier versions keep their pins, so that results which users made on them still verify."""
    heading, pins = PINS.read_text().splitlines()[0], tomllib.loads(PINS.read_text())
    for board in results.distinct_boards():
        digests = [*pins.get(board.suite.name, []), layout_digest(board.everyone[0].result)]
        pins[board.suite.name] = list(dict.fromkeys(digests))
    PINS.write_text(f"{heading}\n{tomli_w.dumps(dict(sorted(pins.items())))}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help="run only these suites")
    parser.add_argument("--tables-only", action="store_true", help="run no suite")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes to use")
    parser.add_argument("--device", default="cpu", help="where the networks run")
    arguments = parser.parse_args()
    jobs, device, suites = arguments.jobs, arguments.device, arguments.suites or list(FURTHER)
    if not arguments.tables_only:
        settings = {"jobs": max(1, jobs // len(suites)), "device": device}
        side_by_side([partial(remake, suite, **settings) for suite in suites], jobs)
    if not arguments.suites:
        shutil.rmtree(RESULTS / "_runs", ignore_errors=True)
        write_pins(results := oodometer.leaderboard(RESULTS))
        write_reference(results)
        python("docs/scripts/tables.py")
    if not (arguments.suites or arguments.tables_only):
        studies = [partial(run_studies, names) for names in STUDIES]
        side_by_side([*studies, partial(draw_severity, device)], jobs)
