"""The extractor `unet`, a 3D segmenter that is trained from scratch."""

import math
from functools import partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from oodometer.registry import Batch, Evidence, Extractor, State, Training, extractor

_CACHED_VOXELS = 2**18
"""The maps of a larger batch fall out of the processor's cache."""
_SIDE_BY_SIDE_VALUES = 2**22
"""Beyond this, a training step takes much memory, and can keep several cores busy by itself."""


@extractor(
    "unet",
    citation="Kerfoot et al. 2019, doi:10.1007/978-3-030-12029-0_40; MONAI, arXiv:2211.02701",
)
class ResidualUNet(Extractor):
    """A 3D residual UNet, as MONAI defines it, trained on the suite's own masks.

    Args:
        task: `binary` segments the suite's target structure, and `multiclass` every label.
        dropout: The dropout rate. Above 0, the network also serves `mc-dropout`.
        width: The channels of the first level. Each deeper level has twice as many.
        levels: The number of resolution levels.
        patch: The side of a training patch, in voxels.
        steps: The number of training batches.
        batch: The number of patches in a batch.
        rate: The peak learning rate.
        window: A volume with a longer side than this is segmented in overlapping windows.
    """

    task: Literal["binary", "multiclass"] = "multiclass"
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    width: PositiveInt = 16
    levels: Annotated[int, Field(ge=2, le=7)] = 3
    patch: PositiveInt = 32
    steps: PositiveInt = 400
    batch: PositiveInt = 4
    rate: PositiveFloat = 0.01
    window: PositiveInt = 128

    needs = ("3d", "masks")
    segments = True
    thread_safe = True

    def __post_init__(self) -> None:
        self.provides = ("features", "logits", "maps", "gradients")
        if self.dropout:
            self.provides += ("dropout",)
        self.multiple = 2 ** (self.levels - 1)
        self.fits_side_by_side = self.batch * self.patch**3 * self.width <= _SIDE_BY_SIDE_VALUES
        if self.patch % self.multiple:
            raise ValueError(f"with {self.levels} levels, patch must divide by {self.multiple}")

    def fit(self, training: Training) -> State:
        from oodometer.baselines.networks import patches, unet
        from oodometer.baselines.networks.training import train

        binary = self.task == "binary"
        masks = (sample.mask for sample in training.samples)
        classes = 2 if binary else 1 + max(int(mask.max()) for mask in masks if mask is not None)
        channels = len(training.samples[0].image)
        weights = train(
            lambda: unet.build(channels, classes, self.width, self.levels, self.dropout),
            patches.dice_on_patches(training, binary, self.patch, self.batch),
            training,
            self.steps,
            self.rate,
            draws_from_torch=False,
        )
        target = np.array(() if binary else training.target, dtype=np.int64)
        return {"layout": np.array([channels, classes]), "target": target, **weights}

    def load(self, state: State, device: str) -> None:
        from oodometer.baselines.networks import speedups, unet
        from oodometer.baselines.networks.inference import FixedTaps
        from oodometer.baselines.networks.runners import Segmenter
        from oodometer.baselines.networks.training import with_weights

        channels, classes = state["layout"].tolist()
        model = unet.build(channels, classes, self.width, self.levels, self.dropout)
        speedups.fold_batch_norms(with_weights(model, state))
        speedups.use_onednn(speedups.to_channels_last(model, device))
        taps = unet.taps(self.levels)
        self.network = Segmenter(
            model,
            taps,
            device,
            read=FixedTaps(model, list(taps.values())),
            sample=partial(unet.dropout_pass, model),
            window=self.window,
            multiple=self.multiple,
            target=tuple(state["target"].tolist()),
        )

    def batch_limit(self, shape: tuple[int, ...]) -> int:
        return max(2, _CACHED_VOXELS // math.prod(shape[1:]))  # torch is slow on a lone volume

    def extract(self, batch: Batch) -> Evidence:
        return self.network.extract(batch)
