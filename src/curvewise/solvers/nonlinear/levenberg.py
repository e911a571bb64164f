"""Drives the Levenberg-Marquardt machine from Python, for any way of linearising."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from curvewise.data.triangle import Triangle
from curvewise.kernels import levenberg as machine
from curvewise.kernels.arrays import Array
from curvewise.kernels.bounded import bounded_step, column_lengths
from curvewise.solvers.constraints import Box

# A step shorter than this many standard errors ends a descent.
TOLERANCE = 1e-10
ITERATIONS = 1000


class Quadratic(Protocol):
    """The weighted Jacobian J and residuals r of `n` rows at one point.

    `rss` is |r|², and `lengths` are those of J's columns. The `objective` may differ from `rss`,
    but must fall by about as much for a small step, as -2 log(likelihood) does.
    """

    objective: float
    rss: float
    n: int
    lengths: Array

    def step(self, damping: Array, low: Array, high: Array) -> tuple[Array, float, float]:
        """The d that minimises |J d - r|² + |damping d|² for low <= d <= high.

        With it come the fall in the residual sum, and what remains of that: |J d - r|².
        """


class Dense:
    """The `Quadratic` of a triangle. The objective is its residual sum unless it is given."""

    def __init__(self, triangle: Triangle, objective: float | None = None) -> None:
        self.triangle, self.n, self.lengths = triangle, triangle.n, np.empty(triangle.size)
        self.rss = column_lengths(triangle.matrix, self.lengths)
        self.objective = self.rss if objective is None else objective

    def step(self, damping: Array, low: Array, high: Array) -> tuple[Array, float, float]:
        matrix, size = self.triangle.matrix, len(low)
        step = np.empty(size)
        room = np.empty((3, size)), np.empty((size + 1, 2 * size)), np.empty_like(matrix)
        return step, *bounded_step(matrix, damping, low, high, step, *room)


class Optimum(NamedTuple):
    """Where a descent ended, and the last `Quadratic` that it kept.

    The objective is infinite if it was so at the start.
    """

    point: Array
    objective: float
    local: Any = None
    converged: bool = True


def minimise(
    linearise: Callable[[Array], Triangle | Quadratic],
    box: Box,
    *,
    linear: NDArray[np.bool_] | None = None,
    tolerance: float = TOLERANCE,
    iterations: int = ITERATIONS,
    magnitude: float = 0.0,
) -> Optimum:
    """Descend from `box.start`, until a step is shorter than `tolerance` standard errors.

    `linear` marks parameters in which the residuals are linear. `magnitude` is the weighted
    length of y, below whose rounding error nothing can be gained.
    """
    state = np.zeros((machine.STATE_LINES, len(box.start)))
    state[machine.TRIAL], state[machine.LOWER], state[machine.UPPER] = box
    state[machine.LINEAR] = 0 if linear is None else linear
    control = np.zeros(machine.CONTROL_SIZE)
    control[machine.ITERATIONS], control[machine.MAGNITUDE] = iterations, magnitude
    limits = state[machine.DAMPING], state[machine.LOW], state[machine.HIGH]
    kept: Any = None
    request = machine.EVALUATE
    while request < machine.CONVERGED:
        if request == machine.EVALUATE:
            with np.errstate(all="ignore"):
                found = linearise(state[machine.TRIAL].copy())
            trial = Dense(found) if isinstance(found, Triangle) else found
            rows = max(trial.n, 1)
            control[machine.ROWS], control[machine.TOLERANCE] = rows, tolerance**2 / rows
            state[machine.LENGTHS], answer = trial.lengths, [trial.objective, trial.rss]
        else:
            kept = trial if request == machine.KEEP else kept
            local = trial if request == machine.PROJECT else kept
            state[machine.STEP], *answer = local.step(*limits)
        request = machine.advance(control, state, *map(float, answer))
    if request == machine.UNDEFINED:
        return Optimum(box.start, math.inf, trial, False)
    point, objective = state[machine.POINT].copy(), float(control[machine.OBJECTIVE])
    return Optimum(point, objective, kept, request == machine.CONVERGED)
