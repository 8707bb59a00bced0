"""The joint law of the two halves at each node of a branch, in the columns that `split_nodes` takes."""

from typing import NamedTuple

import numpy as np

from sktime_coherent._core.items.adaptive import STAGES, ShareModel, stage_of
from sktime_coherent._core.items.data import USUAL_HALF_LIFE, Surroundings, relative
from sktime_coherent._core.series.availability import on_sale
from sktime_coherent._core.split.copula import theta_from_spearman
from sktime_coherent._core.split.kernel import COMMON, LASTING, MEANS, N_COLUMNS, PULL, THETA, VARIANCES
from sktime_coherent._core.split.marginals import EXACT
from sktime_coherent._core.split.tree import describe_halves, halve, sum_halves
from sktime_coherent._core.stats.recency import recency
from sktime_coherent._core.typing import Array

_CHUNK = 512
_HALF_LIVES_KEPT = 8
_LEAST_SWING = 0.1
_RECENT = 112


class StaticLaw(NamedTuple):
    """The paper's shares: the same at every step."""

    order: Array
    """The branch's series in the order of the tree's leaves."""
    laws: Array

    def at(self, step: int) -> Array:
        """(nodes, columns) laws."""
        return self.laws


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
        mean, level = _never_all_zero(mean * factor), level * factor**2
        variance = np.maximum(noise * factor + level, mean)
        # The variances were learned given the branch's total, and the split conditions on it once more.
        inflation = 1 / (1 - np.minimum(variance / variance.sum(), 0.5))
        nodes = halve(len(mean))
        means, variances, levels = (
            sum_halves(nodes, a) for a in (mean, variance * inflation, level * inflation)
        )
        laws = _laws(means, variances)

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


BranchLaw = StaticLaw | AdaptiveLaw


class Shares(NamedTuple):
    """Turns the sales of a branch into its law."""

    surroundings: Surroundings
    model: ShareModel | None
    """None for the paper's static shares."""
    half_life: float
    copula: bool

    def stages(self, steps: Array) -> Array:
        """For each step, the first step that has the same laws."""
        if self.model is None:
            return np.ones_like(steps)
        return steps if self.model.effects.active else STAGES[stage_of(steps)] + 1

    def law(self, series: Array, sales: Array) -> BranchLaw:
        """The law of the branch of these bottom `series`, whose history is `sales`."""
        if self.model is None or len(series) == 1:
            return static_law(np.rint(sales / self.surroundings.unit), self.half_life, self.copula)
        order = np.argsort(self._lumpiness(series, sales), kind="stable")
        chunks = np.split(order, range(_CHUNK, len(order), _CHUNK))
        moments, factors = zip(
            *(self.model.predict(self.surroundings.around(series[c], sales[c])) for c in chunks), strict=True
        )
        exposure = relative(self.surroundings.totals[self.surroundings.branch_of[series[:1]]])[0]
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
        """Recent variance over mean, which is the same for all likes so that their trees match.

        A sum of negative binomials is one itself only if they agree in this, so it orders the leaves.
        """
        around = self.surroundings
        history = sales if around.like_sales is None else around.like_sales[around.like_of[series]]
        counts = np.rint(np.fmax(history[:, -_RECENT:], 0) / around.unit)
        return np.asarray(
            counts.var(axis=1, dtype=float) / np.maximum(counts.mean(axis=1, dtype=float), 1e-9)
        )


def static_law(sales: Array, half_life: float, copula: bool) -> StaticLaw:
    """Moments and rank correlations of the halves' histories, weighted by recency.

    Before its first sale, and where it is unknown, a series stands at its own mean. The variance that this
    takes out of the halves is added back.
    """
    past = sales.shape[1]
    window = int(np.clip(_HALF_LIVES_KEPT * half_life, 1, past))
    history = sales[:, -window:].astype(float)
    seen = on_sale(sales)[:, -window:] & ~np.isnan(history)
    weights = recency(window, half_life)
    weights /= weights.sum()
    coverage = np.maximum(seen @ weights, 1e-300)
    mean = np.where(seen, history, 0.0) @ weights / coverage
    history = np.where(seen, history, mean[:, None])
    variance = (history - mean[:, None]) ** 2 @ weights / coverage

    nodes = halve(len(sales))
    variances, rho = describe_halves(nodes, history, weights)
    laws = _laws(
        sum_halves(nodes, _never_all_zero(mean)), variances + sum_halves(nodes, variance * (1 - coverage))
    )
    if copula:
        laws[:, THETA] = theta_from_spearman(rho)
    return StaticLaw(np.arange(len(sales)), laws)


def _laws(means: Array, variances: Array) -> Array:
    """Independent halves."""
    laws = np.zeros((len(means), N_COLUMNS))
    laws[:, MEANS], laws[:, VARIANCES], laws[:, THETA], laws[:, PULL] = means, variances, 1.0, 1.0
    return laws


def _never_all_zero(mean: Array) -> Array:
    """A branch with no sales to go by shares alike."""
    return mean if mean.sum() > 1e-6 else np.ones_like(mean)
