"""The grid of a curve whose value at one row depends on the others, as a convolution's does.

Such a curve is always computed on the whole grid, and any other x is answered from that. So
whatever sorts, samples or drops rows need not know.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from curvewise.data.rows import Rows
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array

# Gives `(k, len(x))`: the curve, and below it anything that goes with it, such as its Jacobian.
Compute = Callable[[Array], Array]

# As shares of a curve's range: rounding error, and the error of an adaptive solver.
_ROUNDING, _SOLVER_ERROR = 1e-9, 1e-3
# A coarser grid is refined to about this many points before it is interpolated.
_FINE_POINTS = 512
# Interpolation reaches this share of the grid's width past its ends, so that they have slopes.
_MARGIN = 1e-5


class Grid:
    """All the x that were given, in input order. `fitted` are the positions of the rows in use."""

    def __init__(self, rows: Rows) -> None:
        self.x, self.fitted = whole_x(rows)
        keys = _keys(self.x)
        self._distinct, self._firsts, self._repeats = np.unique(keys, True, True)
        # Rows at a repeated x can be told apart only by their place in one of these sequences.
        in_order = self.fitted[keys[self.fitted].argsort(kind="stable")]
        self._sequences = [(self.x[i], i) for i in (self.fitted, in_order, np.arange(len(keys)))]

    def holds_more_than(self, rows: Rows) -> bool:
        """Whether the rows were taken from the fitted ones, as a training set is."""
        is_fewer = rows.given_x is None and rows.n < len(self.fitted)
        is_alike = is_fewer and rows.x.shape[1:] == self.x.shape[1:]
        return is_alike and bool(self._find(rows.x)[1].all())

    def at(self, x: Array, compute: Compute) -> Array:
        """What `compute` gives on the whole grid, at any x. InputError if that has no meaning."""
        values = compute(self.x)
        for sequence, positions in self._sequences:
            if len(x) == len(sequence) and (x == sequence).all():
                return values[:, positions]
        result = np.full((len(values), len(x)), np.nan)
        if not np.isfinite(values[0]).any():
            return result
        if not agree(values[0], values[0, self._firsts[self._repeats]]):
            raise _refusal(
                "it has several values at one x",
                "Add a column to x that tells those rows apart, such as their number",
            )
        positions, is_on_grid = self._find(x)
        result[:, is_on_grid] = values[:, positions[is_on_grid]]
        is_left = ~is_on_grid & ~np.isnan(x).reshape(len(x), -1).any(axis=1)
        if x.ndim == 1 and len(self._distinct) > 1:
            low, high = self._distinct[[0, -1]]
            between = is_left & (np.abs(x - x.clip(low, high)) <= _MARGIN * (high - low))
            if between.any():
                result[:, between] = self._interpolated(x[between], values, compute)
            is_left &= ~between
        if is_left.any():
            result[:, is_left] = self._extended(x[is_left], values, compute)
        return result

    def _find(self, x: Array) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        keys = _keys(x)
        places = self._distinct.searchsorted(keys).clip(max=len(self._distinct) - 1)
        return self._firsts[places], self._distinct[places] == keys

    @cached_property
    def _direction(self) -> int:
        """1 if x never falls, -1 if it never rises, and otherwise 0."""
        if self.x.ndim > 1:
            return 0
        steps = np.diff(self.x)
        return 1 if (steps >= 0).all() else -int((steps <= 0).all())

    def _with(self, extra: Array, values: Array, compute: Compute) -> Array | None:
        """The values at more points, or None if adding them to the grid changes the curve."""
        x = np.concatenate([self.x, extra])
        order = np.arange(len(x))
        if self._direction:
            order = (self._direction * x).argsort(kind="stable")
        with suppress(Exception):  # A function that needs its own rows may raise anything.
            wider = compute(x[order])[:, order.argsort()]
            if agree(values[0], wider[0, : len(self.x)], _SOLVER_ERROR):
                return wider
        return None

    def _interpolated(self, x: Array, values: Array, compute: Compute) -> Array:
        knots, known = self._distinct, values[:, self._firsts]
        shares = np.linspace(0, 1, max(_FINE_POINTS // len(knots), 2), endpoint=False)[1:]
        extra = np.setdiff1d(knots[:-1, None] + np.diff(knots)[:, None] * shares, knots)
        if (finer := self._with(extra, values, compute)) is not None:
            # A solver's error differs between two calls, and the curve must meet the fitted rows.
            shift = _akima(knots, known - finer[:, self._firsts], extra)
            knots, order = np.unique(np.r_[knots, extra], return_index=True)
            known = np.hstack([known, finer[:, len(self.x) :] + shift])[:, order]
        elif not self._direction:
            order = self.x.argsort()
            if not agree(values[0, order], compute(self.x[order])[0]):
                raise _refusal("x is not in order", "Sort the rows, or ask at the fitted x")
        return _akima(knots, known, x)

    def _extended(self, x: Array, values: Array, compute: Compute) -> Array:
        """Sound only if the new values do not depend on which other points are asked for."""
        extra, repeats = np.unique(x, axis=0, return_inverse=True)
        ends = self.x[self._firsts[[0, -1]]]
        halfway = np.unique(np.concatenate([(extra + end) / 2 for end in ends]), axis=0)
        halfway = halfway[~np.isin(_keys(halfway), np.r_[_keys(extra), self._distinct])]
        first = self._with(extra, values, compute)
        second = self._with(np.concatenate([extra, halfway]), values, compute)
        common = slice(len(self.x) + len(extra))
        if first is None or second is None or not agree(first[0], second[0, common], _SOLVER_ERROR):
            raise _refusal(
                f"it would change if x = {x[0]} were added",
                "Fit again with that x among the rows, and NaN for its y",
            )
        return first[:, len(self.x) + repeats.ravel()]


def whole_x(rows: Rows) -> tuple[Array, NDArray[np.intp]]:
    """The x of all the rows that were given and have one, and the positions of those in use."""
    if rows.given_x is None or rows.kept is None:
        return rows.x.copy(), np.arange(rows.n)
    x = _with_even_gaps_filled(rows.given_x)
    is_placed = ~np.isnan(x).reshape(len(x), -1).any(axis=1)
    return x[is_placed], np.flatnonzero(rows.kept[is_placed])


def agree(first: Array, second: Array, share: float = _ROUNDING) -> bool:
    """Whether two curves are the same, to within a share of the first one's range."""
    known = first[np.isfinite(first)]
    allowed = share * np.ptp(known) + 1e-13 * np.abs(known).max() if len(known) else 0.0
    return bool(np.allclose(first, second, 0, allowed, equal_nan=True))


