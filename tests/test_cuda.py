"""Runs only where there is a GPU."""

import gc
import runpy

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_model
from scipy.spatial.distance import cdist

from oodometer import Batch, Detector, Sample, Training
from oodometer.baselines.neighbours import Neighbours
from oodometer.baselines.networks import training as loop
from oodometer.baselines.networks.dropout import DropoutSampler
from oodometer.baselines.networks.precision import full_precision
from oodometer.registry import specs
from oodometer.results.collection import scores_agree

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
EXTRACTORS = [
    "cnn:steps=20,dropout=0.2",
    "autoencoder:steps=20",
    "finetuned:pretrained=false,steps=20,loss=contrastive",
    "unet:steps=20,patch=16,dropout=0.1,window=16",
]
BACKBONES = {
    "timm": "resnet18.a1_in1k",
    "resnet50": "resnet50.a1_in1k",
    "dinov2": "vit_small_patch14_dinov2.lvd142m",
}
OWN_NETWORK = """
from torch.nn import *

def build():
    block = [Conv2d(1, 32, 3), BatchNorm2d(32), ReLU(), Dropout(0.3), Conv2d(32, 32, 3), ReLU()]
    return Sequential(*block, AdaptiveAvgPool2d(1), Flatten(), Dropout(0.3), Linear(32, 3))
"""


def samples(text):
    shape, rng = (24,) * (3 if text.startswith("unet") else 2), np.random.default_rng(0)
    images = rng.random((8, 1, *shape), dtype=np.float32)
    masks = (images[:, 0] > 0.7).astype(np.uint8)
    return [Sample(images[i], (1.0,) * len(shape), masks[i], label=i % 2) for i in range(8)]


def with_random_weights(name, folder):
    """A backbone that needs no download. Unlike in a new network, no residual branch is shut."""
    torch.manual_seed(0)
    options = {"init_values": 0.3} if name == "dinov2" else {"zero_init_last": False}
    save_model(timm.create_model(BACKBONES[name], **options), str(folder / "w.safetensors"))
    return f"{name}:size=56,weights={folder / 'w.safetensors'}"


def backbone_evidence(text, device):
    (extractor := specs.parse("extractor", text).create()).prepare()
    extractor.load({}, device)
    images = np.random.default_rng(0).random((8, 1, 40, 40), dtype=np.float32)
    evidence = extractor.extract(Batch(images, (1.0, 1.0), range(8), wants_maps=True))
    return [*evidence.features.values(), *evidence.maps.values()]


def largest_error(found, expected):
    """As a share of each array's largest value."""
    pairs = zip(found, expected, strict=True)
    return max(np.abs(new - old).max() / np.abs(old).max() for new, old in pairs)


def assert_same_scores(found, expected):
    assert not found.failures | found.skips | expected.failures
    new, old = (dict(list(each.scores.groupby("name")["score"])) for each in (found, expected))
    assert new.keys() == old.keys()
    assert [name for name in old if not scores_agree(old[name].values, new[name].values)] == []


@pytest.fixture
def tf32():
    """The calling program allows TF32, and must find that setting again afterwards."""
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    yield
    after = torch.get_float32_matmul_precision(), torch.backends.cudnn.allow_tf32
    torch.set_float32_matmul_precision(before)
    assert after == ("high", True)


@pytest.mark.parametrize("text", EXTRACTORS)
def test_the_gpu_gives_the_cpus_evidence(text):
    spec, some, found = specs.parse("extractor", text), samples(text), []
    state = spec.create().fit(Training(some, device="cuda"))
    for device in ("cpu", "cuda"):
        (extractor := spec.create()).load(state, device)
        batch = Batch(np.stack([each.image for each in some]), some[0].spacing, range(8))
        evidence = extractor.extract(batch)
        passes = list(evidence.dropout(2)) if "dropout" in extractor.provides else []
        found.append([*evidence.features.values(), *passes])
    assert largest_error(*found) < 1e-4


