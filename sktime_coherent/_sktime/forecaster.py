"""The base class of our forecasters: every predict method from draws, and updates."""

import copy
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sktime.forecasting.base import ForecastingHorizon

from sktime_coherent._core.draws import summaries
from sktime_coherent._core.draws.paths import PathMap
from sktime_coherent._core.draws.summaries import Summary
from sktime_coherent._core.parameters import check_probabilities
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import covering, following
from sktime_coherent._frames.long import long_index
from sktime_coherent._frames.observed import at_forecasts
from sktime_coherent._frames.panel import continue_history, read_stamps
from sktime_coherent._frames.windows import WINDOW, Windows, read_windows
from sktime_coherent._sktime.hooks import MTYPES, FrameForecaster, all_pandas


class SampleForecaster(FrameForecaster):
    """A forecaster whose predictions are all views of one set of joint draws.

    Subclasses reach what sktime keeps in private through this class alone. They have an
    ``n_samples`` attribute and implement `_fit`, `_learn`, `_output_keys` and `_summarise`. `_learn` must
    replace attributes and not change them in place, so that a failed update can be undone.
    """

    _tags: ClassVar[dict[str, Any]] = {
        "authors": "sktime-coherent developers",
        "maintainers": "sktime-coherent developers",
        "y_inner_mtype": MTYPES,
        "X_inner_mtype": MTYPES,
        "requires-fh-in-fit": False,
        "X-y-must-have-same-index": False,
        "capability:insample": False,
        "capability:pred_int": True,
        "capability:pred_int:insample": False,
        "capability:missing_values": True,
        "capability:update": True,
        "capability:random_state": True,
        "property:randomness": "derandomized",
    }
    _config: ClassVar[dict[str, Any]] = {"max_gb": 4.0}
    _config_doc: ClassVar[dict[str, str]] = {
        "max_gb": """
        max_gb : float, default=4.0
            The size in GB above which a prediction is refused before it is computed.
        """
    }

    n_samples: int

    def predict(self, fh: Any = None, X: Any = None) -> Any:
        """Forecast the mean.

        Parameters
        ----------
        fh : int, list or ForecastingHorizon, optional
            The steps or times to forecast, if not given before.
        X : pandas.DataFrame, optional
            The regressors at those times.

        Returns
        -------
        pandas.DataFrame or pandas.Series, like `y`
        """
        self.check_is_fitted()
        if self._is_vectorized or not self._y_metadata.get("as_given"):
            return super().predict(fh=fh, X=X)
        forecast = self._predict(self._check_fh(fh), self._check_X(X)[0])
        return self._like_y(forecast)

    def predict_samples(self, fh: Any = None, X: Any = None) -> pd.DataFrame:
        """The joint draws behind every other prediction.

        Parameters
        ----------
        fh : int, list or ForecastingHorizon, optional
            The steps or times to forecast, if not given before.
        X : pandas.DataFrame, optional
            The regressors at those times.

        Returns
        -------
        pandas.DataFrame
            Like the result of `predict`, under a first index level ``"sample"``. Each sample is one
            scenario for all series and times, so sums over either are draws of those sums.
        """
        self.check_is_fitted()
        fh = self._check_fh(fh, pred_int=True)
        if self._is_vectorized:
            return pd.concat([model.predict_samples(fh, X) for model in self.forecasters_.iloc[0]], axis=1)
        steps = self._steps(fh)
        self._check_size(len(steps), self.n_samples, copies=3)
        draws = self._summarise(steps, self._check_X(X)[0], summaries.all_draws(self.n_samples))
        return self._sample_frame(draws, steps)

    def predict_totals(
        self, windows: Any, alpha: Any = None, weights: Any = None, fh: Any = None, X: Any = None
    ) -> pd.DataFrame | pd.Series:
        """Forecast sums over time, such as weeks, months or a lead time. All draws are never held.

        Parameters
        ----------
        windows : str or dict
            One of pandas' periods, such as "W", "W-SAT", "M" or "Q", gives those that end within the horizon.
            A dict names windows, each given as steps, as times or as a longer `pandas.Period`. A window that
            has begun includes its actuals so far.
        alpha : float or list of float, optional
            Probabilities, for quantiles in place of the mean.
        weights : pandas.Series, optional
            Factors on the bottom series, such as prices for totals in money. They are indexed by some of the
            keys, by the time, or by both. One holds until the next.
        fh : int, list or ForecastingHorizon, optional
            The horizon, if not given before. Named windows need none.
        X : pandas.DataFrame, optional
            The regressors at the times of the windows.

        Returns
        -------
        pandas.DataFrame or pandas.Series
            Like the result of `predict` or `predict_quantiles`, indexed by the keys and then ``"window"``.
        """
        if self._column_models is not None:
            return pd.concat(
                [model.predict_totals(windows, alpha, weights, fh, X) for model in self._column_models],
                axis=1,
            )
        steps = self._asked_steps(fh) if fh is not None or self._last_fh is not None else self._usual_steps()
        chosen = self._windows(windows, None if steps is None else int(steps[-1]))
        summary, columns = self._mean_or_quantiles(alpha)
        self._check_size(len(chosen.labels), summary.width)
        totals = chosen.totals(self._bottom_keys(), self._actuals(chosen.n_past), weights, self._averages())
        values = self._summarise(chosen.steps, self._given_X(X), summary, totals)
        index = long_index(self._output_keys(), chosen.labels, [*self._index_names[:-1], WINDOW])
        table = pd.DataFrame(values.reshape(len(index), -1), index, columns, copy=False)
        table.attrs = chosen.note(windows, weights, self._averages(), self._cutoff[0])
        return self._like_y(table) if alpha is None else table

    def update(self, y: Any, X: Any = None, update_params: bool = True) -> Self:
        """Take in new periods, corrections of old ones, and new series. If that fails, nothing changes.

        Parameters
        ----------
        y : pandas.DataFrame or pandas.Series
            Rows as in `fit`. An array holds the periods after the cutoff.
        X : pandas.DataFrame, optional
            The regressors at those times, if not given before, and at any later ones.
        update_params : bool, default=True
            Whether the model may be fitted anew.
        """
        before = dict(vars(self))
        try:
            if self._column_models is not None:
                self.forecasters_: pd.DataFrame = self.forecasters_.map(copy.copy)
            return super().update(y, X=X, update_params=update_params)
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise

    def update_predict_single(
        self, y: Any = None, fh: Any = None, X: Any = None, update_params: bool = True
    ) -> Any:
        """`update`, then `predict`. `X` covers both the new and the future times."""
        self.check_is_fitted()
        X, y = self._labelled(X, y)
        return self.update(y, X=X, update_params=update_params).predict(fh=fh, X=X)

    def score(self, y: Any, X: Any = None, fh: Any = None) -> float:
        """The mean absolute percentage error of `predict`, with rows matched by label.

        Parameters
        ----------
        y : pandas.DataFrame or pandas.Series
            What happened. Forecasts of totals that it lacks are not scored.
        X : pandas.DataFrame, optional
            The regressors at the times of `y`.
        fh : int, list or ForecastingHorizon, optional
            The steps or times to score. By default those of `fit`, or else those of `y`.
        """
        from sktime.performance_metrics.forecasting import mean_absolute_percentage_error

        self.check_is_fitted()
        if not all_pandas([y]) or not self._y_metadata["mtype"].startswith("pd"):
            return float(super().score(y, X, fh))
        if fh is None and self._fh is None:
            stretch = covering(self._cutoff, read_stamps(y.index, "y")[0], "y")[0]
            fh = ForecastingHorizon(stretch, is_relative=False)
        forecast = pd.DataFrame(self.predict(fh, X))
        pairs = at_forecasts(
            self._with_own_columns(pd.DataFrame(y)), forecast, self._cutoff, self.data_tags().absent
        )
        return float(np.mean([mean_absolute_percentage_error(*pair, symmetric=False) for pair in pairs]))

    def fit_predict(self, y: Any, X: Any = None, fh: Any = None, X_pred: Any = None) -> Any:
        """`fit`, then `predict` with `X_pred`, or else with `X`."""
        return self.fit(y, X=X, fh=fh).predict(X=X if X_pred is None else X_pred)

    def _learn(self, y: pd.DataFrame, X: pd.DataFrame | None, update_params: bool) -> None:
        """Take in new or corrected rows. `self.cutoff` has already moved."""
        raise NotImplementedError

    def _output_keys(self) -> pd.DataFrame:
        """The keys of the series that are returned, in order."""
        raise NotImplementedError

    def _summarise(
        self, steps: Array, X: pd.DataFrame | None, summary: Summary, over: PathMap | None = None
    ) -> Array:
        """(series, steps, summary.width) for `steps` after the cutoff, which ascend from at least 1.

        With `over`, its cells take the place of the steps.
        """
        raise NotImplementedError

    def _history_calendar(self) -> pd.Index:
        """The periods up to the cutoff."""
        raise NotImplementedError

    def _actuals(self, n_periods: int) -> Array:
        """(bottom series, n_periods) last values of what is forecast, with estimates for unknown ones."""
        raise NotImplementedError

    def _bottom_keys(self) -> pd.DataFrame:
        """The keys of the series that a `PathMap` is given, in order."""
        return self._output_keys()

    def _averages(self) -> bool:
        """Whether a window is the mean of its periods, and not their sum."""
        return False

    def _windows(self, windows: Any, horizon: int | None) -> Windows:
        return read_windows(windows, self._history_calendar(), horizon)

    def _mean_or_quantiles(self, alpha: Any) -> tuple[Summary, Sequence[Any]]:
        """The summary that an optional `alpha` asks for, and its columns."""
        if alpha is None:
            return summaries.MEAN, self._variable
        probabilities = check_probabilities(alpha)
        return summaries.quantiles(probabilities), self._quantile_columns(probabilities)

    @property
    def _column_models(self) -> pd.Series | None:
        """If `y` had several columns, the model of each."""
        self.check_is_fitted()
        return self.forecasters_.iloc[0] if self._is_vectorized else None

    def _usual_steps(self) -> Array | None:
        """The steps of the horizon of `fit`, if it had one. Times that have passed move on to step 1."""
        if self._fh is None:
            return None
        steps = self._steps(self._fh)
        return steps + max(1 - steps[0], 0)

    def _asked_steps(self, fh: Any) -> Array:
        """The steps of the `fh` argument of a predict method."""
        self.check_is_fitted()
        return self._steps(self._check_fh(fh, pred_int=True))

    def _given_X(self, X: Any) -> pd.DataFrame | None:
        """The `X` argument of a predict method, as a data frame."""
        return self._check_X(X)[0]

    def _quantile_columns(self, alpha: Sequence[float]) -> pd.Index:
        return self._get_columns("predict_quantiles", alpha=alpha)

    def _predict(self, fh: ForecastingHorizon, X: pd.DataFrame | None) -> pd.DataFrame:
        return self._table(fh, X, summaries.MEAN, self._get_varnames())

    def _predict_quantiles(
        self, fh: ForecastingHorizon, X: pd.DataFrame | None, alpha: list[float]
    ) -> pd.DataFrame:
        return self._table(fh, X, summaries.quantiles(alpha), self._quantile_columns(alpha))

    def _predict_interval(
        self, fh: ForecastingHorizon, X: pd.DataFrame | None, coverage: list[float]
    ) -> pd.DataFrame:
        alpha = [0.5 + side * share / 2 for share in coverage for side in (-1, 1)]
        columns = self._get_columns("predict_interval", coverage=coverage)
        return self._predict_quantiles(fh, X, alpha).set_axis(columns, axis=1)

    def _predict_var(
        self, fh: ForecastingHorizon, X: pd.DataFrame | None = None, cov: bool = False
    ) -> pd.DataFrame:
        if not cov:
            return self._table(fh, X, summaries.VARIANCE, self._get_varnames())
        steps, draws = self._all_draws(fh, X)
        draws -= draws.mean(axis=-1, keepdims=True)
        covariance = draws @ draws.swapaxes(1, 2) / self.n_samples
        return pd.DataFrame(covariance.reshape(-1, len(steps)), self._index(steps), self._times(steps))

    def _predict_proba(self, fh: ForecastingHorizon, X: pd.DataFrame | None, marginal: bool = True) -> Any:
        from sktime_coherent._sktime.distribution import SampleDistribution  # skpro is slow to import

        steps, draws = self._all_draws(fh, X)
        columns = pd.Index(self._get_varnames())
        return SampleDistribution(draws.reshape(-1, 1, self.n_samples), self._index(steps), columns)

    def _update(self, y: pd.DataFrame, X: pd.DataFrame | None = None, update_params: bool = True) -> Self:
        cutoff, self._rows = continue_history(self._cutoff, self._rows, y.index)
        self._cutoff = cutoff.rename(self._cutoff.name)
        self._learn(y, X, update_params)
        return self

    def _all_draws(self, fh: ForecastingHorizon, X: pd.DataFrame | None) -> tuple[Array, Array]:
        steps = self._steps(fh)
        self._check_size(len(steps), self.n_samples)
        return steps, self._summarise(steps, X, summaries.all_draws(self.n_samples))

    def _table(
        self, fh: ForecastingHorizon, X: pd.DataFrame | None, summary: Summary, columns: Sequence[Any]
    ) -> pd.DataFrame:
        steps = self._steps(fh)
        self._check_size(len(steps), summary.width)
        values = self._summarise(steps, X, summary).reshape(-1, summary.width)
        return pd.DataFrame(values, self._index(steps), columns, copy=False)

    def _sample_frame(self, draws: Array, steps: Array) -> pd.DataFrame:
        """(series, steps, samples) draws as a long frame."""
        keys, n_samples = self._output_keys(), draws.shape[-1]
        index = long_index(keys, self._times(steps), self._index_names, n_samples)
        cells = draws.reshape(-1, n_samples)
        by_sample = np.empty(cells.shape[::-1])
        for start in range(0, len(cells), 128):  # in strips that stay in the cache
            by_sample[:, start : start + 128] = cells[start : start + 128].T
        return pd.DataFrame(by_sample.reshape(-1, 1), index, self._get_varnames(), copy=False)

    def _like_y(self, forecast: pd.DataFrame) -> pd.DataFrame | pd.Series:
        names = self._y_metadata.get("series_name")
        return forecast if names is None else forecast.iloc[:, 0].rename(names[0])

    def _check_size(self, n_steps: int, width: int, copies: int = 1) -> None:
        n_series = len(self._output_keys())
        self._require_memory(
            8 * n_series * n_steps * width * copies,
            f"{n_series:,} series x {n_steps:,} steps x {width:,} values",
            "Use predict_quantiles, which never holds all draws, ask for fewer steps or values",
        )

    def _times(self, steps: Array) -> pd.Index:
        times = following(self._cutoff, int(steps[-1]))
        return times[steps[0] - 1 :] if steps[-1] - steps[0] < len(steps) else times[steps - 1]

    def _index(self, steps: Array) -> pd.Index:
        return long_index(self._output_keys(), self._times(steps), self._index_names)


def fit_part(model: SampleForecaster, y: pd.DataFrame, X: Any, cutoff: pd.Index, fh: Any) -> None:
    """Fit to some series of a table that ends at `cutoff`."""
    model._check_X_y(y=y)
    model._cutoff, model._is_vectorized = cutoff.rename(y.index.names[-1]), False
    model._fit(y, X, model._check_fh(fh))
    model._state = "fitted"


def steps_after(model: SampleForecaster, cutoff: pd.Index, fh: Any) -> Array:
    """The steps of `fh`, as `model` would read it after a fit that ends at `cutoff`."""
    reader = model.clone()
    reader._cutoff = cutoff
    return reader._steps(reader._check_fh(fh))


def summarise_paths(model: SampleForecaster, steps: Array, X: Any, summary: Summary, over: PathMap) -> Array:
    """(returned series, cells, summary.width) of a fitted model's paths over `steps`."""
    return model._summarise(steps, model._given_X(X), summary, over)


def output_keys(model: SampleForecaster) -> pd.DataFrame | None:
    """The keys of the series that a fitted model returns; None if it has a model for each column."""
    return None if model._is_vectorized else model._output_keys()
