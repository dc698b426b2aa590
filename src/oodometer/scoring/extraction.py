"""The forward passes of a run: each image is prepared once, and each network runs once on it.

Outputs are cached by chunk, so an interrupted run loses one round at most. A new scorer runs a
network again only if it must `reduce` something that is never stored, or must be shown the
test images as a stream.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from oodometer.errors import PLUGIN_ERRORS
from oodometer.hashing import digest
from oodometer.registry import Array, State
from oodometer.registry.sources import code_digest
from oodometer.scoring import batches
from oodometer.scoring.cache import CacheEntry
from oodometer.scoring.context import Context
from oodometer.scoring.ensemble import Ensemble
from oodometer.scoring.fitting import Model
from oodometer.scoring.forward import Pass, Request, batch_size, forward
from oodometer.scoring.methods import Method
from oodometer.scoring.mixture import Chunk, Mixture, Place, Round
from oodometer.scoring.outcomes import outcomes_of
from oodometer.scoring.streaming import Stream
from oodometer.scoring.threads import in_groups, in_parallel

_LOADED_IMAGES, _LOADED_VALUES = 512, 2**22
_KEPT_BYTES = 512 * 2**20
_SHARED_PASS_BYTES = 256 * 2**20


class CacheMissError(Exception):
    """An entry is absent: it was damaged, or pruned during the run. Extracting again mends it."""


@dataclass
class _Work:
    """The outputs that are not cached yet for one round and one model."""

    round: Round
    model: Model
    methods: Sequence[Method]
    chunks: set[Chunk]
    parts: dict[Method | None, list[State]]
    """Each batch's outputs: the summaries by method, and under None the model's own."""
    places: list[Place]
    """The images, in the order in which they go through the network."""
    streams: Sequence[Stream]
    seconds: dict[Method | None, float] = field(default_factory=lambda: defaultdict(float))
    done: int = 0


class Extraction:
    """Fills the cache with the outputs of models, and reads them back."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.code = code_digest(Path(__file__))
        self._kept: dict[tuple[Mixture, Model], CacheEntry] = {}

    def run(
        self,
        images: Mixture,
        wanted: Mapping[Model, Sequence[Method]],
        rounds: slice = slice(None),
        streams: Sequence[Stream] = (),
    ) -> None:
        """Compute what the cache lacks, and show every pass to the `streams` of its model.

        A plug-in's error fails only its own methods. Those of the streams are among `wanted`.
        """
        stage, total, done = f"Extracting {images.name}", len(images.items) * len(wanted), 0
        requests = (
            each for one in images.rounds[rounds] for each in self._requests(one, wanted, streams)
        )
        for work, passes in forward(requests):
            self.context.progress(stage, done, total)
            if _all_failed(work.methods):
                continue
            try:
                for each in passes:
                    self._collect(work, each)
                    done += len(each.samples)
                    del each  # to free the maps before the next pass
            except PLUGIN_ERRORS as error:
                if not work.methods:
                    raise
                for method in work.methods:
                    method.fail("extractor", error)
            if work.done == len(work.places):
                self._store(work)

    def outputs(self, images: Mixture, model: Model, method: Method | None = None) -> CacheEntry:
        """The cached outputs of every image, with the summaries of `method`, and their seconds."""
        own = self._kept.pop((images, model), None) or self._read(images, model, None)
        self._keep((images, model), own)
        if method is None or not method.needs_the_pass:
            return own
        summaries = self._read(images, model, method)
        seconds = own.facts["seconds"] + summaries.facts["seconds"]
        return CacheEntry(own.arrays | summaries.arrays, {"seconds": seconds})

    def _read(self, images: Mixture, model: Model, method: Method | None) -> CacheEntry:
        keys = [self._key(chunk, its_round, model, method) for chunk, its_round in images.chunks]
        entries = list(filter(None, in_parallel(self.context.cache.get, keys)))
        if len(entries) < len(keys):
            raise CacheMissError
        seconds = sum(entry.facts["seconds"] for entry in entries)
        return CacheEntry(batches.joined([entry.arrays for entry in entries]), {"seconds": seconds})

    def _keep(self, key: tuple[Mixture, Model], entry: CacheEntry) -> None:
        """Hold outputs in memory for the next scorer, and drop those unused for longest."""
        for array in entry.arrays.values():
            array.flags.writeable = False
        self._kept[key] = entry
        while sum(each.nbytes for each in self._kept.values()) > _KEPT_BYTES:
            del self._kept[next(iter(self._kept))]

    def _key(self, chunk: Chunk, its_round: Round, model: Model, method: Method | None) -> str:
        if method is None:
            return digest("outputs", self.code, model.key, chunk.key, self.context.target)
        # If only one source had changed, its images would come to `reduce` by themselves. So the
        # summaries of a scorer that isn't ours are made again for the whole round.
        company = None if method.spec.entry.module.startswith("oodometer.") else its_round.key
        return digest(
            "summaries",
            [self.code, method.spec.key, method.model_keys(model)],
            [chunk.key, company, self.context.target],
        )

    def _work(
        self, this_round: Round, model: Model, methods: Sequence[Method], streams: Sequence[Stream]
    ) -> _Work | None:
        streams = [s for s in streams if s.fitted.model is model and not s.fitted.method.failure]
        streamed = {stream.fitted.method for stream in streams}
        reducing = [m for m in methods if m.needs_the_pass and not m.failure and m not in streamed]
        lacking = [
            (chunk, method)
            for method in (None, *reducing)
            for chunk in this_round.chunks
            if not self.context.cache.has(self._key(chunk, this_round, model, method))
        ]
        if not (lacking or streams) or _all_failed(methods):
            return None
        chunks = set(this_round.chunks) if streams else {chunk for chunk, _ in lacking}
        places = [place for place in this_round.shuffled if place[0] in chunks]
        parts: dict[Method | None, list[State]] = {each: [] for _, each in lacking}
        return _Work(this_round, model, methods, chunks, parts, places, streams)

    def _requests(
        self, this_round: Round, wanted: Mapping[Model, Sequence[Method]], streams: Sequence[Stream]
    ) -> Iterator[Request[_Work]]:
        possible = (self._work(this_round, *pair, streams) for pair in wanted.items())
        works = [work for work in possible if work]
        if not works:
            return
        shape = this_round.chunks[0].images.items[0].shape
        at_once = batches.batch_size_for(shape, _LOADED_IMAGES, _LOADED_VALUES)
        at_once -= at_once % batches.batch_size_for(shape)  # torch is slow on a lone volume
        needed = set().union(*(work.chunks for work in works))
        for places in in_groups((p for p in this_round.shuffled if p[0] in needed), at_once):
            loaded = [(chunk, chunk.images.load(index)) for chunk, index in places]
            for work in works:
                samples = [sample for chunk, sample in loaded if chunk in work.chunks]
                size = self.context.batch_size or batch_size(work.model, shape)
                readers = [*work.parts, *(stream.fitted.method for stream in work.streams)]
                wants_maps = any(method and method.wants_maps for method in readers)
                read_ahead = partial(self._read_ahead, _for_threads(work.parts))
                for batch in [] if _all_failed(work.methods) else in_groups(samples, size):
                    yield Request(work.model, batch, wants_maps, work, read_ahead)

    def _read_ahead(self, methods: Sequence[Method], found: Pass, threads: int) -> None:
        """Let the scorers that run networks themselves do so on the thread of the pass."""
        shared = _sharing_dropout(found, methods)
        for method in methods:
            began = time.perf_counter()
            with suppress(*PLUGIN_ERRORS):  # `_collect` tries again, and reports it
                outputs = self._read_pass(method, shared)
                found.read[method] = outputs, (time.perf_counter() - began) / threads

    def _collect(self, work: _Work, found: Pass) -> None:
        evidence, count = found.evidence, len(found.samples)
        work.seconds[None] += found.seconds
        readers = [*work.parts, *(stream.fitted.method for stream in work.streams)]
        found = _sharing_dropout(found, [m for m in readers if m and m not in found.read])
        for method, parts in work.parts.items():
            if method is None:
                outputs = batches.cacheable_outputs(evidence, count, work.model.extractor.segments)
                parts.append(outputs | outcomes_of(evidence, found.samples, self.context.target))
            elif method in found.read:
                outputs, seconds = found.read[method]
                parts.append(outputs)
                work.seconds[method] += seconds
            elif not method.failure:
                began = time.perf_counter()
                try:
                    parts.append(self._read_pass(method, found))
                except PLUGIN_ERRORS as error:
                    method.fail("scorer", error)
                work.seconds[method] += time.perf_counter() - began
        places = work.places[work.done : work.done + count]
        for stream in work.streams:
            if not (method := stream.fitted.method).failure:
                began = time.perf_counter()
                try:
                    stream.keep(self._read_pass(method, found, stream, places), places)
                except PLUGIN_ERRORS as error:
                    method.fail("scorer", error)
                stream.seconds += time.perf_counter() - began
        work.done += count

    def _read_pass(
        self,
        method: Method,
        found: Pass,
        stream: Stream | None = None,
        places: Sequence[Place] = (),
    ) -> State:
        """A method's summaries or its stream's scores, and an ensemble's own outcomes."""
        ensemble = Ensemble(method.seeds, found.batch, found.evidence)
        if method.is_ensemble:
            found = replace(found, evidence=replace(found.evidence, members=ensemble.logits))
        if stream:
            outputs = {"scores": stream.score(found, places)}
        else:
            outputs = method.summarise(found.evidence, len(found.samples), found.batch)
        if method.is_ensemble:
            outputs |= outcomes_of(ensemble.prediction(), found.samples, self.context.target)
        return outputs

    def _store(self, work: _Work) -> None:
        """Undo the shuffle, and write one entry for each chunk."""
        row_of = {place: row for row, place in enumerate(work.places)}
        for method, parts in work.parts.items():
            if method and method.failure:
                continue
            try:
                outputs = batches.joined(parts)
            except (KeyError, ValueError) as error:
                for each in [method] if method else work.methods:
                    each.fail("its arrays differ in name or width from batch to batch", error)
                continue
            for chunk in work.chunks:
                rows = np.array([row_of[chunk, index] for index in chunk.indices])
                seconds = work.seconds[method] * len(rows) / len(work.places)
                entry = CacheEntry(batches.rows_of(outputs, rows), {"seconds": seconds})
                self.context.cache.put(self._key(chunk, work.round, work.model, method), entry)


