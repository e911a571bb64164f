"""Inner products and combinations of long vectors, which are the rows of a matrix.

BLAS does the same, but its threads go on spinning afterwards and starve the other kernels.
"""

import numpy as np

from curvewise.kernels.arrays import Matrix, OutMatrix, OutVector, Vector
from curvewise.kernels.compiling import FUSE, REORDER, kernel

_STRIP = 1024


@kernel(REORDER)
def add_overlaps(out: OutMatrix, block: Matrix, rows: Matrix, start: int, stop: int) -> None:
    """Add `block[:, start:stop] @ rows[:, start:stop].T` to `out`."""
    last = len(rows) - 1
    for left in range(start, stop, _STRIP):
        low, high = np.uint64(left), np.uint64(min(left + _STRIP, stop))
        for j in range(0, len(rows), 4):
            j1, j2, j3 = min(j + 1, last), min(j + 2, last), min(j + 3, last)
            for k in range(len(block)):
                a = b = c = d = 0.0
                for i in range(low, high):
                    v = block[k, i]
                    a, b = a + v * rows[j, i], b + v * rows[j1, i]
                    c, d = c + v * rows[j2, i], d + v * rows[j3, i]
                sums = (a, b, c, d)
                for step in range(min(4, len(rows) - j)):
                    out[k, j + step] += sums[step]


@kernel(FUSE)
def add_combination(out: OutVector, weights: Vector, rows: Matrix, start: int, stop: int) -> None:
    """Add `weights @ rows[:, start:stop]` to that part of `out`."""
    for left in range(start, stop, _STRIP):
        for j in range(len(rows)):
            weight = weights[j]
            for i in range(np.uint64(left), np.uint64(min(left + _STRIP, stop))):
                out[i] += weight * rows[j, i]


@kernel(FUSE)
def combine(out: OutMatrix, weights: Matrix, rows: Matrix, start: int, stop: int) -> None:
    """Write columns `start` to `stop` of `weights @ rows`. `out` may overlap `rows`."""
    last = len(rows) - 1
    sums = np.zeros((len(out), _STRIP))
    for left in range(start, stop, _STRIP):
        low, count = np.uint64(left), np.uint64(min(_STRIP, stop - left))
        for j in range(0, len(rows), 4):
            j1, j2, j3 = min(j + 1, last), min(j + 2, last), min(j + 3, last)
            for k in range(len(out)):
                a, b = weights[k, j], weights[k, j1] * (j1 > j)
                c, d = weights[k, j2] * (j2 > j1), weights[k, j3] * (j3 > j2)
                for i in range(count):
                    at = low + i
                    sums[k, i] += (a * rows[j, at] + b * rows[j1, at]) + (
                        c * rows[j2, at] + d * rows[j3, at]
                    )
        for k in range(len(out)):
            for i in range(count):
                out[k, low + i] = sums[k, i]
                sums[k, i] = 0.0
