"""Any sktime forecaster as an expert, fitted anew at each level and origin."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sktime.forecasting.base import BaseForecaster

from sktime_coherent._core.experts.history import CycleHistory
from sktime_coherent._core.hierarchy.blocks import Layout
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.cycles import Cycles
from sktime_coherent._sktime.wrapped import fit_clone, predict_mean

_SEASON_PARAMETERS = ("sp", "season_length")


def by_level(forecaster: Any, levels: list[int]) -> dict[int, BaseForecaster]:
    """A forecaster for each block length. A seasonal period is given in periods, and becomes blocks."""
    if isinstance(forecaster, Mapping):
        if unknown := [k for k in forecaster if k not in levels]:
            raise ValueError(f"An expert has the unknown level {unknown[0]!r}. The levels are {levels}.")
        return dict(forecaster)
    seasons = {
        name: value
        for name, value in forecaster.get_params().items()
        if name.rpartition("__")[2] in _SEASON_PARAMETERS and isinstance(value, Integral)
    }
    return {
        k: forecaster.clone().set_params(**{name: sp // math.gcd(sp, k) for name, sp in seasons.items()})
        for k in levels
    }


@dataclass(frozen=True, eq=False)
class SktimeExpert:
    """An `Expert`. It never calls ``update``, with which several forecasters ignore the new values."""

    name: str
    forecasters: dict[int, BaseForecaster]
    cycles: Cycles
    aggregation: str
    regressors: list[str]
    keeps_up: bool = False

    def fitted_at(self, origin: int) -> int:
        """See `Expert`."""
        return origin

    def fit(
        self, history: CycleHistory, blocks: Layout, origin: int, leads: int
    ) -> dict[int, BaseForecaster]:
        """See `Expert`."""
        present = origin == len(history.values)
        return self._each_level(partial(self._fit_level, history, origin, leads), self.forecasters, present)

    def predict(
        self,
        model: dict[int, BaseForecaster],
        history: CycleHistory,
        blocks: Layout,
        origins: Array,
        leads: int,
    ) -> Array:
        """See `Expert`. There is one origin."""
        origin = int(origins[0])
        work = partial(self._predict_level, history, origin, leads)
        forecasts = np.full((1, leads, len(blocks.length)), np.nan)
        for k, values in self._each_level(work, model, origin == len(history.values)).items():
            forecasts[0][:, blocks.length == k] = values
        return forecasts

    def _each_level(
        self, work: Callable[[int, BaseForecaster], Any], forecasters: dict[int, Any], present: bool
    ) -> dict[int, Any]:
        """Leave out the levels that fail: long blocks, and early origins, make series too short."""
        results, failures = {}, {}
        for k, forecaster in forecasters.items():
            try:
                results[k] = work(k, forecaster)
            except Exception as error:
                failures[k] = error
        if present and failures:
            cause = failures[min(failures)]
            message = f"The expert {self.name!r} fails on blocks of length {sorted(failures)}: {cause}"
            if not results:
                raise ValueError(message) from cause
            warnings.warn(f"{message} The combination goes without them.", stacklevel=2)
        return results

    def _fit_level(
        self, history: CycleHistory, origin: int, leads: int, k: int, forecaster: BaseForecaster
    ) -> BaseForecaster:
        period = self.cycles.period
        # Blocks from before the first value are left out, unless there would be none.
        skipped = min(-(-history.skipped // k), origin * period // k - 1)
        values = self._aggregate(history.values[:origin].ravel()[skipped * k :], k)
        index = self.cycles.index(history.first * period + skipped * k, len(values), k)
        X = self._regressors(forecaster, history.X[:, :origin], index, k)
        return fit_clone(forecaster, pd.Series(values, index, name="y"), X, leads * period // k)

    def _predict_level(
        self, history: CycleHistory, origin: int, leads: int, k: int, fitted: BaseForecaster
    ) -> Array:
        period = self.cycles.period
        index = self.cycles.index((history.first + origin) * period, leads * period // k, k)
        X = self._regressors(fitted, history.regressors(origin + np.arange(leads)), index, k)
        values = predict_mean(fitted, X, len(index)).reshape(leads, period // k)
        return values / k if self.aggregation == "sum" else values

    def _regressors(
        self, forecaster: BaseForecaster, X: Array, index: pd.Index, k: int
    ) -> pd.DataFrame | None:
        """The last blocks of (regressors, cycles, period) values, if the forecaster can use them."""
        if not self.regressors or not forecaster.get_tag("capability:exogenous"):
            return None
        blocks = self._aggregate(X.reshape(len(X), -1), k)
        return pd.DataFrame(blocks[:, -len(index) :].T, index, self.regressors)

    def _aggregate(self, values: Array, k: int) -> Array:
        return values.reshape(*values.shape[:-1], -1, k) @ np.full(
            k, 1 if self.aggregation == "sum" else 1 / k
        )
