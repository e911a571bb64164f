"""Adds rows to a fit whose own rows are gone, by way of its triangle."""

from dataclasses import replace

from curvewise.data.rows import Rows
from curvewise.errors import InputError
from curvewise.inference.fitted import FittedCurve
from curvewise.linalg.banded import BandedTriangle
from curvewise.linalg.triangle import Triangle
from curvewise.models.basis import Basis
from curvewise.objective.problem import Problem
from curvewise.optimise.linear import solve_reduced
from curvewise.regression.merging.conversion import convert
from curvewise.regression.merging.summary import Summary
from curvewise.regression.merging.tally import Tally
from curvewise.regression.solution import Solution


def can_continue(fit: FittedCurve) -> bool:
    """Whether the fit's triangle says all that its rows would."""
    problem = fit.problem
    extras = problem.constraints, problem.solver, problem.rows.window, problem.shape or None
    return (
        isinstance(problem.model, Basis)
        and fit.solution.triangle is not None
        and problem.noise.is_least_squares
        and all(extra is None for extra in extras)
        and not problem.rows.has_extra_columns
        and not problem.prior.needs_rows
    )


def updated(fit: FittedCurve, added: Rows) -> tuple[Problem, Solution]:
    """The problem of the earlier rows and those `added`, whose x is in the fitted form."""
    if not can_continue(fit) or added.has_extra_columns:
        raise InputError(
            "Updating this fit needs its rows, which it does not hold. Without them only a linear "
            "model with normal noise can be updated. Fit all the rows again with curvewise.fit."
        )
    if not added.n:
        rows = Tally.of(fit.rows)._replace(dropped=fit.dropped + added.dropped).source()
        return replace(fit.problem, rows=rows), fit.solution
    assert isinstance(fit.model, Basis)
    return continued(fit, Summary.of(fit.model, added.replace(origin=fit.rows.origin)))


def continued(fit: FittedCurve, added: Summary) -> tuple[Problem, Solution]:
    """`updated`, for a fit that `can_continue` and rows that are already summarised."""
    before, triangle = Tally.of(fit.rows), fit.solution.triangle
    rows = before.merge(added.tally).source()
    assert isinstance(fit.model, Basis) and triangle is not None
    model = earlier = fit.model
    # A posterior is in terms of its own model, which must therefore stay as it is.
    if fit.problem.prior.frozen_model is None:
        model = earlier.bind(rows)
        triangle = convert(triangle, earlier, model, before.x_range[0] == before.x_range[1])
    new = added.triangle_for(model)
    if isinstance(triangle, BandedTriangle) and isinstance(new, BandedTriangle):
        merged: Triangle | BandedTriangle = triangle.merge(new)
    else:
        merged = triangle.dense().merge(new.dense())
    problem = replace(fit.problem, rows=rows, model=model)
    return problem, solve_reduced(problem, merged)
