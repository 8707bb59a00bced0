"""Shares that vary in time: a pooled model of each bottom series' mean and variance, by horizon.

The mean is a non-negative blend of a series' rates at several half-lives, and the variance one of several
signs of noise and change. The blends are learned from a backtest on the user's own history, for each stage
of the horizon and each kind of series. Where there is little history they stay near a prior.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, sparse

from sktime_coherent._core.items import features as sf
from sktime_coherent._core.items.data import ShareData
from sktime_coherent._core.items.effects import ShareEffects, fit_effects
from sktime_coherent._core.typing import Array

STAGES = np.array([0, 2, 7, 28, 112])
"""A stage is the steps after one of these, up to the next. Later steps belong to the last."""

_SAMPLE = 3000
_ORIGINS, _STEPS_PER_STAGE = 16, 7
_SIGNAL_TO_NOISE = [0.3, 1.0, 3.0]
_SHORT_OUTAGE, _LONG_OUTAGE, _NEW, _KINDS = 4, 5, 6, 7
_RECENT = 28
_RATE_PRIOR, _RATE_STRENGTH = np.array([0.05, 0.15, 0.25, 0.25, 0.15, 0.05, 0.1, 0, 0, 0]), 50.0
_VARIANCE_PRIOR, _VARIANCE_STRENGTH = np.array([1, 1, 0.01, 0.3, 0.3, 0.3, 0.2, 0, 0.2]), 10.0
_NOISE_TERMS = 2
_OUTLIER = 10.0
_TEMPERING = (0.0, 0.25, 0.5, 0.75, 1.0)


class ShareModel(NamedTuple):
    """What was learned of all series together."""

    effects: ShareEffects
    rates: Array
    """(stages, kinds, terms) weights of the mean."""
    variances: Array
    """(stages, kinds, terms) weights of the variance."""
    lasting: Array
    """(stages,) covariance between two steps' errors, over the variance of the level."""
    common: Array
    """(stages,) the same between peers."""

    def predict(self, data: ShareData) -> tuple[Array, Array | None]:
        """(stages, 3, series) mean, noise and level variance; and any (future, series) factors."""
        past = data.sales.shape[1]
        own, like, factors = _features(data, self.effects, np.array([past]))
        own, like = own[:, 0], like[:, 0]
        kind, terms = _kind(own), _rate_terms(own, like)
        moments = np.empty((len(self.rates), 3, len(own)))
        for stage, (rates, variances) in enumerate(zip(self.rates, self.variances, strict=True)):
            mean = (terms * rates[kind]).sum(axis=1)
            parts = _variance_terms(own, like, mean) * variances[kind]
            moments[stage] = mean, parts[:, :_NOISE_TERMS].sum(axis=1), parts[:, _NOISE_TERMS:].sum(axis=1)
        return moments, None if factors is None else factors[:, past:].T


def stage_of(steps: Array | int) -> Array:
    """The stage of each step ahead."""
    return np.searchsorted(STAGES[1:-1], steps)


