"""Many curves of a model that is linear in its coefficients."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from curvewise.batches.stack import Stack
from curvewise.data.rows import EMPTY
from curvewise.errors import FitError
from curvewise.kernels import stacks
from curvewise.kernels.arrays import EPSILON, Array
from curvewise.kernels.threads import map_ranges
from curvewise.models.basis import Basis
from curvewise.models.short_names import as_model
from curvewise.objective.backends import Data, some_of
from curvewise.objective.problem import Problem
from curvewise.optimise.pipeline import solve
from curvewise.regression.covariance import NO_CONVERSION
from curvewise.results.fits import Numbers

_CHUNK_VALUES = 1 << 18
# The most numbers in the columns that all curves share, and in those of a curve with its own.
_MOST_SHARED, _MOST_OWN = 1 << 24, 1 << 16
# How far from orthonormal the columns may be, for one correction to recover their digits.
_DEFECT = 1e-8


class Projection:
    """One factorisation for all whole curves, where they share x and sigma.

    The fit is then an affine function of y: the fit of zeros, plus a projection of y.
    """

    def __init__(self, problem: Problem, sigmas: Array) -> None:
        rows = problem.rows.held().replace(sigma=None, sigmas=sigmas)
        self.rows = rows
        self.zero = zero = solve(replace(problem, rows=rows, rescale=False))
        model, root = problem.model, (zero.influence or zero.cov_factor).root
        self.weights = 1 / sigmas
        self.directions = root.T @ model.jacobian(rows.x, zero.coefficients) * self.weights
        self.readers = self.directions * self.weights
        offset = model.evaluate(rows.x, zero.coefficients) * self.weights
        self.offset = offset if offset.any() else EMPTY
        self.to_params = np.ascontiguousarray(model.to_params(root) * (zero.stderr > 0)[:, None])
        self.dof = float(rows.n - zero.effective) if problem.estimates_noise else math.inf
        # A prior shrinks the directions on purpose, which no correction must undo.
        self.defect = math.inf
        if problem.prior.is_flat:
            gaps = self.directions @ self.directions.T - np.eye(root.shape[1])
            self.defect = float(np.abs(gaps).max(initial=EPSILON))

    @classmethod
    def of(cls, problem: Problem, stack: Stack) -> "Projection | None":
        """None where the curves cannot share one."""
        prior, limits, sigmas = problem.prior, problem.constraints, stack.shared_sigmas()
        if sigmas is None or problem.rows.dropped or not (sigmas > 0).all():
            return None
        is_affine = prior.is_affine(problem) and not (limits and limits.bounds)
        if not (is_affine and stack.n * problem.model.size <= _MOST_SHARED):
            return None
        try:
            projection = cls(problem, sigmas)
        except FitError:  # The curves may lack the very point at which the model is undefined.
            return None
        return projection if not prior.is_flat or projection.defect < _DEFECT else None

    def fit(self, y: Array, numbers: Numbers, jobs: slice) -> int:
        """Returns how many curves it fitted. One with a missing point is left with `ok` false."""
        shape = self.weights, self.directions, self.offset, self.defect
        fit = self.to_params, self.zero.params, self.zero.stderr, self.dof
        own = [array[jobs] for array in vars(numbers).values()]
        return stacks.project(y, self.readers, *shape, *fit, *own)

    def curves(self, y: Array) -> Array:
        """The fitted curves at the rows."""
        weighted = y @ self.readers.T @ self.directions
        return (weighted + self.offset if len(self.offset) else weighted) / self.weights


def fit_bases(
    problem: Problem,
    given: Any,
    stack: Stack,
    projection: Projection | None,
    advance: Callable[[int], None],
) -> Numbers:
    """Fit the curves that need no special care, and no others. `given` is not bound."""
    model, numbers = problem.model, Numbers.blank(problem.model.size, stack.count)
    is_plain = isinstance(model, Basis) and problem.prior.is_flat and problem.constraints is None
    reducer = None
    if is_plain and stack.n * model.size <= _MOST_OWN:
        reducer = _Reducer(problem, given)

    def work(first: int, stop: int) -> int:
        jobs = slice(first, stop)
        if projection is not None and projection.fit(stack.y[jobs], numbers, jobs) == stop - first:
            return stop - first
        if reducer is not None:
            left = np.flatnonzero(~numbers.ok[jobs])
            reducer.fit(some_of(stack.data(jobs), left), numbers, first + left)
        return int(np.count_nonzero(numbers.ok[jobs]))

    width = 1 if len(stack.x) == 1 else 1 + model.size // 4
    step = max(_CHUNK_VALUES // (stack.n * width), 1 if projection is None else 16)
    step = step if projection is None else stack.y.step_for(stack.count, step)
    for finished in map_ranges(work, stack.count, step):
        advance(finished)
    return numbers


def placing_span(problem: Problem, given: Any) -> Array:
    """The range of x, if it placed knots or centres, which then hold for no other range."""
    rows = problem.rows.held()
    low, high = rows.x_range
    wider = rows.replace(x_range=(low - abs(low) - 1, high + abs(high) + 1))
    return EMPTY if as_model(given).bind(wider).is_like(problem.model) else np.array([low, high])


class _Reducer:
    """Reduces each curve by itself, in a kernel."""

    def __init__(self, problem: Problem, given: Any) -> None:
        self.problem, self.model, self.given = problem, problem.model, given

    @cached_property
    def span(self) -> Array:
        return placing_span(self.problem, self.given)

    def fit(self, data: Data, numbers: Numbers, jobs: Any) -> None:
        model: Any = self.model
        x, size = data[0], model.size
        columns = np.empty((2, size, 0))
        if not model.is_polynomial:
            x = np.where(np.isnan(x), self.problem.rows.held().x[0], x).reshape(-1, x.shape[2])
            columns = np.empty((2, size, len(x)))
            x = x[:, 0] if x.shape[1] == 1 else x
            model.fill_exactly(columns, x)
            if (offset := model.less_known(x, np.zeros(len(x)))).any():
                data = data[0], data[1] + offset.reshape(len(data[0]), -1), data[2]
        conversion = NO_CONVERSION if model.conversion is None else model.conversion
        params, stderr = np.empty((2, len(jobs), size))
        rss, counts = np.full((2, len(jobs)), math.nan)
        stacks.solve_bases(*data, columns, conversion, self.span, params, stderr, rss, counts)
        params, stderr = model.as_named(params.T).T, model.as_named(stderr.T).T
        numbers.params[jobs], numbers.stderr[jobs], numbers.rss[jobs] = params, stderr, rss
        numbers.n[jobs], numbers.ok[jobs] = counts, np.isfinite(rss)
        if self.problem.estimates_noise:
            numbers.estimate_noise(jobs, size)
