"""Numbers by series, such as prices, that may change in time."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import span
from sktime_coherent._frames.keys import match_keys
from sktime_coherent._frames.panel import read_rows


def by_keys(values: pd.Series, keys: pd.DataFrame, name: str) -> Array:
    """For each row of `keys`, its entry in `values`, which is indexed by some of them; NaN if none."""
    if not set(values.index.names) <= set(keys) or values.index.has_duplicates:
        raise ValueError(
            f"{name} must have one row per key, with index names among {list(keys)}, "
            f"but they are {list(values.index.names)}."
        )
    found = match_keys(keys, values.index.to_frame(index=False).astype(object))
    return np.append(values.to_numpy(float, na_value=np.nan), np.nan)[found]


def held_prices(prices: Any, keys: pd.DataFrame, times: pd.Index, name: str = "prices") -> Array:
    """(series, times or 1) prices over a stretch of a calendar; NaN where unknown.

    They are one number, or are indexed by some of the `keys`, by the time, or by both. A price holds until
    the next one.
    """
    if isinstance(prices, Real):
        return np.full((len(keys), 1), float(prices))
    if isinstance(prices, pd.DataFrame) and prices.shape[1] == 1:
        prices = prices.iloc[:, 0]
    if not isinstance(prices, pd.Series):
        raise ValueError(f"{name} must be a pandas Series, not a {type(prices).__name__}.")
    if prices.index.names[-1] in keys:
        return by_keys(prices, keys, name)[:, None]
    rows = read_rows(prices.index, name, times)
    if not set(rows.keys) <= set(keys):
        raise ValueError(f"{name} has the keys {list(rows.keys)}, but the series have {list(keys)}.")
    stretch = span(times, min(rows.calendar[0], times[0]), times[-1])
    given = rows.panel(rows.numbers(prices), np.nan).on(stretch, np.nan).values
    held = pd.DataFrame(given).ffill(axis=1).to_numpy()[:, -len(times) :]
    return np.vstack([held, np.full(len(times), np.nan)])[match_keys(keys, rows.keys)]
