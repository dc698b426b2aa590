"""Any timm model, with the feature map of each of its stages."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import constants as hub_settings
from safetensors.torch import save
from timm.layers import PatchEmbed
from torch import Tensor, nn

from oodometer.baselines.networks import inference
from oodometer.baselines.networks.compiled import compiled
from oodometer.baselines.networks.speedups import to_channels_last
from oodometer.baselines.networks.weights import load_weights, read_weights
from oodometer.errors import InputError, unknown
from oodometer.hashing import digest
from oodometer.registry import Array, Evidence

# This keeps a ResNet's first map under 32 MB. Above that, glibc maps fresh memory for every array.
_BATCH_PIXELS = 7 * 2**16
# Some machines set a timeout of years to mean none, which overflows in the hub's HTTP client.
_MAX_HUB_SECONDS = 24 * 3600
_MAP = "map of "


def create(name: str, weights: Path | None, size: int | None, pretrained: bool = True) -> nn.Module:
    """Build a timm model in eval mode, with the weights of a file or its pretrained ones."""
    architecture = name.partition(".")[0]
    if ":" not in name and not timm.is_model(architecture):
        raise InputError(unknown("timm model", architecture, timm.list_models()))
    try:
        config = timm.get_pretrained_cfg(name)
    except RuntimeError as error:
        raise InputError(f"timm: {error}") from error
    options: dict[str, Any] = {}
    if config and config.fixed_input_size and size:
        options["img_size"] = size
    if weights:
        model = _from_file(name, config, weights, options)
    else:
        hub_settings.HF_HUB_ETAG_TIMEOUT = min(hub_settings.HF_HUB_ETAG_TIMEOUT, _MAX_HUB_SECONDS)
        try:
            source = _safetensors_source(name, config)
            model = timm.create_model(
                name, pretrained=pretrained, pretrained_cfg_overlay=source, **options
            )
        except Exception as error:
            cause = str(error).partition("\n")[0] or type(error).__name__
            raise InputError(
                f"timm: could not load the pretrained {name} ({cause}). "
                "Download its model.safetensors and give weights=FILE. Pickles are never opened"
            ) from error
    if side := _input_side(model, size):
        _check_patches(model, (side, side))
    return model.eval()


def _safetensors_source(name: str, config: Any) -> dict[str, Any]:
    """Settings under which timm can't fall back on a pickle, whatever `name` points to."""
    prefix, _, folder = name.partition(":")
    if prefix.lower().replace("_", "-") == "local-dir":
        return {"source": "", "file": str(Path(folder, "model.safetensors")), "custom_load": False}
    usual = (config and config.hf_hub_filename) or ""
    if usual.endswith((".safetensors", ".npz")):
        return {"url": ""}
    file = "open_clip_model.safetensors" if usual.startswith("open_clip") else "model.safetensors"
    return {"url": "", "hf_hub_filename": file, "custom_load": False}


def _from_file(name: str, config: Any, path: Path, options: dict[str, Any]) -> nn.Module:
    state = read_weights(path)
    if config:  # a fine-tuned model may have its own classes and channels
        if (head := state.get(f"{config.classifier}.weight")) is not None:
            options["num_classes"] = len(head)
        elif isinstance(config.classifier, str):
            options["num_classes"] = 0
        if (stem := state.get(f"{config.first_conv}.weight")) is not None:
            options["in_chans"] = stem.shape[1]
    model: Any = timm.create_model(name, **options)
    try:
        load_weights(model, state, path)
    except InputError as misfit:
        if not config:
            raise
        # timm's own loader adapts a published file: it renames old layers, and resamples a
        # transformer's position embedding to the image size.
        if "head.weight" in state:
            options["num_classes"] = len(state["head.weight"])
        classes = options.get("num_classes", config.num_classes)
        source = {"state_dict": state, "num_classes": classes, "label_offset": 0}
        try:
            model = timm.create_model(
                name, pretrained=True, pretrained_cfg_overlay=source, **options
            )
        except Exception:
            raise misfit from None
        model.pretrained_cfg.pop("state_dict")
    return model


def _check_patches(model: nn.Module, sides: Sequence[int]) -> None:
    """Refuse a size at which a transformer would never see the right and bottom borders."""
    layer = next((each for each in model.modules() if isinstance(each, PatchEmbed)), None)
    if layer is None or layer.dynamic_img_pad or layer.proj is not _stem(model):
        return
    for side, patch in zip(sides, layer.patch_size, strict=True):
        if border := side % patch:
            raise InputError(
                f"timm: the model's patches of {patch} pixels don't divide a side of {side}, so "
                f"it would ignore the last {border}. Give size={side - border + patch}"
            )


