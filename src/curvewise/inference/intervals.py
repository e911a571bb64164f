"""Confidence intervals of parameters, of functions of them, and of the curve.

The delta method gives g ± t sqrt(∇g' Σ ∇g), which is exact for a linear g in a linear fit with
normal noise. Elsewhere this module chooses the profile likelihood, as in `inference.profile`.
"""

import math
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from curvewise.data.groups import members_of, own_x
from curvewise.data.weighting import sample_in_order
from curvewise.errors import FitError, InputError
from curvewise.inference.estimates import Band, Estimate, half_width, quantile, two_sided
from curvewise.kernels.arrays import EPSILON, Array
from curvewise.models.base import Model
from curvewise.models.grouped import Grouped
from curvewise.objective.problem import Problem
from curvewise.regression.constraints import Box, box_of
from curvewise.regression.solution import Solution, rescaled

if TYPE_CHECKING:
    from curvewise.inference.profile.limits import Profile
    from curvewise.inference.profile.surface import ProfilePoint, Quantity, Surface
    from curvewise.models.formula.expression import Expression

# Profiles cost about the fourth power of the number of parameters.
MOST_PROFILED = 60
# A joint fit is profiled a group at a time, and a band needs the profile of every parameter.
_MOST_IN_GROUPS, _MOST_IN_BANDS = 1000, 16
# Noise below this share of y is rounding error, which no profile can resolve.
ROUNDING = 1e-11
# A parameter this many powers of ten from 1 is near overflow, which would cut its profile short.
OUT_OF_RANGE = 120

# A parameter's limits, and the profile points that were found between them.
_Traced = tuple[tuple[float, float], list["ProfilePoint"]]


