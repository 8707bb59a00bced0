"""Step 1: which levels are forecast directly.

Forecasting a series directly pays while it is predictable enough for a Gaussian model, and costs time for
every series. So the finest level is taken that is both predictable and affordable, with all levels above it.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from sktime_coherent._core.hierarchy.formula import Level, sort_levels
from sktime_coherent._core.hierarchy.structure import Hierarchy
from sktime_coherent._core.series.availability import since_first_sale
from sktime_coherent._core.typing import Array

MAX_AUTOMATIC = 600
MAX_UPPER = 5000
_MAX_NOISE = 0.5
"""Beyond this, zero lies within two deviations of the forecast, and a Gaussian no longer fits."""
_NOISE_DOUBT = 0.2
"""Over so wide a range a series counts in part, lest small ones that hover at the limit flip the choice."""
_VOLUME_NEEDED, _SERIES_NEEDED = 0.9, 0.5
_RECENT, _WEEKS = 112, 52
"""Periods that are looked at. Days get a whole year, so that a holiday season does not change the choice."""


class Candidate(NamedTuple):
    """One level, considered as the lowest upper level."""

    series: int
    cost: int
    """Series to forecast: the level's, and those of all levels above it."""
    noise: float
    """`relative_noise`, averaged by volume; NaN if the level was too dear to look at."""
    predictable: float
    """The part of the volume that is in series with little noise."""
    verdict: str


def choose_levels(
    hierarchy: Hierarchy,
    history_of: Callable[[Level], Array],
    period: int,
    longer: Sequence[Level],
    driven: bool = False,
    own_items: bool = False,
) -> tuple[list[Level], list[Candidate]]:
    """The upper levels, the lowest last; and what was found of each level of the hierarchy.

    If some levels are given with a much `longer` history, none is taken that lacks it: such series would
    not know of the seasons and events that they have not seen, and would outvote those that do. Items that
    are `driven` by their covariates are split from the total. If the user has given their
    `own_items` model, the bottom level is left to it.
    """
    chosen: list[Level] = []
    found = {}
    for level in sorted(hierarchy.levels, key=lambda level: (-len(hierarchy.nodes[level]), -len(level))):
        series, noise, predictable = len(hierarchy.nodes[level]), np.nan, np.nan
        above = [other for other in hierarchy.levels if other != level and hierarchy.refines(level, other)]
        cost = sum(len(hierarchy.nodes[other]) for other in distinct(hierarchy, [*above, level]))
        verdict = f"too dear: over {MAX_AUTOMATIC} series to forecast"
        if cost <= MAX_AUTOMATIC:
            noises, volume = relative_noise(history_of(level), period)
            quiet = np.clip(0.5 + (_MAX_NOISE - noises) / _NOISE_DOUBT, 0, 1)
            weights = (volume + 1e-300) / (volume + 1e-300).sum()
            noise, predictable = noises @ weights, (noises <= _MAX_NOISE) @ weights
            if chosen:
                verdict = "chosen: above the lowest" if level in chosen else "cuts across the lowest"
            elif longer and not any(hierarchy.refines(source, level) for source in longer):
                verdict = "too short: given totals reach much further back"
            elif driven and series > 1:
                verdict = "left to the items: covariates drive their sales"
            elif own_items and series == len(hierarchy.codes) > 1:
                verdict = "left to the items: they have a forecaster of their own"
            elif series == 1 or (predictable >= _VOLUME_NEEDED and quiet.mean() >= _SERIES_NEEDED):
                chosen, verdict = [*above, level], "chosen: the finest that is predictable and affordable"
            else:
                verdict = "too noisy: better split from above"
        found[level] = Candidate(series, cost, float(noise), float(predictable), verdict)
    return chosen, [found[level] for level in hierarchy.levels]


def relative_noise(history: Array, period: int) -> tuple[Array, Array]:
    """Each series' recent one-step error over its mean, and its recent volume.

    The error is the smallest of three simple forecasts': the last value, the value a season ago, and a
    smoothed level. It is a mean absolute error, scaled to a Gaussian's standard deviation.
    """
    recent = since_first_sale(history)[:, -max(_RECENT, 2 * period, _WEEKS * 7 * (period == 7)) :]
    known = ~np.isnan(recent)
    values = np.where(known, recent, 0.0)
    level, weight = lfilter([0, 1], [1, -0.9], [values, known])
    forecasts = [level / np.where(weight > 0, weight, np.nan)]
    forecasts += [np.pad(recent, ((0, 0), (lag, 0)), constant_values=np.nan)[:, :-lag] for lag in (1, period)]
    errors = np.abs(recent - np.array(forecasts))
    counts = np.isfinite(errors).sum(axis=-1)
    error = np.where(counts > 0, np.nansum(errors, axis=-1) / np.maximum(counts, 1), np.inf).min(axis=0)
    volume = values.sum(axis=1)
    noise = np.sqrt(np.pi / 2) * error * np.maximum(known.sum(axis=1), 1) / np.where(volume > 0, volume, 1)
    return np.where(np.isfinite(error), noise, 1.0), volume


def with_lowest(levels: Sequence[Level]) -> list[Level]:
    """`levels`, ending in one that refines them all; their crossing is added if need be."""
    return sort_levels([*levels, tuple(sorted(set().union(*levels)))])


def distinct(hierarchy: Hierarchy, levels: Sequence[Level]) -> list[Level]:
    """`levels` without those that hold the same series as a later one."""
    return [
        level
        for position, level in enumerate(levels)
        if not any(
            len(hierarchy.nodes[later]) == len(hierarchy.nodes[level]) and hierarchy.refines(later, level)
            for later in levels[position + 1 :]
        )
    ]
