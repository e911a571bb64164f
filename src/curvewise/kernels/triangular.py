"""Solving with a triangle whose last column is the response."""

import math

import numpy as np

from curvewise.kernels.arrays import Cube, Matrix, OutMatrix, OutVector, Vector
from curvewise.kernels.compensated import multiply_add
from curvewise.kernels.compiling import BORROW, FUSE, kernel


@kernel(FUSE | BORROW)
def invert(triangle: Matrix, inverse: OutMatrix, coefficients: OutVector) -> float:
    """Write the inverse (over zeros) and the solution; return how far columns depend on others.

    That is the largest ratio of a column's length to its distance from the span of the rest:
    1 for orthogonal columns, and within a modest factor of the scaled condition number.
    """
    size = len(coefficients)
    worst = 0.0
    for j in range(size - 1, -1, -1):
        if triangle[j, j] == 0.0:
            return math.inf
        inverse[j, j] = 1.0
        value = triangle[j, size]
        for k in range(j + 1, size):
            entry = triangle[j, k]
            value -= entry * coefficients[k]
            for i in range(np.uint64(k), np.uint64(size)):
                inverse[j, i] -= entry * inverse[k, i]
        coefficients[j] = value / triangle[j, j]
        reciprocal = 1.0 / triangle[j, j]
        length = reach = 0.0
        for k in range(j + 1):
            length += (triangle[k, j] * reciprocal) ** 2
        for k in range(j, size):
            reach += inverse[j, k] ** 2
            inverse[j, k] *= reciprocal
        if not length * reach < math.inf:
            return math.inf
        worst = max(worst, length * reach)
    return math.sqrt(worst)


@kernel(FUSE | BORROW)
def correct(inverse: Matrix, gradient: Vector, step: OutVector) -> float:
    """Write the least-squares step for a gradient, and return the fall in the residual sum."""
    size = len(step)
    fall = 0.0
    for j in range(size):
        step[j] = 0.0
    for k in range(size):
        along = 0.0
        for j in range(k + 1):
            along += inverse[j, k] * gradient[j]
        for j in range(k + 1):
            step[j] += inverse[j, k] * along
        fall += along * along
    return fall


@kernel()
def convert(
    conversion: Cube, high: Vector, low: Vector, root: Matrix, params: OutVector, errors: OutVector
) -> bool:
    """Write the reported parameters and their unscaled errors; say whether all are finite.

    `conversion` holds the high and low parts of an upper triangle; if empty, it is the identity.
    `low` may be empty too.
    """
    size, rank = root.shape
    row = np.empty(rank)
    finite = True
    for j in range(size):
        value = rest = 0.0
        for i in range(rank):
            row[i] = 0.0
        for k in range(j, size if conversion.size else j + 1):
            entry, tail = 1.0, 0.0
            if conversion.size:
                entry, tail = conversion[0, j, k], conversion[1, j, k]
            finite &= entry != 0.0 or k > j
            if entry != 0.0:
                small = low[k] if len(low) else 0.0
                value, rest = multiply_add(entry, tail, high[k], small, value, rest)
                for i in range(rank):
                    row[i] += entry * root[k, i]
        largest = squares = 0.0
        for i in range(rank):
            largest = max(largest, abs(row[i]))
        if largest > 0.0:
            for i in range(rank):
                squares += (row[i] / largest) ** 2
        params[j], errors[j] = value + rest, largest * math.sqrt(squares)
        finite &= math.isfinite(params[j] + errors[j])
    return finite
