"""Time and score a global gradient-boosting model as the item model of one M5 store.

    python benchmarks/own_models.py DATA [--store CA_1]

The model is one regression on lagged means and the calendar, far faster than sktime's recursive reduction.
Our own time is that of fit and predict_quantiles, for all
levels, less the time spent in the forecaster. Seconds are CPU time, after a run on a few items.
"""

import argparse
import time
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd
from m5_data import ALPHA, HORIZON, KEYS, Store, load_store, wspl
from sklearn.ensemble import HistGradientBoostingRegressor
from sktime.forecasting.base import BaseForecaster
from sktime.forecasting.compose import YfromX
from timing import timed

from sktime_coherent import E2ETDForecaster

PANELS = ["pd-multiindex", "pd_multiindex_hier"]


class Clocked(BaseForecaster):
    """Adds up the CPU time of a global forecaster. Its X also holds the weekday and lagged means."""

    _tags: ClassVar[dict[str, Any]] = {
        "y_inner_mtype": PANELS,
        "X_inner_mtype": PANELS,
        "requires-fh-in-fit": False,
        "capability:exogenous": True,
    }
    seconds: ClassVar[list[float]] = []

    def __init__(self, forecaster: BaseForecaster) -> None:
        self.forecaster = forecaster
        super().__init__()

    def _fit(self, y: pd.DataFrame, X: pd.DataFrame, fh: Any) -> "Clocked":
        start = time.process_time()
        self.history_ = y.iloc[:, 0].unstack()
        self.fitted_ = self.forecaster.clone().fit(y, X=self._features(X), fh=fh)
        self.seconds.append(time.process_time() - start)
        return self

    def _predict(self, fh: Any, X: pd.DataFrame) -> pd.DataFrame:
        start = time.process_time()
        forecast = self.fitted_.predict(fh, self._features(X))
        self.seconds.append(time.process_time() - start)
        return forecast

    def _features(self, X: pd.DataFrame) -> pd.DataFrame:
        lagged = self.history_.T.shift(HORIZON, freq="D")
        means = {f"mean {n}": lagged.rolling(n, min_periods=1).mean().unstack() for n in (7, 28, 112)}
        return X.join(pd.DataFrame(means)).assign(weekday=X.index.get_level_values(-1).day_of_week)


def run(shares: Any, store: Store, y: pd.DataFrame) -> pd.DataFrame:
    """Quantiles of every level."""
    model = E2ETDForecaster(shares=shares, return_totals=True, n_jobs=1)
    return model.fit(y, X=store.X, fh=range(1, HORIZON + 1)).predict_quantiles(alpha=ALPHA)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--store", default="CA_1")
    args = parser.parse_args()

    store, trees = load_store(args.data, args.store), HistGradientBoostingRegressor("poisson", random_state=0)
    models = {'`"adaptive"`': "adaptive", "gradient boosting": Clocked(YfromX(trees, pooling="global"))}
    run("adaptive", store, store.y[store.y.groupby(KEYS, observed=True).ngroup() % 100 == 0])
    print("| `shares` | Forecaster, s | Ours, s | Ratio | WSPL | WSPL of items |\n" + "|---" * 6 + "|")
    for name, shares in models.items():
        Clocked.seconds.clear()
        result = timed(partial(run, shares, store, store.y))
        theirs, losses = sum(Clocked.seconds), wspl(result.result, store)
        ours = result.cpu - theirs
        times = f"{theirs:.1f} | {ours:.1f} | {ours / theirs:.3f}" if theirs else f" | {ours:.1f} | "
        print(f"| {name} | {times} | {losses.mean():.4f} | {losses['item']:.4f} |", flush=True)


if __name__ == "__main__":
    main()
