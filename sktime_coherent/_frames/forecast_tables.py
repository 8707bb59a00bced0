"""Tables of forecasts as other packages write them: which series and time a row is, and what a column is."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from sktime_coherent._core.hierarchy.structure import group_sums
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.keys import TOTAL, code_keys, group_keys, match_keys, series_label, total_mask
from sktime_coherent._frames.nodes import Nodes

_TIMES, _IDS = ("ds", "timestamp"), ("unique_id", "item_id", "id")
_NO_FORECASTS = "target_name", "cutoff"
_BOUND = re.compile(r"(?:.*-)?(lo|hi)-(\d+\.?\d*)")


def indexed(table: Any, names: Sequence[Hashable], nodes: Nodes, what: str) -> pd.DataFrame:
    """`table` with any sample, some of the keys and then the time as its index.

    `names` are those of `y`'s.
    """
    if not isinstance(table, pd.DataFrame | pd.Series):
        raise ValueError(f"{what} must be a pandas DataFrame or Series, not {type(table).__name__}.")
    frame, keys = pd.DataFrame(table), list(names[:-1])
    if frame.columns.nlevels == 1 and any(name in frame for name in [names[-1], *_TIMES, *keys, *_IDS]):
        frame = frame.reset_index(drop=not any(frame.index.names))
        time = next((name for name in [names[-1], *_TIMES] if name in frame), None)
        if time is None:
            raise ValueError(f"{what} has no column of times, such as {names[-1]!r} or 'ds'.")
        if frame[time].dtype == object:  # pandas cannot index by days, weeks and months together
            frame[time] = frame[time].astype(str)
        labels = [name for name in keys if name in frame] or [name for name in _IDS if name in frame][:1]
        dropped = [name for name in frame if name in (*_NO_FORECASTS, *_IDS) and name not in labels]
        frame = frame.drop(columns=dropped).set_index([*(["sample"] * ("sample" in frame)), *labels, time])
    index, first = frame.index, int(frame.index.names[0] == "sample")
    given = list(index.names[first:-1])
    if len(given) == 1 and given[0] in _IDS:
        assert isinstance(index, pd.MultiIndex)
        index = index.remove_unused_levels()
        if (
            given[0] not in keys
            or not index.levels[first].astype(str).isin(nodes.keys()[given[0]].astype(str)).all()
        ):
            found = _keys_of_ids(index.levels[first], nodes, what).iloc[index.codes[first]]
            arrays = (
                [index.get_level_values(0)] * first
                + [found[key] for key in keys]
                + [index.get_level_values(-1)]
            )
            return frame.set_axis(pd.MultiIndex.from_arrays(arrays, names=["sample"] * first + list(names)))
    if given == [None] * len(keys):
        return frame.rename_axis(["sample"] * first + list(names))
    if not set(given) <= set(keys):
        raise ValueError(f"{what} is indexed by {list(index.names)}, but y by {list(names)}.")
    return frame


def _keys_of_ids(ids: pd.Index, nodes: Nodes, what: str) -> pd.DataFrame:
    """An id is a series' keys joined by "/", after any name for the total; or a unique last key."""
    keys = nodes.keys()
    if keys.shape[1] == 0 and len(ids) == 1:
        return keys
    kept = [[value for value in row if value != TOTAL] for row in keys.astype(str).to_numpy().tolist()]
    ids = ids.astype(str)
    paths, lasts = ["/".join(row) for row in kept], [row[-1] if row else "" for row in kept]
    has_root = ids.str.split("/").str[0].nunique() == 1 and ids.str.contains("/").any()
    below = [text.partition("/")[2] for text in ids] if has_root else ids
    found = np.full(len(ids), -1)
    for known, wanted in ((paths, ids), (paths, below), (lasts, ids)):
        unique = pd.Series(range(len(known)), known)[~pd.Index(known).duplicated(keep=False)]
        found = np.where(found < 0, unique.reindex(wanted, fill_value=-1), found)
    found[(found < 0) & (ids.str.lower().str.strip("_") == "total")] = paths.index("") if "" in paths else -1
    if found.min() < 0:
        raise ValueError(
            f"{what} holds the id {ids[found.argmin()]!r}, which names no one series of y. "
            f"Join a series' keys with '/', as in {paths[-1]!r}, or give the keys as columns."
        )
    return keys.iloc[found]


