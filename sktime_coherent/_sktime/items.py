"""An sktime forecaster in the ``shares`` parameter of the retail estimators, as an `ItemModel`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd
from sktime.forecasting.base import BaseForecaster

from sktime_coherent._core.items.availability import availability
from sktime_coherent._core.items.data import LOOK_AHEAD
from sktime_coherent._core.items.model import ItemState, PooledItems
from sktime_coherent._core.items.protocol import ItemData, ItemForecast
from sktime_coherent._core.memory import require_memory
from sktime_coherent._core.series.availability import first_sale, since_first_sale
from sktime_coherent._core.split.given import Marginals, with_marginals
from sktime_coherent._core.split.joint import JointLaw
from sktime_coherent._core.typing import Array
from sktime_coherent._core.upper.shape import LEVELS
from sktime_coherent._frames.calendar import extend
from sktime_coherent._frames.covariates import Covariates, ItemLabels
from sktime_coherent._sktime.chronos import forecast_chronos, is_chronos, load_pipeline
from sktime_coherent._sktime.panel_model import PanelData, PanelModel
from sktime_coherent._sktime.series_model import SeriesModel, in_processes
from sktime_coherent._sktime.wrapped import is_global


class ForecasterState(NamedTuple):
    """The fit of both models."""

    pooled: ItemState
    n_terms: int
    """How many terms of `X` the forecaster reads: all or none."""
    own: PanelModel | dict[int, SeriesModel] | None
    """A global forecaster's fit, or else that of each established series. Chronos-2 has none."""


@dataclass(frozen=True, eq=False)
class ForecasterItems:
    """An `ItemModel` with the means of a `forecaster`, and its quantiles if it has any.

    The `pooled` model gives all the rest: closures, dependence, a missing spread, and series that are new.
    """

    forecaster: BaseForecaster
    pooled: PooledItems
    max_gb: float

    def periods_read(self, step_days: float) -> float:
        """See `ItemModel`. The forecaster gets the whole history from the store."""
        return self.pooled.periods_read(step_days)

    def fit(self, data: ItemData) -> ForecasterState:
        """See `ItemModel`."""
        return self._fitted(self.pooled.fit(data), data)

    def begin(self, data: ItemData) -> tuple[ForecasterState, Callable[[], ForecasterState]]:
        """See `ItemModel`. A user's forecaster is never run in another thread."""
        state = self.fit(data)
        return state, lambda: state

    def update(self, state: ForecasterState, data: ItemData) -> ForecasterState:
        """See `ItemModel`. It is a new fit, since the ``update`` of many forecasters ignores new values."""
        return self._fitted(self.pooled.update(state.pooled, data), data)

    def terms_read(self, state: ForecasterState) -> list[int]:
        """See `ItemModel`."""
        return list(range(state.n_terms)) or self.pooled.terms_read(state.pooled)

    def explained(self, state: ForecasterState) -> list[int]:
        """See `ItemModel`."""
        return self.pooled.explained(state.pooled)

    def offsets(self, state: ForecasterState) -> str | None:
        """See `ItemModel`."""
        return self.pooled.offsets(state.pooled)

    def driven(self, state: ForecasterState) -> float:
        """See `ItemModel`."""
        return self.pooled.driven(state.pooled)

    def forecast(self, state: ForecasterState, data: ItemData) -> ItemForecast:
        """See `ItemModel`."""
        items, workers = self.pooled.forecast(state.pooled, data), data.store.workers
        horizon = len(data.timeline.phase) - data.timeline.past - LOOK_AHEAD
        if horizon == 0:
            return items
        panel = self._panel(state.pooled, data, horizon)
        if state.own is None:
            mean, quantiles = _by_chronos(self.forecaster, panel)
        elif isinstance(state.own, PanelModel):
            mean, quantiles = state.own.forecast(panel)
        else:
            mean, quantiles = _by_series(state.own, panel)
        arguments = [
            (law, workers.share((mean[series], None if quantiles is None else quantiles[series])))
            for law, series in zip(items.laws, items.parts, strict=True)
        ]
        return items._replace(laws=workers.keep(workers.each(_with_forecasts, arguments, "Placing")))

    def _fitted(self, pooled: ItemState, data: ItemData) -> ForecasterState:
        panel, horizon = self._panel(pooled, data, 0), data.labels.usual_horizon
        if is_chronos(self.forecaster):
            load_pipeline(self.forecaster)
            return ForecasterState(pooled, len(panel.X), None)
        if is_global(self.forecaster) and panel.keys.shape[1]:
            return ForecasterState(pooled, len(panel.X), PanelModel.fit(self.forecaster, panel, horizon))
        rows, starts = panel.established().tolist(), first_sale(panel.history)
        calls = (
            joblib.delayed(SeriesModel(self.forecaster, needs_spread=False).fit)(
                pd.Series(panel.history[row, starts[row] :], panel.calendar[starts[row] :], float),
                _regressors(panel, row, slice(starts[row], None)),
                horizon,
            )
            for row in rows
        )
        return ForecasterState(
            pooled, len(panel.X), dict(zip(rows, in_processes(calls, len(rows)), strict=True))
        )

    def _panel(self, pooled: ItemState, data: ItemData, horizon: int) -> PanelData:
        """All series with their whole history, on this machine."""
        labels: ItemLabels = data.labels
        calendar, series = extend(labels.calendar, horizon), np.arange(len(labels.keys))
        reads_X = self.forecaster.get_tag("capability:exogenous")
        require_memory(
            8 * len(series) * len(calendar) * (1 + reads_X * len(labels.terms)),
            self.max_gb,
            f"The table of {len(series):,} series for {type(self.forecaster).__name__}",
            "Pass a shorter history or fewer columns of X, or forecast elsewhere and use with_forecasts",
        )
        history = data.store.take(series)
        terms = Covariates(labels.regressors, labels.terms, labels.keys, calendar)(series)
        if reads_X and labels.regressors is not None:
            X = {labels.regressors.term_name(t): _held(v) for t, v in zip(labels.terms, terms, strict=True)}
            return PanelData(labels.keys, calendar, history, X)
        # Without the column that tells of them, closures would pass for a want of demand.
        if (is_open := availability(terms, pooled.switches, len(series))) is not None:
            history = np.where(is_open[:, : history.shape[1]], history, np.nan)
        return PanelData(labels.keys, calendar, history, {})


