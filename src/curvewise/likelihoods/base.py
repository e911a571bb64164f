"""What every likelihood provides, and the Gaussian one.

A likelihood hands the solvers *working rows*: a weighted least-squares problem with the same
gradient at the current curve. Newton's working rows are weighted by the observed curvature, and
give the next step. Fisher's are weighted by the expected information, and give the errors.

Nelder and Wedderburn (1972), Generalized linear models, J. R. Statist. Soc. A 135, 370.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeAlias

import numpy as np

from curvewise.data.rows import Rows
from curvewise.data.source import Source
from curvewise.data.weighting import with_y
from curvewise.kernels.arrays import Array
from curvewise.linalg.triangle import Triangle
from curvewise.models.base import Model, curve_of
from curvewise.present.numbers import plain_number

Mean = Callable[[Array], Array]


class WorkingFit(Protocol):
    """A least-squares fit of working `rows`, on the way to the answer.

    The curve's variance is `scale²` times `variance`, on `dof` degrees of freedom.
    """

    rows: Rows
    effective: float
    rss: float
    scale: float
    dof: float

    def curve(self, x: Array) -> Array: ...
    def variance(self, x: Array) -> Array: ...

    def tangent(self, rows: Rows) -> Array:
        """The weighted block `[directions | residuals]` of the curve at these rows."""

    def assess(self, triangles: Array, count: int) -> tuple[Array, Array]:
        """The log evidence and the noise variance for each triangle of a whitened `tangent`."""


class Fitter(Protocol):
    def __call__(self, rows: Rows, near: Any = None, *, start: Array | None = None) -> WorkingFit:
        """Least squares: from an earlier fit `near`, from a `start`, or else by multistart."""


class Start(NamedTuple):
    """The noise and the curve to begin with. `is_optimum` if that is so with no prior or limit."""

    noise: "Likelihood"
    fit: WorkingFit
    is_optimum: bool = False


class Working(NamedTuple):
    """Working rows, and the deviance: -2 log(likelihood) less a constant, in units of their rss.

    The deviance is None where it is their residual sum.
    """

    rows: Rows
    deviance: float | None = None


class Fitted(NamedTuple):
    """The fitted noise, and the `rss`, `scale` and `t_dof` of the solution."""

    noise: "Likelihood"
    rss: float
    scale: float
    t_dof: float


class Family(NamedTuple):
    """The shapes of a noise: the `member` for numbers within `limits`, whose middle is a start."""

    limits: list[tuple[float, float]]
    member: Callable[[Array], "Likelihood"]


class Scores(NamedTuple):
    """Residuals from the `mean` at `x`, as `values` that should be about standard normal.

    They are about residuals over `deviations`. Only the `usable` ones show patterns fairly.
    """

    x: Array
    mean: Array
    values: Array
    deviations: Any
    usable: Any = np.True_


@dataclass(frozen=True)
class Likelihood:
    """How the data scatter about the curve. It holds no rows, and is never modified.

    `scale` multiplies the rows' sigma, or 1; it is estimated if `is_estimated`. `sd` is the root
    mean square of the noise over the fitted rows. `log_occam` is what its other parameters cost
    the evidence. The defaults are those of independent normal noise.
    """

    is_estimated: bool = True
    scale: float = 1.0
    sd: float = 0.0
    log_occam: float = 0.0

    name: ClassVar[str]
    # What sets its size, if that is not estimated.
    basis: ClassVar[str] = "the given errors"
    # Whether the rows are their own working rows, and nothing but the scale is to be learned.
    is_least_squares: ClassVar[bool] = False
    # Whether the deviance is a sum of squares once the noise's own parameters are set.
    is_normal: ClassVar[bool] = True
    is_independent: ClassVar[bool] = True
    # Without a deviance, the fit is the root of the score equations, and has no profile.
    has_deviance: ClassVar[bool] = True
    # Whether the size of the noise follows x or the curve, and not only the rows' sigmas.
    is_heteroscedastic: ClassVar[bool] = False
    discounts_outliers: ClassVar[bool] = False
    # Whether the squares of the usable scores, and not the rss, are the test of a given size.
    scores_test_size: ClassVar[bool] = False
    # Whether y is discrete, with a variance that the mean sets; and whether that is Poisson's.
    is_discrete: ClassVar[bool] = False
    is_of_counts: ClassVar[bool] = False
    # The least and the greatest mean that it allows.
    support: ClassVar[tuple[float, float]] = (-math.inf, math.inf)
    # Whether y is a share of trials, and sigma is 1/√trials.
    has_trials: ClassVar[bool] = False
    # Whether its size is left to the data, so that each of several responses gets its own.
    has_free_level: ClassVar[bool] = True
    # Whether rough weights are all that a start needs, so that a batch of curves can share it.
    starts_from_weights: ClassVar[bool] = False
    # Whether least trimmed squares gives its start and its scale, which is all that it learns.
    starts_from_trimming: ClassVar[bool] = False
    # Whether the fitted curve rests on the edge of the means that it allows.
    is_on_boundary: ClassVar[bool] = False
    # Whether the fitted curve tells every outcome for certain, so that no optimum exists.
    is_separated: ClassVar[bool] = False
    # Whether `noise="auto"` chose it, and so would choose afresh for other rows.
    is_chosen: ClassVar[bool] = False
    # Whether it is normal with nothing to learn but its scale: by its nature, or because many
    # curves have settled its shape, which a fit then keeps.
    is_known: ClassVar[bool] = False
    is_pooled: ClassVar[bool] = False

    # Fitting.

    def bind(self, rows: Rows, rescale: bool) -> Self:
        """A copy for these rows, or an error that says why it cannot suit them."""
        return self.having(is_estimated=rescale or not rows.has_sigma)

    def arrange(self, rows: Rows) -> Rows:
        """The rows in the order in which it works best."""
        return rows

    def initialise(self, rows: Rows, model: Model | None, fit: Fitter) -> Start:
        """Where to begin. `model` is None for the automatic curve."""
        first = fit(rows)
        return Start(self.update(rows, first), first)

    def update(self, rows: Rows, fit: WorkingFit) -> Self:
        """With its own parameters set to suit the fit; itself if they have settled."""
        return self

    def fisher_rows(self, rows: Rows, curve: Mean) -> Rows:
        """Working rows that are weighted by their expected information."""
        return rows

    def condensed(self, rows: Rows, model: Model, optimum: Array) -> "tuple[Rows, Likelihood]":
        """Perhaps fewer working rows, and a noise under which their deviance rises as ours does."""
        return rows, self

    def newton_rows(self, rows: Rows, curve: Mean) -> Working:
        """Working rows that are weighted for the best step from the curve."""
        return Working(self.fisher_rows(rows, curve))

    def linearise(
        self, model: Model, rows: Source, coefficients: Array
    ) -> tuple[Triangle, float | None]:
        """The triangle whose solution is a step, and the deviance as in `Working`."""
        working = self.newton_rows(rows.held(), partial(curve_of, model, coefficients))
        return model.linearise(working.rows, coefficients), working.deviance

    def compiled(self, model: Model, free: Any) -> Any:
        """The tape of Newton's working rows, if the noise and the model are both formulas."""
        return None

    def around(self, noise: "Likelihood") -> "Likelihood":
        """That noise, with a level for each response if this one has."""
        return noise

    def levels_at(self, x: Array) -> Any:
        """The relative size of the noise in the response of each x."""
        return 1.0

    def stabilised(self, rows: Rows) -> "Likelihood":
        """A form whose working rows keep their real y, on which smoothness can be chosen."""
        return self.having(has_deviance=False)

    def beside_correlation(self, rows: Rows) -> "Likelihood":
        """The form whose working rows a `Correlation` whitens."""
        return self if self.is_normal else self.stabilised(rows)

    @property
    def of_working_rows(self) -> "Likelihood":
        """The noise that is left in the working rows."""
        return GAUSSIAN

    def whiten(self, rows: Rows, block: Array) -> Array:
        """Lines of values at the working rows, turned into lines of independent ones."""
        return block

    def log_determinant(self, rows: Rows) -> float:
        """The log of the volume that `whiten` divides by."""
        return 0.0

    def whitened(self, rows: Rows) -> Source:
        """What stands for the rows once they are independent."""
        return rows

    def finalise(self, rows: Rows, fit: WorkingFit) -> Fitted:
        """Given the fit of Fisher's working rows at the optimum."""
        fitted = self.having(scale=fit.scale)
        deviations = fitted.deviation(rows.x, fit.curve(rows.x), rows.errors)
        sd = math.sqrt(np.mean(np.square(deviations)))
        return Fitted(fitted.having(sd=sd), fit.rss, fit.scale, fit.dof)

    def coupling(self, rows: Rows, curve: Mean) -> Array | None:
        """The information that each row's mean shares with a parameter of the noise.

        It is divided by the root of that parameter's own, and is None if the two are orthogonal.
        """
        return None

    def family(self, rows: Rows, means: Array) -> Family | None:
        """The shapes that curves at these rows, with these means among them, could share."""
        return Family([], lambda _: self) if self.is_known else None

    @property
    def error_factor(self) -> float:
        """What multiplies the errors of weighted least squares, if it is known or pooled."""
        return 1.0

    def sigmas_of_curves(self, x: Array, means: Array) -> Any:
        """The factors of `fisher_rows` on the sigmas, for the x `(m, n, k)` and means of curves."""
        return 1.0

    # Once fitted.

    def with_scale(self, rows: Source, scale: float, is_estimated: bool) -> Self:
        """As `finalise` left it. Least squares skips that step, and makes up for it here."""
        return self

    @property
    def marginal(self) -> "Likelihood":
        """The distribution of one reading at a known x."""
        return self

    @property
    def memory(self) -> float:
        """The distance in x over which a residual tells about later readings."""
        return 0.0

    @property
    def is_homogeneous(self) -> bool:
        """Whether rows with the same sigma have the same noise."""
        return not self.marginal.is_heteroscedastic

    def log_likelihood(self, rows: Rows, curve: Mean) -> float | None:
        """The log density of y, or None where it is that of the working rows."""
        return None

    def deviation(self, x: Array, mean: Array, sigma: Any) -> Any:
        """The standard deviation of readings at x, given their `sigma` or else None."""
        return self.scale * (1.0 if sigma is None else sigma)

    def limits(
        self, mean: Array, variance: Array, level: float, sigma: Any
    ) -> tuple[Array, Array] | None:
        """Those of new readings, from the curve's mean and variance; None if symmetric."""
        return None

    def curve_limits(self, mean: Array, sd: Array, reach: Array) -> tuple[Array, Array]:
        """Those of the true curve, where symmetric ones would `reach` so far to each side."""
        return mean - reach, mean + reach

    def residuals(self, rows: Rows, curve: Mean) -> Array:
        """Those whose squares judge a prediction."""
        return rows.y - curve(rows.x)

    def scores(self, rows: Rows, curve: Mean) -> Scores:
        mean = curve(rows.x)
        return normal_scores(rows, mean, self.deviation(rows.x, mean, rows.errors))

    def simulate(self, rows: Rows, curve: Mean, rng: np.random.Generator) -> Rows:
        """Other rows that the curve could have given."""
        mean = curve(rows.x)
        deviation = self.deviation(rows.x, mean, rows.errors)
        return self.observed(rows, mean + deviation * rng.standard_normal(rows.n))

    def as_measured(self, rows: Rows, curve: Mean) -> Rows:
        """Rows without limits that show the noise as these do."""
        return rows

    def observed(self, rows: Rows, y: Array) -> Rows:
        """The rows as they would be recorded, had their readings been these."""
        return with_y(rows, y)

    @property
    def argument(self) -> Any:
        """What a user passes as `noise=` to ask for it: a name, or a list of names."""
        return self.name

    def having(self, **changes: Any) -> Self:
        """A copy with other attributes, which are not checked."""
        copy = object.__new__(type(self))
        copy.__dict__.update(self.__dict__, **changes)
        return copy

    @property
    def state(self) -> dict[str, Any]:
        """The arguments that rebuild it."""
        return {field.name: getattr(self, field.name) for field in fields(self) if field.repr}

    def __str__(self) -> str:
        return f"{self.name}; {self._size()}"

    def _size(self) -> str:
        if not math.isfinite(self.sd):
            return "of unknown size"
        if (self.is_pooled or self.is_chosen) and not self.sd:
            return "with one shape for all curves and a size for each"
        origin = "estimated" if self.is_estimated else "as given"
        return f"standard deviation {plain_number(self.sd, 4)}, {origin}"


