"""PatchCore against anomalib's, on the same weights and the same files of BUSI."""

import itertools
import time

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import oodometer
from oodometer.benchmark.plan import load_data
from oodometer.benchmark.suite import read_suite
from oodometer.benchmark.workspace import workspace
from oodometer.registry import Folders, specs

pytest.importorskip("anomalib", reason="needs anomalib, which is no dependency: pip install it")

from anomalib.data import Folder
from anomalib.engine import Engine
from anomalib.metrics import AUROC, Evaluator
from anomalib.models import Patchcore
from lightning import seed_everything

pytestmark = pytest.mark.filterwarnings("ignore")  # Lightning's advice on workers and loggers
MODEL, SIDE, LESIONS = "resnet18.a1_in1k", 224, 30
SUITE = f"""
extractors = ["timm:model={MODEL}"]
monitors = []
near_duplicates = false
preprocess = {{ size = {SIDE}, channels = 3 }}
datasets.own = {{ type = "manifest", path = "manifest.csv" }}
id.dataset = "own"
sources.lesion = {{ dataset = "own", split = "lesion" }}
"""


def write_files(folder, train):
    """Some of `ultrasound-lesion`'s images at their own size, in a folder for each split."""
    file = read_suite("ultrasound-lesion")
    with workspace(file, None, None) as (context, spool):
        data, _ = load_data(file, None, context, spool)
    folders = Folders((folder,), context.cache.folder / "downloads")
    busi = specs.parse("dataset", "collection:name=busi,anomaly_masks=true")
    records = {each.id: each for each in busi.create().splits(folders)["all"]}
    sets = {name: images.items for name, images in data.scored.items()}
    splits = {
        "train": data.train.items[:train],
        "val": sets["calibration"],
        "test": sets["id"],
        "lesion": [*sets["benign"][:LESIONS], *sets["malignant"][:LESIONS]],
    }
    rows = []
    for name in [*splits, "masks"]:
        (folder / name).mkdir()
    for split, items in splits.items():
        for number, item in enumerate(items):
            sample, row = records[item.id].load(), {"path": f"{split}/{number:03}.png"}
            pixels = np.rint(np.moveaxis(sample.image, 0, -1) * 255).astype(np.uint8).squeeze()
            Image.fromarray(pixels).convert("RGB").save(folder / row["path"], compress_level=1)
            if split == "lesion":
                row["anomaly_mask"] = f"masks/{number:03}.png"
                mask = Image.fromarray(sample.anomaly_mask.astype(np.uint8) * 255)
                mask.save(folder / row["anomaly_mask"])
            rows.append(row | {"split": split})
    pd.DataFrame(rows).to_csv(folder / "manifest.csv", index=False)
    (folder / "suite.toml").write_text(SUITE)
    return {split: len(items) for split, items in splits.items()}


def with_anomalib(folder, coreset=0.1):
    """Only what the two figures need: no validation pass, thresholds, pictures or workers."""
    seed_everything(0)  # its coreset draws from NumPy's global generator too
    images = Folder(
        "busi",
        root=folder,
        normal_dir="train",
        normal_test_dir="test",
        abnormal_dir="lesion",
        mask_dir="masks",
        val_split_mode="none",
        num_workers=0,
    )
    metrics = [
        AUROC(fields=["pred_score", "gt_label"], prefix="image_"),
        AUROC(fields=["anomaly_map", "gt_mask"], prefix="pixel_"),
    ]
    model = Patchcore(
        MODEL,
        coreset_sampling_ratio=coreset,
        pre_processor=Patchcore.configure_pre_processor((SIDE, SIDE)),
        post_processor=False,
        evaluator=Evaluator(test_metrics=metrics),
        visualizer=False,
    )
    engine = Engine(default_root_dir=folder / "anomalib", accelerator="cpu", limit_val_batches=0)
    engine.fit(model, datamodule=images)
    (found,) = engine.test(model, datamodule=images, verbose=False)
    return found["image_AUROC"], found["pixel_AUROC"]


def with_oodometer(folder, cache, coreset=0.1):
    options = {"scorers": [f"patchcore:coreset={coreset}"], "device": "cpu", "raise_errors": True}
    results = oodometer.run(folder / "suite.toml", cache=cache, **options)
    ours = "scorer.str.startswith('patchcore') and source == 'lesion'"
    image, pixel = (table.query(ours) for table in (results.detection, results.localisation))
    return image["auroc"].item(), pixel["pixel_auroc"].item()


@pytest.fixture(autouse=True)
def busi(mirror):
    if not mirror:
        pytest.skip("needs BUSI: set OODOMETER_MIRROR")


def test_patchcore_agrees_when_both_keep_every_patch(note, tmp_path):
    write_files(tmp_path, 8)
    ours, theirs = with_oodometer(tmp_path, tmp_path / "cache", 1.0), with_anomalib(tmp_path, 1.0)
    note(f"image and pixel AUROC: {np.round(ours, 4)} against {np.round(theirs, 4)}")
    assert ours == pytest.approx(theirs, abs=0.005)


@pytest.mark.parametrize("train", [40, None], ids=["40", "all"])
def test_patchcore_from_files_to_metrics(train, versus, note, tmp_path):
    note(f"images: {write_files(tmp_path, train)}")
    caches, seconds = (tmp_path / f"cache-{n}" for n in itertools.count()), {}

    def timed(side, *arguments):
        began = time.process_time()
        found = side(*arguments)
        seconds[side] = time.process_time() - began
        return found

    ours, theirs = versus(
        lambda: timed(with_oodometer, tmp_path, next(caches)),
        lambda: timed(with_anomalib, tmp_path),
        rounds=1,
    )
    own, other = seconds[with_oodometer], seconds[with_anomalib]
    note(f"{own:8.3f} s against {other:8.3f} s: {other / own:6.2f}x in CPU time")
    note(f"image and pixel AUROC: {np.round(ours, 4)} against {np.round(theirs, 4)}")
    # Each side draws its own coreset, which moves its image AUROC by about 0.015.
    assert ours[0] == pytest.approx(theirs[0], abs=0.03)
    assert ours[1] == pytest.approx(theirs[1], abs=0.01)
