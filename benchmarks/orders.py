"""The ICGPS paper's experiments on simulated demand, in closed loop.

python benchmarks/orders.py families   the default, on four families of demand at three service levels
python benchmarks/orders.py weibull    a head trained on Thompson sampling's own prior
python benchmarks/orders.py shifts     other families and other scales than that prior
python benchmarks/orders.py loss       validation loss against regret
"""

import argparse

import numpy as np
import pandas as pd
from orders_common import DEVICE, long_frame, print_table, ratio, with_error
from scipy import special, stats

from sktime_coherent import ICGPSNewsvendor
from sktime_coherent._core.demand.episodes import stock_shelves
from sktime_coherent._core.demand.settings import FORMAT_1
from sktime_coherent._core.demand.training import Backbone, collect, mean_loss
from sktime_coherent.evaluation import simulate_orders
from sktime_coherent.newsvendor import Episodes, baselines, meta_train

SHAPE, PRIOR_SHAPE, PRIOR_RATE = 1.5, 4.0, 4 * 20**1.5
N_DAYS, WARM_UP, FIRST_ORDER = 100, 5, 20
MEAN = special.gamma(1 + 1 / SHAPE)
OTHER_FAMILIES = {
    "Lognormal": lambda scale: stats.lognorm(1.0, scale=scale * MEAN * np.exp(-0.5)),
    "Narrow gamma": lambda scale: stats.gamma(16, scale=scale * MEAN / 16),
}


def prior_scales(rng, count):
    return rng.gamma(PRIOR_SHAPE, 1 / PRIOR_RATE, (count, 1)) ** (-1 / SHAPE)


def weibull_episodes(rng, count=256):
    demand = prior_scales(rng, count) * rng.weibull(SHAPE, (count, 2 * N_DAYS))
    stock = stock_shelves(rng, demand, np.full(demand.shape, FIRST_ORDER), np.zeros(count))
    return Episodes(np.minimum(demand, stock), demand >= stock, demand, units=np.zeros(count))


def train_on_the_prior(**options):
    return meta_train(weibull_episodes, **{"scale_free": False, "progress": False, **options})


def play(policy, demand):
    return simulate_orders(policy, demand, first_order=FIRST_ORDER, warm_up=WARM_UP)["order"]


class Trials:
    """Demand for some trials of each setting, and the regret of a policy on them."""

    def __init__(self, settings, count, n_days=N_DAYS):
        """`settings` maps a name to a service level and a function from prior scales to a scipy law."""
        rng = np.random.default_rng(2024)
        scales, chances = prior_scales(rng, count), rng.random((count, n_days))
        self.levels = pd.Series({name: level for name, (level, _) in settings.items()}).rename_axis("setting")
        self.laws = {name: law(scales) for name, (_, law) in settings.items()}
        self.demand = {name: long_frame(law.ppf(chances)) for name, law in self.laws.items()}
        self.count = count

    def of_model(self, count=None, **params):
        demand = pd.concat(self.demand, names=["setting"]).query(f"series < {count or self.count}")
        model = ICGPSNewsvendor(self.levels, 1 - self.levels, device=DEVICE, **params)
        orders = play(model, demand)
        return {name: self._regret(name, orders[name]) for name in self.laws}

    def of_baseline(self, kind, *args):
        orders = {name: play(kind(level, *args), self.demand[name]) for name, level in self.levels.items()}
        return {name: self._regret(name, orders[name]) for name in self.laws}

    def of_thompson(self):
        return self.of_baseline(baselines.ThompsonSampling, SHAPE, PRIOR_SHAPE, PRIOR_RATE)

    def _regret(self, name, orders):
        """Each trial's expected cost above that of the best order, summed over the days."""
        law, level, orders = self.laws[name], self.levels[name], orders.unstack().to_numpy()
        grid = law.ppf((np.arange(1000) + 0.5) / 1000)[: len(orders)]
        short = grid[:, None] - np.hstack([law.ppf(level)[: len(orders)], orders])[..., None]
        cost = np.maximum(level * short, (level - 1) * short).mean(axis=-1)
        return (cost[:, 1:] - cost[:, :1]).sum(axis=1)


def weibull(scale):
    return stats.weibull_min(SHAPE, scale=scale)


