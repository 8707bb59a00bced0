"""Orders against exact dynamic programming, closed forms, and a shelf that is played unit by unit."""

import numpy as np
import pytest
from scipy import sparse, stats

from sktime_coherent._core.inventory.planner import OrderMap
from sktime_coherent._core.inventory.rollout import OUTCOMES
from sktime_coherent._core.inventory.settings import PlannerSettings
from sktime_coherent._core.inventory.shelf import Shelf
from sktime_coherent._core.inventory.terms import TERMS, Stock

USUAL = {
    "review_period": 1,
    "shelf_life": np.inf,
    "holding_cost": 1,
    "shortage_cost": 9,
    "unit": 1,
    "max_order": np.inf,
}


def make_terms(count, **given):
    terms = np.zeros(count, TERMS)
    for name, value in (USUAL | given).items():
        terms[name] = value
    return terms


def make_stock(terms, on_hand, on_order):
    """Column k of `on_hand` has k + 1 periods left."""
    lives = np.where(terms["shelf_life"][:, None] < np.inf, np.arange(1, on_hand.shape[1] + 1), np.inf)
    return Stock.of(on_hand, lives, on_order, np.arange(1, on_order.shape[1] + 1), terms["shelf_life"])


def draws_of(law, n=2000, steps=24):
    values = np.broadcast_to(law.ppf((np.arange(n) + 0.5) / n), (steps, n))
    return np.random.default_rng(0).permuted(values, axis=1)


def plan(draws, on_hand, on_order=(), given=np.nan, **terms):
    """The outcomes by name, for the states in the rows of `on_hand` and `on_order`."""
    on_hand = np.atleast_2d(on_hand)
    terms, on_order = make_terms(len(on_hand), **terms), np.reshape(on_order, (len(on_hand), -1))
    rule = OrderMap.of(terms, make_stock(terms, on_hand, on_order), np.inf, PlannerSettings()).described()
    rule = rule._replace(given=np.full(len(terms), given))
    table = np.concatenate([rule(np.array([row]), draws[None])[..., 0] for row in range(len(terms))])
    return dict(zip(OUTCOMES, table.T, strict=True))


def sell(batches, demand):
    """What is left of the batches, oldest first, and the demand that is not met."""
    left = []
    for batch in batches:
        left.append(max(batch - demand, 0))
        demand = max(demand - batch, 0)
    return left, demand


class Chain:
    """All states of a lost-sales system with a position of at most `most`, and each allowed order in them."""

    def __init__(self, law, most, lead_time, shelf_life=np.inf, pack_size=1, min_order=0, **costs):
        costs, self.n_lives = USUAL | {"waste_cost": 0} | costs, 1 if shelf_life == np.inf else shelf_life - 1
        chances = np.diff(law.cdf(np.arange(-1, law.ppf(1 - 1e-6) + 1)))
        states, choices, moves = [(0,) * (self.n_lives + lead_time)], [], []
        numbers = {states[0]: 0}
        for number, state in enumerate(states):
            for order in [0, *range(max(min_order, pack_size), most - sum(state) + 1, pack_size)]:
                arriving, *coming = *state[self.n_lives :], order
                cost = 0
                for demand, chance in enumerate(chances / chances.sum()):
                    left, lost = sell([*state[: self.n_lives], arriving], demand)
                    cost += chance * (
                        costs["holding_cost"] * sum(left)
                        + costs["shortage_cost"] * lost
                        + costs["waste_cost"] * left[0]
                    )
                    after = (*(left[1:] if shelf_life < np.inf else [sum(left)]), *coming)
                    if numbers.setdefault(after, len(states)) == len(states):
                        states.append(after)
                    moves.append((chance, len(choices), numbers[after]))
                choices.append((number, order, cost))
        chance, choice, after = zip(*moves, strict=True)
        self.states, self.moves = np.array(states), sparse.csr_array((chance, (choice, after)))
        self.state, self.order, self.cost = map(np.array, zip(*choices, strict=True))

    def solve(self, allowed=True):
        """The least long-run cost among the `allowed` choices, by relative value iteration."""
        cost, values = np.where(allowed, self.cost, np.inf), np.zeros(len(self.states))
        starts = np.searchsorted(self.state, np.arange(len(values)))
        for _ in range(2000):
            gain = np.minimum.reduceat(cost + self.moves @ values, starts) - values
            values += gain / 2
        assert np.ptp(gain) < 1e-4
        return gain[0]


