"""The mean of several upper models."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sktime_coherent._core.upper.base_forecast import BaseForecast
from sktime_coherent._core.upper.protocol import UpperData, UpperModel


@dataclass(frozen=True)
class Ensemble:
    """An `UpperModel` whose state is a list of its members' states."""

    members: Sequence[UpperModel]

    def fit(self, data: UpperData, horizon: int, workers: int) -> list[Any]:
        """See `UpperModel`."""
        return [member.fit(data, horizon, workers) for member in self.members]

    def update(self, state: list[Any], data: UpperData) -> list[Any]:
        """See `UpperModel`."""
        return [member.update(own, data) for member, own in zip(self.members, state, strict=True)]

    def forecast(self, state: list[Any], data: UpperData) -> BaseForecast:
        """The members' mean forecast.

        If a member is calibrated on a backtest, its spread is kept, and widened by its distance from the
        mean. Otherwise the members' spreads are averaged.
        """
        forecasts = [member.forecast(own, data) for member, own in zip(self.members, state, strict=True)]
        mean = np.mean([forecast.mean for forecast in forecasts], axis=0)
        for forecast in forecasts:
            if forecast.tail is not None:
                return forecast._replace(mean=mean, sd=np.hypot(forecast.sd, mean - forecast.mean))
        length = min(forecast.residuals.shape[1] for forecast in forecasts)
        parts = [
            (f.sd, f.residuals[:, f.residuals.shape[1] - length :], f.step_correlation) for f in forecasts
        ]
        return BaseForecast(mean, *(np.mean(field, axis=0) for field in zip(*parts, strict=True)))
