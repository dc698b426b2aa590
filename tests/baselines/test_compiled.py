import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes.util import find_library

import numpy as np
import pytest
import timm
import torch

from oodometer.baselines.networks.backbone import Backbone
from oodometer.baselines.networks.compiled import compiled

IMAGES = np.random.default_rng(0).random((37, 1, 32, 32), dtype=np.float32)


@pytest.fixture(scope="module", params=[("test_resnet", {}), ("test_vit", {"img_size": 32})])
def backbone(request):
    name, options = request.param
    torch.manual_seed(0)
    return Backbone(timm.create_model(name, **options).eval(), IMAGES.shape[1:], 32, "cpu")


def test_every_output_equals_torchs(backbone, monkeypatch):
    assert backbone.compiled
    found = backbone.extract(IMAGES, wants_maps=True)
    monkeypatch.setattr(backbone, "compiled", None)
    expected = backbone.extract(IMAGES, wants_maps=True)
    assert found.logits == pytest.approx(expected.logits, abs=1e-5)
    for ours, torchs in ((found.features, expected.features), (found.maps, expected.maps)):
        assert list(ours) == list(torchs) != []
        for name, values in torchs.items():
            np.testing.assert_allclose(ours[name], values, atol=1e-5 * np.abs(values).max())


def test_a_result_does_not_depend_on_the_batch_or_on_other_threads(backbone):
    def pooled(images):
        return backbone.extract(images, wants_maps=False).layer()

    with ThreadPoolExecutor(3) as pool:
        parts = list(pool.map(pooled, np.array_split(IMAGES, 9)))
    np.testing.assert_allclose(np.concatenate(parts), pooled(IMAGES), rtol=1e-5, atol=1e-7)


def test_the_telemetry_package_is_never_imported(backbone):
    assert "openvino" in sys.modules
    assert not [name for name in sys.modules if "openvino" in name and "telemetry" in name]


def test_a_network_that_cannot_be_traced_is_left_to_torch():
    def outputs(model, images):
        return {"logits": images.flatten(1) if images.sum() > 0 else -images.flatten(1)}

    assert compiled(torch.nn.Identity(), outputs, (1, 4, 4)) is None


def test_a_network_whose_trace_gives_other_outputs_is_left_to_torch():
    def outputs(model, images):
        return {"logits": images.flatten(1) * (2 if torch.compiler.is_exporting() else 1)}

    assert compiled(torch.nn.Identity(), outputs, (1, 4, 4)) is None


def test_a_compiled_network_is_used_again_only_for_the_same_weights_and_outputs():
    def times(factor):
        return lambda model, images: {"map": factor * model(images)}

    with torch.inference_mode():
        layer = torch.nn.Conv2d(1, 2, 1)
        first = compiled(layer, times(2), (1, 4, 4))
        assert first and compiled(layer, times(2), (1, 4, 4)) is first
        assert compiled(layer, times(3), (1, 4, 4)) not in (first, None)
        layer.weight.mul_(1 + 1e-6)  # too little for the comparison of outputs to notice
        assert compiled(layer, times(2), (1, 4, 4)) not in (first, None)


@pytest.mark.parametrize("allocator", ["jemalloc", "tcmalloc_minimal"])
def test_a_network_compiles_beside_a_preloaded_allocator(allocator):
    if not (library := find_library(allocator)):
        pytest.skip(f"needs lib{allocator}")
    program = """
import torch
from oodometer.baselines.networks.compiled import compiled
with torch.inference_mode():
    assert compiled(torch.nn.Conv2d(1, 2, 1), lambda layer, x: {"map": layer(x)}, (1, 4, 4))
"""
    environment = os.environ | {"LD_PRELOAD": library}
    environment.pop("TBB_ENABLE_SANITIZERS", None)  # which an earlier test may have set
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
