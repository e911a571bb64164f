"""Inverse prediction (calibration): the x at which a new reading y was taken.

The estimate solves f(x) = y. The interval inverts the prediction band: it holds each neighbouring x
with |f(x) - y| <= t sqrt(var f(x) + s²/m), for the mean of m readings. That is exact for a linear
fit, and unbounded where the slope is not distinguishable from zero (Fieller 1954, Some problems in
interval estimation). All readings are solved together: `jobs` says which reading an x belongs to.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from curvewise.data.new_rows import new_readings
from curvewise.errors import InputError
from curvewise.inference.calculus import derivative
from curvewise.inference.estimates import Estimate, half_width, two_sided
from curvewise.inference.fitted import FittedCurve
from curvewise.inference.prediction import Along, landmarks_of, x_names
from curvewise.kernels.arrays import Array
from curvewise.present.listing import Listing, rounded
from curvewise.present.numbers import plain_number
from curvewise.present.wording import listed
from curvewise.probability.arguments import fraction, whole

# Each outward step is 1.5 times the last, so this many reach about 1e12 times the first.
_STEPS = 70

# The values at some x, each for the reading that its job names.
_Function = Callable[[Array, Any], Array]


@dataclass(frozen=True, eq=False)
class Inversion:
    """The x of many readings. Each array has the shape of the readings.

    Attributes
    ----------
    y, value, stderr, lower, upper : ndarray
        The readings, and the x of each with its error and interval: NaN if it has no single x.
    reason : ndarray of str
        "above the curve", "below the curve", "several x" or "missing" where `value` is NaN;
        "extrapolated" where it lies beyond the fitted x; and otherwise empty.

    Examples
    --------
    >>> found = cw.fit([0, 1, 2, 3, 4], [1, 3, 4, 8, 9], "line").invert([6, 20])
    >>> found.value.round(1), found.reason.tolist()
    (array([2.5, 9.1]), ['', 'extrapolated'])
    """

    name: str
    y: Array
    value: Array
    stderr: Array
    lower: Array
    upper: Array
    reason: Any
    level: float = 0.95

    def table(self) -> Listing:
        """A row for each reading, with `to_csv`, `to_markdown` and more."""
        parts = self.y, self.value, self.stderr, self.lower, self.upper, self.reason
        rows = (
            [y, *([None] * 4 if math.isnan(found[0]) else rounded(*found)), reason]
            for y, *found, reason in zip(*(part.ravel().tolist() for part in parts), strict=True)
        )
        return Listing(["reading", self.name, "stderr", "lower", "upper", "reason"], rows)

    def __repr__(self) -> str:
        return repr(self.table())


def invert(
    fit: FittedCurve, y: Any, sigma: Any, readings: int, level: float, span: Any, group: Any
) -> Any:
    y, sigma = new_readings(y, sigma, fit.rows)
    if not (y.ndim or np.isfinite(y)):
        raise InputError("y must be a finite number, or an array of readings.")
    if np.shape(sigma) not in ((), y.shape):
        raise InputError(f"sigma must be one number or have shape {y.shape}, not {sigma.shape}.")
    along, level = Along(fit.rows, group, "invert"), fraction(level, "level")
    search = _Search(fit, along, y.ravel(), sigma, whole(readings, "readings", 1, 2**53))
    with np.errstate(all="ignore"):
        value, reason = search.solutions(span, is_strict=not y.ndim)
        jobs, numbers = np.flatnonzero(~np.isnan(value)), np.full((3, y.size), math.nan)
        if len(jobs):
            slope = derivative(fit, value[jobs], level, None, group).mean
            numbers[:, jobs] = search.error_and_limits(value[jobs], jobs, slope, level)
    name = x_names(fit.rows)[0]
    if fit.rows.origin is not None:
        name += f" in days since {np.datetime_as_string(fit.rows.origin, 'auto')}"
    if y.ndim:
        parts: Any = (part.reshape(y.shape) for part in (value, *numbers, reason.astype(str)))
        return Inversion(name, y.copy(), *parts, level=level)  # type: ignore[misc]

    def p_of(x: float) -> float:
        at = np.array([x])
        score = search.gap(at, jobs) / search.deviation(at, jobs)
        return two_sided(score.item(), float(np.min(fit.dof_at(*search.variances(value, jobs)))))

    return Estimate(name, value[0], numbers[0, 0], tuple(numbers[1:, 0]), level, p_of)


class _Search:
    def __init__(self, fit: FittedCurve, along: Along, y: Array, sigma: Any, count: int) -> None:
        self.fit, self.along, self.y, self.sigma, self.count = fit, along, y, sigma, count
        self.is_exact = sigma is not None and np.ndim(sigma) == 0 and sigma == 0
        if np.ndim(sigma):
            self.sigma, self.y = sigma.ravel(), np.where(np.isnan(sigma.ravel()), math.nan, y)

    def curve(self, x: Array) -> Array:
        try:
            return self.fit.curve_at(self.along.points(x))
        except InputError:  # A basis of the user's functions is undefined at some of them.
            halves = np.array_split(x, 2)
            return np.concatenate([*map(self.curve, halves)]) if len(x) > 1 else x * math.nan

    def gap(self, x: Array, jobs: Any) -> Array:
        return self.curve(x) - self.y[jobs]

    def variances(self, x: Array, jobs: Any) -> tuple[Array, Array, Any]:
        fit, points, noise = self.fit, self.along.points(x), 0.0
        if not self.is_exact:
            points = fit.model.in_new_group(points)
            sigma = self.sigma[jobs] if np.ndim(self.sigma) else self.sigma
            noise = fit.noise_at(points, x.shape, sigma)
        return points, fit.variance_at(points), np.square(noise) / self.count

    def deviation(self, x: Array, jobs: Any) -> Array:
        return np.sqrt(np.add(*self.variances(x, jobs)[1:]))

    def error_and_limits(self, value: Array, jobs: Any, slope: Array, level: float) -> Array:
        multiples, dof = np.empty(len(self.y)), self.fit.dof_at(*self.variances(value, jobs))
        multiples[jobs] = half_width(np.ones(len(jobs)), level, dof)

        def excess(x: Array, jobs: Any) -> Array:
            miss = abs(self.gap(x, jobs))
            if (own := miss < math.inf).any():
                miss[own] -= multiples[jobs[own]] * self.deviation(x[own], jobs[own])
            return np.where(own, miss, math.nan)

        error = np.where(slope == 0, math.inf, self.deviation(value, jobs) / abs(slope))
        first = np.fmax(np.fmin(error * multiples[jobs], self.along.extent), abs(np.spacing(value)))
        limits = _first_crossings(excess, np.tile(value, 2), np.r_[-first, first], np.tile(jobs, 2))
        return np.vstack([error, limits.reshape(2, -1)])

    def solutions(self, span: Any, *, is_strict: bool) -> tuple[Array, Any]:
        """Inside the span or the data; failing that, as far beyond as the curve approaches."""
        along, fit, y = self.along, self.fit, self.y
        if span is not None and not (np.iterable(span) and len(list(span)) == 2):
            raise InputError(f"span must be (low, high), not {span!r:.60}.")
        low, high = along.ends if span is None else sorted(along.position(e, "span") for e in span)
        grid = along.grid(low, high, 1025, landmarks_of(fit.model, fit.solution.params))
        heights = self._with_turning_points(grid)
        found = [self._crossings(grid, heights, np.flatnonzero(np.isfinite(y)))]
        is_met = np.bincount(found[0][1], minlength=len(y)) > 0
        if span is None and len(left := np.flatnonzero(np.isfinite(y) & ~is_met)):
            for end, sign in (low, -1), (high, 1):
                found.append(self._crossings(*self._beyond(end, sign * along.extent / 1024), left))
        roots, jobs = map(np.concatenate, zip(*found, strict=True))
        counts, value = np.bincount(jobs, minlength=len(y)), np.full(len(y), math.nan)
        lowest, highest = np.fmin.reduce(heights), np.fmax.reduce(heights)
        if is_strict and counts[0] > 1:
            places = listed([plain_number(x) for x in sorted(roots)], 6)
            raise InputError(
                f"The curve is {y[0]:g} at several x: {places}. Choose one with span=(low, high)."
            )
        if is_strict and not counts[0]:
            raise InputError(
                f"The curve is {y[0]:g} at no x: from {low:g} to {high:g} it stays between "
                f"{lowest:g} and {highest:g}. Check the reading, or look elsewhere with span=."
            )
        value[jobs] = np.where(counts[jobs] == 1, roots, math.nan)
        cases = {
            "missing": np.isnan(y),
            "several x": counts > 1,
            "extrapolated": (value < along.ends[0]) | (value > along.ends[1]),
            "": counts == 1,
            "below the curve": y < lowest,
        }
        return value, np.select(list(cases.values()), list(cases), "above the curve")

    def _with_turning_points(self, grid: Array) -> Array:
        """The curve on the grid, whose x move to any turns that a reading may just reach."""
        heights, readings = self.curve(grid), np.sort(self.y)
        left, right = heights[:-2] - heights[1:-1], heights[2:] - heights[1:-1]
        reach = np.sort([heights[1:-1], heights[1:-1] - left - right], axis=0)
        is_near = readings.searchsorted(reach[0]) < readings.searchsorted(reach[1])
        for index in 1 + np.flatnonzero((left != 0) & (np.sign(left) * right >= 0) & is_near):
            low, high, sign = grid[index - 1], grid[index + 1], np.sign(left[index - 1])
            for _ in range(6):
                x = np.linspace(low, high, 65)
                best = np.nan_to_num(sign * (y := self.curve(x)), nan=math.inf).argmin()
                low, high = x[max(best - 1, 0)], x[min(best + 1, 64)]
            grid[index], heights[index] = x[best], y[best]
        return heights

    def _beyond(self, x: float, step: float) -> tuple[Array, Array]:
        """Widening steps from x and the curve at them, for as long as it keeps its direction."""
        path = x + 2 * step * (1.5 ** np.arange(_STEPS) - 1)
        heights = self.curve(path)
        for _ in range(8):  # Close in on the edge of the curve's domain.
            if not (last := np.isnan(heights).argmax()):
                break
            more = np.linspace(path[last - 1], path[last], 33)[1:]
            path, heights = np.r_[path[:last], more], np.r_[heights[:last], self.curve(more)]
        rises = np.sign(np.diff(heights))
        count = np.r_[(rises == rises[0]) & (rises != 0), False].argmin()
        if count < len(rises) and rises[count] == 0:  # An asymptote is reached only by rounding.
            heights[count] = np.nextafter(heights[count], heights[0])
        return path[: count + 1], heights[: count + 1]

    def _crossings(self, grid: Array, heights: Array, jobs: Any) -> tuple[Array, Any]:
        """Each x at which the curve meets a reading, and that reading's job."""
        jobs = jobs[self.y[jobs].argsort()]
        below, within = (self.y[jobs].searchsorted(heights, side) for side in ("left", "right"))
        on_grid, met = _spans(below, within)
        # The readings that lie strictly between the heights at the ends of each step.
        starts, stops = np.minimum(within[:-1], within[1:]), np.maximum(below[:-1], below[1:])
        is_defined = ~np.isnan(heights)
        index, crossed = _spans(starts, stops * (is_defined[:-1] & is_defined[1:]))
        if not len(some := jobs[crossed]):
            return grid[on_grid], jobs[met]
        ends = heights[index] - self.y[some], heights[index + 1] - self.y[some]
        found = _roots(self.gap, grid[index], grid[index + 1], *ends, some)
        # The sign also changes across a pole, where the gap grows instead of vanishing.
        is_root = abs(self.gap(found, some)) <= np.abs(ends).min(axis=0)
        return np.append(grid[on_grid], found[is_root]), np.append(jobs[met], some[is_root])


