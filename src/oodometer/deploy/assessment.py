"""Takes listed images through a detector. Each is scored, set aside or found unreadable."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path
from typing import NamedTuple

from oodometer.data.io import version_0_1
from oodometer.data.io.scans import Scan
from oodometer.deploy import format_1
from oodometer.deploy.calibration import seeded_by_content
from oodometer.deploy.map_files import at_places
from oodometer.deploy.settings import Settings
from oodometer.errors import PLUGIN_ERRORS, InputError, describe_error
from oodometer.hashing import digest
from oodometer.monitoring.projection import Projection
from oodometer.registry import Array, Sample, State
from oodometer.scoring.batches import batch_size_for, joined, with_prefix
from oodometer.scoring.fitted_method import FittedMethod, outputs_of
from oodometer.scoring.forward import Pass, Request, batch_size, forward
from oodometer.scoring.threads import in_groups, in_parallel

logger = logging.getLogger(__name__)
ANOTHER_KIND = "another kind of image"
_READ_AT_ONCE, _SCORED_AT_ONCE, _DIGESTED_VALUES = 128, 16, 2**16


@dataclass(frozen=True)
class Scored:
    """What a detector makes of one image."""

    score: float
    cause: str = ""
    """What is most unusual about it, in the scorer's words, if the scorer says."""
    vector: Array | None = None
    """What monitors of features read, if the detector has a projection."""
    pixels: str = ""
    """A digest, which is equal for copies of an image."""
    foreign: bool = False
    """Whether its header names another kind of image. It is then flagged without being read."""
    heat_map: Array | None = None
    """On the grid of the image as it was read, if maps were asked for."""


@dataclass(frozen=True)
class SetAside:
    """Something that is no image to score, such as a localiser or a report."""

    reason: str
    """A few words that name no file, so that they can be counted and shown anywhere."""
    files: tuple[Path, ...] = ()
    unchecked: bool = False
    """Whether it may be a patient's main image, and nothing was scored in its place."""


Outcome = Scored | SetAside | InputError


class _Ready(NamedTuple):
    """An image on its way to the network."""

    sample: Sample
    pixels: str
    places: list[Array]
    """Where its own pixels lie in `sample`, if a heat map is to be brought back to them."""


class _Extracted(NamedTuple):
    """An image on its way from the network to the scorer."""

    pixels: str
    heat_map: Array | None


class _Batch(NamedTuple):
    steps: list[tuple[Scan, _Extracted | Outcome]]
    outputs: list[State]
    """Of each forward pass. Together they have one row for each extracted image."""


_Step = tuple[Scan, _Ready | Outcome]


