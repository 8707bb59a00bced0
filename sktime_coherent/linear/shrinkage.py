"""Shrinkage estimators of the covariance of forecast errors."""

import numpy as np

from sktime_coherent._typing import Array

# Least weight of the identity in `shrunk_correlation`, and so a bound on its smallest eigenvalue.
_LEAST_SHRINKAGE = 1e-4


def schafer_strimmer(errors: Array) -> Array:
    """Shrink the mean cross-products of errors towards their diagonal.

    With C = E'E / n, the result is (1 - lambda) C + lambda diag(C). On errors e divided by their
    root mean square, with mean cross-products r and pi_ij = mean(e_i^2 e_j^2) - r_ij^2,
    lambda = sum_{i != j} pi_ij / (n - 1) / sum_{i != j} r_ij^2, clipped to [0, 1].

    Parameters
    ----------
    errors : (..., n, p) array
        Finite, and not demeaned. With fewer than two rows lambda is 1.

    Returns
    -------
    covariance : (..., p, p) array

    Examples
    --------
    >>> schafer_strimmer(np.array([[1.0, 2.0], [-1.0, -2.0], [1.0, 2.0], [1.0, -2.0]]))
    array([[1., 0.],
           [0., 4.]])
    """
    errors = np.asarray(errors, float)
    n, p = errors.shape[-2:]
    rms = np.sqrt((errors**2).sum(axis=-2, keepdims=True) / max(n, 1))
    scaled = errors / np.where(rms > 0, rms, 1)
    correlation = scaled.swapaxes(-1, -2) @ scaled / max(n, 1) * (1 - np.eye(p))

    squares = scaled**2
    signal = (correlation**2).sum(axis=(-1, -2))
    fourth = (squares.sum(axis=-1) ** 2 - (squares**2).sum(axis=-1)).sum(axis=-1) / max(n, 1)
    intensity = np.divide(
        fourth - signal, (n - 1) * signal, out=np.ones_like(signal), where=(n - 1) * signal > 0
    )
    kept = 1 - np.clip(intensity, 0, 1)[..., None, None]
    return (kept * correlation + np.eye(p)) * (rms.swapaxes(-1, -2) * rms)


def shrunk_correlation(residuals: Array) -> Array:
    """Positive definite Schäfer-Strimmer correlation of residuals with gaps.

    An unknown residual counts as 0, which weakens the correlation of series that overlap little. A
    series without a non-zero residual is uncorrelated with the rest.

    Parameters
    ----------
    residuals : (p, T) array
        NaN where unknown. T may be 0.

    Returns
    -------
    correlation : (p, p) array
    """
    known = ~np.isnan(residuals)
    covariance = schafer_strimmer(np.where(known, residuals, 0)[:, known.any(axis=0)].T)
    sd = np.sqrt(np.diag(covariance))
    sd = np.where(sd > 0, sd, 1)
    correlation = (1 - _LEAST_SHRINKAGE) * covariance / np.outer(sd, sd)
    np.fill_diagonal(correlation, 1)
    return correlation
