"""Play an order on every draw of demand, with the orders that will follow it, and find the cheapest.

The oldest unit sells first, so a draw's whole state is one number: the units that have left the shelf, sold
or expired. Against cumulative supply it gives the stock, and against cumulative expiries the waste.

A later order knows only the demand before it is placed. It covers its cycle's need as a regression on the
inventory position projects it, plus a safety stock: a projected-inventory-level policy. Choosing the first
order by its simulated cost is one step of policy improvement on that.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sktime_coherent._core.compiled import compiled
from sktime_coherent._core.typing import Array

OUTCOMES = (
    "order",
    "demand",
    "fill_rate",
    "service_level",
    "stock",
    "waste",
    "cost",
    "stock_at_arrival",
    "short_before",
    "lot",
)
"""What `plan` gives for each series. The last is the step between its allowed orders."""
_SHORT, _UNMET, _OUT, _LEFT, _WASTE = range(5)
_SHIFT = 383
"""Between the samples of a step and those of its next reuse."""
_MOST_REUSED = 64
_LOGISTIC = math.sqrt(3) / math.pi
"""The scale of the logistic law of variance 1."""

kernel = compiled(fastmath={"reassoc", "contract", "nsz"})
f32 = np.float32


class Game(NamedTuple):
    """One series' coming periods. A row is a step; after the last cycle, all steps up to the next expiry."""

    demand: Array
    """(rows, samples)."""
    supply: Array
    """(rows,) known units that have arrived so far."""
    expired: Array
    """(rows,) known units whose life has ended so far."""
    n_expired: Array
    """(rows,) the same for the orders that are played, as their number."""
    prices: Array
    """(rows, 5) what each of the `totals` costs."""
    gone: Array
    """(rows + 1, samples) units sold or expired before each row. With backorders, those owed too."""
    ordered: Array
    """(orders + 1, samples) cumulative orders."""
    totals: Array
    """(rows, 5) summed over the samples: units short, of them new, stock-outs, units left, units expired."""
    lot: float
    least: float
    """The smallest order above none."""
    risk: float
    """The chance of a stock-out that later orders accept."""
    coarse: float


@kernel
def plan(
    paths: Array,
    terms: Array,
    amount: Array,
    first: Array,
    last: Array,
    n_steps: Array,
    n_orders: Array,
    given: Array,
    settings: Any,
    result: Array,
) -> None:
    """Fill each row of `result` with as many `OUTCOMES` as fit, and then with a curve of costs.

    Of (series, steps, samples) `paths`, a series reads its `n_steps`. It plays `n_orders`, of which the first
    is `given` or, for NaN, chosen. The curve is pairs of an order and its cost, from none to that order.
    """
    for series in range(len(paths)):
        own, row = terms[series], result[series]
        draws = paths[series, : n_steps[series]]
        game = _lay_out(draws, own, amount[series], first, last[series], n_orders[series], settings)
        _play_rows(game, own, 0, own.lead_time, 0)
        row[0] = _choose(game, own) if math.isnan(given[series]) else given[series]
        if len(row) > 1:
            _describe(game, own, row)
        n_points = (len(row) - len(OUTCOMES)) // 2
        top = 0 if row[0] == 0 else round((row[0] - game.least) / game.lot) + 1
        for point in range(n_points):
            at = len(OUTCOMES) + 2 * point
            far = 1 + round((point - 1) * (top - 1) / (n_points - 2))
            row[at] = _size(game, min(point, top) if top < n_points or point == 0 else far)
            row[at + 1] = row[at - 1] if point > top else _play(game, own, row[at])


