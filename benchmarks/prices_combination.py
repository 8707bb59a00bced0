"""The paper's comparisons, on four stored experts in four markets.

    python benchmarks/prices_combination.py [DATA] [--days 730] [--skip 0]

Weights come from the 365 days before each forecast. They are refitted daily in the main comparison, and
weekly in the table of all structures and shrinkages.
"""

import itertools

import numpy as np
import pandas as pd
from prices_data import MARKETS, load_experts, parser, show

from sktime_coherent import CoherentCombinationRegressor
from sktime_coherent._core.combine.weights import CHOICES
from sktime_coherent.evaluation import diebold_mariano

WINDOW = 365
LEVELS = [1, 2, 3, 4, 6, 8, 12, 24]
PAPER, DEFAULT = "Combined, the paper's method", "Combined, our default"
Errors = dict[int, np.ndarray]
"""Days by blocks, for each block length."""


def block_means(hours: np.ndarray, k: int) -> np.ndarray:
    return hours.reshape(len(hours), -1, k).mean(axis=2)


def rolling(base: pd.DataFrame, actual: pd.DataFrame, every: int = 1, **parameters: str | None) -> Errors:
    """The errors of a combination on all days after the first window."""
    limits = {"floor": None, "cap": None} if parameters else {}  # only the default has them
    model, forecasts = CoherentCombinationRegressor(**parameters, **limits), []
    for day in range(WINDOW, len(base), every):
        past = slice(day - WINDOW, day)
        forecasts.append(model.fit(base[past], actual[past]).predict(base[day : day + every]).to_numpy())
    return {k: block_means(actual.to_numpy()[WINDOW:] - np.vstack(forecasts), k) for k in LEVELS}


def unreconciled(expert: pd.DataFrame, actual: pd.DataFrame) -> Errors:
    return {k: (block_means(actual.to_numpy(), k) - expert[k].to_numpy())[WINDOW:] for k in LEVELS}


def main_comparison(base: pd.DataFrame, actual: pd.DataFrame) -> dict[str, Errors]:
    experts = {name: base[name] for name in base.columns.unique(0)}
    experts["Mean of the experts"] = sum(experts.values()) / len(experts)
    errors = {name: unreconciled(expert, actual) for name, expert in experts.items()}
    for name, expert in experts.items():
        errors[f"{name}, reconciled"] = rolling(pd.concat({name: expert}, axis=1), actual, weighting="equal")
    return errors | {PAPER: rolling(base, actual, weighting="equal"), DEFAULT: rolling(base, actual)}


def score(errors: dict[str, Errors], power: int) -> pd.DataFrame:
    """Methods by levels: MAE for power 1, RMSE for 2."""
    rows = {name: {k: np.mean(np.abs(e[k]) ** power) ** (1 / power) for k in e} for name, e in errors.items()}
    return pd.DataFrame(rows).T


def grid(base: pd.DataFrame, actual: pd.DataFrame) -> pd.DataFrame:
    """Hourly MAE of every setting, relative to the paper's."""
    settings = [(*pair, "equal") for pair in itertools.product(CHOICES["structure"], CHOICES["shrinkage"])]
    settings += [(structure, "constant-correlation", "adaptive") for structure in CHOICES["structure"]]
    mae = pd.DataFrame()
    for structure, shrinkage, weighting in settings:
        errors = rolling(base, actual, 7, structure=structure, shrinkage=shrinkage, weighting=weighting)
        mae.loc[f"{shrinkage}, {weighting}", structure] = np.abs(errors[1]).mean()
    return mae / mae.loc["constant-correlation, equal", "by-expert"]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--days", type=int, default=730, help="how many days to score")
    arguments.add_argument("--skip", type=int, default=0, help="how many of the last days to leave out")
    options = arguments.parse_args()
    errors, grids = {}, []
    for market in MARKETS:
        base, actual = load_experts(options.data, market)
        end = len(base) - options.skip
        days = slice(max(end - options.days - WINDOW, 0), end)
        errors[market] = main_comparison(base[days], actual[days])
        grids.append(grid(base[days], actual[days]))

    show("Hourly MAE", pd.DataFrame({market: score(errors[market], 1)[1] for market in MARKETS}))
    for name, power in (("MAE", 1), ("RMSE", 2)):
        show(
            f"{name} by block length, mean of the markets",
            sum(score(e, power) for e in errors.values()) / len(errors),
        )
    for method in (PAPER, DEFAULT):
        wins = {
            market: {
                name: sum(
                    diebold_mariano(e[method][k], e[name][k], alternative="less").pvalue < 0.05
                    for k in LEVELS
                )
                for name in e
                if name != method
            }
            for market, e in errors.items()
        }
        show(f"{method}: levels of 8 at which it is better (Diebold-Mariano, 5%)", pd.DataFrame(wins))
    show(
        "Hourly MAE relative to the paper's method, mean of the markets",
        sum(grids) / len(grids),
        3,
    )


if __name__ == "__main__":
    main()
