"""The weights that turn stacked base forecasts into one forecast of each period."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from sktime_coherent._core.combine.settings import WeightSettings
from sktime_coherent._core.hierarchy.blocks import Layout
from sktime_coherent._core.reconcile.least_squares import least_squares, whitener
from sktime_coherent._core.stats import nonlinear, shrinkage
from sktime_coherent._core.stats.recency import recency
from sktime_coherent._core.typing import Array

SHRINKAGES: dict[str | None, Callable[[Array], Array]] = {
    "ledoit-wolf": shrinkage.ledoit_wolf,
    "constant-correlation": shrinkage.constant_correlation,
    "schafer-strimmer": shrinkage.schafer_strimmer,
    "qis": nonlinear.quadratic_inverse,
    "lis": nonlinear.linear_inverse,
    "gis": nonlinear.geometric_inverse,
    None: shrinkage.sample_covariance,
}
CHOICES: dict[str, list[Any]] = {
    "aggregation": ["mean", "sum"],
    "structure": ["full", "by-expert", "by-node", "diagonal"],
    "shrinkage": list(SHRINKAGES),
    "weighting": ["adaptive", "equal"],
}

_JITTER = 1e-11  # of each variance, and of the median one: makes a singular covariance invertible


class Method(NamedTuple):
    """The parameters that the regressor and the forecaster share."""

    aggregation: str
    structure: str
    shrinkage: str | None
    weighting: str
    settings: WeightSettings = WeightSettings()


def combination_weights(errors: Array, layout: Layout, method: Method) -> Array:
    """The matrix G that combines base forecasts z into the periods G z, without bias: G S = I.

    With equal weighting, G = (S' W^-1 S)^-1 S' W^-1, where W is the shrunk E'E / n. Without any errors,
    G averages the experts, and takes the errors of the periods to be independent and equally large.

    Parameters
    ----------
    errors : (cycles, columns) array
        Out of sample, finite, and oldest first.
    layout : Layout
        Of the columns, which must cover every period.
    method : Method

    Returns
    -------
    weights : (period, columns) array
    """
    # From here on a row is one forecast's errors, so that a group of forecasts is one stretch of memory.
    errors = np.ascontiguousarray(errors.T)
    if method.weighting == "equal" and (errors[:1].any() or errors.any()):
        return _by_covariance(errors, layout, method, layout.summing(method.aggregation))
    summing, to_mean = layout.summing(), np.ones(len(errors))
    if method.aggregation == "sum":
        to_mean = 1 / layout.length
        errors = errors * to_mean[:, None]
    size = np.sqrt(_mean_square(errors.T))
    if not size.all():
        errors, size = errors[:, size > 0], size[size > 0]
    # The estimate fades in: its share is 1/2 at `prior_cycles`, and 0.999 after a year.
    doubt = 1 / (1 + (len(size) / method.settings.prior_cycles) ** 2)
    precision = np.sqrt(layout.length)
    weights = doubt * precision * least_squares(summing * precision[:, None])[0]
    if len(size):
        weights += (1 - doubt) * _adaptive(errors * (1 / size), layout, method, summing)
    return weights * to_mean


def _adaptive(errors: Array, layout: Layout, method: Method, summing: Array) -> Array:
    """Least squares on cycles of equal error, tilted to the experts in form, and then corrected."""
    n, work = errors.shape[1], errors * errors
    slow = recency(n, 2 * method.settings.slow)
    # Across experts, a correlation and a tilt together would give large weights of opposite sign.
    if method.structure in ("by-expert", "diagonal"):
        loss, expert = _relative_loss(work, layout)
        recent = recency(n, method.settings.form)
        tilt = (loss @ recent / recent.sum())[expert, None]
        np.take(slow / np.sqrt(loss), expert, axis=0, out=work, mode="clip")
    else:
        work[:], tilt = slow, np.ones((1, 1))
    work *= errors
    weights = _by_covariance(work, layout, method, summing, tilt)
    return (
        weights if method.structure == "full" else _corrected(weights, errors, summing, work, method.settings)
    )


def _relative_loss(squares: Array, layout: Layout) -> tuple[Array, Array]:
    """(experts, cycles) squared errors against those usual at their levels, and each forecast's expert."""
    length = layout.length
    usual = np.bincount(length, squares.mean(axis=1))[length] / np.bincount(length)[length]
    _, expert, size = np.unique(layout.expert, return_inverse=True, return_counts=True)
    share = (np.arange(len(size))[:, None] == expert) / size[expert] / np.maximum(usual, _JITTER)
    return share @ squares + 0.01, expert


def _corrected(weights: Array, errors: Array, summing: Array, work: Array, settings: WeightSettings) -> Array:
    """Add a ridge regression of the combination's error on how far each forecast is from the combination.

    This brings in the correlations that the structure leaves out, as far as the errors support them.
    `work` is scratch space like `errors`.
    """
    p, n = errors.shape
    left = weights @ errors
    apart = np.subtract(errors, np.matmul(summing, left, out=work), out=work)
    spread = _mean_square(apart.T)
    if spread.max() < _JITTER:
        return weights
    scale = np.sqrt(0.9 * spread + 0.1)
    share = settings.lasting + (1 - settings.lasting) * recency(n, settings.recent)
    apart *= np.sqrt(share) / scale
    target = (np.clip(left / scale, -settings.largest_error, settings.largest_error) * np.sqrt(share)).T
    gram = apart @ apart.T if p <= n else apart.T @ apart
    gram.flat[:: len(gram) + 1] += settings.penalty * np.trace(gram) / share.sum()
    factor = linalg.cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)
    solved = linalg.cho_solve(factor, apart @ target if p <= n else target, check_finite=False)
    slopes = (solved if p <= n else apart @ solved).T
    return weights - slopes + slopes @ summing @ weights


