"""The extractor `linear-probe`, a cheap classifier of the suite's own labels."""

from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import PositiveFloat

from oodometer.baselines.extractors.timm_model import TimmModel
from oodometer.registry import Array, Batch, Evidence, State, Training, extractor


@extractor("linear-probe", citation="Alain and Bengio 2016, arXiv:1610.01644")
class LinearProbe(TimmModel):
    """A frozen timm backbone, with a linear head that is fitted on the suite's own labels.

    The head is a logistic regression on the standardised `pooled` features. Nothing in the fit is
    random, so one seed is enough. The layers and the other parameters are those of `timm`.

    Args:
        penalty: The strength of the L2 penalty: scikit-learn's `alpha`.
    """

    penalty: PositiveFloat = 1.0

    needs = ("2d", "labels")  # type: ignore[assignment]
    seeded = False

    def prepare(self) -> str:
        weights = super().prepare()
        self.provides = ("features", "maps", "logits", "head", "gradients")
        return weights

    def fit(self, training: Training) -> State:
        from sklearn.linear_model import LogisticRegression
        from sklearn.preprocessing import StandardScaler

        features, labels = self._train_features(training)
        scaler = StandardScaler().fit(features)
        # A tight tolerance, so that rounding in the features can't change where the fit stops.
        regression = LogisticRegression(alpha=self.penalty, tol=1e-8, max_iter=5000)
        regression.fit(scaler.transform(features), labels)
        weight = regression.coef_ / scaler.scale_
        bias = regression.intercept_ - weight @ scaler.mean_
        if len(weight) == 1:  # for two classes, scikit-learn gives the difference of the logits
            weight, bias = np.concatenate([-weight, weight]) / 2, np.concatenate([-bias, bias]) / 2
        return {"weight": weight, "bias": bias}

    def load(self, state: State, device: str) -> None:
        super().load(state, device)
        self.weight, self.bias = state["weight"], state["bias"]

    def extract(self, batch: Batch) -> Evidence:
        from oodometer.baselines.networks.gradients import TorchGradients

        evidence = super().extract(batch)
        logits = evidence.layer() @ self.weight.T + self.bias
        gradients = TorchGradients(self._probe_logits, batch.images, self.device)
        return replace(evidence, logits=logits, head=(self.weight, self.bias), gradients=gradients)

    def _probe_logits(self, images: Any) -> Any:
        from oodometer.baselines.networks.backbone import as_input

        final = self.network.forward_features(as_input(self.network, images, self.size))
        features = self.network.forward_head(final, pre_logits=True).double()
        return features @ features.new_tensor(self.weight.T) + features.new_tensor(self.bias)

    def _train_features(self, training: Training) -> tuple[Array, Array]:
        super().load({}, training.device)
        count, first = len(training.samples), training.samples[0]
        step = max(1, self.batch_limit(first.image.shape))
        features, labels = [], []
        for start in range(0, count, step):
            samples = training.samples[start : start + step]
            images = np.stack([each.image for each in samples])
            features.append(super().extract(Batch(images, first.spacing, ())).layer())
            labels += [each.label for each in samples]
            training.progress(len(labels), count)
        # In float32, the regression could not reach its tolerance.
        return np.concatenate(features, dtype=np.float64), np.array(labels)
