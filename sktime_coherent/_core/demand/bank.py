"""The light backbone: a bank of censoring-aware filters, and the features that the flow head reads.

Each series has one float32 row of state, whose length does not grow with the history. The filters differ
in the shape of the noise, in how fast the level drifts and in whether there is a season. The row also holds
how well each has predicted, and running means of the residuals, overall and for each day of the season.
A series' clock starts at its first sale. The filters follow log demand less an offset that is given.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sktime_coherent._core.demand import filter as one
from sktime_coherent._core.demand.filter import inlined, kernel
from sktime_coherent._core.demand.settings import BankSettings, Memory
from sktime_coherent._core.series.seasons import season_terms
from sktime_coherent._core.typing import Array

N_FILTERS, _N_RATES, _N_SLOT_RATES = 14, 5, 2
"""These shape the head's first layer, so settings cannot change them."""
_N_SIGNALS = 7
_N_MEANS, _N_SLOT_MEANS = _N_SIGNALS * _N_RATES, _N_SIGNALS * _N_SLOT_RATES

# A row holds these numbers; then each filter's evidence, recent evidence and outlier chance; the running
# means; a record for each day of the season; and the filters. The row and the records begin alike.
RUN, RUN_SALES, _COUNT, CLOCK, TYPICAL, _N_SEEN, _N_SALES, _GAP, _LAST, _PEAK = range(10)
_ZEROS, _MOST_ZEROS, _EVIDENCE = range(10, 13)
_RECENT, _STREAK, _MEANS = (_EVIDENCE + i * N_FILTERS for i in (1, 2, 3))
SLOTS, SLOT_SIZE = _MEANS + _N_MEANS, 3 + _N_SLOT_MEANS

_N_PLAIN_FEATURES = 16
N_FEATURES = 5 * N_FILTERS + _N_MEANS + _N_SLOT_MEANS + _N_PLAIN_FEATURES
"""The filters' medians come first, then their evidence. The last is the log of the scale."""
SCALE, SPREAD, SHARED, KNEE, SEEN, SILENCE, _N_ANCHORS = range(7)
"""Columns of an anchor: typical demand, its relative spread, and the part of that which days share; the
highest sale of late, the share of recent days whose demand was seen, and the days without a sale over the
usual longest."""
_OUT_OF_LATE, _SLOT_OUT_OF_LATE = _MEANS + 6 * _N_RATES + 2, 3 + 6 * _N_SLOT_RATES + 1
_SLOT_STRAYED, _SLOT_UNSOLD, _UNSOLD = 3 + 4 * _N_SLOT_RATES, 3 + 5 * _N_SLOT_RATES, _MEANS + 5 * _N_RATES + 2
_FAR = 1.5
"""In logs. A weekday that lies this far above the filters a second time running is no outlier."""


class Readings(NamedTuple):
    """What the filters take in. Every field begins with the axes (series, periods)."""

    sales: Array
    """NaN is unknown."""
    least: Array
    """Demand where it was seen, and the least that it can have been elsewhere."""
    sold_out: Array
    covariates: Array
    """Standardised."""
    phase: Array
    offset: Array
    """-inf is closed."""


class Queries(NamedTuple):
    """Days to describe, sorted by series and then by origin."""

    series: Array
    origin: Array
    """How many of the given periods are known."""
    step: Array
    """1 is the first period that is not known."""
    covariates: Array
    """(queries, covariates), standardised."""
    phase: Array
    offset: Array


class Bank(NamedTuple):
    """The filters, for a season of `sp` periods."""

    sp: int
    settings: BankSettings


def new_state(n_series: int, bank: Bank, n_covariates: int) -> Array:
    """The state of series without a history."""
    return np.zeros((n_series, _layout(bank, n_covariates)[1][-1]), np.float32)


