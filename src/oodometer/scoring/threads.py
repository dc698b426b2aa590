"""Work on threads, in order and in bounded memory."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any

from threadpoolctl import threadpool_limits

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


@contextmanager
def compute_pool(threads: int, cores_each: int) -> Iterator[ThreadPoolExecutor]:
    """Threads that each hold torch, if it has been imported, to this many cores."""
    torch: Any = sys.modules.get("torch")

    def start() -> None:
        if torch:
            torch.get_num_threads()  # or its first use here would reset the count
            torch.set_num_threads(cores_each)

    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1, "blas"))  # its idle threads would spin
        if torch:
            stack.callback(torch.set_num_threads, torch.get_num_threads())
        pool = ThreadPoolExecutor(threads, initializer=start)
        stack.callback(pool.shutdown, cancel_futures=True)
        yield pool


def in_groups[In](items: Iterable[In], size: int) -> Iterator[list[In]]:
    """Yield lists of `size` items. The last may be shorter."""
    rest = iter(items)
    while group := list(islice(rest, size)):
        yield group
