"""Compiled kernels of the additive ETS model: its filter, least squares and line search.

The kernels take `y` as (n, T) with NaN where unknown, `smoothing` as (n, 4) rows of alpha, beta,
gamma and phi, with phi = 0 for no trend, and `period` as (n,), with 1 for no season. A state is
the level, the trend and the seasonal terms, the first of which belongs to the first known value.

They use plain loops, which compile faster than array expressions, and no BLAS, whose rounding can
depend on its number of threads.
"""

import numpy as np

from sktime_coherent._core.compiled import compiled
from sktime_coherent._core.typing import Array

# In units of a regressor's typical deviation: shrinks the effect of a dummy seen once by about 2%.
REGRESSOR_RIDGE = 0.1
# Only separates the level from the mean of the seasonal terms.
STATE_RIDGE = 1e-6
# Mean squared errors of a standardised series below this are rounding: all count as a perfect fit.
PERFECT_FIT = 1e-10
# Input of the filter for the initial states, so that their response never decays to slow subnormals.
_NEGLIGIBLE = 1e-100


@compiled(fastmath={"contract"})
def run_filter(y: Array, smoothing: Array, state: Array, lanes: Array) -> None:
    """Replace each column of `lanes` by its one-step errors.

    The error is e = value - (l + phi b + s). Where `y` is known, l <- l + phi b + alpha e,
    b <- phi b + beta e and s <- s + gamma e; elsewhere the state moves on as if e were 0.

    Parameters
    ----------
    y : (T,) array, read only for where it is NaN.
    smoothing : (4, L) array
    state : (2 + period, L) array of initial states, overwritten.
    lanes : (T, L) array
    """
    period, width = state.shape[0] - 2, lanes.shape[1]
    # One local buffer lets the compiler vectorise over lanes with few checks for overlap.
    work = np.empty((6, width))
    for j in range(width):
        for row in range(4):
            work[row, j] = smoothing[row, j]
        work[4, j], work[5, j] = state[0, j], state[1, j]
    phase = 0
    for t in range(len(y)):
        known = 0.0 if np.isnan(y[t]) else 1.0
        for j in range(width):
            trend = work[3, j] * work[5, j]
            level = work[4, j] + trend
            season = state[2 + phase, j]
            error = lanes[t, j] - season - level
            lanes[t, j] = error
            error *= known
            work[4, j] = level + work[0, j] * error
            work[5, j] = trend + work[1, j] * error
            state[2 + phase, j] = season + work[2, j] * error
        phase = phase + 1 if phase + 1 < period else 0


@compiled()
def aicc(sse: float, count: int, size: int) -> float:
    """AICc, up to a constant, of `size` parameters besides the variance; infinite if too many."""
    if count <= size + 2:
        return np.inf
    return count * np.log(sse / count + PERFECT_FIT) + 2 * (size + 1) * count / (count - size - 2)


@compiled()
def _first_known(y: Array) -> int:
    first = 0
    while first < len(y) and np.isnan(y[first]):
        first += 1
    return first


@compiled(fastmath={"reassoc", "contract"})
def _gram(y: Array, lanes: Array) -> Array:
    """Cross-products of the columns of `lanes` over the rows where `y` is known."""
    width, rows = lanes.shape[1], 128
    padded = (width + 3) // 4 * 4
    gram, block = np.zeros((padded, padded)), np.zeros((padded, rows + 8))
    t = 0
    while t < len(y):
        filled = 0
        while t < len(y) and filled < rows:
            if not np.isnan(y[t]):
                for j in range(width):
                    block[j, filled] = lanes[t, j]
                filled += 1
            t += 1
        for i in range(width):
            for j in range(0, i + 1, 4):
                a = b = c = d = 0.0
                for s in range(filled):
                    a += block[i, s] * block[j, s]
                    b += block[i, s] * block[j + 1, s]
                    c += block[i, s] * block[j + 2, s]
                    d += block[i, s] * block[j + 3, s]
                gram[i, j] += a
                gram[i, j + 1] += b
                gram[i, j + 2] += c
                gram[i, j + 3] += d
    for i in range(width):
        for j in range(i):
            gram[j, i] = gram[i, j]
    return gram


@compiled()
def _solve(gram: Array, target: int, forced: int, count: int, size: int) -> Array:
    """Regress column `target` on the first `forced` columns and on those others that pay.

    A pivoted Cholesky factorisation adds the column that lowers the squared error most. The path
    is cut where AICc + ln(number of subsets of that size) is lowest; the second term keeps chance
    fits out when there are many candidates. `size` counts the model's parameters without them.
    Columns left out get a coefficient of exactly 0.
    """
    order, used = np.zeros(target, np.int64), np.zeros(target, np.int64)
    best, kept, log_subsets = np.inf, forced, 0.0
    for step in range(target):
        pivot, added = step, step + 1 - forced
        if added > 0:
            gain = -1.0
            for j in range(forced, target):
                # The margin gives a tie between duplicate columns to the first, whatever the rounding.
                if used[j] == 0 and gram[j, target] ** 2 / gram[j, j] > gain * (1 + 1e-7):
                    pivot, gain = j, gram[j, target] ** 2 / gram[j, j]
            log_subsets += np.log((target - step) / added)
        order[step], used[pivot] = pivot, 1
        for i in range(target + 1):
            if i == target or used[i] == 0:
                ratio = gram[i, pivot] / gram[pivot, pivot]
                for j in range(target + 1):
                    gram[i, j] -= ratio * gram[pivot, j]
        if added >= 0:
            score = aicc(abs(gram[target, target]), count, size + added) + log_subsets
            if score < best:
                best, kept = score, step + 1
    coefficients = np.zeros(target)
    for step in range(kept - 1, -1, -1):
        pivot = order[step]
        total = gram[pivot, target]
        for later in range(step + 1, kept):
            total -= gram[pivot, order[later]] * coefficients[order[later]]
        coefficients[pivot] = total / gram[pivot, pivot]
    return coefficients


