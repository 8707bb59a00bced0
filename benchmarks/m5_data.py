"""Load one store of M5 and score quantile forecasts of it.

The data folder holds ``m5/sales.parquet`` (a row per item and store, a column per day),
``m5/calendar.parquet``, ``m5/prices.parquet`` and ``m5/scales.parquet`` (the WSPL denominators).
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

KEYS = ["cat_id", "dept_id", "item_id"]
LEVELS = {"store": [], "category": KEYS[:1], "department": KEYS[:2], "item": KEYS}
ALPHA = [0.005, 0.025, 0.165, 0.25, 0.5, 0.75, 0.835, 0.975, 0.995]
ORIGIN, HORIZON = 1913, 28
TOTAL = "__total"


@dataclass(frozen=True)
class Store:
    """What one store's forecasts are made from and scored against.

    Attributes
    ----------
    y : DataFrame
        Sales up to the origin, indexed by ``KEYS`` and date.
    X : DataFrame
        SNAP days and named events, indexed by date, over the history and the horizon.
    actual : DataFrame
        Sales over the horizon: a row per item, a column per date.
    dollars : Series
        Each item's revenue in the last 28 days of the history.
    scales : Series
        The WSPL denominator of every series at every level.
    """

    y: pd.DataFrame
    X: pd.DataFrame
    actual: pd.DataFrame
    dollars: pd.Series
    scales: pd.Series


def load_store(data: Path, store_id: str) -> Store:
    """Read one store from the data folder, cut at ``ORIGIN``."""
    folder, in_store = data / "m5", [("store_id", "==", store_id)]
    calendar = pd.read_parquet(folder / "calendar.parquet").set_index("d")
    wide = pd.read_parquet(folder / "sales.parquet", filters=in_store)
    if wide.empty:
        raise ValueError(f"There is no store {store_id!r} in {folder}.")
    snap = f"snap_{wide['state_id'].iloc[0]}"
    wide = wide.set_index(KEYS).sort_index().filter(regex=r"^d_\d+$").astype("float32")
    wide.columns = pd.DatetimeIndex(calendar.loc[wide.columns, "date"], name="date")
    origin = calendar.loc[f"d_{ORIGIN}", "date"]
    past, actual = wide.loc[:, :origin], wide.loc[:, wide.columns > origin].iloc[:, :HORIZON]

    calendar = calendar.set_index("date").loc[past.columns[0] : actual.columns[-1]]
    X = (
        calendar[[snap]]
        .astype(float)
        .assign(event=calendar["event_name_1"].fillna("none").astype("category"))
    )

    recent = past.iloc[:, -HORIZON:]
    prices = pd.read_parquet(folder / "prices.parquet", filters=in_store).astype({"item_id": str})
    prices = prices.pivot(index="item_id", columns="wm_yr_wk", values="sell_price")
    prices = prices.reindex(wide.index.get_level_values("item_id"))[calendar.loc[recent.columns, "wm_yr_wk"]]
    dollars = (recent * prices.fillna(0).to_numpy()).sum(axis=1)

    scales = pd.read_parquet(folder / "scales.parquet", filters=in_store).set_index(KEYS)[f"scale_{ORIGIN}"]
    return Store(past.stack(future_stack=True).to_frame("sales"), X, actual, dollars, scales)


def wspl(quantiles: pd.DataFrame, store: Store) -> pd.Series:
    """Score each level by M5's weighted scaled pinball loss.

    Parameters
    ----------
    quantiles : DataFrame
        Indexed by ``KEYS`` and date, with ``"__total"`` for aggregates; a column for each of ``ALPHA``.
        Only the dates that it holds are scored.
    store : Store
        The outcomes, weights and scales.

    Returns
    -------
    Series
        The loss of each of ``LEVELS``. Their mean is the WSPL.
    """
    dates = quantiles.index.unique(-1).sort_values()
    alpha, scores = np.array(ALPHA), {}
    for name, kept in LEVELS.items():
        truth, dollars = _sum_to(store.actual[dates], kept), _sum_to(store.dollars.to_frame(), kept)
        rows = pd.MultiIndex.from_tuples([(*series, date) for series in truth.index for date in dates])
        forecast = quantiles.reindex(rows).to_numpy(float).reshape(len(truth), len(dates), len(alpha))
        if not np.isfinite(forecast).all():
            raise ValueError(f"The forecast has missing or infinite values at the {name} level.")
        error = truth.to_numpy()[:, :, None] - forecast
        loss = np.maximum(alpha * error, (alpha - 1) * error).mean(axis=(1, 2))
        scores[name] = np.average(loss / store.scales[truth.index], weights=dollars.iloc[:, 0])
    return pd.Series(scores)


def _sum_to(items: pd.DataFrame, kept: list[str]) -> pd.DataFrame:
    labels = items.index.to_frame(index=False).assign(**{key: TOTAL for key in KEYS if key not in kept})
    return items.set_axis(pd.MultiIndex.from_frame(labels)).groupby(KEYS).sum()
