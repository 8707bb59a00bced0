"""Classical ordering policies to compare with.

Each is called with three (series, periods) arrays: the sales, whether demand exceeded the stock, and the
stock. It returns the level to bring each series' stock up to, which for goods that last one period is the
order. `evaluation.simulate_orders` takes them as they are.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy import special

from sktime_coherent._core.draws.summaries import order_statistics
from sktime_coherent._core.parameters import check_count
from sktime_coherent._core.series.availability import on_sale
from sktime_coherent._core.typing import Array


@dataclass(frozen=True)
class _Baseline:
    service_level: float

    def __post_init__(self) -> None:
        if not 0 < self.service_level < 1:
            raise ValueError(f"service_level must lie strictly between 0 and 1, not {self.service_level!r}.")


@dataclass(frozen=True)
class SampleAverage(_Baseline):
    """Sample average approximation (SAA): the quantile of the sales, as if they were demand.

    Parameters
    ----------
    service_level : float
    window : int, optional
        The last periods that count. By default all do.
    """

    window: int | None = None

    def __call__(self, sales: Array, short: Array, stock: Array) -> Array:
        recent = sales[:, _last(sales.shape[1], self.window)]
        return np.sort(recent)[:, order_statistics([self.service_level], recent.shape[1])[0]]


@dataclass(frozen=True)
class KaplanMeier(_Baseline):
    """The quantile of the Kaplan-Meier estimate of demand.

    Parameters
    ----------
    service_level : float
    explore : float, default 1.25
        Where the estimate does not reach the service level, order this multiple of the largest sale.
    sp : int, default 1
        Use only the periods a whole number of such seasons back: 7 for the same weekday.
    window : int, optional
        The last of those that count. By default all do.
    """

    explore: float = 1.25
    sp: int = 1
    window: int | None = None

    def __call__(self, sales: Array, short: Array, stock: Array) -> Array:
        used = _last(sales.shape[1], self.window, self.sp)
        sales, short = sales[:, used], short[:, used]
        order = np.lexsort((short, sales))
        ascending, seen = np.take_along_axis(sales, order, 1), ~np.take_along_axis(short, order, 1)
        survival = np.cumprod(1 - seen / np.arange(sales.shape[1], 0, -1), axis=1)
        n_before = np.count_nonzero(survival > 1 - self.service_level + 1e-12, axis=1)
        beyond = self.explore * np.maximum(ascending[:, -1:], 1)
        return np.hstack([ascending, beyond])[np.arange(len(sales)), n_before]


@dataclass(frozen=True)
class ThompsonSampling(_Baseline):
    """Thompson sampling for Weibull demand, P(D > d) = exp(-rate d^shape), with a gamma prior on the rate.

    Parameters
    ----------
    service_level : float
    shape : float
        The known shape.
    prior_shape, prior_rate : float
    random_state : int or None, default 0
    """

    shape: float
    prior_shape: float
    prior_rate: float
    random_state: int | None = field(default=0, kw_only=True)

    def __call__(self, sales: Array, short: Array, stock: Array) -> Array:
        rng = np.random.default_rng(
            None if self.random_state is None else [self.random_state, sales.shape[1]]
        )
        exposure = self.prior_rate + (sales**self.shape).sum(axis=1)
        rate = rng.gamma(self.prior_shape + np.count_nonzero(~short, axis=1), 1 / exposure)
        return np.asarray((-np.log1p(-self.service_level) / rate) ** (1 / self.shape))


@dataclass(frozen=True)
class OnlineGradient(_Baseline):
    """Projected online gradient descent on the cost, from the last stock.

    Parameters
    ----------
    service_level : float
    max_order : float
        Orders stay between 0 and this.
    pace : float, default 1
        The step after t periods is ``pace * max_order / sqrt(t)`` times the gradient over its largest size.
    """

    max_order: float
    pace: float = 1.0

    def __call__(self, sales: Array, short: Array, stock: Array) -> Array:
        level = self.service_level
        gradient = np.where(sales[:, -1] < stock[:, -1], 1 - level, -level) / max(level, 1 - level)
        step = self.pace * self.max_order / np.sqrt(sales.shape[1])
        return np.clip(stock[:, -1] - step * gradient, 0, self.max_order)


@dataclass(frozen=True)
class RobustCensoredNewsvendor(_Baseline):
    """RCN, of Hssaine and Sinclair: the quantile where the data identify it, and a hedge where they do not.

    It uses the periods with the highest stock, and assumes that the best order is at most `max_order`.

    Parameters
    ----------
    service_level : float
    max_order : float
    delta : float, default 0.05
        The chance of mistaking one case for the other.
    """

    max_order: float
    delta: float = 0.05

    def __call__(self, sales: Array, short: Array, stock: Array) -> Array:
        level, highest = self.service_level, stock.max(axis=1)
        used = stock == highest[:, None]
        count = used.sum(axis=1)
        below = np.count_nonzero(used & (sales < stock), axis=1) / count
        margin = np.sqrt(np.log(2 / self.delta) / (2 * count))
        rank = order_statistics(level, count)
        quantile = np.sort(np.where(used, sales, np.inf))[np.arange(len(sales)), rank]
        hedge = highest + (self.max_order - highest) * (level - below) / np.maximum(1 - below, 1e-12)
        return np.select([below >= level + margin, below < level - margin], [quantile, hedge], highest)


@dataclass(frozen=True)
class BaseStock(_Baseline):
    """The textbook order-up-to level: the mean demand of some periods, plus a normal safety stock.

    Both come from the recent periods that began with stock. With a `max_order` among the terms of
    `simulate_orders`, it is a capped base-stock policy.

    Parameters
    ----------
    service_level : float
    periods : float
        To cover: the lead time plus the review period.
    window : int, default 52
        The last periods that count.
    """

    periods: float
    window: int = 52

    def __call__(self, sales: Array, short: Array, stock: Array) -> Array:
        mean, variance = _moments(sales, stock, self.window)
        return _like(
            sales, self.periods * mean + special.ndtri(self.service_level) * np.sqrt(self.periods * variance)
        )


@dataclass(frozen=True)
class PeriodsOfCover:
    """The order-up-to level of most shops: so many periods of the recent mean sales, while in stock.

    Parameters
    ----------
    periods : float
    window : int, default 13
        The last periods that count.
    """

    periods: float
    window: int = 13

    def __call__(self, sales: Array, short: Array, stock: Array) -> Array:
        return _like(sales, self.periods * _moments(sales, stock, self.window)[0])


def _last(n_periods: int, window: int | None, sp: int = 1) -> Array:
    """The last `window` of the periods whole seasons before the next one, or of all if there are none."""
    check_count("sp", sp)
    check_count("window", 1 if window is None else window)
    return np.arange(n_periods - sp, -1, -sp)[:window] if n_periods >= sp else _last(n_periods, window)


def _moments(sales: Array, stock: Array, window: int) -> tuple[Array, Array]:
    """The mean and variance of the sales in the last `window` periods with stock, since the first sale."""
    check_count("window", window)
    used = (stock > 0) & on_sale(sales)
    used &= np.cumsum(used[:, ::-1], axis=1)[:, ::-1] <= window
    count = used.sum(axis=1)
    mean = sales.sum(axis=1, where=used) / np.maximum(count, 1)
    return mean, ((sales - mean[:, None]) ** 2).sum(axis=1, where=used) / np.maximum(count - 1, 1)


def _like(sales: Array, level: Array) -> Array:
    """`level`, in whole units where the sales are."""
    return np.where((sales == np.rint(sales)).all(axis=1), np.rint(level), level)
