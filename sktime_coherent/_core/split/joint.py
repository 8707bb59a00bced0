"""The `Law` of series with distributions of their own: draw them, then move them to meet their totals."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sktime_coherent._core.hierarchy.structure import group_sums
from sktime_coherent._core.split.adjust import GROWN, Sums, add_draws, move_draws
from sktime_coherent._core.split.marginal_draws import as_factor, draw_cells, normal_pool
from sktime_coherent._core.split.protocol import Expected, Totals
from sktime_coherent._core.typing import Array

PIECE_VALUES = 1 << 20
"""Draws that are made at a time, so that they are still in the cache when they are summed and summarised."""
_PEERS = 2
_MADE_UP, _MOST_MADE_UP = 0.6, 0.25
"""Of the first-order loss of a mean, which overstates it where it is large; and the most, as a share."""
_SHARED = "shapes", "counted", "common"


class JointLaw(NamedTuple):
    """The fields are as `draw_cells` takes them, at the steps 1, 2 and so on."""

    mean: Array
    sd: Array
    unit: Array
    shape_of: Array
    shapes: Array
    counted: float
    loadings: Array
    lasting: Array
    common: Array
    keys: Array
    branch: Array
    """Numbered within the part."""
    available: Array
    """(series, steps): where a series can sell."""

    @classmethod
    def joined(cls, laws: "Sequence[JointLaw]") -> "JointLaw":
        """The series of several laws, one after another.

        Their sets of shapes must be the same, and come first.
        """
        fields = zip(cls._fields, zip(*laws, strict=True), strict=True)
        law = cls._make(values[0] if name in _SHARED else np.concatenate(values) for name, values in fields)
        if law.shape_of.max(initial=-1) < 0:
            return law
        starts = np.cumsum([0] + [len(part.shapes) for part in laws[:-1]])
        moved = np.repeat(starts, [len(part.unit) for part in laws])[:, None] * (law.shape_of >= 0)
        return law._replace(
            shape_of=(law.shape_of + moved).astype(np.int32),
            shapes=np.concatenate([part.shapes for part in laws]),
        )

    def take(self, series: Array) -> "JointLaw":
        """Some of the series, with their branches numbered anew."""
        law = JointLaw._make(
            value if name in _SHARED else value[series] for name, value in self._asdict().items()
        )
        return law._replace(branch=np.unique(law.branch, return_inverse=True)[1])

    def expected(self, steps: Array) -> Expected:
        """See `Law`."""
        summing, sd = group_sums(self.branch, dtype=float), self.sd[:, steps - 1].astype(float)
        lasting = self.lasting[:, steps - 1]
        passing = sd * np.sqrt(1 - lasting)
        shared = passing * self.loadings[:, :1]
        variance = summing @ (sd**2 - shared**2)
        factors = [
            (factor, passing * self.loadings[:, [factor]]) for factor in range(1, self.loadings.shape[1])
        ]
        for factor, loads in [*factors, (_PEERS, sd * np.sqrt(lasting * self.common[steps - 1]))]:
            labels = self.branch.astype(np.int64) << 32 | self.keys[:, factor]
            _, first, group = np.unique(labels, return_index=True, return_inverse=True)
            variance += summing[:, first] @ (group_sums(group) @ loads) ** 2 - summing @ loads**2
        unit = np.full(summing.shape[0], np.inf)
        np.minimum.at(unit, self.branch[self.mean.any(axis=1)], self.unit[self.mean.any(axis=1)])
        whole = bool(((self.unit > 0) & (self.unit % 1 == 0)).all())
        return Expected(
            summing @ self.mean[:, steps - 1].astype(float),
            summing @ shared,
            np.maximum(variance, 0),
            unit,
            whole,
        )

    def sums(self, totals: Totals) -> Sums:
        """See `Law`."""
        cells = _Cells(self, totals)
        sums, weighted = np.zeros((2, *totals.draws.shape), totals.draws.dtype)
        for rows, draws in cells.pieces():
            add_draws(draws, cells.group[rows], cells.weight[rows], _flat(sums), _flat(weighted))
        return Sums(sums, weighted, (cells.summing @ cells.seed)[..., None])

    def free_draws(self, steps: Array, n: int, seed: int) -> Iterator[tuple[slice, Array]]:
        """As `draws`, but `n` that meet no total."""
        shape = self.branch.max() + 1, len(steps), n
        none = np.zeros(shape, np.float32)
        values = none if ((self.unit % 1 == 0) & (self.unit > 0)).all() else np.zeros(shape)
        totals = Totals(steps, values, np.ones(shape[:2]), np.zeros(shape[:2]), none, none[0], seed)
        return _Cells(self, totals).pieces()

    def draws(self, totals: Totals, sums: Sums, shares: Array) -> Iterator[tuple[Array, Array]]:
        """See `Law`."""
        cells, series = _Cells(self, totals), np.arange(len(self.unit))
        moves = _flat(sums.moves(shares))
        owed, chance, closes = (
            np.zeros_like(moves),
            totals.chance.astype(moves.dtype),
            closers(cells.group, self.unit),
        )
        for rows, draws in cells.pieces():
            move_draws(
                draws,
                cells.group[rows],
                cells.weight[rows],
                cells.seed[rows],
                self.unit[rows],
                closes[rows],
                moves,
                chance,
                owed,
            )
            yield series[rows], draws


class _Cells:
    """A law at some steps, scaled to its totals."""

    def __init__(self, law: JointLaw, totals: Totals) -> None:
        self.law, self.totals, self.summing = law, totals, group_sums(law.branch, dtype=float)
        at, scale, unit = totals.steps - 1, totals.scale[law.branch], law.unit[:, None]
        mean, variance = law.mean[:, at].astype(float), law.sd[:, at].astype(float) ** 2
        # Where no series expects a sale, a total is shared alike.
        alike = np.isinf(scale)
        if alike.any():
            sharing = alike & law.available[:, at]
            each = (totals.draws.mean(axis=2) / np.maximum(self.summing @ sharing, 1))[law.branch] * sharing
            mean, variance, scale = (
                np.where(alike, each, mean),
                np.where(alike, each * unit, variance),
                np.where(alike, 1, scale),
            )
        self.mean, variance = mean * scale, scaled_variance(mean, variance, unit, scale)
        self.sd = np.sqrt(variance)
        self.shape_of, self.lasting = (
            np.ascontiguousarray(field[:, at]) for field in (law.shape_of, law.lasting)
        )

        # A series moves as far as it goes with its total, up to the proportion that is usual in its branch.
        shared = self.sd * law.loadings[:, :1] * np.sqrt(1 - self.lasting)
        covariance = np.maximum(shared * (self.summing @ shared)[law.branch] + variance - shared**2, 0)
        usual = (self.summing @ covariance / (self.summing @ self.mean + 1e-300))[law.branch]
        self.weight = np.maximum(covariance / np.maximum(usual * self.mean + 1e-300, covariance), 1e-3)
        # A series' own luck makes its group's sum too high just when it has much to give up. Make up for
        # that.
        own = (variance - (shared * totals.pull[law.branch]) ** 2) * self.weight
        movable = (self.summing @ (self.weight * self.mean))[law.branch] + 1e-300
        loss = (own - self.weight * self.mean * (self.summing @ own)[law.branch] / movable) / movable
        factor = 1 + np.clip(_MADE_UP * loss / (self.mean + 1e-300), -_MOST_MADE_UP, _MOST_MADE_UP)
        self.mean, self.sd = self.mean * factor, self.sd * factor
        # A seed would put crumbs in the place of zeros where there is no unit to round them to.
        self.seed = (
            (1 - GROWN) * self.weight * self.mean * np.where((unit > 0) | (2 * self.sd < self.mean), 1, 1e-3)
        )
        self.group = np.where(self.mean > 0, law.branch[:, None] * len(at) + np.arange(len(at)), -1)

    def pieces(self) -> Iterator[tuple[slice, Array]]:
        law, totals, (_, n_steps, n_samples) = self.law, self.totals, self.totals.draws.shape
        n, size = len(law.unit), max(1, PIECE_VALUES // (n_steps * n_samples))
        buffer = np.empty((min(size, n), n_steps, n_samples), totals.draws.dtype)
        keys, pool = (
            law.keys + np.uint32(totals.seed * 0x9E3779B1 % 2**32),
            normal_pool(totals.seed, n_samples),
        )
        shared = np.ascontiguousarray(totals.pull), as_factor(np.ascontiguousarray(totals.scores)), pool
        common = law.common[totals.steps - 1]
        for start in range(0, n, size):
            rows, out = slice(start, start + size), buffer[: n - start]
            marginals = (
                self.mean[rows],
                self.sd[rows],
                law.unit[rows],
                self.shape_of[rows],
                law.shapes,
                law.counted,
            )
            draw_cells(
                out,
                *marginals,
                law.loadings[rows],
                self.lasting[rows],
                common,
                keys[rows],
                totals.steps,
                law.branch[rows],
                *shared,
            )
            yield rows, out


def scaled_variance(mean: Array, variance: Array, unit: Array, scale: Array) -> Array:
    """The variance at `scale` times the rate: what exceeds a Poisson's goes with its square."""
    counted = np.minimum(variance, unit * mean)
    return counted * scale + (variance - counted) * scale**2


def closers(group: Array, unit: Array) -> Array:
    """(series, steps): the last cell of each group among those of its finest unit. Group -1 is none."""
    cells = np.arange(group.size).reshape(group.shape)[np.argsort(-unit, kind="stable")].ravel()
    last = np.full(group.max() + 2, -1)
    last[group.ravel()[cells]] = cells
    closes = np.zeros(group.size + 1, bool)
    closes[last[:-1]] = True
    return closes[:-1].reshape(group.shape)


def _flat(values: Array) -> Array:
    return values.reshape(-1, values.shape[-1])
