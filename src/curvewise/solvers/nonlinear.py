"""Solves formulas and functions, and bases with bounds or fixed parameters."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from curvewise.data.triangle import Triangle
from curvewise.errors import FitError
from curvewise.kernels.arrays import Array
from curvewise.models.basis import Basis
from curvewise.models.formula.function import PythonFunction
from curvewise.models.formula.model import Formula
from curvewise.priors.ridge import Automatic, Ridge
from curvewise.probability.normal import Normal
from curvewise.solvers.confined import conclude_at, is_plain_ridge, solve_within
from curvewise.solvers.constraints import Box, box_of
from curvewise.solvers.laplace import (
    SUSPECT,
    bounds_reached,
    is_out_of_range,
    least_noise,
    runaways,
    spread_over,
)
from curvewise.solvers.levenberg import Optimum
from curvewise.solvers.local import descend, magnitude_of
from curvewise.solvers.modes import solve_from
from curvewise.solvers.problem import Problem
from curvewise.solvers.reduction import reduce
from curvewise.solvers.search import as_started, search
from curvewise.solvers.solution import Finding, Solution, conclude
from curvewise.solvers.solving import solve_reduced

__all__ = ["conclude_at", "descend", "solve_from", "solve_nonlinear"]

# An optimum within this many noise variances of the best is inside its 95% region.
_NEARLY_AS_GOOD = 4.0


def solve_nonlinear(problem: Problem) -> Solution:
    model, rows = problem.model, problem.rows
    box = box_of(problem.constraints, model.names)
    if isinstance(model, Basis):
        return _solve_linear(problem, box, reduce(model, rows).dense())
    if isinstance(model, Formula) and model.is_linear:
        return _solve_linear(problem, box, _reduce_formula(problem))
    if problem.prior is not None:
        return _solve_with_prior(problem, box)
    if box.is_started:
        return _solution(problem, box, as_started(model, rows, box, descend(model, rows, box)))
    found = search(model, rows, box, problem.seed)
    # The search may have seen only a sample, on which a near rival's loss could be chance.
    near = found[0].objective * (1 + 25 / min(rows.n, 1000))
    rivals = [optimum for optimum in found[:4] if optimum.objective <= near]
    optima = [descend(model, rows, box.starting(optimum.point)) for optimum in rivals or found[:1]]
    optima.sort(key=lambda optimum: optimum.objective)
    solution = _solution(problem, box, optima[0])
    solution.findings += _other_optima(problem, solution, optima[1:])
    return solution


def _reduce_formula(problem: Problem) -> Triangle:
    """A second pass, about the first one's solution, keeps the digits of small residuals."""
    model, about = problem.model, np.zeros(problem.model.size)
    triangle = model.linearise(problem.rows, about)
    if not np.isfinite(triangle.matrix).all():
        raise _undefined(problem, about, "whatever its parameters are")
    if triangle.inverse().dependence < 1e13:
        about = triangle.inverse().coefficients
        triangle = model.linearise(problem.rows, about).shifted(about)
    return triangle


def _solve_linear(problem: Problem, box: Box, triangle: Triangle) -> Solution:
    model, prior = problem.model, problem.prior
    is_confined = np.isfinite(box.lower).any() or np.isfinite(box.upper).any()
    if isinstance(model, Formula) and not model.has_constant and is_plain_ridge(prior):
        return solve_within(problem, box, triangle)
    if isinstance(model, Formula) and isinstance(prior, Automatic):
        prior = Ridge("evidence")
    if box.free.all():
        solution = solve_reduced(replace(problem, prior=prior, constraints=None), triangle)
        if not is_confined or (box.starting(solution.params).start == solution.params).all():
            return solution
    return solve_within(problem, box, triangle)


