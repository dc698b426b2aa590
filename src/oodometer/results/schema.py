"""The result file: the figures of one method on one suite, and all that produced them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from oodometer.hashing import digest
from oodometer.monitoring.scenarios import Share
from oodometer.registry import Array, State, Track
from oodometer.registry.specs import format_value
from oodometer.results.drift_schema import DRIFT_METRICS, DriftCell, DriftProtocol
from oodometer.results.strict_model import StrictModel
from oodometer.stats.bootstrap import Bootstrap, Pool
from oodometer.stats.detection import MIN_RANKED_PATIENTS, Figures
from oodometer.stats.failure import FAILURE_AUROCS
from oodometer.stats.localisation import PIXEL_METRICS

FORMAT = 2
METRICS = ("auroc", "auprc", "fpr95", "sensitivity", "specificity", "accuracy")
HARMLESS_METRICS = ("flagged", "originals_flagged", "auroc")
IN_DISTRIBUTION = ("train", "calibration", "id")
PROBE = ("stats", "mahalanobis")
"""The shortcut probe, which every run includes."""

FAILURE_DICE = 0.7

Task = Literal["classification", "segmentation"]
Tier = Literal["near", "far", "simulated", "harmless"]
OOD_TIERS: tuple[Tier, ...] = ("near", "far", "simulated")
"""The tiers whose sources should be flagged, each of which has a mean."""


class SetInfo(StrictModel):
    """One set of images: an in-distribution split, or a source."""

    images: int
    patients: int
    """Where patients are unknown, an image counts as one, together with its duplicates."""
    patients_known: bool
    simulated: bool = False
    corruption: str | None = None
    severity: int | None = None
    tier: Tier | None = None
    """The kind of shift that a source stands for. An in-distribution split has none."""
    collection: str = ""
    """The dataset plug-in behind the images, with its `name` if it has one: `collection:nih`."""
    fingerprint: str = ""
    """A digest of this set's images and patients, and of their preprocessing."""

    @property
    def far(self) -> bool:
        """Whether the images are of another modality or body part."""
        return self.tier == "far"

    def ranked_against(self, negatives: SetInfo) -> bool:
        """Whether both sets have enough patients for methods to be ranked on them."""
        return min(self.patients, negatives.patients) >= MIN_RANKED_PATIENTS

    def intervals_by(self, negatives: SetInfo) -> str:
        """The unit that the bootstrap resamples: `patient` or `image`."""
        return "patient" if self.patients_known and negatives.patients_known else "image"


def default_tier(far: bool, simulated: bool) -> Tier:
    """The tier of a source that should be flagged."""
    if far:
        return "far"
    return "simulated" if simulated else "near"


class PaperShift(StrictModel):
    """One experiment under Zamzmi et al.'s protocol."""

    sources: Annotated[list[str], Field(min_length=1)]
    after: tuple[Share, Share] = (0.03, 0.05)
    allowance_scale: PositiveFloat = 1.0
    charted: tuple[str, str] | None = None
    """The extractor and scorer of Table 7; by default the first method."""


class Ceiling(StrictModel):
    """The AUROC of a supervised probe that tells a source from in-distribution test images."""

    extractor: str
    """The backbone whose features the probe read."""
    auroc: float
    auroc_low: float
    auroc_high: float


