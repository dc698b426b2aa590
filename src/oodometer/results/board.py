"""The results of one suite, as rows for the detection and drift boards."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from oodometer.results.schema import PROBE, MethodRecord, MethodResult, SetInfo, SuiteInfo
from oodometer.stats.detection import Figures
from oodometer.stats.ranks import Estimate, rank

Row = dict[str, Any]
TRACKS = ("unsupervised", "exposed")


@dataclass(frozen=True)
class Standing:
    result: MethodResult
    rank: int | None
    """None where no source has enough patients to rank by."""
    p_value: float | None

    @property
    def record(self) -> MethodRecord:
        return self.result.record

    @property
    def is_probe(self) -> bool:
        return self.record.method == PROBE


def estimate(result: MethodResult) -> Estimate:
    mean = result.record.mean
    resampled = result.arrays["resampled_auroc"]
    return Estimate(mean["auroc"], resampled, mean.get("auroc_sd", 0.0), result.record.seeds)


def source_row(name: str, source: SetInfo, negatives: SetInfo, figures: Figures) -> Row:
    return {
        "source": name,
        "n_id": negatives.images,
        "n_ood": source.images,
        **figures,
        "ranked": source.ranked_against(negatives),
        "intervals_by": source.intervals_by(negatives),
    }


def _near_and_far(record: MethodRecord) -> Row:
    return {
        f"{kind}_{name}": record.means[kind][name]
        for kind in ("near", "far")
        for name in ("auroc", "auroc_low", "auroc_high")
        if kind in record.means
    }


@dataclass(frozen=True)
class Board:
    suite: SuiteInfo
    results: list[MethodResult]

    @property
    def patients(self) -> int:
        """The smaller of the patient counts on the two sides of the mean AUROC."""
        sets = self.suite.sets
        return min(sets["id"].patients, max(sets[name].patients for name in self.suite.averaged))

    @cached_property
    def standings(self) -> dict[str, list[Standing]]:
        """By track, best first. Tracks are never ranked together."""
        standings = {}
        for track in TRACKS:
            results = [
                r for r in self.results if r.record.status == "ok" and r.record.track == track
            ]
            results.sort(key=lambda each: (-each.record.mean["auroc"], each.record.method))
            if results and self.suite.ranked:
                ranks = rank([estimate(each) for each in results], self.patients)
                ranked = [Standing(each, *at) for each, at in zip(results, ranks, strict=True)]
                standings[track] = sorted(ranked, key=lambda each: each.rank or 0)
            elif results:
                standings[track] = [Standing(each, None, None) for each in results]
        return standings

    @property
    def pin(self) -> str:
        """What a caption must say for a table to be reproducible."""
        versions = sorted({each.record.versions.get("oodometer", "?") for each in self.results})
        return (
            f"Suite {self.suite.name} version {self.suite.version}, data fingerprint "
            f"{self.suite.fingerprint[:16]}, Oodometer {' and '.join(versions)}."
        )

    @property
    def everyone(self) -> list[Standing]:
        return [standing for track in self.standings.values() for standing in track]

    @cached_property
    def _several_seeds(self) -> bool:
        return len({each.record.seed for each in self.results}) > 1

    def name(self, record: MethodRecord) -> str:
        name = f"{record.scorer.label} (external)" if record.external else " + ".join(record.method)
        return name + (f" (seed {record.seed})" if self._several_seeds else "")

    def ranking_rows(self) -> list[Row]:
        return [
            self.row(
                each.record,
                {"rank": each.rank, "p_value": each.p_value, **each.record.mean}
                | _near_and_far(each.record),
            )
            for each in self.everyone
        ]

    def detection_rows(self) -> list[Row]:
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
                },
            )
            for each in self.everyone
            for name, source in self.suite.sources.items()
        ]

    def drift_rows(self) -> list[Row]:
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
        return {
            "suite": self.suite.name,
            "track": record.track,
            "extractor": record.extractor.label,
            "scorer": record.scorer.label,
            **columns,
            "scored": "externally" if record.external else "by oodometer",
            "seed": record.seed,
            "seeds": record.seeds,
            "suite_version": self.suite.version,
            "fingerprint": self.suite.fingerprint[:16],
            "oodometer": record.versions.get("oodometer"),
        }
