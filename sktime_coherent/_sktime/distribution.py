"""The distribution that `predict_proba` returns: joint draws behind skpro's interface."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from skpro.distributions.base import BaseDistribution

from sktime_coherent._core.draws.summaries import order_statistics
from sktime_coherent._core.typing import Array

_BLOCK_VALUES = 2**20


class SampleDistribution(BaseDistribution):
    """Empirical distribution of equally likely joint draws.

    Every method works on whole arrays, a block of cells at a time, so that its temporary memory
    does not grow with the number of rows.

    Parameters
    ----------
    draws : array of shape (rows, columns, n_samples)
        ``draws[:, :, k]`` is one joint scenario. It is neither copied nor changed.
        Shape (n_samples,) gives a scalar distribution.
    index, columns : pandas.Index, optional
        Row and column labels; by default, positions.

    Examples
    --------
    >>> import numpy as np
    >>> from sktime_coherent._sktime.distribution import SampleDistribution
    >>> SampleDistribution(np.array([[[3, 0, 1, 8]]])).quantile([0.5, 0.9]).to_numpy()
    array([[1., 8.]])
    """

    _tags = {  # noqa: RUF012
        "capabilities:approx": [],
        "capabilities:exact": ["mean", "var", "energy", "cdf", "ppf", "pmf", "log_pmf"],
        "distr:measuretype": "discrete",
        "distr:paramtype": "nonparametric",
        "broadcast_init": "off",
    }

    def __init__(self, draws: Array, index: Any = None, columns: Any = None) -> None:
        self.draws = draws
        self._draws = np.asarray(draws)
        shape = self._draws.shape
        if len(shape) not in (1, 3) or shape[-1] == 0:
            raise ValueError(f"draws must have shape (rows, columns, n_samples >= 1), not {shape}.")
        if len(shape) == 3:
            index = pd.RangeIndex(shape[0]) if index is None else index
            columns = pd.RangeIndex(shape[1]) if columns is None else columns
            if (len(index), len(columns)) != shape[:2]:
                raise ValueError(
                    f"draws of shape {shape} do not fit {len(index)} row and {len(columns)} column labels."
                )
        super().__init__(index=index, columns=columns)

    def quantile(self, alpha: Any) -> pd.DataFrame:
        """Return quantiles by numpy's ``"inverted_cdf"`` rule, sorting the draws only once.

        Parameters
        ----------
        alpha : float or list of float

        Returns
        -------
        pandas.DataFrame
            One column for each pair (variable, alpha).
        """
        alpha = np.atleast_1d(np.asarray(alpha, dtype=float))
        if self.ndim == 0:
            return super().quantile(alpha.tolist())
        ranks = self._ranks(alpha)
        values = self._per_cell(lambda draws, _: np.sort(draws)[:, ranks], tail=alpha.shape)
        columns = pd.MultiIndex.from_product([self.columns, alpha])
        return pd.DataFrame(values.reshape(len(self), len(columns)), index=self.index, columns=columns)

    def _ranks(self, alpha: Array) -> Array:
        """Positions of the quantiles among the sorted draws."""
        if not np.all((alpha >= 0) & (alpha <= 1)):
            raise ValueError("Probabilities must lie between 0 and 1.")
        return order_statistics(alpha, self._draws.shape[-1])

    def _per_cell(
        self, statistic: Callable[[Array, Array], Array], x: Any = 0, tail: tuple[int, ...] = ()
    ) -> Array:
        """Apply `statistic(draws (cells, n_samples), x (cells, 1))` to all cells, block by block."""
        cells = self._draws.reshape(-1, self._draws.shape[-1])
        x = np.broadcast_to(x, self.shape).reshape(-1, 1)
        result = np.empty((len(cells), *tail))
        size = max(1, _BLOCK_VALUES // cells.shape[1])
        for start in range(0, len(cells), size):
            block = slice(start, start + size)
            result[block] = statistic(cells[block], x[block])
        return result.reshape((*self.shape, *tail))

    def _mean(self) -> Array:
        return self._per_cell(lambda draws, _: draws.mean(axis=1, dtype=float))

    def _var(self) -> Array:
        return self._per_cell(lambda draws, _: draws.var(axis=1, dtype=float))

    def _cdf(self, x: Array) -> Array:
        return self._per_cell(lambda draws, x: (draws <= x).mean(axis=1), x)

    def _pmf(self, x: Array) -> Array:
        return self._per_cell(lambda draws, x: (draws == x).mean(axis=1), x)

    def _log_pmf(self, x: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self._pmf(x))

    def _ppf(self, p: Array) -> Array:
        return self._per_cell(
            lambda draws, ranks: np.take_along_axis(np.sort(draws), ranks, axis=1)[:, 0], self._ranks(p)
        )

    def _energy_x(self, x: Array) -> Array:
        energy = self._per_cell(lambda draws, x: np.abs(draws - x).mean(axis=1), x.astype(float))
        return energy.sum(axis=1) if self.ndim else energy

    def _energy_self(self) -> Array:
        # The mean distance over all pairs of draws is linear in the order statistics.
        n = self._draws.shape[-1]
        weights = 2 * (2 * np.arange(n) - n + 1) / n**2
        energy = self._per_cell(lambda draws, _: np.sort(draws) @ weights).clip(min=0)
        return energy.sum(axis=1) if self.ndim else energy

    def _sample(self, n_samples: int | None = None) -> Any:
        # skpro's distributions are seeded through numpy's global state.
        picks = np.random.randint(self._draws.shape[-1], size=n_samples)  # noqa: NPY002
        values = self._draws[..., picks].astype(float)
        if self.ndim == 0:
            return float(values) if n_samples is None else pd.DataFrame(values)
        if n_samples is None:
            return pd.DataFrame(values, index=self.index, columns=self.columns)
        rows = self.index if self.index.nlevels > 1 else pd.MultiIndex.from_arrays([self.index])
        index = pd.MultiIndex(
            levels=[pd.RangeIndex(n_samples), *rows.levels],
            codes=[np.repeat(np.arange(n_samples), len(rows)), *(np.tile(c, n_samples) for c in rows.codes)],
            names=[None, *rows.names],
        )
        values = np.moveaxis(values, -1, 0).reshape(len(index), len(self.columns))
        return pd.DataFrame(values, index=index, columns=self.columns)

    def _loc(self, rowidx: Any = None, colidx: Any = None) -> "SampleDistribution":
        # On a MultiIndex skpro hands `loc[rows, columns]` over as one row key, which breaks sktime's CRPS.
        if isinstance(rowidx, tuple) and len(rowidx) == 2 and colidx is None:
            second = rowidx[1]
            if isinstance(second, list | slice) or (isinstance(second, str) and second in self.columns):
                rowidx, colidx = rowidx
        return super()._loc(rowidx, colidx)

    def _get_indexer_like_pandas(self, index: pd.Index, keys: Any) -> Array:
        if isinstance(keys, slice):
            return np.arange(len(index))[index.slice_indexer(keys.start, keys.stop, keys.step)]
        if isinstance(keys, pd.Index) and index.equals(keys):
            return np.arange(len(index))
        positions = super()._get_indexer_like_pandas(index, keys)
        if (positions < 0).any():  # skpro would take the last row in its place
            raise KeyError(f"{keys[int(positions.argmin())]!r} is not in the distribution.")
        return positions

    def _at(self, rowidx: Any = None, colidx: Any = None) -> "SampleDistribution":
        return self._iat(self.index.get_loc(rowidx), self.columns.get_loc(colidx))

    def _iat(self, rowidx: Any = None, colidx: Any = None) -> "SampleDistribution":
        if rowidx is None or colidx is None:
            raise ValueError("iat needs both a row and a column position.")
        return type(self)(self._draws[rowidx, colidx])

    def _iloc(self, rowidx: Any = None, colidx: Any = None) -> "SampleDistribution":
        if np.isscalar(rowidx) and np.isscalar(colidx):
            return self._iat(rowidx, colidx)
        rows, columns = _selection(rowidx, self.shape[0]), _selection(colidx, self.shape[1])
        return type(self)(self._draws[rows][:, columns], self.index[rows], self.columns[columns])

    @classmethod
    def get_test_params(cls, parameter_set: str = "default") -> list[dict[str, Any]]:
        """Return parameters for skpro's conformance tests."""
        draws = np.random.default_rng(0).normal(size=(3, 2, 20))
        return [
            {"draws": draws},
            {"draws": draws, "index": pd.Index([1, 2, 5]), "columns": pd.Index(["a", "b"])},
            {"draws": draws[0, 0]},
        ]


def _selection(positions: Any, length: int) -> slice | Array:
    """An indexer that keeps the axis, and copies nothing when it selects everything."""
    if positions is None:
        return slice(None)
    everything = np.arange(length)
    chosen = np.atleast_1d(everything[positions])
    return slice(None) if np.array_equal(chosen, everything) else chosen
