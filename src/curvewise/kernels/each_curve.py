"""Runs the kernels of one curve on a stack, in which each has its own x and parameters."""

from curvewise.kernels.arrays import (
    Cube,
    IntMatrix,
    IntVector,
    Matrix,
    OutCube,
    OutMatrix,
    OutVector,
    Vector,
)
from curvewise.kernels.compiling import BORROW, kernel, routine
from curvewise.kernels.orthogonal_distance import POINTS, approach, begin, york
from curvewise.kernels.tape import evaluate


@kernel(BORROW)
def evaluate_each(
    code: IntMatrix,
    outputs: IntMatrix,
    layout: IntVector,
    constants: Vector,
    memory: OutVector,
    x: Cube,
    points: Matrix,
    out: OutCube,
) -> None:
    """`evaluate`, where x has a line for each of the points."""
    for job in range(len(points)):
        point, own = points[job : job + 1], out[job : job + 1]
        evaluate(code, outputs, layout, constants, memory, x[job], point, own)


@kernel(BORROW)
def tangent_rows(
    code: IntMatrix,
    outputs: IntMatrix,
    layout: IntVector,
    constants: Vector,
    memory: OutVector,
    rows: Cube,
    points: Matrix,
    work: OutMatrix,
    probes: Matrix,
    values: OutCube,
    lines: Matrix,
    out: OutCube,
) -> float:
    """Write the x, y and sigmas of the tangent rows, and return the sum of the chi-squares.

    `rows` holds x, y, sigma_x and sigma_y, each with a line for each curve. `probes` is the start
    of `work` as one column, and `lines` is `values` in the shape of that start.
    """
    total = 0.0
    for job in range(len(points)):
        x, y, sigma_x, sigma_y = rows[0, job], rows[1, job], rows[2, job], rows[3, job]
        begin(work, x, sigma_x)
        chi_square, steps, point = -1.0, 0, points[job : job + 1]
        while chi_square < 0.0:
            evaluate(code, outputs, layout, constants, memory, probes, point, values)
            chi_square, steps = approach(work, lines, x, y, sigma_x, sigma_y, steps), steps + 1
        total += chi_square
        _copy_answer(work, out, job)
    return total


@kernel(BORROW)
def york_rows(rows: Cube, units: Matrix, work: OutMatrix, out: OutCube, slopes: OutVector) -> None:
    """`york` for each curve, with `rows` and `out` as for `tangent_rows`."""
    for job in range(len(slopes)):
        x, y, sigma_x, sigma_y = rows[0, job], rows[1, job], rows[2, job], rows[3, job]
        slopes[job] = york(work, x, y, sigma_x, sigma_y, units[0, job], units[1, job])[0]
        _copy_answer(work, out, job)


@routine(BORROW)
def _copy_answer(work: Matrix, out: OutCube, job: int) -> None:
    for line in range(3):
        for i in range(work.shape[1]):
            out[line, job, i] = work[POINTS + line, i]
