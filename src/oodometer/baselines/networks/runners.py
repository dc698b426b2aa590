"""Runs a classifier or a segmenter, and collects its evidence."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from oodometer.baselines.networks import inference
from oodometer.baselines.networks.dropout import DropoutSampler
from oodometer.baselines.networks.gradients import TorchGradients
from oodometer.baselines.networks.precision import full_precision
from oodometer.registry import Array, Batch, Evidence, in_target


@dataclass
class Classifier:
    """Runs a network that gives logits `[N, K]`, and reads some of its layers on the way."""

    model: nn.Module
    """In eval mode, and on the device."""
    taps: Mapping[str, str]
    """The layer behind each named feature, from the first to the last."""
    device: str
    head: nn.Module | None = None
    read: Callable[[nn.Module, Tensor, Sequence[str]], list[Tensor]] = inference.forward_with_taps
    """Runs the model once, and gives the logits and then the activation at each tap."""
    sample: Callable[[Tensor, Sequence[int], int], Tensor] | None = None
    """Gives the logits of a dropout pass, as `DropoutSampler.sample` does by default."""

    def probe_image(self, shape: Sequence[int]) -> Tensor:
        """Noise, in the shape in which images of this shape reach the network."""
        return inference.probe_image(shape, self.device)

    def extract(self, batch: Batch) -> Evidence:
        """The evidence of one batch. Dropout passes and gradients wait until a scorer asks."""
        images = inference.on_device(batch.images, self.device)
        with inference.exact_inference():
            logits, *activations = self._run(images, list(self.taps.values()), batch.seeds, None)
            named = dict(zip(self.taps, activations, strict=True))
            evidence = inference.as_evidence(logits, named, batch.wants_maps)

        def stochastic_pass(number: int) -> Array:
            with full_precision():
                if self.sample is None:
                    image = self.probe_image(images.shape[1:])
                    self.sample = DropoutSampler(self.model, self._logits, image).sample
                return self._run(images, [], batch.seeds, number)[0].softmax(1).cpu().numpy()

        evidence.head = inference.head_of(self.head)
        evidence.dropout = lambda passes: map(stochastic_pass, range(passes))
        evidence.gradients = TorchGradients(
            lambda images: self._run(images, [], batch.seeds, None)[0], batch.images, self.device
        )
        return evidence

    def _logits(self, images: Tensor) -> Tensor:
        return self.read(self.model, images, [])[0]

    def _run(
        self, images: Tensor, taps: Sequence[str], seeds: Sequence[int], dropout_pass: int | None
    ) -> list[Tensor]:
        if dropout_pass is None:
            return self.read(self.model, images, taps)
        assert self.sample is not None
        return [self.sample(images, seeds, dropout_pass)]


@dataclass
class Segmenter(Classifier):
    """Runs a network that gives logits `[N, K, *spatial]`, in windows if the image is large."""

    window: int = 128
    multiple: int = 1
    """What each side of the network's input must be divisible by."""
    target: tuple[int, ...] = ()
    """The classes that count as the target structure; empty means all but class 0."""

    @property
    def _window(self) -> int:
        return max(self.multiple, self.window - self.window % self.multiple)

    def probe_image(self, shape: Sequence[int]) -> Tensor:
        sides = (min(side + -side % self.multiple, self._window) for side in shape[1:])
        return super().probe_image((shape[0], *sides))

    def extract(self, batch: Batch) -> Evidence:
        evidence = super().extract(batch)
        assert evidence.logits is not None
        predicted = torch.from_numpy(evidence.logits).max(1).indices.numpy()
        evidence.foreground = in_target(predicted, self.target)
        return evidence

    def _run(
        self, images: Tensor, taps: Sequence[str], seeds: Sequence[int], dropout_pass: int | None
    ) -> list[Tensor]:
        run, shape = super()._run, images.shape[2:]
        padding = [end for side in reversed(shape) for end in (0, -side % self.multiple)]
        images = nn.functional.pad(images, padding)
        if max(images.shape[2:]) <= self._window:
            logits, *maps = run(images, taps, seeds, dropout_pass)
        else:
            from monai.inferers import sliding_window_inference

            # One image at a time, so that all its windows share one set of dropout masks.
            stitched = [
                sliding_window_inference(
                    image[None],
                    roi_size=[min(side, self._window) for side in images.shape[2:]],
                    sw_batch_size=1,
                    predictor=lambda part, seed=seed: tuple(run(part, taps, [seed], dropout_pass)),
                )
                for image, seed in zip(images, seeds, strict=True)
            ]
            outputs = [[each] if isinstance(each, Tensor) else list(each) for each in stitched]
            logits, *maps = (
                torch.cat(parts) if len(parts) > 1 else parts[0]
                for parts in zip(*outputs, strict=True)
            )
        logits = logits[tuple(map(slice, (*logits.shape[:2], *shape)))]
        return [logits.contiguous(), *maps]
