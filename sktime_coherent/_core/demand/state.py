"""What the model conditions on: the history of each series, and the filters' state after it.

Nothing here is changed in place, and a new period costs the same however long the history is.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sktime_coherent._core.demand import bank
from sktime_coherent._core.demand.bank import Bank, Days
from sktime_coherent._core.demand.covariates import covariate_scales, outgrown, standardise
from sktime_coherent._core.parallel import run_tasks
from sktime_coherent._core.series import units
from sktime_coherent._core.typing import Array

_LONGEST_MERGE = 64
_CELLS_PER_TASK = 100_000


@dataclass(frozen=True, eq=False)
class SalesHistory:
    """All periods so far, in blocks, so that appending copies no old ones."""

    blocks: tuple[Days, ...]

    def __len__(self) -> int:
        return sum(block.sales.shape[1] for block in self.blocks)

    def appended(self, days: Days) -> Self:
        """With `days` at the end. Short blocks of like length merge, which keeps them few."""
        blocks = [*self.blocks, days]
        while len(blocks) > 1 and blocks[-2].sales.shape[1] <= blocks[-1].sales.shape[1] < _LONGEST_MERGE:
            blocks[-2:] = [_join(blocks[-2:])]
        return replace(self, blocks=tuple(blocks))

    def read(self, series: Array | slice = slice(None), last: int | None = None) -> Days:
        """The chosen `series`, over all periods or the `last` few. Do not write to the result."""
        parts: list[Days] = []
        wanted = len(self) if last is None else last
        for block in reversed(self.blocks):
            length = block.sales.shape[1]
            parts.append(Days(*(field[series, max(length - wanted, 0) :] for field in block)))
            wanted -= length
            if wanted <= 0:
                break
        return _join(parts[::-1])


@dataclass(frozen=True, eq=False)
class SalesRules:
    """How a history is to be read."""

    bank: Bank
    strict: bool
    """Whether sold out means demand > sales, and not demand >= sales."""
    unit: float | None
    """The step between possible values of demand; 0 for none; None to read it off each series."""

    def units(self, tallies: Array) -> Array:
        """The unit of each series."""
        return units.read_units(tallies) if self.unit is None else np.full(len(tallies), self.unit, float)

    def least_demand(self, days: Days, unit: Array) -> Array:
        """(series, periods): demand where it was seen, and the least that it can have been elsewhere."""
        return days.sales + self.strict * days.sold_out * unit[:, None]


@dataclass(frozen=True, eq=False)
class FilterState:
    """A history and what follows from it. Each array has a row per series."""

    history: SalesHistory
    rules: SalesRules
    tallies: Array
    scales: Array
    values: Array
    """The filters' numbers, as `bank` lays them out."""

    @classmethod
    def of(cls, days: Days, rules: SalesRules, workers: int) -> Self:
        """Read a whole history."""
        tallies, scales = units.tally(days.sales, days.sold_out), covariate_scales(days)
        values = bank.new_state(len(tallies), rules.bank, scales.shape[2])
        return cls(SalesHistory((days,)), rules, tallies, scales, values).taking_in(days, workers)

    @property
    def units(self) -> Array:
        """The unit of each series."""
        return self.rules.units(self.tallies)

    def appended(self, days: Days, workers: int) -> Self:
        """The state after further periods. A series whose units turn out otherwise is read again."""
        tallies = units.tally(days.sales, days.sold_out, self.tallies)
        state = replace(self, history=self.history.appended(days), tallies=tallies, values=self.values.copy())
        state = state.taking_in(days, workers)
        rescaled = outgrown(self.scales, days.covariates) & units.has_sold(tallies)
        return state.reread((state.units != self.units) | rescaled, workers)

    def corrected(self, days: Days, source: Array, workers: int) -> Self:
        """The state of another past. `source` is each series' row here, or -1 if its days differ."""
        rows = {name: getattr(self, name)[source] for name in ("tallies", "scales", "values")}
        return replace(self, history=SalesHistory((days,)), **rows).reread(source < 0, workers)

    def taking_in(self, days: Days, workers: int) -> Self:
        """Run the filters over `days`, in place. Their values must not be shared yet."""
        unit, rules = self.units, self.rules

        def take_in(rows: slice) -> None:
            covariates = standardise(days.covariates[rows], self.scales[rows])
            part = Days(days.sales[rows], days.sold_out[rows], covariates)
            bank.run(self.values[rows], part, unit[rows], rules.bank, rules.strict)

        run_tasks(take_in, chunks(len(unit), days.sales.shape[1]), workers, "Reading sales")
        return self

    def reread(self, stale: Array, workers: int) -> Self:
        """Read the `stale` series from their start. The state must not be shared yet."""
        if not stale.any():
            return self
        fresh, scales = self.of(self.history.read(stale), self.rules, workers), self.scales.copy()
        self.tallies[stale], scales[stale], self.values[stale] = fresh.tallies, fresh.scales, fresh.values
        return replace(self, scales=scales)


def chunks(n_series: int, cells_each: int, cells: int = _CELLS_PER_TASK) -> list[slice]:
    """Runs of series that hold about `cells` values."""
    size = max(cells // max(cells_each, 1), 1)
    return [slice(start, min(start + size, n_series)) for start in range(0, n_series, size)]


def _join(parts: list[Days]) -> Days:
    if len(parts) == 1:
        return parts[0]
    return Days(*(np.concatenate(field, axis=1) for field in zip(*parts, strict=True)))
