"""Train the shipped heads, from simulated episodes alone.

python -m sktime_coherent.newsvendor.pretrain FOLDER
"""

import argparse
import functools
from pathlib import Path

from sktime_coherent._core.demand.episodes import simulate_episodes
from sktime_coherent.newsvendor.meta import meta_train
from sktime_coherent.newsvendor.model import DemandFlow


def train_coarse(light: DemandFlow, rounds: int, round_size: int) -> DemandFlow:
    """The `light` head, trained on for weeks and longer periods."""
    episodes = functools.partial(simulate_episodes, coarse=True)
    return meta_train(episodes, start=light, rounds=rounds, round_size=round_size, learning_rate=2e-3)


def main() -> None:
    """Write the folders ``light``, ``coarse`` and ``chronos``."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--device", default="cpu:bfloat16", help="where Chronos-2 runs")
    parser.add_argument("--round-size", type=int, default=500_000, help="examples in a round")
    parser.add_argument("--rounds", type=int, default=90, help="rounds for the light head")
    args = parser.parse_args()

    light = meta_train(
        simulate_episodes, start=None, rounds=args.rounds, round_size=args.round_size, learning_rate=4e-3
    )
    light.save(args.folder / "light")
    train_coarse(light, -(-args.rounds // 6), args.round_size).save(args.folder / "coarse")
    # Examples cost a hundred times more here, so more of them have patterns that the filters lack.
    chronos = meta_train(
        functools.partial(simulate_episodes, cycles=0.8),
        start=light,
        backbone="chronos",
        rounds=1,
        round_size=args.round_size * 3 // 5,
        learning_rate=1e-2,
        device=args.device,
        random_state=1,
    )
    chronos.save(args.folder / "chronos")


if __name__ == "__main__":
    main()
