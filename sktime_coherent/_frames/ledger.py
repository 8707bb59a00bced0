"""Long frames of sales, stock-outs and covariates, read into arrays."""

import hashlib
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from sktime_coherent._core.demand.days import Days
from sktime_coherent._core.demand.state import SalesHistory
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import season_phases
from sktime_coherent._frames.feed import Feed
from sktime_coherent._frames.hindsight import betrays_stockouts
from sktime_coherent._frames.keys import match_keys, series_label
from sktime_coherent._frames.panel import Panel, Rows, read_rows
from sktime_coherent._frames.regressors import Regressors, on_demand, read_regressors
from sktime_coherent._frames.sales import RETURNS_IN_ANY_UPDATE, demand

_REMEMBERED = 28
"""Past periods of the covariates that tell whether a column has gaps."""
_RECORDED = Days._fields.index("phase")
"""The fields before it are read from the frames."""
_INSPECTED = 200_000
"""Cells that tell whether a column gives the stock-outs away."""


class ColumnRoles(NamedTuple):
    """What the columns of `X` mean."""

    flag: Hashable | None
    is_stock: bool
    """Whether the column `flag` holds the stock, and not a flag."""
    covariates: list[Hashable] | None
    """None for all columns that are not known only `afterwards`."""
    afterwards: tuple[Hashable, ...] = ()
    hours_out: Hashable | None = None
    opening_hours: float = 1.0


class Entries(NamedTuple):
    """What a frame adds to a history."""

    past: Days | None
    """The whole history up to its old end, if the frame changed it or brought new series."""
    source: Array | None
    """With `past`: each series' old row, or -1 if it is new or changed."""
    new: Days | None
    """The periods after the old end."""


