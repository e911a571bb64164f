"""Solves a `Grouped` model."""

import math
from functools import partial
from typing import Any

import numpy as np

from curvewise.data.groups import members_of, without_codes
from curvewise.data.rows import Rows
from curvewise.errors import FitError, InputError
from curvewise.kernels.appraisal import SUSPECT
from curvewise.kernels.arrays import Array
from curvewise.models.base import MAX_PARAMETERS
from curvewise.models.grouped import Grouped
from curvewise.solvers.confined import solve_within
from curvewise.solvers.constraints import Box, box_of
from curvewise.solvers.groups.arrow import Arrow, ArrowSpread, columns_of
from curvewise.solvers.groups.starts import Separately
from curvewise.solvers.laplace import bounds_reached, runaways
from curvewise.solvers.levenberg import Optimum, minimise
from curvewise.solvers.modes import solve_from
from curvewise.solvers.problem import Problem
from curvewise.solvers.solution import Solution, conclude


def solve_groups(problem: Problem, model: Grouped) -> Solution:
    rows = problem.rows.held()
    plain = without_codes(rows).replace(groups=None, group_names=())
    parts = {group: plain.take(index) for group, index in members_of(rows.groups).items()}
    box, linearise = box_of(problem.constraints, model.names), partial(_arrow, model, parts)
    is_dense = problem.prior is not None or (model.is_linear and problem.constraints is not None)
    if is_dense and model.size > MAX_PARAMETERS:
        raise InputError(
            f"With a prior, or limits on a linear model, groups may have {MAX_PARAMETERS} "
            f"parameters in all, not {model.size:,}. Share more of them, or fit fewer groups."
        )
    if model.is_linear and is_dense:
        return solve_within(problem, box, model.linearise(rows, np.zeros(model.size)))
    if model.is_linear:
        point = np.zeros(model.size)
        # A second pass, about the first one's solution, keeps the digits of small residuals.
        for _ in range(2):
            point = point + ArrowSpread(model, _finite(linearise(point)), box.free).step
        return _conclude(problem, model, box, point, linearise(point))
    best = _search(problem, model, parts, plain, box)
    if is_dense:
        return solve_from(problem, [best.point], partial(model.linearise, rows))
    solution = _conclude(problem, model, box, best.point, _finite(best.local))
    if not _mark_runaways(solution, model, parts, best.local, rows) and not best.converged:
        raise FitError("The joint fit did not converge. Give a start or bounds, or share more.")
    return solution


def _search(
    problem: Problem, model: Grouped, parts: dict[int, Rows], plain: Rows, box: Box
) -> Optimum:
    magnitude = float(np.linalg.norm(plain.y / plain.errors))

    def descend(start: Array) -> Optimum:
        return minimise(partial(_arrow, model, parts), box.starting(start), magnitude=magnitude)

    if box.is_started:
        return descend(box.start)
    separately = Separately(model, parts, box, problem.seed)
    best = min(map(descend, separately.starts(plain)), key=lambda optimum: optimum.objective)
    if model.is_shared.any() and not model.is_shared.all() and best.objective < math.inf:
        # Now that the shared parameters are known, some groups may find a better optimum.
        other = separately.given(best.point[model.places])[0]
        before, after = (
            np.square(arrow.stack[:, :, -1]).sum(axis=1)
            for arrow in (best.local, _arrow(model, parts, other))
        )
        if (better := after < before * (1 - 1e-6)).any():
            start = best.point.copy()
            start[model.places[better]] = other[model.places[better]]
            best = descend(start)
    return best


def _arrow(model: Grouped, parts: dict[int, Rows], point: Array) -> Arrow:
    order, own = columns_of(model)
    stack = np.zeros((len(model.groups), len(order) + 1, len(order) + 1))
    for group, rows in parts.items():
        stack[group] = model.model.linearise(rows, model.own_coefficients(point, group)).matrix
    if model.change is not None:
        stack[:, :, :-1] = stack[:, :, :-1] @ model.change
    count = sum(rows.n for rows in parts.values())
    return Arrow(stack[:, :, np.append(order, -1)], model.places[:, order], own, count)


def _finite(arrow: Arrow) -> Arrow:
    if arrow.rss == math.inf:
        raise FitError("The model is not finite on all rows. Check its logarithms and roots.")
    return arrow


def _conclude(problem: Problem, model: Grouped, box: Box, point: Array, arrow: Arrow) -> Solution:
    spread = ArrowSpread(model, arrow, box.free)
    solution = conclude(problem, point, spread, arrow.rss, spread.rank)
    solution.findings = bounds_reached(model.names, box, solution.params)
    return solution


def _mark_runaways(
    solution: Solution, model: Grouped, parts: dict[int, Rows], arrow: Arrow, rows: Rows
) -> bool:
    """Make the errors of parameters that run to infinity infinite, and say if there are any."""
    point, spread, places = solution.coefficients, solution.spread, arrow.places
    assert isinstance(spread, ArrowSpread)
    if (solution.stderr <= SUSPECT * np.abs(point)).all():
        return False
    # Exact data would make every error look small.
    least = 1e-9 * np.abs(rows.y / rows.errors).mean()
    noise = max(solution.scale if solution.scale < math.inf else 0, least)

    def lengths_at(values: Array) -> Array:
        moved = point.copy()
        moved[places] = values
        return _arrow(model, parts, moved).lengths[places] / noise

    with np.errstate(all="ignore"):
        lengths = arrow.lengths[places] / noise
        lost: Any = runaways(point[places], noise * spread.group_roots, lengths, 0, lengths_at)
    solution.stderr[places[lost & (solution.stderr[places] > 0)]] = math.inf
    return bool(lost.any())
