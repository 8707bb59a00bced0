"""Stock on hand, orders under way and shared limits, matched to series by label."""

import re
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from sktime_coherent._core.inventory.budget import Limit
from sktime_coherent._core.inventory.terms import Stock
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import as_stamps, covering, span
from sktime_coherent._frames.keys import group_keys, match_keys, series_label
from sktime_coherent._frames.per_series import per_series

_STEP = re.compile(r"\d{1,3}(\.0)?")
"""A step, also as text or a float. Longer text may be a year or a date."""


def key_index(keys: pd.DataFrame) -> pd.Index:
    """An index with an entry for each series."""
    return keys.set_index(list(keys)).index if keys.shape[1] else pd.RangeIndex(1)


def read_stock(on_hand: Any, on_order: Any, keys: pd.DataFrame, cutoff: pd.Index, terms: Array) -> Stock:
    """The stock of the series `keys` at the end of the period `cutoff`."""
    life = terms["shelf_life"]
    if isinstance(on_hand, pd.DataFrame) and (on_hand.shape[1] != 1 or _are_steps(on_hand.columns)):
        held = _by_series("on_hand", on_hand, keys, complete=True)
        lives: Array = _steps("on_hand", on_hand.columns, held, keys, cutoff)[None]
        _refuse((held > 0) & (lives > life[:, None]), held, keys, "on_hand", "It outlasts the shelf_life.")
        lives = np.where(life[:, None] < np.inf, lives, np.inf)
    else:
        held, lives = read_amounts("on_hand", on_hand, keys)[:, None], np.maximum(life - 1, 1)[:, None]
    advice = "Only backorders=True allows that. If the count is wrong, pass on_hand.clip(lower=0)."
    _refuse((held < 0) & ~terms["backorders"][:, None], held, keys, "on_hand", advice)

    table = _wide(on_order, keys)
    coming = _by_series("on_order", table, keys, complete=False)
    _refuse(coming < 0, coming, keys, "on_order", "An order cannot be negative.")
    return Stock.of(held, lives, coming, _steps("on_order", table.columns, coming, keys, cutoff), life)


def read_amounts(name: str, value: Any, keys: pd.DataFrame) -> Array:
    """A finite number for each series, from one for all, or from a Series or dict by all of the keys."""
    if isinstance(value, Real):
        value = pd.Series(float(value), key_index(keys))
    value = pd.Series(dict(value)) if isinstance(value, Mapping) else value
    if not isinstance(value, pd.Series | pd.DataFrame) or np.shape(value)[1:] > (1,):
        raise ValueError(
            f"{name} must be a number, or a Series or dict by {list(keys)}, not a {type(value).__name__}."
        )
    return _by_series(name, pd.DataFrame(value), keys, complete=True)[:, 0]


def read_limit(name: str, value: Any, use: Array, keys: pd.DataFrame) -> Limit:
    """One limit for all series, or one for each value of the keys that index it."""
    amounts, group = per_series(name, value, keys, allow_limits=True), np.zeros(len(keys), np.int64)
    if not isinstance(value, Real):
        names = value.index.names if isinstance(value, pd.Series) else [None]
        group = group_keys(keys if None in names else keys[names])[1]
    return Limit(group, amounts[np.unique(group, return_index=True)[1]], use)


def _wide(on_order: Any, keys: pd.DataFrame) -> pd.DataFrame:
    """`on_order` with a row for each series, and a column for each step or time."""
    on_order = pd.Series(dict(on_order)) if isinstance(on_order, Mapping) else on_order
    if on_order is None or (isinstance(on_order, pd.Series | pd.DataFrame) and on_order.empty):
        return pd.DataFrame(index=key_index(keys))
    if isinstance(on_order, list | tuple) and keys.shape[1] == 0:
        return pd.DataFrame([on_order], columns=range(1, len(on_order) + 1))
    if isinstance(on_order, pd.DataFrame):
        is_text_of_time = isinstance(name := on_order.columns[0], str) and name[:1].isdigit()
        if on_order.shape[1] > 1 or is_text_of_time or _are_steps(on_order.columns):
            return on_order
        on_order = on_order.iloc[:, 0]
    if not isinstance(on_order, pd.Series) or on_order.index.nlevels != keys.shape[1] + 1:
        raise ValueError(
            f"on_order must say when each order arrives: a DataFrame by {list(keys)} with a column for each "
            "step or time, or a Series by those keys and then the step or time."
        )
    levels = list(range(on_order.index.nlevels))
    sums = on_order.groupby(level=levels, observed=True, dropna=False).sum()
    return sums.unstack() if keys.shape[1] else sums.to_frame().T


