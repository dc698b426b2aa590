"""The bundled suites, cut down through their own settings."""

import hashlib
import os
from pathlib import Path

import nibabel
import numpy as np
import pytest
from PIL import Image

import oodometer
from oodometer.benchmark.suite import read_suite
from oodometer.data.datasets import medmnist
from oodometer.registry import catalogue, specs

MIRROR = os.environ.get("OODOMETER_MIRROR")
VERSION_1 = Path(__file__).parents[2] / "examples" / "version-1-suites"
OVERALL = [name for name in catalogue.entries("suite") if read_suite(name).suite.overall]
PROBE_ONLY = {"extractors": ["stats"], "scorers": ["mahalanobis"], "monitors": []}
SMALL = {"limits": {"train": 200, "calibration": 40, "test": 60, "source": 40, "development": 40}}
TINY_PHANTOM = {
    "datasets.phantom": {"train": 4, "calibration": 2, "test": 2},
    "defaults.unet": {"steps": 5, "width": 4},
    "defaults.mc-dropout.passes": 2,
    "seeds": 2,
}


@pytest.mark.parametrize("name", catalogue.entries("suite"))
def test_every_suite_is_valid(name):
    suite = read_suite(name).suite
    assert suite.name == name
    assert suite.description
    for kind in ("extractor", "scorer", "monitor", "corruption"):
        for text in getattr(suite, f"{kind}s"):
            specs.parse(kind, text, defaults=suite.defaults)
    # Such a monitor, like adwin, takes many times as long to calibrate as any other.
    assert not any(specs.parse("monitor", text).create().search for text in suite.monitors)
    for shift in suite.paper.values():
        assert shift.charted[0] in [
            specs.parse("extractor", x, defaults=suite.defaults).label for x in suite.extractors
        ]
    for table in suite.datasets.values():
        specs.configure("dataset", table.type, table.model_extra)


def test_quick_covers_14_sources_and_the_seven_headline_scorers(cli, tmp_path):
    overrides = TINY_PHANTOM | {"drift.sources": "t1", "drift.streams": 1000, "drift.arl0": 20}
    results = oodometer.run("quick", overrides=overrides, monitors=["cusum"], out=tmp_path / "out")
    assert not results.failures
    assert not results.skips
    table = results.detection.query("extractor == 'unet'")
    assert (table.source.nunique(), table.scorer.nunique(), len(table)) == (14, 7, 98)
    assert table.simulated.all()
    assert table.query("scorer == 'msp'").dice.between(0, 1).all()
    assert len(results.drift) == 8
    for board in ("detection", "drift", "segmentation"):
        lines = cli("leaderboard", "out", "--board", board)[1].splitlines()
        assert "simulated data" in lines[0]
        assert max(map(len, lines)) <= 100


@pytest.mark.parametrize(
    "name", ["organ-ct", *sorted(VERSION_1.glob("*.toml"))], ids=lambda name: Path(name).stem
)
def test_suites_on_files_in_the_data_folder(name, real_data):
    results = oodometer.run(name, data=real_data, overrides=SMALL, **PROBE_ONLY)
    assert not results.failures
    assert results.detection.ranked.all()
    assert results.detection.auroc.between(0.3, 1).all()


def test_the_overall_board_has_enough_real_shifts_and_downloads_them():
    suites = [read_suite(name).suite for name in OVERALL]
    near = [source for suite in suites for source in suite.sources.values()]
    assert len(suites) >= 5
    assert len(near) >= 16
    assert all(source.tier == "near" and source.dataset and source.development for source in near)
    for suite in suites:
        assert all(specs.parse("corruption", name).create().harmless for name in suite.corruptions)
        for table in suite.datasets.values():
            assert specs.configure("dataset", table.type, table.model_extra).create().downloads


@pytest.mark.skipif(not MIRROR, reason="needs the pinned files: set OODOMETER_MIRROR")
@pytest.mark.parametrize(
    "name", [*OVERALL, "ultrasound-lesion", "cxr-sample", "ct-view-sample", "hippocampus"]
)
def test_suites_on_the_pinned_files(name, monkeypatch):
    monkeypatch.setenv("OODOMETER_MIRROR", MIRROR)
    results = oodometer.run(name, overrides=SMALL, **PROBE_ONLY)
    assert not results.failures
    assert results.detection.ranked.all()
    assert set(read_suite(name).suite.sources) <= set(results.detection.source)


