from typing import Annotated

import numpy as np
from pydantic import Field

from oodometer.baselines.numerics import class_means, whitening
from oodometer.registry import Array, Evidence, Reference, Scorer, scorer


@scorer("mahalanobis", citation="Lee et al. 2018, arXiv:1807.03888")
class Mahalanobis(Scorer):
    """Mahalanobis distance to the reference mean, or the nearest class mean.

    sqrt((x − μ)' Σ⁻¹ (x − μ)) in float64. Σ is shrunk towards a multiple of the identity, by
    Ledoit and Wolf's estimate unless `shrinkage` is given; 0 means the pseudo-inverse. With
    `classes`, all share one Σ.
    """

    layer: str = "last"
    classes: bool = False
    shrinkage: Annotated[float, Field(ge=0, le=1)] | None = None

    min_reference = 2

    def __post_init__(self) -> None:
        self.needs = ("features", "labels") if self.classes else ("features",)

    def fit(self, reference: Reference) -> None:
        features = reference.layer(self.layer)
        means, residuals = class_means(features, reference.labels if self.classes else None)
        self.whiten = whitening(residuals, self.shrinkage)
        self.centres = means @ self.whiten

    def score(self, evidence: Evidence) -> Array:
        white = evidence.layer(self.layer) @ self.whiten
        return np.min([np.linalg.norm(white - centre, axis=1) for centre in self.centres], axis=0)
