"""Users' forecasts and overrides, carried into the draws.

Their means go into the laws of the bottom series. The branches are then cut into groups, of which each sum
that has a spread or an override is made up. The groups' totals are steered in each draw, before they are
split.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from sktime_coherent._core.hierarchy.structure import group_sums
from sktime_coherent._core.reconcile.overrides import Overrides, signatures
from sktime_coherent._core.split.adjust import Sums, round_at_random
from sktime_coherent._core.split.evidence import Evidence, reconcile_evidence
from sktime_coherent._core.split.given import Marginals, with_marginals
from sktime_coherent._core.split.joint import JointLaw
from sktime_coherent._core.split.marginal_draws import KNOTS
from sktime_coherent._core.split.protocol import Totals
from sktime_coherent._core.typing import Array

_MOST_VALUES = 1 << 24
"""Draws of groups that are worth holding to give sums their own spreads. Finer sums only weight the means."""
_LARGE_SHARE = 0.05


class Exact(NamedTuple):
    """Sums over series and steps that must hold."""

    summing: sparse.csr_array
    """(overrides, series)."""
    steps: sparse.csr_array
    """(overrides, steps) zeros and ones."""
    values: Array

    def over(self, group: Array) -> Overrides:
        """On the cells (group, step), where no `group` of series lies partly in an override."""
        members = self.summing[:, np.unique(group, return_index=True)[1]].tocoo()
        cells = self.steps[members.row].tocoo()
        places = (
            members.row[cells.row],
            members.col[cells.row].astype(np.int64) * self.steps.shape[1] + cells.col,
        )
        shape = len(self.values), (group.max() + 1) * self.steps.shape[1]
        return Overrides(sparse.csr_array((np.ones(cells.nnz, np.int8), places), shape), self.values)


class Steering:
    """The law of all series under what the user gave, and the totals of its groups.

    Parameters
    ----------
    own : JointLaw
        Ours, of all series in their order.
    branch_draws : (branches, steps, samples) array
        Ours, at the steps 1, 2 and so on.
    evidence : Evidence or None
    exact : Exact or None

    Attributes
    ----------
    law : JointLaw
        Its branches are the groups.
    branch : (groups,) array
    """

    def __init__(
        self, own: JointLaw, branch_draws: Array, evidence: Evidence | None, exact: Exact | None
    ) -> None:
        steps, centre = np.arange(1, own.mean.shape[1] + 1), branch_draws.mean(axis=2)
        expected = group_sums(own.branch) @ own.mean.astype(float)
        scale = np.divide(centre, expected, out=np.ones(centre.shape), where=expected > 0)
        unknown = np.full(own.mean.shape, np.nan, np.float32)
        own = with_marginals(own, Marginals(own.mean * scale[own.branch], unknown))
        bottom, group, self._shaped = Marginals(own.mean, unknown), own.branch, list[Evidence]()
        if evidence is not None:
            bottom, evidence = reconcile_evidence(evidence, own, branch_draws)
            group, self._shaped = _groups_with_spreads(evidence, own, branch_draws[0].size)
        self._overrides, self._unit, law = None, 0.0, own
        if exact is not None:
            group = _refined(group, exact.summing)
            self._overrides = exact.over(group)
            bottom = bottom._replace(mean=_overridden(self._overrides, bottom.mean, own.available, group))
            law, self._unit = _in_common_unit(own, group, exact)
        law = with_marginals(law, bottom)

        before, after = (part.expected(steps) for part in (own, law))
        ratio = np.sqrt(
            np.divide(after.variance, before.variance, out=np.ones(centre.shape), where=before.variance > 0)
        )
        draws = np.maximum(after.mean[..., None] + (branch_draws - centre[..., None]) * ratio[..., None], 0)
        self.draws = draws * (after.mean / (draws.mean(axis=2) + 1e-300))[..., None]
        self.expected, self._is_free = after, before.variance == 0
        self._member = np.unique(group, return_index=True)[1]
        self.law, self.branch = law._replace(branch=group), own.branch[self._member]
        self._mean = group_sums(group) @ law.mean.astype(float)

    def __call__(self, totals: Totals, sums: Sums, unit: Array) -> Array:
        """(groups, steps, samples) totals, from the `sums` of the groups' own draws."""
        whole = Sums._make(_sum(group_sums(self.branch), field) for field in sums)
        draws = sums.moved((whole.moves(self.draws.astype(float)) * ~self._is_free[..., None])[self.branch])
        for level in self._shaped:
            draws = _with_spreads(draws, self._mean, level.summing[:, self._member], level.marginals)
        chance = (totals.chance + 0.618034 * np.arange(len(draws))[:, None, None]) % 1
        rounded = round_at_random(draws, unit[:, None, None], chance.clip(0.002, 0.998))
        if self._overrides is not None:
            cells, n = self._overrides.cells, draws.shape[-1]
            fixed = self._overrides.meet(
                draws.reshape(-1, n)[cells], self._mean.ravel()[cells], self._unit, totals.chance[0]
            )
            rounded[np.unravel_index(cells, self._mean.shape)] = fixed
        return rounded


