"""Arithmetic that several scorers share."""

from collections.abc import Iterable
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from oodometer.registry import Array

# Keeps a covariance invertible where the estimated shrinkage is 0, as it is for two rows.
_MIN_EIGENVALUE_SHARE = 1e-10
_BLOCK_COLUMNS = 16_384
_thread_pools = cache(ThreadpoolController)


def unit_rows(rows: Array) -> Array:
    """Each row at unit length; a row of zeros stays zero."""
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(lengths > 0, lengths, 1)


def softmax(logits: Array) -> Array:
    powers = logits - logits.max(axis=1, keepdims=True)
    np.exp(powers, out=powers)
    powers /= powers.sum(axis=1, keepdims=True)
    return powers


def class_means(points: Array, labels: Array | None) -> tuple[Array, Array]:
    """The mean of each class, or of all points without labels, and each point less its mean."""
    names, members = np.unique(
        np.zeros(len(points)) if labels is None else labels, return_inverse=True
    )
    means = np.stack([points[members == each].mean(axis=0) for each in range(len(names))])
    return means, points - means[members]


def whitening(residuals: Array, shrinkage: float | None = None) -> Array:
    """The matrix W for which |x W| is the Mahalanobis length of x under a shrunk covariance."""
    from sklearn.covariance import ledoit_wolf_shrinkage, shrunk_covariance

    scale = np.abs(residuals).max()
    if scale == 0:
        return np.eye(residuals.shape[1])
    residuals = residuals / scale
    pseudo_inverse = shrinkage == 0
    if shrinkage is None:
        shrinkage = float(np.clip(ledoit_wolf_shrinkage(residuals, assume_centered=True), 0, 1))
    covariance = shrunk_covariance(residuals.T @ residuals / len(residuals), shrinkage)
    variances, axes = np.linalg.eigh(covariance)
    floor = _MIN_EIGENVALUE_SHARE * variances.mean()
    whiten = axes / np.sqrt(np.maximum(variances, floor)) / scale
    return whiten[:, variances > floor] if pseudo_inverse else whiten


def singular_values(matrix: Array) -> Array:
    """Largest first, from the float64 Gram matrix of the shorter side: far quicker than an SVD."""
    wide = matrix if matrix.shape[0] <= matrix.shape[1] else matrix.T
    gram = np.zeros((len(wide), len(wide)))
    # This runs between forward passes, and idle BLAS threads would spin on the network's cores.
    with _thread_pools().limit(limits=1, user_api="blas"):
        for start in range(0, wide.shape[1], _BLOCK_COLUMNS):
            block = wide[:, start : start + _BLOCK_COLUMNS].astype(np.float64)
            gram += block @ block.T
        return np.sqrt(np.maximum(np.linalg.eigvalsh(gram)[::-1], 0))


def mean_variance(passes: Iterable[Array]) -> Array:
    """The variance over passes of arrays `[N, ...]`, averaged over all axes but the first.

    Welford's update, with the squares summed at once, so memory doesn't grow with the passes.
    """
    rest = iter(passes)
    mean = next(rest).copy()
    squares, count = np.zeros(len(mean)), 1
    for values in rest:
        count += 1
        step = values - mean
        step /= count
        mean += step
        step *= step
        squares += count * (count - 1) * step.reshape(len(step), -1).sum(axis=1).astype(np.float64)
        del values, step  # or they would outlive the next pass
    return squares / (count * mean[0].size)
