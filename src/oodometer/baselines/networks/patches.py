"""Trains the UNet on augmented patches."""

from functools import cache

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor, nn

from oodometer.baselines.networks.training import Loss
from oodometer.baselines.networks.unet import with_dropout
from oodometer.registry import Sample, Training, in_target

MAX_DEGREES = 10.0
MAX_CONTRAST_CHANGE = 0.15
ON_TARGET_SHARE = 0.5
_SMOOTHING = 1e-5


def dice_on_patches(training: Training, binary: bool, patch: int, batch: int) -> Loss:
    """The Dice loss on a batch of random, augmented patches."""

    def loss(model: nn.Module, rng: np.random.Generator) -> Tensor:
        chosen = rng.integers(len(training.samples), size=batch)
        pairs = [_patch(training.samples[index], training, patch, rng) for index in chosen]
        images, masks = (np.concatenate(part) for part in zip(*pairs, strict=True))
        masks = in_target(masks, training.target) if binary else masks
        logits = with_dropout(model, torch.from_numpy(images).to(training.device), [rng] * batch)
        return dice_loss(logits, torch.from_numpy(masks).to(training.device).long())

    return loss


def dice_loss(logits: Tensor, masks: Tensor) -> Tensor:
    """Milletari's squared form, pooled over the batch, since many patches lack a small structure.

    Args:
        logits: `[N, K, *spatial]`.
        masks: The true classes, as `[N, 1, *spatial]`.
    """
    probabilities = logits.contiguous().flatten(2).softmax(1)
    truth = torch.zeros_like(probabilities).scatter_(1, masks.flatten(2), 1.0)
    overlap = (probabilities * truth).sum((0, 2))
    sizes = probabilities.square().sum((0, 2)) + truth.sum((0, 2))
    return 1 - ((2 * overlap + _SMOOTHING) / (sizes + _SMOOTHING)).mean()


@cache
def _offsets(side: int) -> Tensor:
    """Each voxel's position from the centre of a patch, as `[1, side, side, side, 3]`."""
    steps = torch.arange(side, dtype=torch.float32) - side // 2
    return torch.cartesian_prod(steps, steps, steps).reshape(1, side, side, side, 3)


def _patch(
    sample: Sample, training: Training, side: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A patch and its mask: mirrored left to right at random, rotated, with altered contrast."""
    assert sample.mask is not None
    shape = np.array(sample.mask.shape)
    sides = np.full(3, side)
    centre = rng.uniform(0, shape - 1)
    if rng.random() < ON_TARGET_SHARE:
        on_target = np.flatnonzero(in_target(sample.mask, training.target))
        if len(on_target):
            centre = np.unravel_index(rng.choice(on_target), shape) + rng.uniform(-sides, sides) / 4
    # Keep at least three quarters of each side inside the volume.
    margin = np.minimum(sides / 4, (shape - 1) / 2)
    centre = np.clip(centre, margin, shape - 1 - margin).round()

    # Rotation blurs, so half of the patches keep the sharpness that test images have.
    degrees = rng.uniform(-MAX_DEGREES, MAX_DEGREES, 3) * rng.integers(2)
    matrix = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    matrix[:, 0] *= rng.choice([-1, 1])
    # `grid_sample` wants positions from -1 to 1, with the last axis first.
    scale = 2 / np.maximum(shape - 1, 1)
    matrix, centre = (matrix.T * scale)[:, ::-1], (centre * scale - 1)[::-1]
    grid = _offsets(side) @ torch.from_numpy(matrix.astype(np.float32))
    grid += torch.from_numpy(centre.astype(np.float32))

    def resample(volume: np.ndarray, mode: str) -> np.ndarray:
        tensor = torch.tensor(volume[None], dtype=torch.float32)
        return nn.functional.grid_sample(tensor, grid, mode, align_corners=True).numpy()

    contrast = float(np.exp(rng.uniform(-MAX_CONTRAST_CHANGE, MAX_CONTRAST_CHANGE)))
    return resample(sample.image, "bilinear") * contrast, resample(sample.mask[None], "nearest")
