"""Play an ordering policy against known demand, so that its own orders censor what it sees next."""

import warnings
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from sktime.forecasting.base import BaseForecaster

from sktime_coherent._core.inventory.shelf import Shelf
from sktime_coherent._core.inventory.terms import Stock
from sktime_coherent._core.parallel import progress
from sktime_coherent._core.parameters import check_count
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.keys import series_label
from sktime_coherent._frames.ledger import Ledger
from sktime_coherent._frames.long import long_index
from sktime_coherent._frames.panel import Panel, read_panel, read_rows
from sktime_coherent._frames.per_series import per_series
from sktime_coherent._frames.stock import key_index, read_stock
from sktime_coherent.evaluation.policies import Learner, OrderUpTo, Player, Policy, Seen, flag_reader
from sktime_coherent.newsvendor.imputer import CensoredDemandImputer
from sktime_coherent.newsvendor.options import read_columns
from sktime_coherent.newsvendor.planner import OrderPlanner
from sktime_coherent.newsvendor.terms import read_limits, read_terms

_USUAL = 8
"""The last periods of the warm-up, whose mean sales are the default opening stock."""


def simulate_orders(
    policy: OrderPlanner | BaseForecaster | Policy,
    demand: pd.DataFrame | pd.Series,
    X: pd.DataFrame | None = None,
    *,
    first_order: Any = None,
    warm_up: int = 7,
    terms: OrderPlanner | Mapping[str, Any] | None = None,
    on_hand: Any = None,
    on_order: Any = None,
    imputer: CensoredDemandImputer | None = None,
) -> pd.DataFrame:
    """Order period by period, showing the policy its sales and stock-outs but never the demand.

    Parameters
    ----------
    policy : OrderPlanner, sktime forecaster or callable
        A planner or forecaster is cloned, fitted after the warm-up and updated before each order. If it reads
        stock-outs, it gets that column in `X`. A callable, such as those in `newsvendor.baselines`, takes the
        (series, periods so far) arrays ``sales``, ``short`` (demand > stock) and ``stock``. What it returns,
        or a forecaster predicts, is the level to bring the stock on hand and on order up to.
    demand : pandas.DataFrame or pandas.Series
        One column, indexed by keys and then time. Absent rows and negative values are zeros. If `X` flags
        stock-outs, these are sales: their sold-out periods are completed first, with a warning.
    X : pandas.DataFrame, optional
        Those flags, and covariates for a planner or forecaster, which sees them in advance.
    first_order : float, pandas.Series or dict, optional
        The stock on offer in each period of the warm-up. By default the policy sees the warm-up as it was.
    warm_up : int, default 7
        Periods before the policy's first order.
    terms : OrderPlanner or dict of its parameters, optional
        The lead time, costs, shelf life, packs, limits and so on for a policy that is no planner. By default
        goods arrive at once and last one period, at the newsvendor's own costs or else 9 and 1.
    on_hand, on_order : optional
        The stock after the warm-up, as in `OrderPlanner.order`. By default a period's usual sales are on
        hand, if goods keep, and arrive in each period of the lead time.
    imputer : CensoredDemandImputer, optional
        Completes the sales. By default it reads the policy's columns of stock-outs, or else "stockout".

    Returns
    -------
    pandas.DataFrame
        For the periods after the warm-up: "demand"; "order", placed before the period; "sales", the demand
        met from stock; "stockout", demand >= the stock on offer; "stock", left after the period, or the
        backlog as a negative number; "waste", the part of that which expires; and "cost". With flags,
        "completed" marks the demand that is a draw. `summarise_orders` and `plotting.plot_stock` take it.

    Examples
    --------
    >>> import pandas as pd
    >>> from sktime_coherent.evaluation import simulate_orders
    >>> def one_more(sales, short, stock):
    ...     return sales[:, -1] + 1
    >>> simulate_orders(one_more, pd.Series([5, 5, 1, 5]), first_order=2, warm_up=1)["order"].tolist()
    [3.0, 4.0, 2.0]
    """
    if np.shape(demand)[1:] > (1,):
        raise ValueError(f"demand must have one column, but has {list(demand.columns)}.")
    panel, names = read_panel(demand, name="demand"), demand.index.names
    keys, n_periods = panel.keys, len(panel.calendar)
    check_count("warm_up", warm_up)
    if warm_up >= n_periods:
        raise ValueError(f"warm_up must be below the {n_periods} periods of demand, not {warm_up}.")
    parameters = _parameters(policy, terms)
    rules = read_terms(parameters, keys, np.zeros(len(keys)))
    wanted, flagged, X = _complete(demand, panel, X, imputer or _imputer(policy, X))
    if np.isnan(wanted).any():
        series, period = np.argwhere(np.isnan(wanted))[0]
        raise ValueError(f"demand is unknown at {series_label(keys, series, panel.calendar[period])}.")
    player = _player(policy, parameters, rules, panel, names, X)

    recorded, was_out = panel.values.astype(float).clip(min=0), False if flagged is None else flagged
    offered = np.where(was_out, recorded, wanted + 1)
    if first_order is not None:
        offered[:] = per_series("first_order", first_order, keys, allow_limits=True)[:, None]
    seen = Seen(np.minimum(wanted, offered), wanted > offered, offered)
    shelf = Shelf(rules, _opening(on_hand, on_order, seen.sales[:, :warm_up], panel, rules))
    played = {name: np.zeros_like(wanted) for name in ("order", "offer", "stock", "waste")}

    def play(period: int) -> None:
        due, orders = (period - warm_up) % rules["review_period"] == 0, played["order"][:, period]
        if due.any():
            orders[:] = player(Seen(*(part[:, :period] for part in seen)), shelf, due)
        if np.isnan(orders).any():
            where = series_label(keys, int(np.isnan(orders).argmax()), panel.calendar[period])
            raise ValueError(f"The policy ordered NaN for {where}.")
        now = wanted[:, period]
        offer, played["stock"][:, period], played["waste"][:, period] = shelf.play(orders, now)
        played["offer"][:, period] = offer
        shown = np.where(rules["backorders"], np.maximum(offer, now + 1), offer)  # a backorder is seen too
        seen.sales[:, period], seen.short[:, period], seen.stock[:, period] = (
            np.minimum(now, shown),
            now > shown,
            shown,
        )

    progress(map(play, range(warm_up, n_periods)), n_periods - warm_up, "Ordering")
    order, offer, stock, waste = played.values()
    holding, shortage, disposal = (
        rules[f"{name}_cost"][:, None] for name in ("holding", "shortage", "waste")
    )
    columns = {
        "demand": wanted,
        "order": order,
        "sales": np.minimum(wanted, offer.clip(min=0)),
        "stockout": wanted >= offer,
        "stock": stock,
        "waste": waste,
        "cost": holding * stock.clip(min=0) + shortage * (wanted - offer).clip(min=0) + disposal * waste,
        **({} if flagged is None else {"completed": flagged}),
    }
    index = long_index(keys, panel.calendar[warm_up:], names)
    return pd.DataFrame({name: values[:, warm_up:].ravel() for name, values in columns.items()}, index)