def run(
    state: Array, days: Readings | None, units: Array, bank: Bank, queries: Queries | None = None
) -> tuple[Array, Array]:
    """Take `days` into `state`, in place, and describe the `queries` on the way.

    Parameters
    ----------
    state : array of shape (series, size)
    days : Readings or None
    units : array of shape (series,)
        The step between possible values of demand, or 0 if there is none.
    bank : Bank
    queries : Queries, optional

    Returns
    -------
    features : array of shape (queries, N_FEATURES)
    anchors : array of shape (queries, 6)
        The scale is 0 where nothing has been sold yet, and while closed.
    """
    width = (days or queries).covariates.shape[-1]  # type: ignore[union-attr]
    none, no_query = np.empty((len(state), 0)), np.empty(0)
    days = days or Readings(none, none, none, np.empty((len(state), 0, width)), none, none)
    queries = queries or Queries(no_query, no_query, no_query, np.empty((0, width)), no_query, no_query)
    features = np.zeros((len(queries.step), N_FEATURES), np.float32)
    anchors = np.zeros((len(queries.step), _N_ANCHORS))
    first = np.searchsorted(queries.series, np.arange(len(state) + 1))
    days = Readings(*_plain(days, "f8", "f8", "?", "f4", "i4", "f8"))
    queries = Queries(*_plain(queries, "i8", "i8", "i8", "f4", "i4", "f8"))
    filters, memory, terms = np.array(bank.settings.filters), bank.settings.memory, _seasonal_terms(bank)
    (unit,) = _plain([units], "f8")
    _run(state, days, unit, queries, first, filters, memory, *_layout(bank, width), terms, features, anchors)
    return features, anchors


def _plain(arrays: Iterable[Array], *types: str) -> list[Array]:
    """In the one form that the kernel is compiled for."""
    return [np.require(array, kind, ["C", "W"]) for array, kind in zip(arrays, types, strict=True)]


def _seasonal_terms(bank: Bank) -> Array:
    """(sp, terms) sines and cosines, whose squares sum to 1 on average."""
    terms = season_terms(np.arange(bank.sp), bank.sp, bank.settings.max_harmonics)
    return terms * math.sqrt(2 / max(terms.shape[1], 1))


def _layout(bank: Bank, n_covariates: int) -> tuple[Array, Array]:
    """The size of each filter's state, and where each begins in a row; last, the row's length."""
    seasonal = np.array(bank.settings.filters)[:, one.SEASON] > 0
    sizes = one.N_CORE + n_covariates + seasonal * min(bank.sp - 1, 2 * bank.settings.max_harmonics)
    return sizes, np.cumsum([SLOTS + bank.sp * SLOT_SIZE, *(sizes + sizes**2)])


@kernel
def _run(
    states: Array,
    days: Readings,
    units: Array,
    queries: Queries,
    first: Array,
    settings: Array,
    memory: Memory,
    sizes: Array,
    starts: Array,
    terms: Array,
    features: Array,
    anchors: Array,
) -> None:
    (sales, lower, sold_out, covariates, phases, offsets), (_, origin, step, future, phase, shift) = (
        days,
        queries,
    )
    sp, n_plain = len(terms), one.N_CORE + covariates.shape[2]
    design, work = np.zeros(n_plain + terms.shape[1]), np.zeros(2 * (n_plain + terms.shape[1]))
    scratch = np.zeros((4, N_FILTERS))
    design[one.LEVEL] = 1.0
    for series in range(len(states)):
        state, unit, query = states[series], units[series], first[series]
        for day in range(sales.shape[1] + 1):
            while query < first[series + 1] and origin[query] == day:
                if state[CLOCK] > 0 and shift[query] > -np.inf:
                    ahead, slot = step[query], phase[query] % sp
                    _fill(design, future[query], terms[slot], one.PERSISTENCE ** (ahead - 1))
                    _features(state, settings, memory, sizes, starts, design, work, scratch, ahead, slot,
                              shift[query], unit, features[query], anchors[query])  # fmt: skip
                    features[query, -2] = sp > 1
                query += 1
            if day == sales.shape[1]:
                break
            sale, least, out = sales[series, day], lower[series, day], sold_out[series, day]
            slot, offset = phases[series, day] % sp, offsets[series, day]
            if not math.isnan(sale):
                for at in (0, SLOTS + slot * SLOT_SIZE):
                    recent = min(sale, 0.5 * (state[at + RUN_SALES] + sale)) if state[at + RUN] else sale
                    state[at + RUN], state[at + RUN_SALES] = (state[at + RUN] + 1) * out, recent
            if state[CLOCK] == 0:
                if not least > 0 or offset == -np.inf:
                    continue
                state[TYPICAL] = state[_PEAK] = math.log(least) - offset
                for k in range(N_FILTERS):
                    one.begin(state, starts[k], sizes[k], settings, k, n_plain, math.log(least) - offset)
            state[CLOCK] += 1
            state[_GAP] += 1
            if offset > -np.inf and (least > 0 or (least == 0 and not out)):
                _fill(design, covariates[series, day], terms[slot], 1.0)
                _take_in(
                    state,
                    settings,
                    memory,
                    sizes,
                    starts,
                    design,
                    work,
                    scratch,
                    least,
                    out,
                    offset,
                    slot,
                    sp,
                    unit,
                )
            for k in range(N_FILTERS):
                one.age(state, starts[k], sizes[k], settings, k, n_plain)


