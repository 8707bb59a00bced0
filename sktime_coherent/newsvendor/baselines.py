"""Classical ordering policies to compare with.

Each is called with three (series, periods) arrays: the sales, whether demand exceeded the stock, and the
stock. It returns each series' next order. `evaluation.simulate_orders` takes them as they are.
"""

from dataclasses import dataclass, field

import numpy as np

from sktime_coherent._core.draws.summaries import order_statistics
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
    """

    def __call__(self, sales: Array, short: Array, stock: Array) -> Array:
        return np.sort(sales)[:, order_statistics([self.service_level], sales.shape[1])[0]]


@dataclass(frozen=True)
class KaplanMeier(_Baseline):
    """The quantile of the Kaplan-Meier estimate of demand.

    Parameters
    ----------
    service_level : float
    explore : float, default 1.25
        Where the estimate does not reach the service level, order this multiple of the largest sale.
    """

    explore: float = 1.25

    def __call__(self, sales: Array, short: Array, stock: Array) -> Array:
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
