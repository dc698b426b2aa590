"""From one method's scores to the figures of both boards, through the cache."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from oodometer.hashing import digest
from oodometer.registry import Array
from oodometer.registry.sources import code_digest
from oodometer.registry.specs import Spec
from oodometer.results.schema import DriftCell, SuiteInfo
from oodometer.scoring.cache import Entry
from oodometer.scoring.context import Context
from oodometer.stats.bootstrap import Pool
from oodometer.stats.detection import Detection, detect, mean_dice
from oodometer.stats.drift import Experiment


@dataclass
class Figures:
    context: Context
    suite: SuiteInfo
    groups: Mapping[str, Array]
    code: str = field(default_factory=lambda: code_digest(Path(__file__)))

    def __post_init__(self) -> None:
        self.bootstrap = self.suite.bootstrap(self.groups)

    def detection(self, scores: Mapping[str, Array]) -> Detection:
        def compute() -> Entry:
            pools = {name: Pool(values, self.groups[name]) for name, values in scores.items()}
            sources = {name: pools[name] for name in self.suite.sources}
            made = detect(
                pools["id"], sources, pools["calibration"], self.bootstrap, self.suite.averaged
            )
            return Entry({"auroc": made.resampled_auroc}, {"by": made.sources, "mean": made.mean})

        entry = self._cached(compute, "detection", dict(scores))
        return Detection(entry.facts["by"], entry.facts["mean"], entry.arrays["auroc"])

    def dice(self, name: str, dice: Array) -> dict[str, float]:
        return mean_dice(Pool(dice, self.groups[name]), self.bootstrap)

    def drift(self, scores: Mapping[str, Array], monitor: Spec) -> list[DriftCell]:
        """Delays of the first training seed, for each scenario and source on the drift board."""
        pools = {name: Pool(values[0], self.groups[name]) for name, values in scores.items()}
        protocol, cells = self.suite.drift, []
        for name, scenario in protocol.scenarios.items():
            experiment = Experiment(
                monitor.create,
                scenario,
                self.bootstrap,
                protocol.arl0,
                protocol.streams,
                self.context.seed,
            )

            def simulate(what: Callable[[Pool, Pool], dict[str, float]], *sets: str) -> Any:
                first, second = (pools[each] for each in sets)
                # False alarms depend on a scenario through the size of its days alone.
                setting = scenario.sizes if "calibration" in sets else scenario.model_dump()  # noqa: B023
                inputs = monitor.key, self.context.seed, setting, first.scores, second.scores
                return self._cached(lambda: Entry({}, what(first, second)), sets, *inputs).facts

            false_alarms = simulate(experiment.false_alarms, "calibration", "id")
            for source in protocol.sources:
                figures = simulate(experiment.delay, "id", source) | false_alarms
                cells.append(
                    DriftCell(monitor=monitor.label, scenario=name, source=source, figures=figures)
                )
        return cells

    def _cached(self, compute: Callable[[], Entry], *inputs: object) -> Entry:
        key = digest("figures", self.code, self.suite.fingerprint, inputs)
        return self.context.cache.fetch(key, compute)
