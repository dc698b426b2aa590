"""Fits extractors, through the cache."""

import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from oodometer.errors import PLUGIN_ERRORS, InputError, describe_error
from oodometer.hashing import derive_seed, digest
from oodometer.registry import Extractor, Sample, State, Training
from oodometer.registry.sources import code_digest
from oodometer.registry.specs import Spec
from oodometer.registry.vocabulary import check_words
from oodometer.scoring.cache import CacheEntry
from oodometer.scoring.context import Context, Progress
from oodometer.scoring.images import ImageSet
from oodometer.scoring.spool import Spool


class TrainingSamples(Sequence[Sample]):
    """A set as `fit` sees it: preprocessed once, and with numbers in place of ids and patients."""

    def __init__(self, images: ImageSet, spool: Spool) -> None:
        self.images = images
        self._reads = [spool.on_first_use(partial(self._make, i)) for i in range(len(images))]

    def _make(self, index: int) -> Sample:
        group = str(self.images.groups[index])
        return self.images.load(index).replace(id=str(index), group=group, anomaly_mask=None)

    def __len__(self) -> int:
        return len(self._reads)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [read() for read in self._reads[index]]
        return self._reads[index]()


@dataclass(eq=False)
class Model:
    """One extractor with one training seed, or one of its checkpoints."""

    spec: Spec
    context: Context
    number: int = 0
    key: str = field(init=False)
    """Identifies the evidence that it gives, once it is fitted."""
    fit_seconds: float = 0.0
    state: State = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.extractor: Extractor = self._create()
        self._member = self.number if self.extractor.ensemble_size() else 0
        self._fitted = False
        self.most_images = sys.maxsize
        """The largest batch to try. It is halved after running out of memory."""
        self._quick_digest = self.extractor.quick_digest()
        if self._quick_digest is None:
            found = self._prepared.facts
        else:
            found = self.context.cache.fetch(self._prepared_key, lambda: self._prepared).facts
        self.weights, self.extractor.provides = found["weights"], tuple(found["provides"])
        self.trained = self.spec.overrides("fit") and self.extractor.seeded
        uses_seed = self.trained or "dropout" in self.extractor.provides
        self.seed = derive_seed(self.context.seed, self.number) % 2**32 if uses_seed else 0
        device = self.context.device_type
        self.key = digest(self.spec.key, self._member, self.weights, self.seed, device)

    def _create(self) -> Extractor:
        extractor: Extractor = self.spec.create()
        extractor.choose_member(self.number)
        return extractor

    @cached_property
    def _prepared(self) -> CacheEntry:
        weights = self.extractor.prepare()
        check_words("extractor", self.extractor)
        return CacheEntry({}, {"weights": weights, "provides": self.extractor.provides})

    @property
    def _prepared_key(self) -> str:
        code = code_digest(Path(__file__))
        return digest("prepared", self.spec.key, self._member, self._quick_digest, code)

    def _fit_key(self, train: TrainingSamples, outliers: TrainingSamples | None) -> str:
        exposed = outliers.images.key if outliers and self.extractor.track == "exposed" else None
        data = train.images.key, exposed, self.context.target
        return digest("fit", self.key, self.number, data, code_digest(Path(__file__)))

    def must_train(self, train: TrainingSamples, outliers: TrainingSamples | None) -> bool:
        """Whether `fit` would have to train it."""
        return not (self._fitted or self.context.cache.has(self._fit_key(train, outliers)))

    def fit(
        self,
        train: TrainingSamples,
        outliers: TrainingSamples | None,
        stage: str,
        progress: Progress | None = None,
    ) -> None:
        """Train the extractor, or take its state from the cache. `stage` names it in progress."""
        if self._fitted or not self.spec.overrides("fit"):
            return
        cache, context, report = self.context.cache, self.context, progress or self.context.progress
        outliers = outliers if self.extractor.track == "exposed" else None
        key = self._fit_key(train, outliers)
        unfinished = digest("checkpoint", key)

        def train_now() -> CacheEntry:
            earlier = cache.get(unfinished)
            start = time.perf_counter() - (earlier.facts["seconds"] if earlier else 0)

            def timed(state: State) -> CacheEntry:
                return CacheEntry(state or {}, {"seconds": time.perf_counter() - start})

            def checkpoint(state: State) -> None:
                cache.put(unfinished, timed(state))

            report(stage, 0, 1)
            training = Training(
                samples=train,
                seed=self.seed,
                device=context.device,
                target=context.target,
                outliers=outliers or (),
                resume=earlier.arrays if earlier else None,
                checkpoint=checkpoint,
                progress=partial(report, stage),
                member=self.number,
            )
            # A throwaway instance, so that a cold run too has nothing but what `fit` returns.
            learner = self._create()
            learner.prepare()
            return timed(learner.fit(training))

        entry = cache.fetch(key, train_now)
        cache.discard(unfinished)
        self.state, self.fit_seconds = entry.arrays, entry.facts["seconds"]
        # The key covers the weights themselves, in case the same fit ever comes out differently.
        self.key, self._fitted = digest(self.key, entry.arrays), True

    @cached_property
    def loaded(self) -> Extractor:
        """The extractor, ready to extract."""
        if self._prepared.facts["weights"] != self.weights:
            self.context.cache.discard(self._prepared_key)
            raise InputError(f"{self.spec.label}: its weights have just changed; run again")
        self.extractor.load(self.state, self.context.device)
        return self.extractor


def models_of(spec: Spec, seeds: int, context: Context) -> list[Model]:
    """One model for each checkpoint or training seed, or one if the seed makes no difference."""
    try:
        first = Model(spec, context)
        count = first.extractor.ensemble_size() or (seeds if first.trained else 1)
        return [first, *(Model(spec, context, number) for number in range(1, count))]
    except InputError:
        raise
    except PLUGIN_ERRORS as error:
        if context.raise_errors:
            raise
        raise InputError(f"extractor {spec.label}: {describe_error(error)}") from error
