"""Every plug-in and command at a usual size and at ten times that, to show how its time grows."""

import contextlib
import io
import itertools
import re
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from datetime import date, timedelta
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import tifffile
from dicom_files import write_dicom, write_series
from PIL import Image

import oodometer
from oodometer import Evidence, Reference, Sample
from oodometer.cli.main import main
from oodometer.data.io.image_file import ImageFile
from oodometer.data.io.scans import scans_of
from oodometer.data.phantom.cohort import Phantom
from oodometer.monitoring.drift import Experiment
from oodometer.monitoring.image_drift import ImageExperiment
from oodometer.monitoring.images import Images
from oodometer.monitoring.projection import COMPONENTS
from oodometer.monitoring.scenarios import Scenario
from oodometer.registry import Folders, catalogue, specs
from oodometer.stats.bootstrap import Bootstrap, Pool
from oodometer.stats.failure import Cases, resampled_failure_metrics
from oodometer.stats.localisation import pixel_evidence, resampled_pixel_metrics
from oodometer.stats.pixel_summary import summarise_pixels

RNG = np.random.default_rng(0)
SCORERS = sorted(catalogue.entries("scorer").keys() - {"pytorch-ood"})
SUITE = """
extractors = ["stats"]
scorers = ["knn"]
corruptions = ["noise"]
limits = { test = 0, calibration = 0, source = 0 }
datasets.own = { type = "images", path = "images" }
id.dataset = "own"
"""


@pytest.fixture
def growth(benchmark, note):
    """`prepare(factor)` gives the work at that multiple of the usual size."""

    def run(prepare, warm_up=True):
        if warm_up:
            prepare(1)()  # imports
        work, start = prepare(1), time.perf_counter()
        work()
        usual = time.perf_counter() - start
        benchmark.pedantic(prepare(10))
        large = benchmark.stats["min"]
        note(f"{usual:8.3f} s, at ten times the size {large:8.3f} s: grows {large / usual:5.1f}x")

    return run


