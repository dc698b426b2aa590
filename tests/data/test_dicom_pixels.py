"""What the stored values of a DICOM file are read as."""

import imagecodecs
import numpy as np
import pydicom
import pytest
import SimpleITK
from dicom_files import item, write_dicom
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import pixels, uid

from oodometer import InputError
from oodometer.data.io import dicom, version_0_1

RNG = np.random.default_rng(0)
GREY = RNG.integers(4096, size=(16, 12), dtype=np.uint16)
SIGNED = GREY.astype(np.int16) - 2048
COLOUR = RNG.integers(65536, size=(16, 12, 3), dtype=np.uint16)
BYTES = (COLOUR >> 8).astype(np.uint8)
CT = {"Modality": "CT", "RescaleSlope": 1, "RescaleIntercept": -1024}
BORDER = np.pad(np.zeros((12, 8), bool), 2, constant_values=True)


def read(path, frame=0):
    return dicom.read_picture(dicom.header_of(path), frame).image


def shows(low, high):
    """The window from one value to another."""
    return {"WindowCenter": (low + high + 1) / 2, "WindowWidth": high - low + 1}


def lut(entries, first=0, bits=16):
    made = item()
    made.add_new("LUTDescriptor", "SS" if first < 0 else "US", [len(entries), first, bits])
    made.add_new("LUTData", "OW", np.asarray(entries, "<u2").tobytes())
    return [made]


SHUFFLE = RNG.permutation(4096).astype(np.uint16)
UNSHUFFLE = np.argsort(SHUFFLE)
ONE_XRAY = {
    "12 bits": (GREY, {"bits": 12}),
    "12 bits in 16": (GREY, shows(0, 4095)),
    "two windows": (GREY, {"WindowCenter": [2048, 100], "WindowWidth": [4096, 50]}),
    "placeholder window": (GREY, {"bits": 12, "WindowCenter": 0, "WindowWidth": 0}),
    "slope": (GREY, {"RescaleSlope": 2, "RescaleIntercept": 0, **shows(0, 8190)}),
    "slope alone": (GREY, {"bits": 12, "RescaleSlope": 2, "RescaleIntercept": 0}),
    "negative slope": (4095 - GREY, {"bits": 12, "RescaleSlope": -1, "RescaleIntercept": 4095}),
    "intercept": (GREY + 1000, {"RescaleSlope": 1, "RescaleIntercept": -1000, **shows(0, 4095)}),
    "signed": (SIGNED, shows(-2048, 2047)),
    "signed alone": (SIGNED, {"bits": 12}),
    "signed MONOCHROME1": (~SIGNED, {"bits": 12, "photometric": "MONOCHROME1"}),
    "MONOCHROME1 window": (4095 - GREY, {"photometric": "MONOCHROME1", **shows(0, 4095)}),
    "inverse": (4095 - GREY, {"bits": 12, "PresentationLUTShape": "INVERSE"}),
    "inverse said twice": (
        4095 - GREY,
        {"bits": 12, "photometric": "MONOCHROME1", "PresentationLUTShape": "INVERSE"},
    ),
    "presentation LUT": (SHUFFLE[GREY], {"bits": 12, "PresentationLUTSequence": lut(UNSHUFFLE)}),
    "VOI LUT": (SHUFFLE[GREY], {"VOILUTSequence": lut(UNSHUFFLE, bits=12)}),
    "VOI LUT said to have 16 bits": (SHUFFLE[GREY], {"VOILUTSequence": lut(UNSHUFFLE)}),
    "signed VOI LUT": (SIGNED, {"VOILUTSequence": lut(range(4096), -2048)}),
    "VOI LUT with a wrapped start": (SIGNED, {"VOILUTSequence": lut(range(4096), 2**16 - 2048)}),
    "modality LUT": (SHUFFLE[GREY], {"ModalityLUTSequence": lut(UNSHUFFLE), **shows(0, 4095)}),
    "high bits": (GREY << 4, {"BitsStored": 12, "HighBit": 15}),
    "overlay in spare bits": (GREY | 2**15, {"BitsStored": 12, "HighBit": 11}),
    "12 bits in 32": (
        GREY,
        {"bits": 12, "BitsAllocated": 32, "PixelData": GREY.astype("<u4").tobytes()},
    ),
    "RLE": (SIGNED, {"bits": 12, "syntax": uid.RLELossless}),
}


