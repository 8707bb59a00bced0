"""Gaussian reconciliation against the dense formula."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sktime_coherent._core.reconcile.gaussian import reconcile_gaussian

# A total, two branches and four lowest series.
SUMMING = np.vstack([[1, 1, 1, 1], [1, 1, 0, 0], [0, 0, 1, 1], np.eye(4, dtype=int)])


def forecasts(summing=SUMMING):
    rng, p = np.random.default_rng(0), len(summing)
    mean = summing @ rng.uniform(10, 20, (4, 3)) + rng.normal(size=(p, 3))
    return mean, rng.uniform(1, 3, (p, 3)), np.corrcoef(rng.normal(size=(p, 20)) + rng.normal(size=20))


def inverse(matrix):
    """Gauss-Jordan elimination of a positive definite matrix of fractions."""
    size = len(matrix)
    both = np.hstack([matrix, np.eye(size, dtype=object)])
    for i in range(size):
        row = both[i] / both[i, i]
        both -= np.outer(both[:, i], row)
        both[i] = row
    return both[:, size:]


def assert_matches_formula(result, summing, mean, sd, correlation, tolerance=1e-9):
    """Compare with the formula in exact arithmetic, in units of the reconciled spread."""
    S, mean, sd, R = map(np.frompyfunc(Fraction, 1, 1), (summing, mean, sd, correlation))
    for step, (mean_low, factor) in enumerate(zip(*result, strict=True)):
        precision = inverse(R * np.outer(sd[:, step], sd[:, step]))
        C = inverse(S.T @ precision @ S)
        expected, C = (C @ S.T @ precision @ mean[:, step]).astype(float), C.astype(float)
        spread = np.sqrt(np.diag(C))
        assert_allclose((mean_low - expected) / spread, 0, atol=tolerance)
        assert_allclose((factor @ factor.T - C) / np.outer(spread, spread), 0, atol=tolerance)


@pytest.mark.parametrize("summing", [SUMMING, SUMMING[3:], SUMMING[[0, 0, 1, 2, 3, 3, 4, 5, 6]]])
def test_matches_the_dense_formula(summing):
    given = forecasts(summing)
    assert_matches_formula(reconcile_gaussian(summing, *given), summing, *given)


def test_series_of_very_different_size():
    mean, sd, correlation = forecasts()
    size = SUMMING @ np.array([1e8, 1, 1e4, 1])[:, None]
    given = mean * size, sd * size, correlation
    assert_matches_formula(reconcile_gaussian(SUMMING, *given), SUMMING, *given, tolerance=1e-6)


def test_factor_is_the_cholesky_factor():
    _, factor = reconcile_gaussian(SUMMING, *forecasts())
    assert_allclose(factor, np.linalg.cholesky(factor @ factor.swapaxes(1, 2)), atol=1e-12)


@pytest.mark.parametrize("unit", [1e6, 1e-3])
def test_scales_with_the_unit(unit):
    mean, sd, correlation = forecasts()
    sd[[1, 5]] = 0
    base = reconcile_gaussian(SUMMING, mean, sd, correlation)
    scaled = reconcile_gaussian(SUMMING, mean * unit, sd * unit, correlation)
    for part, scaled_part in zip(base, scaled, strict=True):
        assert_allclose(scaled_part / unit, part, atol=1e-7)


def test_an_all_zero_branch_stays_zero_and_leaves_the_rest_alone():
    mean, sd, _ = forecasts()
    mean[[2, 5, 6]] = sd[[2, 5, 6]] = 0
    mean_low, factor = reconcile_gaussian(SUMMING, mean, sd, np.eye(7))
    assert_array_equal(mean_low[:, 2:], 0)
    assert_array_equal(factor[:, 2:], 0)
    rest = [0, 1, 3, 4]
    result = mean_low[:, :2], factor[:, :2, :2]
    assert_matches_formula(result, SUMMING[rest, :2], mean[rest], sd[rest], np.eye(4))


def test_an_exact_total_binds_its_parts():
    mean, sd, correlation = forecasts()
    sd[0] = 0
    mean_low, factor = reconcile_gaussian(SUMMING, mean, sd, correlation)
    assert_allclose(mean_low.sum(axis=1), mean[0], atol=1e-3)
    assert_allclose(factor.sum(axis=1), 0, atol=1e-3)


def test_exact_forecasts_are_kept():
    mean, sd, correlation = forecasts()
    mean_low, factor = reconcile_gaussian(SUMMING, mean, 0 * sd, correlation)
    assert_array_equal(mean_low, mean[3:].T)
    assert_array_equal(factor, 0)
