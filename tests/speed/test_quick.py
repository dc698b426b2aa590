"""`run quick` from an empty cache, against Oodometer 0.1 with the same sources and scorers."""

import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest

import oodometer

# For a trial at a small size, such as {"defaults.unet.steps": 5}.
OVERRIDES = json.loads(os.environ.get("QUICK_OVERRIDES", "{}"))
SETS = [
    word for key, value in OVERRIDES.items() for word in ("--set", f"{key}={json.dumps(value)}")
]
COMMAND = ["-m", "oodometer", "run", "quick", "--out", "out", *SETS]
PROGRAM = ["-c", f"import oodometer; oodometer.run('quick', out='out', overrides={OVERRIDES})"]
# Torch 2.16 lacks this decorator, without which 0.1 can't import MONAI.
REVIVED = """
import runpy, torch
vars(torch.jit).setdefault("interface", lambda cls: cls)
runpy.run_module("oodometer", run_name="__main__")
"""


def run(arguments, folder, **settings):
    """A new process, so that both sides pay for their imports."""
    settings = os.environ | {"OODOMETER_CACHE": str(folder / "cache"), **settings}
    subprocess.run([sys.executable, *arguments], cwd=folder, env=settings, check=True)


def figures(folder):
    """The AUROC by scorer and source, and the Dice on normal images."""
    results = oodometer.leaderboard(folder / "out")
    assert not results.failures
    rows = results.detection.query("extractor.str.startswith('unet')")
    rows = rows.assign(scorer=rows["scorer"].str.replace(r"-v1$|:.*", "", regex=True))
    dice = [each.arrays["dice/id"].mean() for each in results.results if "dice/id" in each.arrays]
    return rows.set_index(["scorer", "source"])["auroc"].sort_index(), np.median(dice)


@pytest.fixture(scope="module")
def earlier(released, tmp_path_factory):
    folder, start = tmp_path_factory.mktemp("earlier"), time.perf_counter()
    run(["-c", REVIVED, *COMMAND[2:]], folder, PYTHONPATH=str(released / "src"))
    return time.perf_counter() - start, *figures(folder)


@pytest.mark.parametrize("arguments", [COMMAND, PROGRAM], ids=["command", "python"])
def test_quick(arguments, earlier, benchmark, note, tmp_path):
    benchmark.pedantic(run, (arguments, tmp_path))
    (seconds, their_aurocs, their_dice), own = earlier, benchmark.stats["min"]
    aurocs, dice = figures(tmp_path)
    note(f"{own:8.3f} s against {seconds:8.3f} s: {seconds / own:6.2f}x")
    note(f"Dice {dice:.3f} against {their_dice:.3f}")
    assert aurocs.index.equals(their_aurocs.index)

    # Training magnifies rounding and draws other dropout masks, so the networks are not the same.
    # The scorer `oodometer` has itself changed since.
    change = (aurocs - their_aurocs).groupby("scorer").mean()
    note(f"mean AUROCs changed by {change.round(3).to_dict()}")
    if not OVERRIDES:
        assert dice == pytest.approx(their_dice, abs=0.05)
        assert change.drop("oodometer").abs().max() < 0.05