@dataclass(frozen=True, eq=False)
class Ledger:
    """The labels of a history's rows and periods, and what is known of the covariates to come."""

    columns: ColumnRoles
    keys: pd.DataFrame
    calendar: pd.Index
    regressors: Regressors | None
    cycle: int
    """The periods after which all seasons repeat."""
    feed: Feed | None = None

    @classmethod
    def open(
        cls, rows: Rows, y: pd.DataFrame, X: pd.DataFrame | None, columns: ColumnRoles, cycle: int = 1
    ) -> tuple[Self, Days]:
        """Read a first history, whose index gave `rows`."""
        values, known = demand(rows, y.iloc[:, 0]), None
        if X is not None:
            names = columns.covariates
            if names is None:
                names = [name for name in X.columns.unique() if name not in columns.afterwards]
            _require_columns(X, names, "Name the known covariates with covariates=[...].")
            known = X[names] if names else None
        elif columns.covariates:
            raise ValueError(f"X is missing, but covariates={columns.covariates!r} names columns of it.")
        feed, panel = Feed.open(rows, values, on_demand(known, rows.keys, rows.calendar))
        regressors = None if known is None else read_regressors(known, rows.keys, rows.calendar, feed=feed)
        ledger = cls(columns, rows.keys, rows.calendar, regressors, cycle, feed)
        sales = panel.values
        flags, time_out = ledger.stockouts(rows, y, X, rows.calendar, sales)
        if X is not None and columns.covariates is None:
            ledger.refuse_hindsight(X, sales, flags == 1)
        ledger.unmiss(sales, flags)
        days = Days.of(
            sales, flags == 1, ledger.phases(rows.calendar), ledger.covariates(rows.calendar), time_out
        )
        return ledger.trimmed(), days

    def enter(
        self, rows: Rows, y: pd.DataFrame, X: pd.DataFrame | None, history: SalesHistory, gap: float = 0.0
    ) -> tuple[Self, Entries]:
        """Read new or corrected rows. A `gap` of NaN makes the periods before them unknown, if new."""
        values, end = demand(rows, y.iloc[:, 0], RETURNS_IN_ANY_UPDATE), self.calendar[-1]
        feed = self.feed or Feed.of(Panel(self.keys, self.calendar, history.read().sales))
        feed, sales = feed.enter(
            rows, values, lambda n: history.read(last=n).sales, partial(self._all_covariates, X, history)
        )
        keys, window, calendar, first = sales.keys, sales.calendar, feed.calendar, rows.calendar[0]
        sales.values[:, (window > end) & (window < first)] += gap
        source = np.arange(len(keys)) if keys is self.keys else match_keys(keys, self.keys)
        ledger = replace(self.with_covariates(X, keys), keys=keys, calendar=calendar, feed=feed)
        n_new = int(np.count_nonzero(window > end))
        if n_new:
            ledger.require(
                self.calendar, window[-n_new:][~feed.missed[-n_new:]], feed.on_time(self.keys), observed=True
            )

        n_past = len(window) - n_new
        before = _widened(history.read(last=n_past), source, n_past)
        (flags, time_out), covariates = (
            ledger.stockouts(rows, y, X, window, sales.values),
            ledger.covariates(window),
        )
        for given, kept in (
            (flags, before.sold_out),
            (covariates, before.covariates),
            (time_out, before.time_out),
        ):
            # Flags go with their sales: X alone does not rewrite the past.
            given[:, : min(n_past, np.count_nonzero(window < first))] = np.nan
            np.copyto(given[:, :n_past], kept, where=np.isnan(given[:, :n_past]))
        ledger.unmiss(sales.values, flags)
        days = Days.of(sales.values, flags == 1, self.phases(window), covariates, time_out)
        new = Days(*(np.ascontiguousarray(field[:, n_past:]) for field in days)) if n_new else None

        changed = source < 0
        for now, then in zip(days[:_RECORDED], before, strict=False):
            differs = (now[:, :n_past] != then) & ~(np.isnan(now[:, :n_past]) & np.isnan(then))
            changed |= differs.reshape(len(keys), -1).any(axis=1)
        if not changed.any() and calendar[0] == self.calendar[0]:
            return ledger.trimmed(), Entries(None, None, new)
        past = _widened(history.read(), source, len(calendar) - n_new)
        past = past._replace(sales=past.sales.astype(days.sales.dtype, copy=False))
        past.phase[:] = self.phases(calendar[: len(calendar) - n_new])
        for whole, part in zip(past[:_RECORDED], days, strict=False):
            whole[:, -n_past:] = part[:, :n_past]
        return ledger.trimmed(), Entries(past, np.where(changed, -1, source), new)

    def unmiss(self, sales: Array, flags: Array) -> None:
        """In the last periods' `sales`: a series that has no row because it was sold out sold nothing."""
        if (feed := self.feed) is not None and (feed.missed.any() or len(feed.late[0])):
            lacking = np.tile(feed.missed, (len(sales), 1))
            lacking[feed.late] = True
            sales[(flags == 1) & lacking[:, -sales.shape[1] :]] = 0

    def future(self, X: pd.DataFrame | None, times: pd.Index) -> Array:
        """(series, times, covariates) after the history. No flag is read."""
        ledger = self.with_covariates(X, self.keys)
        ledger.require(self.calendar, times, self.keys)
        return ledger.covariates(times, unseen=np.nan)  # or else "not open" would mean closed

    def with_covariates(self, X: pd.DataFrame | None, keys: pd.DataFrame) -> Self:
        """With the covariates in `X` laid over those that are known."""
        if self.regressors is None or X is None or not any(name in X for name in self.regressors.columns):
            return self
        return replace(self, regressors=read_regressors(X, keys, self.calendar[-1:], self.regressors))

    def require(self, past: pd.Index, times: pd.Index, keys: pd.DataFrame, observed: bool = False) -> None:
        """Refuse to go on without the covariates at `times`."""
        if self.regressors is not None:
            try:
                self.regressors.require(past[-_REMEMBERED:], times, keys, observed)
            except ValueError as error:
                raise ValueError(f"{error} Or leave the column out with covariates=[...].") from None

    def seeds(self, seed: int) -> Array:
        """(series, 2) seeds that follow from `seed` and each series' own key."""
        return key_seeds(self.keys, seed)

    def phases(self, times: pd.Index) -> Array:
        """Each time's place in the cycle."""
        return season_phases(times, self.cycle).astype(np.min_scalar_type(self.cycle))

    def stockouts(
        self, rows: Rows, y: pd.DataFrame, X: pd.DataFrame | None, times: pd.Index, sales: Array
    ) -> tuple[Array, Array]:
        """(series, times) flags, and the `Days.time_out`. NaN is where `X` does not say."""
        name, is_stock, _, _, hours, opening = self.columns
        flags = np.full(sales.shape, np.nan, np.float32)
        time_out = np.full((*sales.shape, int(hours is not None)), np.nan, np.float32)
        if X is None or (name is None and hours is None):
            return flags, time_out
        same = X.index is y.index or (X.index.names == y.index.names and X.index.equals(y.index))
        given = replace(rows, name="X") if same else self._rows_beside(rows, X)

        def column(name: Hashable, is_wrong: Callable[[Array], Array], rule: str) -> Array:
            _require_columns(
                X, [name], "Name its column of stock-outs, or pass stockout=None if there are none."
            )
            values = given.numbers(X[name])
            if (wrong := is_wrong(values) & ~np.isnan(values)).any():
                found = f"{values[wrong][0]:g} at {given.label(int(wrong.argmax()))}"
                raise ValueError(f"The column {name!r} of X must hold " + rule.replace("{}", found, 1))
            return given.panel(values, np.nan).for_series(self.keys, times)

        if is_stock:
            stock = column(name, np.isinf, "")
            flags = np.where(np.isnan(stock), np.nan, sales >= stock * (1 - 1e-6))
        elif name is not None and (hours is None or name in X):
            rule = f"flags (True, False, 1 or 0), but is {{}}. If it is the stock, pass stock={name!r}."
            flags = column(name, lambda values: (values != 0) & (values != 1), rule)
        if hours is not None:
            rule = f"numbers from 0 to opening_hours={opening:g}, but is {{}}."
            time_out[..., 0] = column(hours, lambda values: (values < 0) | (values > opening), rule) / opening
            flags = np.fmax(flags, np.sign(time_out[..., 0]))
        return flags, time_out

    def _rows_beside(self, rows: Rows, X: pd.DataFrame) -> Rows:
        """The rows of `X`, which must have something in common with the `rows` of y."""
        given = read_rows(X.index, "X", like=rows.calendar)
        for key in given.keys:
            if key not in self.keys:
                raise ValueError(f"X has the unknown level {key!r}. The keys of y are {list(self.keys)}.")
        if (match_keys(rows.keys, given.keys) < 0).all():
            raise ValueError(f"No series of X is a series of y: X begins with {series_label(given.keys, 0)}.")
        if given.calendar[-1] < rows.calendar[0]:
            raise ValueError(f"X ends at {given.calendar[-1]}, before y begins at {rows.calendar[0]}.")
        return given

    def refuse_hindsight(self, X: pd.DataFrame, sales: Array, sold_out: Array) -> None:
        """Refuse a covariate that tells the stock-outs apart as only a record of them could."""
        if self.regressors is None or not sold_out.any():
            return
        some = slice(None, None, max(sales.size // _INSPECTED, 1))
        keys, unrecorded = (
            self.keys[some],
            X[[name for name in self.columns.afterwards if name in X]].isna().all(axis=1),
        )
        for name, panel in self.regressors.columns.items():
            is_foreseen = panel.calendar[-1] > self.calendar[-1] and (X[name].notna() & unrecorded).any()
            if not is_foreseen and betrays_stockouts(
                panel.for_series(keys, self.calendar), sales[some], sold_out[some]
            ):
                raise ValueError(
                    f"The column {name!r} of X tells which periods sold out, so it seems to be known only "
                    f"afterwards and cannot be a covariate. Name it with hours_out= or stock=, or drop "
                    "it. If it is known in advance, list it in covariates=[...]."
                )

    def covariates(self, times: pd.Index, unseen: float = -1) -> Array:
        """(series, times, covariates), as `Regressors.at` gives them."""
        if self.regressors is None:
            return np.empty((len(self.keys), len(times), 0), np.float32)
        return self.regressors.at(self.keys, times, unseen)

    def _all_covariates(
        self, X: pd.DataFrame | None, history: SalesHistory, keys: pd.DataFrame, times: pd.Index
    ) -> Array:
        """For some series at `times` that span the `history`, which holds what is `trimmed` here."""
        values, old = (
            replace(self.with_covariates(X, keys), keys=keys).covariates(times),
            match_keys(keys, self.keys),
        )
        past = values[:, times.get_loc(self.calendar[0]) :][:, : len(history)]
        np.copyto(past, history.read(old).covariates, where=np.isnan(past) & (old >= 0)[:, None, None])
        return values

    def trimmed(self) -> Self:
        """Without the covariates of the distant past, which the history holds.

        A table of events stays whole: a correction would read what it lacks as no event.
        """
        if self.regressors is None or self.regressors.reading.events:
            return self
        return replace(self, regressors=self.regressors.since(self.calendar[-_REMEMBERED:][0]))


def key_seeds(keys: pd.DataFrame, seed: int) -> Array:
    """(series, 2) seeds that follow from `seed` and each series' own key."""
    labels = zip(*(keys[name].tolist() for name in keys), strict=True) if keys.size else [()]
    digests = b"".join(
        hashlib.blake2b(repr([*map(str, key)]).encode(), digest_size=8).digest() for key in labels
    )
    return np.stack([np.full(len(keys), seed, np.uint64), np.frombuffer(digests, "<u8")], axis=1)


def _require_columns(X: pd.DataFrame, names: list[Hashable], advice: str) -> None:
    for name in names:
        count = list(X.columns).count(name)
        if count != 1:
            problem = f"has the column {name!r} twice" if count else f"has no column {name!r}"
            raise ValueError(f"X {problem}: its columns are {list(X.columns)}. {advice}")


def _widened(days: Days, source: Array, length: int) -> Days:
    """A copy of the rows `source` of `days`, padded at the front to `length`. Row -1 has had no sale."""
    fields = []
    for field, fill in zip(days, (0, False, np.nan, np.nan, 0, 0), strict=True):
        wide = np.full((len(source), length, *field.shape[2:]), fill, field.dtype)
        wide[source >= 0, length - field.shape[1] :] = field[source[source >= 0]]
        fields.append(wide)
    return Days(*fields)
