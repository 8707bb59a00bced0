"""The joint law of the two halves at each node of a branch, in the columns that `split_nodes` takes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sktime_coherent._core.items.protocol import ItemData
from sktime_coherent._core.series.availability import on_sale
from sktime_coherent._core.split.copula import theta_from_spearman
from sktime_coherent._core.split.kernel import MEANS, N_COLUMNS, PULL, THETA, VARIANCES
from sktime_coherent._core.split.tree import half_moments, halve, sum_halves
from sktime_coherent._core.stats.recency import recency
from sktime_coherent._core.typing import Array

_HALF_LIVES_KEPT = 8


class StaticLaw(NamedTuple):
    """The paper's shares: the same at every step."""

    order: Array
    """The branch's series in the order of the tree's leaves."""
    laws: Array

    def at(self, step: int) -> Array:
        """(nodes, columns) laws."""
        return self.laws


@dataclass(frozen=True)
class StaticShares:
    """The paper's `ItemModel`, which learns nothing in advance."""

    half_life: float
    copula: bool

    def fit(self, data: ItemData) -> None:
        """See `ItemModel`."""

    def shares(self, state: None, data: ItemData) -> "_Static":
        """See `ItemModel`."""
        return _Static(self, data.store.unit)


class _Static(NamedTuple):
    model: StaticShares
    unit: float

    def stages(self, steps: Array) -> Array:
        return np.ones_like(steps)

    def law(self, series: Array, sales: Array) -> StaticLaw:
        return static_law(np.rint(sales / self.unit), self.model.half_life, self.model.copula)


def static_law(sales: Array, half_life: float, copula: bool) -> StaticLaw:
    """Moments and rank correlations of the halves' histories, weighted by recency.

    Before its first sale, and where it is unknown, a series stands at its own mean. The variance that this
    takes out of the halves is added back.
    """
    past = sales.shape[1]
    window = int(np.clip(_HALF_LIVES_KEPT * half_life, 1, past))
    history = sales[:, -window:].astype(float)
    seen = on_sale(sales)[:, -window:] & ~np.isnan(history)
    weights = recency(window, half_life)
    weights /= weights.sum()
    coverage = np.maximum(seen @ weights, 1e-300)
    mean = np.where(seen, history, 0.0) @ weights / coverage
    history = np.where(seen, history, mean[:, None])
    variance = (history - mean[:, None]) ** 2 @ weights / coverage

    nodes = halve(len(sales))
    variances, rho = half_moments(nodes, history, weights)
    laws = independent_halves(
        sum_halves(nodes, never_all_zero(mean)), variances + sum_halves(nodes, variance * (1 - coverage))
    )
    if copula:
        laws[:, THETA] = theta_from_spearman(rho)
    return StaticLaw(np.arange(len(sales)), laws)


def independent_halves(means: Array, variances: Array) -> Array:
    """Independent halves."""
    laws = np.zeros((len(means), N_COLUMNS))
    laws[:, MEANS], laws[:, VARIANCES], laws[:, THETA], laws[:, PULL] = means, variances, 1.0, 1.0
    return laws


def never_all_zero(mean: Array) -> Array:
    """A branch with no sales to go by shares alike."""
    return mean if mean.sum() > 1e-6 else np.ones_like(mean)
