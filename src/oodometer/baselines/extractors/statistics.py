import numpy as np

from oodometer.registry import Array, Batch, Evidence, Extractor, State, Training, extractor


@extractor("stats", citation="Zamzmi et al. 2024, arXiv:2402.08088")
class IntensityStatistics(Extractor):
    """Mean, SD, skewness and kurtosis of the intensities: the shortcut probe.

    A source that these four numbers detect is easy or confounded. Each is divided by its spread
    over the train split, or kurtosis would drown the others in every distance.
    """

    seeded = False

    def fit(self, training: Training) -> State:
        table = np.concatenate([moments(sample.image[None]) for sample in training.samples])
        # A moment that preprocessing holds fixed varies by rounding alone: don't magnify that.
        contrast = table[:, 1].mean() or 1.0
        floor = 1e-3 * np.array([contrast, contrast, 1, 1])
        return {"spread": np.maximum(table.std(axis=0), floor)}

    def load(self, state: State, device: str) -> None:
        self.spread = state["spread"]

    def extract(self, batch: Batch) -> Evidence:
        return Evidence(features={"moments": moments(batch.images) / self.spread})


def moments(images: Array) -> Array:
    """Mean, SD, skewness and excess kurtosis of each image; the last two are 0 if it is flat."""
    values = images.reshape(len(images), -1).astype(np.float64)
    mean, sd = values.mean(axis=1), values.std(axis=1)
    varies = np.ptp(values, axis=1) > 0
    standard = (values - mean[:, None]) / np.where(varies, sd, np.inf)[:, None]
    squares = standard * standard
    skewness = (squares * standard).mean(axis=1)
    kurtosis = (squares * squares).mean(axis=1) - 3 * varies
    return np.stack([mean, sd, skewness, kurtosis], axis=1)
