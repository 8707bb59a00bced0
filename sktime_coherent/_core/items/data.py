"""What a bottom series is compared with: its branch, its peers in other branches, and its covariates."""

from typing import NamedTuple

import numpy as np

from sktime_coherent._core.stats.recency import recency
from sktime_coherent._core.typing import Array

WINDOW = 730
"""Periods of history that the shares look at."""
USUAL_HALF_LIFE = 27
_FREAK, _ENOUGH_TO_JUDGE = 4.0, 14


class ShareData(NamedTuple):
    """Some bottom series, a row each, in lattice units. NaN is unknown."""

    sales: Array
    """(series, past)."""
    exposure: Array
    """(series, past) total of the branch, over its usual size."""
    peer_sales: Array | None
    """(series, past) sum of the other series with the same like key, such as one item in other stores."""
    peer_exposure: Array | None
    covariates: Array
    """(covariates, series, past + future) deviations from the series' own and its branch's mean."""


class Covariates(NamedTuple):
    """Regressors that differ between the series of a branch."""

    values: Array
    """(covariates, series of X + 1, past + future) deviations from each series' mean; a last row of zeros."""
    row_of: Array
    """For each bottom series, its row of `values`."""
    branch_means: Array
    """(covariates, branches, past + future)."""


class PeerSales(NamedTuple):
    """All that the shares need besides a series' own sales. It is small next to those."""

    unit: float
    branch_of: Array
    totals: Array
    """(branches, past) in the unit of the sales."""
    peer_of: Array
    peer_sales: Array | None
    """(peers, past), or None if no key is common to several branches."""
    peer_totals: Array | None
    """(peers, past) sum of the totals of the members' branches."""
    covariates: Covariates

    def around(self, series: Array, sales: Array) -> ShareData:
        """The data of some bottom `series`, whose history is `sales`."""
        past = self.totals.shape[1]
        sales = sales[:, -past:].astype(float)
        branches, branch = np.unique(self.branch_of[series], return_inverse=True)
        peer_sales = peer_exposure = None
        if self.peer_sales is not None and self.peer_totals is not None:
            like = self.peer_of[series]
            peer_sales = np.rint((self.peer_sales[like] - sales) / self.unit)
            peer_exposure = relative(self.peer_totals[like] - self.totals[branches][branch])
        values, row_of, means = self.covariates
        return ShareData(
            np.rint(sales / self.unit),
            relative(self.totals[branches])[branch],
            peer_sales,
            peer_exposure,
            values[:, row_of[series]] - means[:, branches][:, branch],
        )


def relative(totals: Array) -> Array:
    """Each row over the recent mean of its positive values; zero where it is unknown.

    A total far above all but a few others counts as unknown: a freak sale says nothing about shares.
    """
    totals, weights = np.fmax(totals, 0.0), recency(totals.shape[1], USUAL_HALF_LIFE)
    few = 1 + totals.shape[1] // 100
    if totals.shape[1] >= _ENOUGH_TO_JUDGE:
        high = np.partition(totals, -1 - few, axis=1)[:, -1 - few, None]
        totals[(totals > _FREAK * high) & (high > 0)] = 0.0
    volume = np.einsum("ij,j->i", totals, weights)
    return totals * (np.einsum("ij,j->i", totals > 0, weights) / np.where(volume > 0, volume, 1))[:, None]
