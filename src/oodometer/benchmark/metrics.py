"""Computes a method's figures on every board from its per-image scores."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from oodometer.benchmark import outcome_metrics
from oodometer.benchmark.drift_metrics import DriftCalculator
from oodometer.benchmark.subgroups import Subgroup
from oodometer.hashing import digest
from oodometer.registry import State
from oodometer.registry.sources import code_digest
from oodometer.registry.specs import Spec
from oodometer.results.schema import (
    AttributeCell,
    FailureCell,
    LocalisationCell,
    PluginInfo,
    SuiteInfo,
    display_name,
    without_digests,
)
from oodometer.scoring.cache import Cache, CacheEntry
from oodometer.scoring.pipeline import Scored
from oodometer.stats.bootstrap import Bootstrap, Pool
from oodometer.stats.detection import Detection, Figures, detect

_INTERVAL = ("", "_low", "_high")


def has_short_name(spec: Spec) -> bool:
    """Whether the user named this plug-in's row with `as=`."""
    return without_digests(spec.label) != without_digests(spec.full_label)


def plugin_info(spec: Spec, weights: str = "") -> PluginInfo:
    """Describe a plug-in for a result file."""
    published = {} if has_short_name(spec) else getattr(spec.cls, "published", {})
    return PluginInfo(
        label=spec.label,
        name=spec.entry.name,
        parameters=spec.parameters,
        citation=spec.entry.citation,
        source=spec.code,
        source_digest=spec.source_digest,
        weights=weights,
        full_label=spec.full_label,
        display_name=display_name(spec.label, spec.parameters, published),
        summary=spec.entry.summary,
    )


def per_image_arrays(scored: Scored) -> State:
    """A method's scores and its task model's outcomes, under their names in a result file."""
    by_kind = {"scores": scored.scores, "dice": scored.dice, "correct": scored.correct}
    return {f"{kind}/{name}": each for kind in by_kind for name, each in by_kind[kind].items()}


def method_arrays(scored: Scored, groups: State) -> State:
    """All the arrays that a method's figures are made from."""
    arrays = per_image_arrays(scored) | {f"groups/{name}": each for name, each in groups.items()}
    return arrays | outcome_metrics.pixel_arrays(scored.pixels)


def _part(pool: Pool, images: Sequence[int]) -> Pool:
    return Pool(pool.scores[:, images], pool.groups[images])


def _flagged(figures: Figures, name: str = "flagged") -> Figures:
    """The share of a set that lies above the conformal 5% threshold, with its interval."""
    return {name + end: figures[f"sensitivity_conformal{end}"] for end in _INTERVAL}


