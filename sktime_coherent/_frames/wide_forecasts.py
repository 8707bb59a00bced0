"""Tables of base forecasts and actual values with a row for each day, matched by their labels."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from sktime_coherent._core.hierarchy.blocks import Layout, resolve_levels
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import as_dates, as_stamps
from sktime_coherent._frames.expert_tables import COLUMN_LEVELS
from sktime_coherent._frames.panel import NotNumericError

_FLAT_LABEL = re.compile(r"(.+?)[\W_]+k?(\d+)[\W_]+(\d+)\)?")
"""Such as "vendor_24_1"."""


def numbers(table: Any, name: str) -> Array:
    """(days, columns) floats, refusing text and infinities."""
    if sparse.issparse(table):
        raise TypeError(f"{name} is sparse, but dense data is required. Convert it with toarray().")
    values = table.to_numpy() if isinstance(table, pd.DataFrame) else np.asarray(table)
    if values.ndim not in ((1, 2) if name == "y" else (2,)):
        raise ValueError(f"{name} has the shape {values.shape}. Reshape your data to a row for each day.")
    if not values.size:
        what = "feature" if len(values) else "sample"
        raise ValueError(f"{name} has 0 {what}(s) (shape={values.shape}) while a minimum of 1 is required.")
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, as {name} holds.")
    values = values.reshape(len(values), -1)
    if values.dtype.kind not in "biuf":
        cells = np.where(pd.isna(values), np.nan, values.astype(object))
        values = pd.to_numeric(cells.ravel(), errors="coerce").reshape(cells.shape)
        _refuse(table, name, np.isnan(values) & ~pd.isna(cells), "text", NotNumericError)
    values = np.asarray(values, float)
    _refuse(table, name, np.isinf(values), "an infinite value")
    return values


def _refuse(table: Any, name: str, bad: Array, what: str, error: type = ValueError) -> None:
    if bad.any():
        (row, column), frame = np.argwhere(bad)[0], pd.DataFrame(table)
        place = f"row {label(frame.index, row)}, column {label(frame.columns, column)}"
        raise error(
            f"{name} holds {what} in {place}. The argument must be free of strings, and each number finite."
        )


def _refuse_duplicates(index: pd.Index, what: str, name: str = "X") -> None:
    if not index.is_unique:
        raise ValueError(f"{name} has a duplicate {what}: {label(index, index.duplicated().argmax())}.")


def label(index: pd.Index, position: Any) -> str:
    return str(index[position : position + 1].tolist()[0])


def row_dates(table: Any) -> pd.DatetimeIndex | None:
    """The wall-clock dates of a table's rows, however they are written, if it has any."""
    index = getattr(table, "index", None)
    if not isinstance(index, pd.Index) or index.nlevels > 1 or index.dtype.kind in "biuf":
        return None
    if isinstance(index, pd.DatetimeIndex) and index.tz is None:
        return index
    try:
        stamps = as_stamps(index)
    except ValueError:
        return None
    dates = as_dates(stamps)
    # Within a day, the wall clock may show one time twice.
    return stamps if getattr(stamps, "tz", None) and not dates.is_unique else dates  # type: ignore[union-attr]


def _row_labels(table: Any) -> pd.Index | None:
    """Dates, or other labels unless they only count the rows."""
    index, dates = getattr(table, "index", None), row_dates(table)
    if dates is not None or not isinstance(index, pd.Index):
        return dates
    return None if isinstance(index, pd.RangeIndex) and index.step == 1 else index


def matching_rows(X: Any, y: Any, n_base: int, n_actual: int, partly: bool = False) -> Array:
    """For each row of `X`, that of `y` with its label. With `partly`, -1 stands for none."""
    if n_base != n_actual and not partly:
        raise ValueError(f"X has {n_base} rows and y has {n_actual}. They need one for each day.")
    left, right = _row_labels(X), _row_labels(y)
    if left is None or right is None:
        # Row numbers are labels too, if the other table has the same ones in another order.
        left, right = (
            part.index if isinstance(part, pd.DataFrame | pd.Series) else pd.Index([]) for part in (X, y)
        )
        if not (left.dtype.kind == right.dtype.kind == "i" and left.isin(right).all()):
            return matching_rows(None, None, n_base, n_actual) if partly else np.arange(n_base)
    if left.equals(right):
        return np.arange(n_base)
    _refuse_duplicates(right, "date", "y")
    rows = right.get_indexer(left)
    if (rows < 0).all() if partly else (rows < 0).any():
        raise ValueError(f"y has no row for {label(left, rows.argmin())}, which X has.")
    return rows


def time_order(X: Any, y: Any) -> Array | slice:
    """The rows of `X` oldest first, by its dates or else those of a `y` whose rows are in the same order."""
    name, dates = "X", row_dates(X)
    if dates is None:
        name, dates = "y", row_dates(y)
    if dates is None or (np.diff(dates.asi8) > 0).all():
        return slice(None)
    _refuse_duplicates(dates, "date", name)
    return dates.argsort()


