"""A tall dense matrix, centred as it is read, times a few vectors.

Such products wait on memory. A band of rows is multiplied by eight vectors, and its transpose by
the result, while the next band is on its way. All that costs little more than reading the rows.
"""

import numpy as np

from curvewise.kernels.arrays import Matrix, OutMatrix, Vector
from curvewise.kernels.compiling import BORROW, FUSE, REORDER, kernel, routine
from curvewise.kernels.gram import accumulate
from curvewise.kernels.lanes import WIDTH, Lanes, fused, load, spread, store
from curvewise.kernels.memory import aligned_zeros, prefetch

_ROWS = 264
# Rows that stay in the second cache between the two products.
_BAND = 32


@kernel(FUSE)
def add_moments(sums: OutMatrix, x: Matrix, about: Vector) -> None:
    """Add the columns' sums and sums of squares, taken about `about`, to the two rows of `sums`."""
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            gap = x[i, j] - about[j]
            sums[0, j] += gap
            sums[1, j] += gap * gap


@kernel(REORDER)
def add_row_moments(sums: OutMatrix, x: Matrix, about: Vector, start: int, stop: int) -> None:
    """`add_moments` for `x[:, start:stop].T`."""
    for j in range(len(x)):
        first = second = 0.0
        for i in range(np.uint64(start), np.uint64(stop)):
            gap = _less(x[j, i], about[j])
            first, second = first + gap, second + gap * gap
        sums[0, j] += first
        sums[1, j] += second


@routine(FUSE, inline=True)
def _less(value: float, mean: float) -> float:
    """A subtraction that may not be reordered: the mean must go before any sum is taken."""
    return value - mean


@routine()
def _as_lanes(vectors: Matrix) -> OutMatrix:
    """The transpose of at most eight vectors, filled out with zeros."""
    lanes = aligned_zeros(vectors.shape[1], WIDTH)
    for k in range(len(vectors)):
        for j in range(vectors.shape[1]):
            lanes[j, k] = vectors[k, j]
    return lanes


@routine(BORROW, inline=True)
def _centre(band: OutMatrix, x: Matrix, top: int, mean: Vector) -> None:
    """Write the rows from `top` less the mean, and zeros for those that x lacks."""
    columns, count = len(mean), max(0, min(len(band), len(x) - top))
    whole = columns - columns % WIDTH
    for j in range(0, whole, WIDTH):
        centre = load(mean, j)
        for i in range(count):
            store(band, i * band.shape[1] + j, load(x, (top + i) * columns + j) - centre)
    for i in range(count):
        for j in range(np.uint64(whole), np.uint64(columns)):
            band[i, j] = x[np.uint64(top + i), j] - mean[j]
    for i in range(count, len(band)):
        for j in range(columns):
            band[i, j] = 0.0


@routine(BORROW, inline=True)
def _tile(
    numbers: Matrix, first: int, lanes: Matrix, left: int, x: Matrix, ahead: int, pace: int
) -> Lanes:
    """Eight lines, `numbers[:, first : first + 8].T @ lanes[:, left : left + 8]`.

    Meanwhile x is fetched from its flat index `ahead`, by `pace` entries for each row of `lanes`.
    """
    a = b = c = d = e = f = g = h = spread(0.0)
    at = np.uint32(first)
    for i in range(len(lanes)):
        prefetch(x, ahead + pace * i)
        v = load(lanes, i * lanes.shape[1] + left)
        a, b = fused(numbers[i, at], v, a), fused(numbers[i, at + 1], v, b)
        c, d = fused(numbers[i, at + 2], v, c), fused(numbers[i, at + 3], v, d)
        e, f = fused(numbers[i, at + 4], v, e), fused(numbers[i, at + 5], v, f)
        g, h = fused(numbers[i, at + 6], v, g), fused(numbers[i, at + 7], v, h)
    return a, b, c, d, e, f, g, h


