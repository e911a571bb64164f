"""Random effects: a normal prior on the groups' deviations, whose covariance the data choose.

A group's own coefficients are the population's plus b, where b has the covariance σ² Λ Λ'. That
adds the rows Λ⁻¹ b to the group's triangle. `priors.spread` chooses Λ.

Lindstrom and Bates (1990), Nonlinear mixed effects models for repeated measures data,
Biometrics 46, 673.
"""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from curvewise.data.groups import with_codes, without_codes
from curvewise.data.rows import Rows
from curvewise.data.source import Source
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.models.base import Model
from curvewise.models.mixed import Mixed
from curvewise.present.wording import listed
from curvewise.priors.base import Penalty, Prior
from curvewise.priors.spread import Spread
from curvewise.regression.problem import Regression
from curvewise.regression.solution import Finding, Solution


class Estimates(NamedTuple):
    """The covariance between groups, and each variance's standard error and degrees of freedom."""

    cov: Array
    errors: Array
    dofs: Array


@dataclass(frozen=True, eq=False)
class RandomEffects(Prior):
    """Once fitted, `find` gives its `estimates`, which are computed when they are first needed."""

    find: Any = None

    given = None

    @cached_property
    def estimates(self) -> Estimates:
        return Estimates(*self.find())

    def check(self, model: Model, is_independent: bool = True) -> None:
        if not is_independent:
            raise InputError(
                "random needs noise that is independent within a group. To allow for any "
                "correlation within one, use cluster= in place of groups and random."
            )

    @property
    def corr(self) -> Array:
        """Zero beside a parameter that does not vary."""
        cov = self.estimates.cov
        sds = np.sqrt(np.where(cov.diagonal() > 0, cov.diagonal(), math.inf))
        return np.where(np.eye(len(sds)), 1, cov / sds / sds[:, None]).clip(-1, 1)

    def sd(self, level: float) -> Array:
        """A line for each name: the standard deviation, its standard error and its limits.

        The groups' estimates scatter by the variance plus a sampling variance, and that sum is
        taken to be chi-square (Williams 1962, Biometrika 49, 278).
        """
        from scipy.special import chdtri

        cov, errors, dofs = self.estimates
        variances, tails = cov.diagonal(), [[(1 - level) / 2], [(1 + level) / 2]]
        total = np.maximum(errors * np.sqrt(dofs / 2), variances)
        with np.errstate(all="ignore"):
            limits = variances + total * (dofs / chdtri(dofs, tails) - 1)
            # The delta method's error, which would be infinite at zero.
            stderr = errors / np.sqrt(4 * variances + errors)
        limits = np.where(errors < math.inf, limits.clip(0), np.array([[0], [math.inf]]))
        stderr[errors == math.inf] = math.inf
        stderr = np.nan_to_num(stderr, posinf=math.inf)
        return np.column_stack([np.sqrt(variances), stderr, *np.sqrt(limits)])

    def findings(self, problem: Regression, solution: Solution) -> list[Finding]:
        names = np.array(problem.model.random)[np.isinf(solution.prior.estimates.errors)].tolist()
        if not names:
            return []
        message = (
            f"The data cannot tell the spread of {listed(names)} from the noise or from other "
            "spreads. Name fewer parameters in random, add rows to the groups, or pass sigma."
        )
        return [Finding("unidentified", message)]


def with_random_effects(
    rows: Source, model: Any, random: Any, limits: Any, others: dict[str, Any]
) -> tuple[Rows, Mixed, RandomEffects]:
    """The parts of a mixed fit. It takes none of the `others`, which are arguments of `fit`."""
    if rows.groups is None:
        raise InputError("random needs groups: pass groups=, with a label for each row.")
    for argument, value in (others | {"cluster": rows.clusters}).items():
        if value is not None:
            raise InputError(f"random does not go with {argument}. Leave one of them out.")
    if rows.groups.min() == rows.groups.max():
        raise InputError("random needs at least two groups. Check groups, or leave both out.")
    if limits is not None and limits.ties:
        raise InputError("With random, fixed takes only numbers. Write ties into the formula.")
    is_confined = limits is not None and bool(limits.bounds or limits.fixed)
    own = without_codes(rows.held())
    mixed: Any = Mixed.of(model, own, model.arguments[0] if random is None else random, is_confined)
    return with_codes(own).replace(has_population=True), mixed, RandomEffects()


class GroupPenalty(Penalty):
    """`rows` multiplies each group's deviations. `scale` is the σ that goes with the spread."""

    def __init__(self, model: Mixed, spread: Spread, scale: float) -> None:
        is_own = ~model.is_shared
        to_params = model.to_own_params[is_own][:, is_own] @ spread.units
        to_params = scale * to_params[[model.own_names.index(name) for name in model.random]]
        chosen = RandomEffects(partial(spread.covariance, to_params))
        super().__init__(spread.rows, chosen)
        self.spread, self.least_scale = spread, scale
