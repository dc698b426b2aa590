"""Chooses the records of each set of a suite, without reading any pixels."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from oodometer.benchmark.suite import Filtered, Suite
from oodometer.errors import PLUGIN_ERRORS, InputError, MissingDataError, describe_error, unknown
from oodometer.hashing import derive_seed
from oodometer.registry import Dataset, Folders, Record, specs

logger = logging.getLogger(__name__)

SPLITS = ("train", "calibration", "test")
_DEFAULT_SHARES = (0.6, 0.2, 0.2)
_SEED_RANGE = 2**60


@dataclass(frozen=True)
class Selection:
    """The records of one set, and the suite's name for the dataset that they come from."""

    dataset: str
    records: Sequence[Record]


def development_name(source: str) -> str:
    """The name of the set that holds a source's development images."""
    return f"{source} (development)"


class Selector:
    """Opens a suite's datasets, and divides their patients once for the whole suite.

    Call `in_distribution` first: the sources follow the division that it makes.
    """

    def __init__(self, suite: Suite, folders: Folders, raise_errors: bool = False) -> None:
        self.suite, self._folders, self._raise_errors = suite, folders, raise_errors
        self.specs = {
            name: specs.configure("dataset", table.type, table.model_extra or {})
            for name, table in suite.datasets.items()
        }
        self.opened: dict[str, Dataset] = {}
        self._splits: dict[str, Mapping[str, Sequence[Record]]] = {}
        self._split_of_patient: dict[tuple[str, str], str] = {}
        """By dataset and patient. A patient with an in-distribution image keeps its split."""
        self._divided: str | None = None
        """The in-distribution dataset, if its splits are made here."""

    def splits(self, dataset: str) -> Mapping[str, Sequence[Record]]:
        """All the records of a dataset, by the name of its own split."""
        if dataset not in self._splits:
            with self.dataset_errors(dataset):
                self.opened[dataset] = self.specs[dataset].create()
                self._splits[dataset] = self.opened[dataset].splits(self._folders)
        return self._splits[dataset]

    def fetch(self, selections: Iterable[Selection]) -> None:
        """Let each dataset download, in one go, the files of the records that were chosen."""
        chosen: dict[str, dict[str, Record]] = {}
        for each in selections:
            chosen.setdefault(each.dataset, {}).update({r.id: r for r in each.records})
        for dataset, records in chosen.items():
            with self.dataset_errors(dataset):
                self.opened[dataset].fetch(list(records.values()), self._folders)

    @contextmanager
    def dataset_errors(self, dataset: str) -> Iterator[None]:
        """Turn what a dataset's code raises into an error that names the dataset."""
        try:
            yield
        except MissingDataError as error:
            advice = self.suite.datasets[dataset].obtain
            raise InputError(f"{error}. {advice} Name the data folder with --data.") from None
        except InputError, OSError:
            raise
        except PLUGIN_ERRORS as error:
            if self._raise_errors:
                raise
            raise InputError(f"dataset {dataset}: {describe_error(error)}") from error

    def in_distribution(self) -> dict[str, Selection]:
        """The train, calibration and test splits."""
        table = self.suite.id
        parts = {split: getattr(table, split) for split in SPLITS}
        named = any(part.dataset or part.split for part in parts.values())
        if table.shares and named:
            raise InputError("[id]: give either `shares` or the three splits")
        if table.shares or (not named and list(self.splits(table.dataset)) == ["all"]):
            whole = self._divide_by_patient(table.shares or _DEFAULT_SHARES)
        else:
            whole = {}
            for split, part in parts.items():
                dataset = part.dataset or table.dataset
                usual = "val" if split == "calibration" and "val" in self.splits(dataset) else split
                records = self._matching(split, dataset, part.split or [usual], table)
                whole[split] = Selection(dataset, records)
        for split, each in whole.items():
            self._split_of_patient |= {(each.dataset, _patient(r)): split for r in each.records}
        return {
            split: self._sample(
                split, each.dataset, each.records, getattr(self.suite.limits, split)
            )
            for split, each in whole.items()
        }

    def sources(self) -> tuple[dict[str, Selection], dict[str, Selection]]:
        """The test images and the development images of the real sources, by source."""
        tables = self.suite.sources
        whole = {
            name: Selection(each.dataset, self._matching(name, each.dataset, each.split, each))
            for name, each in tables.items()
            if each.dataset is not None
            and (not each.optional or set(each.split) <= set(self.splits(each.dataset)))
        }
        # A patient of several sources is on one side in them all, so the smallest share holds.
        shares: dict[tuple[str, str], float] = {}
        for name, each in whole.items():
            for patient in {(each.dataset, _patient(record)) for record in each.records}:
                shares[patient] = min(shares.get(patient, 1.0), tables[name].development_share)
        for patient, share in shares.items():
            draw = derive_seed(self.suite.seed, "development", patient[1]) / _SEED_RANGE
            self._split_of_patient.setdefault(patient, "train" if draw < share else "test")

        test, development, sizes = {}, {}, self.suite.limits
        for name, each in whole.items():
            table, dataset, records = tables[name], each.dataset, each.records
            if table.development:
                role, splits = development_name(name), table.development_splits
                if splits:
                    set_aside = self._matching(role, dataset, splits, table)
                else:
                    set_aside = self._of_patients(role, each, "train")
                development[name] = self._sample(role, dataset, set_aside, sizes.development)
            if table.development_share or (dataset == self._divided and not table.split):
                records = self._of_patients(name, each, "test")
            test[name] = self._sample(name, dataset, records, sizes.source)
        return test, development

    def _of_patients(self, name: str, images: Selection, split: str) -> list[Record]:
        """The images whose patients belong to one split. Development images go with `train`."""
        splits, total = self._split_of_patient, len(images.records)
        records = [r for r in images.records if splits[images.dataset, _patient(r)] == split]
        logger.info("%s: %d of %d images are of %s patients", name, len(records), total, split)
        if total and not records:
            raise InputError(
                f"{name} is empty: the patients of all its {total} image(s) belong to other splits"
            )
        return records

    def _matching(
        self, name: str, dataset: str, splits: Sequence[str], table: Filtered
    ) -> list[Record]:
        """The records of these splits that a table asks for. The default is `test`, or `all`."""
        available = self.splits(dataset)
        records: list[Record] = []
        for split in dict.fromkeys(splits or ["test" if "test" in available else "all"]):
            if split not in available:
                raise InputError(f"{name}: dataset {dataset}: {unknown('split', split, available)}")
            records += available[split]
        if table.labels:
            records = [each for each in records if each.label in table.labels]
        for attribute, values in table.where.items():
            self._check_attribute(name, dataset, attribute, values)
            records = [each for each in records if each.attributes.get(attribute) in values]
        return records

    def _check_attribute(self, name: str, dataset: str, key: str, values: Sequence[str]) -> None:
        described = [each.attributes for split in self.splits(dataset).values() for each in split]
        where = f"{name}: dataset {dataset}"
        known = {each[key] for each in described if key in each}
        if not known:
            keys = sorted({key for each in described for key in each})
            raise InputError(f"{where}: {unknown('key or attribute', key, keys)}")
        for value in values:
            if value not in known:
                # A value that differs only by case is the likeliest one to be meant.
                alike = [each for each in known if each.casefold() == value.casefold()]
                raise InputError(f"{where}: {unknown(key, value, sorted(alike or known))}")

    def _divide_by_patient(self, shares: Sequence[float]) -> dict[str, Selection]:
        table = self.suite.id
        self._divided = table.dataset
        # A split that a source takes whole holds OOD images.
        ood_splits = {
            split
            for source in self.suite.sources.values()
            if source.dataset == table.dataset and not source.labels and not source.where
            for split in (*source.split, *source.development_splits)
        }
        splits = [name for name in self.splits(table.dataset) if name not in ood_splits]
        records = self._matching("[id]", table.dataset, splits, table)
        _check_records("[id]", table.dataset, records)
        patients = sorted(
            set(map(_patient, records)),
            key=lambda name: derive_seed(self.suite.seed, "split", name),
        )
        ends = np.round(np.cumsum(shares) / np.sum(shares) * len(patients))
        places = np.searchsorted(ends, np.arange(len(patients)), side="right")
        place_of = dict(zip(patients, places, strict=True))
        return {
            split: Selection(table.dataset, [r for r in records if place_of[_patient(r)] == place])
            for place, split in enumerate(SPLITS)
        }

    def _sample(self, name: str, dataset: str, records: Sequence[Record], most: int) -> Selection:
        """At most `most` of the records, or all of them if it is 0."""
        _check_records(name, dataset, records)
        # Shuffled by id, so the order of the files changes nothing, and any prefix is a sample.
        shuffled = sorted(records, key=lambda each: derive_seed(self.suite.seed, each.id))
        return Selection(dataset, shuffled[: most or None])


def _patient(record: Record) -> str:
    return record.id if record.group is None else record.group


def _check_records(name: str, dataset: str, records: Sequence[Record]) -> None:
    if not records:
        raise InputError(f"{name} is empty: dataset {dataset} has no images for it")
    if len({each.id for each in records}) < len(records):
        raise InputError(f"{name}: dataset {dataset} gives two images the same id")
