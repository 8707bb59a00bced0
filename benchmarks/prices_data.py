"""The four markets that the price benchmarks share, and Markdown tables."""

import argparse
from pathlib import Path

import pandas as pd

MARKETS = ["DE", "ES", "FR", "SE_3"]


def parser(description: str) -> argparse.ArgumentParser:
    """A command line that takes the data folder."""
    result = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    result.add_argument(
        "data", nargs="?", type=Path, default=Path("../shared/data"), help="the folder above prices/"
    )
    return result


def load_table(data: Path, name: str) -> pd.DataFrame:
    """Prices and regressors by time."""
    return pd.read_parquet(data / "prices" / f"{name}.parquet").set_index("time")


def load_experts(data: Path, market: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The stored base forecasts, days by (expert, k, position), and the prices, days by hours."""
    experts = pd.read_parquet(data / "prices" / f"{market}_experts.parquet")
    base = experts.pivot(index="date", columns=["expert", "k", "position"], values="forecast")
    prices = load_table(data, market)["price"]
    actual = pd.DataFrame(prices.to_numpy().reshape(-1, 24), prices.index[::24])
    return base.sort_index(axis=1), actual.loc[base.index]


def show(title: str, table: pd.DataFrame, digits: int = 2) -> None:
    """Print a Markdown table."""
    rows = [["", *map(str, table.columns)], ["---"] * (table.shape[1] + 1)]
    for name, *cells in table.itertuples():
        rows.append(
            [str(name), *(f"{cell:.{digits}f}" if isinstance(cell, float) else str(cell) for cell in cells)]
        )
    print(f"\n{title}\n", *(f"| {' | '.join(row)} |" for row in rows), sep="\n", flush=True)
