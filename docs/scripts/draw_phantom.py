"""Draws docs/img/phantom.png. Run it with `python docs/scripts/draw_phantom.py`."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from oodometer.data.phantom.cohort import Phantom
from oodometer.data.phantom.subject import Label
from oodometer.registry import Folders

SUBJECTS = 6
COLOURS = ["black", "#d55e00", "#eeeeee", "#888888", "#0072b2", "#f0e442", "#cc79a7", "#009e73"]


def show(panel, plane, **style):
    panel.imshow(plane.T, origin="lower", interpolation="nearest", vmin=0, **style)
    panel.set(xticks=[], yticks=[], facecolor="black")


def main():
    figure, panels = plt.subplots(
        3, SUBJECTS, figsize=(10, 6.1), height_ratios=(204, 204, 142), layout="constrained"
    )
    fine, coarse = (
        Phantom(spacing=spacing).splits(Folders((Path(),), Path()))["train"] for spacing in (1, 3)
    )
    for number, column in enumerate(panels.T):
        samples = fine[number].load(), coarse[number].load()
        height = (samples[1].mask == Label.CSF)[22:35, 28:45, 30:38].sum((0, 1)).argmax() + 31
        for panel, sample, level in zip(column, samples, (3 * height + 1, height), strict=False):
            image = sample.image[0]
            show(panel, image[:, :, level], cmap="gray", vmax=1.8 * np.median(image[image > 0]))
        show(column[2], samples[0].mask[94], cmap=ListedColormap(COLOURS), vmax=len(Label))
        column[0].set_title(fine[number].id, fontsize=10)
    for panel, name in zip(panels[:, 0], ("FLAIR, 1 mm", "FLAIR, 3 mm", "labels"), strict=True):
        panel.set_ylabel(name)
    keys = [
        Patch(
            facecolor=COLOURS[label], edgecolor="black", label=label.name.lower().replace("_", " ")
        )
        for label in Label
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=7, frameon=False, fontsize=9)
    figure.savefig(Path(__file__).parents[1] / "img" / "phantom.png", dpi=100)


if __name__ == "__main__":
    main()
