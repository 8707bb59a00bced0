"""The sales history of a retail hierarchy, read from long frames."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sktime_coherent._adapter.calendar import span
from sktime_coherent._adapter.frames import bottom_mask
from sktime_coherent._adapter.panel import Panel, Rows, read_rows
from sktime_coherent._typing import Array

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

    def part(chosen: Array, fill: float, old: Panel | None) -> Panel | None:
        if chosen.all():
            old = rows.panel(values, fill, old)
        elif chosen.any():
            selected, mask = rows.select(chosen)
            old = selected.panel(values[mask], fill, old)
        if old is None or old.calendar[-1] == cutoff[0]:
            return old
        return old.on(span(cutoff, min(old.calendar[0], cutoff[0]), cutoff[0]), fill)

    bottom = part(is_bottom, 0.0, earlier.bottom if earlier else None)
    if bottom is None:
        raise ValueError("Every row of y holds '__total'. The bottom series are needed too.")
    return Sales(bottom, part(~is_bottom, np.nan, earlier.totals if earlier else None))


def demand(rows: Rows, column: pd.Series, tolerated: int = 0) -> Array:
    """Sales with returns set to zero. More returns than sales, and than `tolerated`, are refused."""
    values = rows.numbers(column)
    negative = values < 0
    count = np.count_nonzero(negative)
    if count > tolerated and count > np.count_nonzero(values > 0):
        raise ValueError(
            f"{rows.name} is mostly negative, first at {rows.label(int(negative.argmax()))}. This estimator "
            "forecasts demand, which cannot be: check the sign, and do not difference or centre it first."
        )
    return np.where(negative, 0, values) if count else values
