"""Gaussian priors as penalties: rows that are added to the data's triangle."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from curvewise.data.triangle import Triangle
from curvewise.errors import InputError
from curvewise.kernels import spectra
from curvewise.kernels.arrays import EPSILON, Array
from curvewise.kernels.threads import interruptibly
from curvewise.models.base import Model
from curvewise.models.basis import Basis
from curvewise.priors.posterior import Posterior
from curvewise.priors.ridge import Ridge
from curvewise.probability.normal import Normal
from curvewise.probability.roots import pivoted_triangle
from curvewise.solvers.linear.rank import column_spreads, standardiser, thin_svd

# A penalty that outweighs the data by more than this would cost them digits.
_STIFF = 1e4


class Penalty(NamedTuple):
    """strength * |L u - target|², where `rows` is `[L | target]`.

    The columns `held` of L form an invertible square. The curves that L takes to zero are spared.
    """

    rows: Array
    held: slice

    @classmethod
    def towards_zero(cls, matrix: Array, size: int, stop: int) -> "Penalty":
        """`matrix` on the columns that end at `stop`, among `size`."""
        rows = np.zeros((len(matrix), size + 1))
        rows[:, stop - matrix.shape[1] : stop] = matrix
        return cls(rows, slice(stop - len(matrix), stop))


def ridge_matrix(ridge: Ridge, triangle: Triangle, model: Model) -> Array:
    """The upper triangle that gives the coefficients on which the ridge acts.

    A spared constant's line gives the mean of the curve, which the data always determine.
    """
    if ridge.is_standardized:
        return standardiser(triangle, model)
    matrix = model.param_matrix()
    if model.has_constant and not ridge.penalize_constant:
        matrix[0] = triangle.factor[0] / triangle.factor[0, 0]
    return matrix


def ridge_penalty(ridge: Ridge, triangle: Triangle, model: Model) -> Penalty:
    spared = int(model.has_constant and not ridge.penalize_constant)
    matrix = ridge_matrix(ridge, triangle, model)
    return Penalty.towards_zero(matrix[spared:], model.size, model.size)


def own_penalties(model: Basis, triangle: Triangle) -> list[Penalty]:
    """The unit-free penalty of each basis in the model."""
    spreads = column_spreads(triangle, model)
    spreads[spreads == 0] = 1
    return [
        Penalty.towards_zero(basis.own_penalty(spreads[place]), model.size, place.stop)
        for basis, place in model.parts
    ]


def normal_penalty(prior: Normal, model: Model) -> Penalty:
    """The rows whose residual sum is -2 log(prior density), less a constant."""
    from scipy.linalg import rq, solve_triangular

    identity = np.eye(model.size)
    if isinstance(prior, Posterior):
        root, believed = prior.factor, np.column_stack([identity, prior.coefficients])
    else:
        prior = prior.broadcast(model.size)
        root, believed = prior.root, np.column_stack([model.param_matrix(), prior.mean])
    if root.shape[1] < model.size:
        upper = 0 * identity
    elif root.shape[1] == model.size and not np.tril(root, -1).any():
        upper = root
    else:
        upper = rq(root, mode="economic")[0]
    if (np.abs(upper.diagonal()) <= EPSILON * np.abs(upper).max(axis=1)).any():
        raise InputError(
            "The prior's covariance is singular: it leaves some parameter no room at all. "
            "Give each a positive variance, and hold those that are known with fixed=."
        )
    return Penalty(solve_triangular(upper, believed), slice(0, model.size))


def with_penalty(triangle: Triangle, rows: Array) -> tuple[Triangle, NDArray[np.intp] | None]:
    """The triangle of data and penalty, and the order of its columns if that had to change.

    A penalty on the raw powers of an x far from zero can outweigh the data by 1e30 and more.
    """
    is_diagonal = np.count_nonzero(rows[:, :-1]) <= len(rows)
    if is_diagonal or np.abs(rows[:, :-1]).max() < _STIFF * np.abs(triangle.factor).max():
        return triangle.with_rows(rows), None
    matrix, order = pivoted_triangle(np.vstack([triangle.matrix, rows]))
    return Triangle(np.ascontiguousarray(matrix), triangle.n), order


class Spectrum:
    """A penalised problem made diagonal, so that trying a strength costs one pass over p numbers.

    With z = L u - target and the spared curves fitted, the data's misfit is
    |diag(singular) right z - along|² + rest.
    """

    def __init__(self, triangle: Triangle, penalty: Penalty) -> None:
        reordered = in_penalty_coordinates(triangle, [penalty])[0]
        self.spared = triangle.size - len(penalty.rows)
        block = reordered.matrix[self.spared :, self.spared :]
        if triangle.n <= triangle.size or not self._from_products(block):
            self._from_factor(block)

    def _from_products(self, block: Array) -> bool:
        """Twice as fast as the SVD, and exact enough if the singular values are alike."""
        products = interruptibly(np.matmul, block.T, block)
        squares, vectors = interruptibly(np.linalg.eigh, products[:-1, :-1])
        if not squares[0] > 1e-4 * squares[-1]:
            return False
        self.singular, self.right = np.sqrt(squares[::-1]), vectors.T[::-1]
        self.along, self.rest = self.right @ products[-1, :-1] / self.singular, block.item(-1) ** 2
        return True

    def _from_factor(self, block: Array) -> None:
        sizes = np.abs(block[:-1, :-1]).max(axis=1)
        # Fewer rows than columns leave most lines of the triangle empty.
        lines = np.append(sizes >= EPSILON**1.5 * sizes.max(), False)
        left, self.singular, self.right = thin_svd(block[lines, :-1])
        self.along = block[lines, -1] @ left
        unexplained = block[~lines, -1]
        self.rest = float(unexplained @ unexplained)

    @property
    def limits(self) -> tuple[float, float]:
        """Log strengths beyond which the fit no longer changes."""
        top = 2 * math.log(self.singular[0]) if self.singular[0] else 0.0
        return top - 70, top + 20

    def terms(self, log_strengths: Array) -> tuple[Array, Array]:
        """The Occam factor and the penalised residual sum at each strength."""
        terms = np.empty((2, len(log_strengths)))
        spectra.terms(terms, self.singular, self.along, self.rest, log_strengths)
        return terms[0], terms[1]


def in_penalty_coordinates(
    triangle: Triangle, penalties: Sequence[Penalty]
) -> tuple[Triangle, float]:
    """The triangle over the spared coefficients and then z = L u - target; and log |det L|."""
    rows = penalties[0].rows if len(penalties) == 1 else np.vstack([p.rows for p in penalties])
    trailing = slice(triangle.size - len(rows), triangle.size)
    diagonal = rows[:, trailing].diagonal()
    if np.count_nonzero(rows) == np.count_nonzero(diagonal) == len(rows):
        matrix = triangle.matrix.copy()
        matrix[:, trailing] /= diagonal
        return Triangle(matrix, triangle.n), float(np.log(np.abs(diagonal)).sum())
    held = np.r_[tuple(penalty.held for penalty in penalties)]
    square = rows[:, held]
    shapes = triangle.matrix[:, held] @ interruptibly(np.linalg.inv, square)
    others = np.delete(triangle.matrix - shapes @ rows, held, axis=1)
    block = np.hstack([others[:, :-1], shapes, others[:, -1:]]).T.copy()
    return Triangle(Triangle.of_block(block).matrix, triangle.n), np.linalg.slogdet(square)[1]
