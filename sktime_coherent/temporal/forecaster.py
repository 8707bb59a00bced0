"""The forecaster that combines experts and time scales."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from sktime_coherent._core.draws import summaries
from sktime_coherent._core.draws.paths import Totals
from sktime_coherent._core.draws.summaries import Summary
from sktime_coherent._core.typing import Array
from sktime_coherent._frames import expert_tables as tables
from sktime_coherent._frames.cycles import block_starts
from sktime_coherent._frames.long import long_index
from sktime_coherent.temporal.base import TemporalForecaster


class TemporalCoherentCombiner(TemporalForecaster):
    """Forecast every block of a day with several experts, and combine the forecasts coherently.

    `fit` backtests each expert at each level, and weights them as `CoherentCombinationRegressor` does.
    `update` adds the new errors. Draws are past errors of the combination, rescaled to the current
    volatility. Each series of a panel is treated on its own. "Day" stands for any cycle of `sp` periods.

    With "ets" and "theta" alone there is no backtest: the weights are fixed, the draws come from the one-step
    errors, and a panel is fitted in batches. `structure`, `shrinkage`, `weighting`, `window` and `backtest`
    then have no effect.

    Parameters
    ----------
    forecasters : list, optional
        The experts. Each is the name of a built-in one, a pair ``(name, sktime forecaster)``, or a pair
        ``(name, {block length: sktime forecaster})``. By default "arx", "boosting", "kernel" and "network"
        for parts of a day and for days with regressors, and else "ets" and "theta". A forecaster that serves
        all levels has its ``sp`` or ``season_length`` converted from periods to blocks.
    sp : int, optional
        Periods in a cycle. By default a day for sub-daily data, a week for daily data, and else a year.
    levels : list of int, optional
        Block lengths, each a divisor of `sp`. By default all divisors. 1 is always included.
    aggregation : {"mean", "sum"}, default="mean"
        How a block follows from its periods, in `y` and in `X`.
    structure, shrinkage, weighting
        As in `CoherentCombinationRegressor`.
    floor, cap : "auto", None, float, or Series or dict by key, default="auto"
        The least and the most that a period can be. "auto" takes what the history makes plain: a floor of 0
        if it was never negative, and an extreme at which the values pile up. None sets no limit.
    window : int, default=365
        How many of the latest days' errors the weights and the draws use.
    backtest : int, optional
        How many days `fit` backtests, at most `window`. By default `window` with built-in experts alone,
        and 60 with sktime forecasters, which are refitted for each day and level.
    n_samples : int, default=1000
    n_jobs : int, optional
        Threads, over the series of a panel. By default sktime's or joblib's setting, or else all cores.
    random_state : int, generator or None, default=0
        Seeds the draws. The point forecast does not depend on it.

    Attributes
    ----------
    sp_ : int
    levels_ : list of int
        Longest first.
    weights_ : pandas.DataFrame
        The weights of the coming day: periods, under the keys of a panel, by ``(expert, k, position)``.
    expert_weights_ : pandas.DataFrame
        Blocks ``(k, position)`` by experts: each expert's share in each block. Rows sum to 1.

    References
    ----------
    Athanasopoulos, Hyndman, Kourentzes and Petropoulos (2017). Forecasting with temporal hierarchies.

    "Thick as THieFs: Temporal coherent forecast combination for day-ahead electricity prices".

    Examples
    --------
    >>> from sktime_coherent import TemporalCoherentCombiner
    >>> from sktime_coherent.datasets import make_prices
    >>> y, X = make_prices(n_days=30)
    >>> model = TemporalCoherentCombiner().fit(y, X=X, fh=range(1, 25))
    >>> model.predict_levels(alpha=[0.05, 0.95]).shape
    (60, 2)
    """

    def __init__(
        self,
        forecasters: Any = None,
        *,
        sp: int | None = None,
        levels: Sequence[int] | None = None,
        aggregation: str = "mean",
        structure: str = "by-expert",
        shrinkage: str | None = "constant-correlation",
        weighting: str = "adaptive",
        floor: Any = "auto",
        cap: Any = "auto",
        window: int = 365,
        backtest: int | None = None,
        n_samples: int = 1000,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.forecasters = forecasters
        self.sp = sp
        self.levels = levels
        self.aggregation = aggregation
        self.structure = structure
        self.shrinkage = shrinkage
        self.weighting = weighting
        self.floor = floor
        self.cap = cap
        self.window = window
        self.backtest = backtest
        self.n_samples = n_samples
        self.n_jobs = n_jobs
        self.random_state = random_state
        super().__init__()

    def predict_levels(
        self, fh: Any = None, X: Any = None, alpha: float | Sequence[float] | None = None
    ) -> pd.DataFrame | pd.Series:
        """Forecast every block of the days that `fh` touches.

        Periods that are over enter their blocks as they were observed. A block holds the stamps that it
        really has, so the baseload of a 25-hour day is the mean of 25 hours.

        Parameters
        ----------
        fh : int, list or ForecastingHorizon, optional
            The steps or times to forecast, if not given before.
        X : pandas.DataFrame, optional
            The regressors, to the end of those days.
        alpha : float or list of float, optional
            Probabilities, for quantiles in place of the mean.

        Returns
        -------
        pandas.DataFrame or pandas.Series
            Like the result of `predict` or `predict_quantiles`, indexed by any keys, the block length
            ``"k"``, and the time at which the block begins.
        """
        if self._column_models is not None:
            return self._by_column(lambda model: model.predict_levels(fh, X, alpha))
        summary, columns = self._mean_or_quantiles(alpha)
        table = pd.DataFrame(*self._blocks(fh, X, summary), columns)
        return self._like_y(table) if alpha is None else table

    def predict_level_samples(self, fh: Any = None, X: Any = None) -> pd.DataFrame:
        """The draws behind `predict_levels`, under a first index level ``"sample"``. Each is coherent."""
        if self._column_models is not None:
            return self._by_column(lambda model: model.predict_level_samples(fh, X))
        values, index = self._blocks(fh, X, summaries.all_draws(self.n_samples), copies=3)
        sample, rows = np.divmod(np.arange(values.size), len(index))
        index = pd.MultiIndex(
            [pd.RangeIndex(self.n_samples), *index.levels],
            [sample, *(codes[rows] for codes in index.codes)],
            names=["sample", *index.names],
        )
        return pd.DataFrame(values.T.reshape(-1, 1), index, self._variable)

    def predict_experts(self, fh: Any = None, X: Any = None) -> pd.DataFrame:
        """The experts' own forecasts of the days that `fh` touches, before they are combined.

        Returns
        -------
        pandas.DataFrame
            A row for each series and day, and the columns ``(expert, k, position)``, as
            `CoherentCombinationRegressor` takes them. NaN where an expert has no forecast.
        """
        if self._column_models is not None:
            return self._by_column(lambda model: model.predict_experts(fh, X), labelled=True)
        stamps, cells, steps = self._whole_cycles(fh)
        leads, starts = np.unique(cells // self.sp_, return_index=True)
        inputs = self._inputs(cells, steps, self._given_X(X))
        engine = self._engine()
        forecasts = engine.base_forecasts(inputs, int(leads[-1]) + 1)[:, leads]
        index = long_index(self._output_keys(), stamps[starts], self._index_names)
        columns = tables.column_labels(engine.columns, list(self._experts))
        return pd.DataFrame(forecasts.reshape(len(index), -1), index, columns)

    @property
    def weights_(self) -> pd.DataFrame:
        """Periods by base forecasts, for the coming day."""
        return self._weights_by_series("weights_", tables.weights_table)

    @property
    def expert_weights_(self) -> pd.DataFrame:
        """Blocks by experts, for the coming day."""
        return self._weights_by_series("expert_weights_", tables.expert_weights_table, self.aggregation)

    def _weights_by_series(self, name: str, table: Callable[..., pd.DataFrame], *more: Any) -> pd.DataFrame:
        if self._column_models is not None:
            return self._by_column(lambda model: getattr(model, name), labelled=True)
        engine, experts, keys = self._engine(), list(self._experts), self._output_keys()
        parts = [table(weights, engine.columns, experts, *more) for weights in engine.weights()]
        if not keys.shape[1]:
            return parts[0]
        return pd.concat(parts, keys=pd.MultiIndex.from_frame(keys), names=list(keys))

    def _by_column(self, call: Callable[[Any], Any], labelled: bool = False) -> pd.DataFrame:
        """For several columns of `y`, of which each has a model of its own."""
        models: pd.Series = self._column_models
        return pd.concat([call(model) for model in models], axis=1, keys=models.index if labelled else None)

    def _whole_cycles(self, fh: Any) -> tuple[pd.Index, Array, Array]:
        """The stamps of the cycles that `fh` touches, their cells, and the steps of those still to come."""
        leads = np.unique(self._step_cells(self._asked_steps(fh)) // self.sp_)
        first = self._current_cycle()
        stamps = self._record.cycles.whole(self.cutoff, first, first + int(leads[-1]))
        cells, steps = self._cells(stamps), np.cumsum(stamps > self.cutoff[0])
        touched = np.isin(cells // self.sp_, leads)
        return stamps[touched], cells[touched], steps[touched & (steps > 0)]

    def _blocks(self, fh: Any, X: Any, summary: Summary, copies: int = 1) -> tuple[Array, pd.MultiIndex]:
        """(series x blocks, summary.width) values and their index."""
        stamps, cells, steps = self._whole_cycles(fh)
        levels = self.levels_[::-1]
        starts = [block_starts(cells, k) for k in levels]
        sizes = np.concatenate([np.diff(start, append=len(cells)) for start in starts])
        self._check_size(len(sizes), summary.width, copies)
        weights = np.repeat(1 / sizes if self.aggregation == "mean" else np.ones(len(sizes)), sizes)
        members = np.tile(np.arange(len(cells)), len(levels))
        blocks = sparse.csr_array((weights, members, np.r_[0, np.cumsum(sizes)]))
        values = self._draws(cells, steps, self._given_X(X), summary, Totals(blocks))

        keys, names = self._output_keys(), self._index_names
        series, block = np.divmod(np.arange(len(keys) * len(sizes)), len(sizes))
        lengths = np.repeat(levels, [len(start) for start in starts])
        columns = [keys[name].array.take(series) for name in keys]
        index = pd.MultiIndex.from_arrays(
            [*columns, lengths[block], stamps[np.concatenate(starts)[block]]],
            names=[*names[:-1], "k", names[-1]],
        )
        return values.reshape(len(index), -1), index

    @classmethod
    def get_test_params(cls, parameter_set: str = "default") -> list[dict[str, Any]]:
        """Settings for sktime's checks."""
        from sktime.forecasting.naive import NaiveForecaster

        mixed = ["arx", ("naive", NaiveForecaster())]
        return [
            {"window": 4, "n_samples": 20},
            {
                "forecasters": mixed,
                "sp": 4,
                "levels": [],
                "aggregation": "sum",
                "backtest": 1,
                "n_samples": 21,
            },
        ]
