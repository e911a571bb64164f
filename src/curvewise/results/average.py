"""Model averaging: a weighted mixture of fits, whose band includes model uncertainty.

The curve is f = Σ w_k f_k. Its variance is that within the models plus that between them,
Σ w_k (s_k² + (f_k - f)²), and each half-width of a band combines the members' in the same way
(Hoeting, Madigan, Raftery and Volinsky 1999, Bayesian model averaging: a tutorial).
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from operator import add, or_
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from curvewise.data.rows import Rows
from curvewise.data.source import Source
from curvewise.errors import InputError
from curvewise.inference.estimates import Band, half_width, quantile
from curvewise.inference.fitted import FittedModel
from curvewise.inference.immutable import read_only
from curvewise.inference.prediction import as_points
from curvewise.kernels.arrays import Array
from curvewise.models.base import Model, curve_of
from curvewise.present.listing import Listing
from curvewise.present.synopsis import Synopsis
from curvewise.results.curve import Curve
from curvewise.results.fit import Fit

if TYPE_CHECKING:
    from curvewise.display.report import Appendix
    from curvewise.saving.fields import Record

_NO_PARAMETERS = (
    "An average of models has no parameters of its own. Use fit.best for the likeliest "
    "model's, or look at fit.members and fit.weights."
)


class Average(Curve):
    """Fits of the same rows, the `members`, mixed by their `weights`, heaviest first.

    It has no parameters of its own. Its `problem` is that of the `best` member, and so is its
    `solution`, but for the noise and the effective parameters, which are the mixture's.
    """

    members: tuple[Curve, ...]
    weights: Array

    def __init__(self, members: Sequence[Curve], weights: ArrayLike) -> None:
        weights = np.asarray(weights, dtype=float)
        total = math.fsum(weights.flat) if (np.abs(weights) < 1e300).all() else math.nan
        if weights.shape != (len(members),) or not total > 0 or weights.min() < 0:
            raise InputError("An average needs a weight of zero or more for each fit, not all 0.")
        order = [index for index in np.argsort(-weights, kind="stable") if weights[index] > 0]
        vars(self)["members"] = tuple(members[index] for index in order)
        # Weights that sum to one stay as they are, so that a loaded average repeats every digit.
        vars(self)["weights"] = read_only(weights[order] / (1 if abs(total - 1) < 1e-15 else total))
        effective = self.mean_of(lambda member: member.solution.effective)
        scale = math.sqrt(self.mean_of(lambda member: member.solution.scale**2))
        solution = replace(self.best.solution, scale=scale, effective=effective, triangle=None)
        super().__init__(self.best.problem, solution)

    @property
    def best(self) -> Curve:
        """The member with the most weight."""
        return self.members[0]

    def mean_of(self, measure: Callable[[Curve], Any]) -> Any:
        """The weighted mean of a number or an array that each member gives."""
        pairs = zip(self.weights.tolist(), self.members, strict=True)
        return sum(weight * measure(member) for weight, member in pairs)

    def band_of(self, band: Callable[[FittedModel], Band]) -> Band:
        """The mixture of a band that each member gives, such as that of its derivative.

        Unlike a quantile of the mixture, it widens even for a light member that disagrees.
        """
        bands = [member.band_of(band) for member in self.members]
        means, sds, lowers, uppers = (
            np.array([getattr(each, part) for each in bands])
            for part in ("mean", "sd", "lower", "upper")
        )
        return self._mixed(means, sds, means - lowers, uppers - means, bands[0].level)

    def _mixed(self, means: Array, sds: Array, below: Array, above: Array, level: float) -> Band:
        """`band_of`, given the members' half-widths. The first axis runs over the members."""

        def average(values: Array) -> Array:
            return np.einsum("i,i...->...", self.weights, values)

        # Averaging differences from the first member is exact when all members agree.
        mean = means[0] + average(means - means[0])
        between = average(np.square(means - mean))
        widening = between * quantile(level, math.inf) ** 2
        below, above = (np.sqrt(average(np.square(side)) + widening) for side in (below, above))
        sd = np.sqrt(average(np.square(sds)) + between)
        return Band(mean[()], sd[()], (mean - below)[()], (mean + above)[()], level)

    def _band(self, x: Any, level: float, of: str, sigma: Any, group: Any) -> Band:
        members, models = self.members, [model for _, model in self.weighted_models()]
        is_symmetric = all(m.solution.noise.is_normal and not m.problem.shape for m in models)
        if of != "curve" or models != list(members) or not is_symmetric:
            return self.band_of(lambda member: member.delta_band(x, level, of, sigma, group))
        # A shortcut for symmetric bands, which converts x once for all members.
        points, shape = as_points(x, self.rows, group)
        means = np.array([member.curve_at(points) for member in members])
        sds = np.sqrt([member.variance_at(points) for member in members])
        pairs = zip(members, sds, strict=True)
        reaches = [half_width(sd, level, member.dof_at(points, sd**2)) for member, sd in pairs]
        means, sds, reach = (np.reshape(a, (len(members), *shape)) for a in (means, sds, reaches))
        return self._mixed(means, sds, reach, reach, level)

    def curve_at(self, points: Array) -> Array:
        first = self.best.curve_at(points)
        return first + self.mean_of(lambda m: 0 if m is self.best else m.curve_at(points) - first)

    def variance_at(self, points: Array) -> Array:
        mean = self.curve_at(points)
        return self.mean_of(lambda m: m.variance_at(points) + np.square(m.curve_at(points) - mean))

    def noise_at(self, points: Array, shape: tuple[int, ...], sigma: Any) -> Any:
        return np.sqrt(self.mean_of(lambda member: member.noise_at(points, shape, sigma) ** 2))

    @property
    def noise_sd(self) -> float:
        """The standard deviation of y about the curve; its root mean square if it varies."""
        return math.sqrt(self.mean_of(lambda member: member.noise_sd**2))

    @cached_property
    def rss(self) -> float:
        """That of the average curve; under other than normal noise, the mean of the members'."""
        rows = self.rows
        if not rows.can_revisit or not all(m.solution.noise.is_least_squares for m in self.members):
            return self.mean_of(lambda member: member.rss)
        # Workers get the curves alone, without the rows that a member holds.
        curves = [(w, m.model, m.solution.coefficients) for w, m in self.weighted_models()]
        squares = rows.fold(partial(_squares, curves), add, 1 << 16)
        return squares / (rows.sigma or 1.0) ** 2

    @cached_property
    def leverages(self) -> Array:
        """With the weights held, the average is linear in y if its members are."""
        return read_only(self.mean_of(lambda member: member.leverages))

    @cached_property
    def log_evidence(self) -> float:
        """The log density of y, if all members were equally likely beforehand."""
        each = [member.log_evidence for member in self.members]
        return float(np.logaddexp.reduce(each)) - math.log(len(each))

    def draw_curves(self, count: int, points: Array, rng: np.random.Generator) -> Array:
        chosen = rng.choice(len(self.members), count, p=self.weights)
        curves = np.empty((count, len(points)))
        for index in np.unique(chosen):
            own = np.flatnonzero(chosen == index)
            curves[own] = self.members[index].draw_curves(len(own), points, rng)
        return curves

    def weighted_models(self) -> list[tuple[float, FittedModel]]:
        pairs = zip(self.weights.tolist(), self.members, strict=True)
        return [(w * share, model) for w, m in pairs for share, model in m.weighted_models()]

    def refit(self, rows: Source) -> Self:
        """Each member on other rows, with its weight changed as its evidence changes."""
        members = [member.refit(rows) for member in self.members]
        gains = [
            new.log_evidence - m.log_evidence for new, m in zip(members, self.members, strict=True)
        ]
        if not np.isfinite(gains).all():
            raise InputError("A member has no evidence to reweigh it by. Compare the models again.")
        scores = np.log(self.weights) + gains
        return type(self)(members, np.exp(scores - scores.max()))

    def summary(self, level: float = 0.95) -> Synopsis:
        from curvewise.display.averages import summarise_average

        return summarise_average(self, self.members, self.weights, level)

    def table(self, level: float = 0.95) -> Listing:
        """The members and their weights, with `to_csv`, `to_markdown` and more."""
        from curvewise.display.averages import member_table

        return member_table([m._name() for m in self.members], self.members, self.weights)

    def __getattr__(self, name: str) -> Any:
        """Whoever asks for what only a `Fit` has is pointed to the members."""
        if hasattr(Fit, name) and not hasattr(Curve, name):
            raise NoParametersError(_NO_PARAMETERS)
        return object.__getattribute__(self, name)

    def __getitem__(self, name: str) -> NoReturn:
        raise NoParametersError(_NO_PARAMETERS)

    def _name(self) -> str:
        from curvewise.display.averages import describe_average

        return describe_average(self, self.members, self.weights)

    def _call(self) -> str:
        from curvewise.display.call import average_call

        return average_call([member._call() for member in self.members], self.weights)

    def _appendix(self) -> "Appendix":
        from curvewise.display.report import Appendix

        return Appendix([self.table().abridged()])

    def _records(self) -> tuple["Record", "Record"]:
        from curvewise.saving.fits import write_average

        members = [or_(*member._records()) for member in self.members]
        return write_average(self, self.weights, members, automatic=False)


class NoParametersError(InputError, AttributeError):
    """Also an `AttributeError`, so that `hasattr(fit, "params")` is false for an average."""


def _squares(curves: list[tuple[float, Model, Array]], rows: Rows) -> float:
    residuals = np.zeros(rows.n)
    for weight, model, coefficients in curves:
        residuals += weight * (rows.y - curve_of(model, coefficients, rows.x))
    return float(np.square(residuals / rows.sigmas if rows.sigma_per_row else residuals).sum())
