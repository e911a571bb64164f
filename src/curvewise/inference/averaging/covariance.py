"""The posterior covariance of a flexible curve: (B'WB + penalty)⁻¹, for a basis B and weights W.

Wahba (1983), Bayesian "confidence intervals" for the cross-validated smoothing spline,
J. R. Statist. Soc. B 45, 133.
"""

from functools import cached_property

import numpy as np

from curvewise.kernels import banded
from curvewise.kernels.arrays import Array
from curvewise.kernels.mixing import band_of_root
from curvewise.models.base import Model
from curvewise.models.flexible import Flexible
from curvewise.regression.banded import BandedCovariance
from curvewise.regression.covariance import CovarianceFactor


class FlexibleCovariance(CovarianceFactor):
    """The spread of all but the last two coefficients, `inner`, and the errors of the `drifts`."""

    def __init__(self, model: Flexible, inner: CovarianceFactor, drifts: Array) -> None:
        self.model, self.inner, self.drifts, self.determined = model, inner, drifts, None
        if (mixing := model.layout.mixing) is None:
            assert isinstance(inner, BandedCovariance)
            self._covariance = inner.covariance
        else:
            self._covariance = np.zeros((len(mixing), 4))
            band_of_root(self._covariance, mixing @ inner.root)

    @cached_property
    def root(self) -> Array:  # type: ignore[override]
        root = np.pad(self.inner.root, (0, 2))
        root[-2:, -2:] = np.diag(self.drifts)
        return root

    def widened(self, error: float) -> "FlexibleCovariance":
        """With this further error in the level of the curve."""
        if isinstance(inner := self.inner, BandedCovariance):
            inner = BandedCovariance(inner.triangle, inner.covariance + error**2)
        else:
            inner = CovarianceFactor(inner.root.copy())
            inner.root[0, 0] = np.hypot(inner.root[0, 0], error)
        return FlexibleCovariance(self.model, inner, self.drifts)

    def curve_variance(self, model: Model, x: Array, coefficients: Array) -> Array:
        assert isinstance(model, Flexible)
        places, drifts = model.locate(x)
        variance = np.empty(len(x))
        banded.variance(variance, places, *model.layout.spline.placement, self._covariance)
        return variance if drifts is None else variance + self.drifts**2 @ drifts**2

    def curve_root(self, model: Model, x: Array, coefficients: Array, weights: Array) -> Array:
        from scipy.linalg.lapack import dtbtrs

        (spline, mixing), (places, drifts) = self.model.layout[:2], self.model.locate(x)
        sums = np.zeros((spline.size, weights.shape[1]))
        banded.add_up(sums, places, *spline.placement, weights)
        if isinstance(self.inner, BandedCovariance):
            root = dtbtrs(self.inner.triangle.band[:, :4].T, sums, uplo="L")[0]
        else:
            root = self.inner.whiten(mixing.T @ sums)  # type: ignore[union-attr]
        return (
            root if drifts is None else np.vstack([root, self.drifts[:, None] * drifts @ weights])
        )

    def block_rows(self, model: Model) -> int:
        return model.curve_rows

    def report(self, model: Model, high: Array, low: Array) -> tuple[Array, Array, bool]:
        _, errors, finite = self.inner.report(model, high[:-2], low)
        return high, np.concatenate([errors, self.drifts]), finite