def summarise_orders(played: pd.DataFrame | Mapping[Hashable, pd.DataFrame], by: Any = None) -> pd.DataFrame:
    """The cost, service, stock and waste of simulated orders.

    Parameters
    ----------
    played : pandas.DataFrame, or dict of them by the policies' names
        From `simulate_orders`.
    by : str or list of str, optional
        Index levels to keep apart.

    Returns
    -------
    pandas.DataFrame
        A row for each policy and group: the total "cost"; "fill_rate", the share of demand met from stock;
        "service_level", the share of periods that met all of it; "stock", the group's mean after a period;
        "waste", in units; and the number of "orders". If demand was completed, "completed" is the share of
        periods whose demand is a draw.

    Examples
    --------
    >>> import pandas as pd
    >>> from sktime_coherent.evaluation import simulate_orders, summarise_orders
    >>> played = simulate_orders(lambda *seen: 4, pd.Series([5, 5, 1, 4]), warm_up=1)
    >>> summarise_orders(played)[["cost", "fill_rate", "waste"]].to_dict("records")
    [{'cost': 12.0, 'fill_rate': 0.9, 'waste': 3.0}]
    """
    if isinstance(played, Mapping):
        table = pd.concat({name: summarise_orders(one, by) for name, one in played.items()}, names=["policy"])
        return table.droplevel(-1) if by is None else table
    if missing := {"demand", "order", "sales", "stock", "waste", "cost"} - set(pd.DataFrame(played)):
        raise ValueError(f"played must be a result of simulate_orders, but has no column {min(missing)!r}.")
    rows = played.assign(
        met=played["sales"] >= played["demand"],
        stock=played["stock"].clip(lower=0),
        order=played["order"] > 0,
        time=pd.factorize(played.index.get_level_values(-1))[0],
    )
    groups = rows.groupby(np.full(len(rows), "all") if by is None else by)
    sums, counts = groups.sum(), groups.size()
    return pd.DataFrame(
        {
            "cost": sums["cost"],
            "fill_rate": (sums["sales"] / sums["demand"]).fillna(1),
            "service_level": sums["met"] / counts,
            "stock": sums["stock"] / groups["time"].nunique(),
            "waste": sums["waste"],
            "orders": sums["order"],
            **({"completed": sums["completed"] / counts} if "completed" in sums else {}),
        }
    )


