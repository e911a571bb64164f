"""Errors in x as well as in y: orthogonal distance regression.

It minimises Σ (y - f(ξ))²/sigma² + (x - ξ)²/sigma_x², over the curve and each true ξ. Each row
is replaced by its *tangent row*: at ξ, with the variance sigma² + f'(ξ)² sigma_x².

Boggs, Byrd and Schnabel (1987), A stable and efficient algorithm for nonlinear orthogonal
distance regression, SIAM J. Sci. Stat. Comput. 8, 1052. For lines: York (1966), Can. J. Phys.
44, 1079.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from curvewise.data.rows import Rows
from curvewise.data.source import Source
from curvewise.data.weighting import (
    first_column,
    in_order_of_x,
    require_one_column,
    reweighted,
    typical_sigma,
    with_y,
)
from curvewise.errors import FitError, InputError
from curvewise.kernels import orthogonal_distance as nearest
from curvewise.kernels.arrays import Array
from curvewise.kernels.each_curve import tangent_rows
from curvewise.kernels.tape import MEMORY_SIZE
from curvewise.likelihoods.base import (
    GAUSSIAN,
    Fitted,
    Fitter,
    Likelihood,
    Mean,
    Scores,
    Start,
    Working,
    WorkingFit,
    normal_scores,
)
from curvewise.likelihoods.correlation import Compound
from curvewise.linalg.triangle import Triangle
from curvewise.models.base import Model
from curvewise.models.formula.tape import Tape
from curvewise.present.numbers import plain_number

# An exact y is given this share of the error that x lends it, so that flat parts have a weight.
_EXACT = 1e-7
_STEPS, VERTICAL = 40, 1e9
_BLOCK = 4096
_PROBES = np.array([0.0, 1.0, 0.31, 0.77])


@dataclass(frozen=True)
class ErrorsInX(Compound):
    """A heteroscedastic `inner` noise sets each row's sigma. Any other acts on the tangent rows.

    Where the rows have no positive sigma, `sigma_y` serves: it is next to nothing if y is exact,
    and if `learns_y` it is what makes chi-square equal its degrees of freedom.
    """

    sigma_y: float = 0.0
    least: float = 0.0
    learns_y: bool = False

    name = "sigma_x"
    is_normal = False

    def bind(self, rows: Rows, rescale: bool) -> Self:
        require_one_column(rows, "sigma_x", "Leave it out.")
        inner = self.inner.bind(rows, rescale)
        states_y = rows.sigma_per_row or rows.sigma or (rows.sigma is None and inner.is_discrete)
        if inner.is_heteroscedastic:
            inner = inner.beside_correlation(rows)
        else:
            inner = inner.having(is_estimated=rescale)
        noise = type(self)(rescale, inner=inner).having(has_deviance=not inner.is_heteroscedastic)
        if states_y:
            return noise
        learns_y = not rescale and rows.sigma is None
        errors = _sigma_x(rows)
        if not learns_y and not errors.all():
            raise InputError(
                "y is taken as exact, so sigma_x must be positive in every row. Pass sigma too."
            )
        least = float(least_sigma(errors.mean(), *_units(rows)))
        return noise.having(sigma_y=least, least=least, learns_y=learns_y)

    def arrange(self, rows: Rows) -> Rows:
        return self.inner.arrange(rows)

    def initialise(self, rows: Rows, model: Model | None, fit: Fitter) -> Start:
        if not self.inner.is_least_squares:
            return self._initialise_inner(rows, model, fit)
        noise, first, (x_unit, y_unit) = self, None, _units(rows)
        if self.learns_y:
            first = fit(reweighted(rows, np.ones(rows.n)))
            noise = self.having(sigma_y=max(math.sqrt(first.rss / rows.n), self.least))
        sigma_x, sigma_y = _sigma_x(rows), noise._given_sigmas(rows)
        if not is_line(model, rows):
            # Equal weights have had their search.
            near = None if first is None or np.ptp(sigma_x) else first
            sigmas = rough_sigmas(sigma_x, sigma_y, x_unit, y_unit)
            # In order of x, the residuals can vouch for a descent, which spares it a second path.
            first = fit(in_order_of_x(reweighted(rows, sigmas)), near)
            if self.learns_y:
                # Much of the scatter may come from x. So large a sigma_y lets the curve run off.
                less = noise._with_sigma_y(noise._tangents(rows, first.curve).rows, sigma_y, first)
                noise = less if less._own_sigma else noise
            return Start(noise, first)
        work = np.empty((nearest.LINES, rows.n))
        slope, converged = nearest.york(work, rows.x, rows.y, sigma_x, sigma_y, x_unit, y_unit)
        if not abs(slope) < VERTICAL:
            raise FitError("The best line is vertical, so it has no slope. Swap x and y.")
        return Start(noise, fit(_tangent_rows(rows, work)), converged and not self.learns_y)

    def _initialise_inner(self, rows: Rows, model: Model | None, fit: Fitter) -> Start:
        """Start as if x were exact. Outliers are then told again, on the tangent rows."""
        in_y = rows.replace(sigma=rows.sigma or None, sigma_x=None)
        noise = self.inner.having(is_estimated=True)
        inner, first, _ = noise.initialise(in_y, model, fit)
        noise = self.having(inner=inner.having(is_estimated=self.inner.is_estimated))
        if self.learns_y:
            size = math.sqrt(first.rss / first.rows.n)
            noise = noise.having(sigma_y=max(size, self.least))
        if inner.is_heteroscedastic:
            return Start(noise, first)
        tangents = noise._tangents(rows, first.curve).rows
        inner, first, _ = self.inner.initialise(tangents, model, fit)
        return Start(noise.having(inner=inner), first)

    def update(self, rows: Rows, fit: WorkingFit) -> Self:
        if self.inner.is_least_squares:
            noise, tenth = self._with_sigma_y(fit.rows, self.sigma_y, fit), 0.1 * self.sigma_y
            # No error in x explains a row above the curve's maximum, though its tangent says so.
            # So sigma_y falls more than tenfold only if the true distances still allow that.
            if noise.sigma_y < tenth and noise._tangents(rows, fit.curve).deviance > 2 * rows.n:  # type: ignore[operator]
                return self.having(sigma_y=tenth)
            return noise
        tangents, sigmas = self._tangents(rows, fit.curve).rows, self._sigmas(rows, fit.curve)
        # A step of EM: each y's own share of its residual, as a root mean square.
        mean, share = fit.curve(tangents.x), np.square(sigmas / tangents.sigmas)
        own = np.sqrt(np.square(share * (tangents.y - mean)) + np.square(sigmas) * (1 - share))
        inner = self.inner.update(rows.replace(x=tangents.x, y=mean + own), fit)
        if inner is not self.inner:
            return self.having(inner=inner)._with_sigma_y(tangents, sigmas, fit)
        if inner.discounts_outliers:
            ordinary = inner.scores(tangents, fit.curve).usable
            tangents, sigmas = tangents.take(ordinary), sigmas[ordinary]
        return self._with_sigma_y(tangents, sigmas, fit)

    def _with_sigma_y(self, tangents: Rows, sigmas: Any, fit: WorkingFit) -> Self:
        """With the `sigmas` in y scaled so that chi-square equals its degrees of freedom."""
        if not self.learns_y or (freedom := tangents.n - fit.effective) <= 0:
            return self
        residuals, floor = tangents.y - fit.curve(tangents.x), (self.least / self.sigma_y) ** 2
        ratio, change = variance_ratio(residuals, tangents.sigmas, sigmas, freedom, floor)
        return self if change < 1e-8 else self.having(sigma_y=self.sigma_y * math.sqrt(ratio))

    def linearise(self, model: Model, rows: Source, coefficients: Array) -> tuple[Triangle, Any]:
        if not (self.inner.is_least_squares and model.program and rows.columns == 1):
            return super().linearise(model, rows, coefficients)

        def work(part: Rows) -> tuple[Triangle, float]:
            lines = np.array([part.x, part.y, part.sigma_x, self._given_sigmas(part)])[:, None]
            tangents, chi_square = tangents_of(model.program.tape, coefficients[None], lines)
            x, y, sigmas = tangents[:, 0]
            return model.reduce_part(coefficients, reweighted(part, sigmas, x=x, y=y)), chi_square

        return rows.fold(work, lambda a, b: (a[0].merge(b[0]), a[1] + b[1]), _BLOCK)

    def fisher_rows(self, rows: Rows, curve: Mean) -> Rows:
        return self._outer.fisher_rows(self._tangents(rows, curve).rows, curve)

    def newton_rows(self, rows: Rows, curve: Mean) -> Working:
        tangents = self._tangents(rows, curve)
        working = self._outer.newton_rows(tangents.rows, curve)
        return tangents if working.deviance is None else working

    def stabilised(self, rows: Rows) -> Self:
        inner = self.inner if self.inner.is_heteroscedastic else self.inner.stabilised(rows)
        return self.having(inner=inner, has_deviance=False)

    def finalise(self, rows: Rows, fit: WorkingFit) -> Fitted:
        inner, rss, scale, t_dof = self.inner, fit.rss, fit.scale, fit.dof
        if inner.discounts_outliers:
            inner, rss, scale, t_dof = inner.finalise(self._tangents(rows, fit.curve).rows, fit)
        else:
            inner = inner.having(scale=scale)
        if self.learns_y and not (t_dof := max(rows.n - fit.effective, 0)):
            return Fitted(self.having(sd=math.inf), rss, math.inf, 0)
        size = self._own_sigma if self.sigma_y else typical_sigma(rows)
        if inner.is_heteroscedastic:
            size = math.sqrt(np.mean(np.square(self._sigmas(rows, fit.curve))))
        sd = inner.scale * size if size else 0.0
        kept = GAUSSIAN if inner.is_least_squares else inner.having(sd=sd)
        fitted = self.having(inner=kept, scale=inner.scale, sd=sd)
        return Fitted(fitted, rss, scale, t_dof)

    def deviation(self, x: Array, mean: Array, sigma: Any) -> Any:
        if self.inner.is_heteroscedastic:
            return self.inner.deviation(x, mean, self.sigma_y or sigma)
        return self.sd if self.sigma_y else self.scale * sigma

    def scores(self, rows: Rows, curve: Mean) -> Scores:
        tangents = self._tangents(rows, curve).rows
        if self.inner.discounts_outliers:
            return self.inner.scores(tangents, curve)
        return normal_scores(tangents, curve(tangents.x), self.scale * tangents.sigmas)

    def simulate(self, rows: Rows, curve: Mean, rng: np.random.Generator) -> Rows:
        true = self._tangents(rows, curve).rows.x
        across, up = self.scale * rng.standard_normal((2, rows.n))
        y = curve(true) + up * self._sigmas(rows, curve)
        if self.inner.is_discrete:
            y = self.inner.simulate(rows.replace(x=true), curve, rng).y
        x = _placed(rows, first_column(true) + across * _sigma_x(rows))
        return with_y(rows.replace(x=x), y)

    def _tangents(self, rows: Rows, curve: Mean) -> Working:
        """The tangent rows at each row's nearest point on the curve, and their chi-square."""
        x, sigma_x, sigma_y = first_column(rows.x), _sigma_x(rows), self._sigmas(rows, curve)
        work = np.empty((nearest.LINES, rows.n))
        nearest.begin(work, x, sigma_x)
        chi_square, steps, probes = -1.0, 0, work[: nearest.POINTS].ravel()
        while chi_square < 0:
            values = curve(_placed(rows, probes)).reshape(-1, rows.n)
            chi_square = nearest.approach(work, values, x, rows.y, sigma_x, sigma_y, steps)
            steps += 1
        return Working(_tangent_rows(rows, work), chi_square)

    @property
    def _outer(self) -> Likelihood:
        """What acts on the tangent rows."""
        return self.of_working_rows if self.inner.is_heteroscedastic else self.inner

    @property
    def _own_sigma(self) -> float:
        return self.sigma_y if self.sigma_y > 2 * self.least else 0.0

    def _given_sigmas(self, rows: Rows) -> Array:
        return rows.sigmas if rows.sigma_per_row else np.full(rows.n, self.sigma_y or rows.errors)

    def _sigmas(self, rows: Rows, curve: Mean) -> Array:
        sigmas = self._given_sigmas(rows)
        if self.inner.is_heteroscedastic:
            return self.inner.fisher_rows(reweighted(rows, sigmas), curve).sigmas
        return sigmas

    @property
    def is_homogeneous(self) -> bool:
        return False

    @property
    def argument(self) -> Any:
        return self.inner.name

    def __str__(self) -> str:
        use = f"rescaled by {plain_number(self.scale, 4)}" if self.is_estimated else "as given"
        if not self.inner.is_least_squares:
            return f"errors in x, {use}; in y, {self.inner.name} with {self._size()}"
        if not self.sigma_y:
            return f"errors in x and y, {use}; rss is chi-square"
        if not self.learns_y:
            return f"errors in x, {use}; y is exact; rss is chi-square"
        if not self.sd:
            return "errors in x, as given, which account for all the scatter"
        return (
            f"errors in x, as given; y has standard deviation {plain_number(self.sd, 4)}, estimated"
        )


