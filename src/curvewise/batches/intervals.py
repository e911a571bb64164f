"""The intervals of a batch's curves, as far as they can be found together."""

import math
from typing import Any

import numpy as np

from curvewise.batches.stack import Stack
from curvewise.batches.together import curve_values
from curvewise.inference.estimates import quantile
from curvewise.inference.intervals import MOST_PROFILED, OUT_OF_RANGE, ROUNDING
from curvewise.inference.profile.batch import Optima, profile_limits
from curvewise.kernels.arrays import Array
from curvewise.kernels.threads import run_ranges
from curvewise.objective.problem import Problem
from curvewise.optimise.origins import is_far
from curvewise.regression.constraints import box_of
from curvewise.results.fits import Numbers

_CHUNK_VALUES = 1 << 13


def shared_limits(
    problem: Problem, stack: Stack, numbers: Numbers, ranks: Any, jobs: Any, level: float
) -> Array:
    """`(jobs, p, 2)`, and NaN for a curve that needs its own fit. `ranks` may be None."""
    model, box = problem.model.written, box_of(problem.constraints, problem.model.names)
    limits = np.full((len(jobs), model.size, 2), math.nan)
    is_bounded = problem.constraints is not None and problem.constraints.bounds
    is_exact = model.is_linear and not is_bounded
    noise, free = problem.noise, np.count_nonzero(box.free)
    is_weighted = noise.is_independent and (noise.is_known or noise.is_pooled)
    is_plain = is_weighted and problem.prior.is_flat and problem.solver is None
    if is_plain and not noise.is_least_squares and model.is_pointwise and not problem.shape:
        # A curve with an infinite error is given no freedom, which leaves it to its own fit.
        ranks = np.where(np.isfinite(numbers.stderr).all(axis=1), free, numbers.n)
    is_compiled = ranks is not None and model.program is not None and not is_far(problem.rows)
    if model.ties or not (is_plain and (is_exact or (is_compiled and model.size <= MOST_PROFILED))):
        return limits
    params, stderr, rss = numbers.params[jobs], numbers.stderr[jobs], numbers.rss[jobs]
    dof, variance = np.full(len(jobs), math.inf), np.ones(len(jobs))
    if problem.estimates_noise:
        dof = numbers.n[jobs] - (free if is_exact else ranks[jobs])
        variance = rss / np.maximum(dof, 1)
    variance *= noise.error_factor**2
    distinct, which = np.unique(np.maximum(dof, 0), return_inverse=True)
    target = np.array([quantile(level, each) for each in distinct])[which]
    is_lost = np.isinf(stderr) & (is_exact | (abs(np.frexp(params)[1]) > 3.3 * OUT_OF_RANGE))
    usable = np.flatnonzero((dof > 0) & ~is_lost.any(axis=1))
    if is_exact:
        reach = (target[usable, None] * stderr[usable])[..., None]
        limits[usable] = params[usable, :, None] + reach * [-1, 1]
        return limits

    def work(first: int, stop: int) -> None:
        own = usable[first:stop]
        y = stack.y[jobs[own]]
        size = np.nanmax(abs(y), axis=1) if stack.sigma is None else 0.0
        if len(own := own[np.sqrt(variance[own]) > ROUNDING * size]):
            optima = Optima(params[own], stderr[own], rss[own], variance[own], target[own])
            x, y, sigmas = stack.data(jobs[own])
            if noise.is_heteroscedastic:
                means = curve_values(model.program.tape, x, params[own], 0)[:, 0] + 0 * y
                given = sigmas if sigmas.size else 1.0
                sigmas = noise.sigmas_of_curves(x, means) * given + 0 * y
            limits[own] = profile_limits(model, box, (x, y, sigmas), optima)

    run_ranges(work, len(usable), max(_CHUNK_VALUES // stack.n, 1))
    return limits
