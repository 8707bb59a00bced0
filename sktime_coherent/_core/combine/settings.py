"""The tuned constants of the weights, the paths and the limits. A fitted estimator keeps its own."""

from typing import NamedTuple


class WeightSettings(NamedTuple):
    """Of the adaptive weights. Chosen on four experts' forecasts of four power markets."""

    slow: float = 365
    """Half-life in cycles of the correlations, which hardly change."""
    form: float = 5
    """Half-life of an expert's form. It is short, since a model that misses a new regime does so at once."""
    recent: float = 15
    """Half-life of the correction."""
    lasting: float = 0.1
    """Weight that an old cycle keeps in the correction."""
    penalty: float = 2.5
    """Of the correction, in cycles' worth of disagreement."""
    largest_error: float = 2.0
    """That the correction learns from, in units of its cycle's scale, so that spikes do not set it."""
    prior_cycles: float = 10
    """With this many cycles of errors, the data count as much as the structural weights."""
    enough_cycles: int = 30
    """For a column to be kept, though others have far more errors."""
    enough_shared: float = 0.8
    """If a smaller share of the cycles is complete, the experts with more of them are weighted on those."""
    stray_zeros: float = 3
    """Exact zeros are placeholders if this many times farther from the experts' median than usual."""
    stray_values: float = 10
    """Any values are faulty if they lie this many times farther from it than usual, and than the others'."""


class PathSettings(NamedTuple):
    """Of the paths of past errors. Chosen on the day-ahead prices of six markets and periods."""

    fast: float = 2
    """Half-life in cycles of the whole cycle's errors, in the volatility."""
    slow: float = 8
    """The same for each period's own errors, which are noisier."""
    disagreement: float = 0.25
    """Share of the volatility that follows how far the experts are apart."""
    largest_size: float = 8
    """In usual errors: the most that one counts in the volatility, so that a spike does not set it."""
    largest_error: float = 12
    """In volatilities: the most that a path repeats, so that an absurd value does not shift all quantiles."""
    slopes: tuple[tuple[float, ...], ...] = ((0.65, 0.35, 0.15, 0.2), (0.35, 0.65, 0.15, 0.1))
    """Of the logarithm of the upward and of the downward errors, on how high the forecast is, how low, how
    far from the last, and how wide its range. Errors are larger at the extremes, and most so outwards."""
    slope_doubt: float = 100
    """Cycles after which a series' own slopes count as much as those."""
    skew_doubt: float = 30
    """Cycles after which half of the skew of the errors is believed. The rest is mirrored."""
    warm_up: float = 0.3
    """Share of a history whose errors are not repeated, as the experts had too little to learn from."""
    longest_warm_up: int = 60
    """In cycles. After it, the experts improve too slowly to narrow the bands."""
    window: int = 365
    """The most cycles of given forecasts whose errors are repeated: a year holds every season once."""
    reweigh_every: int = 8
    """Cycles between the weights behind the combination's past errors. Daily ones take longer to no gain."""
    gap_scenarios: int = 24
    """Past cycles that show what a missing input might be. Each takes a forecast of every expert."""


class LimitSettings(NamedTuple):
    """When a history makes a floor or a cap plain."""

    fewest_values: float = 12
    """A shorter history makes nothing plain."""
    slightly_negative: float = 0.05
    """The least value is the floor if within this share of the mean below zero, as an idle plant's is."""
    visits: int = 5
    """Times that the values must have come back to an extreme. One long stay may be a step on a ladder."""
    pile: float = 3
    """How much more common it must be than the next value. The largest of small counts is rarer than that."""
    resting_cycles: int = 14
    """For which a period must have stayed on the floor to be held there. Days show each weekday twice."""
    most: float = 0.75
    """Share of those in which it must be known, and some other period must have left the floor."""
