"""Many curves of Poisson counts, for a formula."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from curvewise.batches.lines import for_engine
from curvewise.batches.stack import Stack
from curvewise.kernels import tallies
from curvewise.kernels.arrays import Array
from curvewise.kernels.threads import map_ranges
from curvewise.models.formula.model import Formula
from curvewise.noise.poisson import Poisson
from curvewise.results.fits import Numbers
from curvewise.solvers.constraints import Box
from curvewise.solvers.noisy.likelihood import TOLERANCE, plausible_misfit
from curvewise.solvers.nonlinear.levenberg import ITERATIONS
from curvewise.solvers.nonlinear.many import fit_curves
from curvewise.solvers.problem import Problem

_CHUNK_VALUES = 1 << 14


def are_plain_counts(problem: Problem) -> bool:
    is_scaled = problem.rescale or problem.rows.has_sigma
    return (
        isinstance(problem.noise, Poisson) and isinstance(problem.model, Formula) and not is_scaled
    )


def fit_counts(problem: Problem, stack: Stack, box: Box, advance: Callable[[int], None]) -> Numbers:
    """Fit the curves whose optimum is plain, and no others.

    Least squares finds each optimum roughly, unless there is a start, and the likelihood then
    takes over. A curve that leans on zero, or that is not made of counts, is left.
    """
    model = problem.model
    assert isinstance(model, Formula)
    starts = np.broadcast_to(box.start, (stack.count, model.size))
    if is_searched := bool(np.isnan(starts[0]).any()):
        x, y, sigma = map(for_engine, (stack.x, stack.y, _Rough(stack)))
        starts = fit_curves(model, x, y, sigma, box, problem.seed).params
    numbers = Numbers.blank(model.size, stack.count)
    limits = box.lower, box.upper, ITERATIONS, TOLERANCE, Poisson().give

    def work(first: int, stop: int) -> int:
        jobs = slice(first, stop)
        numbers.params[jobs] = starts[jobs]
        rss, counts = np.full((2, stop - first), math.nan)
        found = numbers.params[jobs], numbers.stderr[jobs], rss, counts
        given: Any = *model.program.tape, *stack.data(jobs)[:2], *limits, *found
        tallies.fit_counts(*given)
        # From a user's start, only a plausible deviance shows that the optimum is the right one.
        most = math.inf if is_searched else plausible_misfit(counts)
        numbers.rss[jobs], numbers.n[jobs], numbers.ok[jobs] = rss, counts, rss < most
        return int(np.count_nonzero(numbers.ok[jobs]))

    for finished in map_ranges(work, stack.count, max(_CHUNK_VALUES // stack.n, 1)):
        advance(finished)
    return numbers


class _Rough:
    """Lines of sigmas that are near enough to find the optimum by, made as they are read."""

    def __init__(self, stack: Stack) -> None:
        self._counts = stack.y

    def __len__(self) -> int:
        return len(self._counts)

    def __getitem__(self, jobs: Any) -> Array:
        # Weights from a count alone would drag the curve down to the low ones.
        counts = np.abs(self._counts[jobs])
        typical = np.fmin.reduce(counts, axis=1, keepdims=True)
        return np.sqrt(counts + np.sqrt(typical) + 2)
