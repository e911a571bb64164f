"""Answers the Levenberg-Marquardt machine from dense triangles, for both of its drivers."""

import math

import numpy as np

from curvewise.kernels.arrays import Cube, Matrix, OutCube, OutMatrix, OutVector
from curvewise.kernels.bounded import bounded_step, column_lengths, plain_step
from curvewise.kernels.compiling import BORROW, FUSE, kernel
from curvewise.kernels.lanes import (
    Index,
    Lanes,
    Mask,
    Variable,
    carve,
    each,
    read_lane,
    traced,
    when,
    write_lane,
)
from curvewise.kernels.levenberg import (
    CONVERGED,
    DAMPING,
    EVALUATE,
    HIGH,
    ITERATIONS,
    KEEP,
    LENGTHS,
    LOW,
    OBJECTIVE,
    PROJECT,
    REQUEST,
    STEP,
    advance,
    take_answer,
)
from curvewise.kernels.loops import short_loops
from curvewise.kernels.simd import WIDTH, Simd

# For each lane: the two numbers of its answer, and the correlation of neighbouring residuals at
# the trial and at the kept point.
FIRST, SECOND, TRIAL_SERIAL, KEPT_SERIAL = range(4)
ANSWER_SIZE = 4


@kernel(FUSE)
def answer_from(
    control: OutVector, state: OutMatrix, objective: float, trial: Matrix, kept: Matrix
) -> int:
    """Answer a request to evaluate, and all others up to the next one, which is returned.

    An objective of -inf stands for the residual sum. If control[STEPS] has grown, the trial takes
    the place of the kept triangle.
    """
    size, rss = state.shape[1], column_lengths(trial, state[LENGTHS])
    room = np.empty((3, size)), np.empty((size + 1, 2 * size)), np.empty((size + 1, size + 1))
    request = advance(control, state, rss if objective == -math.inf else objective, rss)
    is_kept = False
    while EVALUATE < request < CONVERGED:
        is_kept |= request == KEEP
        local = trial if is_kept or request == PROJECT else kept
        limits = state[DAMPING], state[LOW], state[HIGH]
        fall, rest = bounded_step(local, *limits, state[STEP], *room)
        request = advance(control, state, fall, rest)
    return request


@kernel(FUSE | BORROW)
def answer_lanes(
    control: OutMatrix,
    state: OutCube,
    answers: OutMatrix,
    trial: Cube,
    kept: OutCube,
    room: OutVector,
    lanes: int,
) -> int:
    """The same for these `lanes`, and returns those that ask to evaluate again.

    Lanes with a negative number of iterations keep their trial, and stop.
    """
    short_loops()
    size = state.shape[1]
    triangle, end = carve(room, 0, (size + 1, size + 1))
    reduced, end = carve(room, end, (size + 1, size + 1))
    block, end = carve(room, end, (size + 1, 2 * size))
    own, end = carve(room, end, (STEP + 1 - DAMPING, size))
    scratch, _ = carve(room, end, (3, size))
    scratch_of_lanes, _ = carve(room, end, (3, size, WIDTH))
    while True:
        waiting = _advance(control, state, answers, trial, kept, lanes)
        if not waiting:
            return _asking(control, float(EVALUATE))
        # Projections go first, since most of their lanes then join the others.
        lanes, local = _asking(control, float(PROJECT)), trial
        if not lanes:
            lanes, local = waiting, kept
        others = _step_plainly(local, state, answers, scratch_of_lanes, lanes)
        for lane in range(WIDTH if others else 0):
            if others >> lane & 1:
                read_lane(triangle, 0, local, lane, triangle.size)
                read_lane(own, 0, state, DAMPING * size * WIDTH + lane, own.size)
                limits = own[0], own[1], own[2]
                fall, rest = bounded_step(triangle, *limits, own[3], scratch, block, reduced)
                answers[FIRST, lane], answers[SECOND, lane] = fall, rest
                write_lane(state, STEP * size * WIDTH + lane, own, 3 * size, size)


@traced
def _advance(
    control: Lanes, state: Lanes, answers: Lanes, trial: Lanes, kept: Lanes, lanes: Index
) -> Mask:
    """Returns the lanes that wait for a step."""
    width, descends = trial.shape[0], control[ITERATIONS] >= 0.0
    with when(lanes.as_mask() & descends):
        take_answer(control, state, answers[FIRST], answers[SECOND])
    with when(lanes.as_mask() & ~descends):
        control[REQUEST], control[OBJECTIVE] = KEEP, answers[FIRST]
    request = control[REQUEST]
    with when(lanes.as_mask() & (request == KEEP)):
        answers[KEPT_SERIAL] = answers[TRIAL_SERIAL]
        for j in each(width):
            for k in each(j, width):
                kept[j, k] = trial[j, k]
    return descends & (request >= PROJECT) & (request <= KEEP)


@traced
def _asking(control: Lanes, request: Simd) -> Mask:
    return control[REQUEST] == request


@traced
def _step_plainly(local: Lanes, state: Lanes, answers: Lanes, scratch: Lanes, lanes: Index) -> Mask:
    """Returns those of the lanes that need more than back substitution."""
    is_solved = Variable(True)
    with when(lanes.as_mask()):
        limits = state[DAMPING], state[LOW], state[HIGH]
        fall, rest, is_solved.value = plain_step(local, *limits, state[STEP], scratch)
        answers[FIRST], answers[SECOND] = fall, rest
    return lanes.as_mask() & ~is_solved.value