@kernel
def _lay_out(
    draws: Array, own: Any, amount: Array, first: Array, last: Array, n_orders: int, settings: Any
) -> Game:
    lead, cycle, life, n = own.lead_time, own.review_period, own.shelf_life, draws.shape[1]
    horizon = lead + n_orders * cycle
    lasts = lead + life + cycle * np.arange(n_orders)
    ends, n_rows = np.arange(1.0, horizon + len(last) + n_orders + 1), horizon
    while n_rows < len(ends) and ends[n_rows - 1] < lasts[-1] < np.inf:
        ends[n_rows] = lasts[-1]
        for expiries in (last, lasts):
            for step in expiries:
                if ends[n_rows - 1] < step < ends[n_rows]:
                    ends[n_rows] = step
        n_rows += 1

    demand, gone = np.zeros((n_rows, n), f32), np.empty((n_rows + 1, n), f32)
    supply, expired, n_expired = np.zeros(n_rows), np.zeros(n_rows), np.zeros(n_rows, np.int64)
    for row in range(n_rows):
        _add_demand(demand[row], draws, int(ends[row - 1]) if row else 0, int(ends[row]))
        for batch in range(len(amount)):
            supply[row] += max(amount[batch], 0) * (first[batch] <= ends[row])
            expired[row] += max(amount[batch], 0) * (last[batch] <= ends[row])
        for step in lasts:
            n_expired[row] += step <= ends[row]
    gone[0] = -np.minimum(amount, 0).sum()

    rate = _total(demand[lead:horizon].ravel()) / (n * (horizon - lead))
    lot = own.pack_size or own.unit
    if lot == 0:
        lot = 10.0 ** math.floor(math.log10(max(rate, gone[0, 0], 1e-30) / settings.fine_steps))
    least = lot * max(math.ceil(own.min_order / lot - 1e-9), 1)
    stay = 0.0  # the periods by which a sale shortens the stay of a large lot, which may outlast the game
    if rate > 0 and life > cycle and not own.backorders:
        stay = max(min(least, rate * life) - own.unit, 0) / (2 * rate)
    excess = own.holding_cost * cycle + own.waste_cost * min(cycle / life, 1)
    risk = min(max(excess / (excess + own.shortage_cost + own.holding_cost * stay), 1e-3), 1 - 1e-3)
    prices = np.zeros((n_rows, 5))
    for row in range(lead, n_rows):
        if own.fill_rate > 0:
            prices[row, _UNMET] = own.shortage_cost * (row < lead + min(cycle, life))
        elif row < horizon:
            prices[row, _SHORT] = own.shortage_cost + own.holding_cost * max(stay - (horizon - 1 - row), 0)
            prices[row, _LEFT], prices[row, _WASTE] = own.holding_cost, own.waste_cost
        elif n_expired[row] > n_expired[row - 1]:  # waste counts by the share of the life that was played
            prices[row, _WASTE] = own.waste_cost * (n_orders + 1 - n_expired[row]) * cycle / life
    ordered, totals = np.zeros((n_orders + 1, n), f32), np.zeros((n_rows, 5))
    return Game(
        demand,
        supply,
        expired,
        n_expired,
        prices,
        gone,
        ordered,
        totals,
        lot,
        least,
        risk,
        settings.coarse_lot,
    )


@kernel
def _add_demand(total: Array, draws: Array, start: int, stop: int) -> None:
    """Add the steps from `start` to `stop`. Beyond the draws they are reused, in other samples."""
    count = min(stop - start, _MOST_REUSED)
    weight, n = f32((stop - start) / count), len(total)
    for step in range(start, start + count):
        source, shift = draws[step % len(draws)], step // len(draws) * _SHIFT % n
        for into, values in ((total[: n - shift], source[shift:]), (total[n - shift :], source[:shift])):
            for i in range(len(into)):
                into[i] += weight * f32(values[i])


@kernel
def _total(values: Array) -> float:
    total = f32(0)
    for i in range(len(values)):
        total += values[i]
    return float(total)


@kernel
def _play_rows(game: Game, own: Any, start: int, stop: int, n_arrived: int) -> None:
    """Meet the demand of some rows, by which `n_arrived` of the orders have come."""
    arrived, zero, owed = game.ordered[n_arrived], f32(0), f32(own.backorders)
    for row in range(start, stop):
        demand, before, after = game.demand[row], game.gone[row], game.gone[row + 1]
        supply, expired, dead = (
            f32(game.supply[row]),
            f32(game.expired[row]),
            game.ordered[game.n_expired[row]],
        )
        rounding = f32(1e-3 * own.unit)
        short = unmet = out = left = waste = zero
        for i in range(len(demand)):
            wanted, there = before[i] + demand[i], supply + arrived[i]
            sold = min(wanted, there)
            gone = max(sold, expired + dead[i])
            after[i] = gone + owed * (wanted - sold)
            short += wanted - sold
            unmet += min(wanted - sold, demand[i])
            out += f32(min(wanted - sold, demand[i]) > rounding)
            left += there - sold
            waste += gone - sold
        totals = game.totals[row]
        totals[_SHORT], totals[_UNMET], totals[_OUT], totals[_LEFT], totals[_WASTE] = (
            short,
            unmet,
            out,
            left,
            waste,
        )


@kernel
def _project(game: Game, own: Any, number: int) -> tuple[float, float, float]:
    """The order `number` as a line in the units that are gone and not reordered; and its need's spread."""
    start = own.lead_time + number * own.review_period
    stop = start + int(min(own.review_period, own.shelf_life))
    need, earlier = game.ordered[number + 1], game.ordered[number]
    known, opening, n = game.gone[number * own.review_period], game.gone[start], len(need)
    for i in range(n):
        need[i] = opening[i] - earlier[i]
    for row in range(start, stop):
        demand = game.demand[row]
        for i in range(n):
            need[i] += demand[i]
    x0, y0 = known[0] - earlier[0], need[0]
    sx = sy = sxx = sxy = syy = f32(0)
    for i in range(n):
        x, y = known[i] - earlier[i] - x0, need[i] - y0
        sx, sy, sxx, sxy, syy = sx + x, sy + y, sxx + x * x, sxy + x * y, syy + y * y
    mean_x, mean_y = sx / n, sy / n
    variance, covariance = sxx / n - mean_x**2, sxy / n - mean_x * mean_y
    slope = float(covariance / variance) if variance > (1e-5 * game.supply[start]) ** 2 else 0.0
    slope = min(max(slope, 0.0), 3.0)
    spread = math.sqrt(max(float(syy / n - mean_y**2 - slope * covariance), 0.0) + game.least**2 / 12)
    # A logistic quantile; but a large lot must come once it saves more than it costs to hold.
    safety = max(_LOGISTIC * math.log(1 / game.risk - 1) * spread, (0.5 - game.risk) * game.least)
    level = y0 + mean_y - game.supply[stop - 1] + safety
    return level - slope * (x0 + mean_x), slope, spread


