"""Score the default beside the paper's configuration and two baselines, on hierarchies other than M5.

    python benchmarks/hierarchies.py [DATA] [--only pbs prison] [--no-peer] [--default-only]

The score is the weighted scaled pinball loss over M5's nine quantiles and all levels, with units sold as
weights, averaged over rolling origins. The baselines are each series' empirical quantiles since its first
sale, and hierarchicalforecast's AutoETS with MinT. That is too slow for all of FreshRetailNet, so it gets
a row of its own for ten stores.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from m5_data import ALPHA
from peers import run_hierarchicalforecast

from sktime_coherent import E2ETDForecaster, aggregate, from_table
from sktime_coherent._core.hierarchy.formula import parse_formula
from sktime_coherent.evaluation import CalendarSplitter, WeightedScaledPinballLoss

PAPER = {"forecaster": "ets", "shares": "static"}


class Case(NamedTuple):
    """A data set, and how it is backtested."""

    file: str
    formula: str
    period: int
    horizon: int
    origins: int
    target: str = "y"
    regressors: tuple[str, ...] = ()
    rows: str | None = None
    peer: bool = True


_FRESH = Case(
    "demand/freshretailnet",
    "(city_id/store_id) * (first_category_id/product_id)",
    7,
    7,
    3,
    "sales",
    ("discount", "holiday_flag", "activity_flag"),
)
CASES = {
    "pbs": Case("hierarchies/pbs", "Concession * Type * (ATC1/ATC2)", 12, 12, 4),
    "carparts": Case("hierarchies/carparts", "part", 12, 6, 4),
    "prison": Case("hierarchies/prison", "state * gender * legal", 4, 4, 6),
    "prison-two-years": Case("hierarchies/prison", "state * gender * legal", 4, 8, 3),
    "favorita": Case("hierarchies/favorita_transactions", "state/city/store_nbr", 7, 16, 6),
    "freshretailnet": _FRESH._replace(peer=False),
    "freshretailnet-10-stores": _FRESH._replace(rows="store_id % 90 == 0"),
}


def load(data: Path, case: Case) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Read ``y`` and ``X``."""
    table = pd.read_parquet(data / f"{case.file}.parquet")
    keys = case.formula.translate(str.maketrans("()*/", "    ")).split()
    frame = from_table(table.query(case.rows) if case.rows else table, time="date", keys=keys)
    return frame[[case.target]], frame[list(case.regressors)] if case.regressors else None


def ours(y: pd.DataFrame, case: Case, X: pd.DataFrame | None = None, **params: Any) -> pd.DataFrame:
    """Forecast with E2ETDForecaster. ``X`` is known in advance."""
    model = E2ETDForecaster(hierarchy=case.formula, return_totals=True, **params)
    return model.fit(y, X=X, fh=range(1, case.horizon + 1)).predict_quantiles(alpha=ALPHA)


def empirical(y: pd.DataFrame, case: Case) -> pd.DataFrame:
    """Repeat each series' quantiles since its first sale."""
    wide = aggregate(y, case.formula).iloc[:, 0].unstack()
    history = np.where(wide.cumsum(axis=1).gt(0) | wide.sum(axis=1).eq(0).to_numpy()[:, None], wide, np.nan)
    quantiles = pd.DataFrame(np.nanquantile(history, ALPHA, axis=1).T, wide.index, ALPHA)
    future = pd.date_range(wide.columns[-1], periods=case.horizon + 1, freq=pd.infer_freq(wide.columns))[1:]
    stacked = pd.concat(dict.fromkeys(future, quantiles), names=["date"])
    return stacked.reorder_levels(y.index.names)


def mint(y: pd.DataFrame, case: Case) -> pd.DataFrame:
    """Forecast with hierarchicalforecast, which needs the absent rows as zeros."""
    names = y.index.names[:-1]
    levels = [[names[key] for key in level] for level in parse_formula(case.formula, names)]
    everything = aggregate(y, case.formula)
    full = everything[~everything.index.to_frame().eq("__total").any(axis=1)]
    return run_hierarchicalforecast(
        full, levels=levels, horizon=case.horizon, alpha=ALPHA, season_length=case.period
    )


def backtest(y: pd.DataFrame, case: Case, method: Callable[[pd.DataFrame, Case], pd.DataFrame]) -> pd.Series:
    """The loss of each level, averaged over the origins."""
    splitter = CalendarSplitter(
        fh=list(range(1, case.horizon + 1)), n_splits=case.origins, step_length=case.horizon
    )
    metric, losses = WeightedScaledPinballLoss(alpha=ALPHA, hierarchy=case.formula), []
    for train, test in splitter.split_series(y):
        quantiles = method(train, case).set_axis(pd.MultiIndex.from_product([y.columns, ALPHA]), axis=1)
        losses.append(metric.by_level(test, quantiles, train))
    return pd.concat(losses, axis=1).mean(axis=1)


def main() -> None:
    """Print a row for each data set."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", nargs="?", type=Path, default=Path("../shared/data"))
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument(
        "--no-peer", action="store_true", help="leave out hierarchicalforecast, which is slow"
    )
    parser.add_argument("--default-only", action="store_true", help="leave out all that it is set beside")
    args = parser.parse_args()
    print("| Data | Default | Default with X | Paper | Empirical | ETS, MinT |\n|---|" + "---:|" * 5)
    for name in args.only:
        case = CASES[name]
        y, X = load(args.data, case)
        with_X = None if X is None else partial(ours, X=X)
        methods = [
            ours,
            with_X,
            partial(ours, **PAPER),
            empirical,
            mint if case.peer and not args.no_peer else None,
        ]
        if args.default_only:
            methods[2:] = [None] * 3
        scores = ["" if method is None else f"{backtest(y, case, method).mean():.4f}" for method in methods]
        print(f"| {name} | {' | '.join(scores)} |", flush=True)


if __name__ == "__main__":
    main()
