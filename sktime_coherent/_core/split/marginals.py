"""Poisson and negative binomial marginals, laid out in cells."""

import math

from sktime_coherent._core.compiled import compiled
from sktime_coherent._core.typing import Array

EXACT = 32
"""Counts up to this have a cell each, so that the split of such totals is exact."""
MAX_CELLS = 256
_NEGLIGIBLE = 1e-25


@compiled(fastmath=False)
def tabulate(mean: float, variance: float, limit: float, edges: Array, density: Array, cdf: Array) -> int:
    """Cut the counts up to `limit` into cells, and return how many there are.

    The marginal is Poisson if variance <= mean, and else negative binomial, fitted by moments. Cell i holds
    the counts from ``edges[i]`` up to but not including ``edges[i + 1]``, each with probability
    ``density[i]``, and ``cdf[i]`` is the probability below it. Above `EXACT`, or sooner in a wide marginal,
    cells are a quarter of a standard deviation wide near the mean and grow geometrically away from it, so
    that their number hardly depends on the size of the counts.
    """
    poisson = variance <= mean * (1.0 + 1e-6)
    variance = mean if poisson else variance
    sd, beta = math.sqrt(variance), 1.0 - mean / variance
    size = 0.0 if poisson else mean * (1.0 - beta) / beta
    log_zero = -mean if poisson else size * math.log1p(-beta)
    log_rate = math.log(mean if poisson else beta)
    log_norm = 0.0 if poisson else math.lgamma(size)

    x = float(math.floor(max(mean - 8.0 * sd, 0.0)))
    exact_up_to, growth = (EXACT, 0.2) if sd <= 2 * EXACT else (2, 0.5)
    count, width, mass = 0, 1.0, math.exp(log_zero)
    edges[0], cdf[0] = x, 0.0
    while x <= limit and count < MAX_CELLS:
        follows_unit_cell = count > 0 and width == 1.0
        if x > exact_up_to:
            if x > mean and count > 0 and mass * width < _NEGLIGIBLE:
                break
            smooth = max(0.25 * sd, 0.25 * variance / mean, 0.05 * abs(x - mean))
            width = max(1.0, math.floor(min(growth * x, smooth)))
        if follows_unit_cell and width == 1.0:
            mass *= (mean * (1.0 - beta) + beta * (x - 1.0)) / x
        elif x > 0.0:
            middle = x + 0.5 * (width - 1.0)
            log_mass = log_zero + middle * log_rate - math.lgamma(middle + 1.0)
            if not poisson:
                log_mass += math.lgamma(middle + size) - log_norm
            mass = math.exp(log_mass)
        x += width
        density[count] = mass
        edges[count + 1], cdf[count + 1] = x, min(cdf[count] + mass * width, 1.0)
        count += 1
    return count
