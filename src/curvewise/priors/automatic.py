"""The automatic prior: each model's own unit-free penalty, with strengths set by the evidence."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.linalg.banded import BandedTriangle, Reduced
from curvewise.linalg.triangle import Triangle
from curvewise.models.base import Model
from curvewise.present.numbers import plain_number
from curvewise.priors.base import Penalty, Prior, require_linear
from curvewise.priors.psplines import PSplinePenalty, best_smoothing, smoothing_limits
from curvewise.priors.quadratic import GaussianPenalty, Term, best_strength
from curvewise.regression.problem import Regression
from curvewise.regression.rank import (
    column_spreads,
)

_SWEEPS = 30


@dataclass(frozen=True)
class Automatic(Prior):
    """`prior="auto"`. `strengths` has one number for each basis in a sum, for all groups alike.

    The evidence sets them if they are None.
    """

    strengths: tuple[float, ...] | None = None
    code = repr("auto")

    def check(self, model: Model, is_independent: bool = True) -> None:
        if not any(term.is_banded for term in model.untied.summands):
            require_linear(model, 'prior="auto"')

    def update(self, problem: Regression, triangle: Reduced) -> Penalty:
        model = problem.model
        strengths = self.strengths or best_smoothing(problem, triangle)
        if model.is_banded and strengths and len(strengths) == 1:
            return PSplinePenalty(model, strengths[0], Automatic(strengths))
        dense = triangle.dense()
        spreads = column_spreads(dense, model)
        terms = _terms(model, spreads)
        strengths = strengths or tuple(_best_strengths(problem, dense, terms))
        if len(strengths) != len(terms):
            raise InputError(f'{self!r} was chosen for another model. Use prior="auto".')
        if model.is_banded and spreads.any():
            return PSplinePenalty(model, strengths[0], Automatic(strengths))
        return GaussianPenalty(
            terms, strengths, Automatic(strengths), _standardised(model, spreads)
        )

    def sole_term(self, model: Model, triangle: Reduced) -> Term | None:
        terms = _terms(model, spreads := column_spreads(triangle.dense(), model))
        is_sole = len(terms) == 1 and spreads[model.constants :].all()
        return terms[0] if is_sole and self.strengths is None else None

    def strengths_of(self, problem: Regression, triangle: Reduced, family: Any) -> Array:
        limits = smoothing_limits(triangle) if isinstance(triangle, BandedTriangle) else None
        return family.spectrum.best(problem, True, limits=limits)

    def describe(self) -> str:
        strengths = ", ".join(plain_number(strength, 3) for strength in self.strengths or ())
        return f"automatic, of strength {strengths}" if strengths else "automatic"


def _terms(model: Model, spreads: Array) -> list[Term]:
    matrices = model.untied.own_penalties(np.where(spreads > 0, spreads, 1.0))
    return [Term.towards_zero(matrix, model.size, stop) for matrix, stop in matrices]


def _standardised(model: Model, spreads: Array) -> NDArray[np.bool_]:
    """A penalty that needs no spreads holds in a gap too, if some column sets its strength."""
    standardised = np.ones(model.size, bool)
    for matrix, stop in (
        () if spreads[model.constants :].all() else model.untied.own_penalties(spreads)
    ):
        place = slice(stop - matrix.shape[1], stop)
        standardised[place] = not (spreads[place].any() and matrix.any(axis=1).all())
    return standardised


def _best_strengths(problem: Regression, triangle: Triangle, terms: list[Term]) -> list[float]:
    """Set each strength in turn, with the others held, until none moves."""
    if len(terms) == 1:
        return [best_strength(problem, triangle, terms[0], cautious=True)]
    spared = triangle.size - sum(len(term.rows) for term in terms)
    strengths = [triangle.factor[0, 0] ** 2 / triangle.n] * len(terms)
    for _ in range(_SWEEPS):
        before = list(strengths)
        for index, term in enumerate(terms):
            others = triangle
            for other, strength in zip(terms, strengths, strict=True):
                if other is not term:
                    others = others.with_rows(other.rows, math.sqrt(strength))
            strengths[index] = best_strength(problem, others, term, True, spared)
        if np.allclose(before, strengths, rtol=1e-6, atol=0):
            break
    return strengths
