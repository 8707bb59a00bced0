"""The tuned constants of the built-in experts. A fitted combiner keeps those that it was fitted with."""

from typing import NamedTuple


class FeatureSettings(NamedTuple):
    """What an expert is shown of the past. Chosen on the day-ahead prices of four markets."""

    lookback: int = 14
    """Cycles that a forecast looks back: two weeks of days, so that each weekday is seen twice."""
    week: int = 7
    """Cycles in the longer pattern."""
    lags: tuple[int, ...] = (1, 2, 3, 7, 14)
    """The cycles back whose blocks are features: the last days, and the same weekday."""
    scale_half_life: float = 5
    """In cycles, of the centre and the spread. It is short, so that a new level is soon the usual one."""
    farthest: float = 30
    """Spreads from the centre that a forecast may lie, since undoing asinh magnifies its error."""
    parts: tuple[int, int, int] = (12, 6, 4)
    """Parts that a cycle is cut into where its shape matters much, some and little."""
    similarity: tuple[float, ...] = (1.0, 0.7, 0.7, 0.7, 2.0, 0.5, 0.5)
    """How much these count in the likeness of two origins: the last cycle, the one before, that a week ago,
    the week's mean shape, the very last value, the week's levels, and the place of zero."""
    weekday_weight: float = 1.5
    """The same for the weekday, which sets days apart more than any one price does."""
    regressor_weight: float = 0.7
    """The same for a regressor's level. Its changes count in full, since prices follow those."""


class ExpertSettings(NamedTuple):
    """How one expert learns."""

    bend: float
    """Of the variance-stabilising transform: the smaller, the more it damps spikes."""
    half_life: float
    """Of a cycle's weight."""
    memory: int
    """The most cycles to learn from."""
    refit_every: int
    features: FeatureSettings = FeatureSettings()


SETTINGS = {
    "arx": ExpertSettings(bend=4, half_life=60, memory=240, refit_every=8),
    "boosting": ExpertSettings(bend=2, half_life=365, memory=1000, refit_every=32),
    "kernel": ExpertSettings(bend=2, half_life=730, memory=1000, refit_every=8),
    "network": ExpertSettings(bend=2, half_life=365, memory=1000, refit_every=32),
}
"""The linear expert has few parameters, so it can follow the latest months. The others need years."""
