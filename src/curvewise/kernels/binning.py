"""Sums over the rows in narrow bins of x."""

import numpy as np

from curvewise.kernels.arrays import Matrix, OutMatrix, Vector
from curvewise.kernels.compiling import BORROW, FUSE, kernel

# The columns of a bin's line: its rows and their weight; their least and greatest x; the means
# of x (from 0 to 1 across the bin) and of y - level; and the weighted products about those means.
COUNT, WEIGHT, LOW, HIGH, X, Y, XX, XY, YY = range(9)


@kernel(FUSE | BORROW)
def add_up(
    bins: OutMatrix, edges: Vector, x: Vector, y: Vector, sigmas: Vector, level: float
) -> None:
    """Write, over zeros, a line for each bin between the edges, which enclose all x."""
    last = len(bins) - 1
    scale = len(bins) / (edges[-1] - edges[0])
    for i in range(len(x)):
        here, height = x[i], y[i] - level
        below = max(min(int((here - edges[0]) * scale), last), 0)
        if not edges[below] <= here < edges[below + 1]:
            below, above = 0, len(bins)
            while above - below > 1:
                middle = (below + above) // 2
                below, above = (middle, above) if edges[middle] <= here else (below, middle)
        j, start = np.uint64(below), edges[np.uint64(below)]
        across = (here - start) / (edges[np.uint64(below + 1)] - start) - bins[j, X]
        up, weight = height - bins[j, Y], 1.0 / sigmas[i] ** 2 if len(sigmas) else 1.0
        if bins[j, COUNT] == 0.0:
            bins[j, LOW] = bins[j, HIGH] = here
        before = bins[j, WEIGHT]
        share = weight / (before + weight)
        bins[j, COUNT] += 1.0
        bins[j, WEIGHT] += weight
        bins[j, LOW], bins[j, HIGH] = min(bins[j, LOW], here), max(bins[j, HIGH], here)
        bins[j, X] += share * across
        bins[j, Y] += share * up
        bins[j, XX] += before * share * across * across
        bins[j, XY] += before * share * across * up
        bins[j, YY] += before * share * up * up


@kernel(FUSE | BORROW)
def merge(bins: OutMatrix, more: Matrix) -> None:
    """Add the same bins of other rows."""
    for j in range(len(bins)):
        if more[j, COUNT] == 0.0:
            continue
        if bins[j, COUNT] == 0.0:
            bins[j, LOW] = bins[j, HIGH] = more[j, LOW]
        before = bins[j, WEIGHT]
        share = more[j, WEIGHT] / (before + more[j, WEIGHT])
        across, up = more[j, X] - bins[j, X], more[j, Y] - bins[j, Y]
        bins[j, COUNT] += more[j, COUNT]
        bins[j, WEIGHT] += more[j, WEIGHT]
        bins[j, LOW] = min(bins[j, LOW], more[j, LOW])
        bins[j, HIGH] = max(bins[j, HIGH], more[j, HIGH])
        bins[j, X] += share * across
        bins[j, Y] += share * up
        bins[j, XX] += more[j, XX] + before * share * across * across
        bins[j, XY] += more[j, XY] + before * share * across * up
        bins[j, YY] += more[j, YY] + before * share * up * up
