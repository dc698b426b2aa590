"""Work on threads, in order and in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

_MAX_THREADS = 8


def core_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(asked) if asked.isdigit() else cores or 1)


def thread_count() -> int:
    return min(_MAX_THREADS, core_count())


def in_parallel[In, Out](work: Callable[[In], Out], items: Iterable[In]) -> Iterator[Out]:
    """Like `map`, on threads. They help where the time goes to numpy, torch or a decoder."""
    if (threads := thread_count()) == 1:
        yield from map(work, items)
        return
    pool, waiting = ThreadPoolExecutor(threads), deque[Future[Out]]()
    try:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def in_groups[In](items: Iterable[In], size: int) -> Iterator[list[In]]:
    """Yield lists of `size` items. The last may be shorter."""
    rest = iter(items)
    while group := list(islice(rest, size)):
        yield group
