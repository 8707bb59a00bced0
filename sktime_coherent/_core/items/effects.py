"""Seasons and covariates that move a series' share of its branch.

The share is multiplied by exp(β'x). Here x holds the covariates, and the log seasonal indexes of the series
and of its peers. One β serves all series, and comes from a quasi-Poisson regression with a level for each
series and block of periods.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from sktime_coherent._core.compiled import compiled
from sktime_coherent._core.items.data import ShareData
from sktime_coherent._core.series.availability import first_sale, since_first_sale
from sktime_coherent._core.typing import Array

_LARGEST_LOG = 4.0
_WORTHWHILE = 0.02
"""The part of the variance that a season must explain: it makes every step need tables of its own."""
_SIGNIFICANT = 25.0
"""The chi-square that a covariate must reach. It is high because errors are correlated in time."""
_LONG_SEASON = 24


class ShareEffects(NamedTuple):
    """The fitted β."""

    period: int
    season: Array
    """Of the own index, the peers' index, and both smoothed over neighbouring periods."""
    covariates: Array

    @property
    def active(self) -> bool:
        """Whether shares differ from step to step."""
        return bool(self.season.any() or self.covariates.any())

    def factors(self, data: ShareData) -> tuple[Array, Array]:
        """(series, past + future) factors on the series' shares, and on their peers' shares."""
        log, like_log = np.tensordot(self.covariates, data.covariates, 1), np.zeros(1)
        if self.season.any():
            indexes = _season_terms(data, self.period)
            log = log + np.tensordot(self.season, indexes, 1)
            like_log = np.tensordot(self.season[::2] + self.season[1::2], indexes[1::2], 1)
        own, like = (np.exp(np.clip(part, -_LARGEST_LOG, _LARGEST_LOG)) for part in (log, like_log))
        return own, like


def fit_effects(data: ShareData, period: int) -> ShareEffects:
    """Estimate β on a sample of series, and keep the parts that matter."""
    n, past = data.sales.shape
    block = min(max(period, 14), past)
    length = min(past, max(168, 3 * period)) // block * block
    has_season = 1 < period < past
    terms = np.concatenate([_season_terms(data, period), data.covariates]) if has_season else data.covariates
    beta = np.zeros(4 + len(data.covariates))
    if len(terms) == 0 or n == 0:
        return ShareEffects(period, beta[:4], beta[4:])

    known = (np.arange(past) > first_sale(data.sales)[:, None]) & ~np.isnan(data.sales) & (data.exposure > 0)
    y, e = (np.where(known, a, 0.0)[:, -length:].reshape(-1, block) for a in (data.sales, data.exposure))
    x = terms[:, :, past - length : past].reshape(len(terms), -1, block)

    def newton(x: Array, beta: Array) -> tuple[Array, Array, int]:
        """The score, the information, and the number of observations."""
        mean = e * np.exp(np.clip(np.tensordot(beta, x, 1), -_LARGEST_LOG, _LARGEST_LOG))
        share = mean / np.maximum(mean.sum(axis=1, keepdims=True), 1e-12)
        mean = share * y.sum(axis=1, keepdims=True)
        pearson = ((y - mean) ** 2).reshape(n, -1).sum(axis=1) / np.maximum(y.reshape(n, -1).sum(axis=1), 1)
        weight = np.repeat(1 / np.maximum(pearson, 1), length // block)[:, None]
        centred = (x - np.einsum("kij,ij->ki", x, share)[..., None]).reshape(len(x), -1)
        information = (centred * (weight * mean).ravel()) @ centred.T
        information += np.diag(1e-3 * information.diagonal() + 1e-12)
        return centred @ (weight * (y - mean)).ravel(), information, int(np.count_nonzero(mean))

    score, information, count = newton(x, np.zeros(len(x)))
    keep = score**2 / information.diagonal() > _SIGNIFICANT
    if has_season:
        gain = score[:4] @ np.linalg.solve(information[:4, :4], score[:4])
        keep[:4] = (gain > max(_WORTHWHILE * count, _SIGNIFICANT)) & (information.diagonal()[:4] > 1e-6)
    if keep.any():
        x, estimate = x[keep], np.zeros(keep.sum())
        size = np.sqrt((x**2).mean(axis=(1, 2)))
        for _ in range(5):
            score, information, _ = newton(x, estimate)
            step = np.linalg.solve(information, score)
            estimate += step / max(1.0, 2 * np.abs(step * size).max())
        beta[len(beta) - len(keep) :][keep] = estimate
    return ShareEffects(period, beta[:4], beta[4:])


def _season_terms(data: ShareData, period: int) -> Array:
    terms = np.zeros((4, *data.covariates.shape[1:]))
    seasonal_index(since_first_sale(data.sales), data.exposure, period, terms[0])
    if data.peer_sales is not None and data.peer_exposure is not None:
        seasonal_index(since_first_sale(data.peer_sales), data.peer_exposure, period, terms[1])
    if period >= _LONG_SEASON:
        uniform_filter1d(terms[:2], 5, axis=-1, output=terms[2:], mode="nearest")
    return terms


@compiled()
def seasonal_index(sales: Array, exposure: Array, period: int, out: Array) -> None:
    """Write each period's log seasonal index, from earlier cycles only, to (series, past + future) `out`.

    The index is the discounted sales of that phase, over what the share in the cycle around them led to
    expect. It is shrunk to one as far as the series is noisy.
    """
    past = sales.shape[1]
    discount = 0.5 ** (1.0 / max(2.0, 80.0 / period))
    y, e, expected = np.empty(past), np.empty(past), np.empty(past)
    sold, due, index = np.empty(period), np.empty(period), np.empty(period)
    for i in range(len(sales)):
        for t in range(past):
            known = sales[i, t] >= 0.0 and exposure[i, t] > 0.0
            y[t], e[t] = (sales[i, t], exposure[i, t]) if known else (0.0, 0.0)
        cycle_y, cycle_e, start = y[:period].sum(), e[:period].sum(), 0
        squares, volume = 0.0, 1e-9
        for t in range(past):
            if t - period // 2 > start and start + period < past:
                cycle_y, cycle_e = (
                    cycle_y + y[start + period] - y[start],
                    cycle_e + e[start + period] - e[start],
                )
                start += 1
            expected[t] = e[t] * cycle_y / max(cycle_e, 1e-9)
            lag = period if past > 2 * period else 1
            if t >= lag and expected[t] > 0.0 and expected[t - lag] > 0.0:
                squares += (y[t] - expected[t] - y[t - lag] + expected[t - lag]) ** 2
                volume += expected[t] + expected[t - lag]
        prior = 5.0 * max(squares / volume, 1.0)
        sold[:], due[:], index[:], phase = 0.0, 0.0, 0.0, 0
        for t in range(out.shape[1]):
            out[i, t] = index[phase]
            if t < past:
                sold[phase] = discount * sold[phase] + y[t]
                due[phase] = discount * due[phase] + expected[t]
                index[phase] = np.log((sold[phase] + prior) / (due[phase] + prior))
            phase = phase + 1 if phase + 1 < period else 0
