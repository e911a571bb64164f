"""Normal priors on some parameters, by name. The others keep a flat prior.

The variances are absolute. An unknown noise variance is the one with the most evidence, at which
it equals rss / (n - effective parameters) (MacKay 1992, Neural Computation 4, 415).
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.linalg.banded import Reduced
from curvewise.linalg.triangle import Triangle
from curvewise.models.base import Model
from curvewise.priors.base import Penalty, Prior
from curvewise.priors.normal import NormalPenalty
from curvewise.priors.quadratic import Term
from curvewise.probability.normal import Normal
from curvewise.regression.constraints import positions_of
from curvewise.regression.problem import Regression
from curvewise.regression.solution import Solution

_ROUNDS = 100


class NamedPriors(Prior):
    """A dict of a one-dimensional `Normal` for each of some parameters."""

    spares_constant = False

    def __init__(self, normals: Mapping[str, Any]) -> None:
        self._normals = dict(normals)
        for name, normal in self._normals.items():
            if not (isinstance(normal, Normal) and len(normal.mean) == 1 and normal.cov[0, 0] > 0):
                raise InputError(
                    f"prior[{name!r}] must be cw.Normal(mean, variance) of one number, with a "
                    f"positive variance, not {normal!r:.60}. To hold a parameter, use fixed=."
                )

    @property
    def given(self) -> dict[str, Normal]:
        return dict(self._normals)

    def _beliefs(self, model: Model) -> tuple[Array, Array]:
        """The mean and standard deviation of each parameter; NaN where the prior is flat."""
        beliefs, index = np.full((2, model.size), np.nan), {n: j for j, n in enumerate(model.names)}
        for name, normal in self._normals.items():
            for j in positions_of(name, index, "prior", self._normals):
                if model.names[j] in model.ties:
                    raise InputError(f"{name} is tied. Put the prior on what it follows.")
                beliefs[:, j] = normal.mean[0], math.sqrt(normal.cov[0, 0])
        return beliefs[0], beliefs[1]

    def check(self, model: Model, is_independent: bool = True) -> None:
        self._beliefs(model)

    def update(self, problem: Regression, triangle: Reduced) -> Penalty:
        model = problem.model
        means, sds = self._beliefs(model)
        rows = (np.column_stack([model.param_matrix(), means]) / sds[:, None])[model.param_order]
        held: Any = np.flatnonzero(~np.isnan(rows[:, -1]))
        terms, variance = [Term(rows[held], held)], 1.0
        if problem.estimates_noise:
            dense, least = triangle.dense(), (1e-15 * triangle.dense().signal) ** 2 + 1e-290
            variance = max(dense.least_rss / dense.n, least)
            for _ in range(_ROUNDS):
                scale = _Partial(terms, [variance], None).solve(problem, dense).scale
                if not scale < math.inf or math.isclose(max(scale**2, least), variance):
                    break
                variance = max(scale**2, least)
        return _Partial(terms, [variance], self.given)

    def is_fixed(self, problem: Regression) -> bool:
        return not problem.estimates_noise

    def starts(self, model: Model) -> list[Array]:
        return [self._beliefs(model)[0]]

    @property
    def label(self) -> str:
        return f"prior on {', '.join(self._normals)}"

    def describe(self) -> str:
        pairs = self._normals.items()
        return ", ".join(f"{k} = {v.mean[0]:g} ± {math.sqrt(v.cov[0, 0]):g}" for k, v in pairs)


class _Partial(NormalPenalty):
    """Its one term holds only some of the columns."""

    def _laplace_marginal(self, problem: Regression, triangle: Triangle, solution: Solution) -> Any:
        if not solution.stderr.all():  # Some parameters are fixed.
            return None
        data = triangle.shifted(solution.coefficients)
        return self._marginal(problem, data, data.with_rows(self.rows))