def _parameters(policy: Any, terms: Any) -> dict[str, Any]:
    """The parameters of a planner that hold the rules of the game."""
    if isinstance(policy, OrderPlanner):
        if terms is not None and terms is not policy:
            raise ValueError("A planner plays by its own parameters, so leave out terms.")
        terms = policy
    elif terms is None:
        underage, overage = getattr(policy, "underage_cost", 9), getattr(policy, "overage_cost", 1)
        terms = {"shelf_life": 1, "shortage_cost": underage, "holding_cost": overage}
    if isinstance(terms, Mapping):
        terms = OrderPlanner().set_params(**terms)
    if not isinstance(terms, OrderPlanner):
        raise ValueError(f"terms must be an OrderPlanner or a dict of its parameters, not {terms!r}.")
    return dict(terms.get_params(deep=False))


def _player(
    policy: Any,
    parameters: dict[str, Any],
    rules: Array,
    panel: Panel,
    names: list[Any],
    X: pd.DataFrame | None,
) -> Player:
    if isinstance(policy, OrderPlanner):
        return Learner(policy, panel, names, X).order
    if isinstance(policy, BaseForecaster):
        if (rules["lead_time"] + rules["review_period"] > 1).any():
            raise ValueError(
                "A forecaster orders for the next period alone. Pass OrderPlanner(forecaster, ...)."
            )
        policy = Learner(policy, panel, names, X).level
    return OrderUpTo(policy, *read_limits(parameters, panel.keys))


def _imputer(policy: Any, X: pd.DataFrame | None) -> CensoredDemandImputer | None:
    """One for the stock-outs that `X` holds, if it holds any."""
    reader, columns = flag_reader(policy), () if X is None else pd.DataFrame(X).columns
    named = {name: getattr(reader, name, None) for name in ("stockout", "stock", "hours_out")}
    named["stockout"] = named["stockout"] if named["stockout"] in columns else "stockout"
    found = {name: column for name, column in named.items() if column is not None and column in columns}
    meaning = {name: getattr(reader, name) for name in ("strict", "opening_hours") if hasattr(reader, name)}
    return CensoredDemandImputer(**{"stockout": None, **found, **meaning}) if found else None


def _complete(
    sales: pd.DataFrame | pd.Series, panel: Panel, X: Any, imputer: CensoredDemandImputer | None
) -> tuple[Array, Array | None, pd.DataFrame | None]:
    """(series, periods) demand; where it was completed; and the columns of `X` that are known in advance."""
    X = None if X is None else pd.DataFrame(X)
    if imputer is None or X is None:
        return panel.values.astype(float).clip(min=0), None, X
    demand = (
        read_panel(imputer.clone().fit_transform(sales, X), name="demand").values.astype(float).clip(min=0)
    )
    roles = read_columns(imputer.get_params() | {"covariates": None})
    flagged = Ledger.open(read_rows(sales.index), pd.DataFrame(sales), X, roles)[1].sold_out
    afterwards = [name for name in imputer.data_tags().known_afterwards if name in X]
    if flagged.any():
        warnings.warn(
            f"By {afterwards} of X, {flagged.mean():.1%} of the periods sold out, so demand is taken for "
            f"sales and completed: from {np.nansum(panel.values.clip(min=0)):,.0f} to "
            f"{np.nansum(demand):,.0f} units. The backtest is as good as that estimate. If it is true "
            "demand, drop those columns.",
            stacklevel=3,
        )
    known = X.drop(columns=afterwards)
    return demand, flagged, known if known.shape[1] else None


def _opening(on_hand: Any, on_order: Any, sales: Array, panel: Panel, rules: Array) -> Stock:
    """The stock after a warm-up with these `sales`."""
    index, usual = key_index(panel.keys), sales[:, -_USUAL:].mean(axis=1)
    usual = np.where((sales == np.rint(sales)).all(axis=1), np.rint(usual), usual)
    if on_hand is None and on_order is None:
        steps = np.arange(1, rules["lead_time"].max() + 1)
        on_order = pd.DataFrame(usual[:, None] * (steps <= rules["lead_time"][:, None]), index, steps)
    if on_hand is None:
        on_hand = pd.Series(usual * (rules["shelf_life"] > 1), index)
    return read_stock(on_hand, on_order, panel.keys, panel.calendar[: sales.shape[1]][-1:], rules)
