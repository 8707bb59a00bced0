"""Autoregressions with regressors, one for each block, shrunk towards a common one."""

import numpy as np

from sktime_coherent._core.experts.features import Features
from sktime_coherent._core.experts.settings import ArxSettings
from sktime_coherent._core.stats.ridge import huber_weights, pooled_ridge
from sktime_coherent._core.typing import Array


def fit_arx(features: Features, target: Array, weights: Array, settings: ArxSettings) -> dict[str, Array]:
    """Ridge regressions of each block's change since the last cycle.

    Parameters
    ----------
    features : Features
    target : (origins, blocks) array
    weights : (origins,) array
    settings : ArxSettings
    """
    design = _design(features)
    change = (target - features.own[0]).T
    weight = np.broadcast_to(weights, change.shape)
    for _ in range(2):  # the second pass gives the large errors of the first less weight
        slopes = pooled_ridge(
            design.swapaxes(1, 2), change, weight, settings.common_penalty, settings.own_penalty
        )
        miss = np.abs(change - (slopes[:, None] @ design)[:, 0])
        weight = weights * huber_weights(miss, (miss @ weights / weights.sum())[:, None] + 1e-12)
    return {"slopes": slopes}


def predict_arx(model: dict[str, Array], features: Features, settings: ArxSettings) -> Array:
    """(origins, blocks) forecasts."""
    return features.own[0] + (model["slopes"][:, None] @ _design(features))[:, 0].T


def _design(features: Features) -> Array:
    """(blocks, features, origins)"""
    own, shared = features.own, features.shared
    design = np.ones((own.shape[2], len(own) + len(shared) + 1, own.shape[1]))
    design[:, : len(own)] = own.transpose(2, 0, 1)
    design[:, len(own) : -1] = shared
    return design
