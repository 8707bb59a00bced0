"""Base forecasts with a row each, and actual values by time, as tables with a row for each cycle."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import as_stamps, covering, extend, preceding
from sktime_coherent._frames.cycles import Cycles
from sktime_coherent._frames.expert_tables import COLUMN_LEVELS
from sktime_coherent._frames.panel import read_panel


class Stamps(NamedTuple):
    """The times of the cells of a (cycles, period) table. The repeated hour of a long day shares a cell."""

    times: pd.Index
    cells: Array


def is_long(X: Any) -> bool:
    """Whether the experts of `X` are named in a column or a level of the index."""
    return isinstance(X, pd.DataFrame | pd.Series) and "expert" in [
        *X.index.names,
        *getattr(X, "columns", []),
    ]


def by_cycle(y: pd.Series) -> tuple[pd.DataFrame, Cycles]:
    """Values by time as a row for each cycle, under its first time."""
    if y.index.nlevels > 1:
        raise ValueError("y must be indexed by the time alone, or have a row for each day.")
    panel = read_panel(y, np.nan)
    cycles = Cycles.of(panel.calendar[-1:], None)
    starts, row, period, _ = _cells(cycles, panel.calendar, "y")
    return pd.DataFrame(
        cycles.table(panel.values[0], row * cycles.period + period, len(starts)), starts
    ), cycles


def widen(X: pd.DataFrame | pd.Series, cycles: Cycles | None) -> tuple[pd.DataFrame, Stamps | None]:
    """A long table as cycles by ``(expert, k, position)``, and its times if it had no positions."""
    table = X.rename("forecast").to_frame() if isinstance(X, pd.Series) else X
    table = table.reset_index([name for name in table.index.names if name is not None and name not in table])
    time = next((name for name in ("time", "date") if name in table), None)
    if time is None or "forecast" not in table or not ("position" in table or cycles):
        raise ValueError(
            "A long X needs the columns 'expert' and 'forecast', and either 'date' and 'position', or 'time' "
            f"with a y that is a Series by time. 'k' is optional. X has {list(table)}."
        )
    labels = table[[name for name in (time, *COLUMN_LEVELS) if name in table]]
    for bad, what in (
        (labels.isna().any(axis=1), "a missing label"),
        (labels.duplicated(), "a duplicate row"),
    ):
        if bad.any():
            raise ValueError(f"X has {what}: {labels[bad.to_numpy()].iloc[0].to_dict()}.")
    values = pd.to_numeric(table["forecast"], errors="coerce").to_numpy(float, na_value=np.nan)
    if (text := np.isnan(values) & table["forecast"].notna().to_numpy()).any():
        raise ValueError(f"X holds text as the forecast of {labels[text].iloc[0].to_dict()}.")
    codes, distinct = pd.factorize(table[time], sort=True)
    starts, k, stamps = (
        as_stamps(pd.Index(distinct)),
        table["k"].to_numpy() if "k" in table else np.ones(len(table), int),
        None,
    )
    if cycles is not None:
        starts, row, period, stamps = _cells(cycles, starts, "X")
        codes, period = row[codes], period[codes]
    if "position" in table:
        position, stamps = table["position"].to_numpy(), None
    else:
        position = period // np.maximum(k, 1) + 1
    cells = pd.Series(
        values,
        pd.MultiIndex.from_arrays(
            [codes, table["expert"].to_numpy(), k, position], names=[None, *COLUMN_LEVELS]
        ),
    )
    cells = cells.groupby(level=[0, 1, 2, 3]).mean()
    if stamps is not None and cycles is not None:
        for cell in np.setdiff1d(np.arange(len(starts) * cycles.period), stamps.cells):
            cells = cells.combine_first(_for_skipped(cells, *divmod(cell, cycles.period)))
        stamps = stamps._replace(times=stamps.times.rename(time))
    return cells.unstack(COLUMN_LEVELS).set_axis(starts.rename(time)), stamps


def _for_skipped(cells: pd.Series, row: int, skipped: int) -> pd.Series:
    """Forecasts for a period that the clocks skip: those of the nearest one that is there."""
    day = cells[(cells.index.get_level_values(0) == row) & (cells.index.get_level_values("k") == 1)]
    nearest = day.iloc[np.argsort(abs(day.index.get_level_values("position") - 1 - skipped), kind="stable")]
    return pd.Series(
        {(row, expert, 1, skipped + 1): value for expert, value in nearest.groupby("expert").first().items()}
    ).rename_axis(cells.index.names)


def _cells(cycles: Cycles, times: pd.Index, name: str) -> tuple[pd.Index, Array, Array, Stamps]:
    """The first times of the cycles that `times` touch, each one's row and period, and all times of those."""
    stretch, positions = covering(cycles.anchor, times, name)
    margin = 2 * cycles.period
    calendar = extend(preceding(stretch, margin), len(stretch) + margin)
    cycle, period = np.divmod(cycles.number(calendar), cycles.period)
    touched, row = np.unique(cycle[positions + margin], return_inverse=True)
    inside = np.isin(cycle, touched)
    stamps = Stamps(
        calendar[inside], np.searchsorted(touched, cycle[inside]) * cycles.period + period[inside]
    )
    return calendar[np.searchsorted(cycle, touched)], row, period[positions + margin], stamps
