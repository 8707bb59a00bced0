import numpy as np
import pytest

from sktime_coherent._core.items import rates
from sktime_coherent._core.items.settings import ItemSettings

HALF_LIVES = ItemSettings().half_lives


def features(sales, exposure, origin, shift=0.1, shock=1e9):
    logs, weights = np.log(sales / np.maximum(exposure, 1e-9) + shift), exposure / (exposure + shift)
    arguments = np.array([shift]), np.ones(1), np.array([origin]), HALF_LIVES, 4.0, shock
    return rates.rate_features(sales[None], exposure[None], logs[None], weights[None], *arguments)[0, 0]


def test_rates_are_the_literal_weighted_means_of_logs():
    rng = np.random.default_rng(0)
    sales, exposure = rng.poisson(3, 60) + 1.0, rng.uniform(0.5, 2, 60)
    exposure[:5] = exposure[20] = 0
    used = np.delete(np.arange(5, 50), 15)
    weights = (
        0.5 ** (np.arange(44)[::-1] / np.array(HALF_LIVES)[:, None]) * (exposure / (exposure + 0.1))[used]
    )
    expected = np.exp(weights @ np.log(sales[used] / exposure[used] + 0.1) / weights.sum(axis=1)) - 0.1
    np.testing.assert_allclose(features(sales, exposure, 50)[: rates.N_RATES], expected)


def test_an_outage_does_not_lower_the_rate_in_stock():
    sales = np.r_[np.full(30, 6.0), np.zeros(10), np.full(30, 6.0), np.zeros(5)]
    found = features(sales, np.ones(75), 75)
    assert (found[rates.IN_STOCK], found[rates.GAP]) == (pytest.approx(6), 5)


def test_one_shock_hardly_moves_the_slower_rates_and_a_lasting_shift_does():
    usual = np.random.default_rng(0).normal(10, 0.5, 60)
    once, lasting = usual * np.where(np.arange(60) == 58, 5, 1), usual * np.where(np.arange(60) >= 40, 5, 1)
    tame = {"exposure": np.ones(60), "origin": 60, "shock": ItemSettings().shock}
    assert features(once, **tame)[1 : rates.N_RATES] == pytest.approx(10, rel=0.03)
    assert features(lasting, **tame)[rates.SHORT] == pytest.approx(50, rel=0.05)
