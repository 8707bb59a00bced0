"""Sum a long frame to every level of its hierarchy."""

import numpy as np
import pandas as pd
from scipy import sparse

from sktime_coherent._core.hierarchy.structure import Hierarchy
from sktime_coherent._frames.keys import code_keys, match_keys, node_keys, sort_order
from sktime_coherent._frames.long import long_index
from sktime_coherent._frames.panel import bottom_rows, read_rows


def aggregate(y: pd.DataFrame | pd.Series, hierarchy: str | None = None) -> pd.DataFrame | pd.Series:
    """Sum `y` to every level of a hierarchy.

    Parameters
    ----------
    y : pandas.DataFrame or pandas.Series
        Indexed by keys and then time. An absent row counts as zero, and a NaN makes every sum above
        it NaN. Rows that already hold ``"__total"`` are kept as they are.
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
    bottom, is_bottom = bottom_rows(rows)
    matrix, keys = _sorted_nodes(bottom.keys, hierarchy)
    columns = [rows.numbers(frame.iloc[:, column]) for column in range(frame.shape[1])]
    sums = np.stack(
        [(matrix @ bottom.panel(c[is_bottom]).values.astype(float)).ravel() for c in columns], axis=1
    )
    index = long_index(keys, bottom.calendar, frame.index.names)
    result = pd.DataFrame(sums, index, frame.columns)
    if bottom is not rows:
        given = np.delete(np.arange(len(frame)), is_bottom)
        node = match_keys(rows.keys, keys)[rows.series[given]]
        period = bottom.calendar.get_indexer(rows.calendar)[rows.period[given]]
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
    matrix, keys = _sorted_nodes(bottom_rows(read_rows(y.index))[0].keys, hierarchy)
    return matrix.astype(float), keys


def _sorted_nodes(bottom_keys: pd.DataFrame, formula: str | None) -> tuple[sparse.csr_array, pd.DataFrame]:
    codes, values = code_keys(bottom_keys)
    structure = Hierarchy(codes, list(bottom_keys), formula)
    keys = node_keys(structure.node_codes(), values, structure.names)
    order = sort_order(keys)
    return structure.summing_matrix()[order], keys.iloc[order].reset_index(drop=True)