# These take one curve, or a line for each of a stack.


def least_sigma(mean_sigma_x: Any, x_unit: Any, y_unit: Any) -> Any:
    """What stands for the sigma of an exact y."""
    return _EXACT * y_unit * (mean_sigma_x / x_unit + _EXACT * (mean_sigma_x == 0))


def rough_sigmas(sigma_x: Array, sigma_y: Array, x_unit: Any, y_unit: Any) -> Array:
    """Those of tangent rows, for a curve that crosses the range of y over that of x."""
    return np.hypot(sigma_y, sigma_x * (y_unit / x_unit))


def variance_ratio(
    residuals: Array, sigmas: Array, sigma_y: Any, freedom: Any, floor: Any
) -> tuple[Any, Any]:
    """The factor on sigma_y² at which the tangent rows' chi-square equals their `freedom`.

    Also the greatest share by which that changes a row's variance. NaN marks a missing row.
    """
    squares = np.fmax(np.square(residuals / sigma_y), 0)
    from_x = np.where(residuals == residuals, np.square(sigmas / sigma_y) - 1, math.inf).clip(0)
    ratio = np.ones(squares.shape[:-1])
    for _ in range(_STEPS):
        # Newton's method on the reciprocal of chi-square, which is nearly straight.
        weights = 1 / (ratio[..., None] + from_x)
        chi_square, fall = np.vecdot(squares, weights), np.vecdot(squares * weights, weights)
        step = (chi_square + 1e-300) * (chi_square / freedom - 1) / (fall + 1e-300)
        before, ratio = ratio, np.maximum(ratio + step, floor)
        if not (abs(ratio - before) > 1e-12 * ratio).any():
            break
    return ratio, abs(ratio - 1) / (1 + from_x.min(axis=-1))


