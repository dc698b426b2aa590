"""Runs batches through their extractors: on all cores where that is safe, and within memory."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Any

from oodometer.errors import PLUGIN_ERRORS
from oodometer.registry import Batch, Evidence, Sample, State
from oodometer.scoring.batches import as_batch, batch_size_for
from oodometer.scoring.fitting import Model
from oodometer.scoring.process_tuning import reusing_memory
from oodometer.scoring.threads import compute_pool, core_count, in_groups, thread_count

_LARGE_IMAGE = 2**20


@dataclass(frozen=True)
class Request[T]:
    """A batch for a model. Its `tag` comes back with its passes."""

    model: Model | None
    """None for a request with no samples, which just keeps its place in the order."""
    samples: Sequence[Sample]
    wants_maps: bool
    tag: T
    read_ahead: Callable[[Pass, int], None] | None = None
    """Called with each pass that runs on a thread of its own, there, and with the thread count."""


@dataclass(frozen=True)
class Pass:
    """One forward pass. A request takes several if it doesn't fit in memory."""

    samples: Sequence[Sample]
    batch: Batch
    evidence: Evidence
    seconds: float
    read: dict[object, tuple[State, float]] = field(default_factory=dict)
    """What `read_ahead` has made of it, and in how many seconds, by reader."""


Answer = Iterator[Pass]
"""The passes of one request. Iterating raises the extractor's error, if there is one.

Read each pass before asking for the next, since an extractor may reuse its buffers.
"""


def forward[T](requests: Iterable[Request[T]]) -> Iterator[tuple[T, Answer]]:
    """Run the requests, and yield the tag and the passes of each, in order.

    A core with a batch of its own is quicker than a batch shared among cores, and the caller's
    thread is then free to prepare images and reduce maps.
    """
    threads, pool, reusing = thread_count(), None, False
    waiting: deque[tuple[T, Future[list[Pass]] | Request[T]]] = deque()
    with ExitStack() as stack:
        for request in requests:
            if not reusing and request.samples and request.samples[0].image.size > _LARGE_IMAGE:
                stack.enter_context(reusing_memory())
                reusing = True
            if threads > 1 and _suits_threads(request):
                pool = pool or stack.enter_context(compute_pool(threads, core_count() // threads))
                waiting.append((request.tag, pool.submit(_at_once, request, threads)))
            else:
                waiting.append((request.tag, request))
            while waiting and (pool is None or len(waiting) > 2 * threads):
                yield waiting[0][0], _answer(waiting.popleft()[1])
        while waiting:
            yield waiting[0][0], _answer(waiting.popleft()[1])


def batch_size(model: Model, shape: tuple[int, ...]) -> int:
    """How many images of this shape the model should get at once."""
    size = batch_size_for(shape)
    with suppress(*PLUGIN_ERRORS):  # if it can't load, its first pass says so
        if model.context.device == "cpu" and (limit := model.loaded.batch_limit(shape)) is not None:
            return max(1, min(size, int(limit)))
    return size


def _suits_threads(request: Request[Any]) -> bool:
    model = request.model
    if any(each.image.ndim > 3 and each.image.size > _LARGE_IMAGE for each in request.samples):
        return False  # several such volumes at once would take too much memory
    try:
        return bool(model and model.context.device == "cpu" and model.loaded.thread_safe)
    except PLUGIN_ERRORS:
        return False  # and `_answer` reports it


def _at_once(request: Request[Any], threads: int) -> list[Pass]:
    passes = list(_passes(request.model, request.samples, request.wants_maps, threads))
    if request.read_ahead:
        for each in passes:
            request.read_ahead(each, threads)
    return passes


def _answer(work: Future[list[Pass]] | Request[Any]) -> Answer:
    if isinstance(work, Future):
        yield from work.result()
    else:
        yield from _passes(work.model, work.samples, work.wants_maps, 1)


def _passes(
    model: Model | None, samples: Sequence[Sample], wants_maps: bool, threads: int
) -> Iterator[Pass]:
    if model is None:
        return
    extractor = model.loaded
    for some in in_groups(samples, model.most_images):
        batch, began = as_batch(some, model.seed, wants_maps), time.perf_counter()
        try:
            evidence = extractor.extract(batch)
        except (MemoryError, RuntimeError) as error:
            if len(some) == 1 or not _out_of_memory(error):
                raise
        else:
            yield Pass(some, batch, evidence, (time.perf_counter() - began) / threads)
            del evidence  # free the maps before the next pass
            continue
        # Out here, since the error's traceback held on to the memory.
        model.most_images = len(some) // 2
        yield from _passes(model, some, wants_maps, threads)


def _out_of_memory(error: Exception) -> bool:
    signs = "out of memory", "allocate memory"
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)
