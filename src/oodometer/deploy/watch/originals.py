"""Finds stored images again among the watched files, to show them or to export them."""

import base64
import io
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from oodometer.data.io.scans import Scan
from oodometer.data.selection import Select
from oodometer.deploy.detector import Detector
from oodometer.deploy.watch.image_store import Fate
from oodometer.deploy.watch.ingest import Ingested, identity_of, place_of
from oodometer.deploy.watch.ledger import Ledger
from oodometer.errors import InputError
from oodometer.files import write_atomically
from oodometer.results.render.csv import to_csv

EXPORT_TABLE = "flagged.csv"
_THUMBNAIL = (192, 192)
_HEAT_COLOUR, _HEAT_OPACITY = np.array([1.0, 0.25, 0.0]), 0.7


class Originals:
    """The files that one run has listed. The state knows them only by digests."""

    def __init__(
        self, detector: Detector, ledger: Ledger, ingested: Ingested, select: Select | None
    ) -> None:
        self._detector, self._ledger = detector, ledger
        self._ingested, self._select = ingested, select

    def still_there(self, images: pd.DataFrame) -> pd.DataFrame:
        """Those of these stored images whose files were listed."""
        places = {place_of(file) for file in self._ingested.stamps}
        return images.loc[[place in places for place in images["place"]]]

    def scans(self, images: pd.DataFrame) -> dict[str, Scan]:
        """By key, those of these stored images that are still there."""
        # A key has a part after a plus sign if other images have the same UID.
        keys = {
            (key.partition("+")[0], place): key
            for key, place in zip(images["key"], images["place"], strict=True)
        }
        places, series = set(images["place"]), {place_of(uid) for uid, _ in keys}
        seen = self._ledger.images.files()
        wanted = {
            file
            for file, stamp in self._ingested.stamps.items()
            if stamp in seen and (place_of(file) in places or seen[stamp].series in series)
        }
        listed = self._detector.objects(
            self._ingested.sources if wanted else [],
            lambda path, error: None,
            lambda files: [file for file in files if file in wanted],
            self._select,
        )
        return {keys[name]: scan for scan in listed for name in _names_of(scan) if name in keys}

    def thumbnails(self, scan: Scan, with_heat: bool) -> dict[str, str]:
        """The `picture` as the extractor saw it, and one with its `heat` map if there is one."""
        try:
            image = self._detector.preprocess(scan).image
            heat = self._detector.heat_map(scan) if with_heat and image.ndim > 2 else None
        except InputError, OSError:
            return {}
        if image.ndim == 2:
            return {}
        if image.ndim == 4:
            depth = image.shape[3] // 2 if heat is None else int(heat.max(axis=(0, 1)).argmax())
            image = np.rot90(image[..., depth], axes=(1, 2))
            heat = None if heat is None else np.rot90(heat[..., depth])
        if image.min() < 0 or image.max() > 1:
            image = (image - image.min()) / (np.ptp(image) or 1)
        colours = np.moveaxis(image if len(image) == 3 else image[[0, 0, 0]], 0, -1)
        if heat is None:
            return {"picture": _as_png(colours)}
        low = np.median(heat)
        opacity = _HEAT_OPACITY * ((heat - low) / (heat.max() - low or 1)).clip(0)[..., None]
        return {
            "picture": _as_png(colours),
            "heat": _as_png(colours * (1 - opacity) + _HEAT_COLOUR * opacity),
        }

    def export(self, folder: Path, since: str, paths: bool) -> pd.DataFrame:
        """Copy the flagged images from a day on, under names that say nothing, and list them."""
        table = self._flagged(since)
        scans = self.scans(table)
        names = [f"{e.day}/{place_of(e.key).hex()}" for e in table.itertuples()]
        found = [scans.get(key) for key in table["key"]]
        listed = table.rename(columns={"key": "id", "aspect": "cause"})
        listed = listed[["id", "day", "station", "score", "p_value", "cause"]].assign(
            file=[_copy(s, folder, name) if s else "" for s, name in zip(found, names, strict=True)]
        )
        if paths:
            listed["path"] = [scan.name if scan else "" for scan in found]
        write_atomically(folder / EXPORT_TABLE, to_csv(listed).encode(errors="backslashreplace"))
        return listed

    def _flagged(self, since: str) -> pd.DataFrame:
        """Each image is held against the baseline of its own period."""
        ledger = self._ledger
        table = ledger.images.table(Fate.CHARTED, Fate.PRIOR, Fate.MISDATED, since=since)
        p_values, flags = np.ones(len(table)), np.zeros(len(table), bool)
        for period in ledger.periods():
            own, baseline = table["period"] == period.id, ledger.baseline(period.baseline)
            scores = table["score"][own].to_numpy()
            p_values[own], flags[own] = baseline.p_values(scores), baseline.flags(scores)
        return table.assign(p_value=p_values)[flags]


def refuse_to_export_among(sources: Sequence[str | Path], folder: Path) -> None:
    if any(folder.resolve().is_relative_to(Path(each).resolve()) for each in sources):
        raise InputError("the folder for --export lies within a watched folder; choose another")


def _names_of(scan: Scan) -> Iterator[tuple[str, bytes]]:
    """Each pair of a key and a place under which this scan may have been stored."""
    try:
        key = identity_of(scan).key
    except InputError:
        return
    yield from ((key, place_of(file)) for file in scan.files)


def _copy(scan: Scan, folder: Path, name: str) -> str:
    """Write an image's file, or a folder of its slices, and return the name that it gets."""
    if not scan.alone:
        np.save(buffer := io.BytesIO(), scan.read().image)
        write_atomically(folder / f"{name}.npy", buffer.getvalue(), sync=False)
        return f"{name}.npy"
    first = scan.files[0]
    suffix = "".join(first.suffixes[-2:]) if first.suffix.lower() == ".gz" else first.suffix
    suffix = ".dcm" if scan.headers else suffix
    for number, file in enumerate(scan.files, 1):
        target = f"{name}/{number}{suffix}" if len(scan.files) > 1 else name + suffix
        write_atomically(folder / target, file.read_bytes(), sync=False)
    return name if len(scan.files) > 1 else name + suffix


def _as_png(colours: np.ndarray) -> str:
    picture = Image.fromarray((colours.clip(0, 1) * 255).astype(np.uint8))
    picture.thumbnail(_THUMBNAIL)
    picture.save(buffer := io.BytesIO(), "PNG")
    return base64.b64encode(buffer.getvalue()).decode()
