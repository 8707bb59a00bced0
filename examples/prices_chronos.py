"""Add the foundation model Chronos-2 to the built-in experts.

    pip install "sktime-coherent[newsvendor]"      the extra that brings Chronos
    python examples/prices_chronos.py [--backtest 14]

The first run downloads amazon/chronos-2. Each day of the backtest calls it once for each of its levels.
"""

import argparse

from sktime.forecasting.chronos2 import Chronos2Forecaster

from sktime_coherent import TemporalCoherentCombiner
from sktime_coherent.datasets import make_prices

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--backtest", type=int, default=14, help="days of errors that the weights come from")
parser.add_argument("--model", default="amazon/chronos-2", help="a name on Hugging Face, or a folder")
options = parser.parse_args()

y, X = make_prices(n_days=120)
history, tomorrow = y[:-24], y[-24:]

# Chronos-2 forecasts the hours and the baseload alone, which saves six calls a day.
chronos = Chronos2Forecaster(options.model, config={"context_length": 21 * 24}, seed=0)
experts = ["arx", "boosting", "kernel", "network", ("chronos", {1: chronos, 24: chronos})]
model = TemporalCoherentCombiner(experts, backtest=options.backtest).fit(history, X=X, fh=range(1, 25))

hours = model.predict_experts().xs(1, level="k", axis=1).iloc[0].unstack("expert").set_axis(tomorrow.index)
print(hours.assign(combined=model.predict(), actual=tomorrow).round(1).to_string())
print("\nEach expert's share in the baseload:")
print(model.expert_weights_.loc[(24, 1)].round(2).to_string())
