"""The compiled driver: fits a tape to many curves, or from many starts, eight at a time.

Each descent has one SIMD lane of the Levenberg-Marquardt machine. Only those that are still
moving have their rows linearised, each in turn, with eight rows to a vector.

The objective is the residual sum, unless the tape has an output that is a deviance. The others
then describe Newton's working rows.
"""

import math
from typing import Any

import numpy as np

from curvewise.kernels.arrays import (
    Array,
    Cube,
    IntMatrix,
    IntVector,
    Matrix,
    OutCube,
    OutMatrix,
    OutVector,
    Vector,
)
from curvewise.kernels.bounded import measure_columns
from curvewise.kernels.compiling import BORROW, FUSE, kernel
from curvewise.kernels.dense_steps import (
    ANSWER_SIZE,
    FIRST,
    KEPT_SERIAL,
    SECOND,
    TRIAL_SERIAL,
    answer_lanes,
)
from curvewise.kernels.lanes import (
    Index,
    Lanes,
    Mask,
    Variable,
    call_generated,
    carve,
    clear,
    each,
    read_lane,
    traced,
    when,
    write_lane,
)
from curvewise.kernels.levenberg import (
    CONTROL_SIZE,
    CONVERGED,
    EVALUATE,
    ITERATIONS,
    LENGTHS,
    LINEAR,
    LOWER,
    MAGNITUDE,
    OBJECTIVE,
    POINT,
    PROJECTIONS,
    REQUEST,
    ROWS,
    STATE_LINES,
    TOLERANCE,
    TRIAL,
    UNDEFINED,
    UPPER,
)
from curvewise.kernels.linearising import (
    DEVIANCE,
    LEAST_PIVOT,
    LINE,
    NEIGHBOURS,
    PRODUCTS,
    cholesky,
    gather,
    linearise,
)
from curvewise.kernels.loops import short_loops
from curvewise.kernels.memory import first_aligned, prefetch
from curvewise.kernels.simd import WIDTH, Simd, broadcast, emitter, root, store, totals, where
from curvewise.kernels.tape import DEVIANCE_OUTPUT, GENERATED, KEPT_LINES, MEMORY_SIZE, run

# Columns of the report on each job. DOUBT is the correlation of neighbouring residuals, in its own
# standard deviations. It is UNSETTLED without convergence, and NaN with nothing to gain.
RSS, OUTCOME, COUNT, DOUBT, Y_LENGTH, PROJECTED = range(6)
REPORT_SIZE, UNSETTLED = 6, 1e3
# In place of a number of iterations: write the triangle, or only the products of the columns.
ONLY_LINEARISE, ONLY_MULTIPLY = -1, -2
# Eight jobs with more parameters, or more numbers of their own, would not share a cache.
_MOST_SIZE, _MOST_NUMBERS = 24, 1 << 13


def room_for(layout: IntVector, size: int, x: Cube, jobs: int) -> tuple[Array, int]:
    """The scratch space that `descend` needs, and how many lanes it is to use."""
    numbers, square = (
        (x.shape[2] + 2 + layout.item(KEPT_LINES)) * (x.shape[1] + WIDTH),
        (size + 1) ** 2,
    )
    lanes = WIDTH if jobs > 1 and size <= _MOST_SIZE and numbers <= _MOST_NUMBERS else 1
    vectors = lanes * (square + PRODUCTS) + 3 * square + (STATE_LINES + 5) * size + 4 * CONTROL_SIZE
    return np.zeros(
        layout.item(MEMORY_SIZE) + lanes * numbers + (size + 1) * LINE + WIDTH * vectors
    ), lanes


