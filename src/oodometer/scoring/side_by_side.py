"""Trains the seeds of an extractor at once, since small networks share cores badly.

Each seed gets one core, so its weights don't depend on how many the machine has.
"""

from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, wait
from functools import partial
from threading import Event

from oodometer.scoring.fitting import Model, TrainingSamples
from oodometer.scoring.threads import compute_pool, thread_count

_REPORT_SECONDS = 0.2


def suits(seeds: Sequence[Model]) -> bool:
    """Whether these, which are all the seeds of one extractor, train side by side."""
    first = seeds[0]
    on_cpu = first.context.device == "cpu"
    return len(seeds) > 1 and on_cpu and first.trained and first.extractor.fits_side_by_side


def fit(seeds: Sequence[Model], train: TrainingSamples, outliers: TrainingSamples | None) -> None:
    """Train the seeds that the cache lacks. Progress is reported on the caller's thread."""
    if not (models := [each for each in seeds if each.must_train(train, outliers)]):
        return
    import torch  # noqa: F401 (the pool limits its threads)

    stage, progress = f"Fitting {models[0].spec.label}", models[0].context.progress
    progress(stage, 0, 1)
    exposed = models[0].extractor.track == "exposed"
    for samples in (train, outliers if exposed else None):
        for _ in samples or ():  # a dataset's code runs on this thread only
            pass
    steps, stopped = dict.fromkeys(models, (0, 1)), Event()

    def count(model: Model, _: str, done: int, total: int) -> None:
        if stopped.is_set():
            raise CancelledError
        steps[model] = done, total

    cores = thread_count()
    # With more seeds than cores they take turns, so that none is left to train alone at the end.
    with compute_pool(min(len(models), 3 * cores - 1) if cores > 1 else 1, 1) as pool:
        try:
            running = {
                pool.submit(m.fit, train, outliers, stage, partial(count, m)) for m in models
            }
            while running:
                finished, running = wait(running, _REPORT_SECONDS, FIRST_EXCEPTION)
                for each in finished:
                    each.result()
                done, totals = zip(*steps.values(), strict=True)
                progress(stage, sum(done), len(models) * max(totals))
        finally:
            stopped.set()
