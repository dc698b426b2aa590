"""What the scorers that keep a bank of normal patches share."""

import math

import numpy as np
from pydantic import PositiveInt

from oodometer.baselines.coreset import farthest_first
from oodometer.baselines.neighbours import Neighbours
from oodometer.baselines.scorers.patch_scorer import PatchScorer, patches_in_blocks
from oodometer.registry import Array, Reference, State

_PROJECTED_CHANNELS = 128  # as in the code of PatchCore's authors
_ROUGH_CHANNELS, _FIRST_SEARCHED = 32, 4


class MemoryBankScorer(PatchScorer):
    """Keeps a greedy coreset of the train patches, and finds the nearest of them.

    Args:
        max_bank: The most patches to keep. The time to score an image grows with it.
    """

    max_bank: PositiveInt = 10_000

    def kept_share(self) -> float:
        """The share of the train patches to keep, if `max_bank` allows."""
        return 1

    def fit(self, reference: Reference) -> None:
        patches, scale = reference.summary["patches"], reference.summary["scale"]
        per_image = math.prod(patches.shape[1:-1])
        total = len(patches) * per_image
        count = min(self.max_bank, max(1, int(self.kept_share() * total)))
        chosen = np.arange(total)
        if count < total:
            rng = np.random.default_rng(reference.seed)
            points = _projected(reference.summary, rng)
            chosen = farthest_first(points, count, first=int(rng.integers(total)))
        bank = patches.reshape(total, -1)[chosen] * scale.reshape(-1, 1)[chosen // per_image]
        self.load_fitted({"bank": bank}, reference.device)

    def fitted_state(self) -> State:
        return {"bank": self.bank}

    def load_fitted(self, state: State, device: str) -> None:
        self.bank = state["bank"]
        self.search = Neighbours(self.bank, device)
        self.main_axes = _main_axes(self.bank)
        self.rough_search = Neighbours(self.bank @ self.main_axes, device)

    def distances(self, patches: Array) -> Array:
        return self.nearest(patches)[0]

    def nearest(self, patches: Array) -> tuple[Array, Array]:
        """For patches `[..., C]`, the distance to the nearest in the bank, and its row there."""
        listed = patches.reshape(-1, patches.shape[-1])
        rows = self.search.nearest_rows(listed)[:, 0]
        distances = self._distances_to(rows, listed)
        return distances.reshape(patches.shape[:-1]), rows.reshape(patches.shape[:-1])

    def farthest_patches(self, patches: Array, count: int) -> Array:
        """The `count` patches of each image that are farthest from the bank, as `[N, count, C]`.

        A rough search along a few axes finds each patch a fair match, and its nearest can be no
        farther than that. Most patches are ruled out by this bound, and need no full search.
        """
        patches = patches.reshape(len(patches), -1, patches.shape[-1])
        listed = patches.reshape(-1, patches.shape[-1])
        matches = self.rough_search.nearest_rows(listed @ self.main_axes)[:, 0]
        bounds = self._distances_to(matches, listed).reshape(patches.shape[:2])
        images = np.arange(len(patches))[:, None]
        likeliest = images, np.argsort(bounds)[:, -(count + _FIRST_SEARCHED) :]
        found = np.full_like(bounds, -np.inf)
        found[likeliest] = self.nearest(patches[likeliest])[0]
        still_open = np.isinf(found) & (bounds > np.sort(found)[:, -count, None])
        if still_open.any():
            found[still_open] = self.nearest(patches[still_open])[0]
        return patches[images, np.argsort(found)[:, -count:]]

    def _distances_to(self, rows: Array, patches: Array) -> Array:
        gaps = self.bank[rows]
        gaps -= patches
        return np.sqrt(np.vecdot(gaps, gaps))


def _main_axes(bank: Array) -> Array:
    """A few axes `[C, A]` near the bank's principal ones. They decide speed, and never a score."""
    centred = bank - bank.mean(axis=0)
    rng = np.random.default_rng(0)
    axes: Array = rng.standard_normal((bank.shape[1], _ROUGH_CHANNELS), np.float32)
    for _ in range(3):
        axes = np.linalg.qr(centred.T @ (centred @ axes))[0]
    return axes


def _projected(summary: State, rng: np.random.Generator) -> Array:
    """All patches as centred rows, along a few random axes that nearly keep their distances."""
    *grid, channels = summary["patches"].shape
    axes = np.linalg.qr(rng.standard_normal((channels, _PROJECTED_CHANNELS), np.float32))[0]
    points, done = np.empty((math.prod(grid), axes.shape[1]), np.float32), 0
    for patches in patches_in_blocks(summary):
        rows = patches.reshape(-1, channels)
        np.matmul(rows, axes, out=points[done : done + len(rows)])
        done += len(rows)
    points -= points.mean(axis=0, dtype=np.float64).astype(np.float32)
    return points
