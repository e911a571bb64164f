"""Splines solved within their band, with or without a penalty on roughness."""

import math
from functools import cached_property, partial

import numpy as np

from curvewise.data.band import BandedTriangle, differences
from curvewise.kernels import banded
from curvewise.kernels.arrays import Array
from curvewise.models.base import Model
from curvewise.models.splines import Splines
from curvewise.priors.ridge import Automatic
from curvewise.solvers.evidence import choose_strength, log_density
from curvewise.solvers.problem import Problem
from curvewise.solvers.solution import Marginal, Solution, conclude
from curvewise.solvers.spread import Spread

# Beyond this dependence the band of the covariance loses too many digits.
_MOST_DEPENDENCE = 1e6


class BandedSpread(Spread):
    """The spread of a spline, from the band of its heights' covariance. `root` is lazy."""

    def __init__(self, triangle: BandedTriangle, covariance: Array) -> None:
        self.triangle, self.covariance, self.determined = triangle, covariance, None

    @cached_property
    def root(self) -> Array:  # type: ignore[override]
        from scipy.linalg.lapack import dtrtri

        root = np.ascontiguousarray(dtrtri(self.triangle.unpacked())[0])
        root[1:] -= root[0]
        return root

    def curve_variance(self, model: Model, x: Array, coefficients: Array) -> Array:
        assert isinstance(model, Splines)
        variance = np.empty(len(x))
        banded.variance(variance, x, *model.placement, self.covariance)
        return variance

    def block_rows(self, model: Model) -> int:
        return model.curve_rows

    def report(self, model: Model, high: Array, low: Array) -> tuple[Array, Array, bool]:
        with_first = np.zeros(len(high))
        with_first[0] = 1
        banded.solve_normal(self.triangle.band, with_first)
        variances = self.covariance[:, 0] - 2 * with_first + with_first[0]
        variances[0] = with_first[0]
        return high, np.sqrt(np.maximum(variances, 0)), bool(np.isfinite(high).all())


def solve_banded(
    problem: Problem, triangle: BandedTriangle, penalised: BandedTriangle | None = None
) -> Solution | None:
    """The solution of the `penalised` triangle, or of the data's; None if it needs a dense one."""
    merged = triangle if penalised is None else penalised
    covariance, heights = np.zeros((merged.size, 4)), np.zeros(merged.size)
    if not banded.invert(merged.band, covariance, heights) < _MOST_DEPENDENCE:
        return None
    rss, effective = triangle.least_rss, float(triangle.size)
    if penalised is not None:
        rss, effective = triangle.rss(heights), banded.leverage(triangle.band, covariance)
    heights[1:] -= heights[0]
    solution = conclude(problem, heights, BandedSpread(merged, covariance), rss, effective)
    solution.triangle = triangle
    return solution


def smooth(problem: Problem, triangle: BandedTriangle, prior: Automatic) -> Solution | None:
    """The spline under a penalty on second differences, which spares straight lines."""
    roughness = differences(triangle.size, 2)
    spared = _log_volume_of_lines(triangle)
    if not math.isfinite(spared):
        return None
    terms = partial(_terms, triangle, roughness, spared)
    count, noise_known = triangle.n - 2, not problem.estimates_noise
    if prior.strengths is None:
        typical = math.log(np.square(triangle.band[:, :4]).sum() / triangle.size)
        limits = typical - 22, typical + min(4 * math.log(triangle.size) + 2, 24)
        # Where the curve could pass through every point, keep the noise away from zero.
        weighed = count - (triangle.n <= triangle.size)
        strength = choose_strength(terms, limits, weighed, noise_known, cautious=True)
    else:
        (strength,) = prior.strengths
    solution = solve_banded(problem, triangle, triangle.merge(roughness, math.sqrt(strength)))
    if solution is not None:
        density = log_density(*terms(np.log([strength])), count, noise_known)
        solution.prior, solution.marginal = Automatic((strength,)), Marginal(float(density[0]), 2)
    return solution


def _terms(
    triangle: BandedTriangle, roughness: BandedTriangle, spared: float, log_strengths: Array
) -> tuple[Array, Array]:
    terms = np.empty((2, len(log_strengths)))
    banded.merged_terms(terms, triangle.band, roughness.band, log_strengths)
    occam = terms[0] - spared - 0.5 * (triangle.size - 2) * log_strengths
    return occam, terms[1] + triangle.least_rss


def _log_volume_of_lines(triangle: BandedTriangle) -> float:
    """log det of the triangle of the data for the heights 1 and j, which roughness spares."""
    factor = triangle.band[:, :4]
    level = factor.sum(axis=1)
    slope = level * np.arange(triangle.size) + factor @ np.arange(4.0)
    unexplained = slope - level * (level @ slope) / (level @ level)
    if not unexplained @ unexplained > 1e-20 * (slope @ slope):
        return -math.inf
    return 0.5 * (math.log(level @ level) + math.log(unexplained @ unexplained))