@kernel(FUSE | BORROW)
def descend(
    code: IntMatrix,
    outputs: IntMatrix,
    layout: IntVector,
    constants: Vector,
    x: Cube,
    y: Matrix,
    sigmas: Matrix,
    order: IntVector,
    lower: Vector,
    upper: Vector,
    linear: int,
    iterations: int,
    tolerance: float,
    room: OutVector,
    lanes: int,
    points: OutMatrix,
    triangles: OutCube,
    report: OutMatrix,
) -> None:
    """Move each line of `points` to its optimum, and write its triangle and its report.

    x, y and `sigmas` (whose lines may be empty) have a line for each job, or one for all. The
    tape and the triangles take the parameters in `order`. The triangles' size says how many
    move, and the first `linear` of those enter linearly. `tolerance` is in standard errors.
    """
    short_loops()
    width, length = triangles.shape[1], y.shape[1] + (-y.shape[1]) % WIDTH
    size, is_shared = width - 1, len(x) + len(y) + len(sigmas) == 3
    memory, end = carve(room, first_aligned(room), (layout[MEMORY_SIZE],))
    data, end = carve(room, end, (lanes, x.shape[2] + 2 + layout[KEPT_LINES], length))
    sums, end = carve(room, end, (lanes, PRODUCTS + width * width, WIDTH))
    block, end = carve(room, end, (width, LINE))
    trial, end = carve(room, end, (width, width, WIDTH))
    kept, end = carve(room, end, (width, width, WIDTH))
    state, end = carve(room, end, (STATE_LINES, size, WIDTH))
    control, end = carve(room, end, (CONTROL_SIZE, WIDTH))
    answers, end = carve(room, end, (ANSWER_SIZE, WIDTH))
    triangle, _ = carve(room, end, (width, width))
    spare, _ = carve(room, end, (len(room) - end,))
    for j in range(len(constants)):
        store(memory, (len(order) + j) * WIDTH, broadcast(constants[j]))
    for j in range(size):
        store(state, (LOWER * size + j) * WIDTH, broadcast(lower[order[j]]))
        store(state, (UPPER * size + j) * WIDTH, broadcast(upper[order[j]]))
        store(state, (LINEAR * size + j) * WIDTH, broadcast(1.0 * (j < linear)))
    gap, rows, magnitude = sums.size // lanes * (lanes > 1), 0, 0.0
    for first in range(0, len(points), lanes):
        jobs, stable, rounds = min(lanes, len(points) - first), 0, 0
        clear(control, CONTROL_SIZE)
        for lane in range(jobs):
            job = first + lane
            if job == 0 or not is_shared:
                own_x, own_y = x[job * (len(x) > 1)], y[job * (len(y) > 1)]
                rows, magnitude = gather(data[lane], own_x, own_y, sigmas[job * (len(sigmas) > 1)])
            control[ROWS, lane], control[MAGNITUDE, lane] = rows, magnitude
            for j in range(len(order)):
                memory[j * WIDTH + lane] = points[job, order[j]]
        pending = moving = _begin(control, state, kept, memory, tolerance, float(iterations))
        while pending:
            _set_parameters(memory, state)
            run(
                code,
                0,
                outputs[layout[DEVIANCE_OUTPUT] if layout[DEVIANCE_OUTPUT] else size, 0],
                memory,
                jobs,
                0,
            )
            for lane in range(jobs):
                own, count = data[lane * (not is_shared)], int(control[ROWS, lane])
                if layout[GENERATED] and (pending & ~stable) >> lane & 1:
                    # The next job's rows arrive meanwhile, a third in each of the first rounds.
                    for i in range(rounds * WIDTH, y.shape[1] * (rounds < 3), 3 * WIDTH):
                        prefetch(y, (first + lanes + lane) * y.shape[1] + i)
                    numbers, _ = carve(memory, lane, (0,))
                    call_generated(
                        layout[GENERATED], (numbers, own, length, count, rounds, sums[lane])
                    )
                elif pending >> lane & 1:
                    tape, is_stable = (code, outputs, layout, memory), stable >> lane & 1 == 1
                    linearise(
                        *tape, lane, own, count, linear, block, sums[lane], triangle, is_stable
                    )
                    write_lane(trial, lane, triangle, 0, triangle.size * is_stable)
            masks, settings = (pending, stable), (tolerance, float(layout[DEVIANCE_OUTPUT]))
            pending = _reduce(control, state, answers, trial, sums, gap, masks, *settings)
            stable, rounds = stable | pending, rounds + 1
            if not pending:
                pending = moving = answer_lanes(control, state, answers, trial, kept, spare, moving)
        _finish(control, state, answers, block)
        for lane in range(jobs):
            job = first + lane
            read_lane(report, job * REPORT_SIZE, block, lane, REPORT_SIZE)
            read_lane(triangles, job * width * width, kept, lane, width * width)
            if CONVERGED <= control[REQUEST, lane] < UNDEFINED:
                for j in range(size):
                    points[job, order[j]] = state[POINT, j, lane]


