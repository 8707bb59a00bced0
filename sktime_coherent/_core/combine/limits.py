"""Floors and caps: those that a history makes plain, and draws that keep to them."""

from typing import NamedTuple

import numpy as np

from sktime_coherent._core.combine.settings import LimitSettings
from sktime_coherent._core.typing import Array

_NEWTON_STEPS = 30


class Limits(NamedTuple):
    """The least and the most that each cell can be. The arrays broadcast against the cells."""

    floor: Array
    cap: Array

    def at(self, cells: Array) -> "Limits":
        """From limits by period to those of `cells`, which count on through the cycles."""
        return Limits(*(side[..., cells % side.shape[-1]] for side in self))


def find_limits(values: Array, floor: Array, cap: Array, settings: LimitSettings) -> Limits:
    """(n, period) limits of (n, cycles, period) values with NaN.

    A series that was never negative has a floor of zero. An extreme at which the values pile up is a limit.
    A period that has stayed on the floor while others moved, as the night does in solar power, stays there.

    Parameters
    ----------
    values : (n, cycles, period) array
    floor, cap : (n,) arrays
        Those that the user gave, and NaN for those to be found.
    settings : LimitSettings
    """
    flat = values.reshape(len(values), -1)
    enough = (~np.isnan(flat)).sum(axis=1) >= settings.fewest_values
    least = np.fmin.reduce(flat, axis=1, initial=0)
    slight = -least <= settings.slightly_negative * np.nanmean(np.abs(flat), axis=1)
    low = np.maximum(-_pile(-flat, settings), np.where(slight, least, -np.inf))
    low, high = np.where(enough, low, -np.inf), np.where(enough, _pile(flat, settings), np.inf)
    # What the user gave overrules what was found, also on the other side.
    low, high = np.fmin(low, cap), np.fmax(high, floor)
    low, high = (
        np.where(np.isnan(given), found, given)[:, None] for given, found in ((floor, low), (cap, high))
    )
    recent = values[:, -settings.resting_cycles :]
    on, above, most = (
        (recent == low[..., None]).sum(axis=1),
        (recent > low[..., None]).sum(axis=1),
        settings.most * settings.resting_cycles,
    )
    rests = (on >= most) & (above == 0) & ((above >= most).any(axis=1) & enough)[:, None]
    return Limits(np.broadcast_to(low, rests.shape), np.where(rests, low, high))


def inside(mean: Array, margins: Array, limits: Limits) -> Array:
    """`mean`, at least the two `margins` above the floor and below the cap. On a limit it has no spread."""
    above, below = np.minimum(margins, (limits.cap - limits.floor) / 4)
    return np.clip(mean, limits.floor + above, limits.cap - below)


def confine(mean: Array, errors: Array, limits: Limits) -> Array:
    """(..., cells, samples) draws within the limits, from a `mean` within them and its centred `errors`.

    Cutting off a tail would move the mean, so the draws are first shifted by as much as keeps it.
    """
    floor, cap = (np.broadcast_to(side, mean.shape) for side in limits)
    draws = mean[..., None] + errors
    cut = (draws.min(axis=-1) < floor) | (draws.max(axis=-1) > cap)
    errors, wanted, floor, cap = errors[cut], *(part[cut][:, None] for part in (mean, floor, cap))
    centre, reach, rows = wanted.copy(), errors.std(axis=1, keepdims=True), np.arange(len(errors))
    for _ in range(_NEWTON_STEPS):  # the mean is linear in pieces, so the last step is exact
        moved = centre[rows] + errors[rows]
        kept = np.clip(moved, floor[rows], cap[rows])
        miss = wanted[rows] - kept.mean(axis=1, keepdims=True)
        slope = np.maximum((kept == moved).mean(axis=1, keepdims=True), 1e-6)
        centre[rows] += np.clip(miss / slope, -reach[rows], reach[rows])
        if not len(rows := rows[np.abs(miss[:, 0]) > 1e-6 * reach[rows, 0]]):
            break
    draws[cut] = np.clip(centre + errors, floor, cap)
    return draws


def _pile(values: Array, settings: LimitSettings) -> Array:
    """Each row's highest value if it is a cap, and else infinity."""
    top = np.fmax.reduce(values, axis=1, keepdims=True, initial=-np.inf)
    at_top = values == top
    if at_top.sum(axis=1).max() < settings.visits:
        return np.full(len(values), np.inf)
    below = np.where(at_top, np.nan, values)
    second = np.fmax.reduce(below, axis=1, keepdims=True, initial=-np.inf)
    visits = (at_top[:, 1:] & (below[:, :-1] < top)).sum(axis=1)
    piles = at_top.sum(axis=1) >= settings.pile * (values == second).sum(axis=1)
    return np.where((visits >= settings.visits) & piles, top[:, 0], np.inf)
