"""Heteroscedastic noise: normal, with a log variance that is a smooth function of x.

The function is fitted to the squared residuals by restricted maximum likelihood.

Verbyla (1993), Modelling variance heterogeneity: residual maximum likelihood and diagnostics,
J. R. Statist. Soc. B 55, 493.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from curvewise.data.rows import Rows
from curvewise.data.weighting import (
    argsort,
    edges_of_ties,
    first_column,
    in_order_of_x,
    reweighted,
    tied_variances,
    typical_sigma,
)
from curvewise.errors import InputError
from curvewise.kernels import variance
from curvewise.kernels.arrays import Array
from curvewise.likelihoods.base import Family, Fitted, Likelihood, Mean, WorkingFit
from curvewise.present.numbers import plain_number

_FEWEST_ROWS, _MANY_ROWS, _KNOTS, _POOLED_KNOTS = 6, 400, (20, 48), 14
# Over a range of length one: how far the log variance may rise, and how sharply it may bend.
_RISE, _ROUGHNESSES = 20.0, (2.0, 5.0, 12.0, 30.0, 80.0, 200.0, 500.0)
# How far beyond an end the noise may extrapolate to nothing.
_OFFSETS = (0.003, 0.015, 0.08)
# The noise has settled when no log variance moves by more than this.
_SETTLED = 2e-3


@dataclass(frozen=True)
class LearnedWeights(Likelihood):
    """Normal noise whose size in each row is learned from the residuals.

    Sizes are raised where they are uncertain, which the scale that a fit finds would undo, so
    that is multiplied by `widening`.
    """

    widening: float = 1.0

    is_heteroscedastic = True

    def bind(self, rows: Rows, rescale: bool) -> Self:
        if rows.has_sigma and not rescale:
            raise InputError(
                f'noise="{self.name}" learns the size of the noise, which sigma states. '
                "Leave out sigma, or add rescale=True to keep its ratios as a first guess."
            )
        if rows.n < _FEWEST_ROWS:
            raise InputError(
                f'noise="{self.name}" needs at least {_FEWEST_ROWS} rows, not {rows.n}. Pass sigma.'
            )
        return self if self.is_pooled else type(self)()

    def finalise(self, rows: Rows, fit: WorkingFit) -> Fitted:
        scale = fit.scale * self.widening
        fitted = self.having(scale=scale, sd=fit.scale * typical_sigma(fit.rows))
        return Fitted(fitted, fit.rss, scale, fit.dof)


def squares_and_freedoms(rows: Rows, fit: WorkingFit, mean: Array) -> tuple[Array, Array]:
    """Each squared residual, on average 1, and what it counts for: 1 less its leverage."""
    freedoms, squares = 1 - fit.variance(rows.x) / np.square(fit.rows.errors), rows.y - mean
    # A fitted row's variance is infinite only if the parameters have almost no effect on it.
    freedoms[freedoms == -math.inf] = 1
    freedoms.clip(1e-6, 1, out=freedoms)
    squares *= squares
    if np.any(tied := rows.of_y(tied_variances)):
        squares = np.maximum(squares, freedoms * tied)
    squares /= np.square(rows.errors)
    return squares / (squares.mean() or 1.0) + 1e-24, freedoms


@dataclass(frozen=True)
class Heteroscedastic(LearnedWeights):
    """Normal noise whose log variance is smooth: straight between `knots`, flat beyond them.

    The knots are quantiles of x, or if it `follows_curve`, of the curve's value. The `levels`
    at them are relative to `scale`.
    """

    knots: tuple[float, ...] = ()
    levels: tuple[float, ...] = ()
    follows_curve: bool = False

    name = "varying"

    def bind(self, rows: Rows, rescale: bool) -> Self:
        return super().bind(rows, rescale).having(follows_curve=rows.own_columns > 1)

    def arrange(self, rows: Rows) -> Rows:
        """Interpolation is several times as fast along rising x."""
        return rows if self.follows_curve else in_order_of_x(rows)

    def update(self, rows: Rows, fit: WorkingFit) -> Self:
        """One step of restricted maximum likelihood: a row counts for 1 - its leverage."""
        if self.is_pooled:
            return self
        mean = fit.curve(rows.x)
        along = mean if self.follows_curve else first_column(rows.x)
        knots = np.array(self.knots) if self.knots and not self.follows_curve else _knots(along)
        if knots[0] == knots[-1] or not fit.rss or fit.dof < 3:
            return self
        places = np.interp(along, knots, variance.FINENESS * np.arange(len(knots)))
        squares, freedoms = squares_and_freedoms(rows, fit, mean)
        sums = np.zeros((2, (len(knots) - 1) * variance.FINENESS + 1))
        variance.pool(sums, places, squares + 1e-14, freedoms)
        found = _integrate(sums)
        # The mean of each variance's posterior, so that a noise known badly is not trusted.
        caution = 0.5 * found.variances
        levels = found.levels + caution
        levels -= math.log(np.exp(np.interp(along, knots, levels)).mean())
        if len(self.levels) == len(levels) and np.abs(levels - self.levels).max() < _SETTLED:
            return self
        undone = sums[1] @ np.exp(-_interpolation(len(knots)) @ caution) / sums[1].sum()
        return self.having(
            knots=tuple(knots.tolist()),
            levels=tuple(levels.tolist()),
            widening=1 / math.sqrt(undone),
            log_occam=found.log_occam,
        )

    def fisher_rows(self, rows: Rows, curve: Mean) -> Rows:
        along = curve(rows.x) if self.follows_curve else first_column(rows.x)
        return reweighted(rows, rows.errors * self._shape(along))

    def deviation(self, x: Array, mean: Array, sigma: Any) -> Any:
        shape = self._shape(mean if self.follows_curve else first_column(x))
        return super().deviation(x, mean, sigma) * shape

    def family(self, rows: Rows, means: Array) -> Family:
        along = np.unique(means if self.follows_curve else first_column(rows.x))
        knots = np.quantile(along, np.linspace(0, 1, min(len(along), _POOLED_KNOTS)))
        noise = self.having(knots=tuple(knots.tolist()))
        limits = [(-_RISE, _RISE)] * len(knots)
        return Family(limits, lambda levels: noise.having(levels=tuple(levels.tolist())))

    def sigmas_of_curves(self, x: Array, means: Array) -> Any:
        return self._shape(means if self.follows_curve else x[..., 0])

    def _shape(self, along: Array) -> Array:
        if not self.knots:
            return np.ones(len(along))
        return np.exp(0.5 * np.interp(along, self.knots, self.levels))

    def __str__(self) -> str:
        if not self.knots:
            return f"varying, but with too little to learn from; {self._size()}"
        ratio = math.exp(0.5 * (max(self.levels) - min(self.levels)))
        size = f"root mean square {plain_number(self.sd, 4)}" if self.sd else self._size()
        return f"varying by a factor of {plain_number(ratio, 3)}, learned from the data; {size}"


class _Posterior(NamedTuple):
    levels: Array
    variances: Array
    log_occam: float


def _knots(along: Array) -> Array:
    distinct = along[argsort(along)]
    distinct = distinct[edges_of_ties(distinct)[:-1]]
    places = _ranks(_KNOTS[len(along) > _MANY_ROWS]) * (len(distinct) - 1)
    return np.interp(places, np.arange(len(distinct)), distinct)


def _integrate(sums: Array) -> _Posterior:
    """The levels, with their roughness integrated out."""
    size = (sums.shape[1] - 1) // variance.FINENESS + 1
    precisions, constants = _priors(size)
    modes, roots = np.zeros((len(constants), size)), np.empty(precisions.shape)
    scores = constants.copy()
    for k, precision in enumerate(precisions):
        modes[k] = modes[k - 1]
        scores[k] += variance.smooth(modes[k], roots[k], sums, precision)
    top = scores.max()
    weights = np.exp(scores - top)
    log_evidence = top + math.log(weights.sum())
    weights /= weights.sum()
    levels = weights @ modes
    variances = weights @ (np.square(roots).sum(axis=2) + np.square(modes - levels))
    fine = _interpolation(size) @ levels
    at_levels = -0.5 * (sums[0] @ np.exp(-fine) + sums[1] @ fine)
    # Constant noise pays nothing for its level, so that share of the Occam factor is returned.
    return _Posterior(
        levels, variances, log_evidence - at_levels + 0.5 * math.log(sums[1].sum() / 2)
    )


@cache
def _priors(size: int) -> tuple[Array, Array]:
    """The precisions of the levels, and the log of each one's chance and normaliser.

    Each lets the log variance be straight at no cost: along the ranks, or along the log of the
    distance from a point beyond one end, as when the noise is a constant plus a share of x.
    """
    ranks = _ranks(size)
    axes = [(ranks, roughness, 0.5 / len(_ROUGHNESSES)) for roughness in _ROUGHNESSES]
    for offset in _OFFSETS:
        bent = np.log1p(ranks / offset) / math.log1p(1 / offset)
        axes += [(axis, _ROUGHNESSES[0], 0.25 / len(_OFFSETS)) for axis in (bent, 1 - bent[::-1])]
    precisions, constants = [], []
    for axis, roughness, chance in axes:
        steps = np.diff(axis)
        slopes = np.diff(np.eye(size), axis=0) / steps[:, None]
        bends = np.diff(slopes, axis=0) / np.sqrt(0.5 * (steps[1:] + steps[:-1]))[:, None]
        precision = bends.T @ bends / roughness**2 + slopes.T * steps @ slopes / _RISE**2
        precisions.append(precision)
        constants.append(math.log(chance) + 0.5 * np.linalg.slogdet(precision[1:, 1:])[1])
    return np.array(precisions), np.array(constants)


def _ranks(size: int) -> Array:
    """Where the knots lie among the rows: crowded at the ends, where the noise may fall steeply."""
    return 0.5 - 0.5 * np.cos(np.linspace(0, math.pi, size))


@cache
def _interpolation(size: int) -> Array:
    """The matrix from levels at the knots to levels at the points where rows are pooled."""
    points = np.arange((size - 1) * variance.FINENESS + 1) / variance.FINENESS
    return np.maximum(1 - np.abs(points[:, None] - np.arange(size)), 0)
