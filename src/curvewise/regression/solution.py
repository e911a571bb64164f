"""What solvers return."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from curvewise.data.rows import EMPTY
from curvewise.errors import FitError
from curvewise.kernels.arrays import Array
from curvewise.likelihoods.base import GAUSSIAN, Likelihood
from curvewise.linalg.banded import BandedTriangle
from curvewise.linalg.triangle import Triangle
from curvewise.regression.covariance import CovarianceFactor
from curvewise.regression.problem import Regression


class Finding(NamedTuple):
    """A warning about a fit: a fixed `code` for programs, and a `message` for people."""

    code: str
    message: str

    def __str__(self) -> str:
        return self.message


class Marginal(NamedTuple):
    """The log density of the weighted y, with a flat prior on `spared` orthonormal curves."""

    log_density: float
    spared: int


@dataclass(slots=True)
class Solution:
    """The coefficients' covariance is `scale²` times the `cov_factor`.

    `scale` is the estimated factor on the rows' sigmas (or on 1), and is 1 where they are known.
    `effective` counts the parameters that the data determine. Intervals are Student t with
    `t_dof` degrees of freedom. `triangle` holds the rows without the prior. `prior` and `noise`
    are as chosen, and `details` has what else a solver has to show, such as a path.
    """

    coefficients: Array
    params: Array
    stderr: Array
    cov_factor: CovarianceFactor
    scale: float
    rss: float
    effective: float
    t_dof: float = math.inf
    triangle: Triangle | BandedTriangle | None = None
    prior: Any = None
    noise: Likelihood = GAUSSIAN
    marginal: Marginal | Callable[[], Marginal | None] | None = None
    findings: tuple[Finding, ...] = ()
    details: Any = None
    # The factor that gives the leverages, where `cov_factor` is wider than that, or unknown.
    influence: CovarianceFactor | None = None
    # The `Penalty` under which this is the optimum. A loaded fit has none.
    penalty: Any = None

    def dof_of(self, functionals: Array) -> Any:
        """The degrees of freedom of each functional's error: `t_dof`, unless it has its own."""
        factor = self.cov_factor
        return factor.dof_of(functionals) if factor.has_own_dof else self.t_dof


def conclude(
    problem: Regression,
    coefficients: Array,
    cov_factor: CovarianceFactor,
    rss: float,
    effective: float,
    low: Array = EMPTY,
) -> Solution:
    """Convert to parameters and estimate the noise. `low` holds further digits of coefficients."""
    params, stderr, finite = cov_factor.report(problem.model, coefficients, low)
    if not (finite and math.isfinite(rss)):
        raise FitError(
            "A parameter or its error is beyond the range of float64. "
            "Fit against x - x0, with x0 near the data, or in units that bring x nearer to 1."
        )
    solution = Solution(coefficients, params, stderr, cov_factor, 1.0, rss, effective)
    return with_noise(problem, solution)


def with_noise(problem: Regression, solution: Solution) -> Solution:
    """Estimate the noise, if it is unknown, and scale the errors of a new solution by it."""
    if problem.estimates_noise:
        count = problem.rows.n
        solution.t_dof = dof = max(count - solution.effective, 0)
        solution.scale = math.sqrt(solution.rss / dof) if dof > 1e-9 * count else math.inf
        solution.stderr = rescaled(solution.stderr, solution.scale)
    return solution


def rescaled(errors: Array, scale: float) -> Array:
    """`errors * scale`, where errors of zero (fixed) and infinity (undetermined) stay so."""
    if 0 < scale < math.inf:
        return errors * scale
    return np.where((errors == 0) | ~np.isfinite(errors), errors, scale)
