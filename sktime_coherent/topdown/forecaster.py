"""End-to-end top-down forecasts."""

from typing import Any

from sktime_coherent._core.hierarchy.formula import Level, parse_formula, parse_level
from sktime_coherent._core.parameters import check_choice
from sktime_coherent._core.upper.selection import with_lowest
from sktime_coherent.topdown.base import TopDownForecaster


class E2ETDForecaster(TopDownForecaster):
    """Coherent probabilistic forecasts of a retail hierarchy.

    A pooled model of the items learns their seasons, closures and the effects of `X`. A few smooth upper
    series are forecast around what the items expect, and reconciled. Draws of the lowest of them are split
    down to the bottom series, and summed to every level. So all quantiles come from one joint distribution,
    whose draws are non-negative and add up. The method extends e2eTD [1]_.

    Parameters
    ----------
    forecaster : None, "auto", "ets", sktime forecaster or list of those
        The model of the upper series. "auto", the default, adds calendar and regressor effects to
        smoothers weighted by a backtest. "ets" is the paper's: exponential smoothing with
        regressors, which selects its own form. A global sktime forecaster is fitted once, to all upper
        series, and any other to each. A list is averaged. A member that is given as a pair (name, model)
        has parameters such as ``name__sp``.
    weights : list or dict, optional
        The weights of the members of that list, in order or by name. By default they are equal.
    hierarchy : str, optional
        A formula over the index levels of `y`, in which ``/`` nests and ``*`` crosses. By default they
        nest in index order.
    upper : "auto", str or list
        The levels to forecast directly: a formula for all of its levels, or a list in which each level
        is ``"total"``, a key or a tuple of keys. If none refines all the others, their crossing is added.
    reconcile : bool, default=True
        If False, only the lowest upper level is forecast.
    copula : {"plackett", "independent"}
        "plackett" takes the dependence between series from their errors. With static shares it is the
        paper's Plackett copula between the halves of a branch.
    shares : "adaptive", "static" or sktime forecaster
        The model of the bottom series. "adaptive" is the pooled item model. "static" is the paper's: shares
        from recent moments, which know no seasons and no `X`. A forecaster gives the items' means, and their
        quantiles if it has any, and the pooled model the rest. A global one is fitted once, to all series.
    available : str or list of str, optional
        Columns of `X` that are 1 where a series can sell and 0 where it is closed or not listed. By default,
        any 0/1 column under one of whose values nothing ever sold, beyond chance, and any amount at whose 0
        nothing did. ``[]`` is none.
    like : dict, optional
        From series that have never sold to the like-items whose level they start from: two values of one
        key, such as ``{"new item": "old item"}``, or two whole keys. Others start from their peers.
    half_life : float, default=28
        For static shares: the age, in periods, at which a sale counts half. Infinity weights all alike.
    use_regressors : bool, default=True
        If False, `X` is ignored.
    sp : int, optional
        Length of the season for the built-in models. By default it follows from the index: 7 for days,
        12 for months, none for integers.
    n_samples : int, default=1000
        The number of joint draws.
    return_totals : bool, default=False
        If True, predictions hold every level, with ``"__total"`` keys. If False, the series given.
    n_jobs : int, optional
        Threads. By default all cores, unless joblib or sktime is set otherwise or runs this in a worker.
    random_state : int or None, default=0

    Attributes
    ----------
    upper_levels_ : list of str
        The levels that are forecast directly. The last is the one that is split.
    upper_selection_ : pandas.DataFrame or None
        With ``upper="auto"``, each level's cost, its noise, and why it was chosen or not.

    References
    ----------
    .. [1] e2eTD, arXiv 2606.26774.

    Examples
    --------
    >>> from sktime_coherent import E2ETDForecaster
    >>> from sktime_coherent.datasets import make_retail
    >>> y, X, formula = make_retail(n_items=6, n_days=120)
    >>> model = E2ETDForecaster(hierarchy=formula, return_totals=True).fit(y, X=X, fh=[1, 2])
    >>> model.predict_quantiles(alpha=[0.05, 0.5, 0.95]).shape[1]
    3
    """

    def __init__(
        self,
        forecaster: Any = None,
        *,
        weights: Any = None,
        hierarchy: str | None = None,
        upper: Any = "auto",
        reconcile: bool = True,
        copula: str = "plackett",
        shares: Any = "adaptive",
        available: Any = None,
        like: Any = None,
        half_life: float = 28,
        use_regressors: bool = True,
        sp: int | None = None,
        n_samples: int = 1000,
        return_totals: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.forecaster = forecaster
        self.weights = weights
        self.hierarchy = hierarchy
        self.upper = upper
        self.reconcile = reconcile
        self.copula = copula
        self.shares = shares
        self.available = available
        self.like = like
        self.half_life = half_life
        self.use_regressors = use_regressors
        self.sp = sp
        self.n_samples = n_samples
        self.return_totals = return_totals
        self.n_jobs = n_jobs
        self.random_state = random_state
        super().__init__()

    def _requested_levels(self, names: list[Any]) -> list[Level] | None:
        if isinstance(self.upper, list | tuple) and self.upper:
            return with_lowest([parse_level(level, names) for level in self.upper])
        if not isinstance(self.upper, str):
            raise ValueError(f"upper must be 'auto', a formula or a list of levels, not {self.upper!r}.")
        if self.upper == "auto":
            return None
        return parse_formula(self.upper, names) if parse_level(self.upper, names) else [()]

    def _reconciles(self) -> bool:
        check_choice("reconcile", self.reconcile, [True, False])
        return self.reconcile

    @classmethod
    def get_test_params(cls, parameter_set: str = "default") -> list[dict[str, Any]]:
        """Parameters for sktime's conformance checks."""
        return [
            {"n_samples": 50},
            {"forecaster": "ets", "upper": "total", "copula": "independent", "n_samples": 20},
        ]
