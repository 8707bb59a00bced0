"""The monthly and quarterly series of the M3 competition as two panels, beside statsforecast.

    python benchmarks/temporal_m3.py [DATA] [--every 1] [--peers AutoTheta AutoETS]

Each time covers the fit, the forecast and a 90% band, on one core. Compilation is not timed.
"""

import time

import numpy as np
import pandas as pd
from prices_data import parser, show

from sktime_coherent import TemporalCoherentCombiner

PANELS = {"monthly": ("M", 12, 18), "quarterly": ("Q", 4, 8)}


def ours(past: pd.Series, freq: str, season: int, horizon: int) -> np.ndarray:
    """The forecast and the ends of its band, as three columns."""
    model = TemporalCoherentCombiner(n_jobs=1).fit(past.to_frame(), fh=range(1, horizon + 1))
    return np.column_stack([model.predict(), model.predict_interval()])


def peer(name: str, past: pd.Series, freq: str, season: int, horizon: int) -> np.ndarray:
    from statsforecast import StatsForecast, models

    table = past.rename("y").rename_axis(["unique_id", "ds"]).reset_index()
    table["ds"] = table["ds"].array.asi8
    forecaster = StatsForecast([getattr(models, name)(season_length=season)], freq=1)
    result = forecaster.forecast(horizon, table, level=[90])
    return result[[name, f"{name}-lo-90", f"{name}-hi-90"]].to_numpy()


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--every", type=int, default=1, help="take every n-th series")
    arguments.add_argument("--peers", nargs="*", default=["AutoTheta", "AutoETS"])
    options = arguments.parse_args()
    table, rows = pd.read_parquet(options.data / "field" / "m3.parquet"), {}
    for period, (freq, season, horizon) in PANELS.items():
        part = table[table["period"] == period].sort_values("series", kind="stable")
        part = part[part["series"].isin(part["series"].unique()[:: options.every])]
        # The file has no dates, so all series are made to end together.
        ordinals = 600 // (12 // season) - part.groupby("series").cumcount(ascending=False)
        index = [part["series"].astype(str), pd.PeriodIndex.from_ordinals(ordinals, freq=freq)]
        y = pd.Series(part["value"].to_numpy(float), index, name="y")
        past, actual = y[~part["is_test"].to_numpy()], y[part["is_test"].to_numpy()].to_numpy()
        scale = past.groupby(level=0).diff(season).abs().groupby(level=0).mean().to_numpy().repeat(horizon)
        for name in ["Ours", *options.peers]:
            run = ours if name == "Ours" else lambda *given, name=name: peer(name, *given)
            run(past.loc[past.index[:1].get_level_values(0)], freq, season, horizon)
            start = time.process_time()
            point, low, high = run(past, freq, season, horizon).T
            rows[f"{name}, {len(actual) // horizon:,} {period} series"] = {
                "MASE": f"{np.mean(np.abs(actual - point) / scale):.3f}",
                "90% band holds (%)": 100 * np.mean((low <= actual) & (actual <= high)),
                "CPU s": time.process_time() - start,
            }
    show("M3", pd.DataFrame(rows).T, 1)


if __name__ == "__main__":
    main()
