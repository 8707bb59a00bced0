"""Episodes to train on, and the simulator behind the shipped heads."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from sktime_coherent._core.typing import Array

FAMILIES = ("weibull", "gamma", "lognormal", "normal", "negative binomial", "log-logistic")
_PACE = {52: 4, 12: 12, 4: 24}
"""By the periods in a year: how many days' drift one of them holds. Sums over days smooth some away."""
_FAMILY_SHARES = (0.24, 0.2, 0.17, 0.09, 0.25, 0.05)


@dataclass(frozen=True, eq=False)
class Episodes:
    """Histories of sales and stock-outs.

    Attributes
    ----------
    sales : array of shape (episodes, periods)
        NaN is unknown.
    sold_out : boolean array of shape (episodes, periods)
        Where demand was at least the sales.
    demand : array of shape (episodes, periods), optional
        True demand, if a simulator knows it. It is then the target of training, and never an input.
    sp : int
        Periods in the season: 7 for daily data, 1 for none.
    units : array of shape (episodes,), optional
        The step between possible values: 1 for counts, 0 for none. By default it is read off the sales.
    covariates : array of shape (episodes, periods, covariates), optional
    n_days : int
        For parts of a day, the days of the week; else 0.
    phase : array of shape (periods,), optional
        Each period's place among the season, or the week. By default they follow each other from 0.
    """

    sales: Array
    sold_out: Array
    demand: Array | None = None
    sp: int = 1
    units: Array | None = None
    covariates: Array | None = None
    n_days: int = 0
    phase: Array | None = None

    def __post_init__(self) -> None:
        shape = np.shape(self.sales)
        if len(shape) != 2 or np.isinf(self.sales).any() or np.less(self.sales, 0).any():
            raise ValueError(
                "sales must be an (episodes, periods) array without negative or infinite values."
            )
        wanted = {
            "sold_out": shape,
            "demand": shape,
            "units": shape[:1],
            "covariates": shape,
            "phase": shape[1:],
        }
        for name, expected in wanted.items():
            value = getattr(self, name)
            if value is not None and np.shape(value)[: -1 if name == "covariates" else None] != expected:
                raise ValueError(
                    f"{name} has the shape {np.shape(value)}, which does not fit sales of {shape}."
                )


def simulate_episodes(
    rng: np.random.Generator, n_episodes: int = 128, cycles: float = 0.12, coarse: bool = False
) -> Episodes:
    """Draw episodes of one length from the broad prior that the shipped heads are trained on.

    Demand comes from six families at scales from 0.05 to 500, as counts or fractions. Some of it is
    independent from day to day. The rest has weekdays, drift, jumps, cycles, promotions, spikes, closed
    days and spells without demand. `stock_shelves` censors it.

    Parameters
    ----------
    rng : numpy.random.Generator
    n_episodes : int, default 128
    cycles : float, default 0.12
        The share of the moving series with a cycle of 3 to 45 periods, besides their season.
    coarse : bool, default False
        Weeks, months and quarters in place of days. Demand moves further in a period, many series are lumpy
        slow movers, and some fade or stop selling.

    Returns
    -------
    Episodes
    """
    n_days = int(rng.choice([24, 80, 200, 400, 1000], p=[0.25, 0.3, 0.25, 0.17, 0.03]))
    sp = int(rng.choice([7, 1, 12], p=[0.86, 0.1, 0.04]))
    if coarse:
        sp = int(rng.choice(list(_PACE), p=[0.47, 0.47, 0.06]))
        n_days = min(n_days, 200 if sp == 52 else 80)
    dice = _Dice(rng, n_episodes, n_days, _PACE[sp] if coarse else 1)
    slow = dice.chance(0.45) if coarse else np.zeros((n_episodes, 1), bool)
    lively = dice.chance(0.9 if coarse else 0.58)
    pattern = _season(dice, sp) * (lively & dice.chance(0.4 if coarse else 0.85))
    covariates = None
    if rng.random() < 0.15:
        covariates = (rng.random(dice.shape) < dice.between(0.03, 0.4))[..., None].astype(np.float32)
        pattern = pattern + covariates[..., 0] * dice.normal(0.4, 0.4) * dice.chance(0.7)
    usual = dice.between(2, 500)
    usual = np.where(slow | dice.chance(0.05 if coarse else 0.15), dice.between(0.05, 3), usual)
    relative = np.exp(
        np.clip(pattern + _movement(dice, cycles, sp if coarse else 365) * (lively & dice.chance(0.9)), -5, 5)
    )

    cv = np.where(lively, dice.between(0.1, 0.9), dice.between(0.15, 1.5))
    cv = np.where(dice.chance(0.03), dice.between(0.01, 0.15), cv)
    if coarse:
        cv = np.where(slow & dice.chance(0.5), dice.between(0.5, 2.5), cv)
        cv = np.where(~slow & dice.chance(0.3), dice.between(0.03, 0.3), cv)
    swings = _season(dice, sp) * 0.4 * dice.chance(0.5) + _wander(dice, 0.97) * 0.25 * dice.chance(0.4)
    cv = np.clip(cv * np.exp(lively * swings) * relative ** -(0.5 * rng.random((n_episodes, 1))), 0.005, 2.5)
    family = rng.choice(len(FAMILIES), n_episodes, p=_FAMILY_SHARES)
    family[slow[:, 0]] = FAMILIES.index("negative binomial")
    demand = np.empty(dice.shape)
    for number, name in enumerate(FAMILIES):
        rows = family == number
        demand[rows] = _draw(rng, name, (usual * relative)[rows], cv[rows])
    demand *= _upsets(dice, lively, sp)

    counts = (family == FAMILIES.index("negative binomial"))[:, None] | (dice.chance(0.3) & (usual > 1))
    demand = np.where(counts, np.rint(demand), demand)
    units = counts[:, 0].astype(float)
    stock = stock_shelves(rng, demand, usual * np.exp(pattern * dice.chance(0.6)), units)
    sales = np.minimum(demand, stock)
    sales[rng.random(dice.shape) < dice.between(0.01, 0.3) * dice.chance(0.05)] = np.nan
    return Episodes(sales, demand >= stock, demand, sp, units, covariates)


