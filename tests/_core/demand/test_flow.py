"""The flow's distribution function, inverse, likelihood and tails must describe one law."""

import numpy as np
import pytest
import torch
from scipy import stats

from sktime_coherent._core.demand.flow import N_BINS, Law

LEVELS = np.linspace(0.2, 0.999, 41)[None]


def make_law(unit=0.0, bent=1.0, zero_logit=-2.0):
    spline = bent * torch.tensor(np.random.default_rng(0).normal(size=(1, 3 * N_BINS - 1)))
    fields = (torch.tensor([[value]], dtype=torch.float64) for value in (12.0, unit, 0.1, 0.25, zero_logit))
    return Law(*fields, spline)


def likelihood(law, sales, sold_out):
    sales = torch.tensor(np.asarray(sales, float))[:, None]
    many = law.take(np.zeros(len(sales), int))
    return many.log_likelihood(sales, torch.full(sales.shape, sold_out)).exp().numpy().ravel()


def test_without_a_bend_the_fourth_root_is_logistic():
    values = np.linspace(0.5, 60, 50)[None]
    expected = stats.logistic.cdf(4 * ((values / 12) ** 0.25 - 1), 0.1, 0.25)
    np.testing.assert_allclose(make_law(bent=0, zero_logit=-50).cdf(values), expected, atol=1e-9)


def test_quantiles_invert_the_distribution_function():
    law = make_law()
    np.testing.assert_allclose(law.cdf(law.quantile(LEVELS)), LEVELS, atol=1e-10)
    assert law.quantile(np.array([[0.0, 0.1]])).tolist() == [[0, 0]]


def test_quantiles_of_counts_are_the_smallest_that_reach_the_level():
    law = make_law(unit=1.0)
    counts = law.quantile(LEVELS)
    assert (counts == np.rint(counts)).all()
    assert (law.cdf(counts) >= LEVELS).all()
    assert (law.cdf(counts - 1) < LEVELS).all()


def test_density_is_the_slope_of_the_distribution_function():
    law, values = make_law(), np.linspace(1, 50, 30)[None]
    slope = (law.cdf(values + 1e-6) - law.cdf(values - 1e-6)) / 2e-6
    np.testing.assert_allclose(likelihood(law, values[0], False), 12 * slope[0], rtol=1e-4)


def test_counts_get_interval_mass_and_stockouts_the_tail():
    law, counts = make_law(unit=1.0), np.arange(60.0)
    mass = np.diff(law.cdf(counts[None])[0], prepend=0)
    np.testing.assert_allclose(likelihood(law, counts, False), mass, rtol=1e-7)
    np.testing.assert_allclose(likelihood(law, counts, True), 1 - np.cumsum(mass) + mass, rtol=1e-7)


@pytest.mark.parametrize(("unit", "least"), [(0.0, 17.3), (1.0, 17.0), (1.0, 1.0), (1.0, 0.0)])
def test_tail_draws_match_rejection_sampling(unit, least):
    law, rng = make_law(unit), np.random.default_rng(0)
    kept = law.quantile(rng.random((1, 60_000)))
    tail = law.tail_quantile(rng.random((1, 20_000)), np.array([[least]]))
    assert tail.min() >= least
    assert stats.ks_2samp(tail[0], kept[kept >= least]).pvalue > 0.01


def test_a_tail_far_beyond_the_law_is_finite():
    draws = make_law().tail_quantile(np.array([[0, 0.5, 1.0]]), np.array([[1e9]]))
    assert ((draws >= 1e9) & (draws < 1e10)).all()


def test_a_bent_law_is_that_of_the_bent_demand():
    plain, law = make_law().quantile(LEVELS), make_law().bent(np.array([15.0]), np.array([0.4]))
    np.testing.assert_allclose(law.quantile(LEVELS), np.minimum(plain, 15 * (plain / 15) ** 0.4))
    np.testing.assert_allclose(law.cdf(law.quantile(LEVELS)), LEVELS, atol=1e-10)


def test_nodes_are_quantiles_at_their_levels():
    law = make_law().dormant(np.array([0.3]))
    values, logits = law.nodes(np.linspace(-3, 6, 10))
    np.testing.assert_allclose(law.cdf(values), stats.logistic.cdf(logits), atol=1e-10)
    assert law.cdf(np.zeros((1, 1))) == pytest.approx(0.7, abs=0.001)
