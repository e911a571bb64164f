"""Nonlinear least squares: multistart, minimise, and Laplace's errors, perhaps under a prior."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from curvewise.errors import FitError, InputError
from curvewise.kernels.arrays import Array
from curvewise.models.base import MAX_PARAMETERS, Model
from curvewise.objective.levenberg import TOLERANCE, Optimum, minimise
from curvewise.objective.objective import Objective
from curvewise.objective.problem import Problem
from curvewise.optimise.joint import joint_optimum, joint_solution
from curvewise.optimise.laplace import LaplaceErrors, is_offset
from curvewise.optimise.large_residuals import with_curvature
from curvewise.optimise.multistart.branches import branch_finding
from curvewise.optimise.multistart.change_points import refine_change_points
from curvewise.optimise.multistart.search import SAMPLES, multistart
from curvewise.optimise.multistart.symmetries import as_started, with_small_phases
from curvewise.optimise.origins import (
    beyond_float64,
    from_near_origin,
    is_far,
)
from curvewise.optimise.runaways import FAR, brought_back
from curvewise.priors.base import Penalty
from curvewise.regression.constraints import Box, box_of
from curvewise.regression.covariance import CovarianceFactor
from curvewise.regression.solution import Finding, Solution, with_noise
from curvewise.regression.subspace import bounds_reached

# An optimum within this many noise variances of the best is inside its 95% region.
_NEARLY_AS_GOOD = 4.0
_SWEEPS = 50
# A tolerance that the first linearisation always meets.
_ANY_STEP = 1e100
# In standard errors: near enough for the start of another descent.
_ROUGH = 0.1


def solve_nonlinear(
    problem: Problem, penalty: Penalty | None = None, stay: bool = False
) -> Solution:
    """For normal noise, which may be correlated. A `penalty` spares the prior its choices.

    With `stay`, only the errors at the start are wanted, and a descent may be spared.
    """
    model, rows = problem.model, problem.rows
    box = box_of(problem.constraints, model.names)
    if not (problem.prior.is_flat and problem.noise.is_independent):
        return _posterior_mode(problem, box, penalty)
    if model.groups:
        return joint_solution(problem, box)
    if stay:
        optimum = Objective(model, rows).minimise(box, _ANY_STEP, is_near=True)
        return _solution(problem, box, optimum, LaplaceErrors(*optimum.local))
    if not box.is_started:
        return _solve_by_search(problem, box)
    optimum = Objective(model, rows).minimise(box, _ROUGH if problem.rough else TOLERANCE)
    optimum = as_started(model, rows, box, optimum)
    errors = LaplaceErrors(*optimum.local)
    if errors.needs_care:  # As it does if a parameter only places a jump.
        optimum = refine_change_points(model, rows, box, optimum)
        errors = LaplaceErrors(*optimum.local)
    if is_far(rows) and (errors.needs_care or not optimum.converged):
        # The fit stays local, but if no start could have worked, this says so.
        from_near_origin(problem, box, optimum)
    if optimum.converged and model.structure.phases:
        optimum = optimum._replace(point=with_small_phases(model, rows, box, optimum.point))
    return _solution(problem, box, optimum, errors)


def _solve_by_search(problem: Problem, box: Box) -> Solution:
    model, rows = problem.model, problem.rows
    found, equivalent = multistart(model, rows, box, problem.seed)
    # The search may have seen only a sample, on which a near rival's loss could be chance.
    near = found[0].objective * (1 + 20 / min(rows.n, SAMPLES[-1]))
    best, *others = [optimum for optimum in found[:4] if optimum.objective <= near]
    objective = Objective(model, rows)
    if others:
        rivals = (objective.minimise(box.starting(each.point), 0.03) for each in (best, *others))
        best, *others = sorted(rivals, key=lambda optimum: optimum.objective)
    tolerance = _ROUGH if problem.rough else TOLERANCE
    best = objective.minimise(box.starting(best.point), tolerance, is_near=True)
    if rows.n > SAMPLES[-1] and LaplaceErrors(*best.local).needs_care:
        best = refine_change_points(model, rows, box, best)
    if is_far(rows):
        best = from_near_origin(problem, box, best) or best
    if model.structure.phases:
        best = best._replace(point=with_small_phases(model, rows, box, best.point))
    solution = _solution(problem, box, best, LaplaceErrors(*best.local))
    if others or equivalent is not None:
        other_branch = branch_finding(model.names, equivalent)
        solution.findings += _other_optima(problem, solution, others) or other_branch
    return solution


def _solution(
    problem: Problem,
    box: Box,
    optimum: Optimum,
    errors: LaplaceErrors,
    objective: Objective | None = None,
) -> Solution:
    """Laplace's errors at an optimum of the objective, by default that of least squares."""
    if optimum.objective == math.inf:
        raise _undefined(
            problem,
            optimum.point,
            "at the start" if box.is_started else "at any start that was tried",
        )
    if objective is None and (point := _without_runaway(problem, box, optimum)) is not None:
        optimum = Objective(problem.model, problem.rows).minimise(
            box.starting(point), _ANY_STEP, is_near=True
        )
        errors = LaplaceErrors(*optimum.local)
    point, columns, converged = optimum.point, optimum.local.columns, optimum.converged
    cov_factor = CovarianceFactor(errors.roots[0])
    if errors.needs_care or not converged:
        objective = objective or Objective(problem.model, problem.rows)
        if errors.is_out_of_range[0] and is_offset(*problem.rows.x_range):
            raise beyond_float64(problem.rows)

        def triangles_at(_jobs: Any, points: Array) -> Array:
            return objective.linearise(points[0]).triangle.matrix[None, :, columns]

        spreads, ran_away = errors.settle(problem.model, triangles_at)
        cov_factor, converged = spreads.get(0, cov_factor), converged or ran_away[0]
        if not converged:
            newton = partial(with_curvature, objective.linearise, box)
            near = minimise(newton, box.starting(point), iterations=100).point
            if (again := objective.minimise(box.starting(near))).converged:
                return _solution(problem, box, again, LaplaceErrors(*again.local), objective)
            raise FitError(
                "The fit did not converge. Leave out start to have one searched for, or give a "
                "better one; or use bounds, fixed or a simpler model if the data cannot support it."
            )
    rss, rank = optimum.objective, cov_factor.root.shape[1]
    solution = Solution(point, point.copy(), errors.stderr[0], cov_factor, 1.0, rss, rank)
    if problem.constraints is not None and problem.constraints.bounds:
        solution.findings = bounds_reached(problem.model.names, box, point)
    if errors.needs_care:
        solution.findings += _only_jumps(problem.model, solution.stderr)
    return with_noise(problem, solution)


