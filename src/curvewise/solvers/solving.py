"""Sends each problem to its solver. Those that a plain fit does not need load on demand."""

from curvewise.data.band import BandedTriangle
from curvewise.data.triangle import Triangle
from curvewise.models.basis import Basis
from curvewise.priors.ridge import Automatic, Ridge
from curvewise.solvers.bayes import solve_automatic, solve_normal, solve_ridge
from curvewise.solvers.linear import least_squares
from curvewise.solvers.problem import Problem
from curvewise.solvers.reduction import reduce
from curvewise.solvers.solution import Solution


def solve(problem: Problem) -> Solution:
    model = problem.model
    if isinstance(model, Basis) and problem.constraints is None:
        return solve_reduced(problem, reduce(model, problem.rows))
    from curvewise.solvers.nonlinear import solve_nonlinear

    return solve_nonlinear(problem)


def solve_reduced(problem: Problem, triangle: Triangle | BandedTriangle) -> Solution:
    """Solve a model that is linear in its coefficients, given the triangle of its rows."""
    prior = problem.prior
    if prior is None:
        return least_squares(problem, triangle)
    if isinstance(prior, Automatic):
        return solve_automatic(problem, triangle, prior)
    if isinstance(prior, Ridge):
        return solve_ridge(problem, triangle.dense(), prior)
    return solve_normal(problem, triangle.dense(), prior)
