"""P-splines: B-splines with a penalty on the second differences of their heights.

The penalty spares straight lines, and keeps the triangle banded (Eilers and Marx 1996, "Flexible
smoothing with B-splines and penalties", Statistical Science 11, 89).
"""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from curvewise.kernels import banded
from curvewise.kernels.arrays import Array
from curvewise.linalg.banded import BandedTriangle, Reduced, differences
from curvewise.models.base import Model
from curvewise.priors.quadratic import GaussianPenalty, Term
from curvewise.regression.banded import solve_banded
from curvewise.regression.evidence import choose_strength
from curvewise.regression.problem import Regression
from curvewise.regression.solution import Marginal, Solution


class PSplinePenalty(GaussianPenalty):
    """Its dense rows are made only if a solver needs them."""

    def __init__(self, model: Model, strength: float, chosen: Any) -> None:
        self._model, self.strengths, self.chosen = model, (strength,), chosen
        self._standardised = np.zeros(model.size, bool)

    @cached_property
    def terms(self) -> list[Term]:  # type: ignore[override]
        penalties = self._model.own_penalties(np.ones(self._model.size))
        return [Term.towards_zero(matrix, self._model.size, stop) for matrix, stop in penalties]

    def _solve_free(self, problem: Regression, triangle: Reduced, refine: bool) -> Solution:
        if isinstance(triangle, BandedTriangle) and (terms := _evidence_terms(triangle)):
            merged = triangle.merge(differences(triangle.size, 2), math.sqrt(self.strengths[0]))
            if solution := solve_banded(problem, triangle, merged):
                occam, misfit = np.ravel(terms(np.log(self.strengths)))
                density = self._log_density(problem, occam, misfit, triangle.n - 2)
                solution.marginal = Marginal(density, 2)
                return solution
        return super()._solve_free(problem, triangle, refine)


def best_smoothing(problem: Regression, triangle: Reduced) -> tuple[float] | None:
    """The strength with the most evidence; None if that needs a dense triangle."""
    if not (isinstance(triangle, BandedTriangle) and (terms := _evidence_terms(triangle))):
        return None
    # Where the curve could pass through every point, keep the noise away from zero.
    count = triangle.n - 2 - (triangle.n <= triangle.size)
    limits, is_known = smoothing_limits(triangle), not problem.estimates_noise
    return (float(choose_strength(terms, limits, count, is_known, cautious=True)),)


def smoothing_limits(triangle: BandedTriangle) -> tuple[float, float]:
    """The log strengths between which to seek."""
    typical = math.log(np.square(triangle.band[:, :4]).sum() / triangle.size)
    return typical - 22, typical + min(4 * math.log(triangle.size) + 2, 24)


def _evidence_terms(triangle: BandedTriangle) -> Callable[[Array], tuple[Array, Array]] | None:
    """What maps log strengths to Occam factors and misfits; None if no line is determined."""
    spared = _log_volume_of_lines(triangle)
    roughness = differences(triangle.size, 2)
    return partial(_terms, triangle, roughness, spared) if math.isfinite(spared) else None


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
