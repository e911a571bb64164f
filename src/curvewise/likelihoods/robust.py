"""Robust regression: an M-estimator with Student's t, started from least trimmed squares.

The scale is fixed by the start, as in an MM-estimator, and the errors are a sandwich estimate.

Yohai (1987), High breakdown-point and high efficiency robust estimates for regression,
Ann. Statist. 15, 642.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from curvewise.data.rows import Rows
from curvewise.data.weighting import in_order_of_x, reweighted, rounding_sd, typical_sigma, with_y
from curvewise.kernels.arrays import Array
from curvewise.likelihoods.base import (
    Fitted,
    Fitter,
    Likelihood,
    Mean,
    Scores,
    Start,
    WorkingFit,
)
from curvewise.likelihoods.distribution import Distribution, Row, greater_of, lesser_of
from curvewise.likelihoods.trimmed_squares import least_scale, trimmed_fit
from curvewise.models.base import Model
from curvewise.models.formula.functions import log, sqrt
from curvewise.models.formula.graph import Node

# The degrees of freedom of the t, and a floor under its density as a share of the peak.
_TAIL, _GROSS = 4.0, 0.01
# The squared residual from which a row's information is in doubt.
_SUSPECT = 6.25
# The means of ψ' and ψ² for normal residuals, where ψ is the slope of -log(density).
_MEAN_SLOPE, _MEAN_SQUARE = 0.758245811770727, 0.630098357297288
# The mean of ψ' with the floor that Newton's steps give it.
_MEAN_FLOORED = 0.769427
# The residual, over the scale, at which a row keeps half of a level weight; and what such
# weights multiply the errors by.
_DOUBTFUL, _WEIGHTING_COST = 3.3, 1.02


class _Student:
    """For a residual z: z², the density, the weight ψ(z)/z, and the slope ψ'(z) over that."""

    def __init__(self, mean: Node, row: Row) -> None:
        self.squared = lesser_of(((row.y - mean) / (row.scale * row.sigma)) ** 2, 1e40)
        ratio = _TAIL / (_TAIL + self.squared)
        density = ratio * ratio * sqrt(ratio)
        belief, self.density = density / (density + _GROSS), (density + _GROSS) / (1 + _GROSS)
        self.weight = ratio * belief * ((_TAIL + 1) / _TAIL)
        self.bend = 2 * ratio - 1 - (_TAIL + 1) * (1 - ratio) * (1 - belief)
        self.discount = sqrt(1 + (self.squared / _SUSPECT) ** 2)


def _sandwich_terms(mean: Node, row: Row) -> tuple[Node, ...]:
    """The row's share of the information, ψ', ψ² and its squared residual."""
    t = _Student(mean, row)
    squared = ((row.y - mean) / row.sigma) ** 2
    return 1 / t.discount, t.weight * t.bend, t.weight**2 * t.squared, squared


