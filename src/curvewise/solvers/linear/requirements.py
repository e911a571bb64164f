"""For the solvers that work only on curves that are linear in their parameters."""

import numpy as np

from curvewise.data.rows import Rows
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.kernels.threads import run_ranges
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
    if not model.is_linear or problem.noise is not None:
        noise = "" if problem.noise is None else f" under the noise {problem.noise.name!r}"
        raise InputError(
            f"{subject} works with bases, and under normal noise with formulas that are linear "
            f"in their parameters, but not with {model}{noise}. {remedy}"
        )
    if not isinstance(problem.prior, Normal | None) and not model.has_constant:
        slopes = model.jacobian(problem.rows.sample(64).x, np.zeros(model.size))
        if (slopes == 1).all(axis=1).any():
            raise InputError(f"{subject} needs the constant first in {model}. Move it there.")


def weighted_block(model: Model, rows: Rows, about: Array | None = None) -> Array:
    """`[Jacobian | y - curve]` over the sigmas, a line for each column, at `about` or at zero."""
    block = np.empty((model.size + 1, rows.n))
    if about is None and isinstance(model, Basis):
        model.fill(block, rows.x)
        block[-1] = rows.y
    else:
        point = np.zeros(model.size) if about is None else about

        def fill(start: int, stop: int) -> None:
            x, part = rows.x[start:stop], block[:, start:stop]
            part[:-1] = model.jacobian(x, point)
            np.subtract(rows.y[start:stop], model.evaluate(x, point), out=part[-1])

        run_ranges(fill, rows.n, model.block_rows)
    if rows.has_sigma:
        block /= rows.errors
    return block
