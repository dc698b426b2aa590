"""What the extractors of a few hand-made numbers share."""

from abc import abstractmethod

import numpy as np

from oodometer.registry import Array, Batch, Evidence, Extractor, State, Training

_MAX_FIT_IMAGES = 1000


class Handcrafted(Extractor):
    """Divides each number by its spread on the train split, or one would drown all the others."""

    seeded = False

    @abstractmethod
    def measure(self, images: Array) -> Array:
        """`[N, D]` from images `[N, C, *spatial]`."""

    def floor(self, table: Array) -> Array:
        """The least spread of each column, so that mere rounding error isn't magnified."""
        return np.full(table.shape[1], 1e-6)

    def fit(self, training: Training) -> State:
        some = range(min(len(training.samples), _MAX_FIT_IMAGES))
        table = np.concatenate([self.measure(training.samples[i].image[None]) for i in some])
        return {"spread": np.maximum(table.std(axis=0), self.floor(table))}

    def load(self, state: State, device: str) -> None:
        self.spread = state["spread"]

    def extract(self, batch: Batch) -> Evidence:
        return Evidence(features={"measures": self.measure(batch.images) / self.spread})
