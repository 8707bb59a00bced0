"""SampleDistribution against skpro's Empirical and numpy."""

import numpy as np
import pandas as pd
import pytest
from skpro.distributions import Empirical
from sktime.performance_metrics.forecasting.probabilistic import CRPS

from sktime_coherent._sktime.distribution import SampleDistribution

DRAWS = np.random.default_rng(0).poisson(4, size=(4, 2, 25)).astype("uint16")
INDEX = pd.MultiIndex.from_product([["a", "b"], pd.date_range("2020", periods=2)], names=["key", "date"])
COLUMNS = pd.Index(["u", "v"])
POINTS = pd.DataFrame([[3, 4], [0, 9], [5, 2], [4, 4]], index=INDEX, columns=COLUMNS, dtype=float)


@pytest.fixture
def ours():
    return SampleDistribution(DRAWS, INDEX, COLUMNS)


@pytest.mark.parametrize(
    ("method", "argument"),
    [("mean", None), ("var", None), ("energy", None), ("energy", 1), ("cdf", 1), ("ppf", 0.093)],
)
def test_matches_empirical(method, argument):
    samples = pd.concat({k: pd.DataFrame(DRAWS[:, :, k], columns=COLUMNS, dtype=float) for k in range(25)})
    arguments = [] if argument is None else [POINTS.reset_index(drop=True) * argument + 0.001]
    expected = getattr(Empirical(samples), method)(*arguments)
    result = getattr(SampleDistribution(DRAWS, columns=COLUMNS), method)(*arguments)
    np.testing.assert_allclose(result, expected.astype(float))


def test_quantiles_follow_the_inverted_cdf(ours):
    alpha = [0.9, 0.0, 0.2, 0.5, 1.0]
    expected = np.moveaxis(np.quantile(DRAWS, alpha, axis=-1, method="inverted_cdf"), 0, -1)
    result = ours.quantile(alpha)
    np.testing.assert_array_equal(result, expected.reshape(4, -1))
    assert list(result.columns) == [(column, a) for column in COLUMNS for a in alpha]


def test_rounding_of_alpha_does_not_move_the_rank():
    assert SampleDistribution(np.arange(1, 101)).ppf(0.07) == 7  # 0.07 * 100 > 7 in floating point


def test_pmf_counts_draws_and_matches_by_label(ours):
    expected = (POINTS.to_numpy()[:, :, None] == DRAWS).mean(axis=-1)
    np.testing.assert_array_equal(ours.pmf(POINTS.iloc[::-1, ::-1]), expected[::-1, ::-1])


def test_sktime_crps_matches_the_pairwise_formula(ours):
    draws = DRAWS.astype(float)
    pairs = np.abs(draws[..., None] - draws[..., None, :]).mean(axis=(2, 3))
    expected = np.abs(draws - POINTS.to_numpy()[..., None]).mean(axis=2) - pairs / 2
    np.testing.assert_allclose(CRPS().evaluate_by_index(POINTS, ours), expected)


def test_samples_are_whole_scenarios(ours):
    scenarios = {tuple(DRAWS[:, :, k].ravel()) for k in range(25)}
    samples = ours.sample(10)
    assert samples.loc[3].index.equals(INDEX)
    assert all(tuple(samples.loc[k].to_numpy().ravel()) in scenarios for k in range(10))
    assert tuple(ours.sample().to_numpy().ravel()) in scenarios


def test_subsetting(ours):
    np.testing.assert_array_equal(ours.loc[["b"], ["v"]].draws, DRAWS[2:, 1:])
    np.testing.assert_array_equal(ours.iloc[[3, 0]].draws, DRAWS[[3, 0]])
    np.testing.assert_array_equal(ours.iloc[1:3].draws, DRAWS[1:3])
    assert ours.iat[1, 1].mean() == DRAWS[1, 1].mean()
    assert np.shares_memory(ours.loc[INDEX, COLUMNS].draws, DRAWS)


def test_unknown_label_is_refused(ours):
    with pytest.raises(KeyError, match="'c'"):
        ours.cdf(POINTS.rename(index={"b": "c"}))


def test_blocks_cover_all_rows():
    draws = np.random.default_rng(1).random((2500, 1, 1000), dtype="float32")
    np.testing.assert_array_equal(SampleDistribution(draws).ppf(1.0), draws.max(axis=-1))


def test_labels_must_fit_the_draws():
    with pytest.raises(ValueError, match="do not fit"):
        SampleDistribution(DRAWS, index=INDEX[:3])
