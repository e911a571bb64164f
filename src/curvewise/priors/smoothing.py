"""The prior of an additive model: one penalty on each term's line, and another on its bends.

So the evidence can make a term straight, or drop it (Marra and Wood 2011, "Practical variable
selection for generalized additive models", Comput. Statist. Data Anal. 55, 2372).
"""

from dataclasses import dataclass

import numpy as np

from curvewise.data.rows import EMPTY
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.linalg.banded import Reduced
from curvewise.models.base import Model
from curvewise.priors.base import Penalty, Prior
from curvewise.priors.quadratic import GaussianPenalty, Term
from curvewise.regression.precisions import ODDS, Evidence
from curvewise.regression.problem import Regression
from curvewise.regression.rank import solve_triangle
from curvewise.regression.solution import Solution, rescaled

# The precision of a dropped coefficient, as a multiple of the total weight of the rows.
_DROPPED = 1e40
# The strengths are only estimates. So errors allow for a somewhat larger prior variance, and in
# every term for an effect of about two standard errors, which the evidence could have missed.
_INFLATION, _UNSEEN = 1.5, 0.3


@dataclass(frozen=True)
class Smoothing(Prior):
    """Once chosen, it has the `effective` parameters of each term's line and then of its bends.

    They are 0 for what was dropped. `shares` divides the sum of the terms' variances among them.
    """

    effective: tuple[float, ...] = ()
    shares: tuple[float, ...] = ()
    code = repr("auto")

    def check(self, model: Model, is_independent: bool = True) -> None:
        if not model.is_additive:
            raise InputError(
                "The additive model takes no groups, and its prior suits no other. Give the groups "
                'as a column of text in x, or use another model with prior="auto".'
            )

    def update(self, problem: Regression, triangle: Reduced) -> Penalty:
        blocks = [
            block
            for effect, _ in problem.model.effects
            for block in (np.zeros(effect.plain), effect.roughness)
        ]
        evidence = Evidence(triangle.dense(), blocks, not problem.estimates_noise)
        point = evidence.best()
        # A term that bends may tilt as freely, which one slope alone is too little to show.
        kept, settings, bent = point.kept.copy(), point.settings.copy(), point.kept[1::2]
        strengths = np.where(kept, settings[0], np.inf).reshape(-1, 2).min(axis=1)
        kept[::2][bent], settings[0, ::2][bent] = True, strengths[bent]
        point = evidence.at(kept, settings)
        precisions = evidence.precisions(point.settings)
        precisions[~kept[evidence.owners]] = _DROPPED * evidence.weight
        unseen = _UNSEEN * evidence.weight * np.exp(evidence.roughness)
        shares = _shares(evidence, point.coefficients)
        chosen = Smoothing(tuple(evidence.effective(point).tolist()), shares)
        return SmoothingPenalty(precisions, np.minimum(precisions / _INFLATION, unseen), chosen)

    def describe(self) -> str:
        return "smoothness and selection by the evidence"


class SmoothingPenalty(GaussianPenalty):
    """The curve is that under `precisions`. Its errors are those under the `widest` prior."""

    def __init__(self, precisions: Array, widest: Array, chosen: Smoothing) -> None:
        super().__init__([_diagonal(precisions)], [1.0], chosen)
        self.widest = widest

    def _solve_free(self, problem: Regression, triangle: Reduced, refine: bool) -> Solution:
        solution, model = super()._solve_free(problem, triangle, refine), problem.model
        wide = solve_triangle(triangle.dense().with_rows(_diagonal(self.widest).rows), model)
        solution.influence, solution.cov_factor = solution.cov_factor, wide.cov_factor
        errors = wide.cov_factor.report(model, solution.coefficients, EMPTY)[1]
        solution.stderr = rescaled(errors, solution.scale)
        return solution

    def _log_density(self, problem: Regression, occam: float, misfit: float, count: int) -> float:
        """Each strength that was fitted has an Occam factor too."""
        occam += ODDS * np.count_nonzero(self.chosen.effective)
        return super()._log_density(problem, occam, misfit, count)


def _shares(evidence: Evidence, coefficients: Array) -> tuple[float, ...]:
    members = evidence.owners // 2 == np.arange(evidence.blocks // 2)[:, None]
    variances = np.square((members * coefficients) @ evidence.factor.T).sum(axis=1)
    return tuple((variances / (variances.sum() or 1)).tolist())


def _diagonal(precisions: Array) -> Term:
    return Term.towards_zero(np.diag(np.sqrt(precisions)), len(precisions) + 1, len(precisions) + 1)
