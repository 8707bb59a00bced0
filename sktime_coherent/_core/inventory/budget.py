"""Share a budget or a capacity among orders, so that the least is lost by cutting them."""

from typing import NamedTuple

import numpy as np

from sktime_coherent._core.inventory.terms import whole_lots
from sktime_coherent._core.typing import Array

_HALVINGS, _ROUNDS = 50, 6


class Limit(NamedTuple):
    """What groups of series may use of one resource."""

    group: Array
    """(series,) positions in `amount`."""
    amount: Array
    use: Array
    """(series,) of a unit."""

    def used(self, units: Array) -> Array:
        """What each group uses for these (series,) `units`."""
        return np.bincount(self.group, self.use * units, len(self.amount))

    def less(self, units: Array) -> "Limit":
        """What is left beside these `units`."""
        return self._replace(amount=np.maximum(self.amount - self.used(units), 0))


class Curves(NamedTuple):
    """Each series' cost at some allowed orders, from none to its best. It is linear between them."""

    sizes: Array
    """(series, points), ascending. The second is the least order above none."""
    costs: Array
    lot: Array
    """(series,) the step between allowed orders."""

    def up_to(self, most: Array) -> "Curves":
        """Without the orders above the allowed (series,) orders `most`."""
        widths = np.diff(self.sizes)
        covered = np.clip((most[:, None] - self.sizes[:, :-1]) / np.where(widths > 0, widths, 1), 0, 1)
        costs = np.cumsum(np.hstack([self.costs[:, :1], covered * np.diff(self.costs)]), axis=1)
        return Curves(np.minimum(self.sizes, most[:, None]), costs, self.lot)


def share_out(curves: Curves, *limits: Limit) -> Array:
    """The orders of least total cost within all `limits`.

    Each group gets the price of the resource at which its orders just fit (Lagrangian relaxation). Several
    resources are priced in turn. What whole lots leave over then goes to the series that save most by it.
    """
    limits = tuple(limit._replace(amount=limit.amount * (1 + 1e-12)) for limit in limits)
    if all((limit.used(curves.sizes[:, -1]) <= limit.amount).all() for limit in limits):
        return curves.sizes[:, -1]
    charges, n_rounds = np.zeros((len(limits), len(curves.lot))), _ROUNDS if len(limits) > 1 else 1
    for left in range(n_rounds, 0, -1):
        for number, limit in enumerate(limits):
            if left > 1:  # in the last round prices only rise, which keeps the other limits met
                charges[number] = 0
            charges[number] += _charge(curves, charges.sum(axis=0), limit)
    return _topped_up(curves, _cheapest(curves, charges.sum(axis=0)), limits, charges.sum(axis=0))


def _cheapest(curves: Curves, charge: Array) -> Array:
    """The best orders if each unit costs a further (series,) `charge`."""
    return curves.sizes[
        np.arange(len(charge)), (curves.costs + charge[:, None] * curves.sizes).argmin(axis=1)
    ]


def _charge(curves: Curves, others: Array, limit: Limit) -> Array:
    """The least (series,) charge on a unit, beside the `others`, at which the orders fit the `limit`."""
    uses = curves.sizes * limit.use[:, None]
    savings = (curves.costs[:, :1] - curves.costs) / np.where(uses > 0, uses, np.inf)
    low, high = np.zeros((2, len(limit.amount)))
    np.maximum.at(high, limit.group, 2 * savings.max(axis=1))
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        fits = limit.used(_cheapest(curves, others + middle[limit.group] * limit.use)) <= limit.amount
        low, high = np.where(fits, low, middle), np.where(fits, middle, high)
    return np.asarray(high[limit.group] * limit.use)


def _topped_up(curves: Curves, orders: Array, limits: tuple[Limit, ...], charge: Array) -> Array:
    """`orders`, raised in place while there is room, first where that saves most for its `charge`."""
    rows, charge = np.arange(len(orders)), np.maximum(charge, 1e-100)
    while True:
        left = [limit.amount - limit.used(orders) for limit in limits]
        room = np.min(
            [rest[limit.group] / limit.use for limit, rest in zip(limits, left, strict=True)], axis=0
        )
        most = whole_lots(orders + room, curves.lot, up=False)
        within = curves.up_to(np.where(most >= curves.sizes[:, 1], np.minimum(most, curves.sizes[:, -1]), 0))
        more = within.sizes - orders[:, None]
        is_more = more > curves.lot[:, None] / 2
        savings = (curves.up_to(orders).costs[:, -1:] - within.costs) / np.where(is_more, more, np.inf)
        point = savings.argmax(axis=1)
        queue = np.argsort(-savings[rows, point] / charge, kind="stable")
        queue = queue[savings[queue, point[queue]] > 0]
        if len(queue) == 0:
            return orders
        served = np.ones(len(queue), bool)
        for limit, rest in zip(limits, left, strict=True):
            by_group = np.argsort(limit.group[queue], kind="stable")
            series = queue[by_group]
            group, total = limit.group[series], np.cumsum(more[series, point[series]] * limit.use[series])
            head = np.searchsorted(group, group)
            fits = total - np.append(0, total)[head] <= rest[group]
            served[by_group] &= fits | (head == np.arange(len(queue)))
        orders[queue[served]] = within.sizes[queue[served], point[queue[served]]]
