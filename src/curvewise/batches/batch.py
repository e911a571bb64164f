"""Sends the curves of a batch down the fastest route that gives what `fit` would."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from curvewise.batches.censored import WithLimits
from curvewise.batches.distributions import UnderDistribution
from curvewise.batches.errors_in_x import WithErrorsInX
from curvewise.batches.generalised import Generalised
from curvewise.batches.inputs import Inputs
from curvewise.batches.linear import Projection, fit_bases, placing_span
from curvewise.batches.lines import for_backend
from curvewise.batches.peaks import can_follow, follow_peaks
from curvewise.batches.robust import WithOutliers
from curvewise.batches.shrinkage import fit_shrunk
from curvewise.batches.stack import Stack
from curvewise.batches.together import has_routes
from curvewise.data.rows import Rows
from curvewise.errors import FitError, InputError
from curvewise.fitting import pose
from curvewise.kernels.arrays import EPSILON
from curvewise.kernels.threads import map_ranges
from curvewise.likelihoods.base import GAUSSIAN, Likelihood
from curvewise.models.base import Model
from curvewise.models.basis import Basis
from curvewise.objective.problem import Problem
from curvewise.optimise.batch import fit_curves
from curvewise.optimise.checking import solve_checked
from curvewise.optimise.origins import is_far
from curvewise.optimise.pipeline import solve
from curvewise.regression.constraints import Box, box_of, started_at
from curvewise.results.fit import Fit
from curvewise.results.fits import Numbers

_MOST_CHECKED, _SCALED_TOGETHER = 64, 1 << 14
# The routes for what is not plain least squares. At most one applies.
_REWEIGHTED = Generalised, UnderDistribution, WithLimits, WithOutliers, WithErrorsInX

Advance = Callable[[int], None]
# The numbers, and a mask of the curves that are left to single fits; None if it does not apply.
Routed = tuple[Numbers, Any] | None


class Batch:
    """A stack of curves, with the model and options of `fit`. `problem` is that of blank rows."""

    # How many parameters each curve determines, if the kernel for least squares fitted them.
    _ranks: Any = None
    # Which curves were fitted one by one. Under a pooled noise, those learn their own.
    _is_alone: Any = None
    # The optima of least squares, if they are known. They spare a single curve its search.
    _starts: Any = None
    projection: Projection | None = None

    def __init__(
        self, inputs: Inputs, model: Any, options: dict[str, Any], corner: Any = 0
    ) -> None:
        self.stack = stack = Stack(inputs, corner)
        self.members, self.doses = stack.members, stack.doses
        self._given = {"start": inputs.start, "fixed": inputs.fixed}
        options, rows = dict(options), stack.blank_rows()
        self._ties = options.pop("ties", {})
        if window := options.pop("window", None):
            rows = window.applied(rows)
        if stack.sigma is not None:
            rows.sigma = 1.0
        if stack.sigma_x is not None:
            rows.sigma_x = np.ones(rows.n)
        if stack.censored is not None:
            rows.censored = np.zeros(rows.n)
        # Whatever holds for the extremes holds for all.
        for extreme in (np.min, np.max) if inputs.start or inputs.fixed else (np.min,):
            chosen = self._chosen(extreme)
            self.problem = problem = pose(rows, model, **options, **chosen)
            box_of(problem.constraints, problem.model.names)
        # A basis is placed by each curve's own x. A function need be traced only once.
        self._model = model if isinstance(problem.model, Basis) else problem.model
        self._options = options
        if (written := problem.model.written) is not problem.model:
            self._model, limits = written, problem.constraints
            # The kernels for bounds and counts move the parameters themselves.
            is_moved = (limits and limits.bounds) or not problem.noise.is_least_squares
            if is_moved and not is_far(rows):
                self.problem = replace(problem, model=written)

    def solve(self, report: Callable[[float], object], starts: Any = None) -> Numbers:
        """`report` is told how many curves are done. `starts` are the optima of least squares."""
        done = 0

        def advance(count: int) -> None:
            nonlocal done
            report(done := done + count)

        numbers, is_left = self._solve_together(advance, starts)
        self._is_alone, self._starts = is_left, starts
        for job in np.flatnonzero(is_left):
            self._solve_one(int(job), numbers)
            advance(1)
        return numbers if self._is_confirmed(numbers) else self.solve(report)

    def _is_confirmed(self, numbers: Numbers) -> bool:
        """Check the model on some of the curves, and adopt whatever model that gives."""
        model = self.problem.model
        if type(model.written).checked is Model.checked or not self.stack.count:
            return True
        cases = [(self.problem.rows, np.atleast_2d(self._box().start)[0])]
        if len(fitted := np.flatnonzero(numbers.ok)):
            params = numbers.params[fitted]
            extremes = fitted[np.r_[params.argmin(axis=0), params.argmax(axis=0)]]
            jobs = np.union1d(fitted[:: len(fitted) // _MOST_CHECKED + 1], extremes)
            cases = [(self.stack.rows(job), numbers.params[job]) for job in jobs]
        for rows, params in cases:
            own = model.bind(rows)
            if (other := own.checked(rows, params)) is not own:
                break
        self._model = own.frozen(rows, params) if other is own else other
        self.problem = replace(self.problem, model=self._model)
        return other is own

    def fit_of(self, job: int, params: Any) -> Fit:
        """The whole fit of a curve for which `solve` found these parameters."""
        self.stack.check_unchanged(job)
        problem = self._pose(job, self.stack.rows(job))
        # The single fit must find the batch's optimum, which another search might not. Under other
        # noise a start is only the first of several stages, so a curve fitted alone repeats them.
        is_alone = self._is_alone is not None and self._is_alone[job]
        is_known = problem.noise.is_least_squares or not is_alone
        solved = self._started(problem, job, params if is_known else None)
        try:
            solved, solution = solve_checked(solved, solve)
        except (FitError, InputError):
            if not problem.noise.is_chosen:
                raise
            solved, solution = solve_checked(replace(solved, noise=GAUSSIAN), solve)
        return Fit(replace(solved, constraints=problem.constraints), solution)

    def retrace(self, params: Any) -> None:
        """Learn which curves were fitted alone, if another batch found these parameters."""
        if not self.problem.noise.is_least_squares:
            self._is_alone = self._solve_together(lambda _: None, params)[1]

    def pooled_noise(self, starts: Any) -> Likelihood | None:
        """The noise with the shape that these curves share, if it has one and they can show it."""
        if not (Generalised.can_pool(self.problem, self.stack) and self._has_start(starts)):
            return None
        return Generalised(self.problem, self.stack, self._box(), starts).pooled_noise()

    def limits(self, jobs: Any, numbers: Numbers, level: float) -> Any:
        from curvewise.batches.intervals import shared_limits

        self.stack.check_unchanged(*jobs)
        limits = shared_limits(self.problem, self.stack, numbers, self._ranks, jobs, level)
        if not self.problem.noise.is_least_squares and self._is_alone is not None:
            limits[self._is_alone[jobs]] = math.nan
        return limits

    def _solve_together(self, advance: Advance, starts: Any = None) -> tuple[Numbers, Any]:
        """Fit what the first route that applies can, and mark the curves that are left."""
        problem, count = self.problem, self.stack.count
        if count and has_routes(problem):
            routes = [self._project, self._shrink, self._descend, self._reweigh]
            for route in routes if self._has_start(starts) else [self._follow_one]:
                if (routed := route(advance, starts)) is not None:
                    return routed
        return Numbers.blank(problem.model.size, count), np.ones(count, bool)

    def _project(self, advance: Advance, starts: Any) -> Routed:
        """Least squares of a linear model. Ties need each curve's covariance."""
        problem, model = self.problem, self.problem.model
        if not (problem.noise.is_least_squares and model.is_linear) or model.ties:
            return None
        projection = Projection.of(problem, self.stack) if self._is_shared("fixed") else None
        if projection is None and not (problem.prior.is_flat and isinstance(model, Basis)):
            return None
        self.projection = projection
        numbers = fit_bases(problem, self._model, self.stack, projection, advance)
        return numbers, ~numbers.ok

    def _shrink(self, advance: Advance, starts: Any) -> Routed:
        """A linear model under a prior whose strength each curve chooses."""
        problem = self.problem
        if not (problem.noise.is_least_squares and problem.model.is_linear):
            return None
        numbers = fit_shrunk(problem, self.stack, advance)
        return None if numbers is None else (numbers, ~numbers.ok)

    def _descend(self, advance: Advance, starts: Any) -> Routed:
        """Least squares of any other model."""
        problem, stack, box = self.problem, self.stack, self._box()
        if not (problem.noise.is_least_squares and problem.prior.is_flat) or problem.model.ties:
            return None
        x, y, sigma = map(for_backend, (stack.x, stack.y, stack.sigma))
        found = fit_curves(problem.model, x, y, sigma, box, problem.seed, advance)
        numbers, self._ranks = Numbers(*found[:5]), found.rank

        def is_determined(*ends: int) -> bool:
            jobs = slice(*ends)
            if problem.estimates_noise:
                numbers.estimate_noise(jobs, found.rank[jobs])
            return bool(np.isfinite(numbers.stderr[jobs]).all())

        if all(list(map_ranges(is_determined, stack.count, _SCALED_TOGETHER))):
            return numbers, ~numbers.ok
        is_vague = ~np.isfinite(numbers.stderr).all(axis=1)
        if not is_far(problem.rows) and problem.model.program:
            # Factors that ran off until their rounding shapes the curve have fitted that rounding.
            factors = abs(numbers.params[:, problem.model.program.linear_among(box.free)])
            rounding = EPSILON * factors.max(axis=1, initial=0)
            return numbers, is_vague & (np.square(rounding) * numbers.n > 1e-6 * numbers.rss)
        # Far from x = 0 a single fit moves the origin where it must, and so may get further.
        return numbers, is_far(problem.rows) & is_vague

    def _reweigh(self, advance: Advance, starts: Any) -> Routed:
        """Any other noise or prior that has a route."""
        routes = (route for route in _REWEIGHTED if route.applies(self.problem, self.stack))
        if (route := next(routes, None)) is None:
            return None
        is_basis = isinstance(self.problem.model, Basis)
        span = placing_span(self.problem, self._model) if is_basis else ()
        numbers = route(self.problem, self.stack, self._box(), starts).fit(advance, span)
        return numbers, ~numbers.ok

    def _follow_one(self, advance: Advance, starts: Any) -> Routed:
        """Start every curve from the peaks that a full search finds in one."""
        problem, stack, box = self.problem, self.stack, self._box()
        if not can_follow(problem, stack):
            return None
        numbers, job = Numbers.blank(problem.model.size, stack.count), stack.count // 2
        self._solve_one(job, numbers)
        if numbers.ok[job]:
            numbers = follow_peaks(problem, stack, box, numbers.params[job])
        advance(int(np.count_nonzero(numbers.ok)))
        return numbers, ~numbers.ok

    def _has_start(self, starts: Any) -> bool:
        """Whether the search that a batch shares will do. Peaks have one of their own."""
        return not self.problem.model.peaks or starts is not None or self._box().is_started

    def _is_shared(self, argument: str) -> bool:
        return all(array.size == 1 for array in self._given[argument].values())

    def _solve_one(self, job: int, numbers: Numbers) -> None:
        rows = self.stack.rows(job)
        numbers.n[job], numbers.ok[job] = rows.n, False
        numbers.params[job] = numbers.stderr[job] = numbers.rss[job] = math.nan
        try:
            if rows.n:
                solution = solve(self._started(self._pose(job, rows), job))
                numbers.params[job], numbers.stderr[job] = solution.params, solution.stderr
                numbers.rss[job], numbers.ok[job] = solution.rss, True
        except FitError:
            return
        except InputError as error:
            # A curve whose points are mostly missing, or limits, may be too short for the noise.
            noise = self.problem.noise
            limits = 0 if rows.censored is None else np.count_nonzero(rows.censored)
            if 2 * (rows.n - limits) > self.stack.n and (
                noise.argument == "auto" or not noise.is_chosen
            ):
                raise self.stack.blaming(job, error) from None

    def _pose(self, job: int, rows: Rows) -> Problem:
        shape = self.stack.shape
        chosen = self._chosen(lambda array: np.broadcast_to(array, shape).flat[job])
        problem = pose(rows, self._model, **self._options, **chosen)
        if problem.noise.is_pooled and self._is_alone[job]:
            return replace(problem, noise=problem.noise.having(is_pooled=False))
        return problem

    def _started(self, problem: Problem, job: int, params: Any = None) -> Problem:
        """From these parameters, or else from the curve's optimum by least squares if known."""
        if params is None and self._starts is not None:
            params = self._starts[job]
        is_plain = problem.prior.is_flat and problem.solver is None and not problem.model.is_linear
        if not is_plain or params is None or np.isnan(params).any():
            return problem
        limits = started_at(problem.constraints, problem.model.names, params)
        return replace(problem, constraints=limits)

    def _chosen(self, pick: Callable[[Any], Any]) -> dict[str, Any]:
        """`start` and `fixed`, with one number picked from each array."""
        start, fixed = (
            {name: float(pick(a)) for name, a in given.items() if a.size}
            for given in self._given.values()
        )
        return {"start": start or None, "fixed": fixed | self._ties or None}

    def _box(self) -> Box:
        """With a start for each curve, if they differ."""
        names, limits = self.problem.model.names, self.problem.constraints
        box = box_of(limits, names)
        if self._is_shared("start") and self._is_shared("fixed"):
            return box
        starts = np.tile(box.start, (*self.stack.shape, 1))
        for name, array in (self._given["start"] | self._given["fixed"]).items():
            starts[..., names.index(name)] = array
        return box._replace(start=starts.reshape(-1, len(names)))
