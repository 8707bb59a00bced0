"""Simulated day-ahead electricity prices."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from sktime_coherent._core.parameters import check_count
from sktime_coherent._core.typing import Array

_FIRST_DAY = pd.Timestamp("2023-01-02")


class PriceData(NamedTuple):
    """The result of `make_prices`.

    Attributes
    ----------
    y : Series
        ``price``, in currency per MWh, indexed by ``time``.
    X : DataFrame
        Day-ahead forecasts of ``load``, ``wind`` and ``solar`` in GW, over the history and the horizon.
    """

    y: pd.Series
    X: pd.DataFrame


def make_prices(
    n_days: int = 365,
    horizon: int = 1,
    freq: str = "h",
    tz: str | None = None,
    random_state: int | np.random.Generator | None = 0,
) -> PriceData:
    """Simulate a power market.

    The price is a drifting fuel cost times a steep function of the load that wind and sun leave, plus
    persistent noise whose size comes in spells. So it has daily and weekly patterns, spikes on still
    winter evenings and negative values on windy weekends.

    Parameters
    ----------
    n_days : int, default=365
        Days of prices, from Monday 2 January 2023.
    horizon : int, default=1
        Further days of `X`.
    freq : str, default="h"
        The length of a period, such as "h" or "15min".
    tz : str, optional
        A time zone, such as "Europe/Berlin", for days of 23 and 25 hours.
    random_state : int, generator or None, default=0

    Examples
    --------
    >>> y, X = make_prices(n_days=7)
    >>> y.shape, X.shape
    ((168,), (192, 3))
    """
    check_count("n_days", n_days)
    check_count("horizon", horizon, minimum=0)
    rng = np.random.default_rng(random_state)
    end = _FIRST_DAY + pd.Timedelta(days=n_days + horizon)
    time = pd.date_range(_FIRST_DAY, end, freq=freq, tz=tz, inclusive="left", name="time")
    days = ((time.tz_localize(None) - _FIRST_DAY) / pd.Timedelta(days=1)).to_numpy()

    def drift(memory_days: float) -> Array:
        kept = np.exp(-(n_days + horizon) / len(time) / memory_days)
        return lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.standard_normal(len(time)))

    turn, winter = 2 * np.pi * days, np.cos(2 * np.pi * days / 365.25)
    load = 55 - 8 * np.cos(turn) - 4 * np.cos(2 * turn - 1) + 5 * winter - 8 * (days % 7 >= 5) + drift(2)
    wind = 40 / (1 + np.exp(0.8 - 0.4 * winter - 1.2 * drift(1.5)))
    solar = np.maximum(-np.cos(turn) - 0.3 * winter, 0) * (18 - 8 * winter) * np.exp(0.2 * drift(1))
    strain = (load - wind - solar + 1.5 * drift(0.3) - 35) / 15
    noise = np.exp(0.5 * drift(10)) * (5 * drift(0.4) + 2 * rng.standard_t(4, len(time)))
    price = np.exp(0.2 * drift(90)) * (70 + 25 * strain + 6 * strain**3) + noise
    X = pd.DataFrame({"load": load, "wind": wind, "solar": solar}, time).round(3)
    return PriceData(pd.Series(price.round(2), time, name="price")[: np.count_nonzero(days < n_days)], X)
