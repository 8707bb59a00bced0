"""What moves each series about its level: seasons, closures and covariates, partly pooled.

Expected sales are a level times exp(effects). Three regressions take turns, each on what the others leave:
terms that are fitted together, the yearly pattern, and indicators that are fitted one by one. A sample of
series settles the terms and their priors. After that, any batch of series is fitted on its own.
"""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from sktime_coherent._core.hierarchy.structure import group_sums
from sktime_coherent._core.items.data import Groups, Items, Timeline
from sktime_coherent._core.items.design import Design
from sktime_coherent._core.items.growth import yearly_growth
from sktime_coherent._core.items.pooling import Prior, design_effects, learnt_variance, own_effects, pool
from sktime_coherent._core.items.scaled import FEWEST_BLOCKS, Blocks, Scaled
from sktime_coherent._core.items.terms import Scale, Term, build_design, calendar_terms, drifts, further_terms
from sktime_coherent._core.items.yearly import BANDS, own_recurrence, yearly_design, yearly_terms
from sktime_coherent._core.typing import Array

_N_TIERS = 5
_LARGEST_EFFECT, _LARGEST_STEP = 6.0, 1.5
_SIGNIFICANT = 3.0
_MOST_ROUNDS, _VARIANCE_ROUNDS = 4, 2
_SETTLED, _ROUGHLY_SETTLED = 0.004, 0.02
"""The second will do for a large panel without a strong covariate, whose fit starts anew from the mean."""
_OVERLAP, _PRIOR_EVIDENCE, _PEAKS_RECUR = 3, 4, 3
"""Each year's errors enter the others' patterns; the weight of full recurrence; and how much more peaks
recur."""
_LEAST_SEASON = 0.02
_YEARS_TO_RECUR = 2
"""In fewer years, no series can show a season of its own."""
_DRIVING = 0.03
"""Terms that explain so much, over the noise, are worth fitting with care."""
_CAMPAIGN, _CAMPAIGN_SCORE = 0.25, 8.0
"""The effect and its z-score by which a 0/1 column is strong even if it was on only once."""


class Regression(NamedTuple):
    """Terms, and what is known of their coefficients before a series is seen."""

    terms: list[Term]
    prior: Prior
    free: Array
    """Whether each is fitted to every series. The others are the same for all, as the sample found them."""

    @classmethod
    def first(cls, terms: list[Term], start: Sequence[float] | None = None) -> "Regression":
        """Before anything is learnt."""
        return cls(
            terms,
            Prior.first(_N_TIERS, np.zeros(len(terms)) if start is None else np.array(start, float)),
            np.ones(len(terms), bool),
        )

    def take(self, kept: Array) -> "Regression":
        """The terms that are marked."""
        return Regression(
            [term for term, keep in zip(self.terms, kept, strict=True) if keep],
            self.prior.take(kept),
            self.free[kept],
        )


class EffectModel(NamedTuple):
    """What is common to all series."""

    scales: list[Scale]
    together: Regression
    yearly: Regression
    apart: Regression
    weak: list[int]
    """The covariates that are fitted only after the year."""
    rounds: int
    driven: float = 0.0
    """The share of the variance about the level and the seasons that the covariates explain."""

    def with_regression(self, name: str, regression: Regression) -> "EffectModel":
        """With one of the three replaced."""
        return EffectModel(**{**self._asdict(), name: regression})


