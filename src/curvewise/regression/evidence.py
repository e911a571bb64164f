"""The evidence: the probability density of y under a model, with its parameters integrated out.

Unknown noise is set to the level that makes the evidence greatest. A curve that no prior holds
gets that of a fit with no prior: for the constant, the variance of all of y about its mean.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from curvewise.kernels import spectra
from curvewise.kernels.arrays import EPSILON, Array
from curvewise.regression.problem import Regression
from curvewise.regression.solution import Marginal, Solution

_TINY = float(np.finfo(float).tiny)
_NEIGHBOURS = np.array([-1.0, 0.0, 1.0])


def log_density(occam: Any, misfit: Any, count: float, noise_known: bool) -> Any:
    """The log density of `count` weighted residuals with the penalised residual sum `misfit`.

    `occam` is the log of the prior's volume over the posterior's.
    """
    if noise_known:
        return -0.5 * (misfit + count * math.log(2 * math.pi)) - occam
    if count <= 0:
        return -occam
    return -0.5 * count * np.log(np.maximum(misfit, _TINY) * (2 * math.pi * math.e / count)) - occam


def marginal_of(solution: Solution) -> Marginal | None:
    """The marginal under the solution's own prior, which a solver may have left for later."""
    return solution.marginal() if callable(solution.marginal) else solution.marginal


def log_evidence(problem: Regression, solution: Solution) -> float:
    rows = problem.rows
    totals = rows.totals
    noise_known = not problem.estimates_noise
    # Sums of squares below the rounding of y itself say nothing of unknown noise.
    rounding = 0.0 if noise_known else EPSILON * max(map(abs, rows.y_range))
    floor = max(totals.weight * rounding**2, _TINY)
    total = max(totals.squares_about_mean, floor)
    rss = max(solution.rss, floor)
    marginal = marginal_of(solution) or default_marginal(
        rows.n, solution.effective, rss, total, noise_known
    )
    density, spared = marginal.log_density, min(marginal.spared, rows.n)
    if not noise_known:
        density = min(density, float(log_density(0.0, floor, rows.n - spared, noise_known)))
    if spared > 1:
        # A spline's free slope gets a plain line's prior, or it would beat the line that it holds.
        flat = float(log_density(0.0, rss, rows.n - spared, noise_known))
        plain, spared = default_marginal(rows.n, spared, rss, total, noise_known)
        density += plain - flat
    volume = 0.5 * spared * math.log(2 * math.pi * (total + noise_known))
    return density - volume - totals.log_sigmas


def default_marginal(n: int, rank: float, rss: float, total: float, noise_known: bool) -> Marginal:
    """The marginal of a fit that had no prior, under the unit-free prior of Zellner and Siow.

    One parameter sets the level. The others have g times the covariance of their estimates,
    where g / n is the reciprocal of a chi-square variable with one degree of freedom.
    """
    spared = min(math.ceil(rank), 1)
    explained = max(total - rss, 0.0)
    step = 0.1
    signal = explained / (1.0 if noise_known else rss)
    log_ratios = np.arange(-math.log(n) - 8, min(math.log1p(signal), 600) + 40, step)
    widening = 1 + n * np.exp(log_ratios)
    occam = 0.5 * (rank - spared) * np.log(widening)
    terms = log_density(occam, rss + explained / widening, n - spared, noise_known)
    terms += -0.5 * (log_ratios + np.exp(-log_ratios) + math.log(2 * math.pi))
    return Marginal(float(np.logaddexp.reduce(terms)) + math.log(step), spared)


def maximise(score: Callable[[Array], Array], low: float, high: float, rough: bool = False) -> Any:
    """The best of the log strengths between the limits, for a smooth score of an array of them.

    It is right to about seven digits, or if `rough` to three. A score may give a line for each of
    many curves, and must then take one for each too.
    """
    scores = score(np.arange(low, high + 1))
    shape, count = scores.shape[:-1], scores.shape[-1]
    best, is_peak = np.array([low, 1.0]).repeat(scores.size // count).reshape(2, -1)
    spectra.climb(scores.reshape(-1, count), 1.0, True, best, is_peak)
    for step in (0.05,) if rough else (0.05, 1e-3):
        if np.count_nonzero(is_peak):
            scores = score(best.reshape(*shape, 1) + step * _NEIGHBOURS)
            spectra.climb(scores.reshape(-1, 3), step, False, best, is_peak)
    return best if shape else best.item()


def choose_strength(
    terms: Callable[[Array], tuple[Array, Array]],
    limits: tuple[float, float],
    count: int,
    noise_known: bool,
    *,
    cautious: bool,
) -> Any:
    """The strength with the most evidence; `terms` maps log strengths to (occam, misfit).

    On weak data the evidence is greatest at infinite strength, where every error bar is zero.
    `cautious` adds a hyperprior that vanishes there, and is flat once the data say anything.
    """

    def score(log_strengths: Array) -> Array:
        occam, misfit = terms(log_strengths)
        scores = log_density(occam, misfit, count, noise_known)
        if cautious:
            scores += 0.5 * np.log(np.maximum(-np.expm1(-2 * occam), _TINY))
        return scores

    return np.exp(maximise(score, *limits, rough=cautious))
