"""Whitens noise whose correlation is exp(-gap / length)."""

import math

import numpy as np

from curvewise.kernels.arrays import Matrix, OutCube, OutMatrix, OutVector, Vector
from curvewise.kernels.compiling import FUSE, kernel, routine
from curvewise.kernels.householder import absorb_range
from curvewise.kernels.simd import WIDTH, fused, load, root, store

_PANEL = 256
# Gaps that differ by a smaller share than this differ by rounding, and share one exponential.
_ALIKE = 1e-9
# After this many lengths, no correlation is left in float64.
FORGOTTEN = 45.0
# The Taylor series of (1 - exp(-s)) / s - 1, from the highest power down. Halvings make s small.
_SERIES, _HALVINGS = tuple((-1) ** k / math.factorial(k + 1) for k in range(9, 0, -1)), 8


@routine(FUSE)
def _steps(decays: OutVector, gains: OutVector, gaps: Vector, length: float) -> float:
    """Write the share that each gap forgets, and 1 / the innovation's sd. Return the log det."""
    rate, last, unlike = 1 / length, gaps[-1], 0
    for i in range(len(gaps)):
        decays[i] = min(gaps[i] * rate, FORGOTTEN) / 2**_HALVINGS
        unlike += abs(gaps[i] - last) > _ALIKE * min(gaps[i], last)
    count = len(gaps) if unlike else 1
    # Over twice the gap, the share d becomes d (2 - d). Unlike `expm1`, that can be vectorised.
    for i in range(0, count, WIDTH):
        step = load(decays, i)
        series = step * _SERIES[0]
        for k in range(1, len(_SERIES)):
            series = fused(series, step, _SERIES[k] * step)
        store(decays, i, fused(series, step, step))
    for _ in range(_HALVINGS):
        for i in range(0, count, WIDTH):
            store(decays, i, load(decays, i) * (2.0 - load(decays, i)))
    for i in range(0, count, WIDTH):
        store(gains, i, 1.0 / root(load(decays, i) * (2.0 - load(decays, i))))
    log_det, product = 0.0, 1.0
    for i in range(count):
        product *= gains[i]
        if product > 1e100 or i == count - 1:
            log_det, product = log_det - math.log(product), 1.0
    if not unlike:
        decays.fill(decays[0])
        gains.fill(gains[0])
    return log_det * len(gaps) / count


@routine(FUSE)
def _whiten_panel(
    out: OutMatrix, at: int, block: Matrix, gaps: Vector, length: float, start: int
) -> float:
    """Write the innovations of a panel of rows from `at` on; return their share of the log det."""
    stop, decays, gains = min(start + _PANEL, len(gaps)), np.zeros(_PANEL), np.empty(_PANEL)
    log_det = _steps(decays, gains, gaps[start:stop], length)
    first = 1 if start == 0 else 0
    for j in range(len(block)):
        now, before = block[j, start + first : stop], block[j, start + first - 1 : stop - 1]
        line, decaying, gaining = out[j, at + first :], decays[first:], gains[first:]
        out[j, at] = block[j, start]
        for i in range(len(now)):
            line[i] = (now[i] - before[i] + decaying[i] * before[i]) * gaining[i]
    return log_det


@kernel(FUSE)
def whiten(out: OutMatrix, block: Matrix, gaps: Vector, length: float) -> None:
    """Write each value less what the one before predicts, at unit variance.

    The gap before the first row of a series is infinite.
    """
    for start in range(0, len(gaps), _PANEL):
        _whiten_panel(out, start, block, gaps, length, start)


@kernel(FUSE)
def scan(
    triangles: OutCube, log_dets: OutVector, block: Matrix, gaps: Vector, lengths: Vector
) -> None:
    """For each length add up, over zeros, the whitened triangle and the log determinant."""
    # A literal 0 would have the routine compiled twice.
    panel, front = np.empty((len(block), _PANEL + 8)), len(gaps) - len(gaps)
    for start in range(0, len(gaps), _PANEL):
        for k in range(len(lengths)):
            log_dets[k] += _whiten_panel(panel, front, block, gaps, lengths[k], start)
            absorb_range(triangles[k], panel, 0, min(_PANEL, len(gaps) - start))


@kernel(FUSE)
def colour(values: OutMatrix, gaps: Vector, length: float) -> None:
    """Turn lines of independent values into correlated ones: the inverse of `whiten`."""
    for i in range(1, len(gaps)):
        decay = -math.expm1(-gaps[i] / length)
        for j in range(len(values)):
            fresh = values[j, i] * math.sqrt(decay * (2.0 - decay))
            values[j, i] = fresh + (1.0 - decay) * values[j, i - 1]
