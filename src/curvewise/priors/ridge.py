"""Ridge regression: min rss/2 + lam |w|²/2 (Hoerl and Kennard 1970, Technometrics 12, 55)."""

import math
import numbers
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np

from curvewise.data.columns import as_numbers
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.linalg.banded import Reduced
from curvewise.linalg.triangle import Triangle
from curvewise.models.base import Model
from curvewise.priors.base import Penalty, Prior, require_linear
from curvewise.priors.leave_one_out import RidgeFamily
from curvewise.priors.quadratic import GaussianPenalty, Spectrum, Term
from curvewise.probability.arguments import flag
from curvewise.regression.evidence import (
    log_density,
    log_evidence,
    marginal_of,
)
from curvewise.regression.path import Path, scales_of
from curvewise.regression.problem import Regression
from curvewise.regression.rank import (
    standardiser,
    with_means,
)
from curvewise.regression.solution import Finding, Solution

_PATH_POINTS = 120
_FLATTENED = Finding(
    "flattened",
    "The chosen penalty has all but removed the curve, and its errors with it. The data do "
    'not show that the parameters are this small. For errors to trust, use prior="auto".',
)


@dataclass(frozen=True)
class Shrinkage(Prior):
    """What the ridge and the lasso share: a strength `lam`, and the weights on which it acts."""

    lam: float | str
    _: KW_ONLY
    penalize_constant: bool = False
    standardize: bool | None = None

    is_textbook = True

    def _check_arguments(self, *rules: str) -> None:
        lam, name = self.lam, type(self).__name__
        flag(self.penalize_constant, "penalize_constant")
        if self.standardize is not None:
            flag(self.standardize, "standardize")
        is_number = isinstance(lam, numbers.Real) and 0 <= as_numbers(lam, name) < math.inf
        if not is_number and self.rule not in rules:
            choices = " or ".join(map(repr, rules))
            raise InputError(
                f"{name} takes a number of zero or more, or {choices}, not {lam!r:.60}."
            )

    @property
    def rule(self) -> str | None:
        return self.lam if isinstance(self.lam, str) else None

    @property
    def is_standardized(self) -> bool:
        return self.rule is not None if self.standardize is None else self.standardize

    @property
    def spares_constant(self) -> bool:  # type: ignore[override]
        return not self.penalize_constant

    @property
    def label(self) -> str:
        return f"{type(self).__name__.lower()} {self.rule or format(self.lam, '.3g')}"

    def describe(self) -> str:
        words = f"{type(self).__name__.lower()}, lam = {self.rule or format(self.lam, '.4g')}"
        return words + " on standardised columns" * self.is_standardized

    def spared(self, model: Model) -> int:
        """How many of the first coefficients have no penalty."""
        return 0 if self.penalize_constant else model.constants

    def to_weights(self, triangle: Triangle, model: Model) -> Array:
        """The upper triangle that takes coefficients to the weights on which it acts.

        A spared constant's line gives the mean of the curve, which the data always determine.
        """
        if self.is_standardized:
            return standardiser(triangle, model)
        return with_means(model.upper_param_matrix(), triangle, self.spared(model))

    def _at(self, lam: float) -> Any:
        """As a fit shows it, once the strength is chosen."""
        chosen = object.__new__(type(self))  # `replace` would check the arguments again.
        vars(chosen).update(vars(self), lam=lam, standardize=self.is_standardized)
        return chosen


