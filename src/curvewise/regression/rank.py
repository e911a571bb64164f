"""Solves a dense triangle, whatever its rank."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from curvewise.errors import FitError
from curvewise.kernels.arrays import EPSILON, Array
from curvewise.kernels.threads import interruptibly
from curvewise.linalg.triangle import Triangle
from curvewise.models.base import Model
from curvewise.regression.covariance import CovarianceFactor, Determined

# Columns less dependent than this are independent beyond doubt.
CLEARLY_INDEPENDENT = 1e5
# A column of zeros has no scale. This one makes whatever depends on it undetermined.
_EMPTY_COLUMN = 1e-100


class Solved(NamedTuple):
    coefficients: Array
    cov_factor: CovarianceFactor
    rank: int


def thin_svd(matrix: Array) -> tuple[Array, Array, Array]:
    return interruptibly(partial(np.linalg.svd, full_matrices=False), matrix)


def solve_triangle(
    triangle: Triangle, model: Model, norm: Callable[[], Array] | None = None
) -> Solved:
    """The least-squares solution; if there are many, the one with the least |norm() @ u|.

    `norm` gives an invertible upper triangle, by default the one that standardises the columns.
    """
    root, coefficients, condition = triangle.inverse()
    if condition < CLEARLY_INDEPENDENT:
        return Solved(coefficients, CovarianceFactor(root), triangle.size)
    if not np.isfinite(triangle.matrix).all():
        raise FitError("The fit overflowed float64. Use units that bring x, y and sigma nearer 1.")
    floors = rounding_floors(triangle, model)
    scaled = triangle.factor / floors
    if condition < math.inf and np.linalg.norm(root * floors[:, None]) < 1:
        return Solved(coefficients, CovarianceFactor(root), triangle.size)
    # Fewer rows than columns leave most lines of the triangle empty.
    lines = np.abs(scaled).max(axis=1) > 1e-3
    left, singular, space = thin_svd(scaled[lines])
    rank = int(np.count_nonzero(singular > 1))
    left, singular, space = left[:, :rank], singular[:rank], space[:rank]
    metric = standardiser(triangle, model) if norm is None else norm()
    root = _shortest_inverse(space * floors, metric) / singular
    tolerance = min(max(4 / singular[-1], 1e-9), 1e-3) if rank else 0.0
    determined = Determined(floors, space, tolerance) if rank < triangle.size else None
    coefficients = root @ (triangle.response[lines] @ left)
    return Solved(coefficients, CovarianceFactor(root, determined), rank)


def rounding_floors(triangle: Triangle, model: Model) -> Array:
    """For each column, the length of what may be mere rounding error."""
    lengths = _lengths(triangle.factor)
    floors = 4 * max(triangle.size, math.sqrt(triangle.n)) * lengths
    if model.has_constant:
        floors += 2 * np.abs(model.offsets) * lengths[0]
    return np.where(floors > 0, EPSILON * floors, _EMPTY_COLUMN)


def column_spreads(triangle: Triangle, model: Model, pooled: bool = True) -> Array:
    """The weighted standard deviation of each column, or 0 if it varies only by rounding.

    Without a constant to centre on, it is the root mean square. The copies of a column in all
    groups share one if `pooled`.
    """
    factor, constants = triangle.factor, model.constants
    lengths = _lengths(factor[constants:])
    if constants and not triangle.inverse().condition < CLEARLY_INDEPENDENT:
        lengths[lengths <= rounding_floors(triangle, model)] = 0
    if pooled:
        lengths = model.pooled(lengths)
    if not constants:
        return lengths / math.sqrt(max(triangle.n, 1))
    return lengths / math.hypot(*factor.diagonal()[:constants].tolist())


def standardiser(triangle: Triangle, model: Model) -> Array:
    """The upper triangle that takes coefficients to those of centred columns of unit spread."""
    spreads = column_spreads(triangle, model)
    return with_means(np.diag(np.where(spreads > 0, spreads, 1.0)), triangle, model.constants)


def with_means(matrix: Array, triangle: Triangle, constants: int) -> Array:
    """The matrix, with the line of each constant overwritten to give the mean of its curve."""
    for j in range(constants):
        if size := triangle.matrix.item(j, j):
            matrix[j] = triangle.matrix[j, :-1] / size
    return matrix


def _lengths(matrix: Array) -> Array:
    """Those of its columns. `norm` would copy the matrix, which costs more than the sums."""
    return np.sqrt(np.einsum("ij,ij->j", matrix, matrix))


def _shortest_inverse(constraints: Array, metric: Array) -> Array:
    """The matrix that takes c to the u with `constraints @ u == c` and least |metric @ u|."""
    from scipy.linalg import solve_triangular

    if not len(constraints):
        return np.zeros((len(metric), 0))
    basis, factor = np.linalg.qr(solve_triangular(metric, constraints.T, trans="T"))
    return np.ascontiguousarray(solve_triangular(metric, solve_triangular(factor, basis.T).T))
