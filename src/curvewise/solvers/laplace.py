"""The errors of a nonlinear fit, from the triangle of its Jacobian at the optimum."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from curvewise.data.triangle import Triangle
from curvewise.kernels.arrays import Array
from curvewise.models.base import Model
from curvewise.models.formula.function import PythonFunction
from curvewise.solvers.constraints import Box
from curvewise.solvers.rank import solve_triangle
from curvewise.solvers.solution import Finding
from curvewise.solvers.spread import Determined, Spread

# A parameter whose error is this many times its size may have run away.
SUSPECT = 30.0
# Beyond this factor from 1, the variance that a column gives is out of float64's range.
EXTREME = 1e140
# Columns from finite differences are good to about this share of their length.
_DIFFERENCE_ERROR = 1e-8
_PLAIN = Model()


def spread_over(triangle: Triangle, columns: Any, model: Model) -> tuple[Spread, int]:
    """The spread of all the parameters, and the rank, from a triangle over those in `columns`."""
    spread, rank = own_spread(triangle, model)
    root = np.zeros((model.size, rank))
    root[columns] = spread.root
    if spread.determined is None:
        return Spread(root), rank
    return embedded(spread, np.eye(model.size)[:, columns], root), rank


def own_spread(triangle: Triangle, model: Model) -> tuple[Spread, int]:
    if not triangle.size:
        return Spread(np.zeros((0, 0))), 0
    if isinstance(model, PythonFunction) and triangle.inverse().dependence > 1 / _DIFFERENCE_ERROR:
        lengths = np.linalg.norm(triangle.factor, axis=0)
        lengths[lengths == 0] = 1
        _, singular, space = np.linalg.svd(triangle.factor / lengths)
        space, singular = (part[singular > _DIFFERENCE_ERROR] for part in (space, singular))
        root = np.ascontiguousarray((space / lengths).T / singular)
        return Spread(root, Determined(lengths, space, 1e-5)), len(space)
    return solve_triangle(triangle, _PLAIN)[1:]


def embedded(spread: Spread, directions: Array, root: Array) -> Spread:
    """The spread, with this `root`, of u = u0 + directions @ v, given the spread of v."""
    if spread.determined is None:
        return Spread(root)
    from scipy.linalg import null_space

    scales, space, tolerance = spread.determined
    blind = null_space(space) if len(space) else np.eye(len(scales))
    reach = np.abs(directions / scales).max(axis=1)
    outer = 1 / np.where(reach > 0, reach, 1.0)
    blind = (directions / scales) @ blind * outer[:, None]
    return Spread(root, Determined(outer, null_space(blind.T).T, tolerance))


def bounds_reached(names: tuple[str, ...], box: Box, params: Array) -> tuple[Finding, ...]:
    findings = []
    for name, value, low, high in zip(
        names, params.tolist(), box.lower.tolist(), box.upper.tolist(), strict=True
    ):
        if low < high and value in (low, high):
            side = "lower" if value == low else "upper"
            message = (
                f"{name} sits on its {side} bound, {value:g}, so it has no symmetric error: "
                "the standard errors are those of a fit that could cross the bound."
            )
            findings.append(Finding("at_bound", message))
    return tuple(findings)


def runaways(
    values: Array,
    roots: Array,
    lengths: Array,
    linear: int,
    lengths_at: Callable[[Array], Array],
) -> Any:
    """A mask of the parameters whose errors mean nothing, for a stack of fits.

    Such a parameter has gone where the curve no longer responds to it: a hundredth of its
    supposed error changes that response altogether. The first `linear` parameters can only run
    away along with another. `roots` are those of the covariances, in units of the noise;
    `lengths` are those of the Jacobians' columns in the same units, and `lengths_at` gives them
    for other `values`.
    """
    with np.errstate(all="ignore"):
        errors = np.sqrt(np.einsum("mij,mij->mi", roots, roots))
        suspect = errors > SUSPECT * np.abs(values)
        moves = 0.01 * np.where(suspect, errors, 1 / lengths)
        lost = np.zeros(values.shape, bool)
        for j in range(linear, values.shape[1]):
            for sign in (1, -1):
                moved = values.copy()
                moved[:, j] += sign * moves[:, j]
                change = lengths_at(moved)[:, j] / lengths[:, j]
                lost[:, j] |= (change > 2) | (change < 0.5)
        directions = roots / errors[:, :, None]
        together = np.abs(directions @ directions.transpose(0, 2, 1)) > 0.99
    return lost | (suspect & (together & lost[:, None, :]).any(axis=2))


def least_noise(scale: Any, magnitude: Any) -> Any:
    """The noise to judge runaways by. Exact data would make every error look small."""
    return np.maximum(np.where(scale < math.inf, scale, 0.0), 1e-9 * magnitude)


def is_out_of_range(triangles: Array, points: Array, linear: int) -> Any:
    """For each fit, whether it ran into the limits of float64, as exp(-x/tau) does far from 0."""
    pivots = triangles.diagonal(axis1=1, axis2=2)[:, :linear]
    is_huge = (np.abs(points) > EXTREME**0.9).any(axis=1, keepdims=True)
    return ((pivots > EXTREME) | ((pivots < 1 / EXTREME) & is_huge)).any(axis=1)
