"""Orders of goods that keep, as a map of the paths of demand."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from sktime_coherent._core.inventory import rollout
from sktime_coherent._core.inventory.budget import Curves, Limit, share_out
from sktime_coherent._core.inventory.rollout import OUTCOMES
from sktime_coherent._core.inventory.settings import PlannerSettings
from sktime_coherent._core.inventory.terms import Stock
from sktime_coherent._core.typing import Array


class OrderMap(NamedTuple):
    """A `PathMap` from each series' demand over steps 1, 2 and so on to its order, and what that leads to."""

    terms: Array
    stock: Stock
    n_steps: Array
    """Of the paths, that each series reads."""
    n_orders: Array
    given: Array
    """Orders that are not to be chosen, else NaN."""
    width: int
    """1 for the order alone; all `OUTCOMES`; or those and then pairs of a smaller order and its cost."""
    settings: PlannerSettings

    @classmethod
    def of(cls, terms: Array, stock: Stock, reach: float, settings: PlannerSettings) -> Self:
        """To choose every order. Demand can be drawn for `reach` steps, and must be for the first cycle."""
        first_cycle = terms["lead_time"] + terms["review_period"]
        n_steps = np.minimum(wanted_steps(terms, settings), np.maximum(reach, first_cycle))
        given = np.full(len(terms), np.nan)
        return cls(terms, stock, n_steps.astype(np.int64), _n_orders(terms, settings), given, 1, settings)

    def described(self, curves: bool = False) -> Self:
        """With all `OUTCOMES`, and optionally the curves of costs."""
        return self._replace(width=len(OUTCOMES) + 2 * self.settings.curve_points * curves)

    def take(self, series: Array) -> Self:
        """For some of the series."""
        stock = self.stock._replace(amount=self.stock.amount[series], last=self.stock.last[series])
        own = {name: getattr(self, name)[series] for name in ("terms", "n_steps", "n_orders", "given")}
        return self._replace(stock=stock, **own)

    def shape(self, n_samples: int) -> tuple[int, int]:
        """See `PathMap`."""
        return self.width, 1

    def __call__(self, series: Array, paths: Array) -> Array:
        """See `PathMap`."""
        result, (amount, first, last) = np.empty((len(series), self.width)), self.stock
        own = (values[series] for values in (self.n_steps, self.n_orders, self.given))
        draws = np.require(paths, np.float32, ["C", "W"])
        batches = amount[series], first.copy(), last[series]
        rollout.plan(draws, self.terms[series], *batches, *own, self.settings, result)
        return result[..., None]


def place(
    run: Callable[[OrderMap], Array],
    rule: OrderMap,
    budget: Limit | None,
    capacity: Limit | None,
    describe: bool,
) -> Array:
    """(series, 1 or OUTCOMES) orders within the limits. `run` applies a map to every series' paths."""
    if budget is not None or capacity is not None:
        table = run(rule.described(curves=True))
        outcomes, points = table[:, : len(OUTCOMES)], table[:, len(OUTCOMES) :]
        curves = Curves(points[:, ::2], points[:, 1::2], outcomes[:, OUTCOMES.index("lot")])
        room = capacity and capacity.less(outcomes[:, OUTCOMES.index("stock_at_arrival")])
        rule = rule._replace(given=share_out(curves, *filter(None, (room, budget))))
        if not describe:
            return rule.given[:, None]
    return run(rule.described() if describe else rule)


def wanted_steps(terms: Array, settings: PlannerSettings) -> Array:
    """The steps of demand that each series' order looks at."""
    played, life = _n_orders(terms, settings) * terms["review_period"], terms["shelf_life"]
    until_expiry = np.where(life < np.inf, np.minimum(life, settings.later_periods), 0)
    return np.asarray(terms["lead_time"] + np.maximum(played, until_expiry), np.int64)


def _n_orders(terms: Array, settings: PlannerSettings) -> Array:
    cycle = terms["review_period"]
    stands_alone = (terms["fill_rate"] > 0) | ((terms["shelf_life"] <= cycle) & ~terms["backorders"])
    usual = np.clip(settings.later_periods // cycle, 1, settings.later_orders)
    in_transit = np.minimum(settings.lead_share * terms["lead_time"] // cycle, 2 * settings.later_orders)
    return np.where(stands_alone, 1, 1 + np.maximum(usual, in_transit).astype(np.int64))
