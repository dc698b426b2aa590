"""What every network needs at inference: its input, its tapped layers, and their evidence.

A tap names a module whose output is read, or, as `NAME.input`, whose input is.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import is_dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from oodometer.baselines.networks.precision import full_precision
from oodometer.errors import InputError, unknown
from oodometer.registry import Array, Evidence

_seen = ContextVar[dict[str, Tensor] | None]("seen", default=None)


@contextmanager
def exact_inference() -> Iterator[None]:
    """Run without gradients, and at full float32 precision."""
    with torch.inference_mode(), full_precision():
        yield


def on_device(images: Array, device: str) -> Tensor:
    """Copy images to the device. They reach a GPU through pinned memory."""
    pinned = device.startswith("cuda")
    tensor = torch.tensor(images)
    return (tensor.pin_memory() if pinned else tensor).to(device, non_blocking=pinned)


def resized(images: Tensor, side: int) -> Tensor:
    """Pictures `[N, C, H, W]` resampled to a square, with antialiasing."""
    if images.shape[2:] == (side, side):
        return images
    return nn.functional.interpolate(images, (side, side), mode="bilinear", antialias=True)


def probe_image(shape: Sequence[int], device: str) -> Tensor:
    """A batch of one image of fixed noise, for trying a network out."""
    return torch.rand(1, *shape, generator=torch.Generator().manual_seed(0)).to(device)


def tapped_layer(model: nn.Module, tap: str) -> nn.Module:
    """The module that a tap names: `name` is its output, `name.input` its input."""
    layers = dict(model.named_modules())
    if (name := tap.removesuffix(".input")) not in layers:
        raise ValueError(unknown("layer", name, filter(None, layers)))
    return layers[name]


def named_tensors(value: Any, name: str = "") -> dict[str, Tensor]:
    """The tensors in a tuple, list, dict or dataclass, by index or key: `0`, `logits`, `1.2`."""
    if isinstance(value, Tensor):
        return {name: value}
    if hasattr(value, "_asdict"):
        value = value._asdict()
    elif isinstance(value, tuple | list):
        value = dict(enumerate(value))
    elif is_dataclass(value):
        value = vars(value)
    found: dict[str, Tensor] = {}
    for key, each in value.items() if isinstance(value, Mapping) else ():
        found |= named_tensors(each, f"{name}.{key}" if name else str(key))
    return found


def hook_tap(model: nn.Module, tap: str, keep: Callable[[Tensor], None]) -> RemovableHandle:
    """Call `keep` with the activation at a tap. Of several tensors, that is the first."""

    def keep_first(value: object) -> None:
        if not (tensors := named_tensors(value)):
            raise InputError(f"the layer {tap} gives no tensor; name another")
        keep(next(iter(tensors.values())).clone())  # a copy, since the next layer may work in place

    layer = tapped_layer(model, tap)
    if tap.endswith(".input"):
        return layer.register_forward_pre_hook(
            lambda _, args, kwargs: keep_first([args, kwargs]), with_kwargs=True
        )
    return layer.register_forward_hook(lambda _, args, output: keep_first(output))


def forward_with_taps(
    model: nn.Module,
    images: Tensor,
    taps: Sequence[str],
    forward: Callable[[Tensor], Tensor] | None = None,
) -> list[Tensor]:
    """The model's output, then the activation at each tap."""
    seen: dict[str, Tensor] = {}
    with ExitStack() as hooks:
        for tap in taps:
            hooks.enter_context(hook_tap(model, tap, partial(seen.__setitem__, tap)))
        output = (forward or model)(images)
    if unused := [tap for tap in taps if tap not in seen]:
        raise InputError(f"the network never calls the layer {unused[0]}; name another")
    return [output, *(seen[tap] for tap in taps)]


class FixedTaps:
    """Reads the same taps in every pass, so that threads can share a model and its hooks.

    It makes no copies, so no later layer may change a tapped activation in place.
    """

    def __init__(self, model: nn.Module, taps: Sequence[str]) -> None:
        for tap in taps:
            tapped_layer(model, tap).register_forward_hook(partial(self._keep, tap))

    def __call__(self, model: nn.Module, images: Tensor, taps: Sequence[str]) -> list[Tensor]:
        """The model's output, then the activation at each tap."""
        seen: dict[str, Tensor] = {}
        with _seen.set(seen):
            return [model(images), *(seen[tap] for tap in taps)]

    @staticmethod
    def _keep(tap: str, layer: nn.Module, inputs: Sequence[Tensor], output: Tensor) -> None:
        if (seen := _seen.get()) is not None:
            seen[tap] = inputs[0] if tap.endswith(".input") else output


def as_evidence(
    logits: Tensor | None, activations: Mapping[str, Tensor], wants_maps: bool
) -> Evidence:
    """Average each `[N, C, *spatial]` activation over space, and keep the maps if wanted."""
    evidence = Evidence(logits=None if logits is None else logits.cpu().numpy())
    for name, values in activations.items():
        axes = tuple(range(2, values.ndim))
        evidence.features[name] = (values.mean(axes) if axes else values).cpu().numpy()
        if axes and wants_maps:
            evidence.maps[name] = values.cpu().numpy()
    return evidence


def head_of(layer: nn.Module | None) -> tuple[Array, Array] | None:
    """The weight and bias of a linear layer, or None for any other layer."""
    if not isinstance(layer, nn.Linear):
        return None
    bias = torch.zeros(layer.out_features) if layer.bias is None else layer.bias
    return layer.weight.detach().cpu().numpy(), bias.detach().cpu().numpy()
