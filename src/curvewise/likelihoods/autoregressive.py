"""Autocorrelated noise, AR(1), at any spacing: an Ornstein-Uhlenbeck process.

Rows a distance d apart have the correlation exp(-d/length), so each is whitened by the one before.

Jones and Boadi-Boateng (1991), Unequally spaced longitudinal data with AR(1) serial correlation,
Biometrics 47, 161.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from curvewise.data.rows import Rows
from curvewise.data.weighting import in_order_of_x, require_one_column, upper_median
from curvewise.kernels import autoregressive as serial
from curvewise.kernels.arrays import Array
from curvewise.kernels.threads import run_ranges
from curvewise.likelihoods.base import Family, Fitted, Mean, WorkingFit
from curvewise.likelihoods.correlation import Correlation
from curvewise.likelihoods.series import Series
from curvewise.present.numbers import plain_number

# The spacing of the log lengths that are summed over, and the widest posterior that is a parabola.
_STEP, _NARROW = 0.4, 0.25
# Half the phase, over the whole range of x, of a wave that is much like a slope.
_SLOPE = 2.2
# The normal's 97.5% quantile, and the factors on it among which that of a mixture is sought.
_REACH, _WIDENINGS = 1.96, np.geomspace(1, 1.625, 12)
_MANY, _DRAWS = 200, 32
_LOG_BETA = math.lgamma(0.5) + math.lgamma(1.2) - math.lgamma(1.7)
_AROUND = np.array([-1.0, 0.0, 1.0])


@dataclass(frozen=True)
class Autoregressive(Correlation):
    """Normal noise whose correlation is exp(-distance / `length`): AR(1), at any spacing.

    `gap` is the median distance between neighbours. Rows at one x count as one, their mean, about
    which they `scatter`. The length is integrated out: it is the centre of its posterior, whose
    width multiplies the errors by `widening`. If it goes `by_row`, all neighbours count as `gap`
    apart, as in readings that are taken one after another at uneven x.
    """

    length: float = 0.0
    gap: float = 1.0
    widening: float = 1.0
    scatter: float = 0.0
    by_row: bool = False

    name = "ar1"

    @property
    def correlation(self) -> float:
        """That of neighbours at the median distance."""
        return math.exp(-self.gap / self.length)

    @property
    def reach(self) -> float:
        return self.length

    @property
    def memory(self) -> float:
        return self.length

    def bind(self, rows: Rows, rescale: bool) -> Self:
        require_one_column(rows, 'noise="ar1"', "For several use cw.Covariance(matrix).")
        return super().bind(rows, rescale).having(by_row=self.by_row)

    def arrange(self, rows: Rows) -> Rows:
        return in_order_of_x(rows)

    def starts(self, rows: Rows) -> list[Self]:
        gaps = np.sort(self._series(rows).gaps)
        gap = gaps.item((len(gaps) - 1) // 2)
        steps = [2, *(count for count in (10, 60) if 9 * count < len(gaps))]
        return [self.having(length=count * gap, gap=gap) for count in steps]

    def estimate(self, rows: Rows, fit: WorkingFit) -> Self:
        series = self._series(rows)
        block = fit.tangent(rows)
        if self.is_pooled:
            scatter = self.scatter or series.scatter_of(block[-1])[0]
            return self if scatter == self.scatter else self.having(scatter=scatter)
        posterior = _Posterior(series.gaps, series.merge(block), fit)
        # With no residuals, or no freedom, the scores are not finite and the length is the least.
        with np.errstate(divide="ignore", invalid="ignore"):
            centre, widening, log_occam = posterior.summary()
        length = posterior.gap * math.exp(centre)
        if abs(length - self.length) <= 1e-4 * length:
            return self
        scatter, log_density = series.scatter_of(block[-1])
        return self.having(
            length=length,
            gap=posterior.gap,
            widening=widening,
            scatter=scatter,
            log_occam=log_occam + log_density,
        )

    def own_family(self, rows: Rows) -> Family:
        gap, longest = self.starts(rows)[0].gap, math.log(self.count(rows)) + 2
        return Family([(-3, longest)], lambda u: self.having(length=gap * math.exp(u[0]), gap=gap))

    def count(self, rows: Rows) -> int:
        return len(self._series(rows).gaps)

    def whiten(self, rows: Rows, block: Array) -> Array:
        series = self._series(rows)
        merged = series.merge(block)
        whitened = np.empty_like(merged)
        serial.whiten(whitened, merged, series.gaps, self.length)
        return whitened

    def log_determinant(self, rows: Rows) -> float:
        return 0.5 * float(np.log(-np.expm1(-2 * self._series(rows).gaps / self.length)).sum())

    def leave_out(self, rows: Rows, block: Array) -> tuple[Array, Array]:
        series = self._series(rows)
        merged = series.merge(block)
        kept = np.exp(-series.gaps / self.length)
        link = kept / -np.expm1(-2 * series.gaps / self.length)
        variance = 1 / (1 + kept * link + np.roll(kept * link, -1))
        neighbours = link * np.roll(merged, 1, axis=1) + np.roll(link * merged, -1, axis=1)
        return series.expand(merged - variance * neighbours), series.expand(variance)

    def finalise(self, rows: Rows, fit: WorkingFit) -> Fitted:
        fitted, rss, scale, t_dof = super().finalise(rows, fit)
        if self.scatter and fitted.scale:
            fitted = fitted.having(sd=fitted.sd * math.hypot(1, self.scatter / fitted.scale))
        return Fitted(fitted, rss, scale * self.widening, t_dof)

    def deviation(self, x: Array, mean: Array, sigma: Any) -> Any:
        inner = self.inner.having(scale=math.hypot(self.scale, self.scatter))
        return inner.deviation(x, mean, sigma)

    def simulate(self, rows: Rows, curve: Mean, rng: np.random.Generator) -> Rows:
        series = self._series(rows)
        shared = rng.standard_normal((1, len(series.gaps)))
        serial.colour(shared, series.gaps, self.length)
        own = rng.standard_normal((1, rows.n))
        own -= series.expand(series.merge(own))
        own *= self.scatter * math.sqrt(rows.n / max(rows.n - len(series.gaps), 1))
        noise = (self.scale * self.widening * series.expand(shared) + own)[0]
        if self.inner.is_discrete:
            return self.inner.observed(rows, self._by_copula(rows, curve, noise / self.scale, rng))
        mean = curve(rows.x)
        sigmas = self.inner.having(scale=1.0).deviation(rows.x, mean, rows.errors)
        return self.inner.observed(rows, mean + sigmas * noise)

    def _series(self, rows: Rows) -> Series:
        series = Series.of(rows)
        if not self.by_row or not (is_inner := series.gaps < math.inf).any():
            return series
        return series._replace(gaps=np.where(is_inner, series.gaps[is_inner].mean(), math.inf))

    def _by_copula(self, rows: Rows, curve: Mean, normal: Array, rng: np.random.Generator) -> Array:
        """Readings of the distribution, each at the quantile that its `normal` value has."""
        from scipy.special import ndtr

        draws = np.sort([self.inner.simulate(rows, curve, rng).y for _ in range(_DRAWS)], axis=0)
        return draws[np.minimum(ndtr(normal) * _DRAWS, _DRAWS - 1).astype(int), np.arange(rows.n)]

    def __str__(self) -> str:
        if not self.length:
            return "AR(1), with a correlation still to be estimated"
        apart = f"rows {plain_number(self.gap, 3)} apart in x"
        return (
            f"AR(1), correlation {self.correlation:.3f} between "
            + ("successive rows; " if self.by_row else f"{apart}; ")
            + (self._size() if self.inner.is_least_squares else str(self.inner))
        )


class _Summary(NamedTuple):
    """The mean of the log length, and what its uncertainty does.

    `widening` is a slope's whole error over that at the mean, and `log_occam` is the log of the
    same ratio for the evidence.
    """

    centre: float
    widening: float
    log_occam: float


class _Posterior:
    """Of u = log(length / median gap), with the curve and the noise's scale integrated out.

    The prior makes length / (length + gap) Beta(0.5, 1.2): nearly flat in the correlation near 1,
    and open to lengths far below the gap. Of those tried, its intervals covered best.
    """

    def __init__(self, gaps: Array, block: Array, fit: WorkingFit) -> None:
        self.gaps, self.block, self.fit = gaps, block, fit
        inner = gaps[gaps < math.inf]
        if not len(inner):
            inner = np.ones(1)
        self.gap = upper_median(inner)
        self.span = float(inner.sum())
        self.limits = math.log(inner.min() / self.gap) - 3, math.log(self.span / self.gap) + 4

    def summary(self) -> _Summary:
        if len(self.gaps) > _MANY and (narrow := self._by_parabola()):
            return narrow
        first, last = (round(limit / _STEP) for limit in self.limits)
        nodes = _STEP * np.arange(first, last + 1, dtype=float)
        if len(self.gaps) > _MANY:
            nodes = self._promising(nodes)
        scores, levels = self._at(nodes)
        if not np.isfinite(scores + levels).all():
            return _Summary(self.limits[0], 1.0, 0.0)
        top = scores.max()
        weights = np.exp(scores - top)
        total = weights.sum()
        weights /= total
        centre = float(weights @ nodes)
        if weights.max() > _STEP / (2.5 * _NARROW) and (narrow := self._by_parabola(centre)):
            return narrow
        at_centre = np.interp(centre, nodes, scores) - _log_prior(centre)
        widening = _widening(weights, levels - np.interp(centre, nodes, levels))
        return _Summary(centre, widening, float(top + math.log(total * _STEP) - at_centre))

    def _promising(self, nodes: Array) -> Array:
        """The nodes near those of a coarser grid that have any weight."""
        scores = self._at(nodes[::4])[0]
        near = np.flatnonzero(~(scores < scores.max() - 20))
        return nodes[max(4 * near[0] - 4, 0) : 4 * near[-1] + 5]

    def _by_parabola(self, centre: float | None = None) -> _Summary | None:
        """Where the posterior is too narrow for the grid, and so nearly normal."""
        centre = self._guess() if centre is None else centre
        width = 3 / math.sqrt(len(self.gaps))
        for _ in range(12):
            (left, middle, right), levels = self._at(centre + width * _AROUND)
            bend = 2 * middle - left - right
            if not bend > 0:
                break
            sd, shift = width / math.sqrt(bend), 0.5 * width * (right - left) / bend
            centre += min(max(shift, -1.0), 1.0)
            if not self.limits[0] < centre < self.limits[1] or sd > 4 * _NARROW:
                break
            if abs(shift) < max(sd, 0.02):
                doubt = float(0.5 * sd * (levels[2] - levels[0]) / width) ** 2
                # `_widening`, to first order in this variance of the log variance.
                widening = 1 + doubt * (1 + _REACH**2) / 8
                log_occam = float(_log_prior(centre)) + math.log(sd * math.sqrt(2 * math.pi))
                return _Summary(float(centre), widening, log_occam) if sd < _NARROW else None
            width = min(sd, _NARROW)
        return None

    def _guess(self) -> float:
        residuals = self.block[-1]
        steps = np.diff(residuals)
        decay = 0.5 * (steps @ steps) / max(residuals @ residuals, 1e-300)
        return -math.log(-math.log1p(-min(max(decay, 1e-12), 0.99)))

    def _at(self, nodes: Array) -> tuple[Array, Array]:
        """The log posterior, and the log variance of a slope."""
        lengths, width = self.gap * np.exp(nodes), len(self.block)
        triangles, log_dets = np.zeros((len(nodes), width, width)), np.zeros(len(nodes))

        def scan(start: int, stop: int) -> None:
            part = slice(start, stop)
            serial.scan(triangles[part], log_dets[part], self.block, self.gaps, lengths[part])

        run_ranges(scan, len(nodes), max((1 << 20) // (self.block.size * width), 1))
        evidence, variance = self.fit.assess(triangles, len(self.gaps))
        # The noise's spectrum, at a slope's frequency.
        reach = np.tanh(0.5 * self.span / (len(self.gaps) * lengths))
        power = variance * reach / (reach**2 + (_SLOPE / len(self.gaps)) ** 2)
        return evidence - log_dets + _log_prior(nodes), np.log(power)


def _widening(weights: Array, log_variances: Array) -> float:
    """The standard deviation of the normal whose 95% interval is that of this mixture.

    Matching moments would heed a far tail, in which the noise is a random walk, too much.
    """
    from scipy.special import ndtr

    reaches = _REACH * _WIDENINGS[:, None] * np.exp(-0.5 * log_variances)
    return float(np.interp(0.975, ndtr(reaches) @ weights, _WIDENINGS))


def _log_prior(u: Any) -> Any:
    return 0.5 * u - 1.7 * np.logaddexp(0, u) - _LOG_BETA
