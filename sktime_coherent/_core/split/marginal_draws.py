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
from typing import Any

import numpy as np
from scipy.special import ndtri

from sktime_coherent._core.compiled import compiled
from sktime_coherent._core.draws.seeds import mix
from sktime_coherent._core.typing import Array

KNOTS = np.array([-3.6, -2.6, -1.9, -1.25, -0.6, 0.0, 0.6, 1.25, 1.9, 2.6, 3.6])
SPREADS = np.array([0.03, 0.08, 0.15, 0.25, 0.4, 0.6, 0.9, 1.4, 2.2, 4.0, 8.0])
"""The coefficients of variation for which a shape is kept. Others are interpolated."""

_POOL = 1 << 16
_ONE = 2048
"""A draw's score is a 16-bit integer, of which a processor takes twice as many at a time, with this for 1."""
_MOST_THRESHOLDS = 48
_LAST_TAIL = 5e-5
_STEPS = 4096
_TAILS = 0.5 * ((np.arange(_STEPS + 2) + 0.5) / _STEPS).clip(max=1) ** 2
_SCORE_OF_ROOT = np.round(_ONE * ndtri(_TAILS)).astype(np.int16)
"""The normal score of a probability p below one half, at the position sqrt(2 p) * _STEPS."""
_GRID = ndtri((np.arange(20_000) + 0.5) / 20_000)
_BASIS = np.array([np.interp(_GRID, KNOTS, row) for row in np.eye(len(KNOTS))])
KNOT_WEIGHTS = _BASIS.mean(axis=1)
"""The mean of a cell is these times its quantiles q at the knots."""
KNOT_PRODUCTS = _BASIS @ _BASIS.T / len(_GRID)
"""Its mean square is q' P q."""

kernel, inlined = compiled(fastmath=True), compiled(fastmath=True, inline="always")


def as_factor(scores: Array) -> Array:
    """Normal `scores` as 16-bit integers. They are twice a draw's, since a weight halves them."""
    return np.round(2 * _ONE * scores).astype(np.int16)


@functools.lru_cache(maxsize=4)
def normal_pool(seed: int, n_samples: int) -> Array:
    """The numbers that all factors are cut from."""
    size = _POOL + n_samples
    return np.random.default_rng([seed, 3]).permutation(as_factor(ndtri((np.arange(size) + 0.5) / size)))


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
    loadings : (series, 4) array
        On the factors of one step: the branch's, that across peers, the peers' and the cluster's.
    lasting : (series, steps) array
        The share of a score's variance that is the same at every step.
    common : (steps,) array
        The share of that which peers have in common.
    keys : (series, 4) uint32 array
        The series' own, then those of its other factors.
    steps : (steps,) array
    branch : (series,) array
    pull : (branches, steps) array
        The correlation of the branch's factor with its total.
    branch_scores : (branches, steps, samples) array
        Normal scores of the totals, `as_factor`.
    pool : array
    """
    n = out.shape[2]
    z, counts, x = np.empty(n, np.int16), np.empty(n, np.int16), np.empty(n, np.float32)
    edges, slopes = np.empty(_MOST_THRESHOLDS + 8, np.int16), np.empty(len(KNOTS) + 4, np.float32)
    for i in range(len(out)):
        for h in range(len(steps)):
            target, m = out[i, h], float(mean[i, h])
            if not m > 0.0:
                target[:] = 0
                continue
            stays, step, key = lasting[i, h], steps[h], keys[i]
            passing = math.sqrt(1.0 - stays)
            total = passing * loadings[i, 0] * pull[branch[i], h]
            across, peers, cluster = (
                passing * loadings[i, 1],
                passing * loadings[i, 2],
                passing * loadings[i, 3],
            )
            own = math.sqrt(0.5 * max(1.0 - stays - total**2 - across**2 - peers**2 - cluster**2, 0.0))
            highest = _weighted_sum(
                z,
                pool,
                branch_scores[branch[i], h],
                _fixed(total),
                _factor(key[1], step, across),
                _factor(key[2], step, peers),
                _factor(key[3], step, cluster),
                _factor(key[0], step, own),
                _factor(key[0], -step, own),
                _factor(key[0], 0, math.sqrt(stays * (1.0 - common[h]))),
                _factor(key[2], 0, math.sqrt(stays * common[h])),
            )

            size = unit[i] if unit[i] > 0 else 1.0
            m, s, row, to_unit = m / size, sd[i, h] / size, shape_of[i, h], out.dtype.type(size)
            is_small = m < counted and m + 5.0 * s < _MOST_THRESHOLDS and (m < 1.0 or 2.0 * s * s > m)
            if row < 0 and unit[i] > 0 and is_small:
                _count(z, edges, _thresholds(m, s * s, highest, edges), counts)
                for j in range(n):
                    target[j] = to_unit * np.float32(counts[j])
            else:
                _follow(z, _knots(m, s, row, shapes, slopes), slopes, x)
                for j in range(n):
                    target[j] = to_unit * (np.floor(x[j] + np.float32(0.5)) if unit[i] > 0 else x[j])


@inlined
def _fixed(weight: float) -> np.int16:
    return np.int16(min(max(weight, -1.0), 1.0) * 32767)


@inlined
def _factor(key: int, step: int, weight: float) -> tuple[np.uint64, np.int16]:
    """A factor's start in the pool, and its weight with a random sign: two that meet by chance do no harm."""
    hashed = mix(np.uint32(key + np.uint32(step * 0x9E3779B9)))
    return np.uint64(hashed % _POOL if weight else 0), _fixed(-weight if hashed >> 31 else weight)