def period_order(y: Any, actual: Array, single: Array) -> Array:
    """The columns of `y` in the order of time, if their labels are numbers, times or such as "h7".

    A day may also run from 6 to 5. Such a rotation is kept if it suits the (days, period) forecasts `single`.
    """
    columns, given = getattr(y, "columns", None), np.arange(actual.shape[1])
    if not isinstance(columns, pd.Index) or (isinstance(columns, pd.RangeIndex) and columns.step > 0):
        return given
    _refuse_duplicates(columns, "column", "y")
    texts = [str(column) for column in columns]
    if len({re.sub(r"\d+", "0", text) for text in texts}) > 1:
        return given
    order = np.array(sorted(given, key=lambda at: [int(digits) for digits in re.findall(r"\d+", texts[at])]))
    if (order == np.roll(given, -order[0])).all():
        return min((order, given), key=lambda chosen: np.nansum(np.abs(actual[:, chosen] - single)))
    return order


def column_names(X: Any) -> pd.Index | None:
    """The labels of the columns of `X`, of any kind."""
    labels = block_labels(X)
    return getattr(X, "columns", None) if labels is None and isinstance(X, pd.DataFrame) else labels


def read_layout(X: Any, n_columns: int, period: int, levels: Any) -> tuple[Layout, list[Hashable], Array]:
    """The layout, the experts' names, and where each of its columns is in `X`."""
    labels, names = block_labels(X), column_names(X)
    if labels is not None:
        return _labelled_layout(labels, period, levels)
    if names is not None:
        _refuse_duplicates(names, "column")
        parts = [_FLAT_LABEL.fullmatch(str(name)) for name in names]
        found = [(part[1], int(part[2]), int(part[3])) for part in parts if part]
        in_range = all(k and not period % k and 1 <= at <= period // k for _, k, at in found)
        if len(set(found)) == len(names) and in_range:
            return _labelled_layout(pd.MultiIndex.from_tuples(found), period, levels)
    return *_plain_layout(n_columns, period, levels), np.arange(n_columns)


def find_columns(X: Any, fitted: pd.Index | None, columns: Array) -> Array | None:
    """Where the `columns` among the `fitted` labels are in `X`; None if either only counts its columns."""
    names = column_names(X)
    if names is None or fitted is None:
        return None
    if names.is_(fitted):
        return columns
    if any(isinstance(part, pd.RangeIndex) for part in (names, fitted)) and set(names) != set(fitted):
        return None
    _refuse_duplicates(names, "column")
    found = (
        names.get_indexer(fitted[columns]) if names.nlevels == fitted.nlevels else np.full(len(columns), -1)
    )
    if (found < 0).any():
        raise ValueError(
            f"X is missing the column {label(fitted, columns[found.argmin()])}, which it had in fit. "
            "To combine the other forecasts, pass it as NaN."
        )
    return found


def block_labels(X: Any) -> pd.MultiIndex | None:
    """The columns ``(expert, k, position)``, if `X` has such."""
    columns = getattr(X, "columns", None)
    if not isinstance(columns, pd.Index):
        return None
    if columns.dtype == object and columns.nlevels == 1 and all(isinstance(c, tuple) for c in columns):
        columns = pd.MultiIndex.from_tuples(columns)
    if columns.nlevels == 1:
        return None
    if columns.nlevels != 3:
        raise ValueError(f"The columns of X must be (expert, k, position), not like {label(columns, 0)}.")
    names = list(columns.names)
    reordered = names != COLUMN_LEVELS and set(names) == set(COLUMN_LEVELS)
    return columns.reorder_levels(COLUMN_LEVELS) if reordered else columns


def _plain_layout(n_columns: int, period: int, levels: Any) -> tuple[Layout, list[Hashable]]:
    levels = resolve_levels(period, levels)
    n_experts, rest = divmod(n_columns, sum(period // k for k in levels))
    if rest:
        raise ValueError(
            f"X has {n_columns} columns, which is not all blocks of the lengths {levels} for each expert. "
            "Label the columns (expert, k, position), or set levels."
        )
    return Layout.of(period, levels, n_experts), list(range(n_experts))


def _labelled_layout(labels: pd.MultiIndex, period: int, levels: Any) -> tuple[Layout, list[Hashable], Array]:
    """The layout in a fixed order, the experts' names, and where each of its columns is among `labels`."""
    names, lengths, positions = labels.levels
    codes = np.array(labels.codes)
    length, position = (
        np.asarray(level if level.dtype.kind in "iu" else pd.to_numeric(level, errors="coerce"), float)[code]
        for level, code in ((lengths, codes[1]), (positions, codes[2]))
    )
    divisors = resolve_levels(period, None)
    valid = (length[:, None] == divisors).any(axis=1) & (codes >= 0).all(axis=0)
    valid &= (position % 1 == 0) & (position >= 1) & (position * length <= period)
    if not valid.all():
        raise ValueError(
            f"X has the column {label(labels, valid.argmin())}, an unknown level or position. With {period} "
            f"periods a day in y, k is one of {divisors}, and position runs from 1 to {period} / k."
        )
    order = np.lexsort([position, -length, codes[0]])
    if not np.diff([codes[0][order], length[order], position[order]]).any(axis=0).all():
        _refuse_duplicates(labels, "column")
    if levels is not None:
        order = order[np.isin(length[order], resolve_levels(period, levels))]
    used, expert = np.unique(codes[0][order], return_inverse=True)
    layout = Layout(period, expert, length[order].astype(int), position[order].astype(int) - 1)
    return layout, np.asarray(names, object)[used].tolist(), order