def _by_covariance(errors: Array, layout: Layout, method: Method, summing: Array, tilt: Any = 1.0) -> Array:
    """Generalised least squares, with each forecast's standard deviation multiplied by its `tilt`."""
    variance = _mean_square(errors)
    floor = _JITTER * (variance + np.sort(variance[variance > 0])[np.count_nonzero(variance) // 2])
    whitened, whiteners = summing / tilt, []
    for rows in _groups(layout, method.structure):
        in_order = np.array_equal(rows.ravel(), np.arange(len(errors)))
        groups = errors.reshape(*rows.shape, -1) if in_order else errors[rows]
        covariance = SHRINKAGES[method.shrinkage](groups.swapaxes(1, 2))
        np.einsum("...ii->...i", covariance)[...] += floor[rows]
        whiteners.append((rows, whitener(covariance)))
        whitened[rows] = whiteners[-1][1] @ whitened[rows]
    weights = least_squares(whitened)[0].T.copy()
    for rows, whiten in whiteners:
        weights[rows] = whiten.swapaxes(1, 2) @ weights[rows]
    return (weights / tilt).T


def _groups(layout: Layout, structure: str) -> list[Array]:
    """The columns that are correlated with each other, as a (groups, size) array for each size."""
    label = {
        "full": np.zeros_like(layout.expert),
        "by-expert": layout.expert,
        "by-node": layout.length * layout.period + layout.position,
        "diagonal": np.arange(len(layout.expert)),
    }[structure]
    order = np.argsort(label, kind="stable")
    sizes = np.bincount(label)[label[order]]
    return [order[sizes == size].reshape(-1, size) for size in np.unique(sizes)]


def _mean_square(rows: Array) -> Array:
    return np.einsum("ij,ij->i", rows, rows) / rows.shape[1]


def combine(base: Array, errors: Array, layout: Layout, method: Method) -> Array:
    """(cycles, period) combinations of `base`, each from the forecasts that it has.

    NaN marks what is missing. A cycle that lacks a forecast of some period comes back as NaN.
    """
    combined = np.full((len(base), layout.period), np.nan)
    present = ~np.isnan(base)
    for pattern in {row.tobytes(): row for row in present}.values():
        rows = (present == pattern).all(axis=1)
        weights = weights_with_gaps(errors, layout, method, pattern)
        if weights is not None:
            combined[rows] = np.where(pattern, base[rows], 0) @ weights.T
    return combined


def weights_with_gaps(
    errors: Array, layout: Layout, method: Method, present: Array | None = None
) -> Array | None:
    """`combination_weights` for errors with NaN, using the `present` columns; None if they are too few.

    A column with very few errors is left out. The cycles that all the others have set the share of those
    with the fewest. How the rest is divided is learnt from all the cycles that the rest have.
    """
    missing = np.isnan(errors)
    used = np.ones(errors.shape[1], bool) if present is None else present
    if len(layout.take(used).uncovered()):
        return None
    if not missing.any() and used.all():
        return combination_weights(errors, layout, method)
    counts = len(errors) - missing.sum(axis=0)
    tried = used & (counts >= min(counts.max() / 2, method.settings.enough_cycles))
    used = used if len(layout.take(tried).uncovered()) else tried
    complete = errors[~missing[:, used].any(axis=1)]
    weights = np.zeros((layout.period, len(used)))
    weights[:, used] = combination_weights(complete[:, used], layout.take(used), method)

    longer = used & (counts > counts[used].min())
    if longer.any() and len(complete) < method.settings.enough_shared * counts[longer].max():
        among_longer = weights_with_gaps(errors, layout, method, longer)
        if among_longer is not None:
            share = (weights * longer) @ layout.summing(method.aggregation)
            weights = weights * ~longer + share @ among_longer
    return weights


def combine_in_turn(
    base: Array, errors: Array, known: Array, layout: Layout, method: Method, window: int
) -> Array:
    """Combine each row of `base` by the last `window` of the `known` first rows of `errors`."""
    combined, ends = np.empty((len(base), layout.period)), np.maximum(known, 0)
    for end in np.unique(ends):
        combined[ends == end] = combine(base[ends == end], errors[max(end - window, 0) : end], layout, method)
    return combined
