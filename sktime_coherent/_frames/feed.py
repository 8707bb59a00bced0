"""Where sales are read: days that a feed missed, a store's late rows, and absurd values, become unknown.

The reading follows from the rows received so far, however they were cut into updates. So a late row or a
correction leaves no trace, and a peak that turns out to recur comes back.
"""

import warnings
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from sktime_coherent._core.series.absurd import Largest, Peaks, scan
from sktime_coherent._core.series.gaps import Activity, missed_periods
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import (
    DAY,
    as_dates,
    locate,
    period_length,
    season_phases,
    seasonal_period,
    span,
    weekly_period,
)
from sktime_coherent._frames.keys import match_keys, series_label
from sktime_coherent._frames.late import late_cells, silent_groups
from sktime_coherent._frames.panel import Panel, Rows, count_rows
from sktime_coherent._frames.spacing import check_series, check_spacing, no_calendar, sampled

Covariates = Callable[[pd.DataFrame, pd.Index], Array]
"""From the keys of some series, and times, to their (series, times, covariates) values."""

_NO_CELLS = np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0)
_OUTAGES = 5
"""A history that is mostly unknown, in this many stretches or more, is on no calendar."""
WHOLE_FEED: ContextVar["Feed | None"] = ContextVar("whole feed", default=None)
"""While some series of a table are read: the table's own, which has been checked and tells what it missed."""


