"""From the draws of one part's bottom series to summaries of them and of the nodes above them.

Draws are summarised a few series at a time, while they are in the cache, and then forgotten.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from sktime_coherent._core.compiled import compiled
from sktime_coherent._core.draws.paths import PathMap
from sktime_coherent._core.draws.summaries import Summary
from sktime_coherent._core.hierarchy.formula import Level
from sktime_coherent._core.hierarchy.structure import Hierarchy
from sktime_coherent._core.typing import Array


class Part(NamedTuple):
    """Some bottom series, and the nodes that they add to."""

    series: Array
    first_node: int
    """The node number of bottom series 0."""
    nodes: Array
    """The nodes above, ascending."""
    parents: Array
    """(series, levels) positions in `nodes`."""
    within: Array
    """Whether each node is finished here. The sums of the others are handed on."""

    def most_held(self) -> int:
        """About how many nodes are being summed at any time."""
        place, (first, last) = np.arange(len(self.series))[:, None], np.zeros((2, len(self.nodes)), np.int64)
        last[self.parents], first[self.parents[::-1]] = place, place[::-1]
        changes = np.bincount(first, minlength=len(place) + 1) - np.bincount(
            last[self.within] + 1, minlength=len(place) + 1
        )
        return int(changes.cumsum().max())


class Cells(NamedTuple):
    """Values of some nodes."""

    nodes: Array
    values: Array
    """(nodes, steps or other cells, values)."""


def summarise_part(
    part: Part, pieces: Iterable[tuple[Array, Array]], summary: Summary, over: PathMap | None
) -> tuple[Cells, Cells]:
    """Summaries of the part's series and of the nodes within it, and its draws of the other nodes."""
    slot_of, free, sums = np.full(len(part.nodes), -1), np.zeros(0, np.int64), np.zeros(0)
    waiting = np.bincount(part.parents.ravel(), minlength=len(part.nodes)) + ~part.within
    found: list[tuple[Array, Array]] = []
    for rows, draws in pieces:
        series, parents = part.series[rows], part.parents[rows]
        draws = draws if over is None else np.ascontiguousarray(over(series, draws))
        if sums.ndim == 1:
            sums = np.zeros((0, *draws.shape[1:]), draws.dtype)
        if parents.size:
            if len(free) < min(parents.size, int((slot_of < 0).sum())):
                more = min(max(parents.size, len(sums) // 2), len(part.nodes) - len(sums))
                free = np.append(np.arange(len(sums), len(sums) + more)[::-1], free)
                sums = np.concatenate([sums, np.empty((more, *sums.shape[1:]), sums.dtype)])
            done, n_free = _add(
                sums.reshape(len(sums), -1), draws.reshape(len(draws), -1), parents, slot_of, free, waiting
            )
            free = np.append(free[:n_free], slot_of[done])
            if len(done):
                found.append((part.nodes[done], summary.reduce(sums[slot_of[done]])))
        found.append((series + part.first_node, summary.reduce(draws).copy()))
    summaries = Cells(*map(np.concatenate, zip(*found, strict=True)))
    return summaries, Cells(part.nodes[~part.within], sums[slot_of[~part.within]])


def add_by_node(*parts: Cells) -> Cells:
    """The sums of several parts' draws."""
    nodes = np.unique(np.concatenate([part.nodes for part in parts]))
    total = np.zeros((len(nodes), *parts[0].values.shape[1:]), parts[0].values.dtype)
    for part in parts:
        for row, values in zip(np.searchsorted(nodes, part.nodes), part.values, strict=True):
            total[row] += values
    return Cells(nodes, total)


def cut_hierarchy(
    hierarchy: Hierarchy, parts: Sequence[Array], levels: Sequence[Level], handed_on: Level
) -> list[Part]:
    """`parts` of the bottom series, with their nodes at `levels`. Those `handed_on` lie within none."""
    first_node, cut = hierarchy.nodes[hierarchy.bottom].start, []
    sizes = np.zeros(hierarchy.n_nodes, np.int32)
    for level in set(levels) - {handed_on}:
        own = hierarchy.nodes[level]
        sizes[own.start : own.stop] = np.bincount(hierarchy.groups[level])
    for series in parts:
        parents = np.empty((len(series), len(levels)), np.int64)
        for column, level in zip(parents.T, levels, strict=True):
            column[:] = hierarchy.groups[level][series] + hierarchy.nodes[level].start
        nodes, local, counts = np.unique(parents, return_inverse=True, return_counts=True)
        local = local.reshape(parents.shape).astype(np.int32)
        cut.append(Part(series, first_node, nodes, local, counts == sizes[nodes]))
    return cut


@compiled()
def _add(
    sums: Array, draws: Array, parents: Array, slot_of: Array, free: Array, waiting: Array
) -> tuple[Array, int]:
    """Add each series' draws to its parents, which take `free` rows of `sums`.

    Return those that are complete.
    """
    done, n_done, n_free = np.empty(parents.size, np.int64), 0, len(free)
    for leaf in range(len(draws)):
        source = draws[leaf]
        for node in parents[leaf]:
            if slot_of[node] < 0:
                n_free -= 1
                slot_of[node] = free[n_free]
                target = sums[slot_of[node]]
                for j in range(len(source)):
                    target[j] = source[j]
            else:
                target = sums[slot_of[node]]
                for j in range(len(source)):
                    target[j] += source[j]
            waiting[node] -= 1
            if waiting[node] == 0:
                done[n_done] = node
                n_done += 1
    return done[:n_done], n_free
