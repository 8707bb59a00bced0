"""Users' plain tables to long frames."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from sktime_coherent._frames.calendar import as_stamps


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
