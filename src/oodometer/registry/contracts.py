"""The base classes of datasets, corruptions, extractors and scorers.

The annotated class attributes of a plug-in are its parameters, which users set as
`name:key=value`. Everything else that it keeps is plain instance state.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, ClassVar, Literal

import numpy as np

from oodometer.registry.evidence import Batch, Evidence, Reference, State, Training
from oodometer.registry.samples import Array, Folders, Record, Sample

Track = Literal["unsupervised", "exposed"]
"""A method is `exposed` if it learns from OOD images, and `unsupervised` if it never sees one."""
SEVERITIES = range(1, 6)
"""The strengths of a corruption, from the mildest to the most severe."""
CodeFile = Annotated[Path, "code"]
"""The type of a parameter that names a file which the plug-in runs.

Such a file is never stored in a detector, and never taken from a detector or a result. It runs
only if the user names it.
"""


class Dataset(ABC):
    """Lists images by split, without reading them.

    Attributes:
        simulated: Whether the images are simulated. Tables then say so.
        downloads: Whether it fetches its own files, so that anyone can reproduce results on it.

    Example:
        ```python
        @dataset("stack")
        class Stack(Dataset):
            path: str

            def splits(self, folders):
                pixels = np.load(folders.find(self.path)).astype(np.float32)
                samples = [Sample(picture[None], (1.0, 1.0)) for picture in pixels]
                return {"all": [Record(str(n), lambda s=s: s) for n, s in enumerate(samples)]}
        ```
    """

    simulated: ClassVar[bool] = False
    downloads: ClassVar[bool] = False

    @abstractmethod
    def splits(self, folders: Folders) -> Mapping[str, Sequence[Record]]:
        """List the records of each split.

        Args:
            folders: Where to look for the files.

        Returns:
            Records by split name. Data that has no splits has the single split `all`.
        """

    def fetch(self, records: Sequence[Record], folders: Folders) -> None:  # noqa: B027
        """Download the files of the records that a suite has chosen. Optional.

        Args:
            records: The records that may be read next.
            folders: The same folders that `splits` was given.
        """


class Corruption(ABC):
    """Makes a simulated OOD image from an in-distribution one.

    Attributes:
        version: Raise it when the output changes, to keep old and new results out of one table.
        needs: What the images must be: any of `2d`, `3d` and `stripped`.
        harmless: Whether no one would want the change flagged, as with saving an image again.

    Example:
        ```python
        @corruption("darker")
        class Darker(Corruption):
            def __call__(self, sample, severity, rng):
                return sample.replace(image=sample.image * (1 - 0.1 * severity))
        ```
    """

    version: ClassVar[int] = 1
    needs: ClassVar[tuple[str, ...]] = ()
    harmless: ClassVar[bool] = False

    @abstractmethod
    def __call__(self, sample: Sample, severity: int, rng: np.random.Generator) -> Sample:
        """Corrupt one image.

        Args:
            sample: The image on the suite's grid, before its intensities are normalised.
            severity: From 1, the mildest, to 5.
            rng: The only source of randomness that may be used.

        Returns:
            A changed copy on the same grid.
        """


class Extractor(ABC):
    """Turns images into evidence, such as features and logits. It is the one costly step.

    Attributes:
        track: `exposed` if it trains on the development OOD images.
        needs: What the train split must have: any of `1d`, `2d`, `3d`, `stripped`, `labels` and
            `masks`.
        provides: What its evidence holds: any of `features`, `logits`, `head`, `maps`, `dropout`,
            `gradients` and `reconstruction`.
        segments: Whether the logits have spatial axes, and the evidence has a `foreground`.
        seeded: Whether `fit` depends on the seed, so that training several seeds is worthwhile.
        thread_safe: Whether `extract` may run on several threads at once, which is faster.
        fits_side_by_side: Whether the seeds may `fit` at once on threads, with one core each.

    Example:
        ```python
        @extractor("row-means")
        class RowMeans(Extractor):
            needs = ("2d",)

            def extract(self, batch):
                return Evidence(features={"rows": batch.images.mean(axis=(1, 3))})
        ```
    """

    track: Track = "unsupervised"
    needs: tuple[str, ...] = ()
    provides: tuple[str, ...] = ("features",)
    segments: bool = False
    seeded: bool = True
    thread_safe: bool = False
    fits_side_by_side: bool = False

    def ensemble_size(self) -> int | None:
        """Count the trained networks that it holds, such as a user's checkpoints. Optional.

        Returns:
            The count, or None if the members are the suite's training seeds.
        """
        return None

    def choose_member(self, number: int) -> None:  # noqa: B027
        """Become one of the `ensemble_size` networks. It is called first, on a new instance.

        Args:
            number: Which network, from 0.
        """

    def quick_digest(self) -> str | None:
        """Digest all that `prepare` reads, if that is possible without slow imports. Optional.

        While this digest stays the same, a run that needs no forward pass doesn't call `prepare`.
        It remembers only what `prepare` returned, and `provides`.

        Returns:
            The digest, or None if `prepare` must always be called.
        """
        return None

    def prepare(self) -> str:
        """Find any weights. Optional.

        This is called before any long work, so it is the place to raise `InputError`, and to set
        `provides` if that depends on the weights.

        Returns:
            A digest of anything else that decides the output, for the cache key. Parameters, the
            files that `Path` parameters name, and source code are covered already.
        """
        return ""

    def fit(self, training: Training) -> State:
        """Learn from the train split. Optional.

        Args:
            training: The train images, the seed and the device.

        Returns:
            All that was learnt. `load` gets it back, on another instance.
        """
        return {}

    def downloads(self) -> dict[str, bytes]:
        """Hand over what `prepare` downloaded, so that a detector works offline. Optional.

        Returns:
            The content of each file, by the name of the `Path` parameter that can take it.
        """
        return {}

    def load(self, state: State, device: str) -> None:  # noqa: B027
        """Get ready to extract. Optional.

        Args:
            state: What `fit` returned, in this run or in an earlier one.
            device: `cpu`, or the GPU to use.
        """

    def batch_limit(self, shape: tuple[int, ...]) -> int | None:
        """Cap the batch size on a CPU, for an extractor that enlarges its images. Optional.

        Args:
            shape: `(C, *spatial)` of one image as it is given.

        Returns:
            The most images for one forward pass, or None to size batches by `shape`.
        """
        return None

    def in_image_axes(self, feature_map: Array) -> Array:
        """Undo any turn or flip of a feature map, so that heat maps lie on the image. Optional.

        Args:
            feature_map: One of `Evidence.maps`, as `extract` gave it.

        Returns:
            The map, with its spatial axes in the order and direction of the image's.
        """
        return feature_map

    @abstractmethod
    def extract(self, batch: Batch) -> Evidence:
        """Run one forward pass. An image's evidence must not depend on the rest of its batch.

        Args:
            batch: Preprocessed images. At test time they are a random mixture of all sources.

        Returns:
            Everything that `provides` names, with one row per image.
        """


class Scorer(ABC):
    """Turns an extractor's evidence into one OOD score per image.

    Attributes:
        track: `exposed` if it learns from the development OOD images.
        needs: What it reads: any of `features`, `logits`, `head`, `labels`, `maps`, `images`,
            `dropout`, `gradients`, `members` and `reconstruction`. With an extractor that lacks one
            of them, the scorer is skipped.
        prefers: What it also reads if the extractor gives it, such as `maps`.
        min_reference: The fewest train images that it can be fitted on.
        large_summary: Whether `reduce` returns too much to keep for every test image, such as all
            of its patches. `score` is then called beside the network, on one batch at a time.
        thread_safe: Whether `reduce` may run on several threads at once.
        published: The parameters that the cited paper uses. A row's name shows each one that
            differs.

    Example:
        ```python
        @scorer("centre-distance")
        class CentreDistance(Scorer):
            def fit(self, reference):
                self.centre = reference.layer().mean(axis=0)

            def score(self, evidence):
                return np.linalg.norm(evidence.layer() - self.centre, axis=1)
        ```
    """

    track: Track = "unsupervised"
    needs: tuple[str, ...] = ("features",)
    prefers: tuple[str, ...] = ()
    min_reference: int = 1
    large_summary: bool = False
    thread_safe: bool = False
    published: ClassVar[Mapping[str, object]] = {}

    def reduce(self, evidence: Evidence) -> Array | Mapping[str, Array] | None:
        """Summarise what is too large to store, such as feature maps. Optional.

        It runs beside the network, before `fit`, and on another instance than `fit` does.

        Args:
            evidence: The whole evidence of one batch.

        Returns:
            An array `[N, ...]`, or a dict of such arrays. It comes back to `fit` and `score` as
            `evidence.summary`.
        """
        return None

    def fit(self, reference: Reference) -> None:  # noqa: B027
        """Learn what in-distribution evidence is like. Optional.

        Args:
            reference: The evidence of the train split, with its labels and patients.
        """

    def fitted_state(self) -> State:
        """Hand over all that `fit` learnt. Optional: a detector stores this, not the reference.

        It is worth having if `fit` is slow, or if it keeps only a small part of the reference.

        Returns:
            Named arrays, which `load_fitted` gets back on another instance.
        """
        raise NotImplementedError

    def load_fitted(self, state: State, device: str) -> None:
        """Get ready to score, in place of `fit`. A scorer with `fitted_state` must have it.

        Args:
            state: What `fitted_state` returned.
            device: `cpu`, or the GPU that the scorer may use.
        """
        raise NotImplementedError

    @abstractmethod
    def score(self, evidence: Evidence) -> Array:
        """Score images. An image's score must not depend on the others.

        Args:
            evidence: The evidence of N images. In a run, these are all the images to be scored,
                in-distribution and OOD, in a random order.

        Returns:
            One finite number per image. Higher means more out of distribution.
        """

    def localise(self, evidence: Evidence) -> Array:
        """Say where each image is unusual. Optional: it puts the scorer on the localisation board.

        It is called after `fit`, beside the network, on one batch at a time.

        Args:
            evidence: The whole evidence of one batch, as `reduce` gets it, with `summary` set.

        Returns:
            Heat maps `[N, *spatial]`, in which higher means more unusual. They cover the whole
            preprocessed image, on its own grid or a coarser one, which is enlarged linearly.

        Raises:
            NotImplementedError: If it has no maps with this extractor, as with a classifier's
                logits. The method is then scored as usual, and left off the localisation board.
        """
        raise NotImplementedError

    def explain(self, evidence: Evidence) -> Mapping[str, Array]:
        """Say in what way each image is unusual. Optional: a detector and its watch show it.

        Args:
            evidence: The evidence of N images, as `score` gets it.

        Returns:
            One number per image for each possible cause, which is named in a few plain words,
            such as `noise or sharpness`. An image's cause is the one with the highest number.
        """
        return {}