class SuiteInfo(StrictModel):
    """A suite as it was run: its sets of images and its protocol."""

    name: str
    version: int
    fingerprint: str
    """A digest of every image, its patient and its set, and of the protocol's settings."""
    description: str
    citation: str
    notes: list[str]
    sets: dict[str, SetInfo]
    """`train`, `calibration`, `id` (the test split), then each source."""
    seed: int
    resamples: int
    drift: DriftProtocol
    paper: dict[str, PaperShift] = {}
    fetches_data: bool = False
    """Whether each of its datasets downloads its own files."""
    reproducible: bool = True
    """False if others can't obtain exactly these images."""
    overall: bool = False
    """Whether the suite's `near` sources count on the overall board."""
    ceilings: dict[str, Ceiling] = {}
    """By source. It is empty if the run had no pretrained backbone."""
    failure_dice: Annotated[float, Field(gt=0, le=1)] = FAILURE_DICE
    """A segmenter has failed on an image whose Dice is below this."""

    @model_validator(mode="after")
    def _check_tiers(self) -> Self:
        for name, each in self.sets.items():
            if (each.tier is None) != (name in IN_DISTRIBUTION):
                raise ValueError(f"{name}: each source must have a tier, and no other set may")
            if each.tier in ("near", "simulated") and each.simulated != (each.tier == "simulated"):
                raise ValueError(f"{name}: its tier and its `simulated` disagree")
        return self

    @property
    def sources(self) -> dict[str, SetInfo]:
        """The OOD sources, which should be flagged. Harmless changes are not among them."""
        return {name: each for name, each in self.sets.items() if each.tier in OOD_TIERS}

    @property
    def harmless(self) -> dict[str, SetInfo]:
        """The sources that should not be flagged. They enter no mean and no rank."""
        return {name: each for name, each in self.sets.items() if each.tier == "harmless"}

    @property
    def reported(self) -> list[str]:
        """The sets that figures are made from."""
        return [name for name in self.sets if name != "train"]

    def bootstrap(self, groups: Mapping[str, Array]) -> Bootstrap:
        """The resamples of the patients, given each set's patient numbers."""
        patients = 1 + max(int(groups[name].max()) for name in self.reported)
        return Bootstrap(patients, self.seed, self.resamples)

    @property
    def ranked(self) -> list[str]:
        """The sources that have enough patients for methods to be ranked on them."""
        return [name for name, each in self.sources.items() if each.ranked_against(self.sets["id"])]

    @property
    def averaged(self) -> list[str]:
        """The sources behind a method's mean figures: the ranked ones, or all if none is."""
        return self.ranked or list(self.sources)

    @property
    def means(self) -> dict[str, list[str]]:
        """The sources behind each mean: `all`, then each tier that the suite has."""
        means = {"all": self.averaged}
        for tier in OOD_TIERS:
            if names := [name for name in means["all"] if self.sets[name].tier == tier]:
                means[tier] = names
        return means

    @cached_property
    def identity(self) -> tuple[str, int, str]:
        """Results share a table only if this is equal. It covers the images and the protocol."""
        covered = {"name", "version", "fingerprint", "sets", "seed", "resamples", "drift", "paper"}
        content = self.model_dump(mode="json", include=covered)
        # Tiers are spelt as in result format 1, so that a suite keeps its identity and its pin.
        for each in content["sets"].values():
            del each["collection"]
            each["far"] = each["tier"] == "far"
            if each["tier"] != "harmless":
                del each["tier"]
        if self.failure_dice != FAILURE_DICE:
            content["failure_dice"] = self.failure_dice
        return self.name, self.version, digest(content)


class PluginInfo(StrictModel):
    """An extractor, scorer or monitor, with the parameters and the code that it ran with."""

    label: str
    """The name by which rows are paired. It holds no digest."""
    name: str
    parameters: dict[str, Any]
    citation: str
    source: str
    source_digest: str = ""
    """A digest of the plug-in's own files, which is the same on any machine."""
    weights: str = ""
    full_label: str = ""
    """The label with no short name, and with the digest of each file. By default, `label`."""
    display_name: str = ""
    """The label, and each setting that differs from the cited paper's. By default, `label`."""
    summary: str = ""
    """The first line of its docstring."""

    @model_validator(mode="after")
    def _default_names(self) -> Self:
        self.full_label = self.full_label or self.label
        self.display_name = self.display_name or self.label
        return self


def without_digests(label: str) -> str:
    """A label in which each file stands as its name alone, and not as `NAME@DIGEST`."""
    return re.sub(r"@[0-9a-f]{16}(?=,|$)", "", label)


