"""What a fit knows of its rows, wherever they are kept."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from curvewise.errors import InputError
from curvewise.linalg.banded import Reduced

# A `Rows`, which is itself a `Source` and so cannot be imported here.
InMemory: TypeAlias = Any
Part = TypeVar("Part")


class Labels(NamedTuple):
    """Names and units of the columns. Those that the user did not give are empty."""

    x: tuple[str, ...] = ()
    y: str = ""
    x_units: tuple[str, ...] = ()
    y_unit: str = ""
    # Whether y was divided by its trials. The rows' sigma is then 1/√trials.
    per_trial: bool = False
    # Whether the two responses are the parts of one complex y.
    is_complex: bool = False
    # The shape in which the user gave y, if that was an image.
    shape: tuple[int, ...] = ()
    # If any column of x is a factor: each column's labels, whose positions x holds.
    levels: tuple[tuple[str, ...], ...] = ()

    def require_like(self, other: "Labels") -> None:
        """Refuse to merge rows whose units, or whose several named columns, differ."""
        pairs = [(self.x_units, other.x_units), (self.y_unit, other.y_unit)]
        for own, others in pairs + [(self.x, other.x)] * (len(self.x) > 1):
            if own and others and own != others:
                raise InputError(
                    f"Earlier rows have {own!r} where these have {others!r}. Give both the same "
                    "columns, in the same order and units."
                )


class Totals(NamedTuple):
    """Sufficient statistics of y, which merge across blocks. Weights are 1/sigma², or 1."""

    weight: float
    mean: float
    squares_about_mean: float
    log_sigmas: float
    variances: float

    def merge(self, other: "Totals") -> "Totals":
        weight, shift = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight if weight else 0.0
        return Totals(
            weight,
            self.mean + share * shift,
            self.squares_about_mean
            + other.squares_about_mean
            + self.weight * share * shift * shift,
            self.log_sigmas + other.log_sigmas,
            self.variances + other.variances,
        )


class Source:
    """The base of rows in memory, in files or on workers. By itself it only describes rows.

    A stream's fit and a loaded fit have a plain `Source` with its attributes and `totals` set.
    `x_range` spans all columns of x together. `sigma` is the one that all rows share, if any.
    """

    n: int
    dropped: int = 0
    # How many of those were left out by the `Window` of `within` and `exclude`.
    excluded: int = 0
    window: Any = None
    # Lines of comment or footer among the rows of a file.
    skipped: int = 0
    columns: int = 1
    x_range: tuple[float, float] = (-math.inf, math.inf)
    y_range: tuple[float, float] = (-math.inf, math.inf)
    labels: Labels = Labels()
    origin: np.datetime64 | None = None
    sigma: float | None = None
    sigma_per_row: bool = False
    group_names: tuple[str, ...] = ()
    # With several responses, the column of x after the user's own numbers them.
    response_names: tuple[str, ...] = ()
    response_units: tuple[str, ...] = ()
    # Only rows in memory have these. `groups` holds each row's position in `group_names`.
    sigma_x: NDArray[np.float64] | None = None
    groups: NDArray[np.int64] | None = None
    # -1 where the truth is below y, 1 where it is above, and 0 where y was measured.
    censored: NDArray[np.float64] | None = None
    # Each row's position in `cluster_names`.
    clusters: NDArray[np.int64] | None = None
    cluster_names: tuple[str, ...] = ()
    # Whether the groups come from a population, for which a point without a group stands.
    has_population: bool = False
    # Whether the last column of x is the group, as it is in a joint fit.
    is_coded: bool = False
    # Whether `fold` and `sample` work, and whether `held` does.
    can_revisit: bool = False
    in_memory: bool = False

    @property
    def has_sigma(self) -> bool:
        return self.sigma_per_row or self.sigma is not None

    @property
    def has_extra_columns(self) -> bool:
        """Whether the rows have more than x, y and sigma, and so more than a triangle can hold."""
        is_plain = self.sigma_x is self.groups is self.censored is None
        return not is_plain or self.labels.per_trial or bool(self.cluster_names)

    @property
    def is_complex(self) -> bool:
        return self.labels.is_complex and bool(self.response_names)

    @property
    def own_columns(self) -> int:
        """How many columns of x the user gave."""
        return self.columns - self.is_coded - bool(self.response_names)

    def fold(
        self, work: Callable[[InMemory], Part], merge: Callable[[Part, Part], Part], step: int
    ) -> Part:
        """Merge the results of `work` on parts of about `step` rows. Both may run elsewhere."""
        raise _rows_are_gone()

    def sample(self, count: int) -> InMemory:
        """At most `count` rows, spread through the data."""
        raise _rows_are_gone()

    def held(self) -> InMemory:
        """All the rows, checked to be as they were when they were fitted."""
        raise _rows_are_gone()

    def reduced(self, model: Any) -> Reduced | None:
        """The triangle of a bound basis, from a source that makes its own as it reads."""
        return None

    @cached_property
    def totals(self) -> Totals:
        source = self.held() if self.in_memory else self
        return source.fold(lambda rows: rows.add_up(), Totals.merge, 1 << 16)


def _rows_are_gone() -> InputError:
    return InputError(
        "This needs the rows, which a streamed or loaded fit does not hold. "
        "Fit the data in memory with curvewise.fit to get it."
    )


def plain_variables(columns: int) -> tuple[str, ...]:
    return ("x",) if columns == 1 else tuple(f"x{i + 1}" for i in range(columns))
