"""Draws of many series from their own distributions, joined by a Gaussian copula.

A draw's normal score is a weighted sum of factors. Each factor is a stretch of one pool of normal numbers,
found by a hash of its key and the step, so no random number is made while drawing, and nothing depends on how
the work is cut. The score goes through the quantile function of its cell:

- A small count is negative binomial, Poisson or binomial, by its moments. The draw is the number of
  thresholds that the score passes.
- Anything else is linear between its quantiles at the scores `KNOTS`, and is rounded to the series' unit.
"""

import functools
import math

import numpy as np
from scipy.special import ndtri

from sktime_coherent._core.compiled import compiled
from sktime_coherent._core.draws.seeds import mix
from sktime_coherent._core.typing import Array

KNOTS = np.array([-3.6, -2.6, -1.9, -1.25, -0.6, 0.0, 0.6, 1.25, 1.9, 2.6, 3.6])
SPREADS = np.array([0.03, 0.08, 0.15, 0.25, 0.4, 0.6, 0.9, 1.4, 2.2, 4.0, 8.0])
"""The coefficients of variation for which a shape is kept. Others are interpolated."""

_POOL = 1 << 15
_MOST_THRESHOLDS = 48
_LAST_TAIL = 5e-5
_STEPS = 4096
_SCORE_OF_ROOT = ndtri(0.5 * ((np.arange(_STEPS + 2) + 0.5) / _STEPS).clip(max=1) ** 2).astype(np.float32)
"""The normal score of a probability p below one half, at the position sqrt(2 p) * _STEPS."""
_GRID = ndtri((np.arange(20_000) + 0.5) / 20_000)
_BASIS = np.array([np.interp(_GRID, KNOTS, row) for row in np.eye(len(KNOTS))])
KNOT_WEIGHTS = _BASIS.mean(axis=1)
"""The mean of a cell is these times its quantiles q at the knots."""
KNOT_PRODUCTS = _BASIS @ _BASIS.T / len(_GRID)
"""Its mean square is q' P q."""

kernel = compiled(fastmath=True)


@functools.lru_cache(maxsize=4)
def normal_pool(seed: int, n_samples: int) -> Array:
    """The numbers that all factors are cut from."""
    size = _POOL + n_samples
    return (
        np.random.default_rng([seed, 3]).permutation(ndtri((np.arange(size) + 0.5) / size)).astype(np.float32)
    )


@kernel
def draw_cells(
    out: Array,
    mean: Array,
    sd: Array,
    unit: Array,
    shape_of: Array,
    shapes: Array,
    counted: float,
    loadings: Array,
    lasting: Array,
    common: Array,
    keys: Array,
    steps: Array,
    branch: Array,
    pull: Array,
    branch_scores: Array,
    pool: Array,
) -> None:
    """Fill (series, steps, samples) `out`.

    Parameters
    ----------
    mean, sd : (series, steps) arrays
    unit : (series,) array
        0 for none.
    shape_of : (series, steps) array
        The cell's row of `shapes`, which is (rows, knots). The first row of a set, with one for each of
        `SPREADS`, is given as -1 - row. Only such a cell is a count if its mean is below `counted` units.
    loadings : (series, factors) array
        On the factors of one step. The first is the branch's.
    lasting : (series, steps) array
        The share of a score's variance that is the same at every step.
    common : (steps,) array
        The share of that which peers have in common.
    keys : (series, factors) uint32 array
        The series' own, then those of its other factors. That of its peers is the third.
    steps : (steps,) array
    branch : (series,) array
    pull : (branches, steps) array
        The correlation of the branch's factor with its total.
    branch_scores : (branches, steps, samples) array
        Normal scores of the totals.
    pool : array
    """
    n = out.shape[2]
    z, x = np.empty(n, np.float32), np.empty(n, np.float32)
    edges, slopes = np.empty(_MOST_THRESHOLDS + 4, np.float32), np.empty(len(KNOTS) + 4, np.float32)
    for i in range(len(out)):
        for h in range(len(steps)):
            target, m = out[i, h], float(mean[i, h])
            if not m > 0.0:
                target[:] = 0
                continue
            passing, step = math.sqrt(1.0 - lasting[i, h]), steps[h]
            with_total = passing * loadings[i, 0] * pull[branch[i], h]
            scores, left = branch_scores[branch[i], h], 1.0 - lasting[i, h] - with_total**2
            for j in range(n):
                z[j] = np.float32(with_total) * scores[j]
            for factor in range(1, loadings.shape[1]):
                if abs(loadings[i, factor]) > 0.05:
                    left -= (passing * loadings[i, factor]) ** 2
                    _add_two(
                        z,
                        pool,
                        keys[i, factor],
                        step,
                        passing * loadings[i, factor] * 0.5**0.5,
                        keys[i, factor],
                        -step,
                        passing * loadings[i, factor] * 0.5**0.5,
                    )
            own, stays = math.sqrt(0.5 * max(left, 0.0)), lasting[i, h]
            _add_two(z, pool, keys[i, 0], step, own, keys[i, 0], -step, own)
            _add_two(
                z,
                pool,
                keys[i, 0],
                0,
                math.sqrt(stays * (1.0 - common[h])),
                keys[i, 2],
                0,
                math.sqrt(stays * common[h]),
            )

            size = unit[i] if unit[i] > 0 else 1.0
            m, s, row = m / size, sd[i, h] / size, shape_of[i, h]
            if (
                row < 0
                and unit[i] > 0
                and m < counted
                and m + 5.0 * s < _MOST_THRESHOLDS
                and (m < 1.0 or 2.0 * s * s > m)
            ):
                _count(z, edges, _thresholds(m, s * s, edges), x)
            else:
                _follow(z, _knots(m, s, row, shapes, slopes), slopes, x)
                if unit[i] > 0:
                    for j in range(n):
                        x[j] = np.floor(x[j] + np.float32(0.5))
            factor_to_unit = out.dtype.type(size)
            for j in range(n):
                target[j] = factor_to_unit * x[j]


