import numpy as np

from oodometer import Scorer, scorer


@scorer("robust-z", citation="The Oodometer authors, an example")
class RobustZ(Scorer):
    """Mean distance to the median, in median absolute deviations."""

    layer: str = "last"

    def fit(self, reference):
        features = reference.layer(self.layer)
        self.median = np.median(features, axis=0)
        deviations = np.median(np.abs(features - self.median), axis=0)
        self.scale = deviations + 0.1 * (deviations.mean() or 1)

    def score(self, evidence):
        return np.abs((evidence.layer(self.layer) - self.median) / self.scale).mean(axis=1)
