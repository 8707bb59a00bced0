"""Values that cannot be sales, such as a bar code typed as a quantity.

A series' largest values alone tell whether it has a suspect, so that new periods need no look at old ones.
A suspect is cleared if it recurs, if other series peak with it, or if a covariate marks its period.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from sktime_coherent._core.typing import Array

_MOST = 10
"""The most absurd values of a series. Short ones have at most three, or a twentieth of their sales."""
_RATIO = 25.0
"""How many times the largest of the other values. Most promotions and holidays stay below that."""
_RATIO_IF_CLEARED = 250.0
"""The deepest promotions reach 100. A day in grams for kilograms, which all series share, lies above."""
_SURGE = 8.0
"""A peak is shared by those of other series that reach its ratio divided by this."""
_CHANCE = 0.01
"""Of so many such peaks in one period, below which they have a common cause."""
_NOVELTY = 0.2
"""Of a covariate's range so far: how far beyond that an event lies. A trend goes by smaller steps."""
_FEW = 20
"""So few sales may all be scraps, such as a cent, and so their usual peak counts as at least 1."""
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
        usual = np.maximum(usual, self.n_sales < _FEW)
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


class Peaks(NamedTuple):
    """Values far above the others of their series. Those of parts of a panel can be joined."""

    series: Array
    period: Array
    value: Array
    ratio: Array
    """To the series' usual peak, and less where it has few sales."""
    is_suspect: Array
    """Whether it is too high for its series, taken alone."""

    @classmethod
    def of(cls, sales: Array, largest: Largest, year: float) -> Self:
        """Given the periods in a `year`."""
        usual = largest.limits() / _RATIO
        some = np.flatnonzero(largest.values[:, 0] > usual * _RATIO / _SURGE)
        row, period = np.nonzero(sales[some] > usual[some, None] * _RATIO / _SURGE)
        series = some[row]
        value = sales[series, period].astype(float)
        ratio = value / usual[series]
        is_suspect = ratio > _RATIO
        for at in np.flatnonzero(is_suspect):
            own = np.nan_to_num(sales[series[at]])
            is_suspect[at] = ratio[at] >= _allowed(own, period[at], usual[series[at]] * _RATIO, year)
        return cls(series, period, value, ratio, is_suspect)

    @classmethod
    def joined(cls, parts: Sequence[Self], firsts: Sequence[int]) -> Self:
        """Those of `parts` that begin with the series `firsts`."""
        moved = (part._replace(series=part.series + first) for part, first in zip(parts, firsts, strict=True))
        return cls(*map(np.concatenate, zip(*moved, strict=True)))

    def absurd(
        self, n_periods: int, covariates: Callable[[Array], Array] | None = None
    ) -> tuple[Array, Array, Array]:
        """The series, periods and values of the suspects that nothing clears.

        `covariates` gives the (series, periods, covariates) of some series, and is rarely called.
        """
        is_absurd = self.is_suspect.copy()
        doubtful = np.flatnonzero(is_absurd & (self.ratio < _RATIO_IF_CLEARED))
        is_absurd[doubtful] = [not self._is_shared(at, n_periods) for at in doubtful.tolist()]
        doubtful = doubtful[is_absurd[doubtful]]
        if covariates is not None and len(doubtful):
            for at, values in zip(doubtful, covariates(self.series[doubtful]), strict=True):
                is_absurd[at] = not _is_event(values, self.period[at])
        return self.series[is_absurd], self.period[is_absurd], self.value[is_absurd]

    def _is_shared(self, at: int, n_periods: int) -> bool:
        alike = (self.ratio > self.ratio[at] / _SURGE) & (self.ratio < self.ratio[at] * _SURGE)
        alike &= (self.series != self.series[at]) & (self.value != self.value[at])  # else it is a code
        count = np.count_nonzero(alike & (self.period == self.period[at]))
        by_chance = (np.count_nonzero(alike) - count + 0.1) / n_periods
        return bool(count and special.pdtrc(count - 1, by_chance) < _CHANCE)


def _allowed(sales: Array, period: int, limit: float, year: float) -> float:
    """The ratio up to which the peak of one series at `period` is real, by how it recurs.

    It is regular if its like is next to it, a year away or at even distances. It is repeated if its like is
    anywhere, or if it is within `_RATIO` of a lesser peak.
    """
    peak = sales[period]
    alike = np.flatnonzero((sales > peak / _SURGE) & (sales < peak * _SURGE))
    away, gaps = np.abs(alike - period), np.diff(alike)
    years = np.rint(away / year)
    if (
        (away == 1).any()
        or ((years >= 1) & (np.abs(away / year - years) < 0.1)).any()
        or (len(gaps) >= 2 and np.ptp(gaps) <= 0.15 * gaps.mean())
    ):
        return _RATIO_IF_REGULAR
    # One value, such as 9999, again and again is a code.
    is_repeated = (sales[alike] != peak).any() or peak < _RATIO * sales[sales <= limit].max(initial=0)
    return _RATIO_IF_CLEARED if is_repeated else _RATIO


def _is_event(covariates: Array, period: int) -> bool:
    """Whether any of the (periods, k) `covariates` is at `period` as it has not been before."""
    if period == 0:
        return False
    now = covariates[period]
    low, high = (side.reduce(covariates[:period]) for side in (np.fmin, np.fmax))
    margin = _NOVELTY * (high - low)
    return bool((~np.isnan(now) & ~((now >= low - margin) & (now <= high + margin))).any())
