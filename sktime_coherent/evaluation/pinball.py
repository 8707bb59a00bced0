"""The weighted scaled pinball loss of the M5 competition, for any hierarchy."""

from typing import Any

import numpy as np
import pandas as pd
from sktime.performance_metrics.base import BaseMetric

from sktime_coherent._core.hierarchy.formula import Level, level_name, parse_formula, sort_levels
from sktime_coherent._core.series.availability import on_sale
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.keys import is_at, levels_in, membership, series_label
from sktime_coherent._frames.observed import Frame, Observed, still_to_come
from sktime_coherent._frames.panel import Panel, Rows, read_rows
from sktime_coherent._frames.prices import by_keys, held_prices
from sktime_coherent._frames.window_sums import holds_totals, sum_like

M5_ALPHA = (0.005, 0.025, 0.165, 0.25, 0.5, 0.75, 0.835, 0.975, 0.995)


class WeightedScaledPinballLoss(BaseMetric):
    """Weighted scaled pinball loss (WSPL) of quantile forecasts. Lower is better.

    A series' pinball loss is averaged over dates and quantiles, and divided by its mean absolute
    first difference in training, from its first sale on. A level's score is the weighted mean of
    its series, and the result is the plain mean of the levels.

    Rows are matched by label. Rows absent from `y_true` or `y_train` are zeros, and absent
    ``"__total"`` rows are sums of the bottom series. NaN is unknown, as is any sum that includes it,
    and any period that the feed missed or that is still to come. What is unknown is skipped.
    A series with no scale (never sold, or constant) is left out of its level.

    Parameters
    ----------
    alpha : float or list of float, optional
        The quantiles to score. By default M5's nine.
    hierarchy : str, optional
        The formula of the levels to score, all of which must be forecast. By default, the levels
        that `y_pred` holds.
    weights : {"sales", "equal"} or pandas.Series, default "sales"
        "sales" weighs a series by what it sold in the last `weight_window` training periods.
        "equal" weighs the series of a level alike. A Series, indexed by named keys, gives the
        weight of each bottom series; an aggregate gets the sum.
    prices : pandas.Series, optional
        Turns "sales" from units into money. Indexed by any of the keys, by name, and optionally by
        time last; a price then holds until the next one.
    weight_window : int, default 28

    Examples
    --------
    >>> import pandas as pd
    >>> from sktime_coherent.evaluation import WeightedScaledPinballLoss
    >>> y = pd.Series([0, 2, 4, 2, 5])
    >>> y_pred = pd.DataFrame({("sales", 0.5): [3.0]}, index=[4])
    >>> WeightedScaledPinballLoss(alpha=0.5)(y[4:], y_pred, y_train=y[:4])
    0.5
    """

    _tags = {  # noqa: RUF012
        "object_type": "metric",
        "scitype:y_pred": "pred_quantiles",
        "requires-y-train": True,
        "lower_is_better": True,
        "reserved_params": ["alpha"],
    }
    name = "WeightedScaledPinballLoss"

    def __init__(
        self,
        alpha: Any = None,
        hierarchy: str | None = None,
        weights: str | pd.Series = "sales",
        prices: pd.Series | None = None,
        weight_window: int = 28,
    ) -> None:
        # `evaluate` hands this attribute to `predict_quantiles`, so it has to be the list itself.
        if not isinstance(alpha, list):
            alpha = np.atleast_1d(M5_ALPHA if alpha is None else alpha).tolist()
        self.alpha = alpha
        self.hierarchy = hierarchy
        self.weights = weights
        self.prices = prices
        self.weight_window = weight_window
        super().__init__()

    def evaluate(self, y_true: Frame, y_pred: pd.DataFrame, y_train: Frame | None = None, **_: Any) -> float:
        """Return the mean of `by_level` over the levels that have a score."""
        return float(self.by_level(y_true, y_pred, y_train).mean())

    def by_level(self, y_true: Frame, y_pred: pd.DataFrame, y_train: Frame | None = None) -> pd.Series:
        """Score each level of the hierarchy.

        Parameters
        ----------
        y_true : pandas.DataFrame or pandas.Series
            What happened: one column, indexed by keys and then time.
        y_pred : pandas.DataFrame
            As returned by `predict_quantiles`, or by `predict_totals`: then the observed values are summed
            alike, by `prices` if the totals are weighted. Each of its rows is scored.
        y_train : pandas.DataFrame or pandas.Series
            The history before the forecast, for the scales and the weights.

        Returns
        -------
        pandas.Series
            Indexed by level, such as "total" or "state/store". NaN for a level with no series to score.
        """
        if y_train is None:
            raise ValueError("The scales and weights come from the history: pass y_train.")
        train = Observed(y_train, "y_train")
        true = Observed(y_true, "y_true", train)
        recent = train.bottom
        if holds_totals(y_pred):
            y_pred, past, outcome, _ = sum_like(y_pred, [recent, true.bottom], self.prices, "prices")
            if past.isna().all():
                raise ValueError("y_train is too short to scale these totals: it needs two whole windows.")
            train = Observed(past, "y_train")
            true = Observed(outcome, "y_true", train)
        rows = read_rows(y_pred.index, "y_pred", train.rows.calendar)
        names = list(rows.keys)
        for other in (train.rows, true.rows):
            if set(other.keys) != set(names):
                raise ValueError(f"y_pred has the keys {names}, but {other.name} has {list(other.keys)}.")
        quantiles = self._quantiles(y_pred, rows)
        bottom_weights = self._bottom_weights(recent)

        levels = self._levels(rows.keys)
        is_forecast = rows.panel(np.ones(len(quantiles), bool), fill=False)
        true.require_forecasts(is_forecast, levels, totals=self.hierarchy is None)
        scores = {}
        for level in levels:
            level_rows, mask = rows.select(is_at(rows.keys, level))
            nodes = level_rows.keys
            actual = true.at(nodes, level).on(level_rows.calendar, 0.0).values
            actual[:, still_to_come(level_rows.calendar, train.given, (true.rows, true.values))] = np.nan
            loss = _mean_pinball(actual, quantiles[mask], level_rows, np.array(self.alpha))
            scale = _scale(train.at(nodes, level).values)
            weights = membership(recent.keys, nodes) @ bottom_weights
            if isinstance(self.weights, str) and self.weights == "equal":
                weights = np.ones(len(nodes))
            scores[level_name(level, names)] = _weighted_mean(loss, scale, weights)
        result = pd.Series(scores, name=self.name).rename_axis("level")
        if result.isna().all():
            raise ValueError("No series can be scored: each is constant in y_train or unknown in y_true.")
        return result

    def _levels(self, keys: pd.DataFrame) -> list[Level]:
        names, found = list(keys), levels_in(keys)
        wanted = found if self.hierarchy is None else parse_formula(self.hierarchy, names)
        levels = sort_levels([*wanted, tuple(range(len(names)))])
        for level in levels:
            if level not in found:
                raise ValueError(
                    f"y_pred has no rows for the level {level_name(level, names)!r}, and quantiles cannot "
                    "be summed. Forecast every level, for example with return_totals=True."
                )
        return levels

    def _quantiles(self, y_pred: pd.DataFrame, rows: Rows) -> Array:
        """(rows, alpha) forecasts."""
        if not self.alpha or not all(0 < alpha < 1 for alpha in self.alpha):
            raise ValueError(f"alpha must lie strictly between 0 and 1, not {self.alpha}.")
        if y_pred.ndim != 2 or y_pred.columns.nlevels != 2 or len(y_pred.columns.unique(0)) != 1:
            raise ValueError("y_pred must hold quantiles of one variable, as predict_quantiles returns them.")
        given = y_pred.columns.get_level_values(1).to_numpy(float)
        columns = []
        for alpha in self.alpha:
            matches = np.flatnonzero(np.abs(given - alpha) < 1e-9)
            if len(matches) == 0:
                raise ValueError(f"y_pred lacks the quantile {alpha}. It has {given.tolist()}.")
            columns.append(rows.numbers(y_pred.iloc[:, matches[0]]))
        return np.stack(columns, axis=1)

    def _bottom_weights(self, history: Panel) -> Array:
        is_named = isinstance(self.weights, str)
        if not (self.weights in ("sales", "equal") if is_named else isinstance(self.weights, pd.Series)):
            raise ValueError(f"weights must be 'sales', 'equal' or a pandas Series, not {self.weights!r}.")
        if self.prices is not None and not (is_named and self.weights == "sales"):
            raise ValueError("prices apply only to weights='sales'.")
        if not isinstance(self.weight_window, int | np.integer) or self.weight_window < 1:
            raise ValueError(f"weight_window must be a positive integer, not {self.weight_window!r}.")

        if is_named:
            sales = np.nan_to_num(history.values[:, -self.weight_window :].astype(float)).clip(min=0)
            if self.prices is not None:
                prices = held_prices(self.prices, history.keys, history.calendar[-sales.shape[1] :])
                sales = np.where(sales > 0, sales * prices, 0.0)
            weights = sales.sum(axis=1)
        else:
            weights = by_keys(self.weights, history.keys, "weights")
        invalid = ~(np.isfinite(weights) & (weights >= 0))
        if invalid.any():
            where = series_label(history.keys, int(invalid.argmax()))
            raise ValueError(
                f"The {'price' if is_named else 'weight'} of {where} is missing, negative or infinite."
            )
        return weights

    @classmethod
    def get_test_params(cls, parameter_set: str = "default") -> list[dict[str, Any]]:
        """Return parameters for sktime's conformance tests."""
        return [{}, {"alpha": [0.1, 0.9], "weights": "equal"}]


