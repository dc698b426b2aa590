"""The results of one suite: their ranks, their names, and the rows of each table."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any

from oodometer.results.schema import (
    OOD_TIERS,
    PROBE,
    Ceiling,
    MethodRecord,
    MethodResult,
    SetInfo,
    SuiteInfo,
    best_ceilings,
)
from oodometer.results.store import unique_method
from oodometer.stats.bootstrap import Interval
from oodometer.stats.detection import MIN_RANKED_PATIENTS, Figures
from oodometer.stats.ranks import Estimate, rank

Row = dict[str, Any]
TRACKS = ("unsupervised", "exposed")


class ReferenceRecord(MethodRecord):
    """Figures that ship with the package. They come with no per-image scores and no delays."""


@dataclass(frozen=True)
class Standing:
    """A method's place on a board."""

    result: MethodResult
    rank: int | None
    """None where no source has enough patients to rank by."""
    p_value: float | None
    """For the difference from the best method, after Holm's correction."""

    @property
    def record(self) -> MethodRecord:
        return self.result.record

    @property
    def is_reference(self) -> bool:
        return isinstance(self.record, ReferenceRecord)


def estimate(result: MethodResult) -> Estimate:
    """A method's mean AUROC, in the form that paired tests take."""
    mean = result.record.mean
    resampled = result.arrays["resampled_auroc"]
    return Estimate(mean["auroc"], resampled, mean.get("auroc_sd", 0.0), result.record.seeds)


def patients_behind(suite: SuiteInfo, sources: Sequence[str]) -> int:
    """The smaller of the patient counts on the two sides of a mean AUROC over these sources."""
    return min(suite.sets["id"].patients, max(suite.sets[name].patients for name in sources))


def source_row(name: str, source: SetInfo, negatives: SetInfo, figures: Figures) -> Row:
    """The columns that describe a source, around a method's figures on it."""
    return {
        "source": name,
        "n_id": negatives.images,
        "n_ood": source.images,
        **figures,
        "ranked": source.ranked_against(negatives),
        "intervals_by": source.intervals_by(negatives),
    }


def tier_intervals(record: MethodRecord) -> dict[str, Interval]:
    """By column name: the mean AUROC on each tier, and the share of harmless images flagged."""
    intervals = {
        f"{tier}_auroc": Interval.from_columns(record.means[tier], "auroc")
        for tier in OOD_TIERS
        if tier in record.means
    }
    if flagged := [Interval.from_columns(each, "flagged") for each in record.harmless.values()]:
        # Harmless sources are copies of the same images, so averaging them narrows nothing.
        intervals["harmless_flagged"] = Interval(*map(fmean, zip(*flagged, strict=True)))
    return intervals


def scored_by(record: MethodRecord) -> str:
    """The value of the `scored` column."""
    if isinstance(record, ReferenceRecord):
        return "reference"
    return "externally" if record.external else "by oodometer"


def row_name(record: MethodRecord, parts: Sequence[str], with_seed: bool) -> str:
    """Join the names of an extractor and a scorer, or mark an externally scored method."""
    name = f"{parts[1]} (external)" if record.external else " + ".join(parts)
    return f"{name} (seed {record.seed})" if with_seed else name


