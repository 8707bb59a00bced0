"""What the model conditions on: the history of each series, and the filters' state after it.

Nothing here is changed in place, and a new period costs the same however long the history is.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from sktime_coherent._core.demand import bank, profile
from sktime_coherent._core.demand.bank import Bank, Readings
from sktime_coherent._core.demand.covariates import covariate_scales, outgrown, standardise, while_open
from sktime_coherent._core.demand.days import Days
from sktime_coherent._core.demand.settings import ReadingSettings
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
            parts.append(block.take(series, slice(max(length - wanted, 0), None)))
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
    n_days: int = 0
    """If the season has a sharp `profile`, the seasons in its cycle: for parts of a day, a week's days."""
    settings: ReadingSettings = field(default_factory=ReadingSettings)

    @property
    def cycle(self) -> int:
        """The periods after which all seasons repeat."""
        return self.bank.sp * max(self.n_days, 1)

    @property
    def reach(self) -> int:
        """The periods before it that an offset depends on."""
        return (self.settings.cycles * self.cycle + 2 * self.bank.sp) * (self.n_days > 0)

    def units(self, tallies: Array) -> Array:
        """The unit of each series: the one given, unless its sales are no multiples of that."""
        if self.unit == 0:
            return np.zeros(len(tallies))
        found = units.read_units(tallies)
        count = found / (self.unit or np.inf)
        return np.where((np.abs(count - np.rint(count)) < 1e-6) & (count > 0.5), self.unit or 0, found)

    def least_demand(self, days: Days, unit: Array) -> Array:
        """(series, periods): demand where it was seen, and the least that it can have been elsewhere."""
        return days.sales + self.strict * days.sold_out * unit[:, None]

    def in_stock(self, days: Days) -> Array:
        """(series, periods) shares of the selling time, where a stock-out was timed; NaN elsewhere."""
        share = 1 - days.time_out.sum(axis=2, dtype=float)
        return np.where(days.sold_out & (share < 1) & (share >= self.settings.least_time), share, np.nan)

    def timed(self, days: Days, unit: Array) -> Days:
        """`days`, in which the demand of a timed stock-out counts as seen.

        A few sales are those of a shorter period, and as noisy. Many are scaled up to the whole period.
        """
        if not days.time_out.shape[2]:
            return days
        share, step = self.in_stock(days), unit[:, None] + 1e-300
        few = step / (step + self.settings.traffic**2 * np.nan_to_num(days.sales, nan=0.0).astype(float))
        # The time ends with a sale, which overstates the rate. So it runs on for half a gap between sales.
        shorter = np.nan_to_num(np.log(np.minimum(share * (1 + 0.5 * step / np.fmax(days.sales, step)), 1)))
        sales, effect = days.sales * np.exp((few - 1) * shorter), days.effect.sum(axis=2) + few * shorter
        return days._replace(sales=sales, sold_out=days.sold_out & np.isnan(share), effect=effect[..., None])

    def own_covariates(self, covariates: Array, scales: Array, effect: Array) -> Array:
        """As the filters take them. They count for less if the panel's `effect` is known."""
        return standardise(covariates, scales) * (self.settings.own_share if effect.shape[2] else 1)

    def read(self, days: Days, unit: Array, scales: Array, first: int = 0) -> Readings:
        """The periods from `first` on, as the filters take them. It needs the `reach` before them too."""
        covariates = self.own_covariates(days.covariates[:, first:], scales, days.effect)
        days = self.timed(while_open(days, scales), unit)
        new = days.take(periods=slice(first, None))
        offset, least = new.effect.sum(axis=2, dtype=float), self.least_demand(new, unit)
        if self.n_days:
            offset += profile.past_offsets(days, first, self.bank.sp, self.n_days, self.settings)
        return Readings(new.sales, least, new.sold_out, covariates, new.phase, offset)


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
        return cls(SalesHistory((days,)), rules, tallies, scales, values).taking_in(
            days.sales.shape[1], workers
        )

    @property
    def units(self) -> Array:
        """The unit of each series."""
        return self.rules.units(self.tallies)

    def open_days(self, rows: Array | slice = slice(None), last: int | None = None) -> Days:
        """As `SalesHistory.read`, but unknown while closed."""
        return while_open(self.history.read(rows, last), self.scales[rows])

    def next_offsets(self, rows: Array | slice) -> Array:
        """(series, phases) offsets of the coming periods, without their known effects."""
        rules = self.rules
        if not rules.n_days:
            return np.zeros((len(self.tallies[rows]), rules.cycle))
        days = rules.timed(self.open_days(rows, rules.reach), rules.units(self.tallies[rows]))
        return profile.next_offsets(days, rules.bank.sp, rules.n_days, rules.settings)

    def appended(self, days: Days, workers: int) -> Self:
        """The state after further periods. A series whose units turn out otherwise is read again."""
        tallies = units.tally(days.sales, days.sold_out, self.tallies)
        state = replace(self, history=self.history.appended(days), tallies=tallies, values=self.values.copy())
        state = state.taking_in(days.sales.shape[1], workers)
        rescaled = outgrown(self.scales, days) & units.has_sold(tallies)
        opening = self.rules.settings.opening * self.rules.bank.sp * self.rules.n_days
        is_young = (self.values[:, bank.CLOCK] < opening) & units.has_sold(tallies)
        return state.reread((state.units != self.units) | rescaled | is_young, workers)

    def corrected(self, days: Days, source: Array, workers: int) -> Self:
        """The state of another past. `source` is each series' row here, or -1 if its days differ."""
        rows = {name: getattr(self, name)[source] for name in ("tallies", "scales", "values")}
        return replace(self, history=SalesHistory((days,)), **rows).reread(source < 0, workers)

    def taking_in(self, n_periods: int, workers: int) -> Self:
        """Run the filters over the last periods, in place. Their values must not be shared yet."""
        unit, rules = self.units, self.rules

        def take_in(rows: slice) -> None:
            days = self.history.read(rows, n_periods + rules.reach)
            readings = rules.read(days, unit[rows], self.scales[rows], days.sales.shape[1] - n_periods)
            bank.run(self.values[rows], readings, unit[rows], rules.bank)

        run_tasks(take_in, chunks(len(unit), n_periods + rules.reach // 16), workers, "Reading sales")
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
    return Days(*(np.concatenate(part, axis=1) for part in zip(*parts, strict=True)))