def _without_runaway(problem: Problem, box: Box, optimum: Optimum) -> Array | None:
    rows = problem.rows
    is_huge = max(map(abs, optimum.point.tolist())) > FAR * max(map(abs, rows.y_range))
    if not (is_huge and rows.in_memory):
        return None
    return brought_back(problem.model, rows.held(), box, optimum)


def _only_jumps(model: Model, stderr: Array) -> tuple[Finding, ...]:
    """The reason for infinite errors, if it is that their parameters only place jumps."""
    lost = np.flatnonzero(np.isinf(stderr)).tolist()
    placing = {jump.parameter for jump in model.structure.change_points if jump.is_only_role}
    if not lost or not placing.issuperset(lost):
        return ()
    message = (
        "A jump fits equally well anywhere between two rows, so there is no standard error for "
        f"{', '.join(model.names[j] for j in lost)}. The interval says where the jump can be."
    )
    return (Finding("unidentified", message),)


def _other_optima(problem: Problem, best: Solution, others: list[Optimum]) -> tuple[Finding, ...]:
    rows, model = problem.rows, problem.model
    variance = best.scale**2 if problem.estimates_noise else max(1.0, best.rss / rows.n)
    for other in others:
        loss = (other.objective - best.rss) / variance if variance else math.inf
        if not (other.converged and loss < _NEARLY_AS_GOOD):
            continue
        sample = rows.held() if model.needs_all_x or rows.in_memory else rows.sample(1 << 16)
        gaps = model.evaluate(sample.x, other.point) - model.evaluate(sample.x, best.params)
        if np.mean(np.square(gaps / sample.errors)) * rows.n > 0.25 * variance:
            values = ", ".join(
                f"{n} = {v:.4g}" for n, v in zip(model.names, other.point, strict=True)
            )
            message = (
                f"Another optimum fits nearly as well (chi-square is only {loss:.2g} higher): "
                f"{values}. The errors describe the best one alone. Choose with start or bounds."
            )
            return (Finding("several_optima", message),)
    return ()


