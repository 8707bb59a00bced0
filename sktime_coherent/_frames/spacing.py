"""Refusals of a history whose rows, though on one grid, are not spaced as that calendar's would be."""

from typing import Any

import numpy as np
import pandas as pd

from sktime_coherent._core.series.gaps import too_even
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import (
    DAY,
    frequency_name,
    period_length,
    season_phases,
    seasonal_period,
    weekly_period,
)
from sktime_coherent._frames.frequency import SUM_TO_PERIODS, commonest
from sktime_coherent._frames.keys import series_label

SAMPLE = 64
"""The series whose own spacing is looked at."""
_FAR_PERIODS, _FAR = 12, 300 * DAY
"""A mistyped year is further away than both. Most closures are not."""
_STRETCH = 16
"""The times at either end that show a change of spacing."""
_FILL_IN = (
    "If the times are right, add rows for the periods between: 0 where nothing sold, NaN where unknown."
)


def check_spacing(
    calendar: pd.Index, rows: Array, name: str, n_old: int = 0, given: pd.Series | None = None
) -> None:
    """Refuse stray or irregular times, given the `rows` in each period. The first `n_old` have been read.

    Messages spell a time as it was `given`, by position, which may be a few days off a month's working day.
    """
    at = np.flatnonzero(rows)
    if n_old and rows[n_old:].all():
        return
    _refuse_stray_end(calendar, at[::-1], rows, name, n_old, given)
    if len(at) == len(rows):
        return
    if not n_old:
        _refuse_stray_end(calendar, at, rows, name, n_old, given)
        if _is_coarser(calendar, at):
            raise _irregular(calendar, at, name)
    thinned, ends = _thinned_end(at), (at[-_STRETCH:], at[:_STRETCH])[: 1 if n_old else 2]
    for stretch in (thinned, *ends) if len(thinned) else ends:
        if stretch is thinned or (len(at) > _STRETCH and _is_coarser(calendar, stretch, 1e-8)):
            raise ValueError(
                f"The spacing of {name} changes: from {calendar[stretch[0]]} to {calendar[stretch[-1]]} it "
                f"has a row about every {np.median(np.diff(stretch)):.0f} periods (frequency "
                f"{frequency_name(calendar)}). To get one frequency, {SUM_TO_PERIODS}. {_FILL_IN}"
            )


def sampled(keys: pd.DataFrame, count: int = SAMPLE) -> Array:
    """Some rows of `keys`, spread over all of them."""
    return np.sort(np.random.default_rng(0).choice(len(keys), min(len(keys), count), replace=False))


def check_series(calendar: pd.Index, keys: pd.DataFrame, series: Array, period: Array, name: str) -> None:
    """Refuse series that each have a coarser calendar of their own, such as weeks on different weekdays."""
    order = np.lexsort([period, series])
    distinct, starts = np.unique(series[order], return_index=True)
    long = [
        (one, at)
        for one, at in zip(distinct, np.split(period[order], starts[1:]), strict=True)
        if len(at) > 5
    ]
    coarse = [(one, at) for one, at in long if _is_coarser(calendar, at, 1e-3)]
    if len(coarse) >= max(2, 0.9 * len(long)):
        first, times = coarse[0]
        other, others = next((pair for pair in coarse if not np.isin(pair[1], times).all()), coarse[1])
        raise ValueError(
            f"The series of {name} are on different calendars: each has a row about every "
            f"{np.median(np.diff(times)):.0f} periods (frequency {frequency_name(calendar)}), such as "
            f"{series_label(keys, first, calendar[times[0]])} and "
            f"{series_label(keys, other, calendar[others[0]])}. "
            f"To get one calendar, {SUM_TO_PERIODS}. {_FILL_IN}"
        )


def no_calendar(calendar: pd.Index, at: Array, name: str) -> ValueError:
    """The refusal of times that leave most of their calendar unknown."""
    longest = int(np.diff(at).argmax())
    return ValueError(
        f"The times of {name} are irregular: only {len(at):,} of the {len(calendar):,} periods "
        f"(frequency {frequency_name(calendar)}) have rows, with none from {calendar[at[longest]]} to "
        f"{calendar[at[longest + 1]]}. Check how the dates were parsed, or {SUM_TO_PERIODS}. {_FILL_IN}"
    )