@pytest.mark.parametrize("name", ONE_XRAY)
def test_an_xray_reads_the_same_however_its_header_says_to_show_it(name, tmp_path):
    stored, tags = ONE_XRAY[name]
    path = write_dicom(tmp_path / "a", stored, Modality="DX", **tags)
    assert np.abs(read(path) - GREY / 4095).max() < 1e-6


# Version 0.1 refused a signed MONOCHROME1 file, so no detector was fitted on one.
@pytest.mark.parametrize("name", sorted(ONE_XRAY.keys() - {"signed MONOCHROME1"}))
def test_for_an_old_detector_it_is_read_as_in_0_1_or_known_to_differ(name, tmp_path):
    stored, tags = ONE_XRAY[name]
    path = write_dicom(tmp_path / "a.dcm", stored, Modality="DX", **tags)
    header, data = dicom.header_of(path, legacy=True), pydicom.dcmread(path)
    is_misread = name in ("modality LUT", "12 bits in 32", "high bits")
    assert bool(version_0_1.misread([header])) == is_misread
    if is_misread:
        return
    wanted = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path))
    scale = data.get("RescaleSlope", 1), data.get("RescaleIntercept", 0)
    if scale == (1, 0) and not data.PixelRepresentation:
        wanted = wanted / (2**data.BitsStored - 1)
    assert np.allclose(dicom.read_picture(header).image, wanted)
    assert version_0_1.changed(header) or np.allclose(read(path), wanted)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.sampled_from([GREY, SIGNED]),
    st.sampled_from([0.5, 1, 3]),
    st.integers(-2000, 2000),
    st.integers(-1000, 4000),
    st.integers(50, 5000),
    st.sampled_from(["LINEAR", "LINEAR_EXACT", "SIGMOID"]),
)
def test_windows_agree_with_pydicom(
    tmp_path_factory, stored, slope, intercept, centre, width, function
):
    tags = {"RescaleSlope": slope, "RescaleIntercept": intercept, "VOILUTFunction": function}
    path = tmp_path_factory.mktemp("window") / "a"
    write_dicom(path, stored, WindowCenter=centre, WindowWidth=width, **tags)
    data, ends = pydicom.dcmread(path), np.iinfo(stored.dtype)
    low, high = pixels.apply_modality_lut(np.array([ends.min, ends.max]), data)
    shown = pixels.apply_voi_lut(pixels.apply_modality_lut(stored, data), data)
    assert np.abs(read(path) - (shown - low) / (high - low)).max() < 1e-4


def test_each_frame_has_its_own_window(tmp_path):
    groups = [item(FrameVOILUTSequence=[item(**shows(at, at + 4095))]) for at in (0, 500)]
    frames = np.stack([GREY, GREY + 500])
    path = write_dicom(tmp_path / "a", frames, PerFrameFunctionalGroupsSequence=groups)
    assert np.allclose([read(path, 0)[0], read(path, 1)[0]], GREY / 4095, atol=1e-6)


@pytest.mark.parametrize(
    ("tags", "units", "values"),
    [
        (CT, "HU", GREY - 1024.0),
        ({"Modality": "CT"}, "HU", GREY),
        ({**CT, "RescaleIntercept": 32768}, "HU", GREY + 32768.0),
        ({"Modality": "PT", "Units": "BQML", "RescaleSlope": 0.5}, "BQML", GREY / 2),
    ],
)
def test_ct_and_pet_keep_their_units_whatever_their_window(tags, units, values, tmp_path):
    path = write_dicom(tmp_path / "a", GREY, **tags, **shows(0, 80))
    assert dicom.header_of(path).units == units
    assert np.array_equal(read(path)[0], values)


def with_padding(path, value, limit=None, kind="SS"):
    data = pydicom.dcmread(path)
    data.add_new("PixelPaddingValue", kind, value)
    if limit is not None:
        data.add_new("PixelPaddingRangeLimit", kind, limit)
    data.save_as(path)
    return path


