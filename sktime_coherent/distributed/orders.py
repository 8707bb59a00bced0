"""Orders on Dask. The workers hold the sales and the draws, and this process a row for each series."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask
import numpy as np
import pandas as pd

from sktime_coherent._core.draws.summaries import MEAN
from sktime_coherent._core.inventory.planner import OrderMap
from sktime_coherent._core.series import units
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.keys import bottom_mask, match_keys, plain_keys
from sktime_coherent._frames.panel import read_rows
from sktime_coherent._sktime.forecaster import SampleForecaster, fit_part
from sktime_coherent._sktime.paths import bottom_keys, map_paths
from sktime_coherent.distributed.imputer import final_source, final_step
from sktime_coherent.distributed.panels import by_series
from sktime_coherent.distributed.source import Source, as_given, as_lazy, columns_of, open_source
from sktime_coherent.distributed.table import find_series
from sktime_coherent.distributed.topdown import fit_plan
from sktime_coherent.newsvendor.items import ItemDemand, stands_alone, summarise_items
from sktime_coherent.newsvendor.placing import Call, Supply, horizon, last_time
from sktime_coherent.newsvendor.planner import OrderPlanner
from sktime_coherent.newsvendor.terms import read_terms
from sktime_coherent.topdown.base import TopDownForecaster


def plan_orders(
    planner: OrderPlanner,
    table: Any,
    on_hand: Any,
    on_order: Any = None,
    *,
    time: str,
    target: str,
    X: Any = None,
    keys: str | Sequence[str] | None = None,
    due: Any = True,
) -> pd.DataFrame:
    """Fit `planner` to a long table of sales on Dask, and order.

    The result equals that of ``fit`` and ``plan``, also under a shared budget or capacity.

    Parameters
    ----------
    planner : OrderPlanner
        It is not changed.
    table, time, target, X, keys
        As in `forecast_quantiles`. The table may hold the stock-out flags.
    on_hand, on_order, due
        As in `OrderPlanner.order`: pandas objects by the keys, since they hold a row for each series.

    Returns
    -------
    pandas.DataFrame
        As from `OrderPlanner.plan`.
    """
    if not isinstance(planner, OrderPlanner):
        raise ValueError(f"planner must be an OrderPlanner, not {type(planner).__name__}.")
    with as_given():
        table = as_lazy(table)
        model = planner.demand_model([*table.columns, *columns_of(X)])
        forecaster = final_step(model)
        source = open_source(model, table, time, target, X, keys)
        series, parameters = plain_keys(source.found.keys), planner.get_params(deep=False)
        if not bottom_mask(series).all():
            raise ValueError("On Dask this forecaster takes no rows with '__total'. Leave them out.")
        sales = source._replace(table=source.table.drop(columns=source.own), X=None)
        terms = read_terms(parameters, series, _gather(model, sales, _units, 1)[:, 0])
        supply = Supply(parameters, series, terms, source.calendar[-1:], _known_until(model, source))
        run = _runner(forecaster, final_source(model, source), horizon(terms))
        return supply.table(Call(on_hand, on_order, due=due), run, True)


def _known_until(model: SampleForecaster, source: Source) -> pd.Index | None:
    X, columns = source.X, source.columns
    if X is None or set(X.columns) <= {*columns.row_names, *model.data_tags().known_afterwards}:
        return None
    is_lazy = dask.is_dask_collection(X)
    times = pd.Index(X[columns.time].drop_duplicates().compute()) if is_lazy else X.index.unique(-1)
    return last_time(times, source.calendar[-1:]) if len(times) else None


def _runner(model: SampleForecaster, source: Source, n_steps: int) -> Callable[[OrderMap], Array]:
    """What applies a map to every series' paths."""
    if not isinstance(model, TopDownForecaster):
        job = partial(_order, source.found.keys, source.calendar[-1:], n_steps)
        return lambda over: _gather(model, source, partial(job, over), over.width)
    plan = fit_plan(model, source, n_steps)
    structure = plan.series.nodes.structure
    first = structure.nodes[structure.bottom].start

    def run(over: OrderMap) -> Array:
        steps, result = np.arange(1, over.n_steps.max() + 1), np.empty((len(over.terms), over.width))
        if isinstance(model, ItemDemand) and stands_alone(plan):
            return summarise_items(plan.with_future(None, steps), steps, MEAN, over)[..., 0]
        parts = (cells for _, cells in plan.with_future(None, steps).summarise(steps, MEAN, over))
        for nodes, values in dask.compute(*parts):
            result[nodes[nodes >= first] - first] = values[nodes >= first, :, 0]
        return result

    return run


def _gather(model: SampleForecaster, source: Source, job: Callable[..., pd.DataFrame], width: int) -> Array:
    """(series, width) results of a `job` that gives the keys and then so many numbers."""
    keys, empty = source.found.keys, _frame(source.found.keys.iloc[:0, :0], np.zeros((0, width)))
    table = by_series(model, source, job, dict(empty)).compute()
    return np.asarray(table[empty.columns].to_numpy(float)[match_keys(keys, table[list(keys)])])


def _frame(keys: pd.DataFrame, values: Array) -> pd.DataFrame:
    numbers = pd.DataFrame(values).add_prefix("_")
    return pd.concat([keys.reset_index(drop=True), numbers], axis=1)


def _units(model: SampleForecaster, y: pd.DataFrame, X: Any) -> pd.DataFrame:
    rows = read_rows(y.index)
    sales = rows.panel(rows.numbers(y.iloc[:, 0]), np.nan).values
    return _frame(rows.keys, units.read_units(units.tally(sales))[:, None])


def _order(
    keys: pd.DataFrame,
    cutoff: pd.Index,
    n_steps: int,
    over: OrderMap,
    model: SampleForecaster,
    y: pd.DataFrame,
    X: Any,
) -> pd.DataFrame:
    fit_part(model, y, X, cutoff, np.arange(1, n_steps + 1))
    own = over.take(find_series(bottom_keys(model), keys))
    return _frame(bottom_keys(model), map_paths(model, int(over.n_steps.max()), None, own))
