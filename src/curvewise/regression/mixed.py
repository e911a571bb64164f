"""The covariance of a mixed fit, and the degrees of freedom of what is asked of it.

An estimated variance v is taken to be chi-square on 2 v² / var(v) degrees of freedom, where var(v)
follows from the errors of the spreads and of the noise. So a difference between subjects has about
as many as there are subjects, and one within subjects about as many as there are rows.

Satterthwaite (1946), An approximate distribution of estimates of variance components, Biometrics
Bulletin 2, 110. Giesbrecht and Burns (1985), Biometrics 41, 477.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from curvewise.kernels.arrays import Array
from curvewise.models.base import Model
from curvewise.models.mixed import Mixed
from curvewise.regression.block_arrow import ArrowCovariance, penalised
from curvewise.regression.covariance import CovarianceFactor


class Variants(NamedTuple):
    """Other penalty `rows`, a share `steps` of one standard error of Λ from the fitted ones.

    There is one for each independent direction. The log of σ² changes by `log_scales` in a whole
    standard error, and has `dof` degrees of freedom of its own.
    """

    rows: Array
    steps: Array
    log_scales: Array
    dof: float


class MixedCovariance(ArrowCovariance):
    """From the groups' triangles in `stack`, and the penalty's `rows`."""

    has_own_dof = True
    model: Mixed

    def __init__(
        self,
        model: Mixed,
        stack: Array,
        n: int,
        free: NDArray[np.bool_],
        rows: Array,
        find_variants: Callable[[], Variants],
    ) -> None:
        super().__init__(model, penalised(model, stack, n, rows, np.zeros(model.size)), free)
        self.stack, self.rows, self._is_free, self._find = stack, rows, free, find_variants

    @cached_property
    def variants(self) -> Variants:
        return self._find()

    @property
    def effective(self) -> float:
        """The trace of the hat matrix: the rank, less the leverages of the penalty's rows."""
        coupling = (self.coupling - self._population) @ self.shared.root
        own, shared = (np.square(self.rows @ root).sum() for root in (self.roots, coupling))
        return float(self.rank - own - shared)

    @cached_property
    def _population(self) -> Array:
        """The `coupling` of a group that has the population's values."""
        size = len(self.order)
        return np.eye(self.own, size, size - self.own)[:, self._is_shared_free]

    @cached_property
    def _with_population(self) -> tuple[Array, Array]:
        """`roots` and `coupling` for each line of the model's places."""
        new = np.linalg.inv(self.rows)
        roots = np.concatenate([self.roots, [0 * new, new]])
        return roots, np.concatenate([self.coupling, [self._population] * 2])

    def _variance_in(self, groups: slice, functionals: Array) -> Array:
        roots, coupling = (part[groups].mT for part in self._with_population)
        own, shared = np.split(functionals[self.order], [self.own])
        shared = np.concatenate([shared, np.zeros_like(own)])[self._is_shared_free] + coupling @ own
        variance = np.square(roots @ own).sum(axis=1)
        if shared.size:
            lines = shared.transpose(1, 0, 2).reshape(shared.shape[1], -1)
            variance += self.shared.variance_of(lines).reshape(variance.shape)
        return variance

    def _param_variances(self) -> Array:
        conversion, variances = self.model.to_own_params, np.empty(self.model.size)
        # Of a new group nothing is reported, and the population's line is written last.
        variances[self.model.places[:-1]] = self._variance_in(slice(-1), conversion.T)
        return variances

    def report(self, model: Model, high: Array, low: Array) -> tuple[Array, Array, bool]:
        params = model.to_params(high)
        return params, np.sqrt(self._param_variances()), bool(np.isfinite(params).all())

    def dof_of(self, functionals: Array) -> Array:
        return self._satterthwaite(lambda factor: factor.variance_of(functionals))

    def curve_dof(self, model: Model, x: Array, coefficients: Array) -> Array:
        return self._satterthwaite(lambda factor: factor.curve_variance(model, x, coefficients))

    def param_dof(self, model: Model) -> Array:
        return self._satterthwaite(MixedCovariance._param_variances)

    def _satterthwaite(self, variance_in: Callable[..., Array]) -> Array:
        (_, steps, log_scales, dof), here = self.variants, variance_in(self)
        reciprocal = np.full(len(here), 1 / dof)
        with np.errstate(all="ignore"):
            for factor, step, log_scale in zip(self._others, steps, log_scales, strict=True):
                slope = np.log(variance_in(factor) / here) / step + log_scale
                reciprocal += np.where(np.isfinite(slope), slope, 0) ** 2 / 2
            return np.maximum(1 / reciprocal, 1)

    @cached_property
    def _others(self) -> list[CovarianceFactor]:
        same = self.model, self.stack, self.arrow.n, self._is_free
        return [MixedCovariance(*same, rows, self._find) for rows in self.variants.rows]
