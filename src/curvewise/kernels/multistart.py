"""The two loops of a round of the multistart: drawing rows, and sifting optima."""

import math

from curvewise.kernels.arrays import IntVector, Matrix, OutIntVector, OutMatrix, OutVector, Vector
from curvewise.kernels.compiling import BORROW, kernel
from curvewise.kernels.loops import short_loops

# Every row's weight as an anchor is raised by this share of the mean weight.
_FLOOR = 0.7
# The share of the pairs that are aimed at a bump.
_AIMED = 0.4
# The relative difference up to which two values are the same, after a rough descent.
ROUGH = 1e-2


@kernel(BORROW)
def draw_pairs(
    residuals: Vector,
    middle: int,
    width: int,
    x: Matrix,
    y: Matrix,
    places: IntVector,
    cumulative: OutVector,
    draws: OutMatrix,
) -> None:
    """Turn four uniform `draws` into a pair of rows, from each of the columns `places` onwards.

    They become x at an anchor, and x and y at a row near or far from it. Anchors are drawn where
    the moving sum of the residuals is large, or at the `middle` of a bump that has a `width`.
    """
    short_loops()
    n, columns = x.shape
    half, largest, moving, total = 1 + n // 120, 0.0, 0.0, 0.0
    for i in range(n):
        if abs(residuals[i]) > largest:
            largest = abs(residuals[i])
    for i in range(-half, n):
        moving += residuals[i + half] if i + half < n else 0.0
        moving -= residuals[i - half - 1] if i > half else 0.0
        if i >= 0:
            total += (moving / largest) * (moving / largest) if largest else 0.0
            cumulative[i] = total
    floor, log_n = _FLOOR * total / n if total else 1.0, math.log(n)
    for i in range(n):
        cumulative[i] += floor * (i + 1)
    for k in range(len(places)):
        for job in range(len(draws)):
            at = places[k]
            pick, reach, side = draws[job, at], draws[job, at + 1], draws[job, at + 2]
            anchor, left, wanted = 0, n, pick * cumulative[n - 1]
            while left > 1:
                anchor += (left >> 1) * (cumulative[anchor + (left >> 1) - 1] < wanted)
                left -= left >> 1
            is_near = abs(side - 0.5) < 0.25
            step = int(math.exp(log_n * reach) if is_near else 1 + (n - 1) * reach)
            if width and draws[job, at + 3] < _AIMED:
                anchor, step = middle, 1 + int(width * reach)
            other = anchor + (step if side < 0.5 else -step)
            other = other if 0 <= other < n else 2 * anchor - other
            other = 0 if other < 0 else other if other < n else n - 1
            for j in range(columns):
                draws[job, at + j], draws[job, at + columns + j] = x[anchor, j], x[other, j]
            for j in range(y.shape[1]):
                draws[job, at + 2 * columns + j] = y[other, j]


@kernel(BORROW)
def sift(
    curves: OutMatrix,
    y: Vector,
    sigmas: Vector,
    points: Matrix,
    rss: Vector,
    nonlinear: IntVector,
    tie: float,
    keys: OutVector,
    order: OutIntVector,
) -> tuple[int, int]:
    """Rank optima, and count those whose curves are unlike all before them, and the best's twins.

    The first are written to the start of `order`, and the twins to its end: they have the curve
    of the best, and `nonlinear` parameters of other sizes. The residual sums are ranked with a
    `tie` added for each of `keys`, and for each negative nonlinear parameter. Each curve is
    replaced by its weighted residuals, with 0 for any that is not finite.
    """
    short_loops()
    for job in range(len(rss)):
        for j in range(len(nonlinear)):
            keys[job] += points[job, nonlinear[j]] < 0
        keys[job] = rss[job] + tie * keys[job] if keys[job] < math.inf else rss[job]
        for i in range(len(y)):
            residual = (y[i] - curves[job, i]) / sigmas[i] if len(sigmas) else y[i] - curves[job, i]
            curves[job, i] = residual if abs(residual) < math.inf else 0.0
    count = twins = 0
    while True:
        job, least = -1, math.inf
        for other in range(len(rss)):
            if keys[other] < least:
                job, least = other, keys[other]
        if job < 0:
            return count, twins
        # Curves are alike within a twentieth of a noise variance.
        keys[job], alike, rank = math.inf, 0.05 * rss[job] / len(y) + tie, 0
        while rank < count:
            squares, other = 0.0, order[rank]
            for i in range(len(y)):
                squares += (curves[job, i] - curves[other, i]) * (curves[job, i] - curves[other, i])
                if squares > alike:
                    break
            if squares <= alike:
                break
            rank += 1
        if rank == count:
            order[count] = job
            count += 1
        elif rank == 0:
            for j in range(len(nonlinear)):
                size = abs(points[order[0], nonlinear[j]])
                if abs(abs(points[job, nonlinear[j]]) - size) > ROUGH * size:
                    twins += 1
                    order[len(order) - twins] = job
                    break
