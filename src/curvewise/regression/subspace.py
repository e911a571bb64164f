"""The covariance of a fit that moves in a subspace, as one with fixed parameters does."""

import numpy as np

from curvewise.kernels.arrays import Array
from curvewise.linalg.triangle import Triangle
from curvewise.models.base import Model
from curvewise.regression.constraints import Box
from curvewise.regression.covariance import CovarianceFactor, Determined
from curvewise.regression.rank import solve_triangle
from curvewise.regression.solution import Finding

_PLAIN = Model()
# More parameters than this on their bounds share one finding.
_MOST_APART = 2


def own_covariance(triangle: Triangle, model: Model) -> tuple[CovarianceFactor, int]:
    if not triangle.size:
        return CovarianceFactor(np.zeros((0, 0))), 0
    if (error := model.jacobian_error) and triangle.inverse().condition > 1 / error:
        lengths = np.linalg.norm(triangle.factor, axis=0)
        lengths[lengths == 0] = 1
        _, singular, space = np.linalg.svd(triangle.factor / lengths)
        space, singular = (part[singular > error] for part in (space, singular))
        root = np.ascontiguousarray((space / lengths).T / singular)
        return CovarianceFactor(root, Determined(lengths, space, 1e-5)), len(space)
    return solve_triangle(triangle, _PLAIN)[1:]


def embedded(cov_factor: CovarianceFactor, directions: Array, root: Array) -> CovarianceFactor:
    """The covariance, with this `root`, of u = u0 + directions @ v, given that of v."""
    if cov_factor.determined is None:
        return CovarianceFactor(root)
    from scipy.linalg import null_space

    scales, _, tolerance = cov_factor.determined
    reach = np.abs(directions / scales).max(axis=1)
    outer = 1 / np.where(reach > 0, reach, 1.0)
    lost = (directions / scales) @ cov_factor.determined.null_space * outer[:, None]
    return CovarianceFactor(root, Determined(outer, null_space(lost.T).T, tolerance))


def bounds_reached(names: tuple[str, ...], box: Box, params: Array) -> tuple[Finding, ...]:
    reached = np.flatnonzero(box.free & ((params == box.lower) | (params == box.upper)))
    caveat = "the standard errors are those of a fit that could cross the bound"
    messages = [
        f"{names[j]} sits on its {'lower' if params[j] == box.lower[j] else 'upper'} bound, "
        f"{params[j]:g}, so it has no symmetric error: {caveat}."
        for j in reached
    ]
    if len(messages) > _MOST_APART:
        each = ", ".join(f"{names[j]} = {params[j]:g}" for j in reached)
        messages = [f"{each}: each sits on a bound, so it has no symmetric error, and {caveat}."]
    return tuple(Finding("at_bound", message) for message in messages)
