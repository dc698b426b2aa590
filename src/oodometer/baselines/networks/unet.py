"""MONAI's residual UNet in plain torch, since importing MONAI takes longer than a short training.

The layers have MONAI's names and draw their first weights in its order, so the two networks are
interchangeable. Only dropout differs: MONAI drops single voxels, and this drops whole channels.
Its masks come from the caller's generators, so that several threads can share a network.
"""

from collections import OrderedDict
from collections.abc import Sequence
from contextvars import ContextVar

import numpy as np
import torch
from torch import Tensor, nn

_mask_rngs = ContextVar[Sequence[np.random.Generator]]("mask_rngs", default=())


def build(channels: int, classes: int, width: int, levels: int, dropout: float) -> nn.Module:
    """An untrained 3D UNet with two residual units a level, and batch normalisation."""
    widths = [width * 2**level for level in range(levels)]
    return _named(model=_level(channels, classes, widths, dropout, is_top=True))


def taps(levels: int) -> dict[str, str]:
    """Each encoder level, the bottleneck, and the last map with more channels than classes."""
    blocks = ["model" + ".1.submodule" * level for level in range(levels)]
    encoder = {f"encoder{level + 1}": f"{block}.0" for level, block in enumerate(blocks[:-1])}
    return encoder | {"bottleneck": blocks[-1], "penultimate": "model.2.input"}


def with_dropout(model: nn.Module, images: Tensor, rngs: Sequence[np.random.Generator]) -> Tensor:
    """The logits with dropout on, given one generator for each image. Otherwise it is off."""
    with _mask_rngs.set(rngs):
        logits: Tensor = model(images)
    return logits


@torch.no_grad()
def dropout_pass(model: nn.Module, images: Tensor, seeds: Sequence[int], number: int) -> Tensor:
    """The logits of Monte Carlo pass `number`, given one seed for each image."""
    return with_dropout(model, images, [np.random.default_rng([seed, number]) for seed in seeds])


def _level(
    inputs: int, outputs: int, widths: Sequence[int], dropout: float, is_top: bool = False
) -> nn.Module:
    """Halves the grid, runs the deeper levels beside a skip connection, and doubles the grid."""
    own, *deeper = widths
    if len(deeper) > 1:
        below, joined = _level(own, own, deeper, dropout), 2 * own
    else:
        below, joined = _encoder(own, deeper[0], 1, dropout), own + deeper[0]
    down = _encoder(inputs, own, 2, dropout)
    if is_top:
        dropout = 0  # the channels of the output block are the classes themselves
    up = _activated(nn.ConvTranspose3d(joined, outputs, 3, 2, 1, output_padding=1), dropout)
    last = nn.Conv3d(outputs, outputs, 3, 1, 1)
    unit = _named(conv=last) if is_top else _activated(last, dropout)
    return nn.Sequential(down, _Skip(below), nn.Sequential(up, _Residual([unit], nn.Identity())))


def _encoder(inputs: int, outputs: int, stride: int, dropout: float) -> nn.Module:
    convolutions = nn.Conv3d(inputs, outputs, 3, stride, 1), nn.Conv3d(outputs, outputs, 3, 1, 1)
    side = 3 if stride > 1 else 1
    shortcut = nn.Conv3d(inputs, outputs, side, stride, side // 2)
    return _Residual([_activated(each, dropout) for each in convolutions], shortcut)


def _activated(convolution: nn.Conv3d | nn.ConvTranspose3d, dropout: float) -> nn.Module:
    rest = _named(
        N=nn.BatchNorm3d(convolution.out_channels),
        D=_ChannelDropout(dropout) if dropout else nn.Identity(),
        A=nn.LeakyReLU(inplace=True),
    )
    return _named(conv=convolution, adn=rest)


def _named(**layers: nn.Module) -> nn.Module:
    return nn.Sequential(OrderedDict(layers))


class _ChannelDropout(nn.Module):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, maps: Tensor) -> Tensor:
        if not (rngs := _mask_rngs.get()):
            return maps
        draws = np.stack([rng.random((maps.shape[1], 1, 1, 1), np.float32) for rng in rngs])
        return maps.mul_(torch.from_numpy(draws >= self.rate).to(maps) / (1 - self.rate))


class _Residual(nn.Module):
    def __init__(self, units: Sequence[nn.Module], shortcut: nn.Module) -> None:
        super().__init__()
        self.conv = _named(**{f"unit{number}": unit for number, unit in enumerate(units)})
        self.residual = shortcut

    def forward(self, images: Tensor) -> Tensor:
        summed: Tensor = self.residual(images) + self.conv(images)
        return summed


class _Skip(nn.Module):
    def __init__(self, submodule: nn.Module) -> None:
        super().__init__()
        self.submodule = submodule

    def forward(self, images: Tensor) -> Tensor:
        return torch.cat([images, self.submodule(images)], dim=1)
