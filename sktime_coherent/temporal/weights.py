"""The weights that turn stacked base forecasts into one forecast of each period."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from sktime_coherent._typing import Array
from sktime_coherent.linear import nonlinear, shrinkage
from sktime_coherent.temporal.blocks import Layout, recency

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
_SLOW, _FORM, _RECENT = 365, 5, 15  # half-lives in cycles: correlations, an expert's form, the correction
_LASTING = 0.1  # weight that an old cycle keeps in the correction
_PENALTY = 2.5  # of the correction, in cycles' worth of disagreement
_LARGEST_ERROR = 2.0  # that the correction learns from, in units of its cycle's scale
_PRIOR_CYCLES = 10  # with this many cycles of errors, the data count as much as the structural weights
_ENOUGH_CYCLES = 30  # for a column to be kept, though others have far more errors


class Method(NamedTuple):
    """The parameters that the regressor and the forecaster share."""

    aggregation: str
    structure: str
    shrinkage: str | None
    weighting: str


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
    if method.weighting == "equal" and errors.any():
        return _least_squares(errors, layout, method, method.aggregation)
    to_mean = 1 / layout.length if method.aggregation == "sum" else 1.0
    summing = layout.summing()
    informative = errors.any(axis=1)
    # The estimate fades in: its share is 1/2 at _PRIOR_CYCLES, and 0.999 after a year.
    doubt = 1 / (1 + (np.count_nonzero(informative) / _PRIOR_CYCLES) ** 2)
    weights = doubt * _projection(summing * layout.length[:, None], summing)
    if informative.any():
        weights += (1 - doubt) * _adaptive(errors[informative] * to_mean, layout, method, summing)
    return weights * to_mean


def _adaptive(errors: Array, layout: Layout, method: Method, summing: Array) -> Array:
    """Least squares on errors of equal size, tilted to the experts in form, and then corrected."""
    errors = errors / np.sqrt(_mean_square(errors))[:, None]
    scaled, form = errors, np.ones(errors.shape[1])
    # Across experts, a correlation and a tilt together would give large weights of opposite sign.
    if method.structure in ("by-expert", "diagonal"):
        loss, expert = _relative_loss(errors, layout)
        recent = recency(len(errors), _FORM)
        scaled, form = errors * (loss**-0.5)[:, expert], (recent @ loss / recent.sum())[expert]
    weights = _least_squares(scaled * recency(len(errors), 2 * _SLOW)[:, None], layout, method, "mean", form)
    return _corrected(weights, errors, summing)


def _relative_loss(errors: Array, layout: Layout) -> tuple[Array, Array]:
    """(cycles, experts) squared errors against those usual at their levels, and each column's expert."""
    squares = errors * errors
    _, level, size = np.unique(layout.length, return_inverse=True, return_counts=True)
    usual = (np.bincount(level, squares.mean(axis=0)) / size)[level]
    _, expert, size = np.unique(layout.expert, return_inverse=True, return_counts=True)
    share = (expert[:, None] == np.arange(len(size))) / size / np.maximum(usual, _JITTER)[:, None]
    return squares @ share + 0.01, expert


def _corrected(weights: Array, errors: Array, summing: Array) -> Array:
    """Add a ridge regression of the combination's error on how far each forecast is from the combination.

    This brings in the correlations that the structure leaves out, as far as the errors support them.
    """
    n, p = errors.shape
    left = errors @ weights.T
    disagreement = errors - left @ summing.T
    spread = _mean_square(disagreement)
    if spread.max() < _JITTER:
        return weights
    scale = np.sqrt(0.9 * spread + 0.1)[:, None]
    share = _LASTING + (1 - _LASTING) * recency(n, _RECENT)
    root = np.sqrt(share)[:, None]
    disagreement *= root / scale
    target = np.clip(left / scale, -_LARGEST_ERROR, _LARGEST_ERROR) * root
    gram = disagreement.T @ disagreement if p <= n else disagreement @ disagreement.T
    gram.flat[:: len(gram) + 1] += _PENALTY * np.trace(gram) / share.sum()
    factor = linalg.cho_factor(gram.T, overwrite_a=True, check_finite=False)
    solved = linalg.cho_solve(factor, disagreement.T @ target if p <= n else target, check_finite=False)
    slopes = (solved if p <= n else disagreement.T @ solved).T
    return weights - slopes + slopes @ summing @ weights


def _least_squares(
    errors: Array, layout: Layout, method: Method, aggregation: str, tilt: Array | None = None
) -> Array:
    """Generalised least squares, with each column's standard deviation multiplied by its `tilt`."""
    summing = layout.summing(aggregation)
    tilt = np.ones(len(summing)) if tilt is None else tilt
    by_column = np.ascontiguousarray(errors.T)
    variance = _mean_square(by_column)
    floor = _JITTER * (variance + np.median(variance[variance > 0]))
    solved = summing / tilt[:, None]
    for columns in _groups(layout, method.structure):
        covariance = SHRINKAGES[method.shrinkage](by_column[columns].swapaxes(1, 2))
        np.einsum("...ii->...i", covariance)[...] += floor[columns]
        solved[columns] = np.linalg.solve(covariance, solved[columns])
    return _projection(solved / tilt[:, None], summing)


def _projection(solved: Array, summing: Array) -> Array:
    """(S' W^-1 S)^-1 S' W^-1, from W^-1 S."""
    weights = np.linalg.solve(solved.T @ summing, solved.T)
    # One step of refinement keeps G S = I where W is nearly singular.
    return 2 * weights - weights @ summing @ weights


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

    Only cycles with all of their errors count, so a column with very few errors is left out.
    """
    missing = np.isnan(errors)
    used = np.ones(errors.shape[1], bool) if present is None else present
    if missing.any():
        counts = len(errors) - missing.sum(axis=0)
        tried = used & (counts >= min(counts.max() / 2, _ENOUGH_CYCLES))
        used = used if len(layout.take(tried).uncovered()) else tried
        errors = errors[~missing[:, used].any(axis=1)]
    if len(layout.take(used).uncovered()):
        return None
    weights = np.zeros((layout.period, len(used)))
    weights[:, used] = combination_weights(
        errors if used.all() else errors[:, used], layout.take(used), method
    )
    return weights
