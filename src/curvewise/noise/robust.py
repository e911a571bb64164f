"""Noise with outliers."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from curvewise.data.rows import Rows
from curvewise.kernels.arrays import Array
from curvewise.kernels.reweighting import MEAN_SQUARE, TAIL, restate_student, steer_student
from curvewise.kernels.steering import STUDENT
from curvewise.models.base import Model
from curvewise.noise.base import (
    Compiled,
    Curve,
    Fitter,
    Noise,
    Opening,
    Restated,
    Scores,
    Trial,
    Verdict,
    in_order_of_x,
    reweighted,
    typical_sigma,
    with_y,
)
from curvewise.noise.trimming import least_scale, trimmed_fit

# The residual, over the scale, at which a row keeps half of a level weight; and what such
# weights multiply the errors by.
_DOUBTFUL, _WEIGHTING_COST = 3.3, 1.02


@dataclass(frozen=True)
class Robust(Noise):
    """Student's t with four degrees of freedom, whose `scale` is that of the ordinary rows.

    Its density has a floor, without which outliers to one side would bias a fit of many rows.
    The ordinary rows, and the curve to start from, are found first and by other means, since the
    likelihood's own scale would break down at 20% of outliers. They leave `freedom` to estimate
    the scale.
    """

    freedom: float = 0.0

    name = "robust"
    is_normal = False

    def arrange(self, rows: Rows) -> Rows:
        return in_order_of_x(rows)

    def open(self, rows: Rows, model: Model | None, fit: Fitter) -> Opening:
        trial = trimmed_fit(rows, model, fit, self.is_estimated)
        noise = self.having(freedom=max(trial.rows.n - trial.effective, 0.0))
        if self.is_estimated:
            noise = noise.having(scale=max(trial.scale, least_scale(trial.rows)))
        return Opening(noise, trial)

    def inexact(self, rows: Rows) -> "Robust":
        return _Weighted(**self.state)

    def restate(self, rows: Rows, curve: Curve) -> Rows:
        return self._by(restate_student, rows, curve(rows.x))[0]

    def steer(self, rows: Rows, curve: Curve) -> Restated:
        return Restated(*self._by(steer_student, rows, curve(rows.x)))

    def compiled(self, rows: Rows) -> Compiled:
        return Compiled(STUDENT, self.scale, sigma_y=np.full(rows.n, rows.errors))

    def conclude(self, rows: Rows, trial: Trial) -> Verdict:
        """The errors are those of a sandwich estimate, which does not take the t on trust."""
        mean = trial.curve(rows.x)
        gaps = (rows.y - mean) / rows.errors
        fitted, rss = self.having(sd=self.scale * typical_sigma(rows)), float(gaps @ gaps)
        if self.scale == math.inf:
            return Verdict(fitted, rss, math.inf, 0.0)
        count, slope, pull = self._by(restate_student, rows, mean)[1]
        if self.is_estimated:
            # Residuals are smaller than the noise, and so seem to pull less and hold harder.
            pull *= 1 + trial.effective / self.freedom
        else:
            pull = max(pull, MEAN_SQUARE * count)
        scale = self.scale * math.sqrt(pull * count) / max(slope, 0.2 * count)
        # A sandwich is a noisier estimate than a plain variance of the same rows.
        return Verdict(fitted, rss, scale, 0.7 * self.freedom if self.is_estimated else math.inf)

    def log_likelihood(self, rows: Rows, curve: Curve) -> float | None:
        if self.scale == math.inf:
            return None
        constant = math.lgamma(0.5 * TAIL + 0.5) - math.lgamma(0.5 * TAIL)
        constant -= 0.5 * math.log(TAIL * math.pi) + math.log(self.scale)
        squares = np.square((rows.y - curve(rows.x)) / (self.scale * rows.errors))
        tails = 0.5 * (TAIL + 1) * np.log1p(squares / TAIL).sum()
        return float(rows.n * constant - rows.totals.log_sigmas - tails)

    def scores(self, rows: Rows, curve: Curve) -> Scores:
        """Discounted rows are those that normal noise would reach in one fit in a hundred."""
        from scipy.special import ndtri

        scores = super().scores(rows, curve)
        return scores._replace(usable=np.abs(scores.values) <= -ndtri(0.005 / rows.n))

    def simulate(self, rows: Rows, curve: Curve, rng: np.random.Generator) -> Rows:
        """Outliers follow no law, so the residuals are drawn from those that were seen."""
        mean = curve(rows.x)
        seen = np.sort((rows.y - mean) / rows.errors)
        return with_y(rows, mean + rows.errors * rng.choice(seen, rows.n))

    def _by(self, kernel: Callable[..., Any], rows: Rows, mean: Array) -> tuple[Rows, Any]:
        targets, sigmas = np.empty((2, rows.n))
        sigmas[:] = rows.errors
        found = kernel(targets, sigmas, rows.y, mean, self.scale)
        return reweighted(rows, sigmas, y=targets), found

    def __str__(self) -> str:
        return f"robust (Student t); the ordinary rows have {self._size()}"


class _Weighted(Robust):
    """For curves whose suppleness is chosen from the rows, which must then keep their real y.

    Student's t would favour the rows that such a curve happens to be near, and so draw it
    nearer. These weights are level over all the ordinary rows.
    """

    def restate(self, rows: Rows, curve: Curve) -> Rows:
        sizes = np.abs(rows.y - curve(rows.x)) / (self.scale * rows.errors)
        widening = np.hypot(1, np.minimum(sizes / _DOUBTFUL, 1e40) ** 4)
        # An outlier is left one sigma away. Any nearer, it would vouch for too small a noise.
        return reweighted(rows, rows.errors * np.minimum(widening, np.maximum(sizes, 1)))

    def conclude(self, rows: Rows, trial: Trial) -> Verdict:
        fitted, rss, _, t_dof = super().conclude(rows, trial)
        return Verdict(Robust(**fitted.state), rss, _WEIGHTING_COST * self.scale, t_dof)
