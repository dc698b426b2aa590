"""Dropout at inference, with masks that depend on the image's seed and the pass alone."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch import Tensor, nn

Dropout = nn.Dropout | nn.Dropout1d | nn.Dropout2d | nn.Dropout3d


def dropout_layers(model: nn.Module) -> list[Dropout]:
    return [layer for layer in model.modules() if isinstance(layer, Dropout) and layer.p > 0]


@contextmanager
def seeded_dropout(model: nn.Module, seeds: Sequence[int], number: int) -> Iterator[None]:
    """Drop units in pass `number`. The model stays in eval mode, so normalisation is frozen."""
    rngs = [np.random.default_rng([seed, number]) for seed in seeds]

    def drop(layer: Dropout, _: object, output: Tensor) -> Tensor:
        shape = output.shape[1:]
        if not isinstance(layer, nn.Dropout):  # whole channels
            shape = torch.Size([shape[0]] + [1] * (len(shape) - 1))
        kept = np.stack([rng.random(shape, dtype=np.float32) >= layer.p for rng in rngs])
        return output * (torch.from_numpy(kept).to(output) / (1 - layer.p))

    with ExitStack() as hooks:
        for layer in dropout_layers(model):
            hooks.enter_context(layer.register_forward_hook(drop))
        yield
