"""The terms of the item model: seasons, the days around a closure, and what each covariate does."""

from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from sktime_coherent._core.hierarchy.structure import group_sums
from sktime_coherent._core.items.data import LOOK_AHEAD, YEAR, Items, Timeline
from sktime_coherent._core.items.design import Design
from sktime_coherent._core.items.scaled import TINY, Scaled
from sktime_coherent._core.items.settings import ItemSettings
from sktime_coherent._core.series.seasons import around_easter, harmonics, shifted
from sktime_coherent._core.typing import Array

_DENSE_SEASON = 7
"""Longer seasons are fitted as if their columns were orthogonal to all others, which costs far less."""
_RARE = 0.02
_REACH = 4.0
"""Standardised covariates are clipped to this."""
_ALIKE, _MOST_PAIRS = 0.7, 4
_CLOSURE_WINDOWS = (-LOOK_AHEAD, -3), (-2, -2), (-1, -1), (1, 1), (2, 3)
"""First and last period, relative to a closure, of each stretch with an effect of its own."""


class Term(NamedTuple):
    """One column."""

    kind: str
    """"season", "week", "weekday", "month", "payday", "easter" or "closure"; or for a covariate its "value",
    its value "by day", the period "after" it, its "usual" value of late, its product "with" another, or its
    mean over the "neighbours"."""
    covariate: int = -1
    detail: int = 0
    """The phase, the harmonic, the lag, the other covariate, or the position in `Groups`."""


class Scale(NamedTuple):
    """How a covariate is standardised."""

    logged: bool
    """Positive values that vary, such as prices, act by their logarithm."""
    size: float
    """1 for a 0/1 column, and else two standard deviations within a series; 0 if it never varied."""
    rare: bool
    """Whether it is a 0/1 column, the same for all series, that is seldom on."""

    @classmethod
    def of(cls, values: Array) -> "Scale":
        """From the past of a sample."""
        low, high = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
        if not high > low:
            return cls(False, 0.0, False)
        if not ((values > 0) & (values < 1)).any() and (low, high) == (0, 1):
            return cls(False, 1.0, len(values) == 1 and bool(np.nanmean(values) < _RARE))
        centred = _centred(np.log(values) if low > 0 else values, values.shape[1])
        size = 2 * float(np.sqrt((centred.astype(float) ** 2).sum() / np.count_nonzero(~np.isnan(values))))
        # A price that seldom moves must not have its cuts clipped.
        size = max(size, float(np.quantile(np.abs(centred), 0.999)) / _REACH * 1.5)
        return cls(bool(low > 0), size if size > 1e-6 * (1 if low > 0 else max(-low, high)) else 0.0, False)

    def standardise(self, values: Array, past: int) -> Array:
        """Deviations from each series' past mean. What is unknown is usual."""
        if self.size == 1 and not self.logged:
            return np.nan_to_num(values.astype(np.float32), copy=False)
        values = np.log(np.where(values > 0, values, np.nan)) if self.logged else values
        return np.clip(_centred(values, past) / np.float32(self.size), -_REACH, _REACH)


def calendar_terms(items: Items, timeline: Timeline, settings: ItemSettings) -> tuple[list[Term], list[Term]]:
    """The terms that need no covariate: those to fit together, and those to fit one by one."""
    together: list[Term] = []
    apart: list[Term] = []
    if 1 < timeline.period < timeline.past and not timeline.season_is_year:
        (together if timeline.period <= _DENSE_SEASON else apart).extend(
            Term("season", detail=phase) for phase in range(timeline.period)
        )
    if timeline.week_phase is not None and timeline.past > (length := int(timeline.week_phase.max()) + 1):
        apart += [Term("weekday", detail=day) for day in range(7)]
        apart += [Term("week", detail=phase) for phase in range(length)]
    days = timeline.step_days
    if timeline.dates is not None and days < 8 and timeline.past * days > 120:
        count = settings.month_harmonics if days < 2 else 1
        together += [Term("month", detail=column) for column in range(2 * count)]
        together += [Term("payday", detail=day) for day in (-2, -1, 0) if 0.9 < days < 2]
    if timeline.dates is not None and timeline.past * days > YEAR and settings.uses_year:
        together += [Term("easter", detail=n) for n in range(around_easter(timeline.dates, days).shape[1])]
    if items.available is not None:
        together += [Term("closure", detail=lag) for lag in range(len(_CLOSURE_WINDOWS))]
    return together, apart


def further_terms(
    covariate: int, scale: Scale, strong: Sequence[int], items: Items, timeline: Timeline
) -> list[Term]:
    """What a strong covariate may do besides, alone and with the other `strong` ones."""
    terms, values = [Term("after", covariate, 1)], items.covariates[covariate]
    if scale.logged or scale.size != 1:
        terms.append(Term("usual", covariate))
    elif 1 < timeline.period <= _DENSE_SEASON and not timeline.season_is_year:
        terms += [Term("after", covariate, timeline.period)]
        terms += [Term("by day", covariate, phase) for phase in range(timeline.period)]
    if scale.logged:  # a price cut sells more where it is advertised
        terms += [Term("with", covariate, other) for other in strong[:_MOST_PAIRS] if other != covariate]
    if len(values) > 1:
        own = _centred(scale.standardise(values, timeline.past)[:, : timeline.past], timeline.past)
        for position in (1, 2):
            others = _mean_of_others(own, items.groups[position], np.ones((len(own), 1), np.float32))
            if (others * own).sum() < _ALIKE * np.sqrt((others**2).sum() * (own**2).sum()):
                terms.append(Term("neighbours", covariate, position))
    return terms


