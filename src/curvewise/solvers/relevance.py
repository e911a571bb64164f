"""Automatic relevance determination: the evidence sets a ridge penalty for each column."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from curvewise.data.triangle import Triangle
from curvewise.errors import FitError, InputError
from curvewise.kernels.arrays import Array
from curvewise.kernels.relevance import SETTLED, SPANNED, improve
from curvewise.priors.relevance import Relevance
from curvewise.solvers.evidence import log_density
from curvewise.solvers.problem import Problem
from curvewise.solvers.rank import column_spreads
from curvewise.solvers.solution import Marginal, Solution, conclude
from curvewise.solvers.spread import Spread

# The share of the noise that irrelevant columns are expected to fit, at most.
_CHANCE = 1 / 8
# Sums of products do not resolve a residual sum below this share of the total.
_FLOOR = 1e-13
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
    spread, rss = Spread(np.hstack([root, doubt])), triangle.rss(coefficients)
    solution = conclude(problem, coefficients, spread, rss, float(np.vdot(hat, hat)))
    solution.stderr[~is_kept & (spreads == 0)] = np.inf
    occam = np.log(merged.factor.diagonal()[spared:] / holds).sum()
    density = log_density(occam, merged.least_rss, triangle.n - spared, not problem.estimates_noise)
    marginal = Marginal(float(density), spared)
    return replace(
        solution, influence=Spread(root), triangle=triangle, prior=prior, marginal=marginal
    )


def search(problem: Problem, triangle: Triangle, growth: float) -> Iterator[Stage]:
    """Start with no column and take the best step each time, in runs that grow by `growth`."""
    spared = int(problem.model.has_constant)
    spreads = column_spreads(triangle, problem.model)[spared:]
    block = triangle.matrix[spared:, spared:]
    lengths = np.where(spreads > 0, np.linalg.norm(block[:, :-1], axis=0), np.inf)
    block = block / np.append(lengths, 1)
    table, precisions = block.T @ block, np.full(len(lengths), np.inf)
    count, floor = float(triangle.n - spared), _FLOOR * table[-1, -1]
    settings = count * problem.estimates_noise, floor, _price(count, len(lengths))
    scales = np.square(lengths / np.where(spreads > 0, spreads, 1))
    steps, gain = 0, 0.0
    last = math.inf if floor and count > problem.estimates_noise else 0.0
    while True:
        weights = np.where(precisions < np.inf, table[:-1, -1] / lengths, 0)
        first = triangle.matrix[:spared]
        level = (first[:, -1] - first[:, spared:-1] @ weights) / first[:, 0]
        yield Stage(steps, gain, precisions * scales, np.append(level, weights))
        # Nearly equal columns trade their shares slowly, to no effect on the curve.
        if last <= (SETTLED if steps < 200 * len(table) else 1e-7):
            return
        if steps > 5000 * len(table):
            raise FitError('prior="ard" did not settle. Use fewer columns, or prior="auto".')
        run = 1 + min(int(growth * steps), _WORK // table.size)
        taken, gained, last = improve(table, precisions, *settings, run)
        steps, gain = steps + taken, gain + gained


def _price(count: float, columns: int) -> float:
    """The log evidence that a column must add. It is zero unless columns are many.

    The evidence admits any column with z² > 1, and enough of those would fit all the noise.
    Above a threshold t, a useless column fits P(χ² with 3 degrees of freedom > t) rows of it.
    """
    share = _CHANCE * count / max(columns, 1)
    if not 0 < share < 0.8:
        return 0.0
    from scipy.special import chdtri

    threshold = float(chdtri(3, share))
    return 0.5 * (threshold - 1 - math.log(threshold))


def _doubt_of_removed(triangle: Triangle, root: Array, hat: Array, is_removed: Array) -> Array:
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
