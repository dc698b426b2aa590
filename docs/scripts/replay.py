"""Replays real X-rays through the watch, with and without a change. Needs OODOMETER_DATA.

Each reference gets a detector from `fit`, which scores all the other images. A replay deals those
images out over days, none twice, and hands them to the watch's own state, charts and incidents.
"""

import os
import sys
import tempfile
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
from pages import ROOT, fill, table
from scipy import stats

import oodometer
from oodometer.deploy.watch.database import create_database
from oodometer.deploy.watch.dating import place_pending
from oodometer.deploy.watch.image_store import ScoredImage
from oodometer.deploy.watch.interventions import start
from oodometer.deploy.watch.ledger import Ledger
from oodometer.deploy.watch.status import update_status
from oodometer.hashing import digest
from oodometer.scoring.batches import joined, rows_of, with_prefix
from oodometer.scoring.fitted_method import outputs_of
from oodometer.scoring.forward import Request, forward
from oodometer.scoring.threads import in_groups

sys.path.append(str(ROOT / "tests"))
from dicom_files import write_dicom

SEEDS, REPLAYS_EACH = range(100, 104), 10
REFERENCE = {"PA": 630, "AP": 270}
USUAL_AP_SHARE, GAMMA, CHILDREN = 0.3, 1.5, 150
STATIONS, FAULTY = ("A", "B", "C"), "B"
FIRST_DAY = date(2025, 1, 1)
NEVER = 999  # a finite stand-in for the delay of a missed change


@dataclass(frozen=True)
class Scenario:
    title: str
    target: str
    ap_share: float = USUAL_AP_SHARE
    gamma: bool = False
    children: float = 0
    per_day: tuple[int, int] = (15, 30)
    calm_days: int = 7


CHANGES = [
    Scenario("AP share from 30% to 70%", "5", ap_share=0.7),
    Scenario("AP share from 30% to 0%", "7", ap_share=0),
    Scenario("gamma 1.5 on one scanner of three", "7", gamma=True),
    Scenario("4% children, 100 a day", "5", children=0.04, per_day=(100, 100), calm_days=0),
]
CALM = Scenario("no change", "")


class Outcome(NamedTuple):
    delay: float
    """The first day of the change is day 1. Infinite if the images ran out before an alarm."""
    days: int
    """How many days were sent from then on."""
    first_named: str


def load():
    """The adults' images with their patients and views, and the children's images."""
    data = Path(os.environ["OODOMETER_DATA"])
    adults, splits = np.load(data / "nih_cxr/nih_cxr_128.npz"), ("train", "val", "test")
    images, files = (
        np.concatenate([adults[f"{s}_{of}"] for s in splits]) for of in ("images", "files")
    )
    labels = pd.read_csv(data / "nih_cxr/labels.csv", index_col="filename")
    labels = labels.loc[[Path(each).name for each in files]].reset_index()
    return images, labels, np.load(data / "pediatric_cxr/pediatric_cxr_128.npz")["test_images"]


def write_files(folder, rng):
    """Every image as a DICOM file that names its patient and a random station, but not its view."""
    adults, labels, children = load()
    labels["station"] = rng.choice(STATIONS, len(labels))
    young = pd.DataFrame({"view": "child", "station": rng.choice(STATIONS, CHILDREN)})
    rows = pd.concat([labels, young.assign(patient=-1 - young.index)], ignore_index=True)
    images = [*adults, *rng.permutation(children)[:CHILDREN]]

    def write(name, image, row):
        tags = {"Modality": "DX", "StationName": row.station, "PatientID": str(row.patient)}
        return write_dicom(folder / f"{name}/{row.Index}.dcm", image, **tags)

    plain, changed = [], []
    for image, row in zip(images, rows.itertuples(), strict=True):
        plain.append(write("plain", image, row))
        darker = (255 * (image / 255) ** GAMMA).round().astype(np.uint8)
        changed.append(write("gamma", darker, row) if row.station == FAULTY else plain[-1])
    return rows.assign(plain=plain, gamma=changed)


def reference_of(rows, rng):
    """Which rows are the reference. It takes whole patients, while it has room."""
    room, known = dict(REFERENCE), set()
    views = pd.crosstab(rows["patient"], rows["view"]).query("child == 0")
    for patient, counts in views.sample(frac=1, random_state=rng).to_dict("index").items():
        if all(left >= counts[view] for view, left in room.items()):
            known.add(patient)
            room = {view: left - counts[view] for view, left in room.items()}
    return rows["patient"].isin(known)


class Network:
    """Runs the network once on each distinct image, whichever reference or stream it is in."""

    def __init__(self):
        self.known = {}

    def outputs(self, method, samples):
        samples = list(samples)
        keys = [digest(sample.image) for sample in samples]
        missing = {k: s for k, s in zip(keys, samples, strict=True) if k not in self.known}
        for some in in_groups(missing, 16):
            request = Request(method.seeds[0], [missing[k] for k in some], method.wants_maps, None)
            ((_, passes),) = forward([request])
            found = outputs_of(method, passes)
            self.known |= {key: rows_of(found, np.array([n])) for n, key in enumerate(some)}
        return joined([self.known[key] for key in keys])

    def fit(self, files):
        with mock.patch("oodometer.deploy.calibration._extract", self.outputs):
            return oodometer.Detector.fit(files, per_day=22)

    def assess(self, detector, files):
        """Each file's image as a watch stores it. A few are checked against the usual path."""
        scans, fitted = list(detector.objects(files, print)), detector._fitted
        outputs = self.outputs(fitted.method, [detector.preprocess(scan) for scan in scans])
        scores, causes = fitted.score_and_explain(outputs, len(scans))
        vectors = detector._assessor.projection(with_prefix(outputs, "features"))
        for number, (_, usual) in enumerate(detector.assess(scans[:4])):
            assert np.allclose(usual.score, scores[number], atol=1e-2)
            assert np.allclose(usual.vector, vectors[number], atol=1e-2)
        return {
            scan.files[0]: ScoredImage(
                scan.uid, "", score, vector=vector, aspect=cause, attributes=scan.attributes
            )
            for scan, score, vector, cause in zip(scans, scores, vectors, causes, strict=True)
        }


