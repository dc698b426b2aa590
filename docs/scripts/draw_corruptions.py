"""Draw one phantom subject under every corruption: docs/img/corruption-NAME.png.

Usage: python docs/scripts/draw_corruptions.py [NAME]...
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from oodometer.registry import SEVERITIES, Array, Folders, Sample, catalogue, specs

PICTURES = Path(__file__).parents[1] / "img"
CORONAL, AXIAL = 1, 2
# With this seed these act from head to foot, which an axial slice would hide.
VIEWS = dict.fromkeys(["downsample", "spikes", "ghost", "truncation", "site-a", "site-b"], CORONAL)
SEED = 0
ZOOM = 2
GREY_STEP = 4  # 64 greys keep the files small
CAPTION_HEIGHT = 24


def draw(name: str, subject: Sample) -> Image.Image:
    corrupt = specs.parse("corruption", name).create()
    volumes = {"clean": subject.image[0]}
    for severity in SEVERITIES:
        changed = corrupt(subject, severity, np.random.default_rng(SEED))
        volumes[f"severity {severity}"] = changed.image[0]

    clean, moderate = volumes["clean"], volumes["severity 3"]
    axis = VIEWS.get(name, AXIAL)
    index = round(ndimage.center_of_mass((moderate - clean) ** 2)[axis])
    white = 1.1 * max(np.percentile(volume[volume > 0], 99.5) for volume in (clean, moderate))
    return strip({key: np.rot90(one.take(index, axis)) / white for key, one in volumes.items()})


def strip(panels: dict[str, Array]) -> Image.Image:
    row = np.hstack(list(panels.values())).clip(0, 1).repeat(ZOOM, 0).repeat(ZOOM, 1)
    greys = (255 * row).astype(np.uint8) // GREY_STEP * GREY_STEP
    picture = Image.fromarray(np.pad(greys, [(CAPTION_HEIGHT, 0), (0, 0)]))
    for number, caption in enumerate(panels):
        centre = (number + 0.5) * picture.width / len(panels), CAPTION_HEIGHT / 2
        ImageDraw.Draw(picture).text(centre, caption, fill=255, anchor="mm", font_size=18)
    return picture


def main() -> None:
    phantom = specs.parse("dataset", "phantom:spacing=1.5").create()
    subject = phantom.splits(Folders((Path(),), Path()))["train"][0].load()
    for name in sys.argv[1:] or catalogue.entries("corruption"):
        path = PICTURES / f"corruption-{name}.png"
        draw(name, subject).save(path, optimize=True)
        print(f"{path.name}: {path.stat().st_size / 1000:.0f} kB")


if __name__ == "__main__":
    main()
