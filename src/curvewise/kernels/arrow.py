"""Damped steps of a block-arrow triangle.

A stack holds a triangle for each group: over its `own` columns, the shared ones and the response.
`places` gives the parameter of each column.
"""

import numpy as np

from curvewise.kernels.arrays import Cube, IntMatrix, OutMatrix, OutVector, Vector
from curvewise.kernels.compiling import FUSE, kernel, routine
from curvewise.kernels.householder import absorb_range


@kernel(FUSE)
def add_up(sums: OutMatrix, stack: Cube, places: IntMatrix) -> float:
    """Add each column's products with itself and with the response; return the response's own."""
    count, width = places.shape
    squares = 0.0
    for group in range(count):
        for i in range(width + 1):
            for j in range(width):
                sums[0, places[group, j]] += stack[group, i, j] * stack[group, i, j]
                sums[1, places[group, j]] += stack[group, i, j] * stack[group, i, width]
            squares += stack[group, i, width] * stack[group, i, width]
    return squares


@routine(FUSE)
def _substitute(step: OutVector, triangle: OutMatrix, places: IntMatrix, count: int) -> None:
    """Solve the first `count` lines. A column that is all zeros keeps the step that it has."""
    width = len(places)
    for j in range(count - 1, -1, -1):
        value = triangle[j, width]
        for k in range(j + 1, width):
            value -= triangle[j, k] * step[places[k]]
        if triangle[j, j] != 0.0:
            step[places[j]] = value / triangle[j, j]


@kernel(FUSE)
def solve(
    step: OutVector, stack: Cube, places: IntMatrix, own: int, damping: Vector
) -> tuple[float, float]:
    """Minimise |J d - r|² + |damping d|². Where the damping is negative, d stays as it is.

    Returns the fall in the residual sum, and what remains of it.
    """
    count, width = places.shape
    shared = width - own
    reduced, block = np.zeros(stack.shape), np.empty((width + 1, 2 * width + 1))
    joint, tails = np.zeros((shared + 1, shared + 1)), np.empty((shared + 1, count * (shared + 1)))
    for group in range(count):
        block.fill(0.0)
        for i in range(width + 1):
            block[width, i] = stack[group, i, width]
        for j in range(width):
            weight = damping[places[group, j]]
            if weight >= 0.0 and (j < own or group == 0):
                block[j, width + 1 + j] = weight
            for i in range(width + 1):
                if weight >= 0.0:
                    block[j, i] = stack[group, i, j]
                else:
                    block[width, i] -= stack[group, i, j] * step[places[group, j]]
        absorb_range(reduced[group], block, 0, 2 * width + 1)
        for i in range(shared + 1):
            for j in range(shared + 1):
                tails[j, group * (shared + 1) + i] = reduced[group, own + i, own + j]
    absorb_range(joint, tails, 0, tails.shape[1])
    _substitute(step, joint, places[0, own:], shared)
    fall = rest = 0.0
    for group in range(count):
        _substitute(step, reduced[group], places[group], own)
        for i in range(width + 1):
            move = 0.0
            for j in range(width):
                move += stack[group, i, j] * step[places[group, j]]
            gap = stack[group, i, width] - move
            fall, rest = fall + move * (gap + stack[group, i, width]), rest + gap * gap
    return fall, rest
