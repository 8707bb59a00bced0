"""Values that cannot be sales, such as a bar code typed as a quantity.

A series is judged by itself, and by its largest values alone, so that new periods need no look at old ones.
"""

from typing import NamedTuple

import numpy as np

from sktime_coherent._core.typing import Array

_MOST = 10
"""The most absurd values of a series. Short ones have at most three, or a twentieth of their sales."""
_RATIO = 25.0
"""How many times the largest of the other values. Promotions and holidays stay below that."""
_RATIO_IF_REPEATED = 100.0
_STEP = 15.0
"""A series with lesser peaks, as from promotions, may have one this many times the largest of them."""
_RATIO_IF_REGULAR = 1000.0
_RATIO_IF_MANY = 1e6
"""For more than a few in a short series, up to `_MOST`."""
_ALONE = 1e10
"""For a series' only sale. Bar codes have at least eleven digits."""
_CHUNK = 1 << 17


class Largest(NamedTuple):
    """Of each series."""

    values: Array
    """(series, 11) in descending order, padded with zeros."""
    n_sales: Array

    def suspects(self) -> Array:
        """Which series have a value far above most others."""
        return np.asarray(self.values[:, 0] > self.limits())

    def limits(self) -> Array:
        """Each series' largest value that is surely not absurd. It is wide where there are few sales."""
        few = np.minimum(np.clip(self.n_sales // 20, 3, _MOST), self.n_sales // 2)
        usual = np.take_along_axis(self.values, few[:, None], axis=1)[:, 0].astype(float)
        lower = np.take_along_axis(self.values, np.minimum(self.n_sales // 2, _MOST)[:, None], axis=1)[:, 0]
        limit = usual * _RATIO ** (1 + 3 / np.maximum(self.n_sales - few, 1))
        return np.where(few > 0, np.minimum(limit, lower.astype(float) * _RATIO_IF_MANY), _ALONE)


def scan(sales: Array, earlier: Largest | None = None) -> tuple[Largest, Array, Array]:
    """The largest values, with any `earlier` ones, and each period's count and sum of sales."""
    n_series, n_periods = sales.shape
    before = np.zeros((n_series, _MOST + 1), sales.dtype) if earlier is None else earlier.values
    values, n_sales = np.empty(before.shape, np.result_type(before, sales)), np.zeros(n_series, np.int64)
    sold, total, step = np.zeros(n_periods, np.int64), np.zeros(n_periods), max(1, _CHUNK // n_periods)
    for start in range(0, n_series, step):
        part = slice(start, start + step)
        block = np.empty((len(values[part]), _MOST + 1 + n_periods), values.dtype)
        block[:, n_periods:] = before[part]
        known = np.fmax(sales[part], 0, out=block[:, :n_periods])
        is_sale = (known > 0).view(np.uint8)
        n_sales[part] = is_sale.sum(axis=1, dtype=np.int32)
        sold += is_sale.sum(axis=0, dtype=np.int32)
        total += known.sum(axis=0, dtype=float)
        block.sort()
        values[part] = block[:, : -_MOST - 2 : -1]
    return Largest(values, n_sales + (0 if earlier is None else earlier.n_sales)), sold, total


def absurd_cells(sales: Array, largest: Largest, year: float) -> tuple[Array, Array]:
    """The series and periods of absurd values, given the periods in a `year`.

    A peak that recurs is real: one with its like next to it, a year away or at even distances, up to
    `_RATIO_IF_REGULAR`, and one of three or more alike at any times, up to `_RATIO_IF_REPEATED`.
    So far goes one that is within a `_STEP` of the series' lesser peaks, too.
    """
    limits, found = largest.limits(), [np.zeros((2, 0), np.int64)]
    for series in np.flatnonzero(largest.values[:, 0] > limits):
        at = np.flatnonzero(sales[series] > limits[series])
        peaks = sales[series, at].astype(float)
        ratio = peaks / limits[series] * _RATIO
        others = np.nan_to_num(sales[series])
        is_real, lesser = np.zeros(len(at), bool), others[others <= limits[series]].max(initial=0)
        for number, (period, peak) in enumerate(zip(at, peaks, strict=True)):
            alike = np.flatnonzero((others > peak / 4) & (others < peak * 4))
            away, gaps = np.abs(alike - period), np.diff(alike)
            years = np.rint(away / year)
            regular = (away == 1).any() or ((years >= 1) & (np.abs(away / year - years) < 0.1)).any()
            regular |= len(gaps) >= 2 and np.ptp(gaps) <= 0.15 * gaps.mean()
            # One value, such as 9999, again and again is a code.
            repeated = len(np.unique(others[alike])) >= 3 or peak < _STEP * lesser
            is_real[number] = ratio[number] < max(_RATIO_IF_REGULAR * regular, _RATIO_IF_REPEATED * repeated)
        found.append(np.array([np.full(len(at), series), at])[:, ~is_real])
    series, periods = np.concatenate(found, axis=1)
    return series, periods
