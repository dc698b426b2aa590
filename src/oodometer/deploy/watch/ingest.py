"""Finds the images that a watch has not seen, scores them, and stores them."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import NamedTuple

from oodometer.data.io.scans import Scan
from oodometer.data.selection import Select
from oodometer.deploy.assessment import Scored, SetAside
from oodometer.deploy.detector import Detector
from oodometer.deploy.watch.image_store import Fate, Held, ScoredImage, SeenFile
from oodometer.deploy.watch.ledger import Ledger
from oodometer.errors import InputError
from oodometer.hashing import digest, file_digest
from oodometer.monitoring.header_mix import OTHER
from oodometer.scoring.context import Progress

_IMAGES_A_COMMIT = 256
_EMPTIED_BY_HABIT = 3


def place_of(file: object) -> bytes:
    """A digest of a path. The state holds these, since a path may name a patient."""
    return hashlib.blake2b(os.fsencode(str(file)), digest_size=12).digest()


def _stamp(file: str) -> bytes:
    """A digest that changes whenever the file may have, so that known files need not be opened."""
    try:
        found = os.stat(file)  # noqa: PTH116 (a Path for each of 100,000 files is slow)
    except OSError, ValueError:
        return place_of(file)
    return place_of(f"{file}:{found.st_size}:{found.st_mtime_ns}:{found.st_ctime_ns}")


class Unreadable(NamedTuple):
    """A file or folder that can't be read."""

    message: str
    """With the path."""
    cause: str
    """Without any path."""
    day: str
    """When the file was written."""
    first_time: bool


@dataclass
class Ingested:
    """What one run took in."""

    sources: Sequence[Path] = ()
    """The paths that it was given."""
    new: int = 0
    repeated: int = 0
    """Images in new or changed files that had been taken in before."""
    unreadable: list[Unreadable] = field(default_factory=list)
    set_aside: Counter[str] = field(default_factory=Counter)
    """The listed files that hold no image to score, by reason."""
    stamps: dict[str, bytes] = field(default_factory=dict)
    """The stamp of every file that was listed."""
    empty_sources: int = 0
    """Folders that hold no file, and are not known to be emptied after each run."""
    lost_sources: int = 0
    """Paths that could be listed before, and can't now."""
    wrong_sources: int = 0
    """Paths that have never been listed, and can't be now."""


def ingest(
    detector: Detector,
    ledger: Ledger,
    paths: Sequence[str | Path],
    select: Select | None,
    progress: Progress,
) -> Ingested:
    """Score and store the images under `paths` that the ledger doesn't hold yet."""
    absolute = list(dict.fromkeys(Path(each).absolute() for each in paths))
    return _Ingestion(detector, ledger, select).run(absolute, progress)


