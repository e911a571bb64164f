"""`noise="auto"`: the candidates for the noise, compared jointly by their evidence.

A candidate is a size for each row (constant, relative, varying) with a structure (independent,
replicates, AR(1), a smooth misfit). Its evidence is the restricted likelihood of the residuals,
with the model linearised about the fit for that size, and the noise's own parameters integrated
out. Obeying one test at a time would mistake one departure for another. For the same reason
constant noise with outliers competes too, and if it wins, least squares stands.

Harville (1974), Bayesian inference for variance components using only error contrasts,
Biometrika 61, 383.
"""

import copy
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from curvewise.data.images import has_patches
from curvewise.data.rows import Rows
from curvewise.data.source import Source
from curvewise.errors import FitError, InputError
from curvewise.kernels.arrays import Array
from curvewise.kernels.screening import CORRELATED, UNEVEN
from curvewise.likelihoods.autoregressive import Autoregressive
from curvewise.likelihoods.base import GAUSSIAN, Likelihood
from curvewise.likelihoods.heteroscedastic import Heteroscedastic
from curvewise.likelihoods.misfit import Misfit, discrepancies
from curvewise.likelihoods.outcomes import for_outcomes
from curvewise.likelihoods.relative import Relative
from curvewise.likelihoods.replicates import Replicates
from curvewise.likelihoods.screen import departures, sorted_sample
from curvewise.linalg.triangle import Triangle
from curvewise.models.base import curve_of
from curvewise.objective.problem import Problem
from curvewise.optimise.hyperparameters import maximise_likelihood, with_fitted
from curvewise.optimise.ties import with_ties
from curvewise.optimise.working_fit import ModelFit
from curvewise.regression.constraints import started_at
from curvewise.regression.evidence import log_density
from curvewise.regression.solution import Solution

# Each is tried only if those before it leave the residuals uneven.
SIZES = (Relative(), Heteroscedastic())
CORRELATIONS = (Replicates(), Autoregressive())

# The log odds against each departure from constant, independent noise, and odds beyond doubt.
_ODDS, _DECISIVE = 0.5, 4.0
# Once one test has spoken, the bars of all are lower by this many standard deviations.
_SLACK = 0.8
# The chance that a row is an outlier, times the density of the log of its size.
_LOG_OUTLIER = math.log(0.003)
# Over a larger share of x than this, a correlation cannot be told from a smooth curve.
_LONGEST = 0.25
# With this gain in log evidence for each row, a misfit hides whatever the noise's size does.
_MOSTLY_SMOOTH = 0.5
# A misfit may widen the errors so many times, and once more for each unit of its log Bayes factor.
_FAINT_WIDENING = 2.0
_MOST_DIRECTIONS = 64
# Another noise may move the curve by so many times the range of y.
_RUNAWAY = 10.0
_FAILURES = FitError, InputError, np.linalg.LinAlgError


class Candidate(NamedTuple):
    """A noise, and the solution for its sizes alone."""

    log_evidence: float
    noise: Likelihood
    solution: Solution


def select_noise(problem: Problem, plain: Solution) -> tuple[Likelihood, Solution]:
    """The noise with the greatest evidence, and its solution. `plain` is that of least squares."""
    if _is_exact(problem.rows, plain):
        return GAUSSIAN, plain
    with suppress(*_FAILURES), np.errstate(all="ignore"):
        found = [each for each in _candidates(problem, plain) if math.isfinite(each.log_evidence)]
        for _, noise, solution in sorted(found, key=lambda each: -each.log_evidence):
            with suppress(*_FAILURES):
                if _is_misfit_image(problem, solution):
                    break
                return noise, solution if noise.is_independent else _fit(problem, noise, solution)
    return GAUSSIAN, plain


def select_beside_limits(problem: Problem, plain: Solution) -> tuple[Likelihood, Solution]:
    """The rows that are clear of the limits choose, and then all rows are fitted."""
    rows, curve = problem.rows.held(), partial(curve_of, problem.model, plain.coefficients)
    with suppress(*_FAILURES):
        clear = replace(problem, rows=plain.noise.as_measured(rows, curve), noise=GAUSSIAN)
        noise = select_noise(clear, _fit(clear, GAUSSIAN, plain))[0]
        if not noise.is_least_squares and noise.name != Misfit.name:
            noise = for_outcomes(noise, rows)
            return noise, _fit(problem, noise, plain)
    return GAUSSIAN, plain


def _is_misfit_image(problem: Problem, solution: Solution) -> bool:
    """Whether the residuals of an image come in patches, which could pass for uneven noise."""
    if not problem.rows.labels.shape:
        return False
    rows = problem.rows.held()
    return has_patches(rows, rows.y - curve_of(problem.model, solution.coefficients, rows.x))


