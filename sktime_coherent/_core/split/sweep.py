"""Steps 4 and 5 for some branches and steps: split their draws, and sum them to the nodes in between.

Draws are handed on a few series at a time, while they are in the cache, and then forgotten.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from sktime_coherent._core.compiled import compiled
from sktime_coherent._core.split.kernel import MEANS, PULL, VARIANCES, split_nodes, workspace
from sktime_coherent._core.split.tree import halve
from sktime_coherent._core.typing import Array

_TWIG_VALUES = 1 << 19
_TWO_ROWS = np.array([[0, 1]])

Emit = Callable[[Array, Array, Array], None]
"""Takes nodes, positions among the steps, and their (nodes, steps, samples) draws, which it may spoil."""


class BranchLaw(Protocol):
    """How the series of one branch share its total."""

    @property
    def order(self) -> Array:
        """The branch's series in the order of the tree's leaves."""

    def at(self, step: int) -> Array:
        """(nodes, columns) laws at a step ahead, as `split_nodes` takes them."""


class Branch(NamedTuple):
    """A series of the lowest upper level, and the bottom series that it is split into."""

    leaves: Array
    """Node numbers of the bottom series."""
    parents: Array
    """(leaves, levels) node numbers of the aggregates that cut across or lie within branches."""
    keys: Array
    """(leaves, 2) random keys: each leaf's own, and the one it shares with its like in other branches."""
    totals: Array
    """(steps, samples) integer draws."""


def sweep(
    branches: Sequence[Branch],
    branch_laws: Sequence[BranchLaw],
    positions: Array,
    stage: int,
    draw_keys: Array,
    emit: Emit,
) -> None:
    """Emit the draws of all leaves and parents of `branches`, at some `positions` among the steps.

    A parent is emitted after its last branch here, and its memory is then used again. `draw_keys` is
    (2, steps, samples).
    """
    parents, slots, finished, n_slots = assign_slots(branches)
    n_samples, scratch = draw_keys.shape[-1], workspace()
    sums = np.zeros((n_slots, len(positions), n_samples), branches[0].totals.dtype)
    chunk = max(1, _TWIG_VALUES // (len(positions) * n_samples))
    for branch, law, slot, done in zip(branches, branch_laws, slots, finished, strict=True):
        totals, laws = branch.totals[positions], law.at(stage)
        scales = _scales(laws, totals)
        for scale in np.unique(scales):
            steps = np.flatnonzero(scales == scale)
            keys = np.ascontiguousarray(draw_keys[:, positions[steps]]).reshape(2, -1)
            for leaves, flat in split(
                totals[steps].ravel(), _rescaled(laws, scale), branch.keys[law.order], keys, scratch
            ):
                draws = flat.reshape(len(flat), len(steps), n_samples)
                _add(sums, slot[law.order[leaves]], steps, draws)
                emit(branch.leaves[law.order[leaves]], positions[steps], draws)
        for start in range(0, len(done), chunk):
            nodes, rows = done[start : start + chunk].T
            emit(parents[nodes], positions, _take_and_clear(sums, np.ascontiguousarray(rows)))


def split(
    totals: Array, laws: Array, leaf_keys: Array, draw_keys: Array, scratch: tuple[Array, ...]
) -> Iterator[tuple[slice, Array]]:
    """Split a branch's draws `totals`, yielding ranges of leaves with their (leaves, draws) draws.

    `laws` has a row for each node of `halve`, as `split_nodes` takes it. What is yielded is valid until
    the next is asked for.
    """
    nodes = halve(len(leaf_keys))
    # With its size in the key, a node never shares its random numbers with a node below it.
    node_keys = leaf_keys[nodes[:, 1]] + ((nodes[:, 2:] - nodes[:, :1]) * 0x9E3779B9).astype(np.uint32)
    twig = np.empty((min(len(leaf_keys), max(1, _TWIG_VALUES // len(totals))), len(totals)), totals.dtype)
    pending = [(0, 0, len(leaf_keys), totals)]
    while pending:
        node, start, stop, draws = pending.pop()
        if stop - start <= len(twig):
            twig[0], below = draws, slice(node, node + stop - start - 1)
            split_nodes(twig, nodes[below, :2] - start, laws[below], node_keys[below], draw_keys, *scratch)
            yield slice(start, stop), twig[: stop - start]
        else:
            halves, middle = np.empty((2, len(totals)), totals.dtype), int(nodes[node, 1])
            halves[0], here = draws, slice(node, node + 1)
            split_nodes(halves, _TWO_ROWS, laws[here], node_keys[here], draw_keys, *scratch)
            pending += [
                (node + middle - start, middle, stop, halves[1]),
                (node + 1, start, middle, halves[0]),
            ]


def assign_slots(branches: Sequence[Branch]) -> tuple[Array, list[Array], list[Array], int]:
    """Plan where parents are summed, using few rows.

    Returns the distinct parents; for each branch the row of each of its parents, and the pairs of position
    among the parents and row that it finishes; and the number of rows.
    """
    parents = np.unique(np.concatenate([branch.parents.ravel() for branch in branches]))
    local = [np.searchsorted(parents, branch.parents) for branch in branches]
    last = np.empty(len(parents), np.int64)
    for number, nodes in enumerate(local):
        last[nodes] = number
    slot_of, free, n_slots = np.full(len(parents), -1), np.zeros(0, np.int64), 0
    slots, finished = [], []
    for number, nodes in enumerate(local):
        touched = np.unique(nodes)
        new, done = touched[slot_of[touched] < 0], touched[last[touched] == number]
        lacking = max(0, len(new) - len(free))
        free, n_slots = np.append(free, np.arange(n_slots, n_slots + lacking)), n_slots + lacking
        slot_of[new] = free[: len(new)]
        free = np.append(free[len(new) :], slot_of[done])
        slots.append(slot_of[nodes])
        finished.append(np.column_stack([done, slot_of[done]]))
    return parents, slots, finished, n_slots


def _scales(laws: Array, totals: Array) -> Array:
    """For each step, the factor that brings the history to the forecast: 1 where they are close.

    A forecast far from the history says that the level has changed, not that one series had a freak day.
    Factors are rounded to quarter octaves, so that steps can share their tables.
    """
    if len(laws) == 0:
        return np.ones(len(totals))
    usual, forecast = laws[0, MEANS].sum(), totals.mean(axis=1)
    spread = np.sqrt(np.maximum(laws[0, VARIANCES], laws[0, MEANS])).sum() / laws[0, PULL]
    octaves = np.rint(4 * np.log2(np.maximum(forecast, 1e-3) / usual)) / 4
    return np.where(np.abs(forecast - usual) > 1.5 * spread, 2**octaves, 1.0)


def _rescaled(laws: Array, scale: float) -> Array:
    """Multiply each marginal's rate by `scale`: the variance beyond the Poisson's goes with its square."""
    scaled = laws.copy()
    scaled[:, MEANS] *= scale
    scaled[:, VARIANCES] = scaled[:, MEANS] + scale**2 * np.maximum(laws[:, VARIANCES] - laws[:, MEANS], 0)
    return scaled


@compiled()
def _add(sums: Array, slots: Array, steps: Array, draws: Array) -> None:
    for leaf in range(len(draws)):
        for slot in slots[leaf]:
            for step in range(len(steps)):
                target, source = sums[slot, steps[step]], draws[leaf, step]
                for sample in range(len(source)):
                    target[sample] += source[sample]


def _take_and_clear(sums: Array, rows: Array) -> Array:
    taken = sums[rows]
    sums[rows] = 0
    return taken
