"""OrderPlanner, for goods that keep.

python benchmarks/orders_stock.py DATA zipkin    Zipkin's 32 lost-sales cases, with known demand
python benchmarks/orders_stock.py DATA vn2       the VN2 challenge's game, played on its history
python benchmarks/orders_stock.py DATA daily     the bakery and M5 items, with a lead time of three days
python benchmarks/orders_stock.py DATA m5        time and memory for all of M5

DATA holds ``field/zipkin_costs.csv``, ``field/vn2_history.parquet``, ``demand/bakery.parquet`` and ``m5``.
"""

import argparse
import resource
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from orders_common import long_frame, print_table, read_demand, read_vn2
from scipy import stats
from timing import timed

from sktime_coherent import E2ETDForecaster, ICGPSNewsvendor, OrderPlanner
from sktime_coherent._core.inventory.planner import OrderMap
from sktime_coherent._core.inventory.settings import PlannerSettings
from sktime_coherent._core.inventory.terms import Stock
from sktime_coherent.evaluation import simulate_orders
from sktime_coherent.newsvendor import baselines
from sktime_coherent.newsvendor.terms import read_terms

KEYS = ["state_id", "store_id", "cat_id", "dept_id", "item_id"]
LAWS = {"poisson": stats.poisson(5), "geometric": stats.geom(1 / 6, loc=-1)}
FORECASTERS = {
    "Default": None,
    "`E2ETDForecaster`": E2ETDForecaster(),
    "`ICGPSNewsvendor`": ICGPSNewsvendor(),
}


def evenly(law, shape, rng):
    """Each row holds the law's quantiles at evenly spaced levels, shuffled."""
    return rng.permuted(np.broadcast_to(law.ppf((np.arange(shape[1]) + 0.5) / shape[1]), shape), axis=1)


def long_run_cost(law, penalty, lead_time, n_runs=4000, n_periods=100, warm_up=25):
    """Of the planner's rule on 1,000 draws of the true law. Each state's order is computed once."""
    rng, orders = np.random.default_rng(0), {}
    parameters = OrderPlanner(lead_time=lead_time, shortage_cost=penalty).get_params(deep=False)
    terms = read_terms(parameters, pd.DataFrame(index=[0]), np.ones(1))
    draws, steps = evenly(law, (12, 1000), rng).astype(np.float32)[None], np.arange(1, lead_time + 1)

    def order(state):
        if state not in orders:
            row = np.array([state])
            stock = Stock.of(np.zeros((1, 1)), np.inf, row, steps, terms["shelf_life"])
            orders[state] = OrderMap.of(terms, stock, np.inf, PlannerSettings())(np.arange(1), draws).item()
        return orders[state]

    states, costs = np.full((n_runs, lead_time), 5.0), []
    for demand in evenly(law, (warm_up + n_periods, n_runs), rng):
        left = states[:, 0] - demand
        costs.append(np.maximum(left, -penalty * left).mean())
        states = np.column_stack([states[:, 1:], [order(tuple(state)) for state in states.tolist()]])
        states[:, 0] += left.clip(min=0)
    return np.mean(costs[warm_up:])


def zipkin(data):
    table = pd.read_csv(data / "field" / "zipkin_costs.csv")
    costs = table.pivot(index=["demand", "penalty", "lead_time"], columns="policy", values="cost")
    costs["Planner"] = [long_run_cost(LAWS[law], penalty, lead) for law, penalty, lead in costs.index]
    excess = 100 * (costs.drop(columns="Optimal").div(costs["Optimal"], axis=0) - 1)
    rows = {
        f"{law}, penalty {penalty}": {f"Lead time {key[2]}": f"{value:.1f}" for key, value in part.items()}
        for (law, penalty), part in excess["Planner"].groupby(["demand", "penalty"])
    }
    print_table(rows, "Cost above the optimum, %")
    order = excess.mean().sort_values().index
    print_table(
        {n: {"Mean": f"{excess[n].mean():.2f}", "Worst": f"{excess[n].max():.1f}"} for n in order}, "%"
    )


