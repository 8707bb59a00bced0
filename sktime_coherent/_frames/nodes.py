"""The labelled nodes of a sales history: which are returned, and the history of the upper ones."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from sktime_coherent._core.hierarchy.formula import Level, sort_levels
from sktime_coherent._core.hierarchy.structure import Hierarchy
from sktime_coherent._core.hierarchy.sums import lengthen, sum_known
from sktime_coherent._core.items.store import Store
from sktime_coherent._core.series.availability import first_sale
from sktime_coherent._core.typing import Array
from sktime_coherent._core.upper.selection import distinct
from sktime_coherent._frames.calendar import as_dates, span
from sktime_coherent._frames.keys import (
    code_keys,
    match_keys,
    node_keys,
    series_label,
    sort_order,
    total_mask,
)
from sktime_coherent._frames.panel import Panel
from sktime_coherent._frames.sales import Sales


class Nodes:
    """The hierarchy of `formula` over `sales`, with the `extra` levels and those of any given totals."""

    def __init__(self, sales: Sales, formula: str | None, extra: Sequence[Level]) -> None:
        self._bottom_keys = sales.bottom.keys
        self._total_keys = sales.bottom.keys[:0] if sales.totals is None else sales.totals.keys
        codes, self.labels = code_keys(self._bottom_keys)
        self._total_levels = [tuple(np.flatnonzero(~row).tolist()) for row in total_mask(self._total_keys)]
        self.structure = Hierarchy(
            codes, list(self._bottom_keys), formula, [*extra, *set(self._total_levels)]
        )
        self._outputs: dict[bool, tuple[Array, pd.DataFrame]] = {}

        self._total_nodes = np.zeros(0, np.int64)
        if self._total_levels:
            levels = sort_levels(self._total_levels)
            found = match_keys(self._total_keys, self.keys(levels))
            if found.min() < 0:
                orphan = series_label(self._total_keys, int(found.argmin()))
                raise ValueError(f"y has the total {orphan}, but no series below it.")
            self._total_nodes = np.concatenate([self.structure.nodes[level] for level in levels])[found]

    def describes(self, sales: Sales) -> bool:
        """Whether `sales`, a later state of the same history, has no new series."""
        n_totals = 0 if sales.totals is None else len(sales.totals.keys)
        return len(sales.bottom.keys) == len(self._bottom_keys) and n_totals == len(self._total_keys)

    def keys(self, levels: Sequence[Level] | None = None) -> pd.DataFrame:
        """The keys of the nodes of `levels` (default: all), level by level."""
        return node_keys(self.structure.node_codes(levels), self.labels, self.structure.names)

    def returned(self, all_levels: bool) -> Array:
        """The numbers of all nodes, or of the series that were given."""
        if all_levels:
            return np.arange(self.structure.n_nodes)
        bottom = self.structure.nodes[self.structure.bottom]
        return np.append(np.arange(bottom.start, bottom.stop), self._total_nodes)

    def output(self, all_levels: bool) -> tuple[Array, pd.DataFrame]:
        """Numbers and keys of the nodes that are `returned`, sorted by key."""
        if all_levels not in self._outputs:
            given = [self._bottom_keys, self._total_keys][: 1 + bool(self._total_levels)]
            keys = self.keys() if all_levels else pd.concat(given, ignore_index=True)
            nodes, order = self.returned(all_levels), sort_order(keys)
            self._outputs[all_levels] = (
                nodes[order],
                keys.iloc[order].reset_index(drop=True),
            )
        return self._outputs[all_levels]

    def levels_with_long_history(self, sales: Sales) -> list[Level]:
        """The levels given in full for over twice as long as bottom series that are under a year old."""
        totals, length, dates = sales.totals, len(sales.bottom.calendar), as_dates(sales.bottom.calendar)
        if totals is None or (dates is not None and (dates[-1] - dates[0]).days >= 365):
            return []
        is_long = len(totals.calendar) - first_sale(totals.values) > 2 * length
        counts = Counter(level for level, long in zip(self._total_levels, is_long, strict=True) if long)
        return [level for level, count in counts.items() if count == len(self.structure.nodes[level])]

    def forecast_levels(self, levels: Sequence[Level]) -> list[Level]:
        """The upper `levels`, each series once."""
        return distinct(self.structure, levels)

    def upper_keys(self, levels: Sequence[Level]) -> pd.DataFrame:
        """The keys of the series that are forecast for the upper `levels`."""
        return self.keys(self.forecast_levels(levels))

    def upper_history(self, sales: Sales, store: Store, levels: Sequence[Level]) -> Panel:
        """The history of the upper series, as far back as their children or any given totals reach."""
        structure, lowest, levels = self.structure, levels[-1], self.forecast_levels(levels)
        sums = sum_known(structure.summing_matrix(levels, of=lowest), store.sums(lowest))
        history = Panel(self.keys(levels), sales.bottom.calendar, sums)
        if sales.totals is None:
            return history
        first = min(history.calendar[0], sales.totals.calendar[0])
        calendar = span(history.calendar, first, history.calendar[-1])
        values, totals = history.on(calendar, 0.0).values, sales.totals.on(calendar, np.nan).values
        blocks = np.split(values, np.cumsum([len(structure.nodes[level]) for level in levels])[:-1])
        done = [np.zeros(block.shape, bool) for block in blocks]
        for source in sort_levels(self._total_levels):  # the coarsest totals have the first say
            targets = [i for i, level in enumerate(levels) if structure.refines(source, level)]
            if not targets:
                continue
            rows = np.flatnonzero([level == source for level in self._total_levels])
            given = np.full((len(structure.nodes[source]), len(calendar)), np.nan)
            given[self._total_nodes[rows] - structure.nodes[source].start] = totals[rows]
            summed = np.zeros(given.shape)
            summed[:, -len(history.calendar) :] = store.sums(source)
            for i in targets:
                longer = lengthen(blocks[i], structure.summing_matrix([levels[i]], of=source), given, summed)
                changed = (longer > np.nan_to_num(blocks[i])) & ~done[i]
                blocks[i][changed] = longer[changed]
                done[i] |= changed
        return Panel(history.keys, calendar, values)
