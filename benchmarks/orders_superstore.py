"""Hssaine and Sinclair's offline SuperStore grid: one order from 1,000 censored days.

python benchmarks/orders_superstore.py DATA

DATA holds ``demand/superstore_nonzero_days.parquet``, with the columns series and demand.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from orders_common import DEVICE, long_frame, print_table, with_error

from sktime_coherent import ICGPSNewsvendor
from sktime_coherent.newsvendor import Episodes, baselines, meta_train

STOCKS, UNDERAGE, CAP, N_DAYS = np.arange(1, 16), np.array([3, 9, 49]), 25, 500
LEVELS = UNDERAGE / (UNDERAGE + 1)


def sample(categories, repetitions):
    """(categories, stocks, repetitions, days) demand and stock: half the days at a lower stock."""
    rng = np.random.default_rng(0)
    shape = (len(STOCKS), repetitions, 2 * N_DAYS)
    demand = np.stack([rng.choice(values, shape) for values in categories]).astype(float)
    high = STOCKS[:, None, None]
    low = rng.integers(high // 4, np.maximum(3 * high // 4, 1), (*demand.shape[:3], 1))
    return demand, rng.permuted(np.where(np.arange(2 * N_DAYS) < N_DAYS, low, high), axis=-1).astype(float)


def flat(values):
    return values.reshape(-1, values.shape[-1])


def orders_of(model, demand, stock):
    y, X = long_frame(flat(np.minimum(demand, stock))), long_frame(flat(demand >= stock), "stockout")
    fitted = ICGPSNewsvendor(model=model, unit=1, device=DEVICE).fit(y, X=X, fh=1)
    return (
        fitted.predict_quantiles(alpha=list(LEVELS)).to_numpy().clip(max=CAP).reshape(*demand.shape[:-1], -1)
    )


def trained_on(demand, stock, size):
    """A light head and a ChronosFlow that have seen only these sales and stock-outs."""
    sales = flat(np.minimum(demand, stock))
    episodes = Episodes(sales, flat(demand >= stock), units=np.ones(len(sales)))
    options = {"scale_free": False, "progress": False}
    light = meta_train(episodes, rounds=3, round_size=size, **options)
    # Chronos-2 reads the examples once, so further rounds cost little.
    options |= {"rounds": 8, "round_size": min(size // 3, 12_000), "learning_rate": 3e-3, "device": DEVICE}
    heavy = meta_train(episodes, start=light, backbone="chronos", **options)
    print(
        f"Chronos-2 moved the validation loss by {min(heavy.validation_loss) - heavy.validation_loss[0]:.4f}"
    )
    return light, heavy


def all_orders(demand, stock):
    history = flat(np.minimum(demand, stock)), flat(demand > stock), flat(stock)
    classical = {
        "SAA": baselines.SampleAverage,
        "Kaplan-Meier": lambda level: baselines.KaplanMeier(level, explore=1),
        "RCN": lambda level: baselines.RobustCensoredNewsvendor(level, CAP),
    }
    orders = {
        name: np.stack([kind(level)(*history) for level in LEVELS], axis=-1).reshape(*demand.shape[:-1], -1)
        for name, kind in classical.items()
    }
    orders["Light, shipped"] = orders_of("light", demand, stock)
    native, meta = [], []
    for column in range(len(STOCKS)):
        cell = demand[:, column], stock[:, column]
        native.append([orders_of(model, *cell) for model in trained_on(*cell, 12_000)])
    for row in range(len(demand)):
        others = trained_on(np.delete(demand, row, 0), np.delete(stock, row, 0), 120_000)
        meta.append([orders_of(model, demand[row], stock[row]) for model in others])
    for number, backbone in enumerate(("Light", "ChronosFlow")):
        orders[f"{backbone}, native"] = np.stack([pair[number] for pair in native], axis=1)
        orders[f"{backbone}, meta"] = np.stack([pair[number] for pair in meta])
    return orders


def excess_cost(orders, categories):
    """Expected cost above the best order's, in percent, under each category's own distribution."""

    def cost(order, values):
        support, counts = np.unique(values, return_counts=True)
        short = support - order[..., None]
        return np.maximum(UNDERAGE[:, None] * short, -short) @ counts

    best = [cost(np.quantile(values, LEVELS, method="inverted_cdf"), values) for values in categories]
    return 100 * np.stack([cost(o, v) / b - 1 for o, v, b in zip(orders, categories, best, strict=True)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--repetitions", type=int, default=12)
    args = parser.parse_args()
    table = pd.read_parquet(args.data / "demand" / "superstore_nonzero_days.parquet")
    categories = [group.to_numpy() for _, group in table.groupby("series")["demand"]]
    orders = all_orders(*sample(categories, args.repetitions))
    excess = {name: excess_cost(values, categories) for name, values in orders.items()}
    parts = {f"Stock {stock}": np.s_[:, [stock - 1]] for stock in STOCKS}
    parts |= {f"Underage {cost}": np.s_[..., [number]] for number, cost in enumerate(UNDERAGE)} | {
        "All": np.s_[:]
    }
    rows = {
        label: {name: with_error(values[part].mean(axis=(0, 1, 3)), 1) for name, values in excess.items()}
        for label, part in parts.items()
    }
    print_table(rows, "Excess cost, %")
