"""Runs a formula as a tape: a list of instructions over registers that hold blocks of rows.

A tape is four arrays. Line `(operation, target, a, b, c, d)` of `code` names places in one flat
memory. The instructions that need no x come first, and run once on single numbers. Line
`(scalar stop, stop, factor, register)` of `outputs` says how far each part of the code must
run for this output and those before it, and which product is its value.

The memory begins with the parameters and then the `constants`, which end with 1. Each single number
has a vector to itself, whose lanes may belong to different jobs.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from curvewise.kernels import elementary
from curvewise.kernels.arrays import IntMatrix, IntVector, Matrix, OutCube, OutVector, Vector
from curvewise.kernels.compiling import BORROW, kernel, routine
from curvewise.kernels.elementary import polygamma
from curvewise.kernels.lanes import Index, Lanes, cases, each, traced
from curvewise.kernels.simd import WIDTH, Simd, broadcast, floor, fused, root, store, where

# The `layout`: how many instructions need no x, where x goes, the size of the memory, the output
# that is a deviance (or 0), and the columns of x. Last are the address of generated code (or 0),
# and how many lines of rows that code keeps for itself.
SCALARS, X_PLACE, MEMORY_SIZE, DEVIANCE_OUTPUT, COLUMNS, GENERATED, KEPT_LINES = range(7)
# The rows in a register. A few dozen registers fit in the fastest cache.
BLOCK = 128

# Each instruction as a function of its four operands. In the first three, c and d need no x.
ON_VECTORS: dict[str, Callable[..., Simd]] = {
    "affine": lambda a, _, c, d: fused(a, c, d),
    "combine": lambda a, b, c, d: fused(a, c, b * d),
    "broadcast": lambda _a, _b, c, _d: c,
    # Zero times anything is zero.
    "mul": lambda a, b, *_: a * a if a is b else where((a != 0.0) & (b != 0.0), a * b, 0.0),
    "abs": lambda a, *_: abs(a),
    "floor": lambda a, *_: floor(a),
    "less": lambda a, b, *_: where(a < b, 1.0, 0.0),
    "at_most": lambda a, b, *_: where(a <= b, 1.0, 0.0),
    "where": lambda a, b, c, _: where(a == 0.0, c, b),
    "div": lambda a, b, *_: a / b,
    "sqrt": lambda a, *_: root(a),
    "exp": lambda a, *_: elementary.exp(a),
    "expm1": lambda a, *_: elementary.expm1(a),
    "log": lambda a, *_: elementary.log(a),
    "log1p": lambda a, *_: elementary.log1p(a),
    "sin": lambda a, *_: elementary.wave(a, 0.0),
    "cos": lambda a, *_: elementary.wave(a, 0.5),
    "log_of_size": lambda a, *_: elementary.log_of_size(a),
    "power": lambda a, b, c, _: elementary.power(a, b, c),
    "arctan2": lambda a, b, *_: elementary.arctan2(a, b),
    "erf": lambda a, b, *_: elementary.erf(a, b),
    "erfc": lambda a, *_: elementary.erfc(a),
    "faddeeva_real": lambda a, b, *_: elementary.faddeeva(a, b)[0],
    "faddeeva_imag": lambda a, b, *_: elementary.faddeeva(a, b)[1],
}
OPERATIONS = (*ON_VECTORS, "gamma", "lgamma", "polygamma")
_MUL, FIRST_COSTLY, _EXP, _GAMMA = map(OPERATIONS.index, ("mul", "div", "exp", "gamma"))


def _interpreter(operations: range) -> Any:
    def execute(operation: Index, memory: Lanes, to: Index, places: Any, count: Index) -> None:
        for code in cases(operation, operations):
            numbers = [memory.number(place) for place in places[2:] if code < _MUL]
            for i in each(0, count, WIDTH):
                operands = [memory.load(place + i) for place in places[: 4 - len(numbers)]]
                memory.store(to + i, ON_VECTORS[OPERATIONS[code]](*operands, *numbers))

    return traced(execute)


_execute_cheap, _execute_costly = _interpreter(range(_EXP)), _interpreter(range(_EXP, _GAMMA))


@routine(BORROW)
def _function(operation: int, memory: OutVector, to: int, places: Any, count: int) -> None:
    """The costly operations. Apart from `run`, their constants do not slow the cheap ones."""
    _execute_costly(operation, memory, to, places, count)
    for i in range(count if operation >= _GAMMA else 0):
        u, v = memory[places[0] + i], memory[places[1] + i]
        if operation == _GAMMA:
            memory[to + i] = math.gamma(u)
        else:
            memory[to + i] = math.lgamma(u) if operation == _GAMMA + 1 else polygamma(u, v)


@kernel(BORROW)
def run(code: IntMatrix, first: int, stop: int, memory: OutVector, count: int, lane: int) -> None:
    """Run instructions `first:stop` on `count` rows, with the single numbers of one `lane`."""
    for line in range(np.uint64(first), np.uint64(stop)):
        operation, to = code[line, 0], code[line, 1]
        shift = lane * (operation < _MUL)
        places = code[line, 2], code[line, 3], code[line, 4] + shift, code[line, 5] + shift
        if operation < _EXP:
            _execute_cheap(operation, memory, to, places, count)
        else:
            _function(operation, memory, to, places, count)


@kernel(BORROW)
def evaluate(
    code: IntMatrix,
    outputs: IntMatrix,
    layout: IntVector,
    constants: Vector,
    memory: OutVector,
    x: Matrix,
    points: Matrix,
    out: OutCube,
) -> None:
    """Write the first outputs at each point into `out`, which is `(points, outputs, rows)`."""
    last = out.shape[1] - 1
    for j in range(len(constants)):
        store(memory, (points.shape[1] + j) * WIDTH, broadcast(constants[j]))
    for job in range(len(points)):
        for j in range(points.shape[1]):
            store(memory, j * WIDTH, broadcast(points[job, j]))
        run(code, 0, outputs[last, 0], memory, 1, 0)
        for start in range(0, len(x), BLOCK):
            count = min(BLOCK, len(x) - start)
            for column in range(x.shape[1]):
                for i in range(count):
                    memory[layout[X_PLACE] + column * BLOCK + i] = x[start + i, column]
            run(code, layout[SCALARS], outputs[last, 1], memory, count, 0)
            for j in range(last + 1):
                factor, place = memory[outputs[j, 2]], np.uint64(outputs[j, 3])
                line = out[job, j, start:]
                for i in range(np.uint64(count)):
                    line[i] = factor * memory[place + i]
