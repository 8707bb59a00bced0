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
    (n_rows, k), weighted = design.shape[-2:], (design * weight[..., None]).swapaxes(-1, -2)
    identity = np.eye(k)
    if n_rows < k:  # the same slopes, from a system in the rows
        beside = np.concatenate(weighted, axis=-1) / len(design)
        gram, moment = (
            beside @ np.concatenate(design, axis=-2),
            beside @ np.concatenate(target, -1)[..., None],
        )
        common = np.linalg.solve(gram + common_penalty * identity, moment)
        system = design @ weighted + own_penalty * np.eye(n_rows)
        return (common + weighted @ np.linalg.solve(system, target[..., None] - design @ common))[..., 0]
    gram, moment = weighted @ design, weighted @ target[..., None]
    common = np.linalg.solve(gram.mean(axis=0) + common_penalty * identity, moment.mean(axis=0))
    return (common + np.linalg.solve(gram + own_penalty * identity, moment - gram @ common))[..., 0]


def huber_weights(errors: Array, limit: Array) -> Array:
    """The weights under which least squares minimises Huber's loss: 1 up to `limit`, then limit / |error|."""
    return limit / np.maximum(np.abs(errors), limit)
