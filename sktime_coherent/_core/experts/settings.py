"""The tuned constants of the built-in experts. A fitted combiner keeps those that it was fitted with."""

from typing import Any, NamedTuple


class HistorySettings(NamedTuple):
    """How gaps and holidays are read."""

    most_missing: float = 1 / 8
    """A cycle with a larger share of its periods missing is not learnt from."""
    rare_zeros: float = 0.1
    """A regressor's exact zeros can be placeholders if they are a smaller share of its values than this."""
    far_from_zero: float = 0.2
    """They are if its other values all exceed this share of the highest, as a load's do."""
    holiday_odds: float = -5
    """Log-odds that a working day is a holiday, before any evidence. At minus infinity there are none."""
    holiday_evidence: float = 4
    """The most that one day adds to them, so that it takes two days to make a holiday."""
    holiday_half_life: float = 100
    """In days, of the usual difference between Sundays and working days. It changes with the season."""


class CurveSettings(NamedTuple):
    """One fit of the recent values to the regressors. See `local_curves`."""

    between_cycles: float
    """Weight of the changes from cycle to cycle in the slopes, beside the movement within cycles."""
    own_shape: bool
    """Whether each period keeps its usual distance from the line. If not, the curve explains the shape."""
    penalty: float = 0.02
    """Of the slopes. It is small, since a fortnight of hours pins down a few regressors."""
    bandwidth: float = 0.35
    """Of the curve, in standard deviations of the line."""
    doubt: float = 0.05
    """Values' worth of weight on the line itself, which the curve returns to where it has no data."""


class FeatureSettings(NamedTuple):
    """What an expert is shown of the past. Chosen on the day-ahead prices of five markets."""

    lookback: int = 14
    """Cycles that a forecast looks back: at least two weeks of days, so that each weekday is seen twice."""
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
    """The same for the weekday and the time of year, which set days apart more than any one price does."""
    regressor_weight: float = 0.7
    """The same for a regressor's level. Its changes count in full, since prices follow those."""
    curve_weight: float = 2.0
    """The same for a curve's forecast, the best single guide, and for its very last error."""
    curves: tuple[CurveSettings, ...] = (CurveSettings(1, True), CurveSettings(0, False))
    """The first follows the weather from day to day, and the second is the merit order."""
    calendar: bool = True
    """Whether days show their time of year and their holidays."""
    shortest_year: int = 330
    """Days that it takes to learn from the time of year. With fewer it would act as a trend."""
    saturday: float = 0.6
    """How much of a Sunday a Saturday is."""
    spike: float = 8
    """Usual deviations from which a lone value counts less the farther out it lies."""
    largest_regressor: float = 6
    """In standard deviations. A regressor beyond it is more likely wrong than extreme."""
    largest_target: float = 10
    """In spreads. No regression could learn to forecast what lies beyond it."""


class ArxSettings(NamedTuple):
    """Ridge penalties, in cycles' worth of data."""

    common_penalty: float = 1.0
    """Of the slopes that all blocks share, which many values pin down."""
    own_penalty: float = 8.0
    """Of a block's departure from them."""


class BoostingSettings(NamedTuple):
    """Twice the trees gain 0.1% in the combination, and take twice as long."""

    trees: int = 200
    depth: int = 6
    """At most 8, since a leaf's number is a byte."""
    rate: float = 0.08
    bins: int = 32
    rows_per_tree: int = 5000
    """The blocks of a cycle say much the same, so a sample of them is enough."""
    features_per_split: int = 12
    leaf_penalty: float = 20.0


class KernelSettings(NamedTuple):
    """The error is flat from half to twice each of these."""

    noise: float = 0.4
    """Relative to the Matérn kernel."""
    linear: float = 0.5
    """Likewise, the weight of the linear kernel."""
    kept: float = 0.0
    """Share of the last cycle in the forecast that the regression improves on."""
    kept_curve: float = 0.5
    """Share of the curves' forecast in it."""
    by_fit: float = 0.7
    """Share of a cycle's noise that follows how badly a first fit explains it."""


class NetworkSettings(NamedTuple):
    """Longer training and wider layers fit the noise."""

    steps: int = 600
    batch: int = 256
    rate: float = 0.008
    decay: float = 1.0
    widths: tuple[int, int] = (64, 32)
    noise: float = 0.15
    """Times the difference of two other rows, so that it has the inputs' own correlations."""
    huber: float = 0.2
    """Small, so that the loss is nearly the absolute error."""
    kept: float = 0.5
    """Share of the last cycle in the forecast that the network improves on."""


class ExpertSettings(NamedTuple):
    """How one regression expert learns."""

    bend: float
    """Of the variance-stabilising transform: the smaller, the more it damps spikes."""
    half_life: float
    """Of a cycle's weight."""
    memory: int
    """The most cycles to learn from."""
    refit_every: int
    learner: Any
    """The settings of its own kind of regression."""
    features: FeatureSettings = FeatureSettings()
    refits_per_doubling: int = 4
    """Of a short history, to which each cycle adds much. The quick experts can afford more."""
    young: FeatureSettings = FeatureSettings()
    """In place of `features` until their `shortest_year`: there are too few long lookbacks to learn from."""


_MONTH = FeatureSettings(lookback=28, scale_half_life=10)
_TWO_MONTHS = FeatureSettings(lookback=56, scale_half_life=25)
SETTINGS = {
    "arx": ExpertSettings(3, 365, 1000, 32, ArxSettings(), refits_per_doubling=16),
    "boosting": ExpertSettings(2, 730, 1460, 64, BoostingSettings()),
    "kernel": ExpertSettings(2, 1000, 1460, 32, KernelSettings(), _MONTH, refits_per_doubling=16),
    "network": ExpertSettings(2, 1000, 1460, 64, NetworkSettings(), _TWO_MONTHS, refits_per_doubling=8),
}
"""The curves follow the last weeks, so the regressions on top of them can learn from years. No lookback is
best, but experts with different ones err differently, which is worth 1% in their combination."""
