"""Our trees and our network beside scikit-learn's, on the same features and days.

    python benchmarks/prices_learners.py [DATA] [--days 192]

Each is fitted every 64 days to the days before, and forecasts the hours of the next day. Compilation is not
timed. scikit-learn's trees improve on the same linear forecast as ours, and get the same inputs.
"""

import time
import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from prices_data import MARKETS, load_table, parser, show
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.neural_network import MLPRegressor

from sktime_coherent._core.experts import boosting, network
from sktime_coherent._core.experts.built_in import BUILT_IN, BuiltIn
from sktime_coherent._core.experts.features import Features
from sktime_coherent._core.experts.history import make_history
from sktime_coherent._core.experts.settings import SETTINGS, HistorySettings
from sktime_coherent._core.hierarchy.blocks import Layout, resolve_levels

BLOCKS = Layout.of(24, resolve_levels(24, None))
REFIT = 64


def tree_inputs(model: dict[str, Any], features: Features) -> tuple[np.ndarray, np.ndarray]:
    design = features.by_block()
    start = features.own[0].ravel() + model["slopes"] @ design
    return boosting.tree_inputs(design, model["slopes"], features).T, start


def network_inputs(model: dict[str, Any], features: Features) -> tuple[np.ndarray, np.ndarray]:
    return network.network_inputs(features), SETTINGS["network"].learner.kept * features.own[0].ravel()


def library(name: str, make: Any) -> BuiltIn:
    """The expert `name` with scikit-learn's learner in place of ours."""
    inputs = tree_inputs if name == "boosting" else network_inputs

    def learn(features: Features, target: np.ndarray, weights: np.ndarray, settings: Any) -> dict[str, Any]:
        model: dict[str, Any] = {}
        if name == "boosting":
            model = boosting.fit_boosting(features, target, weights, settings._replace(trees=1))
        X, start = inputs(model, features)
        with warnings.catch_warnings(action="ignore"):
            fitted = make().fit(X, target.ravel() - start, sample_weight=np.repeat(weights, target.shape[1]))
        return model | {"fitted": fitted}

    def apply(model: dict[str, Any], features: Features, settings: Any) -> np.ndarray:
        X, start = inputs(model, features)
        return (start + model["fitted"].predict(X)).reshape(features.own.shape[1:])

    return BuiltIn(learn, apply, SETTINGS[name])


def score(expert: BuiltIn, table: pd.DataFrame, n_days: int) -> tuple[float, float]:
    """The hourly MAE, and the CPU seconds of one fit."""
    y, X = table["price"].to_numpy(float), table.filter(like="_forecast").to_numpy(float)
    first = (table.index[0] - pd.Timestamp("1970-01-05")).days
    history = make_history(
        y.reshape(-1, 24), X.T.reshape(X.shape[1], -1, 24), first, len(y), True, HistorySettings()
    )
    expert.fit(history, BLOCKS, 20, 1)
    errors, seconds = [], []
    for days in np.arange(len(history.values))[-n_days:].reshape(-1, REFIT):
        start = time.process_time()
        model = expert.fit(history, BLOCKS, int(days[0]), 1)
        seconds.append(time.process_time() - start)
        errors.append(expert.predict(model, history, BLOCKS, days, 1)[:, 0, -24:] - history.values[days])
    return float(np.abs(errors).mean()), float(np.mean(seconds))


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--days", type=int, default=192, help=f"a multiple of {REFIT}")
    options = arguments.parse_args()
    trees = partial(
        HistGradientBoostingRegressor, "absolute_error", max_bins=32, max_features=0.2, random_state=0
    )
    layers = partial(MLPRegressor, hidden_layer_sizes=(64, 32), batch_size=256, alpha=0.1, random_state=0)
    experts = {
        "Our trees": BUILT_IN["boosting"](SETTINGS["boosting"]),
        "HistGradientBoostingRegressor": library("boosting", partial(trees, early_stopping=False)),
        "Our network": BUILT_IN["network"](SETTINGS["network"]),
        "MLPRegressor, 2 passes": library("network", partial(layers, max_iter=2)),
        "MLPRegressor, 10 passes": library("network", partial(layers, max_iter=10)),
    }
    rows = {}
    for name, expert in experts.items():
        maes, seconds = zip(
            *(score(expert, load_table(options.data, m), options.days) for m in MARKETS), strict=True
        )
        rows[name] = [*maes, np.mean(maes), np.mean(seconds)]
    show("Hourly MAE", pd.DataFrame(rows, [*MARKETS, "Mean", "CPU s a fit"]).T)


if __name__ == "__main__":
    main()
