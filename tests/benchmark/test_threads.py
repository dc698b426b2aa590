"""Work that goes to threads gives what one thread gives."""

import threading

import numpy as np
import pytest
import torch

import oodometer

VOLUMES = """
    @dataset("blobs")
    class Blobs(Dataset):
        def splits(self, folders):
            def record(number):
                image = np.random.default_rng(number).random((1, 8, 8, 8), np.float32)
                sample = Sample(image, (1.0,) * 3, mask=(image[0] > 0.5).astype(np.uint8))
                return Record(str(number), lambda: sample)
            starts = dict(train=0, calibration=10, test=20)
            return {name: [record(n + i) for i in range(6)] for name, n in starts.items()}
"""
SUITE = """
extractors = ["unet:steps=4,width=2,levels=2,patch=4,dropout=0.3"]
scorers = ["dum", "mc-dropout:passes=3", "mutual-information:passes=3", "deep-ensemble"]
monitors = []
corruptions = ["noise"]
seeds = 3
resamples = 100
datasets.own.type = "blobs"
id.dataset = "own"
"""
COUNTED = """
    @extractor("counted")
    class Counted(Extractor):
        provides = ("logits", "dropout")
        thread_safe = {thread_safe}
        def extract(self, batch):
            logits = batch.images[:, 0, 0, :3]
            def dropout(passes):
                with open("{log}", "a") as file:
                    print(len(logits), file=file)
                for number in range(passes):
                    buffer[:] = np.abs(np.sin(logits * (number + 1)))
                    yield buffer
            buffer = logits.copy()
            return Evidence(logits=logits, dropout=dropout)
"""
ENDLESS = """
    import time

    @extractor("endless")
    class Endless(Extractor):
        fits_side_by_side = True
        def fit(self, training):
            for step in range(10_000):
                if training.member == {failing}:
                    raise ValueError("no gradient")
                training.progress(step, 10_000)
                time.sleep(0.01)
            Path("{log}").touch()
        def extract(self, batch):
            return Evidence(features=dict(x=batch.images[:, 0, 0]))
"""


def test_unets_train_and_score_on_threads_as_on_one(project, monkeypatch):
    plugin, found = project.plugin(VOLUMES), []
    project.suite.write_text(SUITE)
    usual, callers = torch.get_num_threads(), set()
    for threads in "13":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        results = oodometer.run(
            project.suite,
            plugins=[plugin],
            cache=project.folder / threads,
            batch_size=2,
            raise_errors=True,
            progress=lambda *_: callers.add(threading.current_thread()),
        )
        found.append(results.scores["score"].to_numpy())
    assert len(np.unique(found[0])) > 50
    assert found[1] == pytest.approx(found[0], rel=1e-3, abs=1e-7)
    assert callers == {threading.current_thread()}
    assert torch.get_num_threads() == usual


@pytest.mark.parametrize("thread_safe", [False, True])
def test_scorers_share_their_dropout_passes(project, monkeypatch, thread_safe):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    log = project.folder / "log"
    plugin = project.plugin(COUNTED.format(log=log, thread_safe=thread_safe))

    def run(*scorers):
        log.write_text("")
        options = {"extractors": ["counted"], "cache": project.folder / "".join(scorers)}
        scores = project.run(plugins=[plugin], scorers=scorers, raise_errors=True, **options).scores
        own = scores["score"][scores["extractor"] == "counted"]
        return sorted(own), sum(map(int, log.read_text().split()))

    (first, images), (second, _) = run("mc-dropout"), run("mutual-information")
    assert len(first) > 100
    assert run("mc-dropout", "mutual-information") == (sorted(first + second), images)


def test_a_failing_seed_or_an_interrupt_stops_the_other_seeds(project, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    log, options = project.folder / "finished", {"extractors": ["endless"]}
    options["plugins"] = [project.plugin(ENDLESS.format(log=log, failing=2))]

    def interrupt(stage, done, total):
        if stage == "Fitting endless" and done:
            raise KeyboardInterrupt

    with pytest.raises(ValueError, match="no gradient"):
        project.run(overrides={"seeds": 3}, raise_errors=True, **options)
    with pytest.raises(KeyboardInterrupt):
        project.run(overrides={"seeds": 2}, progress=interrupt, **options)
    assert not log.exists()
