"""Shrinkage estimators of the covariance of forecast errors."""

import numpy as np

from sktime_coherent._core.typing import Array

# Least weight of the identity in `shrunk_correlation`, and so a bound on its smallest eigenvalue.
_LEAST_SHRINKAGE = 1e-4


def sample_covariance(errors: Array) -> Array:
    """C = E'E / n for (..., n, p) errors, which are not demeaned."""
    errors = np.asarray(errors, float)
    covariance = errors.swapaxes(-1, -2) @ errors
    covariance *= 1 / max(errors.shape[-2], 1)
    return covariance


def ledoit_wolf(errors: Array) -> Array:
    """Shrink the mean cross-products of errors towards a multiple of the identity.

    With C = E'E / n, F = tr(C) / p I and pi_ij = mean(e_i^2 e_j^2) - c_ij^2, the result is
    (1 - lambda) C + lambda F, where lambda = sum pi_ij / (n |C - F|^2), clipped to [0, 1].

    Parameters
    ----------
    errors : (..., n, p) array
        Finite, and not demeaned. With fewer than two rows lambda is 1.

    Returns
    -------
    covariance : (..., p, p) array
    """
    covariance = sample_covariance(errors)
    p = covariance.shape[-1]
    target = np.trace(covariance, axis1=-2, axis2=-1)[..., None, None] / p * np.eye(p)
    noise = _fourth_moment(np.square(errors, dtype=float)) - _squared_norm(covariance)
    return _towards(covariance, target, noise, errors.shape[-2])


def constant_correlation(errors: Array) -> Array:
    """Shrink the correlations of errors towards their mean r, and keep the variances.

    With C, F and pi as in `ledoit_wolf`, lambda = (sum pi_ij - rho) / (n |C - F|^2), where
    rho = sum pi_ii + r sum_{i != j} sqrt(c_jj / c_ii) (mean(e_i^3 e_j) - c_ii c_ij).

    Parameters
    ----------
    errors : (..., n, p) array
        Finite, and not demeaned. With fewer than two rows lambda is 1.

    Returns
    -------
    covariance : (..., p, p) array
    """
    errors = np.asarray(errors, float)
    n, covariance = errors.shape[-2], sample_covariance(errors)
    variance = np.diagonal(covariance, axis1=-2, axis2=-1)[..., None]
    sd = np.sqrt(variance)
    inverse = np.divide(1, sd, out=np.zeros_like(sd), where=sd > 0)
    varying = np.count_nonzero(sd, axis=(-2, -1))
    mean = ((inverse * (covariance @ inverse)).sum(axis=(-2, -1)) - varying) / np.maximum(
        varying * (varying - 1), 1
    )
    target = mean[..., None, None] * sd * sd.swapaxes(-1, -2)
    np.einsum("...ii->...i", target)[...] = variance[..., 0]

    # Each double sum factors into sums over one index, so that no second p x p product is needed.
    powers = errors * errors
    total = _fourth_moment(powers) - _squared_norm(covariance)
    own = _squared_norm(powers) / max(n, 1) - _squared_norm(variance)
    powers *= errors
    cubes = (powers @ inverse * (errors @ sd)).sum(axis=(-2, -1)) / max(n, 1)
    shared = cubes - (sd * (covariance @ sd)).sum(axis=(-2, -1)) - own
    return _towards(covariance, target, total - own - mean * shared, n)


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


def _squared_norm(matrices: Array) -> Array:
    return np.einsum("...ij,...ij->...", matrices, matrices)


def _fourth_moment(squares: Array) -> Array:
    """The sum over i and j of mean(e_i^2 e_j^2)."""
    return _squared_norm(squares @ np.ones((squares.shape[-1], 1))) / max(squares.shape[-2], 1)


def _towards(covariance: Array, target: Array, noise: Array, n: int) -> Array:
    """The shrunk covariance, in the place of `target`."""
    gap = np.subtract(target, covariance, out=target)
    distance = n * _squared_norm(gap)
    intensity = np.divide(noise, distance, out=np.ones_like(distance), where=(distance > 0) & (n > 1))
    gap *= np.clip(intensity, 0, 1)[..., None, None]
    return np.add(gap, covariance, out=gap)


def cosines(rows: Array) -> Array:
    """Cosines between rows, just positive definite. A row of zeros is uncorrelated with the rest."""
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    unit = rows / np.where(norms > 0, norms, 1)
    correlation = (1 - 1e-6) * unit @ unit.T
    np.fill_diagonal(correlation, 1)
    return correlation
