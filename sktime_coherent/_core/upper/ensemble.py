"""The weighted mean of several upper models."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sktime_coherent._core.upper.base_forecast import BaseForecast
from sktime_coherent._core.upper.protocol import UpperData, UpperModel
from sktime_coherent._core.upper.shape import SCORES, standardise


@dataclass(frozen=True)
class Ensemble:
    """An `UpperModel` whose state is a list of its members' states."""

    members: Sequence[UpperModel]
    weights: Sequence[float] | None = None
    """None for equal ones."""

    def fit(self, data: UpperData, horizon: int, workers: int) -> list[Any]:
        """See `UpperModel`."""
        return [member.fit(data, horizon, workers) for member in self.members]

    def update(self, state: list[Any], data: UpperData) -> list[Any]:
        """See `UpperModel`."""
        return [member.update(own, data) for member, own in zip(self.members, state, strict=True)]

    def forecast(self, state: list[Any], data: UpperData) -> BaseForecast:
        """The members' weighted mean forecast.

        If a member is calibrated on a backtest, its spread is kept, and widened by its distance from the
        mean. Otherwise the members' quantiles are averaged.
        """
        forecasts = [member.forecast(own, data) for member, own in zip(self.members, state, strict=True)]
        average = partial(np.average, axis=0, weights=self.weights)
        mean = average([forecast.mean for forecast in forecasts])
        for forecast in forecasts:
            if forecast.tail is not None:
                return forecast.moved_to(mean)
        length = min(forecast.residuals.shape[1] for forecast in forecasts)
        parts = [
            (f.sd, f.residuals[:, f.residuals.shape[1] - length :], f.step_correlation) for f in forecasts
        ]
        result = BaseForecast(mean, *(average(field) for field in zip(*parts, strict=True)))
        if all(forecast.shape is None for forecast in forecasts):
            return result
        errors = average([f.sd[..., None] * (SCORES if f.shape is None else f.shape) for f in forecasts])
        _, sd, shape = standardise(errors)
        return result._replace(sd=sd, shape=shape)
