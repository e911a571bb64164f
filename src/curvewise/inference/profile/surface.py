"""The objective about an optimum, and its least value for each value of a quantity."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from curvewise.data.weighting import reweighted
from curvewise.kernels.arrays import Array
from curvewise.linalg.triangle import Triangle
from curvewise.models.base import curve_of
from curvewise.objective.levenberg import Dense, Optimum, minimise
from curvewise.objective.objective import Objective
from curvewise.objective.parameter_map import ParameterMap
from curvewise.objective.problem import Problem
from curvewise.regression.constraints import Box, box_of
from curvewise.regression.solution import Solution

# In standard errors. The misfit is then right to the square of this.
_TOLERANCE = 1e-3
_ITERATIONS = 200

# The value of a function of the parameters, and its gradient.
Quantity = Callable[[Array], tuple[float, Array]]


class ProfilePoint(NamedTuple):
    """The best `point` at which the quantity has this `value`.

    `score` is the root of the rise in the misfit: for a linear fit, a distance in standard errors.
    """

    value: float
    score: float
    point: Array


class Surface:
    """The misfit over points, whose parameters are `origin + axes @ point`, inside a `box`.

    The box starts at the optimum, about which points have the covariance `root @ root.T`.
    """

    def __init__(
        self,
        objective: Any,
        box: Box,
        root: Array,
        scale: float,
        axes: Array,
        origin: Array | float = 0.0,
    ) -> None:
        self.objective, self.box, self.root, self.scale = objective, box, root, scale
        self.axes, self.origin = axes, origin
        self.least = objective.linearise(box.start).objective

    def measure(self, quantity: Quantity, point: Array) -> tuple[float, Array]:
        """The quantity's value, and its gradient over points."""
        value, gradient = quantity(self.origin + self.axes @ point)
        return value, gradient @ self.axes

    def pulled(self, quantity: Quantity, error: float, value: float, start: Array) -> ProfilePoint:
        """Hold the quantity at the value by a quadratic penalty, to 1% of `error` if it can be."""
        weight = 100 * self.scale / error
        found = self._minimise(quantity, weight, value, self.box.starting(start))
        if found.objective == math.inf:
            return ProfilePoint(value, math.inf, start)
        reached = self.measure(quantity, found.point)[0]
        misfit = found.objective - (weight * (value - reached)) ** 2
        return ProfilePoint(reached, self.score(misfit), found.point)

    def for_curve_at(self, x: Array) -> "Surface":
        """The same surface, for profiles of the curve at one x, and of nothing else."""
        is_plain = self.objective.noise.is_least_squares and not self.objective.rows.is_coded
        return _CurveSurface(self, x) if is_plain else self

    def _minimise(self, quantity: Quantity, weight: float, value: float, box: Box) -> Optimum:
        def linearise(point: Array) -> Dense:
            local = self.objective.linearise(point)
            reached, gradient = self.measure(quantity, point)
            row = weight * np.append(gradient, value - reached)
            return Dense(local.triangle.with_rows(row[None]), local.objective + row[-1] ** 2)

        return minimise(linearise, box, tolerance=_TOLERANCE, iterations=_ITERATIONS)

    def held(self, index: int, value: float, start: Array) -> ProfilePoint:
        """Hold one coordinate of the point at a value."""
        box = self.box.starting(start).holding(index, value)
        found = self.objective.minimise(box, _TOLERANCE, iterations=_ITERATIONS)
        return ProfilePoint(value, self.score(found.objective), found.point)

    def score(self, misfit: float) -> float:
        if not misfit < math.inf:
            return math.inf
        return math.sqrt(max(misfit - self.least, 0)) / self.scale


class _CurveSurface(Surface):
    """In least squares, a penalty on the curve is one more row, which any backend can fit."""

    def __init__(self, surface: Surface, x: Array) -> None:
        vars(self).update(vars(surface))
        rows = surface.objective.rows
        sigmas = np.append(np.broadcast_to(rows.errors, rows.n), 1.0)
        self._rows = reweighted(rows.take(np.r_[: rows.n, 0]), sigmas)
        self._rows.x[-1] = x

    def _minimise(self, quantity: Quantity, weight: float, value: float, box: Box) -> Optimum:
        own, rows = self.objective, self._rows
        rows.y[-1], rows.sigmas[-1] = value, 1 / weight if weight else math.inf
        objective = Objective(own.model, rows, own.noise, own.penalty, own.change)
        return objective.minimise(box, _TOLERANCE, iterations=_ITERATIONS)


class _Quadratic:
    """The objective |point|², of parameters in their standard scores."""

    def linearise(self, point: Array) -> Dense:
        matrix = np.eye(len(point) + 1)
        matrix[:, -1] = np.append(-point, 0)
        return Dense(Triangle(matrix, 1))

    def minimise(self, box: Box, tolerance: float, iterations: int) -> Optimum:
        return minimise(self.linearise, box, tolerance=tolerance, iterations=iterations)


def gaussian_surface(params: Array, root: Array) -> Surface:
    """That of parameters with the covariance `root @ root.T`, over their standard scores."""
    size = root.shape[1]
    box = Box(np.zeros(size), np.full(size, -np.inf), np.full(size, np.inf))
    return Surface(_Quadratic(), box, np.eye(size), 1.0, root, params)


def surface_of(problem: Problem, solution: Solution) -> Surface:
    """That of a fit whose rows are in memory. The hyperparameters stay as they were fitted."""
    model, noise, coefficients = problem.model, solution.noise, solution.coefficients
    rows = noise.arrange(problem.rows.held())
    if noise.is_normal or not noise.has_deviance:
        rows = noise.fisher_rows(rows, partial(curve_of, model, coefficients))
        if model.is_pointwise:
            rows, noise = noise.condensed(rows, model, coefficients)
        noise = noise.of_working_rows
    box = box_of(problem.constraints, model.names)
    points, penalty = ParameterMap(model, box), solution.penalty and solution.penalty.rows
    objective = Objective(model, rows, noise, penalty, points.change)
    box = box.starting(points.point_of(coefficients, solution.params))
    root = points.directions_of(solution.scale * solution.cov_factor.root)
    return Surface(objective, box, root, solution.scale, points.to_params)