def _sum(summing: sparse.csr_array, values: Array) -> Array:
    return np.asarray(summing @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])


def _refined(group: Array, summing: sparse.csr_array) -> Array:
    """Groups cut so that each lies wholly within each sum or outside it."""
    kind = np.unique(signatures(summing), return_inverse=True)[1]
    return np.unique(group.astype(np.int64) * (kind.max() + 1) + kind, return_inverse=True)[1]


def _groups_with_spreads(evidence: Evidence, own: JointLaw, values_each: int) -> tuple[Array, list[Evidence]]:
    """Groups for as many levels with spreads as are affordable, and those levels from the finest."""
    summing, branch, group, shaped = evidence.summing, own.branch, own.branch, []
    # A series has its spread from its law, unless it is so large that its branch's total would change that.
    first = summing.indices[summing.indptr[:-1]]
    wanted = (np.diff(summing.indptr) > 1) | (np.bincount(branch)[branch[first]] == 1)
    large = np.maximum(
        own.counted * own.unit, _LARGE_SHARE * np.bincount(branch, own.mean.mean(axis=1))[branch]
    )
    wanted |= np.fmax.reduce(evidence.marginals.mean, axis=1) >= large[first]
    wanted &= ~np.isnan(evidence.marginals.sd).all(axis=1)
    levels = [
        np.flatnonzero(wanted & (evidence.level == level)) for level in np.unique(evidence.level[wanted])
    ]
    for rows in sorted(levels, key=lambda rows: -summing[rows].nnz / len(rows)):
        finer = _refined(group, summing[rows])
        if finer.max() == group.max() or finer.max() * values_each < _MOST_VALUES:
            group = finer
            shaped.append(evidence.take(rows))
    return group, shaped[::-1]


def _with_spreads(draws: Array, mean: Array, summing: sparse.csr_array, given: Marginals) -> Array:
    """The groups' `draws`, scaled so that their sums have the `given` spreads and shapes."""
    totals, centre, n = _sum(summing, draws), (summing @ mean)[..., None], draws.shape[-1]
    scores = (totals - totals.mean(axis=2, keepdims=True)) / (totals.std(axis=2, keepdims=True) + 1e-300)
    if given.shape is not None:
        normal, shaped = ndtri((np.arange(n) + 0.5) / n), np.empty(totals.shape)
        basis = np.array([np.interp(normal, KNOTS, row) for row in np.eye(len(KNOTS))])
        np.put_along_axis(shaped, totals.argsort(), given.shape @ basis, axis=2)
        scores = np.where(np.isnan(shaped), scores, shaped)
    wanted = np.maximum(centre + given.sd[..., None] * scores, 0)
    wanted = np.where(
        np.isnan(wanted), totals, wanted * centre / (wanted.mean(axis=2, keepdims=True) + 1e-300)
    )
    weights = draws + 1e-9 * mean[..., None]
    factor = _sum(summing.T.tocsr(), wanted / (_sum(summing, weights) + 1e-300))
    return np.where((summing.sum(axis=0) > 0)[:, None, None], weights * factor, draws)


def _overridden(overrides: Overrides, mean: Array, available: Array, group: Array) -> Array:
    """(series, steps) means that meet the `overrides`.

    Where none is expected, what must sell is shared alike.
    """
    usual = mean + 1e-12 * (mean.mean() + 1e-12) * (available + 1e-6)
    before = (group_sums(group) @ usual).ravel()
    after = before.copy()
    after[overrides.cells] = overrides.fit(before[overrides.cells, None], before[overrides.cells])[:, 0]
    factor = (after / before).reshape(-1, mean.shape[1])[group]
    is_forced = usual * factor > 1e-6 * (group_sums(group) @ (usual * factor)).max() / len(mean)
    return np.where((mean > 0) | (is_forced & (factor > 1e4)), usual * factor, 0)


def _in_common_unit(law: JointLaw, group: Array, exact: Exact) -> tuple[JointLaw, float]:
    """`law` with a finest unit in which the overrides can be met, and that unit."""
    affected = exact.summing.sum(axis=0) > 0
    sizes = np.append(law.unit[affected], exact.values)

    def fits(step: float) -> bool:
        return step > 0 and bool(np.allclose(sizes / step, np.rint(sizes / step), rtol=1e-9, atol=1e-9))

    least = float(law.unit[affected].min())
    common = next((step for step in (least, float(least >= 1)) if fits(step)), 0.0)
    finest = np.full(group.max() + 1, np.inf)
    np.minimum.at(finest, group, np.where(law.mean.any(axis=1), law.unit, np.inf))
    return law._replace(unit=np.where(affected & (law.unit <= finest[group]), common, law.unit)), common


def joined(laws: Sequence[JointLaw], parts: Sequence[Array], branch: Array) -> JointLaw:
    """The `laws` of the `parts` as one of all series in their order, with this `branch` for each."""
    return JointLaw.joined(laws).take(np.argsort(np.concatenate(parts)))._replace(branch=branch)
