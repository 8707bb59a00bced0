"""Generalised least squares, behind every reconciliation and combination."""

import numpy as np
from scipy.linalg import lapack

from sktime_coherent._core.typing import Array


def whitener(covariance: Array) -> Array:
    """The inverse L^-1 of the lower Cholesky factor of each (..., p, p) positive definite `covariance`."""
    roots = np.linalg.cholesky(covariance)
    if roots.shape[-1] < 8:  # a call for each of many small matrices would take longer
        return np.linalg.inv(roots)
    for root in roots.reshape(-1, *roots.shape[-2:]):
        root[:] = lapack.dtrtri(root.T)[0].T
    return roots


def least_squares(whitened: Array) -> tuple[Array, Array]:
    """Estimate b from forecasts z = S b + e, whose errors have the covariance W = L L'.

    The estimate is (S' W^-1 S)^-1 S' W^-1 z, with the covariance C = (S' W^-1 S)^-1. A QR factorisation
    gives both without squaring the condition number.

    Parameters
    ----------
    whitened : (p, b) array
        L^-1 S, of rank b.

    Returns
    -------
    weights : (b, p) array
        The estimate is ``weights @ L^-1 z``.
    factor : (b, b) array
        The lower Cholesky factor of C.
    """
    # In reverse order, so that the inverse of the upper triangle is a lower Cholesky factor.
    basis, upper = np.linalg.qr(whitened[:, ::-1])
    root = lapack.dtrtri(upper)[0]
    return (root @ basis.T)[::-1], (root * np.sign(np.diag(upper)))[::-1, ::-1]