class Effects:
    """The fitted effects of some series, over the past and the future.

    With `learn`, the priors are learnt on the way, and `learnt` is the result.
    """

    def __init__(
        self, model: EffectModel, items: Items, scaled: Scaled, timeline: Timeline, learn: bool = False
    ) -> None:
        self.model, self._scaled, self._learn, self._tiers = model, scaled, learn, _tiers(items.groups)
        self.designs = {
            name: build_design(getattr(model, name).terms, model.scales, items, scaled, timeline)
            for name in ("together", "apart")
        }
        n = len(items.sales)
        self.coefficients = {name: np.tile(getattr(model, name).prior.start, (n, 1)) for name in self.designs}
        self.parts = {name: design.effect(self.coefficients[name]) for name, design in self.designs.items()}
        self._own_year, self.growth = np.zeros((2, n, 1), np.float32)
        self._gains: dict[str, Array] = {}
        self._untested = np.isin([term.covariate for term in model.together.terms], model.weak)
        late, self._idle = self._untested & (learn or bool(model.yearly.terms)), np.zeros_like(self._untested)
        is_plain = scaled.settings.least_own_gain and all(
            term.kind != "after" for term in model.together.terms
        )
        settled = _ROUGHLY_SETTLED if is_plain else _SETTLED
        for number in range(_MOST_ROUNDS if learn else model.rounds):
            change = self._regress("together", late if number == 0 else np.zeros_like(late))
            if number == 0 and model.yearly.terms:
                change = max(change, self._fit_year(timeline))
            change = max(change, self._regress("apart"))
            if learn and change < settled and not (number == 0 and late.any()):
                break
        if learn:
            self.learnt = self._pruned(max(number, 1), timeline)

    def total(self) -> Array:
        """(series, periods) sum of all effects."""
        return np.clip(sum(self.parts.values()), -_LARGEST_EFFECT, _LARGEST_EFFECT)

    def of_year(self) -> Array:
        """(series, periods) the effects that go by the time of the year: by the date, and by Easter."""
        easter = [term for term in self.model.together.terms if term.kind == "easter"]
        return self.of_terms(easter) + self.parts.get("yearly", 0)

    def own_year(self) -> Array:
        """(series, periods or 1) the yearly effects of series that have a season of their own, and else 0."""
        return self._own_year * self.parts["yearly"] if self._own_year.any() else self._own_year

    def of_terms(self, chosen: Sequence[Term], periods: slice = slice(None)) -> Array:
        """(series, periods) sum of the effects of some terms that are not yearly."""
        total = np.zeros(self.parts["together"][:, periods].shape, np.float32)
        for name, design in self.designs.items():
            if (marked := np.array([term in chosen for term in getattr(self.model, name).terms], bool)).any():
                total += design.during(periods).effect(self.coefficients[name] * marked)
        return total

    def _regress(self, name: str, left_out: Array | None = None) -> float:
        """One step of Fisher scoring. Return the mean square of the change, over that of the noise."""
        scaled, free = self._scaled, getattr(self.model, name).free
        if not free.any():
            return 0.0
        design, before = self.designs[name].take(free), self.coefficients[name][:, free]
        error, weight = scaled.errors(self.total())
        error, weight = scaled.weighted(error, weight, scaled.blocks)
        if name == "together":
            gram, scores = design.normal_equations(error, weight, scaled.blocks.starts)
            if self._learn and self._untested.any() and left_out is not None and not left_out.any():
                self._idle, self._untested = self._untested & ~_recur(scores, self._tiers), left_out
            if left_out is not None and (left_out := (left_out | self._idle)[free]).any():
                gram[:, left_out], gram[:, :, left_out], scores[..., left_out] = 0, 0, 0
            moment = scores.sum(axis=1) + (gram @ before[..., None])[..., 0]
        else:
            columns = design.shared[:, : error.shape[1]].T
            gram, scores = (weight @ columns**2).astype(float), ((error * weight) @ columns)[:, None]
            moment = scores[:, 0] + gram * before
        after = self._pool(name, gram, moment, scores, error, weight)
        terms, prior, _ = getattr(self.model, name).take(free)
        step = after + own_effects(gram, moment, after, prior, _families(terms)) - before
        if name == "apart":
            overlaps = np.count_nonzero(columns, axis=1) @ (columns != 0)
            step /= np.maximum(overlaps / np.maximum(np.count_nonzero(columns, axis=0), 1), 1)
        self.coefficients[name][:, free] = after = before + step.clip(-_LARGEST_STEP, _LARGEST_STEP)
        self.parts[name] = self.designs[name].effect(self.coefficients[name])
        if self._learn:
            self._gains[name] = np.array(
                [_explained(gram, part, scaled) for part in (after, after - after.mean(axis=0))]
            )
        return float(_explained(gram, step, scaled).sum())

    def _fit_year(self, timeline: Timeline) -> float:
        scaled, (terms, prior, _) = self._scaled, self.model.yearly
        total = self.total()[:, : timeline.past]
        self.growth = yearly_growth(scaled, total, self._tiers, timeline)
        if self.growth.any():
            total += self.growth * (np.arange(-timeline.past, 0) / scaled.year).astype(np.float32)
        error, weight = scaled.errors(total, half_life=scaled.year)
        design = yearly_design(
            terms,
            error,
            scaled.precision(error, weight, robust=False),
            self._tiers,
            timeline,
            scaled.settings,
        )
        days, fewest = scaled.settings.year_blocks
        blocks = scaled.blocks.merged(max(round(days / timeline.step_days / scaled.blocks.length), fewest))
        slopes = np.tile(prior.start, (len(error), 1))
        if self._learn:
            precision = scaled.precision(error, weight, robust=False)
            past = design.during(slice(timeline.past))
            share = _recurrence(terms, past, slopes, error, precision, blocks)
            share = np.where(
                [term.kind == "peaks" and term.detail == 0 for term in terms],
                np.minimum(_PEAKS_RECUR * share, 1),
                share,
            ).clip(0, 1.5)
            slopes, prior = share * slopes, prior._replace(start=share * prior.start)
            prior.variance[:] = scaled.settings.year_doubt**2 * np.clip(share, 1e-3, 1) ** 2
            self.model = self.model._replace(yearly=self.model.yearly._replace(prior=prior))
        error, weight = scaled.weighted(error - design.effect(slopes)[:, : timeline.past], weight, blocks)
        gram, scores = design.normal_equations(error, weight, blocks.starts)
        pooled = self._pool("yearly", gram, scores.sum(axis=1), scores, error, weight)
        left = scores.sum(axis=1) - np.einsum("nij,nj->ni", gram, pooled)
        slopes, self._own_year = own_recurrence(
            slopes + pooled, gram, left, scaled.count[:, 0], scaled.settings
        )
        # The errors were those of log(sales + k), so their sum is turned back the same way.
        share, pattern = 1 / (1 + scaled.shift), design.effect(slopes)
        self.parts["yearly"] = np.log(
            np.maximum(1 + np.expm1(np.minimum(share * pattern, _LARGEST_EFFECT)) / share, _LEAST_SEASON)
        )
        self._gains["yearly"] = _explained(gram, slopes, scaled)
        return float(self._gains["yearly"].sum())

    def _pool(
        self, name: str, gram: Array, moment: Array, scores: Array, error: Array, weight: Array
    ) -> Array:
        regression = getattr(self.model, name)
        terms, prior, _ = regression.take(regression.free)
        if self._learn:
            information = gram if gram.ndim == 2 else np.einsum("nii->ni", gram)
            prior = prior._replace(
                design_effect=design_effects(
                    scores * (gram.ndim > 2), information, error * weight, self._tiers
                )
            )
            families = [
                (term.kind, term.covariate if gram.ndim > 2 else -1, term.detail * (name == "yearly"))
                for term in terms
            ]
            family = np.array([sorted(set(families)).index(label) for label in families])
            # Later steps of a regression find its variances nearly settled.
            for _ in range(1 if name in self._gains else _VARIANCE_ROUNDS * (1 + (name == "yearly"))):
                variance = learnt_variance(
                    prior.variance, *pool(gram, moment, self._tiers, prior)[1:], family
                )
                if name == "yearly":
                    variance[0] = prior.variance[0]
                prior = prior._replace(variance=variance)
            self.model = self.model.with_regression(name, regression._replace(prior=prior))
        return pool(gram, moment, self._tiers, prior)[0]

    def _pruned(self, rounds: int, timeline: Timeline) -> EffectModel:
        """The model without what explains next to nothing, and with the mean coefficients to start from."""
        model, settings, explained = self.model, self._scaled.settings, 0.0
        is_short = timeline.past < _YEARS_TO_RECUR * self._scaled.year
        if is_short and self._gains.get("yearly", np.zeros(1)).sum() < settings.least_own_gain:
            model = model._replace(yearly=Regression.first([]))
        for name in ("together", "apart"):
            terms, prior, _ = getattr(model, name)
            if not terms:
                continue
            kinds, covariates = (
                np.array([term.kind for term in terms]),
                np.array([term.covariate for term in terms]),
            )
            alike = _families(terms) == _families(terms)[:, None]
            gain, own_gain = self._gains[name] @ alike
            explained += self._gains[name][0, covariates >= 0].sum()
            by_chance = (2 * alike.sum(axis=0) + 4) / max(self._scaled.count.sum(), 1)
            # Some series may have a season or a covariate's effect, however little those do on the whole.
            kept = (gain >= np.maximum(settings.least_gain, by_chance)) | np.isin(kinds, ["value", "season"])
            free = (
                (own_gain >= settings.least_own_gain)
                | (gain >= _DRIVING)
                | np.isin(kinds, ["season", "weekday", "week"])
            )
            free |= self.designs[name].own_of >= 0
            start = self.coefficients[name].mean(axis=0) * ~(
                np.isin(covariates, model.weak) & free & bool(model.yearly.terms)
            )
            regression = Regression(terms, prior._replace(start=start), free)
            model = model.with_regression(
                name, regression.take(kept & ~self._idle if name == "together" else kept)
            )
        is_late = np.isin(
            [term.covariate for term in model.together.take(model.together.free).terms], model.weak
        )
        rounds = max(
            rounds * (explained > _DRIVING or not settings.least_own_gain),
            1 + bool(is_late.any() and model.yearly.terms),
        )
        return model._replace(rounds=rounds, driven=float(explained / (1 + explained)))


