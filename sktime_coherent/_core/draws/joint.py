"""Joint draws of a series' periods, from a few quantiles of each and a level that they share."""

import math

import numpy as np

from sktime_coherent._core.compiled import compiled
from sktime_coherent._core.typing import Array

LOGITS = np.r_[-13, -9, -7, -5.5, -4.5, -3.5:4.6:0.5, 5.25, 6, 7, 8.5, 13]
"""Of the levels at which quantiles are taken. Between them, a quantile is close to linear in the logit."""
_BUCKETS, _REACH = 1024, 4.0
_BYTES_SD = math.sqrt(4 * (256**2 - 1) / 12)

kernel = compiled(fastmath={"contract", "arcp", "nsz"})
u64 = np.uint64


def joint_draws(
    quantiles: Array,
    logits: Array,
    unit: Array,
    shared: Array,
    walk: Array,
    steps: Array,
    seeds: Array,
    n: int,
) -> Array:
    """(series, steps, n) draws, of which each period's are its quantiles at evenly spaced levels.

    They are ordered by a Gaussian copula: a random walk for the level, plus each period's own noise.

    Parameters
    ----------
    quantiles, logits : (series, steps, k) arrays
        Ascending quantiles, and the logits of their levels. Below the first there is no demand.
    unit : (series,) array
        Draws are its multiples, unless it is 0.
    shared, walk : (series, last step) arrays
        At every step from 1: the level's share of the variance, and the level's variance in any unit.
    steps : (steps,) array
    seeds : (series, any) uint64 array
        The draws at a step follow from a series' row, whatever other steps there are.
    n : int
    """
    levels, draws = (np.arange(n) + 0.5) / n, np.empty((*quantiles.shape[:2], n))
    variance = np.maximum.accumulate(walk, axis=1) + 1e-12
    weights = np.sqrt([np.diff(variance, axis=1, prepend=0), shared / variance, 1 - shared])
    plain = (np.require(part, "f8", ["C", "W"]) for part in (quantiles, logits, unit))
    _draw(
        *plain,
        weights.astype(np.float32),
        steps.astype(np.int64),
        np.array(seeds),
        np.log(levels / (1 - levels)),
        draws,
    )
    return draws


def local_level(quantiles: Array) -> tuple[Array, Array]:
    """`shared` and `walk`, for (series, steps, k) `quantiles` at the `LOGITS` from step 1 on.

    They are those of simple exponential smoothing whose variance grows as fast: by the square of its
    smoothing constant, times the first step's variance, with each step.
    """
    variance = np.diff(quantiles[..., np.searchsorted(LOGITS, [-1.5, 1.5])])[..., 0] ** 2
    ahead = np.arange(variance.shape[1])
    centred = ahead - ahead.mean()
    growth = variance @ centred / max(centred @ centred, 1e-12)
    squared = (growth / np.maximum(variance.mean(axis=1) - growth * ahead.mean(), 1e-300)).clip(0, 1)[:, None]
    walk = np.sqrt(squared) + ahead * squared
    return np.minimum(walk / (1 + ahead * squared), 1), walk


@kernel
def _draw(
    quantiles: Array,
    logits: Array,
    unit: Array,
    weights: Array,
    steps: Array,
    seeds: Array,
    wanted: Array,
    draws: Array,
) -> None:
    n = len(wanted)
    level, ascending = np.empty(n, np.float32), np.empty(n)
    bucket, ranks = np.empty(n, np.uint32), np.empty(_BUCKETS + 1, np.uint32)
    for series in range(len(draws)):
        level[:], column, key = 0, 0, u64(1)
        for seed in seeds[series]:
            key = _mix(key + seed)
        for step in range(steps[-1]):
            _advance(level, bucket, weights[:, series, step], _mix(key + u64(step)))
            if step + 1 == steps[column]:
                _interpolate(
                    quantiles[series, column], logits[series, column], unit[series], wanted, ascending
                )
                _arrange(ascending, bucket, ranks, draws[series, column])
                column += 1


@compiled(inline="always")
def _mix(key: np.uint64) -> np.uint64:
    """SplitMix64."""
    key *= u64(0x9E3779B97F4A7C15)
    key = (key ^ (key >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> u64(27))) * u64(0x94D049BB133111EB)
    return key ^ (key >> u64(31))


@kernel
def _advance(level: Array, bucket: Array, weights: Array, key: np.uint64) -> None:
    """Let the level take a step, and put each sample's score in a `bucket`. Only their order matters, so the
    sum of four random bytes is normal enough."""
    f32, per_unit, centre = np.float32, _BUCKETS / (2 * _REACH), np.float32(510)
    move, of_level = f32(weights[0] / _BYTES_SD), f32(weights[1] * per_unit)
    of_noise = f32(weights[2] * per_unit / _BYTES_SD)
    for i in range(len(level)):
        bits = _mix(key + u64(i))
        bits = (bits & u64(0x00FF00FF00FF00FF)) + ((bits >> u64(8)) & u64(0x00FF00FF00FF00FF))
        bits += bits >> u64(16)
        level[i] += move * (f32(np.int32(bits & u64(0xFFFF))) - centre)
        score = of_level * level[i] + of_noise * (f32(np.int32((bits >> u64(32)) & u64(0xFFFF))) - centre)
        bucket[i] = np.int32(min(max(score + f32(_BUCKETS / 2), f32(0)), f32(_BUCKETS - 1)))


@kernel
def _interpolate(quantiles: Array, logits: Array, unit: float, wanted: Array, values: Array) -> None:
    """The quantiles at the ascending logits `wanted`."""
    start, n = 0, len(wanted)
    for node in range(len(logits)):
        stop = (
            n if node == len(logits) - 1 else min(max(int(n / (1 + math.exp(-logits[node])) + 0.5), start), n)
        )
        part, at = values[start:stop], wanted[start:stop]
        if node == 0:
            part[:] = 0
        else:
            low, origin = quantiles[node - 1], logits[node - 1]
            slope = (quantiles[node] - low) / max(logits[node] - origin, 1e-12)
            for i in range(len(part)):
                part[i] = max(low + slope * (at[i] - origin), 0.0)
        start = stop
    _round(values, unit)


@compiled(fastmath=False)  # else it takes the caller's, and multiplies for a division
def _round(values: Array, unit: float) -> None:
    parts = 1 / unit
    if unit >= 1:
        for i in range(len(values)):
            values[i] = np.rint(values[i] * parts) * unit
    elif unit > 0:
        for i in range(len(values)):
            values[i] = np.rint(values[i] * parts) / parts  # 3 * 0.1 is not 0.3


@kernel
def _arrange(ascending: Array, bucket: Array, ranks: Array, draws: Array) -> None:
    """Hand out the `ascending` values in the order of the buckets: a counting sort."""
    ranks[:] = 0
    for i in range(len(bucket)):
        ranks[bucket[i]] += 1
    below = np.uint32(0)
    for i in range(len(ranks)):
        ranks[i], below = below, np.uint32(below + ranks[i])
    for i in range(len(bucket)):
        rank = ranks[bucket[i]]
        draws[i], ranks[bucket[i]] = ascending[rank], rank + 1
