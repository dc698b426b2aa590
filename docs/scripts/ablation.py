"""What each part of the scorer `oodometer` adds, on development runs of the overall suites.

Every row shares one forward pass, and most share one fit. It takes about 4 CPU-minutes.
"""

from collections import defaultdict

import numpy as np
from pages import fill, table
from sklearn.metrics import roc_auc_score

from oodometer.baselines.combination import Combination
from oodometer.baselines.scorers.multi_view import CONSENSUS, WEIGHTS
from oodometer.benchmark.plan import Choice, make_plan
from oodometer.benchmark.suite import overall_suites, read_suite
from oodometer.benchmark.workspace import workspace
from oodometer.scoring.batches import as_evidence, joined, rows_of
from oodometer.scoring.fitted_method import FittedMethod, outputs_of
from oodometer.scoring.forward import Request, batch_size, forward
from oodometer.scoring.threads import in_groups

SCORERS = ["oodometer", "oodometer-v1", "multi-mahalanobis"]
WHOLE = "the whole method"
# The views that each variant leaves out, and the weights that it gives to single views.
VARIANTS = {
    WHOLE: ((), WEIGHTS),
    "without the means": (("means", "early-means"), WEIGHTS),
    "without the peaks": (("peaks",), WEIGHTS),
    "without the textures": (("fine-texture", "texture"), WEIGHTS),
    "without the intensity": (("intensity",), WEIGHTS),
    "without the edges": (("edges",), WEIGHTS),
    "without the layout": (("layout",), WEIGHTS),
    "without the local view": (("local",), WEIGHTS),
    "without the noise views": (("grain", "lines", "bands"), WEIGHTS),
    "the consensus alone": ((), dict.fromkeys(WEIGHTS, 1e-9)),
    "every view at full weight": ((), dict.fromkeys(WEIGHTS, 1)),
}
JUNK_SHARE, INVERTED = 0.03, 20


def extract(methods, samples):
    """Each method's outputs, from one forward pass."""
    model, parts = methods[0].seeds[0], defaultdict(list)
    batches = in_groups(samples, batch_size(model, samples[0].image.shape))
    for _, passes in forward(Request(model, batch, True, None) for batch in batches):
        for found in passes:
            for method in methods:
                parts[method].append(outputs_of(method, [found]))
    return [joined(parts[method]) for method in methods]


def development_run(suite):
    """The images by set, with inverted ones as junk and as a source; the patients; the outputs."""
    file = read_suite(suite, {"development": True, "corruptions": []})
    with workspace(file, None, None) as (context, spool):
        plan = make_plan(file, Choice(["timm"], SCORERS, []), None, context, spool)
        named = {"train": plan.data.train, **plan.data.scored}
        del named["calibration"]  # in a development run, `id` holds the same images
        sets = {name: [each.load(n) for n in range(len(each))] for name, each in named.items()}
        inverted = [each.replace(image=1 - each.image) for each in sets["id"]]
        sets["junk"] = inverted[-round(JUNK_SHARE * len(sets["train"])) :]
        sets["inverted"] = inverted[:INVERTED]
        methods = plan.methods[: len(SCORERS)]
        outputs = extract(methods, [sample for each in sets.values() for sample in each])
    names = np.repeat(list(sets), [len(each) for each in sets.values()])
    return names, plan.data.train.labels_and_groups, dict(zip(methods, outputs, strict=True))


def measure(suite):
    """The mean AUROC over the real sources by row, and the AUROC of inverted images by row."""
    names, about_train, outputs = development_run(suite)
    is_train, in_reference = names == "train", np.isin(names, ["train", "junk"])
    scored, scores = names[~in_reference], {}
    groups = about_train["groups"]
    with_junk = {"groups": np.r_[groups, groups.max() + 1 + np.arange(sum(names == "junk"))]}
    for method, arrays in outputs.items():
        new, label = rows_of(arrays, ~in_reference), method.spec.label
        fitted = FittedMethod.fit(method, method.seeds[0], rows_of(arrays, is_train) | about_train)
        scores[label] = fitted.score_outputs(new, len(scored))
        if label == "oodometer":
            scores |= variants(fitted.scorer, as_evidence(new))
        if label.startswith("oodometer"):
            dirty = FittedMethod.fit(
                method, method.seeds[0], rows_of(arrays, in_reference) | with_junk
            )
            scores[f"{label} with junk"] = dirty.score_outputs(new, len(scored))

    def auroc(values, source):
        chosen = np.isin(scored, ["id", source])
        return roc_auc_score(scored[chosen] == source, values[chosen])

    sources = set(scored) - {"id", "inverted"}
    return (
        {row: np.mean([auroc(each, source) for source in sources]) for row, each in scores.items()},
        {row: auroc(each, "inverted") for row, each in scores.items()},
    )


def variants(scorer, evidence):
    distances, scores = scorer.measure(evidence), {}
    for row, (left_out, weights) in VARIANTS.items():
        held_out = {n: each for n, each in scorer.combination.held_out.items() if n not in left_out}
        scores[row] = Combination(held_out, CONSENSUS, weights).score(distances)
    return scores


def chosen_without_each_suite(aurocs):
    """For each suite, the AUROC there of the variant that is best on the other suites."""
    grid = np.array([aurocs[row] for row in VARIANTS])
    best = (grid.sum(axis=1, keepdims=True) - grid).argmax(axis=0)
    return grid[best, np.arange(len(best))]


def by_row(columns):
    return {row: [column[row] for column in columns] for row in columns[0]}


def grid(suites, rows):
    cells = [[row, *(f"{x:.3f}" for x in (np.mean(each), *each))] for row, each in rows.items()]
    return table(["AUROC", "mean", *suites], cells)


if __name__ == "__main__":
    suites = overall_suites()
    real, inverted = map(by_row, zip(*map(measure, suites), strict=True))
    rows = {row: real[row] for row in VARIANTS}
    rows["the best of these on the other suites"] = chosen_without_each_suite(real)
    fill("ablation", grid(suites, rows | {name: real[name] for name in SCORERS[1:]}))
    junk = {
        f"{kind}: {scorer}{state}": aurocs[scorer + state]
        for kind, aurocs in (("real shifts", real), ("inverted", inverted))
        for scorer in SCORERS[:2]
        for state in ("", " with junk")
    }
    fill("junk", grid(suites, junk))
