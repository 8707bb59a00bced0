"""The filters and the units, against posteriors and divisors worked out directly."""

import numpy as np
import pytest
from scipy import optimize, stats

from sktime_coherent._core.demand import bank
from sktime_coherent._core.demand import filter as one
from sktime_coherent._core.demand.days import Days
from sktime_coherent._core.demand.settings import FORMAT_1
from sktime_coherent._core.demand.state import SalesHistory, SalesRules
from sktime_coherent._core.series import units

WEEKLY = bank.Bank(7, FORMAT_1)
LOGNORMAL = np.array([[0, 0, 0, 0, 0, 0, 1e-12]], float)


def observed(state, low, high):
    design, work = np.array([0, 1.0, 0]), np.zeros(6)
    return one.observe(state, 0, 3, LOGNORMAL, 0, design, low, high, 0.0, 0.0, work)[0]


def days(sales, sold_out=False):
    sales = np.atleast_2d(sales).astype(float)
    return Days.of(sales, np.broadcast_to(sold_out, sales.shape), np.arange(sales.shape[1]) % 7)


@pytest.mark.parametrize(("low", "high"), [(0.3, np.inf), (-0.5, np.inf), (0.2, 0.8), (-0.41, -0.40)])
def test_one_step_matches_the_posterior_on_a_grid(low, high):
    mean, covariance = np.array([-0.8, 0.0]), np.array([[0.04, 0.01], [0.01, 0.05]])
    state = np.concatenate([mean, [0], np.pad(covariance, (0, 1)).ravel()])
    likelihood = observed(state, low, high)

    grid = np.stack(np.meshgrid(*[np.linspace(-1.5, 1.5, 301)] * 2), axis=-1).reshape(-1, 2) + mean
    prior, day = (
        stats.multivariate_normal(mean, covariance).pdf(grid),
        stats.norm(grid[:, 1], np.exp(grid[:, 0])),
    )
    weights = prior * (day.cdf(high) - day.cdf(low))
    assert likelihood == pytest.approx(weights.sum() / prior.sum(), rel=0.005)
    np.testing.assert_allclose(state[:2], np.average(grid, 0, weights), atol=0.003)
    np.testing.assert_allclose(state[3:].reshape(3, 3)[:2, :2], np.cov(grid.T, aweights=weights), atol=0.001)


def test_many_steps_reach_the_censored_maximum_likelihood():
    logs = np.minimum(np.random.default_rng(0).normal(3, 0.5, 2000), 3.1)
    state = np.zeros(12)
    one.begin(state, 0, 3, LOGNORMAL, 0, 3, logs[0])
    for value in logs:
        observed(state, *((value, np.inf) if value == 3.1 else (value - 1e-3, value + 1e-3)))
    location, scale = stats.norm.fit(
        stats.CensoredData.right_censored(logs, logs == 3.1), optimizer=optimize.fmin
    )
    np.testing.assert_allclose([np.exp(state[0]), state[1]], [scale, location], atol=0.01)


def test_features_do_not_read_the_day_that_they_describe():
    sales = np.random.default_rng(0).gamma(3, 4, 40)
    queries = bank.Queries(
        np.zeros(1), np.array([30]), np.ones(1), np.zeros((1, 0)), np.array([2]), np.zeros(1)
    )
    rules, unit = SalesRules(WEEKLY, False, 0), np.zeros(1)
    whole, cut = (
        bank.run(
            bank.new_state(1, WEEKLY, 0),
            rules.read(days(part), unit, np.zeros((1, 5, 0))),
            unit,
            WEEKLY,
            queries,
        )[0]
        for part in (sales, sales[:30])
    )
    np.testing.assert_array_equal(whole, cut)


@pytest.mark.parametrize(
    ("sales", "sold_out", "unit"),
    [
        ([12, 18, 30, 6, 24], False, 6),
        (np.float32([0.3, 1.7, 0.2, 4.1, 0.9]), False, 0.1),
        ([0.5, 0, 0.5, 0, 0.5], False, 0.5),
        ([20, 40, 20, 60, 20], True, 1),
        ([10] * 9, False, 1),
        ([3_000_001, 2_999_417, 3_120_088, 2_870_003, 3_000_940], False, 1),
        (np.random.default_rng(0).gamma(3, 4, 9), False, 0),
    ],
)
def test_units(sales, sold_out, unit):
    assert units.read_units(units.tally(*days(sales, sold_out)[:2])) == [unit]


def test_history_keeps_every_day_in_few_blocks():
    history = SalesHistory((days([0]),))
    for day in range(1, 300):
        history = history.appended(days([day]))
    assert history.read().sales.tolist() == [list(range(300))]
    assert history.read(last=70).sales.tolist() == [list(range(230, 300))]
    assert len(history.blocks) < 10
