"""All the work of a descent between one call of a Python function and the next."""

import math

import numpy as np

from curvewise.kernels.arrays import EPSILON, Matrix, OutCube, OutMatrix, OutVector, Vector
from curvewise.kernels.bounded import bounded_step, column_lengths
from curvewise.kernels.compiling import REORDER, kernel
from curvewise.kernels.householder import absorb_range
from curvewise.kernels.levenberg import (
    CONVERGED,
    DAMPING,
    EVALUATE,
    HIGH,
    KEEP,
    LENGTHS,
    LOW,
    LOWER,
    STEP,
    TRIAL,
    UPPER,
    advance,
)

# Lines of the probes: where each parameter goes for its difference, and what that did when the
# point was last kept, as a share of the change that was wanted.
MOVED, EFFECT = range(2)
_PANEL = 256
_FIRST_STEP, _LONGEST_STEP = math.sqrt(EPSILON), 1e-4


@kernel()
def place_probes(state: Matrix, probes: OutMatrix, change: float) -> None:
    """Choose forward differences that should move the curve by `change`, inside the bounds."""
    for j in range(state.shape[1]):
        value, length = state[TRIAL, j], state[LENGTHS, j]
        step = _FIRST_STEP * (abs(value) or 1.0)
        if 0.0 < length < math.inf:
            longest = _LONGEST_STEP * abs(value) or math.inf
            step = max(min(change / length, longest), 4.0 * EPSILON * abs(value))
        above, below = state[UPPER, j] - value, value - state[LOWER, j]
        step = min(step, 0.5 * max(above, below))
        probes[MOVED, j] = value + step if step < above else value - step


@kernel(REORDER)
def proceed(
    values: Matrix,
    y: Vector,
    weights: Vector,
    change: float,
    control: OutVector,
    state: OutMatrix,
    probes: OutMatrix,
    triangles: OutCube,
) -> int:
    """Answer a request to evaluate, and all others up to the next one, which is returned.

    `values` has the curve at each probe, and last at the trial. `triangles` are the kept one and
    the trial's. `weights` may be empty.
    """
    size, kept, trial = state.shape[1], triangles[0], triangles[1]
    block = np.empty((size + 1, min(_PANEL, len(y))))
    trial.fill(0.0)
    for start in range(0, len(y), _PANEL):
        here, own = values[size, start : start + _PANEL], weights[start : start + _PANEL]
        for j in range(size + 1):
            other = values[j, start : start + _PANEL] if j < size else y[start : start + _PANEL]
            gain = 1.0 / (probes[MOVED, j] - state[TRIAL, j]) if j < size else 1.0
            for i in range(len(here)):
                block[j, i] = (other[i] - here[i]) * gain
            for i in range(len(own)):
                block[j, i] *= own[i]
        absorb_range(trial, block, 0, len(here))
    rss = column_lengths(trial, state[LENGTHS])
    request = advance(control, state, rss, rss)
    if request == KEEP:
        for j in range(size + 1):
            for k in range(size + 1):
                kept[j, k] = trial[j, k]
        for j in range(size):
            probes[EFFECT, j] = abs(probes[MOVED, j] - state[TRIAL, j]) * state[LENGTHS, j] / change
    room = np.empty((3, size)), np.empty((size + 1, 2 * size))
    while EVALUATE < request < CONVERGED:
        limits = state[DAMPING], state[LOW], state[HIGH]
        fall, rest = bounded_step(kept, *limits, state[STEP], *room, trial)
        request = advance(control, state, fall, rest)
    place_probes(state, probes, change)
    return request


@kernel(REORDER)
def measure(y: Vector, weights: Vector) -> tuple[float, float]:
    """The weighted length of y, and the change in it at which a difference is most exact.

    Rounding grows with the size of the curve, and the error of a long step with its variation.
    """
    whole = varying = 0.0
    for i in range(len(y)):
        weight = weights[i] if len(weights) else 1.0
        whole += (weight * y[i]) ** 2
        varying += (weight * (y[i] - y[0])) ** 2
    return math.sqrt(whole), math.sqrt(EPSILON * math.sqrt(whole) * math.sqrt(varying))
