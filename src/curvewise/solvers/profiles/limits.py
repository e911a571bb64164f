"""Follows a profile outwards from the optimum, to where its score reaches a target."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from curvewise.kernels.arrays import Array
from curvewise.solvers.profiles.landscape import Landscape, Quantity, Stop

# A limit is accepted when its score is this near the target. One more interpolation follows.
_NEAR = 2e-3
# A profile that is level this many times the quantity's own size away never rises.
_ENDLESS = 1e7
_RUNNING, _RUN_OFF = 1e10, 1e60
_ATTEMPTS = 80


class Profile:
    """The profile of one quantity, which may lie between `floor` and `ceiling`."""

    def __init__(self, landscape: Landscape, quantity: Quantity, index: int | None = None) -> None:
        """`index` says that the quantity is that parameter."""
        box = landscape.box
        value, gradient = landscape.measure(quantity, box.start)
        self.best = Stop(value, 0.0, box.start)
        reach = gradient @ landscape.root
        error = math.hypot(*reach)
        # `trend` is how the point moves with the quantity, if the fit is linear.
        if 0 < error < math.inf:
            self.unit, self.trend = error, landscape.root @ (reach / error) / error
        else:
            self.unit, self.trend = abs(value) or 1.0, 0 * box.start
        # On a plateau the error is vast, and says nothing of where the profile rises.
        self.span = min(self.unit, abs(value) or math.inf)
        self.stop_at: Callable[[float, Array], Stop]
        if index is not None and _is_coordinate(gradient, index):
            self.stop_at, self.least_step = partial(landscape.held, index), 0.0
            self.floor, self.ceiling = box.lower[index], box.upper[index]
        else:
            self.stop_at = partial(landscape.pulled, quantity, self.unit)
            self.least_step = 1e-3 * self.unit  # A weaker pull moves nothing.
            self.floor, self.ceiling = -math.inf, math.inf

    def interval(self, target: float) -> tuple[float, float]:
        return self.limit(target, -1), self.limit(target, 1)

    def limit(self, target: float, sign: int) -> float:
        """Secant steps, which grow cautiously until the target is passed and then stay inside.

        `inner` is the last stop short of the target, and `outer` the last beyond it.
        """
        best, edge = self.best, self.ceiling if sign > 0 else self.floor
        inner, outer, before = best, None, best
        wanted = best.value + sign * target * self.unit
        for _ in range(_ATTEMPTS):
            allowed = min(wanted, edge) if sign > 0 else max(wanted, edge)
            wanted = self._short_of_zero(inner.value, allowed)
            stop = self._stop(wanted, inner, target)
            gained = sign * (stop.value - inner.value)
            if abs(stop.score - target) < _NEAR * target and stop.score != before.score:
                return _secant(before, stop, target) if before.score < math.inf else stop.value
            if stop.score > target:
                # A long stride may pass from a profile that is running off straight to overflow.
                is_running = inner.score < _NEAR and self._has_run_off(inner.point, _RUNNING)
                if is_running and self._has_run_off(stop.point):
                    return edge
                outer = stop
            elif stop.value == edge or gained <= 1e-6 * abs(wanted - inner.value):
                return stop.value if gained > 0 else inner.value
            elif stop.score < _NEAR and self._has_run_off(stop.point):
                return edge
            else:
                inner = stop

            is_level = stop.score < before.score + _NEAR
            wanted, before = _secant(before, stop, target), stop
            distance = abs(inner.value - best.value)
            if outer is None:
                if is_level and distance > _ENDLESS * max(self.unit, abs(best.value)):
                    return sign * math.inf
                wanted = inner.value + sign * self._stride(sign * (wanted - inner.value), distance)
            elif abs(outer.value - inner.value) > 1e-7 * max(distance, 1e-6 * self.span):
                wanted = _well_between(wanted, inner.value, outer.value, max(distance, self.span))
            else:
                # The score jumps here, but that may be a descent that went astray from afar.
                stop = self._stop(outer.value, inner, target)
                if stop.score > target or stop.value == inner.value:
                    return inner.value
                inner, outer, wanted = stop, None, stop.value + sign * distance
        return sign * math.inf if outer is None else inner.value

    def trace(self, end: float, count: int) -> list[Stop]:
        """Even steps from the optimum to a value."""
        stops = [self.best]
        for value in np.linspace(self.best.value, end, count)[1:]:
            stops.append(self._stop(float(value), stops[-1], math.inf))
        return stops

    def _stop(self, value: float, inner: Stop, target: float) -> Stop:
        """The first step follows the linear fit, unless that leads astray.

        So does a later one if the quantity cannot move alone, as when a mean count would sink.
        """
        along = inner.point + (value - inner.value) * self.trend
        if inner is self.best:
            stop = self.stop_at(value, along)
            has_moved = abs(stop.value - value) < abs(stop.value - inner.value)
            if has_moved and stop.score < 1.5 * target:
                return stop
        stop = self.stop_at(value, inner.point)
        return stop if stop.score < math.inf else self.stop_at(value, along)

    def _stride(self, proposed: float, distance: float) -> float:
        """How much farther to go from a stop at this distance from the optimum."""
        longest = max(3 * distance, self.unit) * (1 if distance < 100 * self.unit else 10)
        return min(proposed, longest) if proposed > 0 else longest

    def _short_of_zero(self, here: float, wanted: float) -> float:
        """Widths and rates have poles and mirror images at zero, so it is not leapt blindly."""
        best = self.best.value
        is_far = abs(here) > max(2e-3 * abs(best), self.least_step)
        return 1e-3 * best if here * wanted < 0 and is_far else wanted

    def _has_run_off(self, point: Array, factor: float = _RUN_OFF) -> bool:
        """Whether another parameter has gone so far that only overflow would end the profile."""
        before, now = np.abs(self.best.point), np.abs(point)
        least, most = np.minimum(before, now), np.maximum(before, now)
        return bool(((least > 0) & (most / factor > least)).any())


def _is_coordinate(gradient: Array, index: int) -> bool:
    """Whether a quantity with this gradient is that coordinate of the point."""
    return index < len(gradient) and gradient[index] == 1 and np.count_nonzero(gradient) == 1


def _well_between(value: float, inner: float, outer: float, span: float) -> float:
    """The value, or the middle if it is outside the ends or too near one to narrow them.

    For ends that are very many times `span` apart, the middle is on a scale of logarithms.
    """
    width = outer - inner
    if 0.01 < (value - inner) / width < 0.99:
        return value
    return inner + width * (0.5 if abs(width) < 1e4 * span else math.sqrt(span / abs(width)))


def _secant(first: Stop, second: Stop, target: float) -> float:
    rise = second.score - first.score
    if not 0 < abs(rise) < math.inf:
        return math.nan
    return second.value + (target - second.score) * (second.value - first.value) / rise
