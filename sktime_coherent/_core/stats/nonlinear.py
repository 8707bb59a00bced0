"""Nonlinear shrinkage of a covariance's eigenvalues, after Ledoit and Wolf.

All three estimators keep the eigenvectors of C = E'E / n. Let c = p / n,
h = min(c^2, c^-2)^0.35 / p^0.35, and x the inverses of the non-zero eigenvalues. With
D_ij = (x_j - x_i)^2 + h^2 x_j^2, they use theta_i = mean_j x_j (x_j - x_i) / D_ij,
H_i = mean_j h x_j^2 / D_ij and A = theta^2 + H^2.

Errors that obey exact linear constraints, as those of a coherent forecast do, have fewer than min(p, n)
non-zero eigenvalues. Then p is the rank, and the null space gets the least of the shrunk eigenvalues.
"""

from typing import Literal

import numpy as np

from sktime_coherent._core.stats.shrinkage import sample_covariance
from sktime_coherent._core.typing import Array

_ZERO = 1e-11  # an eigenvalue below this share of the largest is rounding


def quadratic_inverse(errors: Array) -> Array:
    """QIS: the eigenvalues q = 1 / (x ((1 - c)^2 + 2 c (1 - c) theta + c^2 A)), rescaled to the trace.

    For p > n they are 1 / (x A), and 1 / ((c - 1) mean x) on the null space.

    Parameters
    ----------
    errors : (..., n, p) array
        Finite, and not demeaned.

    Returns
    -------
    covariance : (..., p, p) array
    """
    return _shrink(errors, "quadratic")


def linear_inverse(errors: Array) -> Array:
    """LIS: the eigenvalues l = 1 / max(x (1 - c + 2 c theta), min x).

    It is not defined for p > n, where the result is that of `quadratic_inverse`. Shapes are as there.
    """
    return _shrink(errors, "linear")


def geometric_inverse(errors: Array) -> Array:
    """GIS: the eigenvalues sqrt(q l), with q before its rescaling.

    It is not defined for p > n, where the result is that of `quadratic_inverse`. Shapes are as there.
    """
    return _shrink(errors, "geometric")


def _shrink(errors: Array, kind: Literal["quadratic", "linear", "geometric"]) -> Array:
    values, vectors = np.linalg.eigh(sample_covariance(errors))
    for block in values.reshape(-1, values.shape[-1]):
        block[:] = _eigenvalues(block, errors.shape[-2], kind)
    return vectors * values[..., None, :] @ vectors.swapaxes(-1, -2)


def _eigenvalues(sample: Array, n: int, kind: str) -> Array:
    """Shrink ascending eigenvalues."""
    x = 1 / sample[sample > _ZERO * max(sample[-1], 0)]
    if not len(x):
        return np.zeros_like(sample)
    p = len(sample) if len(x) == n else len(x)
    c = p / n
    h = min(c**2, c**-2) ** 0.35 / p**0.35
    gaps = x - x[:, None]
    denominator = gaps**2 + (h * x) ** 2
    theta = (x * gaps / denominator).mean(axis=1)
    amplitude = theta**2 + (h * x**2 / denominator).mean(axis=1) ** 2
    if p > n:
        shrunk = np.concatenate([np.full(p - n, 1 / ((c - 1) * x.mean())), 1 / (x * amplitude)])
        return shrunk * sample.sum() / shrunk.sum()
    quadratic = 1 / (x * ((1 - c) ** 2 + 2 * c * (1 - c) * theta + c**2 * amplitude))
    linear = 1 / np.maximum(x * (1 - c + 2 * c * theta), x.min())
    shrunk = {
        "quadratic": quadratic * sample.sum() / quadratic.sum(),
        "linear": linear,
        "geometric": np.sqrt(quadratic * linear),
    }[kind]
    return np.concatenate([np.full(len(sample) - p, shrunk.min()), shrunk])
