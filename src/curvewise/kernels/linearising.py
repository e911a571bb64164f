"""One curve's rows at one point, reduced to the products of the columns `[Jacobian | residuals]`.

Each sum is left as a vector, whose lanes have taken every eighth row. They are totalled later,
for eight curves at once.
"""

import math

import numpy as np

from curvewise.kernels.arrays import IntMatrix, IntVector, Matrix, OutMatrix, OutVector, Vector
from curvewise.kernels.compiling import BORROW, FUSE, REORDER, kernel
from curvewise.kernels.householder import absorb_range
from curvewise.kernels.lanes import Index, Lanes, Mask, Variable, clear, each, sum_of, traced
from curvewise.kernels.loops import short_loops
from curvewise.kernels.simd import WIDTH, Simd, fused, load, root, shuffled, store, where
from curvewise.kernels.tape import BLOCK, COLUMNS, DEVIANCE_OUTPUT, SCALARS, X_PLACE, run

# The sums: of products of neighbouring residuals, of deviances, and then a square of products.
NEIGHBOURS, DEVIANCE, PRODUCTS = range(3)
# The length of a line of the block. Its rows begin after a vector of those that came before.
LINE = WIDTH + BLOCK
# A column may keep this share of its square, once those before it have taken theirs.
LEAST_PIVOT = 1e-5


@kernel(REORDER | BORROW)
def gather(data: OutMatrix, x: Matrix, y: Vector, sigmas: Vector) -> tuple[int, float]:
    """Copy the rows without a NaN into lines: the weights, y, and then each column of x.

    The last row repeats with no weight, up to a whole number of lanes. Returns the number of
    rows and the weighted length of y.
    """
    count, squares, lines = len(y), 0.0, 2 + x.shape[1]
    for i in range(len(y)):
        weight = 1.0 / sigmas[i] if len(sigmas) else 1.0
        data[0, i], data[1, i] = weight, y[i]
        squares += (weight * y[i]) * (weight * y[i])
    for column in range(x.shape[1]):
        for i in range(len(y)):
            data[np.uint64(2 + column), i] = x[i, column]
            squares += 0.0 * x[i, column]
    if squares != squares:
        count, squares = 0, 0.0
        for i in range(len(y)):
            is_whole = True
            for line in range(lines):
                data[line, count] = data[line, i]
                is_whole &= data[line, i] == data[line, i]
            if is_whole:
                squares += (data[0, i] * data[1, i]) * (data[0, i] * data[1, i])
                count += 1
    for i in range(count, count + (-count) % WIDTH):
        for line in range(lines):
            data[line, i] = data[line, count - 1] if line else 0.0
    return count, math.sqrt(squares)


