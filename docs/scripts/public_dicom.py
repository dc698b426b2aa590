"""Compares how DICOM files are read: pixels with pydicom, and volumes with dcm2niix.

    python docs/scripts/public_dicom.py FOLDER...

dcm2niix must be on the PATH. pydicom decodes with its own plug-ins here, so install them too:
pylibjpeg, pylibjpeg-libjpeg, pylibjpeg-openjpeg and pyjpegls. NIfTI files in the folders are taken
for references, as dcm_qa ships them, and each is looked for among the volumes that were read.

Each refusal is printed with its cause. The exit status is 1 if anything was read differently, or
refused without need.
"""

import subprocess
import sys
import tempfile
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import nibabel
import numpy as np
import pydicom
from pydicom import pixels
from scipy.linalg import sqrtm

from oodometer import InputError
from oodometer.data.io import dicom, dicom_series, volumes

FILES_PER_SERIES = 3
"""Of a volume's files, only so many are compared with pydicom. dcm2niix checks all the voxels."""
AGREES, DIFFERS, REFUSED_4D = "agrees", "DIFFERS", "refused: 4D, as dcm2niix finds"


def as_pydicom_shows(path, header):
    """The first frame, through pydicom's own decoders and its steps of the greyscale pipeline."""
    tags = pydicom.dcmread(path, force=True)
    if "TransferSyntaxUID" not in tags.file_meta:
        tags.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    stored = pixels.pixel_array(tags, index=0)
    if tags.PhotometricInterpretation == "PALETTE COLOR":
        colours = pixels.apply_color_lut(stored, tags)
        # pydicom leaves a big-endian palette unswapped, as its little-endian twin shows.
        if not tags.original_encoding[1] and "RedPaletteColorLookupTableData" in tags:
            colours = colours.byteswap()
        return np.moveaxis(colours, -1, 0) / np.iinfo(colours.dtype).max
    if stored.ndim == 3:
        return np.moveaxis(stored, -1, 0) / (2**tags.BitsStored - 1)
    stored = stored[None, : header.shape[1], : header.shape[2]]  # a mosaic's first tile
    for groups in "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence":
        for group in "PixelValueTransformationSequence", "FrameVOILUTSequence":
            if tags.get(groups) and tags.get(groups)[0].get(group):
                tags.update(tags.get(groups)[0].get(group)[0])
    padding = stored == tags.get("PixelPaddingValue")
    values = pixels.apply_modality_lut(stored, tags)
    if header.units:
        if header.units == "HU" and "PixelPaddingValue" in tags:
            return np.where(padding, -1024.0, values).clip(-1024)
        return np.where(padding, 0, values)
    ends = np.array([0, 2**tags.BitsStored - 1]) - tags.PixelRepresentation * 2 ** (
        tags.BitsStored - 1
    )
    low, high = pixels.apply_modality_lut(ends, tags)
    for name in "ModalityLUTSequence", "VOILUTSequence":
        if tags.get(name):
            low, high = 0, 2 ** tags.get(name)[0].LUTDescriptor[2] - 1
    shown = (pixels.apply_voi_lut(values, tags) - low) / (high - low)
    inverse = tags.get("PresentationLUTShape") == "INVERSE"
    shown = 1 - shown if inverse or tags.PhotometricInterpretation == "MONOCHROME1" else shown
    return np.where(padding, 0, shown)


def compare_file(header):
    try:
        wanted = as_pydicom_shows(header.path, header)
    except Exception:
        wanted = None
    try:
        found = dicom.read_picture(header).image
    except InputError as error:
        return "refused, as by pydicom" if wanted is None else DIFFERS, error
    if wanted is None:
        return "read, though not by pydicom", ""
    # Decoders of lossy JPEG may round and upsample colours in their own ways.
    syntax = pydicom.dcmread(header.path, force=True, stop_before_pixels=True).file_meta
    is_lossy = syntax.get("TransferSyntaxUID", "").endswith((".4.50", ".4.51", ".4.91", ".4.203"))
    error = np.abs(found - wanted) / max(np.ptp(wanted), 1)
    agrees = error.mean() < 0.005 if is_lossy else error.max() < 1e-5
    return (AGREES, "") if agrees else (DIFFERS, f"by up to {error.max():.3g} of its range")


def convert(headers):
    """What dcm2niix makes of some files, by name."""
    with tempfile.TemporaryDirectory() as folder:
        for number, header in enumerate(headers):
            Path(folder, f"{number}.dcm").symlink_to(header.path.resolve())
        options = ["-b", "n", "-z", "n", "-p", "n", "-f", "volume"]
        subprocess.run(["dcm2niix", *options, folder], capture_output=True, check=False)
        files = sorted(Path(folder).glob("*.nii"))
        return {each.name: nibabel.Nifti1Image.from_bytes(each.read_bytes()) for each in files}