@pytest.mark.parametrize("name", SCORERS)
def test_scorer(name, growth):
    """Reducing 500 reference and 500 test images, as a ResNet-18 sees them at 64 px; fit; score."""
    weight = RNG.normal(size=(10, 512)).astype("f4") / 20
    maps = {f"stage{n}": RNG.random((50, 32 << n, 32 >> n, 32 >> n), "f4") for n in (1, 2, 3, 4)}
    images = RNG.random((50, 1, 64, 64), "f4")

    def varied(batches):
        """Every batch has the same maps, so without noise all would be copies."""
        joined = np.concatenate(batches)
        return joined * (1 + RNG.random(joined.shape, "f4") / 10)

    def seen(scorer, count):
        features = {
            "reconstruction": RNG.random((count, 1)),
            "last": RNG.random((count, 512), "f4"),
        }
        logits, summaries = features["last"] @ weight.T, []
        for some in np.split(logits, count // 50):
            batch = Evidence(logits=some, maps=maps, images=images, members=[some, -some].__iter__)
            batch.dropout = lambda passes, some=some: itertools.repeat(np.abs(some), passes)
            batch.gradients = SimpleNamespace(
                of_images=lambda _: images - 0.5, logits_at=lambda _, some=some: some
            )
            summaries.append(scorer.reduce(batch))
        summary = summaries[0]
        if isinstance(summary, dict):
            summary = {name: varied([each[name] for each in summaries]) for name in summary}
        elif summary is not None:
            summary = varied(summaries)
        return {
            "features": features,
            "logits": logits,
            "head": (weight, 0 * weight[:, 0]),
            "summary": summary,
        }

    def work(count):
        scorer = specs.parse("scorer", name).create()
        scorer.fit(Reference(**seen(scorer, count), labels=np.arange(count) % 10))
        assert np.isfinite(scorer.score(Evidence(**seen(scorer, count)))).all()

    growth(lambda factor: lambda: work(500 * factor))


@pytest.mark.parametrize(
    "name", [n for n in SCORERS if specs.parse("scorer", n).overrides("localise")]
)
def test_heat_maps(name, growth):
    """The maps of 10 images, from 50 reference images, as a segmenter gives them at 64 px."""
    scorer = specs.parse("scorer", name).create()

    def evidence(count):
        maps = {
            f"stage{n}": RNG.random((count, 32 << n, 32 >> n, 32 >> n), "f4") for n in (1, 2, 3, 4)
        }
        features = {layer: each.mean((2, 3)) for layer, each in maps.items()}
        logits, images = RNG.random((count, 4, 64, 64), "f4"), RNG.random((count, 1, 64, 64), "f4")
        found = Evidence(features=features, logits=logits, maps=maps, images=images)
        found.reconstruction, found.members = images / 2, [logits, -logits].__iter__
        found.dropout = lambda passes: itertools.repeat(logits, passes)
        return replace(found, summary=scorer.reduce(found))

    reference, batch = evidence(50), evidence(10)
    scorer.fit(Reference(features=reference.features, summary=reference.summary))

    def work(batches):
        for _ in range(batches):
            maps = scorer.localise(batch)
            assert (len(maps), maps.ndim, np.isfinite(maps).all()) == (10, 3, True)

    growth(lambda factor: lambda: work(factor))


def test_localisation_figures(growth):
    """Pixel AUROC and the rest, with intervals, for 100 heat maps of 224 px."""
    mask = np.zeros((224, 224), bool)
    mask[90:130, 90:130] = True
    maps = RNG.standard_normal((100, 224, 224), "f4") + mask

    def work(count):
        summary = summarise_pixels(itertools.islice(itertools.cycle(maps), count), [mask] * count)
        evidence = pixel_evidence([summary])
        auroc = resampled_pixel_metrics(evidence, np.arange(count), Bootstrap(count))[0]
        assert auroc == pytest.approx(0.760, abs=0.01)  # Φ(1 / √2)

    growth(lambda factor: lambda: work(100 * factor))


def test_failure_figures(growth):
    """AURC and failure AUROCs, with intervals, for 2,000 images of four sets and three seeds."""

    def work(count):
        failed = RNG.random((3, count)) < 0.2
        scores, images = RNG.normal(failed), np.arange(count)
        cases = Cases(scores, failed.astype(float), failed, images, images % 4)
        assert (resampled_failure_metrics(cases, Bootstrap(count))["aurc"] < 0.2).all()

    growth(lambda factor: lambda: work(2000 * factor))


@pytest.mark.parametrize("kind", ["dicom", "dicom-series", "dicom-frames", "tiff"])
def test_reading(kind, growth, tmp_path):
    """Listing and decoding 50 pictures or slices of 256 px and 16 bits."""

    def prepare(factor):
        (folder := tmp_path / str(time.time_ns())).mkdir()
        pixels = RNG.integers(4096, size=(50 * factor, 256, 256), dtype="u2")
        if kind == "dicom-series":
            write_series(folder, pixels.T)
        elif kind == "dicom-frames":
            write_dicom(folder / "film", pixels)
        else:
            for number, picture in enumerate(pixels):
                write = write_dicom if kind == "dicom" else tifffile.imwrite
                write(folder / f"{number}.{'dcm' if kind == 'dicom' else 'tif'}", picture)

        def work():
            scans = scans_of(map(ImageFile, folder.iterdir()), "auto")
            assert sum(scan.read().image.size for scan in scans) == pixels.size

        return work

    growth(prepare)


@pytest.mark.parametrize("name", catalogue.entries("corruption"))
def test_corruption(name, growth, tmp_path):
    """One phantom brain at 3 mm, or a picture if it must be 2D, and with ten times the voxels."""
    corruption = specs.parse("corruption", name).create()

    def prepare(factor):
        cohort = Phantom(spacing=3 / factor ** (1 / 3)).splits(Folders((tmp_path,), tmp_path))
        sample = cohort["test"][0].load()
        if "2d" in corruption.needs:
            sample = Sample(RNG.random((1, 224, 224 * factor), "f4"), (1.0, 1.0), bounded=True)

        def work():
            image = corruption(sample, 3, RNG).image
            assert image.shape == sample.image.shape
            assert np.isfinite(image).all()
            assert not np.array_equal(image, sample.image)

        return work

    growth(prepare)


@pytest.mark.parametrize("name", catalogue.entries("monitor"))
def test_monitor(name, growth):
    """One drift cell, with days of 100 images from pools of 1,000."""

    def prepare(factor):
        size, create = 1000 * factor, specs.parse("monitor", name).create
        scenario, bootstrap = Scenario(images=100 * factor), Bootstrap(size)
        pools = [Pool(RNG.normal(shift, size=size), np.arange(size)) for shift in (0, 3)]
        sets = {
            name: Images(RNG.normal(shift, size=size), RNG.normal(shift, size=(size, COMPONENTS)))
            for name, shift in {"calibration": 0, "id": 0, "odd": 3}.items()
        }

        def work():
            if create().reads_features:
                figures = ImageExperiment(create, sets, bootstrap).measure(scenario, "odd")[0]
            else:
                figures = Experiment(create, scenario, bootstrap).delay(*pools)
            # A drift of 3σ must raise an alarm far sooner than a calm stream does.
            assert 1 <= figures["delay"] < figures["arl0"] / 3

        return work

    growth(prepare, warm_up=False)


@pytest.mark.parametrize("name", ["mahalanobis", "oodometer", "knn"])
def test_width_of_features(name, growth, tmp_path):
    """A detector on 200 rows of 1,638 features, and of 16,380. It should grow at most 3x."""

    def prepare(factor):
        table = RNG.standard_normal((200, 1638 * factor), "f4")
        np.save(path := tmp_path / f"{factor}.npy", table)
        np.save(tmp_path / f"drifted{factor}.npy", table[:2] + 3)

        def work():
            detector = oodometer.Detector.fit(path, scorer=name, device="cpu")
            assert detector.score(tmp_path / f"drifted{factor}.npy")["flagged"].all()

        return work

    growth(prepare)


def test_watch_with_causes(growth, tmp_path):
    """Ten days of 20 DICOM files from two stations, one of which turns dark after five."""

    def write(folder, days, per_day, dark_from):
        for day, place in itertools.product(range(days), range(per_day)):
            top = 128 if place % 2 and day >= dark_from else 256
            stamp = f"{date.today() - timedelta(days - day):%Y%m%d}"
            tags = {"StationName": "AB"[place % 2], "AcquisitionDate": stamp}
            write_dicom(
                folder / f"{day}.{place}", RNG.integers(top, size=(32, 32), dtype="u1"), **tags
            )
        return folder

    normal = write(tmp_path / "normal", 1, 300, 1)
    detector = oodometer.Detector.fit(normal, extractor="stats", per_day=20)

    def prepare(factor):
        inbox = write(tmp_path / str(time.time_ns()), 10 * factor, 20, 10 * factor - 5)

        def work():
            causes = oodometer.watch(detector, inbox, state=f"{inbox}.state").causes
            assert ("station", "B") in [(each.attribute, each.value) for each in causes]

        return work

    growth(prepare, warm_up=False)


@pytest.mark.parametrize("options", ["--board overall", "--format latex", "--format html"])
def test_reference_boards(options, growth, pytestconfig, tmp_path):
    """A tenth of the methods in the reference results, and all of them."""
    files = sorted((pytestconfig.rootpath / "results").glob("*/*.result.json"))
    methods = sorted({file.name.rpartition("--")[0] for file in files})

    def prepare(factor):
        kept = set(methods[:: 10 // factor]) | {"timm--knn"}
        chosen = [str(file) for file in files if file.name.rpartition("--")[0] in kept]
        out = tmp_path / str(time.time_ns())

        def work():
            assert main(["leaderboard", *chosen, *options.split(), "--out", str(out)]) == 0
            assert out.exists()

        return work

    growth(prepare, warm_up=False)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """By factor: 1,000 small pictures, 10,000 table rows, their results, and detectors."""
    made = {}
    for factor in (1, 10):
        made[factor] = folder = tmp_path_factory.mktemp("wide")
        (folder / "images").mkdir()
        for number, picture in enumerate(
            RNG.integers(256, size=(1000 * factor, 32, 32), dtype="u1")
        ):
            Image.fromarray(picture).save(folder / f"images/{number}.png")
        rows = pd.DataFrame({"score": RNG.normal(size=10_000 * factor)}).rename_axis("id")
        rows.assign(source=np.where(rows.index % 2, "id", "odd")).to_csv(folder / "rows.csv")
        (folder / "suite.toml").write_text(SUITE)
        oodometer.run(folder / "suite.toml", out=folder / "results", cache=folder / "cache")
        oodometer.Detector.fit(folder / "images", extractor="stats", scorer="knn").save(
            folder / "d"
        )
        (folder / "few").mkdir()
        for number, picture in enumerate(RNG.integers(256, size=(20 * factor, 32, 32), dtype="u1")):
            Image.fromarray(picture).save(folder / f"few/{number}.png")
    oodometer.Detector.fit(made[10] / "few", extractor="timm:size=64").save(made[1] / "maps")
    shutil.copy(made[1] / "maps", made[10])
    return made


COMMANDS = [
    "list",
    "run suite.toml --cache NEW --out NEW",
    "leaderboard results --format html --out NEW",
    "cite results",
    "plot delay results --out NEW.png",
    "compare results results",
    "verify results",
    "export suite.toml --out NEW",
    "evaluate rows.csv",
    "chart rows.csv --monitor cusum",
    "new scorer NEW",
    "init images --out NEW.toml",
    "fit images --extractor stats --scorer knn --out NEW",
    "score d images --format csv",
    "score --explain maps few --format csv",
    "score --maps NEW maps few --format csv",
    "watch d images --state NEW",
    "cache --cache cache",
]
VERBS = [
    pytest.param(line, through, id=f"{re.match(r'\w+( --maps| --explain)?', line)[0]}-{through}")
    for line in COMMANDS
    for through in ["command", "python"]
    # With the network of `maps`, a command's time is its start-up.
    if (
        "maps" not in line
        if through == "command"
        else line.startswith(("run", "fit", "score", "watch"))
    )
]


@pytest.mark.parametrize(("line", "through"), VERBS)
def test_verb(line, through, growth, folders, monkeypatch):
    def work():
        words = line.replace("NEW", f"new{time.time_ns()}").split()
        if through == "command":
            status = subprocess.run(
                [sys.executable, "-m", "oodometer", *words], capture_output=True
            ).returncode
        else:
            with contextlib.redirect_stdout(io.StringIO()):
                status = main(words)
        assert status in (0, 1)

    growth(lambda factor: monkeypatch.chdir(folders[factor]) or work, warm_up=False)
