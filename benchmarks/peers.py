"""Other libraries' hierarchical forecasts, from a long frame to a frame in our layout.

Every runner takes ``y``, one column of bottom series indexed by their keys and time, all with the
same stamps and none missing. It returns every level, indexed like ``y`` with ``"__total"`` for
aggregates. ``levels`` lists the keys that each level keeps, from ``[]`` (the total) to all of them.

Every runner uses all cores, and imports its library itself, so that only the one in use is needed.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, cpu_count, delayed
from scipy import stats

TOTAL = "__total"
Levels = Sequence[Sequence[str]]


def run_hierarchicalforecast(
    y: pd.DataFrame,
    *,
    levels: Levels,
    horizon: int,
    alpha: Sequence[float],
    season_length: int = 7,
    ets: str = "ZZZ",
    method: str = "mint_shrink",
    intervals: str = "bootstrap",
) -> pd.DataFrame:
    """Forecast every series with statsforecast's AutoETS and reconcile with hierarchicalforecast's MinT.

    Its bootstrap takes quantiles from 200 draws, a number that ``reconcile`` does not let users set.
    Negative quantiles are raised to zero, which can only lower their loss on sales.

    Parameters
    ----------
    y : DataFrame
        The bottom series, with a DatetimeIndex or a PeriodIndex as the last level.
    levels : sequence of sequences of str
        The keys that each level keeps, nested or crossed. The bottom level comes last.
    horizon : int
        The number of periods to forecast.
    alpha : sequence of float
        The quantile levels.
    season_length : int
        The periods in a season.
    ets : str
        The ETS form: ``"ZZZ"`` selects it for each series, ``"ANA"`` skips the search.
    method : str
        MinT's covariance, such as ``"mint_shrink"`` or ``"wls_var"``.
    intervals : {"bootstrap", "normality"}
        How quantiles are reconciled.

    Returns
    -------
    DataFrame
        A column for each of ``alpha``.
    """
    base = base_forecasts(y, levels, horizon, season_length, ets, with_spread=intervals == "normality")
    return reconcile_hierarchicalforecast(y, base, alpha, method, intervals)


class BaseForecasts(NamedTuple):
    """statsforecast's forecasts and fitted values of every level, and the hierarchy as its peers take it."""

    table: pd.DataFrame
    fitted: pd.DataFrame
    summing: Any
    tags: dict
    labels: pd.DataFrame


def base_forecasts(
    y: pd.DataFrame, levels: Levels, horizon: int, season_length: int, ets: str, *, with_spread: bool
) -> BaseForecasts:
    """The first half of `run_hierarchicalforecast`."""
    history, *hierarchy = _aggregate(y, levels)
    return BaseForecasts(*_ets(history, horizon, season_length, ets, with_spread=with_spread), *hierarchy)


def reconcile_hierarchicalforecast(
    y: pd.DataFrame, forecasts: BaseForecasts, alpha: Sequence[float], method: str, intervals: str
) -> pd.DataFrame:
    """The second half of `run_hierarchicalforecast`."""
    from hierarchicalforecast.core import HierarchicalReconciliation
    from hierarchicalforecast.methods import MinTrace

    base, fitted, summing, tags, labels = forecasts
    # The median is asked for as the interval of width zero.
    widths = [round(abs(200 * a - 100), 6) for a in alpha]
    reconciled = HierarchicalReconciliation([MinTrace(method, num_threads=cpu_count())]).reconcile(
        Y_hat_df=base,
        Y_df=fitted[["unique_id", "ds", "y", "ets"]],
        S_df=summing,
        tags=tags,
        level=sorted(set(widths)),
        intervals_method=intervals,
        is_balanced=True,
    )
    name = next(column for column in reconciled if column.startswith("ets/"))
    columns = [f"{name}-{'lo' if a < 0.5 else 'hi'}-{width}" for a, width in zip(alpha, widths, strict=True)]
    index = _index(y, labels.loc[reconciled["unique_id"]], pd.DatetimeIndex(reconciled["ds"]))
    return pd.DataFrame(reconciled[columns].to_numpy().clip(min=0), index=index, columns=alpha)


