"""Oodometer's own scorer, which combines several views of an image."""

import math
from typing import Annotated, Literal, get_args

import numpy as np
from pydantic import Field

from oodometer.baselines import numerics, view_distances, views
from oodometer.baselines.columns import TABLE_LAYER, LayerReader
from oodometer.baselines.combination import Combination
from oodometer.baselines.junk import find_junk
from oodometer.baselines.resampling import enlarged_and_blurred
from oodometer.baselines.view_distances import PatchBank, ViewDistance, held_out_distances
from oodometer.registry import Array, Evidence, Reference, Scorer, State, scorer

ContentView = Literal["means", "peaks", "fine-texture", "texture"]
NoiseView = Literal["grain", "lines", "bands"]
View = Literal[ContentView, "early-means", "intensity", "edges", "layout", "local", NoiseView]
# `early-means` answers to noise, shading and content alike, so it names no cause.
CAUSES = {
    **dict.fromkeys(get_args(ContentView), "texture or content"),
    "intensity": "intensity",
    **dict.fromkeys(("edges", "layout"), "layout"),
    "local": "a local finding",
    **dict.fromkeys(get_args(NoiseView), "noise or sharpness"),
}
CONSENSUS = ("means", "peaks", "fine-texture", "texture", "intensity", "edges", "layout")
WEIGHTS = {
    **dict.fromkeys(get_args(View), 1 / 30),
    **dict.fromkeys(("early-means", "grain", "bands"), 1 / 10),
    "peaks": 1 / 5,
    "lines": 1 / 3,
    "local": 1 / 2,
}
JUNK_VIEWS = ("fine-texture", "intensity")  # beside the means
# In log power, by the number of axes. Volumes aren't saved as JPEG, so fainter changes count.
SPECTRUM_TOLERANCES = {2: 0.2, 3: 0.01}
LOCAL_SHARE, HEAT_MAP_BLUR = 0.02, 4 / 224
FOLDS, MAX_HELD_OUT = 4, 1000

Points = dict[str, list[Array]]
"""Each view's rows, as one array for each of its layers."""


