"""The ``forecaster`` parameter of the retail estimators, as an `UpperModel`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sktime.forecasting.base import BaseForecaster

from sktime_coherent._core.parallel import progress
from sktime_coherent._core.upper.auto.model import AutoModel
from sktime_coherent._core.upper.base_forecast import BaseForecast
from sktime_coherent._core.upper.ensemble import Ensemble
from sktime_coherent._core.upper.ets.model import EtsModel
from sktime_coherent._core.upper.protocol import UpperData, UpperModel
from sktime_coherent._frames.calendar import extend
from sktime_coherent._sktime.chronos import ChronosModel, is_chronos
from sktime_coherent._sktime.series_model import SeriesModel, base_forecast

BUILT_IN: dict[str, UpperModel] = {"auto": AutoModel(), "ets": EtsModel()}


def upper_model(forecaster: Any, calendar: pd.Index) -> UpperModel:
    """The model that `forecaster` stands for, of series whose past is `calendar`."""

    def member(spec: Any) -> UpperModel:
        if spec is None or (isinstance(spec, str) and spec in BUILT_IN):
            return BUILT_IN[spec or "auto"]
        if isinstance(spec, BaseForecaster):
            return ChronosModel(spec) if is_chronos(spec) else BySeries(spec, calendar)
        if isinstance(spec, UpperModel):
            return spec
        raise ValueError(
            f"forecaster must be None, one of {tuple(BUILT_IN)}, an sktime forecaster or a list of those, "
            f"not {forecaster!r}."
        )

    several = isinstance(forecaster, list | tuple) and forecaster
    return Ensemble([member(spec) for spec in several or [forecaster]])


@dataclass(frozen=True, eq=False)
class BySeries:
    """An `UpperModel` that fits a clone of an sktime forecaster to each series."""

    forecaster: BaseForecaster
    calendar: pd.Index

    def fit(self, data: UpperData, horizon: int, workers: int) -> list[SeriesModel]:
        """See `UpperModel`."""
        fit = [joblib.delayed(SeriesModel(self.forecaster).fit) for _ in data.history]
        return _in_processes(
            (call(*self._frames(data, row)[:2], horizon) for row, call in enumerate(fit)), len(fit)
        )

    def update(self, state: list[SeriesModel], data: UpperData) -> list[SeriesModel]:
        """See `UpperModel`."""
        calls = (
            joblib.delayed(model.update)(*self._frames(data, row)[:2]) for row, model in enumerate(state)
        )
        return _in_processes(calls, len(state))

    def forecast(self, state: list[SeriesModel], data: UpperData) -> BaseForecast:
        """See `UpperModel`."""
        return base_forecast(state, [self._frames(data, row)[2] for row in range(len(state))], data.horizon)

    def _frames(
        self, data: UpperData, row: int
    ) -> tuple[pd.Series, pd.DataFrame | None, pd.DataFrame | None]:
        """One series from its start, with its past and future regressors."""
        history, past, calendar = data.history[row], len(self.calendar), extend(self.calendar, data.horizon)
        start = int(np.isfinite(history).argmax())
        y = pd.Series(history[start:], calendar[start:past])
        if not data.names:
            return y, None, None
        X = pd.DataFrame(data.design[row % len(data.design)], calendar, data.names)
        return y, X.iloc[start:past], X.iloc[past:]


def _in_processes(calls: Iterable[Any], count: int) -> list[SeriesModel]:
    """One after another, unless ``joblib.parallel_config`` says otherwise."""
    as_generator = joblib.parallel.get_active_backend()[0].supports_return_generator
    return progress(
        joblib.Parallel(return_as="generator" if as_generator else "list")(calls), count, "Fitting"
    )
