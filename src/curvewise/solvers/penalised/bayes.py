"""Linear fits under a Gaussian prior, whose strength the evidence may set."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from curvewise.data.band import BandedTriangle
from curvewise.data.triangle import Triangle
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.models.basis import Basis
from curvewise.priors.ridge import Automatic, Ridge
from curvewise.probability.normal import Normal
from curvewise.probability.roots import pivoted_triangle
from curvewise.solvers.evidence import choose_strength, log_density, maximise
from curvewise.solvers.linear.least_squares import least_squares
from curvewise.solvers.linear.rank import CLEARLY_INDEPENDENT, column_spreads, solve_triangle
from curvewise.solvers.penalised.penalty import (
    Penalty,
    Spectrum,
    in_penalty_coordinates,
    normal_penalty,
    own_penalties,
    ridge_matrix,
    ridge_penalty,
    with_penalty,
)
from curvewise.solvers.penalised.smoothing import smooth
from curvewise.solvers.problem import Problem
from curvewise.solvers.solution import Marginal, Solution, conclude
from curvewise.solvers.spread import Spread

_SWEEPS = 30


def solve_ridge(problem: Problem, triangle: Triangle, ridge: Ridge) -> Solution:
    """For a number, or for "evidence"."""
    model = problem.model
    penalty = ridge_penalty(ridge, triangle, model)
    if ridge.lam == 0 or not len(penalty.rows):
        solution = least_squares(problem, triangle, lambda: ridge_matrix(ridge, triangle, model))
        strength = 0.0
    else:
        if isinstance(ridge.lam, str):
            strength = _best_strength(problem, triangle, penalty, cautious=False)
        else:
            strength = float(ridge.lam)
        solution = penalised(problem, triangle, [penalty], [strength], ridge.is_standardized)
    solution.prior = replace(ridge, lam=strength, standardize=ridge.is_standardized)
    return solution


def cautious_ridge(problem: Problem, triangle: Triangle) -> Ridge:
    """What `prior="auto"` means for a linear formula, which has no penalty of its own."""
    penalty = ridge_penalty(Ridge(), triangle, problem.model)
    return Ridge(_best_strength(problem, triangle, penalty, cautious=True), standardize=True)


def solve_normal(problem: Problem, triangle: Triangle, prior: Normal) -> Solution:
    """The prior's variance is absolute, so its strength is the variance of the noise."""
    penalty = normal_penalty(prior, problem.model)
    variance = best_noise_variance(triangle, penalty) if problem.estimates_noise else 1.0
    solution = penalised(problem, triangle, [penalty], [variance], noise_variance=variance)
    solution.prior = prior
    return solution


def solve_automatic(
    problem: Problem, triangle: Triangle | BandedTriangle, prior: Automatic
) -> Solution:
    model = problem.model
    assert isinstance(model, Basis)
    if prior.strengths is not None and len(prior.strengths) != len(model.parts):
        raise InputError(f'{prior!r} was chosen for another model. Use prior="auto".')
    if isinstance(triangle, BandedTriangle) and (solution := smooth(problem, triangle, prior)):
        return solution
    triangle = triangle.dense()
    penalties = own_penalties(model, triangle)
    strengths = prior.strengths or _best_strengths(problem, triangle, penalties)
    solution = penalised(problem, triangle, penalties, strengths, standardised=True)
    solution.prior = Automatic(tuple(strengths))
    return solution


def penalised(
    problem: Problem,
    triangle: Triangle,
    penalties: Sequence[Penalty],
    strengths: Sequence[float],
    standardised: bool = False,
    noise_variance: float | None = None,
) -> Solution:
    """The posterior under penalties on separate columns, given in the order of their columns."""
    model = problem.model
    weighted = [p.rows * math.sqrt(s) for p, s in zip(penalties, strengths, strict=True)]
    rows = np.concatenate(weighted)
    merged, order = (
        (triangle.with_rows(rows), None) if standardised else with_penalty(triangle, rows)
    )
    if standardised and not triangle.inverse().dependence < CLEARLY_INDEPENDENT:
        informed = triangle.with_rows(rows[~_idle_rows(problem, triangle, rows)])
        coefficients, spread, _ = solve_triangle(informed, model)
    elif order is None:
        coefficients, spread, _ = solve_triangle(merged, model)
    else:
        root, solved, _ = merged.inverse()
        coefficients, spread = solved[order.argsort()], Spread(root[order.argsort()])
    hat = triangle.lines[:, :-1] @ spread.root
    effective = float(np.vdot(hat, hat))
    solution = conclude(problem, coefficients, spread, triangle.rss(coefficients), effective)
    solution.triangle = triangle
    arguments = problem, triangle, merged, penalties, strengths, noise_variance
    solution.marginal = partial(_marginal, *arguments)
    return solution


def _idle_rows(problem: Problem, triangle: Triangle, rows: Array) -> NDArray[np.bool_]:
    """Rows that would standardise a column that does not vary, and so invent a scale for it."""
    model, spreads = problem.model, column_spreads(triangle, problem.model)
    constant = spreads == 0
    constant[0] &= not model.has_constant
    if isinstance(problem.prior, Automatic) and isinstance(model, Basis):
        for basis, place in model.parts:
            # A penalty that needs no spreads holds in a gap too, if some column sets its strength.
            if spreads[place].any() and basis.own_penalty(spreads[place]).any(axis=1).all():
                constant[place] = False
    return np.count_nonzero(rows[:, :-1][:, ~constant], axis=1) == 0


