"""Recomputes a result's figures from its per-image scores, and says where they differ."""

import math
from collections.abc import Iterator, Mapping, Sequence

from pydantic_core import to_jsonable_python

from oodometer.benchmark.metrics import MetricCalculator
from oodometer.registry.specs import Spec
from oodometer.results.drift_schema import DriftCell
from oodometer.results.outcomes import localised_sources
from oodometer.results.schema import MethodResult
from oodometer.stats.localisation import PixelEvidence, evidence_fault

_ROUNDING = 1e-6


def figures_fault(
    result: MethodResult, calculator: MetricCalculator, monitors: Sequence[Spec]
) -> str:
    """Compare all figures but those by attribute, and the delays of monitors that aren't given."""
    record = result.record
    given = {key: each for key, each in result.arrays.items() if not key.startswith("resampled_")}
    try:
        for source in localised_sources(record.suite, given):
            if fault := evidence_fault(PixelEvidence.stored_in(given, source)):
                return f"{source}: {fault}"
        fields, arrays = calculator.of(given, monitors)
    except (ValueError, IndexError, KeyError, TypeError) as error:
        return f"they can't be recomputed: {error!r}"
    if record.is_format_1:  # which has a segmenter's Dice, and no failure figures
        fields["failure"] = None
        arrays.pop("resampled_aurc", None)
    labels = {monitor.label for monitor in monitors}

    def figures(source: Mapping[str, object], cells: Sequence[DriftCell]) -> dict[str, object]:
        drift = {
            f"{cell.monitor}, {cell.scenario}, {cell.source}": cell.model_dump(mode="json")
            for cell in cells
            if cell.monitor in labels
        }
        names = "detection", "means", "harmless", "dice", "accuracy", "failure", "localisation"
        return {name: to_jsonable_python(source[name]) for name in names} | {"drift": drift}

    stated, found = figures(vars(record), record.drift), figures(fields, fields["drift"])
    stated |= {key: each.tolist() for key, each in result.arrays.items() if key not in given}
    found |= {key: each.tolist() for key, each in arrays.items() if key not in given}
    return first_difference(stated, found)


def first_difference(stated: object, found: object) -> str:
    """Describe the first difference between two nested JSON values, and count the rest."""
    differences = list(_differences(stated, found, ""))
    if len(differences) > 1:
        return f"{differences[0]} (and {len(differences) - 1} more)"
    return "".join(differences)


def _differences(stated: object, found: object, where: str) -> Iterator[str]:
    if stated == found:
        return
    if isinstance(stated, list) and isinstance(found, list):
        stated, found = dict(enumerate(stated)), dict(enumerate(found))
    if isinstance(stated, dict) and isinstance(found, dict):
        for key in dict.fromkeys([*found, *stated]):
            yield from _differences(stated.get(key), found.get(key), f"{where}/{key}".lstrip("/"))
    elif isinstance(stated, float) and isinstance(found, float):
        if not math.isclose(stated, found, rel_tol=_ROUNDING, abs_tol=_ROUNDING):
            yield f"{where} is stated as {stated:.6g}, but the scores give {found:.6g}"
    elif stated != found:
        yield f"{where} {'is missing' if stated is None else 'does not follow from the scores'}"
