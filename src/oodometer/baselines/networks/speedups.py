"""Changes to a trained network that give the same output in less time.

Each one saves more than 5% of a forward pass on a CPU, in the cases that its docstring names.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

Probe = Callable[[nn.Module], Sequence[Tensor]]
"""Runs a network on one fixed input, and returns every output that matters."""


def to_channels_last(model: nn.Module, device: str) -> nn.Module:
    """Move a model to its device, with its kernels in the layout that convolves fastest."""
    layouts = {4: torch.channels_last, 5: torch.channels_last_3d}
    for parameter in model.to(device).parameters():
        if parameter.ndim in layouts:
            parameter.data = parameter.data.to(memory_format=layouts[parameter.ndim])
    return model


def fold_batch_norms(model: nn.Module) -> nn.Module:
    """Merge each batch normalisation into the convolution before it, in place.

    This is only right where the layers run in the order of their definition, and nothing else
    reads a convolution's output. That holds for the built-in CNN and UNet.
    """
    layers: Any = [each for each in model.eval().named_modules() if not any(each[1].children())]
    for (name, layer), (norm_name, norm) in pairwise(layers):
        if isinstance(norm, nn.BatchNorm2d | nn.BatchNorm3d):
            model.set_submodule(name, fuse_conv_bn_eval(layer, norm, layer.transposed))
            model.set_submodule(norm_name, nn.Identity())
    return model


def same_outputs(found: Sequence[Tensor], expected: Sequence[Tensor]) -> bool:
    """Whether two forward passes agree within rounding."""
    return all(
        new.shape == old.shape
        and torch.allclose(new, old, 0, 1e-4 * float(old.nan_to_num(0, 0, 0).abs().max()), True)
        for new, old in zip(found, expected, strict=True)
    )


def use_onednn(model: nn.Module) -> nn.Module:
    """Make the model's 3D convolutions call oneDNN, in place.

    For a batch of one volume, torch picks a convolution of its own that is several times slower.
    """
    for layer in model.modules():
        ordinary = type(layer) is nn.Conv3d and layer.padding_mode == "zeros"
        if ordinary and isinstance(layer.padding, tuple) and torch.backends.mkldnn.is_available():
            layer.__class__ = _OneDnnConv3d
    return model


class _OneDnnConv3d(nn.Conv3d):
    def forward(self, input: Tensor) -> Tensor:
        if not input.is_cpu:
            return super().forward(input)
        if input.shape[1] == 1:
            # With one channel the usual strides fit both layouts. These mean channels-last alone.
            input = input[:, 0, ..., None].contiguous().movedim(-1, 1)
        layout: Any = self.padding, self.stride, self.dilation, self.groups
        return torch.mkldnn_convolution(input, self.weight, self.bias, *layout)
