"""A normal prior on the parameters: u ~ N(mean, cov), or the posterior of an earlier fit.

Its variance is absolute, so its strength beside the residual sum is the variance of the noise. If
that is unknown, the evidence sets it.
"""

import math
from typing import Any

import numpy as np

from curvewise.data.source import Source
from curvewise.errors import InputError
from curvewise.kernels.arrays import EPSILON, Array
from curvewise.linalg.banded import Reduced
from curvewise.linalg.triangle import Triangle
from curvewise.models.base import Model
from curvewise.priors.base import Penalty, Prior
from curvewise.priors.quadratic import GaussianPenalty, Term, with_penalty
from curvewise.probability.roots import pivoted_triangle
from curvewise.regression.constraints import box_of
from curvewise.regression.evidence import log_density, maximise
from curvewise.regression.problem import Regression
from curvewise.regression.solution import Marginal, Solution


class NormalPrior(Prior):
    """A `Normal` as a prior."""

    is_proper, spares_constant = True, False

    def __init__(self, normal: Any) -> None:
        self._normal = normal

    @property
    def given(self) -> Any:
        return self._normal

    def update(self, problem: Regression, triangle: Reduced) -> Penalty:
        term, variance = _whitened(*self._belief(problem.model)), 1.0
        if problem.estimates_noise:
            variance = _noise_variance(problem, triangle.dense(), term)
        return NormalPenalty([term], [variance], self._normal)

    def check(self, model: Model, is_independent: bool = True) -> None:
        self._normal.broadcast(model.size)

    def is_fixed(self, problem: Regression) -> bool:
        return not problem.estimates_noise

    def starts(self, model: Model) -> list[Array]:
        return [self._normal.broadcast(model.size).mean]

    def describe(self) -> str:
        return "normal, as given" if "\n" in (words := repr(self._normal)) else words

    def _belief(self, model: Model) -> tuple[Array, Array]:
        """A root of the covariance of A u, and `[A | its mean]`."""
        normal = self._normal.broadcast(model.size)
        return normal.root, np.column_stack([model.param_matrix(), normal.mean])


class PosteriorPrior(NormalPrior):
    """A `Posterior` as a prior, which is written in the coefficients of its own model."""

    code = "earlier_fit.posterior"

    @property
    def frozen_model(self) -> Model:
        return self._normal.model

    def bind(self, model: Model, rows: Source) -> Model:
        self._normal.labels.require_like(rows.labels)
        frozen = self.frozen_model
        if not model.is_like(frozen) or frozen.bind(rows).names != frozen.names:
            raise InputError(
                f"The prior is the posterior of {frozen!r}, which is not the model {model!r} "
                "or has other knots, centers or widths. Pass model=fit.model with it."
            )
        return frozen

    def describe(self) -> str:
        return "the posterior of an earlier fit"

    def _belief(self, model: Model) -> tuple[Array, Array]:
        return self._normal.factor, np.column_stack([np.eye(model.size), self._normal.coefficients])


class NormalPenalty(GaussianPenalty):
    """One term, whose strength is the variance of the noise."""

    def _laplace_marginal(self, problem: Regression, triangle: Triangle, solution: Solution) -> Any:
        """Given the fixed values. It ignores the bounds."""
        from curvewise.priors.bounded import free_subspace

        unit = math.sqrt(self.strengths[0])
        believed = Triangle.of_block(self.terms[0].rows.T.copy()).shifted(-solution.coefficients)
        merged = triangle.with_rows(believed.matrix, unit).scaled(1 / unit)
        directions = free_subspace(problem, merged)[1]
        before, after = believed.transformed(directions), merged.transformed(directions)
        occam = np.log(after.factor.diagonal() / before.factor.diagonal()).sum()
        misfit = (after.least_rss - before.least_rss) * unit**2
        return Marginal(self._log_density(problem, occam, misfit, triangle.n), 0)

    def _log_density(self, problem: Regression, occam: float, misfit: float, count: int) -> float:
        (variance,) = self.strengths
        occam += 0.5 * count * math.log(variance)
        return float(log_density(occam, misfit / variance, count, noise_known=True))


