"""The paper's item model: the moments and rank correlations of the halves' histories, weighted by recency."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sktime_coherent._core.items.groups import cut_into_parts
from sktime_coherent._core.items.protocol import ItemData, ItemForecast
from sktime_coherent._core.series.availability import on_sale
from sktime_coherent._core.split.copula import theta_from_spearman
from sktime_coherent._core.split.halving import HalvingLaw
from sktime_coherent._core.split.tree import half_moments, halve, sum_halves
from sktime_coherent._core.stats.recency import recency
from sktime_coherent._core.typing import Array

_HALF_LIVES_KEPT = 8


@dataclass(frozen=True)
class StaticShares:
    """An `ItemModel` that learns nothing in advance, and reads no `X`."""

    half_life: float
    copula: bool

    def periods_read(self, step_days: float) -> float:
        """See `ItemModel`."""
        return np.inf

    def fit(self, data: ItemData) -> None:
        """See `ItemModel`."""
        if data.available is not None or len(data.like):
            raise ValueError(
                'Static shares know no availability and no like-items. Leave out shares="static".'
            )

    def begin(self, data: ItemData) -> tuple[None, Callable[[], None]]:
        """See `ItemModel`."""
        self.fit(data)
        return None, lambda: None

    def update(self, state: None, data: ItemData) -> None:
        """See `ItemModel`."""

    def terms_read(self, state: None) -> list[int]:
        """See `ItemModel`."""
        return []

    explained = terms_read

    def offsets(self, state: None) -> None:
        """See `ItemModel`."""

    def driven(self, state: None) -> None:
        """See `ItemModel`."""

    def forecast(self, state: None, data: ItemData) -> ItemForecast:
        """See `ItemModel`."""
        store, branch_of = data.store, data.store.hierarchy.groups[data.level]
        parts = cut_into_parts(branch_of, np.zeros_like(branch_of), whole=True)
        arguments = [
            (self, store.workers.share((series, branch_of[series])), store.rows(series), store.unit)
            for series in parts
        ]
        return ItemForecast(parts, store.workers.keep(store.workers.each(_law, arguments, "Shares")))


def _law(model: StaticShares, labels: tuple[Array, Array], sales: Array, unit: float) -> HalvingLaw:
    series, starts = labels[0], np.flatnonzero(np.diff(labels[1])) + 1
    laws = [
        node_laws(np.rint(part / unit), model.half_life, model.copula) for part in np.split(sales, starts)
    ]
    return HalvingLaw(np.split(series, starts), laws, unit)


def node_laws(sales: Array, half_life: float, copula: bool) -> Array:
    """The law of each node of one branch, as `split_nodes` takes it.

    Before its first sale, and where it is unknown, a series stands at its own mean. The variance that this
    takes out of the halves is added back.
    """
    window = int(np.clip(_HALF_LIVES_KEPT * half_life, 1, sales.shape[1]))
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
    means = sum_halves(
        nodes, mean if mean.sum() > 1e-6 else np.ones_like(mean)
    )  # without sales, all share alike
    theta = theta_from_spearman(rho) if copula else np.ones(len(nodes))
    return np.column_stack([means, variances + sum_halves(nodes, variance * (1 - coverage)), theta])
