"""From draws of the branches to summaries of the draws of every node, as tasks for any workers."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from sktime_coherent._core.draws.paths import PathMap
from sktime_coherent._core.draws.summaries import Summary
from sktime_coherent._core.hierarchy.formula import Level
from sktime_coherent._core.hierarchy.structure import Hierarchy
from sktime_coherent._core.split.adjust import Sums, apportion, round_at_random, whole_sums
from sktime_coherent._core.split.nodes import Cells, Part, add_by_node, cut_hierarchy, summarise_part
from sktime_coherent._core.split.protocol import Expected, Law, Totals
from sktime_coherent._core.typing import Array
from sktime_coherent._core.workers import Workers

SUM_VALUES = 1 << 26
"""Draws of sums that may be held at a time."""
_TASK_DRAWS = 1 << 22
"""Fewer are not worth a thread."""
_EXACT_IN_FLOAT32 = 1 << 21

Steer = Callable[[Totals, Sums, Array], Array]
"""From the totals, the sums of the branches' own draws and their units, to the totals that are to be met."""


class Split:
    """Splits draws of one `level` of a hierarchy into its bottom series, and sums those up again.

    Parameters
    ----------
    hierarchy : Hierarchy
    level : Level
        The level of the branches.
    wanted : array
        The nodes to return.
    parts : list of arrays
        The bottom series of each law.
    laws : list
        Handles to them.
    workers : Workers
    groups : array, optional
        Each series' branch, if the laws have finer ones than `level`.
    """

    def __init__(
        self,
        hierarchy: Hierarchy,
        level: Level,
        wanted: Array,
        parts: Sequence[Array],
        laws: Sequence[Any],
        workers: Workers,
        groups: Array | None = None,
    ) -> None:
        self.hierarchy, self.level, self.laws, self.workers = hierarchy, level, laws, workers
        is_wanted = np.zeros(hierarchy.n_nodes, bool)
        is_wanted[wanted] = True
        needed = [other for other in hierarchy.levels[:-1] if is_wanted[hierarchy.nodes[other]].any()]
        self._above = [other for other in needed if other != level and hierarchy.refines(level, other)]
        summed = [other for other in needed if other not in self._above and other != level]
        summed += [level] * bool(self._above or level in needed)
        self.parts = cut_hierarchy(hierarchy, parts, summed, handed_on=level)
        groups = hierarchy.groups[level] if groups is None else groups
        self.branches = [np.unique(groups[series]) for series in parts]

    def expected(self, steps: Array) -> Expected:
        """What the series of each branch expect."""
        found = self.workers.fetch(
            self.workers.each(_expected, [(law, steps) for law in self.laws], "Expecting")
        )
        n_branches = max(branches[-1] for branches in self.branches) + 1
        sums, unit = np.zeros((3, n_branches, len(steps))), np.full(n_branches, np.inf)
        for branches, part in zip(self.branches, found, strict=True):
            sums[:, branches] += part[:3]
            unit[branches] = np.minimum(unit[branches], part.unit)
        return Expected(
            sums[0], sums[1], sums[2], np.where(np.isinf(unit), 1, unit), all(part.whole for part in found)
        )

    def run(
        self,
        totals: Totals,
        unit: Array,
        summary: Summary,
        over: PathMap | None = None,
        steer: Steer | None = None,
    ) -> Iterator[tuple[Array, Any]]:
        """Positions among the steps, or the cells of `over`, each with a handle to some nodes' `Cells` there.

        The draws add up to those of `totals`, or to what `steer` makes of them, in each branch's `unit`.
        """
        workers, n_samples, n = self.workers, totals.draws.shape[-1], len(self.parts)
        parts = [workers.share(part) for part in self.parts]
        branches = [workers.share(own) for own in self.branches]
        given = workers.share((self.branches, unit, steer))
        rounds = self._rounds(len(totals.steps), n_samples, over is not None or steer is not None)
        summary, over, above = (workers.share(value) for value in (summary, over, self._summing()))
        for blocks in rounds:
            # Each task takes its own branches, so that the totals are sent once and not with every part.
            held = [workers.share(totals.take(positions=block)) for block in blocks]
            jobs = [(law, each, own) for each in held for law, own in zip(self.laws, branches, strict=True)]
            sums = workers.each(_sums, jobs, "Drawing")
            arguments = [(each, given, *sums[k * n : (k + 1) * n]) for k, each in enumerate(held)]
            shares = [share for block in workers.each(_apportion, arguments, "Sharing", n) for share in block]
            arguments = [
                (*job, sums[k], shares[k], parts[k % n], summary, over) for k, job in enumerate(jobs)
            ]
            results = workers.each(_summarise, arguments, "Splitting", 2)
            yield from ((blocks[k // n], cells) for k, (cells, _) in enumerate(results))
            if any(not part.within.all() for part in self.parts):
                arguments = [
                    (
                        above,
                        summary,
                        self.parts[0].first_node,
                        *(rest for _, rest in results[k * n : (k + 1) * n]),
                    )
                    for k in range(len(blocks))
                ]
                yield from zip(blocks, workers.each(_finish, arguments, "Summing"), strict=True)

    def _summing(self) -> tuple[Array, Array, sparse.csr_array | None]:
        """The nodes of the branches, those above them, and the matrix from the one to the other."""
        nodes, above = self.hierarchy.nodes, self._above
        matrix = self.hierarchy.summing_matrix(above, of=self.level) if above else None
        return (
            np.array(nodes[self.level]),
            np.array([node for level in above for node in nodes[level]], np.int64),
            matrix,
        )

    def _rounds(self, n_steps: int, n_samples: int, whole_paths: bool) -> list[list[Array]]:
        """Blocks of steps. Those of one round fit in memory together, and keep all workers busy."""
        if whole_paths:
            return [[np.arange(n_steps)]]
        held = max(part.most_held() for part in self.parts) * self.workers.count
        held += sum(
            4 * len(branches) + 2 * int((~part.within).sum())
            for branches, part in zip(self.branches, self.parts, strict=True)
        )
        n_rounds = min(-(-held * n_steps * n_samples // SUM_VALUES), n_steps)
        workers, n_parts, draws_a_step = (
            self.workers.count,
            len(self.parts),
            len(self.hierarchy.codes) * n_samples,
        )
        count = workers if n_parts < 4 * workers else 1
        return [
            np.array_split(steps, max(min(count, len(steps), draws_a_step * len(steps) // _TASK_DRAWS), 1))
            for steps in np.array_split(np.arange(n_steps), n_rounds)
        ]


def as_totals(draws: Array, expected: Expected, steps: Array, seed: int) -> Totals:
    """(branches, steps, samples) `draws` as the laws take them: not negative, and in their units."""
    n_samples, rng = draws.shape[-1], np.random.default_rng([seed, 4])
    shuffled, chance = (
        rng.permutation(n_samples),
        rng.uniform(0.002, 0.998, (steps[-1], n_samples))[steps - 1],
    )
    draws = round_at_random(np.maximum(draws, 0), expected.unit[:, None, None], chance)
    mean = draws.mean(axis=2)
    scale = np.divide(
        mean, expected.mean, out=np.where(mean > 0, np.inf, 0), where=expected.mean > 1e-9 * mean
    )
    pull = np.abs(expected.common_sd) / np.sqrt(expected.variance + 1e-300)
    # Tied draws get scores in a random order, so that each series keeps its own spread.
    scores = np.empty(draws.shape, np.float32)
    ascending = ndtri((np.arange(n_samples) + 0.5) / n_samples).astype(np.float32)
    np.put_along_axis(
        scores, (draws + shuffled * 1e-12 * (mean[..., None] + 1e-200)).argsort(), ascending, axis=2
    )
    narrow = expected.whole and 2 * draws.sum(axis=0).max() < _EXACT_IN_FLOAT32
    return Totals(steps, draws.astype(np.float32 if narrow else float), scale, pull, scores, chance, seed)


def _expected(law: Law, steps: Array) -> Expected:
    return law.expected(steps)


def _sums(law: Law, totals: Totals, branches: Array) -> Sums:
    return law.sums(totals.take(branches))


def _apportion(totals: Totals, given: tuple[list[Array], Array, Steer | None], *sums: Sums) -> list[Array]:
    branches, unit, steer = given
    draws, parts = totals.draws, list(zip(branches, sums, strict=True))
    if steer is not None:
        draws = steer(totals, whole_sums(parts, draws.shape), unit)
    return apportion(draws, parts, unit[:, None, None], totals.chance)


def _summarise(
    law: Law,
    totals: Totals,
    branches: Array,
    sums: Sums,
    shares: Array,
    part: Part,
    summary: Summary,
    over: PathMap | None,
) -> tuple[Cells, Cells]:
    return summarise_part(part, law.draws(totals.take(branches), sums, shares), summary, over)


def _finish(
    above: tuple[Array, Array, sparse.csr_array | None], summary: Summary, first_bottom: int, *parts: Cells
) -> Cells:
    """Summaries of the nodes that several parts add to, and of those above the branches."""
    (branches, higher, matrix), (nodes, draws) = above, add_by_node(*parts)
    if matrix is not None:
        sums = matrix @ draws[np.searchsorted(nodes, branches)].reshape(len(branches), -1)
        nodes, draws = np.append(nodes, higher), np.concatenate([draws, sums.reshape(-1, *draws.shape[1:])])
    is_new = nodes < first_bottom  # branches that are bottom series have been summarised
    return Cells(nodes[is_new], summary.reduce(draws)[is_new])