def run_bayesreconpy(
    y: pd.DataFrame,
    *,
    levels: Levels,
    horizon: int,
    alpha: Sequence[float],
    season_length: int = 7,
    n_samples: int = 1000,
) -> pd.DataFrame:
    """Reconcile each period with BayesReconPy's TD-cond, the periods in parallel.

    The library makes no base forecasts, so it is given cheap ones: AutoETS with a shrunk residual
    correlation for the upper series, and a negative binomial from recent moments for each bottom one.
    Each period's bottom means are scaled to their parent's forecast, because TD-cond discards the
    upper draws that the bottom forecasts cannot reach.

    Parameters
    ----------
    y, levels, horizon, alpha, season_length
        As in `run_hierarchicalforecast`. The levels must be nested and ``y`` must hold counts.
    n_samples : int
        The draws for each period.

    Returns
    -------
    DataFrame
        A column for each of ``alpha``.
    """
    from bayesreconpy.shrink_cov import _schafer_strimmer_cov

    history, summing, _, labels = _aggregate(y, levels)
    ids, n_bottom = summing.row_labels, summing.sparse_shape[1]
    upper, bottom = ids[:-n_bottom], ids[-n_bottom:]
    base, fitted = _ets(
        history[history["unique_id"].isin(upper)], horizon, season_length, "ZZZ", with_spread=True
    )

    mean = _wide(base, "ets", upper)
    spread = (_wide(base, "ets-hi-80", upper) - mean) / stats.norm.ppf(0.9)
    residuals = _wide(fitted, "y", upper) - _wide(fitted, "ets", upper)
    covariance = np.asarray(_schafer_strimmer_cov(residuals.T)["shrink_cov"])
    correlation = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    moments = _recent_moments(_wide(history, "y", bottom))
    aggregation = summing.to_csr()[:-n_bottom].toarray().astype(int)

    gaussians = [
        {"mu": m, "Sigma": correlation * np.outer(s, s)} for m, s in zip(mean.T, spread.T, strict=True)
    ]
    by_period = Parallel(n_jobs=-1)(
        delayed(_td_cond)(aggregation, moments, gaussian, alpha, n_samples, seed)
        for seed, gaussian in enumerate(gaussians)
    )
    stamps = pd.DatetimeIndex(np.sort(base["ds"].unique())).repeat(len(ids))
    index = _index(y, labels.loc[np.tile(ids, horizon)], stamps)
    return pd.DataFrame(np.concatenate(by_period), index=index, columns=alpha)


def run_sktime(y: pd.DataFrame, *, horizon: int, season_length: int = 7) -> pd.DataFrame:
    """Forecast points with sktime's ReconcilerForecaster: ETS(A,N,A) and structural weights.

    Parameters
    ----------
    y, horizon, season_length
        As in `run_hierarchicalforecast`. The keys are taken as nested, in index order.

    Returns
    -------
    DataFrame
        One column of point forecasts.
    """
    from sktime.forecasting.reconcile import ReconcilerForecaster
    from sktime.forecasting.statsforecast import StatsForecastAutoETS

    if isinstance(y.index.levels[-1], pd.DatetimeIndex):
        y = y.set_axis(y.index.set_levels(y.index.levels[-1].to_period(), level=-1))
    base = StatsForecastAutoETS(season_length=season_length, model="ANA")
    base.set_config(**{"backend:parallel": "loky", "backend:parallel:params": {"n_jobs": -1}})
    model = ReconcilerForecaster(base, method="wls_str", return_totals=True)
    return model.fit(y.astype(float), fh=range(1, horizon + 1)).predict()


