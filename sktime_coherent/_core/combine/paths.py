"""Sample paths: past errors of whole cycles, rescaled to today's volatility."""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from sktime_coherent._core.typing import Array

_FAST, _SLOW = 2, 8  # half-lives in cycles, of the whole cycle's errors and of each period's
_DISAGREEMENT = 0.25  # share of the volatility that follows how far the experts are apart
_MADE_UP = 200  # paths that stand in for errors where there are none


class Scenarios(NamedTuple):
    """What the errors of the coming cycles would be if those after a past origin were repeated."""

    errors: Array
    """(origins, leads x period)"""
    age: Array
    """(origins,) ascending: cycles from the latest origin that could be among them."""


def scenarios(errors: Array, disagreement: Array, fallback: float) -> Scenarios:
    """Filtered historical simulation.

    Parameters
    ----------
    errors : (cycles, leads, period) array
        Of the forecast of each cycle that was made `lead` cycles before it began. NaN where unknown.
    disagreement : (cycles + 1, period) array
        How far the experts were apart at the first lead, and last, how far they are now.
    fallback : float
        The standard deviation to assume if there are no errors.
    """
    n, leads, period = errors.shape
    origins = np.flatnonzero(~np.isnan(errors[:, 0]).any(axis=1))
    if not errors[origins, 0].any():
        shocks = np.random.default_rng(0).standard_normal((leads * period, _MADE_UP)).T
        made_up = lfilter([0.75**0.5], [1, -0.5], shocks) * np.repeat(np.arange(1, leads + 1) ** 0.5, period)
        return Scenarios(made_up * (0 if len(origins) else fallback), np.arange(_MADE_UP))

    volatility = _expected_size(np.abs(errors[origins, 0]))
    apart = disagreement[[*origins, n]]
    apart = apart + apart.mean(axis=1, keepdims=True) + 0.02 * volatility.mean()
    volatility *= 1 - _DISAGREEMENT + _DISAGREEMENT * np.minimum(apart / _expected_size(apart[:-1]), 10)
    paths = np.full((len(origins), leads, period), np.nan)
    for lead in range(leads):
        over = origins + lead < n
        paths[over, lead] = errors[origins[over] + lead, lead] / volatility[:-1][over]
        if lead:
            _continue(paths[:, lead], paths[:, lead - 1], lead)
    return Scenarios((paths * volatility[-1]).reshape(len(origins), -1)[::-1], n - 1 - origins[::-1])


def draw(pool: Scenarios, cells: Array, n_samples: int, window: int, seed: list[int]) -> Array:
    """(cells, n_samples) errors in pairs of opposite sign, so that their mean and median are zero.

    With one `seed`, a sample repeats the same past cycle for every series that has it, which carries
    over the dependence between series. It does not depend on the `cells` that are asked for.
    """
    rng, n, half = np.random.default_rng(seed), len(pool.age), n_samples // 2
    age, spare = ((rng.permutation(half) + rng.random()) / max(half, 1) for _ in range(2))
    wanted = (age * window).astype(int)
    chosen = np.minimum(np.searchsorted(pool.age, wanted), n - 1)
    chosen = np.where(pool.age[chosen] == wanted, chosen, (spare * n).astype(int))
    # A random multiple of a second path smooths the tails, and allows for how few paths there are.
    width = 2 / np.sqrt(n)
    multiple, other = width * rng.standard_normal(half), (rng.random(half) * n).astype(int)
    paths = pool.errors[:, cells].T * np.sqrt((1 + 3 / n) / (1 + width**2))
    errors = paths[:, chosen] + multiple * paths[:, other]
    return np.hstack([errors, -errors, np.zeros((len(cells), n_samples % 2))])


def gain(pool: Scenarios, cells: Array, seen: Array, period: int) -> Array:
    """(cells, seen) slopes of the errors in `cells` on those in the cells `seen`.

    The covariance is shrunk towards that of a first-order autoregression.
    """
    errors, n = pool.errors, len(pool.errors)
    sd = np.sqrt((errors**2).mean(axis=0))
    if not sd.all():
        return (cells[:, None] == seen).astype(float)
    first = errors[:, :period] / sd[:period]
    persistence = np.clip((first[:, 1:] * first[:, :-1]).mean(), 0, 0.99)
    share = (len(seen) + 5) / (len(seen) + 5 + n)

    def covariance(rows: Array) -> Array:
        smooth = np.outer(sd[rows], sd[seen]) * persistence ** np.abs(rows[:, None] - seen)
        return share * smooth + (1 - share) * errors[:, rows].T @ errors[:, seen] / n

    return np.linalg.solve(covariance(seen), covariance(cells).T).T


def _expected_size(sizes: Array) -> Array:
    """(cycles + 1, period): for each cycle of `sizes` and the next, a mean of the sizes before it."""
    usual = sizes.mean()

    # A cycle of few periods says less about the volatility, so it takes more of them.
    patience = max(1, 24 / sizes.shape[1]) ** 0.5

    def smoothed(values: Array, half_life: float) -> Array:
        values = np.vstack([np.full(values.shape[1], usual), values])
        poles = [1, -(0.5 ** (1 / half_life / patience))]
        return lfilter([1], poles, values, axis=0) / lfilter([1], poles, np.ones(len(values)))[:, None]

    return (
        0.5 * smoothed(sizes.mean(axis=1, keepdims=True), _FAST) + 0.5 * smoothed(sizes, _SLOW) + 1e-3 * usual
    )


def _continue(paths: Array, before: Array, lead: int) -> None:
    """Where the errors of a lead are unknown, repeat those of the lead before, grown as the others have."""
    unknown = np.isnan(paths).any(axis=1)
    growth = np.sqrt((lead + 1) / lead)  # a random walk's, unless enough errors say otherwise
    if np.count_nonzero(~unknown) >= 5 and before[~unknown].any():
        growth = np.abs(paths[~unknown]).mean() / np.abs(before[~unknown]).mean()
    paths[unknown] = growth * before[unknown]
