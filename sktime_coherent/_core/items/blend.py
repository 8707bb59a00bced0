"""Each series' mean and variance by horizon, from its rates.

The mean is a non-negative blend of the rates, and the variance one of several signs of noise and change. The
blends are learnt from a backtest on the user's own history, for each stage of the horizon and each kind of
series. Where there is little history they stay near a prior.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy.linalg import lapack

from sktime_coherent._core.hierarchy.structure import group_sums, ranks
from sktime_coherent._core.items import rates as feature
from sktime_coherent._core.items.data import Groups
from sktime_coherent._core.items.rates import Rates
from sktime_coherent._core.items.settings import ItemSettings
from sktime_coherent._core.items.shapes import learn_shapes
from sktime_coherent._core.typing import Array

_STEPS_PER_STAGE = 7
_OUTLIER = 30.0
_DRIFT_CLIP, _LARGEST_DRIFT = 1.8, 0.2
_BY_EXPOSURE, _NOISE_TERMS = 2, 3
"""The first terms of the variance grow as the exposure does, and the rest as its square. The first do not
last."""
_DOUBTS, _N_RATE_TERMS = 2, 13


class Exposure(NamedTuple):
    """(series, periods) what the effects make of each period."""

    factor: Array
    """On the level. It is 1 in a usual period."""
    doubts: tuple[Array, Array]
    """Squares of the effects of covariates, and of the year. Large effects are uncertain too."""


class Blend(NamedTuple):
    """What was learnt of all series together."""

    rates: Array
    """(stages, kinds, terms) weights of the mean."""
    variances: Array
    """(stages, kinds, terms) weights of the variance."""
    lasting: Array
    """(stages,) covariance between two steps' errors, over the variance of the level."""
    common: Array
    """(stages,) the part of that which peers share."""
    shapes: Array
    """Of the errors: see `shapes`."""

    def moments(self, rates: Rates, exposure: Exposure, settings: ItemSettings) -> tuple[Array, Array, Array]:
        """(series, steps) mean, variance, and the part of that which lasts, at the steps of `exposure`."""
        kind, terms = kinds(rates, settings), _rate_terms(rates)
        stage_of = stages(np.arange(1, exposure.factor.shape[1] + 1), settings)
        mean, variance, lasting = np.empty((3, *exposure.factor.shape), np.float32)
        for stage in np.unique(stage_of):
            steps, level = stage_of == stage, (terms * self.rates[stage, kind]).sum(axis=1)
            part = Exposure(
                exposure.factor[:, steps], (exposure.doubts[0][:, steps], exposure.doubts[1][:, steps])
            )
            total, of_level = _variance(_variance_terms(rates, level) * self.variances[stage, kind], part)
            mean[:, steps], variance[:, steps] = level[:, None] * part.factor, total
            lasting[:, steps] = np.minimum(self.lasting[stage] * of_level / (total + 1e-20), 0.95)
        return mean, variance, lasting


def stages(steps: Array, settings: ItemSettings) -> Array:
    """The stage of each step ahead."""
    return np.searchsorted(settings.stages[1:-1], steps)


def kinds(rates: Rates, settings: ItemSettings) -> Array:
    """Series by signal-to-noise ratio; then new ones, and those in a short and a long outage."""
    own, n_usual = rates.own, len(settings.signal_to_noise) + 1
    noise = np.maximum(own[:, feature.DISPERSION], rates.unit) + 1e-9
    kind = np.digitize(own[:, feature.IN_STOCK] / noise, settings.signal_to_noise)
    kind[own[:, feature.AGE] < settings.young] = n_usual
    outage = n_usual + 1 + (own[:, feature.GAP] > settings.young)
    return np.where(own[:, feature.GAP_SURPRISE] >= settings.surprising, outage, kind)


def in_outage(rates: Rates, settings: ItemSettings) -> Array:
    """Whether a series seems to be out of stock, so that it may sell nothing or as usual."""
    return rates.own[:, feature.GAP_SURPRISE] >= settings.surprising


