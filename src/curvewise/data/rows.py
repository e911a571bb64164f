"""Checked rows in memory."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from curvewise.data.places import Places
from curvewise.data.source import Part, Source, Totals
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.kernels.fingerprint import scan
from curvewise.kernels.threads import map_ranges

EMPTY = np.empty(0)
_SCAN_STEP = 1 << 20
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


class Rows(Source):
    """Finite float64 rows. x is `(n,)` or `(n, k)`; `sigmas` is empty unless each row has one.

    `kept` marks which of the user's rows these are, if any were dropped. Build them with
    `gathering.gather`, and never modify them.
    """

    can_revisit = in_memory = True
    sigmas: Array = EMPTY
    kept: NDArray[np.bool_] | None = None
    # With `kept`: the x and the group of all the user's rows, for a model that needs its grid.
    given_x: Array | None = None
    given_groups: Array | None = None
    # The rows that the `window` left out, for the plot.
    omitted: "Rows | None" = None
    # Whether rows at one x must stay in their order, because the model counts them.
    is_sequence: bool = False
    places: Places | None = None
    # The name, array and fingerprint of each large argument that was not copied.
    borrowed: tuple[tuple[str, Array, int], ...] = ()
    _of_y: Any = None, None, None

    def __init__(self, x: Array, y: Array) -> None:
        self.x, self.y, self.n = x, y, len(y)

    def replace(self, **changes: Any) -> "Rows":
        """These rows with other arrays or attributes. The ranges are not recomputed."""
        rows = Rows.__new__(Rows)
        rows.__dict__.update(self.__dict__, **changes)
        rows.__dict__.pop("totals", None)
        rows.n, rows.sigma_per_row = len(rows.y), len(rows.sigmas) > 0
        return rows

    def take(self, index: slice | NDArray[Any]) -> "Rows":
        """Some of the rows, with the ranges of them all."""
        if isinstance(index, np.ndarray) and index.dtype.kind == "b":  # A mask is slow to apply.
            index = np.flatnonzero(index)
        return self.replace(
            x=self.x[index],
            y=self.y[index],
            sigmas=self.sigmas[index] if self.sigma_per_row else EMPTY,
            sigma_x=None if self.sigma_x is None else self.sigma_x[index],
            groups=None if self.groups is None else self.groups[index],
            censored=None if self.censored is None else self.censored[index],
            clusters=None if self.clusters is None else self.clusters[index],
            kept=None,
            given_x=None,
            places=None,
            dropped=0,
            excluded=0,
            omitted=None,
            borrowed=(),
        )

    def fold(
        self, work: Callable[["Rows"], Part], merge: Callable[[Part, Part], Part], step: int
    ) -> Part:
        if self.n <= step:
            return work(self)
        step = math.ceil(self.n / math.ceil(self.n / step))  # Equal parts end together.
        parts = map_ranges(lambda start, stop: work(self.take(slice(start, stop))), self.n, step)
        return functools.reduce(merge, parts)

    def sample(self, count: int) -> "Rows":
        return self if self.n <= count else self.take(strata(self.n, count))

    def held(self) -> "Rows":
        for argument, array, fingerprint in self.borrowed:
            if range_and_fingerprint(array)[2] != fingerprint:
                raise InputError(
                    f"{argument} has changed since the fit, which borrowed it to save memory. "
                    "Fit again, and pass a copy if it must change afterwards."
                )
        return self

    @property
    def errors(self) -> Array | float:
        """What residuals are divided by: each row's sigma, the shared one, or 1."""
        return self.sigmas if self.sigma_per_row else self.sigma or 1.0

    @property
    def responses(self) -> NDArray[np.intp]:
        """Each row's position in `response_names`."""
        return self.x[:, self.own_columns].astype(np.intp)

    @property
    def curves(self) -> NDArray[Any] | None:
        """A number for each row's pair of group and response, or None if there are neither."""
        if not self.response_names:
            return self.groups
        return self.responses + (
            0 if self.groups is None else self.groups * len(self.response_names)
        )

    @functools.cached_property
    def totals(self) -> Totals:
        totals = super().totals
        if not self.is_complex or self.responses.min() == self.responses.max():
            return totals
        # The mean of a complex y has two parts.
        parts = (self.take(self.responses == code).totals for code in (0, 1))
        return totals._replace(squares_about_mean=sum(part.squares_about_mean for part in parts))

    def of_y(self, function: Callable[[Array], Any]) -> Any:
        """`function(y)`, which is remembered for the next round of a fit."""
        if self._of_y[0] is not self.y or self._of_y[1] is not function:
            self._of_y = self.y, function, function(self.y)
        return self._of_y[2]

    def add_up(self) -> Totals:
        # Centre on the row of largest weight, which would magnify any rounding in its deviation.
        anchor = self.y[self.sigmas.argmin() if self.sigma_per_row else 0]
        deviations, variances = self.y - anchor, np.square(self.errors)
        repeats = 1 if self.sigma_per_row else self.n
        weight = repeats * (1 / variances).sum()
        mean = (deviations / variances).sum() / weight
        deviations -= mean
        squares = np.einsum("i,i->", deviations, deviations / variances)
        log_sigmas = repeats * np.log(self.errors).sum()
        sums = weight, anchor + mean, squares, log_sigmas, repeats * variances.sum()
        return Totals(*map(float, sums))

    def as_given(self, positions: NDArray[np.intp]) -> tuple[str, list[str]]:
        """What the user calls rows, and their numbers: lines of a file, or else rows from 0."""
        numbers = positions if self.kept is None else np.flatnonzero(self.kept)[positions]
        if self.places is None:
            return "row", list(map(str, numbers))
        return self.places.word, list(map(self.places.of, numbers))

    def in_input_order(self, values: Array) -> Array:
        """One value for each of the user's rows, NaN where it was dropped."""
        if self.kept is None:
            return values
        padded = np.full(len(self.kept), np.nan)
        padded[self.kept] = values
        return padded


def strata(total: int, count: int) -> NDArray[np.intp]:
    """A position in each of `count` equal parts of the total; all, if they are fewer."""
    parts = np.arange(count := min(count, total))
    # With golden-ratio offsets, since an even stride would alias periodic data.
    turns = parts * _GOLDEN_RATIO
    return ((parts + (turns - np.floor(turns))) * (total / max(count, 1))).astype(np.intp)


def range_and_fingerprint(array: Array) -> tuple[float, float, int]:
    """The least and greatest value of a contiguous array, and its fingerprint.

    One of the first two is NaN if any value is.
    """
    flat = array if array.ndim == 1 else array.ravel("K")
    if len(flat) <= _SCAN_STEP:
        return scan(flat)
    parts = map_ranges(lambda start, stop: scan(flat[start:stop]), len(flat), _SCAN_STEP)
    lows, highs, fingerprints = zip(*parts, strict=True)
    return float(np.min(lows)), float(np.max(highs)), hash(fingerprints)
