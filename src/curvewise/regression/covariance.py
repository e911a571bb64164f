"""How uncertain the coefficients are, before the noise's scale is applied."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from curvewise.kernels import triangular
from curvewise.kernels.arrays import Array
from curvewise.models.base import Model

NO_CONVERSION = np.empty((2, 0, 0))


class Determined(NamedTuple):
    """What dependent columns still determine: functionals a with a/scales in the row `space`."""

    scales: Array
    space: Array
    tolerance: float

    @property
    def null_space(self) -> Array:
        """An orthonormal column for each direction outside the `space`."""
        from scipy.linalg import null_space

        return null_space(self.space) if len(self.space) else np.eye(len(self.scales))

    def misses(self, functionals: Array) -> NDArray[np.bool_]:
        """Whether each column of `functionals` asks for something that is not determined."""
        scaled = functionals / self.scales[:, None]
        scaled /= np.maximum(np.abs(scaled).max(axis=0), np.finfo(float).tiny)
        outside = scaled - self.space.T @ (self.space @ scaled)
        return np.abs(outside).max(axis=0) > self.tolerance


class CovarianceFactor:
    """The covariance `root @ root.T` of the coefficients; infinite outside what is `determined`."""

    # Whether each quantity has degrees of freedom of its own, as it has among few subjects.
    has_own_dof = False

    def __init__(self, root: Array, determined: Determined | None = None) -> None:
        self.root, self.determined = root, determined

    def variance_of(self, functionals: Array) -> Array:
        """The variance of a'u for each column a of `functionals`."""
        # Far from the data a curve may overflow, which the result shows.
        with np.errstate(over="ignore", invalid="ignore"):
            whitened = self.whiten(functionals)
            variance = np.einsum("ji,ji->i", whitened, whitened)
            variance[self.misses(functionals)] = np.inf
        return variance

    def whiten(self, functionals: Array) -> Array:
        """`root.T @ functionals`, up to a rotation."""
        return self.root.T @ functionals

    def misses(self, functionals: Array) -> NDArray[np.bool_] | bool:
        """Which of the functionals are not determined."""
        return False if self.determined is None else self.determined.misses(functionals)

    def curve_variance(self, model: Model, x: Array, coefficients: Array) -> Array:
        """The variance of the curve at a block of x."""
        return self.variance_of(model.jacobian(x, coefficients))

    def curve_root(self, model: Model, x: Array, coefficients: Array, weights: Array) -> Array:
        """`whiten` for sums of the curve at x, one for each column of `weights`."""
        return self.whiten(model.jacobian(x, coefficients) @ weights)

    def limits(
        self, functionals: Callable[[Array], Array], x: Array, mean: Array, level: float, dof: float
    ) -> tuple[Array, Array] | None:
        """The limits of the functionals of each x; None if they are those of Student's t."""
        return None

    def draw(self, count: int, rng: np.random.Generator, mean: Array, scale: float) -> Array:
        """Coefficients from the posterior, `(count, p)`."""
        return mean + scale * (rng.standard_normal((count, self.root.shape[1])) @ self.root.T)

    def dof_of(self, functionals: Array) -> Array:
        """With `has_own_dof`: the degrees of freedom of `variance_of`."""
        raise NotImplementedError

    def curve_dof(self, model: Model, x: Array, coefficients: Array) -> Array:
        """Those of `curve_variance`."""
        return self.dof_of(model.jacobian(x, coefficients))

    def param_dof(self, model: Model) -> Array:
        """Those of the parameters' errors."""
        return self.dof_of(model.to_functionals(np.eye(model.size)))

    def block_rows(self, model: Model) -> int:
        """How many rows `curve_variance` should be given."""
        return model.block_rows

    def report(self, model: Model, high: Array, low: Array) -> tuple[Array, Array, bool]:
        """The parameters for coefficients `high + low`, their errors, and whether all fit float64.

        `low` may be empty.
        """
        params, errors = np.empty(len(high)), np.empty(len(high))
        conversion = NO_CONVERSION if model.conversion is None else model.conversion
        finite = triangular.convert(conversion, high, low, self.root, params, errors)
        params, errors = model.as_named(params), model.as_named(errors)
        if finite and self.determined is not None:
            errors[self.determined.misses(model.param_matrix().T)] = np.inf
        return params, errors, finite