class _Ingestion:
    def __init__(self, detector: Detector, ledger: Ledger, select: Select | None) -> None:
        self.detector, self.ledger, self.store = detector, ledger, ledger.images
        self.select, self.found = select, Ingested()
        self._seen, self._sources = self.store.files(), self.store.sources()
        period = ledger.periods()[-1]
        self._newest_day = period.judged
        self._protocols = set(ledger.baseline(period.baseline).images.counts_of("protocol"))
        self._first_patients: dict[str, str | None] = {}
        """For each other protocol, the first patient to have it."""
        self._files: dict[str, SeenFile] = {}
        """What this run has learnt of each file that it opened."""
        self._identities: dict[str, Identity] = {}
        self._growing: set[bytes] = set()
        """The series that have new slices."""
        self._shared_uids: set[str | None] = set()
        """Those that the volumes of several patients have."""

    def run(self, paths: Sequence[Path], progress: Progress) -> Ingested:
        found, done = self.found, list[SeenFile]()
        found.sources = paths
        with self.ledger.transaction:
            for scan, outcome in self.detector.assess(self._unseen(paths)):
                if isinstance(outcome, InputError):
                    self._fail(scan.files, outcome, scan.name)
                elif any(_stamp(str(file)) != found.stamps[str(file)] for file in scan.files):
                    self._note(scan, readable=False)  # It is being written: the next run takes it.
                elif isinstance(outcome, SetAside):
                    self._note(scan, aside=outcome.reason)
                else:
                    self._take(scan, outcome)
                    noted = self._note(scan)
                    done += noted if scan.alone else []
                    progress("Scoring new images", found.new, 0)
                if len(done) >= _IMAGES_A_COMMIT:
                    self.store.add_files(done)
                    self.ledger.transaction.commit()
                    done = []
            self.store.add_files(self._files.values())
            # The rest were handed to the reader, which made nothing of them, such as a DICOMDIR.
            self.store.add_files(
                SeenFile(stamp, True)
                for file, stamp in found.stamps.items()
                if stamp not in self._seen and file not in self._files
            )
        for file, stamp in found.stamps.items():
            if (seen := self._files.get(file) or self._seen.get(stamp)) and seen.aside:
                found.set_aside[seen.aside] += 1
        return found

    def _unseen(self, paths: Sequence[Path]) -> Iterator[Scan]:
        """The scans that have to be read. Copies of known files are counted without that."""
        for scan in self._in_changed_files(paths):
            if scan.aside:
                self._note(scan, aside=scan.aside)
                continue
            if all(self._is_known(self.found.stamps[str(file)]) for file in scan.files):
                continue  # It was only listed again for the sake of another series.
            try:
                key, content = identity_of(scan)
            except InputError as error:
                self._fail(scan.files, error, scan.name)
                continue
            held = None if key in self._shared_uids else self.store.held(key)
            if held and _is_copy(scan, content, held):
                self._repeat(scan, held)
                self._note(scan)
            else:
                self._identities[scan.name] = Identity(key, content)
                yield scan

    def _take(self, scan: Scan, scored: Scored) -> None:
        key, content = self._identities[scan.name]
        held, parts = self.store.held(key), len(scan.files)
        if held and held.pixels not in ("", scored.pixels) and self._is_another(scan, held):
            # Some exports and de-identifiers give different images one UID.
            key = f"{key}+{scored.pixels[:16]}"
            held = self.store.held(key)
        if held and held.parts >= parts:
            self._repeat(scan, held._replace(content=content, pixels=held.pixels or scored.pixels))
            return
        image = ScoredImage(
            key=key,
            day=_day_of(scan),
            score=scored.score,
            parts=parts,
            place=place_of(scan.files[0]),
            content=content,
            pixels=scored.pixels,
            vector=scored.vector,
            aspect=scored.cause,
            attributes=self._attributes(scan),
        )
        self.store.add([image])
        self.found.new += 1

    def _is_another(self, scan: Scan, held: Held) -> bool:
        """Whether other pixels under a known UID are another image, and no fuller series."""
        if scan.uid in self._shared_uids:
            return held.place not in map(place_of, scan.files) or held.parts == len(scan.files)
        # Of a series that is read as pictures, only the newest slices have been listed.
        return held.parts == len(scan.files) and (held.parts == 1 or scan.axes == 3)

    def _attributes(self, scan: Scan) -> Mapping[str, str]:
        """A protocol's name is typed by hand, and one that a single patient has may name them."""
        protocol = scan.attributes.get("protocol")
        if not protocol or protocol in self._protocols:
            return scan.attributes
        if self._first_patients.setdefault(protocol, scan.patient) == scan.patient:
            return {**scan.attributes, "protocol": OTHER}
        return scan.attributes

    def _repeat(self, scan: Scan, held: Held) -> None:
        self.found.repeated += 1
        place, day = place_of(scan.files[0]), _day_of(scan)
        if held.parts == len(scan.files):
            self.store.found_again(held.key, place, held.content, held.pixels)
        if scan.alone and held.pixels and day >= self._newest_day:
            copy = ScoredImage(f"copy:{place.hex()}", day, 0, pixels=held.pixels, fate=Fate.COPY)
            self.store.add([copy._replace(attributes=self._attributes(scan))])

    def _note(self, scan: Scan, readable: bool = True, aside: str | None = None) -> list[SeenFile]:
        """Remember what became of a scan's files. One bad row keeps a whole file unread."""
        series = place_of(scan.uid) if scan.uid else None
        for file in map(str, scan.files):
            if file not in self._files or self._files[file].readable:
                self._files[file] = SeenFile(self.found.stamps[file], readable, aside, series)
        return [self._files[str(file)] for file in scan.files]

    def _fail(self, files: Sequence[Path], error: InputError, name: str) -> None:
        stamps = {str(file): self.found.stamps.get(str(file)) for file in files}
        first_time = any(
            stamp not in self._seen or self._seen[stamp].readable for stamp in stamps.values()
        )
        cause = without_paths(str(error), [name, *stamps])
        self.found.unreadable.append(Unreadable(str(error), cause, _file_day(files[0]), first_time))
        self._files |= {file: SeenFile(stamp, False) for file, stamp in stamps.items() if stamp}

    def _in_changed_files(self, paths: Sequence[Path]) -> Iterator[Scan]:
        # Single files are listed together, since they may be the slices of one series.
        files = [path for path in paths if path.is_file()]
        for group in [*([path] for path in paths if not path.is_file()), files]:
            scans: Iterable[Scan] = self._list(group)
            if self.detector.dicom == "volumes":
                scans = list(scans)
                # A new slice may complete a series of which the rest has been seen, in any folder.
                if growing := {place_of(scan.uid) for scan in scans if scan.uid}:
                    self._growing |= growing
                    scans = list(
                        self.detector.objects(group, lambda *_: None, self._pick, self.select)
                    )
                uids = Counter(scan.uid for scan in scans if scan.uid and not scan.aside)
                self._shared_uids |= {uid for uid, count in uids.items() if count > 1}
            yield from scans

    def _list(self, paths: list[Path]) -> Iterator[Scan]:
        """The scans in the changed files at some paths. What can't be listed is noted."""
        listed, refused = list[str](), dict[Path, InputError]()

        def pick(files: list[str]) -> list[str]:
            listed.extend(files)
            return self._pick(files)

        yield from self.detector.objects(paths, refused.__setitem__, pick, self.select)
        for path, error in refused.items():
            self._fail([path], error, str(path))
            # This counts as new every time, since it may be a share that isn't mounted.
            self.found.unreadable[-1] = self.found.unreadable[-1]._replace(first_time=True)
            if place_of(path) in self._sources:
                self.found.lost_sources += 1
            else:
                self.found.wrong_sources += 1
        if len(paths) == 1 and not refused:
            self._note_source(paths[0], [self.found.stamps[file] for file in listed])

    def _pick(self, files: list[str]) -> list[str]:
        stamps = {file: self.found.stamps.get(file) or _stamp(file) for file in files}
        self.found.stamps |= stamps
        return [
            file
            for file, stamp in stamps.items()
            if not self._is_known(stamp) or self._seen[stamp].series in self._growing
        ]

    def _is_known(self, stamp: bytes) -> bool:
        return stamp in self._seen and bool(self._seen[stamp].readable)

    def _note_source(self, folder: Path, stamps: list[bytes]) -> None:
        """An empty folder is a mount that has gone, unless its files are removed by habit."""
        place = place_of(folder)
        fresh_runs = self._sources.get(place, 0)
        if stamps:
            fresh_runs = 0 if any(map(self._is_known, stamps)) else fresh_runs + 1
        elif fresh_runs < _EMPTIED_BY_HABIT:
            self.found.empty_sources += 1
        self.store.save_source(place, fresh_runs)