def display_name(label: str, parameters: Mapping[str, Any], published: Mapping[str, Any]) -> str:
    """Add to a label each parameter that it leaves out and that differs from the paper's value."""
    name, _, listed = label.partition(":")
    differences = [
        # In a scorer, None means that the value is estimated from the data.
        f"{key}={'auto' if parameters[key] is None else format_value(parameters[key])}"
        for key, value in published.items()
        if key in parameters and parameters[key] != value and f",{key}=" not in f",{listed}"
    ]
    return f"{name}:{','.join(filter(None, [listed, *differences]))}" if differences else label


class AttributeCell(StrictModel):
    """The share of images flagged, among those of one set that have one value of an attribute."""

    attribute: str
    value: str
    source: str
    """`id` for the in-distribution test images, whose flags are false, or else a source."""
    images: int
    patients: int
    figures: Figures
    """`flagged`, at the conformal 5% threshold, with `flagged_low` and `flagged_high`."""


class FailureCell(StrictModel):
    """How well a method's scores find the images on which its task model fails."""

    task: Task
    sets: list[str]
    """The sets that are pooled: those with labels or masks, of `id` and the sources."""
    images: int
    patients: int
    failed_share: float
    figures: Figures
    """`aurc`, and its bounds `random_aurc` and `oracle_aurc`. If some images failed and some did
    not, also `failure_auroc`, and `within_auroc` if that is so within one set."""


class LocalisationCell(StrictModel):
    """How well a method's heat maps find the abnormal pixels of one source."""

    images: int
    patients: int
    """Those that have abnormal pixels, like `images`."""
    abnormal_share: float
    """Of the source's and the test images' pixels. It is the average precision of a flat map."""
    figures: Figures


class Candidate(StrictModel):
    """One setting of a grid, and how it did in the development run."""

    label: str
    parameters: dict[str, Any]
    auroc: float | None
    """None if it failed."""


class Tuning(StrictModel):
    """The development run that picked a scorer's settings from a grid."""

    grid: str
    """As the user gave it, such as `knn:k={1|5|50}`."""
    sources: list[str]
    fingerprint: str
    """That of the development run, whose sources are `sources`."""
    candidates: list[Candidate]
    picked: str
    """The label of a candidate."""


