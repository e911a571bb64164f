"""A linear fit for each of many curves, without returning to Python."""

import math
from typing import Annotated, TypeAlias

import numpy as np
from numpy.typing import NDArray

from curvewise.kernels.arrays import (
    Cube,
    Layout,
    Matrix,
    OutIntVector,
    OutMatrix,
    OutVector,
    Vector,
)
from curvewise.kernels.chebyshev import fill_exactly, to_powers
from curvewise.kernels.compiling import BORROW, REORDER, kernel, routine
from curvewise.kernels.fingerprint import scan
from curvewise.kernels.small import solve

OutMask: TypeAlias = Annotated[NDArray[np.bool_], Layout("boolean", 1, writable=True)]

# The relative error that taking squares from squares may leave in a residual sum.
_TOLERANCE = 1e-10


@kernel(BORROW)
def scan_blocks(
    fingerprints: OutIntVector, values: Vector, width: int, lowest: float, highest: float
) -> bool:
    """Write a fingerprint of each block, and say whether all values are strictly within limits."""
    is_within = True
    for block in range(len(fingerprints)):
        low, high, fingerprints[block] = scan(values[block * width : (block + 1) * width])
        is_within &= lowest < low <= high < highest
    return is_within


@kernel(REORDER)
def project(
    y: Matrix,
    readers: Matrix,
    weights: Vector,
    directions: Matrix,
    offset: Vector,
    defect: float,
    to_params: Matrix,
    base: Vector,
    unscaled: Vector,
    dof: float,
    params: OutMatrix,
    errors: OutMatrix,
    rss: OutVector,
    counts: OutIntVector,
    ok: OutMask,
) -> int:
    """Fit curves by their products with `readers`: the shared `directions` times the weights.

    Those are orthonormal but for the `defect`. `offset`, which may be empty, and `base` are the
    curve and the parameters for y = 0. `dof` is infinite if the noise is known. Returns how
    many are `ok`, which one with a missing point is not.
    """
    gaps, (size, rank) = np.empty(y.shape[1]), to_params.shape
    along, fitted = np.empty(rank), 0
    for job in range(len(y)):
        squares = explained = 0.0
        for i in range(y.shape[1]):
            squares += (weights[i] * y[job, i]) * (weights[i] * y[job, i])
        for k in range(rank):
            product = 0.0
            for i in range(y.shape[1]):
                product += readers[k, i] * y[job, i]
            along[k] = product
            explained += product * product
        rest = squares - explained
        if len(offset) or defect * squares > _TOLERANCE * rest:
            for i in range(y.shape[1]):
                gaps[i] = weights[i] * y[job, i]
            rest = _residual_sum(gaps, along, directions, offset, defect < math.inf)
        rss[job], counts[job], ok[job], scale = rest, y.shape[1], rest < math.inf, 1.0
        fitted += rest < math.inf
        if dof < math.inf:
            scale = math.sqrt(rest / dof) if dof > 1e-9 * y.shape[1] else math.inf
        for j in range(size):
            value = base[j]
            for k in range(rank):
                value += to_params[j, k] * along[k]
            params[job, j] = value
            errors[job, j] = unscaled[j] * scale if 0 < unscaled[j] < math.inf else unscaled[j]
    return fitted


@routine(REORDER | BORROW)
def _residual_sum(
    gaps: OutVector, along: OutVector, directions: Matrix, offset: Vector, corrects: bool
) -> float:
    """Take the curve off `gaps`. What is then left along the directions was lost to rounding."""
    for i in range(len(offset)):
        gaps[i] -= offset[i]
    for k in range(len(along)):
        reach = along[k]
        for i in range(len(gaps)):
            gaps[i] -= reach * directions[k, i]
    rest = 0.0
    for i in range(len(gaps)):
        rest += gaps[i] * gaps[i]
    for k in range(len(along) * corrects):
        lost = 0.0
        for i in range(len(gaps)):
            lost += gaps[i] * directions[k, i]
        along[k] += lost
        rest -= lost * lost
    return 0.0 if rest < 0.0 else rest


@routine()
def find_whole(kept: OutIntVector, x: Matrix, y: Vector, sigmas: Vector) -> int:
    """List the points that have no NaN, and count them. `sigmas` may be empty."""
    count = 0
    for i in range(len(y)):
        is_whole = y[i] == y[i] and (len(sigmas) == 0 or sigmas[i] == sigmas[i])
        for column in range(x.shape[1]):
            is_whole &= x[i, column] == x[i, column]
        kept[count] = i
        count += is_whole
    return count


@kernel()
def solve_bases(
    x: Cube,
    y: Matrix,
    sigmas: Matrix,
    columns: Cube,
    conversion: Cube,
    span: Vector,
    params: OutMatrix,
    errors: OutMatrix,
    rss: OutVector,
    counts: OutVector,
) -> None:
    """Write each curve's fit, with unscaled errors, but leave `rss` alone where it needs care.

    x, y and `sigmas` have a line for each curve, or one for all. `columns` holds the high and low
    parts of the basis at all of x, line after line. If it is empty, the basis is a polynomial on
    the curve's own range. If there is a `span`, curves with any other range need care.
    """
    size, n = params.shape[1], y.shape[1]
    kept, room, own = np.empty(n, np.int64), np.empty(2 * size * n), np.empty((3, n))
    triangle, root = np.empty((size + 1, size + 1)), np.empty((size, size))
    coefficients, powers = np.empty(size), conversion.copy()
    for job in range(len(rss)):
        line = job * (len(x) > 1)
        places, values = x[line], y[job * (len(y) > 1)]
        deviations = sigmas[job * (len(sigmas) > 1)]
        counts[job] = count = find_whole(kept, places, values, deviations)
        low, high = math.inf, -math.inf
        for i in range(count):
            own[0, i], own[1, i] = places[kept[i], 0], values[kept[i]]
            own[2, i] = deviations[kept[i]] if len(deviations) else 1.0
            low, high = min(low, own[0, i]), max(high, own[0, i])
        if count < size or (len(span) and (low != span[0] or high != span[1])):
            continue
        block = room[: 2 * size * count].reshape(2, size, count)
        if columns.size:
            for part in range(2):
                for j in range(size):
                    for i in range(count):
                        block[part, j, i] = columns[part, j, line * n + kept[i]]
        else:
            centre, scale = 0.5 * low + 0.5 * high, 2 / (high - low)
            fill_exactly(block, own[0, :count], centre, scale)
            powers.fill(0.0)
            to_powers(powers, centre, scale)
        triangle.fill(0.0)
        root.fill(0.0)
        data = own[1, :count], own[2, : count * (len(deviations) > 0)]
        rss[job] = solve(
            block, *data, powers, triangle, root, coefficients, params[job], errors[job]
        )
