"""The least-squares fits of working rows, which a likelihood asks for and learns from."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from curvewise.data.rows import Rows
from curvewise.errors import FitError
from curvewise.kernels.arrays import Array
from curvewise.kernels.threads import in_blocks
from curvewise.likelihoods.base import GAUSSIAN, Likelihood
from curvewise.likelihoods.correlation import whitened_source, whole_block
from curvewise.linalg.triangle import Triangle
from curvewise.models.base import curve_of
from curvewise.objective.problem import Problem
from curvewise.optimise.linear import solve_linear, solve_reduced
from curvewise.priors.base import Penalty
from curvewise.regression.constraints import started_at
from curvewise.regression.evidence import log_density, marginal_of
from curvewise.regression.solution import Solution


class ModelFit:
    """A `WorkingFit` of one model: the `solution` of a least-squares `problem` on these `rows`."""

    _known: Any = None, None

    def __init__(self, problem: Problem, rows: Rows, solution: Solution) -> None:
        self.problem, self.rows, self.model, self.solution = problem, rows, problem.model, solution
        self.effective, self.rss = solution.effective, solution.rss
        self.scale, self.dof = solution.scale, solution.t_dof

    def curve(self, x: Array) -> Array:
        coefficients = self.solution.coefficients
        if x is not self.rows.x:
            return curve_of(self.model, coefficients, x)
        # A likelihood asks for the curve at the rows several times.
        if self._known[0] is not coefficients:
            self._known = coefficients, curve_of(self.model, coefficients, x)
            self._known[1].flags.writeable = False
        return self._known[1]

    def variance(self, x: Array) -> Array:
        model, solution = self.model, self.solution
        cov_factor = solution.influence or solution.cov_factor
        return in_blocks(
            lambda part: cov_factor.curve_variance(model, part, solution.coefficients),
            x,
            cov_factor.block_rows(model),
        )

    def tangent(self, rows: Rows) -> Array:
        if self._has_evidence:
            return whole_block(self.model, rows, self.solution.coefficients)
        return self.directions(rows)

    def directions(self, rows: Rows) -> Array:
        """The `tangent` along independent changes of the curve, each of unit `variance`."""
        solution = self.solution
        block = whole_block(self.model, rows, solution.coefficients)
        root = (solution.influence or solution.cov_factor).root
        rank = root.shape[1]
        block[-1 - rank : -1] = root.T @ block[:-1]
        return block[-1 - rank :]

    def assess(self, triangles: Array, count: int) -> tuple[Array, Array]:
        if self._has_evidence:
            source = whitened_source(self.rows, count)
            problem = replace(self.problem, rows=source, rescale=self.problem.estimates_noise)
            each = [self._under_prior(problem, Triangle(matrix, count)) for matrix in triangles]
            evidence, variance = np.transpose(each)
            return evidence, variance
        diagonals = triangles.diagonal(axis1=1, axis2=2)
        occam, rss = np.log(diagonals[:, :-1]).sum(axis=1), np.square(diagonals[:, -1])
        count -= triangles.shape[1] - 1
        if self.problem.estimates_noise:
            return log_density(occam, rss, count, False), rss / count
        return log_density(occam, rss, count, True), np.ones(len(rss))

    @cached_property
    def _has_evidence(self) -> bool:
        """Whether its prior is Gaussian, so that each correlation can have its own strength."""
        problem = self.problem
        is_free = self.model.is_linear and problem.constraints is None
        is_gaussian = not (problem.prior.is_flat or problem.prior.is_sparse)
        return is_free and is_gaussian and marginal_of(self.solution) is not None

    def _under_prior(self, problem: Problem, triangle: Triangle) -> tuple[float, float]:
        solution = solve_reduced(problem, triangle.shifted(self.solution.coefficients))
        density, spared = marginal_of(solution) or (-math.inf, 0)
        # The marginal measures spared curves by the noise, which is here what varies.
        return density - spared * math.log(triangle.matrix.item(0)), solution.scale**2


def fit_working_rows(
    posed: Problem,
    rescale: bool,
    rows: Rows,
    near: Any = None,
    *,
    start: Array | None = None,
    noise: Likelihood = GAUSSIAN,
    penalty: Penalty | None = None,
    stay: bool = False,
) -> ModelFit:
    """The posed model and prior on rows whose `noise` is normal, and perhaps correlated.

    A nonlinear model begins from the earlier fit `near`, or else by multistart. It may `stay`
    there. A `start` is a guess at the only optimum, which needs no descent either.
    """
    model, limits = posed.model, posed.constraints
    if model.random:
        from curvewise.optimise.mixed import solve_mixed

        problem = Problem(rows, model, rescale, limits, posed.seed, posed.prior)
        return ModelFit(problem, rows, solve_mixed(problem, penalty, near and near.solution))
    if near is not None:
        start = near.solution.coefficients
    elif limits is not None and (limits.start or posed.is_confined):
        start = None
    else:
        stay = start is not None
    if start is not None and not model.is_linear:
        limits = started_at(limits, model.names, start)
    problem = Problem(
        rows, model, rescale, limits, posed.seed, posed.prior, noise, None, posed.rough
    )
    if not model.is_linear:
        from curvewise.optimise.nonlinear import solve_nonlinear

        return ModelFit(problem, rows, solve_nonlinear(problem, penalty, stay))
    if noise.is_independent:
        return ModelFit(problem, rows, solve_linear(problem, penalty))
    triangle = noise.linearise(model, rows, np.zeros(model.size))[0]
    if not np.isfinite(triangle.matrix).all():
        raise FitError(f"{model} is not finite on all rows. Check its logarithms and roots.")
    problem.rows = noise.whitened(rows)
    return ModelFit(problem, rows, solve_reduced(problem, triangle, penalty))