def _spans(starts: Any, stops: Any) -> tuple[Any, Any]:
    """Each whole number from a start up to its stop, after the index of that pair."""
    counts = np.maximum(stops - starts, 0)
    index = np.arange(len(counts)).repeat(counts)
    return index, np.arange(len(index)) + (stops - counts.cumsum())[index]


def _first_crossings(excess: _Function, x: Array, step: Array, jobs: Any) -> Array:
    """Where the excess first turns positive or undefined."""
    here, there = excess(x, jobs), np.full(len(x), math.nan)
    # Where the band has no width, or is NaN as for a lasso, there is nothing to seek.
    limits = np.where(here < 0, np.copysign(math.inf, step), np.where(here >= 0, x, math.nan))
    going = np.flatnonzero(here < 0)
    for _ in range(_STEPS):
        if not len(going):
            break
        there[going] = excess(x[going] + step[going], jobs[going])
        going = going[there[going] < 0]
        x[going], here[going], step[going] = x[going] + step[going], there[going], 1.5 * step[going]
    if len(own := np.flatnonzero((here < 0) & ~(there < 0))):
        limits[own] = _roots(excess, x[own], (x + step)[own], here[own], there[own], jobs[own])
    return limits


def _roots(function: _Function, a: Array, b: Array, at_a: Array, at_b: Array, jobs: Any) -> Array:
    """A root between each a and b, by Anderson and Björck's false position. NaN is positive."""
    roots, going = b.copy(), np.arange(len(a))
    tolerance = 1e-13 * abs(b - a) + 2 * abs(np.spacing(b))
    for attempt in range(200):
        share = at_b / (at_b - at_a)
        is_sound = (share > 0) & (share <= 1) & (attempt < 12 or attempt % 2 == 0)
        x = b + np.where(is_sound, share, 0.5) * (a - b)
        roots[going], at_x = x, function(x, jobs[going])
        is_across = (at_x < 0) != (at_b < 0)
        damping = 1 - at_x / at_b
        at_a = np.where(is_across, at_b, at_a * np.where(damping > 0, damping, 0.5))
        a = np.where(is_across, b, a)
        # The next step, if the function is as steep as it was over this one.
        is_done = abs(at_x * (x - b)) < tolerance[going] * abs(at_x - at_b)
        is_done &= abs(x - b) < 1e8 * tolerance[going]
        if not (own := ~(is_done | (at_x == 0) | (abs(x - a) <= tolerance[going]))).any():
            break
        going, a, b, at_a, at_b = going[own], a[own], x[own], at_a[own], at_x[own]
    return roots
