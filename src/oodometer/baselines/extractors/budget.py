"""Training budgets: a small one for a CPU, and those of Zamzmi et al.'s Tables 4 to 6."""

import math
from typing import ClassVar, Literal, NamedTuple

from pydantic import PositiveFloat, PositiveInt

from oodometer.registry import Extractor

Preset = Literal["cpu", "ct", "cxr"]


class Budget(NamedTuple):
    batch: int
    rate: float
    steps: int = 0
    epochs: int = 0
    """Counts where `steps` is 0."""


class Budgeted(Extractor):
    """`steps`, `batch` and `rate` override the preset's. The paper's presets keep one rate."""

    preset: Preset = "cpu"
    steps: PositiveInt | None = None
    batch: PositiveInt | None = None
    rate: PositiveFloat | None = None

    presets: ClassVar[dict[Preset, Budget]]

    def budget(self, images: int) -> Budget:
        usual = self.presets[self.preset]
        batch = self.batch or usual.batch
        steps = self.steps or usual.steps or usual.epochs * math.ceil(images / batch)
        return Budget(batch, self.rate or usual.rate, steps)
