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
    def everyone(self) -> list[Standing]:
        return [standing for track in self.standings.values() for standing in track]

    def name(self, record: MethodRecord) -> str:
        several = len({each.record.seed for each in self.results}) > 1
        return " + ".join(record.method) + (f" (seed {record.seed})" if several else "")

    def ranking_rows(self) -> list[Row]:
        return [
            self.row(each.record, {"rank": each.rank, "p_value": each.p_value, **each.record.mean})
            for each in self.everyone
        ]

    def detection_rows(self) -> list[Row]:
        return [
            self.row(
                each.record,
                source_row(name, source, self.suite.sets["id"], each.record.detection[name])
                | each.record.dice.get(name, {})
                | {"simulated": source.simulated, "severity": source.severity, "rank": each.rank},
            )
            for each in self.everyone
            for name, source in self.suite.sources.items()
        ]

    def drift_rows(self) -> list[Row]:
        sets = self.suite.sets
        return [
            self.row(
                each.record,
                cell.model_dump(exclude={"figures"})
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
            "seed": record.seed,
            "seeds": record.seeds,
            "suite_version": self.suite.version,
            "fingerprint": self.suite.fingerprint[:16],
        }
