"""Planners, forecasters and plain functions, as players of `simulate_orders`."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from sktime_coherent._core.inventory.budget import Limit
from sktime_coherent._core.inventory.shelf import Shelf
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.aligned import on_grid
from sktime_coherent._frames.calendar import as_stamps, conform, extend
from sktime_coherent._frames.keys import match_keys
from sktime_coherent._frames.long import long_index
from sktime_coherent._frames.panel import Panel, read_rows
from sktime_coherent._frames.stock import key_index
from sktime_coherent.newsvendor.placing import horizon

Policy = Callable[[Array, Array, Array], Array]


class Seen(NamedTuple):
    """What a shop has seen so far, as (series, periods) arrays."""

    sales: Array
    short: Array
    """Whether demand exceeded the stock."""
    stock: Array
    """On offer."""


class Player(Protocol):
    """Places the orders."""

    def __call__(self, seen: Seen, shelf: Shelf, due: Array) -> Array:
        """Each series' order. Only those that are `due` may order."""


def flag_reader(policy: Any) -> Any:
    """The part of a policy whose parameters name the columns of stock-outs, if any."""
    inner = getattr(policy, "forecaster", None)
    parts = getattr(policy, "imputer", None), getattr(inner, "imputer", None), inner, policy
    named = (part for part in parts if getattr(part, "stockout", None) or getattr(part, "stock", None))
    return next(named, None)


class OrderUpTo(NamedTuple):
    """A `Player` for a policy that gives levels. Its orders are cut alike to fit the shared limits."""

    policy: Policy
    budget: Limit | None
    capacity: Limit | None

    def __call__(self, seen: Seen, shelf: Shelf, due: Array) -> Array:
        level = np.broadcast_to(self.policy(*seen), due.shape)
        orders = shelf.up_to(level) * due
        until_arrival = seen.sales.mean(axis=1) * shelf.terms["lead_time"] if self.capacity else 0
        room = self.capacity and self.capacity.less(np.maximum(shelf.position - until_arrival, 0))
        for limit in filter(None, (room, self.budget)):
            share = np.minimum(limit.amount / np.maximum(limit.used(orders), 1e-300), 1)[limit.group]
            cut = np.where(orders == np.rint(orders), np.floor(orders * share + 1e-9), orders * share)
            orders = shelf.allowed(cut)
        return np.where(np.isnan(level), np.nan, orders)


class Learner:
    """A clone of an estimator, which learns from what the shop sees."""

    def __init__(self, model: Any, panel: Panel, names: list[Any], X: pd.DataFrame | None) -> None:
        self.model, self.panel, self.names, self.X = model.clone(), panel, names, X
        self.reader, self.n_read = flag_reader(model), 0

    def level(self, sales: Array, short: Array, stock: Array) -> Array:
        """A `Policy`: what a forecaster predicts for the next period."""
        self._read(Seen(sales, short, stock), fh=1)
        orders = self.model.predict(X=self._ahead(1))
        rows = read_rows(orders.index, like=self.panel.calendar)
        return rows.panel(orders.to_numpy(float).ravel()).values[match_keys(self.panel.keys, rows.keys), 0]

    def order(self, seen: Seen, shelf: Shelf, due: Array) -> Array:
        """A `Player`: what a planner orders."""
        self._read(seen)
        index, X = key_index(self.panel.keys), self._ahead(horizon(shelf.terms))
        stock = (
            pd.DataFrame(part, index, range(1, part.shape[1] + 1)) for part in (shelf.on_hand, shelf.on_order)
        )
        return np.asarray(self.model.order(*stock, X, due=bool(due.all()) or pd.Series(due, index)))

    def _read(self, seen: Seen, **options: Any) -> None:
        new, keys, reader = slice(self.n_read, seen.sales.shape[1]), self.panel.keys, self.reader
        times, (sales, short, stock) = self.panel.calendar[new], (part[:, new].ravel() for part in seen)
        y = pd.DataFrame({"sales": sales}, long_index(keys, times, self.names))
        X = y[[]] if self.X is None else on_grid(self.X, keys, times, self.names)
        if reader is not None and reader.stock is not None:
            X[reader.stock] = stock
        elif reader is not None:
            X[reader.stockout] = short if getattr(reader, "strict", False) else sales >= stock
        if getattr(reader, "hours_out", None) is not None:
            X[reader.hours_out] = np.nan
        X = X if X.shape[1] else None
        self.model.update(y, X=X) if self.n_read else self.model.fit(y, X=X, **options)
        self.n_read = new.stop

    def _ahead(self, n_steps: int) -> pd.DataFrame | None:
        """The coming periods' covariates. After the simulation and `X` have ended, their last values hold."""
        if self.X is None:
            return None
        keys, calendar = self.panel.keys, self.panel.calendar
        times = extend(calendar[self.n_read :][:1], n_steps - 1)
        end = max(calendar[-1], conform(as_stamps(self.X.index.unique(-1)), calendar, "X").max())
        known = np.count_nonzero(times <= end)
        rows = np.arange(len(keys))[:, None] * known + np.arange(n_steps).clip(max=known - 1)
        return (
            on_grid(self.X, keys, times[:known], self.names)
            .iloc[rows.ravel()]
            .set_axis(long_index(keys, times, self.names))
        )
