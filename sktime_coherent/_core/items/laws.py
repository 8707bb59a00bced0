"""Adaptive shares as the law of each branch."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sktime_coherent._core.items.adaptive import STAGES, ShareModel, choose_sample, fit_shares, stage_of
from sktime_coherent._core.items.data import USUAL_HALF_LIFE, PeerSales, relative
from sktime_coherent._core.items.protocol import ItemData, Shares
from sktime_coherent._core.items.static import StaticShares, independent_halves, never_all_zero, static_law
from sktime_coherent._core.split.copula import theta_from_spearman
from sktime_coherent._core.split.kernel import COMMON, LASTING, PULL, THETA, VARIANCES
from sktime_coherent._core.split.marginals import EXACT
from sktime_coherent._core.split.sweep import BranchLaw
from sktime_coherent._core.split.tree import halve, sum_halves
from sktime_coherent._core.stats.recency import recency
from sktime_coherent._core.typing import Array

_CHUNK = 512
_LEAST_SWING = 0.1
_RECENT = 112


@dataclass(frozen=True)
class AdaptiveShares:
    """The default `ItemModel`."""

    half_life: float
    copula: bool

    def fit(self, data: ItemData) -> ShareModel | None:
        """See `ItemModel`."""
        if data.level == data.store.hierarchy.bottom:
            return None
        peers = data.store.peers(data.level, data.covariates)
        sample = choose_sample(peers.branch_of, peers.peer_of)
        if len(sample) == 0:
            return None
        return fit_shares(peers.around(sample, data.store.take(sample)), peers.peer_of[sample], data.period)

    def shares(self, state: ShareModel | None, data: ItemData) -> Shares:
        """See `ItemModel`."""
        if state is None:
            return StaticShares(self.half_life, self.copula).shares(None, data)
        return _Adaptive(data.store.peers(data.level, data.covariates), state, self.half_life, self.copula)


class AdaptiveLaw(NamedTuple):
    """Series that vary on their own, as `ShareModel` predicts, and together as their branch swings."""

    order: Array
    moments: Array
    factors: Array | None
    swing: float
    """Squared coefficient of variation of the branch's total."""
    lasting: Array
    common: Array
    copula: bool

    def at(self, step: int) -> Array:
        """(nodes, columns) laws at a step ahead."""
        stage, factor = stage_of(step), 1.0 if self.factors is None else self.factors[step - 1]
        mean, noise, level = self.moments[stage]
        mean, level = never_all_zero(mean * factor), level * factor**2
        variance = np.maximum(noise * factor + level, mean)
        # The variances were learned given the branch's total, and the split conditions on it once more.
        inflation = 1 / (1 - np.minimum(variance / variance.sum(), 0.5))
        nodes = halve(len(mean))
        means, variances, levels = (
            sum_halves(nodes, a) for a in (mean, variance * inflation, level * inflation)
        )
        laws = independent_halves(means, variances)

        # In small nodes the swing joins the halves by the copula. Large ones are scaled with it, because
        # the copula cannot reach the near-perfect dependence that smooth series have.
        total, own = means.sum(axis=1), variances.sum(axis=1) + 1e-12
        large = total > EXACT
        laws[large, PULL] = np.sqrt(own / (own + max(self.swing, _LEAST_SWING**2) * total**2))[large]
        if self.copula:
            shared = self.swing * means**2 * ~large[:, None]
            laws[:, VARIANCES] += shared
            pearson = np.sqrt((shared / (variances + shared + 1e-12)).prod(axis=1))
            laws[:, THETA] = theta_from_spearman(pearson)

        persistent = (levels / (variances + 1e-12) * variances[:, ::-1]).sum(axis=1) / own
        lasting = max(self.lasting[stage], self.common[stage], 1e-9)
        laws[:, LASTING], laws[:, COMMON] = (
            np.sqrt(lasting * persistent),
            np.sqrt(self.common[stage] / lasting),
        )
        return laws


class _Adaptive(NamedTuple):
    """Turns the sales of a branch into its law."""

    peers: PeerSales
    model: ShareModel
    half_life: float
    copula: bool

    def stages(self, steps: Array) -> Array:
        """For each step, the first step that has the same laws."""
        return steps if self.model.effects.active else STAGES[stage_of(steps)] + 1

    def law(self, series: Array, sales: Array) -> BranchLaw:
        """The law of the branch of these bottom `series`, whose history is `sales`."""
        if len(series) == 1:
            return static_law(np.rint(sales / self.peers.unit), self.half_life, self.copula)
        order = np.argsort(self._lumpiness(series, sales), kind="stable")
        chunks = np.split(order, range(_CHUNK, len(order), _CHUNK))
        moments, factors = zip(
            *(self.model.predict(self.peers.around(series[c], sales[c])) for c in chunks), strict=True
        )
        exposure = relative(self.peers.totals[self.peers.branch_of[series[:1]]])[0]
        weights = recency(len(exposure), USUAL_HALF_LIFE) * (exposure > 0)
        return AdaptiveLaw(
            order,
            np.concatenate(moments, axis=-1),
            np.concatenate(factors, axis=-1) if self.model.effects.active else None,
            float((exposure - 1) ** 2 @ weights / max(weights.sum(), 1e-12)),
            self.model.lasting,
            self.model.common,
            self.copula,
        )

    def _lumpiness(self, series: Array, sales: Array) -> Array:
        """Recent variance over mean, which is the same for all peers so that their trees match.

        A sum of negative binomials is one itself only if they agree in this, so it orders the leaves.
        """
        around = self.peers
        history = sales if around.peer_sales is None else around.peer_sales[around.peer_of[series]]
        counts = np.rint(np.fmax(history[:, -_RECENT:], 0) / around.unit)
        return np.asarray(
            counts.var(axis=1, dtype=float) / np.maximum(counts.mean(axis=1, dtype=float), 1e-9)
        )