@dataclass(frozen=True)
class Board:
    """The results that share one suite's images and protocol."""

    suite: SuiteInfo
    results: list[MethodResult]
    unselected: list[MethodResult] = field(default_factory=list)
    """Results that count for the ranks, and are not shown."""

    @property
    def all_results(self) -> list[MethodResult]:
        return [*self.results, *self.unselected]

    @property
    def patients(self) -> int:
        """The smaller of the patient counts on the two sides of the mean AUROC."""
        return patients_behind(self.suite, self.suite.averaged)

    @cached_property
    def standings(self) -> dict[str, list[Standing]]:
        """By track, best first. Tracks are never ranked together."""
        finished = [each for each in self.all_results if each.record.status == "ok"]
        patients = self.patients if self.suite.ranked else 0
        found = {each: standings_by(self, each, finished, estimate, patients) for each in TRACKS}
        return {track: standings for track, standings in found.items() if standings}

    @property
    def everyone(self) -> list[Standing]:
        """The standings of both tracks."""
        return [standing for track in self.standings.values() for standing in track]

    @property
    def pin(self) -> str:
        """What a caption must say for a table to be reproducible."""
        versions = sorted({each.record.versions.get("oodometer", "?") for each in self.results})
        return (
            f"Suite {self.suite.name} version {self.suite.version}, data fingerprint "
            f"{self.suite.fingerprint[:16]}, Oodometer {' and '.join(versions)}."
        )

    @cached_property
    def ceilings(self) -> dict[str, Ceiling]:
        """By source, the AUROC that a supervised probe reaches."""
        return best_ceilings(each.record for each in self.all_results)

    @cached_property
    def floors(self) -> dict[str, Figures]:
        """By source, the figures of the shortcut probe."""
        records = (each.record for each in self.all_results if each.record.status == "ok")
        return next((record.detection for record in records if record.method == PROBE), {})

    @cached_property
    def _has_several_seeds(self) -> bool:
        return len({each.record.seed for each in self.all_results}) > 1

    @cached_property
    def _shared_labels(self) -> set[str]:
        """The labels that stand for more than one plug-in, such as two networks called best.pt."""
        plugins = {
            (label, kind, unique)
            for each in self.all_results
            for kind, (label, unique) in enumerate(
                zip(each.record.method, unique_method(each.record), strict=True)
            )
        }
        counts = Counter((label, kind) for label, kind, _ in plugins)
        return {label for (label, _), count in counts.items() if count > 1}

    def labels(self, record: MethodRecord) -> tuple[str, str]:
        """The extractor's and the scorer's label, with a digest where two plug-ins share one."""
        extractor, scorer = (
            unique if label in self._shared_labels else label
            for label, unique in zip(record.method, unique_method(record), strict=True)
        )
        return extractor, scorer

    def display_names(self, record: MethodRecord) -> list[str]:
        """As `labels`, and with each setting that differs from the cited paper's."""
        if record.method == PROBE:  # which is a check on the suite, and stands for no paper
            return list(self.labels(record))
        return [
            info.display_name.replace(info.label, label, 1)
            for info, label in zip(
                (record.extractor, record.scorer), self.labels(record), strict=True
            )
        ]

    def label(self, record: MethodRecord) -> str:
        """A row's name as the user gave it, by which the gate reports."""
        return row_name(record, self.labels(record), self._has_several_seeds)

    def name(self, record: MethodRecord) -> str:
        """A row's name as boards show it."""
        return row_name(record, self.display_names(record), self._has_several_seeds)

    def aliases(self, record: MethodRecord) -> set[str]:
        """The names by which a row can be asked for."""
        return {" + ".join(record.method), " + ".join(unique_method(record)), self.name(record)}

    def extractor_name(self, record: MethodRecord) -> str:
        """The name of a row's extractor as boards show it."""
        return row_name(record, self.display_names(record)[:1], self._has_several_seeds)

    def ranking_rows(self) -> list[Row]:
        """One row for each method, with its mean figures."""
        rows = []
        for each in self.everyone:
            columns: Row = {"rank": each.rank, "p_value": each.p_value, **each.record.mean}
            for name, interval in tier_intervals(each.record).items():
                columns |= interval.columns(name)
            rows.append(self.row(each.record, columns))
        return rows

    def detection_rows(self) -> list[Row]:
        """One row for each method and OOD source."""
        return [
            self.row(
                each.record,
                source_row(name, source, self.suite.sets["id"], each.record.detection[name])
                | each.record.dice.get(name, {})
                | {
                    "simulated": source.simulated,
                    "far": source.far,
                    "severity": source.severity,
                    "rank": each.rank,
                    "tier": source.tier,
                }
                | self._floor_and_ceiling(name),
            )
            for each in self.everyone
            for name, source in self.suite.sources.items()
        ]

    def _floor_and_ceiling(self, source: str) -> Row:
        columns: Row = {}
        if source in self.floors:
            columns |= Interval.from_columns(self.floors[source], "auroc").columns("floor_auroc")
        if best := self.ceilings.get(source):
            columns |= Interval(best.auroc, best.auroc_low, best.auroc_high).columns(
                "ceiling_auroc"
            )
        return columns

    def harmless_rows(self) -> list[Row]:
        """One row for each method and harmless source."""
        return [
            self.row(
                each.record,
                {"source": name, "images": source.images, "patients": source.patients}
                | each.record.harmless[name],
            )
            for each in self.everyone
            for name, source in self.suite.harmless.items()
        ]

    def attribute_rows(self) -> list[Row]:
        """One row for each method, set and value of an attribute."""
        return [
            self.row(each.record, cell.model_dump(exclude={"figures"}) | cell.figures)
            for each in self.everyone
            for cell in each.record.by_attribute
        ]

    def drift_rows(self) -> list[Row]:
        """One row for each method, monitor, scenario and source."""
        sets = self.suite.sets
        return [
            self.row(
                each.record,
                cell.model_dump(include={"monitor", "scenario", "source"})
                | cell.figures
                | {
                    "intervals_by": sets[cell.source].intervals_by(sets["id"]),
                    "simulated": sets[cell.source].simulated,
                },
            )
            for each in self.everyone
            for cell in each.record.drift
        ]

    def row(self, record: MethodRecord, columns: Row) -> Row:
        """Put the columns that name a method and its provenance around some of its figures."""
        extractor, scorer = self.labels(record)
        return {
            "suite": self.suite.name,
            "track": record.track,
            "extractor": extractor,
            "scorer": scorer,
            **columns,
            "scored": scored_by(record),
            "seed": record.seed,
            "seeds": record.seeds,
            "suite_version": self.suite.version,
            "fingerprint": self.suite.fingerprint[:16],
            "oodometer": record.versions.get("oodometer"),
            "name": self.name(record),
            **({"picked": record.tuning.picked} if record.tuning else {}),
        }


def standings_by(
    board: Board,
    track: str,
    results: Sequence[MethodResult],
    figure: Callable[[MethodResult], Estimate],
    patients: int,
) -> list[Standing]:
    """Rank one track's results by a figure, highest first, and keep those that the board shows.

    With too few patients behind the figure, the results are ordered and get no rank.
    """
    pairs = [(figure(each), each) for each in results if each.record.track == track]
    pairs.sort(key=lambda pair: (-pair[0].value, board.labels(pair[1].record)))
    standings = [Standing(each, None, None) for _, each in pairs]
    if pairs and patients >= MIN_RANKED_PATIENTS:
        ranks = rank([each for each, _ in pairs], patients)
        standings = [Standing(each, *at) for (_, each), at in zip(pairs, ranks, strict=True)]
        standings.sort(key=lambda each: each.rank or 0)
    selected = set(map(id, board.results))
    return [each for each in standings if id(each.result) in selected]
