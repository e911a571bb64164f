"""Levenberg-Marquardt with a trust region, as a machine that asks its driver for what it needs.

The driver, a kernel or Python, holds two quadratic models: the trial's and the kept one's. It
answers each request with two numbers, which it passes to `advance` to get the next request.

    EVALUATE   linearise at state[TRIAL] and write state[LENGTHS]; answer objective and rss
    PROJECT    write the bounded step of the trial's model to state[STEP]; answer fall and rest
    SOLVE      the same for the kept model
    KEEP       keep the trial's model, and then as SOLVE

Parameters that enter linearly are not damped, and are solved again wherever a step falls short.
That is variable projection, paid for only when it is needed.

The machine is written on `lanes`, so that it can run one descent, or eight at once.

Moré (1978), The Levenberg-Marquardt algorithm: implementation and theory, Lecture Notes in
Mathematics 630, 105. Golub and Pereyra (1973), SIAM J. Numer. Anal. 10, 413.
"""

import math

from curvewise.kernels.arrays import EPSILON, OutMatrix, OutVector
from curvewise.kernels.compiling import BORROW, FUSE, kernel
from curvewise.kernels.lanes import Index, Lanes, Mask, all_of, each, sum_of, traced, when
from curvewise.kernels.loops import short_loops
from curvewise.kernels.simd import Simd, maximum, minimum, root, where

# The last of these never leaves the machine.
EVALUATE, PROJECT, SOLVE, KEEP, CONVERGED, UNFINISHED, UNDEFINED, _JUDGE = range(8)

# Lines of the state. The driver sets the first four; a step is solved from the next three.
TRIAL, LOWER, UPPER, LINEAR, DAMPING, LOW, HIGH, STEP, LENGTHS, POINT, _SCALES = range(11)
STATE_LINES = 11

# Places in the control vector. The driver zeroes it, sets the first four and calls EVALUATE.
# TOLERANCE is the relative fall of the rss that counts as none; MAGNITUDE is the length of y.
TOLERANCE, ITERATIONS, ROWS, MAGNITUDE, OBJECTIVE, _RSS, REQUEST, STEPS = range(8)
_TRIAL_OBJECTIVE, _TRIAL_RSS, _REPAIRS, _GRAIN, _NOISE, _FALL, _LENGTH, _RADIUS = range(8, 16)
_LAMBDA, _SHORT_LAMBDA, _SHORT_LENGTH, _TRIES, _FULL_FALL, _REJECTED, _IDLE = range(16, 23)
# How often the linear parameters were solved again.
PROJECTIONS, CONTROL_SIZE = 23, 24

# Shares of the predicted fall: a step with enough is kept, and a good one widens the region.
_ENOUGH, _FAIR, _GOOD = 0.05, 0.25, 0.75
# A fall of this many noise variances is idle, and so many idle damped steps end the descent.
_NEGLIGIBLE, _MOST_IDLE = 1e-7, 12


def take_answer(control: Lanes, state: Lanes, first: Simd, second: Simd) -> None:
    """Replace control[REQUEST] by the next request."""
    asked = control[REQUEST]
    with when(asked == EVALUATE):
        _evaluated(control, state, first, second)
    with when(asked == PROJECT):
        _projected(control, state, first, second)
    with when(asked > PROJECT):
        _solved(control, state, first, second)
    with when(control[REQUEST] == _JUDGE):
        _judge(control)
    request = control[REQUEST]
    with when(request == KEEP):
        _keep(control, state)
    with when((request >= PROJECT) & (request <= KEEP)):
        _pose_step(control, state, request == PROJECT)


_take_one_answer = traced(take_answer, width=1)


@kernel(FUSE | BORROW)
def advance(control: OutVector, state: OutMatrix, first: float, second: float) -> int:
    """Take the answer to the last request, and return the next. The result is state[POINT]."""
    short_loops()
    _take_one_answer(control, state, first, second)
    return int(control[REQUEST])


