"""The six brain corruptions and their strengths.

The modules that do the work import torch, so they are imported only when a corruption runs.
"""

from abc import abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from oodometer.corruptions.common import LAMBERT, severity_index
from oodometer.registry import Corruption, Sample, corruption

if TYPE_CHECKING:
    from oodometer.corruptions.brain.anatomy import Brain


class BrainCorruption(Corruption):
    """A corruption of a whole skull-stripped FLAIR brain."""

    needs = ("3d", "stripped")

    def __call__(self, sample: Sample, severity: int, rng: np.random.Generator) -> Sample:
        from oodometer.corruptions.brain.anatomy import Brain

        return self.change(Brain(sample), severity_index(severity), rng)

    @abstractmethod
    def change(self, brain: Brain, level: int, rng: np.random.Generator) -> Sample:
        """The changed sample. `level` is the severity counted from 0."""


@corruption("t1", citation=LAMBERT)
class T1(BrainCorruption):
    """The wrong sequence: a simulated T1 in place of the FLAIR.

    The image is synthesised anew from tissue maps, with white matter brightest and lesions dark.
    Severity sets the T1 weighting: grey matter gives 0.92, 0.82, 0.72, 0.62 or 0.52 of the
    signal of white matter, and CSF and lesions darken with it.
    """

    enhancement = (0.0,) * 5

    def change(self, brain: Brain, level: int, rng: np.random.Generator) -> Sample:
        from oodometer.corruptions.brain.sequences import synthesise_t1

        grey = (0.92, 0.82, 0.72, 0.62, 0.52)[level]
        return synthesise_t1(brain, grey, self.enhancement[level], rng)


@corruption("t1-gd", citation=LAMBERT)
class T1Gd(T1):
    """The wrong sequence: a simulated T1 after gadolinium.

    As `t1`, with bright venous sinuses, surface vessels and choroid plexus, and some enhancing
    lesions. Severity sets the T1 weighting and the dose: blood gains 1, 1.6, 2.2, 2.8 or 3.4
    times the signal of white matter.
    """

    enhancement = (1.0, 1.6, 2.2, 2.8, 3.4)


@corruption("tumour", citation=LAMBERT)
class Tumour(BrainCorruption):
    """An unseen disease: a simulated glioma with oedema and mass effect.

    A lobed, mottled mass with a necrotic core grows in the cerebral white matter and pushes the
    brain aside. Bright oedema spreads through the white matter around it. The mask moves with
    the tissue, and the tumour gets no label of its own. The anomaly mask covers the mass and its
    oedema. Severity sets the radius of the mass: 8, 13, 19, 24 or 29 mm.
    """

    def change(self, brain: Brain, level: int, rng: np.random.Generator) -> Sample:
        from oodometer.corruptions.brain.tumour import grow_tumour

        return grow_tumour(brain, (8, 13, 19, 24, 29)[level], rng)


@corruption("skull", citation=LAMBERT)
class Skull(BrainCorruption):
    """Failed skull stripping: simulated bone, fat and scalp put back.

    Skull, scalp, eyes, face and neck are drawn around the brain, which stays as it is. Severities
    1 and 2 leave a fifth and a half of the head, in patches. Severity 3 is the whole head, with
    noise in the air around it; at 4 and 5 its fat is thicker and brighter.
    """

    def change(self, brain: Brain, level: int, rng: np.random.Generator) -> Sample:
        from oodometer.corruptions.brain.head import add_head

        kept, fat = ((0.2, 1.0), (0.5, 1.0), (1.0, 1.0), (1.0, 1.3), (1.0, 1.6))[level]
        return add_head(brain, kept, fat, rng)


@corruption("site-a", citation=LAMBERT)
class SiteA(BrainCorruption):
    """Another hospital: a simulated 2D FLAIR with thick axial slices.

    Grey matter and lesions stand out more, CSF is less well suppressed, noise is low, and the
    coil brightens the centre. Severity scales all of these, with slices of 3, 4, 5, 6.5 or 8 mm.
    """

    def change(self, brain: Brain, level: int, rng: np.random.Generator) -> Sample:
        from oodometer.corruptions.brain.sequences import SiteShift, rescan

        protocol = SiteShift(csf=0.2, grey=0.1, lesion=0.15, centre=0.15, coil=0.05, noise=0.03)
        return rescan(brain, protocol, (level + 1) / 3, 2, (3, 4, 5, 6.5, 8)[level], rng)


@corruption("site-b", citation=LAMBERT)
class SiteB(BrainCorruption):
    """Another hospital: a simulated fast 3D FLAIR with a surface coil.

    Grey matter and lesions stand out less, CSF is darker, noise is high, and the coil brightens
    the periphery. Severity scales all of these, with sagittal slices of 1.2, 1.6, 2, 2.5 or 3 mm.
    """

    def change(self, brain: Brain, level: int, rng: np.random.Generator) -> Sample:
        from oodometer.corruptions.brain.sequences import SiteShift, rescan

        protocol = SiteShift(csf=-0.1, grey=-0.1, lesion=-0.15, centre=-0.15, coil=0.08, noise=0.11)
        return rescan(brain, protocol, (level + 1) / 3, 0, (1.2, 1.6, 2, 2.5, 3)[level], rng)
