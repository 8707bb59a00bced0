"""Which series' errors move together: a factor for each kind of group, and links between pairs."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from sktime_coherent._core.hierarchy.structure import group_sums
from sktime_coherent._core.items.scaled import TINY, Scaled
from sktime_coherent._core.typing import Array

_PERIODS = 280
_MOST_COMPARED = 1024
_CLIP = 3.0


def find_dependence(scaled: Scaled, effect: Array, groups: Sequence[Array]) -> tuple[Array, Array]:
    """Loadings of each series on a factor of each of its `groups`, and last on one of its cluster.

    The first groups are the branches, and the second those within which pairs are looked for. A cluster is
    linked by strong correlations that the groups do not explain: substitutes load with opposite signs.

    Returns
    -------
    loadings : (series, groups + 1) array
    cluster : (series,) array
        A member of each series' cluster.
    """
    error, weight = (part[:, -_PERIODS:] for part in scaled.errors(effect))
    blocks = scaled.blocks_of(scaled.settings.passing_days, error.shape[1])
    scores = blocks.centred(error, weight) * np.sqrt(weight)
    length = max(float(np.median(np.minimum(scaled.count, scores.shape[1]))), 1.0)
    limit = _CLIP / np.sqrt(np.count_nonzero(scores, axis=1)[:, None] + TINY, dtype=np.float32)
    scores = _normalised(np.clip(_normalised(scores), -limit, limit))
    loadings = np.zeros((len(scores), len(groups) + 1))
    for position, group in enumerate(groups):
        others = np.bincount(group)[group] - 1
        shared = np.einsum(
            "ij,ij->i", scores, (group_sums(group, dtype=np.float32) @ scores)[group] - scores
        ).astype(float)
        for earlier, loading in zip(groups[:position], loadings.T, strict=False):
            both = np.unique(group * (earlier.max() + 1.0) + earlier, return_inverse=True)[1]
            shared -= loading * (np.bincount(both, loading)[both] - loading)
        loadings[:, position] = _loadings(shared / np.maximum(others, 1), group, others, length)

    cluster = np.arange(len(scores))
    order = np.lexsort([groups[1], groups[0]])
    for members in np.split(order, np.flatnonzero(np.diff(groups[0][order]) | np.diff(groups[1][order])) + 1):
        for rows in np.array_split(members, -(-len(members) // _MOST_COMPARED)) if len(members) > 1 else ():
            loadings[rows, -1], first = _links(scores[rows], loadings[rows, :2], scaled.settings.link)
            cluster[rows] = rows[first]
    return loadings / np.maximum(np.linalg.norm(loadings, axis=1, keepdims=True), 1), cluster


def _normalised(scores: Array) -> Array:
    return scores / (np.sqrt(np.einsum("ij,ij->i", scores, scores))[:, None] + np.float32(1e-4) * 1e-2)


def _loadings(correlation: Array, group: Array, others: Array, length: float) -> Array:
    """From each series' mean `correlation` with the `others` of its group, shrunk as far as that is noise."""
    if not others.any():
        return np.zeros(len(group))
    overall = max(np.average(correlation, weights=others), 0)
    noise = ((1 - overall**2) ** 2 + 1e-6) * (overall + 1 / np.maximum(others, 1)) / length
    of_group = np.bincount(group, correlation)[group] / (others + 1)
    of_group = np.maximum(_shrunk(of_group, overall, 2 * noise / (others + 1), others > 0), 0)
    own = _shrunk(correlation, of_group, noise, others > 0)
    return np.where(
        (others > 0) & (of_group > 0), np.clip(own / np.sqrt(of_group + 1e-4 * (1 - of_group)), -1, 1), 0
    )


def _shrunk(values: Array, centre: Array | float, noise: Array, used: Array) -> Array:
    signal = max(float(np.mean(((values - centre) ** 2 - noise)[used])), 0)
    return centre + (values - centre) * signal / (signal + noise)


def _links(scores: Array, loadings: Array, least: float) -> tuple[Array, Array]:
    """Each series' loading on its cluster's factor, and the first member of that cluster."""
    n, loadings = len(scores), loadings.astype(np.float32)
    correlation = np.hstack([scores, loadings]) @ np.hstack([scores, -loadings]).T
    np.fill_diagonal(correlation, 0)
    partner = np.abs(correlation).argmax(axis=1)
    strength, products = np.abs(correlation[np.arange(n), partner]), scores * scores[partner]
    linked = np.flatnonzero(strength**2 > least**2 * scores.shape[1] * products.var(axis=1) + 1e-2)
    if len(linked) == 0:
        return np.zeros(n), np.arange(n)
    edges = sparse.coo_array((np.ones(len(linked)), (linked, partner[linked])), (n, n))
    component = connected_components(edges, directed=False)[1]
    first = np.unique(component, return_index=True)[1][component]
    sign = np.where(correlation[np.arange(n), first] < 0, -1, 1)
    return sign * np.sqrt(strength) * (np.bincount(component)[component] > 1), first
