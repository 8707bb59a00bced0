"""The sales history of a retail hierarchy, read from long frames."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import span
from sktime_coherent._frames.feed import Feed, find_absurd, peaks_of
from sktime_coherent._frames.keys import bottom_mask
from sktime_coherent._frames.panel import Panel, Rows, read_rows
from sktime_coherent._frames.regressors import Regressors, on_demand

RETURNS_IN_ANY_UPDATE = 20


@dataclass(frozen=True, eq=False)
class Sales:
    """Non-negative demand up to a common last period."""

    bottom: Panel
    """Absent rows are zeros. Missed periods, late rows and absurd values are NaN."""
    totals: Panel | None
    """The ``"__total"`` rows that were given, if any. Absent rows are NaN."""
    feed: Feed | None = None
    """Of the bottom series, unless they lie elsewhere."""

    def on_time(self, keys: pd.DataFrame) -> pd.DataFrame:
        """Those of the `keys` whose rows are not late."""
        return keys if self.feed is None else self.feed.on_time(keys)

    def received_after(self, stamp: Any) -> pd.Index:
        """The periods after `stamp`, without those that the feed missed."""
        calendar = self.bottom.calendar
        return calendar[(calendar > stamp) & (self.feed is None or ~self.feed.missed)]


def read_sales(
    y: pd.DataFrame,
    cutoff: pd.Index,
    earlier: Sales | None = None,
    X: pd.DataFrame | None = None,
    regressors: Regressors | None = None,
) -> Sales:
    """Read `y` over the `earlier` history, up to the `cutoff`. Returns count as no demand.

    `X`, over the earlier `regressors`, may explain a peak.
    """
    rows = read_rows(y.index, like=cutoff)
    values = demand(rows, y.iloc[:, 0], tolerated=0 if earlier is None else RETURNS_IN_ANY_UPDATE)
    is_bottom = bottom_mask(rows.keys)
    if is_bottom.any():
        chosen, mask = (rows, slice(None)) if is_bottom.all() else rows.select(is_bottom)
    elif earlier is None:
        raise ValueError("Every row of y holds '__total'. The bottom series are needed too.")
    else:
        mask = slice(0)
        chosen = Rows(earlier.bottom.keys, cutoff, rows.series[mask], rows.period[mask], rows.name)
    chosen = replace(chosen, calendar=span(cutoff, chosen.calendar[0], cutoff[0]))
    covariates = on_demand(X, chosen.keys, cutoff, regressors)
    if earlier is None:
        feed, bottom = Feed.open(chosen, values[mask], covariates)
    else:
        old = earlier.bottom.values
        feed, bottom = (earlier.feed or Feed.of(earlier.bottom)).enter(
            chosen, values[mask], lambda n: old[:, -n:], covariates
        )
        if unchanged := len(feed.calendar) - len(bottom.calendar):
            bottom = Panel(
                feed.keys, feed.calendar, np.concatenate([old[:, :unchanged], bottom.values], axis=1)
            )
    return Sales(bottom, read_totals(rows, values, cutoff, earlier.totals if earlier else None), feed)


def read_totals(rows: Rows, values: Array, cutoff: pd.Index, earlier: Panel | None = None) -> Panel | None:
    """The rows with ``"__total"`` over the `earlier` ones, up to the `cutoff`; None if there are neither."""
    panel, is_total = earlier, ~bottom_mask(rows.keys)
    if is_total.any():
        selected, mask = rows.select(is_total)
        panel = selected.panel(values[mask], np.nan, earlier)
        # Totals that were summed from the bottom series share their absurd values.
        panel.values[find_absurd(panel.keys, panel.calendar, peaks_of(panel.values, cutoff))[:2]] = np.nan
    if panel is None or panel.calendar[-1] == cutoff[0]:
        return panel
    return panel.on(span(cutoff, min(panel.calendar[0], cutoff[0]), cutoff[0]), np.nan)


def demand(rows: Rows, column: pd.Series, tolerated: int = 0) -> Array:
    """Sales with returns set to zero. More returns than sales, and than `tolerated`, are refused."""
    values = rows.numbers(column)
    negative = values < 0
    count = np.count_nonzero(negative)
    if count > tolerated and count > np.count_nonzero(values > 0):
        raise mostly_negative(rows.name, rows.label(int(negative.argmax())))
    return np.where(negative, 0, values) if count else values


def mostly_negative(name: str, first: str) -> ValueError:
    """The refusal of data that is not sales."""
    return ValueError(
        f"{name} is mostly negative, first at {first}. This estimator forecasts demand, which cannot be: "
        "check the sign, and do not difference or centre it first."
    )