def column_roles(columns: pd.Index, what: str) -> tuple[int | None, dict[float, int]]:
    """The position of the column of means, if any, and those of the quantiles by their probabilities."""
    means, quantiles = [], dict[float, int]()
    for position, name in enumerate(columns):
        if (level := _probability(name)) is None:
            means.append(position)
        elif quantiles.setdefault(round(level, 9), position) != position and level != 0.5:
            means += [position, quantiles[round(level, 9)]]
    if len(quantiles) > 1:  # Chronos repeats its median under this name
        means = [position for position in means if columns[position] != "predictions"]
    if len(means) > 1:
        raise ValueError(
            f"{what} holds several forecasts, such as {columns[means[0]]!r} and {columns[means[1]]!r}. "
            "Keep the columns of one."
        )
    if len(quantiles) < 2 and not means and 0.5 not in quantiles:
        raise ValueError(
            f"{what} needs a column of means, or two or more of quantiles. It has {list(columns)}."
        )
    if len(quantiles) > 1:
        return means[0] if means else None, quantiles
    return means[0] if means else quantiles[0.5], {}


def _probability(name: Any) -> float | None:
    """That of a column such as 0.9, "0.9", "ETS-hi-80", or one of sktime's quantiles and intervals."""
    if isinstance(name, tuple):
        sides = {"lower": -0.5, "upper": 0.5}
        return 0.5 + sides[name[-1]] * float(name[-2]) if name[-1] in sides else _probability(name[-1])
    if bound := _BOUND.fullmatch(str(name)):
        return 0.5 + float(bound[2]) / (200 if bound[1] == "hi" else -200)
    if str(name).endswith("-median"):
        return 0.5
    return float(name) if re.fullmatch(r"0?\.\d*[1-9]\d*", str(name)) else None


def sums_of(keys: pd.DataFrame, bottom: pd.DataFrame, what: str) -> tuple[sparse.csr_array, Array]:
    """The 0/1 matrix that sums the `bottom` series to these `keys`, and a number for each one's level.

    Any keys may be totals, whether or not the hierarchy has that level. Keys are compared as text, since a
    column that holds ``"__total"`` comes back from a file so.
    """
    codes, values = code_keys(bottom)
    own = pd.DataFrame(codes, columns=bottom.columns)
    coded = {
        name: known.astype(str).get_indexer(keys[name].astype(str))
        for name, known in zip(bottom, values, strict=True)
    }
    given, is_total = pd.DataFrame(coded, index=range(len(keys))), total_mask(keys)
    level = is_total @ 2 ** np.arange(keys.shape[1])
    blocks, order = [], []
    for number in np.unique(level):
        rows = np.flatnonzero(level == number)
        kept = list(bottom.columns[~is_total[rows[0]]])
        distinct, place = (
            group_keys(given.iloc[rows][kept]) if kept else (given[kept][:1], np.zeros(len(rows), int))
        )
        blocks.append(group_sums(match_keys(own, distinct), len(distinct))[place])
        order.append(rows)
    summing = sparse.vstack(blocks, format="csr")[np.argsort(np.concatenate(order))]
    if (sizes := np.diff(summing.indptr)).min() == 0:
        raise ValueError(
            f"{what} holds {series_label(keys, int(sizes.argmin()))}, which is no series or total of y."
        )
    return summing, level


def with_all_keys(keys: pd.DataFrame, bottom: pd.DataFrame) -> pd.DataFrame:
    """`keys` as text, with ``"__total"`` for those of `bottom` that they lack."""
    return keys.astype(str).reindex(columns=bottom.columns, fill_value=TOTAL).astype(object)