def _marginal(
    problem: Problem,
    triangle: Triangle,
    merged: Triangle,
    penalties: Sequence[Penalty],
    strengths: Sequence[float],
    noise_variance: float | None,
) -> Marginal | None:
    spared = triangle.size - sum(len(penalty.rows) for penalty in penalties)
    reordered, log_det = in_penalty_coordinates(triangle, penalties)
    diagonal, spared_diagonal = merged.factor.diagonal(), reordered.factor.diagonal()[:spared]
    if not (diagonal.all() and spared_diagonal.all()):
        return None
    log_det += sum(
        0.5 * len(p.rows) * math.log(s) for p, s in zip(penalties, strengths, strict=True)
    )
    occam = np.log(diagonal).sum() - np.log(spared_diagonal).sum() - log_det
    count, misfit = triangle.n - spared, merged.least_rss
    if noise_variance is None:
        density = log_density(occam, misfit, count, not problem.estimates_noise)
    else:
        occam += 0.5 * count * math.log(noise_variance)
        density = log_density(occam, misfit / noise_variance, count, noise_known=True)
    return Marginal(float(density), spared)


def _best_strength(
    problem: Problem, triangle: Triangle, penalty: Penalty, cautious: bool, spared: int = -1
) -> float:
    if not len(penalty.rows):
        return 1.0
    spectrum = Spectrum(triangle, penalty)
    count = triangle.n - (spectrum.spared if spared < 0 else spared)
    # Where the curve could pass through every point, keep the noise away from zero as well.
    count -= cautious and triangle.n <= triangle.size
    noise_known = not problem.estimates_noise
    return choose_strength(spectrum.terms, spectrum.limits, count, noise_known, cautious=cautious)


def _best_strengths(problem: Problem, triangle: Triangle, penalties: list[Penalty]) -> list[float]:
    """Set each strength in turn, with the others held, until none moves."""
    if len(penalties) == 1:
        return [_best_strength(problem, triangle, penalties[0], cautious=True)]
    spared = triangle.size - sum(len(penalty.rows) for penalty in penalties)
    strengths = [triangle.factor[0, 0] ** 2 / triangle.n] * len(penalties)
    for _ in range(_SWEEPS):
        before = list(strengths)
        for index, penalty in enumerate(penalties):
            others = triangle
            for other, strength in zip(penalties, strengths, strict=True):
                if other is not penalty:
                    others = others.with_rows(other.rows, math.sqrt(strength))
            strengths[index] = _best_strength(problem, others, penalty, True, spared)
        if np.allclose(before, strengths, rtol=1e-6, atol=0):
            break
    return strengths


def best_noise_variance(triangle: Triangle, penalty: Penalty) -> float:
    """The one with the most evidence. A prior may be too graded for a `Spectrum` to resolve."""
    triangle, penalty = _where_rows_reach(triangle, penalty)

    def score(log_variances: Array) -> Array:
        scores = np.empty(len(log_variances))
        for index, log_variance in enumerate(log_variances):
            merged = with_penalty(centred, rows * math.exp(0.5 * log_variance))[0]
            scores[index] = -np.log(merged.factor.diagonal()).sum() - 0.5 * (
                (triangle.n - triangle.size) * log_variance
                + merged.least_rss * math.exp(-log_variance)
            )
        return scores

    mean = np.asarray(np.linalg.solve(penalty.rows[:, :-1], penalty.rows[:, -1]), float)
    # About the prior's mean, parameters far from zero add no rounding to the scores.
    centred, rows = triangle.shifted(-mean), penalty.rows.copy()
    rows[:, -1] = 0
    # The best noise lies between what the best curve and what the prior's own curve leave.
    most = math.log(max(triangle.rss(mean), 1e-265))
    least = math.log(triangle.least_rss / triangle.n) if triangle.least_rss else -math.inf
    return math.exp(maximise(score, max(least, most - 90, -670) - 1, most + 1))


def _where_rows_reach(triangle: Triangle, penalty: Penalty) -> tuple[Triangle, Penalty]:
    """A problem with the same evidence and a column for each row, if there are far more.

    The directions that no row reaches say nothing of the noise. Only the penalty of independent
    priors, which is diagonal but for the constant's line, can be inverted without loss.
    """
    from scipy.linalg import solve_triangular

    lines, square, target = triangle.lines, penalty.rows[:, :-1], penalty.rows[:, -1]
    count = len(lines)
    if not 0 < 2 * count <= triangle.size or np.count_nonzero(square[1:]) >= triangle.size:
        return triangle, penalty
    columns = solve_triangular(square, lines[:, :-1].T, trans="T")
    gaps = lines[:, -1] - target @ columns
    reached, order = pivoted_triangle(np.pad(columns, ((0, 0), (0, 1))))
    if not reached[-2, -2] > 1e-8 * reached[0, 0]:
        return triangle, penalty
    block = np.vstack([reached[:-1, :-1], gaps[order]])
    unit = Penalty.towards_zero(np.eye(count), count, count)
    return Triangle(Triangle.of_block(block).matrix, triangle.n), unit
