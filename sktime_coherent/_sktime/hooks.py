"""sktime's private hooks for forecasters. Each has a test in tests/_sktime/test_forecaster.py."""

from typing import Any

import numpy as np
import pandas as pd
from sktime.datatypes import VectorizedDF, convert_to
from sktime.forecasting.base import BaseForecaster, ForecastingHorizon
from sktime.utils.validation.forecasting import check_fh

from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import around, conform, covering, extend, locate, preceding
from sktime_coherent._frames.panel import continue_history, read_history, read_stamps
from sktime_coherent._sktime.estimator import Estimator

MTYPES = ["pd.DataFrame", "pd-multiindex", "pd_multiindex_hier"]
_NOTED_OF_Y = "as_given", "mtype", "scitype", "feature_names", "series_name", "index_names"
_SCHEMA = "iterate_as", "is_scitype", "X_orig_mtype", "converter_store", "freq"


class FrameForecaster(Estimator, BaseForecaster):
    """Keeps the labels of the data, the cutoff and the horizon.

    sktime's own input checks take far longer than our models and refuse valid data, such as unsorted rows
    or an `X` by time alone. So pandas input reaches `_fit`, `_update` and `_summarise` as plain data frames,
    unchecked, to be read with `read_rows`. Other containers and several columns of `y` go sktime's way.
    """

    _cutoff: pd.Index
    _rows: Array | None = None
    """How many rows each period up to the cutoff has had, to tell a stray date by."""
    _fh: ForecastingHorizon | None
    """The horizon of `fit`."""
    _last_fh: ForecastingHorizon | None = None
    """That of the last prediction, if `fit` had none. Nothing that is learned or saved depends on it."""
    _y_metadata: dict[str, Any]

    @property
    def fh(self) -> ForecastingHorizon:
        """The horizon that was given to `fit`, or else to the last prediction."""
        return self._last_fh if self._fh is None and self._last_fh is not None else super().fh

    @property
    def _index_names(self) -> list[Any]:
        """The names of the index levels of `y`."""
        return self._y_metadata["index_names"]

    @property
    def _variable(self) -> list[Any]:
        """The column of `y`, as a list."""
        return self._get_varnames()

    def _steps(self, fh: ForecastingHorizon) -> Array:
        values, cutoff = fh.to_pandas(), self._cutoff
        if fh.is_relative and values.dtype.kind in "iu":
            return np.asarray(values, np.int64)
        if fh.is_relative:
            if not isinstance(cutoff, pd.DatetimeIndex | pd.PeriodIndex):
                raise ValueError(f"fh holds the duration {values[0]}, but the times of y are integers.")
            values = pd.Index([cutoff[0] + duration for duration in values])
        stretch, positions = covering(cutoff, values, "fh")
        both = around(cutoff, stretch[0], stretch[0])
        return np.asarray(positions + locate(both, stretch[:1]) - locate(both, cutoff), np.int64)

    def _labels(self, attributes: dict[str, Any]) -> dict[str, Any] | None:
        if attributes["_state"] != "fitted":
            return None
        noted, schema = attributes["_y_metadata"], attributes.get("_y_schema")
        return {
            "cutoff": attributes["_cutoff"],
            "horizon": attributes["_fh"],
            "rows": attributes.get("_rows"),
            "y": {name: noted[name] for name in _NOTED_OF_Y if name in noted},
            "conversion": attributes["_converter_store_y"],
            "by_column": schema and {name: getattr(schema, name) for name in _SCHEMA},
        }

    def _restore_labels(self, labels: dict[str, Any]) -> None:
        self._cutoff, self._fh, self._y_metadata = labels["cutoff"], labels["horizon"], labels["y"]
        self._rows = labels["rows"]
        self._y_mtype_last_seen, self._converter_store_y = labels["y"]["mtype"], labels["conversion"]
        self._is_vectorized, self._state = labels["by_column"] is not None, "fitted"
        if self._is_vectorized:
            empty = pd.DataFrame(columns=[*range(len(self._index_names))])
            index = pd.MultiIndex.from_frame(empty, names=self._index_names)
            y = pd.DataFrame(index=index, columns=self._variable)
            self._y_schema = VectorizedDF(y, iterate_cols=True, **labels["by_column"])

    def _check_X_y(self, X: Any = None, y: Any = None, **kwargs: Any) -> tuple[Any, Any, Any, Any]:
        frames = [part for part in (X, y) if part is not None]
        several_columns = (y is not None and np.shape(y)[1:2] > (1,)) if all_pandas(frames) else False
        has_one_model = self.is_fitted and not self._is_vectorized
        if self.is_fitted:
            X, y = self._labelled(X, y)
        if self.is_fitted and isinstance(y, pd.DataFrame | pd.Series):
            y = self._with_own_columns(pd.DataFrame(y))
        if not has_one_model and (several_columns or not all_pandas(frames) or self.is_fitted):
            X, y, X_schema, y_schema = super()._check_X_y(X=X, y=y, **kwargs)
            if y is not None:
                self._y_metadata["index_names"] = list(y.index.names)
            return X, y, X_schema, y_schema
        if y is not None and not self.is_fitted:
            mtype = "pd.Series" if y.ndim == y.index.nlevels == 1 else MTYPES[min(y.index.nlevels, 3) - 1]
            self._y_mtype_last_seen = mtype
            self._y_metadata = {
                "as_given": True,
                "mtype": mtype,
                "feature_names": list(pd.DataFrame(y[:0]).columns),
                "series_name": [y.name] if y.ndim == 1 else None,
                "index_names": list(y.index.names),
            }
        X, y = (part.to_frame() if isinstance(part, pd.Series) else part for part in (X, y))
        return X, y, None, None

    def _labelled(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Other containers as data frames, once fitted. sktime would count an array's periods from 0.

        An array continues the history, but an `X` that is longer than that begins with it.
        """
        if isinstance(y, np.ndarray):
            y = self._dated(y, 0)
            y = y.set_axis(self._variable, axis=1) if y.shape[1] == len(self._variable) else y
        if isinstance(X, np.ndarray):
            n_past = 0 if self._rows is None else len(self._rows)
            if y is not None and all_pandas([y]) and len(X) == len(y) and X.ndim < 3:
                return pd.DataFrame(X, y.index), y
            X = self._dated(X, n_past if X.shape[-1 if X.ndim == 3 else 0] > n_past else 0)
        return tuple(
            part if part is None or all_pandas([part]) else convert_to(part, MTYPES) for part in (X, y)
        )

    def _dated(self, array: Array, n_past: int) -> pd.DataFrame:
        """An array that begins with the last `n_past` periods of the history."""
        frame = convert_to(array, MTYPES)
        start = (
            preceding(self._cutoff, n_past - 1)[:1]
            if n_past > 1
            else extend(self._cutoff, 1)[1 - n_past :][:1]
        )
        times = extend(start, array.shape[-1 if array.ndim == 3 else 0] - 1).rename(self._cutoff.name)
        return frame.set_axis(frame.index.set_levels(times, level=-1) if array.ndim == 3 else times)

    def _with_own_columns(self, y: pd.DataFrame) -> pd.DataFrame:
        """With the columns of `fit`, in their order. A single one need not have a name."""
        own = self._variable
        if len(own) == y.shape[1] == 1 and not (isinstance(own[0], str) and isinstance(y.columns[0], str)):
            return y
        if len(own) != y.shape[1] or set(own) != set(y):
            had = f"only {own[0]!r}" if len(own) == 1 else own
            raise ValueError(f"y has the columns {list(y)}, but had {had} in fit.")
        return y if list(y) == list(own) else y[own]

    def _check_fh(self, fh: Any, pred_int: bool = False) -> Any:
        """sktime's keeps every horizon, which threads then share, and counts only on simple calendars."""
        if fh is None:
            fh = self._last_fh if self._fh is None else self._fh
            if fh is None:
                return super()._check_fh(None)
        horizon = check_fh(fh)
        if self._steps(horizon)[0] < 1:
            raise NotImplementedError(
                f"{type(self).__name__} can not perform in-sample prediction: {horizon.to_pandas()[0]} is "
                f"not after the cutoff {self._cutoff[0]}."
            )
        if not self.is_fitted:
            self._fh = horizon
        elif self._fh is None:
            self._last_fh = horizon
        return horizon

    def _set_cutoff_from_y(self, y: pd.DataFrame) -> None:
        if not self.is_fitted:
            calendar, self._rows = read_history(*read_stamps(y.index, "y")[:2])
            self._cutoff = calendar[-1:].rename(y.index.names[-1])
        elif self._is_vectorized:
            self._cutoff = continue_history(self._cutoff, None, y.index)[0].rename(self._cutoff.name)

    def _split_cutoff(self, cutoff: pd.Index, parts: int) -> None:
        """Move to a calendar with `parts` periods to each old one. The horizon lasts as long as it did."""
        for name in ("_fh", "_last_fh"):
            if (horizon := getattr(self, name)) is not None:
                steps = self._steps(horizon)
                steps = parts * (steps + max(1 - steps[0], 0))[:, None] + np.arange(1 - parts, 1)
                setattr(self, name, ForecastingHorizon(steps.ravel()))
        self._cutoff = cutoff.rename(self._cutoff.name)
        self._rows = None if self._rows is None else self._rows.repeat(parts)

    def _set_cutoff(self, cutoff: Any) -> None:
        """`update_predict` steps to just before its data. Our cutoff is always the end of the history."""
        if conform(cutoff, self._cutoff, "y")[0] < self._cutoff[0]:
            raise ValueError(f"update_predict needs a y that begins after the cutoff {self._cutoff[0]}.")


def all_pandas(parts: list[Any]) -> bool:
    """Whether all are series or data frames, other than sktime's frames with a series in each cell."""
    return all(
        isinstance(part, pd.Series)
        or (isinstance(part, pd.DataFrame) and not (part.size and isinstance(part.iat[0, 0], pd.Series)))
        for part in parts
    )
