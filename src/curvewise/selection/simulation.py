"""Fits the candidates to many sets of rows: simulated from a truth, or drawn from the data."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from curvewise.data.gathering import gather
from curvewise.data.rows import Rows
from curvewise.errors import FitError, InputError
from curvewise.kernels.arrays import Array
from curvewise.regression.folds import Positions, order_by_value
from curvewise.regression.problem import Regression
from curvewise.results.fit import Fit
from curvewise.selection.candidates import Candidate, Reductions
from curvewise.selection.criteria import values_of

# How many fitted curves are kept for drawing.
KEPT_CURVES = 100


class Moments:
    """The running mean and variance of each candidate's predictions at each point."""

    def __init__(self, candidates: int, points: int) -> None:
        self.counts, self.means, self._squares = np.zeros((3, candidates, points))

    def add(self, candidate: int, values: Array, points: Positions | slice = slice(None)) -> None:
        place = candidate, points
        self.counts[place] += 1
        gaps = values - self.means[place]
        self.means[place] += gaps / self.counts[place]
        self._squares[place] += gaps * (values - self.means[place])

    @property
    def variances(self) -> Array:
        return self._squares / np.maximum(self.counts, 1)


class Trials(NamedTuple):
    """`on_grid` and the first `curves` are at the grid, and `held_out` at rows not fitted."""

    on_grid: Moments
    held_out: Moments
    curves: Array


def run_trials(
    draws: Iterator[tuple[Rows, Positions]],
    candidates: Sequence[Candidate],
    grid: Array,
    x: Array,
) -> Trials:
    """Each draw is the rows to fit, and the positions in `x` of those that it left out."""
    on_grid, held_out = Moments(len(candidates), len(grid)), Moments(len(candidates), len(x))
    curves: list[Array] = []
    failures = {}
    for rows, others in draws:
        reductions, drawn = Reductions(rows, candidates), np.full(on_grid.means.shape, np.nan)
        for index, candidate in enumerate(candidates):
            if isinstance(fit := reductions.fit(candidate), FitError):
                failures[index] = fit
                continue
            drawn[index] = fit.curve_at(grid)
            on_grid.add(index, drawn[index])
            if len(others):
                held_out.add(index, fit.curve_at(x[others]), others)
        if len(curves) < KEPT_CURVES:
            curves.append(drawn)
    for index, error in failures.items():
        if on_grid.counts[index, 0] < 2:
            raise FitError(f"{candidates[index].name} failed on nearly every set. {error}")
    return Trials(on_grid, held_out, np.stack(curves, axis=1))


def halves(rows: Rows, sets: int, rng: np.random.Generator) -> Iterator[tuple[Rows, Positions]]:
    """Random halves, each followed by the other half, so that all rows are held out equally.

    They vary as much as bootstrap samples do, but repeat no row, which would fool any choice of
    a penalty.
    """
    if rows.n < 4 or rows.groups is not None:
        raise InputError("Resampling needs at least four rows, and no groups.")
    order = order_by_value(rows)
    for index in range(sets):
        order = order[::-1] if index % 2 else rng.permutation(order)
        yield rows.take(order[rows.n // 2 :]), order[: rows.n // 2]


def simulated(
    design: Rows,
    count: int | None,
    truth: Callable[[Array], Any],
    noise_sd: float,
    sets: int,
    rng: np.random.Generator,
) -> Iterator[tuple[Rows, Positions]]:
    """Noisy values of the truth at the design's x, or at `count` uniform draws from its range."""
    for _ in range(sets):
        x = design.x if count is None else rng.uniform(*design.x_range, count)
        y = design.y if count is None else values_of(truth, x)
        sigma = design.sigmas if design.sigma_per_row else design.sigma
        rows = gather(x, y + noise_sd * rng.standard_normal(len(y)), sigma)
        # Knots and centers then lie in the same places for every set.
        rows.x_range, rows.labels = design.x_range, design.labels
        yield rows, np.empty(0, np.intp)


def exact_terms(
    design: Rows, candidate: Candidate, noise_sd: float, grid: Array
) -> tuple[Array, Array] | None:
    """The mean and variance at the grid of a fit that is linear in y, for noise on a design."""
    if not (candidate.basis and candidate.needs_only_triangle(design)) or design.sigma_per_row:
        return None
    prior = candidate.prior
    if not prior.is_affine(Regression(design, candidate.basis, rescale=True)):
        return None
    fit = Reductions(design, [candidate]).fit(candidate)
    assert isinstance(fit, Fit) and fit.solution.triangle is not None
    root, factor = fit.solution.cov_factor.root, fit.solution.triangle.dense().factor
    reach = (factor @ root) @ (root.T @ fit.model.jacobian(grid, fit.solution.coefficients))
    return fit.curve_at(grid), np.square(reach * noise_sd / design.errors).sum(axis=0)
