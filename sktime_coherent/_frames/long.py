"""Arrays back to long frames, and users' containers to frames."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import as_stamps
from sktime_coherent._frames.panel import TOTAL, code_keys


def long_index(
    keys: pd.DataFrame, times: pd.Index, names: Sequence[Hashable], n_samples: int | None = None
) -> pd.Index:
    """Every row of `keys` at every time, with the level `names`; optionally once for each sample."""
    if keys.shape[1] == 0 and n_samples is None:
        return times.rename(names[-1])

    def narrow(code: Array) -> Array:
        return code.astype(np.min_scalar_type(-int(code.max()) - 3))

    key_codes, key_levels = code_keys(keys)
    levels = [*key_levels, times]
    codes = [np.repeat(narrow(code), len(times)) for code in key_codes.T]
    codes.append(np.tile(narrow(np.arange(len(times))), len(keys)))
    if n_samples is not None:
        sample = np.repeat(narrow(np.arange(n_samples)), len(codes[0]))
        codes = [sample, *(np.tile(code, n_samples) for code in codes)]
        levels, names = [pd.RangeIndex(n_samples), *levels], ["sample", *names]
    return pd.MultiIndex(levels=levels, codes=codes, names=names, verify_integrity=False)


def node_keys(codes: Array, levels: Sequence[pd.Index], names: Sequence[Hashable]) -> pd.DataFrame:
    """Keys from (nodes, keys) `codes` into `levels`, where -1 stands for ``"__total"``."""
    columns = {
        name: (level.astype(object).append(pd.Index([TOTAL])) if code.min() < 0 else level).take(code)
        for name, level, code in zip(names, levels, codes.T, strict=True)
    }
    return pd.DataFrame(columns, index=range(len(codes)))


def bottom_mask(keys: pd.DataFrame) -> Array:
    """Which series have no ``"__total"`` key."""
    return np.asarray(~total_mask(keys).any(axis=1))


def sort_order(keys: pd.DataFrame) -> Array:
    """The order in which pandas would sort the rows of `keys`."""
    return np.lexsort([np.arange(len(keys)), *code_keys(keys)[0].T[::-1]])


def total_mask(keys: pd.DataFrame) -> Array:
    """(series, keys): where a key is ``"__total"``."""
    return keys.isin([TOTAL]).to_numpy(bool)


def from_table(
    table: Any, *, time: str, keys: str | Sequence[str] = (), values: str | Sequence[str] | None = None
) -> pd.DataFrame:
    """Turn a plain long table into the `y` or `X` that the estimators take.

    Parameters
    ----------
    table : pandas.DataFrame or polars.DataFrame
        A row per series and time.
    time : str
        The column of dates, periods or integers. Dates in text must be ISO 8601, such as 2024-01-31.
    keys : str or list of str, optional
        The columns that name a series, outermost first.
    values : str or list of str, optional
        The columns to keep. By default, all the others.

    Examples
    --------
    >>> table = pd.DataFrame({"shop": ["b", "a"], "day": ["2024-01-01"] * 2, "sold": [3, 5]})
    >>> from_table(table, time="day", keys="shop")["sold"].tolist()
    [5, 3]
    """
    frame = table if isinstance(table, pd.DataFrame) else table.to_pandas()
    index = [*([keys] if isinstance(keys, str) else keys), time]
    if values is None:
        values = [column for column in frame if column not in index]
    kept = [values] if isinstance(values, str) else list(values)
    for column in index + kept:
        if column not in frame:
            raise ValueError(f"The table has no column {column!r}. Its columns are {list(frame)}.")
    if len(frame) == 0:
        raise ValueError("The table has no rows.")
    codes, stamps = pd.factorize(frame[time], use_na_sentinel=False)
    return frame[index + kept].assign(**{time: as_stamps(stamps).take(codes)}).set_index(index).sort_index()
