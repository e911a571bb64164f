"""Many curves with errors in x: least squares on their tangent rows, until those stay in place."""

import math
from typing import Any

import numpy as np

from curvewise.batches.stack import Stack, extremes
from curvewise.batches.together import ROUNDS, SETTLED, Derived, Ends, Together, sigmas_of
from curvewise.data.source import plain_variables
from curvewise.kernels.arrays import Array
from curvewise.kernels.each_curve import york_rows
from curvewise.kernels.orthogonal_distance import LINES
from curvewise.likelihoods import errors_in_x as one
from curvewise.models.formula.model import Formula
from curvewise.objective.levenberg import ITERATIONS
from curvewise.objective.problem import Problem

# A curve that bends by this many sigmas within a row's sigma_x offers the row several near points.
# Chi-square then has many minima, and only the path of a single fit would lead to that fit's.
# A sigma_y that is learned grows to hide a bend, so it has the lower limit.
_BENT, _BENT_IF_LEARNED = 1.0, 0.5
# Tangent rows hold only nearby: not after a step of this many times the length of the residuals.
_FAR = 2.0


class WithErrorsInX(Together):
    def __init__(self, problem: Problem, *others: Any) -> None:
        super().__init__(problem, *others)
        self.learns_y, self.is_line = not self.rows.has_sigma, one.is_line(problem.model, self.rows)
        # Where sigma_y is learned, the scatter about least squares is its start.
        self.scatter = np.ones(self.stack.count)

    @staticmethod
    def suits(problem: Problem, stack: Stack) -> bool:
        is_normal = stack.sigma_x is not None and problem.noise.marginal.is_least_squares
        is_exact = problem.rescale and stack.sigma is None
        is_plain = problem.prior.is_flat and problem.rows.columns == 1 and stack.censored is None
        return is_normal and is_plain and not is_exact

    @staticmethod
    def stand_in(problem: Problem) -> Any:
        """Columns cannot stand for a basis here, since x moves."""
        model = problem.model
        root = model.graph() if model.is_polynomial or model.written is not model else None
        return root and Formula.of_graph(root, plain_variables(1), model.names)

    def to_params(self, points: Array, roots: Array) -> tuple[Array, Array]:
        return points, roots

    def search(self) -> Any:
        stack = self.stack
        y = Derived(lambda jobs: self._rows(jobs)[0][1], stack.y.shape)
        if self.learns_y:
            first = self.searched(y, None)
            self.scatter = np.sqrt(first.rss / np.maximum(first.n, 1))
            if stack.sigma_x is not None and not np.ndim(stack.sigma_x.of_curve(0)):
                return first.params
        return self.searched(y, Derived(self._rough_sigmas, stack.y.shape)).params

    def settle(self, jobs: Any) -> Ends:
        (rows, units, least), points = self._rows(jobs), self.starts[jobs]
        counts, free, plan = np.isfinite(rows[1]).sum(axis=1), len(self.columns), self.squares.plan
        roots, rss = np.zeros((*points.shape, free)), np.zeros(len(jobs))
        ok, moving = np.zeros(len(jobs), bool), np.flatnonzero((rows[3] > 0).all(axis=1))
        finest = rows.copy()  # With the least sigma_y that each curve passes through.
        for step in range(ROUNDS):
            own, before = rows.take(moving, 1), points[moving]
            if self.is_line and not step:
                x, y, sigmas = _york(own, units.take(moving, 1))
            else:
                x, y, sigmas = one.tangents_of(plan.tape, before.take(plan.order, 1), own)[0]
            found = self.squares.descend((x[..., None], y, sigmas), before, ITERATIONS, SETTLED)
            points[moving], rss[moving], freedom = found.points, found.rss, found.n - free
            steps = (found.points - before)[:, None, self.columns]
            length = np.linalg.norm(np.vecdot(found.triangles[:, :-1, :-1], steps), axis=1)
            is_near = self.is_line | (np.square(length) < _FAR**2 * found.rss)
            if self.problem.rescale:
                length /= np.sqrt(found.rss / freedom)
            if self.learns_y:
                residuals = y - self.mean(x[..., None], found.points)
                floor = np.square(least[moving] / own[3, :, 0])
                ratios, change = one.variance_ratio(residuals, sigmas, own[3], freedom, floor)
                rows[3, moving] *= np.sqrt(ratios)[:, None]
                np.minimum(finest[3], rows[3], out=finest[3])
                length += change
            roots[moving], is_regular = self.roots(found)
            # A row at which the curve is undefined has no tangent row.
            is_sound = found.converged & is_near & (found.n == counts[moving])
            ok[moving] = is_regular & is_sound & (length < SETTLED)
            if not len(moving := moving[is_sound & (length >= SETTLED)]):
                break
        if not self.is_line:
            ok &= ~(self._is_bent(finest, self.starts[jobs]) | self._is_bent(rows, points))
        if self.problem.rescale:
            roots *= np.sqrt(rss / (counts - free))[:, None, None]
        return Ends(jobs, points, roots, rss, counts, ok)

    def _is_bent(self, rows: Array, points: Array) -> Any:
        x, _, sigma_x, sigma_y = rows
        left, here, right = (self.mean((x + k * sigma_x)[..., None], points) for k in (-1, 0, 1))
        # The flatter side counts, or else a step would hide its bend behind its own height.
        sigmas = np.hypot(sigma_y, np.minimum(abs(here - left), abs(right - here)))
        limit = _BENT_IF_LEARNED if self.learns_y else _BENT
        return (abs(left + right - 2 * here) > limit * sigmas).any(axis=1)

    def _rows(self, jobs: Any) -> tuple[Array, Array, Array]:
        """x, y, sigma_x and sigma_y; the ranges of x and y; and the least sigma_y of each curve.

        The first three are NaN at a missing point.
        """
        assert self.stack.sigma_x is not None
        x, y, _ = data = self.stack.data(jobs)
        rows = np.empty((4, *y.shape))
        rows[0], rows[1], rows[2], rows[3] = x[..., 0], y, self.stack.sigma_x[jobs], sigmas_of(data)
        is_missing = np.isnan(rows.sum(axis=0))
        rows[:3, is_missing], rows[3, is_missing] = math.nan, 1.0
        units = np.diff(extremes(rows[:2]))[..., 0]
        units[units == 0] = math.nan  # This leaves a constant curve to its own fit.
        least = one.least_sigma(np.nansum(rows[2], axis=1) / (~is_missing).sum(axis=1), *units)
        if self.learns_y:
            rows[3] = np.maximum(self.scatter[jobs], least)[:, None]
        return rows, units, least

    def _rough_sigmas(self, jobs: Any) -> Array:
        rows, units, _ = self._rows(jobs)
        return one.rough_sigmas(rows[2], rows[3], *units[..., None])


def _york(rows: Array, units: Array) -> Array:
    """The tangent rows of the best lines. A missing point goes in with no weight."""
    is_missing, filled = np.isnan(rows[1]), np.empty(rows.shape)
    filled[:3], filled[3] = np.fmin.reduce(rows[:3], axis=2)[..., None], 1e50 * units[1, :, None]
    out, slopes = np.empty((3, *rows.shape[1:])), np.empty(rows.shape[1])
    work = np.empty((LINES, rows.shape[2]))
    york_rows(np.where(is_missing, filled, rows), units, work, out, slopes)
    out[1, is_missing | ~(abs(slopes) < one.VERTICAL)[:, None]] = math.nan
    return out
