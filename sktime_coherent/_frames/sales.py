"""The sales history of a retail hierarchy, read from long frames."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import span
from sktime_coherent._frames.keys import bottom_mask
from sktime_coherent._frames.panel import Panel, Rows, read_rows

RETURNS_IN_ANY_UPDATE = 20


@dataclass(frozen=True, eq=False)
class Sales:
    """Non-negative demand up to a common last period."""

    bottom: Panel
    """Absent rows are zeros."""
    totals: Panel | None
    """The ``"__total"`` rows that were given, if any. Absent rows are NaN."""


def read_sales(y: pd.DataFrame, cutoff: pd.Index, earlier: Sales | None = None) -> Sales:
    """Read `y` over the `earlier` history, up to the `cutoff`. Returns count as no demand."""
    rows = read_rows(y.index, like=cutoff)
    values = demand(rows, y.iloc[:, 0], tolerated=0 if earlier is None else RETURNS_IN_ANY_UPDATE)
    is_bottom = bottom_mask(rows.keys)
    bottom = lay_out(rows, values, is_bottom, 0.0, cutoff, earlier.bottom if earlier else None)
    if bottom is None:
        raise ValueError("Every row of y holds '__total'. The bottom series are needed too.")
    return Sales(
        bottom, lay_out(rows, values, ~is_bottom, np.nan, cutoff, earlier.totals if earlier else None)
    )


def lay_out(
    rows: Rows, values: Array, chosen: Array, fill: float, cutoff: pd.Index, earlier: Panel | None = None
) -> Panel | None:
    """The `chosen` series over the `earlier` ones, up to the `cutoff`; None if there are neither."""
    panel = earlier
    if chosen.all():
        panel = rows.panel(values, fill, earlier)
    elif chosen.any():
        selected, mask = rows.select(chosen)
        panel = selected.panel(values[mask], fill, earlier)
    if panel is None or panel.calendar[-1] == cutoff[0]:
        return panel
    return panel.on(span(cutoff, min(panel.calendar[0], cutoff[0]), cutoff[0]), fill)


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
