"""The Plackett copula."""

import functools

import numpy as np

from sktime_coherent._core.compiled import compiled
from sktime_coherent._core.typing import Array

MAX_THETA = 200.0


def theta_from_spearman(rho: Array) -> Array:
    """Invert rho = (θ+1)/(θ-1) - 2θ ln θ/(θ-1)², within 1/200 <= θ <= 200 (|rho| <= 0.956)."""
    return np.exp(np.interp(rho, *_spearman_table()))


@functools.cache
def _spearman_table() -> tuple[Array, Array]:
    log_theta = np.linspace(-1, 1, 2000) * np.log(MAX_THETA)  # an even count steps over θ = 1
    theta = np.exp(log_theta)
    return (theta + 1) / (theta - 1) - 2 * theta * log_theta / (theta - 1) ** 2, log_theta


@compiled(fastmath=True)
def strip_density(theta: float, u0: float, u1: float, v: Array, count: int, roots: Array, out: Array) -> None:
    """Mean copula density over the rectangles [u0, u1] x [v[j], v[j+1]] for j < `count`.

    The mass of a rectangle is a double difference of C = (t - r) / (2(θ-1)), which cancels to nothing in
    the tails. Here t drops out, and each difference of the root r is rewritten as a difference of squares
    over a sum, from which the sides of the rectangle factor out. What is left is exact, and has no
    cancellation even for sides of length zero. `roots` is (2, count + 1) scratch space.
    """
    eta, plus = theta - 1.0, 2.0 * (theta + 1.0)
    for j in range(count + 1):
        t0, t1 = 1.0 + eta * (u0 + v[j]), 1.0 + eta * (u1 + v[j])
        roots[0, j] = np.sqrt(t0 * t0 - 4.0 * theta * eta * u0 * v[j])
        roots[1, j] = np.sqrt(t1 * t1 - 4.0 * theta * eta * u1 * v[j])
    for j in range(count):
        r00, r01, r10, r11 = roots[0, j], roots[0, j + 1], roots[1, j], roots[1, j + 1]
        across = 2.0 + eta * (u0 + u1) - plus * v[j]
        along = 2.0 + eta * (v[j] + v[j + 1])
        slopes = (along - plus * u0) * (r10 + r11) + (along - plus * u1) * (r00 + r01)
        below = (r00 + r01) * (r10 + r11) * (r00 + r10)
        out[j] = 0.5 * (plus * below + eta * across * slopes) / (below * (r01 + r11))
