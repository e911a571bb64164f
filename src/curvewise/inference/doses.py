"""Effective doses and midpoints of a curve that runs from one plateau to another.

EDp solves f(x) = f₀ + p (f∞ - f₀), where f₀ and f∞ are the plateaus. Its gradient in the
parameters follows from the implicit function theorem, and its interval from the profile.

Ritz, Baty, Streibig and Gerhard (2015), Dose-response analysis using R, PLoS ONE 10, e0146021.
"""

import math
from typing import Any

import numpy as np

from curvewise.errors import InputError
from curvewise.inference.estimates import Estimate
from curvewise.inference.fitted import FittedModel
from curvewise.inference.prediction import Along
from curvewise.kernels.arrays import Array
from curvewise.models.base import Model

# It stands for infinity, which would make x/(k + x) undefined.
_FAR = 1e150
_STEPS, _ROUNDS = np.linspace(0, 1, 65), 8


def effective_dose(fit: FittedModel, percent: Any, level: float, group: Any) -> Estimate:
    if not (isinstance(percent, int | float | np.number) and 0 < percent < 100):
        raise InputError(
            f"percent must lie between 0 and 100, as 10 for ED10, not {percent!r:.60}."
        )
    dose = _Dose(fit, Along(fit.rows, group, "An effective dose"), float(percent))
    return fit.intervals.estimate(dose, level)


def midpoint_of(model: Model) -> int | None:
    """The parameter that is the x halfway between the plateaus, whatever its name; if any is."""
    model = model.written
    if model.program is None or model.is_linear or model.program.columns != 1:
        return None
    params = np.random.default_rng(0).uniform(1, 2, model.size)
    with np.errstate(all="ignore"):
        ends = _plateaus(lambda x: model.evaluate(x, params))
        if ends is None:
            return None
        first, last = model.evaluate(ends, params)
        shares = (model.evaluate(params, params) - first) / (last - first)
    found = np.flatnonzero(abs(shares - 0.5) < 1e-9)
    return int(found[0]) if len(found) else None


def _plateaus(curve: Any) -> Array | None:
    """The x of both: the first is at zero, unless the curve levels off further down."""
    bottom, below, zero, above, top = curve(np.array([-_FAR, -1e-30 * _FAR, 0, 1e-30 * _FAR, _FAR]))
    for x, level, near in (-_FAR, bottom, below), (0.0, zero, zero):
        is_level = abs(near - level) + abs(above - top) < 1e-4 * abs(top - level) < math.inf
        # A curve that is even in x differs from its upper plateau there only by rounding.
        if is_level and not abs(top - level) < 1e-9 * abs(top - zero):
            return np.array([x, _FAR])
    return None


class _Dose:
    """EDp as a function of the parameters, with the members of an `Expression`."""

    is_linear = False

    def __init__(self, fit: FittedModel, along: Along, percent: float) -> None:
        self.model, self.along, self.text = fit.model.written, along, f"ED{percent:g}"
        self.used = list(range(self.model.size))
        self.weights = np.array([1 - percent / 100, percent / 100, -1])
        with np.errstate(all="ignore"):
            ends = None
            if self.model.is_pointwise and not self.model.is_linear:
                ends = _plateaus(lambda x: self._curve(x, fit.params))
        if ends is None:
            raise InputError(
                f"{fit.model} does not level off at both ends, so it has no effective doses. "
                "For the x at a stated response, use invert(y, sigma=0)."
            )
        self.ends = ends
        # Steps that widen away from the data, out to the plateaus.
        center = 0.0 if ends[0] == 0 else np.mean(along.ends)
        reach = along.extent * np.geomspace(1e-60, 1e60, 121)
        self.grid = center + (reach if ends[0] == 0 else np.r_[-reach[::-1], reach])

    def _curve(self, x: Array, params: Array) -> Array:
        return self.model.evaluate(self.along.points(x), params)

    def values(self, points: Array) -> Array:
        return np.array([self.value_and_gradient(params)[0] for params in points])

    def value_and_gradient(self, params: Array) -> tuple[float, Array]:
        with np.errstate(all="ignore"):
            first, last = levels = self._curve(self.ends, params)
            x, wanted, slope = self.grid, self.weights[:2] @ levels, math.nan
            for turn in range(_ROUNDS):
                y = self._curve(x, params)
                if not (index := int(np.argmax((y - wanted) * (last - first) >= 0))):
                    return math.nan, np.full(len(params), math.nan)
                if turn == _ROUNDS // 2:  # Narrow enough for a slope, and still free of rounding.
                    slope = (y[-1] - y[0]) / (x[-1] - x[0])
                x = x[index - 1] + _STEPS * (x[index] - x[index - 1])
            jacobian = self.model.jacobian(self.along.points(np.r_[self.ends, x[-1]]), params)
            # On a plateau the slope in a midpoint or a steepness is zero, however it rounds.
            return float(x[-1]), np.nan_to_num(jacobian, posinf=0, neginf=0) @ self.weights / slope