@pytest.mark.parametrize(
    ("fill", "declared"),
    [
        (-2000, (-2000,)),
        (-2000, (63536, None, "US")),
        (-1990, (-2000,)),  # as after lossy compression
        (30_000, (30_000,)),
        (5000, (6000, 4500)),
    ],
)
def test_the_padding_of_a_ct_is_air(fill, declared, tmp_path):
    path = write_dicom(tmp_path / "a", np.where(BORDER, fill, GREY.astype(np.int16)), **CT)
    header = dicom.header_of(with_padding(path, *declared))
    wanted = np.where(BORDER, 0, GREY) - 1024.0
    assert np.array_equal(read(path)[0], wanted)
    assert np.array_equal(dicom.read_slices(header)[0], wanted)


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
def test_the_padding_of_an_xray_is_black(photometric, tmp_path):
    stored = np.where(BORDER, 5000, GREY).astype(np.uint16)
    path = write_dicom(tmp_path / "a", stored, photometric, **shows(0, 4095))
    assert np.array_equal(read(with_padding(path, 5000, kind="US"))[0][BORDER], np.zeros(96))


def test_a_padding_value_that_names_a_tissue_is_ignored(tmp_path):
    units = np.where(BORDER, -1000, GREY.astype(np.int16) % 3)
    path = with_padding(write_dicom(tmp_path / "a", units, Modality="CT"), 0)
    assert np.array_equal(read(path)[0], units)


@pytest.mark.parametrize(
    ("stored", "white", "tags"),
    [
        (COLOUR, 65535, {}),
        (COLOUR, 65535, {"syntax": uid.RLELossless}),
        (COLOUR >> 4, 4095, {"bits": 12}),
        (BYTES, 255, {"syntax": uid.RLELossless}),
        (BYTES, 255, {"PlanarConfiguration": 1, "PixelData": np.moveaxis(BYTES, 2, 0).tobytes()}),
        (
            COLOUR,
            65535,
            {
                **{"BitsAllocated": 32, "BitsStored": 32, "HighBit": 31},
                "PixelData": (COLOUR.astype("<u4") * 65537).tobytes(),
            },
        ),
    ],
)
def test_colour_of_any_depth(stored, white, tags, tmp_path):
    path = write_dicom(tmp_path / "a", stored, "RGB", **tags)
    assert np.abs(read(path) - np.moveaxis(stored, -1, 0) / white).max() < 1e-6


@pytest.mark.parametrize(("white", "order"), [(65535, "<"), (65535, ">"), (255, "<")])
def test_a_palette_gives_its_colours(white, order, tmp_path):
    palette, tags = RNG.integers(white + 1, size=(3, 256)).astype(f"{order}u2"), {}
    for colour, entries in zip(("Red", "Green", "Blue"), palette, strict=True):
        tags[f"{colour}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        tags[f"{colour}PaletteColorLookupTableData"] = entries.tobytes()
    path = write_dicom(tmp_path / "a", BYTES[..., 0], "PALETTE COLOR", **tags)
    if order == ">":
        data = pydicom.dcmread(path)
        data.file_meta.TransferSyntaxUID = uid.ExplicitVRBigEndian
        pydicom.dcmwrite(path, data, implicit_vr=False, little_endian=False, force_encoding=True)
    assert np.abs(read(path) - palette[:, BYTES[..., 0]] / white).max() < 1e-6


def encapsulated(path, syntax, frame):
    data = pydicom.dcmread(path)
    data.file_meta.TransferSyntaxUID = syntax
    data.add_new("PixelData", "OB", pydicom.encaps.encapsulate([bytes(frame)]))
    data["PixelData"].is_undefined_length = True
    data.save_as(path)
    return path


RAMP = np.add.outer(np.arange(16), np.arange(12)).astype(np.uint16) * 150


@pytest.mark.parametrize(
    ("syntax", "encode", "tolerance"),
    [
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode, 1e-6),
        (uid.JPEG2000Lossless, lambda x: imagecodecs.jpeg2k_encode(x, codecformat="j2k"), 1e-6),
        (uid.JPEGLosslessSV1, lambda x: imagecodecs.jpeg8_encode(x, lossless=True), 1e-6),
        (uid.JPEGExtended12Bit, lambda x: imagecodecs.jpeg8_encode(x, 98, bitspersample=12), 0.01),
    ],
)
def test_compressed_grey(syntax, encode, tolerance, tmp_path):
    path = encapsulated(write_dicom(tmp_path / "a", RAMP, bits=12), syntax, encode(RAMP))
    assert np.abs(read(path) - RAMP / 4095).max() < tolerance


