"""A hierarchy on Dask. The upper series are fitted here; workers sum, estimate and split the bottom ones."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed

from sktime_coherent._core.draws import summaries
from sktime_coherent._core.draws.seeds import draw_seed
from sktime_coherent._core.items.protocol import Shares
from sktime_coherent._core.split.sweep import BranchLaw
from sktime_coherent._core.split.tasks import Task
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import following, span
from sktime_coherent._frames.keys import code_keys, total_mask
from sktime_coherent._frames.panel import Panel, read_rows
from sktime_coherent._frames.sales import Sales, mostly_negative, read_totals
from sktime_coherent._sktime.forecaster import steps_after
from sktime_coherent.distributed.store import DaskStore, add_by_node
from sktime_coherent.distributed.table import TableColumns, constant, gather, reduce_tree, survey
from sktime_coherent.topdown.base import TopDownForecaster
from sktime_coherent.topdown.plan import Plan

TASK_SERIES = 200_000
"""Bottom series that one task splits, at most, unless a single branch has more."""


class Output(NamedTuple):
    """Turns nodes' draws into rows of the result."""

    row_of: Array
    """For each node its row of `codes`, or -1 if it is not returned."""
    codes: Array
    labels: dict[str, Any]
    """For each key, the values that `codes` stand for."""
    time: str
    times: pd.Index
    alpha: Sequence[float]
    unit: float

    def summarise(self, nodes: Array, positions: Array, draws: Array) -> tuple[Array, Array, Array]:
        """The row, the step and the quantiles of each cell."""
        rows = self.row_of[nodes]
        values = summaries.quantiles(self.alpha).reduce(draws)[rows >= 0].reshape(-1, len(self.alpha))
        rows = rows[rows >= 0]
        return rows.repeat(len(positions)), np.tile(positions, len(rows)), values

    def table(self, cells: Sequence[tuple[Array, Array, Array]]) -> pd.DataFrame:
        """Results of `summarise` as one table."""
        nothing = np.zeros(0, int), np.zeros(0, int), np.zeros((0, len(self.alpha)), np.int32)
        rows, positions, values = map(np.concatenate, zip(nothing, *cells, strict=True))
        keys = {
            name: labels.take(self.codes[rows, key]) for key, (name, labels) in enumerate(self.labels.items())
        }
        quantiles = {
            str(level): column * self.unit for level, column in zip(self.alpha, values.T, strict=True)
        }
        return pd.DataFrame({**keys, self.time: self.times[positions], **quantiles}, copy=False)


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
    store, keys = plan.series.store, plan.output_keys
    assert isinstance(store, DaskStore)
    split, shares = plan.with_future(None, steps).split(plan.draw_branches(steps), steps)

    codes, labels = code_keys(keys)
    as_text = total_mask(keys).any()
    arrays = [
        pd.array(v.astype(str), "string[pyarrow]") if as_text or v.dtype.kind == "O" else v.array
        for v in labels
    ]
    output = Output(
        split.row_of.astype(np.int32),
        codes.astype(np.int32),
        dict(zip(columns.keys, arrays, strict=True)),
        columns.time,
        following(plan.record.sales.bottom.calendar, int(steps[-1]))[steps - 1],
        alpha,
        store.unit,
    )
    everywhere = np.arange(len(steps))
    above = output.table([output.summarise(nodes, everywhere, draws) for nodes, draws in split.sum_above()])
    tables = [constant(above)] if len(above) else []

    shared_output, shared_shares, draw_keys = constant(output), constant(shares), constant(split.draw_keys())
    groups, tasks = split.tasks(most_series=TASK_SERIES)
    laws = [_laws(store, shared_shares, split.members, group) for group in groups]
    partial_sums = defaultdict(list)
    for task in tasks:
        finished, sums = dask.delayed(_split, nout=2)(
            constant(task), laws[task.group], draw_keys, shared_output
        )
        tables.append(finished)
        if len(task.unfinished):
            partial_sums[tuple(task.positions)].append(sums)
    for positions, parts in partial_sums.items():
        tables.append(
            dask.delayed(_finish)(reduce_tree(add_by_node, parts, 2), np.array(positions), shared_output)
        )
    return dd.from_delayed(tables, meta=output.table([]), verify_meta=False)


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


def _laws(store: DaskStore, shares: Delayed, members: Sequence[Array], group: Sequence[int]) -> Delayed:
    """The laws of a group's branches, in batches of about a shard of history."""
    filled = np.cumsum([len(members[number]) for number in group]) // store.shard_size
    batches = [
        [members[number] for number in batch]
        for batch in np.split(group, np.flatnonzero(np.diff(filled)) + 1)
    ]
    estimates = [
        dask.delayed(_estimate)(shares, constant(batch), store.rows(np.sort(np.concatenate(batch))))
        for batch in batches
    ]
    return gather(list, estimates)


def _estimate(shares: Shares, members: Sequence[Array], sales: Array) -> list[BranchLaw]:
    everyone = np.sort(np.concatenate(members))
    return [shares.law(series, sales[np.searchsorted(everyone, series)]) for series in members]


def _split(
    task: Task, laws: Sequence[Sequence[BranchLaw]], draw_keys: Array, output: Output
) -> tuple[pd.DataFrame, tuple[Array, Array]]:
    """The rows of the nodes that lie within the task's branches, and what these add to the other nodes."""
    cells = []
    sums = task.run(
        [law for batch in laws for law in batch],
        draw_keys,
        lambda *part: cells.append(output.summarise(*part)),
    )
    return output.table(cells), (task.unfinished, sums)


def _finish(sums: tuple[Array, Array], positions: Array, output: Output) -> pd.DataFrame:
    return output.table([output.summarise(sums[0], positions, sums[1])])