def prepare(rows, network, seed):
    """A detector, and by kind the images that it has not seen, without and with the gamma."""
    known = reference_of(rows, np.random.default_rng(seed))
    detector, rest = network.fit(list(rows["plain"][known])), rows[~known]
    images = network.assess(detector, sorted({*rest["plain"], *rest["gamma"]}))
    return detector, {
        kind: [(images[row.plain], images[row.gamma]) for row in own.itertuples()]
        for kind, own in rest.groupby("view")
    }


def days_of(scenario, pools, rng):
    """Each day's images, until one kind runs out."""
    left = {kind: [pool[n] for n in rng.permutation(len(pool))] for kind, pool in pools.items()}
    for number in range(365):
        now = scenario if number >= scenario.calm_days else CALM
        adults = np.array([1 - now.ap_share, now.ap_share]) * (1 - now.children)
        size = rng.integers(*scenario.per_day, endpoint=True)
        kinds = rng.choice(["PA", "AP", "child"], size, p=[*adults, now.children])
        if any((kinds == kind).sum() > len(images) for kind, images in left.items()):
            return
        day = str(FIRST_DAY + timedelta(number))
        yield [left[kind].pop()[now.gamma]._replace(day=day) for kind in kinds]


def send(ledger, images):
    with ledger.transaction:
        ledger.images.add(images)
    place_pending(ledger)
    return update_status(ledger)


def replay(scenario, detector, days, limits, folder):
    """Watch the calm days at once, and then each day by itself until there is an alarm."""
    with create_database(folder / "state.sqlite") as database:
        start(ledger := Ledger(database), detector)
        with database:
            ledger.save_limits(1, limits)  # which spares simulating them in each replay
        calm, changed = days[: scenario.calm_days], days[scenario.calm_days :]
        if send(ledger, [image for day in calm for image in day]).alarm:
            with database:
                ledger.open_period(1, "acknowledged")
        for delay, images in enumerate(changed, 1):
            alarm = send(ledger, images).alarm
            limits |= ledger.limits(1)
            if alarm:
                return Outcome(delay, len(changed), alarm.causes[0].value if alarm.causes else "")
    return Outcome(np.inf, len(changed), "")


def replays(detector, pools, seed, folder):
    found, limits = {scenario: [] for scenario in [*CHANGES, CALM]}, {}
    for number in range(REPLAYS_EACH):
        rng = np.random.default_rng([seed, number])
        for scenario in CHANGES:
            days = list(days_of(scenario, pools, rng))
            found[scenario].append(replay(scenario, detector, days, limits, folder))
        month = list(days_of(CALM, pools, rng))[:30]
        assert len(month) == 30
        whole = [[], [image for day in month for image in day]]
        found[CALM].append(replay(Scenario("", "", calm_days=1), detector, whole, limits, folder))
    return found


def of_all(count, total):
    low, high = stats.binomtest(count, total).proportion_ci()
    return f"{count} of {total} ({low:.0%}–{high:.0%})"


def row(scenario, outcomes):
    delays, days, named = map(np.array, zip(*outcomes, strict=True))
    low, high = stats.quantile_test(np.minimum(delays, NEVER)).confidence_interval()
    caught = np.isfinite(delays)
    return [
        scenario.title,
        scenario.target,
        f"{np.median(delays):g} ({low:g}–{high:g})".replace(str(NEVER), "missed"),
        f"{delays[caught].max():g}",
        f"{(~caught).sum()} of {len(delays)}, in {np.median(days):.0f} days",
        f"{(named == FAULTY).sum()} of {len(delays)}" if scenario.gamma else "",
    ]


def summary(found):
    header = ["change", "target, days", "median days", "slowest", "missed", "scanner named first"]
    alarms = sum(bool(np.isfinite(each.delay)) for each in found[CALM])
    calm = f"With no change, {of_all(alarms, len(found[CALM]))} months had an alarm."
    return f"{table(header, [row(each, found[each]) for each in CHANGES])}\n{calm}\n"


if __name__ == "__main__":
    network, found = Network(), {scenario: [] for scenario in [*CHANGES, CALM]}
    with tempfile.TemporaryDirectory() as name:
        rows = write_files(Path(name), np.random.default_rng(SEEDS[0]))
        for seed in SEEDS:
            detector, pools = prepare(rows, network, seed)
            for scenario, outcomes in replays(detector, pools, seed, Path(name)).items():
                found[scenario] += outcomes
                print(seed, scenario.title, [each.delay for each in outcomes], flush=True)
    fill("replay", summary(found))