def test_the_colours_of_a_jpeg_are_converted_once(tmp_path):
    orange = np.broadcast_to(np.uint8([240, 130, 20]), (16, 12, 3)).copy()
    path = write_dicom(tmp_path / "a", orange, "RGB", PhotometricInterpretation="YBR_FULL_422")
    encapsulated(path, uid.JPEGBaseline8Bit, imagecodecs.jpeg8_encode(orange, 95))
    assert np.abs(read(path) * 255 - np.moveaxis(orange, -1, 0)).max() < 3


def test_a_video_is_refused_by_the_name_of_its_codec(tmp_path):
    path = encapsulated(write_dicom(tmp_path / "a", BYTES, "RGB"), uid.MPEG4HP41, bytes(100))
    with pytest.raises(InputError, match=r"no decoder.*MPEG-4"):
        read(path)


@pytest.mark.parametrize(
    ("implicit", "little_endian"), [(True, True), (False, True), (False, False)]
)
def test_a_file_needs_neither_preamble_nor_suffix(implicit, little_endian, tmp_path):
    data = item()
    data.update(pydicom.dcmread(path := write_dicom(tmp_path / "IM0001", GREY, bits=12)))
    data.PixelData = GREY.astype("<u2" if little_endian else ">u2").tobytes()
    pydicom.dcmwrite(path, data, implicit_vr=implicit, little_endian=little_endian)
    assert b"DICM" not in path.read_bytes() and dicom.is_dicom(path)
    assert np.abs(read(path) - GREY / 4095).max() < 1e-6


@pytest.mark.parametrize(
    "tags",
    [
        {"SOPClassUID": uid.DermoscopicPhotographyImageStorage},
        {"SOPClassUID": uid.WideFieldOphthalmicPhotographyStereographicProjectionImageStorage},
        {"SOPClassUID": uid.OphthalmicOpticalCoherenceTomographyEnFaceImageStorage},
        {"SOPClassUID": uid.EnhancedUSVolumeStorage},
        {"SOPClassUID": "1.2.826.0.1.3680043.8.498.1"},
        {"PixelSpacing": 0.2},
        {"SpacingBetweenSlices": 0},
        {"ImageOrientationPatient": [0] * 6, "ImagePositionPatient": [0, 0]},
        {"Modality": "DX", "SeriesDescription": "Scout"},
        {"Modality": "CT", "SeriesDescription": "Low dose chest", "BitsStored": 8},
        {"Modality": "US", "ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"]},
    ],
    ids=str,
)
def test_an_unusual_header_does_not_keep_a_picture_from_being_read(tags, tmp_path):
    path = write_dicom(tmp_path / "a", BYTES[..., 0], **tags)
    assert dicom.header_of(path).aside is None
    assert np.allclose(read(path), BYTES[..., 0] / 255)


@pytest.mark.parametrize(
    ("kind", "tags"),
    [
        ("localiser", {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}),
        ("localiser", {"Modality": "MR", "SeriesDescription": "3-Plane Loc"}),
        ("dose screen", {"ImageType": ["DERIVED", "SECONDARY", "DOSE_INFO"]}),
        ("dose screen", {"SeriesDescription": "Patient Protocol"}),
        ("screen capture", {"Modality": "CT", "ImageType": ["DERIVED", "SCREEN SAVE"]}),
        ("segmentation", {"SOPClassUID": uid.SegmentationStorage}),
        ("segmentation", {"Modality": "SEG"}),
        ("dose map", {"SOPClassUID": uid.RTDoseStorage}),
        ("radiotherapy object", {"SOPClassUID": uid.RTPlanStorage}),
        ("report", {"SOPClassUID": uid.XRayRadiationDoseSRStorage}),
        ("report", {"SOPClassUID": uid.EncapsulatedPDFStorage}),
        ("presentation state", {"SOPClassUID": uid.GrayscaleSoftcopyPresentationStateStorage}),
        ("spectrum", {"SOPClassUID": uid.MRSpectroscopyStorage}),
    ],
)
def test_the_header_tells_what_only_accompanies_a_study(kind, tags, tmp_path):
    assert dicom.header_of(write_dicom(tmp_path / "a", GREY, **tags)).aside == kind
