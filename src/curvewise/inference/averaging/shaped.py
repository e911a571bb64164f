"""The automatic curve with a shape.

The average is first written as one spline with a normal posterior, whose covariance is that within
the members plus that between them. `optimise.shapes` then projects it. Both steps measure the
distance between curves by ∫ (f - g)² / standard error, so that what is best known moves least.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from curvewise.data.source import Source
from curvewise.errors import FitError
from curvewise.inference.fitted import FittedCurve
from curvewise.kernels.arrays import EPSILON, Array
from curvewise.models.knotted import Knotted
from curvewise.objective.problem import Problem
from curvewise.optimise.shapes import constrain
from curvewise.priors.base import FLAT
from curvewise.regression.covariance import CovarianceFactor
from curvewise.regression.solution import Marginal, Solution

# A piece is halved while the spline misses the curve there by more than this many standard errors.
_TOLERANCE = 0.5
# Errors count as at least this share of the range of y, or the projection would lose its digits.
_FINEST = 1e-6
_FEWEST_PIECES, _MOST_PIECES, _LOOSE = 16, 96, 30.0
# How many x of the grid lie beyond each end of the data. Every fourth is a knot.
_BEYOND = 20


def shaped_average(free: FittedCurve, shape: tuple[str, ...]) -> tuple[Problem, Solution]:
    """One member that stands for the `free` average. Its `marginal` is the shape's log odds."""
    rows, members, x = free.rows, free.weighted_models(), _grid(free.rows)
    if len(x) <= 4 * _BEYOND or not np.isfinite(errors := np.sqrt(free.variance_at(x))).all():
        raise FitError("The rows are too few to give a curve a shape. Add rows at other x.")
    mean, level = free.curve_at(x), rows.y_range[0]
    errors += _FINEST * np.ptp(rows.y_range) + 64 * EPSILON * abs(level) or 1.0
    # Beyond the data the spline follows the average loosely, so that no forecast bends the fit.
    inside = x.clip(*rows.x_range)
    errors = np.where(
        x == inside,
        np.sqrt(errors) * math.sqrt(np.median(errors)),
        _LOOSE * (errors + abs(mean - np.interp(inside, x, mean))),
    )
    model, metric, weights = _spline_through(x, mean - level, errors)
    centre = metric @ ((mean - level) @ weights)
    # Regains lost digits.
    centre += metric @ ((mean - level - model.evaluate(x, centre)) @ weights)
    centre[0] += level
    # In the metric's coordinates the variances are alike enough to be added as squares.
    covariance = np.zeros(metric.shape)
    for weight, member in members:
        own, between = member.solution, (member.curve_at(x) - mean) @ weights
        within = own.scale * own.cov_factor.curve_root(member.model, x, own.coefficients, weights)
        covariance += weight * (within.T @ within + np.outer(between, between))
    scale, (variances, axes) = free.solution.scale, np.linalg.eigh(covariance)
    root = metric @ axes * (np.sqrt(variances.clip(0)) / (scale or 1.0))
    inverse_dof = sum(weight / member.solution.t_dof for weight, member in members)
    solution = replace(
        free.solution,
        coefficients=centre,
        stderr=scale * np.linalg.norm(root, axis=1),
        cov_factor=CovarianceFactor(root),
        t_dof=1 / inverse_dof if inverse_dof else math.inf,
        marginal=Marginal(0.0, 0),
        prior=None,
        penalty=None,
        influence=None,
    )
    problem = replace(free.problem, model=model.bind(rows), prior=FLAT, shape=shape)
    return problem, constrain(problem, solution, metric)


def _grid(rows: Source) -> Array:
    """Rising x, of which half are spread evenly and half as the rows are, and a few beyond them."""
    known = np.unique(rows.held().x if rows.in_memory else rows.x_range)
    if len(known) < 2:
        return known
    shares = (known - known[0]) / np.ptp(known) + np.linspace(0, 1, len(known))
    steps = 2 ** min(max(math.ceil(math.log2(4 * rows.n)), 8), 12)
    x = np.unique(np.interp(np.linspace(0, 2, steps + 1), shares, known))
    before, after = np.geomspace([x[1] - x[0], x[-1] - x[-2]], np.ptp(x), _BEYOND).T
    return np.unique(np.r_[x[0] - before, x, x[-1] + after])


def _spline_through(x: Array, curve: Array, errors: Array) -> tuple[Knotted, Array, Array]:
    """A spline that follows the curve, its metric's root, and the map from curves to that."""
    outer, last = np.arange(0, _BEYOND, 4), len(x) - 1
    inner = np.linspace(_BEYOND, last - _BEYOND, _FEWEST_PIECES + 1).astype(int)
    cuts: Any = np.r_[outer, inner, last - outer[::-1]]
    while True:
        model = Knotted(x[cuts])
        columns = model.jacobian(x) / errors
        metric = np.linalg.inv(np.linalg.qr(columns.T, "r"))
        whitened = metric.T @ columns
        misses = np.abs(curve / errors - whitened @ (curve / errors) @ whitened)
        worst = np.maximum.reduceat(misses, cuts[:-1]) * (np.diff(cuts) >= 4)
        split = np.flatnonzero(worst > max(_TOLERANCE, worst.max() / 4))
        if not len(split) or len(cuts) + len(split) > _MOST_PIECES:
            return model, metric, np.ascontiguousarray((whitened / errors).T)
        cuts = np.union1d(cuts, (cuts[split] + cuts[split + 1]) // 2)