def tangents_of(tape: Tape, points: Array, rows: Array) -> tuple[Array, float]:
    """`ErrorsInX._tangents` for a stack of a formula's curves, as `tangent_rows` has them."""
    out, work = np.empty((3, *rows.shape[1:])), np.empty((nearest.LINES, rows.shape[2]))
    probes, values = work[: nearest.POINTS], np.empty((nearest.POINTS, rows.shape[2]))
    room = work, probes.reshape(-1, 1), values.reshape(1, 1, -1), values
    return out, tangent_rows(*tape, np.zeros(tape.layout[MEMORY_SIZE]), rows, points, *room, out)


def is_line(model: Model | None, rows: Rows) -> bool:
    """Whether the model's curves are all the straight lines."""
    low, high = rows.x_range
    if model is None or model.size != 2 or not model.is_linear or rows.columns > 1 or low == high:
        return False
    x, generic = low + (high - low) * _PROBES, np.array([0.6, -1.3])
    first, last, *inside = model.evaluate(x, generic).tolist()
    pairs = zip(((x[2:] - low) / (high - low)).tolist(), inside, strict=True)
    return all(abs(first + t * (last - first) - y) < 1e-9 * abs(last - first) for t, y in pairs)


def _units(rows: Rows) -> tuple[float, float]:
    (left, right), (low, high) = rows.x_range, rows.y_range
    return right - left or abs(left) or 1.0, high - low or abs(low) or 1.0


def _sigma_x(rows: Rows) -> Array:
    assert rows.sigma_x is not None
    return rows.sigma_x


def _placed(rows: Rows, values: Array) -> Array:
    """One or more values of x for each row, beside the rows' responses and groups, if any."""
    if rows.columns == 1:
        return values
    return np.column_stack([values, np.resize(rows.x[:, 1:], (len(values), rows.columns - 1))])


def _tangent_rows(rows: Rows, work: Array) -> Rows:
    x = _placed(rows, work[nearest.POINTS])
    return reweighted(rows, work[nearest.SIGMAS], x=x, y=work[nearest.TARGETS])
