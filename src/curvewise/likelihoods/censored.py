"""Normal noise in which some rows are only limits: the Tobit model.

A measured row has the density φ(r)/s, where r = (y - μ)/s. A limit has the probability Φ(z) of its
side, where z = r below it and -r above it. With λ = φ(z)/Φ(z), its score is ∓λ/s and its weight
λ(λ + z)/s². An unknown scale is maximised anew for each curve, so that profiles allow for it.

Tobin (1958), Estimation of relationships for limited dependent variables, Econometrica 26, 24.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from curvewise.data.rows import Rows
from curvewise.data.weighting import in_order_of_x, reweighted, with_y
from curvewise.errors import FitError, InputError
from curvewise.kernels.arrays import EPSILON, Array
from curvewise.kernels.tobit import best_scales, deviances, differentiate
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
)
from curvewise.models.base import Model
from curvewise.present.wording import counted

# The weight of a limit that the curve is far beyond: at the optimum, and without a deviance.
LEAST_WEIGHT, _STEADY_WEIGHT = 1e-12, 1e-4
# A row's residual is nearly normal if the curve is this many sigmas inside the limits.
_CLEAR = 2.0
# With this many, it still tells of the size and the correlation of the noise.
_INSIDE = 0.5
# The factor on the sigma of a limit, in a start that rests on the measured rows.
_LOOSENED = 300.0


@dataclass(frozen=True)
class Censored(Likelihood):
    """The noise is `size` times the shape of the `inner` one. Working rows hold it whole.

    If it `learns_size`, that is the maximum likelihood's times `widening`, which makes up for the
    curve's parameters. `misfit` is the deviance there. Of the `count` rows, `below` and `above`
    are limits.
    """

    inner: Likelihood = GAUSSIAN
    size: float = 1.0
    below: float = 0.0
    above: float = 0.0
    learns_size: bool = field(default=False, repr=False)
    widening: float = field(default=1.0, repr=False)
    misfit: float = field(default=0.0, repr=False)
    count: int = field(default=0, repr=False)
    expects_weights: bool = field(default=False, repr=False)

    name = "censored"
    is_normal, scores_test_size = False, True

    @property
    def is_heteroscedastic(self) -> bool:  # type: ignore[override]
        return self.inner.is_heteroscedastic

    @property
    def starts_from_weights(self) -> bool:  # type: ignore[override]
        return self.inner.is_least_squares

    def bind(self, rows: Rows, rescale: bool) -> Self:
        sides, inner = _sides(rows), self.inner.bind(rows, rescale)
        below, above = int(np.sum(sides < 0)), int(np.sum(sides > 0))
        noise = type(self)(False, inner=inner, below=below, above=above, count=rows.n)
        if not inner.is_estimated:
            return noise
        if below + above == rows.n:
            raise InputError("Every row is a limit, which says nothing of the noise. Pass sigma.")
        ordered = in_order_of_x(rows)
        steps = np.diff(ordered.y, prepend=ordered.y[0]) / ordered.errors
        size = math.sqrt(0.5 * np.mean(np.square(steps[_sides(ordered) == 0]))) or 1.0
        return noise.having(size=size, learns_size=True, has_deviance=inner.is_least_squares)

    def initialise(self, rows: Rows, model: Model | None, fit: Fitter) -> Start:
        """From least squares that takes the limits for readings, or that all but ignores them.

        The first flattens a curve that goes far beyond a limit. The second may cross the limits.
        """
        sigmas, sides = np.full(rows.n, self.size) * rows.errors, _sides(rows)
        fits = [fit(reweighted(rows, sigmas))]
        if model is not None and not model.is_linear:  # Otherwise there is only one optimum.
            with suppress(FitError):
                fits.append(fit(reweighted(rows, loosened(sigmas, sides))))
        gaps = np.array([(rows.y - each.curve(rows.x)) / sigmas for each in fits])
        first = fits[most_likely(gaps, np.tile(sides, (len(fits), 1)), self.learns_size)]
        return Start(self._with_size(rows, first), first)

    def update(self, rows: Rows, fit: WorkingFit) -> Self:
        noise = self._with_size(rows, fit)
        if self.inner.is_least_squares:
            return noise
        # A step of EM: each limit stands in with the mean square that it leads one to expect.
        mean, sigmas, gaps = noise._standardised(rows, fit.curve)
        scores = tobit(gaps, _sides(rows))[0]
        squares = np.where(_sides(rows), np.maximum(1 + gaps * scores, 0), gaps * gaps)
        imputed = rows.replace(y=mean + sigmas * np.sqrt(squares), censored=None)
        moved = noise.having(inner=self.inner.update(imputed, fit))
        changes = moved._standardised(rows, fit.curve)[1] / sigmas
        return noise if changes.max() < 1.005 * changes.min() else moved._with_size(rows, fit)

    def _with_size(self, rows: Rows, fit: WorkingFit) -> Self:
        if not self.learns_size:
            return self
        if (freedom := (measured := self._measured(rows)) - fit.effective) < 0.5:
            raise FitError(
                f"With only {counted(measured, 'measured row')} beside the limits, the noise "
                "cannot be estimated. Pass sigma, or use a model with fewer parameters."
            )
        _, sigmas, gaps = self._standardised(rows, fit.curve)
        ratio, widening = self._ratio(rows, sigmas, gaps), math.sqrt(measured / freedom)
        size = self.size * ratio * widening / self.widening
        if self.misfit and abs(size / self.size - 1) < (1e-6 if self.has_deviance else 1e-3):
            return self
        misfit = float(deviance(gaps / ratio, _sides(rows)))
        return self.having(size=size, widening=widening, misfit=misfit)

    def fisher_rows(self, rows: Rows, curve: Mean) -> Rows:
        return self._working(rows, *self._standardised(rows, curve), self.widening)

    def newton_rows(self, rows: Rows, curve: Mean) -> Working:
        mean, sigmas, gaps = self._standardised(rows, curve)
        # A part of the rows, such as one group, leaves the size as it is.
        if not self.learns_size or rows.n != self.count:
            misfit = float(deviance(gaps, _sides(rows))) / self.widening**2
            return Working(self._working(rows, mean, sigmas, gaps, self.widening), misfit)
        # The exponential turns the deviance at the best scale into what would be a residual sum.
        ratio, measured = self._ratio(rows, sigmas, gaps), self._measured(rows)
        with np.errstate(all="ignore"):
            rise = (deviance(gaps / ratio, _sides(rows)) - self.misfit) / measured
            root = ratio * np.exp(0.5 * rise) / self.widening
            working = self._working(rows, mean, sigmas * ratio, gaps / ratio, 1 / root)
            return Working(working, float(measured * root * root))

    def _working(self, rows: Rows, mean: Array, sigmas: Array, gaps: Array, factor: float) -> Rows:
        scores, weights = tobit(gaps, _sides(rows))
        if self.expects_weights:
            weights = _expected_weights([(limit - mean) / sigmas for limit in _limits(rows)])
        weights = np.maximum(weights, LEAST_WEIGHT if self.has_deviance else _STEADY_WEIGHT)
        y = mean + sigmas * scores / weights
        return reweighted(rows, factor * sigmas / np.sqrt(weights, out=weights), y=y)

    def stabilised(self, rows: Rows) -> Self:
        return self.having(has_deviance=False)

    def beside_correlation(self, rows: Rows) -> Self:
        """Weights that depended on a row's own outcome would bias its neighbours' equations."""
        return self.having(has_deviance=False, expects_weights=True, is_estimated=self.learns_size)

    def coupling(self, rows: Rows, curve: Mean) -> Array | None:
        if not self.learns_size:
            return None
        _, sigmas, gaps = self._standardised(rows, curve)
        return scale_coupling(gaps, _sides(rows)) / (sigmas * self.widening)

    def finalise(self, rows: Rows, fit: WorkingFit) -> Fitted:
        _, sigmas, gaps = self._standardised(rows, fit.curve)
        sd = self.widening * math.sqrt(np.mean(np.square(sigmas)))
        inner = GAUSSIAN if self.inner.is_least_squares else self.inner
        fitted = self.having(inner=inner, log_occam=inner.log_occam)
        t_dof = self._measured(rows) - fit.effective if self.learns_size else math.inf
        rss = float(deviance(gaps, _sides(rows)))
        scale = 1.0
        if self.is_estimated:
            # Correlated rows understate the size, by as much as whitening raises their residuals.
            plain = np.square((fit.rows.y - fit.curve(fit.rows.x)) / fit.rows.errors).sum()
            scale = math.sqrt(fit.rss / plain) if plain else 1.0
        fitted = fitted.having(is_estimated=self.learns_size, scale=scale, sd=scale * sd)
        return Fitted(fitted, rss, scale, t_dof)

    def log_likelihood(self, rows: Rows, curve: Mean) -> float:
        (_, sigmas, gaps), sides = self._standardised(rows, curve), _sides(rows)
        volume = np.log(math.sqrt(2 * math.pi) * sigmas[sides == 0]).sum()
        return float(-0.5 * deviance(gaps, sides) - volume)

    def deviation(self, x: Array, mean: Array, sigma: Any) -> Any:
        return self.inner.having(scale=self.scale * self.size).deviation(x, mean, sigma)

    def scores(self, rows: Rows, curve: Mean) -> Scores:
        """A limit's is the mean of those that it allows."""
        mean, sigmas, gaps = self._standardised(rows, curve)
        (low, high), sigmas = _limits(rows), sigmas * self.widening
        usable = (np.minimum(mean - low, high - mean) > _CLEAR * sigmas) & (_sides(rows) == 0)
        return Scores(rows.x, mean, tobit(gaps / self.widening, _sides(rows))[0], sigmas, usable)

    def residuals(self, rows: Rows, curve: Mean) -> Array:
        """A limit's is the root of its deviance, in the units of y."""
        _, sigmas, gaps = self._standardised(rows, curve)
        signs = np.where(_sides(rows), _sides(rows), np.sign(gaps))
        return signs * sigmas * np.sqrt(deviance(gaps[:, None], _sides(rows)[:, None]))

    def as_measured(self, rows: Rows, curve: Mean) -> Rows:
        """Where the curve is inside the limits. A limit becomes its score, of unit variance."""
        mean, sigmas, gaps = self._standardised(rows, curve)
        low, high = ((limit - mean) / sigmas for limit in _limits(rows))
        is_inside = np.minimum(-low, high) > _INSIDE
        with np.errstate(all="ignore"):
            scores = tobit(gaps, _sides(rows))[0] / np.sqrt(_expected_weights([low, high]))
        y = np.where(is_inside, mean + sigmas * scores, rows.y)
        return with_y(rows, y).replace(censored=None).take(np.flatnonzero(is_inside))

    def around(self, noise: Likelihood) -> Likelihood:
        return Censored(inner=self.inner.around(noise))

    def observed(self, rows: Rows, y: Array) -> Rows:
        low, high = _limits(rows)
        return with_y(rows, y.clip(low, high)).replace(censored=(y >= high) - 1.0 * (y <= low))

    def _standardised(self, rows: Rows, curve: Mean) -> tuple[Array, Array, Array]:
        """The mean, the sigmas of the maximum likelihood, and the residuals over those."""
        mean, shape = curve(rows.x), self.inner.fisher_rows(rows, curve).errors
        sigmas = np.full(rows.n, self.size / self.widening * shape)
        return mean, sigmas, (rows.y - mean) / sigmas

    def _ratio(self, rows: Rows, sigmas: Array, gaps: Array) -> float:
        """The best factor on the sigmas, short of making them finer than the rounding of y."""
        least = 1e3 * EPSILON * (max(map(abs, rows.y_range)) or 1.0) / sigmas.mean()
        return float(np.fmax(best_scale(gaps, _sides(rows)), least))

    def _measured(self, rows: Rows) -> int:
        return rows.n - int(np.count_nonzero(_sides(rows)))

    @property
    def argument(self) -> Any:
        return self.inner.argument

    def __str__(self) -> str:
        sides = (self.below, "below"), (self.above, "above")
        limits = [f"{counted(int(n), 'row')} {side} a limit" for n, side in sides if n]
        return "; ".join([self.inner.name, *limits, self._size()])