def compare_series(headers, references):
    converted = convert(headers)
    plain = [
        image for name, image in converted.items() if "_Tilt" not in name and "_Eq" not in name
    ]
    is_one_volume = len(plain) == 1 and plain[0].ndim == 3
    try:
        volume = dicom_series.read_series(headers)
    except InputError as error:
        if "time series" in str(error):
            is_4d = len(plain) > 1 or any(image.ndim > 3 for image in plain)
            return (REFUSED_4D, "") if is_4d else (DIFFERS, error)
        if "in colour" in str(error) and any(map(is_rgb, plain)):
            return "refused: a volume in colour", ""
        if "missing slice" in str(error) and any("_Eq" in name for name in converted):
            return "refused: a gap, which dcm2niix fills in", error
        return DIFFERS if is_one_volume else "refused, and no one volume for dcm2niix", error
    matched = [path for path, image in references.items() if holds(image, volume)]
    for path in matched:
        del references[path]
    if not converted:
        return "read, though not by dcm2niix", ""
    if len(converted) == 1 and not is_one_volume:
        return DIFFERS, f"dcm2niix gives {plain[0].shape}"
    wanted = nibabel.as_closest_canonical(converted[max(converted, key=len)])
    if len(converted) > 1:
        return compare_resampled(headers, volume, wanted)
    if not on_one_grid(wanted, volume):
        return DIFFERS, f"{volume.voxels.shape} {volume.affine}, not {wanted.shape} {wanted.affine}"
    floor = -1024 if headers[0].units == "HU" else -np.inf  # below it lies padding
    voxels = wanted.get_fdata(dtype=np.float32)
    error = np.abs(volume.voxels.clip(floor) - voxels.clip(floor)).max() / np.ptp(voxels)
    if error < 1e-5:
        return AGREES, ""
    verdict = "agrees with its reference, but not with this dcm2niix" if matched else DIFFERS
    return verdict, f"by up to {error:.3g} of its range"


def is_rgb(image):
    return image.get_data_dtype().names is not None


def on_one_grid(image, volume):
    """Whether a NIfTI image in RAS order has every corner within a tenth of a voxel of ours."""
    shape = volume.voxels.shape
    corners = np.array([[*np.multiply(end, shape), 1] for end in np.ndindex(2, 2, 2)])
    apart = np.linalg.norm(corners @ (volume.affine - image.affine).T, axis=1).max()
    return image.shape[:3] == shape and apart < 0.1 * min(volume.spacing)


def holds(reference, volume):
    """Whether one of a reference's volumes is ours. For Philips it has a scale of its own."""
    if is_rgb(reference) or not on_one_grid(reference, volume):
        return False
    each_volume = np.asarray(reference.dataobj).reshape(volume.voxels.size, -1).T
    return any(np.corrcoef(each, volume.voxels.ravel())[0, 1] > 0.99999 for each in each_volume)


def compare_resampled(headers, volume, wanted):
    """Each program picks its own grid for a tilted CT, so compare the spread of the bones.

    dcm2niix may turn the head as it resamples. So only the lengths of the principal axes are
    compared with it, and the directions with where the headers place each slice.
    """

    def bones(voxels):
        return np.argwhere(voxels[::4, ::4] > 300) * (4, 4, 1)[: voxels.ndim]

    def spread(voxels, affine):
        return sqrtm(np.cov((bones(voxels) @ affine[:3, :3].T).T))

    order, stack = dicom_series.arrange(headers)
    slices = np.concatenate([dicom.read_slices(each) for each in headers])[order]
    points = [
        bones(each) @ stack.steps + at for each, at in zip(slices, stack.positions, strict=True)
    ]
    thickness = np.repeat(np.gradient(stack.heights), list(map(len, points)))
    placed = sqrtm(np.cov((np.concatenate(points) * (-1, -1, 1)).T, aweights=thickness))
    ours, theirs = spread(volume.voxels, volume.affine), spread(wanted.get_fdata(), wanted.affine)
    errors = (
        np.abs(np.linalg.eigvalsh(ours) / np.linalg.eigvalsh(theirs) - 1).max(),
        np.abs(ours - placed).max() / placed.max(),
    )
    verdict = "agrees after both resampled it" if max(errors) < 0.03 else DIFFERS
    return verdict, "{:.1%} from dcm2niix, and {:.1%} from the headers".format(*errors)


def first_volume(headers):
    """The files of a time series that were the first in their places."""
    by_place = {}
    for each in sorted(headers, key=lambda each: each.number or 0):
        by_place.setdefault(tuple(each.positions[0].round(1)), each)
    return list(by_place.values())


def compare_folder(folder):
    """Yields what was compared, its path, the verdict and any detail."""
    series, references = defaultdict(list), {}
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        if path.name.endswith(volumes.NIFTI):
            references[path] = nibabel.as_closest_canonical(nibabel.load(path))
        elif dicom.is_dicom(path):
            try:
                header = dicom.header_of(path)
            except InputError as error:
                yield "file", path, "refused by its header", error
                continue
            if header.aside:
                yield "file", path, f"set aside: {header.aside}", ""
            else:
                series[(path.parent, header.series) if header.joins_series else path].append(header)
    all_references = list(references)
    for headers in series.values():
        # Test collections hold one image in many encodings, all with the same UIDs.
        distinct = list({(each.uid, each.positions.tobytes()): each for each in headers}.values())
        is_volume = dicom_series.is_volume(distinct)
        for header in headers[:FILES_PER_SERIES] if is_volume else headers:
            yield "file", header.path, *compare_file(header)
        if is_volume:
            verdict, detail = compare_series(distinct, references)
            yield "series", distinct[0].path, verdict, detail
            if verdict == REFUSED_4D and len(first := first_volume(distinct)) < len(distinct):
                yield "first volume", first[0].path, *compare_series(first, references)
    for path in all_references:
        if path in references:
            yield "reference", path, "among no volume that was read", references[path].shape
        else:
            yield "reference", path, AGREES, ""


def main(folders):
    warnings.simplefilter("ignore")
    counts = Counter()
    for folder in map(Path, folders):
        for unit, path, verdict, detail in compare_folder(folder):
            counts[unit, verdict] += 1
            if detail or verdict.startswith("read,"):
                cause = str(detail).removeprefix(f"{path}: ")
                print(f"{unit} {verdict}: {path}: {cause}", flush=True)
    for (unit, verdict), count in sorted(counts.items()):
        print(f"{count:6} {unit}: {verdict}")
    return int(any(verdict == DIFFERS for _, verdict in counts))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
