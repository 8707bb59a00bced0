"""The built-in experts."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sktime_coherent._core.experts.arx import fit_arx, predict_arx
from sktime_coherent._core.experts.boosting import fit_boosting, predict_boosting
from sktime_coherent._core.experts.features import Features, Lookback, build_features
from sktime_coherent._core.experts.history import CycleHistory
from sktime_coherent._core.experts.kernel import fit_kernel, predict_kernel
from sktime_coherent._core.experts.network import fit_network, predict_network
from sktime_coherent._core.experts.scale import without_spikes
from sktime_coherent._core.experts.settings import ExpertSettings, FeatureSettings
from sktime_coherent._core.hierarchy.blocks import Layout
from sktime_coherent._core.series.seasons import harmonics
from sktime_coherent._core.stats.recency import recency
from sktime_coherent._core.typing import Array


class BuiltIn(NamedTuple):
    """A regression from the last cycles to the next one, applied again for each further cycle."""

    learn: Callable[[Features, Array, Array, Any], dict[str, Array]]
    apply: Callable[[dict[str, Array], Features, Any], Array]
    settings: ExpertSettings
    keeps_up: bool = True

    def fitted_at(self, origin: int) -> int:
        """See `Expert`. A short history is refitted more often."""
        doubled = 2 ** max(origin.bit_length() - 1, 0)
        interval = min(self.settings.refit_every, max(doubled // self.settings.refits_per_doubling, 1))
        return origin - origin % interval

    def fit(self, history: CycleHistory, blocks: Layout, origin: int, leads: int) -> dict[str, Array]:
        """See `Expert`."""
        cycles = np.flatnonzero(history.known[1:origin])[-self.settings.memory :] + 1
        if not len(cycles):
            return {}
        X = history.X[:, cycles]
        low, high = X.min(axis=(1, 2)), X.max(axis=(1, 2))
        model = {"centre": X.mean(axis=(1, 2)), "spread": np.where(high > low, X.std(axis=(1, 2)), np.inf)}
        model["year"] = np.array(len(cycles) >= self.settings.features.shortest_year)
        features = self._features(model, history, blocks, cycles, self._recent(model, history, cycles))
        target = features.scale.forward(history.values[cycles] @ blocks.summing().T)
        weights = recency(len(cycles), self.settings.half_life) * (features.scale.spread[:, 0] > 0)
        limit = self.settings.bend * np.arcsinh(self.settings.features.largest_target / self.settings.bend)
        if not weights.any():
            return {}
        return model | self.learn(features, np.clip(target, -limit, limit), weights, self.settings.learner)

    def predict(
        self, model: dict[str, Array], history: CycleHistory, blocks: Layout, origins: Array, leads: int
    ) -> Array:
        """See `Expert`. With nothing to learn from, the last cycle is repeated."""
        recent, forecasts = self._recent(model, history, origins), []
        for lead in range(leads):
            if model:
                features = self._features(model, history, blocks, origins + lead, recent)
                forecasts.append(features.scale.backward(self.apply(model, features, self.settings.learner)))
            else:
                forecasts.append(recent[:, -1] @ blocks.summing().T)
            recent = np.concatenate([recent[:, 1:], forecasts[-1][:, None, blocks.length == 1]], axis=1)
        return np.stack(forecasts, axis=1)

    def _shown(self, model: dict[str, Array]) -> FeatureSettings:
        return self.settings.features if model.get("year") else self.settings.young

    def _recent(self, model: dict[str, Array], history: CycleHistory, origins: Array) -> Array:
        """(origins, lookback, period) values before each origin. The first stands in for earlier cycles."""
        settings = self._shown(model)
        cycles = np.maximum(origins[:, None] + np.arange(-settings.lookback, 0), 0)
        return without_spikes(history.values[cycles], settings.spike)

    def _features(
        self, model: dict[str, Array], history: CycleHistory, blocks: Layout, cycles: Array, recent: Array
    ) -> Features:
        settings = self._shown(model)
        # Each cycle is prepared once, though it lies in the lookback of many.
        needed, window = np.unique(cycles[:, None] + np.arange(-settings.lookback, 1), return_inverse=True)
        X = (history.regressors(needed) - model["centre"][:, None, None]) / model["spread"][:, None, None]
        X = np.clip(X, -settings.largest_regressor, settings.largest_regressor)[:, window].swapaxes(0, 1)
        past = Lookback(recent, X, *_calendar(history, needed[window], bool(model.get("year")), settings))
        return build_features(past, blocks, self.settings.bend, settings)


def _calendar(
    history: CycleHistory, window: Array, with_year: bool, settings: FeatureSettings
) -> tuple[Array, Array]:
    """`Lookback.calendar` and `Lookback.off`, for the (origins, lookback + 1) cycles of a `window`."""
    if history.holidays is None:
        return np.zeros((len(window), 0)), np.zeros(window.shape)
    days = history.first + window
    holiday = history.holidays.take(window, mode="clip") * (days % 7 < 5)
    off = holiday + settings.saturday * (days % 7 == 5) + (days % 7 == 6)
    weekday, basis = days[:, -1:] % 7 == np.arange(7), np.eye(7)
    if not settings.calendar:
        return weekday, off
    # A holiday is a Sunday, and the working day after it is a Monday.
    weekday = weekday + holiday[:, -2:-1] * (days[:, -1:] % 7 < 5) * (basis[0] - weekday)
    weekday += holiday[:, -1:] * (basis[6] - weekday)
    year = harmonics(days[:, -1] / 365.2425, 1) * with_year
    return np.hstack([weekday, holiday[:, [-1, -2, -1 - settings.week]], year]), off


BUILT_IN: dict[str, Callable[[ExpertSettings], BuiltIn]] = {
    "arx": partial(BuiltIn, fit_arx, predict_arx),
    "boosting": partial(BuiltIn, fit_boosting, predict_boosting),
    "kernel": partial(BuiltIn, fit_kernel, predict_kernel),
    "network": partial(BuiltIn, fit_network, predict_network),
}
