"""The slope of a fitted curve and the area under it, with errors by the delta method.

Each is a linear functional L of the curve, so its variance is g' Σ g, where g is L applied to the
Jacobian and Σ is the parameters' covariance. Areas use adaptive Gauss-Legendre quadrature.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from curvewise.errors import InputError, suggest
from curvewise.inference.estimates import Band, Estimate
from curvewise.inference.fitted import FittedCurve, FittedModel
from curvewise.inference.prediction import Along, as_points, landmarks_of, x_names
from curvewise.kernels.arrays import Array
from curvewise.kernels.threads import in_blocks
from curvewise.models.basis import Basis
from curvewise.models.formula.model import Formula
from curvewise.regression.solution import rescaled

_STENCIL = ((-2, 1 / 12), (-1, -8 / 12), (1, 8 / 12), (2, -1 / 12))
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)
_MOST_PANELS = 1 << 16


def derivative(fit: FittedCurve, x: Any, level: float, column: str | None, group: Any) -> Any:
    names = x_names(fit.rows)
    if column is None and len(names) > 1:
        raise InputError(f"x has several columns. Choose one: column={names[0]!r}.")
    if column is not None and column not in names:
        raise InputError(f"x has no column {column!r}. {suggest(str(column), names)}")
    points, shape = as_points(x, fit.rows, group)
    index = 0 if column is None else names.index(column)
    band = fit.band_of(lambda member: _slopes(member, points, shape, index, level))
    return band if shape else _as_estimate("slope", band)


def integral(fit: FittedCurve, low: Any, high: Any, level: float, group: Any) -> Estimate:
    along = Along(fit.rows, group, "An integral")
    start = along.position(low, "low", may_be_infinite=True)
    end = along.position(high, "high", may_be_infinite=True)

    def curve(x: Array) -> Array:
        return fit.curve_at(along.points(x))

    low, high = sorted((start, end))
    if low == high and np.isinf(low):
        raise InputError(f"low and high are both {low}. Make one finite, or change its sign.")
    if low == -np.inf:
        low = _end_of_tail(curve, min(along.ends[0], high), -along.extent)
    if high == np.inf:
        high = _end_of_tail(curve, max(along.ends[1], low), along.extent)
    edges = along.grid(low, high, 33, landmarks_of(fit.model, fit.solution.params))
    nodes, weights = _quadrature(curve, edges)
    weights *= np.sign(end - start)
    band = fit.band_of(lambda member: _weighted_sum(member, along.points(nodes), weights, level))
    return _as_estimate("integral", band)


def slope_of(
    curve: Callable[[Array], Array], points: Array, index: int, span: tuple[float, float]
) -> Array:
    """The derivative in one column of x, by differences that are exact to the fourth degree."""
    x = points if points.ndim == 1 else points[:, index]
    if not 0 < (extent := span[1] - span[0]) < np.inf:
        extent = np.nanmax(abs(x), initial=1e-300)
    # An x that stays positive may be on a logarithmic scale.
    wanted = np.clip(abs(x) / 1024, extent / 2 ** (32 if span[0] > 0 else 20), extent / 2**20)
    # A step that is a power of two is added to x without rounding.
    step = np.ldexp(1.0, np.frexp(np.maximum(wanted, np.spacing(abs(x))))[1])
    move = step if points.ndim == 1 else np.outer(step, np.arange(points.shape[1]) == index)
    here = curve(points)
    return sum(weight * (curve(points + count * move) - here) for count, weight in _STENCIL) / step


def _slopes(
    fit: FittedModel, points: Array, shape: tuple[int, ...], index: int, level: float
) -> Band:
    model: Any = fit.model
    coefficients, span = fit.solution.coefficients, _span(fit, points, index)
    exact = model.slope(index) if isinstance(model.written, Formula) else None

    def functionals(x: Array) -> Array:
        if exact is not None:
            return exact.jacobian(x, coefficients)
        return slope_of(partial(model.jacobian, coefficients=coefficients), x, index, span)

    def means(x: Array) -> Array:
        if exact is not None:
            return exact.evaluate(x, coefficients)
        if isinstance(model, Basis):  # Differencing the columns cancels the constant exactly.
            return coefficients @ functionals(x)
        return slope_of(partial(model.evaluate, coefficients=coefficients), x, index, span)

    variance = in_blocks(
        lambda x: fit.solution.cov_factor.variance_of(functionals(x)), points, model.block_rows
    )
    dof: Any = fit.solution.t_dof
    if fit.solution.cov_factor.has_own_dof:
        dof = in_blocks(lambda x: fit.solution.dof_of(functionals(x)), points, model.block_rows)
    mean = in_blocks(means, points, model.block_rows).reshape(shape)
    band = _band(fit, mean, variance, level, dof)
    if limits := fit.solution.cov_factor.limits(functionals, points, mean.ravel(), level, dof):
        return replace(band, lower=limits[0].reshape(shape)[()], upper=limits[1].reshape(shape)[()])
    return band


def _span(fit: FittedCurve, points: Array, index: int) -> tuple[float, float]:
    """The range of one column of x, whose units need not be those of the others."""
    if fit.rows.own_columns == 1:
        return fit.rows.x_range
    if fit.rows.can_revisit:
        points = fit.rows.sample(fit.n if fit.rows.in_memory else 2048).x
    x = points[:, index]
    return np.fmin.reduce(x, initial=np.inf), np.fmax.reduce(x, initial=-np.inf)


def _weighted_sum(fit: FittedModel, points: Array, weights: Array, level: float) -> Band:
    model, solution = fit.model, fit.solution
    functional = np.zeros(model.size)
    for start in range(0, len(points), model.block_rows):
        part = slice(start, start + model.block_rows)
        functional += model.jacobian(points[part], solution.coefficients) @ weights[part]
    variance = solution.cov_factor.variance_of(functional[:, None])
    dof = solution.dof_of(functional[:, None])
    return _band(fit, np.array(fit.curve_at(points) @ weights), variance, level, dof)


def _end_of_tail(curve: Callable[[Array], Array], start: float, step: float) -> float:
    """An x beyond which the area is negligible, found by steps that grow from `start`."""
    with np.errstate(all="ignore"):
        distances = step * np.exp2(np.arange(-20, 990 - np.log2(abs(step)), 0.5))
        # The area of each step, near enough. Far out, a factor of a vanished curve may overflow.
        areas = abs(curve(start + distances) * distances)
        areas = areas[np.logical_and.accumulate(np.isfinite(areas))]
    last = np.flatnonzero(areas > 1e-15 * areas.max(initial=0)).max(initial=0)
    # A curve that drops to zero only as its own terms overflow has not converged.
    if last + 2 >= len(areas) or (last > 400 and areas[last] > 1e-9 * areas.max()):
        raise InputError(
            f"The curve does not fall to zero fast enough to have an area out to {step * np.inf}. "
            "Give a finite limit, or leave any constant out of the model."
        )
    return float(start + distances[last + 2])


def _quadrature(curve: Callable[[Array], Array], edges: Array) -> tuple[Array, Array]:
    """Nodes and weights that integrate the curve: panels are halved until that changes nothing."""

    def rule(panels: Array) -> tuple[Array, Array, Array]:
        halves = 0.5 * np.diff(panels)
        nodes, weights = panels[:, :1] + halves * (1 + _NODES), halves * _WEIGHTS
        return nodes, weights, (curve(nodes.ravel()).reshape(nodes.shape) * weights).sum(axis=1)

    panels = np.column_stack([edges[:-1], edges[1:]])
    kept, areas = [(np.empty(0), np.empty(0))], rule(panels)[2]
    allowed = 1e-13 * abs(areas).sum()
    for _ in range(100):
        if not len(panels):
            nodes, weights = map(np.concatenate, zip(*kept, strict=True))
            return nodes, weights
        if len(panels) > _MOST_PANELS or not np.isfinite(areas).all():
            break
        middles = panels.mean(axis=1)
        panels = np.column_stack([panels[:, 0], middles, middles, panels[:, 1]]).reshape(-1, 2)
        nodes, weights, finer = rule(panels)
        # Far from zero the nodes are rounded, which limits how well two estimates can agree.
        rounding = 4 * abs(np.spacing(middles) * areas) / np.diff(panels[::2])[:, 0].clip(1e-300)
        done = (abs(finer[::2] + finer[1::2] - areas) <= allowed + rounding).repeat(2)
        kept.append((nodes[done].ravel(), weights[done].ravel()))
        panels, areas = panels[~done], finer[~done]
    raise InputError("The curve is undefined, unbounded or too rapid in this range. Narrow it.")


def _band(fit: FittedCurve, mean: Array, variance: Array, level: float, dof: Any) -> Band:
    sd = rescaled(np.sqrt(variance), fit.solution.scale).reshape(mean.shape)
    return Band.symmetric(mean[()], sd[()], level, dof)


def _as_estimate(name: str, band: Band) -> Estimate:
    mean, sd, lower, upper = map(float, (band.mean, band.sd, band.lower, band.upper))
    return Estimate(name, mean, sd, (lower, upper), band.level)
