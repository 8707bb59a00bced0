"""Seasonal terms."""

import numpy as np
from dateutil.easter import easter

from sktime_coherent._core.typing import Array


def harmonics(phase: Array, count: int) -> Array:
    """Cosine and sine of each harmonic in turn, for a phase in cycles."""
    angle = 2 * np.pi * (phase[:, None] % 1) * np.arange(1, count + 1)
    return np.stack([np.cos(angle), np.sin(angle)], axis=2).reshape(len(phase), 2 * count)


def season_terms(phase: Array, period: int, most_harmonics: int) -> Array:
    """The harmonics that whole phases of a season of `period` can tell apart: at most period - 1 columns."""
    return harmonics(phase / period, min(period // 2, most_harmonics))[:, : period - 1]


def days_since_easter(dates: Array) -> Array:
    """Each date's distance from the western Easter Sunday of its year, negative before it."""
    years, year_of = np.unique(dates.astype("M8[Y]").astype(int) + 1970, return_inverse=True)
    sundays = np.array([easter(year) for year in years.tolist()], "M8[D]")
    return (dates.astype("M8[D]") - sundays[year_of]).astype(int)


def around_easter(dates: Array, step_days: float) -> Array:
    """(dates, stretches) indicators of the stretches near Easter. Only days and weeks have any."""
    borders = (
        (-14, -7, -3, -2, -1, 0, 1, 2, 7)
        if 0.9 < step_days < 2
        else (-14, -7, 0, 7, 14) * (6 < step_days < 8)
    )
    return np.digitize(days_since_easter(dates), borders)[:, None] == np.arange(1, len(borders))


def shifted(values: Array, lag: int) -> Array:
    """(..., periods) values `lag` periods later, with 0 where they come from outside."""
    moved, length = np.zeros_like(values), values.shape[-1]
    if abs(lag) < length:
        moved[..., max(lag, 0) : length + min(lag, 0)] = values[..., max(-lag, 0) : length - max(lag, 0)]
    return moved
