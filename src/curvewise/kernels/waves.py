"""Sines and cosines of harmonics."""

import math

import numpy as np

from curvewise.kernels.arrays import OutMatrix, Vector
from curvewise.kernels.compensated import fma
from curvewise.kernels.compiling import kernel


@kernel()
def fill(block: OutMatrix, x: Vector, period: float, harmonics: int) -> None:
    """Write a constant, and then the sine and cosine of each harmonic."""
    for i in range(len(x)):
        # Whole periods come off exactly, so the phase keeps its digits far from zero.
        angle = 2 * math.pi * (fma(-np.rint(x[i] / period), period, x[i]) / period)
        block[0, i], block[1, i], block[2, i] = 1.0, math.sin(angle), math.cos(angle)
    for j in range(3, 2 * harmonics, 2):
        for i in range(len(x)):
            block[j, i] = block[j - 2, i] * block[2, i] + block[j - 1, i] * block[1, i]
        for i in range(len(x)):
            block[j + 1, i] = block[j - 1, i] * block[2, i] - block[j - 2, i] * block[1, i]
