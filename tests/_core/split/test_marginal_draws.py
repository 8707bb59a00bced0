import numpy as np
import pytest
from scipy import stats

from sktime_coherent._core.split.joint import JointLaw
from sktime_coherent._core.split.marginal_draws import KNOTS, SPREADS


def free_draws(mean, sd, unit, loadings=0.0, lasting=0.0, n_series=200, n_samples=1000):
    cells, keys = np.ones((n_series, 2)), np.random.default_rng(0).integers(2**32, size=(n_series, 4))
    keys[:, 1:] = keys[0, 1:]
    law = JointLaw(
        mean * cells, sd * cells, np.full(n_series, unit), np.full(cells.shape, -1, np.int32),
        np.tile(KNOTS, (len(SPREADS), 1)), 4.0, loadings * np.ones((n_series, 4)), lasting * cells,
        np.zeros(2), keys.astype(np.uint32), np.zeros(n_series, int), cells > 0,
    )  # fmt: skip
    return np.concatenate([piece.copy() for _, piece in law.free_draws(np.array([1, 2]), n_samples, 0)])


@pytest.mark.parametrize(("mean", "variance"), [(0.02, 0.03), (0.5, 0.6), (3.0, 12.0)])
def test_small_counts_are_negative_binomial(mean, variance):
    draws, values = free_draws(mean, variance**0.5, 1.0, lasting=0.3).ravel(), np.arange(25)
    expected = stats.nbinom(mean**2 / (variance - mean), mean / variance).cdf(values)
    np.testing.assert_allclose((draws[:, None] <= values).mean(axis=0), expected, atol=0.003)


def test_scores_are_normal_with_the_correlation_of_their_loadings():
    draws = (free_draws(100.0, 10.0, 0.0, np.array([0, 0.6, 0.3, 0]), 0.2, 40, 20_000) - 100) / 10
    assert stats.kstest(draws[:, 0, ::20].ravel(), "norm").statistic < 0.03
    assert (draws.mean(), draws.std()) == pytest.approx((0, 1), abs=0.01)
    assert np.corrcoef(draws[:, 0])[0, 1:].mean() == pytest.approx(0.8 * (0.6**2 + 0.3**2), abs=0.015)
    assert (draws[:, 0] * draws[:, 1]).mean() == pytest.approx(0.2, abs=0.015)
