"""Move draws so that groups of them add up to given totals, keeping each series' unit.

A draw x has a weight w from 0 to 1, which is low for a steady series, and a seed a. With one number t for
each group and sample, it becomes

- x + t (c w x + a) for t > 0: mostly where there were sales, and a little where they were due;
- x (1 + t w) for -1 < t < 0, a thinning;
- x (1 - w) (2 + t) below that.

The sum is linear in t on each stretch, so t follows from the sums of x, w x and a. The results are rounded by
systematic sampling, which keeps the total and each mean.
"""

from typing import NamedTuple

import numpy as np

from sktime_coherent._core.compiled import compiled
from sktime_coherent._core.typing import Array

GROWN = 0.9
"""c. With a seed of (1 - c) w times its mean, a series grows as readily as it shrinks, and keeps its mean."""

kernel = compiled(fastmath={"contract", "arcp", "nsz", "nnan", "ninf"})


class Sums(NamedTuple):
    """Of the draws of some groups."""

    draws: Array
    """(..., samples)."""
    weighted: Array
    seeds: Array
    """(..., 1)."""

    def moves(self, totals: Array) -> Array:
        """The t that gives these `totals`."""
        t, n = np.empty(totals.shape, totals.dtype), totals.shape[-1]
        rows = (
            np.ascontiguousarray(field).reshape(-1, n) for field in (t, totals, self.draws, self.weighted)
        )
        _moves(*rows, self.seeds.ravel())
        return t

    def moved(self, t: Array) -> Array:
        """The totals that `t` gives."""
        shrunk = (self.draws + np.clip(t, -1, 0) * self.weighted) * np.minimum(2 + t, 1)
        return shrunk + np.maximum(t, 0) * (GROWN * self.weighted + self.seeds)


def round_at_random(values: Array, unit: Array, chance: Array) -> Array:
    """To multiples of `unit`, unless that is 0. With uniform numbers for `chance`, the mean is kept."""
    step = np.where(unit > 0, unit, 1)
    return np.where(unit > 0, np.floor(values / step + chance) * step, values)


def whole_sums(parts: list[tuple[Array, Sums]], shape: tuple[int, ...]) -> Sums:
    """The (groups, ..., samples) sums over `parts`, each given as its groups and their sums."""
    whole = Sums(np.zeros(shape), np.zeros(shape), np.zeros((*shape[:-1], 1)))
    for groups, sums in parts:
        for total, part in zip(whole, sums, strict=True):
            total[groups] += part
    return whole


def apportion(totals: Array, parts: list[tuple[Array, Sums]], unit: Array, chance: Array) -> list[Array]:
    """Share out (groups, ..., samples) `totals` between `parts`, each given as its groups and their sums.

    The shares are multiples of each group's `unit`, unless that is 0. `chance` holds uniform numbers.
    """
    t = whole_sums(parts, totals.shape).moves(totals.astype(float))
    so_far, given, shares = np.zeros(totals.shape), np.zeros(totals.shape), []
    for groups, sums in parts:
        share = np.empty(sums.draws.shape, sums.draws.dtype)
        for own, group in enumerate(groups):  # one at a time, so that the arrays stay in the cache
            so_far[group] += Sums(*(field[own].astype(float) for field in sums)).moved(t[group])
            rounded = round_at_random(so_far[group], unit[group], chance)
            share[own], given[group] = rounded - given[group], rounded
        shares.append(share)
    return shares


@kernel
def _moves(t: Array, totals: Array, draws: Array, weighted: Array, seeds: Array) -> None:
    tiny = 1e-30
    for i, seed in enumerate(seeds):
        for j in range(t.shape[1]):
            total, x, wx = np.float64(totals[i, j]), np.float64(draws[i, j]), np.float64(weighted[i, j])
            excess, firm = total - x, min(total / max(x - wx, tiny) - 2.0, -1.0)
            linear = excess / ((GROWN * wx + seed if excess > 0 else wx) + tiny)
            t[i, j] = linear * (seed > 0) if excess > 0 else firm if excess + wx < 0 else linear


@kernel
def add_draws(draws: Array, group: Array, weight: Array, sums: Array, weighted: Array) -> None:
    """Add (series, steps, samples) `draws` to the sums of each cell's `group`; -1 is none."""
    for h in range(draws.shape[1]):
        for i in range(len(draws)):
            if group[i, h] >= 0:
                x, w, total, part = (
                    draws[i, h],
                    draws.dtype.type(weight[i, h]),
                    sums[group[i, h]],
                    weighted[group[i, h]],
                )
                for j in range(len(x)):
                    total[j] += x[j]
                    part[j] += w * x[j]


@kernel
def move_draws(
    draws: Array,
    group: Array,
    weight: Array,
    seed: Array,
    unit: Array,
    closes: Array,
    moves: Array,
    chance: Array,
    owed: Array,
) -> None:
    """Move (series, steps, samples) `draws` in place, by the `moves` of each cell's `group`.

    `owed` carries what rounding has kept back from one series of a group to the next, and from call to call.
    The cell that `closes` a group takes it all. `chance` is (steps, samples).
    """
    real = draws.dtype.type
    zero, half, one, two = real(0.0), real(0.5), real(1.0), real(2.0)
    for h in range(draws.shape[1]):
        for i in range(len(draws)):
            if group[i, h] < 0:
                continue
            x, t, rest, u = draws[i, h], moves[group[i, h]], owed[group[i, h]], chance[h]
            w, a, step = real(weight[i, h]), real(seed[i, h]), real(unit[i])
            last, whole, per_step = closes[i, h], step > 0, real(1.0 / max(unit[i], 1e-300))
            for j in range(len(x)):
                wanted = x[j] * (one + max(min(t[j], zero), -one) * w) * min(two + t[j], one)
                wanted += max(t[j], zero) * (real(GROWN) * w * x[j] + a)
                if last:
                    value = max(wanted + rest[j], zero)
                    value = np.floor(value * per_step + half) * step if whole else value
                elif whole:
                    value = np.floor(wanted * per_step) * step
                    value += (
                        step if wanted > value and wanted - value + rest[j] >= (one - u[j]) * step else zero
                    )
                else:
                    value = wanted
                rest[j] += wanted - value
                x[j] = value
