"""Artefacts that arise in k-space: motion, spikes and ghosts."""

import numpy as np

from oodometer.corruptions.artefacts.base import IntensityArtefact, foreground_sd, strength_range
from oodometer.corruptions.common import TORCHIO, VASILIUK
from oodometer.registry import Array, Sample, corruption

MOTION_DEGREES = 1, 2, 4, 7, 10
MOTION_SHIFTS = 0.005, 0.01, 0.02, 0.035, 0.05  # of the field of view
MOTION_STILL_LINES = 3, 6  # k-space lines on each side of the centre, taken before any motion
MOTION_MARGIN = 0.1  # of the field of view
SPIKE_AMPLITUDES = (0.1, 0.25), (0.7, 1.2)
SPIKE_CYCLES = 6, 12  # across the field of view
GHOST_INTENSITIES = (0.1, 0.1), (0.6, 0.99)
GHOST_COUNTS = 2, 4


@corruption("motion", citation=TORCHIO)
class Motion(IntensityArtefact):
    """The patient moves twice during the scan: blur and ringing."""

    def degrade(self, sample: Sample, level: int, rng: np.random.Generator) -> Array:
        from oodometer.corruptions.artefacts import torchio_adapter

        axes = rng.permutation(sample.image.ndim - 1)  # the last one is phase-encoded
        image = sample.image.transpose(0, *axes + 1)
        shape, spacing = np.array(image.shape[1:]), np.array(sample.spacing)[axes]
        rotations = _unit_vectors(rng, 2, 3 if len(axes) == 3 else 1) * MOTION_DEGREES[level]
        shifts = _unit_vectors(rng, 2, len(axes)) * MOTION_SHIFTS[level] * shape * spacing
        still = int(min(rng.integers(*MOTION_STILL_LINES, endpoint=True), shape[-1] // 4))
        # Without a margin, black would move in at the borders and ring through the image.
        margins = np.ceil(shape * (0 if sample.stripped else MOTION_MARGIN)).astype(int)
        padded = np.pad(image, [(0, 0), *zip(margins, margins, strict=True)], "edge")
        moved = torchio_adapter.motion(padded, spacing.tolist(), rotations, shifts, still)
        moved = moved[:, *map(slice, margins, margins + shape, strict=True)]
        return moved.transpose(0, *np.argsort(axes) + 1)


@corruption("spikes", citation=VASILIUK)
class Spikes(IntensityArtefact):
    """A stray point in k-space lays stripes over the image."""

    def degrade(self, sample: Sample, level: int, rng: np.random.Generator) -> Array:
        from oodometer.corruptions.artefacts import torchio_adapter

        shape = sample.image.shape[1:]
        cycles = _unit_vectors(rng, 1, len(shape))[0] * rng.uniform(*SPIKE_CYCLES)
        nyquist = (np.array(shape) - 1) // 2
        wave = torchio_adapter.spike(shape, cycles.round().clip(-nyquist, nyquist))
        amplitude = rng.uniform(*strength_range(*SPIKE_AMPLITUDES, level))
        return sample.image + amplitude * foreground_sd(sample) * wave


@corruption("ghost", citation=VASILIUK)
class Ghost(IntensityArtefact):
    """Faint shifted copies of the anatomy along one axis."""

    def degrade(self, sample: Sample, level: int, rng: np.random.Generator) -> Array:
        from oodometer.corruptions.artefacts import torchio_adapter

        axis = int(rng.integers(1, sample.image.ndim))
        count = int(rng.integers(*GHOST_COUNTS, endpoint=True))
        intensity = rng.uniform(*strength_range(*GHOST_INTENSITIES, level))
        image = sample.image.swapaxes(axis, -1)
        size = image.shape[-1]
        # TorchIO counts lines from the edge of k-space. They give clean copies only if the count
        # divides the distance from there to the centre.
        padding = [(0, 0)] * (image.ndim - 1) + [(0, -size % (2 * count))]
        ghosted = torchio_adapter.ghosts(np.pad(image, padding, "edge"), count, intensity)
        return ghosted[..., :size].swapaxes(axis, -1)


def _unit_vectors(rng: np.random.Generator, count: int, dimensions: int) -> Array:
    vectors = rng.standard_normal((count, dimensions))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
