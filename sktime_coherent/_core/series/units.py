"""The unit of a series: the step between its possible values, such as a piece, a pack or 0.1 kg.

It is read off the series' own history, through tallies whose size does not grow with it.
"""

import numpy as np

from sktime_coherent._core.compiled import compiled
from sktime_coherent._core.typing import Array

_STEP, _LARGEST, _N_SALES, _N_SEEN, _N_ZEROS, _N_FRACTIONS, _N_TALLIES = range(7)
_MAX_STEPS = 2000
_TOLERANCE = 5e-7
"""Sales may have been stored as float32."""
_STEPS_PER_SMALL_SALE = 1000
_ENOUGH_IN_A_PANEL = 16
"""Sales. Among thousands of series, a few of fewer would all be even by chance."""

kernel = compiled(fastmath={"contract", "arcp", "nsz"})


def tally(sales: Array, sold_out: Array | None = None, earlier: Array | None = None) -> Array:
    """The tallies of (series, periods) `sales`, after those of any `earlier` periods."""
    tallies = np.zeros((len(sales), _N_TALLIES)) if earlier is None else earlier.copy()
    sold_out = np.zeros(sales.shape, bool) if sold_out is None else sold_out
    _tally(tallies, np.require(sales, "f8", ["C", "W"]), np.require(sold_out, "?", ["C", "W"]))
    tallies[:, _LARGEST] = np.fmax(tallies[:, _LARGEST], np.fmax.reduce(sales, axis=1, initial=0))
    return tallies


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


def series_units(tallies: Array) -> Array:
    """`read_units` within a panel, whose usual unit goes to the series whose few sales fit it."""
    units, steps, few = read_units(tallies), tallies[:, _STEP], tallies[:, _N_SALES] < _ENOUGH_IN_A_PANEL
    if few.all():
        return np.minimum(units, 1, where=units % 1 == 0, out=units) if len(np.unique(units)) > 1 else units
    values, counts = np.unique(units[~few], return_counts=True)
    usual = values[counts.argmax()]
    units[np.abs(units - usual) <= 2 * _TOLERANCE * usual] = usual
    multiples = steps / usual if usual else np.zeros(len(steps))
    return np.where(
        few & (np.abs(multiples - np.rint(multiples)) <= 2 * _TOLERANCE * multiples), usual, units
    )


def common_unit(tallies: Array) -> float:
    """The step that the sales of all series are multiples of or, if there is none, one too fine to matter."""
    sold = tallies[has_sold(tallies)]
    if len(sold) == 0:
        return 1.0
    merged, steps = sold.sum(axis=0), np.unique(sold[:, _STEP])
    merged[_LARGEST], merged[_STEP] = sold[:, _LARGEST].max(), tally(steps[None])[0, _STEP] * steps.all()
    unit = float(read_units(merged[None])[0])
    finest = float(sold[:, _LARGEST].sum()) / 2**44  # keeps every sum exact in floating point
    if unit >= finest:
        return unit
    return float(np.float32(max(np.quantile(sold[:, _LARGEST], 0.05) / _STEPS_PER_SMALL_SALE, finest)))


@kernel
def _tally(tallies: Array, sales: Array, sold_out: Array) -> None:
    for series in range(len(sales)):
        row, own, out = tallies[series], sales[series], sold_out[series]
        has_sold, first = row[_N_SALES] > 0, 0
        while not has_sold and first < len(own) and not own[first] > 0:
            first += 1
        n_sales = n_fractions = n_seen = n_zeros = n_large = 0
        for day in range(np.uint64(first), np.uint64(len(own))):
            sale = own[day]
            n_sales += sale > 0
            n_large += sale > _MAX_STEPS
            n_fractions += (sale > 0) & (sale != np.floor(sale))
            n_seen += (sale >= 0) & ~out[day]
            n_zeros += (sale == 0) & ~out[day]
        # Most series soon show that they count in ones. Only fractions or large sales could change that.
        is_plain, step, largest = n_fractions + n_large == 0, row[_STEP], row[_LARGEST]
        for sale in own[first:]:
            if is_plain and step == 1:
                break
            if sale > 0:
                largest = max(largest, sale)
                step, has_sold = _common_step(step, sale, largest) if has_sold else sale, True
        row[_STEP] = step
        row[_N_SALES] += n_sales
        row[_N_FRACTIONS] += n_fractions
        row[_N_SEEN] += n_seen
        row[_N_ZEROS] += n_zeros


@kernel
def _common_step(step: float, sale: float, largest: float) -> float:
    """The greatest divisor of `step` that divides `sale`; 0 if `largest` would be too many of them."""
    for parts in range(1, int(_MAX_STEPS * step / largest + 1e-3) + 1):
        multiple = sale * parts / step
        if abs(multiple - np.rint(multiple)) <= _TOLERANCE * multiple:
            return step / parts
    return 0.0
