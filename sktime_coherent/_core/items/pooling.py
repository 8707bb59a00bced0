"""Regression coefficients of many series, partly pooled along their groups.

A series' coefficients are the sum of a part common to all, one for each of its groups, and its own. Each is
normal, with a variance that is learnt by MacKay's update. The groups are solved from the coarsest to the
finest, each with the series' own parts integrated out.

Series do not err independently: a promotion's week is good or bad in all stores at once. So a group's
evidence is divided by a design effect, measured from how far its members' scores add up.
"""

from typing import NamedTuple

import numpy as np

from sktime_coherent._core.compiled import compiled
from sktime_coherent._core.hierarchy.structure import group_sums
from sktime_coherent._core.typing import Array

_FIRST_COMMON, _FIRST_OTHER = 0.3**2, 0.07**2
_PLAINLY, _LARGEST_DESIGN_EFFECT = 20.0, 4.0
"""A squared z-score that chance gives once in 100,000 times, and the most that it is divided by."""
_BESIDE = 0.2
"""The standard deviation of the coefficients that are set free only with another of their family."""
_FAMILY_WEIGHT = 2.0
"""A column's variance is pooled with its family's, which counts as so many well-determined coefficients."""


class Prior(NamedTuple):
    """For each of the tiers (all series, the groups, a series) and each of `k` columns."""

    variance: Array
    design_effect: Array
    start: Array
    """(k,) coefficients from which a fit starts."""

    @classmethod
    def first(cls, n_tiers: int, start: Array) -> "Prior":
        """Before anything is learnt."""
        variance = np.full((n_tiers, len(start)), _FIRST_OTHER)
        variance[0] = _FIRST_COMMON
        return cls(variance, np.ones_like(variance), start)

    def take(self, columns: Array) -> "Prior":
        """Some of the columns."""
        return Prior(*(field[..., columns] for field in self))


def pool(gram: Array, moment: Array, tiers: list[Array | None], prior: Prior) -> tuple[Array, Array, Array]:
    """The coefficients that the normal equations of each series and the `prior` give.

    Parameters
    ----------
    gram : (series, k, k) array, or (series, k) for columns that are orthogonal
    moment : (series, k) array
    tiers : list of arrays
        Each series' group in all tiers but the last. None for a tier that is left out.
    prior : Prior

    Returns
    -------
    coefficients : (series, k) array
    squares, determined : (tiers, k) arrays
        Sums over a tier's members of their squared coefficients, and of how far the data determine those.
    """
    penalty = prior.design_effect[-1] / prior.variance[-1]
    squares, determined = np.zeros((2, *prior.variance.shape))
    inverse = _inverse(gram, penalty)
    solution = _times(inverse, moment)
    shared = np.zeros(moment.shape)
    for tier, group in enumerate(tiers):
        if group is None:
            continue
        summing = group_sums(group, dtype=float)
        sizes = np.bincount(group)[:, None]
        inverses = (summing @ inverse.reshape(len(group), -1)).reshape(-1, *inverse.shape[1:])
        evidence = _with_diagonal(
            -inverses * (penalty**2 if gram.ndim == 2 else np.outer(penalty, penalty)), sizes * penalty
        )
        # Shared errors matter only as far as the evidence is not already limited by the series' own parts.
        kept = _diagonal(evidence) / (summing @ _diagonal(gram) + 1e-12)
        design_effect = np.maximum(prior.design_effect[tier] / prior.design_effect[-1], 1)
        own_penalty = (
            prior.design_effect[-1] * (1 + (design_effect - 1) * kept.clip(0, 1)) / prior.variance[tier]
        )
        group_inverse = _inverse(evidence, own_penalty)
        effect = _times(group_inverse, summing @ (solution * penalty))
        squares[tier], determined[tier] = _tally(effect, group_inverse, own_penalty)
        shared += effect[group]
        solution += _times(inverse, effect[group] * penalty) - effect[group]
    squares[-1], determined[-1] = _tally(solution, inverse, penalty)
    return shared + solution, squares, determined


