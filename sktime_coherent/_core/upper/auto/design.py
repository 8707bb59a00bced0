"""Columns of the default upper model's regression: cycles, regressors, and the days near events."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sktime_coherent._core.series.seasons import around_easter, harmonics, season_terms, shifted
from sktime_coherent._core.typing import Array
from sktime_coherent._core.upper.auto.settings import AutoSettings

_YEAR = 365.25
_DAILY_YEAR_HARMONICS = 16
_MOST_HARMONICS = 26
# A regressor between 0 and 1 that is on for less than this share of the time is an event.
_RARE = 0.06
# Such a regressor has an effect by phase of the season if most phases saw it on and off so often.
_TIMES_A_PHASE = 3
_MOST_EVENTS, _MOST_PHASED = 50, 8
_SHARP = ("events", "window", "anniversaries", "easter", "phased", "year 2", "year 3")


class Terms(NamedTuple):
    """Which columns the regression has. They are chosen from the history given to `fit`."""

    period: int
    """Length of the season; 1 for none, or where the harmonics of the year stand in for it."""
    year_harmonics: int
    month_harmonics: int
    years: float
    """Length of the history."""
    anniversaries: Array
    """Dates that stand out every year, as 31 * month + day, both counted from 0."""
    scales: Array
    """(series or 1, regressors) factor that standardises each regressor; 1 for a dummy, 0 if constant."""
    events: Array
    """Positions of the regressors that also act on the periods around them."""
    phased: Array
    """Positions of the regressors whose effect depends on the phase of the season."""
    rise: float
    """Of the straight line, in a period; 0 for none."""
    weeks_52: int
    """Periods in 52 weeks; 0 if the time of year has no effect, or if that is the season."""
    easter_step: float
    """Days in a period, for the stretches near Easter; 0 if the time of year has no effect."""


class Design(NamedTuple):
    """The `k` columns over `T` periods."""

    shared: Array
    """(T, k), with zeros in the columns that differ by series."""
    own: Array
    """(series or 1, T, l) the columns that differ by series."""
    own_positions: Array
    """(l,) their places among the `k`."""
    groups: Array
    """(k,) number of each column's group. Effects in one group are likely to be of one size."""
    yearly: Array
    """(k,) whether a column is a harmonic of the year."""
    sharp: Array
    """(k,) whether a column makes brief peaks, such as holidays, which never repeat exactly."""
    trend: Array
    """(k,) whether a column is the straight line, which only keeps a trend out of the other effects."""

    def head(self, length: int) -> "Design":
        """The first `length` periods."""
        return self._replace(shared=self.shared[:length], own=self.own[:, :length])

    def effect(self, coefficients: Array) -> Array:
        """(n, T) sums of the columns, weighted by (n, k) coefficients."""
        effect = coefficients @ self.shared.T
        if len(self.own_positions):
            effect += (self.own @ coefficients[:, self.own_positions, None])[:, :, 0]
        return effect


def choose_terms(y: Array, X: Array, dates: Array | None, period: int) -> Terms:
    """The terms that a history supports.

    Parameters
    ----------
    y : (n, T) array
        Each series divided by its mean, NaN where unknown.
    X : (n or 1, T, regressors) array
    dates : (T,) datetime64 array or None
    period : int
    """
    easter_step = 0.0
    year, month, weeks_52, years, anniversaries = 0, 0, 0, 0.0, np.zeros(0, int)
    if dates is not None and len(dates) > 1:
        spacing = (dates[-1] - dates[0]) / np.timedelta64(1, "D") / (len(dates) - 1)
        years = float(spacing * len(dates) / _YEAR)
        if spacing < 20 and years > 0.99:
            year = _DAILY_YEAR_HARMONICS if spacing < 2 else min(_MOST_HARMONICS, int(_YEAR / spacing / 2))
            easter_step = float(spacing)
        if spacing < 8 and years >= 0.5:
            month = 15 if spacing < 2 else 2
        if year and 0.9 < spacing < 2:
            anniversaries = _anniversaries(y, dates, period)
        if year and abs(period * spacing - _YEAR) < spacing:
            period = 1  # 52 weeks drift against the year
        elif year:
            weeks_52 = round(364 / spacing)
    if (~np.isnan(y)).sum(axis=1).max() <= period:
        period = 1

    deviation = np.abs(X - X.mean(axis=1, keepdims=True))
    varies = np.ptp(X, axis=1) > 1e-12 * np.abs(X[:, 0])
    scales = varies * deviation.sum(axis=1) / np.where(varies, 2 * (deviation**2).sum(axis=1), 1)
    switch = (X.min(axis=(0, 1)) == 0) & (X.max(axis=(0, 1)) == 1)
    events = np.flatnonzero(switch & (X.mean(axis=(0, 1)) < _RARE))[:_MOST_EVENTS]
    if dates is not None and easter_step:
        marks = X[:, :, events].mean(axis=0)
        if (around_easter(dates, easter_step).any(axis=1) @ marks > 0.9 * marks.sum(axis=0)).any():
            easter_step = 0.0  # an event marks it already, and has stretches of its own
    at_phase = np.arange(period)[:, None] == np.arange(y.shape[1]) % period
    on = at_phase @ X.mean(axis=0)
    mixed = np.minimum(on, at_phase.sum(axis=1, keepdims=True) - on) >= _TIMES_A_PHASE
    phased = np.flatnonzero(switch & (mixed.mean(axis=0) > 0.5))
    phased, rise = phased[:_MOST_PHASED], 1 / y.shape[1]
    return Terms(
        period, year, month, years, anniversaries, scales, events, phased, rise, weeks_52, easter_step
    )


