"""What the past says of a series' share of its branch, as of some origins.

A series is compared with its exposure: its branch's total over that total's usual size, times any seasonal
or covariate effect. A rate is sales per unit of exposure, so sales in a usual period.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from sktime_coherent._core.compiled import compiled
from sktime_coherent._core.typing import Array

HALF_LIVES = np.array([1.0, 3.0, 9.0, 27.0, 81.0, 243.0])
N_RATES = len(HALF_LIVES)
SHORT, FORTNIGHT, LONG = 1, 2, 4
IN_STOCK, DISPERSION, WANDER, GAP, GAP_SURPRISE, AGE = range(N_RATES, N_RATES + 6)
N_FEATURES = AGE + 1
_SETTLED = 7
SURPRISING = 4.0
"""A run of zeros is taken for an outage if its log-probability is about this far below zero."""


@compiled(fastmath={"reassoc", "contract", "arcp"})
def rate_features(sales: Array, exposure: Array, origins: Array) -> Array:
    """(series, origins, `N_FEATURES`) from the periods before each of the ascending `origins`.

    The features are the rate at each of `HALF_LIVES`; the rate outside outages; the ratio of variance to
    mean from one period to the next; the variance beyond that, which is the level's; the length of the
    current run of zeros and how unlikely it is; and the periods since the first sale. Periods with NaN in
    `sales` or no `exposure` are passed over.
    """
    features = np.zeros((len(sales), len(origins), N_FEATURES))
    decay = 0.5 ** (1.0 / HALF_LIVES)
    slow = decay[LONG]
    sold, exposed = np.empty(N_RATES), np.empty(N_RATES)
    for i in range(len(sales)):
        sold[:], exposed[:] = 0.0, 0.0
        stocked = jumps = paired = yy = ye = ee = last_y = last_e = gap_exposure = gap_weight = 0.0
        age = gap = t = 0
        for k, origin in enumerate(origins):
            while t < origin:
                y, e = sales[i, t], exposure[i, t]
                t += 1
                if not (y >= 0.0 and e > 0.0) or (age == 0 and y == 0.0):
                    continue
                if age >= _SETTLED:  # one freak sale must not take over the branch
                    y = min(y, credible(sold[LONG] / stocked * e, _dispersion(jumps, paired)))
                if y > 0.0 and gap:
                    # The run of zeros is over, and counts as time in stock unless it was too long for that.
                    if sold[LONG] * gap_exposure < SURPRISING * stocked * _dispersion(jumps, paired):
                        stocked += gap_weight
                    gap, gap_exposure, gap_weight = 0, 0.0, 0.0
                for r in range(N_RATES):
                    sold[r] = decay[r] * sold[r] + y
                    exposed[r] = decay[r] * exposed[r] + e
                stocked, gap_weight, jumps, paired = (
                    slow * stocked,
                    slow * gap_weight,
                    slow * jumps,
                    slow * paired,
                )
                if y > 0.0:
                    stocked += e
                else:
                    gap, gap_exposure, gap_weight = gap + 1, gap_exposure + e, gap_weight + e
                if age:
                    jumps += (y * last_e - last_y * e) ** 2 / (e * last_e)
                    paired += y + last_y
                yy, ye, ee = slow * yy + y * y, slow * ye + y * e, slow * ee + e * e
                last_y, last_e, age = y, e, age + 1
            if age:
                out, dispersion = features[i, k], _dispersion(jumps, paired)
                for r in range(N_RATES):
                    out[r] = sold[r] / exposed[r]
                surprise = sold[LONG] * gap_exposure / (stocked * dispersion)
                out[IN_STOCK] = sold[LONG] / (stocked + (gap_weight if surprise < SURPRISING else 0.0))
                squares = yy - 2.0 * out[LONG] * ye + out[LONG] ** 2 * ee
                out[WANDER] = max(squares - dispersion * sold[LONG], 0.0) / ee
                out[DISPERSION], out[GAP], out[GAP_SURPRISE], out[AGE] = dispersion, gap, surprise, age
    return features


@register_jitable
def credible(usual: Any, dispersion: Any) -> Any:
    """The most that a sale counts for, given the series' usual sale and its noise."""
    return 8.0 * (usual + 3.0 * dispersion)


@compiled(inline="always")
def _dispersion(jumps: float, paired: float) -> float:
    return max(jumps / (paired + 1e-9), 1.0)
