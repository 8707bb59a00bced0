"""Histories whose resolution changes, as prices did from hours to quarter-hours: coarse rows are split."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import DAY, extend, with_frequency
from sktime_coherent._frames.frequency import tick
from sktime_coherent._frames.panel import Panel
from sktime_coherent._frames.regressors import Regressors

_FEWEST_GAPS = 3
"""In a day, to tell its resolution by."""
_MOST_PARTS = 60
"""An hour of minutes. Times that are closer still are a fault."""
_REGULAR = 0.75
"""The share of a day's gaps that must be its shortest, and of a coarse day's rows that must be there."""


def step_of(calendar: pd.Index) -> pd.Timedelta | None:
    """The length of a period, if the calendar is of dates that are evenly spaced within a day."""
    step = tick(calendar.freq) if isinstance(calendar, pd.DatetimeIndex) else None
    return step if step is not None and step < DAY else None


def day_steps(frame: object, usual: pd.Timedelta | None = None) -> pd.Series | None:
    """For each row that has a value, by its position: the resolution of its series on its day.

    It is NaT where that is not plain. None if no day differs from the others or from the `usual` step.
    """
    if not isinstance(frame, pd.DataFrame | pd.Series) or len(frame) < 2:
        return None
    index = frame.index
    distinct = index.levels[-1] if isinstance(index, pd.MultiIndex) else index
    if not isinstance(distinct, pd.DatetimeIndex) or len(distinct) < 2:
        return None
    apart = np.diff(np.sort(distinct.values))
    has_value = frame.notna().to_numpy().reshape(len(frame), -1).any(axis=1)
    is_full = has_value.all() and len(frame) == np.prod(getattr(index, "levshape", len(index)))
    if apart.min() > DAY / 2 or (is_full and apart.min() == apart.max() == (usual or apart[0])):
        return None
    times = index.get_level_values(-1)
    rows = pd.DataFrame({"time": times.values, "day": times.tz_localize(None).values.astype("M8[D]")})
    rows = rows.assign(**{f"key{i}": index.codes[i] for i in range(index.nlevels - 1)})
    rows = rows[has_value & ~times.isna()].sort_values("time")
    day = rows.groupby(list(rows)[1:]).ngroup()
    gaps = rows["time"].groupby(day).diff()
    least = gaps.groupby(day).transform("min")
    if least.min() == least.max() and (usual is None or usual == least.min()):
        return None
    n_gaps, n_least = (marks.groupby(day).transform("sum") for marks in (gaps.notna(), gaps == least))
    plain = least[(n_gaps >= _FEWEST_GAPS) & (n_least >= _REGULAR * n_gaps) & (least > pd.Timedelta(0))]
    whole = plain[(n_gaps[plain.index] + 1) * plain >= _REGULAR * DAY]
    steps = [step for step in {*whole.unique(), *plain.nsmallest(1)} if not DAY % step]
    return least.where(least.isin([*steps, *([] if usual is None else [usual])]))


def finer_parts(steps: pd.Series, usual: pd.Timedelta) -> int:
    """How many of the finest `day_steps` make up the `usual` step; 1 if they do not divide it."""
    fine = steps.min()
    return usual // fine if fine < usual <= _MOST_PARTS * fine and not usual % fine else 1


def split_rows(
    frame: pd.DataFrame | pd.Series, steps: pd.Series | None, fine: pd.Timedelta | None, divide: bool
) -> Any:
    """Repeat each row whose step is a multiple of `fine`. With `divide`, the repeats share its numbers."""
    if steps is None or fine is None or pd.isna(fine):
        return frame
    coarse = steps[(steps > fine) & (steps <= _MOST_PARTS * fine) & (steps % fine == pd.Timedelta(0))]
    if coarse.empty:
        return frame
    parts = np.ones(len(frame), int)
    parts[coarse.index] = coarse // fine
    rows = np.repeat(np.arange(len(frame)), parts)
    place = np.arange(len(rows)) - (np.cumsum(parts) - parts)[rows]
    split = pd.DataFrame(frame).iloc[rows]
    times = split.index.get_level_values(-1) + pd.to_timedelta(place * fine.to_timedelta64())
    keys = [split.index.get_level_values(level) for level in range(split.index.nlevels - 1)]
    names = frame.index.names
    split = split.set_axis(
        pd.MultiIndex.from_arrays([*keys, times], names=names) if keys else times.rename(names[0])
    )
    for name in split.select_dtypes("number") if divide else ():
        if isinstance(frame, pd.Series) or not _is_flag(split[name].to_numpy(float, na_value=np.nan)):
            split[name] = split[name] / parts[rows]
    # Blank rows may have stood where the repeats now do.
    split = split[~(split.isna().all(axis=1).to_numpy() & split.index.isin(split.index[place > 0]))]
    return split if frame.ndim == 2 else split.iloc[:, 0].rename(frame.name)


def _split_calendar(calendar: pd.Index, parts: int) -> pd.Index:
    """`calendar` with each period cut into `parts`."""
    step = pd.tseries.frequencies.to_offset(pd.Timedelta(step_of(calendar)) / parts)
    return extend(with_frequency(calendar[:1], step), len(calendar) * parts - 1).rename(calendar.name)


def split_panel(panel: Panel, parts: int, divide: bool) -> Panel:
    """`panel` with each period cut into `parts`. With `divide`, they share a value that is no flag."""
    values = panel.values / parts if divide and not _is_flag(panel.values) else panel.values
    return replace(
        panel, calendar=_split_calendar(panel.calendar, parts), values=values.repeat(parts, axis=1)
    )


def split_regressors(X: Regressors, parts: int, divide: bool) -> Regressors:
    """`X` with each period cut into `parts`."""
    columns, totals = (
        {
            name: split_panel(panel, parts, divide and name not in X.categories)
            for name, panel in panels.items()
        }
        for panels in (X.columns, X.totals)
    )
    return replace(X, columns=columns, totals=totals, blanks=X.blanks and split_panel(X.blanks, parts, False))


def _is_flag(values: Array) -> bool:
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())