def _evaluated(control: Lanes, state: Lanes, objective: Simd, rss: Simd) -> None:
    size = state.shape[1]
    lengths = sum_of(state[LENGTHS, j] for j in each(size))
    objective = where(abs(objective) + rss + lengths < math.inf, objective, math.inf)
    control[_TRIAL_OBJECTIVE], control[_TRIAL_RSS], control[REQUEST] = objective, rss, _JUDGE
    has_begun, gain = control[STEPS] > 0.0, control[OBJECTIVE] - objective
    # Until there are signs of a valley, a fair step is good enough.
    wanted = where(control[PROJECTIONS] + control[_LAMBDA] > 0.0, _GOOD, _FAIR)
    is_good = has_begun & ((gain > wanted * control[_FALL]) | (abs(gain) < control[_NOISE]))
    repairs = control[_REPAIRS]
    with when(~is_good & (repairs < 2.0) & (control[ITERATIONS] != 0.0)):
        has_linear = sum_of(state[LINEAR, j] for j in each(size)) > 0.0
        is_near = objective < where(has_begun, 1e12 * control[OBJECTIVE], math.inf)
        with when(has_linear & is_near):
            control[_REPAIRS], control[REQUEST] = 2.0, PROJECT
        # Amplitudes so far out would cancel all the digits of their own correction.
        with when(has_linear & ~is_near & (repairs == 0.0)):
            control[_REPAIRS], control[REQUEST] = 1.0, EVALUATE
            for j in each(size):
                least = minimum(maximum(0.0, state[LOWER, j]), state[UPPER, j])
                state[TRIAL, j] = where(state[LINEAR, j] != 0.0, least, state[TRIAL, j])


def _projected(control: Lanes, state: Lanes, fall: Simd, rest: Simd) -> None:
    gain = control[OBJECTIVE] - (control[_TRIAL_OBJECTIVE] - control[_TRIAL_RSS] + rest)
    rescues = (gain > _ENOUGH * control[_FALL]) & (fall > 0.1 * gain)
    control[REQUEST] = _JUDGE
    with when(where(control[STEPS] > 0.0, rescues, fall > 4.0 * rest)):
        control[PROJECTIONS] += 1.0
        control[REQUEST] = EVALUATE
        _move(state, TRIAL, TRIAL)


def _judge(control: Lanes) -> None:
    """Keep or reject the trial."""
    gain, is_damped = control[OBJECTIVE] - control[_TRIAL_OBJECTIVE], control[_LAMBDA] > 0.0
    has_begun, is_coarse = control[STEPS] > 0.0, control[_FALL] <= control[_NOISE]
    with when(~has_begun):
        control[_RADIUS] = control[_FULL_FALL] = math.inf
        control[REQUEST] = where(control[_TRIAL_OBJECTIVE] < math.inf, KEEP, UNDEFINED)
    # Where the objective is too coarse to judge by, full steps go on for as long as they shrink.
    with when(has_begun & is_coarse):
        control[REQUEST] = where((gain >= -control[_NOISE]) & ~is_damped, KEEP, CONVERGED)
    with when(has_begun & ~is_coarse):
        ratio, length, radius = gain / control[_FALL], control[_LENGTH], control[_RADIUS]
        radius = where(ratio > _GOOD, maximum(radius, 3.0 * length), radius)
        control[_RADIUS] = where(ratio > _FAIR, radius, length * where(ratio > -1.0, 0.5, 0.25))
        with when(ratio > _ENOUGH):
            is_idle = gain * control[ROWS] < _NEGLIGIBLE * control[_RSS]
            control[_IDLE] = idle = where(is_idle, control[_IDLE] + 1.0, 0.0)
            control[REQUEST] = where(is_damped & (idle > _MOST_IDLE), CONVERGED, KEEP)
        with when(~(ratio > _ENOUGH)):
            control[_REJECTED] = rejected = control[_REJECTED] + 1.0
            control[_RADIUS] /= rejected
            control[_TRIES] = 1.0
            control[REQUEST] = where((length == 0.0) | (rejected > 60.0), CONVERGED, SOLVE)


def _keep(control: Lanes, state: Lanes) -> None:
    size, rss = state.shape[1], control[_TRIAL_RSS]
    has_begun = control[STEPS] > 0.0
    for j in each(size):
        state[POINT, j] = state[TRIAL, j]
        # Scales shrink slowly, so that a parameter cannot bolt as its effect fades.
        least = where(has_begun, 0.7 * state[_SCALES, j], 0.0)
        state[_SCALES, j] = maximum(state[LENGTHS, j], least)
    control[OBJECTIVE], control[_RSS] = control[_TRIAL_OBJECTIVE], rss
    # A step much longer than the parameters themselves may leap a pole or land on a plateau.
    reach = root(maximum(0.5 * _scaled_square(state, POINT), 25.0 * rss))
    control[_RADIUS] = minimum(control[_RADIUS], reach)
    # The length of the rounding error in the residuals, and what it does to the objective.
    terms = sum_of(abs(state[POINT, j]) * state[LENGTHS, j] for j in each(size))
    control[_GRAIN] = grain = EPSILON * (control[MAGNITUDE] + terms)
    summing = 64.0 * EPSILON * (abs(control[OBJECTIVE]) + rss)
    control[_NOISE] = 4.0 * grain * (root(rss) + grain) + summing
    control[STEPS] += 1.0
    control[_LAMBDA] = control[_TRIES] = control[_REJECTED] = 0.0


