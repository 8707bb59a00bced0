"""Simulated sales of fresh goods whose shelves often run empty, with the demand behind them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from sktime_coherent._core.parameters import check_count

_FIRST_DAY = "2024-01-01"
_WEEKDAY_FACTORS = np.array([0.85, 0.8, 0.85, 0.95, 1.15, 1.45, 0.95])
_PROMOTION_SHARE, _PROMOTION_FACTOR = 0.1, 1.6
_GAMMA_SHAPE = 12.0


class StockoutData(NamedTuple):
    """The result of `make_stockouts`. All are indexed by ``store``, ``item`` and ``date``, and sorted.

    Attributes
    ----------
    y : DataFrame
        ``sales``, over the history.
    X : DataFrame
        ``stockout`` (demand >= stock) and ``promotion`` (0 or 1), over the history.
    X_future : DataFrame
        ``promotion``, over the horizon.
    demand : DataFrame
        ``demand``, which a shop never sees, over the history and the horizon.
    """

    y: pd.DataFrame
    X: pd.DataFrame
    X_future: pd.DataFrame
    demand: pd.DataFrame


def make_stockouts(
    n_stores: int = 3,
    n_items: int = 8,
    n_days: int = 180,
    horizon: int = 7,
    random_state: int | np.random.Generator | None = 0,
) -> StockoutData:
    """Simulate daily demand, and the sales of shops that stock about its usual level.

    Demand is negative binomial, with weekdays, promotions and a drifting level. The stock is noisy and
    ignores weekdays and promotions, so that about four days in ten sell out.

    Parameters
    ----------
    n_stores, n_items : int, default 3 and 8
    n_days : int, default 180
        The length of the history.
    horizon : int, default 7
    random_state : int, numpy generator or None, default 0

    Returns
    -------
    StockoutData

    Examples
    --------
    >>> from sktime_coherent.datasets import make_stockouts
    >>> y, X, X_future, demand = make_stockouts(n_stores=2, n_items=3, n_days=10, horizon=2)
    >>> len(y), list(X), len(X_future), len(demand)
    (60, ['stockout', 'promotion'], 12, 72)
    """
    for name, value in {"n_stores": n_stores, "n_items": n_items, "n_days": n_days}.items():
        check_count(name, value)
    check_count("horizon", horizon, minimum=0)
    rng = np.random.default_rng(random_state)
    dates = pd.date_range(_FIRST_DAY, periods=n_days + horizon)
    shape = (n_stores, n_items, len(dates))
    size = rng.lognormal(0, 0.3, (n_stores, 1, 1)) * rng.lognormal(2.7, 0.7, (n_items, 1))
    level = size * np.exp(rng.normal(0, 0.012, shape).cumsum(axis=-1))
    promotion = np.broadcast_to(rng.random(shape[1:]) < _PROMOTION_SHARE, shape)
    mean = level * _WEEKDAY_FACTORS[dates.day_of_week] * _PROMOTION_FACTOR**promotion
    demand = rng.negative_binomial(_GAMMA_SHAPE, _GAMMA_SHAPE / (_GAMMA_SHAPE + mean))
    stock = np.ceil(level * rng.lognormal(0.05, 0.2, shape))

    labels = [
        [f"{kind}_{number + 1:0{len(str(count))}}" for number in range(count)]
        for kind, count in (("store", n_stores), ("item", n_items))
    ]
    columns = {
        "sales": np.minimum(demand, stock),
        "stockout": demand >= stock,
        "promotion": promotion.astype(np.int8),
        "demand": demand.astype(float),
    }
    index = pd.MultiIndex.from_product([*labels, dates], names=["store", "item", "date"])
    table = pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)
    is_past = index.codes[-1] < n_days
    past, future = table[is_past], table[~is_past]
    past.index, future.index = past.index.remove_unused_levels(), future.index.remove_unused_levels()
    return StockoutData(
        past[["sales"]], past[["stockout", "promotion"]], future[["promotion"]], table[["demand"]]
    )