class Intervals:
    """Finds the intervals of one fit, each once."""

    def __init__(self, problem: Problem, solution: Solution) -> None:
        self.problem, self.solution = problem, solution
        self._found: dict[tuple[int, float], _Traced] = {}
        self._groups: dict[int, Intervals] = {}

    @cached_property
    def are_profiled(self) -> bool:
        """Whether the profile likelihood over all the parameters at once is used."""
        return self._needs_profiles and self.problem.model.size <= MOST_PROFILED

    @cached_property
    def _grouped(self) -> Grouped | None:
        """The model, if its groups can be profiled one at a time."""
        model, noise = self.problem.model, self.solution.noise
        is_separable = self.problem.prior.is_flat and noise.is_independent
        if isinstance(model, Grouped) and not model.is_linear and model.size <= _MOST_IN_GROUPS:
            return model if is_separable and self._needs_profiles else None
        return None

    @cached_property
    def _needs_profiles(self) -> bool:
        """Whether the deviance is other than a quadratic, and can be explored."""
        problem, solution = self.problem, self.solution
        model, rows, noise = problem.model, problem.rows, solution.noise
        is_bounded = problem.constraints is not None and problem.constraints.bounds
        if model.is_linear and not is_bounded and (noise.is_normal or not noise.has_deviance):
            return False
        if not rows.in_memory or problem.solver is not None or solution.cov_factor.has_own_dof:
            return False
        if problem.shape or (solution.penalty is not None and not solution.penalty.is_quadratic):
            return False
        if not noise.is_least_squares and not problem.prior.is_flat and model.is_linear:
            return False
        is_in_units_of_y = noise.is_least_squares and not rows.has_sigma
        magnitude = max(map(abs, rows.y_range)) if is_in_units_of_y else 0
        return ROUNDING * magnitude < solution.scale < math.inf

    @cached_property
    def dofs(self) -> Any:
        """The degrees of freedom of the parameters' errors: one number, or one for each."""
        factor = self.solution.cov_factor
        return factor.param_dof(self.problem.model) if factor.has_own_dof else self.solution.t_dof

    def of_all(self, level: float) -> Array:
        if self.are_profiled or self._grouped or self.problem.model.ties:
            return np.array([self.of_one(j, level) for j in range(self.problem.model.size)])
        return self._delta_limits(level)

    def _delta_limits(self, level: float) -> Array:
        params = self.solution.params
        reach = half_width(self.solution.stderr, level, self.dofs)
        limits = np.column_stack([params - reach, params + reach])
        if self.problem.constraints is not None:
            box = box_of(self.problem.constraints, self.problem.model.names)
            limits = limits.clip(box.lower[:, None], box.upper[:, None])
        return limits

    def of_one(self, index: int, level: float) -> Any:
        if (name := self.problem.model.names[index]) in self.problem.model.ties:
            return self.derive(name, level).interval
        target, model = quantile(level, self.solution.t_dof), self._grouped
        if model is not None and len(places := np.argwhere(model.places == index)) == 1:
            group, own = places[0].tolist()
            part = self._of_group(group)
            if not model.shared:
                return part._profiled(own, target)[0]
            # A parameter that diverges, in any group, slows every refit of all the parameters.
            is_slow = model.size > _MOST_IN_BANDS and np.isinf(self.solution.stderr).any()
            if is_slow or not self.are_profiled:
                marginal = math.hypot(*self.solution.cov_factor.root[index])
                conditional = math.hypot(*part.solution.cov_factor.root[own])
                inflation = marginal / conditional if conditional else 1
                return part._profiled(own, target * inflation)[0]
            # The interval with the shared parameters free must contain that with them held.
            limits = *part._profiled(own, target)[0], *self._profiled(index, target)[0]
            return min(limits), max(limits)
        if self.are_profiled:
            return self._profiled(index, target)[0]
        return self._delta_limits(level)[index]

    def p_value(self, index: int, level: float, value: float) -> float | None:
        """That of a value of a parameter, by its profile; None if its interval is Student's."""
        if not (self.are_profiled or self._grouped):
            return None
        if self.are_profiled:
            return self._p_of(self.profile(index), level, value)
        from curvewise.inference.profile.limits import Profile

        return self._p_of(Profile(self._surface, _coordinate(index), index), level, value)

    def _p_of(
        self, profile: "Profile | None", level: float, value: float, dof: float | None = None
    ) -> float | None:
        dof = dof or self.solution.t_dof
        return two_sided(profile.score(value, quantile(level, dof)), dof) if profile else None

    def _of_group(self, group: int) -> "Intervals":
        from curvewise.inference.profile.groups import conditional_fit

        if group not in self._groups:
            assert self._grouped is not None
            part = conditional_fit(self.problem, self.solution, self._grouped, group)
            self._groups[group] = Intervals(*part)
        return self._groups[group]

    def _profiled(self, index: int, target: float) -> _Traced:
        model = self.problem.model
        if not self.solution.stderr[index] or model.names[index] in model.ties:
            return (self.solution.params[index],) * 2, []
        if (index, target) not in self._found:
            profile = self.profile(index)
            if self.is_beyond_profiles[index]:
                limits = profile.domain()
            else:
                limits = profile.interval(target, restarts=self._grouped is None)
            self._found[index, target] = limits, profile.inside
        return self._found[index, target]

    def band(self, delta: Band, points: Array) -> Band:
        """The delta method's band of the curve, with the profile's limits where they differ."""
        model, target = self.problem.model, quantile(delta.level, self.solution.t_dof)
        if model.is_linear or model.needs_all_x or not len(points) or not self._needs_profiles:
            return delta
        limits = np.reshape([delta.lower, delta.upper], (2, -1))
        with np.errstate(all="ignore"):
            if self._grouped is None or self._grouped.shared:
                limits = self._band_limits(limits, points, target)
            else:
                for group, rows in members_of(points[:, -1]).items():
                    x, part = own_x(points[rows]), self._of_group(group)
                    limits[:, rows] = part._band_limits(limits[:, rows], x, target)
        lower, upper = (side.reshape(np.shape(delta.mean))[()] for side in limits)
        return replace(delta, lower=lower, upper=upper)

    def band_of_readings(self, delta: Band, curve: Band, points: Array, noise: Any) -> Band:
        """The same for new readings: the half-widths of the curve and the noise add in squares."""
        profile, limits = self.band(curve, points), []
        reach = half_width(np.broadcast_to(noise, len(points)), delta.level, self.solution.t_dof)
        for sign, side in ((-1, "lower"), (1, "upper")):
            limit = getattr(profile, side)
            with np.errstate(invalid="ignore"):
                width = np.hypot(limit - delta.mean, reach.reshape(np.shape(limit)))
                moved = delta.mean + sign * width
            limits.append(np.where(limit == getattr(curve, side), getattr(delta, side), moved)[()])
        return replace(delta, lower=limits[0], upper=limits[1])

    def _band_limits(self, delta: Array, points: Array, target: float) -> Array:
        from curvewise.inference.profile import bands

        model = self.problem.model
        if model.size > _MOST_IN_BANDS or not self.solution.stderr.any():
            return delta
        if self._is_nearly_linear(target, points[:: len(points) // 256 + 1]):
            return delta
        profile_of = partial(self._seeded, target=target)
        return bands.blended(delta, bands.profile_limits(model, points, target, profile_of))

    @cached_property
    def _probes(self) -> Array:
        """The x at which the curve is compared with its linear approximation."""
        rows = self.problem.rows
        return (rows.held() if self.problem.model.needs_all_x else sample_in_order(rows, 256)).x

    def _is_nearly_linear(self, target: float, *points: Array) -> bool:
        from curvewise.inference.profile.bands import is_nearly_linear

        x = self._probes
        low, high, x = x.min(axis=0), x.max(axis=0), np.concatenate([x, *points])
        x = x[((low <= x) & (x <= high)).reshape(len(x), -1).all(axis=1)]
        return is_nearly_linear(self.problem.model, self.solution, x, target)

    def _seeded(self, quantity: "Quantity", target: float, x: Array | None = None) -> "Profile":
        """The profile of a quantity, which starts from what the parameters' own profiles found.

        `x` is given if the quantity is the curve there.
        """
        from curvewise.inference.profile.limits import Profile

        indices = range(self.problem.model.size)
        seeds = [point for j in indices for point in self._profiled(j, target)[1]]
        surface = self._surface if x is None else self._surface.for_curve_at(x)
        return Profile(surface, quantity, None, self._nonlinear, seeds)

    @cached_property
    def is_beyond_profiles(self) -> Any:
        """A mask of the undetermined parameters, if float64's range stopped one of them."""
        lost, params = np.isinf(self.solution.stderr), self.solution.params
        decades = np.log10(np.abs(params[lost & (params != 0)]))
        return lost & (np.abs(decades) > OUT_OF_RANGE).any()

    def profile(self, index: int) -> "Profile":
        from curvewise.inference.profile.limits import Profile
        from curvewise.models.formula.expression import Expression

        model, quantity = self.problem.model, _coordinate(index)
        if tie := model.ties.get(model.names[index]):
            tied = Expression(tie, model.names)
            surface = self._surface if self.are_profiled else self._gaussian(tied.used)
            return Profile(surface, tied.value_and_gradient)
        if not self.are_profiled:
            return Profile(self._gaussian([index]), quantity)
        return Profile(self._surface, quantity, index, self._nonlinear)

    @cached_property
    def _nonlinear(self) -> list[int]:
        """The free parameters in which the curve is not known to be linear."""
        model = self.problem.model
        box = box_of(self.problem.constraints, model.names)._replace(start=self.solution.params)
        return _nonlinear_among(model, box, self.problem.rows.held().x)

    def derive(self, formula: Any, level: float, name: str = "") -> Estimate:
        from curvewise.models.formula.expression import Expression

        model = self.problem.model
        return self.estimate(Expression(formula, model.names, model.ties, name), level)

    def estimate(self, expression: Any, level: float) -> Estimate:
        """That of an `Expression`, or of any quantity that has the same members."""
        model, solution, formula = self.problem.model, self.solution, expression.text
        value, gradient = expression.value_and_gradient(solution.params)
        if not np.isfinite([value, *gradient]).all():
            raise InputError(
                f"{formula!r:.80} or its slope is not finite at the fitted parameters."
            )
        size = np.abs(gradient).max() or 1.0
        functional = model.to_functionals(gradient[:, None] / size)
        variance = solution.cov_factor.variance_of(functional)
        error = size * rescaled(np.sqrt(variance), solution.scale)[0]
        # A parameter that runs to infinity has an infinite error despite a finite covariance.
        lost = self._functionals(np.flatnonzero(np.isinf(solution.stderr) & (gradient != 0)))
        if lost.size and np.isfinite(solution.cov_factor.variance_of(lost)).any():
            error = math.inf
        if self._cancels(gradient / size, functional[:, 0], error / size):
            raise FitError(
                f"The terms of {formula!r:.80} cancel beyond the precision of float64. "
                "Fit against x - x0, with x0 near the data, or use the curve itself."
            )
        dof = float(np.min(solution.dof_of(functional)))
        limits = partial(self._derived, expression, value, error, level, dof)

        def p_of(stated: float) -> float | None:
            return self._p_of(self._profile_of(expression, value, error, level), level, stated, dof)

        return Estimate(formula, value, error, limits, level, p_of)

    def _cancels(self, gradient: Array, functional: Array, error: float) -> bool:
        """Whether cancellation among the reported parameters rivals the standard error."""
        terms, sizes = abs(gradient) @ abs(self.solution.params), abs(self.solution.coefficients)
        internal = abs(functional) @ (sizes + EPSILON * sizes.max())
        return bool(EPSILON * terms > 0.1 * error and terms > 1e6 * internal)

    def _functionals(self, indices: Any) -> Array:
        """The linear functionals of the coefficients that give these parameters."""
        model = self.problem.model
        return model.to_functionals(np.equal.outer(np.arange(model.size), indices).astype(float))

    def _derived(
        self, expression: "Expression", value: float, error: float, level: float, dof: float
    ) -> Any:
        if (self.are_profiled or self._grouped) and len(expression.used) == 1:
            ends = self.of_one(expression.used[0], level)
            if limits := _mapped(expression, self.solution.params, ends):
                return limits
        if self.are_profiled and self.is_beyond_profiles[expression.used].any():
            return -math.inf, math.inf
        if profile := self._profile_of(expression, value, error, level):
            return profile.interval(quantile(level, dof))
        reach = half_width(error, level, dof)
        return value - reach, value + reach

    def _profile_of(
        self, expression: "Expression", value: float, error: float, level: float
    ) -> "Profile | None":
        """None where the delta method is exact, or all that there is."""
        from curvewise.inference.profile.limits import Profile

        errors, quantity = self.solution.stderr[expression.used], expression.value_and_gradient
        model, target = self.problem.model, quantile(level, self.solution.t_dof)
        if self.are_profiled and errors.any():
            is_small = not model.is_linear and model.size <= _MOST_IN_BANDS
            with np.errstate(all="ignore"):
                if is_small and not self._is_nearly_linear(target):
                    return self._seeded(quantity, target)
            return Profile(self._surface, quantity)
        if error > 1e-12 * abs(value) and np.isfinite(errors).all() and not expression.is_linear:
            return Profile(self._gaussian(expression.used), quantity)
        return None

    @property
    def _surface(self) -> "Surface":
        self.problem.rows.held()  # Borrowed rows may have changed since the last profile.
        return self._cached_surface

    @cached_property
    def _cached_surface(self) -> "Surface":
        from curvewise.inference.profile.surface import surface_of

        return surface_of(self.problem, self.solution)

    def _gaussian(self, used: list[int]) -> "Surface":
        """The quadratic deviance that the covariance implies for some of the parameters."""
        from curvewise.inference.profile.surface import gaussian_surface

        model, solution = self.problem.model, self.solution
        factor = np.asarray(np.linalg.qr(solution.cov_factor.whiten(self._functionals(used)), "r"))
        root = np.zeros((model.size, len(factor)))
        root[used] = solution.scale * factor.T
        return gaussian_surface(solution.params, root)

    def __reduce__(self) -> tuple[Any, ...]:
        return Intervals, (self.problem, self.solution)


def _coordinate(index: int) -> "Quantity":
    return lambda params: (params.item(index), np.eye(1, len(params), index)[0])


def _mapped(expression: "Expression", params: Array, ends: Any) -> tuple[float, float] | None:
    """The image of one parameter's interval, if the expression is monotone over it."""
    index = expression.used[0]
    shares = np.r_[0, np.geomspace(1e-12, 0.01, 40), np.linspace(0.01, 1, 200)[1:-1]]
    sides = []
    for end in ends:
        far = end if math.isfinite(end) else math.copysign(1e12 * (abs(params[index]) or 1), end)
        sides.append(np.r_[params[index] + shares * (far - params[index]), end])
    points = np.tile(params, (2 * len(sides[0]), 1))
    points[:, index] = np.r_[sides[0][::-1], sides[1]]
    values = expression.values(points)
    if (values[1:] >= values[:-1]).all() or (values[1:] <= values[:-1]).all():
        return values.min(), values.max()
    return None


def _nonlinear_among(model: Model, box: Box, x: Array) -> list[int]:
    """The free parameters that enter nonlinearly, by a formula's structure or else by trial."""
    if model.is_linear:
        return []
    if model.program is not None:
        plan = model.program.plan(box.free)
        return plan.order[plan.linear : plan.size].tolist()
    linear = np.zeros(model.size, bool)
    with np.errstate(all="ignore"):
        here = model.evaluate(x, box.start)
        for j in np.flatnonzero(box.free):
            end = box.starting(box.start * np.where(np.arange(model.size) == j, 0.5, 1)).start
            middle, there = (model.evaluate(x, point) for point in ((box.start + end) / 2, end))
            linear[j] = abs(here - 2 * middle + there).max() < 1e-7 * abs(there - here).max()
    return np.flatnonzero(box.free & ~linear).tolist()