def stock_shelves(rng: np.random.Generator, demand: Array, guess: Array, units: Array) -> Array:
    """The stock that a mix of realistic policies would hold against (episodes, periods) `demand`.

    Each starts from a multiple of `guess`, at times far off. Some keep it; most then steer towards a
    service level by their own stock-outs. Some have noisy or failed deliveries, and some never run out.
    """
    dice = _Dice(rng, *demand.shape)
    error = np.where(dice.chance(0.08), dice.normal(-1.5, 1.2), dice.normal(0.0, 0.55))
    level = np.where(dice.chance(0.5), rng.uniform(0.25, 0.9, error.shape), 1 - dice.between(0.01, 0.15))
    waits = np.where(dice.chance(0.1), np.inf, dice.between(1, 60))[:, 0]
    pace = dice.between(0.01, 0.25)[:, 0]
    plan = guess * np.exp(rng.normal(size=dice.shape) * dice.between(0.05, 0.6) * dice.chance(0.4))
    failed = rng.random(dice.shape) < dice.between(0.02, 0.4) * dice.chance(0.15)
    plan = plan * np.where(failed, np.maximum(rng.uniform(-0.4, 1, dice.shape), 0), 1)
    stock, offset, level = np.empty(dice.shape), error[:, 0], level[:, 0]
    for day in range(demand.shape[1]):
        wanted = plan[:, day] * np.exp(offset)
        stock[:, day] = np.where(units > 0, np.ceil(wanted), wanted)
        rate = (day >= waits) * ~failed[:, day] * np.maximum(pace, 3 / (np.maximum(day - waits, 0) + 4))
        offset = np.clip(offset + rate * ((demand[:, day] >= stock[:, day]) - (1 - level)), -7, 7)
    return np.where(dice.chance(0.12), np.inf, stock)


class _Dice:
    """Random columns with one value for each episode. A period moves demand `pace` times as far as a day."""

    def __init__(self, rng: np.random.Generator, n_episodes: int, n_days: int, pace: int = 1) -> None:
        self.pace = pace
        self.rng, self.shape, self.days = rng, (n_episodes, n_days), np.arange(n_days)

    def chance(self, share: float) -> Array:
        return self.rng.random((self.shape[0], 1)) < share

    def between(self, low: float, high: float) -> Array:
        """Uniform in logs."""
        return np.exp(self.rng.uniform(np.log(low), np.log(high), (self.shape[0], 1)))

    def normal(self, mean: float, sd: float) -> Array:
        return self.rng.normal(mean, sd, (self.shape[0], 1))

    def events(self, rate: Array) -> Array:
        return self.rng.random(self.shape) < rate


def _wander(dice: _Dice, persistence: float) -> Array:
    """A stationary autoregression of variance 1."""
    from scipy import signal  # slow to import

    shocks = dice.rng.standard_normal(dice.shape)
    shocks[:, 1:] *= np.sqrt(1 - persistence**2)
    return np.asarray(signal.lfilter([1], [1, -persistence], shocks))


