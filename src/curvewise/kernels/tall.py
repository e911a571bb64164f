"""A tall dense matrix, centred as it is read, times a few vectors.

Such products wait on memory. Eight rows at a time are multiplied by eight vectors, and by their
transpose, while the next rows are on their way, so all of that costs little more than reading them.
"""

import numpy as np

from curvewise.kernels.arrays import Matrix, OutMatrix, Vector
from curvewise.kernels.compiling import BORROW, FUSE, REORDER, kernel, routine
from curvewise.kernels.gram import accumulate
from curvewise.kernels.lanes import WIDTH, Lanes, fused, load, spread, store
from curvewise.kernels.memory import aligned_zeros, prefetch

_ROWS = 264
# Rows that stay in the second cache between the two products, and columns that stay in the first.
_BAND, _STRIP = 32, 128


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
def _centre(panel: OutMatrix, x: Matrix, top: int, left: int, mean: Vector) -> None:
    """Write the part of x from `top` and `left`, less its `mean`. Rows past the end are zeros."""
    columns, count = len(mean), max(0, min(len(panel), len(x) - top))
    whole = columns - columns % WIDTH
    for j in range(0, whole, WIDTH):
        centre = load(mean, j)
        for i in range(count):
            store(
                panel, i * panel.shape[1] + j, load(x, (top + i) * x.shape[1] + left + j) - centre
            )
    for i in range(count):
        for j in range(np.uint64(whole), np.uint64(columns)):
            panel[i, j] = x[np.uint64(top + i), np.uint64(left) + j] - mean[j]
    for i in range(count, len(panel)):
        for j in range(columns):
            panel[i, j] = 0.0


@routine(BORROW, inline=True)
def _add_scores(scores: OutMatrix, panel: Matrix, lanes: Matrix, x: Matrix, ahead: int) -> None:
    """Add each of eight rows times the vectors. Half as many entries of x are fetched meanwhile."""
    a, b, c, d, e, f, g, h = _lines(scores)
    for j in range(len(lanes)):
        prefetch(x, ahead + 4 * j)
        v = load(lanes, j * WIDTH)
        a, b = fused(panel[0, j], v, a), fused(panel[1, j], v, b)
        c, d = fused(panel[2, j], v, c), fused(panel[3, j], v, d)
        e, f = fused(panel[4, j], v, e), fused(panel[5, j], v, f)
        g, h = fused(panel[6, j], v, g), fused(panel[7, j], v, h)
    for i, line in enumerate((a, b, c, d, e, f, g, h)):
        store(scores, i * WIDTH, line)


@routine(BORROW, inline=True)
def _add_rows(sums: OutMatrix, panel: Matrix, scores: Matrix, x: Matrix, ahead: int) -> None:
    """Add each of eight rows times its scores, and fetch as `_add_scores` does."""
    a, b, c, d, e, f, g, h = _lines(scores)
    for j in range(len(sums)):
        prefetch(x, ahead + 4 * j)
        even, odd = fused(panel[0, j], a, load(sums, j * WIDTH)), panel[1, j] * b
        even, odd = fused(panel[2, j], c, even), fused(panel[3, j], d, odd)
        even, odd = fused(panel[4, j], e, even), fused(panel[5, j], f, odd)
        even, odd = fused(panel[6, j], g, even), fused(panel[7, j], h, odd)
        store(sums, j * WIDTH, even + odd)


@routine(BORROW, inline=True)
def _lines(tile: Matrix) -> Lanes:
    a, b, c, d = load(tile, 0), load(tile, WIDTH), load(tile, 2 * WIDTH), load(tile, 3 * WIDTH)
    e, f = load(tile, 4 * WIDTH), load(tile, 5 * WIDTH)
    return a, b, c, d, e, f, load(tile, 6 * WIDTH), load(tile, 7 * WIDTH)