def _akima(knots: Array, values: Array, x: Array) -> Array:
    """Akima's cubic (J. ACM 17, 1970), which does not ring beside a step or on uneven knots."""
    from scipy.interpolate import Akima1DInterpolator

    result = np.full((len(values), len(x)), np.nan)
    for line, heights in zip(result, values, strict=True):
        if (known := np.isfinite(heights)).sum() > 1:
            line[:] = Akima1DInterpolator(knots[known], heights[known])(x, extrapolate=True)
            line[np.interp(x, knots, 1.0 * known) < 1] = np.nan
    return result


def _keys(x: Array) -> Array:
    """One item for each row, which sorts by the columns in turn."""
    return x if x.ndim == 1 else np.ascontiguousarray(x).view([("", float)] * x.shape[1])[:, 0]


def _with_even_gaps_filled(x: Array) -> Array:
    """On an evenly spaced grid, a row between two others has its place even without its x."""
    known = np.flatnonzero(~np.isnan(x))
    if x.ndim > 1 or len(known) < 3:
        return x
    ends, filled = known[[0, -1]], np.interp(np.arange(len(x)), known, x[known], np.nan, np.nan)
    is_even = agree(x[known], np.interp(known, ends, x[ends]))
    return np.where(np.isnan(x), filled, x) if is_even else x


def _refusal(cause: str, remedy: str) -> InputError:
    return InputError(
        "The model's value at one row depends on the other rows, and it cannot be computed at "
        f"these x, because {cause}. {remedy}."
    )
