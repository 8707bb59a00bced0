"""Score all of M5 with the default and the paper's configuration, and with one change to either.

    python benchmarks/m5_ablation.py [DATA] [--only default paper] [--origins 1829 1857 1885 1913]

Items have history from d_1495, and store-department totals from d_1; `m5_data` names the files, and
``m5/sales_store_dept.parquet`` holds the totals. Seconds are the median CPU time from the long frame to
nine quantiles of all 42,840 series for 28 days.
"""

import argparse
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from m5_data import ALPHA, HORIZON, ORIGIN, TOTAL

from sktime_coherent import E2ETDForecaster, aggregate
from sktime_coherent._core.items.model import PooledItems
from sktime_coherent._core.items.settings import ItemSettings

KEYS = ["state_id", "store_id", "cat_id", "dept_id", "item_id"]
FORMULA = "(state_id/store_id) * (cat_id/dept_id/item_id)"
PAPER = {"forecaster": "ets", "shares": "static", "upper": "(state_id/store_id) * (cat_id/dept_id)"}


class Variant(NamedTuple):
    """A row of the table."""

    label: str
    parameters: dict[str, Any]
    prices: bool = False


def items(**settings: Any) -> dict[str, Any]:
    """Parameters for the default item model with other settings."""
    return {"shares": PooledItems(ItemSettings(**settings))}


VARIANTS = {
    "default": Variant("The default", {}),
    "static": Variant("- with static shares", {"shares": "static"}),
    "ets": Variant("- with ETS as the upper model", {"forecaster": "ets"}),
    "no-year": Variant("- without the items' yearly pattern", items(uses_year=False)),
    "no-peers": Variant("- without the rates of an item's groups", items(uses_peers=False)),
    "one-stage": Variant("- with one blend of rates for all steps", items(stages=(0, HORIZON))),
    "independent": Variant("- with independent items", {"copula": "independent"}),
    "prices": Variant("- with item prices in `X`", {}, prices=True),
    "paper": Variant("The paper's configuration", PAPER),
    "paper-unreconciled": Variant("- without reconciliation", PAPER | {"reconcile": False}),
    "paper-independent": Variant("- with the independence copula", PAPER | {"copula": "independent"}),
    "paper-no-regressors": Variant("- without regressors", PAPER | {"use_regressors": False}),
}


class M5:
    """The data, as series by dates."""

    def __init__(self, folder: Path) -> None:
        calendar = pd.read_parquet(folder / "calendar.parquet").astype({"d": str}).set_index("d")
        self.dates = pd.DatetimeIndex(calendar["date"], name="date")
        event = calendar["event_name_1"].astype(object).fillna("none")
        self.X = calendar.filter(like="snap_").assign(event=event).set_axis(self.dates)

        def read(name: str) -> pd.DataFrame:
            wide = pd.read_parquet(folder / f"{name}.parquet")
            wide = wide.assign(item_id=wide.get("item_id", TOTAL)).astype(dict.fromkeys(KEYS, str))
            wide = wide.set_index(KEYS).sort_index().filter(regex=r"^d_\d+$").astype("float32")
            return wide.set_axis(self.dates[calendar.index.get_indexer(wide.columns)], axis=1)

        self.items, self.totals = read("sales"), read("sales_store_dept")
        weeks = calendar["wm_yr_wk"].set_axis(self.dates)[self.items.columns]
        prices = pd.read_parquet(folder / "prices.parquet").astype({"store_id": str, "item_id": str})
        prices = prices.pivot(index=["store_id", "item_id"], columns="wm_yr_wk", values="sell_price")
        prices = prices.reindex(self.items.index.droplevel(["state_id", "cat_id", "dept_id"]))[weeks]
        self.prices = pd.DataFrame(prices.to_numpy("float32"), self.items.index, self.items.columns)
        self.scales = (
            pd.read_parquet(folder / "scales.parquet").astype(dict.fromkeys(KEYS, str)).set_index(KEYS)
        )

    def history(self, origin: int) -> pd.DataFrame:
        """``y`` up to an origin."""
        parts = [part.loc[:, : self.dates[origin - 1]] for part in (self.items, self.totals)]
        return pd.concat([part.stack(future_stack=True) for part in parts]).to_frame("sales")

    def with_prices(self) -> pd.DataFrame:
        """``X`` with the items' prices. It is indexed like ``y``, so that the totals have their calendar."""
        prices = [self.prices.stack(future_stack=True), self.totals.stack(future_stack=True) * np.nan]
        table = pd.concat(prices).to_frame("price")
        day = self.dates.get_indexer(table.index.get_level_values(-1))
        return table.assign(
            **{
                name: self.X[name].astype("category" if name == "event" else "int8").array[day]
                for name in self.X
            }
        )

    def wspl(self, quantiles: pd.DataFrame, origin: int) -> pd.Series:
        """The loss of each of the 12 levels."""
        recent, future = self.dates[origin - HORIZON : origin], self.dates[origin : origin + HORIZON]
        actual, dollars = (
            aggregate(part.stack(future_stack=True), FORMULA).unstack()
            for part in (self.items[future], self.items[recent] * self.prices[recent].fillna(0))
        )
        error = actual.to_numpy()[..., None] - quantiles.to_numpy().reshape(*actual.shape, -1)
        nodes, alpha, weight = self.scales.loc[actual.index], np.array(ALPHA), dollars.sum(axis=1)
        loss = np.maximum(alpha * error, (alpha - 1) * error).mean(axis=(1, 2)) / nodes[f"scale_{ORIGIN}"]
        return (loss * weight).groupby(nodes["level"]).sum() / weight.groupby(nodes["level"]).sum()


def run(y: pd.DataFrame, X: pd.DataFrame, variant: Variant) -> tuple[pd.DataFrame, float]:
    """Quantiles and CPU seconds."""
    start = time.process_time()
    model = E2ETDForecaster(hierarchy=FORMULA, return_totals=True, **variant.parameters)
    quantiles = model.fit(y, X=X, fh=range(1, HORIZON + 1)).predict_quantiles(alpha=ALPHA)
    return quantiles, time.process_time() - start


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", nargs="?", type=Path, default=Path("../shared/data"))
    parser.add_argument("--origins", type=int, nargs="+", default=[1829, 1857, 1885, 1913])
    parser.add_argument("--only", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    args = parser.parse_args()
    m5 = M5(args.data / "m5")
    histories = {origin: m5.history(origin) for origin in args.origins}

    print(
        "| Configuration | WSPL | Levels 1-9 | Item | Item-state | Item-store | CPU s |\n|---|" + "---:|" * 6
    )
    for variant in (VARIANTS[name] for name in args.only):
        X, losses, seconds = m5.with_prices() if variant.prices else m5.X, [], []
        for origin, y in histories.items():
            quantiles, taken = run(y, X, variant)
            losses.append(m5.wspl(quantiles, origin))
            seconds.append(taken)
        loss = np.mean(losses, axis=0)
        figures = " | ".join(f"{figure:.4f}" for figure in (loss.mean(), loss[:9].mean(), *loss[9:]))
        print(f"| {variant.label} | {figures} | {np.median(seconds):.1f} |", flush=True)


if __name__ == "__main__":
    main()
