"""Columns of the item model's regressions, and their normal equations."""

from typing import NamedTuple

import numpy as np

from sktime_coherent._core.compiled import compiled
from sktime_coherent._core.typing import Array


class Design(NamedTuple):
    """`k` columns. Each is a row of `shared`, times one of `own` if it differs between series."""

    shared: Array
    """(k, periods) float32."""
    own: Array
    """(q, series, periods) float32."""
    own_of: Array
    """(k,) rows of `own`, or -1."""

    def during(self, periods: slice) -> "Design":
        """Some of the periods."""
        return Design(self.shared[:, periods], self.own[:, :, periods], self.own_of)

    def take(self, columns: Array) -> "Design":
        """Some of the columns."""
        return Design(self.shared[columns], self.own, self.own_of[columns])

    def effect(self, coefficients: Array) -> Array:
        """(series, periods) sums of the columns, weighted by (series, k) `coefficients`."""
        coefficients = coefficients.astype(np.float32)
        total = coefficients[:, self.own_of < 0] @ self.shared[self.own_of < 0]
        for number, values in enumerate(self.own):
            columns = self.own_of == number
            if coefficients[:, columns].any():
                plain = (self.shared[columns] == 1).all()
                factor = (
                    coefficients[:, columns].sum(axis=1, keepdims=True)
                    if plain
                    else coefficients[:, columns] @ self.shared[columns]
                )
                total += factor * values
        return total

    def normal_equations(self, error: Array, weight: Array, starts: Array) -> tuple[Array, Array]:
        """(series, k, k) cross-products and (series, blocks, k) scores, with a free level in each block.

        `error` must have a weighted mean of zero in each block.
        """
        n, k = len(error), len(self.own_of)
        gram, scores = np.empty((n, k, k)), np.empty((n, len(starts) - 1, k), np.float32)
        _cross_products(self.shared, self.own, self.own_of, error, weight, starts, gram, scores)
        return gram, scores


@compiled(fastmath=True)
def _cross_products(
    shared: Array,
    own: Array,
    own_of: Array,
    error: Array,
    weight: Array,
    starts: Array,
    gram: Array,
    scores: Array,
) -> None:
    k, length = len(own_of), error.shape[1]
    columns, weighted = np.zeros((k + 3, length), np.float32), np.empty(length, np.float32)
    totals = np.empty(len(starts) - 1, np.float32)
    for series in range(len(error)):
        w, e = weight[series], error[series]
        for block in range(len(totals)):
            totals[block] = 1.0 / (w[starts[block] : starts[block + 1]].sum() + 1e-20)
        for a in range(k):
            x, base = columns[a], shared[a]
            if own_of[a] < 0:
                for t in range(length):
                    x[t] = base[t]
            else:
                factor = own[own_of[a], series]
                for t in range(length):
                    x[t] = base[t] * factor[t]
            for block in range(len(totals)):
                mean = score = np.float32(0.0)
                for t in range(np.uint64(starts[block]), np.uint64(starts[block + 1])):
                    mean += w[t] * x[t]
                    score += w[t] * x[t] * e[t]
                mean *= totals[block]
                for t in range(np.uint64(starts[block]), np.uint64(starts[block + 1])):
                    x[t] -= mean
                scores[series, block, a] = score
            for t in range(length):
                weighted[t] = w[t] * x[t]
            for b in range(0, a + 1, 4):
                p = q = r = s = np.float32(0.0)
                for t in range(length):
                    p += weighted[t] * columns[b, t]
                    q += weighted[t] * columns[b + 1, t]
                    r += weighted[t] * columns[b + 2, t]
                    s += weighted[t] * columns[b + 3, t]
                for offset, product in enumerate((p, q, r, s)):
                    if b + offset <= a:
                        gram[series, a, b + offset] = gram[series, b + offset, a] = product
