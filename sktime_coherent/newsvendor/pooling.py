"""The panel's effects on a history of the newsvendor or the imputer: when they are learnt, and from what."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from sktime_coherent._core.demand.completion import complete
from sktime_coherent._core.demand.covariates import covariate_scales, shared_closures, while_open
from sktime_coherent._core.demand.days import Days
from sktime_coherent._core.demand.forecast import Engine
from sktime_coherent._core.demand.pooled import PanelEffects, blocks, learn_block
from sktime_coherent._core.demand.state import SalesHistory, SalesRules
from sktime_coherent._core.hierarchy.structure import Hierarchy
from sktime_coherent._core.items.data import YEAR
from sktime_coherent._core.items.model import PooledItems
from sktime_coherent._core.parallel import one_blas_thread, run_tasks
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import extend, period_length
from sktime_coherent._frames.keys import code_keys
from sktime_coherent._frames.ledger import Entries, Ledger
from sktime_coherent._frames.timeline import timeline

_GROWTH = 1 / 12
"""By which a history grows until it is learnt from again. So an update's mean cost does not grow with it."""
_FIRST_YEAR = 1.03
_FEWEST = 4
_REOPENED = 0.03
"""A larger share of closed periods with a sale is no slip in the books."""
ITEMS = PooledItems()


class Pooled(NamedTuple):
    """What has been learnt from the panel."""

    effects: PanelEffects | None = None
    length: int = 0
    """Of the history that they were learnt from."""
    due: float = 0
    """The length at which they are learnt again."""
    closures: Array | None = None
    """(series, covariates) values under which the other series sell nothing, or NaN."""

    def ahead(self, covariates: Array, lengths: Array) -> Array:
        """(series, periods, 1 or 0) effects on the periods that bring the history to these `lengths`."""
        if self.effects is None:
            return covariates[..., :0]
        return self.closing(covariates, self.effects.ahead(covariates, lengths - self.length - 1))

    def closing(self, covariates: Array, effect: Array) -> Array:
        """The `effect`, with -inf where the `covariates` mean closed."""
        assert self.closures is not None
        return np.where((covariates == self.closures[:, None]).any(axis=2, keepdims=True), -np.inf, effect)

    def is_outdated(self, new: Days) -> bool:
        """Whether a covariate varies for the first time, or sales go on in what seemed a closure."""
        sales = new.sales[np.isneginf(new.effect).any(axis=2)]
        is_open = bool(np.count_nonzero(sales > 0) > _REOPENED * len(sales))
        return self.effects is not None and (self.effects.is_new(new.covariates) or is_open)


UNPOOLED = Pooled(due=math.inf)


class Pooler(NamedTuple):
    """Learns from the series of a `ledger`."""

    ledger: Ledger
    rules: SalesRules
    engine: Engine
    seed: int

    @property
    def periods_read(self) -> int:
        """How many of the latest periods the item model reads."""
        return int(ITEMS.periods_read(self._step or 1))

    @property
    def _step(self) -> float:
        """A period in days, or 0 if periods are integers."""
        return float((period_length(self.ledger.calendar) or pd.Timedelta(0)) / pd.Timedelta(days=1))

    def parts(self) -> list[Array]:
        """The series of each block."""
        block = series_blocks(self.ledger.keys)
        return [np.flatnonzero(block == number) for number in range(block.max() + 1)]

    def learn(self, days: Days) -> tuple[Pooled, Days]:
        """From a whole history, which is returned with its effects."""
        calendar, days = self.ledger.calendar, days._replace(effect=days.effect[..., :0])
        pooled, past, n_ahead = self._scope()
        if not past:
            return pooled, days
        times = timeline(extend(calendar[-past:], n_ahead), past, self.rules.bank.sp)
        recent, keys = days.take(periods=slice(-past, None)), self.ledger.keys
        parts = self.parts()
        order = np.argsort(np.concatenate(parts))
        closures = np.concatenate([shared_closures(recent.take(rows)) for rows in parts])[order]
        pooled = pooled._replace(closures=closures)
        recent = recent._replace(effect=pooled.closing(recent.covariates, np.zeros(1, np.float32)))
        demand = self.demand(
            while_open(recent, covariate_scales(recent))._replace(effect=recent.effect[..., :0])
        )

        def work(rows: Array) -> tuple[PanelEffects, Array]:
            hierarchy = hierarchy_of(keys.iloc[rows])
            return learn_block(demand[rows], recent.covariates[rows], hierarchy, times, ITEMS.settings)

        with one_blas_thread():
            learnt, years = zip(*run_tasks(work, parts, self.engine.workers, "Pooling"), strict=True)
        effects = PanelEffects.joined(learnt, order)
        total = effects.of_covariates(days.covariates)
        total[:, -past:] += np.concatenate(years)[order]
        return pooled._replace(effects=effects), days._replace(
            effect=pooled.closing(days.covariates, total[..., None])
        )

    def enter(
        self, pooled: Pooled, history: SalesHistory, entries: Entries, refit: bool
    ) -> tuple[Pooled, Entries]:
        """`entries` to a `history`, with their effects. If those are learnt again, all of the past is new."""
        (past, _, new), effects, length = entries, pooled.effects, len(self.ledger.calendar)
        if new is not None:
            lengths = np.arange(length - new.sales.shape[1], length) + 1
            new = new._replace(effect=pooled.ahead(new.covariates, lengths))
        is_due = length >= pooled.due or (new is not None and pooled.is_outdated(new))
        if pooled.due == math.inf or not (past is not None or (refit and is_due)):
            return pooled, entries._replace(new=new)
        if effects is None and not (scope := self._scope())[1]:
            return scope[0], entries
        whole = history if past is None else SalesHistory((past,))
        pooled, days = self.learn((whole if new is None else whole.appended(new)).read())
        return pooled, Entries(days, np.full(len(days.sales), -1), None)

    def _scope(self) -> tuple[Pooled, int, int]:
        """A record without effects; the periods to learn from, if there is any use; and those ahead."""
        ledger, length, step, most = self.ledger, len(self.ledger.calendar), self._step, self.periods_read
        first_year = math.ceil(_FIRST_YEAR * YEAR / step) if 0 < 2 * step < YEAR < most * step else math.inf
        due = min(length * (1 + _GROWTH), first_year if length < first_year else math.inf)
        n_ahead = round(YEAR / step) if length >= first_year else 0
        has_covariates = ledger.regressors is not None and length >= _FEWEST
        return Pooled(None, length, due), min(length, most) * (has_covariates or n_ahead > 0), n_ahead

    def demand(self, days: Days) -> Array:
        """Completed, or else a peak that sells out would be missed. A period without stock stays unknown."""
        days = days._replace(sales=np.where(days.sold_out & (days.sales == 0), np.nan, days.sales))
        return complete(self.engine, days, self.rules, self.ledger.seeds(self.seed)).astype(np.float32)


def series_blocks(keys: pd.DataFrame) -> Array:
    """For each series the number of its block, within which series learn from each other."""
    return blocks(hierarchy_of(keys))


def hierarchy_of(keys: pd.DataFrame) -> Hierarchy:
    """The hierarchy that the keys make, without a formula."""
    return Hierarchy(code_keys(keys)[0], list(keys))
