"""From censored sales to orders of goods that keep and take a week to arrive, and a backtest of them."""

from sktime_coherent import OrderPlanner
from sktime_coherent.datasets import make_stockouts
from sktime_coherent.evaluation import simulate_orders, summarise_orders
from sktime_coherent.newsvendor.baselines import BaseStock

LEAD_TIME = 7

sales, X, X_future, demand = make_stockouts(n_stores=2, n_items=4, n_days=150, horizon=14)
planner = OrderPlanner(lead_time=LEAD_TIME, holding_cost=0.05, shortage_cost=1, pack_size=6, n_samples=300)

usual = sales["sales"].groupby(["store", "item"]).mean().round()
on_order = usual.to_frame(4) * 5  # five days' sales arrive on the fourth day
plan = planner.fit(sales, X=X).plan(on_hand=3 * usual, on_order=on_order, X=X_future)
print(f"What to order today, for the shelf in {LEAD_TIME + 1} days:\n")
print(plan[["order", "demand", "fill_rate", "stock", "short_before"]].round(2).to_string())

policies = {"planner": planner, "base stock": BaseStock(service_level=0.95, periods=LEAD_TIME + 1)}
played = {
    name: simulate_orders(policy, demand, warm_up=120, terms=planner) for name, policy in policies.items()
}
backtest = summarise_orders(played)
print("\nThe last weeks, played in closed loop:\n")
print(backtest.round(2).to_string())
