"""The evidence of a penalised fit that has been made diagonal, and the search for its peak."""

import math

import numpy as np

from curvewise.kernels.arrays import Matrix, OutCube, OutVector, Vector
from curvewise.kernels.compiling import FUSE, kernel


@kernel(FUSE)
def terms(
    out: OutCube, singular: Vector, along: Matrix, rest: Vector, log_strengths: Matrix
) -> None:
    """For each curve and strength, write the Occam factor and the penalised residual sum.

    `log_strengths` has a line for each curve, or one for all.
    """
    for job in range(len(along)):
        for i in range(log_strengths.shape[1]):
            weakness = math.exp(-log_strengths[min(job, len(log_strengths) - 1), i])
            # The product of the factors 1 + gain, less one: a logarithm of each would cost more.
            excess, logarithm, misfit = 0.0, 0.0, rest[job]
            for j in range(len(singular)):
                gain = weakness * singular[j] * singular[j]
                misfit += along[job, j] * along[job, j] / (1.0 + gain)
                excess += gain * (1.0 + excess)
                if excess > 1e100:
                    excess, logarithm = 0.0, logarithm + math.log(excess)
            out[0, job, i], out[1, job, i] = 0.5 * (logarithm + np.log1p(excess)), misfit


@kernel(FUSE)
def climb(scores: Matrix, step: float, is_grid: bool, best: OutVector, is_peak: OutVector) -> None:
    """Move each `best` to the top of the parabola through three scores, by no more than a half.

    If `is_grid`, the scores begin at `best`, and it first moves to their greatest.
    """
    count = scores.shape[1]
    for job in range(len(best)):
        line, top = scores[job], 1
        if is_grid:
            top = 0
            for i in range(count):
                top = i if line[i] > line[top] else top
            best[job] += top * step
        bend = 2.0 * line[top] - line[top - 1] - line[top + 1] if 0 < top < count - 1 else 0.0
        is_peak[job] *= bend > 0.0
        if is_peak[job]:
            best[job] += min(max(0.5 * step * (line[top + 1] - line[top - 1]) / bend, -0.5), 0.5)
