"""Step 3: joint draws of the lowest upper level, from unreconciled forecasts."""

import numpy as np
from scipy.special import chdtri

from sktime_coherent._core.reconcile.gaussian import reconcile_gaussian
from sktime_coherent._core.stats.shrinkage import cosines, shrunk_correlation
from sktime_coherent._core.typing import Array
from sktime_coherent._core.upper.base_forecast import BaseForecast
from sktime_coherent._core.upper.shape import at_scores

# Share of the backtest's correlation that enters the weights. Forecasts from one model err so much alike
# that the full matrix is nearly singular, and its inverse would magnify small differences between them.
_CORRELATION_IN_WEIGHTS = 0.2


def draw_branches(base: BaseForecast, summing: Array, steps: Array, n_samples: int, seed: int) -> Array:
    """(branches, steps, samples) real-valued draws, correlated between branches and between steps.

    `summing` is the dense (upper series, branches) matrix, whose last rows are the branches. If it is square
    there is nothing to reconcile, and the draws keep the base forecasts' means and spreads. Either way, each
    branch keeps the shape of its own forecast.
    """
    horizon, rng = base.mean.shape[1], np.random.default_rng([seed, 0])
    mean, sd = base.mean[:, steps - 1], base.sd[:, steps - 1]
    if base.tail is None:
        mean, factor = reconcile_gaussian(summing, mean, sd, shrunk_correlation(base.residuals))
    else:
        mean, factor = reconcile_calibrated(summing, mean, sd, base.residuals)
    stretch = 1.0
    if base.tail:
        # One mixing variable for each path, so that all sums of it are Student too. They are stratified.
        share = (rng.permutation(n_samples) + 0.5) / n_samples
        stretch = np.sqrt((1 / base.tail - 2) / chdtri(1 / base.tail, share))
    noise = rng.standard_normal((horizon, summing.shape[1] * n_samples))
    paths = np.linalg.cholesky(base.step_correlation + 1e-9 * np.eye(horizon))[steps - 1] @ noise
    errors = stretch * (factor @ paths.reshape(len(steps), -1, n_samples))
    if base.shape is not None:
        shapes, spreads = base.shape[-summing.shape[1] :, steps - 1], np.linalg.norm(factor, axis=2)
        for step, spread in enumerate(spreads[..., None]):
            errors[step] = spread * at_scores(shapes[:, step], errors[step] / (spread + 1e-300))
    return (mean[:, :, None] + errors).swapaxes(0, 1)


def reconcile_calibrated(summing: Array, mean: Array, sd: Array, residuals: Array) -> tuple[Array, Array]:
    """Reconcile by least squares, and give the result the covariance that its errors had in the backtest.

    The lowest series are G m, where G = (S' W^-1 S)^-1 S' W^-1 for a strongly shrunk W. Their covariance
    is G D R D G', with D = diag(sd) and R the residuals' correlation. The Gaussian posterior's
    (S' W^-1 S)^-1 would count each level as fresh evidence, and be too narrow.

    Parameters
    ----------
    summing : (p, b) array
    mean, sd : (p, H) arrays
    residuals : (p, m) array
        NaN where unknown.

    Returns
    -------
    mean_low : (H, b) array
    factor : (H, b, b) array
        Lower Cholesky factors of the covariances.
    """
    correlation = cosines(np.nan_to_num(residuals).astype(float) * np.any(sd, axis=1, keepdims=True))
    shrunk = _CORRELATION_IN_WEIGHTS * correlation + (1 - _CORRELATION_IN_WEIGHTS) * np.eye(len(sd))
    return reconcile_gaussian(summing, mean, sd, shrunk, correlation)
