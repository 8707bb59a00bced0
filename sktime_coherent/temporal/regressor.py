"""The combination of forecasts that were made elsewhere, as a scikit-learn estimator."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score

from sktime_coherent._core.combine.given import Past, draw_cycles
from sktime_coherent._core.combine.limits import Limits, find_limits
from sktime_coherent._core.combine.screen import faulty
from sktime_coherent._core.combine.settings import LimitSettings, PathSettings
from sktime_coherent._core.combine.weights import combine, weights_with_gaps
from sktime_coherent._core.draws.seeds import draw_seed
from sktime_coherent._core.draws.summaries import quantiles
from sktime_coherent._core.hierarchy.blocks import Layout, resolve_levels
from sktime_coherent._core.parallel import one_blas_thread
from sktime_coherent._core.parameters import check_count, check_probabilities
from sktime_coherent._core.typing import Array
from sktime_coherent._frames import expert_tables as tables
from sktime_coherent._frames import wide_forecasts as wide
from sktime_coherent._frames.long_forecasts import Stamps, by_cycle, is_long, widen
from sktime_coherent._sktime import storage
from sktime_coherent.temporal import stored

_MOST_BYTES = 4e9
_ONE_SERIES = pd.DataFrame(index=[0])


class _Days(NamedTuple):
    """The rows of a prediction."""

    base: Array
    periods: Array
    """Their combination, before any limit."""
    rows: pd.Index | None
    stamps: Stamps | None

    @property
    def labels(self) -> pd.Index:
        return pd.RangeIndex(len(self.base)) if self.rows is None else self.rows


class CoherentCombinationRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Combine several experts' forecasts of the blocks of a day into one coherent forecast.

    With the base forecasts z, the matrix S from periods to blocks and the covariance W of the errors, the
    periods are (S' W^-1 S)^-1 S' W^-1 z. With one expert this is THieF. "Day" stands for any cycle.

    Parameters
    ----------
    structure : {"by-expert", "full", "by-node", "diagonal"}, default="by-expert"
        Which errors W correlates: those of one expert, all, those of one block, or none.
    shrinkage : str or None, default="constant-correlation"
        The estimator of each block of W. Linear: "ledoit-wolf", "constant-correlation" or
        "schafer-strimmer". Nonlinear: "qis", "lis" or "gis"; the last two act as "qis" for a block with
        more columns than there are days. None for no shrinkage.
    weighting : {"adaptive", "equal"}, default="adaptive"
        "equal" counts all errors alike. "adaptive" keeps volatile days from dominating, favours the experts
        that did well lately, and adds the correlations outside the structure by ridge regression.
    aggregation : {"mean", "sum"}, default="mean"
        How a block follows from its periods.
    levels : list of int, optional
        The block lengths to use. By default, all that there are. 1 is always used.
    floor, cap : "auto", None or float, default="auto"
        The least and the most that a period can be, as in `TemporalCoherentCombiner`.
    n_samples : int, default=1000
    random_state : int, generator or None, default=0
        Seeds the draws. The point forecast does not depend on it.

    Attributes
    ----------
    weights_ : pandas.DataFrame
        Periods by base forecasts. The prediction is ``base @ weights_.T``, within the limits.
    expert_weights_ : pandas.DataFrame
        Blocks ``(k, position)`` by experts: each expert's share in each block. Rows sum to 1.
    n_features_in_ : int

    References
    ----------
    "Thick as THieFs: Temporal coherent forecast combination for day-ahead electricity prices".

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from sktime_coherent import CoherentCombinationRegressor
    >>> rng = np.random.default_rng(0)
    >>> actual = rng.normal(50, 10, (100, 2))
    >>> blocks = {(2, 1): actual.mean(axis=1), (1, 1): actual[:, 0], (1, 2): actual[:, 1]}
    >>> sd = {"good": 1, "poor": 3}
    >>> base = pd.DataFrame({(q, *b): rng.normal(v, sd[q]) for q in sd for b, v in blocks.items()})
    >>> model = CoherentCombinationRegressor().fit(base, actual)
    >>> model.expert_weights_.loc[(2, 1)].idxmax()
    'good'
    """

    def __init__(
        self,
        *,
        structure: str = "by-expert",
        shrinkage: str | None = "constant-correlation",
        weighting: str = "adaptive",
        aggregation: str = "mean",
        levels: Sequence[int] | None = None,
        floor: float | str | None = "auto",
        cap: float | str | None = "auto",
        n_samples: int = 1000,
        random_state: Any = 0,
    ) -> None:
        self.structure = structure
        self.shrinkage = shrinkage
        self.weighting = weighting
        self.aggregation = aggregation
        self.levels = levels
        self.floor = floor
        self.cap = cap
        self.n_samples = n_samples
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Estimate the weights from out-of-sample forecasts.

        Parameters
        ----------
        X : pandas.DataFrame or array, a row per day
            Base forecasts, with columns ``(expert, k, position)`` in any order: `k` is the block length,
            and `position` counts from 1. An expert may lack blocks. Without such labels, the columns are
            taken expert by expert, each with all `levels`, the longest first. Rows are oldest first,
            unless they are indexed by dates. NaN marks a forecast that is missing.

            Or a long table with the columns ``expert``, ``forecast`` and optionally ``k``, and either
            ``time``, at which each block begins, or ``date`` and ``position``.
        y : pandas.DataFrame or array, days by periods
            What happened. Labelled rows and columns are matched by label. With a long table it may be a
            Series by time.
        """
        method, limits = tables.read_method(self), tables.read_limits(self, _ONE_SERIES)
        check_count("n_samples", self.n_samples)
        if y is None:
            raise ValueError(
                "CoherentCombinationRegressor requires y to be passed, but the target y is None."
            )
        long, cycles = is_long(X), None
        if long:
            y, cycles = by_cycle(y) if isinstance(y, pd.Series) else (y, None)
            X = widen(X, cycles)[0]
        base, actual = wide.numbers(X, "X"), wide.numbers(y, "y")
        rows, days = wide.matching_rows(X, y, len(base), len(actual), partly=long), wide.time_order(X, y)
        layout, experts, columns = wide.read_layout(X, base.shape[1], actual.shape[1], self.levels)
        if len(layout.uncovered()):
            raise ValueError(
                f"No expert forecasts the block k=1, position={layout.uncovered()[0] + 1}. y has "
                f"{layout.period} periods a day, and each needs a forecast of its own."
            )
        n_features, in_order = base.shape[1], np.array_equal(columns, np.arange(base.shape[1]))
        base = (base if in_order else base.T[columns].T)[days]
        actual = np.where(rows[:, None] < 0, np.nan, actual[rows])[days]
        single = np.flatnonzero(layout.length == 1)
        order = wide.period_order(
            y, actual, base[:, single[np.unique(layout.position[single], return_index=True)[1]]]
        )
        actual = actual[:, order]
        with one_blas_thread():
            errors = (layout.summing(method.aggregation) @ actual.T).T
            errors -= base
            if np.isnan(errors[-1, 0]) and np.isnan(errors).all():
                raise ValueError("No day has both base forecasts and all of its actual values.")
            # Other faults show in the errors. Zeros would keep a feed that has been mended out for long.
            if not base.all():
                suspect = np.flatnonzero((base == 0).any(axis=1))
                found = faulty(base[suspect], errors, layout, method)[:, layout.expert]
                errors[suspect] = np.where(found, np.nan, errors[suspect])
            weights = weights_with_gaps(errors, layout, method)
        assert weights is not None
        limits = find_limits(actual[None], *limits, LimitSettings())
        self._record = stored.RegressorRecord(
            Past(errors, actual, layout, method, PathSettings()),
            experts,
            weights,
            Limits(*(side[0].copy() for side in limits)),
            draw_seed(self.random_state),
            wide.column_names(X),
            columns,
            getattr(y, "columns", None)
            if cycles is None
            else pd.RangeIndex(1, layout.period + 1, name="period"),
            order,
            np.asarray(y).ndim == 1,
            cycles,
        )
        self.n_features_in_ = n_features
        return self

    def predict(self, X: Any) -> Any:
        """Combine base forecasts.

        Parameters
        ----------
        X : pandas.DataFrame or array
            As in `fit`. On a day with NaN, such as when an expert is late, the others are weighted anew. So
            they are, with a warning, when an expert sends zeros or absurd values.

        Returns
        -------
        pandas.DataFrame or array, like `X`
            Days by periods. From a long table by time, a Series by time.
        """
        days = self._combine(X)
        periods = np.clip(days.periods, *self._record.limits)
        if days.stamps is not None:
            return pd.Series(periods.ravel()[days.stamps.cells], days.stamps.times, name="forecast")
        if self._record.flat:
            return periods[:, 0]
        periods = periods[:, self._record.order.argsort()]
        return periods if days.rows is None else pd.DataFrame(periods, days.rows, self._record.periods)

    def predict_levels(self, X: Any, alpha: float | Sequence[float] | None = None) -> pd.DataFrame:
        """Like `predict`, but with a column ``(k, position)`` for every block.

        With probabilities `alpha`, each day has a row for each of those quantiles, under a level ``"alpha"``.
        """
        days, past = self._combine(X), self._record.past
        blocks = Layout.of(
            past.layout.period, resolve_levels(past.layout.period, past.layout.length.tolist())
        )
        summing, columns = (
            blocks.summing(past.method.aggregation),
            tables.column_labels(blocks, [None]).droplevel(0),
        )
        if alpha is None:
            return pd.DataFrame(np.clip(days.periods, *self._record.limits) @ summing.T, days.rows, columns)
        alpha = check_probabilities(alpha)
        values = self._draws(days, lambda draws: quantiles(alpha).reduce(summing @ draws)).swapaxes(1, 2)
        index = pd.MultiIndex.from_product([days.labels, alpha], names=[days.labels.name, "alpha"])
        return pd.DataFrame(values.reshape(len(index), -1), index, columns)

    def predict_quantiles(self, X: Any, alpha: float | Sequence[float] = (0.05, 0.95)) -> pd.DataFrame:
        """Quantiles of each period, from the errors that the combination would have made before.

        Parameters
        ----------
        X : pandas.DataFrame or array
            As in `predict`. Each day is taken to be as volatile as the one after the days of `fit`.
        alpha : float or list of float, default=(0.05, 0.95)

        Returns
        -------
        pandas.DataFrame
            A column for each probability, and a row for each day and period, or for each time in `X`.
        """
        days, alpha = self._combine(X), check_probabilities(alpha)
        return self._by_period(
            days, self._draws(days, quantiles(alpha).reduce), pd.Index(alpha, name="alpha")
        )

    def predict_samples(self, X: Any) -> pd.DataFrame:
        """The paths behind the quantiles: like those, with a column for each sample.

        The days are independent of each other.
        """
        days = self._combine(X)
        if (n_bytes := 8 * days.periods.size * self.n_samples) > _MOST_BYTES:
            raise ValueError(
                f"{self.n_samples:,} paths of {len(days.periods):,} days need {n_bytes / 1e9:,.1f} GB. "
                "Use predict_quantiles, or pass fewer days at a time."
            )
        return self._by_period(
            days, self._draws(days, np.asarray), pd.RangeIndex(self.n_samples, name="sample")
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination of `predict`, with rows and columns matched by label."""
        forecast = self.predict(X)
        if isinstance(forecast, pd.DataFrame) and isinstance(y, pd.Series) and self._record.cycles:
            y = by_cycle(y)[0]
        labelled = forecast if isinstance(forecast, pd.DataFrame | pd.Series) else X
        if isinstance(y, pd.DataFrame) and isinstance(self._record.periods, pd.Index):
            y = y[self._record.periods] if set(y) == set(self._record.periods) else y
        rows = wide.matching_rows(labelled, y, len(forecast), len(y), partly=is_long(X))
        weights = None if sample_weight is None else np.asarray(sample_weight)[rows[rows >= 0]]
        return float(
            r2_score(np.asarray(y)[rows[rows >= 0]], np.asarray(forecast)[rows >= 0], sample_weight=weights)
        )

    @property
    def weights_(self) -> pd.DataFrame:
        """Periods by base forecasts."""
        self._check_is_fitted()
        return tables.weights_table(self._record.weights, self._record.past.layout, self._record.experts)

    @property
    def expert_weights_(self) -> pd.DataFrame:
        """Blocks by experts."""
        self._check_is_fitted()
        return tables.expert_weights_table(
            self._record.weights,
            self._record.past.layout,
            self._record.experts,
            self._record.past.method.aggregation,
        )

    def _check_is_fitted(self) -> None:
        if not hasattr(self, "n_features_in_"):
            raise NotFittedError("This CoherentCombinationRegressor is not fitted yet. Call fit first.")

    def _combine(self, X: Any) -> _Days:
        self._check_is_fitted()
        record, (errors, _, layout, method, _), stamps = self._record, self._record.past, None
        if is_long(X):
            X, stamps = widen(X, record.cycles)
            if isinstance(record.labels, pd.MultiIndex):
                X = X.reindex(columns=record.labels)
        base, columns = wide.numbers(X, "X"), wide.find_columns(X, record.labels, record.columns)
        if columns is None and base.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {base.shape[1]} features, but CoherentCombinationRegressor is expecting "
                f"{self.n_features_in_} features as input."
            )
        base, index = (
            base.take(record.columns if columns is None else columns, axis=1),
            getattr(X, "index", None),
        )
        with one_blas_thread():
            found = faulty(base, errors, layout, method)
            base[found[:, layout.expert]] = np.nan
            gaps = np.isnan(base)
            periods = np.where(gaps, 0, base) @ record.weights.T
            if gaps.any():
                rows = np.flatnonzero(gaps[:, record.weights.any(axis=0)].any(axis=1))
                periods[rows] = combine(base[rows], errors, layout, method)
        days = _Days(base, periods, index if isinstance(index, pd.Index) else None, stamps)
        if np.isnan(periods).any():
            row = wide.label(days.labels, np.isnan(periods).any(axis=1).argmax())
            raise ValueError(f"In row {row} of X, some period has no forecast with k=1 from any expert.")
        if found.any():
            row, expert = np.argwhere(found)[0]
            warnings.warn(
                f"The expert {record.experts[expert]!r} is far from the others in row "
                f"{wide.label(days.labels, row)} of X, as if its feed were broken. It is left out of "
                f"{found[:, expert].sum()} row(s).",
                stacklevel=3,
            )
        return days

    def _draws(self, days: _Days, reduce: Callable[[Array], Array]) -> Array:
        """What `reduce` keeps of each day's (period, samples) draws."""
        record, dates = self._record, wide.row_dates(pd.DataFrame(index=days.labels))
        numbers = np.arange(len(days.base)) if dates is None else dates.as_unit("s").asi8 % 2**32
        seeds = np.column_stack([np.full(len(numbers), record.seed), numbers])
        with one_blas_thread():
            draws = draw_cycles(record.past, days.base, days.periods, record.limits, self.n_samples, seeds)
            return np.array([reduce(day) for day in draws])

    def _by_period(self, days: _Days, values: Array, columns: pd.Index) -> pd.DataFrame:
        """(days, period, columns) values with a row for each period."""
        if days.stamps is not None:
            return pd.DataFrame(
                values.reshape(-1, len(columns))[days.stamps.cells], days.stamps.times, columns
            )
        periods = pd.RangeIndex(values.shape[1]) if self._record.periods is None else self._record.periods
        levels = [days.labels.to_flat_index(), periods.to_flat_index()]
        index = pd.MultiIndex.from_product(levels, names=[days.labels.name, periods.name or "period"])
        return pd.DataFrame(values[:, self._record.order.argsort()].reshape(len(index), -1), index, columns)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return storage.pack(self._declared(self.__dict__, vars(self).get("_record")), stored.REGRESSOR)

    def __setstate__(self, packed: dict[str, Any]) -> None:
        def from_format_1(old: dict[str, Any]) -> dict[str, Any]:
            return self._declared(old, stored.REGRESSOR.from_format_1(old) if "_weights" in old else None)

        state = storage.unpack(packed, stored.REGRESSOR, from_format_1)
        self.__init__(**state["parameters"])  # type: ignore[misc]
        self.__dict__.update(
            state["attributes"], **({} if state["record"] is None else {"_record": state["record"]})
        )

    def _declared(self, attributes: dict[str, Any], record: Any) -> dict[str, Any]:
        parameters = {name: attributes[name] for name in self._get_param_names() if name in attributes}
        return {
            "parameters": parameters,
            "attributes": storage.own_attributes(attributes, parameters),
            "record": record,
        }
