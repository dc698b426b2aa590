"""Charts of how many images in a batch are flagged."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat

from oodometer.baselines.monitors.batch_mean import MeanMonitor
from oodometer.baselines.monitors.likelihood_ratio import LikelihoodRatioCusum
from oodometer.registry import Array, State, monitor

Share = Annotated[float, Field(gt=0, lt=1)]


def flag_threshold(scores: Array, level: float) -> tuple[float, float]:
    """The score that about `level` of the baseline exceeds, and the share of new ones above it."""
    threshold = float(np.quantile(scores, 1 - level, method="higher"))
    return threshold, (1 + int(np.count_nonzero(scores > threshold))) / (len(scores) + 1)


@monitor("p-chart", citation="Montgomery 2019, Introduction to Statistical Quality Control")
class PChart(MeanMonitor):
    """Alarms when a batch's share of flagged images is `limit` σ high.

    An image is flagged if its score is above all but a share `level` of the baseline's.
    """

    level: Share = 0.02
    limit: PositiveFloat = 3.0

    threshold = "limit"

    def fit(self, scores: Array) -> None:
        self.flag_above, self.share = flag_threshold(scores, self.level)

    def per_image(self, scores: Array) -> Array:
        return (scores > self.flag_above).astype(float)

    def summarise_means(self, means: Array, size: int) -> Array:
        return np.asarray((means - self.share) / np.sqrt(self.share * (1 - self.share) / size))

    def step(self, state: State, summaries: Array) -> Array:
        return summaries


@monitor("binomial-cusum", citation="Page 1954, doi:10.1093/biomet/41.1-2.100")
class BinomialCusum(LikelihoodRatioCusum):
    """CUSUM on the count of flagged images.

    An image is flagged if its score is above all but a share `level` of the baseline's. The chart
    looks for a change in which a further share `increase` of the images is flagged.
    """

    level: Share = 0.02
    increase: Share = 0.03

    def fit(self, scores: Array) -> None:
        self.flag_above, self.share = flag_threshold(scores, self.level)

    def per_image(self, scores: Array) -> Array:
        flagged = math.log1p(self.increase * (1 - self.share) / self.share)
        return np.where(scores > self.flag_above, flagged, math.log1p(-self.increase))
