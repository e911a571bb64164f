"""Laplace's approximation: the Gaussian with the same peak and curvature as a density.

Newton's method climbs to the peak. Its differences are taken along the curvature's own axes,
with steps that the density sets, so that units, offsets and correlations do not matter.
"""

import math
from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from curvewise.errors import FitError, InputError
from curvewise.kernels.arrays import EPSILON, Array
from curvewise.probability.arguments import finite
from curvewise.probability.normal import Normal
from curvewise.probability.steps import guarded, step_for

Height = Callable[[Array], float]

_MOST_DIMENSIONS, _MOST_STEPS = 100, 200
# The second difference that steps aim at. For a Gaussian they are a tenth of its width.
_BEND = 0.01


def laplace(log_density: Callable[[Any], float], start: ArrayLike) -> Normal:
    """The Gaussian at the peak uphill from `start`, with covariance -1 / Hessian.

    `log_density` takes a number or a vector, as `start` is, and need not be normalised. Outside
    its domain it may return -inf or NaN.
    """
    first = finite(start, "start", 1)
    if not 0 < first.size <= _MOST_DIMENSIONS:
        raise InputError(f"start has {first.size} elements. Give from 1 to {_MOST_DIMENSIONS}.")
    evaluate = guarded(log_density, "log_density")

    def height(point: Array) -> float:
        return evaluate(point if first.ndim else point[0])

    if not math.isfinite(evaluate(first[()])):
        raise InputError(
            f"log_density is {log_density(first[()])} at start. Start where it is finite."
        )
    point = np.atleast_1d(first)
    with np.errstate(all="ignore"):
        peak = _climb(height, point, np.diag(np.where(point, abs(point), 1)))
    if peak is None:
        raise FitError(
            "No smooth peak was found. The density may be flat in some direction, have a corner, "
            "or be highest at the edge of its domain. Try another start, or other parameters."
        )
    return peak


def _climb(height: Height, point: Array, axes: Array) -> Normal | None:
    for _ in range(_MOST_STEPS):
        axes = np.array([_sized(height, point, axis) for axis in axes])
        slope, bend, doubt = _derivatives(height, point, axes)
        if not np.isfinite(bend).all() or not (slope.any() or bend.any()):
            return None
        bends, turn = np.linalg.eigh(bend)
        axes, slope = turn.T @ axes, turn.T @ slope
        reach = np.clip(np.nan_to_num(slope / abs(bends)), -1e6, 1e6)
        # The rise still to come, and the least that rounding would let show.
        rise, top = slope @ reach, height(point)
        higher = None
        if rise > 1e-13 + 16 * EPSILON * abs(top):
            higher = _uphill(height, point, reach @ axes)
        if higher is None and bends[0] < -doubt:
            higher = _uphill(height, point, axes[0])
        if higher is not None:
            point = higher
        elif bends[0] > max(1e3 * doubt, 1e-3 * bends[-1]) and rise < 1e-3:
            peak = point + reach @ axes
            # On a flat top the curvature is still fading as the steps die out.
            steady = _derivatives(height, peak, axes)[1].diagonal() > 0.9 * bends
            return Normal.from_root(peak, axes.T / np.sqrt(bends)) if steady.all() else None
    return None


def _sized(height: Height, point: Array, axis: Array) -> Array:
    """The axis at the length to take differences with, such that its quarters add exactly."""
    top = height(point)
    step = axis * step_for(
        lambda size: height(point + size * axis) + height(point - size * axis) - 2 * top,
        max(_BEND, 1e8 * EPSILON * abs(top)),
    )
    grain = 8 * np.spacing(abs(point) + abs(step))
    return np.round(step / grain) * grain


def _derivatives(height: Height, point: Array, axes: Array) -> tuple[Array, Array, float]:
    """The gradient, the negative Hessian and the error of that, by Richardson extrapolation."""
    table = [_differences(height, point, axes, size) for size in (1, 0.5, 0.25)]
    coarse, fine = (4 * table[1] - table[0]) / 3, (4 * table[2] - table[1]) / 3
    best = (16 * fine - coarse) / 15
    return best[0], -best[1:], abs(fine - coarse)[1:].max()


def _differences(height: Height, point: Array, axes: Array, size: float) -> Array:
    """Central differences: the gradient, above the rows of the Hessian."""
    top, steps = height(point), size * axes
    up, down = (np.array([height(point + sign * step) - top for step in steps]) for sign in (1, -1))
    second = np.diag(up + down)
    for i, j in combinations(range(len(axes)), 2):
        both = (height(point + steps[i] + steps[j]) - top) + (
            height(point - steps[i] - steps[j]) - top
        )
        second[i, j] = second[j, i] = (both - second[i, i] - second[j, j]) / 2
    return np.vstack([(up - down) / (2 * size), second / size**2])


def _uphill(height: Height, point: Array, step: Array) -> Array | None:
    top = height(point)
    for halvings in range(50):
        if top < height(trial := point + step / 2**halvings) < math.inf:
            return trial
    return None
