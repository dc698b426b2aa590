"""Scorers of gradients, and the examples of a user's own models."""

import runpy
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_model, save_model

import oodometer
from oodometer import Batch, Detector, Sample, Training
from oodometer.registry import specs

EXAMPLES = Path(__file__).parents[2] / "examples/own-models"
PICTURES = np.random.default_rng(0).random((6, 1, 28, 28), np.float32)


def loaded(text):
    extractor = specs.parse("extractor", text).create()
    extractor.prepare()
    samples = [Sample(each, (1.0, 1.0), label=n % 2) for n, each in enumerate(PICTURES)]
    extractor.load(extractor.fit(Training(samples)), "cpu")
    return extractor


def evidence_of(extractor, images=PICTURES):
    return replace(extractor.extract(Batch(images, (1.0, 1.0), range(len(images)))), images=images)


@pytest.fixture
def transformer(tmp_path):
    torch.manual_seed(0)
    source, weights = EXAMPLES / "timm_classifier.py", tmp_path / "a+b.safetensors"
    model = runpy.run_path(str(source))["build"]().eval()
    torch.nn.init.normal_(model.head.weight)
    save_model(model, str(weights))
    return model, evidence_of(loaded(f"network:source={source},weights={weights},task=classify"))


@pytest.mark.parametrize(("temperature", "epsilon"), [(1000, 0.0014), (2, 0.02)])
def test_odin_agrees_with_pytorch_ood(transformer, temperature, epsilon):
    detector = pytest.importorskip("pytorch_ood.detector")
    model, evidence = transformer
    theirs = detector.ODIN(model.double(), eps=epsilon, temperature=temperature)
    expected = 1 + theirs(torch.tensor(PICTURES).double()).numpy()
    ours = specs.parse("scorer", f"odin:temperature={temperature},epsilon={epsilon}").create()
    assert ours.reduce(evidence) == pytest.approx(expected, abs=1e-3 * expected.std())


@pytest.mark.parametrize("temperature", [1, 5])
def test_gradnorm_agrees_with_pytorch_ood(transformer, temperature):
    detector = pytest.importorskip("pytorch_ood.detector")
    model, evidence = transformer
    theirs = detector.GradNorm(model, lambda name: name == "head.weight", temperature=temperature)
    ours = specs.parse("scorer", f"gradnorm:temperature={temperature}").create()
    expected = theirs(torch.tensor(PICTURES)).numpy()
    assert ours.score(evidence.for_head()) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    "text",
    [
        "cnn:steps=2,size=16",
        "finetuned:model=test_resnet,pretrained=false,steps=1,batch=4",
        "timm:model=test_resnet,weights={},size=32",
        "linear-probe:model=test_resnet,weights={},size=32",
    ],
)
def test_a_classifiers_gradient_is_the_slope_of_its_logits(text, tmp_path):
    import timm

    torch.manual_seed(0)
    save_model(timm.create_model("test_resnet"), str(weights := tmp_path / "w.safetensors"))
    extractor = loaded(text.format(weights))
    evidence = evidence_of(extractor)
    assert "gradients" in extractor.provides
    assert evidence.gradients.logits_at(PICTURES) == pytest.approx(evidence.logits, abs=1e-3)
    first_logit = np.zeros_like(evidence.logits)
    first_logit[:, 0] = 1
    gradient = evidence.gradients.of_images(first_logit)
    step = 0.002 * np.sign(gradient)
    above, below = (evidence_of(extractor, PICTURES + sign * step).logits for sign in (1, -1))
    assert (above - below)[:, 0] / 2 == pytest.approx((gradient * step).sum((1, 2, 3)), rel=0.1)


def train_example(model, images, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["train.py", model, images, "--steps", "2"])
    runpy.run_path("train.py")


@pytest.fixture
def examples(tmp_path, monkeypatch):
    """A copy of the examples, in which each suite extends a tiny one."""
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    for suite in EXAMPLES.glob("*.toml"):
        _, _, rest = suite.read_text().partition("\n")
        (tmp_path / suite.name).write_text(f'extends = "tiny.toml"\n{rest}')
    monkeypatch.chdir(tmp_path)


def test_the_timm_example_runs_as_an_ensemble_and_as_a_detector(project, examples, monkeypatch):
    project.edit("monitors = []", "monitors = []\npreprocess.size = 28")
    oodometer.export(project.suite, "organs")
    train_example("timm_classifier.py", "organs", monkeypatch)
    rows = oodometer.run("classifier.toml").boards[0].everyone
    results = {row.result.record.scorer.name: row.result for row in rows}
    assert {each.record.status for each in results.values()} == {"ok"}
    assert results.keys() > {"odin", "gradnorm", "react", "vim", "deep-ensemble"}

    # Each checkpoint gives its own row of scores.
    images = torch.tensor(np.load(next(Path("organs").glob("*-id.npy"))))
    model = runpy.run_path("timm_classifier.py")["build"]().eval().requires_grad_(False)
    assert len(results["msp"].pool("id").scores) == 3
    for member, scores in enumerate(results["msp"].pool("id").scores):
        load_model(model, f"timm_classifier-{member}.safetensors")
        assert scores == pytest.approx(1 - model(images).softmax(1).amax(1).numpy(), abs=1e-5)

    weights = "+".join(f"timm_classifier-{member}.safetensors" for member in range(3))
    network = f"network:source=timm_classifier.py,task=classify,weights={weights}"
    pictures = np.load(next(Path("organs").glob("*-train.npy")))
    quick_limit = {"monitor": "shewhart", "adjusted": False, "per_day": 5, "arl0": 20}
    for scorer in ("deep-ensemble", "react"):
        detector = Detector.fit(pictures, extractor=network, scorer=scorer, **quick_limit)
        detector.save("saved.oodometer")
        stored = Detector.load("saved.oodometer", sources=["timm_classifier.py"])
        assert stored.score(pictures).score.tolist() == detector.score(pictures).score.tolist()


def test_the_monai_example_runs(tmp_path, examples, monkeypatch):
    (tmp_path / "tiny.toml").write_text(
        'monitors = []\ncorruptions = ["noise"]\nresamples = 100\nid.dataset = "brains"\n'
        "preprocess = { spacing = 12.0, shape = [12, 16, 12] }\n"
        '[datasets.brains]\ntype = "phantom"\nspacing = 6.0\ntrain = 12\ncalibration = 4\ntest = 4'
    )
    oodometer.export(tmp_path / "tiny.toml", "volumes")
    train_example("monai_segmenter.py", "volumes", monkeypatch)
    results = oodometer.run(
        "segmenter.toml", scorers=["mc-dropout:passes=2", "deep-ensemble", "odin"]
    )
    records = [row.result.record for row in results.boards[0].everyone]
    assert [record.status for record in records] == ["ok"] * 4
    assert sum(bool(record.dice) for record in records) == 3
