"""What series learn from each other: the effects of covariates, and the yearly pattern.

The item model estimates both, partly pooled, within blocks of series. The filters take them as known offsets,
and still learn from a series' own censored days how far it departs from them.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from sktime_coherent._core.hierarchy.structure import Hierarchy
from sktime_coherent._core.items.data import Items, Timeline
from sktime_coherent._core.items.effects import learn_effects
from sktime_coherent._core.items.groups import pooling_groups, runs
from sktime_coherent._core.items.model import PooledItems
from sktime_coherent._core.items.protocol import ItemData
from sktime_coherent._core.items.scaled import Scaled
from sktime_coherent._core.items.settings import ItemSettings
from sktime_coherent._core.items.store import ArrayStore
from sktime_coherent._core.typing import Array

BLOCK = 2048
"""Series that learn from each other. Up to twice as many stay together, so no block is cut again."""
_REACH, _LARGEST = 4.0, 6.0
"""Bounds on a standardised covariate, and on the sum of all effects."""


class PanelEffects(NamedTuple):
    """Log factors on demand. All fields but the last are (series, covariates)."""

    slope: Array
    usual: Array
    """Of the covariate or, where it is `logged`, of its logarithm."""
    size: Array
    """The deviation from that to which the slope applies. 0 if it has never varied in any series."""
    logged: Array
    year: Array
    """(series, periods of a year or 0), from the first period after those that were learnt from."""

    @classmethod
    def joined(cls, parts: Sequence[Self], order: Array) -> Self:
        """Those of all blocks, with their rows in this `order`."""
        return cls(*(np.concatenate(field)[order] for field in zip(*parts, strict=True)))

    def of_covariates(self, covariates: Array) -> Array:
        """(series, periods) from (series, periods, covariates). What is unknown is usual."""
        total = np.zeros(covariates.shape[:2], np.float32)
        for column in np.flatnonzero(self.slope.any(axis=0)):
            slope, usual, size, logged = (field[:, column, None] for field in self[:-1])
            standard = (_scaled(covariates[..., column], logged) - usual) / np.where(size > 0, size, np.inf)
            total += slope * np.nan_to_num(standard).clip(-_REACH, _REACH)
        return total.clip(-_LARGEST, _LARGEST)

    def ahead(self, covariates: Array, positions: Array) -> Array:
        """(series, periods, 1) at these `positions` after what was learnt from, counted from 0."""
        year = self.year[:, positions % self.year.shape[1]] if self.year.shape[1] else 0
        return np.asarray(self.of_covariates(covariates) + year)[..., None]

    def is_new(self, covariates: Array) -> bool:
        """Whether any of these later `covariates` varies for the first time."""
        return bool(((np.abs(covariates - self.usual[:, None]) > 0) & (self.size[:, None] == 0)).any())


def blocks(hierarchy: Hierarchy) -> Array:
    """Each series' block. It follows from the keys alone, and keeps peers together."""
    groups = pooling_groups(hierarchy)
    order, block = np.lexsort([groups.peers, groups.above]), np.zeros(len(groups.peers), np.int64)
    if len(block) > 2 * BLOCK:
        for number, rows in enumerate(runs(groups.peers[order], -(-len(block) // BLOCK))):
            block[order[rows]] = number
    return block


def learn_block(
    demand: Array, covariates: Array, hierarchy: Hierarchy, timeline: Timeline, settings: ItemSettings
) -> tuple[PanelEffects, Array]:
    """The effects of one block of series, and their (series, past) yearly pattern.

    `demand` and `covariates` cover the `timeline`'s past, and NaN is unknown. Its future is a year or empty.
    """
    (n, past, k), n_ahead = covariates.shape, len(timeline.phase) - timeline.past
    columns = _columns(covariates)
    padded = [np.pad(values, ((0, 0), (0, n_ahead)), constant_values=np.nan) for values in columns]
    none = np.zeros(n, np.int64)
    items = Items(demand, None, padded, pooling_groups(hierarchy), none, none, np.full(n, np.nan))
    fitted = learn_effects(items, Scaled(items, timeline, settings), timeline, further=False)

    slope, usual, size = np.zeros((3, n, k), np.float32)
    logged = np.zeros((n, k), bool)
    for column, scale in enumerate(fitted.model.scales):
        values = _scaled(columns[column], np.array(scale.logged))
        count = np.count_nonzero(~np.isnan(values), axis=1)
        usual[:, column] = np.nansum(values, axis=1, dtype=float) / np.where(count > 0, count, np.nan)
        size[:, column], logged[:, column] = scale.size, scale.logged
    for name, coefficients in fitted.coefficients.items():
        for term, values in zip(getattr(fitted.model, name).terms, coefficients.T, strict=True):
            if term.kind == "value":
                slope[:, term.covariate] = values
    year = fitted.of_year()
    return PanelEffects(slope, usual, size, logged, year[:, past:]), year[:, :past]


def item_data(demand: Array, covariates: Array, hierarchy: Hierarchy, timeline: Timeline) -> ItemData:
    """A block as the item model takes it. The (series, periods, covariates) cover the future too."""
    columns = _columns(covariates)

    def of(series: Array) -> list[Array]:
        return [values if len(values) == 1 else values[series] for values in columns]

    return ItemData(ArrayStore(hierarchy, demand), (), timeline, of, None, np.zeros((0, 2), np.int64))


def item_draws(
    model: PooledItems, data: ItemData, steps: Array, n: int, seed: int
) -> Iterator[tuple[Array, Array]]:
    """A few series at a time, with (series, steps, n) draws of the item model that meet no total."""
    forecast = model.forecast(model.fit(data), data)
    for series, law in zip(forecast.parts, forecast.laws, strict=True):
        for rows, draws in law.free_draws(steps, n, seed):
            yield series[rows], draws


def _columns(covariates: Array) -> list[Array]:
    """Each covariate as (series, periods), or as one row if all series share it."""
    return [
        values[:1] if np.array_equal(values, np.broadcast_to(values[0], values.shape), True) else values
        for values in np.moveaxis(covariates, 2, 0)
    ]


def _scaled(values: Array, logged: Array) -> Array:
    return np.where(logged, np.log(np.maximum(values, 1e-30)), values) if logged.any() else values
