"""The split kernel: draw A given A + B = z, for many totals z at once.

Weights are computed once per row of a table, and each draw inverts its row's distribution function.

- Totals up to `EXACT` have a row each, and follow the conditional distribution exactly.
- Larger totals share rows that lie a fraction of a standard deviation apart. A share is drawn for the
  row's total and applied to the draw's own, so the cost does not grow with the counts.
- Far outside the marginals, conditioning would hand the whole excess to the heavier tail. So the table
  ends `_REACH` deviations from the mean, and the excess is shared in proportion to the means.

Random numbers are hashes of a key per node and a key per draw. They do not depend on how the work is cut
up between threads or machines.
"""

import math

import numpy as np

from sktime_coherent._core.compiled import compiled
from sktime_coherent._core.draws.seeds import mix
from sktime_coherent._core.split.copula import strip_density
from sktime_coherent._core.split.marginals import EXACT, MAX_CELLS, tabulate
from sktime_coherent._core.typing import Array

MEANS, VARIANCES = slice(0, 2), slice(2, 4)
THETA, N_COLUMNS = 4, 5
"""The columns of a node's law: the moments of A and B, and Plackett's θ."""

_REACH = 6.0
_NEGLIGIBLE = 1e-9
_MAX_ROWS = 256
_ROW = 2 * MAX_CELLS + 8
_GUIDE_BITS = 7
_GUIDE = 1 << _GUIDE_BITS
_ONE = 1 << 24
"""Uniform numbers and probabilities are integers out of this."""

kernel = compiled(fastmath=True)


def workspace() -> tuple[Array, ...]:
    """Scratch space for `split_nodes`, one per thread."""
    return (
        np.empty((8, MAX_CELLS + 1)),
        np.empty((MAX_CELLS, MAX_CELLS)),
        np.empty(_MAX_ROWS * _ROW, np.uint32),
        np.empty((_MAX_ROWS * _ROW, 2)),
        np.empty(_MAX_ROWS * _GUIDE, np.uint32),
    )