def learn_effects(items: Items, scaled: Scaled, timeline: Timeline, further: bool = True) -> Effects:
    """Choose the terms and learn their priors, on a sample of series.

    Without `further`, each covariate has one term, which is not put to any test.
    """
    settings = scaled.settings
    scales = [Scale.of(values[:, : timeline.past]) for values in items.covariates]
    together, apart = calendar_terms(items, timeline, settings)
    values = [Term("value", number) for number, scale in enumerate(scales) if scale.size]
    apart += [term for term in values if scales[term.covariate].rare]
    values = [term for term in values if not scales[term.covariate].rare]
    together += values
    effect, noise = np.zeros(len(together)), np.zeros((2, len(together)))
    is_easter = np.array([term.kind == "easter" for term in together], bool)
    if values or is_easter.any():
        effect, noise = _common_effects(together, scales, items, scaled, timeline)
        effect *= is_easter | bool(values)
    is_strong = np.abs(effect) > np.maximum(settings.strong, _SIGNIFICANT * noise[1])
    is_switch = np.array([term in values and scales[term.covariate].size == 1 for term in together], bool)
    is_strong |= is_switch & (np.abs(effect) > np.maximum(_CAMPAIGN, _CAMPAIGN_SCORE * noise[0]))
    strong = [
        term.covariate for term, chosen in zip(together, is_strong, strict=True) if chosen and term in values
    ]
    start = effect.clip(-_LARGEST_STEP, _LARGEST_STEP) * (is_strong | is_easter | (not further))
    if further:
        drifting = [term for term in values if drifts(items.covariates[term.covariate], timeline, settings)]
        kept = is_strong | np.array([term not in drifting for term in together], bool)
        together, start = list(compress(together, kept)), start[kept]
        together += [term for j in strong for term in further_terms(j, scales[j], strong, items, timeline)]
    yearly = yearly_terms(_tiers(items.groups), timeline, settings)
    recurring = [settings.year_priors[BANDS.index(term.kind)] for term in yearly]
    weak = [term.covariate for term in values if further and term.covariate not in strong]
    model = EffectModel(
        scales,
        # From zero, one campaign in all series would pass for an error that they share.
        Regression.first(together, np.pad(start, (0, len(together) - len(start))).tolist()),
        Regression.first(yearly, recurring),
        Regression.first(apart),
        weak,
        1,
    )
    return Effects(model, items, scaled, timeline, learn=True)


