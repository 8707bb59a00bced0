"""Time the temporal estimators on simulated prices, beside forecopy.

    pip install . -r benchmarks/requirements.txt
    python benchmarks/prices_speed.py

All times are CPU time, without compilation. The one-day figures are medians of 100 calls.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from prices_data import show
from sktime.forecasting.naive import NaiveForecaster
from timing import timed

from sktime_coherent import CoherentCombinationRegressor, TemporalCoherentCombiner
from sktime_coherent.datasets import make_prices

LEVELS = [24, 12, 8, 6, 4, 3, 2, 1]
DAY = range(1, 25)


def milliseconds(call: Callable[[], object]) -> float:
    call()
    times = []
    for _ in range(100):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return 1000 * statistics.median(times)


def one_day() -> pd.DataFrame:
    """Estimate weights from 365 days of 60 blocks, and combine the next day."""
    import jax.numpy as jnp
    from forecopy import terec

    rng, y = np.random.default_rng(0), make_prices(366).y
    actual = pd.DataFrame(y.to_numpy().reshape(-1, 24), y.index[::24])
    blocks = pd.concat({k: actual.T.groupby(actual.columns // k + 1).mean().T for k in LEVELS}, axis=1)
    noise = rng.normal(0, 5, (4, *blocks.shape)) + rng.normal(0, 5, (4, len(blocks), 1))
    base = pd.concat({f"expert {q}": blocks + noise[q] for q in range(4)}, axis=1).copy()

    def ours(table: pd.DataFrame, **parameters: str) -> Callable[[], Any]:
        model, past, truth, new = (
            CoherentCombinationRegressor(**parameters),
            table[:-1],
            actual[:-1],
            table[-1:],
        )
        return lambda: model.fit(past, truth).predict(new)

    errors = (blocks - base["expert 0"])[:-1]
    residuals = jnp.array(np.concatenate([errors[k].to_numpy().ravel() for k in LEVELS]))
    new = jnp.array(base["expert 0"].iloc[-1].to_numpy())

    def peer() -> np.ndarray:
        return np.asarray(terec(base=new, agg_order=24, comb="shr", res=residuals, tew="avg"))

    same = ours(base[["expert 0"]], weighting="equal", shrinkage="schafer-strimmer")
    print(f"Largest difference from forecopy: {np.abs(peer().ravel()[-24:] - same().to_numpy()).max():.1e}")
    calls = {
        "forecopy's terec, 1 expert": peer,
        "The same method, 1 expert": same,
        "The paper's method, 4 experts": ours(base, weighting="equal"),
        "Our default, 4 experts": ours(base),
    }
    times = pd.Series({name: milliseconds(call) for name, call in calls.items()})
    return pd.DataFrame({"ms": times, "Times faster": times.iloc[0] / times})


def built_in(n_days: int, horizon: int = 1, n_samples: int = 1000, freq: str = "h") -> dict[str, float]:
    """Fit, then take the mean over 32 days, in which the experts are refitted about once."""
    y, X = make_prices(n_days + 32, horizon, freq)
    period = len(y) // (n_days + 32)
    model, end = TemporalCoherentCombiner(n_samples=n_samples), n_days * period
    fit = timed(lambda: model.fit(y[:end], X=X[:end], fh=range(1, horizon * period + 1))).cpu
    predict = update = 0.0
    for day in range(end, len(y), period):
        start = time.process_time()
        model.predict_quantiles(X=X[day : day + horizon * period])
        middle = time.process_time()
        model.update(y[day : day + period], X=X[day : day + period])
        predict, update = predict + middle - start, update + time.process_time() - middle
    return {"fit (s)": fit, "predict_quantiles (ms)": predict / 32 * 1000, "update (ms)": update / 32 * 1000}


def overhead() -> float:
    """Our time as a share of that inside the experts' fit and predict, for the cheapest of experts."""
    inside = 0.0

    def counted(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            nonlocal inside
            start = time.process_time()
            result = method(*args, **kwargs)
            inside += time.process_time() - start
            return result

        return call

    y = make_prices(375).y
    experts = [("last", NaiveForecaster(sp=24)), ("mean", NaiveForecaster("mean", window_length=None))]
    with mock.patch.multiple(
        NaiveForecaster, fit=counted(NaiveForecaster.fit), predict=counted(NaiveForecaster.predict)
    ):
        start = time.process_time()
        model = TemporalCoherentCombiner(experts, backtest=30).fit(y[:-240], fh=DAY)
        for day in range(len(y) - 240, len(y), 24):
            model.predict_quantiles()
            model.update(y[day : day + 24])
        return (time.process_time() - start - inside) / inside


def main() -> None:
    show("Refit on 365 days and predict one", one_day())
    TemporalCoherentCombiner().fit(*make_prices(10), fh=DAY).predict()
    cases = {
        "110 days of hours": (110,),
        "3 years of hours": (1095,),
        "110 days, 10 days ahead": (110, 10),
        "110 days of quarter-hours": (110, 1, 1000, "15min"),
    }
    show("The built-in experts", pd.DataFrame({name: built_in(*case) for name, case in cases.items()}).T, 1)
    print(f"\nOverhead with two NaiveForecaster experts: {overhead():.1%} of their own time")


if __name__ == "__main__":
    main()
