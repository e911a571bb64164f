"""Noise whose size changes along x."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from curvewise.data.rows import Rows
from curvewise.errors import InputError
from curvewise.kernels import variance
from curvewise.kernels.arrays import Array
from curvewise.noise.base import Curve, Noise, Trial, Verdict, reweighted, typical_sigma
from curvewise.present.numbers import plain_number

_ROWS_PER_KNOT, _MOST_KNOTS, _FEWEST_ROWS = 5, 32, 6
# The equally likely sizes of the log variance's curvature, over a range of x of length one.
_ROUGHNESSES = np.geomspace(2, 256, 8)
# The noise has settled when no log variance moves by more than this.
_SETTLED = 2e-3


@dataclass(frozen=True)
class Varying(Noise):
    """Normal noise whose log variance is smooth: straight between `knots`, flat beyond them.

    The knots are quantiles of x, or of the curve's value if x has several columns. The `levels`
    at them are relative to `scale`. Their uncertainty multiplies the errors by `widening`, and
    leaves them `freedom` degrees of freedom.
    """

    knots: tuple[float, ...] = ()
    levels: tuple[float, ...] = ()
    widening: float = 1.0
    freedom: float = math.inf

    name = "varying"

    def bind(self, rows: Rows, rescale: bool) -> Self:
        if rows.has_sigma and not rescale:
            raise InputError(
                'noise="varying" learns the size of the noise, which sigma states. '
                "Leave out sigma, or add rescale=True to keep its ratios as a first guess."
            )
        if rows.n < _FEWEST_ROWS:
            raise InputError(
                f'noise="varying" needs at least {_FEWEST_ROWS} rows, not {rows.n}. Pass sigma.'
            )
        return Varying()

    def learn(self, rows: Rows, trial: Trial) -> Self:
        """One step of restricted maximum likelihood: a row counts for 1 - its leverage."""
        mean = trial.curve(rows.x)
        along = rows.x if rows.columns == 1 else mean
        knots = np.array(self.knots) if self.knots and rows.columns == 1 else _knots(along)
        squares = np.square((rows.y - mean) / rows.errors)
        typical = float(squares.mean())
        if len(knots) < 2 or not typical or trial.dof < 3:
            return self
        places = np.interp(along, knots, np.arange(len(knots)))
        leverages = np.clip(trial.variance(rows.x) / np.square(trial.rows.errors), 0, 1 - 1e-6)
        sums = np.zeros((2, 2, (len(knots) - 1) * variance.FINENESS + 1))
        variance.pool(sums[0], places, squares / typical + 1e-14, 1 - leverages)
        variance.pool(sums[1], places, leverages, leverages)
        found = _integrate(sums[0])
        levels = found.levels - math.log(np.exp(np.interp(along, knots, found.levels)).mean())
        if len(self.levels) == len(levels) and np.abs(levels - self.levels).max() < _SETTLED:
            return self
        common, own = _doubts(found.covariance, sums[1, 0])
        return self.having(
            knots=tuple(knots.tolist()),
            levels=tuple(levels.tolist()),
            widening=math.sqrt(1 + 2 * own),
            freedom=2 / common,
            log_occam=found.log_occam,
        )

    def restate(self, rows: Rows, curve: Curve) -> Rows:
        along = rows.x if rows.columns == 1 else curve(rows.x)
        return reweighted(rows, rows.errors * self._shape(along))

    def conclude(self, rows: Rows, trial: Trial) -> Verdict:
        fitted = self.having(scale=trial.scale, sd=trial.scale * typical_sigma(trial.rows))
        return Verdict(fitted, trial.rss, trial.scale * self.widening, min(trial.dof, self.freedom))

    def deviation(self, x: Array, mean: Array, sigma: Any) -> Any:
        return super().deviation(x, mean, sigma) * self._shape(x if x.ndim == 1 else mean)

    def _shape(self, along: Array) -> Array:
        if not self.knots:
            return np.ones(len(along))
        return np.exp(0.5 * np.interp(along, self.knots, self.levels))

    def __str__(self) -> str:
        if not self.knots:
            return f"varying, but with too little to learn from; {self._size()}"
        ratio = math.exp(0.5 * (max(self.levels) - min(self.levels)))
        return (
            f"varying by a factor of {plain_number(ratio, 3)}, learned from the data; "
            f"root mean square {plain_number(self.sd, 4)}"
        )


class _Posterior(NamedTuple):
    levels: Array
    covariance: Array
    log_occam: float


def _knots(along: Array) -> Array:
    distinct = np.unique(along)
    count = min(max(len(along) // _ROWS_PER_KNOT, 2), _MOST_KNOTS, len(distinct))
    return np.interp(np.linspace(0, len(distinct) - 1, count), np.arange(len(distinct)), distinct)


def _integrate(sums: Array) -> _Posterior:
    """The levels, with their roughness integrated out."""
    size = (sums.shape[1] - 1) // variance.FINENESS + 1
    stiffnesses, volumes = _priors(size)
    modes, roots = np.zeros((len(volumes), size)), np.empty((len(volumes), size, size))
    scores = -volumes
    for k, stiffness in enumerate(stiffnesses):
        modes[k] = modes[k - 1]
        scores[k] += variance.smooth(modes[k], roots[k], sums, stiffness)
    top = scores.max()
    weights = np.exp(scores - top)
    log_evidence = top + math.log(weights.mean())
    weights /= weights.sum()
    levels = weights @ modes
    apart = modes - levels
    covariance = np.tensordot(weights, roots @ roots.transpose(0, 2, 1), 1)
    covariance += apart.T * weights @ apart
    fine = _interpolation(size) @ levels
    at_levels = -0.5 * (sums[0] @ np.exp(-fine) + sums[1] @ fine)
    # Constant noise pays nothing for its level, so that share of the Occam factor is returned.
    return _Posterior(
        levels, covariance, log_evidence - at_levels + 0.5 * math.log(sums[1].sum() / 2)
    )


def _doubts(covariance: Array, leverages: Array) -> tuple[float, float]:
    """The variance of the log variance where the curve is determined: shared, and each row's own.

    The first makes the errors uncertain. The second makes the weights wrong, so that estimates
    vary more than they would under the right ones, and seem to vary less.
    """
    spreading = _interpolation(len(covariance))
    total = leverages.sum()
    shares = leverages / total if total else np.full(len(leverages), 1 / len(leverages))
    average = shares @ spreading
    common = float(average @ covariance @ average)
    return common, max(float(shares @ (spreading @ covariance * spreading).sum(axis=1)) - common, 0)


@cache
def _priors(size: int) -> tuple[list[float], Array]:
    stiffnesses = ((size - 1) ** 3 / _ROUGHNESSES**2).tolist()
    return stiffnesses, np.array([variance.log_prior_volume(size, each) for each in stiffnesses])


@cache
def _interpolation(size: int) -> Array:
    """The matrix from levels at the knots to levels at the points where rows are pooled."""
    points = np.arange((size - 1) * variance.FINENESS + 1) / variance.FINENESS
    return np.maximum(1 - np.abs(points[:, None] - np.arange(size)), 0)
