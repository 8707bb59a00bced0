"""Least-squares reconciliation of Gaussian forecasts."""

import numpy as np
from scipy import linalg

from sktime_coherent._core.typing import Array

# A standard deviation of 0 is raised to this share of the smallest positive one at its step.
_EXACT = 1e-5
# No standard deviation stays below this share of the largest, which keeps the problem within float64.
_SMALLEST = 1e-13


def reconcile_gaussian(summing: Array, mean: Array, sd: Array, correlation: Array) -> tuple[Array, Array]:
    """Distribution of the lowest series, given Gaussian forecasts of sums of them.

    At each step, with W = D R D and D = diag(sd), it is N(C S' W^-1 m, C) where C = (S' W^-1 S)^-1.
    A QR factorisation of the whitened S gives both without squaring its condition number.

    Parameters
    ----------
    summing : (p, b) array
        S, of zeros and ones and of rank b. Rows may repeat.
    mean, sd : (p, H) arrays
        A standard deviation of 0 marks a forecast as exact. A lowest series with such a forecast
        keeps its mean and gets no spread.
    correlation : (p, p) array
        R, positive definite.

    Returns
    -------
    mean_low : (H, b) array
    factor : (H, b, b) array
        Lower Cholesky factors: C = factor @ factor.T. They vary smoothly with `sd`, so normal draws
        that are correlated between steps stay so.
    """
    summing = np.asarray(summing, float)
    (p, b), horizon = summing.shape, mean.shape[1]
    whiten = linalg.solve_triangular(linalg.cholesky(correlation, lower=True), np.eye(p), lower=True)
    single = summing.sum(axis=1) == 1
    mean_low, factor = np.zeros((horizon, b)), np.zeros((horizon, b, b))
    for step in range(horizon):
        centre, spread = mean[:, step], sd[:, step]
        exact = single & (spread == 0)
        repeats = summing[exact].sum(axis=0)
        mean_low[step] = centre[exact] @ summing[exact] / np.maximum(repeats, 1)
        # In reverse order, so that the inverse of the upper triangle is a lower Cholesky factor.
        free = np.flatnonzero(repeats == 0)[::-1]
        if not len(free):
            continue

        uncertain = spread[spread > 0]
        least = max(_EXACT * uncertain.min(), _SMALLEST * uncertain.max()) if len(uncertain) else 1.0
        design = np.column_stack([summing[:, free], centre - summing @ mean_low[step]])
        # A sum of exact series alone says nothing about the others.
        design *= (design[:, :-1].any(axis=1) / np.maximum(spread, least))[:, None]
        upper = np.linalg.qr(whiten @ design, mode="r")[: len(free)]
        upper *= np.sign(np.diag(upper))[:, None]
        root, _ = linalg.lapack.dtrtri(upper[:, :-1])
        mean_low[step, free] = root @ upper[:, -1]
        if len(uncertain):
            factor[step][np.ix_(free, free)] = root
    return mean_low, factor
