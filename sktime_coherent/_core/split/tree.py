"""The binary tree over a branch's series, and what history says of each pair of halves."""

import functools
import math

import numpy as np

from sktime_coherent._core.compiled import compiled
from sktime_coherent._core.typing import Array

_RANK_BINS = 512


@functools.lru_cache(maxsize=256)
def halve(n_leaves: int) -> Array:
    """(n_leaves - 1, 3) start, middle and stop of each node's leaves, parents first.

    A node with s leaves is followed at once by the s - 2 nodes below it.
    """
    if n_leaves == 1:
        return np.zeros((0, 3), np.int64)
    middle = n_leaves // 2
    return np.concatenate([[[0, middle, n_leaves]], halve(middle), halve(n_leaves - middle) + middle])


@compiled()
def sum_halves(nodes: Array, leaves: Array) -> Array:
    """(nodes, 2) sums of a number per leaf over each half."""
    sums, halves = leaves.copy(), np.empty((len(nodes), 2))
    for node in range(len(nodes) - 1, -1, -1):
        start, middle = nodes[node, 0], nodes[node, 1]
        halves[node, 0], halves[node, 1] = sums[start], sums[middle]
        sums[start] += sums[middle]
    return halves


@compiled(fastmath=True)
def half_moments(nodes: Array, history: Array, weights: Array) -> tuple[Array, Array]:
    """Weighted variances (nodes, 2) of the halves' summed histories, and Spearman's rho between them.

    `history` is (leaves, periods) without NaN, and is overwritten. `weights` sum to one.
    """
    variances, rho = np.empty((len(nodes), 2)), np.zeros(len(nodes))
    ranks, bins = np.empty((2, len(weights))), np.empty(len(weights), np.uint32)
    mass = np.empty(_RANK_BINS + 1)
    for node in range(len(nodes) - 1, -1, -1):
        for half in range(2):
            series = history[nodes[node, half]]
            mean, variance = 0.0, 0.0
            for t in range(len(weights)):
                mean += weights[t] * series[t]
            for t in range(len(weights)):
                variance += weights[t] * (series[t] - mean) ** 2
            variances[node, half] = variance
            _centred_ranks(series, weights, bins, mass, ranks[half])
        a, b = history[nodes[node, 0]], history[nodes[node, 1]]
        aa, ab, bb = 0.0, 0.0, 0.0
        for t in range(len(weights)):
            aa += weights[t] * ranks[0, t] * ranks[0, t]
            ab += weights[t] * ranks[0, t] * ranks[1, t]
            bb += weights[t] * ranks[1, t] * ranks[1, t]
            a[t] += b[t]
        if min(aa, bb) > 1e-12:
            rho[node] = ab / math.sqrt(aa * bb)
    return variances, rho


@compiled(fastmath=True)
def _centred_ranks(series: Array, weights: Array, bins: Array, mass: Array, out: Array) -> None:
    """Weighted mid-ranks less one half, by counting. Counts that span up to 255 get a bin each."""
    low, high = series[0], series[0]
    for t in range(len(series)):
        low, high = min(low, series[t]), max(high, series[t])
    count = int(min(2.0 * (high - low) + 2.5, _RANK_BINS))
    scale = count * count / max(high - low, 1e-9)
    for t in range(len(series)):
        bins[t] = np.uint32(math.sqrt((series[t] - low) * scale) + 1e-6)
    mass[: count + 1] = 0.0
    for t in range(len(series)):
        mass[bins[t]] += weights[t]
    below = -0.5
    for position in range(count + 1):
        mass[position], below = below + 0.5 * mass[position], below + mass[position]
    for t in range(len(series)):
        out[t] = mass[bins[t]]
