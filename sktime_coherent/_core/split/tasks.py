"""From draws of the branches to a summary of the draws of every node, on all cores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from sktime_coherent._core.draws.summaries import Summary
from sktime_coherent._core.hierarchy.formula import Level
from sktime_coherent._core.hierarchy.structure import Hierarchy
from sktime_coherent._core.parallel import run_tasks
from sktime_coherent._core.split.sweep import Branch, BranchLaw, Emit, assign_slots, sweep
from sktime_coherent._core.typing import Array

_SUM_VALUES = 1 << 26
"""Partial sums that one task may hold."""
_BLOCK_DRAWS = 1 << 15
_TASK_DRAWS = 1 << 22


class Task(NamedTuple):
    """Some branches, to be split at some steps that have the same laws."""

    group: int
    """The position of `branches` among the groups."""
    branches: list[Branch]
    positions: Array
    stage: int
    unfinished: Array
    """The nodes that other groups add to as well."""

    def run(self, laws: Sequence[BranchLaw], draw_keys: Array, emit: Emit) -> Array:
        """Emit the nodes that lie within the branches, and return what these add to the unfinished ones."""
        shape = len(self.unfinished), len(self.positions), draw_keys.shape[-1]
        sums = np.zeros(shape, self.branches[0].totals.dtype)

        def keep_unfinished(nodes: Array, positions: Array, draws: Array) -> None:
            kept = np.isin(nodes, self.unfinished)
            if kept.any():
                sums[np.searchsorted(self.unfinished, nodes[kept])] = draws[kept]
            emit(nodes[~kept], positions, draws[~kept])

        sweep(
            self.branches, laws, self.positions, self.stage, draw_keys, keep_unfinished if len(sums) else emit
        )
        return sums


class Split:
    """Splits draws of one `level` of a hierarchy into its bottom series, and sums those up again.

    Parameters
    ----------
    hierarchy : Hierarchy
    level : Level
        The level of the branches.
    wanted : array
        The nodes to return, in order.
    totals : (branches, steps, samples) integer array
    steps : array
    stages : array
        For each step, the step by whose laws it is split.
    seed : int
    """

    def __init__(
        self,
        hierarchy: Hierarchy,
        level: Level,
        wanted: Array,
        totals: Array,
        steps: Array,
        stages: Array,
        seed: int,
    ) -> None:
        self.totals, self.steps, self.stages = totals, steps, stages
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

    def tasks(self, workers: int = 1, most_series: float = np.inf) -> tuple[list[list[int]], list[Task]]:
        """Groups of branches, and the tasks that split them. Several groups share a node only if that
        keeps them to about `most_series`.
        """
        branches, groups = self._branches(), self._groups(self.totals[0].size, most_series)
        chosen = [[branches[number] for number in group] for group in groups]
        plans = [assign_slots(group) for group in chosen]
        n_groups = np.bincount(np.concatenate([plan[0] for plan in plans]), minlength=1)
        unfinished = [plan[0][n_groups[plan[0]] > 1] for plan in plans]
        held = max(plan[3] + len(nodes) for plan, nodes in zip(plans, unfinished, strict=True))
        tasks = []
        for number, group in enumerate(chosen):
            leaves = sum(len(branch.leaves) for branch in group)
            pieces = min(
                leaves * self.totals[0].size // _TASK_DRAWS, -(-2 * (workers - 1) * leaves // len(self.like))
            )
            for positions in _blocks(self.stages, self.totals.shape[-1], held, pieces):
                tasks.append(Task(number, group, positions, self.stages[positions[0]], unfinished[number]))
        return groups, tasks

    def summarise(self, laws: Sequence[BranchLaw], summary: Summary, workers: int) -> Array:
        """(wanted nodes, steps, summary.width), on threads."""
        result = np.empty((self.n_rows, len(self.steps), summary.width))

        def emit(nodes: Array, positions: Array, draws: Array) -> None:
            rows = self.row_of[nodes]
            if rows.min() < 0:
                rows, draws = rows[rows >= 0], draws[rows >= 0]
            result[rows[:, None], positions] = summary.reduce(draws)

        for nodes, draws in self.sum_above():
            emit(nodes, np.arange(len(self.steps)), draws)
        (groups, tasks), keys = self.tasks(workers), self.draw_keys()
        tasks.sort(
            key=lambda task: -sum(len(branch.leaves) for branch in task.branches) * len(task.positions)
        )
        run_tasks(
            lambda task: task.run([laws[n] for n in groups[task.group]], keys, emit),
            tasks,
            workers,
            "Splitting",
        )
        return result

    def sum_above(self) -> list[tuple[Array, Array]]:
        """The nodes and draws of each wanted level that is a sum of whole branches."""
        totals, flat = self.totals, self.totals.reshape(len(self.totals), -1)
        return [
            (
                np.array(self.hierarchy.nodes[level]),
                (self.hierarchy.summing_matrix([level], of=self.level) @ flat).reshape(-1, *totals.shape[1:]),
            )
            for level in self.above
        ]

    def _branches(self) -> list[Branch]:
        """All that `sweep` needs of each branch but its law."""
        rng = np.random.default_rng([self.seed, 1])
        own, common = rng.integers(2**32, size=(2, len(self.like)), dtype="u4")
        keys, first = (
            np.column_stack([own, common[self.like]]),
            self.hierarchy.nodes[self.hierarchy.bottom].start,
        )
        return [
            Branch(members + first, self.parents[members], keys[members], draws)
            for members, draws in zip(self.members, self.totals, strict=True)
        ]

    def draw_keys(self) -> Array:
        """(2, steps, samples) random keys of each draw, and of its path."""
        steps, n_samples = self.steps, self.totals.shape[-1]
        keys = np.random.default_rng([self.seed, 2]).integers(
            2**32, size=(steps[-1] + 1, n_samples), dtype="u4"
        )
        return np.stack([keys[steps], keys[np.zeros_like(steps)]])

    def _groups(self, draws_per_series: int, most_series: float = np.inf) -> list[list[int]]:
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


def _blocks(stages: Array, n_samples: int, n_slots: int, pieces: int = 1) -> list[Array]:
    """Cut the steps of each stage into blocks that fit in memory, about `pieces` or more in all."""
    longest = min(_BLOCK_DRAWS, _SUM_VALUES // max(n_slots, 1)) // n_samples
    longest = max(1, min(longest, -(-len(stages) // max(pieces, 1))))
    by_stage = [np.flatnonzero(stages == stage) for stage in np.unique(stages)]
    return [block for steps in by_stage for block in np.array_split(steps, -(-len(steps) // longest))]
