"""The stock of some series, as real periods pass."""

import numpy as np

from sktime_coherent._core.inventory.terms import Stock, whole_lots
from sktime_coherent._core.typing import Array

_CRUMB = 1e-9
"""Of a period's demand. Sums of fractions leave such amounts, which are no stock."""


class Shelf:
    """Stock on hand and under way, changed in place.

    Attributes
    ----------
    on_hand : (series, lives) array
        Column k can be sold for k + 1 more periods. Goods that keep, and a backlog, are in the first.
    on_order : (series, steps) array
        Column k arrives at the start of step k + 1.
    """

    def __init__(self, terms: Array, opening: Stock) -> None:
        self.terms, self._rows, self._perishes = terms, np.arange(len(terms)), terms["shelf_life"] < np.inf
        self._fresh = np.where(self._perishes, terms["shelf_life"] - 1, 0).astype(int)
        self.on_hand = np.zeros((len(terms), self._fresh.max() + 1))
        self.on_order = np.zeros((len(terms), max(terms["lead_time"].max() + 1, opening.first.max())))
        for amount, first, last in zip(opening.amount.T, opening.first, opening.last.T, strict=True):
            if first > 1:
                self.on_order[:, first - 1] += amount
            else:
                self.on_hand[self._rows, np.minimum(last - 1, self._fresh).astype(int)] += amount

    @property
    def position(self) -> Array:
        """On hand and on order, less any backlog."""
        return self.on_hand.sum(axis=1) + self.on_order.sum(axis=1)

    def up_to(self, level: Array) -> Array:
        """The least allowed orders that lift the position to `level`, or else the largest."""
        terms, gap = self.terms, level - self.position
        lots = whole_lots(
            np.where(gap > 0, np.maximum(gap, terms["min_order"]), 0), terms["pack_size"], up=True
        )
        return self.allowed(np.minimum(lots, terms["max_order"]))

    def allowed(self, orders: Array) -> Array:
        """`orders` rounded down to whole packs, and to none below the minimum."""
        lots = whole_lots(orders, self.terms["pack_size"], up=False)
        return np.where(lots >= self.terms["min_order"], lots, 0)

    def play(self, orders: Array, demand: Array) -> tuple[Array, Array, Array]:
        """Place `orders` and let a period pass. Return the stock on offer, what was left, and the waste.

        A backlog counts as negative stock.
        """
        self.on_order[self._rows, self.terms["lead_time"]] += orders
        self.on_hand[self._rows, self._fresh] += self.on_order[:, 0]
        self.on_order = np.pad(self.on_order[:, 1:], ((0, 0), (0, 1)))
        owed = -np.minimum(self.on_hand, 0).sum(axis=1)
        offered = np.cumsum(self.on_hand.clip(min=0), axis=1) - owed[:, None]
        left = offered - demand[:, None]
        left[np.abs(left) < _CRUMB * demand[:, None]] = 0
        kept = np.diff(left.clip(min=0), axis=1, prepend=0)
        self.on_hand = np.where(self._perishes[:, None], np.pad(kept[:, 1:], ((0, 0), (0, 1))), kept)
        self.on_hand[:, 0] += np.minimum(left[:, -1], 0) * self.terms["backorders"]
        offer = np.where(left[:, -1] == 0, demand, offered[:, -1])
        return (
            offer,
            np.where(self.terms["backorders"], left[:, -1], left[:, -1].clip(min=0)),
            kept[:, 0] * self._perishes,
        )
