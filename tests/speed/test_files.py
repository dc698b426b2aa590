import shutil

import numpy as np
import pytest
import timm
import torch
from dicom_files import write_dicom
from PIL import Image

from oodometer import Detector

FILES, SIDE = 400, 128


@pytest.fixture(scope="module")
def detector(real_data):
    images = np.load(real_data / "nih_cxr/nih_cxr_128.npz")["train_images"][:500]
    return Detector.fit(images, scorer="cosine", device="cpu")


@pytest.mark.parametrize("kind", ["jpeg", "dicom"])
def test_scoring_files(kind, detector, versus, real_data, tmp_path):
    from monai import data, transforms  # after the detector, whose network makes MONAI importable

    originals = sorted((real_data / "nih_cxr/originals").glob("*.jpg"))
    files = [tmp_path / f"{n:03}.{'jpg' if kind == 'jpeg' else 'dcm'}" for n in range(FILES)]
    for number, file in enumerate(files):
        original = originals[number % len(originals)]
        if kind == "jpeg":
            shutil.copy(original, file)
        else:
            write_dicom(file, np.array(Image.open(original).convert("L"), np.uint16) * 257)
    centre = torch.tensor(detector.arrays["reference/features/pooled"].mean(axis=0))
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    mean, sd = (torch.tensor(model.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    load = transforms.Compose(
        [
            transforms.LoadImage(image_only=True, ensure_channel_first=True),
            lambda image: image.as_tensor()[:1].mT / (255 if kind == "jpeg" else 65535),
        ]
    )

    def resized(file):
        # torch's antialiased resize is quicker than MONAI's, and is the filter that we use.
        return torch.nn.functional.interpolate(
            load(file)[None], SIDE, mode="bilinear", antialias=True
        )[0]

    @torch.inference_mode()
    def peer():
        batches = data.ThreadDataLoader(data.Dataset(files, resized), batch_size=32)
        features = torch.cat([model((batch - mean) / sd) for batch in batches])
        return 1 - torch.cosine_similarity(features, centre[None])

    ours, theirs = versus(lambda: detector.score(tmp_path), peer)
    assert ours["score"].to_numpy() == pytest.approx(theirs.numpy(), abs=1e-4)
