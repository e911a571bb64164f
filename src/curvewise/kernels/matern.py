"""Whitens white noise plus a Matérn-3/2 process, by the Kalman filter of its value and slope.

Hartikainen and Särkkä (2010), Kalman filtering and smoothing solutions to temporal Gaussian
process regression models, IEEE Workshop on Machine Learning for Signal Processing, 379.
"""

import math

import numpy as np

from curvewise.kernels.arrays import Matrix, OutCube, OutMatrix, Vector
from curvewise.kernels.compiling import kernel
from curvewise.kernels.simd import WIDTH, fused, if_less, load, store

# The product of this many variances does not overflow.
_RUN = 30


@kernel()
def scan(
    grams: OutCube,
    log_dets: OutMatrix,
    block: Matrix,
    steps: Matrix,
    decays: Matrix,
    ratios: Vector,
) -> None:
    """Add up, over zeros, the lower half of the whitened block's Gram matrix, and log det.

    There is a filter for each ratio of the process's variance to the noise's (the first axis), and
    for a length in each SIMD lane (the last axis). `steps` are the gaps before the rows, in
    lengths, and `decays` are exp(-steps).
    """
    width, count = block.shape
    # How far the readings have lowered the covariance of the value and the slope.
    lowered, volumes = np.zeros((len(ratios), 3, WIDTH)), np.ones((len(ratios), WIDTH))
    states, surprises = np.zeros((len(ratios), width, 2, WIDTH)), np.empty((width, WIDTH))
    for i in range(count):
        decay = load(decays, WIDTH * i)
        b = decay * load(steps, WIDTH * i)
        a, d = decay + b, decay - b
        for k in range(len(ratios)):
            at = 3 * WIDTH * k
            vv, vs, ss = load(lowered, at), load(lowered, at + WIDTH), load(lowered, at + 2 * WIDTH)
            vv, vs, ss = (
                fused(a * a, vv, fused(2.0 * a * b, vs, b * b * ss)),
                fused(a * d - b * b, vs, fused(b * d, ss, -1.0 * a * b * vv)),
                fused(b * b, vv, fused(-2.0 * b * d, vs, d * d * ss)),
            )
            own = if_less(vv, ratios[k], ratios[k] - vv, 0.0)
            precision = 1.0 / (own + 1.0)
            value_gain, slope_gain = own * precision, vs * precision
            store(lowered, at, fused(own, value_gain, vv))
            store(lowered, at + WIDTH, vs * precision)
            store(lowered, at + 2 * WIDTH, fused(vs, slope_gain, ss))
            store(volumes, WIDTH * k, load(volumes, WIDTH * k) * (own + 1.0))
            for j in range(width):
                at = 2 * WIDTH * (k * width + j)
                value, slope = load(states, at), load(states, at + WIDTH)
                value, slope = fused(a, value, b * slope), d * slope - b * value
                surprise = block[j, i] - value
                store(states, at, fused(value_gain, surprise, value))
                store(states, at + WIDTH, slope - slope_gain * surprise)
                store(surprises, WIDTH * j, surprise)
                weighted, at = surprise * precision, WIDTH * width * (k * width + j)
                for m in range(0, WIDTH * (j + 1), WIDTH):
                    store(grams, at + m, fused(weighted, load(surprises, m), load(grams, at + m)))
        if i % _RUN == 0 or i == count - 1:
            for k, lane in np.ndindex(volumes.shape):
                log_dets[k, lane] += 0.5 * math.log(volumes[k, lane])
                volumes[k, lane] = 1.0
