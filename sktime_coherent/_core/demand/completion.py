"""Completed demand: sales, with each sold-out day drawn from the tail of its law above what it sold."""

import numpy as np

from sktime_coherent._core.demand import bank, chronos
from sktime_coherent._core.demand.bank import Days
from sktime_coherent._core.demand.covariates import covariate_scales, standardise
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
            part = Days(*(field[rows][some] for field in days))
            own = None if seeds is None else seeds[rows][some]
            demand[some] = _complete(engine, part, wanted[some], rules, own, 1 - trim)
        return demand

    cells = days.sales.shape[1] * (len(_MEAN_LEVELS[0]) // 4 if seeds is None else 2)
    return engine.fill(np.empty(days.sales.shape), work, cells, "Completing demand")


def _complete(
    engine: Engine, days: Days, wanted: Array, rules: SalesRules, seeds: Array | None, top: float
) -> Array:
    tallies, scales = units.tally(days.sales, days.sold_out), covariate_scales(days)
    unit, sp, length = rules.units(tallies), rules.bank.sp, days.sales.shape[1]
    least = rules.least_demand(days, unit)
    start = first_sale(least)
    series, day = np.nonzero(wanted & on_sale(least))
    demand = days.sales.astype(float)
    if len(series) == 0:
        return demand

    # Each series is moved left to its first sale, after a copy of its opening that ends with a whole season.
    opening = -(-_OPENING // sp) * sp
    copied = np.minimum(-(-(length - start) // sp) * sp, opening)[:, None]
    into_copy = np.arange(opening) - (opening - copied)
    offsets = np.concatenate(
        [np.where(into_copy < 0, length, into_copy), np.tile(np.arange(length), (len(start), 1))], 1
    )
    source = start[:, None] + offsets
    cells = np.arange(len(start))[:, None], np.minimum(source, length - 1)
    covariates = standardise(days.covariates, scales)
    padded = Days(np.where(source < length, least[cells], np.nan), days.sold_out[cells], covariates[cells])
    age = day - start[series]
    queries = bank.Queries(series, opening + age, np.ones_like(day), covariates[series, day])
    state = bank.new_state(len(start), rules.bank, covariates.shape[2])
    features, anchors = bank.run(state, padded, unit, rules.bank, False, queries)

    forecast = None
    if engine.backbone == "chronos":  # one call serves a stretch of days, counted from the first sale
        origin = opening + age - age % chronos.PATCH
        forecast = chronos.at_origins(padded.sales, series, origin, age % chronos.PATCH + 1, engine.device)
    law, floor = engine.law(features, anchors, unit[series], forecast), least[series, day, None]
    if seeds is None:
        demand[series, day] = law.tail_quantile(top * _MEAN_LEVELS, floor).mean(axis=1).clip(min=floor[:, 0])
    else:
        chances = np.stack([np.random.default_rng(seed).random(length) for seed in seeds.tolist()])
        demand[series, day] = law.tail_quantile(top * chances[series, age, None], floor)[:, 0]
    return demand