@dataclass(frozen=True, eq=False)
class Feed:
    """What has been received of some series, beside their history, and what was set aside."""

    keys: pd.DataFrame
    calendar: pd.Index
    activity: Activity
    """Of `rows` and `known`, only whether there are any counts."""
    largest: Largest
    missed: Array
    """Which periods."""
    absurd: tuple[Array, Array, Array]
    """The series, periods and values."""
    silence: Array
    """Each series' periods since its last row."""
    late: tuple[Array, Array] = _NO_CELLS[:2]
    """The series and periods whose rows are still to come."""

    @classmethod
    def open(cls, rows: Rows, values: Array, covariates: Covariates | None = None) -> tuple[Self, Panel]:
        """Read a first history, with a value for each of the `rows`. Absent rows are zeros."""
        if WHOLE_FEED.get() is None:
            _check_first(rows, values)
        return cls._settle(rows.panel(values), rows, values, None, covariates)

    @classmethod
    def of(cls, history: Panel) -> Self:
        """For a history that was read without a feed. It stays as it is, but for absurd values."""
        largest, sold, total = scan(history.values)
        everywhere = np.ones(len(sold), bool)
        activity = Activity(everywhere, everywhere, sold, total)
        return cls(
            history.keys,
            history.calendar,
            activity,
            largest,
            ~everywhere,
            _NO_CELLS,
            np.zeros(len(history.keys), np.int64),
        )

    @classmethod
    def of_table(
        cls,
        keys: pd.DataFrame,
        calendar: pd.Index,
        activity: Activity,
        silence: Array,
        read: Callable[[Array], Array],
    ) -> Self:
        """For a history that lies elsewhere, of which ``read(series)`` fetches some."""
        missed = check_missed(calendar, activity, "The table")
        warn_of_missed(calendar, missed, "The table")
        late = _find_late(
            keys,
            calendar,
            silence,
            len(calendar),
            lambda series: np.where(missed, np.nan, read(series)),
            "The table",
        )
        return cls(keys, calendar, activity, scan(np.zeros((0, 1)))[0], missed, _NO_CELLS, silence, late)

    def without_series(self) -> Self:
        """With only what is known of the periods, and the series that are late."""
        kept, series = np.unique(self.late[0], return_inverse=True)
        return replace(
            self, keys=self.keys.iloc[kept], silence=self.silence[kept], late=(series, self.late[1])
        )

    def on_time(self, keys: pd.DataFrame) -> pd.DataFrame:
        """Those of the `keys` whose rows are not late."""
        return keys[~np.isin(match_keys(keys, self.keys), self.late[0])] if len(self.late[0]) else keys

    def enter(
        self, rows: Rows, values: Array, read: Callable[[int], Array], covariates: Covariates | None = None
    ) -> tuple[Self, Panel]:
        """Read new or corrected rows, given ``read(n)`` for the last n periods of the history.

        The panel is the end of the new history: all that is new or changed, and at least one old period.
        """
        if rows.calendar[0] > self.calendar[-1]:
            recent = rows.panel(values, onto=Panel(self.keys, self.calendar[-1:], read(1)))
            if len(recent.keys) == len(self.keys) and (feed := self._continued(recent, rows, values)):
                return feed, recent
        whole = read(len(self.calendar))
        if self.missed.any() or len(self.absurd[0]) or len(self.late[0]):
            whole = whole.copy()
            whole[:, self.missed], whole[self.late], whole[self.absurd[:2]] = 0, 0, self.absurd[2]
        return self._settle(
            rows.panel(values, onto=Panel(self.keys, self.calendar, whole)), rows, values, self, covariates
        )

    def _continued(self, recent: Panel, rows: Rows, values: Array) -> Self | None:
        """With the periods after the first of `recent`, unless they call for a look at the whole history."""
        largest, sold, total = scan(recent.values[:, 1:], self.largest)
        new = _activity(recent.calendar[1:], rows, values, sold, total)
        has_sold = largest.n_sales > self.largest.n_sales
        if ((largest.suspects() | self.largest.suspects()) & has_sold).any() or len(self.late[0]):
            return None
        calendar = span(self.calendar, self.calendar[0], recent.calendar[-1])
        activity = Activity(*map(np.concatenate, zip(self.activity, new, strict=True)))
        missed = np.r_[self.missed, np.zeros(len(sold), bool)]
        if not np.array_equal(find_missed(calendar, activity), missed):
            return None
        silence = _silence(self.keys, calendar, rows, self)
        if silent_groups(self.keys, calendar, silence, len(sold)):
            return None
        return replace(
            self, calendar=calendar, activity=activity, largest=largest, missed=missed, silence=silence
        )

    @classmethod
    def _settle(
        cls, panel: Panel, rows: Rows, values: Array, earlier: "Feed | None", covariates: Covariates | None
    ) -> tuple[Self, Panel]:
        """From all that was received, in a `panel` that is ours to change."""
        keys, calendar, sales = panel.keys, panel.calendar, panel.values
        largest, sold, total = scan(sales)
        activity = _activity(calendar, rows, values, sold, total)
        was_missed, were_absurd = np.zeros(len(calendar), bool), np.zeros(0, np.int64)
        if earlier is not None:
            old = locate(calendar, earlier.calendar)
            activity.rows[old] |= earlier.activity.rows
            activity.known[old] |= earlier.activity.known
            was_missed[old] = earlier.missed
            if len(earlier.absurd[0]):
                series, period, _ = earlier.absurd
                were_absurd = match_keys(earlier.keys.iloc[series], keys) * len(calendar) + old[period]
        missed, absurd = find_missed(calendar, activity), _NO_CELLS
        if largest.suspects().any():
            absurd = find_absurd(keys, calendar, peaks_of(sales, calendar, largest), covariates)
        warn_of_missed(calendar, missed & ~was_missed, rows.name)
        is_new = ~np.isin(absurd[0] * len(calendar) + absurd[1], were_absurd)
        warn_of_absurd(keys, calendar, [part[is_new] for part in absurd], rows.name)
        sales[:, missed] = sales[absurd[:2]] = np.nan
        silence = _silence(keys, calendar, rows, earlier)
        n_new = len(calendar) if earlier is None else int(np.count_nonzero(calendar > earlier.calendar[-1]))
        late = _find_late(keys, calendar, silence, n_new, sales.__getitem__, rows.name)
        sales[late] = np.nan
        return cls(keys, calendar, activity, largest, missed, absurd, silence, late), panel


