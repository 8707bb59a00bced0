"""Which series learn from each other, and how all are cut into parts that keep those together."""

import numpy as np

from sktime_coherent._core.hierarchy.structure import Hierarchy
from sktime_coherent._core.items.data import Groups
from sktime_coherent._core.typing import Array

_SMALLEST_PART, _LARGEST_PART, _PARTS = 1024, 40_000, 16


def pooling_groups(hierarchy: Hierarchy) -> Groups:
    """Peers share the key with the most values, leaving out keys that name one series."""
    n, levels = len(hierarchy.codes), hierarchy.formula_levels
    sizes = {level: len(hierarchy.nodes[level]) for level in levels}
    keys = {(key,): int(column.max()) + 1 for key, column in enumerate(hierarchy.codes.T)}
    peers = hierarchy.group_by(
        max((key for key in keys if 1.5 * keys[key] <= n), key=keys.__getitem__, default=())
    )
    above = across = np.zeros(n, np.int32)
    for level in sorted((level for level in levels if 1.5 * sizes[level] <= n), key=sizes.__getitem__):
        group = hierarchy.groups[level]
        holds, lies_within = _nests(peers, group), _nests(group, peers)
        above = group if holds and not lies_within else above
        across = group if not holds and not lies_within else across
    return Groups(*(group.astype(np.int32) for group in (above, across, peers)))


def cut_into_parts(group: Array, within: Array, whole: bool = False) -> list[Array]:
    """Parts of all series, each in the order of `within` and then of `group`, whose members stay together.

    They follow from the keys alone, so that results do not depend on threads or workers.
    """
    order = np.lexsort([group, within])
    n_parts = max(min(len(order) // _SMALLEST_PART, _PARTS), -(-len(order) // _LARGEST_PART), 1)
    return [order[rows] for rows in runs(group[order], n_parts, whole)]


def runs(group: Array, count: int, whole: bool = False) -> list[slice]:
    """About `count` equal runs of series, cut where `group` changes.

    Unless `whole`, a long group is cut too.
    """
    wanted = np.arange(1, count) * len(group) // count
    borders = np.flatnonzero(np.diff(group, prepend=-1, append=-1))
    after = np.searchsorted(borders, wanted)
    cuts = borders[
        after - ((not whole) & (wanted - borders[after - 1] < borders[after] - wanted) & (after > 1))
    ]
    cuts = np.unique(
        [0, *np.where(whole | (np.abs(cuts - wanted) < len(group) / count / 2), cuts, wanted), len(group)]
    )
    return [slice(*pair) for pair in zip(cuts[:-1].tolist(), cuts[1:].tolist(), strict=True)]


def choose_sample(groups: Groups, size: int) -> Array:
    """About `size` series to learn from, ascending: some members each of peer groups chosen at random."""
    rng, peers = np.random.default_rng(0), groups.peers
    n_groups = int(peers.max()) + 1
    # The same stores for every item, so that groups across them have members too.
    store = np.unique(
        groups.across.astype(np.int64) * (groups.above.max() + 1) + groups.above, return_inverse=True
    )[1]
    order = np.lexsort(
        [rng.random(len(peers)), rng.permutation(store.max() + 1)[store], rng.permutation(n_groups)[peers]]
    )
    first = np.flatnonzero(np.diff(peers[order], prepend=-1))
    place = np.arange(len(order)) - np.repeat(first, np.diff(first, append=len(order)))
    return np.sort(order[place < max(10, -(-size // n_groups))][:size])


def _nests(fine: Array, coarse: Array) -> bool:
    parent = np.empty(fine.max() + 1, coarse.dtype)
    parent[fine] = coarse
    return bool((parent[fine] == coarse).all())
