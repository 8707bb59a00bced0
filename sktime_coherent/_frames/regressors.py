"""Regressors `X` by time alone, by some keys and time, or like `y`, as arrays."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from sktime_coherent._core.hierarchy.structure import group_sums
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.keys import bottom_mask, match_keys, series_label
from sktime_coherent._frames.panel import Panel, Rows, read_rows

MAX_CATEGORIES = 200

Term = tuple[Hashable, int | None]
"""A column of `X`, and which of its categories to indicate, if it has any."""


def encode(values: Array, category: int | None) -> Array:
    """A term's numbers from its column's `values`: those, or one `category`'s indicator. NaN stays NaN."""
    return values if category is None else np.where(np.isnan(values), values, values == category)


@dataclass(frozen=True, eq=False)
class Regressors:
    """All that is known of each column of `X`, in the past and in the future."""

    columns: dict[Hashable, Panel]
    """Numbers, or positions in `categories` with -1 for none of them. NaN is unknown."""
    categories: dict[Hashable, list[Hashable]]
    totals: dict[Hashable, Panel]
    """The same for the rows with ``"__total"``, if there are any."""

    @property
    def keys(self) -> pd.DataFrame:
        """The keys of the series of `X`."""
        return next(iter(self.columns.values())).keys

    def terms(self, name: Hashable) -> list[Term]:
        """The numeric terms of a column."""
        codes = range(len(self.categories[name])) if name in self.categories else [None]
        return [(name, code) for code in codes]

    def term_name(self, term: Term) -> str:
        """The column's name, or such as ``"event=Easter"``."""
        name, code = term
        return str(name) if code is None else f"{name}={self.categories[name][code]}"

    def require(self, past: pd.Index, times: pd.Index, series: pd.DataFrame) -> None:
        """Refuse to go on if `X` is missing for the `series` at the `times` that follow `past`.

        A column may be missing where it was at the end of the past, such as the price of an item not yet on
        sale, and anywhere if it had gaps in the past. It must not be missing altogether.
        """
        needed = np.setdiff1d(match_keys(series, self.keys), [-1])
        for name, panel in self.columns.items():
            missing = np.isnan(panel.on(times, np.nan).values[needed])
            if missing.any() and panel.calendar.isin(times).any():
                known = ~np.isnan(panel.on(past, np.nan).values[needed])
                missing &= known[:, -1:] & ~(known[:, :-1] & ~known[:, 1:]).any()
            if missing.any():
                row, period = np.argwhere(missing)[0]
                raise ValueError(
                    f"X is missing: the model was fitted with the column {name!r}, and has no value of it "
                    f"for {series_label(self.keys, needed[row], times[period])}. Pass X for all such times."
                )

    def by_series(self, name: Hashable, calendar: pd.Index) -> Array:
        """(series of X, periods) values of a column, or (1, periods) if all series agree."""
        values = self.columns[name].on(calendar, np.nan).values
        shared = _agreed(values)
        if shared is None:
            return values
        # Totals that reach further back than their children bring the calendar of that time.
        if name in self.totals:
            with_totals = _agreed(np.concatenate([shared, self.totals[name].on(calendar, np.nan).values]))
            return shared if with_totals is None else with_totals
        return shared

    def design(
        self, series: pd.DataFrame, summing: sparse.csr_array, calendar: pd.Index, n_past: int
    ) -> tuple[Array, list[str]]:
        """(nodes or 1, periods, regressors) floats for aggregates of `series`, and the regressors' names.

        A node gets the mean over its series. Categories become indicators. What is unknown is set to the
        node's mean over the first `n_past` periods.
        """
        weights = summing @ group_sums(match_keys(series, self.keys), len(self.keys)).T.astype(float)
        parts, names = [], []
        for name in self.columns:
            values = self.by_series(name, calendar)
            known = ~np.isnan(values)
            average = weights if len(values) > 1 else np.ones((1, 1))
            counts = average @ known
            for term in self.terms(name):
                sums = average @ np.nan_to_num(encode(values, term[1]))
                usual = sums[:, :n_past].sum(axis=1) / np.maximum(counts[:, :n_past].sum(axis=1), 1)
                parts.append(np.where(counts > 0, sums / np.maximum(counts, 1), usual[:, None]))
                names.append(self.term_name(term))
        if not parts:
            return np.zeros((1, len(calendar), 0)), names
        return np.stack(np.broadcast_arrays(*parts), axis=-1), names


