"""From a demand forecast to orders of goods that last one period."""

from typing import NamedTuple, Protocol

import numpy as np

from sktime_coherent._core.demand import bank
from sktime_coherent._core.demand.forecast import Ahead, DemandForecast, Engine, step_features
from sktime_coherent._core.demand.state import FilterState
from sktime_coherent._core.draws.summaries import order_statistics
from sktime_coherent._core.inventory.terms import whole_lots
from sktime_coherent._core.typing import Array

_UNLIKELY = 0.01
_SHORTEST_RUN, _LONGEST_RUN = 3, 28
_RISE = 1.1


class OrderRule(Protocol):
    """Turns a demand forecast into orders."""

    def __call__(self, demand: DemandForecast, levels: Array) -> Array:
        """(series, steps or 1) orders, for each series' service level."""


def myopic(demand: DemandForecast, levels: Array) -> Array:
    """An `OrderRule`: the quantile of each period's own demand."""
    return demand.quantiles(levels[:, None])[..., 0]


class PathRule(NamedTuple):
    """The paper's `OrderRule`: the quantile of one completed path of demand, `lookahead` periods on."""

    lookahead: int

    def __call__(self, demand: DemandForecast, levels: Array) -> Array:
        engine, filtered, lookahead, seeds = demand.engine, demand.filtered, self.lookahead, demand.seeds()
        forecast = engine.backbone_forecast(filtered, lookahead + filtered.rules.bank.sp)
        phases = demand.phases(lookahead)

        def work(rows: slice) -> Array:
            paths = np.sort(complete_paths(engine, filtered, rows, phases, seeds, forecast))
            rank = order_statistics(levels[rows], np.count_nonzero(~np.isnan(paths), axis=1))
            return paths[np.arange(len(paths)), rank]

        cells = (len(filtered.history) + lookahead) // 4
        return engine.fill(np.empty(len(levels)), work, cells, "Completing paths")[:, None]


def place_orders(rule: OrderRule, demand: DemandForecast, levels: Array, caps: Array) -> Array:
    """(series, steps) orders by a `rule`: high enough to keep learning, and whole units within the `caps`."""
    lot, orders = demand.units[:, None], rule(demand, levels) + np.zeros(len(demand.steps))
    if (given := demand.filtered.rules.unit) and (lot != given).any():  # the sales are no multiples of it
        lot = np.full(lot.shape, given)
        low, high = whole_lots(orders, lot, up=False), whole_lots(orders, lot, up=True)
        orders = np.where(demand.mean_cdf(low, high) < levels[:, None], high, low)
    floor = learning_floor(demand.filtered, levels, demand.phase[demand.steps - 1])
    floor = np.where(lot == demand.units[:, None], floor, whole_lots(floor, lot, up=True))
    most = np.minimum(whole_lots(caps[:, None], lot, up=False), caps[:, None])
    return np.where(demand.closed(), 0, np.minimum(np.maximum(orders, floor), most))


def complete_paths(
    engine: Engine, filtered: FilterState, rows: slice, phases: Array, seeds: Array, forecast: Array | None
) -> Array:
    """One draw of (series, history + lookahead) demand, given all that was seen. NaN is not on the path.

    The lookahead has these `phases`.
    The future is drawn first, each day given the draws before it, which in effect draws a demand law from
    the posterior. Each sold-out day is then drawn from that law's tail. In this order every draw is
    conditioned on the whole history, and not only on the days before it.
    """
    state, unit, rules, lookahead = (
        filtered.values[rows].copy(),
        filtered.units[rows],
        filtered.rules,
        len(phases),
    )
    past, n_series, offsets = filtered.open_days(rows), len(state), filtered.next_offsets(rows)
    age = state[:, bank.CLOCK].astype(int)
    generators = [
        np.random.default_rng([*seed, clock])
        for seed, clock in zip(seeds[rows].tolist(), age.tolist(), strict=True)
    ]
    chances = np.stack([rng.random(lookahead) for rng in generators])
    usual, future = (
        np.zeros((n_series, rules.cycle, past.covariates.shape[2])),
        np.empty((n_series, lookahead)),
    )
    for step, phase in enumerate(phases[:, None]):
        ahead = Ahead(np.ones(1), phase, usual[:, :1], offsets[:, phase])
        features, anchors = step_features(state, unit, rules.bank, ahead)
        law = engine.law(features, anchors, unit, None if forecast is None else forecast[rows, step], rules)
        future[:, step : step + 1] = drawn = law.quantile(chances[:, step : step + 1])
        seen = bank.Readings(
            drawn,
            drawn,
            np.zeros(drawn.shape),
            ahead.covariates,
            np.broadcast_to(phase, drawn.shape),
            ahead.offset,
        )
        bank.run(state, seen, unit, rules.bank)

    before = np.arange(-past.sales.shape[1], 0)
    demand = np.where(before >= -age[:, None], past.sales, np.nan).astype(float)
    series, day = np.nonzero(past.sold_out & ~np.isnan(demand))
    if len(series):
        cycle, later = rules.cycle, np.arange(rules.cycle)
        phase = (phases[-1] + 1 + later) % cycle
        features, anchors = step_features(
            state, unit, rules.bank, Ahead(later + 1, phase, usual, offsets[:, phase])
        )
        season = None if forecast is None else forecast[rows][:, lookahead + later % rules.bank.sp]
        law = engine.law(features, anchors, np.repeat(unit, cycle), season, rules)
        counts = np.bincount(series, minlength=n_series)
        chances = np.concatenate([rng.random(count) for rng, count in zip(generators, counts, strict=True)])
        least = rules.least_demand(past, unit)[series, day, None]
        same_weekday = law.take(series * cycle + (past.phase[series, day].astype(int) - phase[0]) % cycle)
        demand[series, day] = same_weekday.tail_quantile(chances[:, None], least)[:, 0]
    return np.concatenate([demand, future], axis=1)


def learning_floor(filtered: FilterState, levels: Array, phase: Array) -> Array:
    """(series, steps) least orders at steps of this `phase`, so that no series stays under-stocked.

    After a run of stock-outs that the service level makes unlikely, on consecutive days or on one weekday,
    the order exceeds what those days sold. An order of nothing shows nothing, so it is such a day too.
    """
    state, unit = filtered.values, filtered.units[:, None]
    needed = np.ceil(np.log(_UNLIKELY) / np.log1p(-levels)).clip(_SHORTEST_RUN, _LONGEST_RUN)[:, None]
    clock = state[:, bank.CLOCK, None].astype(int)
    needed = np.where(clock > 0, needed, 1)
    least = np.where(clock > 0, 0.1 * np.exp(state[:, bank.TYPICAL, None], dtype=float), 1.0)
    weekday = bank.SLOTS + (np.zeros_like(clock) + phase) % filtered.rules.bank.sp * bank.SLOT_SIZE
    floor = np.zeros(weekday.shape)
    for record in (np.zeros_like(weekday), weekday):
        run, sold = (np.take_along_axis(state, record + at, axis=1) for at in (bank.RUN, bank.RUN_SALES))
        higher = _RISE * sold.astype(float)
        whole = (np.floor(higher / np.where(unit > 0, unit, 1) + 1e-4) + 1) * unit
        floor = np.maximum(floor, (run >= needed) * np.where(unit > 0, whole, np.maximum(higher, least)))
    return floor
