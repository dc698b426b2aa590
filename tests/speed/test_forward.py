"""The forward pass against eager timm, in float32, with the same weights and images."""

import numpy as np
import pytest
import timm
import torch

from oodometer import Sample
from oodometer.baselines.networks.backbone import as_input
from oodometer.registry import specs
from oodometer.scoring.batches import as_batch
from oodometer.scoring.threads import compute_pool, core_count, in_groups

PEERS_BATCH = 16


@pytest.mark.parametrize(
    ("name", "side", "count"),
    [("timm", 128, 336), ("timm", 224, 126), ("resnet50", 224, 54), ("dinov2", 224, 54)],
)
def test_forward_pass(name, side, count, versus, real_data):
    """Ours gives each core batches of its own, as a run does. Neither side's start-up counts."""
    films = np.load(real_data / "nih_cxr/nih_cxr_128.npz")["train_images"][:count, None]
    images = torch.nn.functional.interpolate(torch.tensor(films) / 255, side, mode="bilinear")
    samples = [Sample(each, (1.0, 1.0)) for each in images.numpy()]
    extractor = specs.parse("extractor", f"{name}:size={side}").create()
    extractor.prepare()
    extractor.load({}, "cpu")
    fixed_size = {"img_size": side} if name == "dinov2" else {}
    eager = timm.create_model(extractor.model, pretrained=True, num_classes=0, **fixed_size).eval()

    def ours():
        batches = in_groups(samples, extractor.batch_limit((1, side, side)))
        with compute_pool(core_count(), 1) as pool:
            found = pool.map(lambda some: extractor.extract(as_batch(some, 0, False)), batches)
            return np.concatenate([each.layer() for each in found])

    @torch.inference_mode()
    def peer():
        return torch.cat([eager(as_input(eager, each, side)) for each in images.split(PEERS_BATCH)])

    found, expected = versus(ours, peer, rounds=2)
    np.testing.assert_allclose(found, expected, atol=1e-4 * float(expected.abs().max()))
