"""Finds junk in a reference: a few images that are like each other, and unlike all the rest.

A lone odd image does no harm, since it is no new image's neighbour. But nine inverted X-rays in a
reference make the tenth look normal.
"""

from collections.abc import Sequence

import numpy as np

from oodometer.baselines.numerics import Whitening
from oodometer.baselines.view_distances import (
    ViewDistance,
    held_out_distances,
    log_distances,
    plain,
)
from oodometer.registry import Array

MAX_SHARE = 0.05
_SUSPECT_SHARE, _SAMPLE = 0.1, 1000
_MIN_GROWTH, _MIN_DISTANCE = 3, 4  # in robust SDs of the log distance
_MIN_SD = 1e-3


def find_junk(views: Sequence[Sequence[Array]], folds: Array, device: str) -> Array:
    """Mark at most 5% of the rows, which must be in random order.

    Junk may show in any one of the views, each of which is given as its layers.
    """
    junk = np.zeros(len(folds), bool)
    if (most := int(MAX_SHARE * len(folds))) >= 2:
        growth = np.max([_growth(layers, folds, device) for layers in views], axis=0)
        largest = np.argsort(growth)[-most:]
        junk[largest] = growth[largest] > _MIN_GROWTH
    return junk


def _growth(layers: Sequence[Array], folds: Array, device: str) -> Array:
    """How much farther from other patients each suspect lies, once the suspects are taken away.

    The most isolated tenth are suspects. One that doesn't end far above the usual distance gets 0.
    """
    growth = np.zeros(len(folds))
    sample = ViewDistance([each[:_SAMPLE] for each in layers], plain, device)
    isolation = sample.radius(MAX_SHARE, layers)
    suspects = isolation > np.quantile(isolation, 1 - _SUSPECT_SHARE)
    if len(np.unique(folds[~suspects])) < 2:
        return growth

    rows = np.flatnonzero(suspects | (np.arange(len(folds)) < _SAMPLE))
    with_them = held_out_distances(layers, Whitening, folds, rows, device)
    without = held_out_distances(layers, Whitening, folds, rows, device, left_out=suspects)
    logs = log_distances(without, without)
    robust_sd = max(1.4826 * np.median(np.abs(logs - np.median(logs))), _MIN_SD)
    is_far = suspects[rows] & (logs > np.median(logs) + _MIN_DISTANCE * robust_sd)
    growth[rows] = np.where(is_far, logs - log_distances(with_them, without), 0) / robust_sd
    return growth
