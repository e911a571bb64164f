"""Solves a problem whose noise is not independent and normal, through the ordinary solvers.

The curve and the noise's own parameters are improved in turn. The last step is always a plain
least-squares fit, so that errors, priors, bounds and findings come from where they always do.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from curvewise.data.rows import Rows
from curvewise.errors import FitError, InputError
from curvewise.models.base import Model
from curvewise.models.basis import Basis
from curvewise.noise.base import Correlated, Fitter, Noise, Trial, Verdict
from curvewise.priors.ridge import Ridge
from curvewise.probability.normal import Normal
from curvewise.solvers.confined import solve_within
from curvewise.solvers.constraints import box_of
from curvewise.solvers.levenberg import minimise
from curvewise.solvers.likelihood import linearise
from curvewise.solvers.modes import solve_from
from curvewise.solvers.problem import Problem
from curvewise.solvers.solution import Solution, rescaled
from curvewise.solvers.solving import solve_reduced
from curvewise.solvers.trials import ModelTrial, curve_of, is_linear, whitened_source

_ROUNDS, _REWEIGHTINGS = 30, 100
# In standard errors. The plain fit that follows a descent takes one more step.
_TOLERANCE = 1e-7
# Chosen priors make reweighting jitter, so after every attempt a move this short will do.
_NEGLIGIBLE = 0.3


def solve_noisy(problem: Problem) -> Solution:
    rows = problem.rows.held()
    noise = problem.noise.bind(rows, problem.rescale)
    rows = noise.arrange(rows)
    _refuse_mismatch(problem, noise)
    rescale = noise.is_estimated

    def fit(plain: Rows, near: Any = None) -> ModelTrial:
        start = None if near is None else near.solution.coefficients
        return ModelTrial.of(problem, rescale, plain, start)

    advance: Callable[[Any, Any], Trial]
    rounds = _ROUNDS
    if isinstance(noise, Correlated):
        advance = partial(_whitened_fit, problem, rows)
        # The likelihood of a correlation does not depend on where a linear model stands.
        rounds = 1 if is_linear(problem.model) else rounds
    elif noise.is_normal or not _is_fixed(problem.prior, rescale):
        noise, advance = noise.inexact(rows), partial(reweight, rows, fit, 1e-6)
    else:
        advance = partial(_descend, problem, rows)
    verdict, trial = settle(noise, rows, problem.model, fit, advance, rounds)
    return with_verdict(trial.solution, verdict, verdict.scale)


def settle(
    noise: Noise,
    rows: Rows,
    model: Model | None,
    fit: Fitter,
    advance: Callable[[Any, Any], Trial],
    rounds: int = _ROUNDS,
) -> tuple[Verdict, Any]:
    """Alternate between `advance`, which finds the curve for a noise, and the reverse."""
    noise, trial, is_optimum = noise.open(rows, model, fit)
    if not is_optimum:
        trial = advance(noise, trial)
        for _ in range(rounds - 1):
            if (learned := noise.learn(rows, trial)) is noise:
                break
            noise, trial = learned, advance(learned, trial)
    return noise.conclude(rows, trial), trial


def reweight(rows: Rows, fit: Fitter, tolerance: float, noise: Noise, trial: Trial) -> Trial:
    """Fit the restated rows until the curve moves by under `tolerance` standard errors."""
    plain = noise.restate(rows, trial.curve)
    for attempt in range(_REWEIGHTINGS):
        before, trial = trial, fit(plain, trial)
        if noise.is_normal:
            return trial
        move = float(np.linalg.norm((trial.curve(plain.x) - before.curve(plain.x)) / plain.sigmas))
        if move <= trial.scale * min(tolerance * 1.15**attempt, _NEGLIGIBLE):
            return trial
        fresh = noise.restate(rows, trial.curve)
        # Half steps end an oscillation.
        plain = fresh if attempt < 8 else _halfway(plain, fresh)
    raise _not_converged(noise)


def with_verdict(solution: Solution, verdict: Verdict, scale: float) -> Solution:
    """The solution of the last plain fit, with what the noise makes of it."""
    if scale != solution.scale and 0 < solution.scale < math.inf:
        solution.stderr = rescaled(solution.stderr, scale / solution.scale)
        solution.scale = scale
    solution.noise, solution.rss, solution.t_dof = verdict.noise, verdict.rss, verdict.t_dof
    return solution


def _descend(problem: Problem, rows: Rows, noise: Noise, trial: ModelTrial) -> ModelTrial:
    model, start = problem.model, trial.solution.coefficients
    at = partial(linearise, noise, model, rows)
    if problem.prior is None and problem.constraints is None:
        optimum = minimise(at, box_of(None, model.names).starting(start), tolerance=_TOLERANCE)
        if not optimum.converged:
            raise _not_converged(noise)
        point = optimum.point
    else:
        point = solve_from(trial.problem, [start], at, tolerance=_TOLERANCE).coefficients
    plain = noise.restate(rows, partial(curve_of, model, point))
    return ModelTrial.of(problem, noise.is_estimated, plain, point)


def _whitened_fit(posed: Problem, rows: Rows, noise: Correlated, trial: ModelTrial) -> ModelTrial:
    model, at = trial.model, partial(linearise, noise, trial.model, rows)
    source = whitened_source(rows, noise.count(rows))
    problem = replace(posed, rows=source, noise=None, rescale=noise.is_estimated)
    if not is_linear(model):
        solution = solve_from(problem, [trial.solution.coefficients], at)
        # What ran away under plain noise does so under this one.
        solution.stderr[np.isinf(trial.solution.stderr)] = math.inf
        return ModelTrial(problem, rows, solution)
    triangle = at(np.zeros(model.size)).triangle
    if isinstance(model, Basis) and problem.constraints is None:
        return ModelTrial(problem, rows, solve_reduced(problem, triangle))
    if not np.isfinite(triangle.matrix).all():
        raise FitError(f"{model} is not finite on all rows. Check its logarithms and roots.")
    box = box_of(problem.constraints, model.names)
    return ModelTrial(problem, rows, solve_within(problem, box, triangle))


def _is_fixed(prior: Any, rescale: bool) -> bool:
    """Whether the prior is a penalty that does not depend on the weights of the rows."""
    if isinstance(prior, Ridge):
        return not (prior.is_standardized or isinstance(prior.lam, str))
    return prior is None or (isinstance(prior, Normal) and not rescale)


def _halfway(first: Rows, second: Rows) -> Rows:
    x, y = 0.5 * (first.x + second.x), 0.5 * (first.y + second.y)
    return second.replace(x=x, y=y, sigmas=np.sqrt(first.sigmas) * np.sqrt(second.sigmas))


def _refuse_mismatch(problem: Problem, noise: Noise) -> None:
    rule = getattr(problem.prior, "lam", None)
    if not noise.is_independent and rule in ("loo", "cv"):
        raise InputError(
            f"Choosing a penalty by {rule!r} assumes independent rows, which noise={noise.name!r} "
            'denies. Give a number, or use prior="auto" or cw.Ridge("evidence").'
        )


def _not_converged(noise: Noise) -> FitError:
    argument = noise.name if noise.name == "sigma_x" else f"noise={noise.name!r}"
    return FitError(
        f"The fit with {argument} did not converge. Give a start or bounds, or use a simpler "
        "model if the data cannot support this one."
    )
