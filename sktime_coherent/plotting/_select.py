"""One node's rows, out of the long frames that the estimators take and return."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from sktime_coherent._core.typing import Array
from sktime_coherent._frames.keys import TOTAL, match_keys, read_keys, series_label, total_mask
from sktime_coherent._frames.panel import read_rows


def find_node(index: pd.Index, node: Any, name: str, inner: int = 1) -> pd.DataFrame:
    """The keys of `node`, as one row. `index` ends in `inner` levels that are not keys."""
    keys = read_keys(index.droplevel(list(range(-inner, -1))), name)[0]
    if node is None and len(keys) == 1:
        return keys
    given = node if isinstance(node, Mapping | tuple) else () if node is None else (node,)
    named = given if isinstance(given, Mapping) else dict(zip(keys, given, strict=False))
    if len(named) < len(given) or not set(named) <= set(keys):
        raise ValueError(f"node is {node!r}, but the keys of {name} are {list(keys)}.")
    wanted = pd.DataFrame({key: [named.get(key, TOTAL)] for key in keys}, index=[0])
    if match_keys(wanted, keys)[0] >= 0:
        return wanted
    matching = keys[match_keys(keys, wanted[list(named)]) >= 0]
    if len(matching) == 1:
        return matching.reset_index(drop=True)
    advice = " Aggregates need a model with return_totals=True." if len(matching) else ""
    raise ValueError(
        f"{name} has no series {series_label(wanted, 0)}. Choose one with node, such as "
        f"node={tuple(keys.iloc[:1].astype(object).iloc[0])!r}.{advice}"
    )


def node_title(node: pd.DataFrame) -> str:
    """The keys that a node keeps apart, or "Total"; empty for a series without keys."""
    kept = node.loc[:, ~total_mask(node)[0]]
    return ", ".join(str(kept[key].iloc[0]) for key in kept) or ("Total" if node.shape[1] else "")


def node_rows(frame: pd.DataFrame | pd.Series, node: pd.DataFrame, name: str) -> pd.DataFrame:
    """The rows of `node` as floats, sorted and indexed by time alone."""
    frame, rows = pd.DataFrame(frame), read_rows(frame.index, name)
    if not set(rows.keys) <= set(node):
        raise ValueError(f"{name} has the keys {list(rows.keys)}, but should have {list(node)}.")
    chosen = np.flatnonzero(rows.series == match_keys(node, rows.keys)[0])
    if len(chosen) == 0:
        raise ValueError(f"{name} has no series {series_label(node, 0)}.")
    values = np.column_stack([rows.numbers(column)[chosen] for _, column in frame.items()])
    return pd.DataFrame(values, rows.calendar[rows.period[chosen]], frame.columns, float).sort_index()


def node_series(frame: pd.DataFrame | pd.Series, node: pd.DataFrame, name: str) -> pd.Series:
    """`node_rows` of a frame with one column."""
    if np.shape(frame)[1:] > (1,):
        raise ValueError(f"{name} must have one column, but has {list(frame.columns)}.")
    return node_rows(frame, node, name).iloc[:, 0]


def read_quantiles(frame: pd.DataFrame | pd.Series, name: str) -> tuple[pd.DataFrame, Array]:
    """The columns in ascending order of probability, and those probabilities."""
    if frame.ndim == 2 and frame.columns.nlevels <= 2:
        alpha = np.asarray(pd.to_numeric(frame.columns.get_level_values(-1), errors="coerce"), float)
        if ((alpha >= 0) & (alpha <= 1)).all() and 0 < len(set(alpha)) == len(alpha):
            return frame.iloc[:, np.argsort(alpha)], np.sort(alpha)
    raise ValueError(f"{name} must hold quantiles of one variable, as predict_quantiles returns them.")


def variable(frame: pd.DataFrame | pd.Series) -> str:
    """The name of what a forecast is of; empty if it has none."""
    label = frame.name if frame.ndim == 1 else frame.columns.get_level_values(0)[0]
    return label if isinstance(label, str) else ""