@traced
def _begin(
    control: Lanes, state: Lanes, kept: Lanes, memory: Lanes, tolerance: Simd, iterations: Simd
) -> Mask:
    """Returns the lanes that have rows."""
    size, rows = state.shape[1], control[ROWS]
    control[TOLERANCE], control[ITERATIONS] = tolerance * tolerance / rows, iterations
    control[REQUEST] = where(rows > 0.0, EVALUATE, UNDEFINED)
    for j in each(size):
        state[TRIAL, j] = memory.load(j * WIDTH)
    for j in each(size + 1):
        for k in each(j, size + 1):
            kept[j, k] = 0.0
    return rows > 0.0


@traced
def _set_parameters(memory: Lanes, state: Lanes) -> None:
    for j in each(state.shape[1]):
        memory.store(j * WIDTH, state[TRIAL, j])


@traced
def _reduce(
    control: Lanes,
    state: Lanes,
    answers: Lanes,
    trial: Lanes,
    sums: Lanes,
    gap: Index,
    masks: list[Index],
    tolerance: Simd,
    deviance: Simd,
) -> Mask:
    """Total the sums, which are `gap` apart, into the answers and the trial's triangle.

    The `masks` are of the lanes to do, and of those that have their triangle. Returns the lanes
    whose products have lost too many digits.
    """
    width, is_unsound = trial.shape[0], Variable(False)
    lanes, is_stable = (mask.as_mask() for mask in masks)

    def totalled(index: Any) -> Simd:
        return totals([sums.load(gap * lane + index * WIDTH) for lane in range(WIDTH)])

    with when(lanes & ~is_stable):
        for j in each(width):
            for k in each(j, width):
                trial[j, k] = totalled(PRODUCTS + j * width + k)
        answers[SECOND] = rss = trial[width - 1, width - 1]
        with when((rss < math.inf) & (control[ITERATIONS] > ONLY_MULTIPLY)):
            # Products square the condition of the columns, which only a rough descent can afford.
            least_pivot = where(tolerance > 1e-3, LEAST_PIVOT**2, LEAST_PIVOT)
            is_unsound.value = ~cholesky(trial, state[LENGTHS], least_pivot) & emitter.mask
    with when(lanes & is_stable):
        answers[SECOND] = measure_columns(trial, state[LENGTHS])
    with when(lanes):
        answers[FIRST] = rss = answers[SECOND]
        answers[TRIAL_SERIAL] = totalled(NEIGHBOURS) / rss
        with when(deviance > 0.0):
            answers[FIRST] = totalled(DEVIANCE)
    return is_unsound.value


@traced
def _finish(control: Lanes, state: Lanes, answers: Lanes, reports: Lanes) -> None:
    outcome, rows = control[REQUEST], control[ROWS]
    doubt = where(outcome == CONVERGED, answers[KEPT_SERIAL] * root(rows), UNSETTLED)
    columns = {
        RSS: where(outcome == UNDEFINED, math.inf, control[OBJECTIVE]),
        OUTCOME: outcome,
        COUNT: rows,
        DOUBT: where(rows > state.shape[1].as_number(), doubt, math.nan),
        Y_LENGTH: control[MAGNITUDE],
        PROJECTED: control[PROJECTIONS],
    }
    for column, value in columns.items():
        reports.store(column * WIDTH, value)
