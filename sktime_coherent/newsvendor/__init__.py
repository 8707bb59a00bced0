"""Orders and demand from censored sales. Only the modules that need torch import it, on first use."""

from sktime_coherent._core.demand.episodes import Episodes, simulate_episodes
from sktime_coherent.newsvendor.meta import meta_train
from sktime_coherent.newsvendor.model import DemandFlow

__all__ = ["DemandFlow", "Episodes", "meta_train", "simulate_episodes"]
