"""Run TemporalCoherentCombiner day by day on real prices: predict tomorrow, then update with it.

    python benchmarks/prices_day_ahead.py [DATA] [--days 180] [--skip 0]
    python benchmarks/prices_day_ahead.py --files DE_local_time ES_PT_15min_local_time --days 290

Each file starts with up to three years of history. Every forecast must carry the stamps of its day.
"""

import numpy as np
import pandas as pd
from prices_data import MARKETS, load_table, parser, show

from sktime_coherent import TemporalCoherentCombiner

HISTORY = 3 * 365


def day_by_day(table: pd.DataFrame, n_days: int, skip: int, experts: list[str] | None) -> dict[str, object]:
    """Scores over `n_days` of the table's last column of prices."""
    y, X = table.filter(like="price").iloc[:, -1], table.filter(like="_forecast")
    day, days = pd.factorize(table.index.tz_localize(None).normalize())
    first = len(days) - skip - n_days
    past = (day < first) & (day >= first - HISTORY)
    model, scores, lengths = TemporalCoherentCombiner(experts).fit(y[past], X=X[past]), [], set()
    for number in range(first, first + n_days):
        today, future = y[day == number], X[day == number]
        bands = model.predict_levels(today.index, X=future, alpha=[0.05, 0.5, 0.95])
        if not bands.loc[1].index.equals(today.index):
            raise RuntimeError(f"The forecast of {days[number]} has the wrong stamps.")
        row = {}
        for name, k, actual in (("periods", 1, today.to_numpy()), ("baseload", model.sp_, today.mean())):
            low, median, high = bands.loc[k].to_numpy().T
            row[f"MAE, {name}"] = np.abs(actual - median).mean()
            row[f"90% band holds, {name} (%)"] = 100 * np.mean((low <= actual) & (actual <= high))
        wall = today.index.tz_localize(None)
        repeated = y[day == number - 1].groupby(lambda time: time.time()).mean().reindex(wall.time)
        scores.append(
            row | {"MAE of the day before's prices": np.nanmean(np.abs(today - repeated.to_numpy()))}
        )
        lengths.add(len(today))
        model.update(today, X=future)
    missing = (days[first + n_days - 1] - days[first]).days + 1 - n_days
    lengths_seen = ", ".join(map(str, sorted(lengths)))
    return dict(pd.DataFrame(scores).mean(skipna=False)) | {
        "Periods in a day": lengths_seen,
        "Missing days": missing,
    }


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--files", nargs="+", default=MARKETS)
    arguments.add_argument("--experts", nargs="+", help="built-in experts; by default all")
    arguments.add_argument("--days", type=int, default=180, help="how many days to score")
    arguments.add_argument("--skip", type=int, default=0, help="how many of the last days to leave out")
    arguments.add_argument("--neighbour", help="a market whose forecasts and last prices join the regressors")
    options = arguments.parse_args()
    more = None
    if options.neighbour:
        other = load_table(options.data, options.neighbour)
        more = (
            other.filter(like="_forecast")
            .assign(last_forecast=other["price"].shift(24))
            .add_prefix("neighbour_")
        )
    results = {
        name: day_by_day(
            table if more is None else table.join(more), options.days, options.skip, options.experts
        )
        for name, table in ((name, load_table(options.data, name)) for name in options.files)
    }
    show(f"{options.days} days", pd.DataFrame(results))


if __name__ == "__main__":
    main()