@inlined
def _times(score: np.int16, weight: np.int16) -> np.int16:
    return np.int16(np.int32(np.int32(score) * np.int32(weight)) >> 16)


@kernel
def _weighted_sum(z: Array, pool: Array, scores: Array, weight: np.int16, *factors: Any) -> np.int16:
    """Fill `z`, and return its highest value. Each product is rounded down, which the 4 makes up for."""
    (a, b, c, d, e, f, g), highest = factors, np.int16(-32767)
    for j in range(np.uint64(len(z))):
        z[j] = np.int16(
            4
            + _times(scores[j], weight)
            + _times(pool[a[0] + j], a[1])
            + _times(pool[b[0] + j], b[1])
            + _times(pool[c[0] + j], c[1])
            + _times(pool[d[0] + j], d[1])
            + _times(pool[e[0] + j], e[1])
            + _times(pool[f[0] + j], f[1])
            + _times(pool[g[0] + j], g[1])
        )
        highest = max(highest, z[j])
    return highest


@kernel
def _thresholds(mean: float, variance: float, highest: np.int16, edges: Array) -> int:
    """The scores above which a count exceeds 0, 1, 2 and so on, up to the `highest`. Return how many."""
    variance = max(variance, mean * (1.0 - 0.999 * min(mean, 0.5 if mean >= 1.0 else 1.0)))
    beta = 1.0 - mean / variance
    mass = math.exp(-mean if abs(beta) < 1e-6 else mean * (1.0 - beta) / beta * math.log1p(-beta))
    below, count = mass, 0
    while count < _MOST_THRESHOLDS and below < 1.0 - _LAST_TAIL and mass >= 0.0:
        score = _SCORE_OF_ROOT[np.uint64(math.sqrt(2.0 * min(below, 1.0 - below)) * _STEPS)]
        edges[count] = score if below < 0.5 else -score
        if edges[count] >= highest:
            break
        count += 1
        mass *= (mean * (1.0 - beta) + beta * (count - 1.0)) / count
        below += mass
    edges[count : count + 8] = 32767
    return count


@kernel
def _count(z: Array, edges: Array, count: int, x: Array) -> None:
    x[:] = 0
    for k in range(0, count, 8):
        a, b, c, d = edges[k], edges[k + 1], edges[k + 2], edges[k + 3]
        e, f, g, h = edges[k + 4], edges[k + 5], edges[k + 6], edges[k + 7]
        for j in range(len(z)):
            v = z[j]
            x[j] = np.int16(
                x[j] + (v > a) + (v > b) + (v > c) + (v > d) + (v > e) + (v > f) + (v > g) + (v > h)
            )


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
        value, score = np.float32(lowest), np.float32(z[j]) * np.float32(1 / _ONE)
        for k in range(len(KNOTS) - 1):
            value += slopes[k] * min(
                max(score - np.float32(KNOTS[k]), np.float32(0.0)), np.float32(KNOTS[k + 1] - KNOTS[k])
            )
        x[j] = value
