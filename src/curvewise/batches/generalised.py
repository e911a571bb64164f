"""Many curves under normal noise of a known shape: generalised least squares on a chunk at once.

From the optimum of ordinary least squares, each Gauss-Newton step takes its weights from the curve
before, and a normal prior adds its rows. The shape itself maximises the sum of some curves'
restricted likelihoods, in which each has a scale of its own.

Davidian and Giltinan (1993), Some simple methods for estimating intraindividual variability in
nonlinear mixed effects models, Biometrics 49, 59.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from curvewise.batches.stack import Stack
from curvewise.batches.together import ROUNDS, Ends, Together
from curvewise.data.weighting import tied_variances
from curvewise.kernels.arrays import Array
from curvewise.kernels.blocks import absorb_each
from curvewise.kernels.formula_fits import REPORT_SIZE
from curvewise.likelihoods.base import GAUSSIAN, Likelihood
from curvewise.linalg.triangle import Triangle
from curvewise.objective.backends import Data, Descents, is_present, some_of
from curvewise.objective.problem import Problem

# A curve has settled when its next step is shorter than this many standard errors: the second
# number under a prior, where the rss changes with the step itself and not with its square.
_SETTLED = 1e-3, 1e-7
# Residuals contradict a pooled shape if a pattern in them is this many standard deviations strong.
_CONTRARY, _DIVERSE = 3.7, 1.15
# So few curves would not show the shape much better than each does alone.
_FEWEST = 8


class _Step(NamedTuple):
    """For each curve: where it ends, and the rest where it began. `length` is in standard errors.

    The covariance is `variance` times the product of the `roots`.
    """

    points: Array
    roots: Array
    rss: Array
    variance: Array
    length: Array
    ok: Any


class Generalised(Together):
    def __init__(self, problem: Problem, *others: Any) -> None:
        super().__init__(problem, *others)
        self.noise = problem.noise.bind(self.rows, problem.rescale)
        self.is_linear = problem.model.is_linear and problem.constraints is None
        # The rows of a prior that `is_fixed` do not depend on the triangle.
        anything = Triangle(np.eye(problem.model.size + 1), self.stack.n)
        self.penalty = problem.prior.update(_with_unit_noise(problem), anything).rows
        self.tolerance = _SETTLED[len(self.penalty) > 0]

    @staticmethod
    def suits(problem: Problem, stack: Stack) -> bool:
        is_known = problem.noise.is_known or problem.noise.is_pooled
        is_suited = is_known and stack.sigma_x is None
        return is_suited and problem.prior.is_fixed(_with_unit_noise(problem))

    @classmethod
    def can_pool(cls, problem: Problem, stack: Stack) -> bool:
        """Whether the model and the prior allow it, whatever the noise."""
        return cls.applies(replace(problem, noise=GAUSSIAN), stack)

    def search(self) -> Any:
        return None if self.is_linear else super().search()

    def settle(self, jobs: Any) -> Ends:
        jobs, data, points = self._usable(jobs)
        last = self._settle(data, points, self.noise)
        roots = last.roots * (np.sqrt(last.variance) * self.noise.error_factor)[:, None, None]
        return Ends(jobs, last.points, roots, last.rss, is_present(data).sum(axis=1), last.ok)

    @np.errstate(all="ignore")
    def pooled_noise(self) -> Likelihood | None:
        """The shape that suits all the curves best, if the noise has shapes and they share one."""
        from scipy.optimize import minimize

        self.starts = self.search()
        _, data, points = self._usable(np.arange(self.stack.count))
        first = self._settle(data, points, GAUSSIAN)
        if len(jobs := np.flatnonzero(first.ok)) < _FEWEST:
            return None
        data, points = some_of(data, jobs), first.points[jobs]
        mean = self.values(self.inputs(data[0]), points)[:, 0]
        if (family := self.noise.family(self.rows, mean[is_present(data)])) is None:
            return None
        rounding = np.zeros(mean.shape)
        for line, y in zip(rounding, data[1], strict=True):
            line[y == y] = tied_variances(y[y == y])

        def cost(shape: Array, values: Array, zero: float = 0.0) -> float:
            noise = family.member(shape)
            block, sigmas, count = self._whitened(data, values, noise)
            diagonals = _triangles(block).diagonal(axis1=1, axis2=2)
            # Readings that tie are rounded, and not free of noise.
            hidden = np.fmax(rounding - np.square(data[1] - values[:, 0]), 0)
            rss = np.square(diagonals[:, -1]) + (hidden / np.square(sigmas)).sum(axis=1)
            volume = np.log(sigmas, out=np.zeros(sigmas.shape), where=sigmas < math.inf).sum(axis=1)
            volume += np.log(diagonals[:, :-1]).sum(axis=1) + noise.log_determinant(self.rows)
            return float(np.mean(volume + 0.5 * (count - len(self.columns)) * np.log(rss))) - zero

        shape, options = np.mean(family.limits, axis=1), {"ftol": 1e-4, "eps": 1e-5}
        for _ in range(2):
            values = self.values(self.inputs(data[0]), points)
            # The cost counts from the start, so that the units of y cannot end the search.
            given = values, cost(shape, values)
            shape = minimize(cost, shape, given, bounds=family.limits, options=options).x
            moved = self._settle(data, points, family.member(shape))
            points = np.where(moved.ok[:, None], moved.points, points)
        noise = family.member(shape)
        values = self.values(self.inputs(data[0]), points)
        block, sigmas, _ = self._whitened(data, values, noise)
        scores = _patterns(data[1], values[:, 0], block[:, -1], sigmas, noise)
        # Scores that scatter much more than by chance show that the curves differ in their shapes.
        spread = np.quantile(scores, [0.16, 0.84], axis=1)
        if np.ptp(spread, axis=0).max() / 2 > _DIVERSE + 2 / math.sqrt(len(points)):
            return None
        return noise.having(is_pooled=True, is_chosen=self.problem.noise.is_chosen)

    def _usable(self, jobs: Any) -> tuple[Any, Data, Array]:
        """Those of these curves that can go together, with their data and starts."""
        data = self.stack.data(jobs)
        is_usable = is_present(data).sum(axis=1) > len(self.columns) + 2
        if not self.noise.is_independent:  # A correlation is worked out for one x.
            rows, present = self.rows, is_present(data)
            kept = slice(None) if rows.kept is None else rows.kept
            is_usable &= (present.sum(axis=1) == rows.n) & present[:, kept].all(axis=1)
            data = data[0][:, kept], data[1][:, kept], data[2][:, kept] if data[2].size else data[2]
            is_usable &= (data[0] == rows.x.reshape(rows.n, -1)).all(axis=(1, 2))
        jobs, data = jobs[is_usable], some_of(data, np.flatnonzero(is_usable))
        points = np.zeros((len(jobs), self.formula.size)) if self.is_linear else self.starts[jobs]
        if self.is_linear and len(jobs):
            points = self._step(data, points, np.ones(len(jobs)), GAUSSIAN).points
        return jobs, data, points

    def _settle(self, data: Data, points: Array, noise: Likelihood) -> _Step:
        """Each curve's last step, which is `ok` if that is at a regular optimum."""
        (count, size), moving = points.shape, np.arange(len(points))
        roots = np.zeros((count, size, len(self.columns)))
        rss, variance, length = np.zeros((3, count))
        last = _Step(points.copy(), roots, rss, variance, length, np.zeros(count, bool))
        for _ in range(ROUNDS):
            if not len(moving):
                break
            step = self._step(some_of(data, moving), last.points[moving], variance[moving], noise)
            for whole, part in zip(last, step, strict=True):
                whole[moving] = part
            moving = moving[step.length >= self.tolerance]
        is_inside = (self.box.lower < last.points) & (last.points < self.box.upper)
        last.ok[~is_inside[:, self.columns].all(axis=1)] = False
        return last

    def _step(self, data: Data, points: Array, variance: Array, noise: Likelihood) -> _Step:
        """From these points, with the prior weighed against this `variance` of the noise."""
        values = self.values(self.inputs(data[0]), points)
        block, sigmas, count = self._whitened(data, values, noise)
        own, prior, size = _triangles(block), self.problem.prior, len(self.columns)
        rss, merged, effective = np.vecdot(block[:, -1], block[:, -1]), own.copy(), size
        is_absolute = self.noise.is_estimated and not prior.is_fixed(self.problem)
        if len(self.penalty):
            rows = np.tile(self.penalty.T[[*self.columns, -1]], (len(points), 1, 1))
            rows[:, -1] -= points @ self.penalty[:, :-1].T
            absorb_each(merged, rows * np.sqrt(variance if is_absolute else 1.0).reshape(-1, 1, 1))
        found = Descents(points, merged, np.zeros((len(points), REPORT_SIZE)))
        found.rss[:], found.n[:] = rss, count
        roots, is_regular = self.roots(found)
        if len(self.penalty):
            effective = np.square(own[:, :-1, :-1] @ roots[:, self.columns]).sum(axis=(1, 2))
        after = rss / (count - effective) if self.noise.is_estimated else np.ones(len(rss))
        length = np.linalg.norm(merged[:, :-1, -1], axis=1) / np.sqrt(after)
        length += is_absolute * abs(variance / after - 1)
        ok = (length < self.tolerance) & is_regular
        if not (prior.is_flat or prior.is_textbook):
            # Where the data contradict a belief, each may have an optimum of its own.
            conflict = (np.square(merged[:, -1, -1]) - np.square(own[:, -1, -1])) / after
            ok &= conflict < _CONTRARY**2 + len(self.penalty)
        if noise.is_pooled:
            scores = _patterns(data[1][ok], values[ok, 0], block[ok, -1], sigmas[ok], noise)
            ok[ok] = (abs(scores) < _CONTRARY).all(axis=0)
        points = points + (roots @ merged[:, :-1, -1:])[..., 0]
        return _Step(points, roots, rss, after, length, ok)

    def _whitened(self, data: Data, values: Array, noise: Any) -> tuple[Array, Array, Array]:
        """Each `[Jacobian | residuals]`, its sigmas (infinite for a gap), and its count of rows."""
        (x, y, given), block, mean = data, np.empty(values.shape), values[:, 0]
        present = is_present(data)
        if has_gaps := not present.all():
            mean = np.where(present, mean, math.nan)
        sigmas = noise.marginal.sigmas_of_curves(x, mean) * (given if given.size else 1.0)
        sigmas = np.where(present, sigmas, math.inf)
        weights = 1 / sigmas
        np.multiply(values[:, 1:], weights[:, None], block[:, :-1])
        np.multiply(y - mean, weights, block[:, -1])
        if has_gaps:
            np.copyto(block, 0.0, where=~present[:, None])
        lines = noise.whiten(self.rows, block.reshape(-1, y.shape[1]))
        count = present.sum(axis=1) - (y.shape[1] - lines.shape[1])
        return np.ascontiguousarray(lines).reshape(*block.shape[:2], -1), sigmas, count


