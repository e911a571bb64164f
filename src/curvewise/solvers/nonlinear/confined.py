"""Gaussian priors, bounds and fixed values, where no one solve of a triangle will do."""

import math
from dataclasses import replace
from typing import TypeGuard

import numpy as np
from numpy.typing import NDArray

from curvewise.data.triangle import Triangle
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.models.base import Model
from curvewise.models.basis import Basis
from curvewise.models.formula.graph import ONE
from curvewise.models.formula.model import Formula
from curvewise.models.grouped import Grouped
from curvewise.priors.naming import Prior, name_of
from curvewise.priors.ridge import Automatic, Ridge
from curvewise.probability.normal import Normal
from curvewise.solvers.constraints import Box, box_of
from curvewise.solvers.evidence import log_density
from curvewise.solvers.nonlinear.laplace import bounds_reached, embedded, own_spread
from curvewise.solvers.nonlinear.levenberg import Dense
from curvewise.solvers.penalised.bayes import best_noise_variance
from curvewise.solvers.penalised.penalty import (
    Penalty,
    normal_penalty,
    own_penalties,
    ridge_penalty,
)
from curvewise.solvers.problem import Problem
from curvewise.solvers.solution import Marginal, Solution, conclude
from curvewise.solvers.solving import solve_reduced


def is_plain_ridge(prior: Prior | None) -> TypeGuard[Ridge]:
    return isinstance(prior, Ridge) and not prior.is_standardized and not isinstance(prior.lam, str)


def prior_rows(problem: Problem, triangle: Triangle) -> tuple[Array, Prior | None]:
    """The weighted rows `[L | target]` that the prior adds to a triangle, and the prior as chosen.

    The triangle's solution must be the coefficients, not a step.
    """
    model, prior = problem.model, problem.prior
    if prior is None:
        return np.zeros((0, model.size + 1)), None
    if isinstance(prior, Normal):
        penalty = normal_penalty(prior, model)
        variance = _noise_variance(problem, triangle, penalty) if problem.estimates_noise else 1.0
        return penalty.rows * math.sqrt(variance), prior
    if not isinstance(model, Basis) and is_plain_ridge(prior):
        held = ~_constants(model) | prior.penalize_constant
        rows = model.to_params(np.eye(model.size, model.size + 1))[held]
        return rows * math.sqrt(float(prior.lam)), prior
    if not isinstance(model, Basis) or not isinstance(prior, Ridge | Automatic):
        raise InputError(
            f"{name_of(prior)} needs a basis with no groups, and cannot take {model}. "
            "Use cw.Normal(mean, cov), or cw.Ridge with a number."
        )
    chosen = solve_reduced(replace(problem, constraints=None), triangle).prior
    if isinstance(chosen, Ridge):
        return ridge_penalty(chosen, triangle, model).rows * math.sqrt(float(chosen.lam)), chosen
    assert isinstance(chosen, Automatic) and chosen.strengths is not None
    pairs = zip(own_penalties(model, triangle), chosen.strengths, strict=True)
    return np.concatenate([penalty.rows * math.sqrt(s) for penalty, s in pairs]), chosen


def _noise_variance(problem: Problem, triangle: Triangle, penalty: Penalty) -> float:
    """The one with the most evidence, given the fixed values."""
    box = box_of(problem.constraints, problem.model.names)
    if not box.free.all():
        origin, directions = _subspace(problem.model, ~box.free, box.lower, triangle)
        triangle = triangle.shifted(-origin).transformed(directions)
        believed = Triangle.of_block(penalty.rows.T.copy()).shifted(-origin).transformed(directions)
        penalty = Penalty(believed.matrix[:-1], slice(0, triangle.size))
    return best_noise_variance(triangle, penalty)


def _constants(model: Model) -> NDArray[np.bool_]:
    """Which parameters only add to the curve."""
    is_constant = np.zeros(model.size, bool)
    if isinstance(model, Grouped):
        is_constant[model.places] = _constants(model.model)
    elif isinstance(model, Formula):
        is_constant[:] = [slope is ONE for slope in model.program.slopes]
    else:
        is_constant[0] = model.has_constant
    return is_constant


