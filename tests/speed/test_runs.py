import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from pytorch_ood import detector
from pytorch_ood.benchmark import Benchmark
from pytorch_ood.utils import extract_features
from torch.utils.data import DataLoader, Dataset

import oodometer
from oodometer.baselines.networks import backbone

# By side: train images. The test split has half as many, calibration and each source a quarter.
TRAIN = {28: 8000, 64: 3000, 224: 300}
SCORERS = {
    "msp": "MaxSoftmax",
    "max-logit": "MaxLogit",
    "energy": "EnergyBased",
    "entropy": "Entropy",
    "knn:k=50": "KNN",
    "nnguide": "NNGuide",
    "vim:dimensions=128": "ViM",
    "fdbd": "fDBD",
}
SOURCES = ("near", "far")
SUITE = f"""
scorers = {list(SCORERS)}
monitors = []
near_duplicates = false  # The peer has no such search, and both must score the same images.
limits = {{ test = 0, calibration = 0, source = 0 }}
id.dataset = "own"
datasets.own = {{ type = "npz", path = "own.npz" }}
""" + "".join(
    f'datasets.{n} = {{ type = "npz", path = "{n}.npz" }}\nsources.{n}.dataset = "{n}"\n'
    for n in SOURCES
)


def write_suite(folder, data, side, count=None):
    """Real CT slices, enlarged. `near` holds other organs, and `far` fundus photographs."""
    organs, count = np.load(data / "medmnist/organamnist.npz"), count or TRAIN[side]
    fundus = np.load(data / "medmnist/retinamnist.npz")["train_images"][..., 0]
    slices, is_own = organs["train_images"], organs["train_labels"][:, 0] >= 3

    def enlarged(images):
        tensor = torch.tensor(images[:, None], dtype=torch.float32)
        return torch.nn.functional.interpolate(tensor, side, mode="bilinear")[:, 0].byte().numpy()

    ends = [count, count * 3 // 2]
    own = np.split(enlarged(slices[is_own][: count * 7 // 4]), ends)
    np.savez(folder / "own.npz", train_images=own[0], test_images=own[1], val_images=own[2])
    for name, images in zip(SOURCES, (slices[~is_own], fundus), strict=True):
        np.savez(folder / f"{name}.npz", test_images=enlarged(images[: count // 4]))
    (folder / "suite.toml").write_text(SUITE)
    return folder / "suite.toml"


class Pictures(Dataset):
    def __init__(self, images, labels):
        self.images, self.labels = torch.from_numpy(images), torch.from_numpy(labels)

    def __len__(self):
        return len(self.images)

    def __getitems__(self, indices):
        mean, sd = (
            torch.tensor(each)[:, None, None]
            for each in (timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
        )
        return (self.images[indices, None] / 255 - mean) / sd, self.labels[indices]


class Peer(Benchmark):
    ood_names = SOURCES

    def __init__(self, folder):
        self.arrays = {name: dict(np.load(folder / f"{name}.npz")) for name in ("own", *SOURCES)}

    def train_set(self):
        images = self.arrays["own"]["train_images"]
        return Pictures(images, np.zeros(len(images), int))

    def test_sets(self, known=True, unknown=True):
        own = self.arrays["own"]["test_images"]
        others = [self.arrays[name]["test_images"] for name in SOURCES]
        return [Pictures(np.r_[own, x], np.repeat([0, -1], [len(own), len(x)])) for x in others]

    def run(self, device="cpu", **weights):
        model = timm.create_model("resnet18.a1_in1k", **weights or {"pretrained": True})
        model.eval().requires_grad_(False).to(device)
        encoder = torch.nn.Sequential(*list(model.children())[:-1])
        loading = {"batch_size": 64, "collate_fn": lambda batch: batch}
        train = extract_features(DataLoader(self.train_set(), **loading), encoder, device)
        of_features = [
            detector.KNN(encoder, k=50),
            detector.NNGuide(encoder, model.fc),
            detector.ViM(encoder, 128, model.fc.weight, model.fc.bias),
            detector.fDBD(encoder, model.fc),
        ]

        def logits(images):  # in float32, confident images would tie at a probability of 1
            return model(images).double()

        detectors = [getattr(detector, name)(logits) for name in list(SCORERS.values())[:4]]
        detectors += [each.fit_features(*train) for each in of_features]
        rows = self.evaluate(detectors, loading, device=device, cache=True)
        return {(row["Detector"], row["Dataset"]): row["AUROC"] for row in rows}


def assert_equal_aurocs(ours, theirs):
    ours = ours[ours["extractor"] != "stats"]  # which is the shortcut probe
    found = {(SCORERS[row.scorer], row.source): row.auroc for row in ours.itertuples()}
    assert found == pytest.approx(theirs, abs=1e-3)


@pytest.fixture
def suite(side, real_data, tmp_path):
    backbone.create("resnet18.a1_in1k", None, None)  # so that no side's time has a download in it
    return write_suite(tmp_path, real_data, side)


@pytest.mark.parametrize("side", TRAIN)
def test_cold_run(suite, versus, tmp_path):
    ours, theirs = versus(
        lambda: oodometer.run(suite, cache=tmp_path / "cache", device="cpu").detection,
        lambda: Peer(tmp_path).run(),
        rounds=1,
    )
    assert_equal_aurocs(ours, theirs)


@pytest.mark.parametrize("side", TRAIN)
def test_cold_run_by_command(suite, versus, tmp_path):
    """Each side is a new process, and pays for its imports."""

    def python(*words):
        command = [sys.executable, *map(str, words)]
        return subprocess.run(command, check=True, capture_output=True).stdout

    options = "--device=cpu", f"--cache={tmp_path / 'cache'}", f"--out={tmp_path / 'out'}"
    _, printed = versus(
        lambda: python("-m", "oodometer", "run", suite, *options),
        lambda: python(__file__, tmp_path),
        rounds=1,
    )
    theirs = {tuple(key): auroc for key, auroc in json.loads(printed)}
    assert_equal_aurocs(oodometer.leaderboard(tmp_path / "out").detection, theirs)


if __name__ == "__main__":
    print(json.dumps(list(Peer(Path(sys.argv[1])).run().items())))