def compare(games, terms, periods):
    """Each policy's cost over the best classical rule's. A game is demand, flags and a warm-up."""
    level = terms["shortage_cost"] / (terms["shortage_cost"] + terms["holding_cost"])
    classical = [baselines.PeriodsOfCover(periods * cover) for cover in (0.85, 1, 1.15, 1.33, 1.5)]
    classical += [baselines.BaseStock(p, periods, window) for p in (0.6, 0.7, level) for window in (13, 52)]
    planners = {name: OrderPlanner(forecaster, **terms) for name, forecaster in FORECASTERS.items()}

    def cost(policy):
        own = policy if isinstance(policy, OrderPlanner) else terms
        played = (simulate_orders(policy, y, X, warm_up=warm_up, terms=own) for y, X, warm_up in games)
        return stats.gmean([one["cost"].unstack().iloc[:, periods - 1 :].sum().sum() for one in played])

    reference = {rule: cost(rule) for rule in classical}
    best = min(reference, key=reference.get)
    print("The best classical rule, in hindsight:", best)
    return {name: f"{cost(planner) / reference[best]:.3f}" for name, planner in planners.items()}


def vn2(data):
    """Six games of eight weeks, on the products that stayed in stock. Earlier weeks have their flags."""
    warnings.filterwarnings("ignore", ".*taken for sales and completed")  # only before the games
    sales, in_stock = read_vn2(data)
    games = []
    for start in range(109, 150, 8):
        kept, weeks = in_stock.iloc[:, start - 2 : start + 8].all(axis=1), sales.columns[: start + 8]
        y, known = (part.loc[kept, weeks].stack() for part in (sales, in_stock))
        games.append((y.to_frame("sales"), (~known).to_frame("stockout"), start))
    terms = {"lead_time": 2, "holding_cost": 0.2, "shortage_cost": 1}
    print_table({"VN2": compare(games, terms, 3)}, "Cost over the best classical rule's")


def daily(data):
    """The last eight weeks of 400 days."""
    rows, terms = {}, {"lead_time": 3, "holding_cost": 0.05, "shortage_cost": 1}
    for name in ("bakery", "m5"):
        wide = read_demand(data, name).iloc[:, -400:]
        rows[name] = compare([(long_frame(wide.to_numpy(), times=wide.columns), None, 344)], terms, 4)
    print_table(rows, "Cost over the best classical rule's")


def m5(data):
    """A floor is the time that numpy takes for 28 days of 1,000 uniform numbers for each series."""
    wide = pd.read_parquet(data / "m5" / "sales.parquet").set_index(KEYS).filter(regex=r"^d_\d+$")
    dates = pd.date_range(end="2016-05-22", periods=wide.shape[1], name="date")
    series = wide.index
    codes = [
        *(np.repeat(code, len(dates)) for code in series.codes),
        np.tile(np.arange(len(dates), dtype="i2"), len(wide)),
    ]
    index = pd.MultiIndex([*series.levels, dates], codes, names=[*KEYS, "date"])
    y = pd.DataFrame({"sales": wide.to_numpy("float32").ravel()}, index)
    usual = wide.iloc[:, -28:].mean(axis=1).round()
    on_order = pd.DataFrame(dict.fromkeys(range(1, 8), usual))
    del wide
    planner = OrderPlanner(lead_time=7, holding_cost=0.02, shortage_cost=1)
    planner.fit(y[: 3049 * len(dates)]).order(0)  # compiles on the first run after installing
    run = timed(lambda: planner.fit(y).order(2 * usual, on_order))
    rng, block = np.random.default_rng(0), np.empty(280_000, "float32")
    floor = timed(lambda: [rng.random(out=block, dtype="float32") for _ in range(3049)])
    row = {
        "Wall, s": f"{run.wall:.1f}",
        "CPU, s": f"{run.cpu:.1f}",
        "Floors, wall": f"{run.wall / floor.wall:.1f}",
        "Floors, CPU": f"{run.cpu / floor.cpu:.1f}",
        "Peak, GB": f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f}",
    }
    print_table({f"{len(run.result):,} series": row}, "`fit` and `order`")


if __name__ == "__main__":
    experiments = {"zipkin": zipkin, "vn2": vn2, "daily": daily, "m5": m5}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("experiment", choices=experiments)
    args = parser.parse_args()
    experiments[args.experiment](args.data)
