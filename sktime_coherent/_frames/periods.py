"""Rows at any times, such as a log of transactions, gathered into periods."""

import re
import warnings
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from sktime_coherent._core.parameters import check_choice
from sktime_coherent._core.series.gaps import Activity
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import DAY, as_dates
from sktime_coherent._frames.feed import find_missed
from sktime_coherent._frames.frequency import localize, tick

_HOW = "sum", "mean", "min", "max", "first", "last"
_UNUSUAL = 1.25
"""A period at either end is cut short if its rows stop this much further from its edge than others' do,"""
_LOST = 0.03
"""and the others have more than this share of their rows in that time."""
_MISSED = 0.2
"""A sum is unknown if the feed missed more of its days than this share, which a holiday or two is not."""
_WEEK = 7 * 86400
_LONG = re.compile(r"(W|M|Q|Y)(S|E)?(-[A-Z]{3})?")


def gather_periods(
    table: pd.DataFrame, keys: list[str], time: str, freq: str, how: str | Mapping[Hashable, str]
) -> pd.DataFrame:
    """One row for each series and period, indexed by both. A sum is NaN if any of its terms is."""
    ways = {name: _way(table[name], how) for name in table if name not in (*keys, time)}
    codes, stamps = pd.factorize(table[time], sort=True)
    labels, since, until = _periods(stamps, freq)
    sums = [name for name, way in ways.items() if way == "sum"]
    if sums:
        period, counts = pd.factorize(labels)[0], np.bincount(codes)
        seconds = np.asarray(as_dates(stamps), "M8[s]").astype(np.int64)
        edges = (0, since), (period[-1], until)
        ends = [end for end, away in edges if _is_cut(period, end, away, counts, seconds)]
        for end in ends:
            warnings.warn(
                f"Partial period: the table covers only part of {labels[period == end][0]}, so its sums are "
                "left out. To keep them, add a row of 0 at the time when the table begins or ends.",
                stacklevel=3,
            )
        kept = ~np.isin(period, ends)[codes]
        table, codes = table[kept], codes[kept]
    table = table.astype({name: float for name, way in ways.items() if way in ("sum", "mean")})
    groups = [*(table[key] for key in keys), pd.Series(labels.take(codes), table.index, name=time)]
    result = table.groupby(groups, observed=True, dropna=False).agg(ways)
    if table[sums].isna().any(axis=None):
        unknown = table[sums].isna().groupby(groups, observed=True, dropna=False).any()
        result[sums] = result[sums].mask(unknown.to_numpy())
    if sums and len(missed := _missed(stamps, counts, freq)):
        result.loc[result.index.get_level_values(-1).isin(missed), sums] = np.nan
    return result


def _missed(stamps: pd.Index, counts: Array, freq: Any) -> pd.Index:
    """The weeks or longer periods of which a daily feed missed much, given the rows at each of its stamps."""
    dates = pd.DatetimeIndex(as_dates(stamps)).normalize()
    rows = np.bincount((dates - dates.min()).days, counts)
    if not _LONG.fullmatch(str(freq)) or 4 * np.count_nonzero(rows) < len(rows):
        return stamps[:0]
    days = pd.date_range(dates.min(), periods=len(rows))
    shares = (
        pd.Series(find_missed(days, Activity(rows, rows, rows, rows))).groupby(_periods(days, freq)[0]).mean()
    )
    if len(missed := shares.index[shares > _MISSED]):
        warnings.warn(
            f"Missed periods: the table has no row on many days of {len(missed):,} period(s), the first "
            f"{missed[0]}. Their sums are unknown. If nothing sold then, add a row of 0 for each day.",
            stacklevel=4,
        )
    return missed


def _way(column: pd.Series, how: str | Mapping[Hashable, str]) -> str:
    way = how if isinstance(how, str) else how.get(column.name, "sum")
    check_choice("how", way, _HOW)
    kind = column.infer_objects().dtype.kind
    if way in ("sum", "mean") and kind not in "biuf":
        odd = column[pd.to_numeric(column.astype(str), errors="coerce").isna() & column.notna()]
        raise ValueError(
            f"The column {column.name!r} has no {way}, since it holds {[*odd[:1], *column[:1]][0]!r}. "
            f"Make it numbers, leave it out with values=[...], or pass how={{{column.name!r}: 'last'}}."
        )
    return "max" if kind == "b" and way == "sum" else way


def _periods(stamps: pd.Index, freq: Any) -> tuple[pd.Index, Array, Array]:
    """Each stamp's period, and the seconds since that began and until it ends."""
    wall, zone = as_dates(stamps), getattr(stamps, "tz", None)
    if wall is None:
        raise ValueError(f"The times are integers, so they have no periods {freq!r}.")
    named = _LONG.fullmatch(str(freq))
    if named and not (named[2] == "S" and named[3]):
        periods = wall.to_period(named[1] + (named[3] or ""))
        starts, ends = periods.to_timestamp(), (periods + 1).to_timestamp()
        labels = {None: periods, "S": starts, "E": ends - DAY}[named[2]]
    else:
        step = tick(pd.tseries.frequencies.to_offset(freq))
        if step is None or step <= pd.Timedelta(0) or DAY % step:
            raise ValueError(
                f"freq must be 'D', an even part of a day such as 'h' or '15min', or a period such as 'W', "
                f"'W-SAT', 'M', 'Q' or 'Y', not {freq!r}."
            )
        starts = labels = wall.floor(step)
        ends = starts + step
        if zone is not None:  # the hour that a clock change repeats stays two
            labels = stamps - (wall - starts) if step <= DAY / 24 else localize(starts, zone)
    if isinstance(stamps, pd.PeriodIndex) and (stamps.end_time > ends).any():
        raise ValueError(f"The table's periods, such as {stamps[0]}, do not lie within periods {freq!r}.")
    return labels, (wall - starts).total_seconds().to_numpy(), (ends - wall).total_seconds().to_numpy()


def _is_cut(period: Array, end: int, away: Array, counts: Array, seconds: Array) -> bool:
    """Whether the period `end` lacks rows near its outer edge. Each stamp is `away` from that of its own."""
    inner = (period > 0) & (period < period[-1])
    if not inner.any():
        return False
    nearest, usual = away[period == end].min(), pd.Series(away[inner]).groupby(period[inner]).min()
    lost = counts[inner & (away < nearest)].sum() / counts[inner].sum()
    # A month may end on a Sunday, or a Saturday close early. Then those hours were empty a week away too.
    beyond = _WEEK - np.abs(seconds - seconds[-1 if end else 0])
    is_usual = beyond.min() <= 0 and not ((beyond > nearest / 10) & (beyond < nearest)).any()
    return bool(nearest > _UNUSUAL * usual.quantile(0.95) and lost > _LOST and not is_usual)