# These take standardised residuals, with a curve in each line. NaN marks a missing point.


def tobit(gaps: Array, sides: Array) -> tuple[Array, Array]:
    """Each row's score and weight: its residual and 1 if it was measured."""
    scores, weights = np.empty(gaps.shape), np.empty(gaps.shape)
    differentiate(scores.ravel(), weights.ravel(), gaps.ravel(), sides.ravel())
    return scores, weights


def deviance(gaps: Array, sides: Array) -> Any:
    """-2 log(likelihood), less the logarithms of the sigmas."""
    terms = np.empty(gaps.shape)
    deviances(terms.ravel(), gaps.ravel(), sides.ravel())
    return terms.sum(axis=-1)


def best_scale(gaps: Array, sides: Array) -> Any:
    """The factor on the sigmas that is most likely."""
    scales, lines = np.empty(gaps.shape[:-1]), (-1, gaps.shape[-1])
    best_scales(scales.ravel(), gaps.ravel().reshape(lines), sides.ravel().reshape(lines))
    return scales


def loosened(sigmas: Any, sides: Array) -> Array:
    """Sigmas with which least squares all but ignores the limits."""
    return sigmas * np.where(sides, _LOOSENED, 1.0)


def most_likely(gaps: Array, sides: Array, learns_size: bool) -> Any:
    """The index of the best among rival curves, which lie along the first axis."""
    if len(gaps) == 1:
        return np.zeros(gaps.shape[1:-1], np.intp)
    ratios = best_scale(gaps, sides)[..., None] if learns_size else 1.0
    with np.errstate(all="ignore"):
        costs = deviance(gaps / ratios, sides) + 2 * (np.log(ratios) * (sides == 0)).sum(axis=-1)
    return np.fmin(costs, math.inf).argmin(axis=0)