NoiseLike: TypeAlias = Likelihood | str | Sequence[Likelihood | str]


@dataclass(frozen=True)
class Gaussian(Likelihood):
    """Independent normal noise in y: least squares."""

    name = "normal"
    is_least_squares = is_known = True

    def linearise(self, model: Model, rows: Source, coefficients: Array) -> tuple[Triangle, None]:
        return model.linearise(rows, coefficients), None

    def compiled(self, model: Model, free: Any) -> Any:
        return model.program and model.program.plan(free)

    def with_scale(self, rows: Source, scale: float, is_estimated: bool) -> Self:
        sigma = math.sqrt(rows.totals.variances / rows.n) if rows.sigma_per_row else rows.sigma
        return type(self)(is_estimated, scale, scale * (sigma or 1.0))


@dataclass(frozen=True)
class Undecided(Gaussian):
    """`noise="auto"`: least squares, whose residuals may then call for another noise."""

    name = "auto"
    is_chosen = True

    @property
    def marginal(self) -> Likelihood:
        return GAUSSIAN


GAUSSIAN, AUTO = Gaussian(), Undecided()


def normal_scores(rows: Rows, mean: Array, deviations: Any) -> Scores:
    values = rows.y - mean
    values /= deviations
    return Scores(rows.x, mean, values, deviations)
