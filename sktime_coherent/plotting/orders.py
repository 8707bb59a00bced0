"""Stock-outs, the demand behind them, and what ordering policies cost."""

from collections.abc import Hashable, Mapping
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from sktime_coherent._core.parameters import check_choice, check_count
from sktime_coherent._frames.panel import read_panel
from sktime_coherent.evaluation.closed_loop import summarise_orders
from sktime_coherent.plotting._select import find_node, node_rows, node_series, node_title
from sktime_coherent.plotting._style import (
    FAINT,
    INK,
    add_legend,
    add_title,
    drawable,
    label_times,
    new_axes,
    plain,
)


def plot_stockouts(
    sales: pd.DataFrame | pd.Series,
    stockout: pd.DataFrame | pd.Series,
    *,
    demand: pd.DataFrame | pd.Series | None = None,
    orders: pd.DataFrame | pd.Series | None = None,
    node: Any = None,
    history: int = 56,
    ax: Axes | None = None,
) -> Axes:
    """Draw one series' sales as bars, with its stock-outs, its completed demand and its orders.

    Parameters
    ----------
    sales : pandas.DataFrame or pandas.Series
        One column, indexed by any keys and then time, as are the next three.
    stockout : pandas.DataFrame or pandas.Series
        True or 1 where it sold out, such as ``X["stockout"]``.
    demand : pandas.DataFrame or pandas.Series, optional
        Such as the result of `CensoredDemandImputer`. What exceeds the sales is stacked on them.
    orders : pandas.DataFrame or pandas.Series, optional
        Past or future orders.
    node : key, tuple or dict, optional
        The series of a panel.
    history : int, default=56
        How many of the last periods of sales to show.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_count("history", history)
    keys = find_node(sales.index, node, "sales")
    flags = node_series(stockout, keys, "stockout")
    sold = node_series(sales, keys, "sales")
    calendar = read_panel(sold.reindex(sold.index.union(flags.index[flags > 0])), name="sales").calendar
    sold = sold.reindex(calendar[-history:], fill_value=0)
    sold_out, times = (flags.reindex(sold.index) > 0).to_numpy(), drawable(sold.index)
    width = _bar_width(times)

    ax = ax or new_axes()[0]
    ax.bar(times[~sold_out], sold[~sold_out], width, color=FAINT, label="sales")
    if sold_out.any():
        ax.bar(times[sold_out], sold[sold_out], width, color="C3", label="sales, sold out")
    if (empty := sold_out & (sold == 0).to_numpy()).any():
        ax.plot(times[empty], sold[empty].to_numpy(), "^", color="C3", clip_on=False)
    if demand is not None:
        lost = node_series(demand, keys, "demand").reindex(sold.index) - sold
        if (short := (lost > 0).to_numpy()).any():
            ax.bar(times[short], lost[short], width, sold[short], color="C3", alpha=0.3, label="lost demand")
    if orders is not None:
        ordered = node_series(orders, keys, "orders").loc[sold.index[0] :]
        style: dict[str, Any] = {"marker": "o", "markersize": 3, "linewidth": 1, "drawstyle": "steps-mid"}
        ax.plot(drawable(ordered.index), ordered.to_numpy(), color=INK, label="order", **style)
    label_times(ax, times)
    ax.use_sticky_edges = False
    ax.set_ylim(bottom=min(0, sold.min()))
    add_title(ax, node_title(keys))
    ax.set_ylabel("units")
    add_legend(ax)
    return ax


def plot_stock(played: pd.DataFrame, *, node: Any = None, history: int = 56, ax: Axes | None = None) -> Axes:
    """Draw how a simulation went: the stock, the orders, and the demand that was met, missed and wasted.

    Parameters
    ----------
    played : pandas.DataFrame
        The result of `simulate_orders`.
    node : key, tuple or dict, optional
        One series of a panel. By default all are summed.
    history : int, default=56
        How many of the last periods to show.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_count("history", history)
    report = summarise_orders(played).iloc[0]
    columns, title = (
        played[["demand", "order", "sales", "stock", "waste"]],
        "All series" * (played.index.nlevels > 1),
    )
    if node is None:
        table = columns.groupby(level=-1).sum()
    else:
        keys = find_node(played.index, node, "played")
        table, title = node_rows(columns, keys, "played"), node_title(keys)
        report = summarise_orders(node_rows(played, keys, "played")).iloc[0]
    table = table[-history:]
    times, short, placed = (
        drawable(table.index),
        table["demand"] - table["sales"],
        table["order"].to_numpy() > 0,
    )

    ax, width = ax or new_axes()[0], _bar_width(times)
    ax.bar(times, table["sales"], width, color=FAINT, label="sales")
    if short.any():
        ax.bar(times, short, width, table["sales"], color="C3", label="short")
    if table["waste"].any():
        ax.bar(times, -table["waste"], width, color="C1", label="waste")
    ax.plot(times, table["stock"].to_numpy(), color="C0", drawstyle="steps-mid", label="stock left")
    ax.plot(times[placed], table["order"].to_numpy()[placed], "o", color=INK, markersize=3, label="order")
    label_times(ax, times)
    add_title(
        ax, f"{title}{': ' * bool(title)}cost {report['cost']:,.0f}, fill rate {report['fill_rate']:.1%}"
    )
    ax.set_ylabel("units")
    add_legend(ax)
    return ax


def plot_regret(costs: Mapping[Hashable, pd.Series], *, reference: Hashable, ax: Axes | None = None) -> Axes:
    """Draw how much more each policy has cost than a reference, summed over time.

    Parameters
    ----------
    costs : dict of pandas.Series, or pandas.DataFrame
        For each policy's name, the column "cost" of `simulate_orders`, or the result of
        `NewsvendorCost.by_row`. Rows are matched by label, and the series of a panel are averaged.
    reference : str
        The name of the policy to compare with, such as one that knows the law of demand.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_choice("reference", reference, list(costs))
    ax = ax or new_axes()[0]
    for name, cost in costs.items():
        if name == reference:
            continue
        if len(unmatched := cost.index.symmetric_difference(costs[reference].index, sort=False)):
            raise ValueError(f"Only one of {name!r} and {reference!r} has a cost for {unmatched[0]}.")
        regret = (cost - costs[reference].reindex(cost.index)).groupby(level=-1).mean().fillna(0).cumsum()
        ax.plot(drawable(regret.index), regret.to_numpy(), label=plain(name))
    ax.axhline(0, color=FAINT, linestyle="--", linewidth=1, label=plain(reference))
    label_times(ax, costs[reference].index.unique(-1))
    ax.set_ylabel("cumulative regret per series")
    add_legend(ax)
    return ax


def _bar_width(times: pd.Index) -> Any:
    return 0.8 * (times[1:] - times[:-1]).min() if len(times) > 1 else 0.8