def scale_coupling(gaps: Array, sides: Array) -> Array:
    """The information that each row's mean shares with the log scale, over the root of its own."""
    scores, weights = tobit(gaps, sides)
    shared = scores + weights * gaps
    return shared / np.sqrt(np.vecdot(gaps, shared) + 1e-300)[..., None]


def _expected_weights(limits: list[Array]) -> Array:
    """The mean weight of rows that have these lower and upper standardised limits."""
    from scipy.special import ndtr

    weights = np.ones(len(limits[0]))
    for side, gaps in zip((-1.0, 1.0), np.clip(limits, -40, 40), strict=True):
        if np.any(side * gaps < 40):  # As a rule there are limits on one side only.
            weights -= ndtr(-side * gaps) * (1 - tobit(gaps, np.full(len(gaps), side))[1])
    return weights


def _sides(rows: Rows) -> Array:
    return np.zeros(rows.n) if rows.censored is None else rows.censored


def _limits(rows: Rows) -> tuple[Array, Array]:
    """Each row's lower and upper limit. Where it shows none, the widest of the others serves."""
    below, above = _sides(rows) < 0, _sides(rows) > 0
    low = rows.y[below].min() if below.any() else -math.inf
    high = rows.y[above].max() if above.any() else math.inf
    # A row that was measured beyond the others' limit cannot have had it.
    low, high = np.where(rows.y < low, -math.inf, low), np.where(rows.y > high, math.inf, high)
    return np.where(below, rows.y, low), np.where(above, rows.y, high)