def _aggregate(y: pd.DataFrame, levels: Levels) -> tuple[pd.DataFrame, Any, dict, pd.DataFrame]:
    """Return hierarchicalforecast's long frame, summing matrix and tags, and the keys of each of its ids."""
    from hierarchicalforecast.utils import aggregate

    keys = y.index.names[:-1]
    table = y.set_axis(["y"], axis=1).astype(float).rename_axis([*keys, "ds"]).reset_index()
    if isinstance(table["ds"].dtype, pd.PeriodDtype):
        table["ds"] = table["ds"].dt.to_timestamp()
    # Ids join the keys' values, so city 0 and category 0 must not be spelled alike.
    prefix = {key: "" if isinstance(table[key].iloc[0], str) else f"{key}=" for key in keys}
    table = table.assign(**{key: text + table[key].astype(str) for key, text in prefix.items() if text})
    series = y.index.droplevel(-1).unique().to_frame(index=False)
    spec = [[TOTAL, *kept] for kept in levels]
    labels = []
    for kept in levels:
        nodes = series.assign(**{key: TOTAL for key in keys if key not in kept}).drop_duplicates()
        ids = pd.Series(TOTAL, index=nodes.index)
        for key in kept:
            ids += "/" + prefix[key] + nodes[key].astype(str)
        labels.append(nodes.set_axis(ids))
    return (*aggregate(table.assign(**{TOTAL: TOTAL}), spec, sparse_s=True), pd.concat(labels))


def _ets(
    history: pd.DataFrame, horizon: int, season_length: int, form: str, *, with_spread: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return statsforecast's forecasts and fitted values, in a column named ``ets``."""
    from statsforecast import StatsForecast
    from statsforecast.models import AutoETS

    freq = pd.infer_freq(np.sort(history["ds"].unique()))
    model = StatsForecast([AutoETS(season_length=season_length, model=form, alias="ets")], freq, n_jobs=-1)
    base = model.forecast(df=history, h=horizon, fitted=True, level=[80] if with_spread else None)
    return base, model.forecast_fitted_values()


def _wide(table: pd.DataFrame, column: str, ids: np.ndarray) -> np.ndarray:
    return table.pivot(index="unique_id", columns="ds", values=column).loc[ids].to_numpy(float)


def _index(y: pd.DataFrame, labels: pd.DataFrame, stamps: pd.DatetimeIndex) -> pd.MultiIndex:
    time = y.index.levels[-1]
    stamps = stamps.to_period(time.freq) if isinstance(time, pd.PeriodIndex) else stamps
    return pd.MultiIndex.from_arrays([*(labels[key] for key in labels), stamps], names=y.index.names)


def _recent_moments(sales: np.ndarray, half_life: float = 28) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's recency-weighted mean, and its ratio of variance to mean, kept above 1."""
    weights = 0.5 ** (np.arange(sales.shape[1])[::-1] / half_life)
    mean = np.average(sales, axis=1, weights=weights).clip(min=1e-3)
    variance = np.average((sales - mean[:, None]) ** 2, axis=1, weights=weights)
    return mean, (variance / mean).clip(min=1.001)


def _negative_binomial_pmfs(mean: np.ndarray, dispersion: np.ndarray) -> dict[int, np.ndarray]:
    """Tabulate each distribution up to where 1e-6 of its mass is left."""
    size, probability = mean / (dispersion - 1), 1 / dispersion
    lengths = stats.nbinom.isf(1e-6, size, probability).astype(int) + 1
    starts = lengths.cumsum() - lengths
    counts = np.arange(lengths.sum()) - starts.repeat(lengths)
    masses = stats.nbinom.pmf(counts, size.repeat(lengths), probability.repeat(lengths))
    return {row: pmf / pmf.sum() for row, pmf in enumerate(np.split(masses, starts[1:]))}


def _td_cond(
    aggregation: np.ndarray,
    moments: tuple[np.ndarray, np.ndarray],
    upper: dict[str, np.ndarray],
    alpha: Sequence[float],
    n_samples: int,
    seed: int,
) -> np.ndarray:
    """Return one period's quantiles, a row for each upper and then each bottom series."""
    from bayesreconpy.reconc_td_cond import reconc_td_cond

    mean, dispersion = moments
    parent = np.where(aggregation, aggregation.sum(axis=1, keepdims=True), np.inf).argmin(axis=0)
    scale = (upper["mu"] / (aggregation @ mean)).clip(min=1e-3)
    pmfs = _negative_binomial_pmfs(mean * scale[parent], dispersion)
    result = reconc_td_cond(
        aggregation,
        pmfs,
        upper,
        num_samples=n_samples,
        return_type="samples",
        seed=seed,
        suppress_warnings=True,
    )
    draws = np.vstack([result["upper_reconciled"]["samples"], result["bottom_reconciled"]["samples"]])
    return np.quantile(draws, alpha, axis=1).T
