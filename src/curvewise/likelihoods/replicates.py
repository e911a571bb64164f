"""An error that all the readings at one x share, beside the error of each: a random intercept.

    cov(y) = scale² ((1 - ρ) I + ρ [x_i = x_j])

ρ, the intraclass correlation, maximises the restricted likelihood. Intervals have the degrees of
freedom of the distinct x, so with equal numbers of replicates they are those of a fit to the means.

Searle, Casella and McCulloch (1992), Variance Components, chapter 3.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from curvewise.data.rows import Rows
from curvewise.data.weighting import in_order_of_x, require_one_column, reweighted, with_y
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.likelihoods.base import GAUSSIAN, Family, Fitted, Likelihood, Mean, WorkingFit
from curvewise.likelihoods.correlation import Correlation
from curvewise.likelihoods.series import Series
from curvewise.linalg.triangle import Triangle
from curvewise.models.base import Model

# The logs of the shared variance over a reading's own, and their prior, which is uniform in ρ
# but for a long tail towards readings that only repeat one another.
_STEP = 0.5
_NODES = np.arange(-6.0, 14.1, _STEP)
_LOG_PRIOR = _NODES - 1.5 * np.logaddexp(0, _NODES) + math.log(0.5 * _STEP)


@dataclass(frozen=True)
class Replicates(Correlation):
    """Normal noise of which rows at one x, in one group, share the part `correlation`."""

    correlation: float = 0.0

    name = "replicates"

    def bind(self, rows: Rows, rescale: bool) -> Self:
        require_one_column(rows, 'noise="replicates"', "For several use cw.Covariance(matrix).")
        if self.count(rows) == len(Series.of(rows).gaps):
            raise InputError('noise="replicates" needs rows with the same x, and there are none.')
        return super().bind(rows, rescale)

    def arrange(self, rows: Rows) -> Rows:
        return in_order_of_x(rows)

    def starts(self, rows: Rows) -> list[Self]:
        return [self.having(correlation=0.7)]

    def estimate(self, rows: Rows, fit: WorkingFit) -> Self:
        if self.is_pooled:
            return self
        series, block = Series.of(rows), fit.tangent(rows)
        means, counts = series.merge(block), series.counts
        within = Triangle.of_block(block - series.expand(means)).matrix
        ratios = np.exp(_NODES)[:, None, None]
        parts, log_dets = [np.broadcast_to(within, (len(_NODES), *within.shape))], 0.0
        for count in np.unique(counts):
            between = np.linalg.qr(means[:, counts == count].T, "r")
            parts.append(between * np.sqrt(count / (1 + count * ratios)))
            log_dets += 0.5 * np.count_nonzero(counts == count) * np.log1p(count * ratios.ravel())
        triangles = np.linalg.qr(np.concatenate(parts, axis=1), "r") * np.sqrt(1 + ratios)
        triangles *= np.sign(triangles.diagonal(axis1=1, axis2=2))[:, :, None]
        with np.errstate(divide="ignore", invalid="ignore"):
            scores = fit.assess(triangles, rows.n)[0] - log_dets
        if not np.isfinite(scores).all():
            return self
        scores += 0.5 * rows.n * np.log1p(ratios.ravel())
        best = min(max(int(scores.argmax()), 1), len(_NODES) - 2)
        left, middle, right = scores[best - 1 : best + 2]
        shift = 0.5 * (right - left) / max(2 * middle - left - right, abs(right - left) / 2, 1e-9)
        correlation = 1 / (1 + math.exp(-_NODES[best] - _STEP * shift))
        if abs(correlation - self.correlation) <= 1e-4 * (1 - correlation):
            return self
        log_occam = float(np.logaddexp.reduce(scores + _LOG_PRIOR) - scores.max())
        return self.having(correlation=correlation, log_occam=log_occam)

    def own_family(self, rows: Rows) -> Family:
        limits = [(_NODES[0], _NODES[-1])]
        return Family(limits, lambda u: self.having(correlation=1 / (1 + math.exp(-u[0]))))

    def _power(self, rows: Rows, block: Array, power: float) -> Array:
        """The correlation matrix to this power, times each line of the block."""
        series, own = Series.of(rows), 1 - self.correlation
        gains = (own + series.counts * self.correlation) ** power - own**power
        return own**power * block + series.expand(gains * series.merge(block))

    def whiten(self, rows: Rows, block: Array) -> Array:
        return np.ascontiguousarray(self._power(rows, block, -0.5))

    def condensed(self, rows: Rows, model: Model, optimum: Array) -> tuple[Rows, Likelihood]:
        """The means at each x, which are independent, if the rows there are weighted alike."""
        series, errors = Series.of(rows), np.broadcast_to(rows.errors, rows.n)
        if series.places is None:
            return rows, self
        members = np.empty(len(series.gaps), np.intp)
        members[series.places] = np.arange(rows.n)
        if (series.expand(errors[members]) != errors).any():
            return rows, self
        sigmas = np.sqrt(self.correlation + (1 - self.correlation) / series.counts)
        sigmas *= errors[members]
        return reweighted(rows.take(members), sigmas, y=series.merge(rows.y[None])[0]), GAUSSIAN

    def log_determinant(self, rows: Rows) -> float:
        own, counts = 1 - self.correlation, Series.of(rows).counts
        return 0.5 * (rows.n * math.log(own) + np.log1p(counts * self.correlation / own).sum())

    def leave_out(self, rows: Rows, block: Array) -> tuple[Array, Array]:
        series, own = Series.of(rows), 1 - self.correlation
        variance = series.expand(own / (1 - 1 / (own / self.correlation + series.counts)))
        return variance * self._power(rows, block, -1), variance

    def finalise(self, rows: Rows, fit: WorkingFit) -> Fitted:
        fitted = super().finalise(rows, fit)
        between = max(len(Series.of(rows).gaps) - fit.effective, 1)
        return fitted._replace(t_dof=min(fitted.t_dof, between)) if self.is_estimated else fitted

    def deviation(self, x: Array, mean: Array, sigma: Any) -> Any:
        return self.inner.having(scale=self.scale).deviation(x, mean, sigma)

    def simulate(self, rows: Rows, curve: Mean, rng: np.random.Generator) -> Rows:
        mean, noise = curve(rows.x), self._power(rows, rng.standard_normal((1, rows.n)), 0.5)[0]
        return with_y(rows, mean + self.deviation(rows.x, mean, rows.errors) * noise)

    def __str__(self) -> str:
        size = self._size() if self.inner.is_least_squares else str(self.inner)
        return f"replicates at one x share {self.correlation:.0%} of their variance; {size}"
