"""Splines whose heights are `mixing @ coefficients`. Bands are laid out as in `banded`."""

import math

import numpy as np

from curvewise.kernels.arrays import Matrix, OutMatrix
from curvewise.kernels.compiling import BORROW, FUSE, REORDER, kernel
from curvewise.kernels.householder import absorb_range
from curvewise.kernels.loops import unrolled_loops


@kernel(FUSE)
def reduce(triangle: OutMatrix, band: Matrix, least_rss: float, mixing: Matrix) -> None:
    """Write, over zeros, the triangle of the coefficients, given the band of the heights."""
    unrolled_loops()
    heights, size = mixing.shape
    block, count = np.zeros((size + 1, heights)), 0
    for j in range(heights):
        if band[j, 0] != 0.0:
            for lag in range(min(4, heights - j)):
                for k in range(size):
                    block[k, count] += band[j, lag] * mixing[j + lag, k]
            block[size, count] = band[j, 4]
            count += 1
    triangle[size, size] = math.sqrt(least_rss)
    absorb_range(triangle, block, 0, count)


@kernel(REORDER | BORROW)
def band_of_root(covariance: OutMatrix, root: Matrix) -> None:
    """Write, over zeros, the band of `root @ root.T`."""
    for j in range(len(root)):
        for lag in range(min(4, len(root) - j)):
            total = 0.0
            for k in range(root.shape[1]):
                total += root[j, k] * root[j + lag, k]
            covariance[j, lag] = total
