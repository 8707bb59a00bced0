"""The tuned constants of the item model. A fitted model keeps those that it was fitted with."""

from typing import NamedTuple


class ItemSettings(NamedTuple):
    """Chosen on rolling origins of daily, weekly and monthly data, from slow movers to whole stores."""

    years: float = 3.2
    """Of history that is read: three of each season. Coarse calendars get at least `fewest_periods`."""
    fewest_periods: int = 100
    most_periods: int = 2700
    """Keeps the cost of hourly data in bounds: sixteen weeks."""
    sample: int = 1200
    """Series from which all that is common to them is learnt. More change little, and cost time."""
    batch: int = 2048
    """Series that are pooled with each other. So many fit in the cache, and hold their groups' evidence."""

    log_shift: tuple[float, float] = (0.02, 10.0)
    """Sales are logged after adding their mean times a + b * their share of zeros. So a smooth series is read
    in logs, and a slow mover as counts."""
    block_days: tuple[float, float] = (28, 56)
    """Effects are measured within blocks, which takes drift out. A longer history has the longer ones."""
    block_periods: int = 13
    """The fewest in a block."""
    memory_years: float = 3.0
    """After which a period counts half in the regressions."""
    huber: float = 1.1
    """Errors beyond so many standard deviations get less weight."""
    drifting: float = 0.03
    """A weak covariate is left out if it changes all the time, but in a day or more by less than this share
    of its variance, as a price index does. It would stand in for the level, and carry its drift on."""
    month_harmonics: int = 4
    """Enough for a payday."""
    strong: float = 0.1
    """A covariate that moves log sales this much gets after-effects, effects by weekday and on neighbours. A
    weaker one is fitted after the year, or it would stand in for the season."""
    usual_half_life: float = 4.0
    """In periods or, for daily data, weeks: of the price that customers have come to expect."""
    least_gain: float = 3e-4
    """A term is dropped if it explains a smaller share of the noise."""
    least_own_gain: float = 5e-3
    """A calendar term is the same for all series of a large panel, if their differences explain less than
    this."""
    closed_sales: float = 25.0
    """A time of the week is closed if it never had a sale where so many periods with sales were to be
    expected."""

    uses_year: bool = True
    year_discount: float = 0.8
    """What a year counts, relative to the next."""
    year_width_days: float = 10.0
    """Half the width of the yearly pattern's smooth part."""
    year_priors: tuple[float, float, float] = (0.8, 0.3, 1.0)
    """How much of other years' smooth pattern, detail and peaks recurs, where the history cannot tell."""
    year_doubt: float = 0.45
    """The standard deviation of those shares."""
    year_shrinkage: float = 0.2
    """The weight of no pattern, in years."""
    year_blocks: tuple[float, int] = (112, 2)
    """Days, and the fewest blocks, with a common level in measuring what recurs. In fewer, a slow season
    would pass for the level."""
    own_year: tuple[float, float] = (0.03, 0.1)
    """A series has more of a yearly pattern than its peers if that explains the first share of its variance,
    and has it in full from the second."""
    new_year_doubt: tuple[float, float] = (1.0, 0.1)
    """A yearly effect that was seen only once adds this share of its square to the variance of log sales. The
    square levels off at the second number, since a large effect is seldom chance."""
    growth_spreads: tuple[float, float] = (0.05, 0.15)
    """The standard deviations of a group's and of a series' own growth in a year."""
    growth_kept: float = 0.6
    """The share of a smooth series' growth that goes on in the next year."""
    peak: float = 6.0
    """Detail counts half as a peak where its square is so many times the typical one."""

    uses_peers: bool = True
    half_lives: tuple[float, ...] = (1.0, 3.0, 9.0, 27.0, 81.0, 243.0)
    """Of a series' rates, in periods. A backtest weights them."""
    shock: float = 1.2
    """A period moves the slower rates by at most so many usual errors, unless the two before it bear it
    out."""
    off_season: float = 0.2
    """A period that is expected to sell less than this share of the usual says nothing about the level."""
    surprising: float = 4.0
    """A run of zeros is taken for an outage if its log-probability is about this far below zero."""
    stages: tuple[int, ...] = (0, 2, 7, 28, 112)
    """A stage of the horizon is the steps after one of these, up to the next. Each has its own weights."""
    origins: int = 16
    """Of the backtest."""
    signal_to_noise: tuple[float, ...] = (0.3, 1.0, 3.0, 20.0)
    """The borders between kinds of series, each with its own weights: from slow movers to smooth totals."""
    young: int = 28
    """Periods for which a series is new, and after which an outage is long."""
    comeback: float = 0.005
    """The chance that a series in a long outage sells again, where the backtest has no such case."""
    rate_prior: tuple[float, ...] = (0.02, 0.08, 0.2, 0.3, 0.25, 0.1, 0.05)
    """Weights of the rates and the in-stock rate, where the backtest says little."""
    variance_prior: tuple[float, ...] = (1, 0.5, 0.5, 0.002, 0.3, 0.3, 0.3, 0.2, 0, 0.2, 0.03, 0.1)
    """The same for the terms of the variance."""
    strengths: tuple[float, float] = (200.0, 10.0)
    """Of those two priors."""
    firmer_if_driven: float = 50.0
    """The first is times 1 + this times the square of the share that covariates explain. Where they drive
    sales, what they leave comes in runs that a backtest takes for changes of level."""
    whole_weight: float = 3000.0
    """Of the prior that the rates' weights add up to 1, so that a backtest's chance trend is not carried
    on."""
    whole_weight_if_slow: float = 100.0
    """The same in a panel of slow movers. There, a decline of the old lines is no chance."""
    launch_spread: float = 0.9
    """The coefficient of variation of a new series' level, about that between series of one group."""
    counted: float = 4.0
    """Below this mean, in units, sales are negative binomial. Above it they have the backtest's own shape."""
    passing_days: float = 14
    """Errors about the level of so many days are the passing ones, whose dependence is measured."""
    link: float = 5.5
    """Standard errors by which two series must correlate to be drawn together. Many pairs are tried."""
