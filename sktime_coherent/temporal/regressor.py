"""The combination of forecasts that were made elsewhere, as a scikit-learn estimator."""

from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import NotFittedError

from sktime_coherent._core.combine.weights import combine, weights_with_gaps
from sktime_coherent._core.hierarchy.blocks import Layout, resolve_levels
from sktime_coherent._core.typing import Array
from sktime_coherent._frames import expert_tables as tables
from sktime_coherent._sktime import storage
from sktime_coherent.temporal import stored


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

    Attributes
    ----------
    weights_ : pandas.DataFrame
        Periods by base forecasts. The prediction is ``base @ weights_.T``.
    expert_weights_ : pandas.DataFrame
        Blocks ``(k, position)`` by experts: each expert's share in each block. Rows sum to 1.
    n_features_in_ : int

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
    ) -> None:
        self.structure = structure
        self.shrinkage = shrinkage
        self.weighting = weighting
        self.aggregation = aggregation
        self.levels = levels

    def fit(self, X: Any, y: Any) -> Self:
        """Estimate the weights from out-of-sample forecasts.

        Parameters
        ----------
        X : pandas.DataFrame or array, a row per day
            Base forecasts, with columns ``(expert, k, position)`` in any order: `k` is the block length,
            and `position` counts from 1. An expert may lack blocks. Without such labels, the columns are
            taken expert by expert, each with all `levels`, the longest first. Rows are oldest first,
            unless they are indexed by dates. Days with NaN are left out.
        y : pandas.DataFrame or array, days by periods
            What happened. If both are indexed by dates, rows are matched by date.
        """
        method = tables.read_method(self)
        if y is None:
            raise ValueError(
                "CoherentCombinationRegressor requires y to be passed, but the target y is None."
            )
        base, actual = _in_time_order(X, y, _numbers(X, "X"), _numbers(y, "y"))
        labels = _labels(X)
        if labels is None:
            layout, experts = _plain_layout(base.shape[1], actual.shape[1], self.levels)
            columns = np.arange(base.shape[1])
        else:
            layout, experts, columns = _labelled_layout(labels, actual.shape[1], self.levels)
        errors = (layout.summing(method.aggregation) @ actual.T).T
        errors -= base if np.array_equal(columns, np.arange(base.shape[1])) else base.T[columns].T
        weights = weights_with_gaps(errors, layout, method)
        if weights is None:
            raise ValueError(
                f"No expert forecasts the block k=1, position={layout.uncovered()[0] + 1}. y has "
                f"{layout.period} periods a day, and each needs a forecast of its own."
            )
        if np.isnan(errors[-1, 0]) and np.isnan(errors).all():
            raise ValueError("No day has both base forecasts and all of its actual values.")
        periods = getattr(y, "columns", None)
        self._record = stored.RegressorRecord(
            method, layout, experts, errors, weights, labels, columns, periods, np.ndim(y) == 1
        )
        self.n_features_in_ = base.shape[1]
        return self

    def predict(self, X: Any) -> Any:
        """Combine base forecasts.

        Parameters
        ----------
        X : pandas.DataFrame or array
            As in `fit`. On a day with NaN, such as when an expert is late, the others are weighted anew.

        Returns
        -------
        pandas.DataFrame or array, like `X`
            Days by periods.
        """
        periods = self._combine(X)
        if self._record.flat:
            return periods[:, 0]
        return (
            pd.DataFrame(periods, X.index, self._record.periods) if isinstance(X, pd.DataFrame) else periods
        )

    def predict_levels(self, X: Any) -> pd.DataFrame:
        """Like `predict`, but with a column ``(k, position)`` for every block."""
        periods, period = self._combine(X), self._record.layout.period
        blocks = Layout.of(period, resolve_levels(period, self._record.layout.length.tolist()))
        values = periods @ blocks.summing(self._record.method.aggregation).T
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(values, index, tables.column_labels(blocks, [None]).droplevel(0))

    @property
    def weights_(self) -> pd.DataFrame:
        """Periods by base forecasts."""
        self._check_is_fitted()
        return tables.weights_table(self._record.weights, self._record.layout, self._record.experts)

    @property
    def expert_weights_(self) -> pd.DataFrame:
        """Blocks by experts."""
        self._check_is_fitted()
        return tables.expert_weights_table(
            self._record.weights, self._record.layout, self._record.experts, self._record.method.aggregation
        )

    def _check_is_fitted(self) -> None:
        if not hasattr(self, "n_features_in_"):
            raise NotFittedError("This CoherentCombinationRegressor is not fitted yet. Call fit first.")

    def _combine(self, X: Any) -> Array:
        self._check_is_fitted()
        base, labels, columns = _numbers(X, "X"), _labels(X), self._record.columns
        if labels is not None and self._record.labels is not None and not labels.is_(self._record.labels):
            _refuse_duplicates(labels, "column")
            columns = labels.get_indexer(self._record.labels[columns])
            if (columns < 0).any():
                missing = _label(self._record.labels, self._record.columns[columns.argmin()])
                raise ValueError(
                    f"X is missing the column {missing}, which "
                    "it had in fit. To combine the other forecasts, pass it as NaN."
                )
        elif base.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {base.shape[1]} features, but CoherentCombinationRegressor is expecting "
                f"{self.n_features_in_} features as input."
            )
        base = base.take(columns, axis=1)
        gaps = np.isnan(base)
        periods = np.where(gaps, 0, base) @ self._record.weights.T
        if gaps.any():
            rows = np.flatnonzero(gaps[:, self._record.weights.any(axis=0)].any(axis=1))
            periods[rows] = combine(base[rows], self._record.errors, self._record.layout, self._record.method)
            if np.isnan(periods).any():
                row = _label(pd.DataFrame(X).index, np.isnan(periods).any(axis=1).argmax())
                raise ValueError(f"In row {row} of X, some period has no forecast with k=1 from any expert.")
        return periods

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


