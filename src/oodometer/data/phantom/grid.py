"""Voxel grids in millimetres, with smoothing, resampling and smooth random fields."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage

from oodometer.registry import Array, Sample

Box = tuple[slice, ...]


@dataclass(frozen=True)
class Grid:
    """A 3D grid. Positions are `[3, ...]` millimetres from its centre."""

    shape: tuple[int, ...]
    spacing: tuple[float, ...]

    @classmethod
    def of(cls, sample: Sample) -> Grid:
        return cls(sample.image.shape[1:], sample.spacing)

    @property
    def axes(self) -> list[Array]:
        """The positions of the voxels' centres along each axis."""
        return [
            ((np.arange(size) - (size - 1) / 2) * step).astype(np.float32)
            for size, step in zip(self.shape, self.spacing, strict=True)
        ]

    @property
    def voxel_volume(self) -> float:
        return float(np.prod(self.spacing))

    @property
    def voxel_size(self) -> float:
        return self.voxel_volume ** (1 / 3)

    def positions(self, box: Box = (slice(None),) * 3) -> Array:
        axes = [axis[part] for axis, part in zip(self.axes, box, strict=True)]
        return np.stack(np.meshgrid(*axes, indexing="ij", copy=False))

    def box(self, centre: Array, radius: float) -> Box:
        """The voxels within `radius` mm of a position along every axis."""
        return tuple(
            slice(*np.searchsorted(axis, [middle - radius, middle + radius]))
            for axis, middle in zip(self.axes, centre, strict=True)
        )

    def blur(self, volume: Array, sigma: float) -> Array:
        """Gaussian smoothing of the last three axes, with `sigma` in mm."""
        kernels = [_gaussian(axis, axis, sigma) for axis in self.axes]
        return apply_per_axis(volume, (kernel / kernel.sum(1, keepdims=True) for kernel in kernels))

    def distance_inside(self, region: Array) -> Array:
        """How far each voxel's centre lies inside a region, in mm; 0 outside."""
        centres = ndimage.distance_transform_edt(region, sampling=self.spacing)
        return np.maximum(centres - min(self.spacing) / 2, 0).astype(np.float32)

    def smooth_noise(self, scale: float, rng: np.random.Generator) -> Array:
        """Gaussian noise of variance 1 whose blobs are about `scale` mm in radius.

        The same draws give the same field on any grid of about the same extent.
        """
        kernels = []
        for axis in self.axes:
            # Rounding the extent up keeps the knots in place when the spacing changes.
            half = int(np.ceil(axis[-1] / 40) * 40 / scale) + 2
            kernel = _gaussian(axis, np.arange(-half, half + 1) * scale, 0.7 * scale)
            kernels.append(kernel / np.linalg.norm(kernel, axis=1, keepdims=True))
        knots = rng.standard_normal([kernel.shape[1] for kernel in kernels], dtype=np.float32)
        return apply_per_axis(knots, kernels)

    def values_at(self, volumes: Array, positions: Array, mode: str = "bilinear") -> Array:
        """The values of `[C, *shape]` at positions, as `[C, ...]`; zero beyond the grid."""
        half_extent = np.multiply(self.shape, self.spacing, dtype=np.float32) / 2
        points = (positions.reshape(3, -1) / half_extent[:, None])[::-1].T
        values = torch.nn.functional.grid_sample(
            torch.from_numpy(np.require(volumes, np.float32, ["C", "W"]))[None],
            torch.from_numpy(points.astype(np.float32))[None, None, None],
            mode=mode,
            align_corners=False,
        )
        return values.numpy().reshape(len(volumes), *positions.shape[1:])

    def interpolate(self, volume: Array, onto: Grid) -> Array:
        """Linear resampling onto another grid with the same centre."""
        return apply_per_axis(volume, map(interpolation_matrix, onto.axes, self.axes, strict=True))

    def average(self, volume: Array, onto: Grid) -> Array:
        """Partial volume: the mean over each voxel of a coarser grid with the same centre."""
        return apply_per_axis(
            volume, map(averaging_matrix, onto.axes, self.axes, onto.spacing, strict=True)
        )


def apply_per_axis(volume: Array, matrices: Iterable[Array]) -> Array:
    """Multiply each of the last three axes by its own `[new, old]` matrix."""
    x, y, z = (matrix.astype(np.float32) for matrix in matrices)
    volume = y @ (volume.astype(np.float32, copy=False) @ z.T)
    *channels, size, rows, columns = volume.shape
    return (x @ volume.reshape(*channels, size, -1)).reshape(*channels, -1, rows, columns)


def interpolation_matrix(new: Array, old: Array) -> Array:
    """The matrix that interpolates linearly from one axis to another."""
    return np.stack([np.interp(new, old, unit) for unit in np.eye(len(old))], axis=1)


def averaging_matrix(new: Array, old: Array, width: float) -> Array:
    """The matrix that averages an axis over windows of `width` mm around new positions."""
    step = old[1] - old[0]
    overlap = np.clip((width + step) / 2 - np.abs(new[:, None] - old), 0, min(width, step))
    return overlap / np.maximum(overlap.sum(1, keepdims=True), 1e-6)


def ramp(values: Array, low: float, high: float) -> Array:
    """0 at `low`, 1 at `high`, linear between and flat beyond. It falls if `high < low`."""
    return np.clip((values - float(low)) / float(high - low), 0, 1)


def _gaussian(new: Array, old: Array, sigma: float) -> Array:
    distance = np.abs(new[:, None] - old) / sigma
    # Cut the tails: denormal numbers make matrix products very slow.
    return np.where(distance < 4, np.exp(-0.5 * distance**2), 0)
