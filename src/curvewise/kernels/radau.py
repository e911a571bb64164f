"""Integrates y' = f(t, y; p) and its sensitivities S = dy/dp, stiff or not.

The method is Radau IIA collocation with eight stages, one in each SIMD lane, so that one run of
the tape serves them all. With Z the stage values less y, a step of length h solves

    A⁻¹ Z / h = f(t + c h, y + Z)

by simplified Newton iterations, in the eigenvectors of A⁻¹. The same iterations then solve
S' = (df/dy) S + df/dp, which makes S the exact derivative of the step. The collocation polynomial
gives the values in between, and the jump in its slope from one step to the next gives the error.
Errors are relative to each state's own size, so nothing depends on units.

The tape's columns are t and y. Its outputs are f, df/dy by rows, df/dp by parameters, the initial
values, and their derivatives by parameters.

Hairer and Wanner (1999), Stiff differential equations solved by Radau methods, J. Comput. Appl.
Math. 111, 93.
"""

import math

import numpy as np

from curvewise.kernels.arrays import Array, IntMatrix, IntVector, OutCube, OutVector, Vector
from curvewise.kernels.compiling import BORROW, FUSE, kernel, routine
from curvewise.kernels.loops import short_loops
from curvewise.kernels.simd import WIDTH, Simd, broadcast, if_less, load, magnitude, store, total
from curvewise.kernels.tape import BLOCK, MEMORY_SIZE, SCALARS, X_PLACE, run

# Places in the tableau: five matrices by columns, five vectors, and the collocation polynomial.
_INVERSE, _TO_REAL, _TO_IMAG, _FROM_REAL, _FROM_IMAG = range(0, 5 * WIDTH**2, WIDTH**2)
_REAL, _IMAG, _NODES, _FIRST_SLOPE, _LAST_SLOPE, _POWERS = range(320, 368, WIDTH)
# A jump in slope costs this share of the step in error. It is about the first node.
_KINK = 0.02
# A state is followed in relative terms down to this share of its peak.
_DEPTH = 1e-7


def _tableau() -> Array:
    legendre = np.polynomial.legendre
    nodes = np.r_[np.sort(legendre.legroots([0] * (WIDTH - 1) + [-1, 1]))[:-1], 1.0]
    # Lagrange's polynomials over [-1, 1] that are zero at the start of the step.
    powers = np.linalg.inv(np.vander(np.r_[-1, nodes], increasing=True))[:, 1:]
    slopes = (
        2
        * np.polynomial.polynomial.polyval(
            np.r_[-1, nodes], np.polynomial.polynomial.polyder(powers)
        ).T
    )
    values, vectors = np.linalg.eig(slopes[1:])
    inverse = np.linalg.inv(vectors)
    matrices = slopes[1:], inverse.real, inverse.imag, vectors.real, vectors.imag
    lines = values.real, values.imag, (nodes + 1) / 2, slopes[0], slopes[-1], *powers[::-1]
    return np.concatenate([*(matrix.T.ravel() for matrix in matrices), *lines])


TABLEAU = _tableau()


@routine(FUSE | BORROW, inline=True)
def _times(tableau: Vector, matrix: int, lanes: OutVector, at: int) -> Simd:
    even, odd = broadcast(0.0), broadcast(0.0)
    for j in range(0, WIDTH, 2):
        even = even + load(tableau, matrix + WIDTH * j) * lanes[np.uint64(at + j)]
        odd = odd + load(tableau, matrix + WIDTH * (j + 1)) * lanes[np.uint64(at + j + 1)]
    return even + odd


@routine(FUSE | BORROW, inline=True)
def _output(outputs: IntMatrix, memory: OutVector, index: int) -> Simd:
    return load(memory, outputs[index, 3]) * memory[outputs[index, 2]]


@routine(FUSE | BORROW, inline=True)
def _derivative(outputs: IntMatrix, memory: OutVector, index: int) -> Simd:
    """Zero where it is infinite, as that of a root is at zero."""
    value = _output(outputs, memory, index)
    return if_less(magnitude(value), math.inf, value, 0.0)


