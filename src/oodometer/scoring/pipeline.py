"""Takes a run's methods from images to scores, and computes only what the cache lacks."""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from oodometer.errors import PLUGIN_ERRORS, InputError
from oodometer.hashing import digest
from oodometer.monitoring.projection import Projection
from oodometer.registry import Array, Evidence, Sample, State
from oodometer.registry.sources import code_digest
from oodometer.scoring import batches, side_by_side
from oodometer.scoring.cache import CacheEntry
from oodometer.scoring.context import Context
from oodometer.scoring.extraction import CacheMissError, Extraction
from oodometer.scoring.fitted_method import FittedMethod
from oodometer.scoring.fitting import Model, TrainingSamples
from oodometer.scoring.forward import Request, forward
from oodometer.scoring.images import ImageSet
from oodometer.scoring.methods import Method
from oodometer.scoring.mixture import Mixture
from oodometer.scoring.outcomes import correctness, task_classes
from oodometer.scoring.spool import Spool
from oodometer.scoring.streaming import Stream

logger = logging.getLogger(__name__)

Pair = tuple[Method, Model]
"""A method under one training seed, which gives one row of scores."""
_ATTEMPTS = 10
_MAX_HALF = float(np.finfo(np.float16).max)


@dataclass(frozen=True)
class Scored:
    """What a method made of every set."""

    scores: dict[str, Array]
    """`[seeds, N]` by set."""
    dice: dict[str, Array]
    """`[seeds, N]` by set, NaN where there is no mask. Empty unless the extractor segments."""
    seconds: dict[str, float]
    """The cost of each stage over all seeds, as measured when it was computed."""
    correct: dict[str, Array] = field(default_factory=dict)
    """`[seeds, N]` by set, NaN where there is no label. It has the sets whose labels count, if
    the extractor is a classifier of the suite's task."""
    pixels: list[Mapping[str, State]] = field(default_factory=list)
    """For each seed, the summary of the heat maps of `id` and of each localised source."""


