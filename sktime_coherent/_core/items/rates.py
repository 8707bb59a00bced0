"""What the past says of each series' level, as of some origins.

A rate is sales per unit of exposure, where exposure is what the effects lead one to expect of a period: 1 in
a usual one. Sales are in units of the series' mean.
"""

from typing import NamedTuple

import numpy as np

from sktime_coherent._core.compiled import compiled
from sktime_coherent._core.hierarchy.structure import group_sums
from sktime_coherent._core.items.data import Groups
from sktime_coherent._core.items.scaled import TINY, Scaled
from sktime_coherent._core.typing import Array

N_RATES = 6
SHORT, FORTNIGHT, LONG = 1, 2, 4
IN_STOCK, DISPERSION, WANDER, GAP, GAP_SURPRISE, AGE = range(N_RATES, N_RATES + 6)
N_FEATURES = AGE + 1
_ERROR_RATE, _AGE_TO_JUDGE = 0.03, 8


class Rates(NamedTuple):
    """(series, origins, `N_FEATURES`) of each series, and of the sums of its groups."""

    own: Array
    across: Array
    peers: Array
    unit: Array
    """(series, origins) the step between possible sales, which sets the Poisson part of the noise."""
    shift: Array
    """(series, origins) what is added to sales before their logarithms are averaged."""

    def at(self, series: Array | slice, origin: Array | int) -> "Rates":
        """A row for each pair of a series and an origin."""
        return Rates(*(field[series, origin] for field in self))


def find_rates(scaled: Scaled, exposure: Array, unit: Array, groups: Groups, origins: Array) -> Rates:
    """The features from the periods before each of the ascending `origins`."""
    settings, past = scaled.settings, scaled.known.shape[1]
    exposure = exposure[:, :past] * scaled.known
    exposure *= exposure > settings.off_season
    sales, volume = scaled.sales * (exposure > 0), scaled.mean.astype(np.float32)
    unit = unit / np.where(scaled.mean[:, 0] > 0, scaled.mean[:, 0], 1)

    def features(sales: Array, exposure: Array, shift: Array, unit: Array) -> Array:
        logs = np.log(sales / (exposure + TINY) + shift)
        weights = exposure / (exposure + shift)
        constants = settings.half_lives, settings.surprising, settings.shock
        arguments = shift[:, 0].astype(float), unit, origins, *constants
        return np.asarray(rate_features(sales, exposure, logs, weights, *arguments))

    # Only smooth series are averaged in logs. For the others that would lose too much of a lumpy mean.
    shift = scaled.shift * (1 + 10 * scaled.shift)
    own = features(sales, exposure, shift, unit)
    others = []
    for group in (groups.across, groups.peers):
        if not settings.uses_peers or not 1 < group.max() + 1 < len(group):
            others.append(np.zeros_like(own))
            continue
        summing = group_sums(group, dtype=np.float32)
        size = summing @ volume + TINY
        sold, exposed = (summing @ (part * volume) / size for part in (sales, exposure))
        others.append(features(sold, exposed, np.full(size.shape, 3, np.float32), np.zeros(len(size)))[group])
    return Rates(own, *others, *(np.broadcast_to(part, own.shape[:2]) for part in (unit[:, None], shift)))


@compiled(fastmath=True)
def rate_features(
    sales: Array,
    exposure: Array,
    logs: Array,
    weights: Array,
    shift: Array,
    unit: Array,
    origins: Array,
    half_lives: tuple[float, ...],
    surprising: float,
    shock: float,
) -> Array:
    """(series, origins, `N_FEATURES`). Periods without `exposure` are passed over.

    The features are the rate at each half-life, from the weighted mean of `logs`; the rate outside outages;
    the ratio of variance to mean from one period to the next; the variance beyond that, which is the level's;
    the length of the current run of zeros and how unlikely it is; and the periods seen. All rates but the
    fastest take a `shock`, such as a promotion that `X` lacks, for a smaller one.
    """
    features = np.zeros((len(sales), len(origins), N_FEATURES))
    decay = 0.5 ** (1.0 / np.array(half_lives))
    slow = decay[LONG]
    logged, weighed = np.empty(N_RATES), np.empty(N_RATES)
    for i in range(len(sales)):
        logged[:], weighed[:] = 0.0, 0.0
        sold = stocked = jumps = paired = yy = ye = ee = last_y = last_e = gap_exposure = gap_weight = gap = (
            0.0
        )
        age = t = 0
        usual_error = last_z = earlier_z = 0.0
        for k, origin in enumerate(origins):
            while t < origin:
                y, e, w, z = (
                    float(sales[i, t]),
                    float(exposure[i, t]),
                    float(weights[i, t]),
                    float(logs[i, t]),
                )
                t += 1
                if e == 0.0:
                    continue
                # A run of zeros that is over counts as time in stock, unless it was too long for that.
                zero = 1.0 if y == 0.0 else 0.0
                usual = (
                    sold * gap_exposure * paired < surprising * stocked * max(jumps, unit[i] * paired) + 1e-12
                )
                stocked = slow * (stocked + (1.0 - zero) * usual * gap_weight) + (1.0 - zero) * e
                gap, gap_exposure, gap_weight = (
                    zero * (gap + 1),
                    zero * (gap_exposure + e),
                    zero * (slow * gap_weight + e),
                )
                tame = z
                if age:
                    level = logged[FORTNIGHT] / weighed[FORTNIGHT]
                    reach = shock * usual_error * (1.0 + shift[i])
                    usual_error += max(_ERROR_RATE, 1.0 / age) * (abs(z - level) - usual_error)
                    if age > _AGE_TO_JUDGE and y > 0.0:
                        lowest = min(level - reach, max(last_z, earlier_z))
                        tame = min(max(z, lowest), max(level + reach, min(last_z, earlier_z)))
                earlier_z, last_z = last_z, z
                for r in range(N_RATES):
                    logged[r] = decay[r] * logged[r] + w * (tame if r else z)
                    weighed[r] = decay[r] * weighed[r] + w
                if age:
                    jumps = slow * jumps + (y * last_e - last_y * e) ** 2 / (e * last_e)
                    paired = slow * paired + y + last_y
                sold, yy, ye, ee = slow * sold + y, slow * yy + y * y, slow * ye + y * e, slow * ee + e * e
                last_y, last_e, age = y, e, age + 1
            if age and sold > 0.0:
                out, dispersion = features[i, k], (jumps + 1e-9) / (paired + 1e-9)
                for r in range(N_RATES):
                    out[r] = max(np.exp(logged[r] / weighed[r]) - shift[i], 0.0)
                noise = max(dispersion, unit[i], 1e-6)
                surprise = sold * gap_exposure / (stocked * noise)
                out[IN_STOCK] = sold / (stocked + (gap_weight if surprise < surprising else 0.0))
                out[WANDER] = max(yy - ye * ye / ee - noise * sold, 0.0) / ee
                out[DISPERSION], out[GAP], out[GAP_SURPRISE], out[AGE] = dispersion, gap, surprise, age
    return features
