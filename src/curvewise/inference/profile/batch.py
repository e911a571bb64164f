"""Profile likelihood limits of many curves at once, by least squares in the compiled backend.

The limits are those that `limits` defines. Here each limit of each curve is a job, and one kernel
call moves all the jobs of a parameter by a step. Continuation comes first. Then, wherever a profile
is far from quadratic, values beyond its limit are tried from the points that the other parameters'
profiles reached, and continuation resumes from any that fits.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from curvewise.inference.profile.limits import ENDLESS, NEAR, QUADRATIC, VANISHED
from curvewise.kernels.arrays import Array
from curvewise.models.base import Model
from curvewise.objective.backends import CompiledBackend, Data, some_of
from curvewise.regression.constraints import Box

_TOLERANCE, _ITERATIONS = 3e-3, 60
_ATTEMPTS, _RESUMPTIONS, _DESCENTS = 40, 2, 2
_DIVERGED = 1e6
_RESCALINGS = (0.003, 0.1, 0.3, 3, 10, 300)


class Optima(NamedTuple):
    """A line for each curve: its estimates, residual sum, noise variance, and t quantile."""

    params: Array
    stderr: Array
    rss: Array
    variance: Array
    target: Array


def profile_limits(model: Model, box: Box, data: Data, optima: Optima) -> Array:
    """`(curves, p, 2)`. A factor with an infinite error has its bounds for limits."""
    limits = np.repeat(optima.params[..., None], 2, axis=2)
    whole, best = CompiledBackend(model, box), optima.params[:, None]
    linear, nonlinear = np.split(whole.columns, [whole.linear])
    sizes = abs(best) + optima.stderr[:, None]
    with np.errstate(all="ignore"):
        profiles = [_Profiles(whole, j, data, optima) for j in whole.columns]
        for each in profiles:
            each.follow(np.arange(len(each.sign)))
        for _ in range(_RESUMPTIONS):
            for each in profiles:
                pool = np.hstack([other.reached for other in profiles])
                is_mirrored = (pool * best < 0)[..., nonlinear].any(axis=2)
                # Where a factor has diverged, the curve is mostly rounding error.
                is_rough: Any = (abs(pool) > _DIVERGED * sizes)[..., linear].any(axis=2)
                each.widen(np.where((is_mirrored | is_rough)[..., None], best, pool))
    for each in profiles:
        limits[:, each.index] = each.limit.reshape(-1, 2)
    for j in linear:
        limits[np.isinf(optima.stderr[:, j]), j] = box.lower[j], box.upper[j]
    return limits


class _Profiles:
    """Those of one parameter. Job 2i seeks the lower limit of curve i, and job 2i + 1 the upper.

    `point` is the farthest that is known to fit, and `score` its score over the target.
    """

    def __init__(self, whole: CompiledBackend, index: int, data: Data, optima: Optima) -> None:
        self.whole, self.index, self.data = whole, index, data
        self.backend = CompiledBackend(whole.model, whole.box.holding(index, 0.0))
        nonlinear = whole.columns[whole.linear :]
        self.others, self.may_be_scale = nonlinear[nonlinear != index], index in nonlinear
        self.optima = own = Optima._make(np.repeat(part, 2, axis=0) for part in optima)
        self.best, self.reach = own.params[:, index], own.target * own.stderr[:, index]
        self.sign = np.tile([-1.0, 1.0], len(optima.rss))
        self.edge = np.where(self.sign > 0, whole.box.upper[index], whole.box.lower[index])
        # On a plateau the error is vast, and says nothing of where the profile rises.
        self.unit = np.where(self.reach < math.inf, self.reach, abs(self.best))
        self.unit[self.unit == 0] = 1.0
        self.point, self.score = own.params.copy(), np.zeros(len(self.sign))
        self.limit, self.is_tried = self.edge.copy(), np.zeros(len(self.sign), bool)

    @property
    def reached(self) -> Array:
        """`(curves, 2, p)`: the points at the two limits."""
        return self.point.reshape(-1, 2, self.point.shape[1])

    def follow(self, jobs: Any) -> None:
        """Secant steps, which grow until the target is passed and then stay inside."""
        j = self.index
        outer, excess = np.full((2, len(self.sign)), math.nan)
        self.limit[jobs], self.is_tried[jobs] = self.edge[jobs], False
        for attempt in range(_ATTEMPTS):
            if not len(jobs):
                return
            before, low, sign = self.point[jobs], self.score[jobs], self.sign[jobs]
            inner, best = before[:, j], self.best[jobs]
            value = self._between(inner, low, outer[jobs], excess[jobs])
            value = np.where(np.isnan(value), self._beyond(jobs, attempt), value)
            scores, points = self._held(jobs, value, before)
            fits = scores <= 1
            self.point[jobs[fits]], self.score[jobs[fits]] = points[fits], scores[fits]
            outer[jobs[~fits]], excess[jobs[~fits]] = value[~fits], scores[~fits]

            is_found = abs(scores - 1) < 2 * NEAR
            secant = value + (1 - scores) * (value - inner) / (scores - low)
            limit = np.where(abs(secant - value) < 0.1 * abs(value - inner), secant, value)
            here = self.point[jobs, j]
            size = np.minimum(abs(here - best), abs(here) if self.may_be_scale else math.inf)
            is_jump = ~is_found & (abs(outer[jobs] - here) <= NEAR * size)
            limit = np.where(is_jump, here, limit)

            # A profile that stays level while another parameter diverges is ended only by rounding.
            growth = np.delete(abs(points / before), j, axis=1)
            total = np.delete(abs(points / self.optima.params[jobs]), j, axis=1)
            is_level = fits & (scores < low + NEAR) & ~(growth < 0.5).any(axis=1)
            has_diverged = is_level & ((growth > 1.5) & (total > 1e5)).any(axis=1)
            is_shrinking = self.may_be_scale & (sign * value < 0)
            is_far = abs(value - best) > ENDLESS * np.maximum(self.unit[jobs], abs(best))
            is_open = fits & (value == self.edge[jobs]) | ~is_shrinking & is_level & is_far
            is_open |= ~is_shrinking & has_diverged & (abs(value - best) > 100 * abs(best))
            limit = np.where(is_open, self.edge[jobs], limit)
            is_zero = is_shrinking & fits & (abs(value) < VANISHED)
            is_zero |= is_shrinking & has_diverged & (abs(value) < 1e-3 * abs(best))
            if is_zero.any():
                is_zero[is_zero] = ~self._crosses_zero(jobs[is_zero])
                limit[is_zero] = 0.0
            is_done = is_found | is_jump | is_open | is_zero
            self.limit[jobs[is_done]], jobs = limit[is_done], jobs[~is_done]
        self.limit[jobs] = np.where(np.isnan(outer[jobs]), self.edge[jobs], self.point[jobs, j])

    def widen(self, pool: Array) -> None:
        """Try values beyond the limits from the points in `pool`, `(curves, k, p)`, and others."""
        j, ratio = self.index, abs(self.limit - self.best) / self.reach
        is_quadratic = ((ratio > 1 / QUADRATIC) & (ratio < QUADRATIC)).reshape(-1, 2).all(axis=1)
        is_open = (self.limit == self.edge) | (self.may_be_scale & (self.limit == 0))
        pool = np.repeat(pool, 2, axis=0)
        is_passed = (self.sign[:, None] * (pool[..., j] - self.limit[:, None]) > 0).any(axis=1)
        is_regular = np.repeat(is_quadratic, 2) & np.isfinite(self.optima.stderr).all(axis=1)
        is_doubtful = ~is_regular & ~self.is_tried
        if not len(jobs := np.flatnonzero(~is_open & (is_doubtful | is_passed))):
            return
        self.is_tried[jobs] = True
        starts, size = [pool[jobs], self.optima.params[jobs, None]], pool.shape[2]
        for other in self.others:
            factors = np.where(np.arange(size) == other, np.array(_RESCALINGS)[:, None], 1)
            starts.append(self.point[jobs, None] * factors)
        limit, sign = self.limit[jobs], self.sign[jobs]
        values = [limit + 0.05 * (limit - self.best[jobs]), 2 * limit - self.best[jobs]]
        if self.may_be_scale:
            is_shrinking = sign * limit < 0
            values = [limit * f ** np.where(is_shrinking, -1.0, 1) for f in (1.1, 2, 5, 30)]
        farthest = sign * (sign[:, None] * pool[jobs, :, j]).max(axis=1)
        values.append(np.where(sign * (farthest - limit) > 0, farthest, math.nan))
        tried = np.clip(values, self.whole.box.lower[j], self.whole.box.upper[j]).T
        scores, points = self._best_of(jobs, tried, np.hstack(starts))
        gains = np.where(scores < 0.995, sign[:, None] * (tried - limit[:, None]), 0)
        chosen = np.arange(len(jobs)), gains.argmax(axis=1)
        is_wider = gains[chosen] > 0
        jobs, scores, points = jobs[is_wider], scores[chosen][is_wider], points[chosen][is_wider]
        if len(jobs):
            is_new = ~self._is_relabelled(jobs, points)
            self.point[jobs[is_new]], self.score[jobs[is_new]] = points[is_new], scores[is_new]
            self.follow(jobs[is_new])

    def _best_of(self, jobs: Any, values: Array, starts: Array) -> tuple[Array, Array]:
        """For each job and value, the best descent from the starts that fit best as they stand."""
        shape = *values.shape, starts.shape[1]
        points = np.array(np.broadcast_to(starts[:, None], (*shape, starts.shape[2])))
        points[..., self.index] = values[..., None]
        owners = np.repeat(jobs, math.prod(shape[1:]))
        found = self.backend.project(self._data(owners), points.reshape(len(owners), -1))
        rss = np.where(self._is_mirrored(owners, found.points), math.inf, found.rss).reshape(shape)
        picked = rss.argsort(axis=2)[..., :_DESCENTS, None]
        points = np.take_along_axis(found.points.reshape(points.shape), picked, axis=2)
        owners, flat = np.repeat(jobs, shape[1] * _DESCENTS), points.reshape(-1, points.shape[3])
        scores, flat = self._held(owners, flat[:, self.index], flat)
        scores = np.where(self._is_mirrored(owners, flat), math.inf, scores)
        scores = scores.reshape(points.shape[:3])
        least = scores.argmin(axis=2)[..., None, None]
        return scores.min(axis=2), np.take_along_axis(flat.reshape(points.shape), least, 2)[:, :, 0]

    def _beyond(self, jobs: Any, attempt: int) -> Array:
        """The next values where the target has not been passed. Zero is approached by factors."""
        inner, best, sign = self.point[jobs, self.index], self.best[jobs], self.sign[jobs]
        distance, unit = abs(inner - best), self.unit[jobs]
        growth = np.where(distance < 30 * unit, 4, np.where(distance < 1e4 * unit, 30, 1e3))
        stride = distance * np.clip(1 / self.score[jobs] - 1, 0.02, growth) * 1.3 ** min(attempt, 4)
        value = inner + sign * np.where(distance > 0, stride, unit)
        if self.may_be_scale:
            least = inner * np.clip(np.sqrt(abs(inner / best)), 1e-20, 0.2)
            value = np.where((sign * inner < 0) & (sign * (value - least) > 0), least, value)
        return np.where(sign * (value - self.edge[jobs]) > 0, self.edge[jobs], value)

    def _between(self, inner: Array, low: Array, outer: Array, high: Array) -> Array:
        """By the secant, or the middle where that is near an end; NaN if there is no `outer`."""
        share = (1 - low) / (high - low)
        share = np.where((share > 0.03) & (share < 0.99), share, np.where(high < 2, 0.03, 0.3))
        share = np.where(high < 1.02, (1 - low) / (high - low), share)
        is_wide = self.may_be_scale & (outer / inner > 0) & (abs(np.log(outer / inner)) > 1)
        return np.where(is_wide, inner * np.sqrt(outer / inner), inner + share * (outer - inner))

    def _crosses_zero(self, jobs: Any) -> Any:
        """Move the jobs past zero whose curves go on there, and do not only repeat themselves."""
        last = self.point[jobs]
        scores, points = self._held(jobs, -last[:, self.index], last)
        mirror = self._held(jobs, -self.best[jobs], self.optima.params[jobs])[0]
        goes_on = (scores <= 1) & ~((mirror < NEAR) & (self.score[jobs] > 0.05))
        goes_on &= (self.edge[jobs] != 0) & (abs(last[:, self.index]) < VANISHED)
        self.point[jobs[goes_on]], self.score[jobs[goes_on]] = points[goes_on], scores[goes_on]
        return goes_on

    def _is_mirrored(self, jobs: Any, points: Array) -> Any:
        return (points * self.optima.params[jobs] < 0)[:, self.others].any(axis=1)

    def _is_relabelled(self, jobs: Any, points: Array) -> Any:
        """Whether points belong to a copy of the optimum, such as one with two terms swapped."""
        found = self.whole.descend(self._data(jobs), points, _ITERATIONS, _TOLERANCE)
        is_moved = abs(found.points - self.optima.params[jobs]) > 3 * self.optima.stderr[jobs]
        is_elsewhere = is_moved[:, self.whole.columns[self.whole.linear :]].sum(axis=1) > 1
        is_elsewhere |= self.sign[jobs] * (found.points[:, self.index] - self.limit[jobs]) > 0
        return (self._scores(jobs, found.rss) < 0.005) & is_elsewhere

    def _held(self, jobs: Any, values: Array, starts: Array) -> tuple[Array, Array]:
        starts = starts.copy()
        starts[:, self.index] = values
        found = self.backend.descend(self._data(jobs), starts, _ITERATIONS, _TOLERANCE)
        return self._scores(jobs, found.rss), found.points

    def _scores(self, jobs: Any, rss: Array) -> Array:
        rise = np.maximum(rss - self.optima.rss[jobs], 0) / self.optima.variance[jobs]
        return np.where(rss < math.inf, np.sqrt(rise) / self.optima.target[jobs], math.inf)

    def _data(self, jobs: Any) -> Data:
        return some_of(self.data, jobs // 2)
