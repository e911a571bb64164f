"""Adds rows to a fit whose own rows are gone, by way of its triangle."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from curvewise.data.band import BandedTriangle
from curvewise.data.rows import Rows
from curvewise.errors import InputError
from curvewise.models.basis import Basis
from curvewise.priors.posterior import Posterior
from curvewise.solvers.merging.conversion import convert
from curvewise.solvers.merging.tally import Tally
from curvewise.solvers.problem import Problem
from curvewise.solvers.reduction import reduce
from curvewise.solvers.solution import Solution
from curvewise.solvers.solving import solve_reduced

if TYPE_CHECKING:
    from curvewise.results.fit import Fit


def can_continue(fit: "Fit") -> bool:
    """Whether the fit's triangle says all that its rows would."""
    problem = fit.problem
    extras = problem.noise, problem.constraints, problem.solver, fit.solution.noise
    return (
        isinstance(problem.model, Basis)
        and fit.solution.triangle is not None
        and all(extra is None for extra in extras)
        and not _has_extra_columns(problem.rows)
    )


def continued(fit: "Fit", added: Rows) -> tuple[Problem, Solution]:
    """The problem of the earlier rows and those `added`, whose x is in the fitted form."""
    if not can_continue(fit) or _has_extra_columns(added):
        raise InputError(
            "Updating this fit needs its rows, which it does not hold. Without them only a basis "
            "with normal noise can be updated. Fit all the rows again with curvewise.fit."
        )
    before, triangle = Tally.of(fit.rows), fit.solution.triangle
    model = earlier = fit.model
    assert isinstance(model, Basis) and isinstance(earlier, Basis)
    tally = before._replace(dropped=before.dropped + added.dropped)
    if added.n:
        tally = before.merge(Tally.of(added)._replace(origin=before.origin))
        # A posterior is in terms of its own model, which must therefore stay as it is.
        if not isinstance(fit.problem.prior, Posterior):
            model = earlier.bind(tally.source())
            triangle = convert(triangle, earlier, model, before.x_range[0] == before.x_range[1])
        new: Any = reduce(model, added)
        triangle = triangle.merge(new if isinstance(triangle, BandedTriangle) else new.dense())
    problem = replace(fit.problem, rows=tally.source(), model=model)
    return problem, solve_reduced(problem, triangle)


def _has_extra_columns(rows: Any) -> bool:
    return any(getattr(rows, column, None) is not None for column in ("sigma_x", "groups"))