@dataclass(frozen=True)
class Robust(Distribution):
    """Student's t with four degrees of freedom, whose `scale` is that of the ordinary rows.

    Its density has a floor, without which outliers to one side would bias a fit of many rows.
    The likelihood's own scale would break down at 20% of outliers, so the ordinary rows are
    found first. They leave `freedom` to estimate the scale.
    """

    freedom: float = 0.0

    name = "robust"
    discounts_outliers = scores_test_size = True
    starts_from_weights = False

    @property
    def starts_from_trimming(self) -> bool:  # type: ignore[override]
        return self.has_deviance

    @staticmethod
    def deviance(mean: Node, row: Row) -> Node:
        """Scaled to match least squares, on average, for normal residuals."""
        return -2 / _MEAN_SLOPE * row.scale**2 * log(_Student(mean, row).density)

    @classmethod
    def score(cls, mean: Node, row: Row) -> Node:
        """By hand, since the differentiator's would underflow in units far from 1."""
        return (row.y - mean) / row.sigma * _Student(mean, row).weight / row.sigma / _MEAN_SLOPE

    @staticmethod
    def variance(mean: Node, row: Row) -> Node:
        """Only outliers lose weight."""
        return row.sigma**2 * _Student(mean, row).discount

    @classmethod
    def newton_sigma(cls, mean: Node, row: Row) -> Node:
        t = _Student(mean, row)
        # The true curvature is negative in the tails.
        return row.sigma * sqrt(_MEAN_FLOORED / (t.weight * greater_of(t.bend, 0.05)))

    def arrange(self, rows: Rows) -> Rows:
        return in_order_of_x(rows)

    def initialise(self, rows: Rows, model: Model | None, fit: Fitter) -> Start:
        # These many rows give the scale to three digits, and splitting them needs sorts.
        is_sampled = model is not None and model.is_pointwise and not rows.is_coded
        sample = rows.sample(max(1 << 17, 200 * model.size)) if model and is_sampled else rows
        first = trimmed_fit(sample, model, fit, self.is_estimated)
        noise = self.having(freedom=max(first.rows.n * rows.n / sample.n - first.effective, 0.0))
        if self.is_estimated:
            noise = noise.having(scale=max(first.scale, least_scale(first.rows)))
        # Student's t would be drawn to the steps of coarsely rounded readings.
        is_coarse = math.sqrt(12) * rounding_sd(rows) > noise.scale * typical_sigma(rows)
        return Start(noise.stabilised(rows) if is_coarse and self.has_deviance else noise, first)

    def stabilised(self, rows: Rows) -> "Robust":
        return _LevelWeights(**self.state)

    def beside_correlation(self, rows: Rows) -> "Robust":
        return Imputed(**self.state)

    def finalise(self, rows: Rows, fit: WorkingFit) -> Fitted:
        count, slope, pull, rss = self.add_up(_sandwich_terms, fit.curve(rows.x), rows).tolist()
        fitted = self.having(sd=self.scale * typical_sigma(rows))
        if self.scale == math.inf:
            return Fitted(fitted, rss, math.inf, 0.0)
        scale = float(self._sandwich(count, slope, pull, fit.effective, self.freedom))
        # A sandwich is a noisier estimate than a plain variance of the same rows.
        return Fitted(fitted, rss, scale, 0.7 * self.freedom if self.is_estimated else math.inf)

    def error_factors(
        self, mean: Array, y: Array, sigma: Array, effective: int, freedom: Any
    ) -> Array:
        """The scale of `finalise` for a stack of curves."""
        count, slope, pull = self.compute(_sandwich_terms, mean, y, sigma)[:3].sum(axis=-1)
        return self._sandwich(count, slope, pull, effective, freedom)

    def _sandwich(self, count: Any, slope: Any, pull: Any, effective: float, freedom: Any) -> Any:
        if self.is_estimated:
            # Residuals are smaller than the noise, which lowers ψ² and raises ψ'.
            pull = pull * (1 + effective / freedom)
        else:
            pull = np.maximum(pull, _MEAN_SQUARE * count)
        return self.scale * np.sqrt(pull * count) / np.maximum(slope, 0.2 * count)

    def deviation(self, x: Array, mean: Array, sigma: object) -> object:
        return Likelihood.deviation(self, x, mean, sigma)

    def log_likelihood(self, rows: Rows, curve: Mean) -> float | None:
        if self.scale == math.inf:
            return None
        constant = math.lgamma(0.5 * _TAIL + 0.5) - math.lgamma(0.5 * _TAIL)
        constant -= 0.5 * math.log(_TAIL * math.pi) + math.log(self.scale)
        squares = np.square((rows.y - curve(rows.x)) / (self.scale * rows.errors))
        tails = 0.5 * (_TAIL + 1) * np.log1p(squares / _TAIL).sum()
        return float(rows.n * constant - rows.totals.log_sigmas - tails)

    def scores(self, rows: Rows, curve: Mean) -> Scores:
        """Discounted rows are those that normal noise would reach in one fit in a hundred."""
        from scipy.special import ndtri

        scores = super().scores(rows, curve)
        return scores._replace(usable=np.abs(scores.values) <= -ndtri(0.005 / rows.n))

    def simulate(self, rows: Rows, curve: Mean, rng: np.random.Generator) -> Rows:
        """Outliers follow no law, so the residuals are drawn from those that were seen."""
        mean = curve(rows.x)
        seen = np.sort((rows.y - mean) / rows.errors)
        return with_y(rows, mean + rows.errors * rng.choice(seen, rows.n))

    def __str__(self) -> str:
        return f"robust (Student t); the ordinary rows have {self._size()}"


class _LevelWeights(Robust):
    """Weights that are level over all the ordinary rows, for choosing how smooth a curve is.

    Student's t would favour the rows that a flexible curve happens to be near, and so reward it
    for following the noise.
    """

    has_deviance = False

    def fisher_rows(self, rows: Rows, curve: Mean) -> Rows:
        sizes = np.abs(rows.y - curve(rows.x)) / (self.scale * rows.errors)
        # An outlier is left one sigma away. Any nearer, it would vouch for too small a noise.
        return reweighted(rows, rows.errors * np.minimum(_widening(sizes), np.maximum(sizes, 1)))

    def finalise(self, rows: Rows, fit: WorkingFit) -> Fitted:
        fitted, rss, _, t_dof = super().finalise(rows, fit)
        fitted = Robust(**fitted.state).having(has_deviance=False)
        return Fitted(fitted, rss, _WEIGHTING_COST * self.scale, t_dof)


class Imputed(Robust):
    """Under serial correlation, an outlier's residual gives way to that of its neighbours.

    A weight of zero would cut the series there, and whitening would take the cut for a signal.
    """

    has_deviance = False

    def stabilised(self, rows: Rows) -> "Robust":
        return self

    def fisher_rows(self, rows: Rows, curve: Mean) -> Rows:
        mean, places = curve(rows.x), np.arange(rows.n)
        gaps = (rows.y - mean) / rows.errors
        weights = _widening(np.abs(gaps) / self.scale) ** -2
        neighbours = np.pad(weights * gaps, 1, "reflect"), np.pad(weights, 1, "reflect")
        near, support = (values[places] + values[places + 2] for values in neighbours)
        imputed = weights * gaps + (1 - weights) * near / np.maximum(support, 1)
        return rows.replace(y=mean + rows.errors * imputed)

    def finalise(self, rows: Rows, fit: WorkingFit) -> Fitted:
        fitted, rss, _, _ = super().finalise(rows, fit)
        # Imputed rows add nothing to the information, nor to the residual sum.
        ordinary = min((self.freedom + fit.effective) / rows.n, 1.0)
        scale = _WEIGHTING_COST * fit.scale / ordinary
        return Fitted(fitted, rss, scale, fit.dof * ordinary)


def _widening(sizes: Array) -> Array:
    return np.hypot(1, np.minimum(sizes / _DOUBTFUL, 1e30) ** 4)
