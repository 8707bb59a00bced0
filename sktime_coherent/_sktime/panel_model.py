"""A global sktime forecaster, fitted once to a panel of series."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from sktime.forecasting.base import BaseForecaster

from sktime_coherent._core.series.availability import first_sale
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import extend
from sktime_coherent._frames.long import long_index
from sktime_coherent._sktime.series_model import without_time_zone
from sktime_coherent._sktime.wrapped import fit_clone, own_quantiles, predict_mean

_YOUNGEST = 14
"""A series with fewer periods since its first sale fills no usual window of lags."""
_AS_PERIODS = {
    "M": (pd.offsets.MonthBegin, pd.offsets.MonthEnd),
    "Q": (pd.offsets.QuarterBegin, pd.offsets.QuarterEnd),
    "Y": (pd.offsets.YearBegin, pd.offsets.YearEnd),
}
"""sktime's reductions fail on such dates in a panel, but not on their periods."""
_AS_DATES = pd.offsets.Tick, pd.offsets.Day, pd.offsets.Week, pd.offsets.BusinessDay
"""Any other calendar becomes integers."""


class PanelData(NamedTuple):
    """Some series and their regressors, over the past and any future that is to be forecast."""

    keys: pd.DataFrame
    calendar: pd.Index
    """Of the past and the future."""
    history: Array
    """(series, past), NaN where unknown."""
    X: dict[str, Array]
    """Each (series or 1, past + future), without NaN."""

    @property
    def horizon(self) -> int:
        """The number of future periods."""
        return len(self.calendar) - self.history.shape[1]

    def established(self) -> Array:
        """The series that have been on sale for long enough to be given to a forecaster."""
        past = self.history.shape[1]
        return np.flatnonzero(past - first_sale(self.history) >= min(_YOUNGEST, -(-past // 2)))


@dataclass(frozen=True, eq=False)
class PanelModel:
    """A fitted clone, with the `rows` of the series that it has seen. It is None if there are none."""

    fitted: BaseForecaster | None
    rows: Array
    horizon: int

    @classmethod
    def fit(cls, forecaster: BaseForecaster, data: PanelData, horizon: int) -> Self:
        """Fit to the established series, each from its first sale and with its gaps interpolated."""
        rows, past = data.established(), data.history.shape[1]
        if not len(rows):
            return cls(None, rows, horizon)
        values = data.history[rows].astype(float)
        on_sale = (np.arange(past) >= first_sale(values)[:, None]).ravel()
        for row in np.flatnonzero(np.isnan(values).any(axis=1)):
            known = np.flatnonzero(~np.isnan(values[row]))
            values[row] = np.interp(np.arange(past), known, values[row, known])
        index = _index(data, rows, _regular(data, 0)[:past])
        y = pd.DataFrame({"y": values.ravel()}, index, copy=False)
        X = _regressors(data, rows, np.arange(past), index)
        if not on_sale.all():
            try:
                fitted = fit_clone(forecaster, y[on_sale], None if X is None else X[on_sale], horizon)
                return cls(fitted, rows, horizon)
            except Exception:  # some need more periods, or as many of each series; other errors come again
                pass
        return cls(fit_clone(forecaster, y, X, horizon), rows, horizon)

    def forecast(self, data: PanelData) -> tuple[Array, Array | None]:
        """(series, horizon) point forecasts, and any `own_quantiles`. They are NaN for the other series."""
        (n_series, past), horizon, fitted = data.history.shape, data.horizon, self.fitted
        if fitted is None:
            return np.full((n_series, horizon), np.nan), None
        steps = horizon
        if fitted.get_tag("requires-fh-in-fit"):
            if horizon > self.horizon:
                return self.fit(fitted, data, horizon).forecast(data)
            steps = self.horizon
        index = _index(data, self.rows, _regular(data, steps - horizon)[past:])
        X = _regressors(data, self.rows, past + np.minimum(np.arange(steps), horizon - 1), index)
        mean = predict_mean(fitted, X, steps, index).reshape(-1, steps)

        def of_all(values: Array) -> Array:
            result = np.full((n_series, horizon, *values.shape[2:]), np.nan)
            result[self.rows] = values[:, :horizon]
            return result

        quantiles = own_quantiles(fitted, X, mean, index)
        return of_all(mean), None if quantiles is None else of_all(quantiles)


def _regular(data: PanelData, more: int) -> pd.Index:
    """The calendar and `more` periods, in a form that sktime can continue within a panel."""
    calendar, past = extend(data.calendar, more), data.history.shape[1]
    if not isinstance(calendar, pd.DatetimeIndex):
        return calendar
    for length, offsets in _AS_PERIODS.items():
        if isinstance(calendar.freq, offsets) and calendar.freq.n == 1:
            return calendar.tz_localize(None).to_period(length)
    # A panel's dates lose their frequency, and sktime infers it again.
    dates = without_time_zone(calendar[:past])
    if past < 3 or not isinstance(dates.freq, _AS_DATES) or pd.infer_freq(dates) != dates.freqstr:
        return pd.RangeIndex(len(calendar))
    return pd.date_range(dates[0], periods=len(calendar), freq=dates.freq)


def _index(data: PanelData, rows: Array, times: pd.Index) -> pd.Index:
    """sktime needs levels that have distinct names, and keys that can be sorted."""
    names = [*map(str, data.keys)]
    mixed = [name for name in data.keys if pd.api.types.infer_dtype(data.keys[name]).startswith("mixed")]
    keys = data.keys.iloc[rows].astype(dict.fromkeys(mixed, str))
    return long_index(keys, times, [*names, "time" if "time" not in names else "_".join([*names, "period"])])


def _regressors(data: PanelData, rows: Array, periods: Array, index: pd.Index) -> pd.DataFrame | None:
    shape = len(rows), len(periods)
    columns = {
        name: np.broadcast_to(values[np.ix_(rows[: len(values)] % len(values), periods)], shape).ravel()
        for name, values in data.X.items()
    }
    return pd.DataFrame(columns, index, dtype=float) if columns else None
