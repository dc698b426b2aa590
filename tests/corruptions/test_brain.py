import copy
from dataclasses import replace
from functools import cache

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from oodometer.corruptions.brain.anatomy import Brain
from oodometer.data.phantom.subject import Label, make_subject
from oodometer.errors import InputError
from oodometer.registry import SEVERITIES, Sample, specs

NAMES = ["t1", "t1-gd", "tumour", "skull", "site-a", "site-b"]


@cache
def subject(spacing=3.0):
    return make_subject(spacing, np.random.default_rng(1))


@cache
def generator(name):
    return specs.parse("corruption", name).create()


def corrupt(name, sample, severity=3, seed=0):
    return generator(name)(sample, severity, np.random.default_rng(seed))


def bare(sample):
    return replace(sample, tissues=None, mask=None)


def against_white(sample, label):
    image, mask = sample.image[0], subject().mask
    return np.median(image[mask == label]) / np.median(image[mask == Label.WHITE])


@given(
    st.sampled_from(NAMES),
    st.sampled_from(SEVERITIES),
    st.integers(0, 2**32),
    st.booleans(),
    st.sampled_from([1, 2]),
)
def test_the_contract_holds(name, severity, seed, labelled, thinning):
    whole = subject(5.0)
    image, mask, tissues = (a[..., ::thinning] for a in (whole.image, whole.mask, whole.tissues))
    sample = Sample(image, (5.0, 5.0, 5.0 * thinning), mask, tissues, stripped=True, id="a")
    sample = sample if labelled else bare(sample)
    before = copy.deepcopy(sample)
    result = corrupt(name, sample, severity, seed)
    np.testing.assert_equal(vars(sample), vars(before))
    np.testing.assert_equal(vars(result), vars(corrupt(name, sample, severity, seed)))
    assert not np.array_equal(result.image, corrupt(name, sample, severity, seed + 1).image)
    assert (result.image.shape, result.image.dtype) == (image.shape, np.float32)
    assert (result.spacing, result.id, result.stripped) == (sample.spacing, "a", name != "skull")
    assert np.isfinite(result.image).all()
    assert np.array_equal(result.image != 0, image != 0) == result.stripped
    if labelled:
        assert result.mask.dtype == np.uint8 and result.mask.max() <= 7
        assert np.array_equal(result.mask > 0, mask > 0)
    else:
        assert result.mask is None and result.tissues is None


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("spacing", [3.0, 6.0])
def test_the_effect_grows_with_severity(name, spacing):
    sample = subject(spacing)
    changes = [
        abs(corrupt(name, sample, level).image - sample.image).mean() for level in SEVERITIES
    ]
    assert changes[0] > 0 and (np.diff(changes) > 0).all()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("scale", [2.0**-20, 2.0**12])
def test_the_intensity_scale_does_not_matter(name, scale):
    sample = bare(subject(5.0))
    scaled = corrupt(name, replace(sample, image=sample.image * scale))
    np.testing.assert_allclose(scaled.image / scale, corrupt(name, sample).image, rtol=1e-3)


def test_a_z_scored_brain_gives_the_same_t1():
    sample = bare(subject())
    inside = sample.image != 0
    values = sample.image[inside]
    scored = replace(sample, image=(sample.image - values.mean()) / values.std() * inside)
    first, second = (corrupt("t1", each).image[inside] for each in (sample, scored))
    assert np.corrcoef(first, second)[0, 1] > 0.95


@pytest.mark.parametrize("known", [True, False])
def test_t1_turns_the_contrast_around(known):
    flair = subject()
    t1 = corrupt("t1", flair if known else bare(flair))
    for label in Label.GREY, Label.LESION:
        assert against_white(t1, label) < 0.93 and against_white(flair, label) > 1.05
    assert against_white(t1, Label.CSF) < against_white(t1, Label.GREY)


