"""One Bayesian filter of demand that is known only to lie in an interval.

The state is Gaussian: the log of the noise, the log level, a passing disturbance, and the coefficients of
covariates and seasonal terms. With m the log of the day's median, the Box-Cox transform of demand over
exp(m) is normal. A day is taken in by matching moments (assumed-density filtering): exactly in m, and by
three-point quadrature in the noise. Everything is in logs, so nothing depends on the unit.

A filter is one flat array: `size` means, then their covariance matrix.
"""

import math

import numpy as np
from scipy import special

from sktime_coherent._core.compiled import compiled
from sktime_coherent._core.typing import Array

NOISE, LEVEL, PASSING, N_CORE = 0, 1, 2, 3
"""Positions in the state. Covariates come next, then the seasonal terms."""
POWER, DRIFT, DISTURBANCE, SEASON, SEASON_DRIFT, NOISE_DRIFT, OUTLIERS = range(7)
"""Columns of a filter's settings. Drifts and the disturbance are relative to the noise."""

PERSISTENCE = 0.75
_COVARIATE_SD = 0.4
_CLOSED = 0.01
"""The chance of a day without demand that says nothing of the level."""
_LOG_NOISE_RANGE = (math.log(0.01), math.log(4.0))
_ROOT_3 = math.sqrt(3.0)

_REACH, _STEPS = 9.0, 128
_GRID = np.arange(-_REACH * _STEPS, _REACH * _STEPS + 2) / _STEPS
_NORMAL = np.stack([special.ndtr(-_GRID), np.exp(-0.5 * _GRID**2) / math.sqrt(2 * math.pi)], axis=1)

kernel = compiled(fastmath={"contract", "arcp", "nsz"})
inlined = compiled(inline="always")


@inlined
def begin(state: Array, at: int, size: int, settings: Array, k: int, n_plain: int, log_sale: float) -> None:
    """Set the filter at position `at` of `state` to its prior, centred on the first sale."""
    state[at + NOISE], state[at + LEVEL] = math.log(0.45), log_sale
    for i in range(size):
        sd = _COVARIATE_SD if i < n_plain else settings[k, SEASON]
        if i < N_CORE:
            sd = 0.6 if i == NOISE else 1.0 if i == LEVEL else 0.45 * settings[k, DISTURBANCE]
        state[at + size + i * size + i] = sd * sd


@inlined
def age(state: Array, at: int, size: int, settings: Array, k: int, n_plain: int) -> None:
    """Let one period pass."""
    matrix = at + size
    noise = min(math.exp(2.0 * state[at + NOISE]), 1.0)
    if state[matrix] < 0.36:
        state[matrix] += settings[k, NOISE_DRIFT] ** 2
    state[matrix + LEVEL * size + LEVEL] += noise * settings[k, DRIFT] ** 2
    if settings[k, DISTURBANCE] > 0:
        state[at + PASSING] *= PERSISTENCE
        for i in range(size):
            state[matrix + PASSING * size + i] *= PERSISTENCE
            state[matrix + i * size + PASSING] *= PERSISTENCE
        fresh = noise * settings[k, DISTURBANCE] ** 2 * (1 - PERSISTENCE**2)
        state[matrix + PASSING * size + PASSING] += fresh
    for i in range(n_plain, size):
        state[matrix + i * size + i] += noise * settings[k, SEASON_DRIFT] ** 2


@inlined
def project(state: Array, at: int, size: int, design: Array, gain: Array) -> tuple[float, float]:
    """The mean and variance of the day's log median. `gain` gets its covariance with the state."""
    mean, variance = 0.0, 0.0
    for i in range(size):
        row = np.uint64(at + size + i * size)
        total = 0.0
        for j in range(np.uint64(1), np.uint64(size)):
            total += state[row + j] * design[j]
        gain[i] = total
        mean += state[at + i] * design[i]
        variance += total * design[i]
    return mean, max(variance, 1e-8)


@inlined
def lift(state: Array, at: int, size: int, design: Array, n_plain: int, by: float) -> None:
    """Raise one day of the season `by` so much, and no other. The terms must tell all its days apart."""
    sp, length = size - n_plain + 1, 0.0
    for i in range(n_plain, size):
        length += design[i] ** 2
    state[at + LEVEL] += by / sp
    for i in range(n_plain, size):
        state[at + i] += by * (1 - 1 / sp) * design[i] / length


@inlined
def log_noise(state: Array, at: int, power: float, mean: float) -> float:
    """The log of the relative noise, which is lower on days above the usual level, as it is for counts."""
    return state[at + NOISE] - 0.7 * min(power, 0.5) * min(max(mean - state[at + LEVEL], -2.0), 2.0)


