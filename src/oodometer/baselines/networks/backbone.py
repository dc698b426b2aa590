"""Any timm model, with the feature map of each of its stages."""

from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn

from oodometer.baselines.networks import inference
from oodometer.baselines.networks.weights import load_weights, read_weights
from oodometer.errors import InputError, unknown
from oodometer.hashing import digest
from oodometer.registry import Batch, Evidence


def create(name: str, weights: Path | None, size: int | None, pretrained: bool = True) -> nn.Module:
    architecture = name.partition(".")[0]
    if ":" not in name and not timm.is_model(architecture):
        raise InputError(unknown("timm model", architecture, timm.list_models()))
    options: dict[str, Any] = {}
    try:
        config = timm.get_pretrained_cfg(name)
    except RuntimeError as error:
        raise InputError(f"timm: {error}") from error
    if config and config.fixed_input_size and size:
        options["img_size"] = size
    if weights is None:
        try:
            return timm.create_model(name, pretrained=pretrained, **options).eval()
        except Exception as error:
            raise InputError(
                f"timm: could not load the pretrained {name} ({str(error).splitlines()[0]}). "
                "Without a network, download its model.safetensors and give weights=FILE"
            ) from error

    state = read_weights(weights)
    if config:  # a fine-tuned model may have its own classes and channels
        head, stem = state.get(f"{config.classifier}.weight"), f"{config.first_conv}.weight"
        options["num_classes"] = 0 if head is None and isinstance(config.classifier, str) else None
        if head is not None:
            options["num_classes"] = len(head)
        if stem in state:
            options["in_chans"] = state[stem].shape[1]
    model = timm.create_model(name, **options)
    load_weights(model, state, weights)
    return model.eval()


def as_input(model: Any, images: Tensor, size: int | None) -> Tensor:
    """Resize images in [0, 1], and give them the channels and scale that the model expects."""
    config = model.pretrained_cfg
    if size is None and config.get("fixed_input_size"):
        size = config["input_size"][-1]
    if size is not None and images.shape[2:] != (size, size):
        images = nn.functional.interpolate(images, (size, size), mode="bilinear", antialias=True)
    mean, sd = (images.new_tensor(config[key]).reshape(-1, 1, 1) for key in ("mean", "std"))
    images = (images - mean) / sd
    stem = next(layer for layer in model.modules() if isinstance(layer, nn.Conv2d))
    return images.mean(1, keepdim=True) if stem.in_channels == 1 else images


def extract(model: Any, batch: Batch, size: int | None) -> Evidence:
    with inference.exact_inference():
        device = next(model.parameters()).device
        images = as_input(model, torch.tensor(batch.images, device=device), size)
        final, activations = stages(model, images)
        activations["pooled"] = model.forward_head(final, pre_logits=True)
        logits = model.forward_head(final) if model.num_classes else None
        evidence = inference.gather(logits, activations, batch.wants_maps)
    evidence.head = inference.head_of(model.get_classifier())
    return evidence


def stages(model: Any, images: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
    """The input of the model's head, and the map at the end of each stage."""
    if hasattr(model, "forward_intermediates"):
        final, maps = model.forward_intermediates(images)
    else:  # older families only name the modules that end their stages
        taps = [stage["module"] for stage in getattr(model, "feature_info", ())]
        final, *maps = inference.forward_with_taps(model, images, taps, model.forward_features)
    return final, {f"stage{number}": each for number, each in enumerate(maps, 1)}


def fingerprint(model: Any) -> str:
    weights = {name: each.numpy() for name, each in model.state_dict().items()}
    return digest(weights, [model.pretrained_cfg[key] for key in ("mean", "std")])
