"""Meta-training on the user's own history or simulator."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sktime_coherent._core.demand.episodes import Episodes
from sktime_coherent._core.demand.settings import FORMAT_1
from sktime_coherent._core.draws.seeds import draw_seed
from sktime_coherent._core.optional import require
from sktime_coherent._core.parallel import count_workers
from sktime_coherent._core.parameters import check_choice, check_count
from sktime_coherent._core.series import units
from sktime_coherent._frames.ledger import Ledger
from sktime_coherent._frames.panel import read_rows
from sktime_coherent.newsvendor.model import BACKBONES, DemandFlow
from sktime_coherent.newsvendor.options import read_columns, read_rules


def meta_train(
    data: pd.DataFrame | pd.Series | Episodes | Callable[[np.random.Generator], Episodes],
    X: pd.DataFrame | None = None,
    *,
    start: Any = "light",
    backbone: str | None = None,
    scale_free: bool = True,
    rounds: int = 10,
    round_size: int = 200_000,
    learning_rate: float = 1e-3,
    stockout: str | None = "stockout",
    stock: str | None = None,
    strict: bool = False,
    covariates: Any = "auto",
    unit: str | float = "auto",
    sp: int | None = None,
    device: str = "cpu",
    progress: bool = True,
    random_state: Any = 0,
) -> DemandFlow:
    """Train the flow head on censored histories, by their censoring-aware likelihood.

    A seen day contributes its density, or its mass for counts, and a sold-out day its survival function.
    Of a history, the last 15% of the periods are held out. The head with the lowest validation loss is
    returned, which is `start` itself if training does not improve on it.

    Parameters
    ----------
    data : pandas.DataFrame, pandas.Series, Episodes or callable
        Sales, like the `y` of `ICGPSNewsvendor`; or episodes as arrays; or a simulator, which takes a numpy
        generator and returns new `Episodes` on each call.
    X : pandas.DataFrame, optional
        Flags and covariates, if `data` is a frame.
    start : {"light", "chronos"}, path, DemandFlow or None, default "light"
        The head to go on from. None starts from nothing, which takes millions of examples.
    backbone : {"light", "chronos"}, optional
        By default that of `start`. "chronos" on a light `start` trains only what reads Chronos-2.
    scale_free : bool, default True
        False lets the head learn the usual size of demand. It then suits data in the same unit only.
    rounds : int, default 10
        Each ends with a validation loss.
    round_size : int, default 200_000
        The most examples in a round. Chronos-2 is called once for 16 of them, and for one round only.
    learning_rate : float, default 0.001
        The peak, from which it falls to zero.
    stockout, stock, strict, covariates, unit, sp
        How a frame is read, as in `ICGPSNewsvendor`.
    device : str, default "cpu"
        Where Chronos-2 runs.
    progress : bool, default True
        Whether to show a progress bar with the validation loss.
    random_state : int, numpy generator or None, default 0

    Returns
    -------
    DemandFlow
        With `validation_loss`. Pass it to an estimator as `model`, or `save` it to a folder.
    """
    require("torch", "nflows")
    from sktime_coherent._core.demand.flow import threads
    from sktime_coherent._core.demand.training import Backbone, train

    check_choice("backbone", backbone, [None, *BACKBONES])
    check_choice("scale_free", scale_free, [True, False])
    check_count("rounds", rounds)
    check_count("round_size", round_size)
    if not (isinstance(learning_rate, Real) and 0 < learning_rate < np.inf):
        raise ValueError(f"learning_rate must be a positive number, not {learning_rate!r}.")
    first = None if start is None else DemandFlow.load(start)
    if first is not None and first.backbone == "chronos" and backbone == "light":
        raise ValueError("A light head cannot start from one that reads Chronos-2. Use start='light'.")

    settings = first.settings if first else FORMAT_1
    if isinstance(data, pd.DataFrame | pd.Series):
        y, flags = pd.DataFrame(data), None if X is None else pd.DataFrame(X)
        if y.shape[1] != 1:
            raise ValueError(f"data must have one column, the sales, but has {list(y.columns)}.")
        rows, names = read_rows(y.index), {"stockout": stockout, "stock": stock, "covariates": covariates}
        rules = read_rules(rows.calendar, sp, strict, unit, settings)
        days = Ledger.open(rows, y, flags, read_columns(names), rules.cycle)[1]
        steps = rules.units(units.tally(days.sales, days.sold_out))
        least = rules.least_demand(days, steps)
        data = Episodes(
            least, days.sold_out, None, rules.bank.sp, steps, days.covariates, rules.n_days, days.phase[0]
        )
    elif X is not None or not (isinstance(data, Episodes) or callable(data)):
        raise ValueError(
            "data must be a frame of sales with its X, or Episodes, or a function that makes them."
        )
    reader = Backbone(backbone or (first.backbone if first else "light"), settings, device)
    with threads(count_workers()):
        losses, weights = train(
            data,
            first.weights if first else {},
            reader,
            scale_free=scale_free,
            rounds=rounds,
            round_size=round_size,
            learning_rate=learning_rate,
            seed=draw_seed(random_state),
            progress=progress,
        )
    return DemandFlow(reader.name, scale_free, losses, weights, settings=settings)
