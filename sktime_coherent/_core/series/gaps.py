"""What the periods without a row say: whether chance can explain them, and whether they recur."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from sktime_coherent._core.typing import Array

CHANCE = 1e-4
"""Feeds miss about one day in a thousand. What is ten times rarer than that by chance is a missed day."""
_PLAUSIBLE = 0.01
_NEIGHBOURS = 29
"""The periods with a sale that give the level around one without."""
_NEARBY, _NEXT = 56, 7
"""The periods on each side that give the local rate of periods without a sale, and show a season's end."""
_CYCLES = 6
"""A new habit, such as closing on Sundays, shows within this many cycles."""


class Activity(NamedTuple):
    """What all series together show in each period. It adds up over rows."""

    rows: Array
    known: Array
    """Rows that are not NaN."""
    sold: Array
    """Rows with a sale."""
    total: Array

    @classmethod
    def of(cls, period: Array, values: Array, n_periods: int) -> "Activity":
        """From each row's period and value."""
        sold = values > 0
        counts = (
            np.bincount(period[rows], minlength=n_periods) for rows in (slice(None), ~np.isnan(values), sold)
        )
        return cls(*counts, np.bincount(period[sold], values[sold], n_periods))  # type: ignore[call-arg]


def missed_periods(activity: Activity, cycles: Sequence[tuple[Array, int]], years: Sequence[Array]) -> Array:
    """Which periods have no row, though that neither recurs nor can be put down to chance.

    Parameters
    ----------
    activity : Activity
    cycles : list of (phases, length)
        Each period's place in the day, the week or the year of months; the shortest first.
    years : list of arrays
        Labels that a period shares with its like in other years.
    """
    rows, known, sold, total = activity
    started = np.maximum.accumulate(sold > 0)
    empty = (rows == 0) & started
    if not empty.any():
        return empty
    counted = started & ((rows == 0) | (known > 0))
    quiet = counted & (sold == 0)
    run = np.where(quiet, np.cumsum(quiet & ~np.r_[False, quiet[:-1]]), 0)

    def others(group: Array, among: Array = counted) -> tuple[Array, Array]:
        """The periods of each one's group outside its own run, and how many of them had no sale."""
        group = np.unique(group, return_inverse=True)[1]
        both = np.unique(run * len(run) + group, return_inverse=True)[1]
        own = np.bincount(both, quiet & among)[both]
        return np.bincount(group, among)[group] - own, np.bincount(group, quiet & among)[group] - own

    recurs, closed = np.zeros(len(rows), bool), np.zeros(len(rows), bool)
    for phases, length in cycles:
        n_all, n_quiet = others(phases)
        recurs |= (n_quiet >= 1) & (2 * n_quiet >= n_all)
        closed |= (n_quiet >= 1) & (n_quiet >= 0.95 * n_all)
        for shift in (0, _CYCLES // 2):
            n_all, n_quiet = others((np.arange(len(rows)) // length + shift) // _CYCLES * length + phases)
            recurs |= (n_quiet >= 2) & (2 * n_quiet >= n_all)
    for labels in years:
        n_all, n_quiet = others(labels)
        recurs |= (n_quiet >= 1) & (2 * n_quiet >= n_all)

    n_all, n_quiet = others(np.zeros(len(rows), int), counted & ~closed)
    local = [_local_rate(run, counted & ~closed, reach) for reach in (_NEARBY, _NEXT)]
    rate = np.max([n_quiet / np.maximum(n_all, 1), *local], axis=0)
    enough = [
        phases for phases, length in cycles if np.count_nonzero(sold) >= 4 * len(np.unique(phases[sold > 0]))
    ]
    surprise = _surprise(sold, total, rate, enough[-1] if enough else np.zeros(len(rows), int))
    # That comes from periods with a sale, and is overstated if many have none. Then their rate decides. It
    # may drift, so it is trusted as if from the nearby periods alone, and rises as a run goes on.
    judged, n_all = empty & ~recurs, np.minimum(n_all, 2 * _NEARBY)
    before = np.cumsum(judged) - np.maximum.accumulate(np.cumsum(judged) * ~quiet)
    by_rate = np.log((n_all + before + 1) / (rate * n_all + np.maximum(before, 1)))
    surprise = np.where(surprise < -math.log(_PLAUSIBLE), np.minimum(surprise, by_rate), surprise)
    return judged & (np.bincount(run, surprise * judged)[run] > -math.log(CHANCE))


def _local_rate(run: Array, among: Array, reach: int) -> Array:
    """The share of periods without a sale, within `reach` on both sides of each run of them."""
    position, quiet = np.arange(len(run)), run > 0
    first = np.maximum.accumulate(np.where(quiet, 0, position + 1))
    after = np.minimum.accumulate(np.where(quiet, len(run), position)[::-1])[::-1]
    edges = np.clip([first - reach, first, after, after + reach], 0, len(run))
    n_quiet, n_all = ([-1, 1, -1, 1] @ np.r_[0, np.cumsum(part)][edges] for part in (quiet & among, among))
    return np.asarray(n_quiet / np.maximum(n_all, 1))


def _surprise(sold: Array, total: Array, rate: Array, phases: Array) -> Array:
    """Minus the log of the chance that each period has no sale, where a share `rate` of others have none.

    A sum of independent purchases is zero with a chance of at most exp(-mean² / variance). That holds however
    lumpy they are. The number of series that sell is nearly binomial, and a sharper sign if they are many.
    """
    active = sold > 0
    capped = np.minimum(total, np.quantile(total[active], 0.95))  # an absurd value is no sign of lumpiness
    mean, dispersion = _expected(capped, active, phases, np.mean(capped[active]))
    surprise = (1 - rate) / (rate + dispersion / mean)
    if not np.any(total % 1):
        surprise = np.minimum(surprise, mean)
    count, dispersion = _expected(sold, active, phases, 1.0)
    binomial = count * (math.log(dispersion) / (dispersion - 1) if abs(dispersion - 1) > 1e-9 else 1.0)
    return np.asarray(np.maximum(surprise, np.where(count >= 1.9, binomial, 0.0)))


def _expected(values: Array, active: Array, phases: Array, doubt: float) -> tuple[Array, float]:
    """Each period's level times its season, and the ratio of variance to that, from the `active` periods.

    Half an observation with the ratio `doubt` keeps a short history from looking certain.
    """
    seen, at = values[active].astype(float), np.flatnonzero(active)
    counts = np.bincount(phases[at], minlength=phases.max() + 1)
    season = np.bincount(phases[at], seen, len(counts)) / np.maximum(counts, 1)
    season = np.where(counts > 0, season, seen.mean())[phases]
    level = uniform_filter1d(seen / season[at], _NEIGHBOURS, mode="reflect")
    mean = season * np.interp(np.arange(len(values)), at, np.maximum(level, 1e-9))
    free = max(len(at) * (1 - 1 / _NEIGHBOURS) - np.count_nonzero(counts), 0)
    return mean, float((np.sum((seen - mean[at]) ** 2 / mean[at]) + doubt / 2) / (free + 0.5))


def too_even(positions: Array, chance: float = CHANCE) -> bool:
    """Whether ascending `positions` are further apart than one, and more evenly so than random ones would be.

    The gaps between random points, as shares of their sum, are uniform on a simplex. The chance of so small a
    spread is at most the volume of a ball of that radius over the simplex's.
    """
    gaps = np.diff(positions)
    if len(gaps) < 4 or np.median(gaps) < 2:
        return False
    gaps = gaps[gaps < 3 * np.median(gaps)]  # an outage says nothing of the rhythm
    k, mean = len(gaps), gaps.mean()
    squared_radius = (gaps.var() + 0.1) / (mean * (mean - 1)) / k
    ball = (k - 1) / 2 * math.log(math.pi * squared_radius) - math.lgamma((k + 1) / 2)
    return ball + math.lgamma(k) - math.log(k) / 2 < math.log(chance)
