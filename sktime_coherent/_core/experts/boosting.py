"""Gradient boosting of one model for all blocks, on top of a linear one.

The trees are oblivious: all nodes at one depth share a split. So a fitted model is three small arrays,
which any later release can read, and fitting starts no threads.
"""

import numpy as np

from sktime_coherent._core.compiled import compiled
from sktime_coherent._core.experts.features import Features, draw_rows
from sktime_coherent._core.experts.settings import BoostingSettings
from sktime_coherent._core.typing import Array


def fit_boosting(
    features: Features, target: Array, weights: Array, settings: BoostingSettings
) -> dict[str, Array]:
    """Fit a ridge regression, then trees to its errors under Huber's loss. Shapes are as in `fit_arx`."""
    design, change = features.by_block(), (target - features.own[0]).ravel()
    weight = np.repeat(weights, target.shape[1])
    weighted = design * weight
    gram = weighted @ design.T + target.shape[1] * np.eye(len(design))
    slopes = np.linalg.solve(gram, weighted @ change)
    inputs = tree_inputs(design, slopes, features)
    rng = np.random.default_rng(0)
    sample = np.sort(inputs[:, draw_rows(weights, target.shape[1], (2048,), rng)], axis=1)
    # Rounded and nudged, so that a change of unit moves no value across an edge.
    edges = sample[:, 2048 // settings.bins :: 2048 // settings.bins].round(6) + 0.5e-6
    # A history of few cycles holds few independent errors, however many blocks it has.
    n_trees = min(settings.trees, len(weights))
    rows = draw_rows(
        weights, target.shape[1], (n_trees, min(settings.rows_per_tree, len(weight) // 2 + 1)), rng
    )
    tried = rng.random((n_trees, settings.depth, len(inputs))).argsort()[..., : settings.features_per_split]
    left = change - slopes @ design
    limit = np.average(np.abs(left), weights=weight) / 2
    split, cut, leaves = _grow(
        _binned(inputs, edges),
        edges.shape[1] + 1,
        left,
        limit,
        rows,
        tried,
        settings.rate,
        settings.leaf_penalty,
    )
    return {"slopes": slopes, "split": split, "threshold": edges[split, cut], "leaves": leaves}


def predict_boosting(model: dict[str, Array], features: Features, settings: BoostingSettings) -> Array:
    """(origins, blocks) forecasts."""
    design = features.by_block()
    inputs = tree_inputs(design, model["slopes"], features)
    change = model["slopes"] @ design + _sum_trees(
        inputs, model["split"], model["threshold"], model["leaves"]
    )
    return features.own[0] + change.reshape(features.own.shape[1:])


def tree_inputs(design: Array, slopes: Array, features: Features) -> Array:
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
def _grow(
    bins: Array,
    n_bins: int,
    left: Array,
    limit: float,
    rows: Array,
    tried: Array,
    rate: float,
    penalty: float,
) -> tuple[Array, Array, Array]:
    """Each tree's features, last bins of the lower sides, and leaves. Uses up `left`, the errors."""
    split, cut = np.zeros(tried.shape[:2], np.int64), np.zeros(tried.shape[:2], np.int64)
    leaves = np.zeros((len(rows), 2 ** split.shape[1]))
    for tree in range(len(rows)):
        chosen = rows[tree]
        gradient = np.minimum(np.maximum(left[chosen], -limit), limit)
        leaf = np.zeros(bins.shape[1], np.uint8)
        for depth in range(split.shape[1]):
            best, chosen_leaf = -1.0, leaf[chosen]
            for feature in tried[tree, depth]:
                gain, position = _best_cut(
                    bins[feature], chosen, chosen_leaf, gradient, n_bins, 2**depth, penalty
                )
                if gain > best * (1 + 1e-9):
                    best, split[tree, depth], cut[tree, depth] = gain, feature, position
            column, last = bins[split[tree, depth]], np.uint8(cut[tree, depth])
            for row in range(len(leaf)):
                leaf[row] = 2 * leaf[row] + (column[row] > last)
        counts = np.full(leaves.shape[1], penalty)
        for i in range(len(chosen)):
            leaves[tree, leaf[chosen[i]]] += gradient[i]
            counts[leaf[chosen[i]]] += 1
        leaves[tree] *= 2 * rate / counts  # about half of the errors are within the limit
        for row in range(len(leaf)):
            left[row] -= leaves[tree, leaf[row]]
    return split, cut, leaves


@compiled()
def _best_cut(
    column: Array, chosen: Array, leaf: Array, gradient: Array, n_bins: int, n_leaves: int, penalty: float
) -> tuple[float, int]:
    sums, counts = np.zeros((n_bins, n_leaves)), np.zeros((n_bins, n_leaves))
    for i in range(len(chosen)):
        sums[column[chosen[i]], leaf[i]] += gradient[i]
        counts[column[chosen[i]], leaf[i]] += 1
    for position in range(1, n_bins):
        for node in range(n_leaves):
            sums[position, node] += sums[position - 1, node]
            counts[position, node] += counts[position - 1, node]
    best, best_position = -1.0, 0
    for position in range(n_bins - 1):
        gain = 0.0
        for node in range(n_leaves):
            low, n_low = sums[position, node], counts[position, node]
            high, n_high = sums[-1, node] - low, counts[-1, node] - n_low
            gain += low**2 / (n_low + penalty) + high**2 / (n_high + penalty)
        if gain > best * (1 + 1e-9):
            best, best_position = gain, position
    return best, best_position


@compiled()
def _sum_trees(inputs: Array, split: Array, threshold: Array, leaves: Array) -> Array:
    total = np.zeros(inputs.shape[1])
    for tree in range(len(split)):
        for row in range(len(total)):
            leaf = 0
            for depth in range(split.shape[1]):
                leaf = 2 * leaf + (inputs[split[tree, depth], row] > threshold[tree, depth])
            total[row] += leaves[tree, leaf]
    return total
