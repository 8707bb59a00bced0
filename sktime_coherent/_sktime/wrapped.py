"""Calling a user's forecaster: on a clone, by relative steps, and refusing what is not finite."""

import numpy as np
import pandas as pd
from sktime.forecasting.base import BaseForecaster

from sktime_coherent._core.typing import Array


def fit_clone(forecaster: BaseForecaster, y: pd.Series, X: pd.DataFrame | None, steps: int) -> BaseForecaster:
    """A clone fitted for steps 1 to `steps`."""
    return forecaster.clone().fit(y, X=X, fh=np.arange(1, steps + 1))


def predict_mean(fitted: BaseForecaster, X: pd.DataFrame | None, steps: int) -> Array:
    """The point forecasts of steps 1 to `steps`."""
    mean = np.asarray(fitted.predict(fh=np.arange(1, steps + 1), X=X), dtype=float).reshape(steps)
    if not np.isfinite(mean).all():
        raise ValueError(f"{type(fitted).__name__} forecast NaN or infinity.")
    return mean