def _whitened(root: Array, believed: Array) -> Term:
    """The rows whose residual sum is -2 log(prior density), less a constant."""
    from scipy.linalg import rq, solve_triangular

    size = len(root)
    if root.shape[1] < size:
        upper = np.zeros((size, size))
    elif root.shape[1] == size and not np.tril(root, -1).any():
        upper = root
    else:
        upper = rq(root, mode="economic")[0]
    if (np.abs(upper.diagonal()) <= EPSILON * np.abs(upper).max(axis=1)).any():
        raise InputError(
            "The prior's covariance is singular: it leaves some parameter no room at all. "
            "Give each a positive variance, and hold those that are known with fixed=."
        )
    return Term(solve_triangular(upper, believed), slice(0, size))


def _noise_variance(problem: Regression, triangle: Triangle, term: Term) -> float:
    """The one with the most evidence, given the fixed values.

    Each trial is a QR, since a prior's variances may differ too much for a `Spectrum` to resolve.
    """
    if problem.is_confined and not box_of(problem.constraints, problem.model.names).free.all():
        from curvewise.priors.bounded import free_subspace

        origin, directions = free_subspace(problem, triangle)
        triangle = triangle.shifted(-origin).transformed(directions)
        believed = Triangle.of_block(term.rows.T.copy()).shifted(-origin).transformed(directions)
        term = Term(believed.matrix[:-1], slice(0, triangle.size))
    triangle, term = _where_rows_reach(triangle, term)

    def score(log_variances: Array) -> Array:
        scores = np.empty(len(log_variances))
        for index, log_variance in enumerate(log_variances):
            merged = with_penalty(centred, rows * math.exp(0.5 * log_variance))[0]
            scores[index] = -np.log(merged.factor.diagonal()).sum() - 0.5 * (
                (triangle.n - triangle.size) * log_variance
                + merged.least_rss * math.exp(-log_variance)
            )
        return scores

    mean = np.asarray(np.linalg.solve(term.rows[:, :-1], term.rows[:, -1]), float)
    # About the prior's mean, parameters far from zero add no rounding to the scores.
    centred, rows = triangle.shifted(-mean), term.rows.copy()
    rows[:, -1] = 0
    # The best noise lies between what the best curve and what the prior's own curve leave.
    most = math.log(max(triangle.rss(mean), 1e-265))
    least = math.log(triangle.least_rss / triangle.n) if triangle.least_rss else -math.inf
    return math.exp(maximise(score, max(least, most - 90, -670) - 1, most + 1))


def _where_rows_reach(triangle: Triangle, term: Term) -> tuple[Triangle, Term]:
    """A problem with the same evidence and a column for each row, if there are far more.

    The directions that no row reaches say nothing of the noise. Only the penalty of independent
    priors, which is diagonal but for the constant's line, can be inverted without loss.
    """
    from scipy.linalg import solve_triangular

    lines, square, target = triangle.lines, term.rows[:, :-1], term.rows[:, -1]
    count = len(lines)
    is_diagonal = np.count_nonzero(square[1:]) < triangle.size and square.diagonal().all()
    if not (0 < 2 * count <= triangle.size and is_diagonal):
        return triangle, term
    columns = solve_triangular(square, lines[:, :-1].T, trans="T")
    gaps = lines[:, -1] - target @ columns
    reached, order = pivoted_triangle(np.pad(columns, ((0, 0), (0, 1))))
    if not reached[-2, -2] > 1e-8 * reached[0, 0]:
        return triangle, term
    block = np.vstack([reached[:-1, :-1], gaps[order]])
    unit = Term.towards_zero(np.eye(count), count, count)
    return Triangle(Triangle.of_block(block).matrix, triangle.n), unit
