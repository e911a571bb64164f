"""Drives the Levenberg-Marquardt machine for a formula's tape, under noise that is not normal.

It does what `solvers.noisy.likelihood.descend` does, without returning to Python.
"""

import math

import numpy as np

from curvewise.kernels.arrays import IntMatrix, IntVector, Matrix, OutMatrix, OutVector, Vector
from curvewise.kernels.bounded import bounded_step, column_lengths
from curvewise.kernels.compiling import FUSE, kernel
from curvewise.kernels.householder import absorb_range, complete_block
from curvewise.kernels.levenberg import (
    CONTROL_SIZE,
    CONVERGED,
    DAMPING,
    EVALUATE,
    HIGH,
    ITERATIONS,
    KEEP,
    LENGTHS,
    LOW,
    LOWER,
    OBJECTIVE,
    POINT,
    ROWS,
    STATE_LINES,
    STEP,
    TOLERANCE,
    TRIAL,
    UPPER,
    advance,
)
from curvewise.kernels.nearest import LINES, POINTS, SIGMAS, STEPS, TARGETS, approach, begin
from curvewise.kernels.reweighting import steer_counts, steer_student
from curvewise.kernels.tape import evaluate

COUNTS, STUDENT, ERRORS_IN_X = range(3)
_PANEL = 256


@kernel(FUSE)
def linearise(
    code: IntMatrix,
    outputs: IntMatrix,
    layout: IntVector,
    constants: Vector,
    kind: int,
    setting: float,
    x: Matrix,
    y: Vector,
    sigma_x: Vector,
    sigma_y: Vector,
    point: Matrix,
    triangle: OutMatrix,
) -> float:
    """Write the triangle of a step from the one line of `point`, and return the misfit.

    `setting` is the give of the wall for counts, or the scale of Student's t.
    """
    width, most = len(triangle), min(_PANEL, len(y))
    memory, room = np.zeros(layout[2]), np.empty((2 * width + LINES + 3) * most)
    triangle.fill(0.0)
    misfit = 0.0
    for start in range(0, len(y), _PANEL):
        stop = min(start + _PANEL, len(y))
        count, places, wanted = stop - start, x[start:stop], y[start:stop]
        curve = room[: width * count].reshape(1, width, count)
        block = room[width * most :][: width * count].reshape(width, count)
        work = room[2 * width * most :][: LINES * count].reshape(LINES, count)
        if kind == ERRORS_IN_X:
            probed = room[len(room) - 3 * count :]
            probes = work[:POINTS].reshape(3 * count, 1)
            given, across, up = places.reshape(count), sigma_x[start:stop], sigma_y[start:stop]
            begin(work, given, across)
            for step in range(STEPS):
                out = probed.reshape(1, 1, 3 * count)
                evaluate(code, outputs, layout, constants, memory, probes, point, out)
                found = approach(work, probed.reshape(3, count), given, wanted, across, up, step)
                if not found < 0.0:
                    misfit += found
                    break
            moved = work[POINTS].reshape(count, 1)
            evaluate(code, outputs, layout, constants, memory, moved, point, curve)
        else:
            evaluate(code, outputs, layout, constants, memory, places, point, curve)
        targets, sigmas, mean = work[TARGETS], work[SIGMAS], curve[0, 0]
        if kind == COUNTS:
            misfit += steer_counts(targets, sigmas, wanted, mean, setting)
        elif kind == STUDENT:
            for i in range(count):
                sigmas[i] = sigma_y[start + i]
            misfit += steer_student(targets, sigmas, wanted, mean, setting)
        for i in range(count):
            targets[i] -= mean[i]
        for j in range(width - 1):
            # Where the curve is finite and its slope is not, it has saturated or has a cusp.
            for i in range(count):
                slope = curve[0, j + 1, i]
                block[j, i] = slope if abs(slope) < math.inf else 0.0
        complete_block(block, targets, sigmas, room[:0])
        absorb_range(triangle, block, 0, count)
    return misfit


@kernel(FUSE)
def descend(
    code: IntMatrix,
    outputs: IntMatrix,
    layout: IntVector,
    constants: Vector,
    kind: int,
    setting: float,
    x: Matrix,
    y: Vector,
    sigma_x: Vector,
    sigma_y: Vector,
    lower: Vector,
    upper: Vector,
    iterations: int,
    tolerance: float,
    point: OutVector,
) -> tuple[float, bool]:
    """Move the point to the nearest optimum. Returns its misfit, and whether it converged."""
    size = len(point)
    state, control = np.zeros((STATE_LINES, size)), np.zeros(CONTROL_SIZE)
    trial, kept = np.empty((size + 1, size + 1)), np.empty((size + 1, size + 1))
    room = np.empty((3, size)), np.empty((size + 1, 2 * size)), np.empty((size + 1, size + 1))
    for j in range(size):
        state[TRIAL, j], state[LOWER, j], state[UPPER, j] = point[j], lower[j], upper[j]
    control[ITERATIONS], control[ROWS] = iterations, len(y)
    control[TOLERANCE] = tolerance * tolerance / len(y)
    request = EVALUATE
    while request < CONVERGED:
        if request == EVALUATE:
            tape, at = (code, outputs, layout, constants), state[TRIAL : TRIAL + 1]
            misfit = linearise(*tape, kind, setting, x, y, sigma_x, sigma_y, at, trial)
            request = advance(control, state, misfit, column_lengths(trial, state[LENGTHS]))
            continue
        if request == KEEP:
            kept, trial = trial, kept
        limits = state[DAMPING], state[LOW], state[HIGH]
        fall, rest = bounded_step(kept, *limits, state[STEP], *room)
        request = advance(control, state, fall, rest)
    for j in range(size):
        point[j] = state[POINT, j]
    return control[OBJECTIVE], request == CONVERGED