def build_design(terms: Terms, X: Array, dates: Array | None, settings: AutoSettings) -> Design:
    """The columns over the periods of (n or 1, T, regressors) `X`, which start where the history does."""
    length = X.shape[1]
    season = season_terms(np.arange(length), terms.period, _MOST_HARMONICS)
    blocks = [
        *_calendar_blocks(terms, season, dates),
        *_regressor_blocks(terms, season[:, :6], X, settings.windows),
    ]
    if terms.rise:
        blocks.append(("trend", terms.rise * np.arange(length)[:, None]))
    names = np.repeat([name for name, _ in blocks], [block.shape[-1] for _, block in blocks])
    differs = np.repeat([block.ndim == 3 for _, block in blocks], [block.shape[-1] for _, block in blocks])
    shared = np.hstack([block if block.ndim == 2 else np.zeros(block.shape[1:]) for _, block in blocks])
    own = np.concatenate([block for _, block in blocks if block.ndim == 3] or [np.zeros((1, length, 0))], 2)
    groups = np.unique(names, return_inverse=True)[1]
    kinds = (
        np.array([name.startswith(start) for name in names], bool) for start in ("year", _SHARP, "trend")
    )
    return Design(shared, own, np.flatnonzero(differs), groups, *kinds)


def _calendar_blocks(terms: Terms, season: Array, dates: Array | None) -> Iterator[tuple[str, Array]]:
    """(T, columns) blocks under the names of their groups."""
    cycles = {"season": season}
    if dates is not None:
        days = (dates - np.datetime64("2000")) / np.timedelta64(1, "D")
        cycles["year"] = harmonics(days / _YEAR, terms.year_harmonics)
        cycles["month"] = harmonics(_day_of_year(dates) / 31, terms.month_harmonics)
        yield "anniversaries", _day_of_year(dates)[:, None] == terms.anniversaries
        yield "easter", around_easter(dates, terms.easter_step)
    for name, cycle in cycles.items():
        for band, columns in enumerate(np.split(cycle, [4, 12, 24], axis=1)):
            yield f"{name} {band}", columns
        if name != "season":
            products = season[:, :6, None] * cycle[:, None, :4]
            yield f"season by {name}", products.reshape(len(season), products[0].size)


def _regressor_blocks(
    terms: Terms, season: Array, X: Array, windows: tuple[tuple[int, int], ...]
) -> Iterator[tuple[str, Array]]:
    """The same for the regressors. A block that differs by series is (n, T, columns)."""
    for j in range(X.shape[2]):
        x = X[:, :, j, None] * terms.scales[:, j, None, None]
        x = x[0] if (x == x[0]).all() else x
        yield "events" if j in terms.events else f"regressor {j}", x
        if j in terms.phased:
            yield f"phased {j}", x * season
        for first, last in windows if j in terms.events else ():
            window = np.sum([shifted(x[..., 0], lag) for lag in range(first, last + 1)], axis=0)
            yield f"window {first}", window[..., None]


def _day_of_year(dates: Array) -> Array:
    month = dates.astype("M8[M]")
    return 31 * (month.astype(int) % 12) + (dates.astype("M8[D]") - month).astype(int)


def _anniversaries(y: Array, dates: Array, period: int) -> Array:
    """Dates on which the mean series was far off, the same way, in most years and in two at least."""
    mean = np.sqrt(np.nansum(y, axis=0) / np.maximum((~np.isnan(y)).sum(axis=0), 1))
    around = np.lib.stride_tricks.sliding_window_view(np.pad(mean, 3 * period, "reflect"), 6 * period + 1)
    deviation = mean - np.median(np.delete(around[:, ::period], 3, axis=1), axis=1)
    far = np.sign(deviation) * (np.abs(deviation) > 4 * np.median(np.abs(deviation)) + 1e-6)
    day = _day_of_year(dates)
    return np.flatnonzero(np.abs(np.bincount(day, far)) >= np.maximum(0.7 * np.bincount(day), 2))
