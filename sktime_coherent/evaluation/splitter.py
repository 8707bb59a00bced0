"""Backtest folds that cut every series on the same dates."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sktime.forecasting.base import ForecastingHorizon
from sktime.split.base import BaseSplitter

from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import locate
from sktime_coherent._frames.finer import place
from sktime_coherent._frames.panel import read_history, read_rows, read_stamps


class _IndexSplitter(BaseSplitter):
    """Splits pandas objects by their index alone: sktime's own checks are slow and refuse unsorted rows."""

    _tags = {"split_hierarchical": True}  # noqa: RUF012

    def split(self, y: Any) -> Iterator[tuple[Array, Array]]:
        """Yield the positions of the training and test rows of each fold, the earliest first."""
        yield from super().split(_index_of(y))

    def split_loc(self, y: Any) -> Iterator[tuple[pd.Index, pd.Index]]:
        """Yield the labels of the training and test rows of each fold."""
        yield from super().split_loc(_index_of(y))

    def split_series(self, y: Any) -> Iterator[tuple[Any, Any]]:
        """Yield the training and test data of each fold."""
        if not isinstance(y, pd.DataFrame | pd.Series):
            yield from super().split_series(y)
            return
        for train, test in self.split(y):
            yield _with_quick_times(_take(y, train)), _take(y, test)


class CalendarSplitter(_IndexSplitter):
    """Expanding or sliding windows that give all series the same cutoffs and test dates.

    Lengths count periods of the calendar, not rows, so late starts and absent rows do not move a
    fold. The last fold ends on the last date. A series with no row in a fold's training window
    cannot be forecast, and is left out of that fold's test rows. Those are sorted, as forecasts are.

    Parameters
    ----------
    fh : int or sequence of int, default 1
        The steps after the cutoff to test. An integer n means 1 to n.
    n_splits : int, default 3
    step_length : int, optional
        Periods between cutoffs. By default the last step of `fh`, so that test windows do not overlap.
    window_length : int, optional
        The most periods to train on. By default, all up to the cutoff.

    Examples
    --------
    >>> import pandas as pd
    >>> from sktime_coherent.evaluation import CalendarSplitter
    >>> [test.tolist() for _, test in CalendarSplitter(fh=2, n_splits=2).split(pd.RangeIndex(10))]
    [[6, 7], [8, 9]]
    """

    def __init__(
        self, fh: Any = 1, n_splits: int = 3, step_length: int | None = None, window_length: int | None = None
    ) -> None:
        self.fh = fh
        self.n_splits = n_splits
        self.step_length = step_length
        self.window_length = window_length
        super().__init__()

    def get_n_splits(self, y: Any = None) -> int:
        """Return the number of folds."""
        return int(self.n_splits)

    def get_cutoffs(self, y: Any = None) -> pd.Index:
        """Return the last training date of each fold."""
        calendar = _calendar(_index_of(y))
        return calendar[[cutoff for _, cutoff in self._windows(len(calendar))]]

    def for_regressors(self, y: pd.DataFrame | pd.Series) -> BaseSplitter:
        """Return the `cv_X` for `evaluate`, which cuts any `X` on the dates that `y` is cut on.

        Without it, `evaluate` looks up the rows of `y` in `X`, which fails for an `X` indexed by
        time alone or by only some of the keys.
        """
        calendar, last_step = _calendar(y.index), self._steps().max()
        windows = self._windows(len(calendar))
        return _DateSplitter(calendar, [(start, cutoff, cutoff + last_step) for start, cutoff in windows])

    def _split(self, y: pd.Index) -> Iterator[tuple[Array, Array]]:
        rows, steps = read_rows(y, like=_calendar(y)), self._steps()
        for start, cutoff in self._windows(len(rows.calendar)):
            train = np.flatnonzero((rows.period >= start) & (rows.period <= cutoff))
            is_trained = np.zeros(len(rows.keys), bool)
            is_trained[rows.series[train]] = True
            is_tested = np.zeros(len(rows.calendar), bool)
            is_tested[cutoff + steps] = True
            test = np.flatnonzero(is_tested[rows.period])
            test = test[is_trained[rows.series[test]]]
            # sktime's metrics match rows by position, and forecasts are sorted.
            yield train, test[np.lexsort([rows.period[test], rows.series[test]])]

    def _steps(self) -> Array:
        fh = self.fh
        if isinstance(fh, ForecastingHorizon):
            fh = fh.to_numpy() if fh.is_relative else []
        steps = np.arange(1, int(fh) + 1) if isinstance(fh, Integral) else np.asarray(fh)
        if steps.ndim != 1 or steps.size == 0 or steps.dtype.kind not in "iu" or steps.min() < 1:
            raise ValueError(f"fh must be one or more whole steps after the cutoff, not {self.fh!r}.")
        return steps

    def _windows(self, n_periods: int) -> list[tuple[int, int]]:
        """The first and last training period of each fold."""
        last_step = int(self._steps().max())
        step = last_step if self.step_length is None else self.step_length
        window = n_periods if self.window_length is None else self.window_length
        for name, value in (("n_splits", self.n_splits), ("step_length", step), ("window_length", window)):
            if not isinstance(value, int | np.integer) or value < 1:
                raise ValueError(f"{name} must be a positive integer, not {value!r}.")
        needed = 1 + last_step + step * (self.n_splits - 1)
        if n_periods < needed:
            raise ValueError(
                f"y spans {n_periods} periods, but {self.n_splits} folds need at least {needed}. "
                "Lower n_splits, step_length or fh."
            )
        cutoffs = range(n_periods - needed, n_periods - last_step, step)
        return [(max(0, cutoff + 1 - window), cutoff) for cutoff in cutoffs]

    @classmethod
    def get_test_params(cls, parameter_set: str = "default") -> list[dict[str, Any]]:
        """Return parameters for sktime's conformance tests."""
        return [{}, {"fh": [1, 3], "n_splits": 2, "step_length": 1, "window_length": 4}]