def against_thompson(trials, regrets):
    reference = trials.of_thompson()
    rows = {"Thompson sampling's regret": {name: with_error(values, 1) for name, values in reference.items()}}
    for label, regret in regrets.items():
        count = len(next(iter(regret.values())))
        rows[f"{label} ({count} trials)"] = {
            name: ratio(regret[name], reference[name][:count]) for name in regret
        }
    print_table(rows, "Regret over Thompson sampling's")


def on_the_prior(count, n_chronos):
    light = train_on_the_prior(rounds=10, learning_rate=2e-3)
    heavy = train_on_the_prior(start=light, backbone="chronos", rounds=3, round_size=16_000, device=DEVICE)
    trials = Trials({f"Level {level}": (level, weibull) for level in (0.5, 0.9, 0.98)}, count)
    path = trials.of_model(model=light, policy="path")
    regrets = {
        "Light, path": path,
        "Light, myopic": trials.of_model(model=light),
        "Shipped light head, myopic": trials.of_model(),
        "ChronosFlow, path": trials.of_model(n_chronos, model=heavy, policy="path"),
        "Light, path, the same": {name: regret[:n_chronos] for name, regret in path.items()},
    }
    against_thompson(trials, regrets)


def families(count, _):
    laws = {"Weibull": weibull, **OTHER_FAMILIES}
    laws["Negative binomial"] = lambda scale: stats.nbinom(5, 5 / (5 + scale * MEAN))
    settings = {f"{name}, {level}": (level, law) for name, law in laws.items() for level in (0.5, 0.9, 0.98)}
    trials = Trials(settings, count, n_days=300)
    regrets = trials.of_model(), trials.of_thompson(), trials.of_baseline(baselines.KaplanMeier)
    ours, thompson, kaplan_meier = (pd.DataFrame(regret).mean() for regret in regrets)
    on_prior = ours.index.str.startswith("Weibull")
    ratios = {
        "Thompson sampling, on its own Weibull prior": (ours / thompson)[on_prior],
        "Thompson sampling, on the three other families": (ours / thompson)[~on_prior],
        "Kaplan-Meier, on all four": ours / kaplan_meier,
    }
    print_table(
        {name: {"Ratio": f"{stats.gmean(part):.2f}"} for name, part in ratios.items()}, "Regret over that of"
    )


def shifts(count, n_chronos):
    laws = {
        **OTHER_FAMILIES,
        "Weibull, scale / 5": lambda scale: weibull(scale / 5),
        "Weibull, scale x 5": lambda scale: weibull(scale * 5),
    }
    trials = Trials({name: (0.9, law) for name, law in laws.items()}, count)
    regrets = {
        "Light, myopic": trials.of_model(),
        "Light, path": trials.of_model(count // 4, policy="path"),
        "ChronosFlow, myopic": trials.of_model(n_chronos, model="chronos"),
        "Kaplan-Meier": trials.of_baseline(baselines.KaplanMeier),
        "Online gradient": trials.of_baseline(baselines.OnlineGradient, 400, 0.1),
        "SAA": trials.of_baseline(baselines.SampleAverage),
    }
    against_thompson(trials, regrets)


def loss_against_regret(count, _):
    held_out = collect(weibull_episodes, 100_000, Backbone("light", FORMAT_1), np.random.default_rng(1))
    trials, rows = Trials({"": (0.9, weibull)}, count), {}
    for rounds in (1, 2, 8, 64):
        model = train_on_the_prior(start=None, rounds=rounds, round_size=10_000, learning_rate=3e-3)
        rows[f"{rounds * 10_000:,}"] = {
            "Validation loss": f"{mean_loss(model.head(), held_out):.4f}",
            "Regret, myopic": with_error(trials.of_model(model=model)[""], 1),
        }
    print_table(rows, "Training examples")


if __name__ == "__main__":
    experiments = {
        "families": families,
        "weibull": on_the_prior,
        "shifts": shifts,
        "loss": loss_against_regret,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("experiment", choices=experiments)
    parser.add_argument("--trials", type=int, default=240)
    parser.add_argument("--chronos-trials", type=int, default=16)
    args = parser.parse_args()
    experiments[args.experiment](args.trials, args.chronos_trials)
