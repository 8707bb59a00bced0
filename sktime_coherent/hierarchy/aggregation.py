"""Sum a long frame to every level of its hierarchy."""

import numpy as np
import pandas as pd
from scipy import sparse

from sktime_coherent._core.hierarchy.structure import Hierarchy
from sktime_coherent._frames.calendar import locate
from sktime_coherent._frames.feed import unknown_periods
from sktime_coherent._frames.keys import (
    bottom_mask,
    code_keys,
    match_keys,
    membership,
    node_keys,
    series_label,
    sort_order,
)
from sktime_coherent._frames.long import long_index
from sktime_coherent._frames.panel import bottom_rows, count_rows, read_rows
from sktime_coherent._frames.spacing import check_spacing


def aggregate(y: pd.DataFrame | pd.Series, hierarchy: str | None = None) -> pd.DataFrame | pd.Series:
    """Sum `y` to every level of a hierarchy.

    Parameters
    ----------
    y : pandas.DataFrame or pandas.Series
        Indexed by keys and then time. An absent row counts as zero, and a NaN makes every sum above
        it NaN, as does a period that the feed missed. Rows that already hold ``"__total"`` are kept as
        they are.
    hierarchy : str, optional
        A formula in which ``/`` nests and ``*`` crosses. By default the keys nest in index order.

    Returns
    -------
    pandas.DataFrame or pandas.Series
        Every node at every time that the bottom series span, sorted, with ``"__total"`` for the keys
        that are summed over.

    Examples
    --------
    >>> index = pd.MultiIndex.from_product([["a", "b"], [0]], names=["shop", "day"])
    >>> aggregate(pd.Series([1, 2], index)).to_dict()
    {('__total', 0): 3.0, ('a', 0): 1.0, ('b', 0): 2.0}
    """
    frame = y.to_frame() if y.ndim == 1 else y
    rows = read_rows(frame.index)
    check_spacing(rows.calendar, count_rows(rows.period, len(rows.calendar)), "y")
    bottom, is_bottom = bottom_rows(rows)
    _refuse_orphans(bottom.keys, rows.keys[~bottom_mask(rows.keys)])
    matrix, keys = _sorted_nodes(bottom.keys, hierarchy)
    columns = [rows.numbers(frame.iloc[:, column]) for column in range(frame.shape[1])]
    sums = np.stack(
        [(matrix @ bottom.panel(c[is_bottom]).values.astype(float)).ravel() for c in columns], axis=1
    )
    missed = unknown_periods((bottom, columns[0][is_bottom]))
    sums.reshape(len(keys), len(missed), -1)[:, missed] = np.nan
    index = long_index(keys, bottom.calendar, frame.index.names)
    result = pd.DataFrame(sums, index, frame.columns)
    if bottom is not rows:
        given = np.delete(np.arange(len(frame)), is_bottom)
        node = match_keys(rows.keys, keys)[rows.series[given]]
        period = locate(bottom.calendar, rows.calendar)[rows.period[given]]
        values = np.stack([column[given] for column in columns], axis=1)
        inside = (node >= 0) & (period >= 0)
        result.iloc[(node * len(bottom.calendar) + period)[inside]] = values[inside]
        if not inside.all():
            outside = given[~inside]
            arrays = [rows.keys[key].to_numpy()[rows.series[outside]] for key in keys]
            index = pd.MultiIndex.from_arrays(
                [*arrays, rows.calendar[rows.period[outside]]], names=index.names
            )
            result = pd.concat([result, pd.DataFrame(values[~inside], index, frame.columns)]).sort_index()
    return result.iloc[:, 0].rename(y.name) if y.ndim == 1 else result


def summing_matrix(
    y: pd.DataFrame | pd.Series, hierarchy: str | None = None
) -> tuple[sparse.csr_array, pd.DataFrame]:
    """The sparse matrix that `aggregate` applies to the sorted bottom series, and the keys of its rows."""
    rows = read_rows(y.index)
    bottom = bottom_rows(rows)[0].keys
    _refuse_orphans(bottom, rows.keys[~bottom_mask(rows.keys)])
    matrix, keys = _sorted_nodes(bottom, hierarchy)
    return matrix.astype(float), keys


def _refuse_orphans(bottom: pd.DataFrame, totals: pd.DataFrame) -> None:
    """The sums above a total without children would lack it."""
    if len(totals) and (lonely := membership(bottom, totals).sum(axis=1) == 0).any():
        raise ValueError(
            f"y has the total {series_label(totals, int(lonely.argmax()))}, but no series below it. To count "
            "it as a series, replace '__total' in its keys by a name such as 'all'."
        )


def _sorted_nodes(bottom_keys: pd.DataFrame, formula: str | None) -> tuple[sparse.csr_array, pd.DataFrame]:
    codes, values = code_keys(bottom_keys)
    structure = Hierarchy(codes, list(bottom_keys), formula)
    keys = node_keys(structure.node_codes(), values, structure.names)
    order = sort_order(keys)
    return structure.summing_matrix()[order], keys.iloc[order].reset_index(drop=True)
