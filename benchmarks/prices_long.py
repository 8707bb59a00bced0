"""Long day-by-day runs of TemporalCoherentCombiner: epftoolbox's two markets, and a German year of spikes.

python benchmarks/prices_long.py [DATA]
"""

import numpy as np
import pandas as pd
from prices_data import load_table, parser, show

from sktime_coherent import TemporalCoherentCombiner

ALPHA = np.linspace(0.01, 0.99, 99).round(2)


def scores(table: pd.DataFrame, n_days: int) -> dict[str, float]:
    """Of the last `n_days` of a table with 24 rows a day."""
    X, start = table.copy(), len(table) - 24 * n_days
    y = X.pop("price")
    model, days = TemporalCoherentCombiner().fit(y[:start], X=X[:start], fh=range(1, 25)), []
    for rows in np.arange(start, len(y)).reshape(-1, 24):
        known = X.iloc[rows]
        days.append(np.column_stack([model.predict(X=known), model.predict_quantiles(X=known, alpha=ALPHA)]))
        model.update(y.iloc[rows], X=known)
    forecasts = np.vstack(days)
    errors = y.to_numpy()[start:, None] - forecasts
    return {
        "Hourly MAE": np.abs(errors[:, 0]).mean(),
        "CRPS": 2 * (errors[:, 1:] * (ALPHA - (errors[:, 1:] < 0))).mean(),
        "Below the 1% quantile (%)": 100 * np.mean(errors[:, 1] < 0),
        "Above the 99% quantile (%)": 100 * np.mean(errors[:, -1] > 0),
        "The lowest quantile": forecasts[:, 1].min(),
    }


def main() -> None:
    data, results = parser(__doc__).parse_args().data, {}
    for market in ("DE", "NP"):
        table = pd.read_parquet(data / "field" / f"epf_{market}.parquet")
        results[f"epftoolbox {market}"] = scores(table.set_index("date"), 728)
    local = load_table(data, "DE_local_time").tz_localize(None).resample("h").mean()
    results["DE, the year to February 2025"] = scores(local["2022-02":"2025-01"].ffill(), 365)
    show("One day ahead", pd.DataFrame(results), 3)


if __name__ == "__main__":
    main()
