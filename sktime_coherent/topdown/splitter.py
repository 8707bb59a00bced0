"""From draws of the branches to a summary of the draws of every node, on all cores."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from sktime_coherent._parallel import run_tasks
from sktime_coherent._summaries import Summary
from sktime_coherent._typing import Array
from sktime_coherent.hierarchy.formula import Level
from sktime_coherent.hierarchy.structure import Hierarchy
from sktime_coherent.topdown.shares import BranchLaw
from sktime_coherent.topdown.sweep import Branch, assign_slots, sweep

_SUM_VALUES = 1 << 26
"""Partial sums that one task may hold."""
_BLOCK_DRAWS = 1 << 15
_TASK_DRAWS = 1 << 22


class Splitter:
    """Splits the series of one `level` of a hierarchy into its bottom series, and sums those up again.

    Parameters
    ----------
    hierarchy : Hierarchy
    level : Level
        The level of the branches.
    wanted : array
        The nodes to return, in order.
    seed : int
    """

    def __init__(self, hierarchy: Hierarchy, level: Level, wanted: Array, seed: int) -> None:
        self.hierarchy, self.level, self.seed = hierarchy, level, seed
        self.row_of = np.full(hierarchy.n_nodes, -1)
        self.row_of[wanted] = np.arange(len(wanted))
        self.n_rows = len(wanted)
        needed = [
            other
            for other, nodes in hierarchy.nodes.items()
            if other != hierarchy.bottom and (self.row_of[nodes.start : nodes.stop] >= 0).any()
        ]
        self.above = [other for other in needed if hierarchy.refines(level, other)]
        across = [hierarchy.groups[o] + hierarchy.nodes[o].start for o in needed if o not in self.above]
        branch_of = hierarchy.groups[level]
        self.parents = np.array(across, np.int64).reshape(len(across), len(branch_of)).T
        self.members = np.split(np.argsort(branch_of, kind="stable"), np.cumsum(np.bincount(branch_of))[:-1])
        self.like = hierarchy.group_by(hierarchy.like_level(level))

    def summarise(
        self,
        totals: Array,
        steps: Array,
        laws: Sequence[BranchLaw],
        stages: Array,
        summary: Summary,
        workers: int,
    ) -> Array:
        """(wanted nodes, steps, summary.width) from the (branches, steps, samples) integer draws `totals`.

        Each step is split by the laws of the step that `stages` gives for it.
        """
        result = np.empty((self.n_rows, len(steps), summary.width))

        def emit(nodes: Array, positions: Array, draws: Array) -> None:
            rows = self.row_of[nodes]
            if rows.min() < 0:
                rows, draws = rows[rows >= 0], draws[rows >= 0]
            result[rows[:, None], positions] = summary.reduce(draws)

        for nodes, draws in self.sum_above(totals):
            emit(nodes, np.arange(len(steps)), draws)
        keys, draw_keys = self.leaf_keys(), self.draw_keys(steps, totals.shape[-1])
        branches = [self.branch(number, keys, law, totals[number]) for number, law in enumerate(laws)]
        tasks = [
            (group, positions)
            for group in self._groups(branches)
            for positions in blocks(
                stages, totals.shape[-1], assign_slots(group)[3], self._pieces(group, workers)
            )
        ]
        tasks.sort(key=lambda task: -len(task[1]) * sum(len(branch.leaves) for branch in task[0]))
        run_tasks(lambda task: sweep(*task, stages[task[1][0]], draw_keys, emit), tasks, workers, "Splitting")
        return result

    def sum_above(self, totals: Array) -> list[tuple[Array, Array]]:
        """The nodes and draws of each wanted level that is a sum of whole branches."""
        flat = totals.reshape(len(totals), -1)
        return [
            (
                np.array(self.hierarchy.nodes[level]),
                (self.hierarchy.summing_matrix([level], of=self.level) @ flat).reshape(-1, *totals.shape[1:]),
            )
            for level in self.above
        ]

    def branch(self, number: int, keys: Array, law: BranchLaw, totals: Array) -> Branch:
        """All that `sweep` needs of one branch."""
        members = self.members[number]
        leaves = members + self.hierarchy.nodes[self.hierarchy.bottom].start
        return Branch(leaves, self.parents[members], keys[members], law, totals)

    def leaf_keys(self) -> Array:
        """(bottom series, 2) random keys."""
        own, common = np.random.default_rng([self.seed, 1]).integers(
            2**32, size=(2, len(self.like)), dtype="u4"
        )
        return np.column_stack([own, common[self.like]])

    def draw_keys(self, steps: Array, n_samples: int) -> Array:
        """(2, steps, samples) random keys of each draw, and of its path."""
        keys = np.random.default_rng([self.seed, 2]).integers(
            2**32, size=(steps[-1] + 1, n_samples), dtype="u4"
        )
        return np.stack([keys[steps], keys[np.zeros_like(steps)]])

    def components(self) -> Array:
        """Numbers the branches so that those with a common parent have the same number."""
        n_branches = len(self.members)
        branch = np.repeat(self.hierarchy.groups[self.level], self.parents.shape[1])
        size = n_branches + self.hierarchy.n_nodes
        links = sparse.coo_array(
            (np.ones(len(branch)), (branch, n_branches + self.parents.ravel())), (size, size)
        )
        return connected_components(links, directed=False)[1][:n_branches]

    def _groups(self, branches: Sequence[Branch]) -> list[list[Branch]]:
        """Whole components, joined until they are worth a task."""
        component, groups, size = self.components(), [], _TASK_DRAWS
        previous = -1
        for number in np.argsort(component, kind="stable"):
            if size >= _TASK_DRAWS and component[number] != previous:
                groups.append(list[Branch]())
                size = 0
            groups[-1].append(branches[number])
            size += len(branches[number].leaves) * branches[number].totals.size
            previous = component[number]
        return groups

    def _pieces(self, group: Sequence[Branch], workers: int) -> int:
        """Into how many tasks a group must be cut to keep all workers busy."""
        leaves = sum(len(branch.leaves) for branch in group)
        worthwhile = leaves * group[0].totals.size // _TASK_DRAWS
        return max(1, min(worthwhile, int(np.ceil(2 * (workers - 1) * leaves / len(self.like)))))


def as_counts(draws: Array, unit: float) -> Array:
    """`draws` as non-negative multiples of `unit`, in the narrowest integers that hold their sum."""
    totals = np.rint(np.maximum(draws, 0) / unit)
    return totals.astype(np.int32 if totals.sum(axis=0).max() < 2**31 else np.int64)


def blocks(stages: Array, n_samples: int, n_slots: int, pieces: int = 1) -> list[Array]:
    """Cut the steps of each stage into blocks that fit in memory, about `pieces` or more in all."""
    longest = min(_BLOCK_DRAWS, _SUM_VALUES // max(n_slots, 1)) // n_samples
    longest = max(1, min(longest, -(-len(stages) // pieces)))
    by_stage = [np.flatnonzero(stages == stage) for stage in np.unique(stages)]
    return [block for steps in by_stage for block in np.array_split(steps, -(-len(steps) // longest))]
