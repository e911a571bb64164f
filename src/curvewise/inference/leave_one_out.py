"""Leverages, and the residual that each row would have in a fit to all the others.

With leverage h, the diagonal of the hat matrix, that residual is (y - f) / (1 - h), whose sum of
squares is PRESS (Allen 1974, Technometrics 16, 125).
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from curvewise.data.rows import Rows
from curvewise.data.weighting import with_y
from curvewise.inference.fitted import FittedCurve
from curvewise.kernels.arrays import EPSILON, Array
from curvewise.models.base import curve_of
from curvewise.optimise.pipeline import solve
from curvewise.priors.short_names import as_prior

# A row with more leverage than this is fitted by a parameter of its own.
_FULL_LEVERAGE = 1 - 1e-9


def mean_squared_loo(fit: FittedCurve) -> float:
    if not fit.solution.noise.is_independent:
        return _correlated_loo(fit)
    if fit.leverages.max() > _FULL_LEVERAGE:
        return math.inf
    return float(np.mean(np.square(_left_out_residuals(fit))))


def _left_out_residuals(fit: FittedCurve) -> Array:
    """A curve that nearly interpolates can leave residuals finer than the rounding of y.

    Those are taken from a fit of y less its mean.
    """
    rows, divisors = fit.rows.held(), 1 - fit.leverages
    left_out = fit.noise.residuals(rows, fit.curve_at) / divisors
    level = rows.totals.mean
    rounding = EPSILON * abs(level) / divisors.min()
    if divisors.min() > 0.1 or rounding < 1e-9 * np.abs(left_out).mean() or not _absorbs_level(fit):
        return left_out
    centred = with_y(rows, rows.y - level)
    solution = solve(replace(fit.problem, rows=centred, prior=as_prior(fit.prior)))
    return (centred.y - curve_of(fit.model, solution.coefficients, rows.x)) / divisors


def _absorbs_level(fit: FittedCurve) -> bool:
    problem, prior = fit.problem, fit.problem.prior
    is_plain = problem.noise.is_least_squares and problem.constraints is problem.solver is None
    is_spared = prior.spares_constant and not (prior.is_flat or prior.is_sparse)
    return is_plain and is_spared and problem.model.has_constant


def working_leverages(fit: FittedCurve) -> Array:
    """The leverages of the weighted least-squares problem that IRLS ends on."""
    rows, model_fit = _working(fit)
    if fit.noise.is_independent:
        return model_fit.variance(rows.x) / np.square(rows.errors)
    block = model_fit.directions(rows)
    conditional, variances = fit.noise.leave_out(rows, block)
    return np.einsum("ji,ji->i", block[:-1], conditional[:-1]) / variances


def _correlated_loo(fit: FittedCurve) -> float:
    """The mean squared residual of each row from the curve fitted to the others."""
    rows, model_fit = _working(fit)
    block = model_fit.directions(rows)
    conditional, variances = fit.noise.leave_out(rows, block)
    left = variances - np.square(conditional[:-1]).sum(axis=0)
    if (left < 1e-9 * variances).any():
        return math.inf
    shifts = np.einsum("ji,ji->i", block[:-1], conditional[:-1]) * conditional[-1] / left
    return float(np.mean(np.square((block[-1] + shifts) * rows.errors)))


def _working(fit: FittedCurve) -> tuple[Rows, Any]:
    """The working rows of IRLS, and the fit in the form that it takes there."""
    from curvewise.optimise.working_fit import ModelFit

    rows = fit.rows.held()
    return fit.noise.fisher_rows(rows, fit.curve_at), ModelFit(fit.problem, rows, fit.solution)