def _with_unit_noise(problem: Problem) -> Problem:
    return replace(problem, rows=problem.rows.held().replace(sigma=1.0), rescale=False)


def _triangles(blocks: Array) -> Array:
    triangles = np.zeros((len(blocks), blocks.shape[1], blocks.shape[1]))
    absorb_each(triangles, blocks)
    return triangles


def _patterns(y: Array, mean: Array, residuals: Array, sigmas: Array, noise: Likelihood) -> Array:
    """The z scores that test each curve's whitened residuals against the shape of the noise.

    One is for the correlation of neighbours, and one for a trend of their size with sigma.
    """
    if residuals.shape == y.shape and (has_zeros := (y == 0).sum(axis=1, keepdims=True) > 2).any():
        # Where a curve expects hardly any counts, its residuals are far from normal.
        unit = np.where(abs(y) > 0, abs(y), math.inf).min(axis=1, keepdims=True)
        residuals = np.where(has_zeros & (abs(mean) < 2 * unit), 0.0, residuals)
    is_seen = residuals != 0
    squares, count = np.vecdot(residuals, residuals), is_seen.sum(axis=1)
    scores = np.zeros((2, len(count)))
    if not noise.is_independent:
        scores[0] = np.vecdot(residuals[:, 1:], residuals[:, :-1]) / squares * np.sqrt(count)
    if residuals.shape == sigmas.shape and not noise.is_homogeneous:
        logs = np.log(sigmas, out=np.zeros(sigmas.shape), where=is_seen)
        logs = (logs - (logs.sum(axis=1) / count)[:, None]) * is_seen
        # The size of a normal value has the variance 1 - 2/π. A slight range of sigma is no test.
        variance = (1 - 2 / math.pi) * (np.vecdot(logs, logs) / count + 1e-4) * squares
        scores[1] = np.vecdot(abs(residuals), logs) / np.sqrt(variance)
    return np.nan_to_num(scores)
