"""The numerical core of a result, which the functions of inference, display and saving take.

Users meet it as `Curve` and `Fit`, which derive from these classes and call those functions.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from curvewise.data.columns import ColumnLike, ColumnsLike
from curvewise.data.complex import PARTS, joined
from curvewise.data.new_rows import sigma_at, sigma_of_new_rows
from curvewise.data.outcomes import sigma_of_trials
from curvewise.data.source import Source
from curvewise.errors import InputError
from curvewise.inference.estimates import Band, BandKind, Estimate, half_width
from curvewise.inference.forecast import Forecast, forecast_of
from curvewise.inference.immutable import Immutable, read_only
from curvewise.inference.intervals import Intervals
from curvewise.inference.prediction import (
    as_deviations,
    as_points,
    check_band_kind,
    parameter_index,
    selected,
)
from curvewise.kernels.arrays import Array
from curvewise.kernels.threads import in_blocks
from curvewise.models.base import Model, curve_of
from curvewise.objective.problem import Problem
from curvewise.probability.arguments import fraction
from curvewise.probability.roots import unit_rows
from curvewise.regression.covariance import CovarianceFactor
from curvewise.regression.solution import Finding, Solution, rescaled


class FittedCurve(Immutable, ABC):
    """A solved problem, as a curve with an uncertainty. All else is computed on first use."""

    problem: Problem
    solution: Solution

    def __init__(self, problem: Problem, solution: Solution) -> None:
        self.__dict__["problem"], self.__dict__["solution"] = problem, solution

    @property
    def rows(self) -> Source:
        """The rows that were fitted; of a loaded fit, only their counts, ranges and labels."""
        return self.problem.rows

    @property
    def model(self) -> Model:
        """The model, with whatever the data set (knots, centers, the origin of dates) frozen."""
        return self.problem.model

    @property
    def prior(self) -> Any:
        """The prior, with the strength that was chosen for it."""
        return self.solution.prior

    @cached_property
    def noise(self) -> Any:
        """The fitted noise model, which prints in words and can be passed as `noise=`."""
        solution = self.solution
        return solution.noise.with_scale(self.rows, solution.scale, self.problem.estimates_noise)

    @property
    def n(self) -> int:
        """How many rows were fitted. The two parts of a complex reading are a row each."""
        return self.rows.n

    @property
    def dropped(self) -> int:
        """How many rows were left out for a missing value."""
        return self.rows.dropped - self.rows.excluded

    @property
    def dof(self) -> float:
        """The residual degrees of freedom: `n` less the effective number of parameters."""
        return max(self.n - self.solution.effective, 0)

    @property
    def rss(self) -> float:
        """The residual sum of squares; chi-square if there was a sigma."""
        return self.solution.rss

    @cached_property
    def r_squared(self) -> float:
        """R² = 1 - Σ (y - curve)² / Σ (y - mean y)², weighted by 1/sigma² if there was a sigma.

        It is NaN if y is constant, and negative if the curve is worse than the mean.
        """
        squares = self.rss
        if not self.solution.noise.is_least_squares:  # Then `rss` is not a sum of y's squares.
            rows = self.rows.held()
            squares = float(np.square((rows.y - self.curve_at(rows.x)) / rows.errors).sum())
        total = self.rows.totals.squares_about_mean
        return 1 - squares / total if total else math.nan

    @property
    def noise_sd(self) -> float:
        """The standard deviation of y about the curve; its root mean square if it varies."""
        return self.noise.sd

    @cached_property
    def residuals(self) -> Array:
        """y less the curve, in the order of the input; NaN where a row was dropped."""
        rows = self.rows.held()
        values = rows.in_input_order(self.row_residuals)
        whole: Any = joined(*np.split(values, 2)) if rows.is_complex else values
        is_image = rows.labels.shape and math.prod(rows.labels.shape) == len(whole)
        return read_only(whole.reshape(rows.labels.shape) if is_image else whole)

    @cached_property
    def row_residuals(self) -> Array:
        """The residual of each of `rows`."""
        rows = self.rows.held()
        return rows.y - self.curve_at(rows.x)

    @cached_property
    def discounted(self) -> NDArray[np.intp]:
        """The positions, among the fitted rows, of the outliers that `noise="robust"` found."""
        if not self.noise.marginal.discounts_outliers:
            return np.empty(0, np.intp)
        return np.flatnonzero(~self.noise.scores(self.rows.held(), self.curve_at).usable)

    @cached_property
    def residuals_checked(self) -> bool:
        """Whether `findings` had the rows to look at. A loaded fit may have had them before."""
        return self.rows.in_memory

    def __call__(
        self, x: ColumnsLike, group: ColumnLike | None = None, response: str | None = None
    ) -> Any:
        """Evaluate the curve.

        Parameters
        ----------
        x : array_like
            Where to evaluate the curve. Dates are accepted if the fit had them.
        group : optional
            For a joint fit: one label, or one for each x.
        response : str, optional
            For a fit of several responses: the name of one. Of a complex y, "real" or "imag".

        Returns
        -------
        float or ndarray
            One value for each x, in the shape of `x`.

        Examples
        --------
        >>> fit = cw.fit([0, 1, 2, 3, 4], [1, 3, 4, 8, 9], "line")
        >>> fit([0, 10]).round(1)
        array([ 0.8, 21.8])
        """
        if response is None and self.rows.is_complex:
            return joined(*(self(x, group, part) for part in PARTS))[()]
        points, shape = as_points(x, self.rows, selected(group, response))
        return self.curve_at(points).reshape(shape)[()]

    @property
    @abstractmethod
    def findings(self) -> tuple[Finding, ...]:
        """Warnings about the fit."""

    @property
    @abstractmethod
    def leverages(self) -> Array:
        """The diagonal of the hat matrix."""

    @property
    @abstractmethod
    def loo(self) -> float:
        """The mean squared leave-one-out residual."""

    @property
    @abstractmethod
    def log_evidence(self) -> float:
        """The log marginal likelihood."""

    def band(
        self,
        x: ColumnsLike,
        level: float = 0.95,
        of: BandKind = "curve",
        sigma: ArrayLike | None = None,
        group: ColumnLike | None = None,
        response: str | None = None,
        trials: ArrayLike | None = None,
    ) -> Band:
        """Confidence band of the curve, or prediction band for new readings.

        It comes from the delta method, or from the profile likelihood where the two differ.

        Parameters
        ----------
        x : array_like
            Where to evaluate the curve. Dates are accepted if the fit had them.
        level : float
            The probability that the band holds the truth at each x.
        of : {"curve", "data", "group"}
            "data" adds the noise of one new reading; under AR(1) noise, beyond the last x it is a
            forecast from the last residuals. With random effects and no `group`, "curve"
            is the population's, "group" that of a new group, and "data" a reading from one.
        sigma : float or array_like, optional
            The standard deviation of new readings. "data" needs it if each row had its own.
        group : optional
            For a joint fit: one label, or one for each x.
        response : str, optional
            For a fit of several responses: the name of one.
        trials : int, optional
            Under binomial noise, a new reading is the share of successes in this many.

        Returns
        -------
        Band
            `mean`, `sd`, `lower` and `upper`, in the shape of `x`.

        Examples
        --------
        >>> fit = cw.fit([0, 1, 2, 3, 4], [1, 3, 4, 8, 9], "line")
        >>> fit.band([2, 10], of="data").upper.round(1)
        array([ 7.8, 28.8])
        """
        return self._band(x, level, of, self._with_trials(sigma, trials), selected(group, response))

    @abstractmethod
    def _band(self, x: Any, level: float, of: str, sigma: Any, group: Any) -> Band:
        """`band`, with the trials as a sigma, and the group and response as one selection."""

    def _with_trials(self, sigma: Any, trials: Any) -> Any:
        """The sigma of new readings, which their trials may set."""
        if trials is not None and not self.noise.marginal.has_trials:
            raise InputError('trials is for a fit with noise="binomial". Leave it out.')
        return sigma if trials is None else sigma_of_trials(trials, sigma)

    @abstractmethod
    def curve_at(self, points: Array) -> Array:
        """The curve at x that is already in the form of the fitted x."""

    @abstractmethod
    def variance_at(self, points: Array) -> Array:
        """The variance of `curve_at`."""

    @abstractmethod
    def noise_at(self, points: Array, shape: tuple[int, ...], sigma: Any) -> Any:
        """The standard deviation of new readings. `sigma` means what it did in the fit."""

    @abstractmethod
    def draw_curves(self, count: int, points: Array, rng: np.random.Generator) -> Array:
        """Curves from the posterior, `(count, len(points))`."""

    @abstractmethod
    def weighted_models(self) -> list[tuple[float, "FittedModel"]]:
        """The single models whose weighted sum is this curve, heaviest member first."""

    @abstractmethod
    def band_of(self, band: Callable[["FittedModel"], Band]) -> Band:
        """This curve's band of a quantity, such as the slope, given that of a single model."""

    def dof_at(self, points: Array, variance: Array, noise: Any = 0.0) -> Any:
        """The degrees of freedom of the curve's `variance` at the points plus that of `noise`."""
        model, solution, factor = self.model, self.solution, self.solution.cov_factor
        if not factor.has_own_dof:
            return solution.t_dof
        dof = in_blocks(
            lambda x: factor.curve_dof(model, x, solution.coefficients),
            points,
            factor.block_rows(model),
        )
        with np.errstate(all="ignore"):  # Welch's rule for a sum.
            share = np.nan_to_num(variance / (variance + noise), nan=1)
            return 1 / (share**2 / dof + (1 - share) ** 2 / solution.t_dof)

    def whitened_jacobian(self, points: Array) -> Array | None:
        """The Jacobian in coordinates of unit covariance; None if there are no parameters."""
        return None

    @property
    def loo_needs_refits(self) -> bool:
        """Whether refits without each row would improve on the `loo` that leverages give."""
        return False

    def warm_start(self, model: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """The `model` and `options` that gave this curve, adapted to refit part of its rows."""
        return model, options


class FittedModel(FittedCurve):
    """The curve of a single model, whose parameters have estimates and intervals."""

    # The 95% intervals of a loaded fit, which may have needed the rows.
    saved_interval: Array | None = None

    @property
    def names(self) -> tuple[str, ...]:
        """The parameters' names, in the order of `params`, `stderr` and `cov`."""
        return self.model.names

    @property
    def params(self) -> Array:
        """The estimates of the parameters, `(p,)`."""
        return read_only(self.solution.params)

    @property
    def stderr(self) -> Array:
        """Standard errors, `(p,)`: infinite if the data do not determine one, and 0 if fixed."""
        return read_only(self.solution.stderr)

    @cached_property
    def corr(self) -> Array:
        """The correlation matrix, `(p, p)`; NaN beside a parameter without a finite error."""
        directions = unit_rows(self.model.to_params(self.solution.cov_factor.root))[0]
        corr = np.clip(directions @ directions.T, -1, 1)
        unknown = ~np.isfinite(self.stderr)
        corr[unknown] = corr[:, unknown] = np.nan
        np.fill_diagonal(corr, 1)
        return read_only(corr)

    @cached_property
    def cov(self) -> Array:
        """The covariance matrix of the parameters, `(p, p)`."""
        with np.errstate(invalid="ignore", over="ignore"):
            return read_only(self.corr * np.outer(self.stderr, self.stderr))

    def __getitem__(self, name: str) -> Estimate:
        """`estimate(name)`."""
        return self.estimate(name)

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def estimate(self, name: str, level: float = 0.95) -> Estimate:
        """One parameter with its error and interval. `fit[name]` is short for this.

        Parameters
        ----------
        name : str
            One of `names`.
        level : float
            The coverage probability of the interval.

        Returns
        -------
        Estimate

        Examples
        --------
        >>> fit = cw.fit([0, 1, 2, 3, 4], [1, 3, 4, 8, 9], "line")
        >>> fit.estimate("b", level=0.9)
        b = 2.10 ± 0.25 (90%: 1.51 to 2.69)
        """
        index, level = parameter_index(name, self.names), fraction(level, "level")
        value, error = self.params[index], self.stderr[index]
        p_of = partial(self.intervals.p_value, index, level)
        return Estimate(name, value, error, partial(self._limits, index, level), level, p_of)

    def interval(self, level: float = 0.95) -> Array:
        """Confidence intervals: Student t where that is exact, else by profile likelihood.

        Parameters
        ----------
        level : float
            The coverage probability of the intervals.

        Returns
        -------
        ndarray
            `(p, 2)`: the lower and upper limit of each parameter.

        Examples
        --------
        >>> fit = cw.fit([0, 1, 2, 3, 4], [1, 3, 4, 8, 9], "line")
        >>> fit.interval().round(1)
        array([[-1.2,  2.8],
               [ 1.3,  2.9]])
        """
        level = fraction(level, "level")
        if self.saved_interval is None:
            return self.intervals.of_all(level)
        if level == 0.95:
            return self.saved_interval.copy()
        if not np.array_equal(self.saved_interval, self.intervals.of_all(0.95), equal_nan=True):
            self.rows.held()  # Raises: profile intervals at another level need the rows.
        return self.intervals.of_all(level)

    @cached_property
    def intervals(self) -> Intervals:
        """Computes the intervals, and keeps the profiles that it has traced."""
        return Intervals(self.problem, self.solution)

    def derive(self, formula: str, level: float = 0.95) -> Estimate:
        """A function of the parameters, with its error and interval.

        Parameters
        ----------
        formula : str
            An expression in `names`, such as "tau*log(2)".
        level : float
            The coverage probability of the interval.

        Returns
        -------
        Estimate
            Its error is by the delta method. Its interval may be asymmetric or unbounded.

        Examples
        --------
        >>> fit = cw.fit([0, 1, 2, 3, 4], [1, 3, 4, 8, 9], "line")
        >>> fit.derive("a + 2*b")
        a + 2*b = 5.00 ± 0.36 (95%: 3.87 to 6.13)
        """
        return self.intervals.derive(formula, fraction(level, "level"))

    def _band(self, x: Any, level: float, of: str, sigma: Any, group: Any) -> Band:
        delta = self.delta_band(x, level, of, sigma, group)
        is_normal = self.solution.noise.is_normal
        has_no_profile = self.model.is_linear or self.solution.cov_factor.has_own_dof
        if has_no_profile or not (of == "curve" or (is_normal and not self.noise.memory)):
            return delta
        points, shape = as_points(x, self.rows, group)
        if of == "curve":
            return self.intervals.band(delta, points)
        curve = self.delta_band(x, level, "curve", None, group)
        noise = self.noise_at(points, shape, sigma)
        return self.intervals.band_of_readings(delta, curve, points, noise)

    def spreads(self, level: float, label: str = "{}") -> dict[str, Estimate]:
        """The standard deviation between groups of each random parameter, named by `label`."""
        names = self.model.random
        lines = zip(names, self.prior.sd(level) if names else (), strict=True)
        return {
            name: Estimate(label.format(name), sd, error, (low, high), level)
            for name, (sd, error, low, high) in lines
        }

    def delta_band(self, x: Any, level: float, of: str, sigma: Any, group: Any) -> Band:
        """`band` by the delta method alone."""
        check_band_kind(of, self.rows)
        sigma = sigma_at(x, sigma, self.rows)
        points, shape = as_points(x, self.rows, group)
        points = points if of == "curve" else self.model.in_new_group(points)
        mean, variance = self.curve_at(points), self.variance_at(points)
        noise = self.noise_at(points, shape, sigma) if of == "data" else 0.0
        sd = np.sqrt(variance + noise**2)
        reach = half_width(sd, level, self.dof_at(points, variance, noise**2))
        limits = None
        if of != "data":
            solution = self.solution
            if solution.noise.is_normal:
                columns = partial(self.model.jacobian, coefficients=solution.coefficients)
                limits = solution.cov_factor.limits(columns, points, mean, level, solution.t_dof)
            limits = limits or solution.noise.curve_limits(mean, sd, reach)
        elif sigma is None or self.noise.marginal.has_trials:
            own = self.rows.sigma if sigma is None else np.ravel(sigma)
            limits = self.noise.limits(mean, variance, level, own)
        lower, upper = limits or (mean - reach, mean + reach)
        if of == "data" and self.noise.memory:
            mean, sd, lower, upper = self._ahead(points, noise, level, [mean, sd, lower, upper])
        mean, sd, lower, upper = (part.reshape(shape)[()] for part in (mean, sd, lower, upper))
        return Band(mean, sd, lower, upper, level)

    def curve_at(self, points: Array) -> Array:
        return curve_of(self.model, self.solution.coefficients, points)

    def variance_at(self, points: Array) -> Array:
        return rescaled(self._unscaled_variance(points), self.solution.scale**2)

    def noise_at(self, points: Array, shape: tuple[int, ...], sigma: Any) -> Any:
        rows = self.rows
        if sigma is not None:
            sigma = as_deviations(sigma, shape)
            if not (rows.sigma_per_row or rows.sigma or self.noise.marginal.has_trials):
                return sigma
        return self.noise.deviation(points, self.curve_at(points), sigma_of_new_rows(sigma, rows))

    def draw_curves(self, count: int, points: Array, rng: np.random.Generator) -> Array:
        if not np.isfinite(self.stderr).all():
            raise InputError(f"There is nothing to draw from: {self.model} has unknown errors.")
        solution = self.solution
        draws = solution.cov_factor.draw(count, rng, solution.coefficients, solution.scale)
        return np.array([curve_of(self.model, draw, points) for draw in draws])

    def weighted_models(self) -> list[tuple[float, "FittedModel"]]:
        return [(1.0, self)]

    def band_of(self, band: Callable[["FittedModel"], Band]) -> Band:
        return band(self)

    def whitened_jacobian(self, points: Array) -> Array:
        root = (self.solution.influence or self.solution.cov_factor).root
        return root.T @ self.model.jacobian(points, self.solution.coefficients)

    @property
    def loo_needs_refits(self) -> bool:
        if not (noise := self.problem.noise).is_least_squares:
            return noise.is_independent and not noise.marginal.is_normal
        return not self.model.is_linear or self.problem.prior.is_sparse

    def warm_start(self, model: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        if self.model.is_linear:
            return self.model, options
        fixed, start = options.get("fixed") or {}, zip(self.names, self.params, strict=True)
        return self.model, {**options, "start": {k: v for k, v in start if k not in fixed}}

    @cached_property
    def forecast(self) -> Forecast | None:
        """What the last rows say about later readings, if the noise is correlated."""
        return forecast_of(self.problem, self.solution)

    def _ahead(self, points: Array, noise: Any, level: float, band: list[Array]) -> Array:
        """The parts of a band of new readings, which beyond the last x are those of a forecast."""
        is_within = self.rows.columns == 1 and not (points > self.rows.x_range[1]).any()
        if is_within or self.forecast is None:
            return np.array(band)
        fitted: Any = self.noise
        sigmas = np.broadcast_to(noise / math.hypot(fitted.scale, fitted.scatter), len(points))
        jacobian = self.model.jacobian(points, self.solution.coefficients)
        shift, variance = self.forecast.at(points, jacobian, sigmas)
        mean, sd = band[0] + shift, np.sqrt(variance + (sigmas * fitted.scatter) ** 2)
        reach = half_width(sd, level, self.solution.t_dof)
        return np.where(np.isnan(shift), band, [mean, sd, mean - reach, mean + reach])

    def _unscaled_variance(self, points: Array, other: CovarianceFactor | None = None) -> Array:
        model, cov_factor = self.model, other or self.solution.cov_factor
        return in_blocks(
            lambda x: cov_factor.curve_variance(model, x, self.solution.coefficients),
            points,
            cov_factor.block_rows(model),
        )

    def _limits(self, index: int, level: float) -> Array:
        if self.saved_interval is None:
            return self.intervals.of_one(index, level)
        return self.interval(level)[index]
