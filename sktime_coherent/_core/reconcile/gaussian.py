"""Least-squares reconciliation of Gaussian forecasts."""

import numpy as np

from sktime_coherent._core.reconcile.least_squares import least_squares, whitener
from sktime_coherent._core.stats.shrinkage import cosines
from sktime_coherent._core.typing import Array

# A standard deviation of 0 is raised to this share of the smallest positive one at its step.
_EXACT = 1e-5
# No standard deviation stays below this share of the largest, which keeps the problem within float64.
_SMALLEST = 1e-13


def reconcile_gaussian(
    summing: Array, mean: Array, sd: Array, correlation: Array, actual: Array | None = None
) -> tuple[Array, Array]:
    """Distribution of the lowest series, given Gaussian forecasts of sums of them.

    At each step, with W = D R D and D = diag(sd), it is N(C S' W^-1 m, C) where C = (S' W^-1 S)^-1.

    Parameters
    ----------
    summing : (p, b) array
        S, of zeros and ones and of rank b. Rows may repeat.
    mean, sd : (p, H) arrays
        A standard deviation of 0 marks a forecast as exact. A lowest series with such a forecast
        keeps its mean and gets no spread.
    correlation : (p, p) array
        R, positive definite.
    actual : (p, p) array, optional
        The errors' real correlation A, if R only serves to weight them. Then C is the covariance that the
        estimate G m really has, G D A D G', and does not count each level as fresh evidence.

    Returns
    -------
    mean_low : (H, b) array
    factor : (H, b, b) array
        Lower Cholesky factors: C = factor @ factor.T. They vary smoothly with `sd`, so normal draws
        that are correlated between steps stay so.
    """
    summing = np.asarray(summing, float)
    b, horizon, whiten = summing.shape[1], mean.shape[1], whitener(correlation)
    actual = None if actual is None else np.linalg.cholesky(actual)
    single = summing.sum(axis=1) == 1
    mean_low, factor = np.zeros((horizon, b)), np.zeros((horizon, b, b))
    for step in range(horizon):
        centre, spread = mean[:, step], sd[:, step]
        exact = single & (spread == 0)
        repeats = summing[exact].sum(axis=0)
        mean_low[step] = centre[exact] @ summing[exact] / np.maximum(repeats, 1)
        free = np.flatnonzero(repeats == 0)
        if not len(free):
            continue

        uncertain = spread[spread > 0]
        least = max(_EXACT * uncertain.min(), _SMALLEST * uncertain.max()) if len(uncertain) else 1.0
        design = np.column_stack([summing[:, free], centre - summing @ mean_low[step]])
        # A sum of exact series alone says nothing about the others.
        design *= (design[:, :-1].any(axis=1) / np.maximum(spread, least))[:, None]
        design = whiten @ design
        weights, root = least_squares(design[:, :-1])
        mean_low[step, free] = weights @ design[:, -1]
        if len(uncertain) and actual is not None:
            loadings = weights @ whiten * (spread > 0) @ actual
            root = np.linalg.norm(loadings, axis=1)[:, None] * np.linalg.cholesky(cosines(loadings))
        if len(uncertain):
            factor[step][np.ix_(free, free)] = root
    return mean_low, factor
