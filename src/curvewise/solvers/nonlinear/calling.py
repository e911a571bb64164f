"""A descent for a function that only Python can compute, in as few calls of it as will do.

It takes forward differences and knows nothing of linear parameters. So it declines whatever is
not plain, which is then left to the careful route of `solvers.nonlinear.local`.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from curvewise.data.triangle import Triangle
from curvewise.kernels import levenberg as machine
from curvewise.kernels import stepping
from curvewise.kernels.appraisal import SUSPECT
from curvewise.kernels.arrays import Array
from curvewise.solvers.constraints import Box

# The fall in the residual sum that counts as none. The last step is still taken, unseen.
_TOLERANCE = 1e-9
_ITERATIONS = 100
# Forward differences have half of float64's digits, which dependent columns would use up.
_DEPENDENCE = 1e4
# How far a difference may be from its best size, either way.
_LEEWAY = 1e3


class Plain(NamedTuple):
    """An optimum, whose covariance for a noise of 1 is `root @ root.T`."""

    point: Array
    rss: float
    root: Array


def descend_by_calls(
    function: Callable[..., Any], x: Any, y: Array, weights: Array, box: Box
) -> Plain | None:
    """Fit `function(x, *parameters)` from `box.start`. None is fixed; `weights` may be empty."""
    size, (magnitude, change) = len(box.start), stepping.measure(y, weights)
    state, control = np.zeros((machine.STATE_LINES, size)), np.zeros(machine.CONTROL_SIZE)
    state[machine.TRIAL], state[machine.LOWER], state[machine.UPPER] = box
    control[machine.TOLERANCE], control[machine.ITERATIONS] = _TOLERANCE, _ITERATIONS
    control[machine.ROWS], control[machine.MAGNITUDE] = len(y), magnitude
    values, probes = np.empty((size + 1, len(y))), np.zeros((2, size))
    triangles, trial, moved = np.zeros((2, size + 1, size + 1)), state[machine.TRIAL], probes[0]
    stepping.place_probes(state, probes, change)
    request = machine.EVALUATE
    with np.errstate(all="ignore"):
        while request == machine.EVALUATE:
            point = list(trial)
            np.copyto(values[size], function(x, *point))  # Unlike `=`, it refuses complex numbers.
            for j in range(size):
                held, point[j] = point[j], moved[j]
                values[j], point[j] = function(x, *point), held
            request = stepping.proceed(
                values, y, weights, change, control, state, probes, triangles
            )
    effects = probes[stepping.EFFECT].tolist()
    if request != machine.CONVERGED or not all(1 / _LEEWAY < e < _LEEWAY for e in effects):
        return None
    root, _, dependence = Triangle(triangles[0], len(y)).inverse()
    optimum, rss = state[machine.POINT].copy(), control.item(machine.OBJECTIVE)
    if not dependence < _DEPENDENCE or len(y) <= size:
        return None
    noise = math.sqrt(rss / (len(y) - size))
    pairs = zip(root.tolist(), optimum.tolist(), strict=True)
    is_plain = all(noise * math.hypot(*line) <= SUSPECT * abs(value) for line, value in pairs)
    return Plain(optimum, rss, root) if is_plain else None
