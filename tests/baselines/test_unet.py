"""The UNet and its training, against MONAI and scipy."""

import numpy as np
import pytest
import torch
from scipy import ndimage
from unet_peer import monai_unet

from oodometer import Sample, Training
from oodometer.baselines.networks import patches, unet
from oodometer.baselines.networks.dropout import DropoutSampler
from oodometer.baselines.networks.inference import FixedTaps, forward_with_taps


@pytest.mark.parametrize("levels", [2, 3, 4])
def test_it_is_monais_network_from_its_first_weights_to_its_dropout_passes(levels):
    networks = []
    for build in (unet.build, monai_unet):
        torch.manual_seed(0)
        networks.append(build(2, 3, 4, levels, 0.3).eval())
    ours, theirs = networks
    assert list(ours.state_dict()) == list(theirs.state_dict())
    images, taps = torch.randn(2, 2, 8, 16, 8), list(unet.taps(levels).values())
    with torch.no_grad():
        torch.testing.assert_close(
            FixedTaps(ours, taps)(ours, images, taps), forward_with_taps(theirs, images, taps)
        )
    expected = DropoutSampler(theirs, theirs, images[:1]).sample(images, [5, 6], 2)
    torch.testing.assert_close(unet.dropout_pass(ours, images, [5, 6], 2), expected)
    assert not torch.allclose(ours(images), expected, atol=1e-3)


def test_the_loss_is_monais():
    from monai.losses import DiceLoss

    torch.manual_seed(0)
    logits, masks = torch.randn(3, 5, 4, 6, 4), torch.randint(4, (3, 1, 4, 6, 4))
    theirs = DiceLoss(to_onehot_y=True, softmax=True, squared_pred=True, batch=True)
    torch.testing.assert_close(patches.dice_loss(logits, masks), theirs(logits, masks))


@pytest.mark.parametrize("seed", range(8))
def test_a_patch_is_a_rigid_cut_with_its_own_mask(seed, monkeypatch):
    monkeypatch.setattr(patches, "MAX_CONTRAST_CHANGE", 0)
    positions = np.indices((21, 26, 31), np.float32) + 1
    mask = np.random.default_rng(0).integers(1, 9, positions.shape[1:], np.uint8)
    sample = Sample(positions, (1.0,) * 3, mask=mask)
    image, cut = patches._patch(sample, Training([sample]), 8, np.random.default_rng(seed))
    middle = image[0, :, 4:6, 4:6, 4:6]  # which is inside the volume
    steps = np.stack([np.diff(middle, axis=axis)[:, 0, 0, 0] for axis in (1, 2, 3)])
    assert steps @ steps.T == pytest.approx(np.eye(3), abs=1e-4)
    assert np.all(np.diag(steps) * [np.sign(steps[0, 0]), 1, 1] > 0.95)
    assert np.array_equal(
        cut[0, 0, 4:6, 4:6, 4:6], ndimage.map_coordinates(mask, middle - 1, order=0)
    )