def stray(calendar: pd.Index, at: int, nearest: int, name: str, spelt: Any = None) -> ValueError:
    """The refusal of a time far from the others."""
    return ValueError(
        f"{name} has the time {calendar[at] if spelt is None else spelt}, which looks stray: it stands "
        f"{abs(at - nearest):,} period(s) from {calendar[nearest]}, where the bulk of the rows ends. "
        f"Correct or drop it. {_FILL_IN}"
    )


def _refuse_stray_end(
    calendar: pd.Index, at: Array, rows: Array, name: str, n_old: int, given: pd.Series | None
) -> None:
    """`at` runs from one end inwards. A few times are stray if far off, or if apart and with too few rows."""
    gaps, is_last = np.abs(np.diff(at)), at[0] > at[-1]
    few = min(max(3, len(at) // 10), len(at) // 3, int(np.count_nonzero(at >= n_old)))
    if few == 0:
        return
    ordinary, length = gaps[few : len(gaps) - (0 if n_old else few)].max(initial=1), period_length(calendar)
    for outer in {*range(min(few, 3)), int(gaps[:few].argmax())}:
        gap, rest = gaps[outer], abs(at[outer + 1] - at[-1])
        # A stray first date does less harm than a last one, and a first sale may come long before the others.
        is_far = gap > rest * (1 if n_old else 0.5 if is_last else 3) or (
            length is not None and gap > _FAR / length
        )
        most, usual = rows[at[: outer + 1]].max(), rows[at[outer + 1 :][:100]]
        is_thin = most < usual.min() and most <= min(np.median(usual) / 2, max(2, np.median(usual) / 20))
        is_apart = gap > ordinary + 1 or (most <= min(2, usual.min() / 10) and (gap > ordinary or not n_old))
        is_far &= gap > max(_FAR_PERIODS, 10 * ordinary) and (
            len(at) >= 12 or rest == len(at) - outer - 2 > 2
        )
        if is_far or (is_last and is_thin and is_apart):
            raise stray(
                calendar, at[outer], at[outer + 1], name, None if given is None else given.get(at[outer])
            )


def _thinned_end(at: Array) -> Array:
    """The last positions, if three or more gaps there are alike and far longer than those before."""
    gaps = np.diff(at)
    is_alike = np.abs(gaps / gaps[-1] - 1) <= 0.12
    count = int(np.argmin(is_alike[::-1]))
    is_new = count >= 3 and len(gaps) - count >= 12 and gaps[-1] > 2 * np.quantile(gaps[:-count], 0.95)
    return at[-count - 1 :] if is_new else at[:0]


def _is_coarser(calendar: pd.Index, at: Array, chance: float = 1e-4) -> bool:
    """Whether the positions `at` have a rhythm of their own, other than opening hours or weekdays."""
    if not too_even(at, chance):
        return False
    season = seasonal_period(calendar)
    for length in {season if season <= 12 or weekly_period(calendar) else 1, weekly_period(calendar) or 7}:
        if 1 < length <= (at[-1] - at[0]) / 1.5:
            phases = season_phases(calendar[at[0] : at[-1] + 1], length)
            used = np.unique(phases[at - at[0]])
            per_cycle = len(at) * length / len(phases)
            if len(used) > 1 and per_cycle > 1.4 and len(at) >= 0.7 * np.count_nonzero(np.isin(phases, used)):
                return False
    return True


def _irregular(calendar: pd.Index, at: Array, name: str) -> ValueError:
    gaps = np.diff(at)
    usual = commonest(gaps)
    odd = int(np.argmax(gaps % usual != 0))
    remedy = (
        "Number the periods one by one" if period_length(calendar) is None else SUM_TO_PERIODS.capitalize()
    )
    return ValueError(
        f"The times of {name} are on no calendar that can be continued: they are about {np.median(gaps):.0f} "
        f"periods apart (frequency {frequency_name(calendar)}), and {calendar[at[odd + 1]]} comes "
        f"{gaps[odd]} after {calendar[at[odd]]}. {remedy}. {_FILL_IN}"
    )