class _DateSplitter(_IndexSplitter):
    """Folds given as (first, cutoff, last) periods. As with sktime's `cv_X`, test rows include training."""

    def __init__(self, calendar: pd.Index, folds: list[tuple[int, int, int]]) -> None:
        self.calendar = calendar
        self.folds = folds
        super().__init__()

    def _split(self, y: pd.Index) -> Iterator[tuple[Array, Array]]:
        stamps, _, codes = read_stamps(y, "X")
        stretch, found, _ = place(stamps, self.calendar, "X", None, is_first=True)
        period = np.append(locate(self.calendar, stretch), -1)[found]
        for first, *ends in self.folds:
            train, test = (((period >= first) & (period <= end))[codes] for end in ends)
            yield np.flatnonzero(train), np.flatnonzero(test)


def _calendar(index: pd.Index) -> pd.Index:
    """That of a history, refusing stray and irregular times as the forecasters do."""
    return read_history(*read_stamps(index, "y")[:2])[0]


def _index_of(y: Any) -> Any:
    if isinstance(y, np.ndarray) and y.ndim < 3:
        return pd.RangeIndex(len(y))
    return y.index if isinstance(y, pd.DataFrame | pd.Series) else y


class _QuickUnique:
    """For an index of times: ``numpy.unique`` without first making an object of each."""

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is np.unique and len(args) == 1 and not kwargs:
            return np.asarray(args[0].unique().sort_values())
        return np.zeros(0).__array_function__(function, (np.ndarray,), args, kwargs)


class _Periods(_QuickUnique, pd.PeriodIndex):
    pass


class _LocalTimes(_QuickUnique, pd.DatetimeIndex):
    pass


def _with_quick_times(y: pd.DataFrame | pd.Series) -> pd.DataFrame | pd.Series:
    """`evaluate` counts a fold's times by ``numpy.unique(index.get_level_values(-1))``.

    With periods or a time zone that takes ten times as long as the forecast. Only that call on this one index
    is changed: copies and slices of it are plain.
    """
    plain = y.index
    if plain.nlevels == 1 or not isinstance(plain.levels[-1].dtype, pd.PeriodDtype | pd.DatetimeTZDtype):
        return y

    def get_level_values(level: Any) -> pd.Index:
        values = plain.get_level_values(level)
        if level == -1:
            values.__class__ = _Periods if isinstance(values, pd.PeriodIndex) else _LocalTimes
        return values

    y.index = plain.view()
    y.index.get_level_values = get_level_values
    return y


def _take(y: pd.DataFrame | pd.Series, positions: Array) -> pd.DataFrame | pd.Series:
    """Rows of `y`, by a slice where that is possible, since it keeps the index's frequency."""
    if len(positions) and (np.diff(positions) == 1).all():
        return y.iloc[positions[0] : positions[-1] + 1]
    return y.iloc[positions]
