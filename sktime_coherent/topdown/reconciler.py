"""The split alone, around any forecaster or any draws."""

import re
from typing import Any

import numpy as np
import pandas as pd
from sktime.forecasting.base import ForecastingHorizon

from sktime_coherent._core.draws import summaries
from sktime_coherent._core.hierarchy.formula import Level, parse_level
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.keys import match_keys, series_label, total_mask
from sktime_coherent._frames.panel import read_rows
from sktime_coherent.topdown.base import TopDownForecaster

_SUMMARY = re.compile(
    r"(^|[^a-z])(lo|hi|low|high|lower|upper|mean|median|sd|std|var|variance|quantiles?|coverage)([^a-z]|$)"
    r"|(^|[^a-z])[pq][-_ ]?\d|\d ?%|(^|[^\d])0\.\d",
    re.IGNORECASE,
)
"""Names such as ``lo-90``, ``mean``, ``q10``, ``5%`` and ``0.1``."""


class CopulaTopDownReconciler(TopDownForecaster):
    """Forecasts one level of a hierarchy with any forecaster, and splits its draws to all the others.

    Each series of `level` gets its own clone of `forecaster`, unless that is a global one. Its draws follow
    the forecaster's own quantiles if it has any, and are correlated as the series' past errors are. To
    split joint draws that were made elsewhere, use `disaggregate`.

    Parameters
    ----------
    forecaster : None, "auto", "ets", sktime forecaster or list of those
        The model of `level`. By default the built-in one of `E2ETDForecaster`.
    level : str or tuple of str, default="total"
        The keys that the forecast level keeps apart.
    weights, hierarchy, copula, shares, available, like, half_life, use_regressors, sp, n_samples
        As for `E2ETDForecaster`.
    return_totals, n_jobs, random_state
        As for `E2ETDForecaster`.

    References
    ----------
    .. [1] e2eTD, arXiv 2606.26774.

    Examples
    --------
    >>> from sktime.forecasting.naive import NaiveForecaster
    >>> from sktime_coherent import CopulaTopDownReconciler
    >>> from sktime_coherent.datasets import make_retail
    >>> y, _, formula = make_retail(n_items=6, n_days=60)
    >>> model = CopulaTopDownReconciler(NaiveForecaster(sp=7), hierarchy=formula).fit(y, fh=1)
    >>> float(model.disaggregate([[40], [60]]).sum().iloc[0])
    100.0
    """

    def __init__(
        self,
        forecaster: Any = None,
        level: Any = "total",
        *,
        weights: Any = None,
        hierarchy: str | None = None,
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
        self.level = level
        self.hierarchy = hierarchy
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

    def disaggregate(self, draws: Any, X: pd.DataFrame | None = None) -> pd.DataFrame:
        """Split draws of `level` that were made elsewhere.

        Parameters
        ----------
        draws : pandas.DataFrame, pandas.Series or array
            Draws of every series of `level`, at times after the cutoff, in one of three forms:

            - indexed by the keys of `level` and the time, with a column per sample;
            - as `predict_samples` returns them, with the sample as first index level;
            - an array (samples, series, steps) with the series in sorted order, or (samples, steps)
              for a single series. Its steps are those of `fh` if they are as many, and else 1, 2, ...

            They are clipped at zero, and rounded at random to the unit of the sales, so that they keep their
            mean: of counts, 0.3 becomes 1 in three draws of ten. Means, quantiles and intervals are no
            draws: `with_forecasts` takes those.
        X : pandas.DataFrame, optional
            The regressors at those times. Needed only if they move the shares.

        Returns
        -------
        pandas.DataFrame
            As from `predict_samples`, with the samples numbered from 0 in their order.
        """
        self.check_is_fitted()
        branches = self._series.nodes.keys(self._record.levels)
        is_frame = isinstance(draws, pd.DataFrame | pd.Series)
        values, steps = self._read_frame(draws, branches) if is_frame else self._read_array(draws, branches)
        if not np.isfinite(values).all():
            branch, step, _ = np.argwhere(~np.isfinite(values))[0]
            where = series_label(branches, branch, self._times(steps)[step])
            raise ValueError(f"draws are missing or infinite for {where}.")
        self._check_size(len(steps), values.shape[-1], copies=3)
        plan = self._plan
        if plan.options.items.terms_read(self._record.items):
            plan = plan.with_future(self._given_X(X), steps)
        split = self._collect(plan, steps, summaries.all_draws(values.shape[-1]), draws=values)
        return self._sample_frame(split, steps)

    def _read_array(self, draws: Any, branches: pd.DataFrame) -> tuple[Array, Array]:
        values = np.asarray(draws, float)
        values = values[:, None] if values.ndim == 2 else values
        if values.ndim != 3 or values.shape[1] != len(branches) or values.size == 0:
            raise ValueError(
                f"draws must have the shape (samples, {len(branches)} series, steps), not {np.shape(draws)}."
            )
        steps = self._usual_steps()
        if steps is None or len(steps) != values.shape[2]:
            steps = np.arange(1, values.shape[2] + 1)
        return np.moveaxis(values, 0, -1), steps

    def _read_frame(self, draws: pd.DataFrame | pd.Series, branches: pd.DataFrame) -> tuple[Array, Array]:
        frame = pd.DataFrame(draws)
        has_sample = frame.index.nlevels > 1 and frame.index.names[0] not in self._index_names
        if has_sample:
            if frame.shape[1] > 1 or frame.index.has_duplicates:
                raise ValueError("draws with a sample level must have one column and no duplicate rows.")
            frame = frame.iloc[:, 0].unstack(0)
        else:
            _refuse_summaries(frame.columns)
        rows = read_rows(frame.index, "draws", like=self.cutoff)
        kept = [branches.columns[key] for key in self._record.levels[-1]]
        if not set(kept) <= set(rows.keys) <= set(branches):
            raise ValueError(f"draws must be indexed by {kept} and the time, not {frame.index.names}.")
        periods, step_of = np.unique(rows.period, return_inverse=True)
        if rows.calendar[0] <= self.cutoff[0]:
            raise ValueError(
                f"draws must lie after the cutoff {self.cutoff[0]}, but start at {rows.calendar[0]}."
            )
        branch_of = match_keys(rows.keys, branches[list(rows.keys)])
        unknown = (branch_of < 0) & (total_mask(rows.keys) == ~rows.keys.columns.isin(kept)).all(axis=1)
        if unknown.any():
            raise ValueError(f"draws hold {series_label(rows.keys, int(unknown.argmax()))}, which y did not.")
        values = np.full((len(branches) + 1, len(periods), frame.shape[1]), np.nan)  # a row for other levels
        values[branch_of[rows.series], step_of] = frame.to_numpy(float, na_value=np.nan)
        return values[:-1], self._steps(
            ForecastingHorizon(rows.calendar[periods], is_relative=False, freq=self.cutoff)
        )

    def _requested_levels(self, names: list[Any]) -> list[Level]:
        return [parse_level(self.level, names)]

    @classmethod
    def get_test_params(cls, parameter_set: str = "default") -> list[dict[str, Any]]:
        """Parameters for sktime's conformance checks."""
        from sktime.forecasting.trend import TrendForecaster

        return [
            {"n_samples": 50},
            {"forecaster": TrendForecaster(), "copula": "independent", "n_samples": 20},
        ]


def _refuse_summaries(columns: pd.Index) -> None:
    """Several columns must be samples. A single one is a draw, whatever it is called."""
    labels = [label for label in columns if _SUMMARY.search(str(label)) and label != 0]
    if labels and len(columns) > 1:
        raise ValueError(
            f"draws has the column {labels[0]!r}, which names a mean, a quantile or an interval, and not a "
            "sample. Pass such forecasts to with_forecasts. If the columns are samples, number them."
        )
