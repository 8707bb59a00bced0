"""The ``forecaster`` parameter of the retail estimators, as an `UpperModel`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd
from sktime.forecasting.base import BaseForecaster

from sktime_coherent._core.typing import Array
from sktime_coherent._core.upper.auto.model import AutoModel
from sktime_coherent._core.upper.base_forecast import BaseForecast, step_correlation
from sktime_coherent._core.upper.ensemble import Ensemble
from sktime_coherent._core.upper.ets.model import EtsModel
from sktime_coherent._core.upper.protocol import UpperData, UpperModel
from sktime_coherent._core.upper.shape import SCORES, standardise
from sktime_coherent._frames.calendar import extend
from sktime_coherent._sktime.chronos import ChronosModel, is_chronos
from sktime_coherent._sktime.named_experts import is_pair, own_name
from sktime_coherent._sktime.panel_model import PanelData, PanelModel
from sktime_coherent._sktime.series_model import SeriesModel, base_forecast, in_processes
from sktime_coherent._sktime.wrapped import is_global

BUILT_IN: dict[str, UpperModel] = {"auto": AutoModel(), "ets": EtsModel()}


def upper_model(forecaster: Any, calendar: pd.Index, weights: Any = None) -> UpperModel:
    """The model that `forecaster` and its `weights` stand for, of series whose past is `calendar`."""

    def member(spec: Any) -> UpperModel:
        if spec is None or (isinstance(spec, str) and spec in BUILT_IN):
            return BUILT_IN[spec or "auto"]
        if isinstance(spec, BaseForecaster):
            kind = AsPanel if is_global(spec) else BySeries
            return ChronosModel(spec) if is_chronos(spec) else kind(spec, calendar)
        if isinstance(spec, UpperModel):
            return spec
        raise ValueError(
            f"forecaster must be None, one of {tuple(BUILT_IN)}, an sktime forecaster, or a list of those "
            f"or of pairs (name, one of those), not {forecaster!r}."
        )

    entries = (isinstance(forecaster, list | tuple) and forecaster) or [forecaster]
    names, specs = zip(*(e if is_pair(e) else (own_name(e), e) for e in entries), strict=True)
    members, shares = [member(spec) for spec in specs], _read_weights(weights, names)
    return Ensemble([members[place] for place in np.flatnonzero(shares)], shares[shares > 0].tolist())


def _read_weights(weights: Any, names: Sequence[str]) -> Array:
    if weights is None:
        return np.ones(len(names))
    if isinstance(weights, Mapping | pd.Series):
        if set(weights.keys()) != set(names):
            raise ValueError(f"weights must name the members {list(names)}, not {list(weights.keys())}.")
        weights = [weights[name] for name in names]
    are_numbers = np.ndim(weights) == 1 and all(
        isinstance(w, Real) and 0 <= float(w) < np.inf for w in weights
    )
    if not (are_numbers and len(weights) == len(names) and any(weights)):
        raise ValueError(
            f"weights must hold a number for each of the members {list(names)}, none negative and not all "
            f"zero, not {weights!r}."
        )
    return np.array(weights, float)


@dataclass(frozen=True, eq=False)
class BySeries:
    """An `UpperModel` that fits a clone of an sktime forecaster to each series."""

    forecaster: BaseForecaster
    calendar: pd.Index

    def fit(self, data: UpperData, horizon: int, workers: int) -> list[SeriesModel]:
        """See `UpperModel`."""
        fit = [joblib.delayed(SeriesModel(self.forecaster).fit) for _ in data.history]
        return in_processes(
            (call(*self._frames(data, row)[:2], horizon) for row, call in enumerate(fit)), len(fit)
        )

    def update(self, state: list[SeriesModel], data: UpperData) -> list[SeriesModel]:
        """See `UpperModel`."""
        calls = (
            joblib.delayed(model.update)(*self._frames(data, row)[:2]) for row, model in enumerate(state)
        )
        return in_processes(calls, len(state))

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


class PanelState(NamedTuple):
    """The fit of a global forecaster, and that of the built-in model beside it."""

    own: PanelModel
    built_in: Any


@dataclass(frozen=True, eq=False)
class AsPanel:
    """An `UpperModel` that fits a global sktime forecaster once, to all series.

    A backtest would fit it again. So the built-in model's backtest gives the correlation of the errors, and
    their spread unless the forecaster has quantiles. That model also forecasts the series that are too new.
    """

    forecaster: BaseForecaster
    calendar: pd.Index

    def fit(self, data: UpperData, horizon: int, workers: int) -> PanelState:
        """See `UpperModel`."""
        own = PanelModel.fit(self.forecaster, self._panel(data), horizon)
        return PanelState(own, BUILT_IN["auto"].fit(data, horizon, workers))

    def update(self, state: PanelState | list[SeriesModel], data: UpperData) -> Any:
        """See `UpperModel`. A model of format 1 was fitted series by series, and stays so."""
        if not isinstance(state, PanelState):
            return BySeries(self.forecaster, self.calendar).update(state, data)
        own = PanelModel.fit(self.forecaster, self._panel(data), state.own.horizon)
        return PanelState(own, BUILT_IN["auto"].update(state.built_in, data))

    def forecast(self, state: PanelState | list[SeriesModel], data: UpperData) -> BaseForecast:
        """See `UpperModel`."""
        if not isinstance(state, PanelState):
            return BySeries(self.forecaster, self.calendar).forecast(state, data)
        base = BUILT_IN["auto"].forecast(state.built_in, data)
        mean, quantiles = state.own.forecast(self._panel(data))
        base = base.moved_to(np.where(np.isnan(mean), base.mean, mean))
        if quantiles is None:
            return base
        gaussian = base.mean[..., None] + base.sd[..., None] * SCORES
        mean, sd, shape = standardise(np.where(np.isnan(quantiles), gaussian, quantiles))
        return BaseForecast(mean, sd, base.residuals, step_correlation(sd), shape=shape)

    def _panel(self, data: UpperData) -> PanelData:
        keys = pd.DataFrame({"series": np.arange(len(data.history))})
        X = dict(zip(data.names, np.moveaxis(data.design, -1, 0), strict=True))
        return PanelData(keys, extend(self.calendar, data.horizon), data.history, X)