def _is_exact(rows: Source, plain: Solution) -> bool:
    """Whether the residuals may be only rounding, or what the descent left."""
    low, high = rows.y_range
    return not max(1e-7 * (high - low), 1e-13 * max(-low, high)) < plain.scale < math.inf


def _candidates(problem: Problem, plain: Solution) -> Iterator[Candidate]:
    picked = sorted_sample(cast(Rows, problem.rows))
    constant = _Residuals(problem, picked, plain, plain)
    if not constant.departures(0.0):
        return
    best = max(constant.candidates(GAUSSIAN, 0.0, plain), key=lambda each: each.log_evidence)
    yield best
    if best.noise.name == Misfit.name:
        rival = max(constant.log_evidence, constant.in_proportion().log_evidence)
        if best.log_evidence > rival + _MOSTLY_SMOOTH * constant.rows.n:
            return
        # A misfit makes the residuals uneven, but not the steps between them.
        if not constant.departures(_SLACK, of_steps=True) & UNEVEN:
            return
    # Correlated residuals come in runs, which look uneven more often.
    if not constant.departures(_SLACK if best.noise.is_independent else -_SLACK) & UNEVEN:
        return
    if (outliers := constant.with_outliers()) is not None:
        yield from outliers.candidates(GAUSSIAN, outliers.log_occam, plain)
    for noise in map(plain.noise.around, SIZES):
        with suppress(*_FAILURES):
            solution = _fit(problem, noise, plain)
            last = _Residuals(problem, picked, solution, plain)
            # Where the noise grows with the curve, a curve that runs off excuses its own residuals.
            if np.ptp(last.mean - constant.mean) > _RUNAWAY * np.ptp(constant.readings):
                continue
            for each in last.candidates(
                noise, solution.noise.log_occam - plain.noise.log_occam - _ODDS, plain
            ):
                # A misfit that is larger in one place can pass for uneven, correlated noise.
                is_mimic = best.noise.name == Misfit.name and not each.noise.is_independent
                is_close = each.log_evidence < best.log_evidence + _DECISIVE
                yield Candidate(each.log_evidence, *(best if is_mimic and is_close else each)[1:])
            gain = last.log_evidence - constant.log_evidence
            if not last.departures(0.0) & UNEVEN and gain > _DECISIVE:
                return


def _fit(problem: Problem, noise: Likelihood, near: Solution) -> Solution:
    model, limits = problem.model, problem.constraints
    if not model.is_linear:
        limits = started_at(limits, model.names, near.coefficients)
    solution = maximise_likelihood(replace(problem, noise=noise, constraints=limits))
    if model.ties:
        solution = with_ties(model, solution)
    if np.isfinite(solution.stderr).sum() < np.isfinite(near.stderr).sum():
        raise FitError("The noise leaves a parameter undetermined.")
    return solution