def _season(dice: _Dice, sp: int) -> Array:
    """Log seasonal effects: mostly moderate, some with one day far from the others."""
    effects = dice.rng.normal(size=(dice.shape[0], sp))
    effects += np.roll(effects, 1, axis=1) * dice.chance(0.5)
    effects *= dice.between(0.06, 0.45) * (0.4 if sp > 12 else 1)
    effects += (dice.rng.random(effects.shape) < 0.04) * dice.normal(-0.3, 1.0)
    return (effects - effects.mean(axis=1, keepdims=True))[:, dice.days % sp]


def _movement(dice: _Dice, cycles: float, year: int) -> Array:
    """The log level over time."""
    rng, days, pace = dice.rng, dice.days, dice.pace
    path = _wander(dice, 0.995**pace) * dice.between(0.05, 0.8) * dice.chance(0.7)
    path += _wander(dice, 0.95) * dice.between(0.04, 0.35) * dice.chance(0.5)
    path += _wander(dice, 0.6) * dice.between(0.04, 0.3) * dice.chance(0.5)
    jumps = dice.events(dice.between(0.002, 0.02) * pace**0.5 * dice.chance(0.35)) * dice.between(0.15, 1.2)
    path += np.cumsum(jumps * rng.standard_normal(dice.shape), axis=1)
    path += np.tanh(days * pace * dice.normal(0, 0.004)) * 2 * dice.chance(0.15)
    if pace > 1:
        fading = np.maximum(days - rng.uniform(-0.5, 1, (len(path), 1)) * len(days), 0)
        path -= fading * pace * dice.between(0.002, 0.02) * dice.chance(min(0.03 * pace, 0.4))
    for period, share in ((year, 0.4), (np.rint(dice.between(3, 45)), cycles)):
        angle = 2 * np.pi * (days / period + rng.random((dice.shape[0], 1)))
        path += np.sin(angle) * dice.between(0.08, 0.7) * dice.chance(share)
    weekend = (days + rng.integers(7, size=(dice.shape[0], 1))) % 7 < rng.integers(1, 3, (dice.shape[0], 1))
    path += weekend * _wander(dice, 0.99) * dice.between(0.05, 0.5) * dice.chance(0.35 * (pace == 1))
    return path - path[:, :1] * dice.chance(0.8)


def _upsets(dice: _Dice, lively: Array, sp: int) -> Array:
    """Factors for spikes, closed days, days without a customer and spells without demand."""
    spikes = dice.events(dice.between(0.005, 0.06) * (lively & dice.chance(0.5)))
    factor = np.exp(spikes * dice.rng.normal(0.1, 1, dice.shape) * dice.between(0.3, 1.0))
    closed = dice.events(dice.between(0.003, 0.04) * (lively & dice.chance(0.4)))
    closed |= dice.events(dice.rng.uniform(0.05, 0.9, lively.shape) * dice.chance(0.07))
    weekday = dice.days % sp == dice.rng.integers(sp, size=lively.shape)
    closed |= (
        weekday
        & lively
        & dice.chance(0.1 * (sp > 1) * (dice.pace == 1))
        & ~dice.events(0.05 * dice.chance(0.5))
    )
    closed |= (_wander(dice, 0.99) > dice.normal(1.3, 0.4)) & lively & dice.chance(0.08)
    if dice.pace > 1:
        stops = dice.events(dice.between(0.2, 2) / len(dice.days) * lively * dice.chance(0.05))
        closed |= np.logical_or.accumulate(stops, axis=1)
    return factor * ~closed


def _draw(rng: np.random.Generator, family: str, mean: Array, cv: Array) -> Array:
    """Demand with about this mean and coefficient of variation."""
    if family == "weibull":
        inverse_shape = cv**1.086
        return mean * rng.exponential(size=cv.shape) ** inverse_shape / special.gamma(1 + inverse_shape)
    if family == "normal":
        return mean * np.maximum(rng.normal(1, np.minimum(cv, 0.5)), 0)
    if family in ("lognormal", "log-logistic"):
        variance = np.log1p(cv**2)
        noise = rng.normal(size=cv.shape) if family == "lognormal" else rng.logistic(0, 0.5, cv.shape)
        return mean * np.exp(np.sqrt(variance) * noise - variance / 2)
    rate = mean * rng.gamma(cv**-2, cv**2)
    return rate if family == "gamma" else rng.poisson(rate).astype(float)
