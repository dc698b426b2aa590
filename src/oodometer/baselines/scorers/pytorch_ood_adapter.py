"""Runs the detectors of the package pytorch-ood as scorers."""

import ast
import importlib.util
import inspect
from typing import Any

import numpy as np

from oodometer.baselines.numerics import distinct_layers
from oodometer.errors import unknown
from oodometer.registry import Array, Evidence, Reference, Scorer, scorer

# These shape a feature map before pooling. Here they get the pooled features as a 1×1 map.
_ON_POOLED_MAPS = ("ASH", "ReAct", "SCALE", "VRA")
_SUPPLIED_ARGUMENTS = {"model", "encoder", "backbone", "head", "w", "b"}


@scorer("pytorch-ood", citation="Kirchheim et al. 2022, doi:10.1109/CVPRW56347.2022.00481")
class PytorchOod(Scorer):
    """Any pytorch-ood detector that works on features or logits.

    `options` are the detector's own arguments, as in `detector=ViM,options=d:32`, with `+` between
    several. MultiMahalanobis reads `layers`, by default all that differ. It needs the extra
    `oodometer[pytorch-ood]`.
    """

    detector: str
    options: tuple[str, ...] = ()
    layers: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if importlib.util.find_spec("pytorch_ood") is None:
            raise ValueError("it needs the package pytorch-ood: pip install pytorch-ood")
        from pytorch_ood import api, detector

        inputs = {api.FeaturesDetector: "features", api.LogitsDetector: "logits"}
        self.usable = {
            name: kind
            for name, each in inspect.getmembers(detector, inspect.isclass)
            for base, kind in inputs.items()
            if issubclass(each, base)
        } | dict.fromkeys(_ON_POOLED_MAPS, "feature_maps")
        self.usable["MultiMahalanobis"] = "structured"
        if self.detector not in self.usable:
            raise ValueError(unknown("feature or logit detector", self.detector, self.usable))
        self.kind, self.build = self.usable[self.detector], getattr(detector, self.detector)
        self.signature = inspect.signature(self.build).parameters
        self.given = {
            key: _literal(value) for key, _, value in (each.partition(":") for each in self.options)
        }
        named = [each for each in self.signature.values() if each.kind != each.VAR_KEYWORD]
        required = {each.name for each in named if each.default is each.empty}
        if lacking := required - self.given.keys() - _SUPPLIED_ARGUMENTS:
            raise ValueError(f"{self.detector} needs options={min(lacking)}:VALUE")
        self.needs = ("logits" if self.kind == "logits" else "features",)
        if {"head", "w"} & self.signature.keys():
            self.needs += ("head",)

    def fit(self, reference: Reference) -> None:
        import torch

        known: dict[str, Any] = dict.fromkeys(["model", "encoder", "backbone"], torch.nn.Identity())
        self.names = self.layers or distinct_layers(reference.features)
        if self.kind == "structured":
            known["model"] = [torch.nn.Identity()] * len(self.names)
        if reference.head:
            weight, bias = (torch.tensor(each, dtype=torch.float32) for each in reference.head)
            head: Any = torch.nn.Linear(weight.shape[1], len(weight)).requires_grad_(False)
            head.load_state_dict({"weight": weight, "bias": bias})
            if self.kind == "feature_maps":
                head = torch.nn.Sequential(torch.nn.Flatten(), head)
            known |= {"head": head, "w": weight, "b": bias}
        arguments = {name: each for name, each in known.items() if name in self.signature}
        self.instance = self.build(**arguments | self.given)
        if self.instance.requires_fit:
            inputs = self._inputs(reference)
            images = len(reference.layer())
            labels = np.zeros(images) if reference.labels is None else reference.labels
            with torch.random.fork_rng([]):
                torch.manual_seed(reference.seed)
                classes = torch.from_numpy(np.unique(labels, return_inverse=True)[1])
                getattr(self.instance, f"fit_{self.kind}")(inputs, classes)

    def score(self, evidence: Evidence) -> Array:
        return (
            getattr(self.instance, f"predict_{self.kind}")(self._inputs(evidence)).detach().numpy()
        )

    def _inputs(self, evidence: Evidence) -> Any:
        import torch

        if self.kind == "structured":
            return [torch.tensor(evidence.layer(name), dtype=torch.float32) for name in self.names]
        values = evidence.logits if self.kind == "logits" else evidence.layer()
        tensor = torch.tensor(values, dtype=torch.float32)
        return tensor[..., None, None] if self.kind == "feature_maps" else tensor


def _literal(text: str) -> object:
    """An option's value as a Python number, boolean or None, or else as the text itself."""
    try:
        return ast.literal_eval(text.capitalize() if text in ("true", "false", "none") else text)
    except ValueError, SyntaxError:
        return text