def backtest_origins(n_series: int, past: int, settings: ItemSettings) -> Array:
    """Origins over about the last year of days, and more of them where there are few series."""
    count = int(
        np.clip(settings.origins * settings.sample // n_series, settings.origins, 8 * settings.origins)
    )
    earliest = max(min(settings.young, past // 3), past // 3, past - max(370, 6 * count))
    # An odd spacing that is no multiple of a week or a year, so that origins fall at all times of the season.
    spacing = next(
        (gap for gap in (23, 19, 17, 13, 11, 5, 3, 2) if gap * (count - 1) <= past - 2 - earliest), 1
    )
    return np.arange(past - 2, earliest - 1, -spacing)[:count][::-1].copy()


def learn_blend(
    rates: Rates, origins: Array, sales: Array, exposure: Exposure, groups: Groups, settings: ItemSettings
) -> Blend:
    """Learn from the `rates` at some `origins`, and the (series, past) `sales` that followed.

    The factor of `exposure` is 0 where sales are unknown.
    """
    past, n_kinds = sales.shape[1], len(settings.signal_to_noise) + 4
    priors = (
        np.pad(settings.rate_prior, (0, _N_RATE_TERMS - len(settings.rate_prior))),
        np.array(settings.variance_prior, float),
    )

    def fit(steps: tuple[int, int]) -> tuple[tuple, tuple] | None:
        first, reach = steps[0], min(steps[1], past // 3)
        series, origin = np.nonzero((rates.own[..., feature.AGE] > 0) & (origins + reach <= past))
        if reach <= first or not len(series):
            return None
        ahead = np.unique(np.linspace(first, reach - 1, _STEPS_PER_STAGE).round().astype(int))
        where = (series * past + origins[origin])[:, None] + ahead
        y, factor, *doubts = (values.take(where) for values in (sales, exposure.factor, *exposure.doubts))
        together = [ranks(group[series] * len(origins) + origin) for group in groups[1:]]
        now, then = rates.at(series, origin), Exposure(factor, (doubts[0], doubts[1]))
        fitted = _fit_stage(now, y, then, together, priors, settings)
        return fitted[:4], (y, *fitted[4:], now.unit[:, None], in_outage(now, settings)[:, None])

    found = [fit(steps) for steps in pairwise(settings.stages)]
    # A stage that the history is too short for takes the weights of the one before.
    learnt: list[tuple] = [(np.tile(priors[0], (n_kinds, 1)), np.tile(priors[1], (n_kinds, 1)), 0.5, 0.0)]
    for stage in found:
        learnt.append(stage[0] if stage else learnt[-1])
    shapes = learn_shapes([stage[1] for stage in found if stage], settings)
    return Blend._make([*map(np.array, zip(*learnt[1:], strict=True)), shapes])


def _gone(settings: ItemSettings) -> Array:
    """The weights of the rates in a long outage, unless the backtest shows that such series come back."""
    weights = np.zeros(_N_RATE_TERMS)
    weights[[0, feature.IN_STOCK]] = 1 - settings.comeback, settings.comeback
    return weights


def _rate_terms(rates: Rates) -> Array:
    """The series' own rates, its slow rates moved as its groups' have moved since, and its own momentum."""
    own = rates.own

    def moved(other: Array, slow: list[int], fast: list[int]) -> Array:
        pseudo = 0.3 * other[:, [feature.DISPERSION]] + 1e-3
        return own[:, slow] * np.minimum((other[:, fast] + pseudo) / (other[:, slow] + pseudo), 4)

    momentum = own[:, 2] * np.clip((own[:, 2] + 0.05) / (own[:, 3] + 0.05), 0.5, 1.5)
    groups = moved(rates.peers, [3, 4, 5], [2, 1, 3]), moved(rates.across, [3, 4], [1, 2])
    return np.column_stack([own[:, : feature.IN_STOCK + 1], *groups, momentum])


def _variance_terms(rates: Rates, mean: Array) -> Array:
    """Three terms of noise, seven of the level, and a last pair that is multiplied by the doubts."""
    own, unit = rates.own, rates.unit
    dispersion, long = own[:, feature.DISPERSION], own[:, feature.LONG] + 1e-9
    # A count can be steadier than a Poisson's, where its history shows that beyond doubt.
    seen = np.clip(own[:, feature.AGE] * np.minimum(long / (unit + 1e-12), 1), 1e-9, 100)
    shown = dispersion / (unit + 1e-12) * (1 + 6 / np.sqrt(seen)) + 2 / seen / (1 + seen / 50)
    steady = np.where(unit > 0, np.minimum(shown, 1), 1)
    excess = mean * np.maximum(dispersion - unit, 0)
    unsure = mean**2 / (own[:, feature.AGE] + 0.5) ** 2
    return np.column_stack([
        mean * unit * steady,
        excess,
        excess * np.minimum(mean / long, 3),
        mean**2 * steady,
        own[:, feature.WANDER] + unsure,
        (own[:, feature.SHORT] - mean) ** 2,
        np.maximum(own[:, feature.IN_STOCK] - mean, 0) * mean,
        (own[:, feature.FORTNIGHT] - long) ** 2,
        mean**2 * rates.peers[:, feature.WANDER] / (rates.peers[:, feature.LONG] ** 2 + 0.01),
        own[:, feature.WANDER] * np.minimum(mean / long, 3),
        mean**2 * steady,
        mean**2 * steady,
    ])  # fmt: skip


def _variance(parts: Array, exposure: Exposure) -> tuple[Array, Array]:
    """(rows, steps) variance from its weighted terms, and the part of it that may last."""
    parts, squares = parts.astype(np.float32), exposure.factor**2
    level = parts[:, _NOISE_TERMS:-_DOUBTS].sum(axis=1, keepdims=True) * squares
    noise = parts[:, :_BY_EXPOSURE].sum(axis=1, keepdims=True) * exposure.factor
    noise += (
        parts[:, [_BY_EXPOSURE]] + parts[:, [-2]] * exposure.doubts[0] + parts[:, [-1]] * exposure.doubts[1]
    ) * squares
    return level + noise, level + 0.05 * noise


def _fit_stage(
    rates: Rates,
    y: Array,
    exposure: Exposure,
    groups: list[Array],
    priors: tuple[Array, Array],
    settings: ItemSettings,
) -> tuple[Array, Array, float, float, Array, Array]:
    """Fit to the `rates` at an origin, and the (rows, steps) sales `y` that followed.

    Also give their moments.
    """
    own, e, kind, terms = rates.own, exposure.factor, kinds(rates, settings), _rate_terms(rates)
    rows = [np.flatnonzero(kind == k) for k in range(len(settings.signal_to_noise) + 4)]
    rough, dispersion = (
        terms[:, : feature.IN_STOCK + 1].mean(axis=1),
        np.maximum(own[:, feature.DISPERSION], rates.unit),
    )
    y = np.minimum(y, (8 * (own[:, [feature.IN_STOCK]] * e + 3 * dispersion[:, None])).astype(np.float32))
    exposed, count, shift = (
        _sums(e) + 1e-9,
        np.count_nonzero(e, axis=1),
        rates.shift.astype(np.float32)[:, None],
    )
    noise = rough * dispersion / exposed
    drift = own[:, feature.WANDER] + np.minimum(0.1 * rough**2, 3 * noise)
    share = e / (e + shift)
    target = rates.shift * np.expm1(
        _sums(share * np.log1p(y / (e * shift + np.float32(1e-12)))) / (_sums(share) + 1e-12)
    )
    precision, table = (
        (count > 0) * rough**2 / (noise + drift + 1e-5),
        np.column_stack([terms, target]) / (rough[:, None] + 1e-9),
    )
    table = _without_shocks(table, table[:, -1] - 1, precision, groups[0] * len(rows) + kind)
    weights = _blend(
        table[:, :-1],
        table[:, -1],
        precision,
        rows,
        priors[0],
        settings.strengths[0],
        settings.whole_weight,
        _gone(settings),
    )
    level = (terms * weights[kind]).sum(axis=1)

    drift = _drift(target, level, precision, rows[: len(settings.signal_to_noise) + 1]) / (1 + rates.shift)
    mean = (level * np.exp(drift)).astype(np.float32)[:, None] * e
    errors, terms = y - mean, _variance_terms(rates, level)
    variances = np.tile(priors[1], (len(rows), 1))
    precision = 1 / (
        2 / np.maximum(count, 1e-9) + 0.5 + rates.unit / (level * exposed + 0.01 * rates.unit + 1e-12)
    )
    for _ in range(2):
        fitted = (
            _variance(terms * variances[kind], exposure)[0]
            + (1e-5 + 1e-3 * rates.unit**2).astype(np.float32)[:, None]
        )
        ratios = np.minimum(
            errors**2 / fitted,
            (_OUTLIER * (1 + rates.unit / (level + 0.01 * rates.unit + 1e-12))).astype(np.float32)[:, None],
        )
        linear = e / fitted
        square = linear * e
        sums = [_sums(linear)] * _BY_EXPOSURE + [_sums(square)] * (terms.shape[1] - _BY_EXPOSURE - _DOUBTS)
        design = terms * np.column_stack([*sums, *(_sums(square * doubt) for doubt in exposure.doubts)])
        variances = _blend(
            design,
            _sums(ratios),
            precision / np.maximum(count, 1) ** 2,
            rows,
            priors[1],
            settings.strengths[1],
        )

    variance, of_level = _variance(terms * variances[kind], exposure)
    total = _sums(variance) + 1e-5
    errors = np.clip(errors, -(limit := 5 * np.sqrt(variance)), limit)
    lasting_sd, squares = np.sqrt(of_level), _sums(errors**2)
    between_steps = _sums(errors) ** 2 - squares, _sums(lasting_sd) ** 2 - _sums(of_level)
    lasting = _ratio(*between_steps, 1 / total, 3.0)
    members = group_sums(groups[1], dtype=np.float32)
    summed, sizes = _sums(errors), _sums(lasting_sd)
    between_peers = (
        (members @ summed) ** 2 - members @ summed**2 - (_sums((members @ errors) ** 2) - members @ squares)
    )
    possible = (
        (members @ sizes) ** 2
        - members @ sizes**2
        - (_sums((members @ lasting_sd) ** 2) - members @ _sums(of_level))
    )
    common = _ratio(between_peers, lasting * possible, 1 / (members @ total), 1.0)
    return weights, variances, lasting, common, mean, variance


def _drift(target: Array, level: Array, precision: Array, rows: list[Array]) -> Array:
    """How far, in logs, the level was off for all of each kind's `rows`: a robust mean, and 0 for other rows.

    That is the luck of the backtest's months. Left in the errors, it would shift every forecast's quantiles.
    """
    errors, drift = 2 * (target - level) / (target + level + 1e-9), np.zeros(len(level))
    for kind in rows:
        weight = precision[kind] / (precision[kind].sum() + 1e-9)
        limit = _DRIFT_CLIP * weight @ np.abs(errors[kind])
        drift[kind] = weight @ errors[kind].clip(-limit, limit)
    return drift.clip(-_LARGEST_DRIFT, _LARGEST_DRIFT)


def _without_shocks(table: Array, errors: Array, precision: Array, group: Array) -> Array:
    """Take out as much of each `group`'s mean as its errors have in common: a random-effects transform.

    A week that was good for all stores is one piece of evidence, however many stores there are.
    """
    summing, standard = group_sums(group, dtype=float), errors * np.sqrt(precision)
    sizes, squares = summing @ (precision > 0), standard @ standard + 1e-12
    pairs = sizes @ (sizes - 1) / max(sizes.sum(), 1)
    shared = np.clip((((summing @ standard) ** 2).sum() / squares - 1) / max(pairs, 1), 0, 0.99)
    kept = np.sqrt((1 - shared) / (1 + (np.maximum(sizes, 1) - 1) * shared))
    means = summing @ (table * precision[:, None]) / (summing @ precision + 1e-12)[:, None]
    return table - ((1 - kept)[:, None] * means)[group]


def _sums(cells: Array) -> Array:
    """Over the steps. A product is much faster than a sum along so short an axis."""
    return (cells @ np.ones(cells.shape[1], cells.dtype)).astype(float)


def _ratio(observed: Array, possible: Array, weight: Array, most: float) -> float:
    return float(np.clip(observed @ weight / (possible @ weight + 10.0), 0, most))


def _blend(
    terms: Array,
    target: Array,
    weight: Array,
    rows: list[Array],
    prior: Array,
    strength: float,
    whole: float = 0,
    last: Array | None = None,
) -> Array:
    """(kinds, terms) non-negative least squares, each kind shrunk to all kinds and those to the `prior`.

    The last kind is shrunk to `last` instead, if that is given.
    """
    scaled = np.column_stack([terms, target]) * np.sqrt(weight)[:, None]
    grams = [part.T @ part for part in (scaled[kind] for kind in rows)]

    def solve(gram: Array, centre: Array) -> Array:
        ridge = strength + 1e-10 * gram.diagonal()[:-1]
        root = lapack.dpotrf(gram[:-1, :-1] + np.diag(ridge) + whole)[0]
        right = lapack.dtrtrs(root, gram[:-1, -1] + ridge * centre + whole * centre.sum(), trans=1)[0]
        return np.asarray(optimize.nnls(root, right, maxiter=1000)[0])

    pooled = solve(np.sum(grams, axis=0), prior)
    centres = [pooled] * (len(rows) - 1) + [pooled if last is None else last]
    return np.array(
        [solve(gram, own) if gram.any() else own for gram, own in zip(grams, centres, strict=True)]
    )
