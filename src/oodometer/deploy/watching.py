"""The daily check: ingest new images, work out the status, and report it."""

import getpass
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from pathlib import Path

from filelock import FileLock

from oodometer.data.selection import Select
from oodometer.deploy.detector import Detector
from oodometer.deploy.watch.blindness import Blindness, find_blindness
from oodometer.deploy.watch.database import REPORT_FILE, STATE_FILE, StorageError, open_database
from oodometer.deploy.watch.dating import place_pending
from oodometer.deploy.watch.ingest import Ingested, ingest
from oodometer.deploy.watch.interventions import intervene
from oodometer.deploy.watch.ledger import Ledger
from oodometer.deploy.watch.originals import Originals, refuse_to_export_among
from oodometer.deploy.watch.overview import Examples, examples_of
from oodometer.deploy.watch.page import to_html
from oodometer.deploy.watch.prometheus import to_prometheus
from oodometer.deploy.watch.report import Report
from oodometer.deploy.watch.state_folder import prepare, refuse_a_mistyped_folder
from oodometer.deploy.watch.status import update_status
from oodometer.errors import InputError
from oodometer.files import write_atomically
from oodometer.scoring.context import Progress, no_progress


def watch(
    detector: Detector | str | Path,
    images: str | Path | Sequence[str | Path] = (),
    *,
    state: str | Path,
    acknowledge: str | None = None,
    reset_baseline: str | None = None,
    by: str | None = None,
    since: date | None = None,
    export: str | Path | None = None,
    select: Select | None = None,
    paths: bool = False,
    thumbnails: bool = False,
    progress: Progress | None = None,
) -> Report:
    """Score the images that are new, chart every day, and write a report.

    Args:
        detector: A detector, or the path of its file.
        images: Folders, image files or manifests. Images that were seen before are skipped.
        state: The folder for `state.sqlite`, and the report as HTML, JSON and for Prometheus.
        acknowledge: A note for the record. It ends the standing alarm and restarts the charts,
            before any new image is taken in.
        reset_baseline: A note for the record. If `detector` is another than before, the watch
            changes over to it. Otherwise the images from `since` become the baseline.
        by: Who acknowledges or resets. By default it is the login name.
        since: The first day of the new baseline, by default the estimated start of the last
            drift. With `export`, the first day to export.
        export: A folder to copy the flagged images to, with a table of them.
        select: The images to take, as in `Detector.score`.
        paths: Whether the report names files. Their names may identify patients.
        thumbnails: Whether the report shows unusual and ordinary images, and heat maps.
        progress: A function that is told each stage's name, the units done and the units in all.

    Returns:
        The report, whose `status` is `ok`, `alarm` or `blind`. If the state can't be written, as
        on a full disk, a standing alarm is still returned, with the cause in `storage_errors`.
        Without one, the error is raised.

    Example:
        ```python
        report = oodometer.watch("chest.oodometer", "incoming", state="watch")
        if report.status != "ok":
            print(report.headline, *report.causes, *report.blind, sep="\\n")
        ```
    """
    detector = detector if isinstance(detector, Detector) else Detector.load(detector)
    given = [images] if isinstance(images, str | Path) else images
    intervenes = acknowledge is not None or reset_baseline is not None
    if since and reset_baseline is None and export is None:
        raise InputError("`since` goes with a reset of the baseline, or with an export")
    if export is not None:
        refuse_to_export_among(given, Path(export))
    folder, ingested = Path(state), Ingested()
    refuse_a_mistyped_folder(folder, may_start=bool(given) and not intervenes)
    try:
        # A second process waits here, and then finds nothing new.
        with FileLock(folder / ".lock"):
            started = prepare(folder, detector)
            with open_database(folder / STATE_FILE) as database:
                ledger = Ledger(database)
                if ledger.periods()[-1].detector != detector.identity and reset_baseline is None:
                    raise InputError(
                        f"{folder}: was watched with another detector than {detector.name}. To "
                        "change over, give --reset-baseline NOTE"
                    )
                if intervenes:
                    intervene(ledger, detector, acknowledge, reset_baseline, since, by or _login())
                ingested = ingest(detector, ledger, given, select, progress or no_progress)
                charted = place_pending(ledger)
                status = update_status(ledger)
                blind = find_blindness(ledger, status, ingested, charted, intervenes)
                originals = Originals(detector, ledger, ingested, select)
                examples = examples_of(ledger, status, originals, paths, thumbnails)
                fates = ledger.images.totals()
                report = Report(detector, status, ingested, blind, examples, fates, started, paths)
                _write(report, folder)
                if export is None:
                    return report
                exported = originals.export(Path(export), str(since or ""), paths)
                return replace(report, exported=exported)
    except (OSError, StorageError) as error:
        with suppress(OSError, InputError):
            if (report := _unsaved_report(detector, folder, ingested, paths)).alarm:
                return replace(report, storage_errors=[str(error)])
        raise


def _login() -> str:
    try:
        return getpass.getuser()
    except KeyError, OSError:  # a container's user may have no name
        return ""


def _write(report: Report, folder: Path) -> None:
    facts = report.facts()
    for name, text in [
        (REPORT_FILE, json.dumps(facts, indent=1) + "\n"),
        ("report.prom", to_prometheus(report)),
        ("report.html", to_html(report, facts)),
    ]:
        write_atomically(folder / name, text.encode(errors="replace"))


def _unsaved_report(detector: Detector, folder: Path, ingested: Ingested, paths: bool) -> Report:
    """How things stand by what is stored, worked out without writing anything."""
    with open_database(folder / STATE_FILE, in_memory=True) as database:
        place_pending(ledger := Ledger(database))
        status, blind = update_status(ledger), list(map(Blindness._make, ledger.blindness()))
        fates = ledger.images.totals()
    return Report(detector, status, ingested, blind, Examples([]), fates, False, paths)
