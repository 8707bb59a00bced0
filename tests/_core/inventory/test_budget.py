"""Sharing out a limit, against brute force."""

import itertools

import numpy as np
import pytest

from sktime_coherent._core.inventory.budget import Curves, Limit, share_out


def convex_curves(rng, n_series, lot):
    costs = -np.cumsum(np.sort(rng.exponential(size=(n_series, 5)))[:, ::-1], axis=1)
    return Curves(lot[:, None] * np.arange(5.0), costs, lot)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("alike", [True, False])
def test_the_cost_is_close_to_the_least_and_the_least_for_like_units(seed, alike):
    rng = np.random.default_rng(seed)
    lot, use = (np.ones(5), np.ones(5)) if alike else (rng.choice([1.0, 6], 5), rng.uniform(1, 3, 5))
    curves, rows = convex_curves(rng, 5, lot), np.arange(5)
    limit = Limit(np.zeros(5, int), np.array([rng.uniform(0, 4) * (lot @ use)]), use)
    orders = share_out(curves, limit)
    assert limit.used(orders) <= limit.amount
    assert not (orders % lot).any()
    every = np.array(list(itertools.product(range(5), repeat=5)))
    least = curves.costs[rows, every].sum(axis=1)[every @ (lot * use) <= limit.amount].min()
    one_lot = 0 if alike else -np.diff(curves.costs).min()
    assert curves.costs[rows, (orders / lot).astype(int)].sum() <= least + one_lot + 1e-9


def test_like_series_and_coarse_curves_leave_nothing_over():
    curves = Curves(
        np.tile([0.0, 1, 500, 1000], (600, 1)), np.tile([900.0, 899, 400, 300], (600, 1)), np.ones(600)
    )
    limit = Limit(np.arange(600) % 3, np.array([77, 123_456, np.inf]), np.ones(600))
    assert limit.used(share_out(curves, limit)).tolist() == [77, 123_456, 200_000]


def test_no_order_falls_below_its_minimum():
    curves = Curves(np.array([[0.0, 10, 12], [0, 1, 3]]), np.array([[50.0, 0, -1], [3, 2, 1]]), np.ones(2))
    assert share_out(curves, Limit(np.zeros(2, int), np.array([9.0]), np.ones(2))).tolist() == [0, 3]


@pytest.mark.parametrize("seed", range(20))
def test_two_limits_hold_at_nearly_the_least_cost(seed):
    rng, sizes = np.random.default_rng(seed), np.tile(np.arange(9.0), (5, 1))
    costs = rng.uniform(1, 3, (5, 1)) * (8 - sizes) ** 2
    budget = Limit(np.zeros(5, int), rng.uniform(20, 70, 1), rng.uniform(1, 4, 5))
    room = Limit(np.array([0, 0, 1, 1, 1]), rng.uniform(2, 25, 2), rng.uniform(1, 2, 5))
    orders = share_out(Curves(sizes, costs, np.ones(5)), room, budget).astype(int)
    assert all((limit.used(orders) <= limit.amount).all() for limit in (room, budget))
    every = np.indices([9] * 5).reshape(5, -1).T
    fits = every @ budget.use <= budget.amount
    for group, amount in enumerate(room.amount):
        fits &= every @ (room.use * (room.group == group)) <= amount
    assert costs[range(5), orders].sum() <= 1.1 * costs[range(5), every[fits]].sum(axis=1).min()
