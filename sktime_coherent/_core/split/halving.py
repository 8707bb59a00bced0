"""The paper's `Law`: each branch's draws are split by halving its series again and again."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sktime_coherent._core.draws.seeds import mix
from sktime_coherent._core.split import joint
from sktime_coherent._core.split.adjust import Sums
from sktime_coherent._core.split.kernel import MEANS, VARIANCES, split_nodes, workspace
from sktime_coherent._core.split.protocol import Expected, Totals
from sktime_coherent._core.split.tree import halve
from sktime_coherent._core.typing import Array

_TWO_ROWS = np.array([[0, 1]])


class HalvingLaw(NamedTuple):
    """Whole branches, one after another. It is the same at every step."""

    series: list[Array]
    """The series of each branch."""
    laws: list[Array]
    """For each branch, a row for each node of `halve`, as `split_nodes` takes it."""
    unit: float
    """In which they are counted."""

    def expected(self, steps: Array) -> Expected:
        """See `Law`. The halves follow their total, whatever it is."""
        ones = np.ones((len(self.laws), len(steps)))
        return Expected(ones, 0 * ones, ones, np.full(len(self.laws), self.unit), self.unit % 1 == 0)

    def sums(self, totals: Totals) -> Sums:
        """See `Law`. No other part has a share in these branches."""
        return Sums(
            np.zeros_like(totals.draws), np.zeros_like(totals.draws), np.ones((*totals.scale.shape, 1))
        )

    def draws(self, totals: Totals, sums: Sums, shares: Array) -> Iterator[tuple[Array, Array]]:
        """See `Law`."""
        counts = np.rint(shares / self.unit)
        counts = counts.astype(np.int32 if counts.max() < 2**31 else np.int64)
        n_steps, n_samples = counts.shape[1:]
        keys = np.random.default_rng([totals.seed, 2]).integers(
            2**32, size=(totals.steps[-1], n_samples), dtype="u4"
        )
        keys, scratch, first = keys[totals.steps - 1], workspace(), 0
        size = max(1, joint.PIECE_VALUES // 2 // (n_steps * n_samples))
        for series, laws, branch in zip(self.series, self.laws, counts, strict=True):
            scales, leaf_keys = _scales(laws, branch), mix(series.astype(np.uint32))
            alike = [np.flatnonzero(scales == scale) for scale in np.unique(scales)]
            twigs = [
                _split(
                    branch[steps].ravel(),
                    _rescaled(laws, scales[steps[0]]),
                    leaf_keys,
                    keys[steps].ravel(),
                    size,
                    scratch,
                )
                for steps in alike
            ]
            for found in zip(*twigs, strict=True):
                draws = np.empty((len(found[0]), n_steps, n_samples), totals.draws.dtype)
                for steps, twig in zip(alike, found, strict=True):
                    draws[:, steps] = twig.reshape(len(twig), len(steps), n_samples)
                draws *= self.unit
                yield np.arange(first, first := first + len(draws)), draws


def _split(
    totals: Array, laws: Array, leaf_keys: Array, draw_keys: Array, size: int, scratch: tuple[Array, ...]
) -> Iterator[Array]:
    """The (leaves, draws) draws of at most `size` leaves at a time, in order.

    Each is valid until the next.
    """
    nodes = halve(len(leaf_keys))
    # With its size in the key, a node never shares its random numbers with a node below it.
    node_keys = leaf_keys[nodes[:, 1]] + ((nodes[:, 2] - nodes[:, 0]) * 0x9E3779B9).astype(np.uint32)
    twig = np.empty((min(len(leaf_keys), size), len(totals)), totals.dtype)
    pending = [(0, 0, len(leaf_keys), totals)]
    while pending:
        node, start, stop, draws = pending.pop()
        if stop - start <= len(twig):
            twig[0], below = draws, slice(node, node + stop - start - 1)
            split_nodes(twig, nodes[below, :2] - start, laws[below], node_keys[below], draw_keys, *scratch)
            yield twig[: stop - start]
        else:
            halves, middle = np.empty((2, len(totals)), totals.dtype), int(nodes[node, 1])
            halves[0], here = draws, slice(node, node + 1)
            split_nodes(halves, _TWO_ROWS, laws[here], node_keys[here], draw_keys, *scratch)
            pending += [
                (node + middle - start, middle, stop, halves[1]),
                (node + 1, start, middle, halves[0]),
            ]


def _scales(laws: Array, totals: Array) -> Array:
    """For each step, the factor that brings the history to the forecast: 1 where they are close.

    A forecast far from the history says that the level has changed, not that one series had a freak day.
    Factors are rounded to quarter octaves, so that steps can share their tables.
    """
    if len(laws) == 0:
        return np.ones(len(totals))
    usual, forecast = laws[0, MEANS].sum(), totals.mean(axis=1)
    spread = np.sqrt(np.maximum(laws[0, VARIANCES], laws[0, MEANS])).sum()
    octaves = np.rint(4 * np.log2(np.maximum(forecast, 1e-3) / usual)) / 4
    return np.where(np.abs(forecast - usual) > 1.5 * spread, 2**octaves, 1.0)


def _rescaled(laws: Array, scale: float) -> Array:
    """Multiply each marginal's rate by `scale`: the variance beyond the Poisson's goes with its square."""
    scaled = laws.copy()
    scaled[:, MEANS] *= scale
    scaled[:, VARIANCES] = scaled[:, MEANS] + scale**2 * np.maximum(laws[:, VARIANCES] - laws[:, MEANS], 0)
    return scaled
