"""The sharp part of a series' season, as offsets to the filters' log demand.

The filters' few harmonics cannot follow a rush hour, opening hours or a week of hours. So each place in the
season gets a factor from the last few cycles: the ratio of its sales to what the level leads one to expect,
shrunk to 1 unless it recurs beyond chance. Parts of a day have three in turn: for the time of day, the
weekday, and the time of the week.

A period's offset comes from the seasons before its own, so the filters see honest errors. Only the first
cycles of a series get the offsets of their end, since they would else pass for noise.
"""

import math

import numpy as np

from sktime_coherent._core.demand.days import Days
from sktime_coherent._core.demand.filter import kernel
from sktime_coherent._core.demand.settings import ReadingSettings
from sktime_coherent._core.typing import Array

_ROUNDS = 4


def past_offsets(days: Days, first: int, sp: int, n_days: int, settings: ReadingSettings) -> Array:
    """(series, periods from `first`) log factors, for a cycle of `n_days` seasons of `sp`. -inf is closed."""
    offsets, opening = np.zeros(days.sales[:, first:].shape), settings.opening * sp * n_days * (first == 0)
    _follow(*_plain(days), first, opening, sp, n_days, settings, offsets)
    return offsets


def next_offsets(days: Days, sp: int, n_days: int, settings: ReadingSettings) -> Array:
    """(series, phases) log factors for the periods after `days`."""
    offsets = np.zeros((len(days.sales), sp * n_days))
    _at_end(*_plain(days), sp, n_days, settings, offsets)
    return offsets


def _plain(days: Days) -> tuple[Array, Array, Array]:
    """Sales without the known effects, and unknown where there was no stock; the flags; and the phases."""
    sales = np.where(days.sold_out & (days.sales == 0), np.nan, days.sales).astype(float, order="C")
    if days.effect.shape[2]:
        sales *= np.exp(-days.effect[..., 0])
    return sales, np.require(days.sold_out, "?", ["C", "W"]), days.phase.astype(np.int32, order="C")


@kernel
def _follow(
    sales: Array,
    sold_out: Array,
    phase: Array,
    first: int,
    opening: int,
    sp: int,
    n_days: int,
    settings: ReadingSettings,
    offsets: Array,
) -> None:
    factors = np.zeros(sp * n_days)
    for series in range(len(sales)):
        own, begun, fitted, opened = phase[series], 0, 0, 0
        factors[:] = 0
        while opening and opened < len(own) and not sales[series, opened] > 0:
            opened += 1
        opened = min(opened + opening, len(own))
        for period in range(len(own)):
            if period and own[period] % sp < own[period - 1] % sp:
                begun = period
            known = opened if period < opened else begun
            if period >= first:
                if known != fitted:
                    _fit(sales[series, :known], sold_out[series, :known], own, sp, n_days, settings, factors)
                offsets[series, period - first] = factors[own[period]]
                fitted = known


@kernel
def _at_end(
    sales: Array,
    sold_out: Array,
    phase: Array,
    sp: int,
    n_days: int,
    settings: ReadingSettings,
    offsets: Array,
) -> None:
    for series in range(len(sales)):
        _fit(sales[series], sold_out[series], phase[series], sp, n_days, settings, offsets[series])


