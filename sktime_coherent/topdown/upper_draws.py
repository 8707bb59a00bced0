"""Step 3: joint draws of the lowest upper level, from unreconciled forecasts."""

import numpy as np

from sktime_coherent._typing import Array
from sktime_coherent.linear.reconcile import reconcile_gaussian
from sktime_coherent.linear.shrinkage import shrunk_correlation
from sktime_coherent.topdown.base_forecast import BaseForecast


def draw_branches(base: BaseForecast, summing: Array, steps: Array, n_samples: int, seed: int) -> Array:
    """(branches, steps, samples) real-valued draws, correlated between branches and between steps.

    `summing` is the dense (upper series, branches) matrix. If it is square there is nothing to reconcile,
    and the draws keep the base forecasts' means and spreads.
    """
    horizon = base.mean.shape[1]
    correlation = shrunk_correlation(base.residuals)
    mean, factor = reconcile_gaussian(summing, base.mean[:, steps - 1], base.sd[:, steps - 1], correlation)
    noise = np.random.default_rng([seed, 0]).standard_normal((horizon, summing.shape[1] * n_samples))
    paths = np.linalg.cholesky(base.step_correlation + 1e-9 * np.eye(horizon))[steps - 1] @ noise
    return (mean[:, :, None] + factor @ paths.reshape(len(steps), -1, n_samples)).swapaxes(0, 1)
