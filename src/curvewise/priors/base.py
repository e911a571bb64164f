"""What every prior provides.

A `Prior` may leave choices to the data: its strength, the scales of the columns, the variance of
the noise. `update` makes them and returns a `Penalty`, in which all is frozen. The fit minimises
the weighted residual sum plus the penalty, which for a Gaussian prior is |L u - target|².
"""

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from curvewise.data.source import Source
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.linalg.banded import Reduced
from curvewise.linalg.triangle import Triangle
from curvewise.models.base import Model
from curvewise.regression.constraints import Box, box_of
from curvewise.regression.least_squares import least_squares
from curvewise.regression.problem import Regression
from curvewise.regression.solution import Finding, Solution

if TYPE_CHECKING:
    from curvewise.regression.path import Path


class Penalty:
    """A prior with everything frozen. `rows` is the weighted `[L | target]` over coefficients.

    `chosen` is the prior as users see it on the fit. If there are no rows, `norm` may choose
    among equally good fits, as in `solve_triangle`.
    """

    # Whether `rows` is the whole penalty.
    is_quadratic = True
    # The noise's scale at which it was chosen, if errors must not fall below what that implies.
    least_scale = 0.0
    rows: Array

    def __init__(
        self, rows: Array, chosen: Any = None, norm: Callable[[], Array] | None = None
    ) -> None:
        self.rows, self.chosen, self._norm = rows, chosen, norm

    def solve(self, problem: Regression, triangle: Reduced, refine: bool = False) -> Solution:
        """The exact optimum of a linear model, inside the problem's bounds and fixed values.

        The triangle may be reweighted or whitened. `refine` says that it is that of the problem's
        own rows, which may then be revisited for the last digits.
        """
        limits = problem.constraints
        box = None if limits is None else box_of(limits, problem.model.names)
        solution = None
        if box is None or box.free.all():
            solution = self._solve_free(problem, triangle, refine)
        if box is not None and (solution is None or not box.contains(solution.params)):
            solution = self._solve_within(problem, box, triangle.dense())
        assert solution is not None
        solution.prior, solution.penalty = self.chosen, self
        if solution.triangle is None:
            solution.triangle = triangle
        return solution

    def conclude(
        self,
        problem: Regression,
        triangle: Triangle,
        coefficients: Array,
        rss: float,
        params: Array | None = None,
    ) -> Solution:
        """Laplace's errors at an optimum, from the Jacobian's triangle, whose solution is a step.

        `params` says exactly which parameters are on a bound, where converting the coefficients
        would round them.
        """
        from curvewise.priors.bounded import conclude_within

        box = box_of(problem.constraints, problem.model.names)
        solution = conclude_within(problem, box, triangle, self.rows, coefficients, rss, params)
        solution.prior, solution.penalty = self.chosen, self
        solution.marginal = self._laplace_marginal(problem, triangle, solution)
        return solution

    def _laplace_marginal(self, problem: Regression, triangle: Triangle, solution: Solution) -> Any:
        """The `Marginal` for `conclude`, or None where that of a fit without a prior will do."""
        return None

    def _solve_free(self, problem: Regression, triangle: Reduced, refine: bool) -> Solution:
        if len(self.rows):
            return self._solve_within(problem, box_of(None, problem.model.names), triangle.dense())
        return least_squares(problem, triangle, self._norm, refine)

    def _solve_within(self, problem: Regression, box: Box, triangle: Triangle) -> Solution:
        from curvewise.priors.bounded import bounded_optimum

        coefficients, params = bounded_optimum(problem.model, box, triangle.with_rows(self.rows))
        rss = triangle.rss(coefficients)
        return self.conclude(problem, triangle.shifted(-coefficients), coefficients, rss, params)


@lru_cache(maxsize=256)
def no_penalty(size: int) -> Penalty:
    """The penalty of the flat prior on `size` coefficients."""
    return Penalty(np.zeros((0, size + 1)))


class Prior:
    """What is believed about the parameters. A new prior defines `update`."""

    is_flat = False
    # Whether it sets coefficients to zero, so that no strength makes the fit linear in y.
    is_sparse = False
    has_evidence = True
    # Whether it names a textbook estimator, whose noise `noise="auto"` leaves alone.
    is_textbook = False
    # Whether it is a distribution by itself, before any row is seen.
    is_proper = False
    # Whether a constant added to y goes wholly to the model's constant, if it has one.
    spares_constant = True

    def update(self, problem: Regression, triangle: Reduced) -> Penalty:
        """Make the choices that depend on the data. The triangle's solution is the coefficients."""
        raise NotImplementedError

    def check(self, model: Model, is_independent: bool = True) -> None:
        """Refuse a model, or correlated noise, for which the prior has no meaning."""
        if self.needs_rows and not is_independent:
            raise InputError(
                f"Choosing a penalty by {self.rule!r} assumes independent rows, but under "
                '"ar1" or a covariance a row that is left out shares its noise with the others. '
                'Give a number, or use prior="auto" or cw.Ridge("evidence").'
            )

    def bind(self, model: Model, rows: Source) -> Model:
        """The model to fit to these rows under this prior."""
        return model.bind(rows)

    def is_fixed(self, problem: Regression) -> bool:
        """Whether its penalty is quadratic and does not depend on the weights of the rows."""
        return False

    def is_affine(self, problem: Regression) -> bool:
        """Whether the fit of a linear model is an affine function of y."""
        return self.is_fixed(problem)

    def sole_term(self, model: Model, triangle: Reduced) -> Any:
        """Its penalty as one `Term`, if y chooses nothing but the strength of that; else None."""
        return None

    def strengths_of(self, problem: Regression, triangle: Reduced, family: Any) -> Array:
        """That strength for each curve of a `RidgeFamily` on the triangle's columns."""
        raise NotImplementedError

    def starts(self, model: Model) -> list[Array]:
        """Parameters from which a search should also start."""
        return []

    def findings(self, problem: Regression, solution: Solution) -> list[Finding]:
        """Its warnings about a fit."""
        return []

    def path(self, problem: Regression, solution: Solution, triangle: Triangle) -> "Path | None":
        """The parameters of a linear model along the strength of the penalty, if it has one."""
        return None

    @property
    def given(self) -> Any:
        """What the user passed."""
        return self

    @property
    def frozen_model(self) -> Model | None:
        """The bound model in whose coefficients it is written, if there is one."""
        return None

    @property
    def rule(self) -> str | None:
        """The name of the rule by which it is to choose its strength, if the user named one."""
        return None

    @property
    def needs_rows(self) -> bool:
        """Whether it chooses its strength by leaving rows out."""
        return self.rule in ("loo", "cv")

    @property
    def code(self) -> str | None:
        """How to write it in a call, if not by its constructor."""
        return None

    @property
    def label(self) -> str:
        """A few words that tell it from others in a comparison."""
        return f"{type(self.given).__name__} prior"

    def describe(self) -> str:
        """Words for a fit's summary."""
        return repr(self.given)


class Flat(Prior):
    """No prior: least squares, or maximum likelihood."""

    is_flat = True
    given = None

    def update(self, problem: Regression, triangle: Reduced) -> Penalty:
        return no_penalty(triangle.size)

    def is_fixed(self, problem: Regression) -> bool:
        return True


FLAT = Flat()


def require_linear(model: Model, subject: str) -> None:
    """Refuse a nonlinear model, in the name of a prior that acts on the columns of a linear one."""
    if not model.is_linear:
        raise InputError(
            f"{subject} weighs the columns of a model that is linear in its parameters, and "
            f"{model} has no such columns. Use cw.Normal(mean, cov), or cw.Ridge with a number."
        )
