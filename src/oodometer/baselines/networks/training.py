"""The training loop. Each step has its own seed, so a resumed fit equals an unbroken one."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from threading import Lock

import numpy as np
import torch
from torch import Tensor, nn

from oodometer.baselines.networks.precision import full_precision
from oodometer.baselines.networks.speedups import to_channels_last
from oodometer.hashing import derive_rng, derive_seed
from oodometer.registry import Array, Sample, State, Training

CHECKPOINT_SECONDS = 20.0
Loss = Callable[[nn.Module, np.random.Generator], Tensor]
"""Draws one batch with the generator, and returns the model's loss on it."""
_generator_lock = Lock()


def train(
    build: Callable[[], nn.Module],
    loss: Loss,
    training: Training,
    steps: int,
    rate: float,
    anneal: bool = True,
    decay: float = 1e-4,
    draws_from_torch: bool = True,
) -> State:
    """Train a new model with AdamW.

    Args:
        build: Makes the untrained model. It is called under the training seed.
        loss: Draws a batch and gives its loss.
        training: The seed, the device, and the checkpoint to resume from.
        steps: How many batches to learn from.
        rate: The learning rate, or its peak if it is annealed.
        anneal: Whether the rate warms up and then falls along a cosine.
        decay: The weight decay.
        draws_from_torch: Whether a step uses torch's global generator, as `nn.Dropout` does.
            If not, several models can train at once on threads.

    Returns:
        The trained weights, for `with_weights`.
    """
    # This comes first, since `full_precision` sets a GPU's switches only once CUDA has started.
    with _seeded(training, "weights"):
        model = to_channels_last(build(), training.device).train()
    with full_precision(cudnn_may_round=True):
        optimiser = torch.optim.AdamW(model.parameters(), lr=rate, weight_decay=decay, fused=True)
        first = _restore(model, optimiser, training.resume) if training.resume else 0
        saved = time.monotonic()
        for step in range(first, steps):
            optimiser.param_groups[0]["lr"] = rate * _schedule(step, steps) if anneal else rate
            optimiser.zero_grad()
            with _seeded(training, "dropout", step) if draws_from_torch else nullcontext():
                value = loss(model, derive_rng(training.seed, "batch", step))
            if not torch.isfinite(value):
                raise FloatingPointError(f"the loss is not finite at step {step}; lower `rate`")
            value.backward()
            optimiser.step()
            if time.monotonic() - saved >= CHECKPOINT_SECONDS:
                training.checkpoint(_snapshot(model, optimiser, step + 1))
                saved = time.monotonic()
            training.progress(step + 1, steps)
    return _arrays(model.state_dict(), "model.")


def images_at(samples: Sequence[Sample], indices: Array, device: str) -> Tensor:
    """The images at these indices, as one batch on the device."""
    return torch.from_numpy(np.stack([samples[index].image for index in indices])).to(device)


def with_weights(model: nn.Module, state: State) -> nn.Module:
    """Load the weights that `train` returned into the model."""
    model.load_state_dict(_tensors(state, "model."))
    return model


@contextmanager
def _seeded(training: Training, *purpose: str | int) -> Iterator[None]:
    """Borrow torch's global generators, and leave them as they were."""
    gpus = [torch.device(training.device)] if training.device.startswith("cuda") else []
    with _generator_lock, torch.random.fork_rng(gpus):
        torch.manual_seed(derive_seed(training.seed, *purpose))
        yield


def _schedule(step: int, steps: int) -> float:
    """The share of the peak learning rate at this step."""
    warm_up = min(1.0, (step + 1) / (0.05 * steps))
    return warm_up * (1 + math.cos(math.pi * step / steps)) / 2


def _snapshot(model: nn.Module, optimiser: torch.optim.Optimizer, step: int) -> State:
    state = {"step": np.array([step]), **_arrays(model.state_dict(), "model.")}
    for index, moments in optimiser.state_dict()["state"].items():
        state |= _arrays(moments, f"optimiser.{index}.")
    return state


def _restore(model: nn.Module, optimiser: torch.optim.Optimizer, state: State) -> int:
    with_weights(model, state)
    saved = optimiser.state_dict()
    for index, parameter in enumerate(model.parameters()):
        if moments := _tensors(state, f"optimiser.{index}."):
            # The fused optimiser needs each moment in the memory layout of its parameter.
            saved["state"][index] = {
                name: torch.empty_like(parameter).copy_(moment) if moment.ndim > 1 else moment
                for name, moment in moments.items()
            }
    optimiser.load_state_dict(saved)
    return int(state["step"][0])


def _arrays(tensors: Mapping[str, Tensor], prefix: str) -> State:
    return {prefix + name: tensor.cpu().numpy().copy() for name, tensor in tensors.items()}


def _tensors(state: State, prefix: str) -> dict[str, Tensor]:
    return {
        name.removeprefix(prefix): torch.tensor(array)
        for name, array in state.items()
        if name.startswith(prefix)
    }
