"""Relative noise: normal, with a standard deviation that is a power of the curve, above a floor.

    sd(μ)² = scale² (floor² + |μ / reference|^(2 power))

The curve is fitted by generalised least squares, with weights from the curve before. The power
and the floor are integrated out on a grid, under the restricted likelihood of the residuals.

Davidian and Carroll (1987), Variance function estimation, J. Am. Statist. Assoc. 82, 1079.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np

from curvewise.data.rows import Rows
from curvewise.data.weighting import reweighted
from curvewise.errors import FitError
from curvewise.kernels import variance
from curvewise.kernels.arrays import Array
from curvewise.kernels.threads import in_blocks
from curvewise.likelihoods.base import Family, Likelihood, Mean, WorkingFit
from curvewise.likelihoods.heteroscedastic import LearnedWeights, squares_and_freedoms
from curvewise.present.numbers import plain_number

# Rows are pooled at levels -log|μ / reference|, which are `_STEP` apart.
_STEP, _LEVELS = 0.25, 113
# The grid: each power, with each level at which the floor takes over (its knee).
_POWERS, _KNEES = (
    grid.ravel() for grid in np.meshgrid(np.arange(0.1, 1.85, 0.1), np.arange(-2.0, 28.0, 0.5))
)
# Counts have the power 0.5, and a constant coefficient of variation has 1.
_POWER_PRIOR = -0.5 * np.square((_POWERS - 0.85) / 0.35)
# How closely one power and floor are made to follow the posterior's variances.
_SHARPNESS = 2000.0
_CACHED_ROWS = 1 << 14


@dataclass(frozen=True)
class Relative(LearnedWeights):
    """Where the curve is at `reference`, its largest size, the noise above the floor is `scale`."""

    power: float = 0.0
    floor: float = 0.0
    reference: float = 1.0

    name = "relative"
    # With several responses: the column of x that numbers them, and the unit of each.
    peaks: ClassVar[tuple[int, tuple[float, ...]] | None] = None
    # The noise has settled when no row's sigma changes by a larger share.
    _settled: ClassVar[float] = 3e-3

    def update(self, rows: Rows, fit: WorkingFit) -> Self:
        mean = fit.curve(rows.x)
        if (
            not (reference := float(np.abs(heights := self._heights(rows.x, mean)).max()))
            or not fit.rss
            or not fit.dof
        ):
            return self
        noise = self.having()
        if self.is_known or not self.is_pooled:
            noise = self.having(reference=reference)._learned(rows, fit, mean)
        if not self.power:
            return noise
        changes = rows.errors * noise._shape(heights) / fit.rows.errors
        return self if changes.max() < changes.min() * (1 + self._settled) else noise

    def _learned(self, rows: Rows, fit: WorkingFit, mean: Array) -> Self:
        least = math.exp(-_STEP * (_LEVELS - 1.001))

        def place(heights: Array) -> Array:
            return np.log(np.maximum(np.abs(heights) / self.reference, least)) / -_STEP

        places = in_blocks(place, self._heights(rows.x, mean), _CACHED_ROWS)
        sums = np.zeros((2, used := int(places.max()) + 2))
        variance.pool(sums, places, *squares_and_freedoms(rows, fit, mean))
        squares, freedoms = sums
        # A floor below all the rows cannot be seen, so it is taken to be not far below them.
        log_prior = _POWER_PRIOR - np.maximum(_KNEES - _STEP * places.max() - 2, 0)
        log_prior -= math.log(np.exp(log_prior).sum())
        weights, scales, log_evidence = _posterior(squares, freedoms, log_prior)
        # The mean of each variance's posterior, so that a noise known badly is not trusted.
        variances, precisions, _ = (table[:used] for table in _tables())
        expected, shares = variances @ (weights * scales), freedoms / freedoms.sum()
        nearest = _posterior(_SHARPNESS * shares * expected, _SHARPNESS * shares, log_prior)[0]
        power = float(nearest @ _POWERS)
        noise = self.having(power=power, floor=math.exp(-nearest @ (_POWERS * _KNEES)))
        shape = np.square(noise._shape(self.reference * np.exp(-_STEP * np.arange(used))))
        at_shape = freedoms.sum() * math.log(squares @ (1 / shape)) + freedoms @ np.log(shape)
        doubt = shares @ (expected * (precisions @ (weights / scales)))
        return noise.having(widening=math.sqrt(doubt), log_occam=log_evidence + 0.5 * at_shape)

    def fisher_rows(self, rows: Rows, curve: Mean) -> Rows:
        return reweighted(rows, rows.errors * self._shape(self._heights(rows.x, curve(rows.x))))

    def deviation(self, x: Array, mean: Array, sigma: Any) -> Any:
        return super().deviation(x, mean, sigma) * self._shape(self._heights(x, mean))

    def family(self, rows: Rows, means: Array) -> Family | None:
        """By the power, and the level at which the floor takes over."""
        noise = self.having(reference=float(abs(means).max()))
        depth = math.log(noise.reference / np.quantile(abs(means[means != 0]), 0.05))
        return Family(
            [(_POWERS.min(), _POWERS.max()), (_KNEES.min(), min(depth + 2, _KNEES.max()))],
            lambda shape: noise.having(power=float(shape[0]), floor=math.exp(-shape.prod())),
        )

    def sigmas_of_curves(self, x: Array, means: Array) -> Any:
        return self._shape(means)

    def _heights(self, x: Array, mean: Array) -> Array:
        if self.peaks is None:
            return mean
        return mean / np.array(self.peaks[1])[x[:, self.peaks[0]].astype(int)]

    def _shape(self, mean: Array) -> Array:
        def shape(part: Array) -> Array:
            sizes = np.abs(part / self.reference) ** self.power
            return np.sqrt(self.floor**2 + sizes * sizes) if self.floor else sizes

        return in_blocks(shape, mean, _CACHED_ROWS) if np.ndim(mean) == 1 else shape(mean)

    def __str__(self) -> str:
        if not self.power:
            return f"{self.name}, but with too little to learn from; {self._size()}"
        if self.is_pooled and not self.sd:
            return f"relative, to the power {self.power:.2f}; {self._size()}"
        scale = self.scale / self.widening
        return (
            f"relative; standard deviation {plain_number(scale / self.reference**self.power, 3)}"
            f"*|curve|^{self.power:.2f}, above a floor of {plain_number(scale * self.floor, 2)}"
        )


@dataclass(frozen=True)
class Proportional(Relative):
    """A constant coefficient of variation: the power is 1, and there is no floor."""

    name = "proportional"
    is_known = True
    _settled = 1e-6
    family = Likelihood.family

    def sigmas_of_curves(self, x: Array, means: Array) -> Any:
        return abs(means) / np.fmax.reduce(abs(means), axis=1, keepdims=True)

    def _learned(self, rows: Rows, fit: WorkingFit, mean: Array) -> Self:
        if not mean.all():
            raise FitError(
                'The curve is zero at a row, where noise="proportional" allows no noise. '
                'Use noise="relative", which has a floor.'
            )
        return self.having(power=1.0)

    def __str__(self) -> str:
        return f"proportional; standard deviation {100 * self.scale / self.reference:.3g}% of y"


def _posterior(squares: Array, freedoms: Array, log_prior: Array) -> tuple[Array, Array, float]:
    """The weight and the scale² of each node of the grid, and the log evidence."""
    _, precisions, logs = (table[: len(squares)] for table in _tables())
    scales = squares @ precisions
    scores = log_prior - 0.5 * (freedoms.sum() * np.log(scales) + freedoms @ logs)
    weights = np.exp(np.maximum(scores - (top := scores.max()), -200))
    return weights / weights.sum(), scales, top + math.log(weights.sum())


@cache
def _tables() -> tuple[Array, Array, Array]:
    """The variance at each level and node, its reciprocal and its logarithm."""
    levels = _STEP * np.arange(_LEVELS)[:, None]
    variances = np.exp(-2 * _POWERS * levels) + np.exp(-2 * _POWERS * _KNEES)
    return variances, 1 / variances, np.log(variances)
