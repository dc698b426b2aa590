"""Fits a detector: chooses its method, reads the reference, and sets the control limits."""

import re
import tempfile
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from oodometer.data.auto_config import Survey, plugin_defaults, sees_fine_detail, survey
from oodometer.data.preprocessing import Preprocessing
from oodometer.deploy.assessment import naming_errors
from oodometer.deploy.baseline import MONITOR, Baseline
from oodometer.deploy.calibration import Calibrated, calibrate, check_applies
from oodometer.deploy.canary import canary_score
from oodometer.deploy.detector_file import FORMAT, pack
from oodometer.deploy.profile import Profile
from oodometer.deploy.reference import ReferenceImages, read_reference
from oodometer.deploy.settings import Plugin, Rates, Recipe, Settings, identity_of
from oodometer.errors import InputError
from oodometer.monitoring.projection import Projection
from oodometer.registry import State, specs
from oodometer.scoring.batches import prefixed
from oodometer.scoring.cache import Cache
from oodometer.scoring.context import Context, Progress
from oodometer.scoring.fitted_method import FittedMethod, scorer_seed
from oodometer.scoring.fitting import models_of
from oodometer.scoring.methods import Method
from oodometer.scoring.spool import Spool

_USUAL_DAY = 100


@dataclass(frozen=True)
class Choices:
    """What the user has chosen of the method. The rest is chosen from the images."""

    extractor: str | specs.Spec | None
    scorer: str | specs.Spec | None
    preprocess: Mapping[str, Any] | None
    seed: int
    seeds: int
    device: str

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise InputError(f"the seed must be 0 or more, not {self.seed}")

    def completed(self, found: Survey) -> tuple[specs.Spec, specs.Spec, Preprocessing]:
        """The extractor, the scorer and the preprocessing."""
        given = self.extractor or found.method[0], self.scorer or found.method[1]
        names = [
            each.entry.name if isinstance(each, specs.Spec) else each.partition(":")[0].strip()
            for each in given
        ]
        # A ready extractor has its own size, or none, and would get the large pictures as they are.
        fine = self.preprocess is None and isinstance(given[0], str) and sees_fine_detail(*names)
        if self.preprocess is None:
            preprocess = found.fine_preprocess if fine else found.preprocess
        else:
            preprocess = _valid(Preprocessing, self.preprocess)
        defaults = plugin_defaults(preprocess, fine)
        extractor, scorer = (
            each if isinstance(each, specs.Spec) else specs.parse(kind, each, Path(), defaults)
            for kind, each in zip(("extractor", "scorer"), given, strict=True)
        )
        return extractor, scorer, preprocess


def checked_rates(
    monitor: str | None, level: float, arl0: int, per_day: int | None, adjusted: bool
) -> Rates:
    spec = specs.parse("monitor", monitor or MONITOR)
    made = spec.create()
    if made.search or any(isinstance(each, Path) for each in spec.values.values()):
        raise InputError(f"monitor {spec.label}: a detector can't set its limits; take a CUSUM")
    if re.search(rf"[:,]{made.threshold}=", spec.label):
        raise InputError(f"monitor {spec.label}: `arl0` sets {made.threshold}; leave it out")
    asked = {"monitor": Plugin.of(spec), "level": level, "arl0": arl0, "adjusted": adjusted}
    return _valid(Rates, asked | {"per_day": _USUAL_DAY if per_day is None else per_day})


def fit_detector(
    listing: ReferenceImages,
    choices: Choices,
    rates: Rates,
    unreadable: Callable[[InputError], object],
    progress: Progress,
) -> tuple[Settings, State, FittedMethod]:
    """A detector's settings and arrays, and its method, ready to score."""
    found = _survey(listing, unreadable)
    extractor, scorer, preprocess = choices.completed(found)
    with tempfile.TemporaryDirectory() as folder, closing(Spool(Path(folder))) as spool:
        context = Context(Cache(Path(folder)), choices.seed, choices.device, progress=progress)
        members = max(choices.seeds, 2) if "members" in scorer.create().needs else 1
        method = Method(models_of(extractor, members, context), scorer)
        check_applies(method, listing.possible_traits(found.axes))  # before the long wait
        read = read_reference(listing, found.form, preprocess, unreadable, progress)
        with naming_errors(method.label):
            made = calibrate(method, read, preprocess.finish, rates.level, spool)
            fitted = FittedMethod.fit(method, method.seeds[0], made.reference)

    progress("Setting limits", 0, 1)
    recipe = Recipe(
        extractor=Plugin.of(extractor),
        scorer=Plugin.of(scorer),
        preprocess=preprocess,
        form=found.form,
        shape=made.images.items[0].shape,
        seed=choices.seed,
        seeds=len(method.seeds),
        scorer_seed=scorer_seed(fitted.model),
    )
    with naming_errors(method.label):
        canary, arrays = canary_score(fitted, recipe), pack(fitted, made.reference)
    profile, projection = _profile(made)
    baseline = Baseline(profile, rates)
    with naming_errors(f"monitor {rates.monitor.label}"):
        threshold = baseline.threshold(rates.per_day)
    described, baseline_arrays = profile.stored()
    settings = Settings(
        format=FORMAT,
        oodometer=version("oodometer"),
        recipe=recipe,
        rates=rates,
        threshold=threshold,
        canary=canary,
        images=len(made.images),
        patients=max(made.images.groups) + 1,
        notes=(*listing.notes, baseline.verdict(threshold)),
        identity=identity_of(extractor.label, scorer.label, rates.model_dump(), profile.scores),
        kind=listing.kind,
        **described,
    )
    return settings, arrays | baseline_arrays | prefixed(projection, "projection"), fitted


def _survey(listing: ReferenceImages, unreadable: Callable[[InputError], object]) -> Survey:
    try:
        return survey(listing.scans)
    except InputError:  # none of those tried can be read, and the user should hear of them all
        for scan in listing.scans:
            try:
                scan.read()
            except InputError as error:
                unreadable(error)
        raise


def _profile(made: Calibrated) -> tuple[Profile, State]:
    """The held-out images as a watch needs them, and the arrays that give new images' vectors."""
    groups = np.array(made.images.groups)[made.rows]
    projection, vectors = Projection.fit(made.features, groups)
    attributes = [made.images.items[row].attributes for row in made.rows.tolist()]
    if not vectors.size:
        return Profile.of(made.scores, groups, None, attributes, made.causes), {}
    return Profile.of(made.scores, groups, vectors, attributes, made.causes), projection.arrays


def _valid[Model: BaseModel](model: type[Model], values: Mapping[str, Any]) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        cause = error.errors()[0]
        raise InputError(f"{'.'.join(map(str, cause['loc'][:1]))}: {cause['msg']}") from None
