"""Solves a basis model from its triangle."""

from collections.abc import Callable

from curvewise.data.band import BandedTriangle
from curvewise.data.triangle import Triangle
from curvewise.kernels.arrays import Array
from curvewise.models.basis import Basis
from curvewise.solvers.problem import Problem
from curvewise.solvers.rank import solve_triangle
from curvewise.solvers.refinement import is_worth_refining, refine
from curvewise.solvers.solution import Solution, conclude


def least_squares(
    problem: Problem,
    triangle: Triangle | BandedTriangle,
    norm: Callable[[], Array] | None = None,
) -> Solution:
    """The fit with no prior. `norm` chooses among equally good ones, as in `solve_triangle`."""
    model, rows = problem.model, problem.rows
    if isinstance(triangle, BandedTriangle):
        from curvewise.solvers.smoothing import solve_banded

        if solution := solve_banded(problem, triangle):
            return solution
    dense = triangle.dense()
    coefficients, spread, rank = solve_triangle(dense, model, norm)
    if spread.root is not dense.inverse().root:
        solution = conclude(problem, coefficients, spread, dense.rss(coefficients), rank)
    elif rows.in_memory and isinstance(model, Basis) and is_worth_refining(dense):
        high, low, rss = refine(model, rows, dense)
        solution = conclude(problem, high, spread, rss, rank, low)
    else:
        solution = conclude(problem, coefficients, spread, dense.least_rss, rank)
    solution.triangle = triangle
    return solution
