"""What is kept of whole paths: totals over time, or any other function of them.

A forecaster hands a `PathMap` a few series at a time, so all draws are never held.
"""

from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from sktime_coherent._core.typing import Array


class PathMap(Protocol):
    """Turns the paths of bottom series into a few cells each. A node above them gets their sums."""

    def shape(self, n_samples: int) -> tuple[int, int]:
        """The cells of a series, and the values in each."""

    def __call__(self, series: Array, paths: Array) -> Array:
        """(series, cells, values) from the (series, steps, samples) `paths` of these bottom `series`.

        It may be called from several threads, and must not keep or change `paths`.
        """


class Totals(NamedTuple):
    """A `PathMap` to the total of each window of time, in each draw."""

    windows: Array | sparse.csr_array
    """(windows, steps): what each step counts in each window. Without `weights` it may be sparse."""
    weights: Array | None = None
    """(series, steps or 1) factors, such as prices."""
    so_far: Array | None = None
    """(series, windows): what the periods that are over have added."""

    def shape(self, n_samples: int) -> tuple[int, int]:
        """See `PathMap`."""
        return self.windows.shape[0], n_samples

    def __call__(self, series: Array, paths: Array) -> Array:
        """See `PathMap`."""
        counts = self.windows if self.weights is None else self.windows * self.weights[series, None]
        if sparse.issparse(counts):
            totals = np.stack([counts @ own for own in paths])
        else:
            totals = np.matmul(counts, paths, dtype=float)
        if self.so_far is not None:
            totals += self.so_far[series, :, None]
        return totals


class SomeSteps(NamedTuple):
    """A `PathMap` that keeps the steps at some `positions`, and hands those to any `other` map."""

    positions: Array
    other: PathMap | None

    def shape(self, n_samples: int) -> tuple[int, int]:
        """See `PathMap`."""
        return (len(self.positions), n_samples) if self.other is None else self.other.shape(n_samples)

    def __call__(self, series: Array, paths: Array) -> Array:
        """See `PathMap`."""
        paths = paths.take(self.positions, axis=1)
        return paths if self.other is None else self.other(series, paths)