def drifts(values: Array, timeline: Timeline, settings: ItemSettings) -> bool:
    """Whether a covariate moves too smoothly for its effect to be told from a moving level."""
    lag, values = max(round(1 / timeline.step_days), 1), values[:, : timeline.past]
    change = values[:, lag:] - values[:, :-lag]
    change = change[~np.isnan(change)].astype(float)
    if 2 * np.count_nonzero(change) <= len(change):
        return False
    return bool(
        change @ change < settings.drifting * (_centred(values, timeline.past).astype(float) ** 2).sum()
    )


def build_design(
    terms: Sequence[Term], scales: Sequence[Scale], items: Items, scaled: Scaled, timeline: Timeline
) -> Design:
    """The columns of the `terms`, over the past and the future."""
    length, past = len(timeline.phase), timeline.past
    shared, own_of = np.ones((len(terms), length), np.float32), np.full(len(terms), -1)
    standard = {
        j: scales[j].standardise(items.covariates[j], past) for j in {t.covariate for t in terms} - {-1}
    }
    own: dict[Term, Array] = {}
    closed = cache(partial(_unusual_closures, items, timeline))

    @cache
    def by_date(kind: str) -> Array:
        dates = np.asarray(timeline.dates)
        if kind == "easter":
            return around_easter(dates, timeline.step_days)
        return harmonics(_part_of_month(dates), scaled.settings.month_harmonics)

    for column, term in enumerate(terms):
        if term.kind in ("season", "by day"):
            shared[column] = timeline.phase == term.detail
        elif term.kind in ("week", "weekday"):
            per_unit = timeline.period if term.kind == "weekday" else 1
            shared[column] = np.asarray(timeline.week_phase) // per_unit == term.detail
        elif term.kind in ("month", "easter"):
            shared[column] = by_date(term.kind)[:, term.detail]
        elif term.kind == "payday":
            shared[column] = _is_working_day(np.asarray(timeline.dates), term.detail)
        if term.covariate < 0 and term.kind != "closure":
            continue
        source = Term("value", term.covariate) if term.kind == "by day" else term
        if term.kind == "closure":
            first, last = _CLOSURE_WINDOWS[term.detail]
            values = np.minimum(sum(shifted(closed(), lag) for lag in range(first, last + 1)), 2)
        else:
            values = own[source] if source in own else _values(source, standard, items, scaled, timeline)
        if len(values) == 1:
            shared[column] *= values[0]
        else:
            own[source] = values
            own_of[column] = list(own).index(source)
    stacked = (
        np.stack(list(own.values()), dtype=np.float32)
        if own
        else np.zeros((0, len(items.sales), length), np.float32)
    )
    return Design(shared, stacked, own_of)


def _values(
    term: Term, standard: dict[int, Array], items: Items, scaled: Scaled, timeline: Timeline
) -> Array:
    """(series or 1, periods) values of a term of a covariate."""
    values = standard[term.covariate]
    if term.kind == "after" and term.detail > 1:  # the days since it ended, up to a season
        recent = lfilter(np.ones(term.detail + 1, np.float32) / term.detail, np.ones(1, np.float32), values)
        return np.asarray(recent * (1 - values), np.float32)
    if term.kind == "after":
        return shifted(values, 1)
    if term.kind == "with":
        return values * standard[term.detail] / 2
    if term.kind == "usual":
        half_life = scaled.settings.usual_half_life * max(7 / timeline.step_days, 1)
        keep = np.float32(0.5 ** (1 / half_life))
        return np.asarray(lfilter(*np.array([[0, 1 - keep], [1, -keep]], np.float32), values), np.float32)
    if term.kind == "neighbours" and len(values) > 1:
        return 2 * _mean_of_others(values, items.groups[term.detail], scaled.mean.astype(np.float32))
    return values if term.kind == "value" else np.zeros_like(values)


def _unusual_closures(items: Items, timeline: Timeline) -> Array:
    """1 where a series is closed at a time of the season at which it is mostly open."""
    if items.available is None:
        return np.zeros((1, len(timeline.phase)), np.float32)
    phase = timeline.phase if timeline.week_phase is None else timeline.week_phase
    phase = np.zeros_like(phase) if timeline.season_is_year else phase
    at_phase = (phase[: timeline.past, None] == np.arange(phase.max() + 1)).astype(np.float32)
    share = items.available[:, : timeline.past].astype(np.float32) @ at_phase / (at_phase.sum(axis=0) + TINY)
    return ((share > 0.5 * share.max(axis=1, keepdims=True))[:, phase] & ~items.available).astype(np.float32)


def _mean_of_others(values: Array, group: Array, volume: Array) -> Array:
    summing, weighted = group_sums(group, dtype=np.float32), values * volume
    others = (summing @ volume)[group] - volume
    return ((summing @ weighted)[group] - weighted) * np.where(others > 1e-4 * volume, 1 / (others + TINY), 0)


def _centred(values: Array, past: int) -> Array:
    known = ~np.isnan(values[:, :past])
    count = np.count_nonzero(known, axis=1)[:, None]
    usual = values[:, :past].sum(axis=1, keepdims=True, where=known, dtype=float) / np.where(
        count, count, np.nan
    )
    return np.nan_to_num((values - usual.astype(values.dtype)).astype(np.float32, copy=False), copy=False)


def _part_of_month(dates: Array) -> Array:
    month = dates.astype("M8[M]")
    start, end = month.astype("M8[D]"), (month + 1).astype("M8[D]")
    return (dates.astype("M8[D]") - start) / (end - start)


def _is_working_day(dates: Array, number: int) -> Array:
    """Whether each date is the first working day of a month (0), the last (-1), and so on."""
    days, month = dates.astype("M8[D]"), dates.astype("M8[M]") + (number < 0)
    return np.asarray(days == np.busday_offset(month.astype("M8[D]"), number, roll="forward"))