def own_effects(gram: Array, moment: Array, pooled: Array, prior: Prior, family: Array) -> Array:
    """(series, k) what to add to the `pooled` coefficients of series that plainly differ from their peers.

    A normal prior has no room for the one item in a thousand that sells on Saturdays. Where one column is far
    off, all columns of its `family` are set free.
    """
    left, information = moment - _times(gram, pooled), _diagonal(gram) + 1e-9
    surprise = left**2 / information / prior.design_effect[-1].clip(1, _LARGEST_DESIGN_EFFECT)
    added, rows = np.zeros(left.shape), np.flatnonzero(surprise.max(axis=1) > _PLAINLY)
    if len(rows):
        largest = (surprise[rows, :, None] * np.eye(family.max() + 1)[family]).max(axis=1)[:, family]
        freedom = np.clip(2 * (largest if gram.ndim > 2 else surprise[rows]) / _PLAINLY - 2, 0, 1)
        penalty = 1 + information[rows] * (1 / (freedom + 1e-6) - 1).clip(0)
        penalty += (1 - surprise[rows] / (largest + 1e-9)) / _BESIDE**2 * (gram.ndim > 2)
        added[rows] = _times(_inverse(gram[rows], penalty), left[rows])
    return added


def learnt_variance(variance: Array, squares: Array, determined: Array, family: Array) -> Array:
    """MacKay's update of the prior `variance`, from what `pool` returned. `family` numbers each column's."""
    member = np.eye(family.max() + 1)[family]
    typical = (squares @ member + 0.1 * variance @ member / member.sum(axis=0)) / (determined @ member + 0.1)
    return np.maximum((squares + _FAMILY_WEIGHT * typical[:, family]) / (determined + _FAMILY_WEIGHT), 1e-8)


def design_effects(scores: Array, information: Array, products: Array, tiers: list[Array | None]) -> Array:
    """(tiers, k) factors by which the variance of a tier's scores exceeds what independent errors give.

    `scores` is (series, blocks, k) and `information` (series, k). `products` are the (series, periods)
    weighted errors, whose own sums set a floor, since a column that is seen in few blocks hides its errors.
    """
    effects, each = [], float(np.einsum("ij,ij->", products, products)) + 1e-12
    for group in [*tiers, None]:
        sums, totals = scores, products
        if group is not None:
            summing = group_sums(group, dtype=np.float32)
            sums, totals = summing @ scores.reshape(len(group), -1), summing @ products
        by_column = (sums.reshape(-1, scores.shape[2]) ** 2).sum(axis=0) / (information.sum(axis=0) + 1e-12)
        effects.append(np.maximum(by_column, max(float(np.einsum("ij,ij->", totals, totals)) / each, 1)))
    return np.array(effects)


def _tally(effect: Array, inverse: Array, penalty: Array) -> tuple[Array, Array]:
    return (effect**2).sum(axis=0), (1 - _diagonal(inverse) * penalty).clip(0, 1).sum(axis=0)


def _diagonal(matrices: Array) -> Array:
    return matrices if matrices.ndim == 2 else np.einsum("...ii->...i", matrices)


def _with_diagonal(matrices: Array, added: Array) -> Array:
    _diagonal(matrices)[...] += added
    return matrices


def _times(matrices: Array, vectors: Array) -> Array:
    return matrices * vectors if matrices.ndim == 2 else np.einsum("nij,nj->ni", matrices, vectors)


def _inverse(gram: Array, penalty: Array) -> Array:
    matrices = _with_diagonal(gram.copy(), penalty + 1e-6 * _diagonal(gram))
    if gram.ndim == 2:
        return 1 / matrices
    _invert(matrices)
    return matrices


@compiled(fastmath=True)
def _invert(matrices: Array) -> None:
    """Invert small positive definite matrices in place, by Gauss-Jordan. LAPACK's calls would cost more."""
    k = matrices.shape[1]
    row = np.empty(k)
    for matrix in matrices:
        for pivot in range(k):
            scale = 1.0 / matrix[pivot, pivot]
            matrix[pivot, pivot] = 1.0
            for j in range(k):
                row[j] = matrix[pivot, j] * scale
            for i in range(k):
                factor, matrix[i, pivot] = matrix[i, pivot], 0.0
                for j in range(k):
                    matrix[i, j] -= factor * row[j]
            for j in range(k):
                matrix[pivot, j] = row[j]
