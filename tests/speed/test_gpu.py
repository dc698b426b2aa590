"""The cold run of `test_runs.py` on a GPU. The weights are random, and the same on both sides."""

import itertools

import pytest
import timm
import torch
from safetensors.torch import save_model
from test_runs import Peer, assert_equal_aurocs, write_suite

import oodometer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize(("side", "train"), [(28, 8000), (64, 8000), (224, 4000)])
def test_cold_run_on_a_gpu(side, train, versus, real_data, tmp_path):
    suite, caches = write_suite(tmp_path, real_data, side, train), itertools.count()
    torch.manual_seed(0)
    weights = str(tmp_path / "w.safetensors")
    save_model(timm.create_model("resnet18", zero_init_last=False), weights)
    options = {"extractors": [f"timm:weights={weights}"], "device": "cuda"}
    ours, theirs = versus(
        lambda: oodometer.run(suite, cache=tmp_path / str(next(caches)), **options).detection,
        lambda: Peer(tmp_path).run("cuda", checkpoint_path=weights),
        rounds=2,
    )
    assert_equal_aurocs(ours, theirs)
