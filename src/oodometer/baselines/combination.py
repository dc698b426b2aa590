"""Joins the distances of several views into one score, with no OOD image to learn from."""

from collections.abc import Collection, Mapping

import numpy as np

from oodometer.baselines.surprise import SurpriseScale
from oodometer.baselines.view_distances import log_distances
from oodometer.registry import Array, State

# Past this surprise, single views count only logarithmically.
_SURELY_UNUSUAL = 8.0
_CONSENSUS_SHARE = 0.25


class Combination:
    """A weighted soft maximum of the surprise of the views' consensus, and of each view alone.

    The consensus finds a faint shift that shows a little in many views. A single view finds a
    fault that only it can see. A share of the consensus is added to the single views, so that
    it sets the order among images that are surely unusual: a change in many views is the likelier
    to make a model fail.

    Args:
        held_out: Each view's distances of the same held-out reference images.
        consensus: The views whose z-scores are averaged. If none is there, all are.
        weights: How much each view counts alone, where the consensus counts 1.
    """

    def __init__(
        self, held_out: State, consensus: Collection[str], weights: Mapping[str, float]
    ) -> None:
        self.held_out, self.weights = dict(sorted(held_out.items())), weights
        self.usual = self._logs(held_out)
        self.units = {name: held.mean() or 1 for name, held in held_out.items()}
        self.scales = {n: SurpriseScale(held / self.units[n]) for n, held in self.held_out.items()}
        self.members = [name for name in self.usual if name in consensus] or list(self.usual)
        self.consensus_scale = SurpriseScale(self._consensus(held_out))

    def surprises(self, distances: State) -> State:
        return {n: scale(distances[n] / self.units[n]) for n, scale in self.scales.items()}

    def score(self, distances: State) -> Array:
        weighted = [each + np.log(self.weights[n]) for n, each in self.surprises(distances).items()]
        alone = np.logaddexp.reduce(weighted, axis=0)
        alone = np.minimum(alone, _SURELY_UNUSUAL) + np.log1p((alone - _SURELY_UNUSUAL).clip(0))
        consensus = self.consensus_scale(self._consensus(distances))
        return np.logaddexp(consensus, alone + _CONSENSUS_SHARE * consensus)

    def _consensus(self, distances: State) -> Array:
        logs, usual = self._logs(distances), self.usual
        z_scores = [(logs[n] - usual[n].mean()) / max(usual[n].std(), 1e-3) for n in self.members]
        return np.mean(z_scores, axis=0)

    def _logs(self, distances: State) -> State:
        return {name: log_distances(distances[name], held) for name, held in self.held_out.items()}
