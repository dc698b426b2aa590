"""The extractor `network`, which runs a user's own torch model."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, PositiveInt

from oodometer.errors import InputError
from oodometer.registry import Batch, CodeFile, Evidence, Extractor, State, extractor
from oodometer.registry.catalogue import run_file
from oodometer.registry.sources import code_digest, neighbours


def _split_checkpoints(given: object) -> object:
    """Split `a.safetensors+b.safetensors`. Any other plus sign is part of a file's name."""
    files = (
        re.split(r"(?<=\.safetensors)\+", given, flags=re.I) if isinstance(given, str) else given
    )
    return files[0] if isinstance(files, list | tuple) and len(files) == 1 else files


@extractor("network", citation="Paszke et al. 2019, PyTorch, arXiv:1912.01703")
class OwnNetwork(Extractor):
    """Your own trained torch classifier or segmenter.

    The network is tried out before its first batch. One that is random in eval mode is refused.

    Args:
        source: A Python file whose function `build()` returns the `torch.nn.Module`.
        weights: Its weights, as a safetensors file. Several, with `+` between them, make an
            ensemble.
        layers: The modules whose outputs are the features, named as by `named_modules()`.
            `NAME.input` reads a module's input. Each is averaged over its positions or tokens.
            A classifier's default is the input of its head, after the stages of a timm model.
        task: Whether the logits are `[N, classes, *spatial]` or `[N, classes]`. A single class
            is read as a sigmoid.
        target: The classes of a segmenter that count for Dice. By default, all but 0.
        window: A segmenter sees a larger image in overlapping windows of this side.
        multiple: A segmenter's input is padded until this divides each side.
        output: The index or key of the logits, if the network returns several tensors. It is
            only needed where their names and shapes leave a doubt.
        channels: Where the channel axis of `layers` is, if that can't be found automatically.
    """

    source: CodeFile
    weights: Annotated[Path | tuple[Path, ...], BeforeValidator(_split_checkpoints)]
    layers: tuple[str, ...] = ()
    task: Literal["segment", "classify"] = "segment"
    target: tuple[int, ...] = ()
    window: PositiveInt = 128
    multiple: PositiveInt = 16
    output: str | None = None
    channels: Literal["auto", "first", "last"] = "auto"

    def __post_init__(self) -> None:
        self.segments = self.task == "segment"
        self.checkpoints = self.weights if isinstance(self.weights, tuple) else (self.weights,)
        self.member = 0
        if self.segments and not self.layers:
            raise ValueError("a segmenter needs `layers`. For a classifier, give task=classify")
        if not self.checkpoints:
            raise ValueError("`weights` names no file")

    def ensemble_size(self) -> int:
        return len(self.checkpoints)

    def choose_member(self, number: int) -> None:
        self.member = number

    def prepare(self) -> str:
        from oodometer.baselines.networks.heads import linear_layers
        from oodometer.baselines.networks.inference import tapped_layer
        from oodometer.baselines.networks.inspection import may_use_dropout
        from oodometer.baselines.networks.weights import load_weights, read_weights

        module = run_file(self.source)
        try:
            self.model = module.build()
            stages = getattr(self.model, "feature_info", ())  # which timm's models have
            self.taps = self.layers or tuple(stage["module"] for stage in stages)
            for layer in self.taps:
                tapped_layer(self.model, layer)
        except Exception as error:
            raise InputError(f"{self.source}: build(): {error}") from error
        checkpoint = self.checkpoints[self.member]
        load_weights(self.model, read_weights(checkpoint), checkpoint)
        self.provides = ("features", "logits", "gradients")
        if self.taps:
            self.provides += ("maps",)
        if not self.segments and linear_layers(self.model):
            self.provides += ("head",)
        if may_use_dropout(self.model, neighbours(self.source).values()):
            self.provides += ("dropout",)
        return code_digest(self.source)

    def load(self, state: State, device: str) -> None:
        self.device = device
        self.network: Any = None
        self.model.to(device).eval()

    def extract(self, batch: Batch) -> Evidence:
        from oodometer.baselines.networks.inference import exact_inference
        from oodometer.baselines.networks.layouts import on_grid

        if self.network is None:
            with exact_inference():
                self.network = self._tried_out(batch.images.shape[1:])
        evidence = self.network.extract(batch)
        if self.head:
            evidence.head = self.head.weight, self.head.bias
        # The features are the layers that the user named, and no others.
        if self.head and self.layers and self.head_tap not in self.layers[-1:]:
            evidence.head_input = evidence.features[self.head_tap]
            evidence.features = {layer: evidence.features[layer] for layer in self.layers}
        maps = {tap: each for tap, each in evidence.maps.items() if tap in self.taps}
        evidence.maps = {tap: on_grid(each, self.grid) for tap, each in maps.items()}
        return evidence

    def _tried_out(self, shape: tuple[int, ...]) -> Any:
        """A runner that knows how to read the network on images of this shape."""
        from oodometer.baselines.networks import heads, inspection, layouts
        from oodometer.baselines.networks.inference import forward_with_taps, named_tensors
        from oodometer.baselines.networks.runners import Classifier, Segmenter

        model, taps = self.model, {layer: layer for layer in self.taps}
        classifier = Classifier(model, taps, self.device)
        segmenter = Segmenter(
            model, taps, self.device, window=self.window, multiple=self.multiple, target=self.target
        )
        runner, other = (segmenter, classifier) if self.segments else (classifier, segmenter)
        image = runner.probe_image(shape)
        try:
            logits = inspection.find_logits(model, image, self.segments, self.output)
        except RuntimeError, AssertionError, ValueError:
            # The two tasks pad and crop differently, so a wrong `task` can show as a wrong size.
            with suppress(RuntimeError, AssertionError, ValueError):
                inspection.find_logits(model, other.probe_image(shape), self.segments, self.output)
            raise

        def probe(candidate: Any) -> list[Any]:
            output, *activations = forward_with_taps(candidate, image.clone(), self.taps)
            return [named_tensors(output)[logits], *activations]

        inspection.refuse_if_border_is_dropped(model, image)
        inspection.refuse_if_random(model, image, probe)
        found = {tap: layouts.find_layout(model, image, tap, self.channels) for tap in taps}
        runner.read = inspection.Reader(logits, found, self.segments)
        self.grid, self.head = layouts.patch_grid(model, image), None
        if not self.segments:
            self.head = heads.find_head(model, lambda: runner.read(model, image, [])[0])
        if self.head:
            self.head_tap = f"{self.head.name}.input"
            taps[self.head_tap] = self.head_tap
            found[self.head_tap] = layouts.find_layout(model, image, self.head_tap, "auto")
        elif not taps:
            raise InputError("no linear layer gives the network's logits, so name its `layers`")
        runner.model = inspection.faster_copy(model, self.device, probe)
        return runner
