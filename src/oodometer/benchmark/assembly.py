"""Assembles a suite's image sets, and checks them against the protocol."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from oodometer.benchmark import ground_truth
from oodometer.benchmark.leaks import check_patients, drop_duplicates, separate_near_duplicates
from oodometer.benchmark.selection import Selection, Selector, development_name
from oodometer.benchmark.subgroups import Subgroup, find_subgroups
from oodometer.benchmark.suite import Source, Suite
from oodometer.errors import InputError
from oodometer.hashing import digest
from oodometer.registry import Array, Record, specs
from oodometer.registry.vocabulary import unmet
from oodometer.results.schema import IN_DISTRIBUTION, OOD_TIERS, SetInfo, Tier, default_tier
from oodometer.scoring.context import Context
from oodometer.scoring.images import ImageSet, Item, Loader, corrupted

logger = logging.getLogger(__name__)

_DEVELOPMENT_NOTE = (
    "A development run: the calibration split stands in for the test split, so thresholds are "
    "in-sample. Don't cite it."
)


@dataclass(frozen=True)
class Generator:
    """A source that is made by corrupting in-distribution images."""

    spec: specs.Spec
    severity: int

    @property
    def harmless(self) -> bool:
        return bool(self.spec.create().harmless)


@dataclass(frozen=True)
class Data:
    """The images of a suite, ready to be scored."""

    train: ImageSet
    outliers: ImageSet | None
    """The development OOD images, which only methods of the exposed track see."""
    scored: dict[str, ImageSet]
    """`calibration`, `id` (the test split), then each source."""
    groups: dict[str, Array]
    """For each scored set, its images' patients as numbers that hold across the sets."""
    subgroups: list[Subgroup]
    info: dict[str, SetInfo]
    notes: list[str]
    fingerprint: str
    fetches_data: bool


def generators(suite: Suite) -> dict[str, Generator]:
    """The suite's corruptions by source name, which is `NAME@SEVERITY` in a severity sweep."""
    sources = {text: Source(corruption=text) for text in suite.corruptions}
    sources |= {name: source for name, source in suite.sources.items() if source.corruption}
    found = {}
    for name, source in sources.items():
        spec = specs.parse("corruption", str(source.corruption))
        severities = source.severity or suite.severity
        for severity in severities:
            found[f"{name}@{severity}" if len(severities) > 1 else name] = Generator(spec, severity)
    return found


