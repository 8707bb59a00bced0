"""Completed demand: sales, with each sold-out day drawn from the tail of its law above what it sold."""

import numpy as np
from scipy import special

from sktime_coherent._core.demand import bank, chronos
from sktime_coherent._core.demand.covariates import covariate_scales, while_open
from sktime_coherent._core.demand.days import Days
from sktime_coherent._core.demand.forecast import Engine
from sktime_coherent._core.demand.state import SalesRules
from sktime_coherent._core.series import units
from sktime_coherent._core.series.availability import first_sale, on_sale
from sktime_coherent._core.typing import Array

TRIM = 0.05
"""A day's far tail is mostly the model's doubt about the level, which a forecaster would take for noise."""
_OPENING = 56
"""The first periods of a series have no past to go by, so the filters read about this many beforehand."""
_MEAN_LEVELS = (np.arange(32)[None] + 0.5) / 32
_TIMED_EDGES = 1 - np.linspace(1, 0, 49) ** 2
"""Of the levels that stand for a timed stock-out's tail. They crowd far out, where the time can point."""
_TIMED_LEVELS, _TIMED_WIDTHS = (_TIMED_EDGES[None, 1:] + _TIMED_EDGES[:-1]) / 2, np.log(np.diff(_TIMED_EDGES))
_FINE = 0.02
"""Of a day's demand: a customer's share, where sales have no unit."""
_COST_OF_A_PERIOD = 8
"""In values, for the size of a task: the head is faster on features that stay in the cache."""


def complete(
    engine: Engine, days: Days, rules: SalesRules, seeds: Array | None, first: int = 0, trim: float = TRIM
) -> Array:
    """(series, periods) demand, completed from period `first` on. Without `seeds`, the tails' means.

    The top share `trim` of each tail is left out.
    """

    def work(rows: slice) -> Array:
        demand = days.sales[rows].astype(float)
        wanted = days.sold_out[rows] & ~np.isnan(demand)
        wanted[:, :first] = False
        some = wanted.any(axis=1)
        if some.any():
            part = days.take(rows).take(some)
            own = None if seeds is None else seeds[rows][some]
            demand[some] = _complete(engine, part, wanted[some], rules, own, 1 - trim)
        return demand

    cells = days.sales.shape[1] * _COST_OF_A_PERIOD
    return engine.fill(np.empty(days.sales.shape), work, cells, "Completing demand")


def _complete(
    engine: Engine, days: Days, wanted: Array, rules: SalesRules, seeds: Array | None, top: float
) -> Array:
    tallies, scales = units.tally(days.sales, days.sold_out), covariate_scales(days)
    unit, sp, length = rules.units(tallies), rules.cycle, days.sales.shape[1]
    demand, days = days.sales.astype(float), while_open(days, scales)
    least = rules.least_demand(days, unit)
    start = first_sale(least)
    series, day = np.nonzero(wanted & on_sale(least) & ~np.isnan(least))
    if len(series) == 0:
        return demand

    # Each series is moved left to its first sale, after a copy of its opening that ends with a whole cycle.
    opening = max(-(-_OPENING // sp), 2 * (rules.n_days > 1)) * sp
    copied = np.minimum(-(-(length - start) // sp) * sp, opening)[:, None]
    into_copy = np.arange(opening) - (opening - copied)
    offsets = np.concatenate(
        [np.where(into_copy < 0, length, into_copy), np.tile(np.arange(length), (len(start), 1))], 1
    )
    source = start[:, None] + offsets
    cells = np.arange(len(start))[:, None], np.minimum(source, length - 1)
    padded = days.take(*cells)
    # What only pads is unknown, and goes on through the cycle.
    phase = np.where(
        source < length, padded.phase, (padded.phase[:, opening, None] + np.arange(-opening, length)) % sp
    )
    padded = padded._replace(sales=np.where(source < length, padded.sales, np.nan), phase=phase)
    readings, age = rules.read(padded, unit, scales), day - start[series]
    at, share = (series, opening + age), rules.in_stock(days)[series, day]
    shorter = (rules.timed(days, unit).effect.sum(axis=2) - days.effect.sum(axis=2))[series, day]
    whole_day = readings.offset[at] - shorter
    queries = bank.Queries(*at, np.ones_like(day), readings.covariates[at], readings.phase[at], whole_day)
    state = bank.new_state(len(start), rules.bank, scales.shape[2])
    features, anchors = bank.run(state, readings, unit, rules.bank, queries)

    forecast = None
    if engine.backbone == "chronos":  # one call serves a stretch of days, counted from the first sale
        origin = opening + age - age % chronos.PATCH
        forecast = chronos.at_origins(
            rules.least_demand(padded, unit), series, origin, age % chronos.PATCH + 1, engine.device
        )
    law, floor = engine.law(features, anchors, unit[series], forecast, rules), least[series, day, None]
    chances = None
    if seeds is None:
        demand[series, day] = law.tail_quantile(top * _MEAN_LEVELS, floor).mean(axis=1).clip(min=floor[:, 0])
    else:
        chances = np.stack([np.random.default_rng(seed).random(length) for seed in seeds.tolist()])[
            series, age, None
        ]
        demand[series, day] = law.tail_quantile(top * chances, floor)[:, 0]
    if len(timed := np.flatnonzero(~np.isnan(share))):
        at, values = (series[timed], day[timed]), law.take(timed).tail_quantile(_TIMED_LEVELS, floor[timed])
        sold, in_stock, piece = (part[:, None] for part in (days.sales[at], share[timed], unit[at[0]]))
        weights = _timed_weights(values, sold, in_stock, piece, rules.settings.traffic)
        if chances is None:
            demand[at] = (weights * values).sum(axis=1).clip(min=floor[timed, 0])
        else:
            demand[at] = values[
                np.arange(len(timed)), (weights.cumsum(axis=1)[:, :-1] < chances[timed]).sum(axis=1)
            ]
    return demand


def _timed_weights(demand: Array, sales: Array, share: Array, unit: Array, traffic: float) -> Array:
    """The chances of (days, k) values of `demand` from the tail, given the `sales` in a `share` of the time.

    If customers come evenly, those of the rest of the period are negative binomial in number. Since they do
    not, that law is widened about its mode by a relative error of `traffic`.
    """
    piece = np.where(unit > 0, unit, _FINE * demand.mean(axis=1, keepdims=True) + 1e-300)
    lost, sold = (demand - sales) / piece, sales / piece
    blur = 1 + sold * traffic**2
    log_chance = special.gammaln(lost + sold / blur + 1) - special.gammaln(lost + 1)
    log_chance -= lost * np.log1p(share / (1 - share) / blur)
    return np.asarray(special.softmax(log_chance + _TIMED_WIDTHS, axis=1))
