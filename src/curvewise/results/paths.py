"""Traces a fit's parameters along its penalty, or along the search for relevant columns."""

import math

import numpy as np

from curvewise.data.triangle import Triangle
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.priors.lasso import Lasso
from curvewise.priors.relevance import Relevance
from curvewise.priors.ridge import Ridge
from curvewise.solvers.evidence import log_density, log_evidence, marginal_of
from curvewise.solvers.linear.rank import column_spreads
from curvewise.solvers.linear.requirements import require_linear
from curvewise.solvers.path import Path
from curvewise.solvers.penalised.lasso import PER_DECADE, ActiveSet, Coordinates
from curvewise.solvers.penalised.leave_one_out import RidgeFamily
from curvewise.solvers.penalised.penalty import Spectrum, ridge_penalty
from curvewise.solvers.penalised.relevance import search
from curvewise.solvers.problem import Problem
from curvewise.solvers.solution import Solution

_RIDGE_POINTS = 120


def path_of(problem: Problem, solution: Solution) -> Path:
    model, prior = problem.model, solution.prior
    if not isinstance(prior, Ridge | Lasso | Relevance) or model.size == model.has_constant:
        raise InputError(
            'This fit has no path. Pass cw.Ridge(...), cw.Lasso(...) or "ard" as the prior of a '
            "model with more than a constant."
        )
    require_linear(problem, "The path", "Fit at each penalty instead.")
    if problem.noise is not None or solution.triangle is None:
        raise InputError("The path needs normal noise and the fit's rows. Fit them again for it.")
    triangle = solution.triangle.dense()
    if isinstance(prior, Ridge):
        return _ridge_path(problem, solution, triangle, prior)
    if isinstance(prior, Lasso):
        return _lasso_path(problem, solution, triangle, prior)
    return _relevance_path(problem, solution, triangle)


def history_of(solution: Solution) -> Path:
    if not isinstance(solution.details, Path):
        raise InputError(
            "This fit has no history. Pass solver=cw.GradientDescent() or cw.SGD() to get one."
        )
    return solution.details


def _ridge_path(problem: Problem, solution: Solution, triangle: Triangle, ridge: Ridge) -> Path:
    model, rows, chosen = problem.model, problem.rows, float(ridge.lam)
    family = RidgeFamily(model, triangle, ridge)
    # The coefficients move where the penalty is near the squares of the singular values.
    logs = np.log([*family.squares[family.squares < np.inf], *filter(None, [chosen])] or [1])
    logs = np.linspace(logs.max() + 5, max(logs.min(), logs.max() - 60) - 4, _RIDGE_POINTS)
    if getattr(problem.prior, "lam", "evidence") != "evidence" and rows.can_revisit:
        measure, scores = "leave-one-out error", family.errors(rows, logs)
    else:
        spectrum = Spectrum(triangle, ridge_penalty(ridge, triangle, model))
        count, is_known = triangle.n - spectrum.spared, not problem.estimates_noise
        measure, scores = "log evidence", log_density(*spectrum.terms(logs), count, is_known)
        if marginal := marginal_of(solution):
            scores += log_evidence(problem, solution) - marginal.log_density
    params = model.to_params(family.coefficients(logs)).T
    scales = _scales(problem, triangle, ridge.is_standardized)
    return Path(model.names, "penalty", np.exp(logs), params, measure, scores, chosen, scales)


def _lasso_path(problem: Problem, solution: Solution, triangle: Triangle, lasso: Lasso) -> Path:
    model, chosen = problem.model, float(lasso.lam)
    coordinates = Coordinates(model, triangle, lasso)
    solver = ActiveSet(coordinates.block(triangle.matrix), coordinates.spared)
    if solution.details is None:
        decades = math.log10(solver.top / chosen) + 0.5 if solver.top and chosen else 0
        lams = solver.top * 10 ** -np.arange(0, min(max(decades, 3), 15), 1 / PER_DECADE)
    else:
        lams = solution.details[0]
    weights = [solver.solve(lam) for lam in lams]
    if solution.details is None:
        scores = [triangle.rss(coordinates.coefficients(each)) for each in weights]
        measure = "rss"
    else:
        measure, scores = "cross-validated error", solution.details[1]
    params = np.array([coordinates.params(each) for each in weights])
    scales = _scales(problem, triangle, lasso.is_standardized)
    return Path(model.names, "penalty", lams, params, measure, np.array(scores), chosen, scales)


def _relevance_path(problem: Problem, solution: Solution, triangle: Triangle) -> Path:
    model, stages = problem.model, search(problem, triangle, growth=0.02)
    steps, gains, _, coefficients = map(np.array, zip(*stages, strict=True))
    scores = gains - gains[-1] + log_evidence(problem, solution)
    params, scales = model.to_params(coefficients.T).T, _scales(problem, triangle, True)
    return Path(model.names, "step", steps, params, "log evidence", scores, int(steps[-1]), scales)


def _scales(problem: Problem, triangle: Triangle, is_standardized: bool) -> Array:
    """What puts the parameters on one footing in a plot. The constant is left out."""
    model, first = problem.model, int(problem.model.has_constant)
    scales = np.ones(model.size)
    identity = np.eye(model.size - first)
    is_direct = model.conversion is None or (model.conversion[0, first:, first:] == identity).all()
    if is_standardized and is_direct:
        scales = column_spreads(triangle, model)
    scales[:first] = 0
    return scales