@kernel
def _fit(
    sales: Array,
    sold_out: Array,
    phase: Array,
    sp: int,
    n_days: int,
    settings: ReadingSettings,
    factors: Array,
) -> None:
    """Set the log `factors` of all phases from the end of one series."""
    n_cycles, cycle = settings.cycles, sp * n_days
    table, out = np.full((n_cycles, cycle), np.nan), np.zeros((n_cycles, cycle), np.bool_)
    start, filled = max(len(sales) - n_cycles * cycle, 0), np.zeros(cycle, np.int64)
    while start < len(sales) and not sales[start] > 0:
        start += 1
    for period in range(len(sales) - 1, start - 1, -1):
        row, column = filled[phase[period]], phase[period]
        if row < n_cycles:
            table[row, column], out[row, column], filled[column] = sales[period], sold_out[period], row + 1
    by_day, ones = table.reshape(-1, sp), np.ones((n_cycles * n_days, sp))
    of_time = _pattern(by_day, out.reshape(-1, sp), ones, n_days, settings)
    for column in range(cycle):
        factors[column] = of_time[column % sp]

    if n_days > 1:
        totals, expected, scale = np.zeros((n_cycles, n_days)), np.zeros((n_cycles, n_days)), np.exp(of_time)
        for row in range(n_cycles):
            for column in range(cycle):
                if not math.isnan(table[row, column]):
                    totals[row, column // sp] += table[row, column]
                    expected[row, column // sp] += scale[column % sp]
        of_day = _pattern(totals, np.zeros(totals.shape, np.bool_), expected, 1, settings)
        expected = ones.reshape(n_cycles, cycle)
        for column in range(cycle):
            factors[column] += of_day[column // sp]
            expected[:, column] = math.exp(factors[column])
        rest = _pattern(table, np.zeros(table.shape, np.bool_), expected, 1, settings)
        for column in range(cycle):
            factors[column] += rest[column]
    for column in range(cycle):  # a quiet time that has begun to sell out is quiet no longer
        row = 0
        while factors[column] < 0 and row < n_cycles and out[row, column] and table[row, column] > 0:
            factors[column], row = factors[column] / 2, row + 1


@kernel
def _pattern(table: Array, out: Array, base: Array, rows_each: int, settings: ReadingSettings) -> Array:
    """Log factors of the columns of a `table` that is about a level for each row times `base`.

    The latest row comes first, and `rows_each` make a cycle. Cells that sold `out` are completed in place.
    """
    (n_rows, n_columns), given = table.shape, table.copy()
    weights, levels, ratios = np.empty(n_rows), np.zeros(n_rows), np.ones(n_columns)
    sums = np.zeros((6, n_columns))
    sold, expected, ascending, errors, null, count = sums[0], sums[1], sums[2], sums[3], sums[4], sums[5]
    for row in range(n_rows):
        weights[row] = settings.fading ** (row // rows_each)
    for _ in range(_ROUNDS):
        sums[:], is_whole = 0, True
        for row in range(n_rows):
            total = size = 0.0
            n_known = 0
            for column in range(n_columns):
                if not math.isnan(table[row, column]):
                    total, size, n_known = (
                        total + table[row, column],
                        size + base[row, column] * ratios[column],
                        n_known + 1,
                    )
                    is_whole &= not out[row, column]
            levels[row] = total / size if size > 0 else 0.0
            is_whole &= n_known == 0 or n_known == n_columns
            for column in range(n_columns):
                if not math.isnan(table[row, column]) and levels[row] * base[row, column] > 0:
                    sold[column] += weights[row] * table[row, column]
                    expected[column] += weights[row] * levels[row] * base[row, column]
                    count[column] += 1
        for column in range(n_columns):
            ratios[column] = sold[column] / expected[column] if expected[column] > 0 else 1.0
        spread = mass = 0.0
        for row in range(n_rows):
            for column in range(n_columns):
                usual = levels[row] * base[row, column]
                if count[column] > 1 and usual > 0 and not math.isnan(table[row, column]):
                    error = (
                        (table[row, column] - ratios[column] * usual) ** 2
                        * count[column]
                        / (count[column] - 1)
                    )
                    errors[column] += weights[row] ** 2 * error
                    null[column] += weights[row] ** 2 * usual
                    spread, mass = spread + error, mass + ratios[column] * usual
        dispersion = spread / mass if mass > 0 else 0.0
        if is_whole:
            break
        for row in range(n_rows):
            for column in range(n_columns):
                if out[row, column]:  # close to the mean of a normal law above the sales
                    least, usual = given[row, column], levels[row] * base[row, column] * ratios[column]
                    gap = math.sqrt((least - usual) ** 2 / 4 + 2 / math.pi * dispersion * usual)
                    table[row, column] = (least + usual) / 2 + gap

    factors, n_open = np.zeros(n_columns), 0
    for column in range(n_columns):
        if sold[column] > 0:  # insertion sort, for their median
            at, n_open = n_open, n_open + 1
            while at and ascending[at - 1] > ratios[column]:
                ascending[at], at = ascending[at - 1], at - 1
            ascending[at] = ratios[column]
    centre = (ascending[n_open // 2] + ascending[(n_open - 1) // 2]) / 2
    for column in range(n_columns):
        usual = centre * expected[column]
        if count[column] > 1 and usual > 0:
            variance = max(errors[column], dispersion * centre * null[column])
            doubt = settings.significant * variance / max((sold[column] - usual) ** 2, 1e-300)
            if sold[column] == 0 and doubt < 0.5:
                factors[column] = -np.inf
            elif doubt < 1 and sold[column] != usual:
                factors[column] = math.log(max(sold[column], 0.3 * dispersion) / usual) * (1 - doubt**2)
    return factors