def _for_threads(methods: Iterable[Method | None]) -> list[Method]:
    """The methods that may read a pass on its thread, with their ensembles loaded."""
    ready = []
    for method in methods:
        if method and method.scorer.thread_safe and not method.failure:
            members = method.seeds if method.is_ensemble else ()
            with suppress(*PLUGIN_ERRORS):  # if one can't load, `_collect` says so
                if all(member.loaded.thread_safe for member in members):
                    ready.append(method)
    return ready


def _sharing_dropout(found: Pass, readers: Sequence[Method]) -> Pass:
    """Keep the dropout passes for the next scorer that asks for as many, if they are small."""
    run, logits = found.evidence.dropout, found.evidence.logits
    if run is None or logits is None or sum("dropout" in m.scorer.needs for m in readers) < 2:
        return found
    # Copies, since an extractor may reuse its buffers, and a scorer may work in place.
    kept = cache(lambda count: [np.array(each) for each in run(count)])

    def passes(count: int) -> Iterator[Array]:
        small = count * np.asarray(logits).nbytes <= _SHARED_PASS_BYTES
        return map(np.copy, kept(count)) if small else run(count)

    return replace(found, evidence=replace(found.evidence, dropout=passes))


def _all_failed(methods: Sequence[Method]) -> bool:
    return bool(methods) and all(method.failure for method in methods)
