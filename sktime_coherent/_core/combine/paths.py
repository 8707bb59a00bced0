"""Sample paths: past errors of whole cycles, rescaled to today's volatility."""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from sktime_coherent._core.combine.settings import PathSettings
from sktime_coherent._core.combine.volatility import recent_size, side_factors, strains
from sktime_coherent._core.hierarchy.blocks import Layout
from sktime_coherent._core.typing import Array

_MADE_UP = 200  # paths that stand in for errors where there are none


class Scenarios(NamedTuple):
    """What the errors of the coming cycles would be if those after a past origin were repeated."""

    errors: Array
    """(origins, leads x period), in units of `scales`."""
    scales: Array
    """(2, leads x period) of upward and of downward errors."""
    age: Array
    """(origins,) ascending: cycles from the latest origin that could be among them."""

    @property
    def margins(self) -> Array:
        """(2, leads x period) the mean upward and downward part of an error: what a limit would leave."""
        return np.maximum([self.errors, -self.errors], 0).mean(axis=1) * self.scales


def scenarios(
    errors: Array, forecasts: Array, apart: Array, fallback: float, settings: PathSettings
) -> Scenarios:
    """Filtered historical simulation.

    Parameters
    ----------
    errors : (cycles, leads, period) array
        Of the forecast of each cycle that was made `lead` cycles before it began. NaN where unknown.
    forecasts : (cycles + 1, leads, period) array
        Those forecasts, and last, the ones that are made now.
    apart : (cycles + 1, period) array
        The experts' `disagreement` at the first lead, likewise.
    fallback : float
        The standard deviation to assume if there are no errors.
    settings : PathSettings
    """
    n, leads, period = errors.shape
    origins = np.flatnonzero(~np.isnan(errors[:, 0]).any(axis=1))
    if not errors[origins, 0].any():
        shocks = np.random.default_rng(0).standard_normal((leads * period, _MADE_UP)).T
        made_up = lfilter([0.75**0.5], [1, -0.5], shocks) * np.repeat(np.arange(1, leads + 1) ** 0.5, period)
        scales = np.full((2, leads * period), 0 if len(origins) else fallback)
        return Scenarios(made_up, scales, np.arange(_MADE_UP))

    paths, made = np.full((len(origins), leads, period), np.nan), forecasts[[*origins, n]]
    for lead in range(leads):
        over = np.flatnonzero(origins + lead < n)
        paths[over, lead] = errors[origins[over] + lead, lead]
        made[:-1, lead] = made[:-1, 0]
        made[over, lead] = np.nan_to_num(forecasts[origins[over] + lead, lead])
    size = recent_size(paths[:, 0], apart[[*origins, n]], settings)
    scales = size * side_factors(paths[:, 0] / size[:-1], strains(made, size, settings), settings)
    paths /= np.where(paths > 0, *scales[:, :, :-1].swapaxes(1, 2))
    for lead in range(leads):
        largest = settings.largest_error * np.sqrt(lead + 1)
        np.clip(paths[:, lead], -largest, largest, out=paths[:, lead])
        if lead:
            _continue(paths[:, lead], paths[:, lead - 1], lead)
    return Scenarios(
        paths.reshape(len(origins), -1)[::-1], scales[:, :, -1].reshape(2, -1), n - 1 - origins[::-1]
    )


def disagreement(base: Array, combined: Array, columns: Layout) -> Array:
    """(cycles, period) mean distance of the experts' forecasts of single periods from the combination."""
    single = columns.take(columns.length == 1)
    distance, member = np.abs(base[:, columns.length == 1] - combined[:, single.position]), single.summing()
    return np.nan_to_num(distance) @ member / np.maximum(~np.isnan(distance) @ member, 1)


def draw(
    pool: Scenarios, cells: Array, n_samples: int, window: int, seed: list[int], settings: PathSettings
) -> Array:
    """(cells, n_samples) errors with a mean of zero.

    With one `seed`, a sample repeats the same past cycle for every series that has it, which carries
    over the dependence between series. It does not depend on the `cells` that are asked for.
    """
    rng, n = np.random.default_rng(seed), len(pool.age)
    age, spare, side = ((rng.permutation(n_samples) + rng.random()) / n_samples for _ in range(3))
    wanted = (age * window).astype(int)
    chosen = np.minimum(np.searchsorted(pool.age, wanted), n - 1)
    chosen = np.where(pool.age[chosen] == wanted, chosen, (spare * n).astype(int))
    # A random multiple of a second path smooths the tails, and allows for how few paths there are.
    width = 2 / np.sqrt(n)
    multiple, other = width * rng.standard_normal(n_samples), (rng.random(n_samples) * n).astype(int)
    paths = pool.errors[:, cells].T * np.sqrt((1 + 3 / n) / (1 + width**2))
    errors = paths[:, chosen] + multiple * paths[:, other]
    errors *= np.where(2 * side < 1 / (1 + n / settings.skew_doubt), -1, 1)
    errors *= np.where(errors > 0, *pool.scales[:, cells, None])
    return errors - errors.mean(axis=1, keepdims=True)


def gain(pool: Scenarios, cells: Array, seen: Array, period: int) -> Array:
    """(cells, seen) slopes of the errors in `cells` on those in the cells `seen`.

    The covariance is shrunk towards that of a first-order autoregression.
    """
    errors, n = pool.errors * pool.scales.mean(axis=0), len(pool.errors)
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


def _continue(paths: Array, before: Array, lead: int) -> None:
    """Where the errors of a lead are unknown, repeat those of the lead before, grown as the others have."""
    unknown = np.isnan(paths).any(axis=1)
    growth = np.sqrt((lead + 1) / lead)  # a random walk's, unless enough errors say otherwise
    if np.count_nonzero(~unknown) >= 5 and before[~unknown].any():
        growth = np.abs(paths[~unknown]).mean() / np.abs(before[~unknown]).mean()
    paths[unknown] = growth * before[unknown]
