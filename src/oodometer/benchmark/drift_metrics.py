"""Computes a method's drift figures, by simulating streams of its scores."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from oodometer.errors import PLUGIN_ERRORS, describe_error
from oodometer.hashing import digest
from oodometer.monitoring.drift import CURVE_ARL0S, Experiment
from oodometer.monitoring.image_drift import ImageExperiment
from oodometer.monitoring.images import Images
from oodometer.registry import Array, State
from oodometer.registry.sources import code_digest
from oodometer.registry.specs import Spec
from oodometer.results.drift_schema import DriftCell
from oodometer.results.schema import SuiteInfo
from oodometer.scoring.cache import Cache, CacheEntry
from oodometer.stats.bootstrap import Bootstrap, Pool

logger = logging.getLogger(__name__)


class DriftCalculator:
    """Computes the drift figures of methods on one suite, through the cache if it is given one."""

    def __init__(
        self,
        suite: SuiteInfo,
        seed: int,
        cache: Cache | None = None,
        raise_errors: bool = False,
        format_1: bool = False,
    ) -> None:
        self.suite, self.seed, self._cache, self._raise_errors = suite, seed, cache, raise_errors
        self._format_1 = format_1
        self._code = cache and code_digest(Path(__file__))

    def of(self, arrays: State, monitors: Sequence[Spec]) -> tuple[list[DriftCell], dict[str, str]]:
        """The cells that follow from a result's arrays, and why each monitor that failed did."""
        groups = {name: arrays[f"groups/{name}"] for name in self.suite.reported}
        first_seed = {
            name: Images(arrays[f"scores/{name}"][0], arrays.get(f"vectors/{name}"), groups=each)
            for name, each in groups.items()
        }
        if not self.suite.drift.sources:
            return [], {}

        bootstrap = self.suite.bootstrap(groups)
        drift, failures = [], {}
        for monitor in monitors:
            try:
                drift += self._of_monitor(monitor, first_seed, bootstrap)
            except OSError:
                raise
            except PLUGIN_ERRORS as error:
                if self._raise_errors:
                    raise
                failures[monitor.label] = describe_error(error)
        return drift, failures

    def _of_monitor(
        self, monitor: Spec, sets: Mapping[str, Images], bootstrap: Bootstrap
    ) -> list[DriftCell]:
        if "features" in monitor.create().needs and sets["id"].vectors is None:
            logger.warning("A method gives no features, so %s is left out", monitor.label)
            return []
        protocol = self.suite.drift
        settings = bootstrap, protocol.arl0, protocol.streams, self.seed
        of_images = ImageExperiment(monitor.create, sets, *settings)
        cells: list[DriftCell] = []
        for name, scenario in protocol.scenarios.items():
            if scenario.baseline or scenario.sites > 1 or monitor.create().reads_features:
                cells += self._image_cells(of_images, name, monitor)
            else:
                of_scores = Experiment(monitor.create, scenario, *settings, draw_all=self._format_1)
                cells += self._cells(of_scores, name, monitor, sets)
        return cells

    def _image_cells(
        self, experiment: ImageExperiment, name: str, monitor: Spec
    ) -> Iterator[DriftCell]:
        def measure(source: str) -> CacheEntry:
            found = experiment.measure(self.suite.drift.scenarios[name], source, CURVE_ARL0S)
            return _entry(*found)

        for source in self.suite.drift.sources:
            sets = (experiment.sets[each] for each in ("calibration", "id", source))
            inputs = [each.inputs(monitor.create()) for each in sets]
            found = self._cached(partial(measure, source), monitor.key, inputs, source, name).facts
            yield DriftCell(monitor=monitor.label, scenario=name, source=source, **found)

    def _cells(
        self, experiment: Experiment, scenario: str, monitor: Spec, sets: Mapping[str, Images]
    ) -> Iterator[DriftCell]:
        pools = {name: Pool(each.scores, each.patients) for name, each in sets.items()}
        calibration, negatives = pools["calibration"], pools["id"]

        def false_alarms() -> CacheEntry:
            return CacheEntry({}, experiment.false_alarms(calibration, negatives))

        def delay(positives: Pool) -> CacheEntry:
            return _entry(*experiment.measure(negatives, positives, CURVE_ARL0S))

        shared = monitor.key, negatives.scores
        # False alarms depend on a scenario through the size of its days alone.
        rate = self._cached(false_alarms, *shared, calibration.scores, experiment.scenario.sizes)
        for source in self.suite.drift.sources:
            found = self._cached(
                partial(delay, pools[source]), *shared, pools[source].scores, source, scenario
            ).facts
            found = found | {"figures": found["figures"] | rate.facts}
            yield DriftCell(monitor=monitor.label, scenario=scenario, source=source, **found)

    def _cached(self, compute: Callable[[], CacheEntry], *inputs: object) -> CacheEntry:
        if not self._cache:
            return compute()
        settings = self._code, self.suite.identity, self.seed, self._format_1
        return self._cache.fetch(digest("drift figures", settings, inputs), compute)


def _entry(
    figures: dict[str, float], resampled: Array, curve: Sequence[tuple[float, float]]
) -> CacheEntry:
    points = sorted([(figures["arl0"], figures["delay"]), *curve])
    facts = {"figures": figures, "resampled": resampled.round(3).tolist(), "curve": points}
    return CacheEntry({}, facts)
