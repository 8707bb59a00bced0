"""The Diebold-Mariano test of equal forecast accuracy."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr

from sktime_coherent._core.parameters import check_choice, check_count
from sktime_coherent._core.typing import Array

_LOSSES = {"absolute": np.abs, "squared": np.square}


class DieboldMarianoResult(NamedTuple):
    """The result of `diebold_mariano`."""

    statistic: float
    """Negative if the first forecast has the lower loss."""
    pvalue: float


def diebold_mariano(
    errors: Any,
    other_errors: Any,
    *,
    loss: str = "absolute",
    alternative: str = "two-sided",
    horizon: int = 1,
    lags: int | None = None,
) -> DieboldMarianoResult:
    """Test whether two forecasts are equally accurate.

    With the n differences d of their losses, the statistic is mean(d) / sqrt(V / n), times Harvey, Leybourne
    and Newbold's factor sqrt((n + 1 - 2h + h(h - 1) / n) / n). It is compared with Student's t with n - 1
    degrees of freedom. V is the long-run variance of d, with Bartlett's weights.

    Parameters
    ----------
    errors, other_errors : array, Series or DataFrame
        A row for each forecast origin, in time order. The losses of several columns, such as the hours of
        a day, are averaged. Two pandas objects are matched by label. Rows with NaN are left out.
    loss : {"absolute", "squared"}, default="absolute"
    alternative : {"two-sided", "less", "greater"}, default="two-sided"
        "less" is that the first forecast has the lower loss.
    horizon : int, default=1
        h: how many rows ahead the forecasts were made.
    lags : int, optional
        Autocovariances in V. By default n^(1/3) rounded down, and at least h - 1: even one step ahead,
        a forecast's advantage tends to come in spells.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> good, poor = rng.normal(0, 1, (100, 24)), rng.normal(0, 1.2, (100, 24))
    >>> diebold_mariano(good, poor, alternative="less").pvalue < 0.01
    True
    """
    check_choice("loss", loss, _LOSSES)
    check_choice("alternative", alternative, ["two-sided", "less", "greater"])
    check_count("horizon", horizon)
    first, second = _paired(errors, other_errors)
    difference = (_LOSSES[loss](first) - _LOSSES[loss](second)).reshape(len(first), -1).mean(axis=1)
    difference = difference[~np.isnan(difference)]
    n = len(difference)
    if n <= horizon:
        raise ValueError(f"The test needs more than {horizon} rows without NaN, but has {n}.")
    lags = max(int(np.cbrt(n)), horizon - 1) if lags is None else lags
    check_count("lags", lags, minimum=0)

    mean = difference.mean()
    centred = difference - mean
    variance = centred @ centred + 2 * sum(
        (1 - lag / (lags + 1)) * centred[lag:] @ centred[:-lag] for lag in range(1, min(lags + 1, n))
    )
    factor = n + 1 - 2 * horizon + horizon * (horizon - 1) / n
    with np.errstate(divide="ignore"):
        statistic = float(mean * np.sqrt(n * factor / variance)) if mean else 0.0
    tail = {"less": statistic, "greater": -statistic, "two-sided": -abs(statistic)}[alternative]
    return DieboldMarianoResult(
        statistic, float(stdtr(n - 1, tail)) * (2 if alternative == "two-sided" else 1)
    )


def _paired(first: Any, second: Any) -> tuple[Array, Array]:
    if np.shape(first) != np.shape(second) or not np.ndim(first) or not np.size(first):
        raise ValueError(
            f"The errors need one shape, a row per origin, not {np.shape(first)} and {np.shape(second)}."
        )
    if isinstance(first, pd.Series | pd.DataFrame) and isinstance(second, pd.Series | pd.DataFrame):
        for own, other in zip(first.axes, second.axes, strict=True):
            if len(lacking := own.difference(other)):
                raise ValueError(f"other_errors lacks the label {lacking[0]}, which errors has.")
        first, second = first.sort_index().align(second, join="left")
        first, second = (part.to_numpy(float, na_value=np.nan) for part in (first, second))
    first, second = np.asarray(first, float), np.asarray(second, float)
    if np.isinf(first).any() or np.isinf(second).any():
        raise ValueError("The errors must be finite, or NaN where they are unknown.")
    return first, second
