"""Least trimmed squares: the splits of each curve's rows into ordinary ones and outliers.

A line of `sizes` holds one curve's scaled residuals. A line of `kept` is 1 at its ordinary rows,
and 0 at the rest. `odds` is minus the log prior odds of each number of outliers.
"""

import math

import numpy as np

from curvewise.kernels.arrays import Cube, IntMatrix, IntVector, Matrix, OutCube, OutMatrix, Vector
from curvewise.kernels.compiling import BORROW, FUSE, REORDER, kernel, routine
from curvewise.kernels.loops import short_loops, unrolled_loops

# What the history holds of a split that has been fitted. KEY is a hash of its outliers.
KEY, COST, IS_LOOSE = range(3)
# A split that cost this much more than another curve now promises had found a poor optimum.
_SLACK = 3.0
# No row is an outlier within this many standard deviations of the ordinary ones.
_APART = 3.0


@routine(FUSE | BORROW)
def _ordinary_cost(count: int, squares: float, effective: float, is_estimated: bool) -> float:
    """-log(probability) of normal rows. An outlier of any order of magnitude adds log(size)."""
    if is_estimated:
        return 0.5 * (count - effective) * (math.log(squares / count + 1e-300) + 1.0)
    return 0.5 * squares


@kernel(FUSE | BORROW)
def likeliest(
    ranked: Matrix, effective: Vector, odds: Vector, is_estimated: bool, out: OutMatrix
) -> None:
    """From sorted sizes, write the greatest ordinary one and the cost of each likeliest split."""
    total = ranked.shape[1]
    for job in range(len(ranked)):
        sizes, squares, logs, least = ranked[job], 0.0, 0.0, math.inf
        fewest, out[job, 0] = 0.5 * (total + effective[job] + 1.0), math.inf
        for i in range(total):
            count, squares = i + 1, squares + sizes[i] * sizes[i]
            # Costs are all short by the logs of the sizes after the first split, until the end.
            logs += math.log(sizes[i]) if least < math.inf else 0.0
            apart = _APART * _APART * (squares / count if is_estimated else 1.0)
            if count == total or (count >= fewest and sizes[count] * sizes[count] >= apart):
                cost = _ordinary_cost(count, squares, effective[job], is_estimated)
                cost += odds[total - count] - logs
                if cost < least:
                    least, out[job, 0] = cost, sizes[i]
        out[job, 1] = least + logs


@routine(FUSE | BORROW)
def _look_up(history: Matrix, kept: Vector) -> tuple[float, int]:
    """The key of a split, and its place in one curve's history, or else the first free place."""
    unrolled_loops()
    key, place = 0, 0
    for i in range(len(kept)):
        if kept[i] == 0.0:
            key = (key * 1_000_003 + i + 1) % 4_398_046_511_093
    while history[place, COST] < math.inf and history[place, KEY] != key:
        place += 1
    return float(key), place


@kernel(FUSE | BORROW)
def record(
    sizes: Matrix,
    effective: Vector,
    odds: Vector,
    is_estimated: bool,
    splits: Matrix,
    jobs: IntVector,
    kept: OutMatrix,
    history: OutCube,
    out: OutMatrix,
) -> None:
    """Enter the fits of the rows `kept` in their curves' histories, and keep the next `splits`.

    Writes where each was entered, or -1 if it failed or that split has been fitted as well before;
    and whether the next split is still to be fitted.
    """
    unrolled_loops()
    total = sizes.shape[1]
    for job in range(len(jobs)):
        own, count, squares, edge, cost = history[jobs[job]], 0, 0.0, 0.0, 0.0
        for i in range(total):
            if kept[job, i] != 0.0:
                count, squares = count + 1, squares + sizes[job, i] * sizes[job, i]
                edge = max(edge, sizes[job, i])
        key, place = _look_up(own, kept[job])
        gained = -count
        for i in range(total):
            cost += 0.0 if kept[job, i] != 0.0 else math.log(max(sizes[job, i], edge))
            kept[job, i] = sizes[job, i] <= splits[job, 0]
            gained += sizes[job, i] <= splits[job, 0]
        cost += _ordinary_cost(count, squares, effective[job], is_estimated) + odds[total - count]
        out[job, 0], out[job, 1] = -1.0, 0.0
        if cost < own[place, COST] and effective[job] >= 0.0:
            own[place, KEY], own[place, COST] = key, cost
            own[place, IS_LOOSE], out[job, 0] = gained > total // 50, place
            out[job, 1] = own[_look_up(own, kept[job])[1], COST] >= splits[job, 1] + _SLACK


@routine(FUSE | BORROW)
def _solve_subset(block: Matrix, subset: IntVector, products: OutMatrix) -> None:
    """Leave the step that passes through these rows in the last column of `products`."""
    short_loops()
    size, trace = np.uint64(len(subset)), 0.0
    for j in range(size):
        for k in range(j, size + np.uint64(1)):
            product = 0.0
            for i in range(size):
                product += block[j, np.uint64(subset[i])] * block[k, np.uint64(subset[i])]
            products[j, k] = products[k, j] = product
        trace += products[j, j]
    for j in range(size):
        # Rows that repeat one another would make the system singular.
        reciprocal = 1.0 / (products[j, j] + 1e-12 * trace + 1e-300)
        for k in range(j + np.uint64(1), size + np.uint64(1)):
            share = products[j, k] * reciprocal
            for i in range(size):
                products[i, k] -= products[i, j] * share
            products[j, k] = share


@routine(REORDER | BORROW)
def _capped(gaps: Vector, cap: float, count: int) -> tuple[float, int]:
    """A floor under the sum of the `count` least squares, and how many are within the `cap`.

    The floor is that sum itself if the cap is the greatest of them.
    """
    excess, within = 0.0, 0
    for i in range(len(gaps)):
        square = gaps[i] * gaps[i]
        excess += square - cap if square <= cap else 0.0
        within += square <= cap
    return excess + count * cap, within


@kernel(FUSE | BORROW)
def best_steps(
    blocks: Cube, subsets: IntMatrix, few: Cube, count: int, room: OutMatrix, steps: OutMatrix
) -> None:
    """For each `[directions | residuals]`, write the best step that passes through a subset.

    It has the least sum of the `count` least squares on the rows `few`. `room` is like one of
    those, and at least square.
    """
    size = subsets.shape[1]
    gaps = room[size, : few.shape[2]]
    for job in range(len(blocks)):
        least, cap = math.inf, 0.0
        for subset in range(len(subsets)):
            _solve_subset(blocks[job], subsets[subset], room)
            for i in range(len(gaps)):
                gaps[i] = few[job, size, i]
            for j in range(size):
                step = room[j, size]
                for i in range(len(gaps)):
                    gaps[i] -= step * few[job, j, i]
            if not _capped(gaps, cap, count)[0] < least:
                continue
            low, high, trimmed = -1.0, math.inf, math.inf
            for i in range(len(gaps)):
                square = gaps[i] * gaps[i]
                if low < square < high:
                    floor, within = _capped(gaps, square, count)
                    if within < count:
                        low = square
                    else:
                        high, trimmed = square, floor
            if trimmed < least:
                least, cap = trimmed, high
                for j in range(size):
                    steps[job, j] = room[j, size]
