from functools import cache

import numpy as np
import pytest
from scipy import ndimage, stats
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

from oodometer import Evidence, Reference, Sample
from oodometer.baselines import views
from oodometer.baselines.combination import Combination
from oodometer.baselines.junk import find_junk
from oodometer.baselines.spectra import grain
from oodometer.baselines.view_distances import PatchBank, ViewDistance, plain, whitened_beyond
from oodometer.registry import specs

PICTURE, VOLUME = (32, 40), (16, 12, 12)


def seen(count, shape, seed, change=None, with_maps=True):
    """The maps are noise that has nothing to do with the images, so each change shows alone."""
    rng = np.random.default_rng(seed)
    noise = ndimage.gaussian_filter(
        rng.normal(size=(count, 1, *shape)), (0, 0, *[1.5] * len(shape))
    )
    maps = {name: rng.random((count, 6, *np.array(shape) // 2), np.float32) for name in "ab"}
    evidence = Evidence(maps=maps, images=np.float32(0.5 + 0.3 * noise))
    if change:
        change(evidence)
    evidence.features = {n: each.reshape(count, 6, -1).mean(axis=2) for n, each in maps.items()}
    evidence.maps = maps if with_maps else {}
    evidence.summary = specs.parse("scorer", "oodometer").create().reduce(evidence)
    return evidence


@cache
def fitted(shape, text="oodometer", with_maps=True):
    scorer, train = specs.parse("scorer", text).create(), seen(100, shape, 0, with_maps=with_maps)
    scorer.fit(Reference(train.features, summary=train.summary))
    return scorer


def noisy(evidence):
    evidence.images += np.random.default_rng(1).normal(0, 0.04, evidence.images.shape)


def brighter(evidence):
    evidence.images += 0.15


def spotted(evidence):
    """One channel is silent in a small region, and makes up for it elsewhere."""
    for each in evidence.maps.values():
        region = each[:, 0, 2:5, 2:5]
        each[:, 0] += region.mean() * region[0].size / each[0, 0].size
        region[...] = 0


def other_content(evidence):
    for each in evidence.maps.values():
        each[:, 1] = each[:, 0]


@pytest.mark.parametrize("shape", [PICTURE, VOLUME])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (noisy, "noise or sharpness"),
        (brighter, "intensity"),
        (spotted, "a local finding"),
        (other_content, "texture or content"),
    ],
)
def test_each_change_is_found_and_named(shape, change, cause):
    scorer, calm, changed = fitted(shape), seen(30, shape, 1), seen(30, shape, 2, change)
    scores = np.r_[scorer.score(calm), scorer.score(changed)]
    assert roc_auc_score(np.repeat([0, 1], 30), scores) > 0.95
    causes = scorer.explain(changed)
    assert max(causes, key=lambda name: np.median(causes[name])) == cause


@pytest.mark.parametrize("shape", [PICTURE, VOLUME])
def test_the_heat_map_peaks_on_the_finding(shape):
    heat = fitted(shape).localise(seen(5, shape, 2, spotted))
    assert heat.shape == (5, *shape)
    for each in heat:
        assert all(4 <= place < 10 for place in np.unravel_index(each.argmax(), shape)[:2])


def test_without_maps_it_scores_but_gives_no_heat_map():
    scorer = fitted(PICTURE, with_maps=False)
    calm, changed = (seen(20, PICTURE, 1, each, with_maps=False) for each in (None, noisy))
    assert scorer.score(changed).min() > np.median(scorer.score(calm))
    with pytest.raises(NotImplementedError):
        scorer.localise(calm)


@pytest.mark.parametrize("text", ["oodometer", "oodometer:views=local", "oodometer:views=grain"])
def test_the_fitted_state_gives_the_same_scores_in_any_order_of_its_arrays(text):
    scorer, again = fitted(PICTURE, text), specs.parse("scorer", text).create()
    again.load_fitted(dict(reversed(scorer.fitted_state().items())), "cpu")
    new = seen(10, PICTURE, 1)
    assert np.array_equal(again.score(new), scorer.score(new))


def test_views_that_are_all_lacking_are_refused():
    with pytest.raises(ValueError, match="none of the views"):
        fitted(VOLUME, "oodometer:views=grain")


@pytest.mark.parametrize("corruption", ["jpeg", "bit-depth"])
def test_saving_again_moves_the_grain_far_less_than_noise_does(corruption):
    rng = np.random.default_rng(0)
    smooth = ndimage.gaussian_filter(rng.normal(size=(1, 256, 256)), (0, 3, 3))
    picture = np.float32(0.5 + smooth + rng.normal(0, 0.005, smooth.shape))
    save = specs.parse("corruption", corruption).create()
    saved = save(Sample(picture, (1.0, 1.0), bounded=True), 3, rng).image
    original, *others = grain(
        np.stack([picture, saved, picture + rng.normal(0, 0.03, smooth.shape)])
    )
    by_saving, by_noise = np.linalg.norm(others - original, axis=1)
    assert 0 < by_saving < by_noise / 10


def ghosted_and_blurred(evidence):
    ghosted = 0.7 * evidence.images + 0.3 * np.roll(evidence.images, 20, axis=3)
    evidence.images = ndimage.gaussian_filter1d(ghosted, 2, axis=2)


def striped(evidence):
    evidence.images += 0.03 * np.sin(2.5 * np.arange(evidence.images.shape[3]))


@pytest.mark.parametrize(("view", "artefact"), [("lines", ghosted_and_blurred), ("bands", striped)])
def test_a_spectrum_view_is_surprised_by_an_artefact_but_not_by_a_jpeg(view, artefact):
    save, rng = specs.parse("corruption", "jpeg").create(), np.random.default_rng(0)

    def saved(evidence):
        samples = (Sample(each, (1.0, 1.0), bounded=True) for each in evidence.images)
        evidence.images = np.stack([save(each, 3, rng).image for each in samples])

    scorer = fitted(PICTURE, f"oodometer:views={view}")
    by_jpeg, by_artefact = (
        np.median(scorer.explain(seen(30, PICTURE, 1, change))["noise or sharpness"])
        for change in (saved, artefact)
    )
    assert by_jpeg < -np.log(0.2) and by_artefact > -np.log(0.05)


@pytest.mark.parametrize("turns", range(4))
def test_the_edges_of_a_ramp_point_the_way_that_it_brightens(turns):
    ramp = np.rot90(np.tile(np.linspace(0, 1, 48, dtype=np.float32), (48, 1)), -turns)
    edges = views.of_pixels(ramp[None, None])["edges"].reshape(16, 8)
    assert set(edges.argmax(axis=1)) == {2 * turns}


def test_the_grain_of_white_noise_is_its_variance():
    noise = np.random.default_rng(0).normal(0.5, 0.1, (1, 1, 400, 400)).clip(0, 1)
    medians = np.exp(grain(noise)).reshape(3, -1)[1]
    assert medians == pytest.approx(0.1**2, rel=0.2)


def test_texture_is_the_correlation_of_channels():
    maps = np.random.default_rng(0).random((3, 5, 6, 7), np.float32)
    expected = [np.corrcoef(each.reshape(5, -1))[np.triu_indices(5, 1)] for each in maps]
    assert views.of_maps([maps])["fine-texture"] == pytest.approx(np.array(expected), abs=1e-3)


def test_view_distances_equal_the_naive_formulas():
    rng = np.random.default_rng(0)
    train, new = rng.normal(size=(50, 6)) @ rng.normal(size=(6, 6)), rng.normal(size=(9, 6))
    covariance = np.cov(train.T, bias=True)
    inverse = np.linalg.inv(covariance + np.diag(0.1 * train.var(axis=0) + 0.5**2))
    expected = np.sort(cdist(new, train, "mahalanobis", VI=inverse))[:, :2].mean(axis=1)
    assert ViewDistance([train], whitened_beyond(0.5), "cpu")([new]) == pytest.approx(expected)

    def in_two_layers(unit):
        layers = [[each[:, :3], unit * each[:, 3:]] for each in (train, new)]
        return ViewDistance(layers[0], plain, "cpu")(layers[1])

    assert in_two_layers(1000) == pytest.approx(in_two_layers(1))


def test_a_patch_is_compared_with_other_patients_at_its_own_place():
    rng, groups = np.random.default_rng(0), np.arange(12) // 3
    patches = rng.random((15, 2, 3, 5)).astype(np.float16)
    bank = PatchBank.of(patches, np.arange(12), rng)
    points = (patches.reshape(15, 6, 5) - bank.centre) @ bank.axes
    gaps = np.linalg.norm(points[:, None] - points[None, :12], axis=3)
    assert bank.distances(patches[12:]).reshape(3, 6) == pytest.approx(gaps[12:].min(1), abs=2e-3)
    others = np.where((groups[:, None] == groups)[..., None], np.inf, gaps[:12])
    assert bank.held_out_distances(groups, 10) == pytest.approx(others.min(1)[:10], abs=2e-3)


@pytest.mark.parametrize(("alike", "is_junk"), [(0, True), (9, True), (60, False)])
def test_a_small_far_group_is_junk_and_a_large_one_is_not(alike, is_junk):
    points = np.random.default_rng(0).normal(size=(300, 20))
    points[:alike, 0] += 25
    expected = (np.arange(300) < alike) & is_junk
    assert np.array_equal(find_junk([[points]], np.arange(300) % 4, "cpu"), expected)


def test_junk_that_shows_in_one_view_alone_is_found():
    blind, telling = np.random.default_rng(0).normal(size=(2, 300, 20))
    telling[:9, 0] += 25
    found = find_junk([[blind], [telling], [0 * blind]], np.arange(300) % 4, "cpu")
    assert np.array_equal(found, np.arange(300) < 9)


def test_junk_in_the_reference_does_not_make_its_like_normal():
    def silent(rows):
        def change(evidence):
            for each in evidence.maps.values():
                each[rows, 0] *= 0.5

        return change

    train, new = seen(100, PICTURE, 0, silent(slice(4))), seen(10, PICTURE, 1, silent(slice(10)))
    medians = []
    for text in ("oodometer", "oodometer:drop_junk=false"):
        scorer = specs.parse("scorer", text).create()
        scorer.fit(Reference(train.features, summary=train.summary))
        medians.append(np.median(scorer.score(new)))
    assert medians[0] > 10 > medians[1]


def test_the_consensus_is_calibrated_and_finds_what_no_single_view_does():
    rng, names = np.random.default_rng(0), list("abcdef")
    held, calm, shifted = (
        {name: rng.lognormal(mean, 0.1, 1000) for name in names} for mean in (0, 0, 0.1)
    )
    combination = Combination(held, names, dict.fromkeys(names, 1e-9))
    assert stats.kstest(combination.score(calm), "expon").statistic < 0.07
    scores = np.r_[combination.score(calm), combination.score(shifted)]
    best_possible = stats.norm.cdf(np.sqrt(len(names) / 2))
    assert roc_auc_score(np.repeat([0, 1], 1000), scores) == pytest.approx(best_possible, abs=0.02)


def test_among_surely_unusual_images_the_consensus_sets_the_order():
    rng, names = np.random.default_rng(0), list("abcd")
    held = {name: rng.lognormal(0, 0.1, 1000) for name in [*names, "noise"]}
    # The first image is far noisier, and the second has also changed a little in every view.
    distances = dict.fromkeys(names, np.array([1.0, 1.2])) | {"noise": np.array([3.0, 2.0])}
    scores = Combination(held, names, dict.fromkeys(held, 0.1)).score(distances)
    assert scores[1] > scores[0] > 8


def test_near_copies_within_a_patient_do_not_make_new_patients_surprising():
    train, groups = seen(30, PICTURE, 0), np.arange(120) // 4
    features, summary = (
        {name: each[groups] for name, each in part.items()}
        for part in (train.features, train.summary)
    )
    scorer = specs.parse("scorer", "oodometer").create()
    scorer.fit(Reference(features, summary=summary, groups=groups))
    assert np.median(scorer.score(seen(40, PICTURE, 1))) < 2.5
