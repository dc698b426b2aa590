"""Disagreement among networks trained with different seeds."""

from oodometer.baselines.numerics import mean_variance, softmax
from oodometer.baselines.uncertainty import segmenter_logits, variance_map
from oodometer.registry import Array, Evidence, Scorer, scorer


@scorer("deep-ensemble", citation="Lakshminarayanan et al. 2017, arXiv:1612.01474")
class DeepEnsemble(Scorer):
    """Variance of the class probabilities over the training seeds.

    The variance is averaged over classes and voxels.
    """

    needs = ("members",)
    thread_safe = True

    def reduce(self, evidence: Evidence) -> Array:
        assert evidence.members is not None
        return mean_variance(map(softmax, evidence.members()))

    def score(self, evidence: Evidence) -> Array:
        return evidence.summary

    def localise(self, evidence: Evidence) -> Array:
        segmenter_logits(evidence)
        assert evidence.members is not None
        return variance_map(map(softmax, evidence.members()))
