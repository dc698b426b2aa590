"""White matter lesions: how many, where and what shape."""

import numpy as np

from oodometer.data.phantom.grid import Grid, ramp
from oodometer.registry import Array


def draw_lesions(
    grid: Grid, sites: Array, odds: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Each voxel's share of lesion, and that share weighted by the lesion's brightness.

    Lesions are ragged ovoids, centred on `sites` `[3, N]` that are chosen by their `odds`.
    """
    load = np.clip(rng.lognormal(np.log(12_000), 0.95), 1_500, 70_000)  # mm³, before overlap
    count = int(np.clip(rng.lognormal(np.log(22 * (load / 10_000) ** 0.45), 0.45), 3, 120))
    volumes = rng.lognormal(0, 1.5, count)
    radii = np.sort(np.cbrt(load * volumes / volumes.sum() * 3 / (4 * np.pi)))[::-1]
    # The likeliest sites come first, so that the large lesions hug the ventricles.
    chosen = rng.choice(len(odds), count, p=odds / odds.sum(dtype=np.float64))
    centres = sites.T[chosen[np.argsort(-odds[chosen] * rng.lognormal(0, 0.7, count))]]

    ragged = np.exp(0.2 * grid.field(4, rng))
    edge = max(0.8, grid.voxel_size / 2)
    share, glow = np.zeros((2, *grid.shape), np.float32)
    for centre, radius in zip(centres, radii, strict=True):
        stretch = rng.lognormal((0, 0.25, 0), 0.22)
        stretch /= np.cbrt(stretch.prod())
        turn = np.linalg.qr(np.eye(3) + rng.normal(0, 0.4, (3, 3)))[0]
        box = grid.box(centre, 1.6 * (radius + 2 * edge) * stretch.max())
        offsets = (grid.positions(box).T - centre) @ (turn / stretch).astype(np.float32)
        distance = np.linalg.norm(offsets, axis=-1).T * ragged[box]
        share[box] = np.maximum(share[box], ramp(distance, radius + edge, radius - edge))
        # Large lesions are brighter, and fade into the white matter around them.
        brightness = rng.uniform(0.7, 1.1) * min(1, 0.7 + radius / 16)
        fade = edge + 0.2 * radius
        glow[box] = np.maximum(glow[box], brightness * ramp(distance, radius + fade, radius - fade))
    return share, glow