def peaks_of(sales: Array, calendar: pd.Index, largest: Largest | None = None) -> Peaks:
    """Of (series, periods) `sales` on a `calendar`."""
    return Peaks.of(sales, scan(sales)[0] if largest is None else largest, periods_in_year(calendar))


def find_absurd(
    keys: pd.DataFrame, calendar: pd.Index, peaks: Peaks, covariates: Covariates | None = None
) -> tuple[Array, Array, Array]:
    """The series, periods and values of the absurd ones among all `peaks` of the series with these `keys`."""
    if covariates is None:
        return peaks.absurd(len(calendar))
    return peaks.absurd(len(calendar), lambda series: covariates(keys.iloc[series], calendar))


def _silence(keys: pd.DataFrame, calendar: pd.Index, rows: Rows, earlier: Feed | None) -> Array:
    """Each series' periods since its last row, among these `rows` and the `earlier` ones."""
    silence, last = np.full(len(keys), len(calendar)), rows.last_periods()
    parts = [(rows.keys, rows.calendar, np.where(last < 0, len(calendar), len(rows.calendar) - 1 - last))]
    for own, stretch, since in parts + (
        [(earlier.keys, earlier.calendar, earlier.silence)] if earlier else []
    ):
        at = slice(None) if own is keys or own.equals(keys) else match_keys(own, keys)
        silence[at] = np.minimum(silence[at], since + np.count_nonzero(calendar > stretch[-1]))
    return silence


def _find_late(
    keys: pd.DataFrame,
    calendar: pd.Index,
    silence: Array,
    n_new: int,
    read: Callable[[Array], Array],
    name: str,
) -> tuple[Array, Array]:
    if (whole := WHOLE_FEED.get()) is None:
        groups = silent_groups(keys, calendar, silence, n_new)
        return late_cells(groups, keys, calendar, read, partial(find_missed, calendar), name)
    if not len(whole.keys):
        return whole.late
    series, period = (
        match_keys(whole.keys, keys)[whole.late[0]],
        locate(calendar, whole.calendar)[whole.late[1]],
    )
    return series[series >= 0], period[series >= 0]


def _check_first(rows: Rows, values: Array) -> None:
    """Refuse a history that is on no one calendar, before it is laid out."""
    counts = count_rows(rows.period, len(rows.calendar))
    check_spacing(rows.calendar, counts, rows.name)
    if len(values) <= len(rows.keys) * len(rows.calendar) / 2:
        chosen = np.zeros(len(rows.keys), bool)
        chosen[sampled(rows.keys)] = True
        mask = chosen[rows.series]
        check_series(rows.calendar, rows.keys, rows.series[mask], rows.period[mask], rows.name)
    if 2 * np.count_nonzero(counts) < len(counts):
        check_missed(rows.calendar, Activity.of(rows.period, values, len(counts)), rows.name)


