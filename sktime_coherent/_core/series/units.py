"""The units of a series: the step between its possible values, and the spread of its covariates.

Both are read off the series' own history, through tallies whose size does not grow with it.
"""

import math

import numpy as np

from sktime_coherent._core.demand.bank import Days
from sktime_coherent._core.demand.filter import kernel
from sktime_coherent._core.typing import Array

_STEP, _LARGEST, _N_SALES, _N_SEEN, _N_ZEROS, _N_FRACTIONS, _N_TALLIES = range(7)
_MAX_STEPS = 2000
_TOLERANCE = 5e-7
"""Sales may have been stored as float32."""


def tally(tallies: Array, sales: Array, sold_out: Array) -> Array:
    """The `tallies` with (series, periods) more sales taken in."""
    result = tallies.copy()
    _tally(result, np.require(sales, "f8", ["C", "W"]), np.require(sold_out, "?", ["C", "W"]))
    return result


def survey(days: Days) -> tuple[Array, Array]:
    """The tallies of a whole history, and the scales of its covariates since each series' first sale.

    The scales are (series, 3, covariates): the mean, the lowest and the highest value; NaN if none is known.
    """
    tallies = tally(np.zeros((len(days.sales), _N_TALLIES)), days.sales, days.sold_out)
    on_sale = np.logical_or.accumulate(days.sales > 0, axis=1)[..., None]
    values = np.where(on_sale, days.covariates, np.nan)
    known = np.count_nonzero(~np.isnan(values), axis=1)
    mean = np.nansum(values, axis=1, dtype=float) / np.where(known > 0, known, np.nan)
    return tallies, np.stack([mean, np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)], axis=1)


def has_sold(tallies: Array) -> Array:
    """Which series have had a sale."""
    return tallies[:, _N_SALES] > 0


def read_units(tallies: Array) -> Array:
    """The common step of each series' sales, such as 1, 6 or 0.1; or 0 if they have none.

    A few days do not show a step, nor do sold-out or equal ones. Till then, whole numbers count in ones.
    """
    shown = (tallies[:, _STEP] > 0) & (tallies[:, _N_SALES] >= 3) & (tallies[:, _N_SEEN] >= 5)
    shown &= (tallies[:, _LARGEST] > tallies[:, _STEP]) | (tallies[:, _N_ZEROS] > 0)
    step = np.where(shown, tallies[:, _STEP], tallies[:, _N_FRACTIONS] == 0)
    digits = 10.0 ** (5 - np.floor(np.log10(np.where(step > 0, step, 1))))
    short = np.rint(step * digits) / digits
    return np.where(np.abs(short - step) < 0.3 * _TOLERANCE * step, short, step)


def outgrown(scales: Array, covariates: Array) -> Array:
    """Which series have new `covariates` far outside the range that their `scales` were taken on."""
    low, high = scales[:, 1:2], scales[:, 2:]
    inside = (covariates >= low - 0.5 * (high - low)) & (covariates <= high + 0.5 * (high - low))
    return np.asarray((~inside & ~np.isnan(covariates)).any(axis=(1, 2)))


def standardise(covariates: Array, scales: Array) -> Array:
    """Covariates about their mean, in units of their range. What is unknown or never varied is 0."""
    spread = scales[:, 2:] - scales[:, 1:2]
    standard = (covariates - scales[:, :1]) / np.where(spread > 0, spread, np.nan)
    return np.nan_to_num(standard, copy=False).clip(-2, 2).astype(np.float32)


@kernel
def _tally(tallies: Array, sales: Array, sold_out: Array) -> None:
    for series in range(len(sales)):
        row = tallies[series]
        for day in range(sales.shape[1]):
            sale = sales[series, day]
            if sale > 0:
                row[_LARGEST] = max(row[_LARGEST], sale)
                row[_STEP] = _common_step(row[_STEP], sale, row[_LARGEST]) if row[_N_SALES] else sale
                row[_N_SALES] += 1
                row[_N_FRACTIONS] += sale != math.floor(sale)
            if row[_N_SALES] > 0 and sale >= 0 and not sold_out[series, day]:
                row[_N_SEEN] += 1
                row[_N_ZEROS] += sale == 0


@kernel
def _common_step(step: float, sale: float, largest: float) -> float:
    """The greatest divisor of `step` that divides `sale`; 0 if `largest` would be too many of them."""
    for parts in range(1, int(_MAX_STEPS * step / largest + 1e-3) + 1):
        multiple = sale * parts / step
        if abs(multiple - np.rint(multiple)) <= _TOLERANCE * multiple:
            return step / parts
    return 0.0