def read_regressors(
    X: pd.DataFrame, series: pd.DataFrame, cutoff: pd.Index, earlier: Regressors | None = None
) -> Regressors:
    """Read `X`, over the `earlier` regressors, for the `series` of y."""
    if X.columns.has_duplicates:
        raise ValueError(f"X has the column {X.columns[X.columns.duplicated()][0]!r} twice.")
    rows = read_rows(X.index, "X", like=cutoff)
    for key in rows.keys:
        if key not in series:
            raise ValueError(f"X has the unknown level {key!r}. The keys of y are {list(series)}.")
    is_bottom = bottom_mask(rows.keys)
    parts: list[tuple[Rows, Array | slice]] = [(rows, slice(None))]
    if is_bottom.any() and not is_bottom.all():
        parts = [rows.select(is_bottom), rows.select(~is_bottom)]
    if earlier is None and rows.calendar[0] > cutoff[-1]:
        raise ValueError(
            f"X starts at {rows.calendar[0]}, after y ends. In fit it must cover the history too."
        )
    if earlier is None and (match_keys(series, rows.keys) < 0).all():
        raise ValueError(f"No series of X is a series of y: X begins with {series_label(rows.keys, 0)}.")

    columns, totals = (dict(earlier.columns), dict(earlier.totals)) if earlier else ({}, {})
    categories = {}
    for name in X if earlier is None else earlier.columns:
        if name not in X:
            raise ValueError(f"X is missing the column {name!r}, which it had in fit.")
        labels = _categories(X[name], name) if earlier is None else earlier.categories.get(name)
        if labels is None:
            values = rows.numbers(X[name])
        else:
            codes, found = pd.factorize(X[name])
            values = np.append(pd.Index(labels).get_indexer(found.tolist()), -1).astype(np.float32)[codes]
            categories[name] = labels
        for panels, (part, mask) in zip((columns, totals), parts, strict=False):
            panels[name] = part.panel(values[mask], np.nan, panels.get(name))
    return Regressors(columns, categories, totals)


def _agreed(values: Array) -> Array | None:
    """The one row that all rows agree on where they are known, if there is one."""
    lowest, highest = (side.reduce(values, axis=0, keepdims=True) for side in (np.fmin, np.fmax))
    return lowest if np.array_equal(lowest, highest, equal_nan=True) else None


def _categories(column: pd.Series, name: Hashable) -> list[Hashable] | None:
    """The labels of a column of categories or text, or None for numbers."""
    if column.dtype.kind in "biuf":
        return None
    labels = pd.Index(column.dropna().unique().tolist())
    if not isinstance(column.dtype, pd.CategoricalDtype):
        # Numbers with some text among them, or decimals in text, are a spoilt number and no category.
        decimals = labels.astype(str).str.fullmatch(r"\s*-?\d+[.,]\d+\s*")
        if labels.dtype.kind in "biuf" or 2 * np.count_nonzero(decimals) >= max(len(labels), 1):
            return None
    if len(labels) > MAX_CATEGORIES:
        raise ValueError(
            f"The column {name!r} of X is not numeric and has {len(labels):,} distinct values, such as "
            f"{labels[0]!r}; at most {MAX_CATEGORIES} are allowed. Convert it to numbers or drop it."
        )
    return pd.factorize(labels, sort=True)[1].tolist()