class Pipeline:
    """Fits methods on `train`, and on `outliers` if they are exposed, and scores the `targets`."""

    def __init__(
        self,
        context: Context,
        spool: Spool,
        train: ImageSet,
        outliers: ImageSet | None,
        targets: Mapping[str, ImageSet],
    ) -> None:
        self.context, self.train, self.outliers, self.targets = context, train, outliers, targets
        self.extraction = Extraction(context)
        self._training_samples = TrainingSamples(train, spool)
        self._outlier_samples = TrainingSamples(outliers, spool) if outliers else None
        self._train = Mixture("train images", [train])
        self._outliers = Mixture("development images", [outliers]) if outliers else None
        test_split_first = sorted(targets.values(), key=lambda images: images.name != "id")
        self._targets = Mixture("test images", test_split_first)
        localised = [name for name, images in targets.items() if images.localised]
        self._judged = ["id", *localised] if localised else []
        self._vectors: dict[Model, dict[str, Array]] = {}
        self._code = code_digest(Path(__file__))

    def run(self, methods: Sequence[Method]) -> dict[Method, Scored]:
        """Return the scores of each method that succeeds. One that fails gets its `failure` set."""
        self.fit(methods)
        missing = self.missing(methods)
        logger.info("%d of %d rows of scores are not cached", len(missing), len(_pairs(methods)))
        self._extract(missing)
        entries = {}
        for done, pair in enumerate(pairs := _pairs(methods), 1):
            entries[pair] = self._cached_scores(*pair)
            if missing:
                self.context.progress("Scoring", done, len(pairs))
        return {
            method: self._stacked(method, [e for m in method.models if (e := entries[method, m])])
            for method in methods
            if not method.failure
        }

    def fit(self, methods: Sequence[Method], number: int | None = None) -> None:
        """Fit each extractor under every training seed, or only under the one of this `number`."""
        for seeds in dict.fromkeys(tuple(method.seeds) for method in methods):
            try:
                chosen = seeds if number is None else seeds[number : number + 1]
                if side_by_side.suits(seeds):
                    side_by_side.fit(chosen, self._training_samples, self._outlier_samples)
                for model in chosen:
                    which = f" ({model.number + 1} of {len(seeds)})" if len(seeds) > 1 else ""
                    stage = f"Fitting {model.spec.label}{which}"
                    model.fit(self._training_samples, self._outlier_samples, stage)
            except InputError:
                raise
            except PLUGIN_ERRORS as error:
                for method in methods:
                    if method.seeds[0] is seeds[0]:
                        method.fail("extractor", error)

    def features(self, model: Model) -> dict[str, Evidence]:
        """The pooled features and logits of each scored set, from the cache if they are there."""
        model.fit(self._training_samples, self._outlier_samples, f"Fitting {model.spec.label}")
        outputs, slices = self._outputs(self._targets, model), self._targets.slices
        return {n: batches.as_evidence(batches.rows_of(outputs, slices[n])) for n in self.targets}

    def vectors(self, model: Model) -> dict[str, Array]:
        """The features of each scored set as feature monitors read them, if there are any."""
        if model not in self._vectors:
            scored, self._vectors[model] = self.features(model), {}
            if train := batches.as_evidence(self._outputs(self._train, model)).features:
                projection, _ = Projection.fit(train, self.train.labels_and_groups["groups"])
                for name, evidence in scored.items():
                    vectors = projection(evidence.features).clip(-_MAX_HALF, _MAX_HALF)
                    self._vectors[model][name] = vectors.astype(np.float16)
        return self._vectors[model]

    def _outputs(self, images: Mixture, model: Model) -> State:
        self.extraction.run(images, {model: []})
        return self.extraction.outputs(images, model).arrays

    def heat_maps(
        self, method: Method, places: Sequence[tuple[str, int]]
    ) -> list[tuple[Sample, Array]]:
        """Some images, each named by its set and index, with their maps under the first seed."""
        self.fit([method])
        model, maps = method.models[0], []
        for images in self._fitted_on(method):
            self.extraction.run(images, {model: [method]})
        if method.failure:
            raise InputError(f"{method.label}: {method.failure}")
        fitted, _ = self._fit_scorer(method, model)
        samples = [self.targets[name].load(index) for name, index in places]
        requests = (Request(model, [sample], method.wants_maps, None) for sample in samples)
        for _, passes in forward(requests):
            maps += [fitted.heat_maps(found)[1][0] for found in passes]
        return list(zip(samples, maps, strict=True))

    def is_streamed(self, method: Method) -> bool:
        """Whether it is fitted before the test images pass, and then scores them batch by batch.

        That way neither its heat maps nor a large summary are ever held for all images at once.
        """
        return method.scorer.large_summary or (method.localises and bool(self._judged))

    def identity(self, methods: Sequence[Method]) -> str:
        """A digest that is equal in two processes if they would make the same cache entries."""
        plugins = [
            (each.spec.key, each.seeds[0].spec.key, each.seeds[0].weights) for each in methods
        ]
        sets = [each.key for each in (self.train, *self.targets.values())]
        return digest(self._code, self.context.device_type, plugins, sets, self._judged)

    def missing(self, methods: Sequence[Method]) -> list[Pair]:
        """The pairs whose scores are not cached."""
        return [pair for pair in _pairs(methods) if not self.context.cache.has(self._key(*pair))]

    def wanted(self, pairs: Sequence[Pair]) -> dict[Mixture, dict[Model, list[Method]]]:
        """The passes whose outputs these pairs need cached: by images, by model, for whom."""
        wanted: dict[Mixture, dict[Model, list[Method]]] = {}
        for method, model in pairs:
            scored = [] if self.is_streamed(method) else [self._targets]
            for images in [*self._fitted_on(method), *scored]:
                wanted.setdefault(images, {}).setdefault(model, []).append(method)
        return wanted

    def _fitted_on(self, method: Method) -> list[Mixture]:
        if not method.spec.overrides("fit"):
            return []
        if self._outliers and method.scorer.track == "exposed":
            return [self._train, self._outliers]
        return [self._train]

    def _extract(self, pairs: Sequence[Pair]) -> None:
        """Run the passes that these pairs need. Those that are streamed are scored on the way."""
        wanted = self.wanted(pairs)
        on_targets = wanted.pop(self._targets, {})
        for images, methods in wanted.items():
            self.extraction.run(images, methods)
        streams = self._streams([pair for pair in pairs if self.is_streamed(pair[0])])
        for stream in streams:
            on_targets.setdefault(stream.fitted.model, []).append(stream.fitted.method)
        self.extraction.run(self._targets, on_targets, streams=list(streams))
        for stream, seconds in streams.items():
            method, model = stream.fitted.method, stream.fitted.model
            if stream.complete and not method.failure:
                with suppress(CacheMissError):  # `_cached_scores` tries again
                    own = self.extraction.outputs(self._targets, model)
                    seconds["score"] += stream.seconds
                    entry = _scores_entry(stream.arrays(), own, seconds)
                    self.context.cache.put(self._key(method, model), entry)

    def _streams(self, pairs: Sequence[Pair]) -> dict[Stream, dict[str, float]]:
        """Fit each scorer, and say what that cost."""
        streams = {}
        for done, (method, model) in enumerate(pairs):
            self.context.progress("Fitting scorers", done, len(pairs))
            try:
                if not method.failure:
                    fitted, seconds = self._fit_scorer(method, model)
                    judged = self._judged if method.localises else []
                    streams[Stream(fitted, self._targets, judged)] = seconds
            except CacheMissError:
                pass  # `_cached_scores` tries again
            except PLUGIN_ERRORS as error:
                method.fail("scorer", error)
            self.context.progress("Fitting scorers", done + 1, len(pairs))
        return streams

    def _key(self, method: Method, model: Model) -> str:
        return digest(
            "scores",
            [self._code, method.spec.key, method.model_keys(model)],
            [self.context.seed, model.number, self.context.device_type, self.context.target],
            [images.sets[0].key for images in self._fitted_on(method)],
            {name: images.key for name, images in self.targets.items()},
            # The rows of an entry follow this order, which the digest of a mapping leaves out.
            list(self._targets.slices),
            sorted(self._judged) if method.localises else [],
        )

    def _cached_scores(self, method: Method, model: Model) -> CacheEntry | None:
        key = self._key(method, model)
        for _ in range(_ATTEMPTS):
            if (entry := self.context.cache.get(key)) or method.failure:
                return entry
            try:
                entry = self._score(method, model)
            except CacheMissError:
                self._extract([(method, model)])
            except PLUGIN_ERRORS as error:
                method.fail("scorer", error)
            else:
                return self.context.cache.put(key, entry)
        raise InputError(f"{self.context.cache.folder}: the cache loses what is written to it")

    def _fit_scorer(self, method: Method, model: Model) -> tuple[FittedMethod, dict[str, float]]:
        """The scorer, fitted on cached outputs, and the seconds of each stage so far."""
        logger.info("Fitting %s, seed number %d", method.label, model.number)
        needed = self._fitted_on(method)
        cached = {images: self.extraction.outputs(images, model, method) for images in needed}
        reference, outliers = {}, None
        if self._train in cached:
            reference = cached[self._train].arrays | self.train.labels_and_groups
        if self._outliers and self._outliers in cached:
            outliers = cached[self._outliers].arrays, len(self._outliers.items)
        began = time.perf_counter()
        fitted = FittedMethod.fit(method, model, reference, outliers)
        return fitted, {
            "extract": sum(entry.facts["seconds"] for entry in cached.values()),
            "score": time.perf_counter() - began,
        }

    def _score(self, method: Method, model: Model) -> CacheEntry:
        if self.is_streamed(method):  # its scores are made during a pass
            raise CacheMissError
        outputs, order = self.extraction.outputs(self._targets, model, method), self._targets.order
        fitted, seconds = self._fit_scorer(method, model)
        began = time.perf_counter()
        scores = np.empty(len(order))
        scores[order] = fitted.score_outputs(batches.rows_of(outputs.arrays, order), len(order))
        seconds["score"] += time.perf_counter() - began
        return _scores_entry({"scores": scores}, outputs, seconds)

    def _stacked(self, method: Method, entries: Sequence[CacheEntry]) -> Scored:
        def by_set(kind: str) -> dict[str, Array]:
            if kind not in entries[0].arrays:
                return {}
            stacked = np.stack([entry.arrays[kind] for entry in entries])
            return {name: stacked[:, self._targets.slices[name]].copy() for name in self.targets}

        seconds = {"fit": sum(model.fit_seconds for model in method.seeds)}
        for stage in entries[0].facts:
            seconds[stage] = sum(entry.facts[stage] for entry in entries)
        dice = by_set("outcomes/dice")
        for name, values in dice.items():
            if self.targets[name].same_classes is False:
                values[:] = np.nan
        correct = {}
        if chosen := by_set("outcomes/column"):
            columns = int(entries[0].arrays["outcomes/columns"][0])
            if (classes := task_classes(method.seeds[0], columns, self.train)) is not None:
                found = {n: correctness(classes[chosen[n]], self.targets[n]) for n in chosen}
                correct = {name: values for name, values in found.items() if values is not None}
        pixels: list[Mapping[str, State]] = [
            {name: _pixels_of(entry, name) for name in self._judged} for entry in entries
        ]
        localised = self._judged and all(each["id"] for each in pixels)
        return Scored(by_set("scores"), dice, seconds, correct, pixels if localised else [])


def _scores_entry(own: State, outputs: CacheEntry, seconds: dict[str, float]) -> CacheEntry:
    """A method's `own` arrays, with the outcomes from the `outputs` of the test images."""
    outcomes = batches.prefixed(batches.with_prefix(outputs.arrays, "outcomes"), "outcomes")
    extract = seconds["extract"] + outputs.facts["seconds"]
    return CacheEntry(outcomes | own, seconds | {"extract": extract})


def _pixels_of(entry: CacheEntry, name: str) -> State:
    found = batches.with_prefix(entry.arrays, f"pixels/{name}")
    return {key: array for key, array in found.items() if "/" not in key}  # of sources `a`, `a/b`


def _pairs(methods: Sequence[Method]) -> list[Pair]:
    return [(each, model) for each in methods if not each.failure for model in each.models]