def find_missed(calendar: pd.Index, activity: Activity) -> Array:
    """Which periods of `calendar` are unknown for want of any row."""
    if (whole := WHOLE_FEED.get()) is not None:
        return np.asarray(whole.missed[locate(whole.calendar, calendar)])
    if activity.rows.all():
        return np.zeros(len(calendar), bool)
    season, dates, years = seasonal_period(calendar), as_dates(calendar), []
    lengths = dict.fromkeys([season, weekly_period(calendar) or season])
    if dates is not None and dates[-1] - dates[0] > 330 * DAY and period_length(calendar) <= 7 * DAY:
        days, of_day = dates.normalize(), season_phases(calendar, season)
        years = [(dates.day_of_year - 1) // 7]
        if weekly_period(calendar):
            sundays = pd.DatetimeIndex(
                [pd.Timestamp(year, 1, 1) + pd.offsets.Easter() for year in days.year.unique()]
            )
            since_easter = (days - sundays[days.year - days.year[0]]).days
            week = np.where(days.day + 7 > days.days_in_month, 4, (days.day - 1) // 7)
            weekday = days.month * 7 + days.day_of_week
            # The same date, the same day of Easter's season, and such as November's last Thursday.
            movable = np.where(np.abs(since_easter - 6) < 55, since_easter, days.asi8)
            years = [
                days.month * 32 + days.day,
                movable,
                weekday * 5 + week,
                weekday * 5 + (days.day - 1) // 7,
            ]
            if period_length(calendar) < DAY:
                years = [pd.factorize(labels)[0] * season + of_day for labels in years]
    cycles = [(season_phases(calendar, length), length) for length in lengths if length > 1]
    return missed_periods(activity, cycles, [np.asarray(labels) for labels in years])


def unknown_periods(*parts: tuple[Rows, Array]) -> Array:
    """The missed periods of the last of some rows and their values. The earlier ones tell what recurs."""
    own = parts[-1][0].calendar
    if count_rows(parts[-1][0].period, len(own)).all():
        return np.zeros(len(own), bool)
    calendar = span(
        own, min(rows.calendar[0] for rows, _ in parts), max(rows.calendar[-1] for rows, _ in parts)
    )
    periods = [locate(calendar, rows.calendar)[rows.period] for rows, _ in parts]
    activity = Activity.of(
        np.concatenate(periods), np.abs(np.concatenate([v for _, v in parts])), len(calendar)
    )
    return find_missed(calendar, activity)[locate(calendar, own)]


def check_missed(calendar: pd.Index, activity: Activity, name: str) -> Array:
    """`find_missed`, refusing a history that is then mostly unknown."""
    missed = find_missed(calendar, activity)
    if 2 * np.count_nonzero(missed) > len(missed) and np.count_nonzero(np.diff(missed)) >= 2 * _OUTAGES:
        raise no_calendar(calendar, np.flatnonzero(activity.rows), name)
    return missed


def periods_in_year(calendar: pd.Index) -> float:
    """About how many; infinitely many for integers."""
    length, week = period_length(calendar), weekly_period(calendar)
    return np.inf if length is None else 365.25 / 7 * week if week else 365.25 * DAY / length


def warn_of_missed(calendar: pd.Index, missed: Array, name: str) -> None:
    """Say which periods are read as unknown, if any are."""
    if missed.any() and WHOLE_FEED.get() is None:
        first, last = calendar[np.flatnonzero(missed)[[0, -1]]]
        warnings.warn(
            f"Missed periods: {name} has no row for {np.count_nonzero(missed):,} period(s) from {first} "
            f"to {last}. They count as unknown. If nothing sold then, add a row of 0 for each.",
            stacklevel=2,
        )


def warn_of_absurd(keys: pd.DataFrame, calendar: pd.Index, cells: Sequence[Array], name: str) -> None:
    """Say which values are read as unknown, if any are. `cells` are their series, periods and values."""
    series, period, values = cells
    if len(values):
        warnings.warn(
            f"Absurd values: {name} has {len(values):,} far above their series' other sales, the first "
            f"{values[0]:.15g} at {series_label(keys, series[0], calendar[period[0]])}. They count as "
            "unknown until they are corrected.",
            stacklevel=2,
        )


def _activity(calendar: pd.Index, rows: Rows, values: Array, sold: Array, total: Array) -> Activity:
    """Of a stretch that holds the `rows`, given the count and sum of each of its periods' sales."""
    listed, known = sold > 0, sold > 0
    if not listed.all():
        first = int(locate(calendar, rows.calendar[:1])[0])
        unsold = np.flatnonzero(~listed[first:][rows.period])
        listed[first + rows.period[unsold]] = True
        known[first + rows.period[unsold][~np.isnan(values[unsold])]] = True
    return Activity(listed, known, sold, total)