def _input_side(model: Any, size: int | None) -> int | None:
    """The side that images are resized to, or None if they keep their size."""
    config = model.pretrained_cfg
    return size or (config["input_size"][-1] if config.get("fixed_input_size") else None)


def batch_limit(model: Any, sides: Sequence[int], size: int | None) -> int:
    """The most images with these sides for one forward pass on a CPU."""
    side = _input_side(model, size)
    return _BATCH_PIXELS // (side * side if side else math.prod(sides))


def as_input(model: Any, images: Tensor, size: int | None) -> Tensor:
    """Resize images in [0, 1], and give them the channels and scale that the model expects."""
    if side := _input_side(model, size):
        images = inference.resized(images, side)
    else:
        _check_patches(model, images.shape[2:])
    mean, sd = (images.new_tensor(model.pretrained_cfg[key]) for key in ("mean", "std"))
    images = (images - mean.reshape(-1, 1, 1)) / sd.reshape(-1, 1, 1)
    return images.mean(1, keepdim=True) if _stem(model).in_channels == 1 else images


def _stem(model: nn.Module) -> nn.Conv2d:
    """The model's first convolution."""
    return next(layer for layer in model.modules() if isinstance(layer, nn.Conv2d))


class Backbone:
    """A model made ready for inference on images of one shape."""

    def __init__(
        self, model: Any, shape: Sequence[int], size: int | None, device: str, half: bool = False
    ) -> None:
        self.size, self.device, self.half = size, device, half
        self.model: Any = to_channels_last(model, device)
        self.compiled = None
        if device == "cpu" and not half:
            with inference.exact_inference():
                blank = as_input(self.model, torch.zeros(1, *shape), size)
                self.compiled = compiled(self.model, _outputs, blank.shape[1:])

    def extract(self, images: Array, wants_maps: bool) -> Evidence:
        """The pooled features of each stage, the logits and, if wanted, the maps."""
        with inference.exact_inference():
            inputs = as_input(self.model, inference.on_device(images, self.device), self.size)
            if self.compiled:
                outputs = self.compiled(inputs, lambda name: wants_maps or _MAP not in name)
            else:
                with torch.autocast(self.device.partition(":")[0], enabled=self.half):
                    outputs = _outputs(self.model, inputs)
        evidence = Evidence(head=inference.head_of(self.model.get_classifier()))
        for name, values in outputs.items():
            if name == "logits":
                evidence.logits = values.float().cpu().numpy()
            elif _MAP not in name:
                evidence.features[name] = values.float().cpu().numpy()
            elif wants_maps:
                evidence.maps[name.removeprefix(_MAP)] = values.float().cpu().numpy()
        return evidence


def _outputs(model: Any, inputs: Tensor) -> dict[str, Tensor]:
    """Each stage's map and its mean, then the input of the classifier and the logits."""
    final, layers = stages(model, inputs)
    layers["pooled"] = model.forward_head(final, pre_logits=True)
    outputs = {_MAP + name: each for name, each in layers.items() if each.ndim > 2}
    for name, each in layers.items():
        outputs[name] = each.float().mean(tuple(range(2, each.ndim))) if each.ndim > 2 else each
    return outputs | ({"logits": model.forward_head(final)} if model.num_classes else {})


def stages(model: Any, images: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
    """The input of the model's head, and the map at the end of each stage."""
    if hasattr(model, "forward_intermediates"):
        final, maps = model.forward_intermediates(images)
    else:  # older families only name the modules that end their stages
        taps = [stage["module"] for stage in getattr(model, "feature_info", ())]
        final, *maps = inference.forward_with_taps(model, images, taps, model.forward_features)
    return final, {f"stage{number}": each for number, each in enumerate(maps, 1)}


def fingerprint(model: Any) -> str:
    """A digest of the model's weights and of how its input is normalised."""
    weights = {name: each.cpu().numpy() for name, each in model.state_dict().items()}
    return digest(weights, [model.pretrained_cfg[key] for key in ("mean", "std")])


def weights_file(name: str, model: nn.Module) -> bytes:
    """The model's weights as the content of a safetensors file."""
    if ":" in name:
        raise InputError(
            f"timm: {name} can't be built offline; name its architecture, with weights="
        )
    return save({key: each.cpu().contiguous() for key, each in model.state_dict().items()})
