"""MinT with a diagonal covariance, for forecasts of any sums of very many series."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from sktime_coherent._core.typing import Array

_MOST_ITERATIONS, _ROUNDS = 500, 3


def reconcile_sparse(
    summing: sparse.csr_array, bottom: Array, variance: Array, upper: Array, noise: Array
) -> Array:
    """Weighted least squares of forecasts of the bottom series and of their sums, at each step.

    With S = [A; I] and W = diag(r, v), MinT's (S' W^-1 S)^-1 S' W^-1 [u; b] equals b + V A' (A V A' + R)^-1
    (u - A b). Conjugate gradients solve that with products by A alone. Series that come out negative are held
    at zero, and the rest solved again.

    Parameters
    ----------
    summing : (sums, series) sparse array
        A, of zeros and ones.
    bottom, variance : (series, steps) arrays
        b and v.
    upper, noise : (sums, steps) arrays
        u, which is NaN where there is none, and r.

    Returns
    -------
    (series, steps) array
    """
    summing, given = summing.astype(float), ~np.isnan(upper)
    spreading, noise, guess = summing.T.tocsr(), np.where(given, noise, 0), np.zeros(upper.shape)
    tolerance = 1e-7 if bottom.size < 100_000 else 1e-4  # still far within the noise of the draws
    for _ in range(_ROUNDS):
        scale = given * (summing @ variance > 0) / np.sqrt(summing @ variance + noise + 1e-300)

        def product(flat: Array, scale: Array = scale, variance: Array = variance) -> Array:
            values = flat.reshape(scale.shape) * scale
            return ((summing @ (variance * (spreading @ values)) + noise * values) * scale).ravel()

        right, start = (
            np.nan_to_num(upper - summing @ bottom) * scale,
            guess / np.where(scale > 0, scale, np.inf),
        )
        system = LinearOperator((scale.size, scale.size), product, dtype=float)
        solution = cg(system, right.ravel(), start.ravel(), rtol=tolerance, maxiter=_MOST_ITERATIONS)[0]
        guess = solution.reshape(scale.shape) * scale
        result = bottom + variance * (spreading @ guess)
        if -result.clip(max=0).sum() <= 1e-4 * result.sum():
            break
        bottom, variance = bottom * (result >= 0), variance * (result >= 0)
    return np.maximum(result, 0)
