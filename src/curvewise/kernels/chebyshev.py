"""Chebyshev polynomials T_k(t) of t = (x - centre) * scale."""

import numpy as np

from curvewise.kernels.arrays import OutCube, OutMatrix, OutVector, Vector
from curvewise.kernels.compensated import exact_sum, multiply_add
from curvewise.kernels.compiling import BORROW, FUSE, REORDER, kernel, routine
from curvewise.kernels.memory import prefetch

_PANEL = 256


@kernel(FUSE | BORROW)
def fill(block: OutMatrix, x: Vector, centre: float, scale: float, degree: int) -> None:
    """Write T_0 to T_degree into the first lines of the block."""
    for i in range(len(x)):
        block[0, i] = 1.0
    if degree:
        for i in range(len(x)):
            block[1, i] = (x[i] - centre) * scale
    for k in range(2, degree + 1):
        for i in range(len(x)):
            block[k, i] = 2.0 * block[1, i] * block[k - 1, i] - block[k - 2, i]


@kernel(BORROW)
def fill_exactly(columns: OutCube, x: Vector, centre: float, scale: float) -> None:
    """Write the high and low parts of T_0, T_1, ... into `columns[0]` and `columns[1]`."""
    high, low = columns[0], columns[1]
    for i in range(len(x)):
        high[0, i], low[0, i] = 1.0, 0.0
    if len(high) > 1:
        for i in range(len(x)):
            gap, rest = exact_sum(x[i], -centre)
            high[1, i], low[1, i] = multiply_add(gap, rest, scale, 0.0, 0.0, 0.0)
    for k in range(2, len(high)):
        for i in range(len(x)):
            high[k, i], low[k, i] = multiply_add(
                2.0 * high[1, i],
                2.0 * low[1, i],
                high[k - 1, i],
                low[k - 1, i],
                -high[k - 2, i],
                -low[k - 2, i],
            )


@kernel(BORROW)
def to_powers(conversion: OutCube, centre: float, scale: float) -> None:
    """Write, over zeros, the high and low parts of the coefficient of x^j in T_k at [j, k]."""
    high, low = conversion[0], conversion[1]
    high[0, 0] = 1.0
    for k in range(1, len(high)):
        factor = scale if k == 1 else 2.0 * scale
        for j in range(k + 1):
            lower, lower_rest = (high[j - 1, k - 1], low[j - 1, k - 1]) if j else (0.0, 0.0)
            older, older_rest = (high[j, k - 2], low[j, k - 2]) if k > 1 else (0.0, 0.0)
            value, rest = multiply_add(
                high[j, k - 1], low[j, k - 1], -centre, 0.0, lower, lower_rest
            )
            value, rest = multiply_add(value, rest, factor, 0.0, -older, -older_rest)
            high[j, k], low[j, k] = exact_sum(value, rest)


@routine(FUSE | BORROW)
def _clenshaw(
    out: OutVector, x: Vector, centre: float, scale: float, coefficients: Vector, room: OutMatrix
) -> None:
    """Write the series at one panel of x. The first line of `room` is left with twice T_1."""
    twice, newer, older, last = room[0], room[1], room[2], len(coefficients) - 1
    highest = coefficients[last] if last else 0.0
    for i in range(len(x)):
        twice[i], newer[i], older[i] = 2.0 * scale * (x[i] - centre), highest, 0.0
    for k in range(last - 1, 0, -1):
        coefficient = coefficients[k]
        for i in range(len(x)):
            newer[i], older[i] = twice[i] * newer[i] + (coefficient - older[i]), newer[i]
    constant = coefficients[0]
    for i in range(len(x)):
        out[i] = 0.5 * twice[i] * newer[i] + (constant - older[i])


@kernel(FUSE)
def evaluate(out: OutVector, x: Vector, centre: float, scale: float, coefficients: Vector) -> None:
    """Write the series at x, by Clenshaw's recurrence."""
    room = np.empty((3, _PANEL + 8))
    for start in range(0, len(x), _PANEL):
        stop = start + _PANEL
        _clenshaw(out[start:stop], x[start:stop], centre, scale, coefficients, room)


@kernel(REORDER)
def gram(
    out: OutMatrix,
    x: Vector,
    y: Vector,
    sigmas: Vector,
    centre: float,
    scale: float,
    about: Vector,
) -> None:
    """Write the weighted products of T_0, T_1, ... and of y less the series `about`.

    Since 2 T_j T_k = T_(j+k) + T_|j-k|, the sums of T_0 to T_2degree give every product, and
    a row costs time in proportion to the degree, not to its square.
    """
    size = len(about)
    sums = np.zeros((3, size + 2))
    squares = 0.0
    scratch = np.ones((5, _PANEL + 8))
    twice, newer, older = scratch[0], scratch[1], scratch[2]
    weight, residual = scratch[3], scratch[4]
    for start in range(0, len(x), _PANEL):
        source, response = x[start : start + _PANEL], y[start : start + _PANEL]
        errors = sigmas[start : start + _PANEL]
        count = len(source)
        for ahead in range(start + _PANEL, start + 2 * _PANEL, 8):
            prefetch(x, ahead)
            prefetch(y, ahead)
        _clenshaw(residual, source, centre, scale, about, scratch)
        if len(sigmas):
            for i in range(count):
                weight[i] = 1.0 / (errors[i] * errors[i])
        for i in range(count):
            gap = response[i] - residual[i]
            residual[i] = weight[i] * gap
            squares += residual[i] * gap
        for i in range(count):
            older[i], newer[i] = 1.0, 0.5 * twice[i]
        for k in range(0, size, 2):
            same0 = next0 = data0 = same1 = next1 = data1 = 0.0
            for i in range(count):
                first, second = older[i], newer[i]
                third = twice[i] * second - first
                older[i], newer[i] = third, twice[i] * third - second
                same0 += weight[i] * first * first
                next0 += weight[i] * second * first
                same1 += weight[i] * second * second
                next1 += weight[i] * second * third
                data0 += residual[i] * first
                data1 += residual[i] * second
            for line, (even, odd) in enumerate(((same0, same1), (next0, next1), (data0, data1))):
                sums[line, k] += even
                sums[line, k + 1] += odd
    moments = np.empty(2 * size)
    for k in range(size):
        moments[2 * k] = 2.0 * sums[0, k] - sums[0, 0]
        moments[2 * k + 1] = 2.0 * sums[1, k] - sums[1, 0]
    for j in range(size):
        for k in range(j, size):
            out[j, k] = 0.5 * (moments[j + k] + moments[k - j])
        out[j, size] = sums[2, j]
    out[size, size] = squares
