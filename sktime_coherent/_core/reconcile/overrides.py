"""Sums that must hold exactly: whether they can, and the nearest values that meet them."""

from functools import cached_property

import numpy as np
from scipy import linalg, optimize, sparse

from sktime_coherent._core.hierarchy.structure import group_sums
from sktime_coherent._core.typing import Array

_MOST_SWEEPS, _CLOSE = 100, 1e-10
_FLOOR = 1e-7
"""The share of its usual value that a cell gets where it drew nothing, so that it can be scaled."""


class ContradictionError(ValueError):
    """No values that are not negative meet these `rows`."""

    def __init__(self, rows: Array) -> None:
        super().__init__("The overrides contradict each other.")
        self.rows = rows


class Overrides:
    """The (overrides, cells) 0/1 `matrix` times the cells must give the `values`.

    Cells that belong to the same overrides form a class, and keep their proportions.
    """

    def __init__(self, matrix: sparse.csr_array, values: Array) -> None:
        columns = matrix.tocsc()
        self.cells = np.flatnonzero(np.diff(columns.indptr))
        columns = columns[:, self.cells]
        _, first, kind = np.unique(signatures(columns), return_index=True, return_inverse=True)
        order = np.argsort(kind, kind="stable")
        self.cells, self._class = self.cells[order], kind[order]
        self._matrix, self._values = columns[:, first].tocsr().astype(float), values
        self._overlap = bool(self._matrix.nnz > len(first))
        self._possible = self._support()

    def fit(self, values: Array, usual: Array) -> Array:
        """(cells, samples) `values` of `cells`, after iterative proportional fitting to the overrides.

        Cells whose `usual` value is 0 stay so.
        """
        values = (values + _FLOOR * usual[:, None]) * self._possible[self._class, None]
        before = group_sums(self._class) @ values
        after = before.copy()
        for _ in range(_MOST_SWEEPS):
            worst = 0.0
            for rows, matrix in self._batches:
                sums = matrix @ after
                change = (
                    np.divide(self._values[rows, None], sums, out=np.ones(sums.shape), where=sums > 0) - 1
                )
                after *= 1 + matrix.T @ change
                worst = max(worst, np.abs(change).max())
            if worst < _CLOSE or not self._overlap:
                break
        return values * np.divide(after, before, out=np.zeros(after.shape), where=before > 0)[self._class]

    def meet(self, values: Array, usual: Array, unit: float, chance: Array) -> Array:
        """As `fit`, but exactly, in multiples of any `unit`. `chance` is uniform, by sample."""
        values, summing, step = self.fit(values, usual), group_sums(self._class), unit or 1.0

        def rounded(parts: Array) -> Array:
            """Systematically, which keeps the sum of any run of them that is whole."""
            return (
                np.diff(np.floor(parts.cumsum(axis=0) / step + chance), axis=0, prepend=0) * step
                if unit
                else parts
            )

        real = summing @ values
        totals = rounded(real)
        if (missed := self._misses(totals)).any():
            # The largest classes that can take up any remainder do.
            weighted = self._matrix.toarray() * np.sqrt(real.mean(axis=1))
            upper, pivots = linalg.qr(weighted, mode="r", pivoting=True)
            pivots = pivots[: np.count_nonzero(np.abs(upper.diagonal()) > 1e-9 * abs(upper[0, 0]))]
            change = np.linalg.pinv(self._matrix[:, pivots].toarray()) @ (
                self._values[:, None] - self._matrix @ totals
            )
            totals[pivots] += np.rint(change / step) * step if unit else change
            if (missed := self._misses(totals)).any():
                totals[:, missed] = self._any_solution(unit, summing @ usual)[:, None]
        values += _FLOOR * (usual[:, None] + 1e-200)
        return rounded(values * (totals / (summing @ values))[self._class])

    def _misses(self, totals: Array) -> Array:
        errors = np.abs(self._matrix @ totals - self._values[:, None])
        return np.asarray(
            (errors > _CLOSE * (1 + self._values[:, None])).any(axis=0) | (totals < 0).any(axis=0)
        )

    @cached_property
    def _batches(self) -> list[tuple[Array, sparse.csr_array]]:
        """The overrides in sets that share no class."""
        batch = np.zeros(len(self._values), np.int64)
        if self._overlap:
            shared = (self._matrix @ self._matrix.T).tocsr()
            for row in range(len(batch)):
                others = shared.indices[shared.indptr[row] : shared.indptr[row + 1]]
                batch[row] = np.bincount(
                    batch[others[others < row]], minlength=len(others) + batch.max() + 1
                ).argmin()
        return [
            (rows, self._matrix[rows])
            for rows in (np.flatnonzero(batch == number) for number in np.unique(batch))
        ]

    def _support(self) -> Array:
        """Which classes can be positive. Raise `ContradictionError` if nothing meets all overrides."""
        (m, k), matrix, size = self._matrix.shape, self._matrix, max(float(self._values.max()), 1e-300)
        if not self._overlap:
            return matrix.T @ self._values > 0
        values, one = self._values * (1e6 / size), sparse.eye_array(m)
        elastic = optimize.linprog(
            np.r_[np.zeros(k), np.ones(2 * m)], A_eq=sparse.hstack([matrix, one, -one]), b_eq=values
        )
        if elastic.fun > 1e-5:
            raise ContradictionError(np.flatnonzero(np.abs(elastic.eqlin.marginals) > 1e-7))
        # Each class is a small part that is rewarded, and the rest.
        bounds = np.column_stack([np.zeros(2 * k), np.repeat([1e-3, np.inf], k)])
        found = optimize.linprog(
            np.repeat([-1, 0], k),
            A_eq=sparse.hstack([matrix, matrix]),
            b_eq=matrix @ elastic.x[:k],
            bounds=bounds,
        )
        return np.asarray(found.x[:k] > 1e-6)

    def _any_solution(self, unit: float, usual: Array) -> Array:
        step, matrix = unit or 1.0, self._matrix
        exact = optimize.LinearConstraint(matrix, self._values / step, self._values / step)
        bounds = optimize.Bounds(0, np.where(usual > 0, np.inf, 0))
        found = optimize.milp(
            np.zeros(len(usual)), integrality=np.full(len(usual), unit > 0), bounds=bounds, constraints=exact
        )
        if not found.success:
            raise ValueError(
                "The overrides cannot all be met in whole units. Leave out one that the others imply."
            )
        return np.asarray(np.rint(found.x) * step if unit else found.x)


def signatures(matrix: sparse.sparray) -> Array:
    """A number for each column of a 0/1 matrix, which only equal columns share."""
    return np.asarray(
        matrix.T.astype(np.int64) @ np.random.default_rng(0).integers(2**62, size=matrix.shape[0])
    )
