"""Tables of regressors that list only their events, such as promotions or holidays."""

from collections.abc import Hashable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import locate, span
from sktime_coherent._frames.feed import Feed
from sktime_coherent._frames.keys import bottom_mask, group_keys, match_keys, unite_keys
from sktime_coherent._frames.panel import Panel, Rows

EVENTFUL = 0.95
"""The share of such a table's past rows that hold an event."""
_SPARSE = 0.6
"""The most of all series and periods that it lists."""


def is_eventful(values: Array, is_category: bool) -> Array | None:
    """Which values are events, if the column can hold any: categories, shares, or amounts with zeros."""
    if is_category:
        return np.asarray(values >= 0)
    lowest, highest = np.fmin.reduce(values), np.fmax.reduce(values)
    return np.asarray(values > 0) if lowest == 0 or (lowest > 0 and highest <= 1) else None


def event_columns(
    rows: Rows,
    columns: Mapping[Hashable, Array],
    categories: Mapping[Hashable, object],
    series: pd.DataFrame,
    cutoff: pd.Index,
    feed: Feed | None,
) -> list[Hashable]:
    """The columns in which an absent row means no event. There are none unless the table lists only events.

    Rows may also be absent before a launch, after a delisting, or like those of y where nothing sold. A
    column such as "listed" is then all ones too, and an absent row must not turn into a zero.
    """
    past = span(cutoff, rows.calendar[0], cutoff[0])
    wanted = group_keys(series[list(rows.keys)])[0]
    is_past = rows.period < len(past)
    is_bottom = bottom_mask(rows.keys)  # totals may reach further back
    first = 0 if is_bottom.all() or not is_bottom.any() else rows.period[is_bottom[rows.series]].min()
    if np.count_nonzero(is_past) >= _SPARSE * len(wanted) * (len(past) - first):
        return []
    found = {name: is_eventful(values, name in categories) for name, values in columns.items()}
    events = {name: mask for name, mask in found.items() if mask is not None}
    amounts = [name for name, values in columns.items() if (values > 0).all()] if feed and not events else []
    if not amounts and (not events or np.mean(np.any(list(events.values()), axis=0)[is_past]) < EVENTFUL):
        return []
    one, period = rows.series[is_past], rows.period[is_past]
    ends = pd.Series(period).groupby(one).agg(["min", "max"])
    comes_and_goes = len(period) < 0.8 * np.sum(ends["max"] - ends["min"] + 1)
    if feed is None:
        return list(events) if comes_and_goes else []
    below = np.bincount(match_keys(series, rows.keys) + 1, minlength=len(rows.keys) + 1)[1:]
    covered = np.bincount(period, below[one], len(past))
    sold = np.append(feed.activity.sold, 0)[locate(feed.calendar, past)]
    if amounts:  # discounts in percent, say. Prices would be there for most sales of the series that have any
        listed = below.sum() / len(series)
        return (
            amounts if comes_and_goes and covered.sum() < 0.4 * listed * sold.sum() and listed >= 0.5 else []
        )
    lacks_sales = np.maximum(sold - covered, 0).sum() > 0.02 * sold.sum()
    return list(events) if lacks_sales or (comes_and_goes and covered.sum() > 1.25 * sold.sum()) else []


def for_all_series(panel: Panel, series: pd.DataFrame, cutoff: pd.Index) -> Panel:
    """A column of a table of events, for the `series` without any too, and up to the `cutoff` at least."""
    keys, old, _ = unite_keys(panel.keys, group_keys(series[list(panel.keys)])[0], "X")
    panel = panel.on(span(cutoff, panel.calendar[0], max(panel.calendar[-1], cutoff[-1])), np.nan)
    values = np.full((len(keys), len(panel.calendar)), panel.elsewhere, panel.values.dtype)
    values[old] = panel.values
    return replace(panel, keys=keys, values=values)


def refuse_first_zeros(name: Hashable, values: Array, earlier: Panel) -> None:
    """Amounts, such as discounts, that were listed only where there was one have been read as unknown."""
    is_mostly_zero = 2 * np.count_nonzero(values == 0) > len(values)
    if is_mostly_zero and not (earlier.values <= 0).any() and 0.5 < np.isnan(earlier.values).mean() < 1:
        raise ValueError(
            f"The column {name!r} of X is now mostly 0, but was mostly absent and never 0 before, and so "
            "was read as unknown. Fit anew, with 0 in the past rows that had no event."
        )
