"""Limits of a profile likelihood interval.

For a quantity g of the parameters, with deviance D and noise variance s², the profile's score is

    z(v) = sqrt(min {D(theta) : g(theta) = v} - D(optimum)) / s,

and the interval spans every v with z(v) <= t, the `target` (Bates and Watts 1988, Nonlinear
Regression Analysis and Its Applications, chapter 6). Each limit is found by continuation from the
optimum. A local minimisation can only overstate z, so where the profile is far from quadratic,
values beyond the limit are tried from other starts, and continuation resumes from any that fits.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from curvewise.inference.profile.surface import ProfilePoint, Quantity, Surface
from curvewise.kernels.arrays import Array

# A limit is accepted when its score is this near the target. One more interpolation follows.
NEAR = 2e-3
# A profile that is level over this factor in the quantity's size never rises.
ENDLESS = 1e7
# A parameter this small is at zero, as far as its square stays within the range of float64.
VANISHED = 1e-130
_ATTEMPTS, _RESUMPTIONS, _MOST_STARTS = 80, 4, 10
# A profile is nearly quadratic if its limits are within this factor of the delta method's.
QUADRATIC = 1.3
_NONE: Any = np.empty(0, np.intp)


class Profile:
    """The profile of one quantity, which is the parameter `index` if that is given.

    `nonlinear` lists the free parameters in which the curve is nonlinear. `seeds` are points that
    are known to fit, with their scores. `inside` gathers the profile points found to fit.
    """

    def __init__(
        self,
        surface: Surface,
        quantity: Quantity,
        index: int | None = None,
        nonlinear: Sequence[int] = (),
        seeds: Sequence[ProfilePoint] = (),
    ) -> None:
        self.surface, self.quantity, self.nonlinear = surface, quantity, nonlinear
        box = surface.box
        value, gradient = surface.measure(quantity, box.start)
        self.best = ProfilePoint(value, 0.0, box.start)
        self.inside: list[ProfilePoint] = []
        reach = gradient @ surface.root
        error = math.hypot(*reach)
        # `trend` is how the point moves with the quantity, if the fit is linear.
        if 0 < error < math.inf:
            self.unit, self.trend = error, surface.root @ (reach / error) / error
        else:
            self.unit, self.trend = abs(value) or 1.0, 0 * box.start
        # On a plateau the error is vast, and says nothing of where the profile rises.
        self.span = min(self.unit, abs(value) or math.inf)
        self.index = index if index is not None and _is_coordinate(gradient, index) else None
        self.floor, self.ceiling = -math.inf, math.inf
        if self.index is not None:
            self.floor, self.ceiling = box.lower[self.index], box.upper[self.index]
        # Widths, rates and doses act by their logarithm, and have a pole or an edge at zero.
        self.may_be_scale = self.index in nonlinear
        # Where a parameter has diverged, the curve is mostly rounding error.
        self.seeds = [seed for seed in seeds if self._growth(self.best, seed).max() < 1e6]

    def interval(self, target: float, *, restarts: bool = True) -> tuple[float, float]:
        """The least and greatest values whose score is within the target."""
        least, greatest = self._farthest_seeds()
        lower, upper = self._follow(least, target, -1), self._follow(greatest, target, 1)
        reaches = self.best.value - lower, upper - self.best.value
        is_quadratic = all(1 / QUADRATIC < r / (target * self.unit) < QUADRATIC for r in reaches)
        if is_quadratic or not (restarts and self.nonlinear):
            return lower, upper
        return self._widened(lower, target, -1), self._widened(upper, target, 1)

    def extremes(self) -> list[Array]:
        """The parameters that gave the least and the greatest value that was found to fit."""
        found = sorted(self.inside, key=lambda trial: trial.value)
        return [self.surface.origin + self.surface.axes @ found[k].point for k in (0, -1)]

    def domain(self) -> tuple[float, float]:
        """A parameter's bounds, cut at zero if the curve is undefined beyond it."""
        value = self.best.value
        if not value or self._is_defined(-value * min(1, abs(value) ** -1) * 1e-9):
            return self.floor, self.ceiling
        if value > 0:
            return max(self.floor, 0), self.ceiling
        return self.floor, min(self.ceiling, 0)

    def trace(self, end: float, count: int) -> list[ProfilePoint]:
        """Even steps from the optimum to a value. Each also starts from the nearest that fitted."""
        trials = [self.best]
        for value in np.linspace(self.best.value, end, count)[1:].tolist():
            nearest = min([self.best, *self.inside], key=lambda trial: abs(trial.value - value))
            found = [self._step(value, start, math.inf) for start in (trials[-1], nearest)]
            trials.append(min(found, key=lambda trial: trial.score))
        return trials

    def score(self, value: float, target: float) -> float:
        """The score at a value, which is within the target just where the interval holds it."""
        lower, upper = self.interval(target)
        if not self.floor <= value <= self.ceiling:
            return math.inf
        if value == self.best.value:
            return 0.0
        last = self.trace(value, 12)[-1]
        # A derived quantity is only held by a penalty, and may be unable to reach it.
        score = last.score * abs((value - self.best.value) / (last.value - self.best.value or 1))
        return min(score, target) if lower <= value <= upper else max(score, target)

    def _follow(self, inner: ProfilePoint, target: float, sign: int) -> float:
        """Secant steps, which grow cautiously until the target is passed and then stay inside.

        `inner` is the last profile point short of the target, and `outer` the last beyond it.
        """
        best, edge = self.best, self.ceiling if sign > 0 else self.floor
        path, outer, before, end = [inner], None, inner, edge
        self.inside.append(inner)
        distance = abs(inner.value - best.value)
        wanted = inner.value + sign * (0.2 * distance or target * self.unit)
        if self.may_be_scale and distance and sign * inner.value < 0:
            wanted = inner.value + sign * 0.2 * min(distance, abs(inner.value))
        for _ in range(_ATTEMPTS):
            wanted = min(wanted, edge) if sign > 0 else max(wanted, edge)
            is_crossing = inner.value * sign < 0 <= wanted * sign
            if is_crossing and self.may_be_scale and abs(inner.value) < VANISHED:
                if edge == 0 or self._ends_at_zero(inner):
                    return 0.0
                if (trial := self._step(-inner.value, inner, target)).score > target:
                    return 0.0
                inner, before, outer, wanted = trial, trial, None, sign * self.span
                continue
            if is_crossing:
                wanted = self._short_of_zero(inner.value, wanted)
            trial = self._step(wanted, inner, target)
            gained = sign * (trial.value - inner.value)
            if abs(trial.score - target) < NEAR * target and trial.score != before.score:
                self.inside.append(trial)
                limit = _secant(before, trial, target)
                return limit if abs(limit - trial.value) < 0.1 * abs(gained) else trial.value
            if trial.score > target:
                outer = trial
            elif gained <= 1e-6 * abs(wanted - inner.value) or trial.value == edge:
                self.inside.append(trial)
                return trial.value if gained > 0 else inner.value
            else:
                inner = trial
                path.append(trial)
                self.inside.append(trial)

            is_level = trial.score < before.score + NEAR
            wanted, before = _secant(before, trial, target), trial
            distance = abs(inner.value - best.value)
            size = min(distance, abs(inner.value)) if self.may_be_scale else distance
            is_shrinking = self.may_be_scale and sign * inner.value < 0 < sign * edge
            end = 0.0 if is_shrinking else edge
            is_open = outer is None or abs(outer.value - inner.value) > 0.3 * size
            may_end = not is_shrinking or abs(inner.value) < 1e-3 * abs(best.value)
            if is_open and may_end and self._has_diverged(path):
                return end
            if outer is None:
                is_far = distance > ENDLESS * max(self.unit, abs(best.value))
                if is_level and is_far and not self._is_returning(path):
                    return edge
                wanted = inner.value + sign * self._stride(sign * (wanted - inner.value), distance)
            elif abs(outer.value - inner.value) > 1e-5 * (size or 1e-6 * self.span):
                wanted = self._between(wanted, inner.value, outer.value, max(distance, self.span))
            else:
                # The score jumps here. A distant start may have caused that, so try a near one.
                trial = self._step(outer.value, inner, target)
                if trial.score > target or trial.value == inner.value:
                    return inner.value
                inner, outer, wanted = trial, None, trial.value + sign * size
        return end if outer is None else inner.value

    def _widened(self, limit: float, target: float, sign: int) -> float:
        """Move a limit outwards for as long as a restart finds a value beyond it that fits."""
        for _ in range(_RESUMPTIONS):
            found = (s for s in self._restarts(limit, target, sign) if s.score < 0.995 * target)
            fitting = (trial for trial in found if sign * (trial.value - limit) > 0)
            trial = next((s for s in fitting if not self._is_relabelled(s, limit, sign)), None)
            if trial is None:
                break
            limit = self._follow(trial, target, sign)
        return limit

    def _restarts(self, limit: float, target: float, sign: int) -> Iterator[ProfilePoint]:
        """Profile points beyond a limit, from starts with doubtful parameters rescaled."""
        best, gap = self.best, abs(limit - self.best.value)
        if not math.isfinite(limit) or (self.may_be_scale and limit == 0):
            return
        values = [limit + sign * gap * share for share in (1, 0.05)]
        if self.index is None:
            for seed in self.seeds[:: len(self.seeds) // _MOST_STARTS + 1]:
                yield self._minimum(values[-1], seed.point, gap or self.unit)
            return
        if self.may_be_scale and sign * limit < 0:
            shares = 1e-4, 0.03, 0.2, 0.5, max(values[-1] / limit, 0.8)
            values = [limit * share for share in shares]
        elif self.may_be_scale:
            values = [limit * factor for factor in (1e4, 30, 5, 2)] + values[-1:]
        found = sorted(self.inside, key=lambda trial: sign * trial.value)
        # The far end of the other side may lie in another valley.
        starts = [best.point, *(trial.point for trial in found[:1])]
        for j in self.nonlinear:
            error = math.hypot(*self.surface.root[j])
            if j != self.index and not 0 < 2 * target * error < abs(best.point[j]):
                is_moved = np.arange(len(best.point)) == j
                starts += [np.where(is_moved, f, 1) * best.point for f in (0.003, 0.1, 10)]
        # With many parameters, the cost stays that of a few.
        starts = starts[:_MOST_STARTS]
        for value in reversed([v for v in values if self.floor <= v <= self.ceiling]):
            trials = [self._minimum(value, start, 0.0) for start in starts]
            yield from trials
            # Starts that reached one valley count as one, which is then followed outwards.
            starts = list({round(trial.score, 2): trial.point for trial in trials}.values())

    def _is_relabelled(self, trial: ProfilePoint, limit: float, sign: int) -> bool:
        """Whether a point belongs to a copy of the optimum: a mirror image, alias or swap."""
        if self.index is None:
            return False
        if self._is_mirrored(trial.point):
            return True
        released = self.surface.held(_NONE, _NONE, trial.point)
        errors = np.linalg.norm(self.surface.root, axis=1)
        is_moved = (abs(released.point - self.best.point) > 3 * errors)[list(self.nonlinear)]
        is_elsewhere = is_moved.sum() > 1 or sign * (released.point[self.index] - limit) > 0
        return released.score < 0.01 and is_elsewhere

    def _is_mirrored(self, point: Array) -> bool:
        return any(point[j] * self.best.point[j] < 0 for j in self.nonlinear if j != self.index)

    def _is_defined(self, value: float) -> bool:
        return self._minimum(value, self.best.point, 0.0).score < math.inf

    def _ends_at_zero(self, last: ProfilePoint) -> bool:
        """Whether the curve is undefined beyond zero, or only repeats itself, as with a width."""
        if not self._is_defined(-last.value):
            return True
        return last.score > 0.1 and self._minimum(-self.best.value, self.best.point, 0).score < NEAR

    def _farthest_seeds(self) -> tuple[ProfilePoint, ProfilePoint]:
        measure = self.surface.measure
        seeds = [s._replace(value=measure(self.quantity, s.point)[0]) for s in self.seeds]
        usable = [self.best, *(seed for seed in seeds if math.isfinite(seed.value))]
        return min(usable, key=lambda seed: seed.value), max(usable, key=lambda seed: seed.value)

    def _minimum(self, value: float, start: Array, error: float) -> ProfilePoint:
        """The profile point near a start. A penalty holds a derived quantity, to 1% of `error`."""
        if self.index is not None:
            return self.surface.held(self.index, value, start)
        return self.surface.pulled(self.quantity, error, value, start)

    def _step(self, value: float, inner: ProfilePoint, target: float) -> ProfilePoint:
        """The profile point at a value, warm-started from `inner`.

        The first step starts from the linear prediction instead, if that works. So does a later
        one whose warm start is undefined, as when a Poisson mean would be negative.
        """
        along = inner.point + (value - inner.value) * self.trend
        error = max(abs(value - inner.value), 0.3 * abs(inner.value - self.best.value)) or self.unit
        if inner is self.best and not self._is_mirrored(along):
            trial = self._minimum(value, along, error / 2)
            has_moved = abs(trial.value - value) < abs(trial.value - inner.value)
            if has_moved and trial.score < 1.5 * target:
                return trial
        trial = self._minimum(value, self._warm_start(value, inner), error)
        return trial if trial.score < math.inf else self._minimum(value, along, error)

    def _warm_start(self, value: float, inner: ProfilePoint) -> Array:
        """Far along a valley, parameters go as powers of each other. Use that if it is better."""
        ratio = inner.value / self.best.value if self.may_be_scale and self.best.value else 1
        if ratio <= 0 or 0.5 < ratio < 2 or value * inner.value <= 0:
            return inner.point
        with np.errstate(all="ignore"):
            power = math.log(value / inner.value) / math.log(ratio)
            starts = inner.point, inner.point * self._growth(self.best, inner) ** power
            held = (self.surface.box.starting(s).holding(self.index, value).start for s in starts)
            plain, powered = (self.surface.objective.linearise(s).objective for s in held)
        return starts[bool(powered < plain)]

    def _stride(self, proposed: float, distance: float) -> float:
        """How much farther to go from a profile point at this distance from the optimum."""
        growth = 3 if distance < 100 * self.unit else 30 if distance < 1e7 * self.unit else 1e4
        longest = max(growth * distance, self.unit)
        return min(proposed, longest) if proposed > 0 else longest

    def _short_of_zero(self, here: float, wanted: float) -> float:
        """Approach zero by factors, rather than leap a pole blindly."""
        best = self.best.value
        if self.may_be_scale:
            share = abs(here / best)
            return here * (0.1 if share > 0.02 else max(min(1e-2, share**0.5), 1e-20))
        return 1e-3 * best if abs(here) > 2e-3 * max(abs(best), self.unit) else wanted

    def _between(self, value: float, inner: float, outer: float, span: float) -> float:
        """The value, or the middle if it is outside the ends or too near one to narrow them.

        For ends that are orders of magnitude apart, the middle is on a scale of logarithms.
        """
        width = outer - inner
        if self.may_be_scale and inner and outer / inner > 0 and not 0.2 < outer / inner < 5:
            return inner * math.sqrt(outer / inner)
        if 0.01 < (value - inner) / width < 0.99:
            return value
        return inner + width * (0.5 if abs(width) < 1e4 * span else math.sqrt(span / abs(width)))

    def _growth(self, before: ProfilePoint, after: ProfilePoint) -> Array:
        """The factor by which each of the other parameters has grown."""
        growth = np.ones(len(before.point))
        np.divide(after.point, before.point, growth, where=before.point != 0)
        if self.index is not None:
            growth[self.index] = 1
        return np.abs(growth)

    def _is_returning(self, path: list[ProfilePoint]) -> bool:
        """Whether the profile is level only because it is coming back from a runaway optimum."""
        return self.may_be_scale and bool((self._growth(*path[-2:]) < 0.5).any())

    def _has_diverged(self, path: list[ProfilePoint]) -> bool:
        """Whether the profile stays level while another parameter runs to infinity or zero.

        Only rounding or overflow would end it, and that is no limit.
        """
        if len(path) < 3:
            return False
        last = path[-1]
        level = [trial for trial in path if abs(trial.score - last.score) < 5 * NEAR]
        first, best = level[0].value, self.best.value
        has_moved = abs(last.value - best) > 10 * abs(first - best)
        if not (has_moved or (self.may_be_scale and abs(first) > 10 * abs(last.value))):
            return False
        growth = self._growth(level[0], last)
        has_grown = (growth > 1e3) & (self._growth(self.best, last) > 1e5)
        # One leap, as of a slope that has become a step, is no trend.
        has_grown &= (self._growth(*path[-3:-1]) > 1.5) & (self._growth(*path[-2:]) > 1.5)
        return bool((has_grown | ((growth > 0) & (growth < 1e-60))).any())


def _is_coordinate(gradient: Array, index: int) -> bool:
    """Whether a quantity with this gradient is that coordinate of the point."""
    return index < len(gradient) and gradient[index] == 1 and np.count_nonzero(gradient) == 1


def _secant(first: ProfilePoint, second: ProfilePoint, target: float) -> float:
    rise = second.score - first.score
    if not 0 < abs(rise) < math.inf:
        return math.nan
    return second.value + (target - second.score) * (second.value - first.value) / rise
