"""Users' forecasts at any levels, reconciled into means and spreads of the bottom series."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from sktime_coherent._core.hierarchy.structure import group_sums
from sktime_coherent._core.reconcile.sparse import reconcile_sparse
from sktime_coherent._core.split.given import Marginals, sd_at
from sktime_coherent._core.split.joint import JointLaw
from sktime_coherent._core.typing import Array

_GIVES_WAY = 1e4
"""How much less our own forecast of a bottom series counts than any sum of it that the user gave."""
_PRIOR_ERRORS = 3
"""Our own spread counts as so many of the user's past errors."""


class Evidence(NamedTuple):
    """Forecasts of some sums of the bottom series, at the steps 1, 2 and so on."""

    summing: sparse.csr_array
    level: Array
    """Numbers such that the sums of one level share no series."""
    marginals: Marginals
    errors: Array
    """(sums, 2): the sum of squares of each one's past errors, and their number."""

    def take(self, rows: Array) -> "Evidence":
        """Some of the sums."""
        return Evidence(self.summing[rows], self.level[rows], self.marginals.take(rows), self.errors[rows])


def reconcile_evidence(given: Evidence, own: JointLaw, branch_draws: Array) -> tuple[Marginals, Evidence]:
    """The marginals of all bottom series; and `given`, with the spreads that its past errors show.

    `own` is our law of all series, in their order, with means that add up to those of the `branch_draws`.
    """
    (mean, sd, shape), summing = given.marginals, given.summing
    single = np.flatnonzero(np.diff(summing.indptr) == 1)[::-1]
    series, first = np.unique(summing.indices[summing.indptr[single]], return_index=True)
    rows, sums = single[first], np.setdiff1d(np.arange(len(mean)), single[first])

    def at_bottom(values: Array) -> Array:
        every = np.full((len(own.mean), *values.shape[1:]), np.nan, values.dtype)
        every[series] = values[rows]
        return every

    is_given = ~np.isnan(bottom := at_bottom(mean))
    bottom = np.where(is_given, bottom, own.mean).astype(float)
    ours = np.zeros(mean.shape)
    ours[rows] = sd_at(own, bottom)[series] ** 2
    ours[sums] = _own_variance(summing[sums], own, branch_draws) + 1e-3 * np.nan_to_num(mean[sums])
    squares, count = given.errors.T[..., None]
    growth = (ours + 1e-12) / (ours + 1e-12).mean(axis=1, keepdims=True)
    shown = np.sqrt((squares * growth + _PRIOR_ERRORS * ours) / (count + _PRIOR_ERRORS))
    # Past errors say more of a forecast's weight than its own spread does.
    variance = np.where((count > 0) | np.isnan(sd), shown, sd) ** 2
    sd = np.where(np.isnan(sd) & (count > 0) & ~np.isnan(mean), shown, sd)

    if len(sums):
        upper, summing = mean[sums], summing[sums]
        # Ours are scaled in proportion. Where they are all 0, a sum is shared alike by those that can sell.
        unexpected = summing.T @ ((summing @ bottom == 0) & (upper > 0)).astype(float) > 0
        usual = np.where(unexpected & own.available, 1.0, own.mean) * ~is_given
        covered = summing @ usual * ~np.isnan(upper)
        ratios = np.divide(variance[sums], covered, out=np.zeros(covered.shape), where=covered > 0)
        weights = np.where(is_given, at_bottom(variance), _GIVES_WAY * max(ratios.max(), 1e-6) * usual)
        bottom = reconcile_sparse(summing, bottom, weights, upper, variance[sums])
    result = Marginals(bottom, at_bottom(sd), None if shape is None else at_bottom(shape))
    return result, given._replace(marginals=Marginals(mean, sd, shape))


def _own_variance(summing: sparse.csr_array, own: JointLaw, branch_draws: Array) -> Array:
    """(sums, steps): each has its share of its branches' errors, and the noise of its own series."""
    branches = group_sums(own.branch).astype(float)
    mean, variance = own.mean.astype(float), own.sd.astype(float) ** 2
    volume = mean.mean(axis=1) + 1e-12
    shares = (summing.multiply(volume / (branches @ volume)[own.branch]) @ branches.T).tocsr()
    centred = (branch_draws - branch_draws.mean(axis=2, keepdims=True)).swapaxes(0, 1)
    common = [shares.multiply(shares @ (step @ step.T)).sum(axis=1) / step.shape[1] for step in centred]
    return np.column_stack(common) + np.maximum(
        summing @ variance - shares.power(2) @ (branches @ variance), 0
    )