def test_real_brains_are_shown_and_not_ranked(real_data):
    overrides = TINY_PHANTOM | {"corruptions": ["noise"]}
    options = {"extractors": ["unet"], "scorers": ["dum"], "monitors": [], "overrides": overrides}
    table = oodometer.run("brain-ms-sample", data=real_data, **options).detection
    assert set(table.source[~table.simulated]) == {"t1", "t1-gd", "tumour", "skull", "site-a"}
    assert table["rank"].isna().all()


@pytest.mark.parametrize("name", ["cxr", "ct-view", "zamzmi-ct"])
def test_the_download_suites_on_stand_ins(name, project, monkeypatch):
    for seed, dataset in enumerate(medmnist.CHECKSUMS):
        project.save(dataset, project.pictures(seed, 100 + seed))
        content = (project.folder / f"{dataset}.npz").read_bytes()
        monkeypatch.setitem(medmnist.CHECKSUMS, dataset, f"md5:{hashlib.md5(content).hexdigest()}")
    results = oodometer.run(name, data=project.folder, **PROBE_ONLY)
    assert set(read_suite(name).suite.sources) <= set(results.detection.source)


def test_the_full_chest_suite_on_stand_ins(tmp_path):
    rng = np.random.default_rng(0)
    classes = ["AbdomenCT", "BreastMRI", "CXR", "ChestCT", "Hand", "HeadCT"]
    adult = [f"nih/images/{number}.png" for number in range(60)]
    others = [
        f"MedNIST/{name}/{number}.jpeg"
        for name in classes
        for number in range(1 + 3 * (name == "CXR"))
    ]
    for name in [*adult, *others, "chest_xray/test/NORMAL/IM-0001-0001.jpeg"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(255, size=(20, 20), dtype=np.uint8)).save(tmp_path / name)
    rows = [f"images/{number}.png,{number},{number % 2}" for number in range(60)]
    (tmp_path / "nih/manifest.csv").write_text("\n".join(["path,patient,label", *rows]))
    table = oodometer.run("zamzmi-cxr", data=tmp_path, **PROBE_ONLY).detection
    assert dict(zip(table.source, table.n_ood, strict=True)) == {"modality": 5, "pediatric": 1}


def test_brain_ms_binds_real_images_and_ignores_orientation_and_data_type(tmp_path):
    records = specs.parse("dataset", "phantom:spacing=6,train=10").create().splits(None)["train"]
    splits = ["train"] * 4 + ["calibration"] * 2 + ["test"] * 2 + ["site-a"] * 2
    found = []
    for dtype, flip in ((np.int16, 1), (np.float32, -1)):
        (folder := tmp_path / dtype.__name__ / "brain-ms").mkdir(parents=True)
        rows = ["path,mask,patient,split"]
        for record, split in zip(records, splits, strict=True):
            sample = record.load()
            image = np.ceil(sample.image[0] / sample.image.max() * 3000)
            for name, array in ((record.id, image), (f"mask-{record.id}", sample.mask)):
                affine = np.diag([6.0 * flip, 6.0 * flip, 6, 1])
                volume = nibabel.Nifti1Image(array[::flip, ::flip].astype(dtype), affine)
                volume.to_filename(folder / f"{name}.nii.gz")
            rows.append(f"{record.id}.nii.gz,mask-{record.id}.nii.gz,{record.id},{split}")
        (folder / "manifest.csv").write_text("\n".join(rows))
        overrides = {
            "preprocess": {"spacing": 6, "shape": [28, 34, 28]},
            "defaults.unet": {"levels": 2, "patch": 16, "steps": 3, "width": 4},
            "corruptions": ["ghost", "t1", "site-a"],
            "drift.sources": [],
            "seeds": 1,
        }
        options = {"extractors": ["unet"], "scorers": ["dum", "msp"], "overrides": overrides}
        found.append(
            oodometer.run("brain-ms", data=folder.parent, cache=folder / "cache", **options)
        )
    simulated = found[0].detection.groupby("source").simulated.all()
    assert dict(simulated) == {"ghost": True, "t1": True, "site-a": False}
    assert found[0].scores.equals(found[1].scores)
