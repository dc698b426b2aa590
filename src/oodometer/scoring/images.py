"""Images on their way to an extractor, each with the keys that identify it."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from oodometer.data.preprocessing import Preprocessing
from oodometer.errors import PLUGIN_ERRORS, InputError, describe_error
from oodometer.hashing import derive_rng, digest
from oodometer.registry import Record, Sample, State
from oodometer.registry.sources import code_digest
from oodometer.registry.specs import Spec
from oodometer.scoring.cache import Cache, CacheEntry
from oodometer.scoring.spool import Spool


@dataclass(frozen=True)
class Item:
    """One image of a set, with the digests that identify it."""

    id: str
    patient: str | None
    label: int | None
    pixels: str
    """A digest of the image alone: equal for duplicates."""
    identity: str
    """A digest of the data, whatever code handles it: part of a result's fingerprint."""
    key: str
    """A digest of the data and of the code that has handled it: part of cache keys."""
    shape: tuple[int, ...]
    """The shape that extractors will see."""
    traits: frozenset[str]
    """Which of `2d`, `3d`, `stripped`, `masks` and `anomaly_masks` hold."""
    read: Callable[[], Sample]
    """The sample on the suite's grid, not yet normalised."""
    attributes: Mapping[str, str] = field(default_factory=dict)

    @property
    def group(self) -> str:
        """The unit that is resampled: the patient, or else the image and its exact copies."""
        return self.pixels if self.patient is None else self.patient


@dataclass(frozen=True)
class ImageSet:
    """One split or OOD source."""

    name: str
    items: Sequence[Item]
    finish: Callable[[Sample], Sample]
    same_classes: bool | None = None
    """Whether its labels mean what the train split's do. If that is unknown, only masks count."""
    dataset_classes: tuple[int, ...] = ()
    """Of the train split: every label of its dataset, also those that the suite leaves out."""
    localised: bool = False
    """Whether heat maps of its images are judged against their anomaly masks."""

    def __len__(self) -> int:
        return len(self.items)

    def load(self, index: int) -> Sample:
        """Read one image as extractors see it."""
        return self.finish(self.items[index].read()).replace(tissues=None)

    @cached_property
    def groups(self) -> list[int]:
        """A number for each image, which is equal for the images of one patient."""
        numbers: dict[str, int] = {}
        return [numbers.setdefault(item.group, len(numbers)) for item in self.items]

    @cached_property
    def labels_and_groups(self) -> State:
        """What a scorer is told about train images, beside their evidence."""
        arrays = {"groups": np.array(self.groups)}
        if "labels" in self.traits:
            arrays["labels"] = np.array([item.label for item in self.items])
        return arrays

    @cached_property
    def key(self) -> str:
        return digest([(item.key, item.label) for item in self.items], self.groups)

    @cached_property
    def traits(self) -> frozenset[str]:
        """The traits that all images share, and `labels` if all have one and they differ."""
        labels = {item.label for item in self.items}
        shared = frozenset.intersection(*(item.traits for item in self.items))
        return shared | {"labels"} if len(labels) > 1 and None not in labels else shared


class Loader:
    """Turns records into items. Real images are read once, here, so bad files show at once."""

    def __init__(self, preprocessing: Preprocessing, cache: Cache, spool: Spool) -> None:
        self.preprocessing, self._cache, self._spool = preprocessing, cache, spool
        code = code_digest(Path(__file__)), code_digest(Path(inspect.getfile(Preprocessing)))
        self._key = digest(preprocessing.model_dump(), code)

    def items(self, records: Sequence[Record], dataset: Spec, cohort: str) -> Iterator[Item]:
        # Each form has an entry of its own too, but one for the whole set is quicker to read.
        key = digest("forms", self._key, dataset.code, [(r.id, r.recipe) for r in records])
        entry = self._cache.get(key)
        forms = entry.facts if entry else {}
        for record in records:
            yield self._item(record, dataset, cohort, forms)
        if forms and not entry:
            self._cache.put(key, CacheEntry({}, forms))

    def _item(self, record: Record, dataset: Spec, cohort: str, forms: dict[str, Any]) -> Item:
        def regridded() -> Sample:
            return self.preprocessing.regrid(_with_checked_mask(record.load()))

        if record.recipe is None:
            raw = _with_checked_mask(record.load())
            if raw.image.dtype != np.float32 or not np.isfinite(raw.image).all():
                raise InputError(f"{record.id}: the image must be float32 with no NaN or infinity")
            pixels = digest(raw.image)
            identity = digest(pixels, raw.spacing, raw.mask, raw.tissues, raw.stripped, raw.bounded)
            if raw.anomaly_mask is not None:
                identity = digest(identity, raw.anomaly_mask)
            key = digest(self._key, record.id, identity)
            sample = self.preprocessing.regrid(raw)
            read, form = self._spool.keep(sample), self._form(sample)
        else:
            pixels = identity = record.recipe
            key = digest(self._key, record.id, identity, dataset.code)
            read = self._spool.on_first_use(regridded)
            if key not in forms:
                forms[key] = self._cache.fetch(
                    digest("form", key), lambda: CacheEntry({}, self._form(read()))
                ).facts
            form = forms[key]
        patient = None if record.group is None else f"{cohort}:{record.group}".lstrip(":")
        shape, traits = tuple(form["shape"]), frozenset(form["traits"])
        return Item(
            record.id,
            patient,
            record.label,
            pixels,
            identity,
            key,
            shape,
            traits,
            read,
            record.attributes,
        )

    def _form(self, sample: Sample) -> dict[str, Any]:
        """The shape that an image on the suite's grid will have, and its traits."""
        channels, *sides = sample.image.shape
        traits = {f"{len(sides)}d": True, "stripped": sample.stripped}
        traits["masks"] = sample.mask is not None
        traits["anomaly_masks"] = sample.anomaly_mask is not None
        return {
            "shape": [channels, *(self.preprocessing.shape or sides)],
            "traits": [name for name, holds in traits.items() if holds],
        }


def _with_checked_mask(sample: Sample) -> Sample:
    if sample.anomaly_mask is None:
        return sample
    marked, shape = np.asarray(sample.anomaly_mask) > 0, sample.image.shape[1:]
    if marked.shape != shape:
        raise InputError(f"{sample.id}: its anomaly mask has the shape {marked.shape}, not {shape}")
    return sample.replace(anomaly_mask=marked)


def corrupted(items: Sequence[Item], spec: Spec, severity: int, seed: int) -> list[Item]:
    """Apply a corruption lazily. Each item keeps its patient, to be resampled with its original."""
    corruption = spec.create()
    recipe = digest(spec.entry.name, spec.parameters, corruption.version, severity, seed)
    code = spec.key

    def changed(item: Item) -> Item:
        def read() -> Sample:
            sample = item.read()
            try:
                result = corruption(sample, severity, derive_rng(seed, item.id, spec.entry.name))
                if result.image.shape != sample.image.shape or not np.isfinite(result.image).all():
                    raise ValueError("the image must keep its shape and stay finite")
            except PLUGIN_ERRORS as error:
                raise InputError(
                    f"{item.id}: corruption {spec.label}: {describe_error(error)}"
                ) from error
            image = result.image.astype(np.float32, copy=False)
            return _with_checked_mask(replace(result, image=image))

        identity, key = digest(item.identity, item.id, recipe), digest(item.key, recipe, code)
        return replace(item, identity=identity, key=key, read=read)

    return [changed(item) for item in items]