@pytest.mark.parametrize("text", EXTRACTORS)
def test_training_on_the_gpu_repeats_and_resumes(text, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    extractor, saved = specs.parse("extractor", text).create(), []
    whole = extractor.fit(Training(samples(text), device="cuda", checkpoint=saved.append))
    for resume in (None, saved[9]):
        again = extractor.fit(Training(samples(text), device="cuda", resume=resume))
        assert all(np.array_equal(whole[name], again[name]) for name in whole)


def test_the_gpu_draws_the_cpus_masks_in_attention(tf32):
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(64, 2, 128, 0.3, batch_first=True).eval()
    tokens, found = torch.randn(2, 9, 64), []
    for device in ("cpu", "cuda"):
        model, inputs = layer.to(device), tokens.to(device)
        with full_precision():
            found.append(DropoutSampler(model, model, inputs[:1]).sample(inputs, [0, 1], 0).cpu())
    assert torch.allclose(*found, atol=2e-5)


@pytest.mark.parametrize("name", BACKBONES)
def test_a_backbone_runs_in_float32_unless_half_precision_is_asked_for(name, tf32, tmp_path):
    text = with_random_weights(name, tmp_path) + (",final_norm=true" if name == "dinov2" else "")
    expected = backbone_evidence(text, "cpu")
    assert largest_error(backbone_evidence(text, "cuda"), expected) < 5e-5
    assert (
        1e-4 < largest_error(backbone_evidence(f"{text},precision=half", "cuda"), expected) < 0.02
    )


@pytest.mark.parametrize(("rows", "k"), [(2, 2), (3000, 1), (3000, 50), (3000, 2500)])
def test_faiss_finds_the_exact_neighbours_on_the_gpu(rows, k):
    if not pytest.importorskip("faiss").get_num_gpus():
        pytest.skip("needs faiss-gpu")
    rng = np.random.default_rng(0)
    reference, queries = 1000 + rng.normal(size=(rows, 300)), 1000 + rng.normal(size=(70, 300))
    expected = np.sort(cdist(queries, reference))[:, :k]
    assert Neighbours(reference, "cuda").distances(queries, k) == pytest.approx(expected, rel=1e-12)


def test_scorers_of_a_backbone_give_the_cpus_scores(project):
    scorers = ["oodometer", "oodometer-v1", "knn", "nnguide", "gram", "dum", "odin", "gradnorm"]
    scorers += ["patchcore", "patchcore-grid", "padim", "anomaly-dino"]
    methods = {"extractors": [with_random_weights("timm", project.folder)], "scorers": scorers}
    assert_same_scores(*(project.run(device=d, out=None, **methods) for d in ("cuda", "cpu")))


def test_a_users_network_gives_the_cpus_scores(project):
    source, weights = project.folder / "net.py", project.folder / "w.safetensors"
    source.write_text(OWN_NETWORK)
    torch.manual_seed(0)
    save_model(runpy.run_path(source)["build"](), str(weights))
    methods = {
        "extractors": [f"network:source={source},weights={weights},layers=5,task=classify"],
        "scorers": ["knn", "mc-dropout", "odin", "react"],
    }
    assert_same_scores(*(project.run(device=d, out=None, **methods) for d in ("cuda", "cpu")))


def test_workers_that_share_the_gpu_give_the_serial_scores(project):
    stages = []
    options = {"extractors": [EXTRACTORS[0]], "scorers": ["knn", "mc-dropout", "deep-ensemble"]}
    options |= {"overrides": {"seeds": 2}, "device": "cuda", "out": None}
    serial = project.run(cache=project.folder / "serial", **options)
    shared = project.run(jobs=2, progress=lambda stage, *_: stages.append(stage), **options)
    assert "Fitting on workers" in stages
    assert not [stage for stage in stages if "failed" in stage]
    assert_same_scores(shared, serial)


def test_a_batch_that_overfills_the_gpu_is_halved(project):
    extractor = with_random_weights("timm", project.folder).replace("size=56", "size=448")
    options = {"extractors": [extractor], "device": "cuda", "out": None, "batch_size": 60}
    roomy = project.run(cache=project.folder / "roomy", **options)
    gc.collect()
    torch.cuda.empty_cache()
    before = torch.cuda.memory_stats()["num_ooms"]
    allowed = torch.cuda.memory_reserved() + 2**29  # the first map of 60 images takes 770 MB
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        cramped = project.run(**options)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert torch.cuda.memory_stats()["num_ooms"] > before
    assert_same_scores(cramped, roomy)


@pytest.mark.parametrize("scorer", ["oodometer", "patchcore"])
@pytest.mark.parametrize(("fitted_on", "used_on"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_detector_moves_between_the_gpu_and_the_cpu(scorer, fitted_on, used_on, tmp_path):
    images = np.random.default_rng(0).random((45, 32, 32))
    method = {"extractor": with_random_weights("timm", tmp_path), "scorer": scorer}
    fitted = Detector.fit(images[5:], per_day=1, arl0=10, device=fitted_on, **method)
    fitted.save(tmp_path / "d")
    moved, new = Detector.load(tmp_path / "d", device=used_on), images[:5]
    found = moved.score(torch.tensor(new, device="cuda"))["score"]
    assert scores_agree(fitted.score(new)["score"].values, found.values)
    if scorer == "patchcore":
        assert largest_error(moved.localise(new), fitted.localise(new)) < 1e-3