@inlined
def observe(
    state: Array,
    at: int,
    size: int,
    settings: Array,
    k: int,
    design: Array,
    low: float,
    high: float,
    offset: float,
    streak: float,
    work: Array,
) -> tuple[float, float, float, float]:
    """Take in that log demand lies between `low` and `high`, of which one may be infinite.

    Both are less a known `offset`, which bears on the noise alone.
    `streak` is the chance that the day before was an outlier: two in a row loosen the level.

    Returns
    -------
    likelihood, residual, square, outlier : float
        The chance of the interval, the expected standardised residual and its square, and the chance
        that the day is an outlier.
    """
    power, matrix = settings[k, POWER], at + size
    mean, variance = project(state, at, size, design, work)
    noise_sd = math.sqrt(max(state[matrix], 1e-8))
    slope = work[NOISE] / noise_sd
    rest = max(variance - slope * slope, 0.01 * variance)
    noise = math.exp(2.0 * log_noise(state, at, power, mean + offset))
    stretch = math.exp(2.0 * _ROOT_3 * noise_sd)
    lower, upper = _box_cox(low - mean, power), _box_cox(high - mean, power)
    narrow = (upper - lower) ** 2 < 0.04 * (rest + noise)

    # Moments of t, the standardised log noise, and e, the standardised part of m that t does not explain.
    mass = t1 = t2 = e1 = e2 = te = r1 = r2 = 0.0
    for node in range(-1, 2):
        t = node * _ROOT_3
        precision = 1.0 / math.sqrt(rest + noise * (stretch if node > 0 else 1 / stretch if node else 1.0))
        a, b = (lower - slope * t) * precision, (upper - slope * t) * precision
        weight = 1 / 6 if node else 2 / 3
        m0, m1, m2 = _interval_moments(a, b, narrow)
        m0, m1, m2 = weight * m0, weight * m1, weight * m2
        mass, r1, r2 = mass + m0, r1 + m1, r2 + m2
        t1, t2 = t1 + t * m0, t2 + t * t * m0
        e1, te = e1 + precision * m1, te + t * precision * m1
        e2 += precision * precision * (m2 - m0)

    stray = _CLOSED if low == -np.inf else settings[k, OUTLIERS] * 0.15 * min(high - low, 3.0)
    likelihood = mass + stray
    scale, root = 1.0 / likelihood, math.sqrt(rest)
    outlier = stray * scale
    t1, e1 = t1 * scale, e1 * root * scale
    tt = min(max(t2 * scale + outlier - t1 * t1, 0.4), 1.2)
    ee = min(max(1.0 + e2 * rest * scale - e1 * e1, 1e-3), 1.5)
    bound = 0.95 * math.sqrt(tt * ee)
    te = min(max(te * root * scale - t1 * e1, -bound), bound)

    # The step was taken on the Box-Cox scale, and the state is in logs.
    bend = 1.0 / (1.0 + 0.5 * max(power * (slope * t1 + root * e1), -1.0))
    for i in range(size):
        along_t = state[matrix + i] / noise_sd
        along_e = (work[i] - along_t * slope) / root
        work[i], work[size + i] = along_e, along_t
        state[at + i] += (along_t * t1 + along_e * e1) * (1.0 if i == NOISE else bend)
    for i in range(size):
        with_t = work[size + i] * (tt - 1.0) + work[i] * te
        with_e = work[size + i] * te + work[i] * (ee - 1.0)
        row, second = np.uint64(matrix + i * size), np.uint64(size)
        for j in range(second):
            state[row + j] += with_t * work[second + j] + with_e * work[j]
    state[at + NOISE] = min(max(state[at + NOISE], _LOG_NOISE_RANGE[0]), _LOG_NOISE_RANGE[1])
    if low > -np.inf:
        jump = min((low - mean) ** 2, 9.0)
        state[matrix + LEVEL * size + LEVEL] += outlier * min(0.3 * variance + 0.1 * streak * jump, 1.0)
        state[matrix] += 0.02 * outlier * streak
    return likelihood, r1 * scale, r2 * scale + outlier, outlier


@inlined
def _box_cox(log_ratio: float, power: float) -> float:
    if power == 0 or math.isinf(log_ratio):
        return log_ratio
    return (math.exp(power * min(log_ratio, 30.0)) - 1.0) / power


@inlined
def _interval_moments(a: float, b: float, narrow: bool) -> tuple[float, float, float]:
    """The integrals of 1, r and r squared against the normal density, from `a` to `b`."""
    if narrow:
        middle = min(max(0.5 * (a + b), -_REACH), _REACH)
        mass = _normal(middle)[1] * (b - a)
        return mass, mass * middle, mass * middle * middle
    a, b = min(max(a, -_REACH), _REACH), min(max(b, -_REACH), _REACH)
    above_a, density_a = _normal(a)
    above_b, density_b = _normal(b)
    mass = above_a - above_b
    return mass, density_a - density_b, mass + a * density_a - b * density_b


@inlined
def _normal(x: float) -> tuple[float, float]:
    """The normal survival function and density, from a table, which is faster than `math.erfc`."""
    position = (x + _REACH) * _STEPS
    i = min(max(int(position), 0), len(_NORMAL) - 2)
    part = position - i
    return (
        _NORMAL[i, 0] + part * (_NORMAL[i + 1, 0] - _NORMAL[i, 0]),
        _NORMAL[i, 1] + part * (_NORMAL[i + 1, 1] - _NORMAL[i, 1]),
    )
