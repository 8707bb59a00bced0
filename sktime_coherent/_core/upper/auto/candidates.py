"""The default upper model's first forecast, and the corrections to it that a backtest weights."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from sktime_coherent._core.stats.shrinkage import cosines
from sktime_coherent._core.typing import Array
from sktime_coherent._core.upper.auto.design import Design
from sktime_coherent._core.upper.auto.filters import follow_slope, moving_level, smooth
from sktime_coherent._core.upper.auto.settings import AutoSettings

# Neighbours are found in so many periods. Their mean is quieter than one series, so it is shrunk less.
_PERIODS_FOR_NEIGHBOURS, _NEIGHBOUR_SCALE = 700, 1.5
_YEARS_RECALLED = 4


class Candidates(NamedTuple):
    """All that forecasts are made from, but for the regression's coefficients."""

    values: Array
    """(n, T), NaN where unknown."""
    design: Design
    """Up to the last period that is forecast."""
    neighbours: sparse.csr_array | None
    period: int
    weeks_52: int
    settings: AutoSettings

    def at(self, coefficients: Array, origins: Array, steps: Array) -> tuple[Array, list[Array]]:
        """Forecasts from (m,) `origins` by (m,) `steps`.

        Returns
        -------
        start : (n, m) array
            Effects, reference level and trend. NaN where no value is known by the origin.
        corrections : list of arrays that broadcast to (n, m)
            First the other levels less the reference, and the seasonal deviations. Each correction also comes
            as its mean over all series, since a move that all share may last longer or shorter than a
            series' own, and the slower levels as their mean over a series' neighbours.
        """
        settings, design, last = self.settings, self.design, np.maximum(origins, 0)
        effect, targets = design.effect(coefficients * ~design.trend), origins + steps
        left = self.values - effect[:, : self.values.shape[1]]
        start, slopes, more = effect[:, targets], np.zeros(left.shape), []
        if settings.slope_rates:
            slopes, fadings = follow_slope(left, settings.trend_rate, np.array(settings.slope_rates))
            fading = fadings[:, last]
            more.append(slopes[:, last] * (1 - fading**steps) / (1 - fading))
            start += more[-1]

        rates = np.array(settings.level_rates), np.array(settings.season_rates)
        restarts = settings.season_base_rate, settings.shift, settings.gap_rate
        bank = smooth(left, slopes, *rates, self.period, origins, steps, *restarts)
        level, own, levels = bank[0], bank[1:], bank[1 : len(settings.level_rates)]
        levels -= level
        own[:, np.isnan(level)] = 0

        if self.weeks_52 and settings.year_rate:
            more.append(self._years_ago(left, origins, targets))
        if settings.rescales:
            yearly = design.effect(coefficients * design.yearly)
            for part in (yearly, effect - yearly):
                more.append(part[:, targets] - moving_level(part, settings.level_rates[0])[:, last])
        corrections = [
            *own,
            *settings.common_scale * own.mean(axis=1),
            *more,
            *(c.mean(axis=0) for c in more),
        ]
        if self.neighbours is not None:
            corrections += [self.neighbours @ slower for slower in levels[1:]]
        return start + level, corrections

    def width(self) -> int:
        """The number of corrections."""
        brief, first = self._replace(values=self.values[:, :1], design=self.design.head(2)), np.zeros(1, int)
        return len(brief.at(np.zeros((len(self.values), len(self.design.groups))), first, first)[1])

    def _years_ago(self, left: Array, origins: Array, targets: Array) -> Array:
        """How far the same period of earlier years lay from its level, beyond the regression's effects."""
        deviation, rate = left - moving_level(left, self.settings.year_base_rate), self.settings.year_rate
        deviation[np.isnan(left)] = 0
        periods, places = np.unique(
            np.vstack([targets, (targets - origins - 1) // self.weeks_52]), axis=1, return_inverse=True
        )
        total = np.zeros((len(left), periods.shape[1]))
        for back in range(_YEARS_RECALLED):
            # The first period has no deviation, and so stands for those before it.
            source = np.maximum(periods[0] - (periods[1] + 1 + back) * self.weeks_52, 0)
            total += rate * (1 - rate) ** back * deviation[:, source]
        return total[:, places.ravel()]


def find_neighbours(values: Array, settings: AutoSettings) -> sparse.csr_array | None:
    """(n, n) weights of the other series whose changes are most like each one's, beyond what all share."""
    if not settings.neighbours or len(values) < 3:
        return None
    recent = values[:, -_PERIODS_FOR_NEIGHBOURS:]
    changes = np.nan_to_num(recent - moving_level(recent, settings.level_rates[0]))
    changes /= changes.std(axis=1, keepdims=True) + 1e-9
    likeness = np.maximum(cosines(changes - changes.mean(axis=0)), 0) ** 2
    np.fill_diagonal(likeness, 0)
    least = np.sort(likeness)[:, -min(settings.neighbours, len(values)), None]
    likeness[likeness < least - 1e-9] = 0  # equal series stay equal
    return sparse.csr_array(_NEIGHBOUR_SCALE * likeness / (likeness.sum(axis=1, keepdims=True) + 1e-3))
