"""A hierarchy on Dask. The upper series are fitted here; workers sum, estimate and split the bottom ones."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

from sktime_coherent._core.draws.seeds import draw_seed
from sktime_coherent._core.series.availability import last_periods
from sktime_coherent._core.split.nodes import Cells
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import following
from sktime_coherent._frames.keys import TOTAL
from sktime_coherent._frames.nodes import Nodes
from sktime_coherent._frames.panel import Panel, read_rows
from sktime_coherent._frames.regressors import on_demand
from sktime_coherent._frames.sales import Sales, read_totals
from sktime_coherent._frames.windows import WINDOW, read_windows
from sktime_coherent._sktime.forecaster import steps_after
from sktime_coherent.distributed.graph import constant
from sktime_coherent.distributed.regressors import in_memory
from sktime_coherent.distributed.request import Request
from sktime_coherent.distributed.source import Source
from sktime_coherent.distributed.store import DaskStore
from sktime_coherent.topdown.base import TopDownForecaster
from sktime_coherent.topdown.plan import Plan


class Output(NamedTuple):
    """Turns nodes' summaries into rows of the result."""

    is_returned: Array
    """For each node."""
    codes: Array
    """(nodes, keys), with -1 for a total."""
    labels: dict[Any, Any]
    """For each key, the values that `codes` stand for."""
    time: str
    times: pd.Index
    names: Sequence[str]

    @classmethod
    def of(cls, nodes: Nodes, all_levels: bool, time: str, times: pd.Index, names: Sequence[str]) -> Self:
        """For all `nodes`, or the series that were given."""
        is_returned, codes = np.zeros(nodes.structure.n_nodes, bool), nodes.structure.node_codes()
        is_returned[nodes.returned(all_levels)] = True
        has_totals = is_returned[: nodes.structure.nodes[nodes.structure.bottom].start].any()
        labels = {
            name: pd.array([*own.astype(object).astype(str), TOTAL], "string[pyarrow]")
            if has_totals or own.dtype.kind == "O"
            else own.array
            for name, own in zip(nodes.structure.names, nodes.labels, strict=True)
        }
        return cls(is_returned, codes, labels, time, times, names)

    def table(self, positions: Array, cells: Cells) -> pd.DataFrame:
        """The summaries of some nodes, at these `positions` among the times."""
        kept = self.is_returned[cells.nodes]
        values, codes = cells.values[kept].reshape(-1, len(self.names)), self.codes[cells.nodes[kept]]
        keys = {
            name: labels.take(own.repeat(len(positions)))
            for own, (name, labels) in zip(codes.T, self.labels.items(), strict=True)
        }
        times = self.times[np.tile(positions, len(codes))]
        columns = dict(zip(self.names, values.T.astype(float, order="C"), strict=True))
        return pd.DataFrame({**keys, self.time: times, **columns}, copy=False)


def forecast_hierarchy(model: TopDownForecaster, source: Source, request: Request) -> dd.DataFrame:
    """See `forecast_quantiles` and `forecast_totals`."""
    columns, calendar, over, windows = source.columns, source.calendar, None, None
    steps = None if request.fh is None else steps_after(model, calendar[-1:], request.fh)
    horizon = None if steps is None else int(steps[-1])
    if request.windows is not None:
        assert source.feed is not None
        windows = read_windows(request.windows, source.feed.calendar, horizon)
        steps = windows.steps
    assert steps is not None
    plan = fit_plan(model, source, horizon or 1)
    time, times = columns.time, following(calendar, int(steps[-1]))[steps - 1]
    if windows is not None:
        actuals = plan.series.store.map(partial(last_periods, n_periods=windows.n_past))
        over = windows.totals(source.found.keys, actuals, request.weights, averages=False)
        time, times = WINDOW, windows.labels
    names = request.names(columns.target)
    output = Output.of(plan.series.nodes, plan.options.return_totals, time, times, names)
    shared = constant(output)
    tables = [
        dask.delayed(Output.table)(shared, positions if over is None else np.arange(len(times)), cells)
        for positions, cells in plan.with_future(None, steps).summarise(steps, request.summary, over)
    ]
    nothing = np.zeros(0, np.int64)
    meta = output.table(nothing, Cells(nothing, np.zeros((0, 0, len(names)))))
    return dd.from_delayed(tables, meta=meta, verify_meta=False)


def fit_plan(model: TopDownForecaster, source: Source, horizon: int) -> Plan:
    """The fitted plan of `model`, whose bottom series stay on the workers."""
    options, columns, feed, totals = model.plan_options(), source.columns, source.feed, None
    assert feed is not None
    given, cutoff = columns.indexed(source.found.totals), source.calendar[-1:]
    if len(given):
        rows = read_rows(given.index, "The table", like=cutoff)
        totals = read_totals(rows, np.maximum(rows.numbers(given[columns.target]), 0), cutoff)
    sales = Sales(Panel(feed.keys, feed.calendar, np.zeros((len(feed.keys), 0))), totals, feed)
    table = source.table[[*columns.row_names, columns.target]]
    X = in_memory(source)
    covariates = on_demand(X if options.use_regressors else None, feed.keys, cutoff)
    make_store = partial(DaskStore, table=table, columns=columns, feed=feed, covariates=covariates)
    return Plan.fit(options, sales, X, horizon, draw_seed(model.random_state), make_store)
