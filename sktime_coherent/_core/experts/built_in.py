"""The built-in experts, and what the combination asks of any expert."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from sktime_coherent._core.experts.arx import fit_arx, predict_arx
from sktime_coherent._core.experts.boosting import fit_boosting, predict_boosting
from sktime_coherent._core.experts.features import CONTEXT, Context, Features, describe
from sktime_coherent._core.experts.history import History
from sktime_coherent._core.experts.kernel import fit_kernel, predict_kernel
from sktime_coherent._core.experts.network import fit_network, predict_network
from sktime_coherent._core.hierarchy.blocks import Layout
from sktime_coherent._core.stats.recency import recency
from sktime_coherent._core.typing import Array


class Expert(Protocol):
    """Forecasts the blocks of coming cycles. It keeps no state: `fit` returns it."""

    def fitted_at(self, origin: int) -> int:
        """The origin of the model that forecasts from `origin`."""

    def fit(self, history: History, blocks: Layout, origin: int, leads: int) -> Any:
        """A model of the cycles before `origin`."""

    def predict(self, model: Any, history: History, blocks: Layout, origins: Array, leads: int) -> Array:
        """(origins, leads, blocks) means over each block, NaN where the expert has no forecast."""


class BuiltIn(NamedTuple):
    """A regression from the last cycles to the next one, applied again for each further cycle."""

    learn: Callable[[Features, Array, Array], dict[str, Array]]
    apply: Callable[[dict[str, Array], Features], Array]
    bend: float
    """Of the variance-stabilising transform: the smaller, the more it damps spikes."""
    half_life: float
    """Of a cycle's weight."""
    memory: int
    """The most cycles to learn from."""
    refit_every: int

    def fitted_at(self, origin: int) -> int:
        """See `Expert`. A short history is refitted whenever it has grown by about a quarter."""
        interval = min(self.refit_every, 2 ** max(origin.bit_length() - 3, 0))
        return origin - origin % interval

    def fit(self, history: History, blocks: Layout, origin: int, leads: int) -> dict[str, Array]:
        """See `Expert`."""
        cycles = np.flatnonzero(history.known[1:origin])[-self.memory :] + 1
        if not len(cycles):
            return {}
        X = history.X[:, cycles]
        low, high = X.min(axis=(1, 2)), X.max(axis=(1, 2))
        model = {"centre": X.mean(axis=(1, 2)), "spread": np.where(high > low, X.std(axis=(1, 2)), np.inf)}
        features = self._describe(model, history, blocks, cycles, _recent(history, cycles))
        target = features.scale.forward(history.values[cycles] @ blocks.summing().T)
        weights = recency(len(cycles), self.half_life) * (features.scale.spread[:, 0] > 0)
        limit = self.bend * np.arcsinh(10 / self.bend)
        return model | self.learn(features, np.clip(target, -limit, limit), weights) if weights.any() else {}

    def predict(
        self, model: dict[str, Array], history: History, blocks: Layout, origins: Array, leads: int
    ) -> Array:
        """See `Expert`. With nothing to learn from, the last cycle is repeated."""
        recent, forecasts = _recent(history, origins), []
        for lead in range(leads):
            if model:
                features = self._describe(model, history, blocks, origins + lead, recent)
                forecasts.append(features.scale.backward(self.apply(model, features)))
            else:
                forecasts.append(recent[:, -1] @ blocks.summing().T)
            recent = np.concatenate([recent[:, 1:], forecasts[-1][:, None, blocks.length == 1]], axis=1)
        return np.stack(forecasts, axis=1)

    def _describe(
        self, model: dict[str, Array], history: History, blocks: Layout, cycles: Array, recent: Array
    ) -> Features:
        X = history.regressors(cycles[:, None] + np.arange(-CONTEXT, 1)).swapaxes(0, 1)
        X = np.clip((X - model["centre"][:, None, None]) / model["spread"][:, None, None], -6, 6)
        weekday = (history.first + cycles[:, None]) % 7 == np.arange(7 * history.daily)
        return describe(Context(recent, X, weekday), blocks, self.bend)


BUILT_IN = {
    "arx": BuiltIn(fit_arx, predict_arx, bend=4, half_life=60, memory=240, refit_every=8),
    "boosting": BuiltIn(fit_boosting, predict_boosting, bend=2, half_life=365, memory=1000, refit_every=32),
    "kernel": BuiltIn(fit_kernel, predict_kernel, bend=2, half_life=730, memory=1000, refit_every=8),
    "network": BuiltIn(fit_network, predict_network, bend=2, half_life=365, memory=1000, refit_every=32),
}


def _recent(history: History, origins: Array) -> Array:
    """(origins, CONTEXT, period) values before each origin. The first cycle stands in for earlier ones."""
    return history.values[np.maximum(origins[:, None] + np.arange(-CONTEXT, 0), 0)]