def _common_effects(
    terms: list[Term], scales: list[Scale], items: Items, scaled: Scaled, timeline: Timeline
) -> tuple[Array, Array]:
    """The terms' coefficients over all series, and their standard errors by period and by block."""
    error, weight = scaled.errors(np.zeros(scaled.sales.shape, np.float32))
    design = build_design(terms, scales, items, scaled, timeline)
    equations = design.normal_equations(*scaled.weighted(error, weight, scaled.blocks), scaled.blocks.starts)
    gram, scores = (part.sum(axis=0, dtype=float) for part in equations)
    inverse = np.linalg.inv(gram + np.diag(1e-3 * gram.diagonal() + 1))
    by_block = scores @ inverse
    return by_block.sum(axis=0), np.sqrt(inverse.diagonal() + [[0], [len(by_block)]] * by_block.var(axis=0))


def _recurrence(
    terms: list[Term], design: Design, slopes: Array, error: Array, precision: Array, blocks: Blocks
) -> Array:
    """(k,) how much of its tier's yearly pattern recurs, which is better known than any one band's slope.

    Each tier is measured on what the coarser ones leave. Else the noise of small groups would dilute all.
    """
    left, tier = blocks.centred(error, precision), np.array([term.detail for term in terms])
    share = np.ones(len(terms))
    for own in tier == np.unique(tier)[:, None]:
        pattern = blocks.centred(design.effect(slopes * own), precision)
        products = (precision * pattern * left).sum(axis=0, dtype=float)
        squares = (precision * pattern**2).sum(axis=0, dtype=float)
        found = products.sum() / (squares.sum() + 1e-9)
        doubt = ((products - found * squares) ** 2).sum() * _OVERLAP + squares.sum()
        evidence = squares.sum() ** 2 / (doubt + 1e-9)
        share[own] = found = (evidence * found + _PRIOR_EVIDENCE) / (evidence + _PRIOR_EVIDENCE)
        left -= np.float32(np.clip(found, 0, 1.5)) * pattern
    return share