def choose_sample(branch_of: Array, peer_of: Array) -> Array:
    """The series to learn from: groups of peers, from branches that have something to split."""
    series = np.flatnonzero(np.bincount(branch_of)[branch_of] > 1)
    rng = np.random.default_rng(0)
    series = series[
        np.lexsort([rng.permutation(len(series)), rng.permutation(len(peer_of))[peer_of[series]]])
    ]
    first = np.flatnonzero(np.diff(peer_of[series], prepend=-1))
    place = np.arange(len(series)) - np.repeat(first, np.diff(first, append=len(series)))
    return np.sort(series[place < max(10, _SAMPLE // max(len(first), 1))][:_SAMPLE])


def fit_shares(data: ShareData, peer_of: Array, period: int) -> ShareModel:
    """Learn from a sample of series, of which those with the same `peer_of` are peers."""
    past = data.sales.shape[1]
    spacing = max(1, min(13, past // (_ORIGINS + 8)))
    origins = np.arange(past - 2, min(_RECENT, past // 3), -spacing)[:_ORIGINS][::-1].copy()
    effects = _temper(fit_effects(data, period), data, origins)
    own, like, factors = _features(data, effects, origins)
    exposure = data.exposure if factors is None else data.exposure * factors[:, :past]
    known = ~np.isnan(data.sales) & (exposure > 0)
    sales, exposure = np.where(known, data.sales, 0.0), np.where(known, exposure, 0.0)

    stage = (np.tile(_RATE_PRIOR, (_KINDS, 1)), np.tile(_VARIANCE_PRIOR, (_KINDS, 1)), 0.5, 0.0)
    stages = []
    for first, last in pairwise(STAGES):
        reach = min(last, past // 3)
        if reach > first:
            ahead = np.unique(np.linspace(first, reach - 1, _STEPS_PER_STAGE).round().astype(int))
            series, origin = np.nonzero((own[..., sf.AGE] > 0) & (origins + reach <= past))
            cells = series[:, None], origins[origin, None] + ahead
            groups = np.unique(peer_of[series] * len(origins) + origin, return_inverse=True)[1]
            if len(series):
                stage = _fit_stage(
                    own[series, origin], like[series, origin], sales[cells], exposure[cells], groups
                )
        stages.append(stage)
    return ShareModel(effects, *map(np.array, zip(*stages, strict=True)))


def _temper(effects: ShareEffects, data: ShareData, origins: Array) -> ShareEffects:
    """Scale the covariates' effect down as far as that lowers the backtest's absolute error.

    The regression sees what a change does within days. That can overstate what lasts, and it takes all
    series to respond alike.
    """
    past = data.sales.shape[1]
    if not effects.covariates.any() or len(origins) == 0:
        return effects
    periods = np.minimum(origins[:, None] + np.arange(_STEPS_PER_STAGE), past - 1)

    def error(candidate: ShareEffects) -> float:
        own, _, factors = _features(data._replace(peer_exposure=None), candidate, origins)
        exposure = data.exposure if factors is None else data.exposure * factors[:, :past]
        mean = own[..., : sf.IN_STOCK + 1] @ _RATE_PRIOR[: sf.IN_STOCK + 1]
        return float(np.nansum(np.abs(data.sales[:, periods] - mean[..., None] * exposure[:, periods])))

    candidates = [effects._replace(covariates=scale * effects.covariates) for scale in _TEMPERING]
    errors = np.array([error(candidate) for candidate in candidates])
    return candidates[int(np.argmax(errors <= 1.001 * errors.min()))]


def _features(data: ShareData, effects: ShareEffects, origins: Array) -> tuple[Array, Array, Array | None]:
    past, factors = data.sales.shape[1], None
    exposure, peer_exposure = data.exposure, data.peer_exposure
    if effects.active:
        factors, like_factors = effects.factors(data)
        exposure = exposure * factors[:, :past]
        if peer_exposure is not None:
            peer_exposure = peer_exposure * np.broadcast_to(like_factors, factors.shape)[:, :past]
    own = sf.rate_features(data.sales, exposure, origins)
    if data.peer_sales is None or peer_exposure is None:
        return own, np.zeros_like(own), factors
    return own, sf.rate_features(data.peer_sales, peer_exposure, origins), factors


def _kind(own: Array) -> Array:
    kind = np.digitize(own[:, sf.IN_STOCK] / np.maximum(own[:, sf.DISPERSION], 1), _SIGNAL_TO_NOISE)
    kind[own[:, sf.AGE] < _RECENT] = _NEW
    outage = np.where(own[:, sf.GAP] > _RECENT, _LONG_OUTAGE, _SHORT_OUTAGE)
    return np.where(own[:, sf.GAP_SURPRISE] >= sf.SURPRISING, outage, kind)


def _rate_terms(own: Array, like: Array) -> Array:
    """The series' own rates, and its slow rates moved as its peers' have moved since."""
    slow, fast, pseudo = [3, 4, 5], [2, 1, 3], 0.3 * np.maximum(like[:, [sf.DISPERSION]], 1)
    moved = own[:, slow] * (like[:, fast] + pseudo) / (like[:, slow] + pseudo)
    return np.column_stack([own[:, : sf.IN_STOCK + 1], moved])


def _variance_terms(own: Array, like: Array, mean: Array) -> Array:
    """Two terms of noise, which go with the exposure; then terms of the level, which go with its square."""
    return np.column_stack([
        mean,
        mean * np.maximum(own[:, sf.DISPERSION] - 1, 0),
        mean**2,
        own[:, sf.WANDER],
        (own[:, sf.SHORT] - mean) ** 2,
        np.maximum(own[:, sf.IN_STOCK] - mean, 0) * mean,
        (own[:, sf.FORTNIGHT] - own[:, sf.LONG]) ** 2,
        mean**2 * like[:, sf.WANDER] / (like[:, sf.LONG] ** 2 + 0.1),
        own[:, sf.WANDER] * mean / (own[:, sf.LONG] + 1e-9),
    ])  # fmt: skip


def _fit_stage(
    own: Array, like: Array, y: Array, e: Array, groups: Array
) -> tuple[Array, Array, float, float]:
    """Fit to features at an origin, and the (rows, steps) sales `y` and exposure `e` that followed."""
    kind, terms, exposed = _kind(own), _rate_terms(own, like), e.sum(axis=1) + 1e-9
    y = np.minimum(y, sf.credible(own[:, [sf.IN_STOCK]] * e, own[:, [sf.DISPERSION]]))
    rows = [np.flatnonzero(kind == k) for k in range(_KINDS)]
    rough = terms[:, : sf.IN_STOCK + 1].mean(axis=1)
    noise = rough * own[:, sf.DISPERSION] / exposed
    drift = own[:, sf.WANDER] + np.minimum(0.1 * rough**2, 3 * noise)
    rates = _blend(
        terms, y.sum(axis=1) / exposed, 1 / (noise + drift + 1e-4), rows, _RATE_PRIOR, _RATE_STRENGTH
    )
    mean = (terms * rates[kind]).sum(axis=1)

    errors = y - mean[:, None] * e
    squares, expected = (errors**2).sum(axis=1), mean * exposed + 0.01
    terms = _variance_terms(own, like, mean)
    terms[:, :_NOISE_TERMS] *= exposed[:, None]
    terms[:, _NOISE_TERMS:] *= (e**2).sum(axis=1, keepdims=True)
    variances = np.tile(_VARIANCE_PRIOR, (_KINDS, 1))
    precision = 1 / (2 / y.shape[1] + 0.5 + 1 / expected)  # of a sum of squares, relative to its size
    for _ in range(2):
        fitted = (terms * variances[kind]).sum(axis=1) + 1e-3
        target = np.minimum(squares, _OUTLIER * fitted * (1 + 1 / expected))
        variances = _blend(terms, target, precision / fitted**2, rows, _VARIANCE_PRIOR, _VARIANCE_STRENGTH)

    parts = terms * variances[kind] / y.shape[1]
    total, level = parts.sum(axis=1) + 1e-3, parts[:, _NOISE_TERMS:].sum(axis=1)
    pairs = y.shape[1] * (y.shape[1] - 1)
    lasting = _ratio(errors.sum(axis=1) ** 2 - squares, pairs * level, 1 / total)
    members = sparse.csr_array((np.ones(len(y)), (groups, np.arange(len(y)))))
    between = ((members @ errors) ** 2).sum(axis=1) - members @ squares
    possible = y.shape[1] * ((members @ np.sqrt(level)) ** 2 - members @ level)
    return rates, variances, lasting, _ratio(between, possible, 1 / (members @ total))


def _ratio(observed: Array, possible: Array, weight: Array) -> float:
    return float(np.clip(observed @ weight / (possible @ weight + 10.0), 0, 1))


def _blend(
    terms: Array, target: Array, weight: Array, rows: list[Array], prior: Array, strength: float
) -> Array:
    """(kinds, terms) non-negative least squares, each kind shrunk to all kinds and those to the `prior`."""
    scaled = np.column_stack([terms, target]) * np.sqrt(weight)[:, None]
    grams = [part.T @ part for part in (scaled[kind] for kind in rows)]

    def solve(gram: Array, centre: Array) -> Array:
        ridge = strength + 1e-10 * gram.diagonal()[:-1]
        root = linalg.cholesky(gram[:-1, :-1] + np.diag(ridge), check_finite=False)
        right = linalg.solve_triangular(root, gram[:-1, -1] + ridge * centre, trans="T", check_finite=False)
        return np.asarray(optimize.nnls(root, right, maxiter=1000)[0])

    pooled = solve(np.sum(grams, axis=0), prior)
    return np.array([solve(gram, pooled) if gram.any() else pooled for gram in grams])
