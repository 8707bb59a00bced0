"""Ridge regression under a local level, with penalties learnt from all series together."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from sktime_coherent._core.parallel import run_tasks
from sktime_coherent._core.stats.cholesky import factorise, invert
from sktime_coherent._core.typing import Array
from sktime_coherent._core.upper.auto.design import Design
from sktime_coherent._core.upper.auto.filters import whiten
from sktime_coherent._core.upper.auto.settings import AutoSettings

_ROUNDS = 3
_FIRST_VARIANCE = 0.1**2
_FEWEST_FOR_NOISE, _UNKNOWN_NOISE = 10, 0.1
_PENALTY_RANGE = (1e-6, 1e8)
# The mean that coefficients are shrunk towards is taken over at most so many series.
_LENDERS = 24
# Series times columns squared. Below that, Python's part of the solutions outweighs LAPACK's.
_WORTH_THREADS = 2_000_000
# Well-determined coefficients that count as much as the wider estimate: for a column against its group,
# for a series' group against all series', and for one coefficient against both of those.
_COLUMN_PRIOR, _SERIES_PRIOR, _OWN_PRIOR = 0.5, 2.0, 2.0


class _Sums(NamedTuple):
    """Cross-products of whitened columns and values, for `r` series with the same gaps."""

    shared: Array
    """(k, k) of the shared columns."""
    own: Array
    """(r, k + 1, l + 1) of all columns and the values, with the series' own columns and its values."""

    def without(self, part: "_Sums") -> "_Sums":
        return _Sums(self.shared - part.shared, self.own - part.own)