class Identity(NamedTuple):
    key: str
    """What names an image in any copy: its DICOM UID, or else a digest of its content."""
    content: bytes | None
    """The digest of its file, if that holds it alone and whole."""


def identity_of(scan: Scan) -> Identity:
    if scan.error:
        raise InputError(scan.error)
    if not scan.alone or len(scan.files) > 1:
        return Identity(scan.uid or f"pixels:{digest(scan.read().image)}", None)
    try:
        content = file_digest(scan.files[0])
    except (OSError, ValueError) as error:
        raise InputError(f"{scan.name}: {getattr(error, 'strerror', error)}") from error
    return Identity(scan.uid or f"sha256:{content}", bytes.fromhex(content))


def _is_copy(scan: Scan, content: bytes | None, held: Held) -> bool:
    """Whether that is clear without the pixels. A UID alone doesn't prove it."""
    if held.parts != len(scan.files):
        return held.parts > len(scan.files)
    return not scan.uid or (content is not None and content == held.content)


def _day_of(scan: Scan) -> str:
    return scan.day.isoformat() if scan.day else _file_day(scan.files[0])


def _file_day(file: Path) -> str:
    try:
        return str(date.fromtimestamp(file.stat().st_mtime))
    except OSError, ValueError, OverflowError:
        return str(date.today())


def without_paths(message: str, files: Sequence[str]) -> str:
    """A reader's message without the names of these files, or of any file beside them."""
    for file in files:
        message = message.removeprefix(f"{file}: ")
    for file in sorted(files, key=len, reverse=True):
        message = message.replace(file, "the file")
    for name in sorted({Path(file).name for file in files} - {""}, key=len, reverse=True):
        message = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", "…", message)
    # What is left of a path belongs to another file. It may hold spaces, so it ends at a colon.
    anchor = Path(files[-1]).anchor
    parts = [part for part in message.split(": ") if not part.startswith(anchor)]
    return ": ".join(part.partition(f" {anchor}")[0] for part in parts) or "can't be read"
