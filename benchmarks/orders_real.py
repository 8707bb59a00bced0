"""Real demand, censored on purpose so that the truth is known.

python benchmarks/orders_real.py DATA year         a year in closed loop, against Kaplan-Meier's three forms
python benchmarks/orders_real.py DATA coarse       monthly car parts, and the weeks around Christmas in VN2
python benchmarks/orders_real.py DATA policies     the two policies and the baselines, in closed loop
python benchmarks/orders_real.py DATA backbones    where Chronos-2 repays its cost
python benchmarks/orders_real.py DATA imputer      the bias before and after CensoredDemandImputer

DATA holds ``demand/{bakery,yaz,superstore}.parquet``, with the columns series, date and demand,
``hierarchies/carparts.parquet``, ``field/vn2_history.parquet`` and the folder ``m5``.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from orders_common import DEVICE, long_frame, print_table, ratio, read_demand, read_vn2
from scipy import stats

from sktime_coherent import CensoredDemandImputer, E2ETDForecaster, ICGPSNewsvendor
from sktime_coherent.evaluation import NewsvendorCost, simulate_orders
from sktime_coherent.newsvendor import baselines

MEMORY, HORIZON = 28, 14


def censor(wide, level):
    """Sales and flags after the first four weeks, for a stock at a quantile of the four weeks before."""
    stock = np.floor(wide.T.rolling(MEMORY).quantile(level).shift().T.to_numpy()) + 1 if level else np.inf
    demand = wide.to_numpy()
    parts = np.minimum(demand, stock), demand >= stock, demand
    names = "sales", "stockout", "sales"
    return [
        long_frame(part[:, MEMORY:], name, wide.columns[MEMORY:])
        for part, name in zip(parts, names, strict=True)
    ]


def year(data):
    """Each series counts alike. The first four weeks are stocked at their 30% quantile."""
    rows = {}
    for name in ("yaz", "bakery", "superstore"):
        wide = read_demand(data, name).iloc[:, -393:]
        demand = long_frame(wide.to_numpy(), times=wide.columns)
        first = dict(enumerate(np.ceil(wide.iloc[:, :28].quantile(0.3, axis=1))))
        for level in (0.5, 0.9):
            contenders = {
                "Ours": ICGPSNewsvendor(level, 1 - level),
                "All days": baselines.KaplanMeier(level),
                "By weekday": baselines.KaplanMeier(level, sp=7),
                "By weekday, last 12": baselines.KaplanMeier(level, sp=7, window=12),
            }
            costs, price = {}, NewsvendorCost(level, 1 - level)
            for label, policy in contenders.items():
                played = simulate_orders(policy, demand, first_order=first, warm_up=28)
                cost = price.by_row(played["demand"], played["order"]).groupby("series").mean()
                costs[label] = np.mean(cost.to_numpy() / wide.mean(axis=1).to_numpy())
            ours = costs.pop("Ours")
            rows[f"{name}, level {level}"] = {label: ours / cost for label, cost in costs.items()}
    table = pd.DataFrame(rows).T
    table.loc["Geometric mean"] = stats.gmean(table)
    print_table(table.map("{:.3f}".format).to_dict("index"), "Our cost over Kaplan-Meier's")


def one_step_quantiles(model, wide, flags, n_periods, levels):
    """(series, periods, levels) for each of the last periods of `wide`, from those before it."""
    y, X = wide.stack().to_frame("sales"), flags.stack().to_frame("stockout")
    times, quantiles = y.index.get_level_values(-1), []
    for time in wide.columns[-n_periods - 1 : -1]:
        new = times == time if quantiles else times <= time
        model.update(y[new], X=X[new]) if quantiles else model.fit(y[new], X=X[new], fh=1)
        quantiles.append(model.predict_quantiles(alpha=levels).to_numpy())
    return np.stack(quantiles, axis=1)


def coarse(data):
    def cost(orders, demand, level):
        return np.nanmean(np.maximum(level * (demand - orders), (level - 1) * (demand - orders)))

    levels, rows = [0.5, 0.8, 0.9, 0.95, 0.98], {}
    wide = (
        pd.read_parquet(data / "hierarchies" / "carparts.parquet").set_index(["part", "date"])["y"].unstack()
    )
    ours, demand = one_step_quantiles(ICGPSNewsvendor(), wide, wide < 0, 12, levels), wide.to_numpy(float)
    for window in (12, 24):
        past = np.lib.stride_tricks.sliding_window_view(demand[:, :-1], window, axis=1)[:, -12:]
        theirs = np.quantile(past, levels, axis=2, method="inverted_cdf")
        seen = demand[:, -12:]
        rows[f"The last {window} months"] = {
            f"Level {p}": f"{cost(ours[..., i], seen, p) / cost(theirs[i], seen, p):.3f}"
            for i, p in enumerate(levels)
        }
    print_table(rows, "Car parts: our cost over the quantile of")

    (sales, in_stock), rows = read_vn2(data), {}
    demand, weeks = sales.where(in_stock).to_numpy(float)[:, -52:], sales.columns[-52:]
    peak = np.nanmean(demand, axis=0).argmax()
    for label, model in {
        "Pooled": ICGPSNewsvendor(),
        "`pooled=False`": ICGPSNewsvendor(pooled=False),
    }.items():
        orders = one_step_quantiles(model, sales, ~in_stock, 52, [0.9])[..., 0]
        met = np.nanmean(np.where(np.isnan(demand), np.nan, orders >= demand), axis=0)
        rows[label] = {
            f"Service, week of {weeks[peak]:%d %B}": f"{met[peak]:.1%}",
            "Service, worst week": f"{met.min():.1%}",
            "Service, all weeks": f"{met.mean():.1%}",
            "Cost": f"{cost(orders, demand, 0.9):.4f}",
        }
    print_table(rows, "VN2's last year, at level 0.9")


def policies(data):
    rows = {}
    for name in ("bakery", "yaz"):
        wide = read_demand(data, name).iloc[:: 4 if name == "bakery" else 1, -148:]
        wide = wide[wide.iloc[:, :28].mean(axis=1) > 1]
        demand = long_frame(wide.to_numpy(), times=wide.columns)
        first = dict(enumerate(np.ceil(wide.iloc[:, :28].quantile(0.3, axis=1))))
        cap = 3 * wide.iloc[:, :28].max(axis=1).to_numpy()
        contenders = {
            "Kaplan-Meier": baselines.KaplanMeier(0.9),
            "Myopic": ICGPSNewsvendor(),
            "Path": ICGPSNewsvendor(policy="path"),
            "Online gradient": baselines.OnlineGradient(0.9, cap, 0.3),
            "SAA": baselines.SampleAverage(0.9),
        }
        costs = {}
        for label, policy in contenders.items():
            played = simulate_orders(policy, demand, first_order=first, warm_up=28)
            cost = NewsvendorCost().by_row(played["demand"], played["order"])
            costs[label] = (
                cost.groupby("series").sum() / played["demand"].groupby("series").sum()
            ).to_numpy()
        reference = costs.pop("Kaplan-Meier")
        rows[f"{name}, {len(wide)} series"] = {label: ratio(cost, reference) for label, cost in costs.items()}
    print_table(rows, "Cost over Kaplan-Meier's")


def backbones(data):
    rng, dates = np.random.default_rng(0), pd.date_range("2024-01-01", periods=400)
    periods = rng.integers(9, 32, (40, 1))
    cycles = rng.poisson(40 * np.exp(0.5 * np.sin(2 * np.pi * np.arange(400) / periods)))
    sets = {
        "bakery": (read_demand(data, "bakery").iloc[::2], 4),
        "yaz": (read_demand(data, "yaz"), 12),
        "M5 items": (read_demand(data, "m5").iloc[::3], 2),
        "Simulated cycles of 9 to 31 days": (pd.DataFrame(cycles, columns=dates).astype(float), 2),
    }
    rows = {}
    for name, (wide, n_origins) in sets.items():
        rows[name] = {}
        for label, level in {"No stock-outs": None, "Stock at the 70% quantile": 0.7}.items():
            y, X, demand = censor(wide.iloc[:, -400:], level)
            costs = {"light": 0, "chronos": 0}
            for cutoff in wide.columns[::-HORIZON][1 : n_origins + 1]:
                past = y.index.get_level_values("date") <= cutoff
                for model in costs:
                    fitted = ICGPSNewsvendor(model=model, device=DEVICE).fit(
                        y[past], X=X, fh=range(1, HORIZON + 1)
                    )
                    costs[model] += NewsvendorCost().by_row(demand, fitted.predict()).groupby("series").sum()
            scale = demand["sales"].groupby("series").mean().clip(lower=1)
            rows[name][label] = ratio(costs["chronos"] / scale, costs["light"] / scale, 3)
    print_table(rows, "ChronosFlow's cost over the light head's")


def imputer(data):
    rows = {}
    for name in ("bakery", "m5"):
        wide = read_demand(data, name).iloc[:, -400:]
        y, X, demand = censor(wide, 0.7)
        past = y.index.get_level_values("date") <= wide.columns[-1 - 2 * HORIZON]
        histories = {
            f"sales, {X['stockout'].mean():.0%} sold out": y[past],
            "completed": CensoredDemandImputer().fit_transform(y[past], X),
            "completed, `trim=0`": CensoredDemandImputer(trim=0).fit_transform(y[past], X),
            "true demand": demand[past],
        }
        summaries = {}
        for label, history in histories.items():
            groups = history["sales"].groupby("series")
            model = E2ETDForecaster().fit(history, fh=range(1, 2 * HORIZON + 1))
            forecast = (
                model.predict()
                .join(model.predict_quantiles(alpha=[0.9, 0.99])["sales"])
                .groupby("series")
                .sum()
            )
            summaries[label] = {
                "History: mean": groups.mean(),
                "90%": groups.quantile(0.9),
                "99%": groups.quantile(0.99),
                "Forecast: mean": forecast["sales"],
                "90% ": forecast[0.9],
                "99% ": forecast[0.99],
            }
        truth = summaries.pop("true demand")
        for label, summary in summaries.items():
            rows[f"{name}: {label}"] = {column: ratio(summary[column], truth[column], 3) for column in truth}
    print_table(rows, "Over that from true demand")


if __name__ == "__main__":
    experiments = {
        "year": year,
        "coarse": coarse,
        "policies": policies,
        "backbones": backbones,
        "imputer": imputer,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("experiment", choices=experiments)
    args = parser.parse_args()
    experiments[args.experiment](args.data)