def assemble(suite: Suite, selector: Selector, loader: Loader, context: Context) -> Data:
    """Choose and read the images, remove leaks between the splits, and add the corruptions."""
    generated = generators(suite)
    splits = selector.in_distribution()
    real, development = selector.sources()
    absent = [name for name, each in suite.sources.items() if each.dataset and name not in real]
    notes = [f"The data has no real images for {name}." for name in absent]
    if suite.development:
        splits["test"] = splits.pop("calibration")
        real, development = development, {}
        splits["train"] = _without_patients_of(real.values(), splits["train"], suite)
        notes.append(_DEVELOPMENT_NOTE)
    # Real images bound to a source's name take the place of its generator.
    generated = {name: each for name, each in generated.items() if _base_name(name) not in real}
    sets = {name: _describe_source(suite, name, selector, each) for name, each in real.items()}
    for name, generator in generated.items():
        sets[name] = _describe_source(suite, name, selector, splits["test"], generator)
    if all(each.tier == "harmless" for each in sets.values()):
        if suite.development:
            raise InputError(
                "a development run needs development OOD images: give a source `development = "
                "true`, or add a corruption"
            )
        raise InputError("the data has none of the suite's OOD sources")

    development = {
        development_name(name): each
        for name, each in development.items()
        if sets[name].tier != "harmless"
    }
    selections = splits | real | development
    selector.fetch(selections.values())
    items = {"calibration": [], **_read(suite, selections, selector, loader, context)}
    _check_shapes([item for each in items.values() for item in each])
    sides = [["train", *development], ["calibration"], ["test", *real]]
    check_patients(items, sides)
    priority = [["test"], ["calibration"], ["train"], [*real], [*development]]
    notes += drop_duplicates(items, priority)
    if suite.near_duplicates:
        # The subjects of a simulated dataset are distinct by construction, however alike.
        searched = [
            n for n, each in selections.items() if not selector.opened[each.dataset].simulated
        ]
        in_order = [name for names in priority for name in names if name in searched]
        notes += separate_near_duplicates(items, in_order, sides, context)

    def image_set(name: str, members: Sequence[Item]) -> ImageSet:
        return ImageSet(name, members, loader.preprocessing.finish)

    scored = {"calibration": items["calibration"] or items["test"], "id": items["test"]}
    scored |= {name: items[name] for name in real}
    traits = image_set("", items["test"] + items["train"]).traits
    originals = items["test"][: suite.limits.source or None]
    for name, generator in generated.items():
        if reason := unmet(generator.spec.create().needs, traits):
            raise InputError(f"corruption {generator.spec.label} {reason}")
        if generator.harmless:
            scored[name] = _saved_again(originals, splits["test"], generator, suite.seed, loader)
        else:
            scored[name] = corrupted(originals, generator.spec, generator.severity, suite.seed)
    if suite.paper:  # that protocol takes its thresholds from the train images' own scores
        scored["train"] = items["train"]

    outliers = [item for name in development for item in items[name]]
    harmful = [each for name, each in generated.items() if sets[name].tier != "harmless"]
    for number, generator in enumerate(harmful):
        share = items["train"][: suite.limits.development or None][number :: len(harmful)]
        outliers += corrupted(share, generator.spec, generator.severity, suite.seed)

    info = {}
    for name, members in {"train": items["train"], **scored}.items():
        if name in IN_DISTRIBUTION:
            sets[name] = _describe_images(selector, splits.get(name, splits["test"]))
        counted = {
            "images": len(members),
            "patients": len({item.group for item in members}),
            "patients_known": all(item.patient is not None for item in members),
            "fingerprint": _fingerprint(image_set(name, members), suite),
        }
        info[name] = sets[name].model_copy(update=counted)
        logger.info("%s: %d images of %d patients", name, len(members), info[name].patients)

    near = [name for name in real if info[name].tier == "near"]
    subgroups, withheld = find_subgroups({n: scored[n] for n in ["id", *near]}, suite.split_by)
    numbers: dict[str, int] = {}
    groups = {
        name: np.array([numbers.setdefault(item.group, len(numbers)) for item in members])
        for name, members in scored.items()
    }
    content: dict[str, object] = {name: each.fingerprint for name, each in info.items()}
    content["development"] = _fingerprint(image_set("", outliers), suite)

    origins = {name: splits.get(name) or real.get(name) or splits["test"] for name in scored}
    same_classes = ground_truth.same_classes(suite, selector, splits["train"], origins)
    sources = {name: scored[name] for name, each in info.items() if each.tier in OOD_TIERS}
    localised, unmarked = ground_truth.to_localise(suite, sources, real, context.cache)
    # Both decide figures. They are left out where unused, so that older suites keep their digests.
    stated = {n: s.same_classes for n, s in suite.sources.items() if s.same_classes is not None}
    if localised or stated:
        content["ground truth"] = localised, stated
    train = image_set("train", items["train"])
    return Data(
        train=replace(train, dataset_classes=ground_truth.classes_of(selector, splits["train"])),
        outliers=image_set("development", outliers) if outliers else None,
        scored={
            name: replace(
                image_set(name, members),
                same_classes=same_classes[name],
                localised=name in localised,
            )
            for name, members in scored.items()
        },
        groups=groups,
        subgroups=subgroups,
        info=info,
        notes=notes + withheld + unmarked,
        fingerprint=digest(content, groups),
        fetches_data=all(selector.opened[each.dataset].downloads for each in selections.values()),
    )


