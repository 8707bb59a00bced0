"""A hierarchy on Dask. The upper series are fitted here; workers sum, estimate and split the bottom ones."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

from sktime_coherent._core.draws import summaries
from sktime_coherent._core.draws.seeds import draw_seed
from sktime_coherent._core.split.nodes import Cells
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import following, span
from sktime_coherent._frames.keys import code_keys, total_mask
from sktime_coherent._frames.panel import Panel, read_rows
from sktime_coherent._frames.sales import Sales, mostly_negative, read_totals
from sktime_coherent._sktime.forecaster import steps_after
from sktime_coherent.distributed.store import DaskStore
from sktime_coherent.distributed.table import TableColumns, constant, survey
from sktime_coherent.topdown.base import TopDownForecaster
from sktime_coherent.topdown.plan import Plan


class Output(NamedTuple):
    """Turns nodes' quantiles into rows of the result."""

    row_of: Array
    """For each node its row of `codes`, or -1 if it is not returned."""
    codes: Array
    labels: dict[str, Any]
    """For each key, the values that `codes` stand for."""
    time: str
    times: pd.Index
    alpha: Sequence[float]

    def table(self, positions: Array, cells: Cells) -> pd.DataFrame:
        """The quantiles of some nodes, at these `positions` among the times."""
        rows = self.row_of[cells.nodes]
        values, rows = cells.values[rows >= 0].reshape(-1, len(self.alpha)), rows[rows >= 0]
        codes, times = (
            self.codes[rows].repeat(len(positions), axis=0),
            self.times[np.tile(positions, len(rows))],
        )
        keys = {name: labels.take(codes[:, key]) for key, (name, labels) in enumerate(self.labels.items())}
        quantiles = {
            str(level): column.astype(float) for level, column in zip(self.alpha, values.T, strict=True)
        }
        return pd.DataFrame({**keys, self.time: times, **quantiles}, copy=False)


def forecast_hierarchy(
    model: TopDownForecaster,
    table: dd.DataFrame,
    columns: TableColumns,
    fh: Any,
    alpha: Sequence[float],
    X: Any,
) -> dd.DataFrame:
    """See `forecast_quantiles`."""
    plan, steps = _fit(model, table, columns, fh, X)
    nodes, keys = plan.series.nodes.output(plan.options.return_totals)
    row_of = np.full(plan.series.nodes.structure.n_nodes, -1, np.int32)
    row_of[nodes] = np.arange(len(nodes))
    codes, labels = code_keys(keys)
    as_text = total_mask(keys).any()
    arrays = [
        pd.array(v.astype(str), "string[pyarrow]") if as_text or v.dtype.kind == "O" else v.array
        for v in labels
    ]
    output = Output(
        row_of,
        codes.astype(np.int32),
        dict(zip(columns.keys, arrays, strict=True)),
        columns.time,
        following(plan.record.sales.bottom.calendar, int(steps[-1]))[steps - 1],
        alpha,
    )
    shared, results = (
        constant(output),
        plan.with_future(None, steps).summarise(steps, summaries.quantiles(alpha)),
    )
    tables = [dask.delayed(Output.table)(shared, positions, cells) for positions, cells in results]
    nothing = np.zeros(0, np.int64)
    meta = output.table(nothing, Cells(nothing, np.zeros((0, 0, len(alpha)))))
    return dd.from_delayed(tables, meta=meta, verify_meta=False)


def _fit(
    model: TopDownForecaster, table: dd.DataFrame, columns: TableColumns, fh: Any, X: Any
) -> tuple[Plan, Array]:
    options = model.plan_options()
    found, calendar = survey(table, columns)
    if found.balance < 0:
        raise mostly_negative("The table", str(found.negative))
    cutoff, totals = calendar[-1:], None
    given = columns.indexed(found.totals)
    if len(given):
        rows = read_rows(given.index, "The table", like=cutoff)
        values = np.maximum(rows.numbers(given[columns.target]), 0)
        totals = read_totals(rows, values, cutoff)
    bottom = Panel(found.keys, span(calendar, found.stamps.min(), cutoff[0]), np.zeros((len(found.keys), 0)))
    if X is not None:
        X = columns.indexed(pd.DataFrame(X.compute() if dask.is_dask_collection(X) else X))
    make_store = partial(DaskStore, table=table, columns=columns, bottom=bottom)
    steps, seed = steps_after(model, cutoff, fh), draw_seed(model.random_state)
    return Plan.fit(options, Sales(bottom, totals), X, int(steps[-1]), seed, make_store), steps
