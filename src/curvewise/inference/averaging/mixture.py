"""Bayesian model averaging: lists the candidates for the automatic curve, and weighs them.

    f(x) = Σ w[k] f[k](x),    w[k] ∝ (odds[k] evidence[k]) ^ TEMPERING

Hoeting, Madigan, Raftery and Volinsky (1999), Bayesian model averaging: a tutorial,
Statist. Sci. 14, 382.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from curvewise.inference.averaging.binning import Binned
from curvewise.inference.averaging.families import Family, Learned, mixed
from curvewise.inference.averaging.periodogram import pooled, wave_forms, with_harmonics
from curvewise.inference.averaging.readings import Readings
from curvewise.inference.averaging.ties import NO_TIES, Ties
from curvewise.kernels import banded
from curvewise.kernels.arrays import Array
from curvewise.kernels.threads import meanwhile
from curvewise.linalg.banded import BandedTriangle, Reduced
from curvewise.linalg.triangle import Triangle
from curvewise.models.axis import even_axis, magnification, positions, spread_axis
from curvewise.models.base import curve_of
from curvewise.models.forms import MOST_CYCLES, MOST_PIECES, WIDTHS, Form, layout
from curvewise.models.polynomial import Polynomial
from curvewise.objective.problem import Problem
from curvewise.optimise.linear import solve_reduced
from curvewise.optimise.pipeline import solve
from curvewise.regression.evidence import log_evidence
from curvewise.regression.reduction import reduce
from curvewise.regression.solution import Marginal, Solution, rescaled

Member = tuple[Problem, Solution]

# How far the log variance of the prior may walk from one end of the data to the other.
VOLATILITIES = (3.0, 8.0, 20.0, 50.0)
# The prior odds of each candidate, for each of its effective parameters.
DEGREE_ODDS = (120.0, 60.0, 30.0, 10.0, 3.0)
SHAPE_ODDS = {
    "bumps": 1.0,
    "ramps": 2.0,
    "waves": 1.0,
    "drifting waves": 1.0,
    "harmonics": 1.0,
    "drifting harmonics": 1.0,
    "steps": 4.0,
    "bends": 4.0,
    "jumps": 4.0,
}
ADAPTIVE_ODDS, STRETCHED_ODDS = 2.5, 0.3
# No candidate is the whole truth, and each ignores the doubt about its own prior. Raising the
# weights to this power keeps more rivals in the band.
TEMPERING = 0.75
# Candidates with less than this share of the weight are left out.
LEAST_WEIGHT = 4e-3
# A stretched axis is tried if it gives some rows this many times more room.
_UNEVEN = 3.7
# It cannot, where the widest spacing is within this factor of the narrowest.
_EVEN = 1.1
# A wave is tried with harmonics if it leaves less than this share of the squares.
_UNEXPLAINED = 0.7
# Whitened rows have no band, so their spline has at most this many pieces.
_MOST_DENSE_PIECES = WIDTHS[-1]
# A gap is wide if it takes this share of the range, and this many times the median gap.
_WIDE, _WIDER = 0.1, 4.0
# Across a wide gap a curve may leave the values at its ends by about this share of y's range.
# The prior of that swing is Student's t, whose density falls as this power of it.
_SWING, _SWING_POWER = 0.15, 5.0
# A pass over more rows than this repays waking a thread.
_MANY = 1 << 18


class Mixture(NamedTuple):
    """Solved problems with their weights, heaviest first, and the log evidence of them all."""

    members: list[Member]
    weights: Array
    log_evidence: float


class _Candidate(NamedTuple):
    odds: float
    marginal: Marginal
    solve: Callable[[], Member]


def is_degenerate(problem: Problem) -> bool:
    """Whether the rows can show no more than a constant or a line."""
    rows = problem.rows
    is_flat = rows.y_range[0] == rows.y_range[1] and problem.estimates_noise
    return is_flat or rows.n <= 2 or rows.x_range[0] == rows.x_range[1]


def solve_average(problem: Problem, ties: Ties = NO_TIES) -> Mixture:
    """The automatic curve of the problem's rows. Its model is not used.

    The noise is normal, and any correlation is already known.
    """
    rows = problem.rows
    if is_degenerate(problem):
        is_flat = rows.y_range[0] == rows.y_range[1] and problem.estimates_noise and rows.n > 2
        plain = replace(problem, model=Polynomial(0 if is_flat else 1).bind(rows))
        solution = solve(plain)
        return Mixture([(plain, solution)], np.ones(1), log_evidence(plain, solution))
    readings = Readings(problem, ties)
    # Polynomials take a pass over all the rows, which other threads can make in the meantime.
    polynomials: Callable[[], list[_Candidate]] = partial(list, _polynomials(readings))
    polynomials, candidates = meanwhile(polynomials) if rows.n > _MANY else polynomials, []
    for axis, odds in _axes(problem, readings.binned):
        for family, learned, volatility in _flexible(readings, axis):
            prior = odds * SHAPE_ODDS[family.form.shape] * (ADAPTIVE_ODDS if volatility else 1)
            if family.form.cycles:
                # Its frequency is the best of about this many, among which the odds are shared.
                prior /= min(readings.binned.counts.sum() / 2, MOST_CYCLES)
            solved = partial(family.solve, learned)
            candidates.append(_Candidate(prior * learned.effective, learned.marginal, solved))
    return _weigh(readings, polynomials() + candidates)


def _weigh(readings: Readings, candidates: list[_Candidate]) -> Mixture:
    candidates = [each for each in candidates if math.isfinite(each.marginal.log_density)]
    odds = np.array([each.odds for each in candidates])
    densities, spared = np.array([each.marginal for each in candidates]).T
    # As for any fit, a curve that no prior holds gets the variance of all of y.
    variance = readings.squares + readings.floor + (not readings.problem.estimates_noise)
    scores = densities - 0.5 * spared * math.log(2 * math.pi * variance) + np.log(odds / odds.sum())
    gaps, members = _wide_gaps(readings.binned.places), dict[int, Member]()
    # A swing shows only once a candidate is solved, and its cost may let others in.
    while True:
        total = float(np.logaddexp.reduce(scores))
        weights = np.exp(TEMPERING * (scores - total))
        weights /= weights.sum()
        kept = [index for index in np.argsort(-weights) if weights[index] > LEAST_WEIGHT]
        if not (unsolved := [index for index in kept if index not in members]):
            break
        for index in unsolved:
            members[index] = candidates[index].solve()
            scores[index] -= _swing_cost(members[index], gaps) if len(gaps) else 0.0
    shares = weights[kept] / weights[kept].sum()
    return Mixture([members[index] for index in kept], shares, total - readings.log_volume)


def _wide_gaps(places: Array) -> Array:
    """For each, a line of x from one end to the other."""
    gaps = np.diff(places)
    wide = np.flatnonzero(gaps > _WIDE * (places[-1] - places[0]))
    if len(wide):
        wide = wide[gaps[wide] > _WIDER * np.sort(gaps)[(len(gaps) - 1) // 2]]
    return places[wide, None] + gaps[wide, None] * np.linspace(0, 1, 12)


def _swing_cost(member: Member, gaps: Array) -> float:
    """-log(prior). The evidence sees a curve only at the rows, and not what lies between."""
    problem, solution = member
    curves = curve_of(problem.model, solution.coefficients, gaps.ravel()).reshape(gaps.shape)
    swing = np.max(np.ptp(curves, axis=1) - np.abs(curves[:, -1] - curves[:, 0]))
    low, high = problem.rows.y_range
    return _SWING_POWER * math.log(math.hypot(1, swing / (_SWING * (high - low) or math.inf)))


def _polynomials(readings: Readings) -> Iterator[_Candidate]:
    """Those that leave a residual, that the rows determine, and whose powers fit in float64."""
    rows, noise = readings.problem.rows, readings.problem.noise
    decades = abs(math.log10(rows.x_range[1] - rows.x_range[0]))
    most = min(len(DEGREE_ODDS) - 1, max(int(readings.count) - 2, 0), int(140 / max(decades, 1)))
    basis = Polynomial(most).bind(rows)
    if noise.is_independent:
        triangle = reduce(basis, rows).dense()
    else:
        triangle = noise.linearise(basis, rows, np.zeros(basis.size))[0]
    diagonal = np.abs(triangle.factor.diagonal())
    for degree in range(most + 1):
        if diagonal[degree] < 1e-7 * diagonal[0]:
            return
        left = triangle.matrix[degree + 1 :, -1]
        density = readings.log_density(0.0, float(left @ left) + readings.floor, degree + 1)
        solved = partial(_solve_polynomial, readings, triangle, degree)
        yield _Candidate(DEGREE_ODDS[degree] * (degree + 1), Marginal(density, degree + 1), solved)


def _solve_polynomial(readings: Readings, triangle: Triangle, degree: int) -> Member:
    own = replace(readings.problem, model=Polynomial(degree).bind(readings.problem.rows))
    solution = solve_reduced(own, triangle.transformed(np.eye(triangle.size, degree + 1)))
    if own.estimates_noise and solution.scale and (readings.least or readings.count < own.rows.n):
        solution.t_dof = max(readings.count - degree - 1, 1)
        scale = readings.scale(solution.rss, solution.t_dof)
        solution.stderr, solution.scale = rescaled(solution.stderr, scale / solution.scale), scale
    return own, solution


def _axes(problem: Problem, data: Binned) -> Iterator[tuple[Array, float]]:
    yield even_axis(*problem.rows.x_range), 1.0
    spacings = np.diff(data.places) / data.counts[:-1]
    if len(data.places) > 3 and spacings.max() > _EVEN * spacings.min():
        spread = spread_axis(data.places, data.counts)
        if magnification(spread) > _UNEVEN:
            yield spread, STRETCHED_ODDS


def _flexible(readings: Readings, axis: Array) -> Iterator[tuple[Family, Learned, float]]:
    """Each family with steady levels, and the promising ones with adaptive levels."""
    problem, data = readings.problem, readings.binned
    rows, is_banded = (
        data.rows.replace(x=positions(data.rows.x, axis)),
        problem.noise.is_independent,
    )

    @cache
    def band(form: Form) -> BandedTriangle:
        return layout(form).spline.reduce_banded(rows)

    def reduced(form: Form) -> Reduced:
        spline, columns = layout(form)[:2]
        if columns is None or is_banded:
            shared = band(form._replace(shape="bumps") if form.shape == "ramps" else form)
            return shared if columns is None else mixed(shared, columns)
        splines = np.zeros((spline.size, rows.n))
        banded.fill(splines, rows.x, *spline.placement, spline.size)
        block = np.vstack([columns.T @ splines, rows.y]) / rows.errors
        return Triangle.of_block(problem.noise.whiten(problem.rows.held(), block))

    @cache
    def family(shape: str, count: int, cycles: float = 0.0) -> Family:
        return Family(readings, form := Form(shape, count, cycles), axis, reduced(form))

    distinct = int(data.counts.sum())
    finest = min(max(3 * distinct, 48), MOST_PIECES)
    # A first look at how much detail there is sets the resolution of the rest.
    first = family(
        *(("bends", finest) if is_banded else ("jumps", min(finest, _MOST_DENSE_PIECES)))
    )
    detail = first.steady.effective
    if is_banded:
        pieces = min(max(2 ** math.ceil(math.log2(12 * detail)), 256), finest)
        yield from _adaptive(family("bends", pieces), VOLATILITIES)
        first_differences = family("steps", min(2 * finest, MOST_PIECES))
    yield from _adaptive(first_differences if is_banded else first, VOLATILITIES)
    # Where it leaves much unexplained, it may have taken quick waves for noise.
    is_clear = first.steady.misfit < 0.2 * readings.squares or not is_banded
    least, most = detail / 10, min(1.5 * distinct, 1.7 * detail + 12 if is_clear else math.inf)
    least *= is_banded
    # Ramps change less with their width than bumps do.
    for shape, widths, below in (("bumps", WIDTHS, 2), ("ramps", WIDTHS[1::2], 1)):
        families = [family(shape, count) for count in widths if least <= count <= most]
        densities = [each.steady.marginal.log_density for each in families]
        best = int(np.argmax(densities)) if families else 0
        for index, each in enumerate(families):
            is_near = -below <= index - best <= 1 and each.form.count > 2
            yield from _adaptive(each, VOLATILITIES[:-1] if is_near else ())
    for form in wave_forms(few := pooled(rows), positions(data.places, axis), distinct):
        wave = family(*form)
        yield from _adaptive(wave, VOLATILITIES[:2])
        # Only a wave that explains much is the fundamental of a pattern.
        trend = family("ramps", 4).steady.misfit if form.shape != "waves" else None
        if wave.steady.misfit < _UNEXPLAINED * (trend or readings.squares):
            pattern = with_harmonics(few, form, distinct)
            yield from _adaptive(family(*pattern), VOLATILITIES[:2]) if pattern else ()


def _adaptive(
    family: Family, volatilities: tuple[float, ...]
) -> Iterator[tuple[Family, Learned, float]]:
    """Each starts from the one before, until the evidence falls. Splines go on, since a jump
    may show only when the levels are free enough."""
    learned = family.steady
    yield family, learned, 0.0
    for volatility in volatilities:
        before, learned = learned, family.learn(learned.levels, volatility)
        yield family, learned, volatility
        is_spline = family.order or family.form.is_sharp
        if not is_spline and learned.marginal.log_density < before.marginal.log_density - 1:
            return