class Regression:
    """Regression of series on a design, after both are replaced by their errors under a local level.

    Parameters
    ----------
    values : (n, T) array
        NaN where unknown.
    design : Design
    settings : AutoSettings
    held_out : sequence of slices
        Blocks of periods to leave out, one at a time. By default there is one fit, to all periods.
    workers : int
        Threads.
    """

    def __init__(
        self,
        values: Array,
        design: Design,
        settings: AutoSettings,
        held_out: Sequence[slice] = (),
        workers: int = 1,
    ) -> None:
        self._design, self._borrowed, self._n_folds = design, settings.borrowed, len(held_out) or 1
        self._shape = len(values), len(design.groups)
        known, self._workers = (
            ~np.isnan(values),
            workers if len(values) * len(design.groups) ** 2 >= _WORTH_THREADS else 1,
        )
        root_weight = 0.5 ** np.minimum(np.arange(values.shape[1])[::-1] / settings.memory / 2, 50)
        self._count, self._weight = known.sum(axis=1), known @ root_weight**2
        batches: dict[bytes, list[int]] = {}
        for row in range(len(values) if self._shape[1] else 0):
            batches.setdefault(known[row].tobytes(), []).append(row)
        own = np.broadcast_to(design.own, (len(values), *design.own.shape[1:]))
        self._sums: dict[int, tuple[list[_Sums], int]] = {}

        def add(rows: list[int]) -> tuple[list[int], list[_Sums]]:
            shared = design.shared.astype(float)
            lanes = np.dstack([own[rows], np.nan_to_num(values[rows])]).swapaxes(0, 1).copy()
            for columns in (shared, lanes.reshape(len(lanes), -1)):
                whiten(columns, root_weight * known[rows[0]], settings.level_rate)
            whole = self._cross_products(shared, lanes)
            return rows, [whole.without(self._cross_products(shared[b], lanes[b])) for b in held_out] or [
                whole
            ]

        for rows, sums in run_tasks(add, list(batches.values()), self._workers, "Fitting"):
            self._sums.update({row: (sums, place) for place, row in enumerate(rows)})

    def solve(self, penalty: Array, borrow: bool = True) -> Array:
        """(fits, n, k) coefficients.

        `penalty` is (n, k). It pulls towards 0, or with `borrow` towards a share of the mean over series.
        """
        coefficients = np.zeros((self._n_folds, *self._shape))
        lenders = self._sample() if borrow and len(self._sums) > 1 else []
        others = sorted(self._sums.keys() - lenders)
        for fold, solution in enumerate(coefficients):
            factors: dict[int, Array] = {}
            self._each(partial(self._solve, solution, penalty, fold, 0.0, factors), lenders)
            centre = solution[lenders].sum(axis=0) * self._borrowed / max(len(lenders), 1)
            for row in lenders:
                solution[row] += lapack.dpotrs(factors[row], penalty[row] * centre, lower=1)[0]
            self._each(partial(self._solve, solution, penalty, fold, centre, None), others)
        return coefficients

    def learn_penalty(self) -> tuple[Array, Array]:
        """(n, k) penalties near the peak of the marginal likelihood, and the last round's coefficients."""
        coefficients, determined = np.zeros((2, *self._shape))
        variance, squares = np.full(self._shape, _FIRST_VARIANCE), np.zeros(self._shape[0])
        if not self._sums:
            return variance, coefficients
        for row, (sums, place) in self._sums.items():
            squares[row] = sums[0].own[place, -1, -1]
        left = squares / 2

        def fit(penalty: Array, rows: list[int]) -> None:
            for row, factor, right in self._systems(rows, penalty, 0):
                inverse = invert(factor)
                solution = coefficients[row] = inverse @ right @ inverse
                determined[row] = np.maximum(1 - penalty[row] * np.einsum("ij,ij->j", inverse, inverse), 0)
                left[row] = max(squares[row] - solution @ (right + penalty[row] * solution), 0)

        # The first round only finds the columns that matter, and a sample of the series shows those.
        sample, rounds = self._sample(), _ROUNDS
        if len(sample) < len(self._sums):
            self._each(partial(fit, self._penalty(left, determined, variance)), sample)
            first = _pooled_variance(
                coefficients[sample] ** 2, determined[sample], variance, self._design.groups
            )
            variance[:], determined[:] = first.mean(axis=0), determined[sample].mean(axis=0)
            left[:], rounds = squares * np.median(left[sample] / (squares[sample] + 1e-300)), rounds - 1
        for _ in range(rounds):
            self._each(partial(fit, self._penalty(left, determined, variance)), list(self._sums))
            variance = _pooled_variance(coefficients**2, determined, variance, self._design.groups)
        return self._penalty(left, determined, variance), coefficients

    def _sample(self) -> list[int]:
        return sorted(self._sums)[:: 1 + len(self._sums) // _LENDERS]

    def _each(self, work: Callable[[list[int]], None], rows: list[int]) -> None:
        parts = [rows[start :: self._workers] for start in range(self._workers)]
        run_tasks(work, parts, self._workers, "Fitting")

    def _solve(
        self,
        solution: Array,
        penalty: Array,
        fold: int,
        centre: Array | float,
        factors: dict[int, Array] | None,
        rows: list[int],
    ) -> None:
        for row, factor, right in self._systems(rows, penalty, fold, reuse=True):
            solution[row] = lapack.dpotrs(factor, right + penalty[row] * centre, lower=1)[0]
            if factors is not None:
                factors[row] = factor.copy("K")

    def _penalty(self, left: Array, determined: Array, variance: Array) -> Array:
        """Noise variance over prior variance, given the sums of squares `left` unexplained."""
        free = np.maximum(1 - determined.sum(axis=1) / np.maximum(self._count - 1, 1), 0.1)
        noise = left / np.maximum(self._weight, 1) / free
        # A series that is new, or has shown no variation yet, is taken to be like the others.
        varies = (noise > 1e-24) & (self._count >= _FEWEST_FOR_NOISE)
        noise[~varies] = np.median(noise[varies]) if varies.any() else _UNKNOWN_NOISE
        return np.clip(noise[:, None] / variance, *_PENALTY_RANGE)

    def _cross_products(self, shared: Array, lanes: Array) -> _Sums:
        """For (T, k) shared columns, and (T, r, l + 1) own columns and values."""
        (length, count, width), k = lanes.shape, shared.shape[1]
        own = np.zeros((count, k + 1, width))
        own[:, :k] = (shared.T @ lanes.reshape(length, -1)).reshape(k, count, width).swapaxes(0, 1)
        own[:, [*self._design.own_positions, k]] = lanes.transpose(1, 2, 0) @ lanes.swapaxes(0, 1)
        return _Sums(shared.T @ shared, own)

    def _systems(
        self, rows: list[int], penalty: Array, fold: int, reuse: bool = False
    ) -> Iterator[tuple[int, Array, Array]]:
        """Each row, the lower Cholesky factor of its penalised normal equations, and their right side.

        A factor is valid until the next. With `reuse`, rows with the same equations share one.
        """
        positions, matrix, last = self._design.own_positions, np.empty((self._shape[1],) * 2), -1
        for row in rows:
            sums, place = self._sums[row]
            own = sums[fold].own[place, :-1]
            if not (
                reuse and last >= 0 and sums is self._sums[last][0] and (penalty[row] == penalty[last]).all()
            ):
                matrix[:] = sums[fold].shared
                if len(positions):
                    matrix[:, positions], matrix[positions] = own[:, :-1], own[:, :-1].T
                matrix.flat[:: len(matrix) + 1] += penalty[row] + 1e-10 * np.abs(matrix.diagonal())
                factor, last = factorise(matrix), -1 if len(positions) else row
            yield row, factor, own[:, -1]


def _pooled_variance(squares: Array, determined: Array, variance: Array, groups: Array) -> Array:
    """New (n, k) prior variances, by MacKay's update: squared coefficients over how well they are determined.

    Each coefficient's own estimate is pooled with its column's over all series, and with its group's.
    So an event may matter to all series, a regressor to only a few, and one series may be very seasonal.
    """
    member = np.eye(groups.max() + 1)[groups]
    square, evidence = squares.mean(axis=0), determined.mean(axis=0)
    alone = (square + 0.05 * variance.mean(axis=0)) / (evidence + 0.05)
    typical = np.exp(np.log(alone) @ member / member.sum(axis=0))[groups]
    column = (square + _COLUMN_PRIOR * typical) / (evidence + _COLUMN_PRIOR)
    series = ((squares / column) @ member + _SERIES_PRIOR) / (determined @ member + _SERIES_PRIOR)
    return (squares + _OWN_PRIOR * column * series[:, groups]) / (determined + _OWN_PRIOR)
