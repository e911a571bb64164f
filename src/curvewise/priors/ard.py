"""Automatic relevance determination (ARD): the evidence sets a ridge penalty for each column.

Columns enter, change and leave one at a time (Tipping and Faul 2003, "Fast marginal likelihood
maximisation for sparse Bayesian models", AISTATS).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from curvewise.errors import FitError, InputError
from curvewise.kernels.ard import SETTLED, SPANNED, improve
from curvewise.kernels.arrays import Array
from curvewise.linalg.banded import Reduced
from curvewise.linalg.triangle import Triangle
from curvewise.models.base import Model
from curvewise.priors.base import Penalty, Prior, require_linear
from curvewise.regression.constraints import Box, box_of
from curvewise.regression.covariance import CovarianceFactor, Determined
from curvewise.regression.evidence import log_density, log_evidence
from curvewise.regression.path import Path, scales_of
from curvewise.regression.problem import Regression
from curvewise.regression.rank import column_spreads, rounding_floors
from curvewise.regression.solution import Marginal, Solution, conclude

# The share of the noise that irrelevant columns are expected to fit, at most.
_CHANCE = 1 / 8
# Sums of products do not resolve a residual sum below this share of the total.
_FLOOR = 1e-13
_FREE_STEPS = 6
_WORK = 1 << 28
# A row this much longer than its column holds that column at zero, to rounding.
_REMOVING = 1e8


class Stage(NamedTuple):
    """Where the search stands after some steps, which have gained this much log evidence."""

    steps: int
    gain: float
    strengths: Array
    coefficients: Array


@dataclass(frozen=True)
class ARD(Prior):
    """`prior="ard"`: a ridge penalty of its own for each standardised column.

    The evidence sets the `strengths` if they are None. An infinite one removes its column.
    """

    strengths: tuple[float, ...] | None = None
    is_sparse = True
    code = repr("ard")

    def check(self, model: Model, is_independent: bool = True) -> None:
        require_linear(model, 'prior="ard"')

    def update(self, problem: Regression, triangle: Reduced) -> Penalty:
        model, dense = problem.model, triangle.dense()
        spreads = column_spreads(dense, model, pooled=False)
        if self.strengths is None:
            *_, last = _search(problem, dense, model.constants, spreads, growth=4.0)
            if problem.is_confined:
                return _within_limits(problem, dense, spreads, last.strengths)
            return ARDPenalty(dense, spreads, last.strengths)
        if len(self.strengths) != model.size - model.constants:
            raise InputError('This prior was chosen for another model. Use prior="ard".')
        return ARDPenalty(dense, spreads, np.array(self.strengths, float))

    def path(self, problem: Regression, solution: Solution, triangle: Triangle) -> Path:
        model = problem.model
        spreads = column_spreads(triangle, model, pooled=False)
        stages = _search(problem, triangle, model.constants, spreads, growth=0.02)
        steps, gains, _, coefficients = map(np.array, zip(*stages, strict=True))
        scores = gains - gains[-1] + log_evidence(problem, solution)
        params, scales = model.to_params(coefficients.T).T, scales_of(model, triangle, True)
        return Path(
            model.names, "step", steps, params, "log evidence", scores, int(steps[-1]), scales
        )

    def describe(self) -> str:
        if self.strengths is None:
            return "automatic relevance"
        kept = sum(map(math.isfinite, self.strengths))
        return f"automatic relevance, {kept} of {len(self.strengths)} columns kept"

    __str__ = describe


class ARDPenalty(Penalty):
    """`strengths` act on the columns after the constants, each divided by its spread."""

    def __init__(self, triangle: Triangle, spreads: Array, strengths: Array) -> None:
        self.chosen = ARD(tuple(strengths.tolist()))
        self._spared = spared = len(spreads) - len(strengths)
        # The constant of a group without rows counts as a column that does not vary.
        self._varies = np.r_[triangle.factor.diagonal()[:spared], spreads[spared:]] != 0
        self._is_kept = np.r_[np.ones(spared, bool), np.isfinite(strengths)] & self._varies
        lengths = np.linalg.norm(triangle.factor, axis=0)
        self._lengths = np.where(lengths > 0, lengths, 1)
        is_held = self._is_kept[spared:]
        self._holds = np.sqrt(strengths[is_held]) * spreads[spared:][is_held]

    @cached_property
    def rows(self) -> Array:  # type: ignore[override]
        spared, holds = self._spared, _REMOVING * self._lengths[self._spared :]
        holds[self._is_kept[spared:]] = self._holds
        return np.eye(len(holds), len(holds) + spared + 1, spared) * holds[:, None]

    def _solve_free(self, problem: Regression, triangle: Reduced, refine: bool) -> Solution:
        model, dense, holds = problem.model, triangle.dense(), self._holds
        kept, spared = np.eye(model.size)[:, self._is_kept], int(self._is_kept.sum()) - len(holds)
        penalty = np.eye(len(holds), len(holds) + spared + 1, spared) * holds[:, None]
        merged = dense.transformed(kept).with_rows(penalty)
        root, coefficients = kept @ merged.inverse().root, kept @ merged.inverse().coefficients
        solution = self._concluded(problem, dense, coefficients, root)
        occam = np.log(merged.factor.diagonal()[spared:] / holds).sum()
        is_known = not problem.estimates_noise
        density = log_density(occam, merged.least_rss, dense.n - spared, is_known)
        # The prior probability of keeping just these columns, if every number is as likely.
        choices = (model.size - self._spared + 1) * math.comb(model.size - self._spared, len(holds))
        solution.marginal = Marginal(float(density) - math.log(choices), spared)
        return solution

    def _solve_within(self, problem: Regression, box: Box, triangle: Triangle) -> Solution:
        held = super()._solve_within(problem, box, triangle)
        # A removed column stays only if the limits need it.
        least = np.linalg.norm(triangle.matrix[:, -1]) / _REMOVING
        is_zero = ~self._is_kept & (np.abs(held.coefficients) * self._lengths < least)
        coefficients = held.coefficients * ~is_zero
        solution = self._concluded(problem, triangle, coefficients, held.cov_factor.root)
        on_bound = (held.params == box.lower) | (held.params == box.upper)
        solution.params = box.starting(np.where(on_bound, held.params, solution.params)).start
        solution.stderr[~box.free], solution.findings = 0, held.findings
        return solution

    def _concluded(
        self, problem: Regression, triangle: Triangle, coefficients: Array, root: Array
    ) -> Solution:
        """`root` is that of the covariance with the removed columns at zero."""
        hat, is_removed = triangle.factor @ root, ~self._is_kept
        extra = _root_of_removed(triangle, root, hat, is_removed & self._varies)
        determined = _determined(triangle, problem.model, is_removed & ~self._varies)
        cov_factor = CovarianceFactor(np.hstack([root, extra]), determined)
        rss = triangle.rss(coefficients)
        solution = conclude(problem, coefficients, cov_factor, rss, float(np.vdot(hat, hat)))
        solution.influence, solution.triangle = CovarianceFactor(root), triangle
        return solution


def _within_limits(
    problem: Regression, triangle: Triangle, spreads: Array, strengths: Array
) -> ARDPenalty:
    """Choose again among the other columns, each time that the limits hold more parameters."""
    from curvewise.priors.bounded import bounded_optimum

    model, spared, order = problem.model, problem.model.constants, problem.model.param_order
    box, matrix = box_of(problem.constraints, model.names), model.upper_param_matrix()
    is_held, strengths = np.zeros(model.size, bool), np.r_[np.zeros(spared), strengths]
    while True:
        penalty = ARDPenalty(triangle, spreads, strengths[spared:].copy())
        params = bounded_optimum(model, box, triangle.with_rows(penalty.rows))[1]
        # A column that was removed, and may be zero, can still be chosen later.
        is_reached = ((params == box.lower) | (params == box.upper))[order]
        is_reached &= (strengths < np.inf) | (params != 0)[order] | ~box.free[order]
        if not (is_reached & ~is_held).any():
            return penalty
        is_held |= is_reached
        # One that the limits need gets a weak prior, worth about one row.
        weight = np.square(triangle.factor.diagonal()[:spared]).sum() / triangle.n if spared else 1
        strengths[is_held & (strengths == np.inf)] = weight
        change = np.linalg.inv(np.where(is_held[:, None], matrix, np.eye(model.size)))
        origin = change @ (params[order] * is_held)
        rest = triangle.shifted(-origin).transformed(change[:, ~is_held])
        constants = int(np.count_nonzero(~is_held[:spared]))
        if rest.size > constants:
            *_, last = _search(problem, rest, constants, spreads[~is_held], growth=4.0)
            strengths[np.flatnonzero(~is_held)[constants:]] = last.strengths


def _search(
    problem: Regression, triangle: Triangle, spared: int, spreads: Array, growth: float
) -> Iterator[Stage]:
    """Start with no column and take the best step each time, in runs that grow by `growth`.

    Columns enter free at first, since some pay their price only together: all that are wanted
    if that leaves rows to show the noise, and otherwise a few.
    """
    state = _Search(problem, triangle, spared, spreads[spared:])
    yield state.stage()
    size, count = triangle.size, triangle.n - spared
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

    def __init__(
        self, problem: Regression, triangle: Triangle, spared: int, spreads: Array
    ) -> None:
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
        first, pivots = self._first, self._first.diagonal()
        level = (first[:, -1] - first[:, len(first) : -1] @ weights) / np.where(pivots, pivots, 1)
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


def _root_of_removed(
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
    for line, j in enumerate(np.flatnonzero(~is_constant[: model.constants])):
        means = triangle.factor[j] / floors
        space[line, is_constant] = means[is_constant] / means[j]
        space[line] /= np.linalg.norm(space[line])
    return Determined(floors, space, 1e-9)
