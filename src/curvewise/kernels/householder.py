"""Stable updates of an upper triangle R, so that R'R gains the products of new rows.

A block holds rows of data transposed: `block[j, i]` is column j of data row i.
"""

import math

import numpy as np

from curvewise.kernels.arrays import Matrix, OutMatrix, Vector
from curvewise.kernels.compiling import BORROW, FUSE, REORDER, kernel, routine

# Rows reflected together: few enough to stay in the fastest cache.
_PANEL = 256
# A sum of squares below this has lost its digits to underflow.
_UNDERFLOW = 1e-290


@kernel(REORDER | BORROW)
def absorb_range(triangle: OutMatrix, block: OutMatrix, start: int, stop: int) -> None:
    """Take data rows `start:stop` of the block into the triangle, destroying them."""
    width = triangle.shape[0]
    for first in range(start, stop, _PANEL):
        # Unsigned indices spare the test for wraparound, which would stop vectorisation.
        low, high = np.uint64(first), np.uint64(min(first + _PANEL, stop))
        for j in range(width):
            squares = 0.0
            for i in range(low, high):
                squares += block[j, i] * block[j, i]
            if squares < _UNDERFLOW:
                continue
            norm = math.sqrt(triangle[j, j] * triangle[j, j] + squares)
            head = triangle[j, j] + norm
            gain = 1.0 / (norm * head)
            triangle[j, j] = norm
            for k in range(j + 1, width - 1, 2):
                one, two = head * triangle[j, k], head * triangle[j, k + 1]
                for i in range(low, high):
                    one += block[j, i] * block[k, i]
                    two += block[j, i] * block[k + 1, i]
                one *= gain
                two *= gain
                triangle[j, k] = one * head - triangle[j, k]
                triangle[j, k + 1] = two * head - triangle[j, k + 1]
                for i in range(low, high):
                    block[k, i] -= one * block[j, i]
                for i in range(low, high):
                    block[k + 1, i] -= two * block[j, i]
            if (width - j) % 2 == 0:
                k = width - 1
                one = head * triangle[j, k]
                for i in range(low, high):
                    one += block[j, i] * block[k, i]
                one *= gain
                triangle[j, k] = one * head - triangle[j, k]
                for i in range(low, high):
                    block[k, i] -= one * block[j, i]


@kernel(FUSE)
def complete_block(block: OutMatrix, y: Vector, sigmas: Vector, about: Vector) -> None:
    """Put y less the curve `about` in the last line, and divide by `sigmas`; both may be empty."""
    last = block.shape[0] - 1
    for i in range(len(y)):
        block[last, i] = y[i]
    for j in range(len(about)):
        coefficient = about[j]
        for i in range(len(y)):
            block[last, i] -= coefficient * block[j, i]
    if len(sigmas):
        weights = np.empty(len(y))
        for i in range(len(y)):
            weights[i] = 1.0 / sigmas[i]
        for j in range(last + 1):
            for i in range(len(y)):
                block[j, i] *= weights[i]


@kernel(FUSE)
def rotate_in(triangle: OutMatrix, rows: Matrix, weight: float) -> None:
    """Take `weight * rows` (one data row a line) into the triangle by Givens rotations.

    Slower than `absorb_range`, but it skips zeros and stays accurate when rows differ hugely in
    size, as those of a penalty do.
    """
    width = triangle.shape[0]
    row = np.empty(width)
    for index in range(rows.shape[0]):
        for k in range(width):
            row[k] = weight * rows[index, k]
        for j in range(width):
            if row[j] == 0.0:
                continue
            norm = hypotenuse(triangle[j, j], row[j])
            cosine, sine = triangle[j, j] / norm, row[j] / norm
            for column in range(np.uint64(j), np.uint64(width)):
                upper, lower = triangle[j, column], row[column]
                triangle[j, column] = cosine * upper + sine * lower
                row[column] = cosine * lower - sine * upper


@routine(inline=True)
def hypotenuse(a: float, b: float) -> float:
    """`math.hypot`, which is slow, only where the plain formula would leave float64's range."""
    squares = a * a + b * b
    return math.sqrt(squares) if _UNDERFLOW < squares < math.inf else math.hypot(a, b)
