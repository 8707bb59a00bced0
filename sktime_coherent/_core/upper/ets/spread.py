"""Forecast spread of the additive ETS model: the current error variance and its growth by step."""

import numpy as np

from sktime_coherent._core.compiled import compiled
from sktime_coherent._core.typing import Array
from sktime_coherent._core.upper.ets.filter import PERFECT_FIT

# Half-lives tried, as shares of the history. The first weights all errors equally.
_HALF_LIFE_SHARES = np.array([np.inf, 1 / 4, 1 / 8, 1 / 16, 1 / 32])
_SHORTEST_HALF_LIFE = 6.0
# Log-likelihood that discounting must gain over equal weights.
_DISCOUNT_PENALTY = 2.0


@compiled()
def discounted_variance(residuals: Array, discount: Array) -> tuple[Array, Array]:
    """Exponentially weighted mean square of each row, and how well it predicted the next error.

    Parameters
    ----------
    residuals : (n, T) array, NaN where unknown.
    discount : (n,) array
        Factor by which a weight falls with each later error.

    Returns
    -------
    variance : (n,) array
    loss : (n,) array
        Negative Laplace log-likelihood, up to a constant. Outliers sway it less than a Gaussian's.
    """
    variance, loss = np.zeros(len(residuals)), np.zeros(len(residuals))
    for i in range(len(residuals)):
        total, weight, seen = 0.0, 0.0, 0
        for t in range(residuals.shape[1]):
            error = residuals[i, t]
            if not np.isnan(error):
                if seen >= _SHORTEST_HALF_LIFE:
                    scale = np.sqrt((variance[i] + PERFECT_FIT) / 2)
                    loss[i] += np.log(scale) + min(abs(error) / scale, 20.0)
                total, weight = discount[i] * total + error**2, discount[i] * weight + 1
                variance[i] = total / weight
                seen += 1
    return variance, loss


def choose_discount(residuals: Array) -> Array:
    """Discount, (n,), with which past (n, T) errors best predict the size of the next one."""
    count = np.maximum((~np.isnan(residuals)).sum(axis=1), 1)
    discounts = 0.5 ** (1 / np.maximum(_HALF_LIFE_SHARES[:, None] * count, _SHORTEST_HALF_LIFE))
    loss = np.array([discounted_variance(residuals, discount)[1] for discount in discounts])
    loss[1:] += _DISCOUNT_PENALTY
    return discounts[loss.argmin(axis=0), np.arange(len(residuals))]


def error_growth(smoothing: Array, period: Array, gap: Array, horizon: int) -> tuple[Array, Array]:
    """Standard deviations in units of the one-step one, and the mean correlation between steps.

    An error moves the value j steps later by c_j = alpha + beta (phi + ... + phi^j) + gamma [period
    divides j], with c_0 = 1. Steps g <= h then have covariance sum_{j < g} c_j c_{j + h - g}.

    Parameters
    ----------
    smoothing : (n, 4) array
    period : (n,) array
    gap : (n,) array
        Number of unknown values at the end of the history, which count as steps.
    horizon : int

    Returns
    -------
    growth : (n, horizon) array
    correlation : (horizon, horizon) array
    """
    alpha, beta, gamma, phi = smoothing.T[:, :, None]
    lag = np.arange(1, gap.max(initial=0) + horizon)
    response = alpha + beta * np.cumsum(phi**lag, axis=1) + gamma * (lag % period[:, None] == 0)
    response = np.column_stack([np.ones(len(gap)), response])
    steps = gap[:, None] + np.arange(horizon)
    growth = np.sqrt(np.take_along_axis(np.cumsum(response**2, axis=1), steps, axis=1))
    correlation = np.eye(horizon)
    for apart in range(1, horizon if len(gap) else 0):
        products = np.cumsum(response[:, :-apart] * response[:, apart:], axis=1)
        covariance = np.take_along_axis(products, steps[:, :-apart], axis=1)
        pooled = (covariance / (growth[:, :-apart] * growth[:, apart:])).mean(axis=0)
        np.fill_diagonal(correlation[apart:], pooled)
        np.fill_diagonal(correlation[:, apart:], pooled)
    return growth, correlation