def solve_within(problem: Problem, box: Box, triangle: Triangle) -> Solution:
    """Solve the triangle of a model that is linear in its coefficients, inside the box."""
    model = problem.model
    rows, prior = prior_rows(problem, triangle)
    merged = triangle.with_rows(rows)
    start = box.starting(np.zeros(model.size)).start
    start[~box.free] = box.start[~box.free]
    low, high = box.lower - start, box.upper - start
    in_params = merged.transformed(model.to_coefficients(np.eye(model.size))).shifted(-start)
    step = Dense(in_params).step(np.zeros(model.size), low, high)[0]
    held = (step == low) | (step == high)
    values = np.where(step == low, box.lower, box.upper)
    # Reported parameters can be ill-conditioned, so they only say which bounds are reached.
    origin, directions = _subspace(model, held, values, merged)
    inner = merged.shifted(-origin).transformed(directions)
    root = own_spread(inner, model)[0].root
    coefficients = origin + directions @ (root @ ((inner.factor @ root).T @ inner.response))
    params = np.where(held, values, model.to_params(coefficients))
    rss = triangle.rss(coefficients)
    solution = conclude_at(problem, box, coefficients, triangle, rss, rows, params)
    solution.prior, solution.triangle = prior, triangle
    if isinstance(prior, Normal):
        solution.marginal = normal_marginal(problem, box, coefficients, triangle, rows)
    return solution


def conclude_at(
    problem: Problem,
    box: Box,
    coefficients: Array,
    triangle: Triangle,
    rss: float,
    penalty: Array | None = None,
    params: Array | None = None,
) -> Solution:
    """The solution at these coefficients, with errors from the triangle of the Jacobian there.

    `penalty` has the rows of a prior. `params` says exactly which parameters are on a bound,
    where converting the coefficients would round them.
    """
    model = problem.model
    is_penalised = penalty is not None and len(penalty)
    merged = triangle.with_rows(penalty) if penalty is not None else triangle
    directions = _subspace(model, ~box.free, box.lower, merged)[1]
    spread, rank = own_spread(merged.transformed(directions), model)
    spread = embedded(spread, directions, directions @ spread.root)
    effective = float(np.square(triangle.factor @ spread.root).sum()) if is_penalised else rank
    solution = conclude(problem, coefficients, spread, rss, effective)
    if params is not None:
        on_bound = (params == box.lower) | (params == box.upper)
        solution.params[on_bound] = params[on_bound]
    solution.stderr[~box.free] = 0
    solution.findings = bounds_reached(model.names, box, solution.params)
    return solution


def normal_marginal(
    problem: Problem, box: Box, coefficients: Array, triangle: Triangle, penalty: Array
) -> Marginal:
    """Laplace's marginal under a `Normal` prior, given the fixed values; bounds are ignored.

    `triangle` and `penalty` are as `prior_rows` took and gave them.
    """
    assert isinstance(problem.prior, Normal)
    model, merged = problem.model, triangle.with_rows(penalty)
    unweighted = normal_penalty(problem.prior, model).rows
    variance = (np.abs(penalty).max() / np.abs(unweighted).max()) ** 2
    directions = _subspace(model, ~box.free, box.lower, merged)[1]
    before, after = (
        whole.shifted(-coefficients).transformed(directions)
        for whole in (Triangle.of_block(unweighted.T.copy()), merged.scaled(variance**-0.5))
    )
    occam = np.log(after.factor.diagonal() / before.factor.diagonal()).sum()
    occam += 0.5 * triangle.n * math.log(variance)
    misfit = after.least_rss - before.least_rss
    return Marginal(float(log_density(occam, misfit, triangle.n, noise_known=True)), 0)


def _subspace(
    model: Model, held: NDArray[np.bool_], values: Array, triangle: Triangle
) -> tuple[Array, Array]:
    """All coefficients that give the `held` parameters their values: origin + directions @ v."""
    size, count, conversion = model.size, int(held.sum()), model.param_matrix()
    lengths = np.linalg.norm(triangle.factor, axis=0)
    lengths[lengths == 0] = 1
    # Coefficients that no held parameter involves stay as they are, and so stay exact.
    involved = conversion[held].any(axis=0)
    basis, factor = np.linalg.qr((conversion[held] / lengths)[:, involved].T, mode="complete")
    rotation = np.zeros((size, len(basis)))
    rotation[involved] = basis / lengths[involved, None]
    origin = rotation[:, :count] @ np.linalg.solve(factor[:count].T, values[held])
    return origin, np.hstack([rotation[:, count:], np.eye(size)[:, ~involved]])
