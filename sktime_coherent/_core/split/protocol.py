"""What the split asks of the distribution of some bottom series."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from sktime_coherent._core.split.adjust import Sums
from sktime_coherent._core.typing import Array


class Totals(NamedTuple):
    """Draws of some branches at some steps."""

    steps: Array
    draws: Array
    """(branches, steps, samples)."""
    scale: Array
    """(branches, steps) their means, over what their series expect."""
    pull: Array
    """(branches, steps) their correlation with what their series have in common."""
    scores: Array
    """Like `draws`, as normal scores."""
    chance: Array
    """(steps, samples) uniform numbers for rounding."""
    seed: int

    def take(self, branches: Array | slice = slice(None), positions: Array | slice = slice(None)) -> "Totals":
        """Some of the branches, at some of the steps."""
        draws, scale, pull, scores = (
            field[branches][:, positions] for field in (self.draws, self.scale, self.pull, self.scores)
        )
        return Totals(self.steps[positions], draws, scale, pull, scores, self.chance[positions], self.seed)


class Expected(NamedTuple):
    """(branches, steps) sums over the series of a part, for each of its branches in ascending order."""

    mean: Array
    common_sd: Array
    """The standard deviation that they have in common."""
    own_variance: Array
    """The rest of their sum's variance."""
    unit: Array
    """(branches,) the finest step between their possible values; 0 if some have none."""
    whole: bool
    """Whether all those values are whole numbers."""

    @property
    def variance(self) -> Array:
        """That of the sums."""
        return self.common_sd**2 + self.own_variance


class Law(Protocol):
    """The joint distribution of the bottom series of one part."""

    def expected(self, steps: Array) -> Expected:
        """What its series expect at the `steps`."""

    def sums(self, totals: Totals) -> Sums:
        """For each of its branches, the sums of its draws before they are moved to meet the `totals`."""

    def draws(self, totals: Totals, sums: Sums, shares: Array) -> Iterator[tuple[Array, Array]]:
        """Some series at a time, with their (series, steps, samples) draws, valid until the next.

        They add up to the part's `shares` of the totals.
        """
