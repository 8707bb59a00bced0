"""Stores whose last rows have not come, while those of others have.

An absent row is no sale. But where a whole store's rows stop, and chance cannot explain that, its feed is
more likely late than its demand gone. After a week it is more likely closed.
"""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from sktime_coherent._core.series.gaps import Activity
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import DAY, period_length
from sktime_coherent._frames.keys import code_keys, distinct_rows, series_label

_LATEST = 7
"""The most days that a feed is late by, or periods if there are no dates."""
_MENTIONED = 8
"""In units of that. Rows that stopped earlier are no news."""
_MANY = 10
"""The series that make a store of any group, and the most single ones that are looked at."""
_STORES = 20
"""A first key with more values than this, for each series under one, names items."""


class Silent(NamedTuple):
    """Some series without a row in the last periods."""

    series: Array
    columns: list[int]
    """The keys that they share."""
    length: int
    may_be_late: bool


def silent_groups(keys: pd.DataFrame, calendar: pd.Index, silence: Array, n_new: int) -> list[Silent]:
    """The groups to look at, given each series' periods since its last row, after `n_new` new periods."""
    step, least = period_length(calendar), silence.min()
    latest = _LATEST if step is None else max(_LATEST * DAY // step, 1)
    oldest = min(latest + n_new, _MENTIONED * latest)
    if not ((silence > least) & (silence <= oldest)).any():
        return []
    codes, found, is_free = code_keys(keys)[0], [], np.ones(len(keys), bool)
    n_keys = codes.shape[1]
    for columns in [*([key] for key in range(n_keys)), *(list(range(end)) for end in range(2, n_keys))]:
        group = distinct_rows(list(codes.T[columns]), len(keys))[1]
        sizes, is_first = np.bincount(group), columns == [0] and n_keys > 1
        if len(sizes) ** 2 >= len(keys) * (_STORES if is_first else 1):
            continue
        lengths = np.full(len(sizes), len(calendar))
        np.minimum.at(lengths, group, silence)
        for number in np.flatnonzero((lengths > least) & (is_first | (sizes >= _MANY))):
            series, length = np.flatnonzero(group == number), int(lengths[number])
            if is_free[series].any() and length <= oldest:
                found.append(Silent(series, columns, length, length <= latest))
            is_free[series] = False
    # One series may be a store too. That is worth a word only where nearly all others have their rows.
    alone = np.flatnonzero(is_free & (silence > least) & (silence <= min(n_new, oldest)))
    if len(alone) <= min(max(len(keys) // _MANY, 1), _MANY):
        found += [Silent(np.array([one]), list(range(n_keys)), int(silence[one]), False) for one in alone]
    return found


def late_cells(
    groups: list[Silent],
    keys: pd.DataFrame,
    calendar: pd.Index,
    read: Callable[[Array], Array],
    find_missed: Callable[[Activity], Array],
    name: str,
) -> tuple[Array, Array]:
    """The series and periods that are late. `read` gives the history of ascending series."""
    cells, told = [np.zeros((2, 0), np.int64)], dict[bool, list[Silent]]()
    needed = np.unique(np.concatenate([cells[0][0], *(group.series for group in groups)]))
    history = read(needed) if groups else np.zeros((0, 0))
    for group in groups:
        sales = history[np.searchsorted(needed, group.series)]
        has_rows = np.arange(len(calendar)) < len(calendar) - group.length
        known, total = has_rows & ~np.isnan(sales).all(axis=0), np.nansum(sales, axis=0, dtype=float)
        missed = np.flatnonzero(find_missed(Activity(has_rows, known, (sales > 0).sum(axis=0), total)))
        if len(missed):
            told.setdefault(group.may_be_late, []).append(group)
            if group.may_be_late:
                cells.append(np.reshape(np.meshgrid(group.series, missed), (2, -1)))
    for is_late, (first, *others) in told.items():
        label = series_label(keys.iloc[:, first.columns], first.series[0])
        warnings.warn(
            f"{'Late' if is_late else 'Stopped'} rows: {name} has no row for {label} from "
            f"{calendar[-first.length]} on, though it has for other series"
            + (f", and the rows of {len(others):,} more stop likewise. " if others else ". ")
            + (
                "Those periods count as unknown. If nothing sold, add rows of 0."
                if is_late
                else "That counts as no sales, as after a closure. If the rows are late, add rows of NaN."
            ),
            stacklevel=2,
        )
    series, periods = np.concatenate(cells, axis=1)
    return series, periods
