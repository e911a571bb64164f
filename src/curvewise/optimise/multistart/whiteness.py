"""Tests of whether residuals r, in order of x, are white noise.

    lag 1         sqrt(n) sum(r[i] r[i+1]) / sum(r^2) is about standard normal
    periodogram   the largest |sum(r[j] exp(-i w j))|^2 / sum(r^2) is about log(n)
    scan          the largest |sum of k neighbours| / (sd sqrt(k)) is about sqrt(2 log(n))

The second is that of Fisher (1929), "Tests of significance in harmonic analysis", Proc. R. Soc. A
125, 54. The thresholds are low, since a false alarm costs only time.
"""

import math

import numpy as np

from curvewise.data.weighting import edges_of_ties
from curvewise.kernels.arrays import Array

# Up to this many rows, ordinary draws come near every one of them, and no scan is needed.
_FEW_ROWS = 600


def strongest_bump(residuals: Array) -> tuple[int, int] | None:
    """The middle and the width of the run of many rows whose sum noise explains least, if any.

    Among many rows, a narrow peak is too small a part of the whole for other tests to see.
    """
    if len(residuals) <= _FEW_ROWS or not (largest := np.abs(residuals).max()):
        return None
    sums, width, found = residuals / largest, 1, None
    least = (math.sqrt(2 * math.log(len(residuals))) + 0.7) * math.sqrt(np.square(sums).mean())
    while len(sums) > 16:
        runs, width = sums[:-1] + sums[1:], 2 * width
        place = int(np.abs(runs).argmax())
        if (score := abs(runs[place]) / math.sqrt(width)) > least:
            least, found = score, ((place + 1) * width // 2, width)
        sums = runs[::2]
    return found


def is_structured(
    residuals: Array, fitted: int = 0, z: float = 1.5, x: Array | None = None, waves: bool = True
) -> bool:
    """Whether residuals in order of x look unlike noise: in a run, in pairs or as `waves`.

    Each `fitted` parameter lowers the lag-1 autocorrelation of mere noise by about 1/n. `z`
    is the threshold, in standard deviations. Replicates, which `x` shows, count as their means.
    """
    if x is not None and x.ndim == 1 and np.count_nonzero(x[1:] == x[:-1]):
        edges = edges_of_ties(x)
        means = np.add.reduceat(residuals, edges[:-1]) / np.sqrt(np.diff(edges))
        between, spare = means @ means, max(len(means) - fitted, 1)
        within, repeats = residuals @ residuals - between, len(x) - len(means)
        # The F test for lack of fit: log F has a variance of about 2/spare + 2/repeats.
        limit = math.exp(z * math.sqrt(2 / spare + 2 / repeats))
        if between / spare > limit * within / repeats and repeats > 3:
            return True
        residuals = means
    if strongest_bump(residuals) is not None:
        return True
    total, n = float(residuals.dot(residuals)), len(residuals)
    if residuals[1:].dot(residuals[:-1]) > (z / math.sqrt(n) - max(fitted - 4, 0) / n) * total:
        return True
    limit = math.sqrt(math.log(n) + 2 * z) * math.sqrt(total)
    return waves and bool(np.abs(np.fft.rfft(residuals, 2 << n.bit_length())).max() > limit)
