"""A tall dense matrix, centred as it is read, times a few vectors.

Such products wait on memory. Multiplying by the matrix and by its transpose while its rows are
in the cache halves the wait, and four vectors cost little more than one.
"""

import numpy as np

from curvewise.kernels.arrays import Matrix, OutMatrix, Vector
from curvewise.kernels.compiling import FUSE, REORDER, kernel, routine
from curvewise.kernels.gram import accumulate, fill_centred
from curvewise.kernels.memory import aligned_zeros

_ROWS = 264


@kernel(FUSE)
def add_moments(sums: OutMatrix, x: Matrix, about: Vector) -> None:
    """Add the columns' sums and sums of squares, taken about `about`, to the two rows of `sums`."""
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            gap = x[i, j] - about[j]
            sums[0, j] += gap
            sums[1, j] += gap * gap


@routine(REORDER)
def _score_tile(
    tile: OutMatrix, x: Matrix, top: int, mean: Vector, vectors: Matrix, first: int
) -> None:
    """The products of four rows from `top` with four vectors from `first`. The last ones repeat."""
    i1, i2, i3 = min(top + 1, len(x) - 1), min(top + 2, len(x) - 1), min(top + 3, len(x) - 1)
    last = len(vectors) - 1
    k1, k2, k3 = min(first + 1, last), min(first + 2, last), min(first + 3, last)
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = d0 = d1 = d2 = d3 = 0.0
    for j in range(x.shape[1]):
        a, b = _less(x[top, j], mean[j]), _less(x[i1, j], mean[j])
        c, d = _less(x[i2, j], mean[j]), _less(x[i3, j], mean[j])
        v = vectors[first, j]
        a0, b0, c0, d0 = a0 + a * v, b0 + b * v, c0 + c * v, d0 + d * v
        v = vectors[k1, j]
        a1, b1, c1, d1 = a1 + a * v, b1 + b * v, c1 + c * v, d1 + d * v
        v = vectors[k2, j]
        a2, b2, c2, d2 = a2 + a * v, b2 + b * v, c2 + c * v, d2 + d * v
        v = vectors[k3, j]
        a3, b3, c3, d3 = a3 + a * v, b3 + b * v, c3 + c * v, d3 + d * v
    tile[0, 0], tile[0, 1], tile[0, 2], tile[0, 3] = a0, b0, c0, d0
    tile[1, 0], tile[1, 1], tile[1, 2], tile[1, 3] = a1, b1, c1, d1
    tile[2, 0], tile[2, 1], tile[2, 2], tile[2, 3] = a2, b2, c2, d2
    tile[3, 0], tile[3, 1], tile[3, 2], tile[3, 3] = a3, b3, c3, d3


@routine(FUSE, inline=True)
def _less(value: float, mean: float) -> float:
    """A subtraction that may not be reordered: the mean must go before any product is taken."""
    return value - mean


@routine(FUSE)
def _add_tile(out: OutMatrix, tile: Matrix, x: Matrix, top: int, mean: Vector) -> None:
    """Add `tile` times four rows from `top` to the four rows of `out`."""
    i1, i2, i3 = min(top + 1, len(x) - 1), min(top + 2, len(x) - 1), min(top + 3, len(x) - 1)
    a0, b0, c0, d0 = tile[0, 0], tile[0, 1], tile[0, 2], tile[0, 3]
    a1, b1, c1, d1 = tile[1, 0], tile[1, 1], tile[1, 2], tile[1, 3]
    a2, b2, c2, d2 = tile[2, 0], tile[2, 1], tile[2, 2], tile[2, 3]
    a3, b3, c3, d3 = tile[3, 0], tile[3, 1], tile[3, 2], tile[3, 3]
    for j in range(x.shape[1]):
        m = mean[j]
        a, b, c, d = x[top, j] - m, x[i1, j] - m, x[i2, j] - m, x[i3, j] - m
        out[0, j] = out[0, j] + a0 * a + b0 * b + c0 * c + d0 * d
        out[1, j] = out[1, j] + a1 * a + b1 * b + c1 * c + d1 * d
        out[2, j] = out[2, j] + a2 * a + b2 * b + c2 * c + d2 * d
        out[3, j] = out[3, j] + a3 * a + b3 * b + c3 * c + d3 * d


@kernel()
def score_rows(
    scores: OutMatrix, x: Matrix, mean: Vector, vectors: Matrix, start: int, stop: int
) -> None:
    """Write columns `start` to `stop` of `vectors @ (x - mean).T`."""
    tile = np.empty((4, 4))
    for top in range(start, stop, 4):
        for first in range(0, len(vectors), 4):
            _score_tile(tile, x, top, mean, vectors, first)
            for k in range(min(4, len(vectors) - first)):
                for i in range(min(4, stop - top)):
                    scores[first + k, top + i] = tile[k, i]


@kernel()
def gram_product(out: OutMatrix, x: Matrix, mean: Vector, vectors: Matrix) -> None:
    """Write `vectors @ (x - mean).T @ (x - mean)`, for at most four vectors."""
    tile = np.empty((4, 4))
    sums, aligned, centre = (
        aligned_zeros(4, len(mean)),
        aligned_zeros(4, len(mean)),
        aligned_zeros(1, len(mean))[0],
    )
    for j in range(len(mean)):
        centre[j] = mean[j]
        for k in range(len(vectors)):
            aligned[k, j] = vectors[k, j]
    for top in range(0, len(x), 4):
        _score_tile(tile, x, top, centre, aligned, 0)
        for i in range(len(x) - top, 4):
            tile[0, i] = tile[1, i] = tile[2, i] = tile[3, i] = 0.0
        _add_tile(sums, tile, x, top, centre)
    for k in range(len(vectors)):
        for j in range(len(mean)):
            out[k, j] = sums[k, j]


@kernel()
def add_narrow_gram(gram: OutMatrix, x: Matrix, mean: Vector) -> None:
    """Add `(x - mean).T @ (x - mean)` to the upper half of `gram`."""
    block = aligned_zeros(len(mean), _ROWS)
    for start in range(0, len(x), _ROWS):
        stop = min(start + _ROWS, len(x))
        fill_centred(block, x[start:stop], mean, 0)
        accumulate(gram, block, stop - start)
