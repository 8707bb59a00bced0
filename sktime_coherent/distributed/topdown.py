"""A hierarchy on Dask. The upper series are fitted here; workers sum, estimate and split the bottom ones."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed

from sktime_coherent._core.draws import summaries
from sktime_coherent._core.split.laws import BranchLaw, Shares
from sktime_coherent._core.split.sweep import Branch, assign_slots, sweep
from sktime_coherent._core.split.tasks import as_counts, blocks
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import span
from sktime_coherent._frames.keys import bottom_mask, code_keys, total_mask
from sktime_coherent._frames.panel import Panel, read_rows
from sktime_coherent._frames.sales import Sales, lay_out, mostly_negative
from sktime_coherent.distributed.store import DaskStore, add_by_node
from sktime_coherent.distributed.table import Columns, constant, gather, reduce_tree, survey
from sktime_coherent.topdown.base import TopDownForecaster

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
    model: TopDownForecaster, table: dd.DataFrame, columns: Columns, fh: Any, alpha: Sequence[float], X: Any
) -> dd.DataFrame:
    """See `forecast_quantiles`."""
    store = _fit(model, table, columns, fh, X)
    steps = model._steps(model.fh)
    regressors = model._with_future(None, steps)
    totals = as_counts(model._draw_branches(steps, regressors), store.unit)
    splitter, shares = model._splitter(), model._shares(regressors, int(steps[-1]))

    keys = model._output_keys()
    codes, labels = code_keys(keys)
    as_text = total_mask(keys).any()
    arrays = [
        pd.array(v.astype(str), "string[pyarrow]") if as_text or v.dtype.kind == "O" else v.array
        for v in labels
    ]
    output = Output(
        splitter.row_of.astype(np.int32),
        codes.astype(np.int32),
        dict(zip(columns.keys, arrays, strict=True)),
        columns.time,
        model._times(steps),
        alpha,
        store.unit,
    )
    everywhere = np.arange(len(steps))
    above = output.table(
        [output.summarise(nodes, everywhere, draws) for nodes, draws in splitter.sum_above(totals)]
    )
    tables = [constant(above)] if len(above) else []

    branches, stages = splitter.branches(totals), shares.stages(steps)
    shared_output, shared_shares = constant(output), constant(shares)
    draw_keys = constant(splitter.draw_keys(steps, model.n_samples))
    groups = splitter.groups(totals[0].size, TASK_SERIES)
    plans = [assign_slots([branches[number] for number in group]) for group in groups]
    n_groups = np.bincount(np.concatenate([plan[0] for plan in plans]), minlength=1)
    unfinished = [plan[0][n_groups[plan[0]] > 1] for plan in plans]
    held = max(plan[3] + len(nodes) for plan, nodes in zip(plans, unfinished, strict=True))
    work = [
        (
            constant([branches[number] for number in group]),
            _laws(store, shared_shares, splitter.members, group),
            nodes,
        )
        for group, nodes in zip(groups, unfinished, strict=True)
    ]
    for positions in blocks(stages, model.n_samples, held):
        partial_sums = []
        for chosen, laws, nodes in work:
            finished, sums = dask.delayed(_split, nout=2)(
                chosen, laws, positions, stages[positions[0]], draw_keys, nodes, shared_output
            )
            tables.append(finished)
            partial_sums += [sums] if len(nodes) else []
        if partial_sums:
            tables.append(
                dask.delayed(_finish)(reduce_tree(add_by_node, partial_sums, 2), positions, shared_output)
            )
    return dd.from_delayed(tables, meta=output.table([]), verify_meta=False)


def _fit(model: TopDownForecaster, table: dd.DataFrame, columns: Columns, fh: Any, X: Any) -> DaskStore:
    model._check_parameters()
    found, calendar = survey(table, columns)
    if found.balance < 0:
        raise mostly_negative("The table", str(found.negative))
    cutoff, totals = calendar[-1:], None
    given = columns.indexed(found.totals)
    if len(given):
        rows = read_rows(given.index, "The table", like=cutoff)
        values = np.maximum(rows.numbers(given[columns.target]), 0)
        totals = lay_out(rows, values, ~bottom_mask(rows.keys), np.nan, cutoff)
    bottom = Panel(found.keys, span(calendar, found.stamps.min(), cutoff[0]), np.zeros((len(found.keys), 0)))
    if X is not None:
        X = columns.indexed(pd.DataFrame(X.compute() if dask.is_dask_collection(X) else X))
    make_store = partial(DaskStore, table=table, columns=columns, bottom=bottom)
    model._fit_part(given, cutoff, fh, lambda: model._fit_sales(Sales(bottom, totals), X, make_store))
    assert isinstance(model._store, DaskStore)
    return model._store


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
    branches: Sequence[Branch],
    laws: Sequence[Sequence[BranchLaw]],
    positions: Array,
    stage: int,
    draw_keys: Array,
    unfinished: Array,
    output: Output,
) -> tuple[pd.DataFrame, tuple[Array, Array]]:
    """The rows of the nodes that lie within `branches`, and what they add to the `unfinished` nodes."""
    cells = []
    sums = np.zeros((len(unfinished), len(positions), draw_keys.shape[-1]), branches[0].totals.dtype)
    slot_of = np.full(len(output.row_of), -1)
    slot_of[unfinished] = np.arange(len(unfinished))

    def emit(nodes: Array, steps: Array, draws: Array) -> None:
        slots = slot_of[nodes]
        if slots.max() >= 0:
            sums[slots[slots >= 0]] = draws[slots >= 0]
            nodes, draws = nodes[slots < 0], draws[slots < 0]
        cells.append(output.summarise(nodes, steps, draws))

    sweep(branches, [law for batch in laws for law in batch], positions, stage, draw_keys, emit)
    return output.table(cells), (unfinished, sums)


def _finish(sums: tuple[Array, Array], positions: Array, output: Output) -> pd.DataFrame:
    return output.table([output.summarise(sums[0], positions, sums[1])])
