"""One group of a joint fit as a fit of its own, whose profiles cost what a single curve's do.

With the shared parameters held, the deviance is a sum over groups, so a group's profile needs its
own rows alone. Its score is exact if nothing is shared. Otherwise it is too high by the ratio of
the marginal to the conditional standard error: exactly so for a linear fit.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from curvewise.data.groups import without_codes
from curvewise.kernels.arrays import Array
from curvewise.models.grouped import Grouped
from curvewise.objective.problem import Problem
from curvewise.regression.constraints import Constraints, box_of
from curvewise.regression.covariance import CovarianceFactor
from curvewise.regression.solution import Solution


def conditional_fit(
    problem: Problem, solution: Solution, model: Grouped, group: int
) -> tuple[Problem, Solution]:
    """The group's problem with the shared parameters fixed, and its part of the solution."""
    places, rows = model.places[group], problem.rows.held()
    params, box = solution.params[places], box_of(problem.constraints, model.names)
    lower, upper = (np.where(model.is_shared, params, side[places]) for side in box[1:])
    bounds = dict(zip(model.model.names, zip(lower, upper, strict=True), strict=True))
    own = replace(
        problem,
        rows=without_codes(rows.take(rows.x[:, -1] == group)),
        model=model.model,
        constraints=Constraints(bounds=bounds),
    )
    factor = CovarianceFactor(_conditional_root(solution.cov_factor.root[places], model.is_shared))
    stderr = np.where(model.is_shared, 0.0, solution.stderr[places])
    part = replace(solution, coefficients=params, params=params, stderr=stderr, cov_factor=factor)
    return own, part


def _conditional_root(root: Array, is_shared: NDArray[np.bool_]) -> Array:
    """A factor of the Schur complement of the covariance `root @ root.T`, given the shared."""
    is_given = is_shared & root.any(axis=1)
    order = np.argsort(~is_given, kind="stable")
    factor = np.zeros((len(root), len(root)))
    triangle = np.asarray(np.linalg.qr(root[order].T, "r"))
    factor[order, : len(triangle)] = triangle.T
    factor[:, : is_given.sum()] = 0
    return factor
