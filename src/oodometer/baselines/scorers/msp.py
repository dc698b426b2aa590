import numpy as np

from oodometer.registry import Array, Evidence, Scorer, scorer


@scorer("msp", citation="Hendrycks and Gimpel 2017, arXiv:1610.02136")
class MaximumSoftmax(Scorer):
    """One minus the largest softmax probability, averaged over voxels."""

    needs = ("logits",)

    def reduce(self, evidence: Evidence) -> Array:
        assert evidence.logits is not None
        logits = evidence.logits.reshape(*evidence.logits.shape[:2], -1)
        below = logits - logits.max(axis=1, keepdims=True)
        # Summing the other classes, not subtracting from 1, keeps confident images apart.
        winners = below == 0
        others = np.exp(below, where=~winners, out=below).sum(axis=1, dtype=np.float64)
        others += winners.sum(axis=1) - 1
        return (others / (1 + others)).mean(axis=1)

    def score(self, evidence: Evidence) -> Array:
        return evidence.summary
