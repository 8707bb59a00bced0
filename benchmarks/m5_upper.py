"""Score upper models on M5's levels 1-9 over many origins, without the split.

    python benchmarks/m5_upper.py DATA [--origins 26] [--ablate] [--chronos]

Origins lie 28 days apart and end at d_1913. The data folder holds ``m5/sales_store_dept.parquet`` (a row
per store and department, a column per day) and the files that `m5_data` names. The loss is M5's WSPL,
but revenue is approximated by each store-department's mean price before d_1913, since item sales do not
reach back to the early origins. Seconds are CPU time for one fit and one forecast of all 154 series.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from m5_data import ALPHA, HORIZON, ORIGIN

from sktime_coherent._core.upper.auto.model import AutoModel
from sktime_coherent._core.upper.auto.settings import AutoSettings
from sktime_coherent._core.upper.base_forecast import BaseForecast
from sktime_coherent._core.upper.draws import draw_branches
from sktime_coherent._core.upper.protocol import UpperData
from sktime_coherent._sktime.upper import upper_model

KEYS = ["state_id", "store_id", "cat_id", "dept_id"]
LEVELS = [[], *([key] for key in KEYS), *([place, good] for place in KEYS[:2] for good in KEYS[2:])]
LATEST, SAMPLES = 4, 1000


class Variant(NamedTuple):
    """Members of the upper model, and a last change."""

    members: list[Any]
    change: Callable[[BaseForecast], BaseForecast] = lambda forecast: forecast


MODELS = {'`"ets"`': Variant(["ets"]), '`"auto"`': Variant(["auto"])}


def auto(**settings: Any) -> Variant:
    return Variant([AutoModel(AutoSettings(**settings))])


ABLATIONS = {
    "without effects of the date": auto(uses_dates=False),
    "without the days around events": auto(windows=()),
    "without borrowing the mean effect": auto(borrowed=0),
    "without roots and outlier clipping": auto(sparse=-1),
    "without the same days of earlier years": auto(year_rate=0),
    "without a trend": auto(slope_rates=()),
    "without neighbours": auto(neighbours=0),
    "with fixed weights of the smoothers": auto(penalties=(1e12, 1e12)),
    "without widening the backtest's spread": auto(widening=1, few_widening=0, extra_tail=0),
    "with Gaussian reconciliation": Variant(["auto"], change=lambda forecast: forecast._replace(tail=None)),
}


class Upper(NamedTuple):
    """The 154 series over all days."""

    data: UpperData
    summing: np.ndarray
    level: np.ndarray
    price: np.ndarray


def load(folder: Path) -> Upper:
    """Read the store-department totals, and sum them to levels 1-9."""
    wide = pd.read_parquet(folder / "sales_store_dept.parquet").astype(dict.fromkeys(KEYS, str))
    values = wide.filter(regex=r"^d_\d+$").to_numpy(float)
    codes = [
        wide.groupby(level).ngroup().to_numpy() if level else np.zeros(len(wide), int) for level in LEVELS
    ]
    blocks = [np.eye(code.max() + 1)[code].T for code in codes]
    summing = np.vstack(blocks)

    calendar = pd.read_parquet(folder / "calendar.parquet")[: values.shape[1]]
    events = pd.get_dummies(calendar["event_name_1"].astype(object).fillna("none"))
    X = calendar.filter(like="snap_").join(events)
    dates = pd.DatetimeIndex(calendar["date"], freq="D")
    data = UpperData(summing @ values, X.to_numpy(float)[None], list(X), dates.to_numpy(), 7)

    items = pd.read_parquet(folder / "sales.parquet").astype(dict.fromkeys([*KEYS, "item_id"], str))
    units = items[[f"d_{ORIGIN - day}" for day in range(HORIZON)]].sum(axis=1)
    week = calendar["wm_yr_wk"].iloc[ORIGIN - 1]
    prices = pd.read_parquet(folder / "prices.parquet", filters=[("wm_yr_wk", "==", week)])
    sold = (
        items[[*KEYS, "item_id"]].assign(units=units).merge(prices.astype({"store_id": str, "item_id": str}))
    )
    sums = sold.assign(money=sold["units"] * sold["sell_price"]).groupby(KEYS)[["money", "units"]].sum()
    price = (sums["money"] / sums["units"])[pd.MultiIndex.from_frame(wide[KEYS])].to_numpy()
    return Upper(data, summing, np.repeat(range(len(LEVELS)), [len(block) for block in blocks]), price)


def score(upper: Upper, variant: Variant, origin: int) -> tuple[float, float, np.ndarray]:
    """The loss, the seconds, and each level's coverage by 95% intervals, at one origin."""
    history, design, names, dates, period = upper.data
    past, actual = history[:, :origin], history[:, origin : origin + HORIZON]
    known, ahead = (
        UpperData(past, design[:, :t], names, dates[:t], period) for t in (origin, origin + HORIZON)
    )
    start = time.process_time()
    model = upper_model(variant.members, pd.DatetimeIndex(dates[:origin], freq="D"))
    forecast = variant.change(model.forecast(model.fit(known, HORIZON, 1), ahead))
    seconds = time.process_time() - start

    draws = draw_branches(forecast, upper.summing, np.arange(1, HORIZON + 1), SAMPLES, origin)
    sums = np.sort(np.tensordot(upper.summing, np.maximum(draws, 0), 1))
    alpha = np.array(ALPHA)
    error = actual[..., None] - sums[..., (alpha * SAMPLES).astype(int)]
    loss = np.maximum(alpha * error, (alpha - 1) * error).mean(axis=(1, 2))
    loss /= np.abs(np.diff(past)).mean(axis=1)
    money = upper.summing @ (upper.price * past[-len(upper.price) :, -HORIZON:].sum(axis=1))
    covered = ((error[..., ALPHA.index(0.025)] >= 0) & (error[..., ALPHA.index(0.975)] <= 0)).mean(axis=1)
    by_level = np.bincount(upper.level, loss * money) / np.bincount(upper.level, money)
    return by_level.mean(), seconds, np.bincount(upper.level, covered) / np.bincount(upper.level)


