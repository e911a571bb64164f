"""Sums over the rows in narrow bins of x."""

import numpy as np

from curvewise.kernels.arrays import OutMatrix, Vector
from curvewise.kernels.compiling import FUSE, kernel

# The columns of a bin's line: its rows and their weight; their least and greatest x; the means
# of x (from 0 to 1 across the bin) and of y - level; and the weighted products about those means.
COUNT, WEIGHT, LOW, HIGH, X, Y, XX, XY, YY = range(9)


@kernel(FUSE)
def add_up(
    bins: OutMatrix, edges: Vector, x: Vector, y: Vector, sigmas: Vector, level: float
) -> None:
    """Write, over zeros, a line for each bin between the edges, which enclose all x."""
    last = len(bins) - 1
    scale = len(bins) / (edges[-1] - edges[0])
    for i in range(len(x)):
        j = min(int((x[i] - edges[0]) * scale), last)
        if not edges[j] <= x[i] < edges[j + 1]:
            j = min(np.searchsorted(edges, x[i], side="right") - 1, last)
        if bins[j, COUNT] == 0.0:
            bins[j, LOW] = bins[j, HIGH] = x[i]
        weight = 1.0 / sigmas[i] ** 2 if len(sigmas) else 1.0
        before = bins[j, WEIGHT]
        share = weight / (before + weight)
        across = (x[i] - edges[j]) / (edges[j + 1] - edges[j]) - bins[j, X]
        up = y[i] - level - bins[j, Y]
        bins[j, COUNT] += 1.0
        bins[j, WEIGHT] += weight
        bins[j, LOW], bins[j, HIGH] = min(bins[j, LOW], x[i]), max(bins[j, HIGH], x[i])
        bins[j, X] += share * across
        bins[j, Y] += share * up
        bins[j, XX] += before * share * across * across
        bins[j, XY] += before * share * across * up
        bins[j, YY] += before * share * up * up
