"""Rewrites a triangle for another binding of the same basis, without going back to the rows.

Two bindings span the same curves, but may differ in a polynomial's range, in the centres of
`Linear`, or in the day from which dates count.
"""

import math

import numpy as np

from curvewise.data.band import BandedTriangle
from curvewise.data.columns import DAY
from curvewise.data.triangle import Triangle
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.models.basis import Basis
from curvewise.models.fourier import Fourier
from curvewise.models.linear import Linear
from curvewise.models.polynomial import Polynomial

Reduced = Triangle | BandedTriangle


def can_change_origin(model: Basis, columns: int) -> bool:
    """Whether the model spans the same curves from whichever day its dates count."""
    movable = all(isinstance(part, Polynomial | Fourier | Linear) for part, _ in model.parts)
    return movable and model.has_constant and columns == 1


def days_between(old: np.datetime64 | None, new: np.datetime64 | None) -> float:
    """What x gains when its dates count from `new` instead of from `old`."""
    return 0.0 if old is None or new is None else float((old - new) / DAY)


def convert(triangle: Reduced, old: Basis, new: Basis, at_one_point: bool = False) -> Reduced:
    """The triangle over the columns of `new`. `at_one_point` says that all rows share one x."""
    shift = days_between(old.origin, new.origin)
    change = None
    for (before, place), (after, _) in zip(old.parts, new.parts, strict=True):
        own = None if before is after else _change(before, after, shift, at_one_point)
        if own is not None:
            change = np.eye(old.size) if change is None else change
            lines = np.r_[0, place]
            change[lines[:, None], lines] = own
    return triangle if change is None else triangle.dense().transformed(change)


def _change(old: Basis, new: Basis, shift: float, at_one_point: bool) -> Array | None:
    """Column k holds the new column k in terms of the old ones. None stands for no change."""
    if isinstance(old, Polynomial) and isinstance(new, Polynomial):
        # A single point has a made-up range, and stretching that would cancel all digits.
        stretch = 0.0 if at_one_point else new.scale / old.scale
        offset = (old.centre - new.centre + shift) * new.scale
        return None if (stretch, offset) == (1, 0) else _substitution(old.size, stretch, offset)
    if isinstance(old, Linear) and isinstance(new, Linear) and old.intercept and new.intercept:
        change = np.eye(old.size)
        change[0, 1:] = old.centres - new.centres + shift
        return change if change[0, 1:].any() else None
    if not new.is_like(old):
        raise InputError(
            f"{old!r} and {new!r} differ in their functions, knots, centers or widths. "
            "Give both the same model."
        )
    return _rotation(old, shift) if shift and isinstance(old, Fourier) else None


def _substitution(size: int, stretch: float, offset: float) -> Array:
    """Column k holds the Chebyshev series in t of T_k(stretch t + offset)."""
    # t T_0 = T_1, and t T_j = (T_(j-1) + T_(j+1)) / 2.
    times_t = 0.5 * (np.eye(size, k=1) + np.eye(size, k=-1))
    times_t[1:2, 0] = 1
    times_argument = stretch * times_t + offset * np.eye(size)
    series = np.eye(size)
    series[1:2] = times_argument[:, 0]
    for k in range(2, size):
        series[k] = 2 * (times_argument @ series[k - 1]) - series[k - 2]
    return series.T


def _rotation(model: Fourier, shift: float) -> Array:
    change = np.eye(model.size)
    for j in range(1, model.n + 1):
        angle = 2 * math.pi * j * math.remainder(shift, model.period) / model.period
        sine, cosine = math.sin(angle), math.cos(angle)
        change[2 * j - 1 : 2 * j + 1, 2 * j - 1 : 2 * j + 1] = [[cosine, -sine], [sine, cosine]]
    return change


def raised(triangle: Reduced, height: float) -> Reduced:
    """After adding a constant to y, for a model that has a constant."""
    if not height:
        return triangle
    if isinstance(triangle, BandedTriangle):
        band = triangle.band.copy()
        band[:, 4] += height * band[:, :4].sum(axis=1)
        return BandedTriangle(band, triangle.least_rss, triangle.n)
    matrix = triangle.matrix.copy()
    matrix[0, -1] += height * matrix[0, 0]
    return Triangle(matrix, triangle.n)
