"""A user's CSV or Parquet file, and the options of a command that say how it is written."""

import argparse
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from sktime_coherent._frames.table import from_table

_MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"]


def read_table(
    path: str | os.PathLike[str],
    *,
    time: str,
    keys: Sequence[str] = (),
    values: str | Sequence[str] | None = None,
    freq: str | None = None,
    tz: str | None = None,
    date_format: str | None = None,
    sep: str = ",",
    decimal: str | None = None,
    thousands: str | None = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """Read a long CSV or Parquet table as `from_table` does. Nothing is guessed: what is unclear is refused.

    Parameters
    ----------
    path : str or path
    time, keys, values, freq
        As in `from_table`. In a CSV file keys stay text: the item 007 is not 7, nor the region NA missing.
    tz : str, optional
        The time zone to convert to. Times without an offset are then taken to be in UTC.
    date_format : str, optional
        Such as ``"%d/%m/%Y"``. By default ISO 8601.
    sep, decimal, thousands, encoding : str, optional
        As in `pandas.read_csv`. Semicolons need `decimal`, since 1.234 may then be a thousand or one.
    """
    labels = [*([keys] if isinstance(keys, str) else keys), time]
    if Path(path).suffix.lower() == ".parquet":
        table = pd.read_parquet(path)
    elif sep == ";" and not decimal:
        raise ValueError(
            "With semicolons, 1.234 may mean a thousand or one. Give --decimal, and any --thousands."
        )
    else:
        marks = {"sep": sep, "decimal": decimal or ".", "thousands": thousands, "encoding": encoding}
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            table = _read_csv(path, labels, marks)
    if table.empty:
        raise ValueError(f"{path} has no rows.")
    if time in table:
        table[time] = _read_times(table[time], date_format, tz)
    return from_table(table, time=time, keys=keys, values=values, freq=freq, tz=tz)


def _read_csv(path: Any, labels: list[str], marks: dict[str, Any]) -> pd.DataFrame:
    try:
        names = [name.strip() for name in pd.read_csv(path, nrows=0, **marks)]
        if lacking := [name for name in labels if name not in names]:
            raise ValueError(
                f"The table has no column {lacking[0]!r}. Its first line gives the columns {names}. Check "
                "the names and --sep, and remove any lines above the header."
            )
        table = pd.read_csv(
            path, names=names, header=0, dtype=dict.fromkeys(labels, str), skipinitialspace=True,
            na_values={name: [""] if name in labels else _MISSING for name in names}, keep_default_na=False,
            index_col=False, **marks,
        )  # fmt: skip
    except pd.errors.ParserWarning as error:
        raise ValueError(f"{path} has rows with more cells than its header. Check --sep.") from error
    except UnicodeError as error:
        raise ValueError(f"{path} is not {marks['encoding']} text. Give its --encoding.") from error
    table[labels] = table[labels].apply(lambda column: column.str.strip()).replace("", None)
    blank = [name for name in names if name.startswith("Unnamed: ") and table[name].isna().all()]
    return table.drop(columns=blank).dropna(how="all")


def _read_times(column: pd.Series, date_format: str | None, tz: str | None) -> pd.Series:
    if not (date_format or pd.api.types.is_string_dtype(column.dropna())):
        return pd.to_datetime(column, utc=True) if tz and column.dtype.kind == "M" else column
    times = pd.to_datetime(column, format=date_format or "ISO8601", errors="coerce", utc=True)
    if times.hasnans:
        raise ValueError(
            f"Cannot read the date {column[times.isna()].iloc[0]!r}. Give the dates' --date-format, such as "
            "%d/%m/%Y."
        )
    return times if tz else pd.to_datetime(column, format=date_format) if date_format else column


def add_file_options(parser: argparse.ArgumentParser) -> None:
    """Add the options of `read_table` to a command."""
    group = parser.add_argument_group("how the table is written")
    group.add_argument("--tz", help="the time zone to convert to, if the times are in UTC or have an offset")
    group.add_argument("--date-format", help="such as %%d/%%m/%%Y (default: ISO 8601, as in 2024-01-31)")
    group.add_argument("--sep", default=",", help="the character between columns (default: ,)")
    group.add_argument("--decimal", help="the decimal mark (default: ., except with --sep ';')")
    group.add_argument("--thousands", help="the mark between thousands (default: none)")
    group.add_argument("--encoding", default="utf-8", help="such as cp1252 or utf-16 (default: utf-8)")


def file_options(args: argparse.Namespace) -> dict[str, Any]:
    """Those options, as arguments of `read_table`."""
    names = "tz", "date_format", "sep", "decimal", "thousands", "encoding"
    return {name: getattr(args, name) for name in names}