@scorer("oodometer", citation="The Oodometer authors 2027")
class Oodometer(Scorer):
    """The surprise of several views of an image together, or of any one that stands far out.

    Each view gives a distance to the nearest reference images, which held-out reference patients
    turn into a surprise: about −log p. The score is a weighted soft maximum of the surprise of
    the views' consensus and of each view alone.

    Args:
        views: The views to use, of those that the extractor and the images give.
        drop_junk: Whether to leave out small groups of reference images that are unlike the rest.
    """

    views: Annotated[tuple[View, ...], Field(min_length=1)] = get_args(View)
    drop_junk: bool = True

    needs = ("features", "images")
    prefers = ("maps",)
    min_reference = 2
    large_summary = True

    def reduce(self, evidence: Evidence) -> State:
        assert evidence.images is not None
        axes = evidence.images.ndim - 2
        summary = {"axes": np.full((len(evidence.images), 1), axes)}
        if evidence.maps:
            names = views.evenly_spaced(list(evidence.maps))
            summary |= views.of_maps([evidence.maps[name] for name in names])
        if axes in SPECTRUM_TOLERANCES:
            summary |= views.of_pixels(evidence.images)
        return summary

    def fit(self, reference: Reference) -> None:
        features, summary, device = reference.features, reference.summary, reference.device
        state = {
            "layers": np.isin([*features], views.evenly_spaced(numerics.distinct_layers(features))),
            "axes": summary["axes"][0],
            "has-maps": np.array(["patches" in summary]),
        }
        if [*features] == [TABLE_LAYER]:
            state["table"] = features[TABLE_LAYER]
        means = self._means(reference, self._take_settings(state))

        rng = np.random.default_rng(reference.seed)
        rows = rng.permutation(len(means[0]))  # so that the first rows are a fair sample
        folds = numerics.patient_folds(reference.groups, len(rows), FOLDS, reference.seed)[rows]
        if self.drop_junk and not self.read.is_table:  # a table's reader handles its wild rows
            telling = [means, *([summary[name]] for name in JUNK_VIEWS if name in summary)]
            shuffled = [[each[rows] for each in view] for view in telling if view[0].size]
            kept = ~find_junk(shuffled, folds, device)
            rows, folds = rows[kept], folds[kept]

        held_out, count = {}, min(len(rows), MAX_HELD_OUT)
        if self.has_maps and {"layout", "local"} & set(self.views):
            bank = PatchBank.of(summary["patches"], rows, rng)
            count = min(count, bank.size)
            held_out = self._of_places(bank.held_out_distances(folds[: bank.size], count))
            state |= {f"bank/{name}": each for name, each in bank.arrays().items()}
        for name, all_rows in self._points(means, summary).items():
            # A view that can see a JPEG learns each picture's JPEG copy too.
            copies = [[summary[key]]] if (key := name + views.AS_JPEG) in summary else []
            versions = [[each[rows] for each in version] for version in (all_rows, *copies)]
            layers = [np.concatenate(parts) for parts in zip(*versions, strict=True)]
            state |= {f"points/{name}/{number}": each for number, each in enumerate(layers)}
            held_out[name] = self._held_out(name, layers, folds, count, device)
        if not held_out:
            raise ValueError("this extractor and these images give none of the views")
        state |= {f"held-out/{name}": each for name, each in held_out.items()}
        self.load_fitted(state, device)

    def fitted_state(self) -> State:
        return self.state

    def load_fitted(self, state: State, device: str) -> None:
        self.state = state
        self._take_settings(state)
        self.distances = {
            name: ViewDistance(layers, self._metric(name), device)
            for name, layers in _by_view(_within(state, "points")).items()
        }
        self.bank = PatchBank(**arrays) if (arrays := _within(state, "bank")) else None
        self.combination = Combination(_within(state, "held-out"), CONSENSUS, WEIGHTS)

    def score(self, evidence: Evidence) -> Array:
        return self.combination.score(self.measure(evidence))

    def explain(self, evidence: Evidence) -> State:
        causes: State = {}
        for name, surprise in self.combination.surprises(self.measure(evidence)).items():
            if cause := CAUSES.get(name):
                causes[cause] = np.maximum(causes.get(cause, -np.inf), surprise)
        return causes

    def localise(self, evidence: Evidence) -> Array:
        assert evidence.images is not None
        shape = evidence.images.shape[2:]
        if self.bank is None or evidence.summary["patches"].ndim != evidence.images.ndim:
            raise NotImplementedError
        distances = self.bank.distances(evidence.summary["patches"])
        return enlarged_and_blurred(distances, shape, HEAT_MAP_BLUR * max(shape), linear=True)

    def measure(self, evidence: Evidence) -> State:
        """Each view's distance from the reference."""
        means = self._means(evidence, self.read(evidence) if self.read.is_table else None)
        points = self._points(means, evidence.summary)
        found = {name: self.distances[name](layers) for name, layers in points.items()}
        if self.bank:
            found |= self._of_places(self.bank.distances(evidence.summary["patches"]))
        return found

    def _held_out(
        self, view: str, layers: list[Array], folds: Array, count: int, device: str
    ) -> Array:
        """For each of the first `count` images, the distance of its farthest version."""
        rows = np.arange(len(layers[0])).reshape(-1, len(folds))
        folds, chosen = np.tile(folds, len(rows)), rows[:, :count].ravel()
        distances = held_out_distances(layers, self._metric(view), folds, chosen, device)
        return distances.reshape(-1, count).max(axis=0)

    def _take_settings(self, state: State) -> Array | None:
        """Learn what kind of evidence this is. For a table, returns its standardised rows."""
        self.layers, self.has_maps = np.flatnonzero(state["layers"]), bool(state["has-maps"][0])
        self.tolerance = SPECTRUM_TOLERANCES.get(int(state["axes"][0]), 0)
        self.read = LayerReader(for_angles=True)
        return self.read.fit(Evidence({TABLE_LAYER: state["table"]})) if "table" in state else None

    def _means(self, evidence: Evidence, table: Array | None) -> list[Array]:
        if table is not None:
            return [views.table_view(self.read, table)]
        features = list(evidence.features.values())
        return [views.direction(features[number][..., None]) for number in self.layers]

    def _points(self, means: list[Array], summary: State) -> Points:
        found = {"means": means} | _by_view(summary)
        if not self.read.is_table:
            found["early-means"] = means[:2]
        return {name: found[name] for name in self.views if name in found and found[name][0].size}

    def _metric(self, view: str) -> view_distances.Metric:
        if view in get_args(NoiseView):
            return view_distances.whitened_beyond(self.tolerance)
        if view == "early-means":
            return numerics.Whitening
        if view == "means" and not self.has_maps:  # such features are often unlike in scale
            return view_distances.half_whitened
        return view_distances.plain

    def _of_places(self, distances: Array) -> State:
        """The views `layout` and `local`, from the distance at each place `[N, ...]`."""
        ordered = np.sort(distances.reshape(len(distances), -1), axis=1).astype(np.float64)
        worst = ordered[:, -math.ceil(LOCAL_SHARE * ordered.shape[1]) :]
        found = {"layout": ordered.mean(axis=1), "local": worst.mean(axis=1)}
        return {name: each for name, each in found.items() if name in self.views}


def _within(state: State, part: str) -> State:
    start = f"{part}/"
    return {name.removeprefix(start): state[name] for name in state if name.startswith(start)}


def _by_view(arrays: State) -> Points:
    """Group arrays named `VIEW` or `VIEW/LAYER`."""
    points: Points = {}
    for name in sorted(arrays):
        points.setdefault(name.partition("/")[0], []).append(arrays[name])
    return points
