import os
import time

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_model

import oodometer
from oodometer.baselines.extractors.timm_model import TimmModel
from oodometer.baselines.networks import backbone as networks
from oodometer.scoring import context

LIMITED = """
    import torch

    @extractor("limited")
    class Limited(Extractor):
        most: int = 99
        def extract(self, batch):
            if len(batch.images) > self.most:
                raise torch.OutOfMemoryError("CUDA out of memory")
            return Evidence(features=dict(x=batch.images[:, 0, 0]))
"""


def test_a_batch_shrinks_after_running_out_of_memory(project):
    def run(most):
        return project.run(plugins=[project.plugin(LIMITED)], extractors=[f"limited:most={most}"])

    assert np.array_equal(run(7).scores["score"], run(99).scores["score"])
    assert "out of memory" in run(0).failures["limited:most=0 + knn"]


@pytest.fixture
def backbone(tmp_path):
    save_model(timm.create_model("test_resnet"), str(tmp_path / "w.safetensors"))
    return {"extractors": [f"timm:model=test_resnet,weights={tmp_path / 'w.safetensors'}"]}


def test_threads_give_the_scores_of_one_and_leave_torch_as_it_was(project, backbone, monkeypatch):
    found, before = [], torch.get_num_threads()
    for threads in "13":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        options = {"batch_size": 7, "cache": project.folder / threads, "scorers": ["knn", "dum"]}
        found.append(project.run(**backbone, **options).scores["score"].to_numpy())
    assert found[1] == pytest.approx(found[0], rel=1e-3, abs=1e-6)
    assert torch.get_num_threads() == before


@pytest.mark.parametrize(
    ("name", "shape"), [("timm", (20, 20)), ("slices", (8, 8, 8)), ("finetuned", (20, 20))]
)
def test_a_backbone_that_enlarges_gets_batches_by_the_size_that_it_sees(
    name, shape, backbone, monkeypatch
):
    pixels, as_input = [], networks.as_input

    def counted(model, images, size):
        inputs = as_input(model, images, size)
        if not model.training:
            pixels.append(inputs[:, 0].numel())
        return inputs

    monkeypatch.setattr(networks, "as_input", counted)
    images = np.random.default_rng(0).random((60, *shape), dtype=np.float32)
    extractor = backbone["extractors"][0].replace("timm", name, 1) + ",size=224"
    extractor += ",steps=1,batch=4" * (name == "finetuned")
    detector = oodometer.Detector.fit(
        images, labels=np.arange(60) % 2, extractor=extractor, scorer="cosine", device="cpu"
    )
    assert len(detector.score(images)) == 60
    assert 2**18 < max(pixels) <= 2**19


@pytest.mark.parametrize(("asked", "largest"), [(None, 3), (5, 5)])
def test_a_run_keeps_to_an_extractors_batch_limit_unless_told_a_size(asked, largest, project):
    plugin = project.plugin("""
        @extractor("few")
        class Few(Extractor):
            def batch_limit(self, shape):
                return 3
            def extract(self, batch):
                (Path(__file__).parent / f"{len(batch.images)}.batch").touch()
                return Evidence(features=dict(x=batch.images[:, 0, 0]))
        from pathlib import Path
    """)
    project.run(plugins=[plugin], extractors=["few"], batch_size=asked, device="cpu")
    assert max(int(each.stem) for each in project.folder.rglob("*.batch")) == largest


def test_a_new_scorer_of_features_builds_no_network(project, backbone, monkeypatch):
    project.run(**backbone)
    monkeypatch.setattr(TimmModel, "prepare", None)
    results = project.run(**backbone, scorers=["vim", "energy"])
    assert (len(results.ranking), results.failures, results.skips) == (3, {}, {})


def test_new_weights_in_the_hubs_cache_are_noticed(project, monkeypatch, tmp_path):
    file, create = tmp_path / "model.safetensors", timm.create_model
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *names: str(file))
    monkeypatch.setattr(
        timm, "create_model", lambda *_, **__: create("test_resnet", checkpoint_path=file)
    )
    found = []
    for _ in range(2):
        save_model(create("test_resnet"), str(file))
        found.append(
            project.run(extractors=["timm"], scorers=["knn"]).results[0].arrays["scores/id"]
        )
    assert not np.allclose(*found)


@pytest.mark.parametrize("threads", "12")
def test_weights_that_change_behind_a_quick_digest_are_never_mixed_in(
    threads, project, backbone, monkeypatch
):
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    project.run(**backbone)
    monkeypatch.setattr("oodometer.baselines.networks.backbone.fingerprint", lambda model: "new")
    assert "just changed" in str(project.run(**backbone, scorers=["dum"]).failures)
    assert project.run(**backbone, scorers=["dum"]).results[0].record.extractor.weights == "new"


def test_half_precision_stays_near_full(project, backbone):
    (text,) = backbone["extractors"]
    results = project.run(extractors=[text, f"{text},precision=half"], scorers=["max-logit"])
    full, half = (each.arrays["scores/id"] for each in results.results[:2])
    assert 0 < np.abs(half - full).max() < 0.05


def test_without_a_usable_gpu_the_default_is_the_cpu(monkeypatch):
    monkeypatch.setattr(context, "_has_cuda_driver", lambda: True)
    assert context.find_device("auto") == ("cuda" if torch.cuda.is_available() else "cpu")


def test_pruning_takes_the_least_recently_used_and_nothing_else(project, cli):
    project.run(scorers=["cosine"])
    folder = oodometer.cache().folder
    (folder / "ab").mkdir(exist_ok=True)
    (folder / "ab/mine.safetensors").touch()
    project.run()
    for path in folder.glob("*/*"):
        os.utime(path, (time.time() - 10 * 86_400,) * 2)
    project.run()
    before = len(oodometer.cache().entries)
    status, out, _ = cli("cache", "--older-than", 5)
    assert (status, "Removed" in out) == (0, True)
    assert 0 < len(oodometer.cache().entries) < before
    assert oodometer.cache(max_size=0).entries == []
    assert [path.name for path in folder.glob("*/*")] == ["mine.safetensors"]