def _base_name(source: str) -> str:
    return source.partition("@")[0]


def _without_patients_of(sources: Iterable[Selection], train: Selection, suite: Suite) -> Selection:
    """Development images may be of train patients, and a development run scores them."""

    def patient(selection: Selection, record: Record) -> tuple[str, str | None]:
        return suite.datasets[selection.dataset].cohort, record.group

    scored = {patient(each, r) for each in sources for r in each.records if r.group is not None}
    records = [record for record in train.records if patient(train, record) not in scored]
    if not records:
        raise InputError("train is empty: each of its patients has a development OOD image")
    return replace(train, records=records)


def _describe_images(selector: Selector, selection: Selection) -> SetInfo:
    """What is known of a set before it is read. The counts are filled in afterwards."""
    spec = selector.specs[selection.dataset]
    name = spec.parameters.get("name")
    return SetInfo(
        images=0,
        patients=0,
        patients_known=False,
        simulated=selector.opened[selection.dataset].simulated,
        collection=f"{spec.entry.name}:{name}" if name else spec.entry.name,
    )


def _describe_source(
    suite: Suite,
    name: str,
    selector: Selector,
    selection: Selection,
    generator: Generator | None = None,
) -> SetInfo:
    info = _describe_images(selector, selection)
    table = suite.sources.get(name) or suite.sources.get(_base_name(name))
    tier: Tier | None = table.tier if table else None
    if generator:
        info.simulated = True
        info.corruption, info.severity = generator.spec.full_label, generator.severity
        if table and table.dataset and tier == "near":  # it stands in for absent real images
            tier = None
        if generator.harmless:
            tier = tier or "harmless"
    if tier == "near" and info.simulated:
        raise InputError(f"{name}: its images are simulated, and only real ones can be `near`")
    info.simulated |= tier == "simulated"
    info.tier = tier or default_tier(_base_name(name) in suite.far, info.simulated)
    return info


def _saved_again(
    items: Sequence[Item], selection: Selection, generator: Generator, seed: int, loader: Loader
) -> list[Item]:
    """Apply a harmless change to each image as it was read, and resize it afterwards.

    That is the order in a hospital. After resizing, a JPEG's blocks would be several times
    larger, against the anatomy, than in any real file.
    """
    records = {record.id: record for record in selection.records}
    as_read = [
        replace(item, read=records[item.id].load, key=digest(item.key, "as read")) for item in items
    ]

    def resized(item: Item) -> Item:
        return replace(item, read=lambda: loader.preprocessing.regrid(item.read()))

    return [resized(each) for each in corrupted(as_read, generator.spec, generator.severity, seed)]


def _fingerprint(images: ImageSet, suite: Suite) -> str:
    content = [(item.identity, item.label) for item in images.items]
    return digest(content, images.groups, suite.preprocess.model_dump(), suite.target)[:16]


def _read(
    suite: Suite,
    selections: Mapping[str, Selection],
    selector: Selector,
    loader: Loader,
    context: Context,
) -> dict[str, list[Item]]:
    total, done = sum(len(each.records) for each in selections.values()), 0
    items: dict[str, list[Item]] = {name: [] for name in selections}
    for name, selection in selections.items():
        spec, cohort = selector.specs[selection.dataset], suite.datasets[selection.dataset].cohort
        with selector.dataset_errors(selection.dataset):
            for item in loader.items(selection.records, spec, cohort):
                items[name].append(item)
                done += 1
                context.progress("Reading images", done, total)
    return items


def _check_shapes(items: Sequence[Item]) -> None:
    first = items[0]
    if other := next((item for item in items if item.shape != first.shape), None):
        key = "size" if "2d" in first.traits else "shape"
        raise InputError(
            f"{other.id} has the shape {other.shape[1:]}, but {first.id} has {first.shape[1:]}; "
            f"set `{key}` in the suite's [preprocess] table"
        )
