"""Paths of demand from a forecaster of another package."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import special
from sktime.forecasting.base import ForecastingHorizon

from sktime_coherent._core.demand.state import chunks
from sktime_coherent._core.draws.joint import LOGITS, joint_draws, local_level
from sktime_coherent._core.draws.paths import PathMap
from sktime_coherent._core.draws.seeds import draw_seed
from sktime_coherent._core.draws.summaries import Summary
from sktime_coherent._core.parallel import run_tasks
from sktime_coherent._core.series import units
from sktime_coherent._core.series.availability import first_sale, last_periods
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.aligned import on_grid
from sktime_coherent._frames.calendar import following
from sktime_coherent._frames.keys import match_keys, series_label
from sktime_coherent._frames.ledger import key_seeds
from sktime_coherent._frames.long import long_index
from sktime_coherent._frames.panel import read_rows
from sktime_coherent._frames.sales import Sales, read_sales
from sktime_coherent._sktime.estimator import DataTags
from sktime_coherent._sktime.forecaster import SampleForecaster
from sktime_coherent.newsvendor import stored

_SHORTEST = 28
"""Periods before a first sale are left out, but many forecasters refuse fewer than these."""


class SampledForecaster(SampleForecaster):
    """Any sktime forecaster that gives draws or quantiles, as one of ours.

    It gets a sorted frame without gaps, and is refitted on each update, since some ignore new values.
    Quantiles become paths that share as much of their error as the growth of their spread implies.

    Parameters
    ----------
    forecaster : sktime forecaster
    n_samples : int, default 1000
    n_jobs : int, optional
    random_state : int, numpy generator or None, default 0
    """

    _tags: ClassVar[dict[str, Any]] = {"capability:exogenous": True, "capability:categorical_in_X": True}
    _format = stored.PLANNER
    _record: stored.SampledRecord

    def __init__(
        self, forecaster: Any, n_samples: int = 1000, n_jobs: int | None = None, random_state: Any = 0
    ) -> None:
        self.forecaster = forecaster
        self.n_samples = n_samples
        self.n_jobs = n_jobs
        self.random_state = random_state
        super().__init__()

    @property
    def forecaster_(self) -> Any:
        """The fitted clone."""
        return self._record.forecaster

    def data_tags(self) -> DataTags:
        """How this estimator reads a table. sktime fits a forecaster of single series to each on its own."""
        inner = np.ravel(self.forecaster.get_tag("y_inner_mtype")).tolist()
        return DataTags(independent_series=set(inner) <= {"pd.Series", "pd.DataFrame", "np.ndarray"})

    def _fit(self, y: pd.DataFrame, X: pd.DataFrame | None, fh: ForecastingHorizon | None) -> Self:
        if not (
            hasattr(self.forecaster, "predict_samples") or self.forecaster.get_tag("capability:pred_int")
        ):
            raise ValueError(
                f"{type(self.forecaster).__name__} gives neither draws nor quantiles, and an order needs the "
                "spread of demand. Wrap it in sktime's ConformalIntervals or NaiveVariance."
            )
        X = X if self.forecaster.get_tag("capability:exogenous") else None
        sales = read_sales(y, self.cutoff, X=X)
        self._record = stored.SampledRecord(draw_seed(self.random_state), sales, X, self._fitted(sales, X))
        return self

    def _learn(self, y: pd.DataFrame, X: pd.DataFrame | None, update_params: bool) -> None:
        X = self._with(X)
        sales = read_sales(y, self.cutoff, self._record.sales, X)
        self._record = self._record._replace(sales=sales, X=X, forecaster=self._fitted(sales, X))

    def _with(self, X: pd.DataFrame | None) -> pd.DataFrame | None:
        """`X` laid over the regressors that are known."""
        known = self._record.X
        if X is None or known is None:
            return known
        both = pd.concat([known, X.reindex(columns=known.columns)])
        return both[~both.index.duplicated(keep="last")]

    def _fitted(self, sales: Sales, X: pd.DataFrame | None, steps: Array | None = None) -> Any:
        keys, calendar, values = sales.bottom.keys, sales.bottom.calendar, sales.bottom.values.astype(float)
        kept = np.arange(len(calendar)) >= np.minimum(first_sale(values), len(calendar) - _SHORTEST)[:, None]
        if not self.forecaster.get_tag("capability:missing_values"):
            values = last_periods(values, len(calendar))
        y = pd.DataFrame(values.reshape(-1, 1), long_index(keys, calendar, self._index_names), self._variable)
        X = None if X is None else on_grid(X, keys, calendar, self._index_names)[kept.ravel()]
        return self.forecaster.clone().fit(
            y[kept.ravel()], X=X, fh=self._usual_steps() if steps is None else steps
        )

    def _output_keys(self) -> pd.DataFrame:
        return self._record.sales.bottom.keys

    def _history_calendar(self) -> pd.Index:
        return self._record.sales.bottom.calendar

    def _actuals(self, n_periods: int) -> Array:
        return last_periods(self._record.sales.bottom.values, n_periods)

    def _summarise(
        self, steps: Array, X: pd.DataFrame | None, summary: Summary, over: PathMap | None = None
    ) -> Array:
        seed, sales, _, model = self._record
        keys, every, X = sales.bottom.keys, np.arange(1, steps[-1] + 1), self._with(X)
        if model.get_tag("requires-fh-in-fit") and not np.array_equal(every, self._usual_steps()):  # type: ignore[arg-type]
            model = self._fitted(sales, X, every)
        times = following(self.cutoff, len(every))
        if X is not None:
            X = on_grid(X, keys, times, self._index_names)
            if (missing := X.isna().all(axis=1).to_numpy()).any():
                series, step = divmod(int(missing.argmax()), len(times))
                raise ValueError(f"X is missing for {series_label(keys, series, times[step])}.")
        has_draws = hasattr(model, "predict_samples")
        if has_draws:
            table = model.predict_samples(fh=every, X=X).iloc[:, 0].unstack(0)
        else:
            table = model.predict_quantiles(fh=every, X=X, alpha=special.expit(LOGITS).tolist())
        values, unit = self._cells(table, times), units.read_units(units.tally(sales.bottom.values))
        seeds = key_seeds(keys, seed)

        def work(rows: slice) -> Array:
            if has_draws:
                draws = values[rows][:, steps - 1].clip(min=0)
            else:
                quantiles = np.sort(values[rows])
                chosen = quantiles[:, steps - 1]
                logits = np.broadcast_to(LOGITS, chosen.shape)
                level = local_level(quantiles)
                draws = joint_draws(chosen, logits, unit[rows], *level, steps, seeds[rows], self.n_samples)
            return summary.reduce(draws if over is None else over(np.arange(rows.start, rows.stop), draws))

        tasks = chunks(len(keys), len(every) * self.n_samples, 500_000)
        return np.concatenate(run_tasks(work, tasks, self._workers(), "Drawing"))

    def _cells(self, table: pd.DataFrame, times: pd.Index) -> Array:
        """A forecast as a (series, times, columns) array, matched by label."""
        keys, name = self._output_keys(), f"The forecast of {type(self.forecaster).__name__}"
        rows = read_rows(table.index.set_names(self._index_names), name, like=times)
        row = rows.panel(np.arange(len(table)), -1).on(times, -1).values
        row = np.vstack([row, np.full(len(times), -1)])[match_keys(keys, rows.keys)]
        values = table.to_numpy(float)[row]
        if (bad := (row < 0) | ~np.isfinite(values).all(axis=2)).any():
            series, step = np.argwhere(bad)[0]
            raise ValueError(f"{name} is missing or not finite at {series_label(keys, series, times[step])}.")
        return values
