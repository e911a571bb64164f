"""Counts."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from curvewise.data.rows import Rows
from curvewise.errors import FitError, InputError
from curvewise.kernels import reweighting
from curvewise.kernels.arrays import Array
from curvewise.kernels.steering import COUNTS
from curvewise.models.base import Model
from curvewise.noise.base import (
    Compiled,
    Curve,
    Fitter,
    Noise,
    Opening,
    Restated,
    Scores,
    Trial,
    Verdict,
    reweighted,
    with_y,
)
from curvewise.present.numbers import plain_number

# The wall at zero gives way by about this many counts, shared among the rows; then by less.
_SOFT, _HARD = 1e-2, 1e-8
_LEAST_MEAN = 1e-200
_LIFTS = 40


@dataclass(frozen=True)
class Poisson(Noise):
    """y is a count whose mean is the curve μ. The misfit is the deviance 2 Σ y log(y/μ) - y + μ.

    Nothing in it stops μ from going negative where y is 0, so a wall adds μ²/`give` there. A
    mean under `floor` weighs as if it were `floor`. `scale²` is the variance over the mean.
    """

    give: float = _SOFT
    floor: float = _HARD
    touches_zero: bool = False

    name = "poisson"
    is_normal = False

    def bind(self, rows: Rows, rescale: bool) -> Self:
        if rows.has_sigma:
            raise InputError('noise="poisson" sets the error of each count. Leave out sigma.')
        if rows.y_range[0] < 0:
            raise InputError(
                f'noise="poisson" needs counts, but {_first(rows, rows.y < 0)}. '
                "Fit the raw counts, with any background in the model."
            )
        if not rescale and (broken := rows.y != np.rint(rows.y)).any():
            raise InputError(
                f'noise="poisson" needs whole counts, but {_first(rows, broken)}. Fit the raw '
                "counts, or add rescale=True if the variance is only proportional to the mean."
            )
        share = self._unit(rows, rescale) / rows.n
        return type(self)(is_estimated=rescale, give=_SOFT * share, floor=_HARD * share)

    def open(self, rows: Rows, model: Model | None, fit: Fitter) -> Opening:
        """Least squares, with the curve lifted until it is positive wherever there are counts."""
        sigmas = np.sqrt(_rough_means(rows) + 0.5 * self._unit(rows, self.is_estimated))
        trial = fit(reweighted(rows, sigmas))
        for _ in range(_LIFTS):
            sunk = (trial.curve(rows.x) <= 0) & (rows.y > 0)
            if not (self.give and sunk.any()):
                return Opening(self, trial)
            sigmas = np.where(sunk, 0.5 * sigmas, sigmas)
            trial = fit(reweighted(rows, sigmas), trial)
        raise FitError(
            f"The model cannot be positive at all the counts: {_first(rows, sunk)}. "
            'Under noise="poisson" it is the mean count: add a background, or use exp(...).'
        )

    def inexact(self, rows: Rows) -> Self:
        unit = self._unit(rows, self.is_estimated)
        return self.having(floor=0.25 * min(unit, float(rows.y.mean()) or unit), give=0.0)

    def learn(self, rows: Rows, trial: Trial) -> Self:
        """Harden the wall if the curve leans on it, and distrust what empty rows seem to say."""
        if self.touches_zero or not self.give:
            return self
        mean, share = trial.curve(rows.x), self.give / _SOFT
        empty = (mean < 0.5 * share) & (rows.y == 0)
        if not empty.any():
            return self
        # Rows that expect under one count between them cannot really pin down a parameter.
        pinned = (trial.variance(rows.x[empty]) / np.maximum(mean[empty], self.floor)).sum()
        if pinned < 0.5 and mean.min() >= 0:
            return self
        return self.having(give=_HARD * share, floor=3 * share, touches_zero=True)

    def restate(self, rows: Rows, curve: Curve) -> Rows:
        mean = curve(rows.x)
        variance = np.maximum(mean, self.floor)
        if not self.give or mean.min() >= self.floor:
            return reweighted(rows, np.sqrt(variance))
        pull = rows.y / np.maximum(mean, _LEAST_MEAN) - 1 - np.minimum(mean, 0) / self.give
        return reweighted(rows, np.sqrt(variance), y=mean + variance * pull)

    def steer(self, rows: Rows, curve: Curve) -> Restated:
        targets, sigmas = np.empty((2, rows.n))
        mean = curve(rows.x)
        misfit = reweighting.steer_counts(targets, sigmas, rows.y, mean, self.give)
        return Restated(reweighted(rows, sigmas, y=targets), misfit)

    def compiled(self, rows: Rows) -> Compiled:
        return Compiled(COUNTS, self.give)

    @property
    def expects_unit_misfit(self) -> bool:
        return not self.is_estimated

    def conclude(self, rows: Rows, trial: Trial) -> Verdict:
        mean, (targets, sigmas) = self._mean(rows, trial.curve), np.empty((2, rows.n))
        deviance = reweighting.steer_counts(targets, sigmas, rows.y, mean, 1.0)
        sd = trial.scale * math.sqrt(mean.sum() / rows.n)
        # The soft wall is the one that later descents, such as a profile's, can follow.
        give = _SOFT * self._unit(rows, self.is_estimated) / rows.n
        fitted = self.having(scale=trial.scale, sd=sd, give=give)
        return Verdict(fitted, deviance, trial.scale, trial.dof)

    def log_likelihood(self, rows: Rows, curve: Curve) -> float | None:
        from scipy.special import gammaln, xlogy

        if self.is_estimated:
            return None
        mean = self._mean(rows, curve)
        return float((xlogy(rows.y, mean) - mean - gammaln(rows.y + 1)).sum())

    def deviation(self, x: Array, mean: Array, sigma: Any) -> Any:
        return self.scale * np.sqrt(np.maximum(mean, 0))

    def scores(self, rows: Rows, curve: Curve) -> Scores:
        """Signed roots of the deviance, less their bias. Small means are far from normal."""
        from scipy.special import kl_div

        mean = self._mean(rows, curve)
        counts = np.maximum(mean / self.scale**2, _LEAST_MEAN)
        values = np.sign(rows.y - mean) * np.sqrt(2 * np.abs(kl_div(rows.y, mean))) / self.scale
        values += (counts >= 3) / (6 * np.sqrt(counts))
        return Scores(rows.x, mean, values, self.scale**2 * np.sqrt(counts), counts >= 3)

    def limits(self, mean: Array, variance: Array, level: float) -> tuple[Array, Array] | None:
        """Whole counts that hold a new one, if its mean has a gamma law with this `variance`."""
        from scipy.special import nbdtrik, ndtri

        if self.is_estimated:
            return None
        tails = np.array([[0.5 - level / 2], [0.5 + level / 2]])
        mean = np.maximum(mean, 1e-12)
        excess = np.maximum(variance / mean, 1e-6)
        limits = np.rint(mean + ndtri(tails) * np.sqrt(mean + variance))
        if (few := (mean < 1e6) & np.isfinite(excess)).any():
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

    def simulate(self, rows: Rows, curve: Curve, rng: np.random.Generator) -> Rows:
        unit = self.scale**2
        return with_y(rows, unit * rng.poisson(np.maximum(curve(rows.x), 0) / unit).astype(float))

    def _mean(self, rows: Rows, curve: Curve) -> Array:
        """The curve, lifted where it has dipped too low for the rows to be possible."""
        mean = curve(rows.x)
        return mean if mean.min() > 0 else np.where(mean > 0, mean, self.floor * (rows.y > 0))

    @staticmethod
    def _unit(rows: Rows, rescale: bool) -> float:
        """The size of one count, which rescaled counts do not state."""
        if not rescale or rows.y_range[1] == 0:
            return 1.0
        return float(rows.y[rows.y > 0].min())

    def __str__(self) -> str:
        if self.is_estimated:
            return f"counts, with a variance of {plain_number(self.scale**2, 3)} times the mean"
        return "Poisson counts; rss is the deviance"


def _rough_means(rows: Rows) -> Array:
    """Those of each row's neighbours. Weights from its own count would drag the curve down."""
    if rows.columns > 1 or rows.n < 20:
        return rows.y
    order, means = rows.x.argsort(kind="stable"), np.empty(rows.n)
    padded = rows.y[order]
    padded = np.concatenate([padded[2:0:-1], padded, padded[-2:-4:-1]])
    means[order] = 0.25 * (padded[:-4] + padded[1:-3] + padded[3:-1] + padded[4:])
    # A count far above its neighbours is a narrow peak, or the top of a steep fall.
    return np.maximum(means, 0.25 * rows.y)


def _first(rows: Rows, marked: Any) -> str:
    """The y and the place of the first marked row, in words."""
    first = np.flatnonzero(marked)[:1]
    word, (number,) = rows.as_given(first)
    return f"y is {rows.y[first[0]]:g} in {word} {number}"