@kernel
def _play(game: Game, own: Any, order: float) -> float:
    """The mean cost of `order` and the orders after it. It leaves their `totals`."""
    n_orders, cycle, zero = len(game.ordered) - 1, own.review_period, f32(0)
    lot, least, most = f32(game.lot), f32(game.least), f32(min(own.max_order, 1e30))
    game.ordered[1] = order
    for number in range(n_orders):
        if number:
            intercept, slope, spread = _project(game, own, number)
            known, earlier, ordered = (
                game.gone[number * cycle],
                game.ordered[number],
                game.ordered[number + 1],
            )
            base, rise, rounds = f32(intercept), f32(slope), game.least > game.coarse * spread
            for i in range(len(known)):
                wanted = base + rise * (known[i] - earlier[i])
                lots = max(np.rint(wanted * (f32(1) / lot)) * lot, least) if wanted + wanted > least else zero
                ordered[i] = earlier[i] + min(lots if rounds else max(wanted, zero), most)
        start = own.lead_time + number * cycle
        _play_rows(game, own, start, start + cycle if number + 1 < n_orders else len(game.demand), number + 1)
    cost = 0.0
    for row in range(own.lead_time, len(game.demand)):
        for column in range(5):
            cost += game.prices[row, column] * game.totals[row, column]
    return cost / game.demand.shape[1]


@compiled(fastmath=False)
def _size(game: Game, rung: int) -> float:
    """The allowed orders, from none upwards."""
    count = np.rint(game.least / game.lot) + rung - 1 if rung else 0.0
    return count / (1 / game.lot) if game.lot < 1 else count * game.lot  # 3 * 0.1 is not 0.3


@kernel
def _score(game: Game, own: Any, rung: int) -> float:
    """The cost of an order. Under a fill rate, a number that is lowest for the least order that meets it."""
    cost = _play(game, own, _size(game, rung))
    if own.fill_rate == 0:
        return cost
    served = game.demand[own.lead_time : own.lead_time + int(min(own.review_period, own.shelf_life))]
    allowed = (1 - own.fill_rate + 1e-7) * _total(served.ravel()) / served.shape[1]
    return (1.0 if cost > own.shortage_cost * allowed else -1.0) / (1 + rung)


@kernel
def _choose(game: Game, own: Any) -> float:
    """The allowed order with the lowest score, or the least of several, by steps that grow and then halve."""
    top = int(min(max((own.max_order - game.least) / game.lot + 1 + 1e-9, 0), 2.0**60))
    intercept, slope, spread = _project(game, own, 0)
    rung = min(int(max((intercept + slope * game.gone[0, 0] - game.least) / game.lot + 1.5, 0)), top)
    best, low, high = _score(game, own, rung), -1, top + 1
    step, way = max(0.25 * spread / game.lot, 1.0), -1
    while high - low > 2:
        if (high - rung if way > 0 else rung - low) == 1:
            way = -way
        other = rung + way * int(min(step, (high - rung if way > 0 else rung - low) // 2))
        score = _score(game, own, other)
        if score < best - way * 1e-12 * abs(best) or (score == best and way < 0):
            low, high = (rung, high) if way > 0 else (low, rung)
            rung, best, step = other, score, 1.4 * step
        else:
            low, high, way = (low, other, -1) if way > 0 else (other, high, 1)
    return _size(game, rung)


@kernel
def _describe(game: Game, own: Any, row: Array) -> None:
    """The `OUTCOMES` of the order ``row[0]``, over the periods up to the next order's arrival."""
    _play(game, own, row[0])
    lead, cycle, n = own.lead_time, own.review_period, game.demand.shape[1]
    short = unmet = out = left = waste = shortfall = 0.0
    for at in range(len(game.totals)):
        totals = game.totals[at]
        if at < lead:
            shortfall += totals[_UNMET] / n
        elif at < lead + cycle:
            short, unmet = short + totals[_SHORT] / n, unmet + totals[_UNMET] / n
            out, left = out + totals[_OUT] / n, left + totals[_LEFT] / n
        if game.n_expired[at] == 1 and (at == 0 or game.n_expired[at - 1] == 0):
            waste = min(totals[_WASTE] / n, row[0])
    demand, opening = _total(game.demand[lead : lead + cycle].ravel()) / n, 0.0
    for gone in game.gone[lead]:
        opening += max(game.supply[lead] - gone, 0) / n
    cost = own.holding_cost * left + own.shortage_cost * short + own.waste_cost * waste
    values = demand, 1 - unmet / demand if demand else 1.0, 1 - out / cycle, left / cycle, waste, cost
    for at, value in enumerate((*values, opening, shortfall, game.lot)):
        row[at + 1] = value