class _Residuals:
    """A solution's residuals on a sample of the sorted rows, with the model linearised there.

    It serves a correlation as its `WorkingFit`. The directions of the `block` are orthonormal
    before they are divided by `sizes`, so that evidences do not depend on the parametrisation.
    """

    log_occam = 0.0

    def __init__(self, problem: Problem, picked: Any, solution: Solution, plain: Solution) -> None:
        self.problem, self.solution = problem, solution
        model, rows = problem.model, cast(Rows, problem.rows)
        self.rows = sample = rows.take(picked)
        self.effective = solution.effective * sample.n / (rows.n if model.groups else sample.n)
        fit = ModelFit(problem, rows, solution)
        on, part = (rows, picked) if model.needs_all_x else (sample, slice(None))
        if model.size <= min(_MOST_DIRECTIONS, sample.n - 5):
            lines = fit.directions(on)[:, part]
        else:
            lines = np.array([np.ones(sample.n), sample.y - fit.curve(on.x)[part]])
        levels = plain.noise.levels_at(sample.x)
        mean, lines = sample.y - lines[-1], lines / levels
        _, singular, basis = np.linalg.svd(lines[:-1], full_matrices=False)
        self.unweighted = np.vstack([basis[singular > 1e-8 * singular[:1]], lines[-1]])
        self.mean, self.readings = mean / levels, sample.y / levels
        self._weigh(solution.noise.deviation(sample.x, mean, None) / levels * np.ones(sample.n))

    def _weigh(self, sizes: Array) -> None:
        self.sizes = sizes / np.exp(np.log(sizes).mean())
        self.block = np.ascontiguousarray(self.unweighted / self.sizes)
        self.triangle = Triangle.of_block(self.block.copy()).matrix
        self.log_evidence = float(self.assess(self.triangle[None], self.rows.n)[0][0])

    def tangent(self, rows: Rows) -> Array:
        return self.block

    def assess(self, triangles: Array, count: int) -> tuple[Array, Array]:
        diagonals = triangles.diagonal(axis1=1, axis2=2)
        occam, rss = np.log(diagonals[:, :-1]).sum(axis=1), np.square(diagonals[:, -1])
        count -= len(self.block) - 1
        return log_density(occam, rss, count, False), rss / count

    def departures(self, slack: float, of_steps: bool = False) -> int:
        residuals = np.gradient(self.block[-1]) if of_steps else self.block[-1]
        return departures(self.rows, self.mean + residuals, self.mean, self.effective, slack)

    def in_proportion(self) -> "_Residuals":
        """Roughly, under noise in proportion to the readings."""
        other, sizes = copy.copy(self), np.abs(self.readings)
        other._weigh(sizes + np.sort(sizes)[len(sizes) // 10] + 1e-12 * sizes.max())
        return other

    def with_outliers(self) -> "_Residuals | None":
        """Under constant noise, but for rows that are each as far out as they seem."""
        other, count = copy.copy(self), self.rows.n
        lines, residuals = self.unweighted[:-1], self.unweighted[-1]
        for _ in range(4):
            shift = np.linalg.solve(other.triangle[:-1, :-1], other.triangle[:-1, -1])
            gaps = np.abs(residuals - shift @ lines)
            typical = 1.48 * np.median(gaps) * math.sqrt(count / (count - len(lines)))
            if not 0 < (far := gaps > 3 * typical).sum() <= count / 4 or not typical:
                return None
            other._weigh(np.where(far, gaps / typical, 1.0))
        # An outlier's density is at its peak, which the normal's at one sigma understates.
        other.log_occam = far.sum() * (_LOG_OUTLIER + 0.5 * math.log(2 * math.pi * math.e))
        other.unweighted = np.vstack([lines, residuals - shift @ lines])
        other._weigh(other.sizes)
        return other

    def candidates(self, size: Likelihood, log_odds: float, plain: Solution) -> Iterator[Candidate]:
        """These sizes, with each structure that the residuals hint at."""
        yield Candidate(self.log_evidence + log_odds, size, self.solution)
        if not self.departures(_SLACK) & CORRELATED:
            return
        rows, log_odds = self.rows, log_odds - _ODDS
        log_evidence, misfit, widened = self._misfit(plain)
        yield Candidate(log_evidence + log_odds, misfit, widened)
        fit: Any = self
        inner = plain.noise.around(size) if size.is_least_squares else size
        for correlation in CORRELATIONS:
            with suppress(*_FAILURES):
                noise: Any = correlation.bind(rows, False).estimate(rows, fit)
                triangle = Triangle.of_block(noise.whiten(rows, self.block)).matrix
                score = self.assess(triangle[None], noise.count(rows))[0][0] + log_odds
                score += noise.log_occam - noise.log_determinant(rows) + _spared(noise, rows)
                if noise.reach > _LONGEST * (rows.x_range[1] - rows.x_range[0]):
                    yield Candidate(score, misfit, widened)
                else:
                    yield Candidate(score, correlation.having(inner=inner), self.solution)

    def _misfit(self, plain: Solution) -> Candidate:
        triangles, log_dets = discrepancies(self.rows, self.block)
        scores, variances = self.assess(triangles, self.rows.n)
        log_total = float(np.logaddexp.reduce(scores - log_dets))
        roots = np.linalg.inv(triangles[:, :-1, :-1])
        lines, residuals = self.unweighted[:-1], self.unweighted[-1]
        shifts = (roots @ triangles[:, :-1, -1:])[..., 0] - lines @ residuals
        errors = variances * np.square(roots).sum(axis=(1, 2)) + np.square(shifts).sum(axis=1)
        error = np.exp(scores - log_dets - log_total) @ np.sqrt(errors / roots.shape[1])
        log_evidence = log_total - math.log(len(scores))
        # The part that the curve absorbs is known only from the prior, so faint evidence limits it.
        widening = min(error / plain.scale, _FAINT_WIDENING + log_evidence - self.log_evidence)
        # The discrepancy does not average away, so rows beyond the sample widen the errors more.
        rows = cast(Rows, self.problem.rows)
        widening *= math.sqrt(rows.n / self.rows.n)
        # At most, all the residuals count as one.
        noise = Misfit(widening=float(min(max(widening, 1.0), math.sqrt(plain.t_dof))))
        fitted = noise.finalise(rows, ModelFit(self.problem, rows, plain))
        if rows.response_names and not rows.is_complex:
            fitted = fitted._replace(noise=plain.noise.having(inner=fitted.noise))
        widened = with_fitted(replace(plain), fitted, fitted.scale)
        return Candidate(log_evidence, plain.noise.around(noise), widened)


def _spared(noise: Any, rows: Rows) -> float:
    """The Occam factor of the scatter within replicates, if the correlation estimates it apart."""
    extra = rows.n - noise.count(rows)
    return -1.0 - 0.5 * math.log(extra) if extra else 0.0
