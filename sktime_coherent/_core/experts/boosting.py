"""Gradient boosting of one model for all blocks, on top of a linear one.

The trees are oblivious: all nodes at one depth share a split. So a fitted model is three small arrays,
which any later release can read, and fitting starts no threads.
"""

import numpy as np

from sktime_coherent._core.compiled import compiled
from sktime_coherent._core.experts.features import Features, draw_rows
from sktime_coherent._core.typing import Array

_TREES, _DEPTH, _RATE, _BINS = 200, 6, 0.08, 32
_ROWS_PER_TREE, _FEATURES_PER_SPLIT = 5000, 12
_LEAF_PENALTY = 20.0


def fit_boosting(features: Features, target: Array, weights: Array) -> dict[str, Array]:
    """Fit a ridge regression, then trees to its errors under Huber's loss. Shapes are as in `fit_arx`."""
    design, change = features.by_block(), (target - features.own[0]).ravel()
    weight = np.repeat(weights, target.shape[1])
    weighted = design * weight
    gram = weighted @ design.T + target.shape[1] * np.eye(len(design))
    slopes = np.linalg.solve(gram, weighted @ change)
    inputs = _inputs(design, slopes, features)
    rng = np.random.default_rng(0)
    sample = np.sort(inputs[:, draw_rows(weights, target.shape[1], (2048,), rng)], axis=1)
    # Rounded and nudged, so that a change of unit moves no value across an edge.
    edges = sample[:, 2048 // _BINS :: 2048 // _BINS].round(6) + 0.5e-6
    # A history of few cycles holds few independent errors, however many blocks it has.
    n_trees = min(_TREES, len(weights))
    rows = draw_rows(weights, target.shape[1], (n_trees, min(_ROWS_PER_TREE, len(weight) // 2 + 1)), rng)
    tried = rng.random((n_trees, _DEPTH, len(inputs))).argsort()[..., :_FEATURES_PER_SPLIT]
    left = change - slopes @ design
    split, cut, leaves = _grow(
        _binned(inputs, edges), left, np.average(np.abs(left), weights=weight) / 2, rows, tried
    )
    return {"slopes": slopes, "split": split, "threshold": edges[split, cut], "leaves": leaves}


def predict_boosting(model: dict[str, Array], features: Features) -> Array:
    """(origins, blocks) forecasts."""
    design = features.by_block()
    inputs = _inputs(design, model["slopes"], features)
    change = model["slopes"] @ design + _sum_trees(
        inputs, model["split"], model["threshold"], model["leaves"]
    )
    return features.own[0] + change.reshape(features.own.shape[1:])


def _inputs(design: Array, slopes: Array, features: Features) -> Array:
    """The design, and what trees find hard to build: the linear forecast and differences of lags."""
    change = slopes @ design
    place = np.tile(features.place, features.own.shape[1])
    return np.vstack([design[:-1], change, design[0] + change, design[0] - design[1:7], place, place[:1]])


@compiled()
def _binned(inputs: Array, edges: Array) -> Array:
    bins = np.zeros(inputs.shape, np.uint8)
    for feature in range(len(inputs)):
        values, counts = inputs[feature], bins[feature]
        for edge in edges[feature]:
            for row in range(len(values)):
                counts[row] += values[row] > edge
    return bins


@compiled()
def _grow(bins: Array, left: Array, limit: float, rows: Array, tried: Array) -> tuple[Array, Array, Array]:
    """Each tree's features, last bins of the lower sides, and leaves. Uses up `left`, the errors."""
    split, cut = np.zeros((len(rows), _DEPTH), np.int64), np.zeros((len(rows), _DEPTH), np.int64)
    leaves = np.zeros((len(rows), 2**_DEPTH))
    for tree in range(len(rows)):
        chosen = rows[tree]
        gradient = np.minimum(np.maximum(left[chosen], -limit), limit)
        leaf = np.zeros(bins.shape[1], np.uint8)
        for depth in range(_DEPTH):
            best, chosen_leaf = -1.0, leaf[chosen]
            for feature in tried[tree, depth]:
                gain, position = _best_cut(bins[feature], chosen, chosen_leaf, gradient, 2**depth)
                if gain > best * (1 + 1e-9):
                    best, split[tree, depth], cut[tree, depth] = gain, feature, position
            column, last = bins[split[tree, depth]], np.uint8(cut[tree, depth])
            for row in range(len(leaf)):
                leaf[row] = 2 * leaf[row] + (column[row] > last)
        counts = np.full(2**_DEPTH, _LEAF_PENALTY)
        for i in range(len(chosen)):
            leaves[tree, leaf[chosen[i]]] += gradient[i]
            counts[leaf[chosen[i]]] += 1
        leaves[tree] *= 2 * _RATE / counts  # about half of the errors are within the limit
        for row in range(len(leaf)):
            left[row] -= leaves[tree, leaf[row]]
    return split, cut, leaves


@compiled()
def _best_cut(column: Array, chosen: Array, leaf: Array, gradient: Array, n_leaves: int) -> tuple[float, int]:
    sums, counts = np.zeros((_BINS, n_leaves)), np.zeros((_BINS, n_leaves))
    for i in range(len(chosen)):
        sums[column[chosen[i]], leaf[i]] += gradient[i]
        counts[column[chosen[i]], leaf[i]] += 1
    for position in range(1, _BINS):
        for node in range(n_leaves):
            sums[position, node] += sums[position - 1, node]
            counts[position, node] += counts[position - 1, node]
    best, best_position = -1.0, 0
    for position in range(_BINS - 1):
        gain = 0.0
        for node in range(n_leaves):
            low, n_low = sums[position, node], counts[position, node]
            high, n_high = sums[-1, node] - low, counts[-1, node] - n_low
            gain += low**2 / (n_low + _LEAF_PENALTY) + high**2 / (n_high + _LEAF_PENALTY)
        if gain > best * (1 + 1e-9):
            best, best_position = gain, position
    return best, best_position


@compiled()
def _sum_trees(inputs: Array, split: Array, threshold: Array, leaves: Array) -> Array:
    total = np.zeros(inputs.shape[1])
    for tree in range(len(split)):
        for row in range(len(total)):
            leaf = 0
            for depth in range(_DEPTH):
                leaf = 2 * leaf + (inputs[split[tree, depth], row] > threshold[tree, depth])
            total[row] += leaves[tree, leaf]
    return total