def _recur(scores: Array, tiers: list[Array | None]) -> Array:
    """Whether each column's (series, blocks, k) `scores` keep their sign from block to block, in any tier.

    One peak that a covariate happens to share with the sales would pass any test that counts periods.
    """
    n, n_blocks, k = scores.shape
    found = np.full(k, n_blocks < FEWEST_BLOCKS)
    for group in [*(group for group in tiers if group is not None), np.arange(n)]:
        sums = (group_sums(group) @ scores.reshape(n, -1)).reshape(-1, n_blocks, k)
        agreement = (sums.sum(axis=1) ** 2).sum(axis=0) / ((sums**2).sum(axis=(0, 1)) + 1e-12)
        found |= (agreement - 1) * np.sqrt(min(len(sums), 10)) > _SIGNIFICANT
    return found


def _families(terms: list[Term]) -> Array:
    """A number for each kind of term of each covariate."""
    return np.unique([f"{term.kind} {term.covariate}" for term in terms], return_inverse=True)[1]


def _tiers(groups: Groups) -> list[Array | None]:
    """All series, then their groups. One that is all series again, or single series, is left out."""
    n = len(groups.peers)
    return [np.zeros(n, np.int64), *(group if 1 < group.max() + 1 < n else None for group in groups)]


def _explained(gram: Array, coefficients: Array, scaled: Scaled) -> Array:
    """(k,) the variance that each column explains, over that of the noise."""
    information = gram if gram.ndim == 2 else np.einsum("nii->ni", gram)
    return (information * coefficients**2).sum(axis=0) / max(scaled.count.sum(), 1)
