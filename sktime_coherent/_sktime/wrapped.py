"""Calling a user's forecaster: on a clone, by relative steps, and refusing what is not finite."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from sktime.forecasting.base import BaseForecaster

from sktime_coherent._core.typing import Array
from sktime_coherent._core.upper.shape import LEVELS, SCORES


def fit_clone(
    forecaster: BaseForecaster, y: pd.Series | pd.DataFrame, X: pd.DataFrame | None, steps: int
) -> BaseForecaster:
    """A clone fitted for steps 1 to `steps`."""
    return forecaster.clone().fit(y, X=X, fh=np.arange(1, steps + 1))


def predict_mean(
    fitted: BaseForecaster, X: pd.DataFrame | None, steps: int, index: pd.Index | None = None
) -> Array:
    """The point forecasts of steps 1 to `steps`; of a panel, at the rows of `index`.

    A newsvendor's `predict` is an order, so it is asked for its demand.
    """
    mean = _rows(getattr(fitted, "predict_demand", fitted.predict), X, steps, index)
    if not np.isfinite(mean).all():
        raise ValueError(f"{type(fitted).__name__} forecast NaN or infinity.")
    return mean.reshape(steps if index is None else len(index))


def own_quantiles(
    fitted: BaseForecaster, X: pd.DataFrame | None, mean: Array, index: pd.Index | None = None
) -> Array | None:
    """(..., steps, scores) quantiles around the (..., steps) point forecasts `mean`.

    They are NaN for a series whose quantiles cannot be trusted, and None if no series' can.
    """
    if not fitted.get_tag("capability:pred_int"):
        return None
    try:
        table = _rows(fitted.predict_quantiles, X, mean.shape[-1], index, alpha=LEVELS.tolist())
        quantiles = np.sort(table.reshape(*mean.shape, len(LEVELS)))
    except Exception:  # the point forecast works, so another spread can stand in
        return None
    # `forecaster * transformer` leaves the quantiles on another scale than the point forecast.
    lower, upper = (quantiles[..., np.searchsorted(SCORES, score)] for score in (-2, 2))
    usable = np.isfinite(quantiles).all(axis=-1) & (lower <= mean) & (mean <= upper) & (lower < upper)
    usable = usable.all(axis=-1)
    return np.where(usable[..., None, None], quantiles, np.nan) if usable.any() else None


def is_global(forecaster: BaseForecaster) -> bool:
    """Whether it takes a panel as a whole. Pipelines take any panel, so they go by what they hold."""
    inner = list(_forecasters(list(forecaster.get_params(deep=False).values())))
    takes_panels = "pd-multiindex" in np.ravel(forecaster.get_tag("y_inner_mtype"))
    return takes_panels and (not inner or any(map(is_global, inner)))


def _forecasters(value: Any) -> Iterator[BaseForecaster]:
    if isinstance(value, BaseForecaster):
        yield value
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _forecasters(part)


def _rows(
    predict: Callable[..., Any], X: pd.DataFrame | None, steps: int, index: pd.Index | None, **more: Any
) -> Array:
    table = predict(fh=np.arange(1, steps + 1), X=X, **more)
    return np.asarray(table if index is None else table.reindex(index), dtype=float)