class MethodRecord(StrictModel):
    """The JSON part of a result."""

    format: int = FORMAT
    suite: SuiteInfo
    track: Track
    extractor: PluginInfo
    scorer: PluginInfo
    status: Literal["ok", "failed", "skipped"]
    reason: str = ""
    external: bool = False
    """The scores were made outside Oodometer, so the track is only what their maker says."""
    seed: int
    seeds: int
    members: int = 1
    """The networks behind each row of scores. An ensemble has several, and one row."""
    seed_spread: bool = True
    """Whether the intervals include the spread over training seeds. In format 1 they don't."""
    device: str
    versions: dict[str, str]
    seconds: dict[str, float] = {}
    means: dict[str, Figures] = {}
    """By the keys of `SuiteInfo.means`."""
    detection: dict[str, Figures] = {}
    """By OOD source."""
    harmless: dict[str, Figures] = {}
    """By harmless source: the shares of its images and of their originals that are flagged."""
    by_attribute: list[AttributeCell] = []
    """For the attributes in the suite's `split_by`. No image's attributes are stored."""
    dice: dict[str, Figures] = {}
    """By set, if the extractor segments."""
    accuracy: dict[str, Figures] = {}
    """By set, if the extractor classifies by the suite's labels."""
    failure: FailureCell | None = None
    localisation: dict[str, LocalisationCell] = {}
    """By source with anomaly masks, if the scorer makes heat maps."""
    tuning: Tuning | None = None
    monitors: dict[str, PluginInfo] = {}
    monitor_failures: dict[str, str] = {}
    drift: list[DriftCell] = []
    arrays: str = ""
    """The digest of the arrays, which also names their file."""

    @model_validator(mode="after")
    def _check_complete(self) -> Self:
        if self.status != "ok":
            return self
        if (
            "id" not in self.suite.sets
            or self.detection.keys() != self.suite.sources.keys()
            or self.harmless.keys() != self.suite.harmless.keys()
        ):
            raise ValueError("it must have figures for each source of its suite")
        if self.means.keys() != self.suite.means.keys():
            raise ValueError("it must have the mean figures of its suite")
        if any(cell.source not in self.detection for cell in self.drift):
            raise ValueError("a drift figure is for a source that its suite lacks")
        if any(cell.source not in self.suite.sets for cell in self.by_attribute):
            raise ValueError("a figure by attribute is for a source that its suite lacks")
        if not self.localisation.keys() <= self.suite.sources.keys():
            raise ValueError("a localisation figure is for a source that its suite lacks")
        if not {*self.dice, *self.accuracy} <= self.suite.sets.keys():
            raise ValueError("an accuracy or a Dice is for a source that its suite lacks")
        expected: list[tuple[Figures, Sequence[str]]]
        expected = [(each, METRICS) for each in [*self.means.values(), *self.detection.values()]]
        expected += [(each, HARMLESS_METRICS) for each in self.harmless.values()]
        expected += [(cell.figures, ["flagged"]) for cell in self.by_attribute]
        expected += [(cell.figures, DRIFT_METRICS) for cell in self.drift]
        expected += [(each, ["dice"]) for each in self.dice.values()]
        expected += [(each, ["accuracy"]) for each in self.accuracy.values()]
        expected += [(cell.figures, PIXEL_METRICS) for cell in self.localisation.values()]
        if failure := self.failure:
            if not failure.sets or not set(failure.sets) <= self.suite.sets.keys():
                raise ValueError("its failure figures are for sources that its suite lacks")
            if not {"random_aurc", "oracle_aurc"} <= failure.figures.keys():
                raise ValueError("a bound of its AURC is missing")
            aurocs = [name for name in FAILURE_AUROCS if name in failure.figures]
            expected.append((failure.figures, ["aurc", *aurocs]))
        for figures, names in expected:
            columns = {name + end for name in names for end in ("", "_low", "_high")}
            if missing := columns - figures.keys():
                raise ValueError(f"the figure {min(missing)} is missing")
        return self

    @property
    def is_format_1(self) -> bool:
        """Whether version 0.1 made it, whatever format it is now stored in."""
        return not self.seed_spread

    @property
    def mean(self) -> Figures:
        """The figures averaged over the ranked OOD sources of every tier."""
        return self.means["all"]

    @property
    def method(self) -> tuple[str, str]:
        """The labels of the extractor and the scorer."""
        return self.extractor.label, self.scorer.label

    def adopt_monitors(self, other: MethodRecord) -> None:
        """Take over the monitors that only another run on the same scores has tried."""
        new = other.monitors.keys() - self.monitors.keys() - other.monitor_failures.keys()
        self.monitors |= {label: other.monitors[label] for label in sorted(new)}
        self.drift += [cell for cell in other.drift if cell.monitor in new]


def best_ceilings(records: Iterable[MethodRecord]) -> dict[str, Ceiling]:
    """For each source of one suite, the highest ceiling that any of these runs measured."""
    best: dict[str, Ceiling] = {}
    for record in records:
        for source, ceiling in record.suite.ceilings.items():
            if source not in best or ceiling.auroc > best[source].auroc:
                best[source] = ceiling
    return best


@dataclass
class MethodResult:
    """A record with its per-image scores."""

    record: MethodRecord
    arrays: State
    """`scores/SET`, `correct/SET` and `dice/SET` as `[seeds, N]`, `groups/SET` as `[N]`, and the
    `pixel_*/SOURCE` of `PixelEvidence`. Each figure that ranks methods is also kept for each
    resample: `resampled_auroc`, `_near_auroc`, `_aurc` and `_pixel_ap/SOURCE`."""

    def pool(self, name: str) -> Pool:
        """The scores and patient numbers of one set."""
        return Pool(self.arrays[f"scores/{name}"], self.arrays[f"groups/{name}"])

    @property
    def bootstrap(self) -> Bootstrap:
        """The resamples of the patients that every method on this suite shares."""
        suite = self.record.suite
        return suite.bootstrap({name: self.pool(name).groups for name in suite.reported})
