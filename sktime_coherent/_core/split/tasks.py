"""From draws of the branches to a summary of the draws of every node, on all cores."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from sktime_coherent._core.draws.summaries import Summary
from sktime_coherent._core.hierarchy.formula import Level
from sktime_coherent._core.hierarchy.structure import Hierarchy
from sktime_coherent._core.parallel import run_tasks
from sktime_coherent._core.split.laws import BranchLaw
from sktime_coherent._core.split.sweep import Branch, assign_slots, sweep
from sktime_coherent._core.typing import Array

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
        n_samples = totals.shape[-1]
        branches, draw_keys = self.branches(totals), self.draw_keys(steps, n_samples)
        tasks = []
        for group in self.groups(totals[0].size):
            chosen = [branches[number] for number in group]
            leaves = sum(len(branch.leaves) for branch in chosen)
            pieces = min(
                leaves * totals[0].size // _TASK_DRAWS, -(-2 * (workers - 1) * leaves // len(self.like))
            )
            for positions in blocks(stages, n_samples, assign_slots(chosen)[3], pieces):
                arguments = chosen, [laws[number] for number in group], positions, stages[positions[0]]
                tasks.append((leaves * len(positions), arguments))
        tasks.sort(key=lambda task: -task[0])
        run_tasks(lambda task: sweep(*task[1], draw_keys, emit), tasks, workers, "Splitting")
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

    def branches(self, totals: Array) -> list[Branch]:
        """All that `sweep` needs of each branch but its law."""
        rng = np.random.default_rng([self.seed, 1])
        own, common = rng.integers(2**32, size=(2, len(self.like)), dtype="u4")
        keys, first = (
            np.column_stack([own, common[self.like]]),
            self.hierarchy.nodes[self.hierarchy.bottom].start,
        )
        return [
            Branch(members + first, self.parents[members], keys[members], draws)
            for members, draws in zip(self.members, totals, strict=True)
        ]

    def draw_keys(self, steps: Array, n_samples: int) -> Array:
        """(2, steps, samples) random keys of each draw, and of its path."""
        keys = np.random.default_rng([self.seed, 2]).integers(
            2**32, size=(steps[-1] + 1, n_samples), dtype="u4"
        )
        return np.stack([keys[steps], keys[np.zeros_like(steps)]])

    def groups(self, draws_per_series: int, most_series: float = np.inf) -> list[list[int]]:
        """Branches to sweep together: those with a common parent, and enough to be worth a task.

        A parent is left to several groups only to keep them to about `most_series`.
        """
        n_branches = len(self.members)
        branch = np.repeat(self.hierarchy.groups[self.level], self.parents.shape[1])
        size = n_branches + self.hierarchy.n_nodes
        links = sparse.coo_array(
            (np.ones(len(branch)), (branch, n_branches + self.parents.ravel())), (size, size)
        )
        component = connected_components(links, directed=False)[1][:n_branches]
        groups: list[list[int]] = []
        series, previous = np.inf, -1
        for number in np.argsort(component, kind="stable"):
            if series >= most_series or (
                series * draws_per_series >= _TASK_DRAWS and component[number] != previous
            ):
                groups.append([])
                series = 0
            groups[-1].append(int(number))
            series, previous = series + len(self.members[number]), component[number]
        return groups


def as_counts(draws: Array, unit: float) -> Array:
    """`draws` as non-negative multiples of `unit`, in the narrowest integers that hold their sum."""
    totals = np.rint(np.maximum(draws, 0) / unit)
    return totals.astype(np.int32 if totals.sum(axis=0).max() < 2**31 else np.int64)


def blocks(stages: Array, n_samples: int, n_slots: int, pieces: int = 1) -> list[Array]:
    """Cut the steps of each stage into blocks that fit in memory, about `pieces` or more in all."""
    longest = min(_BLOCK_DRAWS, _SUM_VALUES // max(n_slots, 1)) // n_samples
    longest = max(1, min(longest, -(-len(stages) // max(pieces, 1))))
    by_stage = [np.flatnonzero(stages == stage) for stage in np.unique(stages)]
    return [block for steps in by_stage for block in np.array_split(steps, -(-len(steps) // longest))]