@kernel(BORROW)
def linearise(
    code: IntMatrix,
    outputs: IntMatrix,
    layout: IntVector,
    memory: OutVector,
    lane: int,
    data: Matrix,
    rows: int,
    linear: int,
    block: OutMatrix,
    sums: OutMatrix,
    triangle: OutMatrix,
    is_stable: bool,
) -> None:
    """Write the `sums` by interpreting the part of the tape that needs x.

    If `is_stable`, Householder's triangle is written in place of the products.
    """
    size, length = len(block) - 1, data.shape[1]
    last = layout[DEVIANCE_OUTPUT] if layout[DEVIANCE_OUTPUT] else size
    clear(sums, len(sums))
    clear(triangle, triangle.size // WIDTH + 1)
    block[size, WIDTH - 1] = 0.0
    for start in range(0, rows, BLOCK):
        count = min(BLOCK, rows + (-rows) % WIDTH - start)
        for column in range(layout[COLUMNS]):
            for i in range(0, count, WIDTH):
                values = load(data, (column + 2) * length + start + i)
                store(memory, layout[X_PLACE] + column * BLOCK + i, values)
        run(code, layout[SCALARS], outputs[last, 1], memory, count, lane)
        for j in range(size):
            output = outputs[j + 1, 2] + lane, outputs[j + 1, 3]
            _fill(block, j, memory, output, data, start, count)
            if is_stable and j >= linear:
                _flatten(block, j, count)
        output = outputs[0, 2] + lane, outputs[0, 3]
        _fill_residuals(block, size, memory, output, data, (start, length), count, sums)
        if layout[DEVIANCE_OUTPUT]:
            output = outputs[last, 2] + lane, outputs[last, 3]
            _add_deviance(sums, memory, output, data, start, count)
        if is_stable:
            absorb_range(triangle, block, WIDTH, WIDTH + count)
        else:
            _add_products(sums, block, size + 1, count)


@traced
def _fill(
    block: Lanes, j: Index, memory: Lanes, output: list, data: Lanes, start: Index, count: Index
) -> None:
    factor = memory.number(output[0])
    for i in each(0, count, WIDTH):
        slopes = memory.load(output[1] + i) * factor
        block.store(j * LINE + WIDTH + i, slopes * data.load(start + i))


@traced
def _flatten(block: Lanes, j: Index, count: Index) -> None:
    """Where the curve is finite and its slope is not, it has saturated or has a cusp."""
    for i in each(j * LINE + WIDTH, j * LINE + WIDTH + count, WIDTH):
        block.store(i, where(abs(block.load(i)) < math.inf, block.load(i), 0.0))


@traced
def _fill_residuals(
    block: Lanes,
    size: Index,
    memory: Lanes,
    output: list,
    data: Lanes,
    rows: list,
    count: Index,
    sums: Lanes,
) -> None:
    (start, length), line, factor = rows, size * LINE, -memory.number(output[0])
    earlier, neighbours = Variable(block.load(line)), Variable(sums[NEIGHBOURS])
    for i in each(0, count, WIDTH):
        gaps = fused(memory.load(output[1] + i), factor, data.load(length + start + i))
        residuals = gaps * data.load(start + i)
        block.store(line + WIDTH + i, residuals)
        add_neighbours(neighbours, earlier, residuals)
    block.store(line, earlier.value)
    sums[NEIGHBOURS] = neighbours.value


def add_neighbours(sums: Variable, earlier: Variable, residuals: Simd) -> None:
    """Add each residual times the one before it. These then become the `earlier` ones."""
    before = shuffled(earlier.value, residuals, list(range(WIDTH - 1, 2 * WIDTH - 1)))
    earlier.value, sums.value = residuals, fused(before, residuals, sums.value)


@traced
def _add_deviance(
    sums: Lanes, memory: Lanes, output: list, data: Lanes, start: Index, count: Index
) -> None:
    factor, deviance = memory.number(output[0]), Variable(sums[DEVIANCE])
    for i in each(0, count, WIDTH):
        terms = memory.load(output[1] + i) * factor
        deviance.value = fused(terms, data.load(start + i), deviance.value)
    sums[DEVIANCE] = deviance.value


@traced
def _add_products(sums: Lanes, block: Lanes, width: Index, count: Index) -> None:
    """Add to the upper half, four sums at a time, so that none waits for its own last term."""
    for j in each(width):
        for k in each(j, width, 4):
            others = [(k + step).at_most(width - 1) for step in range(4)]
            running = [Variable(sums[PRODUCTS + j * width + other]) for other in others]
            for i in each(WIDTH, WIDTH + count, WIDTH):
                own = block.load(j * LINE + i)
                for other, total in zip(others, running, strict=True):
                    total.value = fused(own, block.load(other * LINE + i), total.value)
            for other, total in zip(others, running, strict=True):
                sums[PRODUCTS + j * width + other] = total.value


def cholesky(products: Lanes, lengths: Lanes, least_pivot: Simd) -> Mask:
    """Turn the products into a triangle, and say where it kept enough digits."""
    size, is_sound = lengths.shape[0], Variable(True)

    def remainder(j: Index, k: Index) -> Simd:
        return products[j, k] - sum_of(products[i, j] * products[i, k] for i in each(j))

    for j in each(size):
        whole, pivot = products[j, j], remainder(j, j)
        is_sound.value &= pivot > least_pivot * whole
        gain = (diagonal := root(pivot)) * (1.0 / pivot)
        products[j, j], lengths[j] = diagonal, root(whole)
        for k in each(j + 1, size + 1):
            products[j, k] = remainder(j, k) * gain
    whole, pivot = products[size, size], remainder(size, size)
    products[size, size] = root(pivot)
    return is_sound.value & (pivot > 1e-8 * whole)


_cholesky_of_one = traced(cholesky, width=1)


@kernel(FUSE | BORROW)
def factorise(products: OutMatrix, lengths: OutVector, least_pivot: float) -> bool:
    """`cholesky`, for one matrix."""
    short_loops()
    return _cholesky_of_one(products, lengths, least_pivot) != 0