@dataclass(frozen=True)
class Ridge(Shrinkage):
    """Minimises rss/2 + lam |w|²/2.

    Parameters
    ----------
    lam : float or {"evidence", "loo"}
        The strength, or the rule that chooses it. A fit's `prior` has the number that was chosen.
    penalize_constant : bool
        Whether the constant is shrunk too.
    standardize : bool, optional
        Whether w are the coefficients of standardised columns, or the reported parameters. By
        default a number acts on the parameters, and a chosen strength on standardised columns.

    Examples
    --------
    >>> cw.fit([-1, 0, 1], [-3, 0, 3], "poly:1", prior=cw.Ridge(1.0)).params[1].round(6)
    np.float64(2.0)
    """

    lam: float | str = "evidence"

    def __post_init__(self) -> None:
        self._check_arguments("loo", "evidence")

    def check(self, model: Model, is_independent: bool = True) -> None:
        if self.rule or self.is_standardized:
            require_linear(
                model, f'Ridge("{self.rule}")' if self.rule else "Ridge(standardize=True)"
            )
        super().check(model, is_independent)

    def is_fixed(self, problem: Regression) -> bool:
        return not (self.rule or self.is_standardized)

    def is_affine(self, problem: Regression) -> bool:
        return not self.rule

    def update(self, problem: Regression, triangle: Reduced) -> Penalty:
        model = problem.model
        if not model.is_linear:
            held = np.eye(model.size, model.size + 1)
            held = model.to_params(held)[~model.constant_params | self.penalize_constant]
            return Penalty(held * math.sqrt(float(self.lam)), self)
        dense = triangle.dense()
        term = self._term(dense, model)
        if self.lam == 0 or not len(term.rows):
            return Penalty(term.rows[:0], self._at(0.0), partial(self.to_weights, dense, model))
        if self.rule == "loo":
            lam = _least_left_out_error(problem, dense, term)
        else:
            lam = float(Spectrum(dense, term).best(problem, False) if self.rule else self.lam)
        standardised = np.ones(model.size, bool) if self.is_standardized else None
        return GaussianPenalty([term], [lam], self._at(lam), standardised)

    def sole_term(self, model: Model, triangle: Reduced) -> Term | None:
        return self._term(triangle.dense(), model) if self.rule else None

    def strengths_of(self, problem: Regression, triangle: Reduced, family: RidgeFamily) -> Array:
        return (
            family.best(problem.rows)
            if self.rule == "loo"
            else family.spectrum.best(problem, False)
        )

    def findings(self, problem: Regression, solution: Solution) -> list[Finding]:
        spared = self.spared(problem.model)
        is_flattened = problem.model.size > spared and solution.effective - spared < 0.25
        return [_FLATTENED] if self.rule and is_flattened else []

    def path(self, problem: Regression, solution: Solution, triangle: Triangle) -> Path:
        model, rows, chosen = problem.model, problem.rows, float(solution.prior.lam)
        term = self._term(triangle, model)
        family = RidgeFamily(model, triangle, term)
        # The coefficients move where the penalty is near the squares of the singular values.
        logs = np.log([*family.squares[family.squares < np.inf], *filter(None, [chosen])] or [1])
        logs = np.linspace(logs.max() + 5, max(logs.min(), logs.max() - 60) - 4, _PATH_POINTS)
        if self.lam != "evidence" and rows.can_revisit:
            measure, scores = "leave-one-out error", family.errors(rows, logs)
        else:
            spectrum = Spectrum(triangle, term)
            count, is_known = triangle.n - spectrum.spared, not problem.estimates_noise
            measure, scores = "log evidence", log_density(*spectrum.terms(logs), count, is_known)
            if marginal := marginal_of(solution):
                scores += log_evidence(problem, solution) - marginal.log_density
        params = model.to_params(family.coefficients(logs)).T
        scales = scales_of(model, triangle, self.is_standardized)
        return Path(model.names, "penalty", np.exp(logs), params, measure, scores, chosen, scales)

    def _term(self, triangle: Triangle, model: Model) -> Term:
        matrix = self.to_weights(triangle, model)[self.spared(model) :]
        return Term.towards_zero(matrix, model.size, model.size)


def _least_left_out_error(problem: Regression, triangle: Triangle, term: Term) -> float:
    rows = problem.rows
    if not rows.can_revisit:
        raise InputError(
            'Ridge("loo") needs the rows, and these are not held. Use Ridge("evidence").'
        )
    if rows.n < 2:
        raise InputError('Ridge("loo") needs at least two rows. Give the ridge a number.')
    return float(RidgeFamily(problem.model, triangle, term).best(rows))