@pytest.mark.parametrize(
    ("law", "most", "terms", "gap"),
    [
        (stats.poisson(2), 10, {"lead_time": 1, "shortage_cost": 4}, 0.005),
        (stats.poisson(0.25), 5, {"lead_time": 2, "holding_cost": 0.2, "shortage_cost": 1}, 1e-6),
        (stats.nbinom(2, 0.4), 22, {"lead_time": 2, "shortage_cost": 5}, 0.005),
        (stats.poisson(3), 28, {"lead_time": 2, "pack_size": 6}, 0.005),
        (stats.poisson(0.3), 20, {"lead_time": 1, "pack_size": 12, "shortage_cost": 30}, 1e-6),
        (stats.poisson(0.3), 20, {"lead_time": 1, "pack_size": 12, "shortage_cost": 15}, 1e-6),
        (stats.poisson(3), 32, {"lead_time": 1, "min_order": 15}, 0.005),
        (stats.poisson(3), 16, {"lead_time": 1, "shelf_life": 2, "holding_cost": 0.2, "waste_cost": 6}, 0.01),
        (
            stats.poisson(0.5),
            12,
            {"lead_time": 1, "shelf_life": 8, "pack_size": 6, "holding_cost": 0.06, "waste_cost": 6},
            0.01,
        ),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_the_long_run_cost_is_that_of_dynamic_programming(law, most, terms, gap):
    chain = Chain(law, most, **terms)
    orders = plan(draws_of(law), *np.hsplit(chain.states, [chain.n_lives]), **terms)["order"]
    within = chain.order <= orders[chain.state]
    chosen = within & ~np.append(within[1:] & (np.diff(chain.state) == 0), False)
    assert chain.solve(chosen) == pytest.approx(chain.solve(), rel=gap)


def test_goods_of_one_period_get_the_newsvendors_quantile():
    for law in (stats.poisson(0.4), stats.nbinom(3, 0.1), stats.poisson(900)):
        assert plan(draws_of(law), 0, shelf_life=1, waste_cost=2)["order"] == law.ppf(9 / 12)
    order = plan(draws_of(stats.gamma(3, scale=0.02)), 0, shelf_life=1, unit=0)["order"]
    assert order == pytest.approx(stats.gamma(3, scale=0.02).ppf(0.9), rel=0.002)


@pytest.mark.parametrize("on_hand", [-7, 0, 6, 40])
def test_backorders_get_the_base_stock_level(on_hand):
    order = plan(draws_of(stats.poisson(5), 8000), on_hand, [3, 2], lead_time=2, backorders=True)["order"]
    assert order == max(stats.poisson(15).ppf(0.9) - on_hand - 5, 0)


def test_a_review_period_balances_the_shortages_of_all_its_periods():
    levels = np.arange(60)
    in_stock = np.mean([stats.poisson(4 * periods).cdf(levels) for periods in (2, 3, 4)], axis=0)
    order = plan(draws_of(stats.poisson(4), 8000), 0, lead_time=1, review_period=3, backorders=True)["order"]
    assert order == levels[in_stock >= 0.9][0]


@pytest.mark.parametrize("backorders", [False, True])
@pytest.mark.parametrize("target", [0.5, 0.9, 0.99])
def test_a_fill_rate_is_met_by_no_smaller_order(target, backorders):
    terms = {
        "lead_time": 2,
        "review_period": 3,
        "backorders": backorders,
        "fill_rate": target,
        "pack_size": 2,
    }
    state = draws_of(stats.nbinom(2, 0.2)), -30 * backorders, [4, 1]
    chosen = plan(*state, **terms)
    assert plan(*state, chosen["order"] - 2, **terms)["fill_rate"] < target <= chosen["fill_rate"]


def test_less_is_ordered_before_a_season_ends():
    draws = draws_of(stats.poisson(20))
    ending = draws * (np.arange(24) < 2)[:, None]
    assert plan(ending, 20, [0], lead_time=1)["order"] <= plan(draws, 20, [0], lead_time=1)["order"] - 3
    assert plan(0 * draws, 0, [0], lead_time=1, unit=0)["order"] == 0


@pytest.mark.parametrize("seed", range(12))
def test_outcomes_are_those_of_the_shelf_and_of_single_batches(seed):
    rng, n = np.random.default_rng(seed), 40
    lead, cycle, life = rng.integers(4), rng.integers(1, 4), rng.choice([2, 3, 6, np.inf])
    terms = {"lead_time": lead, "review_period": cycle, "shelf_life": life, "backorders": seed % 3 == 0}
    on_hand, on_order = rng.integers(5, size=int(min(life, 3)) - 1), rng.integers(6, size=lead)
    draws, order = rng.poisson(2, (24, n)), int(rng.integers(1, 12))
    ours = plan(draws, on_hand, on_order, order, waste_cost=3, **terms)

    periods, rules = lead + int(max(cycle, life if life < np.inf else 0)), make_terms(n, **terms)
    shelf = Shelf(rules, make_stock(rules, np.tile(on_hand, (n, 1)), np.tile(on_order, (n, 1))))
    offer, left, waste = np.stack(
        [shelf.play(np.full(n, order * (t == 0)), draws[t]) for t in range(periods)], 1
    )
    now = np.s_[lead : lead + cycle]
    unmet, wasted = (
        (draws[:periods] - offer.clip(min=0)).clip(min=0),
        waste[int(min(lead + life, periods)) - 1].mean(),
    )
    cost = (left[now].clip(min=0) + 9 * (draws[now] - offer[now]).clip(min=0)).sum() / n + 3 * wasted
    expected = (
        1 - unmet[now].sum() / draws[now].sum(),
        (unmet[now] == 0).mean(),
        wasted,
        cost,
        unmet[:lead].sum() / n,
    )
    names = "fill_rate", "service_level", "waste", "cost", "short_before"
    np.testing.assert_allclose([ours[name][0] for name in names], expected, rtol=1e-5)

    batches, owed = dict(enumerate(on_hand, 1)) if life < np.inf else {0.5: on_hand.sum()}, 0
    for step, arriving in enumerate([*on_order, order, *[0] * periods][:periods], 1):
        end = step + min(life, 99) - 1
        batches[end] = batches.get(end, 0) + arriving
        amounts, short = sell(batches.values(), draws[step - 1, 0] + owed)
        batches, owed = dict(zip(batches, amounts, strict=True)), short * terms["backorders"]
        assert (sum(amounts) - owed, batches.pop(step, 0)) == (left[step - 1, 0], waste[step - 1, 0])