@compiled(fastmath={"reassoc", "contract"})
def least_squares(
    y: Array,
    X: Array,
    weight: Array,
    smoothing: Array,
    period: Array,
    size: Array,
    select: bool,
) -> tuple[Array, Array, Array, Array]:
    """Solve for the initial states and the coefficients, given the smoothing parameters.

    The errors are linear in both: filter y, each regressor and each unit initial state alike,
    then regress the first on the rest.

    Parameters
    ----------
    y, smoothing, period : see the module.
    X : (n or 1, T, k) array
    weight : (n, k) array
        Factor that standardises each regressor; 0 leaves it out.
    size : (n,) array
        Number of parameters without the regressors. Read only with `select`.
    select : bool
        Whether to keep only the regressors that pay.

    Returns
    -------
    state : (n, 2 + longest period) array
    coefficients : (n, k) array
    adjusted : (n, T) array
        `y` less the effect of the regressors, measured from the first known value.
    fitted : (n, T) array
        Prediction from the known values before each time; 0 before the first.
    """
    n, length = y.shape
    longest = 1
    for i in range(n):
        longest = max(longest, period[i])
    state, coefficients = np.zeros((n, 2 + longest)), np.zeros(weight.shape)
    adjusted, fitted = y.copy(), np.zeros((n, length))
    columns = np.zeros(weight.shape[1], np.int64)
    buffer = np.empty(length * (3 + longest + weight.shape[1]))
    for i in range(n):
        first = _first_known(y[i])
        if first == length:
            continue
        values, x = y[i, first:], X[i if len(X) > 1 else 0, first:]
        states, k = 2 + period[i] if period[i] > 1 else 2, 0
        for j in range(weight.shape[1]):
            if weight[i, j] != 0:
                columns[k] = j
                k += 1
        target = states + k
        lanes = buffer[: len(values) * (target + 1)].reshape((len(values), target + 1))
        count = 0
        for t in range(len(values)):
            for j in range(states):
                lanes[t, j] = _NEGLIGIBLE
            for j in range(k):
                lanes[t, states + j] = (x[t, columns[j]] - x[0, columns[j]]) * weight[i, columns[j]]
            lanes[t, target] = 0.0 if np.isnan(values[t]) else values[t]
            count += 0 if np.isnan(values[t]) else 1
        rates, start = np.empty((4, target + 1)), np.zeros((2 + period[i], target + 1))
        for j in range(target + 1):
            for row in range(4):
                rates[row, j] = smoothing[i, row]
        for j in range(states):
            start[j, j] = -1.0
        run_filter(values, rates, start, lanes)

        gram = _gram(values, lanes)
        for j in range(1, target):
            gram[j, j] += STATE_RIDGE if j < states else REGRESSOR_RIDGE
        solution = _solve(gram, target, states if select else target, count, size[i])

        for j in range(states):
            state[i, j] = solution[j]
        for j in range(k):
            coefficients[i, columns[j]] = solution[states + j] * weight[i, columns[j]]
        for t in range(len(values)):
            prediction = (0.0 if np.isnan(values[t]) else values[t]) - lanes[t, target]
            for j in range(target):
                prediction += solution[j] * lanes[t, j]
            fitted[i, first + t] = prediction
            effect = 0.0
            for j in range(weight.shape[1]):
                effect += coefficients[i, j] * (x[t, j] - x[0, j])
            adjusted[i, first + t] -= effect
    return state, coefficients, adjusted, fitted


@compiled()
def squared_errors(y: Array, candidates: Array, period: Array, state: Array) -> Array:
    """Sum of squared one-step errors, (n, L), for (n, 4, L) candidate smoothing parameters."""
    width = candidates.shape[2]
    sse, buffer = np.zeros((len(y), width)), np.empty((y.shape[1], width))
    for i in range(len(y)):
        first = _first_known(y[i])
        values, lanes = y[i, first:], buffer[first:]
        start = np.empty((2 + period[i], width))
        for row in range(len(start)):
            for j in range(width):
                start[row, j] = state[i, row]
        for t in range(len(values)):
            value = 0.0 if np.isnan(values[t]) else values[t]
            for j in range(width):
                lanes[t, j] = value
        run_filter(values, candidates[i], start, lanes)
        for t in range(len(values)):
            if not np.isnan(values[t]):
                for j in range(width):
                    sse[i, j] += lanes[t, j] ** 2
    return sse
