"""Gaussian priors as penalised least squares: min |Φu - y|² + Σ strength |L u - target|².

The rows of each term are rotated into the data's triangle. Strengths may be chosen by the evidence
(MacKay 1992, "Bayesian interpolation", Neural Computation 4, 415).
"""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from curvewise.kernels import spectra
from curvewise.kernels.arrays import EPSILON, Array
from curvewise.kernels.threads import interruptibly
from curvewise.linalg.banded import Reduced
from curvewise.linalg.triangle import Triangle
from curvewise.priors.base import Penalty
from curvewise.probability.roots import pivoted_triangle
from curvewise.regression.covariance import CovarianceFactor
from curvewise.regression.evidence import choose_strength, log_density
from curvewise.regression.problem import Regression
from curvewise.regression.rank import CLEARLY_INDEPENDENT, column_spreads, solve_triangle, thin_svd
from curvewise.regression.solution import Marginal, Solution, conclude

# A penalty that outweighs the data by more than this would cost them digits.
_STIFF = 1e4


class Term(NamedTuple):
    """|L u - target|², where `rows` is `[L | target]`.

    The columns `held` of L form an invertible square. The curves that L takes to zero are spared.
    """

    rows: Array
    held: slice

    @classmethod
    def towards_zero(cls, matrix: Array, size: int, stop: int) -> "Term":
        """`matrix` on the columns that end at `stop`, among `size`."""
        rows = np.zeros((len(matrix), size + 1))
        rows[:, stop - matrix.shape[1] : stop] = matrix
        return cls(rows, slice(stop - len(matrix), stop))


class GaussianPenalty(Penalty):
    """Terms on separate columns, in the order of their columns, each with its strength.

    `standardised` marks the columns that the terms standardise, and is None if they do not.
    """

    def __init__(
        self,
        terms: Sequence[Term],
        strengths: Sequence[float],
        chosen: Any,
        standardised: NDArray[np.bool_] | None = None,
    ) -> None:
        self.terms, self.strengths, self.chosen = terms, strengths, chosen
        self._standardised = standardised

    @cached_property
    def rows(self) -> Array:  # type: ignore[override]
        pairs = zip(self.terms, self.strengths, strict=True)
        return np.concatenate([term.rows * math.sqrt(strength) for term, strength in pairs])

    def _solve_free(self, problem: Regression, triangle: Reduced, refine: bool) -> Solution:
        model, rows, dense = problem.model, self.rows, triangle.dense()
        is_scaled = self._standardised is not None
        merged, order = (dense.with_rows(rows), None) if is_scaled else with_penalty(dense, rows)
        if is_scaled and not dense.inverse().condition < CLEARLY_INDEPENDENT:
            # To standardise a column that does not vary would invent a scale for it.
            is_constant = self._standardised & (column_spreads(dense, model) == 0)
            is_constant[: model.constants] = False
            informed = dense.with_rows(rows[rows[:, :-1][:, ~is_constant].any(axis=1)])
            coefficients, cov_factor, _ = solve_triangle(informed, model)
        elif order is None:
            coefficients, cov_factor, _ = solve_triangle(merged, model)
        else:
            root, solved, _ = merged.inverse()
            places = order.argsort()
            coefficients, cov_factor = solved[places], CovarianceFactor(root[places])
        hat = dense.lines[:, :-1] @ cov_factor.root
        effective = float(np.vdot(hat, hat))
        solution = conclude(problem, coefficients, cov_factor, dense.rss(coefficients), effective)
        solution.triangle = dense
        solution.marginal = partial(self._marginal, problem, dense, merged)
        return solution

    def _marginal(
        self, problem: Regression, triangle: Triangle, merged: Triangle
    ) -> Marginal | None:
        spared = triangle.size - len(self.rows)
        reordered, log_det = in_penalty_coordinates(triangle, self.terms)
        diagonal, spared_diagonal = merged.factor.diagonal(), reordered.factor.diagonal()[:spared]
        if not (diagonal.all() and spared_diagonal.all()):
            return None
        for term, strength in zip(self.terms, self.strengths, strict=True):
            log_det += 0.5 * len(term.rows) * math.log(strength)
        occam = np.log(diagonal).sum() - np.log(spared_diagonal).sum() - log_det
        density = self._log_density(problem, occam, merged.least_rss, triangle.n - spared)
        return Marginal(float(density), spared)

    def _log_density(self, problem: Regression, occam: float, misfit: float, count: int) -> float:
        return float(log_density(occam, misfit, count, not problem.estimates_noise))


def best_strength(
    problem: Regression, triangle: Triangle, term: Term, cautious: bool, spared: int = -1
) -> float:
    """The strength of one term with the most evidence. `cautious` is as in `choose_strength`."""
    return (
        float(Spectrum(triangle, term).best(problem, cautious, spared)) if len(term.rows) else 1.0
    )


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
    |diag(singular) right z - along|² + rest. The last two may be stacks, with one for each curve.
    """

    rest: Any

    def __init__(self, triangle: Triangle, term: Term) -> None:
        reordered = in_penalty_coordinates(triangle, [term])[0]
        self.n, self.size, self.spared = triangle.n, triangle.size, triangle.size - len(term.rows)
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

    def best(
        self, problem: Regression, cautious: bool, spared: int = -1, limits: Any = None
    ) -> Any:
        """`best_strength`. The default `limits` are the logs beyond which the fit is the same."""
        top = 2 * math.log(self.singular[0]) if self.singular[0] else 0.0
        count = self.n - (self.spared if spared < 0 else spared)
        # Where the curve could pass through every point, keep the noise away from zero as well.
        count -= cautious and self.n <= self.size
        limits, is_known = limits or (top - 70, top + 20), not problem.estimates_noise
        return choose_strength(self.terms, limits, count, is_known, cautious=cautious)

    def terms(self, log_strengths: Array) -> tuple[Array, Array]:
        """The Occam factor and the penalised residual sum at each strength."""
        count, along = log_strengths.shape[-1], self.along.reshape(-1, len(self.singular))
        terms = np.empty((2, *self.along.shape[:-1], count))
        out, logs = terms.reshape(2, -1, count), log_strengths.reshape(-1, count)
        spectra.terms(out, self.singular, along, np.array(self.rest, ndmin=1), logs)
        return terms[0], terms[1]


def in_penalty_coordinates(triangle: Triangle, terms: Sequence[Term]) -> tuple[Triangle, float]:
    """The triangle over the spared coefficients and then z = L u - target; and log |det L|."""
    rows = terms[0].rows if len(terms) == 1 else np.vstack([t.rows for t in terms])
    trailing = slice(triangle.size - len(rows), triangle.size)
    diagonal = rows[:, trailing].diagonal()
    if np.count_nonzero(rows) == np.count_nonzero(diagonal) == len(rows):
        matrix = triangle.matrix.copy()
        matrix[:, trailing] /= diagonal
        return Triangle(matrix, triangle.n), float(np.log(np.abs(diagonal)).sum())
    held = np.r_[tuple(term.held for term in terms)]
    square = rows[:, held]
    shapes = triangle.matrix[:, held] @ interruptibly(np.linalg.inv, square)
    others = np.delete(triangle.matrix - shapes @ rows, held, axis=1)
    block = np.hstack([others[:, :-1], shapes, others[:, -1:]]).T.copy()
    return Triangle(Triangle.of_block(block).matrix, triangle.n), np.linalg.slogdet(square)[1]
