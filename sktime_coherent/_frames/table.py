"""Users' plain tables to long frames."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sktime_coherent._core.parameters import check_choice
from sktime_coherent._frames.calendar import as_stamps
from sktime_coherent._frames.periods import gather_periods


def from_table(
    table: Any,
    *,
    time: str,
    keys: str | Sequence[str] = (),
    values: str | Sequence[str] | None = None,
    freq: str | None = None,
    how: str | Mapping[Hashable, str] = "sum",
    tz: Any = None,
    wide: str | None = None,
) -> pd.DataFrame:
    """Turn a plain table into the `y` or `X` that the estimators take.

    Parameters
    ----------
    table : pandas.DataFrame or polars.DataFrame
        A row per series and time; with `freq`, any number of them, such as a log of transactions.
    time : str
        The column of dates, periods or integers. Dates in text must be ISO 8601, such as 2024-01-31.
    keys : str or list of str, optional
        The columns that name a series, outermost first.
    values : str or list of str, optional
        The columns to keep. By default, all the others.
    freq : str, optional
        Gather the rows into "D", parts of a day such as "h" or "15min", or pandas' periods "W", "W-SAT", "M",
        "Q" or "Y". "MS" and "ME" give months by their first or last date. If anything is summed, a first
        or last period that the table covers only in part is left out, with a warning.
    how : {"sum", "mean", "min", "max", "first", "last"}, or a dict of those by column
        With `freq`, what a period gets. In place of their sum, booleans give whether any is true.
    tz : str, optional
        The time zone to convert to, such as "Europe/Berlin". Times with several offsets from UTC need it.
    wide : {"times", "series"}, optional
        What the columns other than `keys` and `time` are, in a wide table. With "times", `time` names the
        level that they become. With "series", the last of `keys` does. `values` names the result's column.

    Examples
    --------
    >>> table = pd.DataFrame({"shop": ["b", "a"], "day": ["2024-01-01"] * 2, "sold": [3, 5]})
    >>> from_table(table, time="day", keys="shop")["sold"].tolist()
    [5, 3]
    >>> log = pd.DataFrame({"at": ["2024-01-01 09:12", "2024-01-01 17:40", "2024-01-02 08:05"], "sold": 2})
    >>> from_table(log, time="at", freq="D")["sold"].tolist()
    [4.0, 2.0]
    """
    frame = table if isinstance(table, pd.DataFrame) else table.to_pandas()
    names = [keys] if isinstance(keys, str) else list(keys)
    if in_index := [name for name in (*names, time) if name in frame.index.names and name not in frame]:
        frame = frame.reset_index(in_index)
    if len(frame) == 0:
        raise ValueError("The table has no rows.")
    if wide is not None:
        frame, values = _long(frame, names, time, values, wide), None
    if values is None:
        values = [column for column in frame if column not in (*names, time)]
    columns = [*names, time, *([values] if isinstance(values, str) else values)]
    _require(frame, columns)
    codes, stamps = pd.factorize(frame[time])
    if codes.min() < 0:
        raise ValueError(f"The column {time!r} has a missing time, in row {frame.index[codes.argmin()]}.")
    frame = frame[columns].reset_index(drop=True)
    frame[time] = _in_zone(as_stamps(stamps, tz), tz).take(codes)
    if freq is not None:
        return gather_periods(frame, names, time, freq, how)
    return frame.set_index([*names, time]).sort_index()


def _require(frame: pd.DataFrame, columns: list[str]) -> None:
    for column in columns:
        if column not in frame:
            raise ValueError(f"The table has no column {column!r}. Its columns are {list(frame)[:20]}.")
        if list(frame).count(column) > 1 or columns.count(column) > 1:
            raise ValueError(f"The column {column!r} is there twice, or is named twice.")


def _in_zone(stamps: pd.Index, tz: Any) -> pd.Index:
    if tz is None:
        return stamps
    if getattr(stamps, "tz", None) is None:
        raise ValueError(
            f"The time {stamps[0]} has no offset from UTC, so it cannot be converted to {tz}. If it is local "
            "time, leave tz out. If it is UTC, parse the column with pandas.to_datetime(..., utc=True)."
        )
    return stamps.tz_convert(tz)


def _long(frame: pd.DataFrame, keys: list[str], time: str, name: Any, wide: str) -> pd.DataFrame:
    """A wide table with a row for each of its cells."""
    check_choice("wide", wide, ["times", "series"])
    if not isinstance(name, str | None) or (wide == "series" and not keys):
        raise ValueError(
            "In a wide table, values is one name for the result's column. With wide='series', keys must end "
            "in a name for the level that the columns become."
        )
    level, fixed = (time, keys) if wide == "times" else (keys[-1], [*keys[:-1], time])
    _require(frame, fixed)
    cells = frame.drop(columns=fixed)
    labels = pd.Index(cells.columns.tolist())
    if cells.shape[1] == 0:
        raise ValueError(f"The table has no columns but {fixed}.")
    if wide == "times" and labels.dtype.kind == "O" and not isinstance(labels, pd.PeriodIndex):
        dates = pd.to_datetime(labels, format="ISO8601", errors="coerce", utc=True)
        if dates.hasnans:
            raise ValueError(
                f"The column {labels[dates.isna()][0]!r} is neither a date such as 2024-01-31 nor among the "
                "keys. Add it to keys, drop it, or rename it."
            )
    rows, columns = np.divmod(np.arange(cells.size), cells.shape[1])
    long = {key: frame[key].array.take(rows) for key in fixed} | {level: labels.take(columns)}
    return pd.DataFrame({**long, name or "value": cells.to_numpy().ravel()}).infer_objects()