class MetricCalculator:
    """Computes the figures of methods on one suite, through the cache if it is given one."""

    def __init__(
        self,
        suite: SuiteInfo,
        seed: int,
        cache: Cache | None = None,
        *,
        format_1: bool = False,
        raise_errors: bool = False,
    ) -> None:
        self.suite, self.seed, self._cache = suite, seed, cache
        self._seed_spread = not format_1
        self._drift = DriftCalculator(suite, seed, cache, raise_errors, format_1)
        self._code = cache and code_digest(Path(__file__))

    def of(
        self, arrays: State, monitors: Sequence[Spec], subgroups: Sequence[Subgroup] = ()
    ) -> tuple[dict[str, Any], State]:
        """The fields of a record that follow from a result's arrays, and the arrays completed."""
        entry = self._cached(partial(self._figures, arrays), arrays, self.suite.overall)
        drift, failures = self._drift.of(arrays, monitors)
        fields = {
            "monitors": {monitor.label: plugin_info(monitor) for monitor in monitors},
            "monitor_failures": failures,
            "drift": drift,
            "by_attribute": self.by_attribute(arrays, subgroups),
        }
        facts = entry.facts
        fields["failure"] = facts["failure"] and FailureCell(**facts["failure"])
        fields["localisation"] = {
            source: LocalisationCell(**cell) for source, cell in facts["localisation"].items()
        }
        return facts | fields, arrays | entry.arrays

    def by_attribute(self, arrays: State, subgroups: Sequence[Subgroup]) -> list[AttributeCell]:
        """The share flagged in each subgroup. Only the suite's data knows who is in which."""
        if not subgroups:
            return []
        pools, bootstrap = self._pools(arrays)
        parts = {
            str(number): _part(pools[each.source], each.images)
            for number, each in enumerate(subgroups)
        }
        found = self._cached(
            lambda: CacheEntry({}, self._detect(parts, pools, bootstrap).sources),
            arrays,
            [(each.source, each.images) for each in subgroups],
        ).facts
        return [
            AttributeCell(
                attribute=each.attribute,
                value=each.value,
                source=each.source,
                images=len(each.images),
                patients=parts[key].patients,
                figures=_flagged(found[key]),
            )
            for key, each in zip(parts, subgroups, strict=True)
        ]

    def _pools(self, arrays: State) -> tuple[dict[str, Pool], Bootstrap]:
        groups = {name: arrays[f"groups/{name}"] for name in self.suite.reported}
        pools = {name: Pool(arrays[f"scores/{name}"], groups[name]) for name in groups}
        return pools, self.suite.bootstrap(groups)

    def _figures(self, arrays: State) -> CacheEntry:
        pools, bootstrap = self._pools(arrays)
        parts = [
            self._detection(pools, bootstrap),
            outcome_metrics.task_figures(self.suite, arrays, bootstrap),
            outcome_metrics.failure_figures(self.suite, arrays, bootstrap),
            outcome_metrics.localisation_figures(self.suite, arrays, bootstrap),
        ]
        return CacheEntry(
            {name: each for part in parts for name, each in part.arrays.items()},
            {name: each for part in parts for name, each in part.facts.items()},
        )

    def _detection(self, pools: Mapping[str, Pool], bootstrap: Bootstrap) -> CacheEntry:
        sources = {name: pools[name] for name in self.suite.sources}
        means = self.suite.means
        found = self._detect(sources, pools, bootstrap, means)
        resampled = {"resampled_auroc": found.resampled_auroc}
        if self.suite.overall and "near" in means:
            near = found
            if means["near"] != means["all"]:
                near = self._detect({n: pools[n] for n in means["near"]}, pools, bootstrap)
            resampled["resampled_near_auroc"] = near.resampled_auroc
        facts = {
            "detection": found.sources,
            "means": found.means,
            "harmless": {
                name: self._harmless(name, pools, bootstrap) for name in self.suite.harmless
            },
        }
        return CacheEntry(resampled, facts)

    def _harmless(self, name: str, pools: Mapping[str, Pool], bootstrap: Bootstrap) -> Figures:
        info, originals = self.suite.sets[name], pools["id"]
        if info.corruption:  # it is applied to the first test images
            originals = _part(originals, range(info.images))
        both = {"changed": pools[name], "originals": originals}
        found = self._detect(both, {**pools, "id": originals}, bootstrap).sources
        auroc = {f"auroc{end}": found["changed"][f"auroc{end}"] for end in _INTERVAL}
        return (
            _flagged(found["changed"]) | _flagged(found["originals"], "originals_flagged") | auroc
        )

    def _detect(
        self,
        sources: Mapping[str, Pool],
        pools: Mapping[str, Pool],
        bootstrap: Bootstrap,
        means: Mapping[str, Sequence[str]] | None = None,
    ) -> Detection:
        means = means or {"all": list(sources)}
        return detect(
            pools["id"], sources, pools["calibration"], bootstrap, means, self._seed_spread
        )

    def _cached(self, compute: Callable[[], CacheEntry], *inputs: object) -> CacheEntry:
        if not self._cache:
            return compute()
        key = digest(
            "figures", self._code, self.suite.identity, self.seed, self._seed_spread, inputs
        )
        return self._cache.fetch(key, compute)
