"""Successes out of n trials, whose deviance is that of two counts: the successes and the failures.

The rows hold the proportions, with a sigma of 1/√n, so that the trials follow them everywhere.
"""

import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from curvewise.data.outcomes import trials_of
from curvewise.data.rows import Rows
from curvewise.data.weighting import first_marked, reweighted, with_y
from curvewise.errors import InputError
from curvewise.kernels.arrays import EPSILON, Array
from curvewise.likelihoods.base import Fitted, Fitter, Mean, Scores, Start, WorkingFit
from curvewise.likelihoods.distribution import Distribution, Row, greater_of, lesser_of
from curvewise.likelihoods.poisson import count_deviance
from curvewise.models.base import Model
from curvewise.models.formula.functions import less, sqrt, where
from curvewise.models.formula.graph import ONE, Node
from curvewise.present.numbers import plain_number

# Under separation the likelihood ratio is the chance of the data themselves. Student's t on this
# many degrees of freedom ends a 95% interval where that chance is 5%, as the rule of three does.
_SEPARATED_DOF = 6.0
# Between these probabilities every outcome is possible.
_INSIDE = 1e-200, 1 - EPSILON


@dataclass(frozen=True)
class Binomial(Distribution):
    """The curve is the probability of a success. `scale²` is the overdispersion.

    `softness` and `floor` are those of `Poisson`, in counts.
    """

    softness: float = 1e-4
    floor: float = 1e-9
    is_on_boundary: bool = False  # type: ignore[misc]
    is_separated: bool = field(default=False, repr=False)  # type: ignore[misc]

    name, basis, support = "binomial", "the trials", (0.0, 1.0)
    is_heteroscedastic = is_discrete = has_trials = scores_test_size = True
    safe_means = 1e-200, 1.0

    @staticmethod
    def deviance(mean: Node, row: Row) -> Node:
        softness = row.softness * row.sigma**2
        both = count_deviance(row.y, mean, softness) + count_deviance(1 - row.y, 1 - mean, softness)
        return both * (1 / row.sigma**2)

    @classmethod
    def score(cls, mean: Node, row: Row) -> Node:
        """Written out, with a third of the differentiator's divisions."""

        def pull(y: Node, p: Node) -> Node:
            return where(y, y, where(less(p, 0), -p, 0)) / where(y, p, row.softness * row.sigma**2)

        return (pull(row.y, mean) - pull(1 - row.y, 1 - mean)) * (1 / row.sigma**2)

    @staticmethod
    def variance(mean: Node, row: Row) -> Node:
        return greater_of(mean * (1 - mean), row.floor * row.sigma**2) * row.sigma**2

    @classmethod
    def newton_sigma(cls, mean: Node, row: Row) -> Node:
        """Fisher's, which is exact for a logistic curve; beyond 0 and 1, the barrier's."""
        return sqrt(greater_of(mean * (1 - mean), row.softness * row.sigma**2)) * row.sigma

    def bind(self, rows: Rows, rescale: bool) -> Self:
        has_trials, trials = rows.labels.per_trial, trials_of(rows.errors)
        if rows.has_sigma and not has_trials:
            raise InputError('noise="binomial" takes trials=, which set the errors, and no sigma.')
        # Shares of unknown trials have a variance in proportion to the binomial's.
        if (wrong := _is_wrong(rows.y, trials, has_trials or not rescale)).any():
            found = first_marked(rows.replace(y=rows.y * trials), wrong)
            needed = "a whole number of successes, from 0 to the row's trials"
            remedy = "Pass the counts, not their proportions."
            if not has_trials:
                needed = "outcomes of 0 or 1"
                remedy = "For counts of successes pass trials=; for shares alone, rescale=True."
            raise InputError(f'noise="binomial" needs {needed}, but {found}. {remedy}')
        return type(self)(rescale)

    def rough_y(self, y: Array, sigma: Any) -> Array:
        """With one more trial at the overall rate, since 0s and 1s alone would draw a step."""
        rate = np.nansum(y, axis=-1) / np.maximum(np.count_nonzero(y == y, axis=-1), 1)
        return (y + sigma**2 * rate[..., None]) / (1 + sigma**2)

    def rough_sigmas(self, x: Array, y: Array, sigma: Any) -> Array:
        shrunk = (y + sigma**2) / (1 + 2 * sigma**2)
        return sigma * np.sqrt(np.abs(shrunk * (1 - shrunk)))

    @staticmethod
    def predictor(root: Node) -> Node | None:
        """The log odds of a failure, in 1/(1 + exp(...))."""
        is_fraction = root.operation == "div" and root.operands[0] is ONE
        if not is_fraction or (total := root.operands[1]).operation != "add":
            return None
        odds = total.operands[total.operands[0] is ONE]
        return odds.operands[0] if ONE in total.operands and odds.operation == "exp" else None

    def linked(self, rows: Rows) -> Rows:
        p = (rows.y + 0.5 * (trial := np.square(rows.errors))) / (1 + trial)
        return reweighted(rows, rows.errors / np.sqrt(p * (1 - p)), y=np.log(1 / p - 1))

    def initialise(self, rows: Rows, model: Model | None, fit: Fitter) -> Start:
        """Without a deviance to check them, full steps from a rough start could end at a step."""
        noise, first, _ = super().initialise(rows, model, fit)
        for _ in range(0 if self.has_deviance or model is None or model.is_linear else 5):
            working = self.fisher_rows(rows, first.curve)
            first = fit(working.replace(y=0.5 * (rows.y + first.curve(rows.x))), first)
        return Start(noise, first)

    def is_regular(self, y: Array, mean: Array, sigma: Any, variance: Array) -> Any:
        is_off = _is_wrong(y, trials_of(sigma), True) | (mean < 0) | (mean > 1)
        return ~is_off.any(axis=-1) & ~_is_separated(y, mean, sigma)

    def stabilised(self, rows: Rows) -> Self:
        counts = float(np.mean(trials_of(rows.errors)) * rows.y.mean() * (1 - rows.y.mean()))
        return self.having(floor=min(0.25, 0.1 * counts) or 0.25, has_deviance=False)

    def update(self, rows: Rows, fit: WorkingFit) -> Self:
        """If the curve leans on 0 or 1, keep the rows there from pinning it down."""
        mean = fit.curve(rows.x)
        if self.is_on_boundary or not self.has_deviance or 0 <= mean.min() <= mean.max() <= 1:
            return self
        return self.having(floor=3 / rows.n, is_on_boundary=True)

    def finalise(self, rows: Rows, fit: WorkingFit) -> Fitted:
        mean = fit.curve(rows.x)
        deviance, variance = abs(self.add_up(self._totals, mean, rows)).tolist()
        # The deviance of a separated fit is all but zero.
        is_separated = deviance < 1 and np.ptp(rows.y) == 1
        is_separated = bool(is_separated and _is_separated(rows.y, mean, rows.errors))
        sd = fit.scale * math.sqrt(variance / rows.n)
        noise = self.having(scale=fit.scale, sd=sd, is_separated=is_separated)
        t_dof = min(fit.dof, _SEPARATED_DOF) if is_separated else fit.dof
        return Fitted(noise, deviance, fit.scale, t_dof)

    @classmethod
    def _totals(cls, mean: Node, row: Row) -> tuple[Node, Node]:
        inside = lesser_of(greater_of(mean, _INSIDE[0]), _INSIDE[1])
        return cls.deviance(inside, row), cls.variance(mean, row)

    def log_likelihood(self, rows: Rows, curve: Mean) -> float | None:
        from scipy.special import betaln, entr

        if self.is_estimated:
            return None
        y, trials = rows.y, trials_of(rows.errors)
        ways = -betaln(y * trials + 1, (1 - y) * trials + 1) - np.log(trials + 1)
        saturated = ways - trials * (entr(y) + entr(1 - y))
        return float((saturated - 0.5 * self._deviances(rows, curve)).sum())

    def scores(self, rows: Rows, curve: Mean) -> Scores:
        """Signed roots of the deviance. Few successes, or few failures, are far from normal."""
        mean = curve(rows.x)
        values = np.sign(rows.y - mean) * np.sqrt(self._deviances(rows, curve)) / self.scale
        usable = np.minimum(mean, 1 - mean) >= 3 * np.square(self.scale * rows.errors)
        return Scores(rows.x, mean, values, self.deviation(rows.x, mean, rows.errors), usable)

    def limits(self, mean: Array, variance: Array, level: float, sigma: Any) -> tuple[Array, Array]:
        """Those of a binomial with as few trials as give the whole variance of a new proportion."""
        from scipy.special import bdtrik

        p, trials, tail = _inside(mean), trials_of(1.0 if sigma is None else sigma), 0.5 - level / 2
        share = self.scale**2 / trials + np.fmin(variance / (p * (1 - p)), 1) * (1 - 1 / trials)
        n = 1 / np.minimum(share, 1)
        # The upper limit of the successes is the lower limit of the failures.
        low, high = (
            np.where((1 - q) ** n >= tail, 0, np.ceil(bdtrik(tail, n, q)) / n) for q in (p, 1 - p)
        )
        if self.is_estimated:
            return low, 1 - high
        return np.rint(low * trials) / trials, np.rint((1 - high) * trials) / trials

    def curve_limits(self, mean: Array, sd: Array, reach: Array) -> tuple[Array, Array]:
        """Wilson's score interval, for as many trials as would give this error."""
        p = mean.clip(0, 1)
        with np.errstate(all="ignore"):
            ratio = np.nan_to_num(reach * (reach / np.maximum(p * (1 - p), sd)))
            half = np.hypot(reach, 0.5 * ratio)
            lower, upper = ((p + 0.5 * ratio + side * half) / (1 + ratio) for side in (-1, 1))
        # That never reaches 0 or 1, as it must where the curve cannot be told from them.
        lower, upper = np.fmin(lower, 2 * (p - reach)), np.fmax(upper, 2 * (p + reach) - 1)
        return np.minimum(lower.clip(0, 1), mean), np.maximum(upper.clip(0, 1), mean)

    def simulate(self, rows: Rows, curve: Mean, rng: np.random.Generator) -> Rows:
        """Overdispersion comes from a beta law for each row's probability."""
        p, trials = _inside(curve(rows.x)), trials_of(rows.errors)
        if self.is_estimated:
            is_share = not rows.labels.per_trial
            shared = self.scale**2 if is_share else (self.scale**2 - 1) / np.maximum(trials - 1, 1)
            weight = 1 / np.clip(shared, 1e-9, 1 - 1e-9) - 1
            p = rng.beta(weight * p, weight * (1 - p))
            if is_share:
                return with_y(rows, p)
        return with_y(rows, rng.binomial(trials.astype(int), p) / trials)

    def _deviances(self, rows: Rows, curve: Mean) -> Array:
        return np.abs(self.deviances(_inside(curve(rows.x)), rows.y, rows.errors))

    def __str__(self) -> str:
        if self.is_estimated and self.scale != 1:
            return f"proportions, with {plain_number(self.scale**2, 3)} times a binomial's variance"
        return "binomial; rss is the deviance"


def _inside(mean: Array) -> Array:
    return mean.clip(*_INSIDE)


def _is_wrong(y: Array, trials: Any, must_be_whole: bool) -> Any:
    gaps = y * trials
    gaps -= np.rint(gaps)
    is_broken = np.abs(gaps, out=gaps) > 8 * EPSILON * trials
    return (y < 0) | (y > 1) | (is_broken & must_be_whole)


def _is_separated(y: Array, mean: Array, sigma: Any) -> Any:
    return np.nansum(np.abs(y - mean) / np.square(sigma), axis=-1) < 1e-3