@routine(BORROW)
def _score_band(
    scores: OutMatrix, panel: OutMatrix, x: Matrix, top: int, mean: Vector, lanes: Matrix
) -> None:
    """Write the scores of the band from `top`, and fetch the first half of the next."""
    for i in range(_BAND):
        store(scores, i * WIDTH, spread(0.0))
    ahead = (top + _BAND) * len(mean)
    for left in range(0, len(mean), _STRIP):
        centres, strip = mean[left : left + _STRIP], lanes[left : left + _STRIP]
        for i in range(0, _BAND, 8):
            _centre(panel, x, top + i, left, centres)
            _add_scores(scores[i:], panel, strip, x, ahead)
            ahead += 4 * len(strip)


@routine(BORROW)
def _add_band(
    sums: OutMatrix, panel: OutMatrix, x: Matrix, top: int, mean: Vector, scores: Matrix
) -> None:
    """Add the band from `top` times its scores, and fetch the second half of the next."""
    ahead = (top + _BAND + _BAND // 2) * len(mean)
    for left in range(0, len(mean), _STRIP):
        centres, strip = mean[left : left + _STRIP], sums[left : left + _STRIP]
        for i in range(0, _BAND, 8):
            _centre(panel, x, top + i, left, centres)
            _add_rows(strip, panel, scores[i:], x, ahead)
            ahead += 4 * len(strip)


@kernel()
def score_rows(
    scores: OutMatrix, x: Matrix, mean: Vector, vectors: Matrix, start: int, stop: int
) -> None:
    """Write columns `start` to `stop` of `vectors @ (x - mean).T`, for at most eight vectors."""
    panel, band = aligned_zeros(8, _STRIP), aligned_zeros(_BAND, WIDTH)
    lanes = _as_lanes(vectors)
    for top in range(start, stop, _BAND):
        _score_band(band, panel, x, top, mean, lanes)
        for k in range(len(vectors)):
            for i in range(min(_BAND, stop - top)):
                scores[k, top + i] = band[i, k]


@kernel()
def gram_product(out: OutMatrix, x: Matrix, mean: Vector, vectors: Matrix) -> None:
    """Write `vectors @ (x - mean).T @ (x - mean)`, for at most eight vectors."""
    panel, band = aligned_zeros(8, _STRIP), aligned_zeros(_BAND, WIDTH)
    lanes, sums = _as_lanes(vectors), aligned_zeros(len(mean), WIDTH)
    for top in range(0, len(x), _BAND):
        _score_band(band, panel, x, top, mean, lanes)
        _add_band(sums, panel, x, top, mean, band)
    for k in range(len(vectors)):
        for j in range(len(mean)):
            out[k, j] = sums[j, k]


@kernel()
def add_gram(gram: OutMatrix, x: Matrix, mean: Vector) -> None:
    """Add `(x - mean).T @ (x - mean)` to the upper half of `gram`, in tiles of eight by eight."""
    columns = len(mean)
    panel = aligned_zeros(32, columns)
    stride, flat = panel.shape[1], panel.ravel()
    sums = aligned_zeros(stride, stride)
    for top in range(0, len(x), len(panel)):
        _centre(panel, x, top, 0, mean)
        ahead, end = (top + len(panel)) * columns, (top + 3 * len(panel)) * columns
        for j in range(0, stride, 8):
            for k in range(j, stride, WIDTH):
                a = b = c = d = e = f = g = h = spread(0.0)
                for i in range(len(panel)):
                    prefetch(x, min(ahead, end))
                    ahead += WIDTH
                    v, at = load(flat, i * stride + k), np.uint32(i * stride + j)
                    a, b = fused(flat[at], v, a), fused(flat[at + 1], v, b)
                    c, d = fused(flat[at + 2], v, c), fused(flat[at + 3], v, d)
                    e, f = fused(flat[at + 4], v, e), fused(flat[at + 5], v, f)
                    g, h = fused(flat[at + 6], v, g), fused(flat[at + 7], v, h)
                for down, line in enumerate((a, b, c, d, e, f, g, h)):
                    place = (j + down) * stride + k
                    store(sums, place, load(sums, place) + line)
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
