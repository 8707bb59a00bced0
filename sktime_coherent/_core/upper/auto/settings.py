"""The tuned constants of the default upper model. A fitted model keeps those that it was fitted with."""

from typing import NamedTuple


class AutoSettings(NamedTuple):
    """Chosen on rolling origins of daily, weekly, monthly and quarterly retail data."""

    sparse: float = 0.1
    """A series with a larger share of zeros keeps its own scale, and its rare sales are not outliers."""
    offset: float = 0.1
    """Added to values, in units of their mean, before a root is taken, which is too steep near zero."""
    clip: float = 3.5
    """Errors beyond this many mean absolute errors are outliers."""
    scale_rate: float = 0.08
    """The rate at which that mean adapts."""

    uses_dates: bool = True
    """Whether the time of the year and of the month have effects."""
    windows: tuple[tuple[int, int], ...] = ((-1, -1), (1, 1), (-2, -2), (-6, -3), (2, 4))
    """First and last period, relative to an event, of each stretch with an effect of its own."""
    level_rate: float = 0.25
    """Of the level under the regression. It is fast, so that drift does not pass for an effect."""
    memory: float = 700
    """Periods after which a value counts half in the regression."""
    borrowed: float = 0.35
    """Coefficients are shrunk towards this share of their mean over series."""
    year_doubt: float = 4.0
    """In few years, drift passes for a yearly pattern: its penalty is times 1 + this / years."""

    trend_rate: float = 0.4
    """Of the level whose lag shows a trend."""
    slope_rates: tuple[float, ...] = (0.005, 0.15, 0.03)
    """Of the long-run slope, and of the recent ones that limit it. Without any there is no trend."""

    level_rates: tuple[float, ...] = (0.15, 1.0, 0.4, 0.05, 0.015, 0.004)
    """Of the smoothers' levels. The first is the reference, and the others are measured from it."""
    season_rates: tuple[float, ...] = (0.3, 0.08)
    season_base_rate: float = 0.7
    """Per season, of the level from which seasonal deviations are measured."""
    shift: float = 6.0
    """A slow level restarts when it lags by this many times its usual gap, which shows a lasting shift."""
    gap_rate: float = 0.01
    """The rate at which that usual gap adapts."""
    year_rate: float = 0.4
    """Of the deviations 52 weeks apart. They keep the weekday, as many holidays do and dates do not."""
    year_base_rate: float = 0.02
    """Per period, of the level from which those are measured."""
    prior: tuple[float, ...] = (0.05, 0.2, 0.2, 0.05, 0.0, 0.1, 0.4)
    """Weights of the other levels and the seasons, where the backtest says nothing."""
    common_scale: float = 0.5
    """Of the smoothers' means over series, which are thus shrunk harder than a series' own."""
    neighbours: int = 8
    """Each series also sees the levels of so many others, whose changes are most like its own."""
    rescales: bool = True
    """Whether the backtest may enlarge or shrink the regression's effects."""
    penalties: tuple[float, float] = (1.0, 300.0)
    """Of the smoothers' weights that all series share, and of each series' departure from those."""

    level_power: float = 0.65
    """The spread goes with this power of the forecast: between a count's and a constant share's."""
    volatility_power: float = 0.3
    """And with this power of the size of recent one-step errors."""
    peak_doubt: float = 0.3
    """A brief peak or dip, which never repeats exactly, adds this share of its height to the error."""
    growth_power: float = 0.35
    """Beyond the last step of the backtest, the spread grows with this power of the step."""
    lasting: float = 0.1
    """The share of an error's variance that is the same at every step, beyond what its growth shows."""
    widening: float = 1.03
    """The backtest flatters, since the penalties and weights have seen its outcomes."""
    few_widening: float = 0.8
    """The more so, the fewer they are: this over the root of their number is added."""
    extra_tail: float = 0.08
    """Its spread is uncertain too, which adds this to the inverse degrees of freedom."""