def _held(values: Array) -> Array:
    """(series, periods) `values`, each held until the next that is known. The first also goes back."""
    unknown = np.isnan(values)
    if not unknown.any():
        return values
    latest = np.maximum.accumulate(np.where(unknown, 0, np.arange(values.shape[1], dtype=np.int32)), axis=1)
    return np.nan_to_num(np.take_along_axis(values, np.maximum(latest, unknown.argmin(axis=1)[:, None]), 1))


def _regressors(panel: PanelData, row: int, periods: slice) -> pd.DataFrame | None:
    columns = {name: values[row % len(values), periods] for name, values in panel.X.items()}
    return pd.DataFrame(columns, panel.calendar[periods], dtype=float) if columns else None


def _by_series(models: dict[int, SeriesModel], panel: PanelData) -> tuple[Array, Array | None]:
    """As `PanelModel.forecast`."""
    mean, future = np.full((len(panel.history), panel.horizon), np.nan), slice(panel.history.shape[1], None)
    quantiles = None
    for row, model in models.items():
        mean[row], own = model.own_forecast(_regressors(panel, row, future), panel.horizon)
        if own is not None:
            quantiles = np.full((*mean.shape, len(LEVELS)), np.nan) if quantiles is None else quantiles
            quantiles[row] = own
    return mean, quantiles


def _by_chronos(forecaster: BaseForecaster, panel: PanelData) -> tuple[Array, Array | None]:
    """As `PanelModel.forecast`."""
    rows, mean = panel.established(), np.full((len(panel.history), panel.horizon), np.nan)
    if not len(rows):
        return mean, None
    columns = [values[rows] if len(values) > 1 else values for values in panel.X.values()]
    X = np.stack(np.broadcast_arrays(*columns), axis=-1) if columns else np.zeros((1, len(panel.calendar), 0))
    base = forecast_chronos(forecaster, since_first_sale(panel.history[rows]), X)
    quantiles = np.full((*mean.shape, len(LEVELS)), np.nan)
    mean[rows], quantiles[rows] = base.mean, base.mean[..., None] + base.sd[..., None] * base.shape
    return mean, quantiles


def _with_forecasts(law: JointLaw, forecasts: tuple[Array, Array | None]) -> JointLaw:
    """`law` with the means and any quantiles of its first steps, where its series can sell."""

    def where_open(values: Array) -> Array:
        cells = np.full((*law.mean.shape, *values.shape[2:]), np.nan)
        cells[:, : values.shape[1]] = values
        cells[~law.available] = np.nan
        return cells

    mean, quantiles = where_open(forecasts[0]), forecasts[1]
    if quantiles is None:
        return with_marginals(law, Marginals(mean, np.full(mean.shape, np.nan)))
    return with_marginals(law, Marginals.of_quantiles(LEVELS, where_open(quantiles), mean))