def with_chronos() -> dict[str, Variant]:
    """Chronos-2 alone and in ensembles."""
    from sktime.forecasting.chronos2 import Chronos2Forecaster

    chronos = Chronos2Forecaster(config={"context_length": 512})
    return {
        "`chronos`": Variant([chronos]),
        '`["ets", chronos]`': Variant(["ets", chronos]),
        '`["auto", chronos]`': Variant(["auto", chronos]),
        '`["auto", "auto", chronos]`': Variant(["auto", "auto", chronos]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--origins", type=int, default=26)
    parser.add_argument("--ablate", action="store_true", help="leave out each part of the default in turn")
    parser.add_argument("--chronos", action="store_true", help="add ensembles with Chronos-2")
    args = parser.parse_args()

    upper, coverage = load(args.data / "m5"), {}
    variants = MODELS | (ABLATIONS if args.ablate else {}) | (with_chronos() if args.chronos else {})
    print(f"| Model | Loss | Latest {LATEST} | Coverage | Seconds |\n|{'---|' * 5}")
    for name, variant in variants.items():
        results = [score(upper, variant, ORIGIN - HORIZON * back) for back in range(args.origins)]
        loss, seconds, coverage[name] = map(np.array, zip(*results, strict=True))
        pooled = 100 * coverage[name].mean(axis=0)
        figures = f"{loss.mean():.4f} | {loss[:LATEST].mean():.4f} | {pooled.min():.0f}-{pooled.max():.0f}%"
        print(f"| {name} | {figures} | {np.median(seconds):.1f} |", flush=True)

    print(f"\n| Coverage at level, % | {' | '.join(map(str, range(1, 10)))} |\n|{'---|' * 10}")
    for name in MODELS:
        for label, part in (("all", coverage[name]), (f"latest {LATEST}", coverage[name][:LATEST])):
            print(f"| {name}, {label} origins | {' | '.join(f'{c:.1f}' for c in 100 * part.mean(axis=0))} |")


if __name__ == "__main__":
    main()
