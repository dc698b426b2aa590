import copy

import pytest
import torch

from oodometer.baselines.networks import cnn, speedups, unet


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("dimensions", [2, 3])
def test_the_built_in_networks_give_the_same_output_when_sped_up(dimensions, count):
    torch.manual_seed(0)
    model = cnn.build(1, 8, 3, 4, 0.2) if dimensions == 2 else unet.build(1, 3, 4, 3, 0.2)
    images = torch.randn(2, 1, *[8] * dimensions)
    model(images * 3 + 1)  # moves the running statistics away from 0 and 1
    faster = speedups.use_onednn(speedups.fold_batch_norms(copy.deepcopy(model)))
    speedups.to_channels_last(faster, "cpu")
    assert not any(hasattr(layer, "running_var") for layer in faster.modules())
    with torch.inference_mode():
        assert torch.allclose(faster(images[:count]), model.eval()(images[:count]), atol=1e-5)