def _numbers(table: Any, name: str) -> Array:
    """(days, columns) floats, refusing text and infinities."""
    values = table.to_numpy() if isinstance(table, pd.DataFrame) else np.asarray(table)
    if values.ndim not in ((1, 2) if name == "y" else (2,)) or not values.size:
        raise ValueError(f"{name} must be a table with a row for each day, but has the shape {values.shape}.")
    values = values.reshape(len(values), -1)
    if values.dtype.kind not in "biuf":
        cells = np.where(pd.isna(values), np.nan, values.astype(object))
        values = pd.to_numeric(cells.ravel(), errors="coerce").reshape(cells.shape)
        _refuse(table, name, np.isnan(values) & ~pd.isna(cells), "text")
    values = np.asarray(values, float)
    _refuse(table, name, np.isinf(values), "an infinite value")
    return values


def _refuse(table: Any, name: str, bad: Array, what: str) -> None:
    if bad.any():
        (row, column), frame = np.argwhere(bad)[0], pd.DataFrame(table)
        place = f"row {_label(frame.index, row)}, column {_label(frame.columns, column)}"
        raise ValueError(f"{name} holds {what} in {place}.")


def _refuse_duplicates(index: pd.Index, what: str, name: str = "X") -> None:
    if not index.is_unique:
        raise ValueError(f"{name} has a duplicate {what}: {_label(index, index.duplicated().argmax())}.")


def _label(index: pd.Index, position: Any) -> str:
    return str(index[position : position + 1].tolist()[0])


def _in_time_order(X: Any, y: Any, base: Array, actual: Array) -> tuple[Array, Array]:
    """The rows oldest first, and matched by date where they have dates."""
    if len(base) != len(actual):
        raise ValueError(f"X has {len(base)} rows and y has {len(actual)}. They need one for each day.")
    left, right = (
        index
        if isinstance(index := getattr(table, "index", None), pd.DatetimeIndex | pd.PeriodIndex)
        else None
        for table in (X, y)
    )
    if (
        left is not None
        and right is not None
        and left.dtype.kind == right.dtype.kind
        and not left.equals(right)
    ):
        _refuse_duplicates(right, "date", "y")
        rows = right.get_indexer(left)
        if (rows < 0).any():
            raise ValueError(f"y has no row for {_label(left, rows.argmin())}, which X has.")
        actual = actual[rows]
    dates = right if left is None else left
    if dates is None or (np.diff(dates.asi8) > 0).all():
        return base, actual
    _refuse_duplicates(dates, "date", "y" if left is None else "X")
    return base[dates.argsort()], actual[dates.argsort()]


def _labels(X: Any) -> pd.MultiIndex | None:
    """The columns ``(expert, k, position)``, if `X` has such."""
    columns = getattr(X, "columns", None)
    if not isinstance(columns, pd.Index):
        return None
    if columns.dtype == object and columns.nlevels == 1 and all(isinstance(c, tuple) for c in columns):
        columns = pd.MultiIndex.from_tuples(columns)
    if columns.nlevels == 1:
        return None
    if columns.nlevels != 3:
        raise ValueError(f"The columns of X must be (expert, k, position), not like {_label(columns, 0)}.")
    names = list(columns.names)
    reordered = names != tables.COLUMN_LEVELS and set(names) == set(tables.COLUMN_LEVELS)
    return columns.reorder_levels(tables.COLUMN_LEVELS) if reordered else columns


def _plain_layout(n_columns: int, period: int, levels: Any) -> tuple[Layout, list[Hashable]]:
    levels = resolve_levels(period, levels)
    n_experts, rest = divmod(n_columns, sum(period // k for k in levels))
    if rest:
        raise ValueError(
            f"X has {n_columns} columns, which is not all blocks of the lengths {levels} for each expert. "
            "Label the columns (expert, k, position), or set levels."
        )
    return Layout.of(period, levels, n_experts), list(range(n_experts))


def _labelled_layout(labels: pd.MultiIndex, period: int, levels: Any) -> tuple[Layout, list[Hashable], Array]:
    """The layout in a fixed order, the experts' names, and where each of its columns is among `labels`."""
    names, lengths, positions = labels.levels
    codes = np.array(labels.codes)
    length, position = (
        np.asarray(level if level.dtype.kind in "iu" else pd.to_numeric(level, errors="coerce"), float)[code]
        for level, code in ((lengths, codes[1]), (positions, codes[2]))
    )
    divisors = resolve_levels(period, None)
    valid = (length[:, None] == divisors).any(axis=1) & (codes >= 0).all(axis=0)
    valid &= (position % 1 == 0) & (position >= 1) & (position * length <= period)
    if not valid.all():
        raise ValueError(
            f"X has the column {_label(labels, valid.argmin())}, an unknown level or position. With {period} "
            f"periods a day in y, k is one of {divisors}, and position runs from 1 to {period} / k."
        )
    order = np.lexsort([position, -length, codes[0]])
    if not np.diff([codes[0][order], length[order], position[order]]).any(axis=0).all():
        _refuse_duplicates(labels, "column")
    if levels is not None:
        order = order[np.isin(length[order], resolve_levels(period, levels))]
    used, expert = np.unique(codes[0][order], return_inverse=True)
    layout = Layout(period, expert, length[order].astype(int), position[order].astype(int) - 1)
    return layout, np.asarray(names, object)[used].tolist(), order