def _posterior_mode(problem: Problem, box: Box, penalty: Penalty | None) -> Solution:
    """The weight of a prior may depend on the noise, so the two are settled in turn."""
    model, rows, noise, prior = problem.model, problem.rows, problem.noise, problem.prior
    if model.size > MAX_PARAMETERS:
        raise InputError(
            f"With a prior, groups may have {MAX_PARAMETERS} parameters in all, not "
            f"{model.size:,}. Share more of them, or fit fewer groups."
        )
    starts = [box.start] if box.is_started else _starts(problem, box)
    whitened = (
        problem if noise.is_independent else replace(problem, rows=noise.whitened(rows.held()))
    )
    point, is_chosen = starts[0], penalty is None
    data = Objective(model, rows, noise).linearise(point)
    if not np.isfinite(data.triangle.matrix).all():
        raise _undefined(problem, point, "at the start")
    penalty = penalty or prior.update(whitened, data.triangle.shifted(point))
    for _ in range(_SWEEPS):
        objective = Objective(model, rows, noise, penalty.rows)
        optima = [objective.minimise(box.starting(start)) for start in starts]
        best = min(optima, key=lambda optimum: optimum.objective)
        solution = _solution(whitened, box, best, LaplaceErrors(*best.local), objective)
        if prior.is_flat:
            return solution
        starts = [point := solution.coefficients]
        data, before = objective.linearise_rows(point), penalty
        penalty = prior.update(whitened, data.triangle.shifted(point)) if is_chosen else penalty
        if np.allclose(before.rows, penalty.rows, rtol=1e-7, atol=0):
            break
    has_run_away = np.isinf(solution.stderr)
    solution = penalty.conclude(whitened, data.triangle, point, data.objective)
    solution.stderr[has_run_away] = math.inf
    return solution


def _starts(problem: Problem, box: Box) -> list[Array]:
    """The best optima of least squares, and what the prior suggests."""
    model, rows = problem.model, problem.rows
    if model.groups:
        starts = [joint_optimum(Objective(model, rows), box, problem.seed).point]
    else:
        starts = [
            optimum.point for optimum in multistart(model, rows, box, problem.seed).distinct[:4]
        ]
    for mean in problem.prior.starts(model):
        near = box.starting(np.where(np.isnan(box.start), mean, box.start))
        if near.is_started:
            starts.append(near.start)
        elif not model.groups:
            starts.append(multistart(model, rows, near, problem.seed).distinct[0].point)
    return starts


def _undefined(problem: Problem, point: Array, when: str) -> FitError:
    model, rows = problem.model, problem.rows
    x = rows.held().x if model.needs_all_x else rows.sample(1 << 16).x
    advice = model.why_undefined(x, point)
    bad = x[~np.isfinite(model.evaluate(x, point))]
    place = f", for example at x = {bad[0]}" if len(bad) else ""
    return FitError(f"{model} is undefined or infinite on some rows {when}{place}. {advice}")
