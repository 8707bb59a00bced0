"""Robust ridge regressions of several series, shrunk towards a common one."""

import numpy as np

from sktime_coherent._core.typing import Array


def pooled_ridge(
    design: Array, target: Array, weight: Array, common_penalty: float, own_penalty: float
) -> Array:
    """Slopes b + d_i, where b is the ridge fit to the mean series, and d_i that to what b leaves of series i.

    Parameters
    ----------
    design : (series, ..., rows, k) array
    target, weight : (series, ..., rows) arrays
    common_penalty, own_penalty : float
        Of b, and of each d_i.

    Returns
    -------
    slopes : (series, ..., k) array
    """
    weighted, identity = (design * weight[..., None]).swapaxes(-1, -2), np.eye(design.shape[-1])
    gram, moment = weighted @ design, weighted @ target[..., None]
    common = np.linalg.solve(gram.mean(axis=0) + common_penalty * identity, moment.mean(axis=0))
    return (common + np.linalg.solve(gram + own_penalty * identity, moment - gram @ common))[..., 0]


def huber_weights(errors: Array, limit: Array) -> Array:
    """The weights under which least squares minimises Huber's loss: 1 up to `limit`, then limit / |error|."""
    return limit / np.maximum(np.abs(errors), limit)
