"""What an order depends on besides demand: each series' terms of supply, and its stock."""

from typing import NamedTuple

import numpy as np

from sktime_coherent._core.typing import Array

TERMS = np.dtype(
    [
        ("lead_time", "i8"),
        ("review_period", "i8"),
        ("shelf_life", "f8"),  # infinite for goods that keep
        ("backorders", "?"),
        ("holding_cost", "f8"),
        ("shortage_cost", "f8"),
        ("waste_cost", "f8"),
        ("fill_rate", "f8"),  # 0 to go by the costs
        ("unit", "f8"),  # of the sales; 0 for any fraction
        ("pack_size", "f8"),  # 0 for the unit
        ("min_order", "f8"),
        ("max_order", "f8"),
    ],
    align=True,
)
"""A record for each series."""


class Stock(NamedTuple):
    """The stock on hand and on order, as batches. Steps count from 1, and the oldest batch sells first."""

    amount: Array
    """(series, batches). A negative amount is a backlog."""
    first: Array
    """(batches,) the step at whose start each is on the shelf."""
    last: Array
    """(series, batches) the step at whose end each expires, or infinity."""

    @classmethod
    def of(cls, on_hand: Array, lives: Array, on_order: Array, steps: Array, shelf_life: Array) -> "Stock":
        """From what is on hand with `lives` periods left, and what arrives at `steps`."""
        first = np.concatenate([np.ones(on_hand.shape[1]), steps]).astype(np.int64)
        last = np.hstack([np.broadcast_to(lives, on_hand.shape), steps - 1 + shelf_life[:, None]])
        return cls(np.hstack([on_hand, on_order], dtype=float), first, last.astype(float))


def whole_lots(amount: Array, lot: Array, up: bool) -> Array:
    """`amount` rounded up or down to a multiple of `lot`, where that is not 0."""
    step = np.where(lot > 0, lot, 1)
    count = np.ceil(amount / step - 1e-9) if up else np.floor(amount / step + 1e-9)
    return np.where(
        lot > 0, np.where(step < 1, count / (1 / step), count * step), amount
    )  # 3 * 0.1 is not 0.3
