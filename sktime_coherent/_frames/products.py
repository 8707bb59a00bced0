"""The products that power exchanges trade, as windows of time."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import DAY, as_dates, extend, period_length
from sktime_coherent._frames.windows import Windows, as_periods, from_steps

_SECOND = pd.Timedelta(seconds=1)


def _is_peak(times: pd.DatetimeIndex) -> Array:
    return np.asarray((times.weekday < 5) & (times.hour >= 8) & (times.hour < 20))


_PRODUCTS: dict[str, tuple[Callable[[pd.DatetimeIndex], Array], str]] = {
    "base": (lambda times: np.ones(len(times), bool), "D"),
    "peak": (_is_peak, "D"),
    "off-peak": (lambda times: ~_is_peak(times), "D"),
    "weekend": (lambda times: np.asarray(times.weekday >= 5), "W"),
    "week": (lambda times: np.ones(len(times), bool), "W"),
}
"""Which times on the wall clock each delivers in, and its period unless another is named."""


def is_product(windows: object) -> bool:
    """Whether the argument of `predict_totals` names a product, such as "peak" or "peak W"."""
    return isinstance(windows, str) and windows.partition(" ")[0] in _PRODUCTS


def product_windows(product: str, history: pd.Index, horizon: int | None) -> Windows:
    """The deliveries of a product that end within the horizon, labelled by their period."""
    name, _, alias = product.partition(" ")
    delivers, usual = _PRODUCTS[name]
    length = period_length(history)
    if horizon is None:
        raise ValueError(f"The product {product!r} needs a horizon: pass fh here or to fit.")
    if length is None or length > DAY:
        raise ValueError(f"The product {product!r} needs times that are days or parts of a day.")
    last = as_periods(extend(history[-1:], horizon), alias or usual)[-1]
    calendar = extend(
        history, horizon + int((last.end_time - last.start_time) / length) + 2 * int(DAY / length)
    )
    times, periods = as_dates(calendar), as_periods(calendar, alias or usual)
    assert times is not None
    inside, steps = delivers(times), np.arange(len(calendar)) - len(history) + 1
    within = [*pd.timedelta_range("1h", length - _SECOND, freq="h"), length - _SECOND]
    if any((inside != delivers(times + later)).any() for later in within):
        raise ValueError(f"The periods of the history straddle the start or the end of {product!r}.")
    labels = periods[inside & (steps > 0) & (steps <= horizon)].unique()
    labels = labels[~labels.isin(periods[inside & (steps > horizon)])]
    if len(labels) == 0:
        raise ValueError(
            f"No delivery of {product!r} ends within the {horizon} steps of the horizon. Pass a longer fh."
        )
    return from_steps(labels, [steps[inside & (periods == label)] for label in labels], history)
