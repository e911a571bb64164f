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
_RUN_OFF = 1e60
_ATTEMPTS = 80


class Profile:
    """The profile of one quantity, which may lie between `floor` and `ceiling`."""

    def __init__(self, landscape: Landscape, quantity: Quantity, index: int | None = None) -> None:
        """`index` says that the quantity is that parameter."""
        start, self.floor, self.ceiling = landscape.box.start, -math.inf, math.inf
        value, gradient = landscape.measure(quantity, start)
        self.best, reach = Stop(value, 0.0, start), gradient @ landscape.root
        error = math.hypot(*reach)
        # How the point moves with the quantity, if the fit is linear.
        self.trend = landscape.root @ (reach / error) / error if 0 < error < math.inf else 0 * start
        self.unit = error if 0 < error < math.inf else abs(value) or 1.0
        self.stop_at: Callable[[float, Array], Stop] = partial(
            landscape.pulled, quantity, self.unit
        )
        self.least_step = 1e-3 * self.unit  # A weaker pull moves nothing.
        if (
            index is not None
            and np.count_nonzero(gradient) == 1 == gradient[index : index + 1].sum()
        ):
            self.stop_at, self.least_step = partial(landscape.held, index), 0.0
            self.floor, self.ceiling = landscape.box.lower[index], landscape.box.upper[index]

    def interval(self, target: float) -> tuple[float, float]:
        return self.limit(target, -1), self.limit(target, 1)

    def limit(self, target: float, sign: int) -> float:
        """Secant steps, which grow cautiously until the target is passed and then stay inside."""
        best, edge = self.best, self.ceiling if sign > 0 else self.floor
        inner, outer, before = best, None, best
        wanted = best.value + sign * target * self.unit
        for _ in range(_ATTEMPTS):
            wanted = self._short_of_zero(inner.value, min(wanted, edge, key=lambda v: sign * v))
            stop = self._stop(wanted, inner, target)
            if abs(stop.score - target) < _NEAR * target and stop.score != before.score:
                return _secant(before, stop, target) if before.score < math.inf else stop.value
            if stop.score > target:
                outer = stop
            elif stop.value == edge or sign * (stop.value - inner.value) <= 1e-6 * abs(
                wanted - inner.value
            ):
                return stop.value if sign * (stop.value - inner.value) > 0 else inner.value
            elif stop.score < _NEAR and self._has_run_off(stop.point):
                return edge
            else:
                inner = stop
            wanted, is_level = _secant(before, stop, target), stop.score < before.score + _NEAR
            before, gone = stop, abs(inner.value - best.value)
            if outer is None:
                if is_level and gone > _ENDLESS * max(self.unit, abs(best.value)):
                    return sign * math.inf
                ahead = sign * (wanted - inner.value)
                most = max(3 * gone, self.unit) * (1 if gone < 100 * self.unit else 10)
                wanted = inner.value + sign * (min(ahead, most) if ahead > 0 else most)
            elif abs(outer.value - inner.value) <= 1e-7 * max(gone, 1e-6 * self.unit):
                # The jump may be a descent that went astray from afar.
                stop = self._stop(outer.value, inner, target)
                if stop.score > target or stop.value == inner.value:
                    return inner.value
                inner, outer, wanted = stop, None, stop.value + sign * gone
            elif not 0.01 < (wanted - inner.value) / (outer.value - inner.value) < 0.99:
                wanted = 0.5 * (inner.value + outer.value)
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
            if stop.score < 1.5 * target and abs(stop.value - value) < abs(
                stop.value - inner.value
            ):
                return stop
        stop = self.stop_at(value, inner.point)
        return stop if stop.score < math.inf else self.stop_at(value, along)

    def _short_of_zero(self, here: float, wanted: float) -> float:
        """Widths and rates have poles and mirror images at zero, so it is not leapt blindly."""
        best = self.best.value
        is_far = abs(here) > max(2e-3 * abs(best), self.least_step)
        return 1e-3 * best if here * wanted < 0 and is_far else wanted

    def _has_run_off(self, point: Array) -> bool:
        """Whether another parameter has gone so far that only overflow would end the profile."""
        before, now = np.abs(self.best.point), np.abs(point)
        least, most = np.minimum(before, now), np.maximum(before, now)
        return bool(((least > 0) & (most / _RUN_OFF > least)).any())


def _secant(first: Stop, second: Stop, target: float) -> float:
    rise = second.score - first.score
    if not 0 < abs(rise) < math.inf:
        return math.nan
    return second.value + (target - second.score) * (second.value - first.value) / rise
