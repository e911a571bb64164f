"""Poisson counts, whose deviance is 2 Σ [y log(y/μ) - (y - μ)].

Where y is 0, nothing in the deviance keeps μ from going negative. A quadratic penalty, the
barrier, adds μ²/softness there.
"""

import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from curvewise.data.rows import Rows
from curvewise.data.weighting import argsort, first_marked, reweighted, with_y
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.likelihoods.base import Fitted, Mean, Scores, WorkingFit
from curvewise.likelihoods.distribution import Distribution, Row, greater_of
from curvewise.models.formula.functions import less, log, sqrt, where
from curvewise.models.formula.graph import Node
from curvewise.present.numbers import plain_number

# The barrier yields by about this many counts, shared among the rows: at first, and if touched.
SOFT, HARD = 1e-2, 1e-8
_LEAST_MEAN = 1e-200


def count_deviance(y: Node, mean: Node, softness: Node) -> Node:
    """The deviance of one count, with the barrier."""
    # Both terms use the same rounded ratio, so that large counts keep their digits.
    ratio = mean / where(y, y, softness)
    barrier = where(less(mean, 0), mean * ratio, 0)
    return where(y, 2 * y * (ratio - 1 - log(ratio)), 2 * mean + barrier)


@dataclass(frozen=True)
class Poisson(Distribution):
    """y is a count whose mean is the curve. `scale²` is the variance over the mean.

    A mean under `floor` weighs as if it were `floor`. `unit` is the size of one count, and
    `count` the number of rows.
    """

    softness: float = SOFT
    floor: float = HARD
    is_on_boundary: bool = False  # type: ignore[misc]
    unit: float = field(default=1.0, repr=False)
    count: int = field(default=1, repr=False)

    name, basis = "poisson", "Poisson counts"
    is_heteroscedastic = is_discrete = is_of_counts = True
    support = (0.0, np.inf)
    safe_means = _LEAST_MEAN, 1e100

    @staticmethod
    def deviance(mean: Node, row: Row) -> Node:
        return count_deviance(row.y, mean, row.softness)

    @staticmethod
    def variance(mean: Node, row: Row) -> Node:
        return greater_of(mean, row.floor)

    @classmethod
    def newton_sigma(cls, mean: Node, row: Row) -> Node:
        # The deviance of a zero count is straight, so it gets a curvature too slight to matter.
        empty = where(less(mean, 0), row.softness, 1e3 * row.softness * row.count + 10 * mean)
        return where(row.y, mean / sqrt(row.y), sqrt(empty)) + 1e-150

    def bind(self, rows: Rows, rescale: bool) -> Self:
        if rows.has_sigma:
            raise InputError(f'noise="{self.name}" sets the error of each count. Leave out sigma.')
        if rows.y_range[0] < 0:
            raise InputError(
                f'noise="{self.name}" needs counts, but {first_marked(rows, rows.y < 0)}. '
                "Fit the raw counts, with any background in the model."
            )
        if not rescale and (broken := rows.y != np.rint(rows.y)).any():
            raise InputError(
                f'noise="{self.name}" needs whole counts, but {first_marked(rows, broken)}. '
                'Fit the raw counts, or use noise="poisson" with rescale=True if the variance is '
                "only proportional to the mean."
            )
        # Rescaled counts do not state the size of one.
        unit = float(rows.y[rows.y > 0].min()) if rescale and rows.y_range[1] else 1.0
        share = unit / rows.n
        limits = {"softness": SOFT * share, "floor": HARD * share}
        return type(self)(rescale).having(unit=unit, count=rows.n, **limits)

    def rough_sigmas(self, x: Array, y: Array, sigma: Any) -> Array:
        """From each row's neighbours, since its own count would drag the curve down."""
        means = np.abs(y)
        if x.ndim == 1 and len(x) >= 20:
            order = argsort(x)
            padded = means.take(np.concatenate([order[2:0:-1], order, order[-2:-4:-1]]), -1)
            near = padded[..., :-4] + padded[..., 1:-3] + padded[..., 3:-1] + padded[..., 4:]
            # A count far above its neighbours is a narrow peak, or the top of a steep fall.
            means[..., order] = 0.25 * np.where(near == near, near, 4 * padded[..., 2:-2])
            means = np.maximum(means, 0.25 * y)
        return np.sqrt(means + 0.5 * self.unit)

    @staticmethod
    def predictor(root: Node) -> Node | None:
        return root.operands[0] if root.operation == "exp" else None

    def linked(self, rows: Rows) -> Rows:
        counts = rows.y + 0.5 * self.unit
        return reweighted(rows, counts**-0.5, y=np.log(counts))

    def stabilised(self, rows: Rows) -> Self:
        floor = 0.25 * min(self.unit, float(rows.y.mean()) or self.unit)
        return self.having(floor=floor, has_deviance=False)

    def update(self, rows: Rows, fit: WorkingFit) -> Self:
        """If the curve rests on zero, stiffen the barrier and cap the weight of zero counts."""
        if self.is_on_boundary or not self.has_deviance:
            return self
        mean, share = fit.curve(rows.x), self.softness / SOFT
        if not (empty := (mean < 0.5 * share) & (rows.y == 0)).any():
            return self
        if self._is_inside(rows.y[empty], mean[empty], fit.variance(rows.x[empty])):
            return self
        return self.having(softness=HARD * share, floor=3 * share, is_on_boundary=True)

    def is_regular(self, y: Array, mean: Array, sigma: Any, variance: Array) -> Any:
        are_counts = ~((y < 0) | (np.abs(y - np.rint(y)) > 0)).any(axis=-1)
        return are_counts & self._is_inside(y, mean, variance)

    def _is_inside(self, y: Array, mean: Array, variance: Array) -> Any:
        """Rows that expect under one count between them must not pin down a parameter."""
        empty = (mean < 0.5 * self.softness / SOFT) & (y == 0)
        leverage = np.where(empty, variance / np.maximum(mean, self.floor), 0).sum(axis=-1)
        return (leverage < 0.5) & ~(empty & (mean < 0)).any(axis=-1)

    def finalise(self, rows: Rows, fit: WorkingFit) -> Fitted:
        mean = self._possible_mean(rows, fit.curve)
        deviance = float(self.deviances(mean, rows.y, 1.0).sum())
        sd = fit.scale * math.sqrt(mean.sum() / rows.n)
        # Later descents, such as a profile's, can follow only the soft barrier.
        softness = SOFT * self.unit / rows.n
        fitted = self.having(scale=fit.scale, sd=sd, softness=softness)
        return Fitted(fitted, deviance, fit.scale, fit.dof)

    def log_likelihood(self, rows: Rows, curve: Mean) -> float | None:
        from scipy.special import gammaln, xlogy

        if self.is_estimated:
            return None
        mean = self._possible_mean(rows, curve)
        return float((xlogy(rows.y, mean) - mean - gammaln(rows.y + 1)).sum())

    def deviation(self, x: Array, mean: Array, sigma: Any) -> Any:
        mean = np.maximum(mean, 0)
        return self.scale * np.sqrt(mean) * np.sqrt(1 + self._excess(mean))

    def _excess(self, mean: Array) -> Any:
        """The share by which the variance exceeds the mean."""
        return 0.0

    def scores(self, rows: Rows, curve: Mean) -> Scores:
        """Signed roots of the deviance, less their bias. Small means are far from normal."""
        mean = self._possible_mean(rows, curve)
        counts, excess = np.maximum(mean / self.scale**2, _LEAST_MEAN), self._excess(mean)
        deviances = self.deviances(mean, rows.y, 1.0)
        values = np.sign(rows.y - mean) * np.sqrt(np.abs(deviances)) / self.scale
        deviations, usable = np.sqrt(counts * (1 + excess)), counts >= 3 + excess
        values += usable * (1 + 2 * excess) / (6 * deviations)
        return Scores(rows.x, mean, values, self.scale**2 * deviations, usable)

    def limits(
        self, mean: Array, variance: Array, level: float, sigma: Any
    ) -> tuple[Array, Array] | None:
        """Whole counts that hold a new one, if its mean has a gamma law with this `variance`."""
        from scipy.special import nbdtrik, ndtri

        if self.is_estimated:
            return None
        tails = np.array([[0.5 - level / 2], [0.5 + level / 2]])
        mean = np.maximum(mean, 1e-12)
        variance = variance + mean * self._excess(mean)
        excess = np.maximum(variance / mean, 1e-6)
        limits = np.rint(mean + ndtri(tails) * np.sqrt(mean + variance))
        if (few := (mean < 1e6 * (1 + excess)) & np.isfinite(excess)).any():
            shape, odds = (mean / excess)[few], 1 / (1 + excess[few])
            limits[:, few] = np.where(odds**shape < tails, np.ceil(nbdtrik(tails, shape, odds)), 0)
        return np.maximum(limits[0], 0), limits[1]

    def curve_limits(self, mean: Array, sd: Array, reach: Array) -> tuple[Array, Array]:
        """A score interval: had the mean been higher, its variance would be so in proportion."""
        with np.errstate(invalid="ignore"):
            lift = np.nan_to_num(0.5 * reach * (reach / np.maximum(mean, sd)), posinf=0.0)
            centre, half = mean + lift, np.hypot(reach, lift)
        # That never comes down to zero, as it must where the mean cannot be told from zero.
        lower = np.minimum(centre - half, 2 * (mean - reach))
        return np.maximum(lower, np.minimum(mean, 0)), centre + half

    def simulate(self, rows: Rows, curve: Mean, rng: np.random.Generator) -> Rows:
        unit = self.scale**2
        return with_y(rows, unit * rng.poisson(np.maximum(curve(rows.x), 0) / unit).astype(float))

    def _possible_mean(self, rows: Rows, curve: Mean) -> Array:
        """The curve, lifted where it has dipped too low for the rows to be possible."""
        mean = curve(rows.x)
        return mean if mean.min() > 0 else np.where(mean > 0, mean, self.floor * (rows.y > 0))

    def __str__(self) -> str:
        if self.is_estimated:
            return f"counts, with a variance of {plain_number(self.scale**2, 3)} times the mean"
        return "Poisson counts; rss is the deviance"
