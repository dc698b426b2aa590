"""What the generators need to know of a skull-stripped brain, worked out from its image."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from oodometer.data.phantom import template
from oodometer.data.phantom.contrast import Contrast
from oodometer.data.phantom.grid import Grid, ramp
from oodometer.errors import InputError
from oodometer.registry import Array, Sample

MIN_WIDTH, MAX_WIDTH = 0.5, 2.0
"""The brain's width along each axis, against the template's, beyond which it is no whole brain."""


class Brain:
    """A sample with its place in the template, its tissue maps, and a scale-free signal."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.grid = Grid.of(sample)
        image = sample.image[0]
        self.inside = image != 0
        if len(sample.image) != 1:
            raise self._refusal(f"it has {len(sample.image)} channels, not 1")
        values = image[self.inside]
        if not values.size:
            raise self._refusal("it is empty")

        # Matching centre and spread is registration enough for priors and landmarks.
        self.centre, spread = _moments(self.grid, self.inside)
        source, maps = template.tissue_maps(4.0)
        template_centre, template_spread = _moments(source, maps[0])
        width = spread / template_spread
        if width.min() < MIN_WIDTH or width.max() > MAX_WIDTH:
            sizes = " × ".join(f"{each:.0%}" for each in width)
            raise self._refusal(f"it is {sizes} of the size of one; check its voxel spacing")
        self.positions = ((self.grid.positions().T - self.centre) / width + template_centre).T
        """Where each voxel lies in the template."""

        floor = min(0.0, float(np.percentile(values, 0.5)))  # below 0 in a z-scored image
        lifted = (image - floor) * self.inside
        self.tissues = self._estimate_tissues(lifted) if sample.tissues is None else sample.tissues
        csf, grey, white = (_level(lifted, share * self.inside) for share in self.tissues)
        if white <= 0:
            raise self._refusal("its white matter gives no signal")
        self.unit = white
        self.signal = lifted / white
        """The image, scaled so that white matter gives 1."""
        self.contrast = Contrast(csf / white, grey / white, lesion=1.0)

    @cached_property
    def lesions(self) -> Array:
        """Each voxel's share of white matter that is too bright to be healthy."""
        expected = self.contrast.render(self.tissues)
        gain = self._local_mean(self.signal, 20) / np.maximum(self._local_mean(expected, 20), 1e-3)
        excess = self.grid.blur(self.signal - gain * expected, 0.8)
        return self.tissues[2] * ramp(excess, 0.12, 0.45)

    def with_signal(self, signal: Array) -> Sample:
        """The sample with a new signal, back at its own scale and within its own outline."""
        image = self.unit * np.maximum(signal, 1e-3) * self.inside
        return replace(self.sample, image=image.astype(np.float32)[None], bounded=False)

    def _estimate_tissues(self, image: Array) -> Array:
        """CSF is what is dark. Brightness and the template together part grey from white."""
        source, maps = template.tissue_maps(4.0)
        parenchyma, prior = source.read(source.blur(maps[[1, 3]], 2.5), self.positions)
        smooth = self._local_mean(image, 0.8)
        smooth /= max(_level(smooth, prior * self.inside), 1e-3 * float(smooth.max()), 1e-30)
        # Cortex is mixed with CSF, so only its upper quartile shows if it outshines white matter.
        cortex = (parenchyma - prior)[self.inside]
        median, upper = np.percentile(smooth[self.inside][cortex >= 0.7 * cortex.max()], [50, 75])
        grey = float(upper if upper > 1 else median)
        # Take out the coil field, as seen in voxels that are neither CSF nor lesion.
        ratio = smooth / np.maximum(grey + (1 - grey) * prior, 0.1)
        plain = abs(ratio - 1) < 0.25
        seen, weight = self.grid.blur(np.stack([ratio * plain, plain]) * self.inside, 15)
        smooth /= (seen + 1e-3) / (weight + 1e-3)

        dimmest = 0.9 * float(np.clip(grey, 0.5, 1))
        darkest = min(float(np.percentile(smooth[self.inside], 1)), dimmest / 2)
        gap = float(np.copysign(max(abs(grey - 1), 0.1), grey - 1))
        # The evidence is capped, so that a bright lesion deep in white matter stays white matter.
        evidence = np.clip(6 * ((grey + 1) / 2 - smooth) / gap, -2, 2.5)
        # Cortex mixed with CSF is as dim as white matter, and is told by the CSF beside it.
        evidence -= 25 * (1 - prior) * self.grid.blur(ramp(smooth, dimmest, darkest), 1.5)
        white = expit(evidence + 1.3 * logit(np.clip(prior, 0.05, 0.99)))
        pure = np.maximum(0.93 * (grey + (1 - grey) * white), dimmest)
        csf = np.clip((pure - smooth) / (pure - darkest), 0, 1)
        return np.stack([csf, (1 - csf) * (1 - white), (1 - csf) * white]) * self.inside

    def _local_mean(self, volume: Array, sigma: float) -> Array:
        total, weight = self.grid.blur(np.stack([volume * self.inside, self.inside]), sigma)
        return total / np.maximum(weight, 1e-6)

    def _refusal(self, cause: str) -> InputError:
        name = self.sample.id or "the volume"
        return InputError(f"{name}: this source needs a whole skull-stripped brain, but {cause}")


def _level(image: Array, share: Array) -> float:
    """The median signal of the voxels that hold the most of a tissue."""
    return float(np.median(image[share >= 0.9 * share.max()]))


def _moments(grid: Grid, weights: Array) -> tuple[Array, Array]:
    """The mean and standard deviation of position along each axis."""
    means, deviations = [], []
    for axis, others in zip(grid.axes, [(1, 2), (0, 2), (0, 1)], strict=True):
        profile = weights.sum(others)
        means.append(np.average(axis, weights=profile))
        deviations.append(np.average((axis - means[-1]) ** 2, weights=profile) ** 0.5)
    return np.array(means, np.float32), np.array(deviations, np.float32)