def _mean_pinball(actual: Array, quantiles: Array, rows: Rows, alpha: Array) -> Array:
    """Each series' loss, averaged over its known dates and the quantiles; NaN if it has no such date."""
    observed = actual[rows.series, rows.period]
    error = observed[:, None] - quantiles
    loss = (error @ alpha - np.minimum(error, 0).sum(axis=1)) / len(alpha)
    known = ~np.isnan(observed)
    if (broken := known & np.isnan(loss)).any():
        raise ValueError(f"y_pred is NaN at {rows.label(int(broken.argmax()))}.")
    series, n = rows.series[known], len(rows.keys)
    with np.errstate(invalid="ignore"):
        return np.bincount(series, loss[known], n) / np.bincount(series, minlength=n)


def _scale(history: Array) -> Array:
    """Mean absolute first difference from the first sale on; zero if there is none."""
    started = on_sale(np.abs(history))[:, :-1]
    change = np.diff(history, axis=1)
    counted = started & ~np.isnan(change)
    return np.abs(change, out=change).sum(axis=1, where=counted) / np.maximum(counted.sum(axis=1), 1)


def _weighted_mean(loss: Array, scale: Array, weights: Array) -> float:
    """The score of one level. If none of its series has any weight, they count alike."""
    scored = (scale > 0) & ~np.isnan(loss)
    if not scored.any():
        return np.nan
    weights = weights[scored]
    return float(np.average(loss[scored] / scale[scored], weights=weights if weights.any() else None))
