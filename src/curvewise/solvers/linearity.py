"""For the solvers that work only on curves that are linear in their parameters."""

import numpy as np

from curvewise.data.rows import Rows
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.models.base import Model
from curvewise.models.basis import Basis
from curvewise.probability.normal import Normal
from curvewise.solvers.problem import Problem


def require_linear(problem: Problem, subject: str, remedy: str) -> None:
    """Refuse, in the name of `subject`, all but a basis or a linear formula with no limits."""
    model, constraints = problem.model, problem.constraints
    if constraints is not None and (constraints.bounds or constraints.fixed):
        raise InputError(f"{subject} does not work with bounds or fixed. {remedy}")
    if isinstance(model, Basis):
        return
    if not getattr(model, "is_linear", False) or problem.noise is not None:
        noise = "" if problem.noise is None else f" under the noise {problem.noise.name!r}"
        raise InputError(
            f"{subject} works with bases, and under normal noise with formulas that are linear "
            f"in their parameters, but not with {model}{noise}. {remedy}"
        )
    if not isinstance(problem.prior, Normal | None) and not model.has_constant:
        slopes = model.jacobian(problem.rows.sample(64).x, np.zeros(model.size))
        if (slopes == 1).all(axis=1).any():
            raise InputError(f"{subject} needs the constant first in {model}. Move it there.")


def weighted_block(model: Model, rows: Rows) -> Array:
    """A line for each column and one for y, less any part of the curve that has no parameter."""
    block = np.empty((model.size + 1, rows.n))
    block[-1] = rows.y
    if isinstance(model, Basis):
        model.fill(block, rows.x)
    else:
        block[:-1] = model.jacobian(rows.x, np.zeros(model.size))
        block[-1] -= model.evaluate(rows.x, np.zeros(model.size))
    if rows.has_sigma:
        block /= rows.errors
    return block
