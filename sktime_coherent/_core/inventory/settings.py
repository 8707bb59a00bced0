"""The tuned constants of the planner."""

from typing import NamedTuple


class PlannerSettings(NamedTuple):
    """Chosen against dynamic programming, on lost sales, packs and shelf lives."""

    later_orders: int = 4
    """The orders that are played after the one to choose. More gain nothing at lead times up to 7."""
    later_periods: int = 14
    """Fewer orders are played where they would cover more periods than this. Long cycles hardly interact."""
    lead_share: float = 0.6
    """Up to twice as many are played, to cover this share of a long lead time. At 14 that saves up to 3%."""
    coarse_lot: float = 1.0
    """Later orders are rounded to lots where a lot exceeds this many standard deviations of their need.
    Rounding finer lots adds more noise than realism."""
    fine_steps: float = 1000.0
    """Goods without a unit are ordered in a power of ten, of which a period's demand holds at least these."""
    curve_points: int = 17
    """The orders, from none to the best, whose cost is taken to share out a budget."""
