"""Monte Carlo dropout."""

from typing import Annotated

from pydantic import Field

from oodometer.baselines.numerics import mean_variance
from oodometer.baselines.uncertainty import segmenter_logits, variance_map
from oodometer.registry import Array, Evidence, Scorer, scorer


@scorer("mc-dropout", citation="Gal and Ghahramani 2016, arXiv:1506.02142")
class MonteCarloDropout(Scorer):
    """Variance of the class probabilities over passes with dropout on.

    The variance is averaged over classes and voxels. Normalisation layers keep the statistics that
    they learnt in training.
    """

    passes: Annotated[int, Field(ge=2)] = 20

    needs = ("dropout",)
    thread_safe = True

    def reduce(self, evidence: Evidence) -> Array:
        assert evidence.dropout is not None
        return mean_variance(evidence.dropout(self.passes))

    def score(self, evidence: Evidence) -> Array:
        return evidence.summary

    def localise(self, evidence: Evidence) -> Array:
        segmenter_logits(evidence)
        assert evidence.dropout is not None
        return variance_map(evidence.dropout(self.passes))