def _by_series(name: str, table: pd.DataFrame, keys: pd.DataFrame, complete: bool) -> Array:
    """(series, columns) numbers. Unless the table must be `complete`, what it lacks is zero."""
    labels = table.index.to_frame(index=False)
    if keys.shape[1] == 0:
        labels = labels.iloc[:, :0]
    elif labels.shape[1] == keys.shape[1] and set(table.index.names) == {None}:
        labels.columns = keys.columns
    if set(labels) != set(keys):
        raise ValueError(f"{name} must be indexed by {list(keys)}, but is by {list(table.index.names)}.")
    rows = np.arange(len(keys)) if labels.equals(keys) else match_keys(labels.astype(object), keys)
    if (rows < 0).any():
        unknown = series_label(labels, int(rows.argmin()))
        raise ValueError(f"{name} has {unknown}, which has no sales history. Drop it, or add it with update.")
    counts = np.bincount(rows, minlength=len(keys))
    if complete and counts.max() > 1:
        raise ValueError(f"{name} has {series_label(keys, int(counts.argmax()))} more than once.")
    numbers = (
        table if all(t.kind in "biuf" for t in table.dtypes) else table.apply(pd.to_numeric, errors="coerce")
    )
    given = numbers.to_numpy(float, na_value=np.nan)
    if (bad := ~np.isfinite(given) & table.notna().to_numpy(bool)).any():
        row, column = np.argwhere(bad)[0]
        raise ValueError(
            f"{name} is {table.iat[row, column]!r} for {series_label(labels, row)}. "
            "It must be a finite number."
        )
    if complete and (known := np.bincount(rows, ~np.isnan(given).all(axis=1), len(keys))).min() == 0:
        raise ValueError(
            f"{name} has no value for {series_label(keys, int(known.argmin()))}. Pass 0 for none."
        )
    values = np.zeros((len(keys), table.shape[1]))
    np.add.at(values, rows, np.nan_to_num(given))
    return values


def _are_steps(columns: pd.Index) -> bool:
    """Whether a frame's only column is named by a step or a time, and not by what it holds."""
    return not isinstance(columns[0], str) and columns[0] != 0


def _steps(name: str, columns: pd.Index, values: Array, keys: pd.DataFrame, cutoff: pd.Index) -> Array:
    """The step after the `cutoff` that each column stands for."""
    if all(isinstance(column, Integral) or _STEP.fullmatch(str(column)) for column in columns):
        steps = np.asarray(columns, float).astype(np.int64)
        if steps.min(initial=1) < 1:
            raise ValueError(f"{name} has the column {steps.min()}, but steps count from 1, the next period.")
        return steps
    try:
        stamps = as_stamps(columns)
    except ValueError:
        raise ValueError(f"The columns of {name} must be steps or times, not {list(columns)}.") from None
    stretch, positions = covering(cutoff, stamps, name)
    calendar = span(cutoff, min(stretch[0], cutoff[0]), max(stretch[-1], cutoff[0]))
    steps = positions + calendar.get_loc(stretch[0]) - calendar.get_loc(cutoff[0])
    advice = f"Its time is not after the last period of the sales, {cutoff[0]}."
    _refuse((values != 0) & (steps < 1), values, keys, name, advice)
    return np.asarray(steps)


def _refuse(wrong: Array, values: Array, keys: pd.DataFrame, name: str, advice: str) -> None:
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise ValueError(f"{name} is {values[row, column]:g} for {series_label(keys, row)}. {advice}")