@dataclass(eq=False)
class Assessor:
    """Reads and scores images for one detector."""

    settings: Settings
    fitted: Callable[[], FittedMethod]
    """Loads the network, which is not needed until there is an image to score."""
    projection: Projection | None
    foreign_score: float
    """What another kind of image gets: more than any image of the reference."""
    _has_warned: bool = False

    def assess(self, scans: Iterable[Scan], maps: bool = False) -> Iterator[tuple[Scan, Outcome]]:
        """Yield each scan with its outcome, in order and in bounded memory."""
        answers = forward(self._requests(scans, maps))
        batches = (self._extracted(group, passes, maps) for group, passes in answers)
        # Large images pass the network one by one, but a scorer is far quicker with several.
        at_once = max(1, _SCORED_AT_ONCE // batch_size_for(self.settings.recipe.shape))
        for some in in_groups(batches, 1 if maps else at_once):
            steps = [step for batch in some for step in batch.steps]
            count = sum(isinstance(step, _Extracted) for _, step in steps)
            results = iter(self._scored([part for batch in some for part in batch.outputs], count))
            for scan, step in steps:
                if isinstance(step, _Extracted):
                    yield scan, replace(next(results), pixels=step.pixels, heat_map=step.heat_map)
                else:
                    yield scan, step

    def other_kind(self, scan: Scan) -> str | None:
        """What an image's header says it is, if the detector is for something else."""
        recipe = self.settings.recipe
        if modality := self.settings.kind.other_kind(scan):
            return modality
        keeps_units = recipe.preprocess.intensity == "keep" and recipe.form.axes > 1
        is_in_other_units = keeps_units and scan.units and not recipe.form.takes(scan.units)
        return f"in {scan.units}" if is_in_other_units else None

    def read(self, scan: Scan) -> Sample:
        """Read an image as the reference was read."""
        recipe = self.settings.recipe
        if not recipe.reads_as_0_1:
            return recipe.form.read(scan)
        if scan.headers and not self._has_warned and (lost := version_0_1.changed(scan.headers[0])):
            self._has_warned = True
            logger.warning(
                "Release 0.1 fitted this detector, so DICOM files are read as it read them, with "
                "no regard to %s. Fit it again to have them read as they are displayed.",
                lost,
            )
        return format_1.read(scan, recipe)

    def preprocessed(self, scan: Scan, raw: Sample) -> Sample:
        recipe = self.settings.recipe
        if raw.image.ndim == len(recipe.shape):
            sample = recipe.preprocess.apply(raw.replace(id=scan.name, mask=None))
            if sample.image.shape == recipe.shape:
                return sample
        kind = {2: f"{recipe.shape[1]} features", 3: "pictures", 4: "volumes"}[len(recipe.shape)]
        raise InputError(
            f"{scan.name}: has the shape {raw.image.shape[1:]}, and the detector is for {kind}"
        )

    def heat_map(self, sample: Sample) -> Array | None:
        """The heat map of one preprocessed image, or None if the method gives none."""
        fitted = self.fitted()
        if not fitted.method.localises:
            return None
        samples = [seeded_by_content(fitted.method, sample)]
        with naming_errors(self.settings.recipe.label):
            request = Request(fitted.model, samples, fitted.method.wants_maps, None)
            (maps,) = (fitted.score_and_localise(p)[1] for _, ps in forward([request]) for p in ps)
        return None if maps is None else maps[0]

    def _extracted(self, group: list[_Step], passes: Iterable[Pass], with_maps: bool) -> _Batch:
        """Keep what the scorer needs of some images, and let go of their pixels."""
        outputs, maps = [], list[Array]()
        with naming_errors(self.settings.recipe.label):
            for found in passes:
                outputs.append(outputs_of(self.fitted().method, [found]))
                if with_maps:
                    maps.extend(self._heat_maps(found))
        steps: list[tuple[Scan, _Extracted | Outcome]] = []
        for scan, step in group:
            if isinstance(step, _Ready):
                heat = at_places(maps.pop(0), step.places) if with_maps else None
                steps.append((scan, _Extracted(step.pixels, heat)))
            else:
                steps.append((scan, step))
        return _Batch(steps, outputs)

    def _heat_maps(self, found: Pass) -> Array:
        if (maps := self.fitted().score_and_localise(found)[1]) is None:
            raise InputError(
                f"{self.settings.recipe.label} gives no heat maps. The default method does, and so "
                "do the scorers patchcore and padim"
            )
        return maps

    def _scored(self, parts: list[State], count: int) -> list[Scored]:
        if not count:
            return []
        with naming_errors(self.settings.recipe.label):
            outputs = joined(parts)
            scores, causes = self.fitted().score_and_explain(outputs, count)
            features = with_prefix(outputs, "features")
            vectors = self.projection(features) if self.projection else repeat(None, count)
        return [Scored(*each) for each in zip(scores.tolist(), causes, vectors, strict=True)]

    def _requests(self, scans: Iterable[Scan], maps: bool) -> Iterator[Request[list[_Step]]]:
        """Read scans on threads, and batch them. The network loads with the first good image."""
        shape, prepare = self.settings.recipe.shape, partial(self._prepare, maps=maps)
        groups = in_groups(scans, batch_size_for(shape, _READ_AT_ONCE))
        steps = chain.from_iterable(in_parallel(lambda some: list(map(prepare, some)), groups))
        for first in steps:
            if not isinstance(first[1], _Ready):
                yield Request(None, [], False, [first])
                continue
            method, model = self.fitted().method, self.fitted().model
            group = [first, *islice(steps, batch_size(model, shape) - 1)]
            ready = (step.sample for _, step in group if isinstance(step, _Ready))
            samples = [seeded_by_content(method, sample) for sample in ready]
            yield Request(model, samples, method.wants_maps, group)

    def _prepare(self, scan: Scan, maps: bool) -> _Step:
        if scan.aside:
            return scan, SetAside(scan.aside, scan.files)
        if kind := self.other_kind(scan):
            # Its pixels might pass for normal, or have no grid in common with the reference.
            return scan, Scored(self.foreign_score, f"{ANOTHER_KIND} ({kind})", foreign=True)
        try:
            raw = self.read(scan)
            sample = self.preprocessed(scan, raw)
            places = self.settings.recipe.preprocess.places_of(raw) if maps else []
        except InputError as error:
            return scan, InputError(str(error))  # without the traceback, which holds pixels
        except MemoryError:
            return scan, InputError(f"{scan.name}: too large for the memory that is free")
        # An even sample of a large image tells it from others as well, and far more quickly.
        some = sample.image.reshape(-1)[:: sample.image.size // _DIGESTED_VALUES | 1]
        return scan, _Ready(sample, digest(some), places)


@contextmanager
def naming_errors(prefix: str) -> Iterator[None]:
    """Turn a plug-in's error into a message with its file and line."""
    try:
        yield
    except InputError, OSError:
        raise
    except PLUGIN_ERRORS as error:
        raise InputError(f"{prefix}: {describe_error(error)}") from error