def _pose_step(control: Lanes, state: Lanes, is_projection: Mask) -> None:
    weight = root(control[_LAMBDA])
    for j in each(state.shape[1]):
        here = where(is_projection, state[TRIAL, j], state[POINT, j])
        is_linear = state[LINEAR, j] != 0.0
        moves = ~is_projection | is_linear
        state[LOW, j] = where(moves, state[LOWER, j] - here, 0.0)
        state[HIGH, j] = where(moves, state[UPPER, j] - here, 0.0)
        state[DAMPING, j] = where(is_linear, 0.0, weight * state[_SCALES, j])


def _solved(control: Lanes, state: Lanes, fall: Simd, rest: Simd) -> None:
    is_full, is_rounding = control[_TRIES] == 0.0, fall <= control[_NOISE]
    least = maximum(control[TOLERANCE] * control[_RSS], control[_GRAIN] * control[_GRAIN])
    is_done = is_full & (fall <= least)
    is_stalled = is_full & is_rounding & (control[_FULL_FALL] <= fall)
    is_ended = is_done | is_stalled | (is_full & (control[STEPS] > control[ITERATIONS]))
    with when(is_ended):
        is_settled = is_done | is_rounding | (control[_IDLE] > 0.0)
        control[REQUEST] = where(is_settled, CONVERGED, UNFINISHED)
        # Where the objective is flat, a negligible fall may come with an enormous step.
        with when(is_done & _is_small(control, state)):
            _move(state, POINT, POINT)
            control[OBJECTIVE] = control[OBJECTIVE] - control[_RSS] + rest
    with when(~is_ended):
        control[_FULL_FALL] = where(is_full, fall, control[_FULL_FALL])
        control[_FALL], control[_LENGTH] = fall, root(_scaled_square(state, STEP))
        is_retuned = _retune(control)
        control[REQUEST] = where(is_retuned, SOLVE, EVALUATE)
        with when(~is_retuned):
            control[_REPAIRS] = 0.0
            _move(state, POINT, TRIAL)


def _retune(control: Lanes) -> Mask:
    """Move the damping towards a step as long as the radius, where it is not near enough."""
    length, radius, damping = control[_LENGTH], control[_RADIUS], control[_LAMBDA]
    control[_TRIES] = tries = control[_TRIES] + 1.0
    is_long = (length > 1.1 * radius) & (tries < 30.0)
    is_short = (damping > 0.0) & (length > 0.0) & (length < 0.5 * radius) & (tries < 12.0)
    with when(is_long):
        control[_SHORT_LAMBDA], control[_SHORT_LENGTH] = damping, length
        curvature = maximum(control[_FALL] / (length * length) - damping, damping)
        control[_LAMBDA] += curvature * (length / (0.8 * radius) - 1.0)
    with when(is_short):
        # The reciprocal of the length is nearly linear in the damping.
        least, longest = control[_SHORT_LAMBDA], control[_SHORT_LENGTH]
        share = (longest / (0.9 * radius) - 1.0) / (longest / length - 1.0)
        control[_LAMBDA] = least + share * (damping - least)
    return is_long | is_short


def _is_small(control: Lanes, state: Lanes) -> Mask:
    """Whether the step can be trusted without a look at where it leads."""
    # With x far from 0, a tiny share of a frequency or a rate still changes the whole curve.
    slight = 1e-4 * (control[MAGNITUDE] + root(control[_RSS]))

    def is_large(j: Index) -> Mask:
        step = where(state[LINEAR, j] != 0.0, 0.0, abs(state[STEP, j]))
        return (step > 1e-5 * abs(state[POINT, j])) | (step * state[LENGTHS, j] > slight)

    return all_of(~is_large(j) for j in each(state.shape[1]))


def _scaled_square(state: Lanes, line: int) -> Simd:
    """The squared length of a line's nonlinear part, in the metric of the trust region."""
    parts = (
        where(state[LINEAR, j] != 0.0, 0.0, state[line, j] * state[_SCALES, j])
        for j in each(state.shape[1])
    )
    return sum_of(part * part for part in parts)


def _move(state: Lanes, origin: int, target: int) -> None:
    """Take the step, and land exactly on any bound that it reaches."""
    for j in each(state.shape[1]):
        step, lower, upper = state[STEP, j], state[LOWER, j], state[UPPER, j]
        value, moves = state[origin, j] + step, step != 0.0
        is_lowest = moves & ((step == state[LOW, j]) | (value < lower))
        is_highest = moves & ((step == state[HIGH, j]) | (value > upper))
        state[target, j] = where(is_lowest, lower, where(is_highest, upper, value))