@kernel
def split_nodes(
    draws: Array,
    rows: Array,
    laws: Array,
    node_keys: Array,
    draw_keys: Array,
    marginals: Array,
    joint: Array,
    cumulative: Array,
    lines: Array,
    guide: Array,
) -> None:
    """Split rows of `draws` in place, one node after another.

    Parameters
    ----------
    draws : (rows, n) integer array
    rows : (nodes, 2) integer array
        A node's first row holds its totals and receives half A. Its second row receives half B.
    laws : (nodes, N_COLUMNS) array
    node_keys : (nodes,) uint32 array
    draw_keys : (n,) uint32 array
    marginals, joint, cumulative, lines, guide
        From `workspace`.
    """
    n = draws.shape[1]
    uniform, row_of, cell_of = np.empty(n, np.uint32), np.empty(n, np.uint32), np.empty(n, np.uint32)
    shares = np.empty(n)
    knots, offsets = np.empty(_MAX_ROWS), np.empty(_MAX_ROWS, np.uint32)
    for node in range(len(rows)):
        a, b = draws[rows[node, 0]], draws[rows[node, 1]]
        mean_a, mean_b = laws[node, 0], laws[node, 1]
        smallest, largest = a[0], a[0]
        for j in range(n):
            smallest, largest = min(smallest, a[j]), max(largest, a[j])
        if largest == 0 or min(mean_a, mean_b) < _NEGLIGIBLE:
            to_b = mean_b > mean_a
            for j in range(n):
                b[j] = a[j] if to_b else 0
                a[j] -= b[j]
            continue

        variance_a, variance_b = max(laws[node, 2], mean_a), max(laws[node, 3], mean_b)
        mean, spread = mean_a + mean_b, math.sqrt(variance_a) + math.sqrt(variance_b)
        low = float(math.floor(max(mean - _REACH * spread, 0.0)))
        high = float(math.ceil(mean + _REACH * (spread + max(variance_a / mean_a, variance_b / mean_b))))
        exact = low == 0.0 and largest <= min(EXACT, high)
        if exact:
            first, last = int(smallest), int(largest)
            for j in range(n):
                row_of[j] = a[j]
            for row in range(first, last + 1):
                knots[row] = row
        else:
            # Rows can lie further apart where the halves' shares hardly depend on the total.
            drift = abs(variance_a / (variance_a + variance_b) - mean_a / mean) + abs(laws[node, THETA] - 1.0)
            gap = max(0.25, min(1.0, 0.05 / (drift + 1e-9))) * spread / mean
            low = max(low, float(math.floor(mean / 16.0))) if mean > 4 * EXACT else low
            first, last = _share_rows(a, low, high, gap, row_of, knots)

        count_a = tabulate(mean_a, variance_a, knots[last], marginals[0], marginals[1], marginals[2])
        count_b = tabulate(mean_b, variance_b, knots[last], marginals[3], marginals[4], marginals[5])
        _join(marginals, count_a, count_b, laws[node, THETA], knots[last], joint)
        used = 0
        for row in range(first, last + 1):
            if knots[row] >= 0.0:
                offsets[row] = used
                used = _condition(
                    knots[row], marginals, count_a, count_b, joint, cumulative, lines, used, guide, row
                )

        for j in range(n):
            uniform[j] = mix(np.uint32(node_keys[node] ^ draw_keys[j])) >> 8
        if exact:
            for j in range(n):
                cell_of[j] = _look_up(row_of[j], uniform[j], guide, cumulative) - offsets[row_of[j]]
            for j in range(n):
                a[j], b[j] = cell_of[j], a[j] - cell_of[j]
        else:
            for j in range(n):
                cell = _look_up(row_of[j], uniform[j], guide, cumulative)
                shares[j] = lines[cell, 0] + lines[cell, 1] * uniform[j]
            _apportion(a, b, shares, uniform, high, mean_a / mean)


@kernel
def _share_rows(
    totals: Array, low: float, high: float, gap: float, row_of: Array, knots: Array
) -> tuple[int, int]:
    """Give each total a row, and each row in use its total (-1 if unused). Return the first and last row.

    The leading bits of a float are a cheap logarithm: they give rows a relative `gap` apart.
    """
    start = np.int64(np.float32(max(low, EXACT + 1.0)).view(np.int32))
    stop = np.int64(np.float32(max(high, EXACT + 1.0)).view(np.int32))
    shift = max(0, min(21, 23 + math.floor(math.log2(gap))))
    while (stop >> shift) - (start >> shift) > _MAX_ROWS - EXACT - 2:
        shift += 1
    base = np.int32((start >> shift) - EXACT - 1)
    floor, ceiling = np.float32(low), np.float32(high)
    for j in range(len(totals)):
        z = np.float32(min(max(np.float32(totals[j]), floor), ceiling))
        row_of[j] = np.int32(z) if z <= EXACT else np.int32((z.view(np.int32) >> shift) - base)
    knots[:] = -1.0
    for j in range(len(totals)):
        knots[row_of[j]] = 0.0
    first, last = _MAX_ROWS, 0
    for row in range(_MAX_ROWS):
        if knots[row] == 0.0:
            first, last = min(first, row), row
            middle = np.int32(((row + base) << shift) + ((1 << shift) >> 1)).view(np.float32)
            knots[row] = row if row <= EXACT else min(max(math.floor(middle), low, EXACT + 1.0), high)
    return first, last


@kernel
def _join(marginals: Array, count_a: int, count_b: int, theta: float, limit: float, joint: Array) -> None:
    """The probability of one pair of counts in each pair of cells whose sum can be at most `limit`."""
    edges_a, density_a, cdf_a = marginals[0], marginals[1], marginals[2]
    edges_b, density_b, cdf_b = marginals[3], marginals[4], marginals[5]
    roots = marginals[6:]
    for i in range(count_a):
        while count_b > 0 and edges_a[i] + edges_b[count_b - 1] > limit:
            count_b -= 1
        strip_density(theta, cdf_a[i], cdf_a[i + 1], cdf_b, count_b, roots, joint[i])
        for j in range(count_b):
            joint[i, j] *= density_a[i] * density_b[j]


