"""Numbers and curves with their uncertainty."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np

from curvewise.errors import InputError
from curvewise.inference.immutable import Immutable
from curvewise.kernels.arrays import Array
from curvewise.present.numbers import with_error
from curvewise.present.wording import percent
from curvewise.probability.arguments import fraction

BandKind: TypeAlias = Literal["curve", "data", "group"]

# With more degrees of freedom, three terms of a series give Student's t to rounding error.
_NEARLY_NORMAL = 2e5


class Estimate(Immutable):
    """A number with its standard error and confidence interval.

    `float(estimate)` is its value, and a format such as ".2f" gives "value ± stderr".

    Parameters
    ----------
    name : str
        What was estimated.
    value, stderr : float
        The estimate, and its standard error.
    limits : (float, float) or callable
        The interval, or a function that computes it on first use.
    level : float
        The coverage probability of the interval.
    p_of : callable, optional
        Gives the p-value of a stated value, or None where the interval is Student's.

    Examples
    --------
    >>> fit = cw.fit([0, 1, 2, 3, 4], [1, 3, 4, 8, 9], "line")
    >>> slope = fit["b"]
    >>> f"{slope:.2f}", round(slope.lower, 2)
    ('2.10 ± 0.25', 1.3)
    """

    name: str
    value: float
    stderr: float
    level: float

    def __init__(
        self,
        name: str,
        value: float,
        stderr: float,
        limits: tuple[float, float] | Callable[[], Any],
        level: float = 0.95,
        p_of: Callable[[float], float | None] | None = None,
    ) -> None:
        self.__dict__.update(name=name, value=float(value), stderr=float(stderr), level=level)
        self.__dict__.update(_limits=limits, _p_of=p_of)

    @cached_property
    def interval(self) -> tuple[float, float]:
        """`(lower, upper)`. It need not be symmetric about the value, nor finite."""
        limits = self.__dict__["_limits"]
        lower, upper = limits() if callable(limits) else limits
        return float(lower), float(upper)

    @property
    def lower(self) -> float:
        """The lower limit of the interval."""
        return self.interval[0]

    @property
    def upper(self) -> float:
        """The upper limit of the interval."""
        return self.interval[1]

    def p_value(self, value: float = 0.0) -> float:
        """The two-sided p-value of a stated value, by the method that gave the interval.

        Parameters
        ----------
        value : float
            The null hypothesis, such as 0 for a difference or 1 for a ratio.

        Returns
        -------
        float
            It is `1 - level` at either limit of the interval.

        Examples
        --------
        >>> round(cw.fit([0, 1, 2, 3, 4], [1, 3, 4, 8, 9], "line")["b"].p_value(2), 3)
        0.718
        """
        from scipy.special import stdtridf

        if not (isinstance(value, Real) and math.isfinite(value)):
            raise InputError(f"The stated value must be one finite number, not {value!r:.60}.")
        if not self.stderr > 0:
            raise InputError(f"{self.name} is fixed or has no error, so it cannot be tested.")
        if (p_of := self.__dict__["_p_of"]) and (p := p_of(float(value))) is not None:
            return p
        below, above = self.value - self.lower, self.upper - self.value
        if below == above == math.inf:
            return 1.0
        if not math.isclose(below, above, rel_tol=1e-3):
            raise InputError(
                f"The interval of {self.name} is lopsided, so a p-value needs the fit with its "
                "rows. Fit again, or see whether the interval holds the value."
            )
        # The interval's width in standard errors tells its degrees of freedom.
        multiple, dof = 0.5 * (below + above) / self.stderr, math.inf
        if multiple > quantile(self.level, _NEARLY_NORMAL):
            dof = stdtridf((1 + self.level) / 2, multiple)
        return two_sided((value - self.value) / self.stderr, dof)

    def __float__(self) -> float:
        return self.value

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} ± {self.stderr:{spec}}" if spec else str(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Estimate, (self.name, self.value, self.stderr, self.interval, self.level)

    def __repr__(self) -> str:
        value, error, lower, upper = with_error(self.value, self.stderr, *self.interval)
        return f"{self.name} = {value} ± {error} ({percent(self.level)}: {lower} to {upper})"


@dataclass(frozen=True, eq=False)
class Band:
    """A curve with pointwise limits. Each array has the shape of the x that was asked for.

    Attributes
    ----------
    mean, sd : ndarray
        The curve, and its standard error; for new readings, with their noise.
    lower, upper : ndarray
        The limits, which need not be symmetric about `mean`.
    level : float
        The probability that the limits hold the truth at any one x.

    Examples
    --------
    >>> fit = cw.fit([0, 1, 2, 3, 4], [1, 3, 4, 8, 9], "line")
    >>> band = fit.band([0, 2])
    >>> band.mean.round(1), band.sd.round(2)
    (array([0.8, 5. ]), array([0.62, 0.36]))
    """

    mean: Array
    sd: Array
    lower: Array
    upper: Array
    level: float = 0.95

    @classmethod
    def symmetric(cls, mean: Array, sd: Array, level: float, dof: float) -> "Band":
        """The band of Student t limits with `dof` degrees of freedom."""
        reach = half_width(sd, level, dof)
        return cls(mean, sd, mean - reach, mean + reach, level)

    def __repr__(self) -> str:
        arrays = ((name, np.asarray(value)) for name, value in vars(self).items())
        parts = (f"{name}={np.array2string(array, separator=', ')}" for name, array in arrays)
        return f"Band({', '.join(parts)})"


def quantile(level: float, dof: float) -> float:
    """How many standard errors to each side hold `level` of Student's t; dof may be infinite."""
    tail = (1 - fraction(level, "level")) / 2
    if dof > _NEARLY_NORMAL:
        return _nearly_normal_quantile(tail, dof)
    from scipy.special import stdtrit

    multiple = -float(stdtrit(dof, tail))
    # For dof near 0 SciPy's search stops near 1e150, and for 0 it gives NaN.
    return multiple if multiple < 1e100 else math.inf


def two_sided(score: float, dof: float) -> float:
    """The probability that Student's t is farther from zero than the score."""
    from scipy.special import stdtr

    return 2 * float(stdtr(dof, -abs(score)))


def _nearly_normal_quantile(tail: float, dof: float) -> float:
    """Fisher's expansion in 1 / dof. It spares a fit of a large file the import of SciPy."""
    from statistics import NormalDist

    z = -NormalDist().inv_cdf(tail)
    s = z * z
    terms = (s + 1) / 4, ((5 * s + 16) * s + 3) / 96, (((3 * s + 19) * s + 17) * s - 15) / 384
    return z * (1 + (terms[0] + (terms[1] + terms[2] / dof) / dof) / dof)


def half_width(errors: Any, level: float, dof: Any) -> Any:
    """Half the width of t intervals. An error of 0 gives 0, even if `dof` is 0.

    `dof` is a number, or an array with one for each error.
    """
    if isinstance(dof, np.ndarray):
        from scipy.special import stdtrit

        multiples = -stdtrit(dof.clip(1, 1e9), (1 - fraction(level, "level")) / 2)
        return multiples.reshape(np.shape(errors)) * errors
    multiple = quantile(level, dof)
    return multiple * errors if multiple < math.inf else np.where(errors > 0, multiple, errors)
