"""Sends each problem to its solver. Those that a plain fit does not need load on demand."""

from dataclasses import replace

from curvewise.data.band import BandedTriangle
from curvewise.data.triangle import Triangle
from curvewise.models.basis import Basis
from curvewise.models.grouped import Grouped
from curvewise.priors.lasso import Lasso
from curvewise.priors.naming import name_if_linear_only
from curvewise.priors.relevance import Relevance
from curvewise.priors.ridge import Automatic, Ridge
from curvewise.solvers.linear.least_squares import least_squares, solve_small
from curvewise.solvers.linear.reduction import is_small, reduce
from curvewise.solvers.linear.requirements import require_linear
from curvewise.solvers.penalised.bayes import solve_automatic, solve_normal, solve_ridge
from curvewise.solvers.problem import Problem
from curvewise.solvers.solution import Solution


def solve(problem: Problem) -> Solution:
    model = problem.model
    if problem.solver is not None:
        from curvewise.solvers.linear.descending import checked_solver, solve_by_descent

        solver = checked_solver(problem)
        exact = solve(replace(problem, solver=None, constraints=None))
        return solve_by_descent(problem, solver, exact)
    if problem.prior is not None and (name := name_if_linear_only(problem.prior)):
        require_linear(problem, name, "Use cw.Normal(...) or a Ridge with a number instead.")
    if problem.noise is not None:
        from curvewise.solvers.noisy.solving import solve_noisy

        return solve_noisy(problem, problem.noise)
    if isinstance(model, Basis) and problem.constraints is None:
        rows = problem.rows
        if problem.prior is None and is_small(model, rows):
            solution = solve_small(problem, model, rows.held())
            if solution is not None:
                return solution
        return solve_reduced(problem, reduce(model, rows))
    if isinstance(model, Grouped):
        from curvewise.solvers.groups.solving import solve_groups

        return solve_groups(problem, model)
    from curvewise.solvers.nonlinear.solving import solve_nonlinear

    return solve_nonlinear(problem)


def solve_reduced(problem: Problem, triangle: Triangle | BandedTriangle) -> Solution:
    """Solve a model that is linear in its coefficients, given the triangle of its rows."""
    prior = problem.prior
    if prior is None:
        return least_squares(problem, triangle)
    if isinstance(prior, Automatic):
        return solve_automatic(problem, triangle, prior)
    if isinstance(prior, Lasso):
        from curvewise.solvers.penalised.lasso import solve_lasso

        return solve_lasso(problem, triangle.dense(), prior)
    if isinstance(prior, Relevance):
        from curvewise.solvers.penalised.relevance import solve_relevance

        return solve_relevance(problem, triangle.dense(), prior)
    if isinstance(prior, Ridge) and prior.lam == "loo":
        from curvewise.solvers.penalised.leave_one_out import solve_by_leaving_out

        return solve_by_leaving_out(problem, triangle.dense(), prior)
    if isinstance(prior, Ridge):
        return solve_ridge(problem, triangle.dense(), prior)
    return solve_normal(problem, triangle.dense(), prior)