@inlined
def _fill(design: Array, covariates: Array, terms: Array, passing: float) -> None:
    design[one.PASSING] = passing
    for i in range(len(covariates)):
        design[one.N_CORE + i] = covariates[i]
    for i in range(len(terms)):
        design[one.N_CORE + len(covariates) + i] = terms[i]


@inlined
def _weigh(state: Array, scratch: Array) -> None:
    """Put each filter's weight in the first row of `scratch`."""
    total = 0.0
    for k in range(N_FILTERS):
        scratch[0, k] = math.exp(0.5 * (state[_EVIDENCE + k] + state[_RECENT + k]))
        total += scratch[0, k]
    for k in range(N_FILTERS):
        scratch[0, k] /= total


@inlined
def _log_zero(state: Array, unit: float, offset: float, below: float) -> float:
    """The log of the demand below which none is recorded, less the `offset`."""
    smallest = state[TYPICAL] - below
    return max(smallest, math.log(0.5 * unit) - offset) if unit > 0 else smallest


@kernel
def _take_in(
    state: Array,
    settings: Array,
    memory: Memory,
    sizes: Array,
    starts: Array,
    design: Array,
    work: Array,
    scratch: Array,
    least: float,
    out: bool,
    offset: float,
    slot: int,
    sp: int,
    unit: float,
) -> None:
    """Update the filters, their evidence and the running means with a day that tells something."""
    if least > 0:
        state[_MOST_ZEROS] = max(state[_ZEROS], state[_MOST_ZEROS])
        half = min(max(0.5 * unit, 1e-3 * least), 0.5 * least)
        low, high = math.log(least - half) - offset, np.inf if out else math.log(least + half) - offset
        state[_LAST] = math.log(least) - offset
        state[_N_SALES] += 1
        state[TYPICAL] += (state[_LAST] - state[TYPICAL]) * max(1 / state[_N_SALES], memory.typical)
        state[_PEAK] = max(state[_LAST], state[_PEAK] + memory.peak * (state[TYPICAL] - state[_PEAK]))
    else:
        low, high = -np.inf, _log_zero(state, unit, offset, memory.log_zero)
    state[_ZEROS] = (state[_ZEROS] + (offset > -_FAR)) * (least == 0)  # an expected lull is no silence
    record = SLOTS + slot * SLOT_SIZE
    strayed = state[record + _SLOT_STRAYED] - 1.5 * state[record + _SLOT_UNSOLD] > 1.2  # not by a closure
    if strayed and state[_UNSOLD] < 0.8 and sizes.max() - sizes.min() == sp - 1:
        for k in range(N_FILTERS):
            above = low - one.project(state, starts[k], sizes[k], design, work)[0]
            if above > _FAR and sizes[k] > sizes.min():
                one.lift(state, starts[k], sizes[k], design, sizes.min(), above)
    _weigh(state, scratch)
    residual = square = outlier = 0.0
    best = best_recent = -np.inf
    for k in range(N_FILTERS):
        likelihood, r1, r2, stray = one.observe(
            state, starts[k], sizes[k], settings, k, design, low, high, offset, state[_STREAK + k], work
        )
        if least > 0:
            state[_STREAK + k] = stray
        weight, score = scratch[0, k], math.log(likelihood)
        residual, square, outlier = residual + weight * r1, square + weight * r2, outlier + weight * stray
        scratch[1, k] = memory.evidence * state[_EVIDENCE + k] + score
        scratch[2, k] = memory.recent_evidence * state[_RECENT + k] + score
        best, best_recent = max(best, scratch[1, k]), max(best_recent, scratch[2, k])
    for k in range(N_FILTERS):
        state[_EVIDENCE + k] = max(scratch[1, k] - best, memory.least_evidence)
        state[_RECENT + k] = max(scratch[2, k] - best_recent, memory.least_evidence)

    residual = min(max(residual, -3.0), 3.0)
    signals = (residual, 0.5 * (min(square, 9.0) - 1.0), 0.2 * residual**3, residual * state[_MEANS],
               3.0 * outlier, 2.0 * (least == 0), 2.0 * out)  # fmt: skip
    state[_GAP] = 0
    state[_N_SEEN] += not out
    state[_COUNT] += 1
    state[record + _COUNT] += 1
    for i in range(_N_SIGNALS):
        for j in range(_N_RATES):
            at = _MEANS + i * _N_RATES + j
            state[at] += (signals[i] - state[at]) * max(memory.rates[j], 1 / state[_COUNT])
        for j in range(_N_SLOT_RATES):
            at = record + 3 + i * _N_SLOT_RATES + j
            state[at] += (signals[i] - state[at]) * max(
                memory.slot_rates[j], 1 / (state[record + _COUNT] + 1)
            )