@routine(BORROW, inline=True)
def _add_tile(sums: OutMatrix, top: int, left: int, tile: Lanes) -> None:
    for down, line in enumerate(tile):
        place = (top + down) * sums.shape[1] + left
        store(sums, place, load(sums, place) + line)


@routine(BORROW)
def _score_band(
    scores: OutMatrix, band: OutMatrix, x: Matrix, top: int, mean: Vector, lanes: Matrix, pace: int
) -> None:
    """Centre the band from `top` and write its scores. A `pace` of 8 fetches all the next band."""
    for i in range(0, _BAND, 8):
        rows, ahead = band[i : i + 8], ((top + _BAND) * 8 + i * pace) * len(mean) // 8
        _centre(rows, x, top + i, mean)
        for down, line in enumerate(_tile(rows.T, 0, lanes, 0, x, ahead, pace)):
            store(scores, (i + down) * WIDTH, line)


@kernel()
def score_rows(
    out: OutMatrix, x: Matrix, mean: Vector, vectors: Matrix, start: int, stop: int
) -> None:
    """Write columns `start` to `stop` of `vectors @ (x - mean).T`, for at most eight vectors."""
    band, scores = aligned_zeros(_BAND, len(mean)), aligned_zeros(_BAND, WIDTH)
    lanes = _as_lanes(vectors)
    for top in range(start, stop, _BAND):
        _score_band(scores, band, x, top, mean, lanes, 8)
        for k in range(len(vectors)):
            for i in range(min(_BAND, stop - top)):
                out[k, top + i] = scores[i, k]


@kernel()
def gram_product(out: OutMatrix, x: Matrix, mean: Vector, vectors: Matrix) -> None:
    """Write `vectors @ (x - mean).T @ (x - mean)`, for at most eight vectors."""
    columns = len(mean)
    band, scores = aligned_zeros(_BAND, columns), aligned_zeros(_BAND, WIDTH)
    lanes, sums = _as_lanes(vectors), aligned_zeros(WIDTH, columns)
    for top in range(0, len(x), _BAND):
        # Each of the two products fetches half of the next band.
        _score_band(scores, band, x, top, mean, lanes, 4)
        half = (top + _BAND + _BAND // 2) * columns
        for j in range(0, columns, WIDTH):
            _add_tile(sums, 0, j, _tile(scores, 0, band, j, x, half + j * _BAND // 2, 4))
    for k in range(len(vectors)):
        for j in range(columns):
            out[k, j] = sums[k, j]


@routine(BORROW, inline=True)
def _add_band_gram(sums: OutMatrix, band: OutMatrix, x: Matrix, top: int, mean: Vector) -> None:
    _centre(band, x, top, mean)
    ahead, end = (top + _BAND) * len(mean), (top + 3 * _BAND) * len(mean)
    for j in range(0, len(mean), 8):
        for k in range(j, len(mean), WIDTH):
            _add_tile(sums, j, k, _tile(band, j, band, k, x, min(ahead, end), 8))
            ahead += 8 * _BAND


@kernel()
def add_gram(gram: OutMatrix, x: Matrix, mean: Vector) -> None:
    """Add `(x - mean).T @ (x - mean)` to the upper half of `gram`."""
    columns = len(mean)
    band = aligned_zeros(_BAND, columns)
    sums = aligned_zeros(band.shape[1], columns)
    for top in range(0, len(x), _BAND):
        _add_band_gram(sums, band, x, top, mean)
    for j in range(columns):
        for k in range(j, columns):
            gram[j, k] += sums[j, k]


@kernel()
def add_gram_by_columns(gram: OutMatrix, x: Matrix, mean: Vector, start: int, stop: int) -> None:
    """`add_gram` for `x[:, start:stop].T`."""
    block = aligned_zeros(len(mean), _ROWS)
    for left in range(start, stop, _ROWS):
        low, count = np.uint64(left), min(_ROWS, stop - left)
        for j in range(len(mean)):
            centre = mean[j]
            for i in range(np.uint64(count)):
                block[j, i] = x[j, low + i] - centre
        accumulate(gram, block, count)