def test_gadolinium_brightens_a_few_voxels_and_spares_white_matter():
    plain, enhanced = (corrupt(name, subject()).image[0] for name in ("t1", "t1-gd"))
    white = subject().mask == Label.WHITE
    level = np.median(plain[white])
    assert np.median(enhanced[white]) == pytest.approx(level, rel=0.02)
    assert plain.max() < 1.4 * level
    assert 0.002 < (enhanced[plain > 0] > 1.4 * level).mean() < 0.03


def test_a_tumour_is_one_bright_mass_that_moves_the_labels_with_the_tissue():
    sample = subject()
    result = corrupt("tumour", sample)
    pieces, _ = ndimage.label(result.image[0] > 1.3 * np.median(sample.image[sample.image > 0]))
    assert 30 < np.bincount(pieces.ravel())[1:].max() * 27 / 1000 < 200
    moved = result.mask != sample.mask
    assert moved.sum() > 300
    white = result.tissues.argmax(0)[moved] == 2
    assert (white == np.isin(result.mask[moved], [1, 2, 5])).mean() > 0.75


def test_the_skull_is_dark_bone_under_bright_fat_around_the_same_brain():
    sample = subject()
    inside, head = sample.mask > 0, corrupt("skull", sample).image[0]
    np.testing.assert_allclose(head[inside], sample.image[0][inside], rtol=1e-5)
    height = ndimage.distance_transform_edt(~inside, sampling=3)
    bone, scalp, air = (
        np.median(head[(height > low) & (height <= high)])
        for low, high in ((0, 6), (11, 15), (35, 99))
    )
    assert 0 < air < bone < scalp / 1.5


def test_the_sites_differ_from_the_original_in_opposite_ways():
    samples = corrupt("site-b", subject()), subject(), corrupt("site-a", subject(), severity=2)
    csf = [against_white(each, Label.CSF) for each in samples]
    assert csf == sorted(csf)
    assert against_white(samples[0], Label.LESION) < against_white(subject(), Label.LESION)


@pytest.mark.parametrize(("name", "axis"), [("site-a", 2), ("site-b", 0)])
def test_thick_slices_blur_their_own_axis(name, axis):
    before, after = (
        np.array([np.diff(each.image[0], axis=along).std() for along in range(3)])
        for each in (subject(2.0), corrupt(name, subject(2.0), severity=5))
    )
    kept = after / before
    assert kept[axis] < 0.9 * np.delete(kept, axis).min()


@pytest.mark.parametrize("sequence", ["flair", "t1"])
def test_estimated_tissues_match_the_true_ones(sequence):
    sample = subject() if sequence == "flair" else corrupt("t1", subject())
    estimate = Brain(bare(sample)).tissues
    assert (estimate.argmax(0) == sample.tissues.argmax(0))[sample.mask > 0].mean() > 0.8


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda s: replace(s, image=0 * s.image), "empty"),
        (lambda s: replace(s, image=np.concatenate([s.image] * 2)), "2 channels"),
        (lambda s: replace(s, spacing=(1.0,) * 3), "voxel spacing"),
        (lambda s: replace(s, image=s.image[..., 14:15]), "of the size"),
        (lambda s: replace(s, image=-np.sign(s.image)), "no signal"),
    ],
)
def test_what_is_no_brain_is_refused_by_name(change, cause):
    with pytest.raises(InputError, match=f"case-7: .*{cause}"):
        corrupt("t1", change(replace(bare(subject(6.0)), id="case-7")))


def test_a_t1_made_from_a_real_flair_resembles_the_real_t1(real_data):
    flair, t1 = (
        nibabel.as_closest_canonical(
            nibabel.load(real_data / f"mslub/mni/patient26/{name}.nii.gz")
        ).get_fdata(dtype="f4")[::2, ::2, ::2]
        for name in ("FLAIR", "T1")
    )
    made = corrupt("t1", Sample(flair[None], (2.0,) * 3, stripped=True)).image[0]
    before, after = (np.corrcoef(each[flair != 0], t1[flair != 0])[0, 1] for each in (flair, made))
    print(f"correlation with the real T1: FLAIR {before:.2f}, simulated T1 {after:.2f}")
    assert after > max(0.7, before + 0.1)
