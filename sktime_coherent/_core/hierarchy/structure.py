"""The nodes of a hierarchy and its sparse summing matrix."""

from collections.abc import Hashable, Sequence

import numpy as np
from scipy import sparse

from sktime_coherent._core.hierarchy.formula import Level, parse_formula, sort_levels
from sktime_coherent._core.typing import Array


class Hierarchy:
    """Every node of every level, numbered level by level from the total down to the bottom series.

    Parameters
    ----------
    codes : (series, keys) integer array
        The keys of the bottom series, distinct and sorted.
    names : sequence
        The name of each key.
    formula : str, optional
        See `parse_formula`. Keys that it leaves out are nested below all the others.
    extra : sequence of levels
        Levels to add to the formula's.

    Attributes
    ----------
    levels : list of tuple
        The keys that each level keeps apart.
    groups : dict
        For each level, the node within it of each bottom series.
    nodes : dict
        For each level, the range of its node numbers.
    """

    def __init__(
        self, codes: Array, names: Sequence[Hashable], formula: str | None = None, extra: Sequence[Level] = ()
    ) -> None:
        self.codes, self.names = codes, list(names)
        self.bottom: Level = tuple(range(len(names)))
        self.formula_levels = parse_formula(formula, names)
        self.levels = sort_levels([*self.formula_levels, *extra, self.bottom])
        self.groups: dict[Level, Array] = {}
        self.nodes: dict[Level, range] = {}
        self.n_nodes = 0
        for level in self.levels:
            self.groups[level] = self.group_by(level)
            self.nodes[level] = range(self.n_nodes, self.n_nodes + int(self.groups[level].max()) + 1)
            self.n_nodes = self.nodes[level].stop

    def group_by(self, level: Level) -> Array:
        """Number each bottom series by its values of the keys in `level`, in sorted order."""
        if level in self.groups:
            return self.groups[level]
        if not level:
            return np.zeros(len(self.codes), np.int32)
        last = self.codes[:, level[-1]]
        return ranks(self.group_by(level[:-1]).astype(np.int64) * (int(last.max()) + 1) + last)

    def members(self, level: Level) -> Array:
        """One bottom series of each node of `level`."""
        member = np.empty(len(self.nodes[level]), np.int64)
        member[self.groups[level]] = np.arange(len(self.codes))
        return member

    def refines(self, fine: Level, coarse: Level) -> bool:
        """Whether each node of `fine` lies within one node of `coarse`."""
        parents = self.groups[coarse]
        return bool((parents[self.members(fine)][self.groups[fine]] == parents).all())

    def like_level(self, level: Level) -> Level:
        """The level that groups peer series, such as one item in all stores.

        It is the finest single key whose values recur across the nodes of `level`. If there is none it is
        the bottom level, at which a series has no peer.
        """
        counts, branch = {}, self.groups[level]
        for key in set(self.bottom) - set(level):
            values = self.codes[:, key]
            a_branch = np.empty(values.max() + 1, np.int64)
            a_branch[values] = branch
            if (a_branch[values] != branch).mean() > 0.25:
                counts[key] = values.max()
        return (max(sorted(counts), key=counts.__getitem__),) if counts else self.bottom

    def node_codes(self, levels: Sequence[Level] | None = None) -> Array:
        """(nodes, keys) codes, with -1 for a key that is summed over."""
        return np.concatenate([
            np.where(np.isin(self.bottom, level), self.codes[self.members(level)], -1)
            for level in (self.levels if levels is None else levels)
        ])  # fmt: skip

    def summing_matrix(
        self, levels: Sequence[Level] | None = None, of: Level | None = None
    ) -> sparse.csr_array:
        """The 0/1 matrix that sums the nodes `of` a level to `levels`: by default, the bottom to all."""
        member = self.members(self.bottom if of is None else of)
        chosen = self.levels if levels is None else levels
        return sparse.vstack([group_sums(self.group_by(level)[member]) for level in chosen], format="csr")


def ranks(numbers: Array) -> Array:
    """The position of each of some non-negative `numbers` among the distinct ones."""
    size = int(numbers.max()) + 1
    if size > 4 * len(numbers):
        return np.unique(numbers, return_inverse=True)[1].astype(np.int32)
    occurs = np.zeros(size, bool)
    occurs[numbers] = True
    return np.asarray((occurs.cumsum(dtype=np.int32) - 1)[numbers])


def group_sums(group: Array, n_groups: int | None = None, dtype: type = np.int8) -> sparse.csr_array:
    """The (groups, members) 0/1 matrix that sums members by their `group`. Group -1 is none."""
    sizes = np.bincount(group + 1, minlength=1 + (n_groups or 0))
    members, starts = np.argsort(group, kind="stable")[sizes[0] :], sizes.cumsum() - sizes[0]
    entries: tuple[Array, ...] = (
        np.ones(len(members), dtype),
        members.astype(np.int32),
        starts.astype(np.int32),
    )
    return sparse.csr_array(entries, (len(sizes) - 1, len(group)))
