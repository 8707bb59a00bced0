"""The planner's default forecaster where stock-outs are recorded."""

from typing import Any

import numpy as np
import pandas as pd
from sktime.forecasting.base import ForecastingHorizon

from sktime_coherent._core.demand.pooled import item_data, item_draws
from sktime_coherent._core.draws.paths import PathMap
from sktime_coherent._core.draws.summaries import MEAN, Summary, quantiles
from sktime_coherent._core.items.data import LOOK_AHEAD
from sktime_coherent._core.parallel import one_blas_thread
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import extend
from sktime_coherent._frames.timeline import timeline
from sktime_coherent.newsvendor.forecaster import ICGPSNewsvendor
from sktime_coherent.newsvendor.pooling import ITEMS, Pooler, hierarchy_of

_ENDED = 0.02
"""A series whose chance of a sale is below this keeps the newsvendor's draws alone."""


class DemandMixture(ICGPSNewsvendor):
    """Half of its draws are the newsvendor's, and half the retail item model's, given the completed demand.

    The first is better on slow movers and after stock-outs, and the second on large, smooth series. They err
    differently, so together they mostly order better than either. The parameters are `ICGPSNewsvendor`'s,
    of which those of the order are not read.
    """

    def predict(self, fh: Any = None, X: Any = None) -> Any:
        """The mean demand of each period, as `predict_demand`."""
        return super().predict(fh=fh, X=X)

    def _predict(self, fh: ForecastingHorizon, X: pd.DataFrame | None) -> pd.DataFrame:
        return self._table(fh, X, MEAN, self._variable)

    def _predict_quantiles(
        self, fh: ForecastingHorizon, X: pd.DataFrame | None, alpha: list[float]
    ) -> pd.DataFrame:
        return self._table(fh, X, quantiles(alpha), self._quantile_columns(alpha))

    def _summarise(
        self, steps: Array, X: pd.DataFrame | None, summary: Summary, over: PathMap | None = None
    ) -> Array:
        seed, _, ledger, filtered, _ = self._record
        own, engine, n_items = self._demand(steps, X), self._engine(), self.n_samples // 2
        if n_items == 0:
            return own.summarise(summary, self.n_samples, over)
        pooler, future = Pooler(ledger, filtered.rules, engine, seed), own.covariates()
        days, n_ahead = filtered.history.read(last=pooler.periods_read), int(steps[-1]) + LOOK_AHEAD
        demand, past = pooler.demand(days), days.sales.shape[1]
        times = timeline(extend(ledger.calendar[-past:], n_ahead), past, filtered.rules.bank.sp)
        result = np.empty(
            (len(demand), len(steps) if over is None else over.shape(self.n_samples)[0], summary.width)
        )

        def work(block: Array) -> None:
            covariates = np.pad(
                days.covariates[block], ((0, 0), (0, n_ahead), (0, 0)), constant_values=np.nan
            )
            covariates[:, past + steps - 1] = future[block]
            data = item_data(demand[block], covariates, hierarchy_of(ledger.keys.iloc[block]), times)
            for rows, draws in item_draws(ITEMS, data, steps, n_items, seed):
                series = block[rows]
                first = own.draws(series, self.n_samples - n_items)
                # The item model cannot tell a product that has ended from one that is out of stock.
                ended = np.count_nonzero(first, axis=(1, 2)) < _ENDED * first[0].size
                both = np.concatenate(
                    [first, np.where(ended[:, None, None], first[..., :n_items], draws)], axis=2
                )
                both[own.closed(series)] = 0
                result[series] = summary.reduce(both if over is None else over(series, both))

        with one_blas_thread():
            engine.each(work, pooler.parts(), "Forecasting")
        return result
