"""Automatic relevance determination: the evidence sets a ridge penalty for each column."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from curvewise.data.triangle import Triangle
from curvewise.errors import FitError, InputError
from curvewise.kernels.arrays import Array
from curvewise.kernels.relevance import SETTLED, SPANNED, improve
from curvewise.models.base import Model
from curvewise.priors.relevance import Relevance
from curvewise.solvers.evidence import log_density
from curvewise.solvers.linear.rank import column_spreads, rounding_floors
from curvewise.solvers.problem import Problem
from curvewise.solvers.solution import Marginal, Solution, conclude
from curvewise.solvers.spread import Determined, Spread

# The share of the noise that irrelevant columns are expected to fit, at most.
_CHANCE = 1 / 8
# Sums of products do not resolve a residual sum below this share of the total.
_FLOOR = 1e-13
_FREE_STEPS = 6
_WORK = 1 << 28


class Stage(NamedTuple):
    """Where the search stands after some steps, which have gained this much log evidence."""

    steps: int
    gain: float
    strengths: Array
    coefficients: Array


def solve_relevance(problem: Problem, triangle: Triangle, prior: Relevance) -> Solution:
    model, spared = problem.model, int(problem.model.has_constant)
    if prior.strengths is None:
        *_, last = search(problem, triangle, growth=4.0)
        prior = Relevance(tuple(last.strengths.tolist()))
    strengths = np.array(prior.strengths, float)
    if len(strengths) != model.size - spared:
        raise InputError('This prior was chosen for another model. Use prior="ard".')
    spreads = column_spreads(triangle, model)
    is_kept = np.r_[np.ones(spared, bool), np.isfinite(strengths) & (spreads[spared:] > 0)]
    kept = np.eye(model.size)[:, is_kept]
    holds = np.sqrt(strengths[is_kept[spared:]]) * spreads[is_kept][spared:]
    penalty = np.eye(len(holds), len(holds) + spared + 1, spared) * holds[:, None]
    merged = triangle.transformed(kept).with_rows(penalty)
    root, coefficients = kept @ merged.inverse().root, kept @ merged.inverse().coefficients
    hat = triangle.factor @ root
    doubt = _doubt_of_removed(triangle, root, hat, ~is_kept & (spreads > 0))
    spread = Spread(
        np.hstack([root, doubt]), _determined(triangle, model, ~is_kept & (spreads == 0))
    )
    rss = triangle.rss(coefficients)
    solution = conclude(problem, coefficients, spread, rss, float(np.vdot(hat, hat)))
    occam = np.log(merged.factor.diagonal()[spared:] / holds).sum()
    density = log_density(occam, merged.least_rss, triangle.n - spared, not problem.estimates_noise)
    # The prior probability of keeping just these columns, if every number is as likely.
    choices = (len(strengths) + 1) * math.comb(len(strengths), len(holds))
    marginal = Marginal(float(density) - math.log(choices), spared)
    return replace(
        solution, influence=Spread(root), triangle=triangle, prior=prior, marginal=marginal
    )


def search(problem: Problem, triangle: Triangle, growth: float) -> Iterator[Stage]:
    """Start with no column and take the best step each time, in runs that grow by `growth`.

    Columns enter free at first, since some pay their price only together: all that are wanted
    if that leaves rows to show the noise, and otherwise a few.
    """
    state = _Search(problem, triangle)
    yield state.stage()
    size, count = triangle.size, triangle.n - problem.model.has_constant
    if count <= problem.estimates_noise or not state.floor:
        return
    free = 20 * size if size + 1 < count else min(_FREE_STEPS, int(count // 3))
    yield from state.climb(0.0, free, growth)
    # The evidence removes two in three of the useless columns, which shows how many there are.
    price = _price(count, min(1.5 * np.isinf(state.precisions).sum(), size))
    yield from state.climb(price, 5000 * size, growth)
    if state.steps >= 5000 * size:
        raise FitError('prior="ard" did not settle. Use fewer columns, or prior="auto".')


class _Search:
    """The table and the precisions of the kernel, for columns of unit length."""

    def __init__(self, problem: Problem, triangle: Triangle) -> None:
        spared = int(problem.model.has_constant)
        spreads = column_spreads(triangle, problem.model)[spared:]
        block, self._first = triangle.matrix[spared:, spared:], triangle.matrix[:spared]
        self._lengths = np.where(spreads > 0, np.linalg.norm(block[:, :-1], axis=0), np.inf)
        self._scales = np.square(self._lengths / np.where(spreads > 0, spreads, 1))
        block = block / np.append(self._lengths, 1)
        self._table, self.precisions = block.T @ block, np.full(len(spreads), np.inf)
        self._freedom = float(triangle.n - spared) * problem.estimates_noise
        self.floor, self.steps, self._gain = _FLOOR * self._table[-1, -1], 0, 0.0

    def climb(self, price: float, until: int, growth: float) -> Iterator[Stage]:
        table = self._table
        while self.steps < until:
            run = min(1 + min(int(growth * self.steps), _WORK // table.size), until - self.steps)
            taken, gain, last = improve(
                table, self.precisions, self._freedom, self.floor, price, run
            )
            self.steps, self._gain = self.steps + taken, self._gain + gain
            if taken:
                yield self.stage()
            # Nearly equal columns trade their shares slowly, to no effect on the curve.
            if last <= (SETTLED if self.steps < 200 * len(table) else 1e-7):
                return

    def stage(self) -> Stage:
        weights = np.where(self.precisions < np.inf, self._table[:-1, -1] / self._lengths, 0)
        first = self._first
        level = (first[:, -1] - first[:, len(first) : -1] @ weights) / first[:, 0]
        return Stage(self.steps, self._gain, self.precisions * self._scales, np.r_[level, weights])


def _price(count: float, useless: float) -> float:
    """The log evidence that a column must add. It is zero unless useless ones are many.

    The evidence admits any column with z² > 1, and enough of those would fit all the noise.
    Above a threshold t, a useless column fits P(χ² with 3 degrees of freedom > t) rows of it.
    """
    if _CHANCE * count >= 0.8 * useless:
        return 0.0
    from scipy.special import chdtri

    threshold = float(chdtri(3, _CHANCE * count / useless))
    return 0.5 * (threshold - 1 - math.log(threshold))


def _doubt_of_removed(
    triangle: Triangle, root: Array, hat: Array, is_removed: NDArray[np.bool_]
) -> Array:
    """More columns for the root of the covariance, since a removed column is not known to be 0.

    Each gets the variance that it would have beside the kept ones. Where they are many, they
    share a total of a quarter of the noise's variance on the curve.
    """
    columns = triangle.factor[:, is_removed]
    shared = hat.T @ columns
    squares = np.square(columns).sum(axis=0)
    room = np.maximum(squares - np.square(shared).sum(axis=0), SPANNED * squares)
    share = min(1, triangle.n / (4 * max(len(room), 1)))
    return (np.eye(triangle.size)[:, is_removed] - root @ shared) * np.sqrt(share / room)


def _determined(
    triangle: Triangle, model: Model, is_constant: NDArray[np.bool_]
) -> Determined | None:
    """A column that does not vary can be traded for the constant, which the data cannot see."""
    if not is_constant.any():
        return None
    floors, space = rounding_floors(triangle, model), np.eye(model.size)[~is_constant]
    if model.has_constant:
        means = triangle.factor[0] / floors
        space[0, is_constant] = means[is_constant] / means[0]
        space[0] /= np.linalg.norm(space[0])
    return Determined(floors, space, 1e-9)
