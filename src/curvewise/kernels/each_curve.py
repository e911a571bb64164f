"""Runs a tape on a stack of curves, each with its own x and its own parameters."""

from curvewise.kernels.arrays import Cube, IntMatrix, IntVector, Matrix, OutCube, OutVector, Vector
from curvewise.kernels.compiling import BORROW, kernel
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