@kernel
def _features(
    state: Array,
    settings: Array,
    memory: Memory,
    sizes: Array,
    starts: Array,
    design: Array,
    work: Array,
    scratch: Array,
    ahead: int,
    slot: int,
    offset: float,
    unit: float,
    features: Array,
    anchor: Array,
) -> None:
    """Fill in the features and the anchor of the day `ahead` periods on."""
    _weigh(state, scratch)
    lowest = _log_zero(state, unit, offset, memory.log_zero) - 0.5
    centre = total = unknown = shared = 0.0
    for k in range(N_FILTERS):
        mean, variance = one.project(state, starts[k], sizes[k], design, work)
        noise = math.exp(2.0 * one.log_noise(state, starts[k], settings[k, one.POWER], mean + offset))
        drift = min(noise, 1.0) * (ahead - 1) * settings[k, one.DRIFT] ** 2
        level = min(state[starts[k] + sizes[k] * (1 + one.LEVEL) + one.LEVEL], variance) + drift
        variance += drift
        noise *= 1.0 + settings[k, one.DISTURBANCE] ** 2 * (1.0 - design[one.PASSING] ** 2)
        scratch[1, k], scratch[2, k] = min(max(mean, lowest), state[_PEAK] + 4.0), variance + noise
        centre += scratch[0, k] * scratch[1, k]
        total += scratch[0, k] * scratch[2, k]
        unknown, shared = unknown + scratch[0, k] * variance, shared + scratch[0, k] * level
    spread = min(max(math.sqrt(total), 0.02), 1.5)
    anchor[SCALE], anchor[SPREAD], anchor[SHARED] = (
        math.exp(centre + offset),
        spread,
        max(shared / total, 0.0),
    )
    for k in range(N_FILTERS):
        features[k] = min(max((scratch[1, k] - centre) / spread, -4.0), 4.0)
        features[N_FILTERS + k] = math.sqrt(1.0 - state[_EVIDENCE + k]) * -0.6 + 1.5
        features[2 * N_FILTERS + k] = math.sqrt(1.0 - state[_RECENT + k]) * -0.8 + 1.5
        features[3 * N_FILTERS + k] = 3.0 * (scratch[2, k] - total) / (scratch[2, k] + total)
        features[4 * N_FILTERS + k] = 4.0 * scratch[0, k]
    at, record = 5 * N_FILTERS, SLOTS + slot * SLOT_SIZE
    anchor[KNEE] = math.exp(state[_PEAK] + offset) + 0.5 * unit
    anchor[SEEN] = 1.0 - 0.5 * max(state[_OUT_OF_LATE], state[record + _SLOT_OUT_OF_LATE])
    anchor[SILENCE] = state[_ZEROS] / (state[_MOST_ZEROS] + 3 + 10 / state[_N_SALES])
    for i in range(_N_MEANS):
        features[at + i] = state[_MEANS + i]
    for i in range(_N_SLOT_MEANS):
        features[at + _N_MEANS + i] = state[record + 3 + i]
    plain = (
        math.log(spread) + 1.0,
        0.5 * math.log(unknown / total) + 1.5,
        0.7 * math.log(min(state[_COUNT], 600.0)) - 2.5,
        0.7 * math.log(min(state[_N_SEEN], 600.0) + 0.5) - 2.0,
        3.0 / (1.0 + state[_N_SEEN]),
        2.0 / (1.0 + state[record + _COUNT]),
        0.7 * math.log(min(ahead + state[_GAP], 60.0)),
        1.0 / (ahead + state[_GAP]),
        min(unit / anchor[SCALE], 4.0),
        min(math.sqrt(unit / anchor[SCALE]) / spread, 4.0),
        0.7 * math.log(1.0 + min(state[RUN], 100.0)),
        min(max((state[_LAST] - centre) / spread, -4.0), 4.0),
        min(max((state[_PEAK] - centre) / spread, -4.0), 8.0) * 0.5,
        min(max(state[TYPICAL] - centre, -4.0), 4.0),
        0.0,
        centre + offset,
    )
    for i in range(_N_PLAIN_FEATURES):
        features[at + _N_MEANS + _N_SLOT_MEANS + i] = plain[i]