@compiled(fastmath=True, inline="always")
def _add_two(
    z: Array,
    pool: Array,
    key: int,
    step: int,
    weight: float,
    other: int,
    other_step: int,
    other_weight: float,
) -> None:
    """Add two factors, with random signs, so that two which are the same by chance do no harm."""
    first = mix(np.uint32(key + np.uint32(step * 0x9E3779B9)))
    second = mix(np.uint32(other + np.uint32(other_step * 0x9E3779B9)))
    a, b = (
        np.float32(-weight if first >> 31 else weight),
        np.float32(-other_weight if second >> 31 else other_weight),
    )
    one, two = pool[first % _POOL :], pool[second % _POOL :]
    for j in range(len(z)):
        z[j] += a * one[j] + b * two[j]


@kernel
def _thresholds(mean: float, variance: float, edges: Array) -> int:
    """The scores above which a count exceeds 0, 1, 2 and so on. Return how many there are."""
    variance = max(variance, mean * (1.0 - 0.999 * min(mean, 0.5 if mean >= 1.0 else 1.0)))
    beta = 1.0 - mean / variance
    mass = math.exp(-mean if abs(beta) < 1e-6 else mean * (1.0 - beta) / beta * math.log1p(-beta))
    below, count = mass, 0
    while count < _MOST_THRESHOLDS and below < 1.0 - _LAST_TAIL and mass >= 0.0:
        score = _SCORE_OF_ROOT[np.uint64(math.sqrt(2.0 * min(below, 1.0 - below)) * _STEPS)]
        edges[count] = score if below < 0.5 else -score
        count += 1
        mass *= (mean * (1.0 - beta) + beta * (count - 1.0)) / count
        below += mass
    edges[count : count + 4] = 1e9
    return count


@kernel
def _count(z: Array, edges: Array, count: int, x: Array) -> None:
    x[:] = 0
    one = np.float32(1.0)
    for k in range(0, count, 4):
        a, b, c, d = edges[k], edges[k + 1], edges[k + 2], edges[k + 3]
        for j in range(len(z)):
            value, score = x[j], z[j]
            value = value + one if score > a else value
            value = value + one if score > b else value
            value = value + one if score > c else value
            x[j] = value + one if score > d else value


@kernel
def _knots(mean: float, sd: float, row: int, shapes: Array, values: Array) -> float:
    """Put the slopes between the cell's quantiles in `values`, and return the lowest quantile."""
    share = 0.0
    if row < 0:
        position = 0
        while position < len(SPREADS) - 2 and SPREADS[position + 1] * mean < sd:
            position += 1
        share = min(
            max((sd / mean - SPREADS[position]) / (SPREADS[position + 1] - SPREADS[position]), 0.0), 1.0
        )
        row = position - 1 - row
    total = 0.0
    for k in range(len(KNOTS)):
        shape = shapes[row, k] + (share * (shapes[row + 1, k] - shapes[row, k]) if share > 0.0 else 0.0)
        values[k] = max(mean + sd * shape, 0.0)
        total += KNOT_WEIGHTS[k] * values[k]
    scale = mean / total if total > 0.0 else 0.0
    lowest = scale * values[0]
    for k in range(len(KNOTS) - 1):
        values[k] = scale * (values[k + 1] - values[k]) / (KNOTS[k + 1] - KNOTS[k])
    return lowest


@kernel
def _follow(z: Array, lowest: float, slopes: Array, x: Array) -> None:
    for j in range(len(z)):
        value = np.float32(lowest)
        for k in range(len(KNOTS) - 1):
            value += slopes[k] * min(
                max(z[j] - np.float32(KNOTS[k]), np.float32(0.0)), np.float32(KNOTS[k + 1] - KNOTS[k])
            )
        x[j] = value