@routine(FUSE | BORROW)
def _invert(tableau: Vector, jacobian: OutVector, n: int, h: float, out: OutVector) -> None:
    """The real and imaginary parts of (eigenvalue/h - Jacobian)⁻¹, for the middle stage.

    Gauss-Jordan without pivoting: if that fails, so does the step, and a shorter one is safe.
    """
    short_loops()
    cell, line = 2 * WIDTH, 2 * WIDTH * n
    for i in range(n):
        for j in range(n):
            weight, slope = (i == j) / h, jacobian[WIDTH * (i * n + j) + WIDTH // 2]
            store(out, i * line + j * cell, load(tableau, _REAL) * weight - slope)
            store(out, i * line + j * cell + WIDTH, load(tableau, _IMAG) * weight)
    for k in range(n):
        for turn in range(n):
            i = (k + turn) % n
            at = i * line + k * cell
            a, b, keep = load(out, at), load(out, at + WIDTH), 1.0 * (turn > 0)
            if turn == 0:
                a, b = a * h, b * h
                size = (a * a + b * b) / h
                a, b = (0.0 - a) / size, b / size
            store(out, at, broadcast(1.0 - keep))
            store(out, at + WIDTH, broadcast(0.0))
            for j in range(0, line, cell):
                u, v = load(out, k * line + j), load(out, k * line + j + WIDTH)
                at = i * line + j
                store(out, at, load(out, at) * keep - (a * u - b * v))
                store(out, at + WIDTH, load(out, at + WIDTH) * keep - (a * v + b * u))


@routine(FUSE | BORROW)
def _correct(
    tableau: Vector, inverse: OutVector, n: int, h: float, z: OutVector, first: int, work: OutVector
) -> None:
    """One Newton step for the n states from `first`. `work` has f on entry, and then the step."""
    short_loops()
    turned, spare = WIDTH * n, 3 * WIDTH * n
    for i in range(n):
        slope = _times(tableau, _INVERSE, z, WIDTH * (first + i))
        store(work, WIDTH * i, load(work, WIDTH * i) - slope * (1 / h))
    for i in range(n):
        store(work, turned + 2 * WIDTH * i, _times(tableau, _TO_REAL, work, WIDTH * i))
        store(work, turned + 2 * WIDTH * i + WIDTH, _times(tableau, _TO_IMAG, work, WIDTH * i))
    for i in range(n):
        real, imag = broadcast(0.0), broadcast(0.0)
        for j in range(n):
            a, b = (
                load(inverse, 2 * WIDTH * (i * n + j)),
                load(inverse, WIDTH * (2 * (i * n + j) + 1)),
            )
            u, v = load(work, turned + 2 * WIDTH * j), load(work, turned + 2 * WIDTH * j + WIDTH)
            real, imag = real + (a * u - b * v), imag + (a * v + b * u)
        store(work, spare, real)
        store(work, spare + WIDTH, imag)
        step = _times(tableau, _FROM_REAL, work, spare)
        step = step - _times(tableau, _FROM_IMAG, work, spare + WIDTH)
        store(work, WIDTH * i, step)
        store(z, WIDTH * (first + i), load(z, WIDTH * (first + i)) + step)


@kernel(FUSE)
def integrate(
    code: IntMatrix,
    outputs: IntMatrix,
    layout: IntVector,
    constants: Vector,
    tableau: Vector,
    params: Vector,
    x0: float,
    span: float,
    stops: Vector,
    tolerance: float,
    attempts: int,
    times: Vector,
    order: IntVector,
    out: OutCube,
) -> None:
    """Write y and then S into `out`, which is `(1 or 1 + parameters, states, times)`.

    `order` lists the times to visit, which lead away from x0 in the direction of `span`. Steps end
    on each of the `stops`. The times that are not reached in so many `attempts` are left alone.
    """
    short_loops()
    lines, n, p = out.shape[0], out.shape[1], len(params)
    memory, work = np.zeros(layout[MEMORY_SIZE]), np.empty(WIDTH * (3 * n + 2))
    y, slopes, z = np.empty(lines * n), np.zeros(lines * n), np.empty(WIDTH * lines * n)
    jacobian, inverse = np.empty(WIDTH * n * n), np.empty(2 * WIDTH * n * n)
    peaks, floors, weights = np.zeros(n), np.empty(n), np.empty(n)
    for j in range(p + len(constants)):
        store(memory, j * WIDTH, broadcast(params[j] if j < p else constants[j - p]))
    forcing, initial, columns = n + n * n, n * (1 + n + p), layout[X_PLACE] + BLOCK
    run(code, 0, layout[SCALARS], memory, 1, 0)
    store(memory, layout[X_PLACE], broadcast(x0))
    run(code, layout[SCALARS], len(code), memory, WIDTH, 0)
    for i in range(lines * n):
        value = _output(outputs, memory, initial + i)
        y[i] = total(value if i < n else _derivative(outputs, memory, initial + i)) / WIDTH
    for i in range(n):
        store(memory, columns + BLOCK * i, broadcast(y[i]))
    run(code, layout[SCALARS], outputs[n - 1, 1], memory, WIDTH, 0)
    for i in range(n):
        slopes[i] = total(_output(outputs, memory, i)) / WIDTH

    elapsed, h, done, most = 0.0, span / 16, 0, 12 + n
    for _ in range(attempts):
        shortest = 1e-11 * abs(elapsed) + 1e-15 * abs(span)
        if done == len(order) or not abs(h) > 1e-4 * shortest:
            return
        for stop in stops:
            if shortest < (stop - x0 - elapsed) * np.sign(h) < abs(h):
                h = stop - x0 - elapsed
        store(memory, layout[X_PLACE], load(tableau, _NODES) * h + (x0 + elapsed))
        for i in range(lines * n):
            store(z, WIDTH * i, load(tableau, _NODES) * (h * slopes[i]))

        change, iteration = math.inf, 0
        while iteration < most and change > tolerance:
            for i in range(n):
                store(memory, columns + BLOCK * i, load(z, WIDTH * i) + y[i])
            run(
                code,
                layout[SCALARS],
                outputs[(n if iteration else forcing) - 1, 1],
                memory,
                WIDTH,
                0,
            )
            if iteration == 0:
                for i in range(n * n):
                    store(jacobian, WIDTH * i, _derivative(outputs, memory, n + i))
                _invert(tableau, jacobian, n, h, inverse)
                for i in range(n):
                    # The rounding error of terms that cancel.
                    terms = 0.0
                    for j in range(n):
                        terms += abs(h * jacobian[WIDTH * (i * n + j)] * y[j])
                    terms /= 1 + abs(h * jacobian[WIDTH * (i * n + i)])
                    floors[i] = _DEPTH * peaks[i] + 1e-12 / tolerance * terms + 1e-280
            for i in range(n):
                store(work, WIDTH * i, _output(outputs, memory, i))
            _correct(tableau, inverse, n, h, z, 0, work)
            change, iteration = 0.0, iteration + 1
            for i in range(n):
                weights[i] = 1 / (total(magnitude(load(z, WIDTH * i) + y[i])) + floors[i])
                change += total(magnitude(load(work, WIDTH * i))) * weights[i]
        error = 1e-30
        for i in range(n):
            jump = total(load(tableau, _FIRST_SLOPE) * load(z, WIDTH * i)) - h * slopes[i]
            error = max(error, _KINK * WIDTH * abs(jump) * weights[i] / tolerance)
        if not change <= tolerance or not (error <= 1 or abs(h) < shortest):
            h *= min(max(0.8 * error ** (-1 / 7), 0.1), 0.8) if change <= tolerance else 0.25
            continue

        if lines > 1:
            for i in range(n):
                store(memory, columns + BLOCK * i, load(z, WIDTH * i) + y[i])
            run(code, layout[SCALARS], outputs[initial - 1, 1], memory, WIDTH, 0)
            for i in range(n * n):
                store(jacobian, WIDTH * i, _derivative(outputs, memory, n + i))
        is_settled = True
        for first in range(n, lines * n, n):
            for _ in range(2 * most):
                for i in range(n):
                    value = _derivative(outputs, memory, forcing + first - n + i)
                    for j in range(n):
                        stages = load(z, WIDTH * (first + j)) + y[first + j]
                        value = value + load(jacobian, WIDTH * (i * n + j)) * stages
                    store(work, WIDTH * i, value)
                _correct(tableau, inverse, n, h, z, first, work)
                excess = broadcast(0.0)
                for i in range(n):
                    allowed = (
                        100 * tolerance * magnitude(load(z, WIDTH * (first + i)) + y[first + i])
                    )
                    weight = weights[i] * (weights[i] < 1e270)
                    excess = excess + (magnitude(load(work, WIDTH * i)) - allowed) * weight
                if total(excess) <= 0:
                    break
            else:
                is_settled = False
        if not is_settled:
            h *= 0.5
            continue

        while done < len(order):
            share, basis = (times[order[done]] - x0 - elapsed) / h, broadcast(0.0)
            if share > 1:
                break
            for k in range(WIDTH + 1):
                basis = basis * (2 * share - 1) + load(tableau, _POWERS + WIDTH * k)
            basis = basis * (1.0 * (share > 0))
            for line in range(lines):
                for i in range(n):
                    at = line * n + i
                    out[line, i, order[done]] = y[at] + total(basis * load(z, WIDTH * at))
            done += 1
        for i in range(lines * n):
            y[i] += z[WIDTH * i + WIDTH - 1]
            slopes[i] = total(load(tableau, _LAST_SLOPE) * load(z, WIDTH * i)) / h
        for i in range(n):
            peaks[i] = max(peaks[i], abs(y[i]))
        elapsed += h
        h *= min(max(0.8 * error ** (-1 / 9), 0.8), 5.0 if iteration < 9 else 1.0)