def _solution(problem: Problem, box: Box, optimum: Optimum) -> Solution:
    if optimum.objective == math.inf:
        raise _undefined(problem, optimum.point, "at the start" if box.is_started else "anywhere")
    point, (triangle, columns, linear) = optimum.point, optimum.local
    if is_out_of_range(triangle.matrix[None], point[None], linear)[0]:
        raise FitError(
            "A parameter or its variance is beyond the range of float64. "
            "Write the model in x - x0, with a number x0 near the data."
        )
    spread, rank = spread_over(triangle, columns, problem.model)
    solution = conclude(problem, point, spread, optimum.objective, rank)
    if not _mark_runaways(problem, solution, optimum) and not optimum.converged:
        raise FitError(
            "The fit did not converge. Leave out start to have one searched for, or give a "
            "better one; or use bounds, fixed or a simpler model if the data cannot support this."
        )
    if problem.constraints is not None and problem.constraints.bounds:
        solution.findings = bounds_reached(problem.model.names, box, point)
    return solution


def _mark_runaways(problem: Problem, solution: Solution, optimum: Optimum) -> bool:
    """Make the errors of parameters that run to infinity infinite, and say if there are any."""
    point, (triangle, columns, linear) = optimum.point, optimum.local
    floor = magnitude_of(problem.rows)
    if solution.scale > 1e-9 * floor and (solution.stderr <= SUSPECT * np.abs(point)).all():
        return False
    noise = least_noise(solution.scale, floor)
    root, _, dependence = triangle.inverse()
    root = root if dependence < math.inf else solution.spread.root[columns]

    def lengths_at(values: Array) -> Array:
        moved = point.copy()
        moved[columns] = values[0]
        factor = problem.model.linearise(problem.rows, moved).factor
        return np.linalg.norm(factor, axis=0)[None, columns] / noise

    with np.errstate(all="ignore"):
        lengths = np.linalg.norm(triangle.factor, axis=0)[None] / noise
        lost = runaways(point[None, columns], noise * root[None], lengths, linear, lengths_at)[0]
    solution.stderr[columns[lost]] = math.inf
    return bool(lost.any())


def _other_optima(problem: Problem, best: Solution, others: list[Optimum]) -> tuple[Finding, ...]:
    rows, model = problem.rows, problem.model
    variance = best.scale**2 if problem.estimates_noise else max(1.0, best.rss / rows.n)
    for other in others:
        loss = (other.objective - best.rss) / variance if variance else math.inf
        if not (other.converged and loss < _NEARLY_AS_GOOD):
            continue
        sample = rows if isinstance(model, PythonFunction) else rows.sample(1 << 16)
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


def _solve_with_prior(problem: Problem, box: Box) -> Solution:
    model, rows = problem.model, problem.rows
    starts = [box.start]
    if not box.is_started:
        starts = [optimum.point for optimum in search(model, rows, box, problem.seed)[:4]]
        if isinstance(problem.prior, Normal):
            mean = problem.prior.broadcast(model.size).mean
            starts.append(box.starting(np.where(np.isnan(box.start), mean, box.start)).start)
    if not np.isfinite(model.linearise(rows, starts[0]).matrix).all():
        raise _undefined(problem, starts[0], "at the start")
    return solve_from(problem, starts, partial(model.linearise, rows))


def _undefined(problem: Problem, point: Array, when: str) -> FitError:
    model, rows = problem.model, problem.rows
    x = rows.held().x if isinstance(model, PythonFunction) else rows.sample(1 << 16).x
    advice = "Check its logarithms, roots and divisions, or give another start."
    if isinstance(model, PythonFunction):
        try:
            model.call(x, point)
        except (ArithmeticError, ValueError) as error:
            advice = f"It raised {type(error).__name__}: {error}"
    bad = x[~np.isfinite(model.evaluate(x, point))]
    place = f", for example at x = {bad[0]}" if len(bad) else ""
    return FitError(
        f"{model} is not finite on all rows {when}{place}. {advice} "
        "If x is far from 0, write the model in x - x0."
    )