@kernel
def _condition(
    z: float,
    marginals: Array,
    count_a: int,
    count_b: int,
    joint: Array,
    cumulative: Array,
    lines: Array,
    used: int,
    guide: Array,
    row: int,
) -> int:
    """Append the row for total `z` to the table, and return the new number of entries.

    Entry c covers a range of values of A, and the uniform numbers u below ``cumulative[c]`` that no earlier
    entry does. A's share of z is then ``lines[c, 0] + lines[c, 1] * u``. `guide` points at or just before
    the entry of a number.
    """
    edges_a, edges_b = marginals[0], marginals[3]
    start = a = max(edges_a[0], z - edges_b[count_b] + 1.0)
    i, j, entry, total = 0, count_b - 1, np.uint64(used), 0.0
    while i < count_a and edges_a[i + 1] <= a:
        i += 1
    while j >= 0 and edges_b[j] > z - a:
        j -= 1
    while i < count_a and j >= 0:
        end_a, end_b = edges_a[np.uint64(i + 1)], z - edges_b[np.uint64(j)] + 1.0
        end = min(end_a, end_b)
        total += (end - a) * joint[np.uint64(i), np.uint64(j)]
        lines[entry, 0], lines[entry, 1], a = end, total, end
        entry += np.uint64(1)
        i += end_a <= end_b
        j -= end_b <= end_a
    stop = int(np.int64(entry))
    if total < 1e-290:  # underflow: split by the ends of the marginals, which is always valid
        start = float(math.floor(z * edges_a[count_a] / max(edges_a[count_a] + edges_b[count_b], 1.0)))
        lines[used, 0], stop, total = start + 1.0, used + 1, 1.0

    pointers = guide[row * _GUIDE : (row + 1) * _GUIDE]
    pointers[:] = 0
    scale, per_unit, below = _ONE / total, 1.0 / max(z, 1.0), 0
    for c in range(used, stop):
        entry = np.uint64(c)
        end = lines[entry, 0]
        bound = min(int(lines[entry, 1] * scale + 0.5), _ONE) if c < stop - 1 else _ONE
        slope = (end - start - 1.0) * per_unit / max(bound - below, 1)
        cumulative[entry], lines[entry, 0], lines[entry, 1] = bound, start * per_unit - slope * below, slope
        start, below = end, bound
        passed = (bound + (_ONE >> _GUIDE_BITS) - 1) >> (24 - _GUIDE_BITS)
        if passed < _GUIDE:
            pointers[np.uint64(passed)] = c + 1
    pointer = np.uint32(used)
    for g in range(_GUIDE):
        pointer = max(pointer, pointers[g])
        pointers[g] = pointer
    return stop


@compiled(inline="always")
def _look_up(row: int, u: int, guide: Array, cumulative: Array) -> np.uint64:
    """The entry of `row` that covers the uniform number `u`."""
    cell = np.uint64(guide[np.uint64((row << _GUIDE_BITS) + (u >> (24 - _GUIDE_BITS)))])
    while cumulative[cell] <= u:
        cell += np.uint64(1)
    return cell


@kernel
def _apportion(a: Array, b: Array, shares: Array, uniform: Array, reach: float, usual_share: float) -> None:
    """Give A its drawn share of each total up to `reach`, and its usual share beyond, rounded at random."""
    for j in range(len(a)):
        z = float(a[j])
        part = shares[j] * min(z, reach) + usual_share * max(z - reach, 0.0)
        part = min(max(np.floor(part + (np.int32(uniform[j] & 255) + 0.5) / 256.0), 0.0), z)
        a[j], b[j] = part, z - part
