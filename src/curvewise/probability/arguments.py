"""Checks on arguments, each of which returns the value in the form that formulas need."""

import operator
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from curvewise.errors import InputError
from curvewise.kernels.arrays import Array

MOST_CELLS = 1 << 28


def finite(value: ArrayLike, name: str, max_ndim: int = 32) -> Array:
    """A float64 copy of real, finite numbers."""
    try:
        if np.iscomplexobj(value) or np.ma.is_masked(value):
            raise TypeError("it is complex or masked")
        array = np.array(value, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must hold real numbers ({error}).") from None
    if array.ndim > max_ndim:
        wanted = ["one number", "a number or a vector", "a number, a vector or a matrix"][max_ndim]
        raise InputError(f"{name} must be {wanted}, but has shape {array.shape}.")
    if not np.isfinite(array).all():
        where = np.argwhere(~np.isfinite(array))[0].tolist()
        label = f"{name}{where or ''}"
        raise InputError(f"{label} is {array[tuple(where)]}. Give finite numbers.")
    return array


def positive(value: float, name: str) -> float:
    number = float(finite(value, name, 0))
    if number <= 0:
        raise InputError(f"{name} must be above 0, not {number:g}.")
    return number


def not_negative(value: ArrayLike, name: str, max_ndim: int = 0) -> Array:
    array = finite(value, name, max_ndim)
    if (array < 0).any():
        raise InputError(f"{name} cannot be negative, but holds {array.min():g}.")
    return array


def shares(value: ArrayLike, name: str) -> Array:
    """Probabilities, or counts, scaled to add up to 1."""
    weights = np.atleast_1d(not_negative(value, name, 1))
    if not weights.any():
        raise InputError(f"{name} needs at least one number above 0.")
    return weights / weights.sum()


def fraction(value: float, name: str) -> float:
    if type(value) is float and 0 < value < 1:
        return value
    number = float(finite(value, name, 0))
    if not 0 < number < 1:
        raise InputError(f"{name} must lie strictly between 0 and 1, not {number:g}.")
    return number


def whole(value: Any, name: str, least: int = 0, most: int | None = None) -> int:
    try:
        number = None if isinstance(value, bool) else operator.index(value)
    except TypeError:
        number = None
    if number is None or number < least or (most is not None and number > most):
        limits = f"of at least {least}" if most is None else f"between {least} and {most}"
        shown = value if number is None else number
        raise InputError(f"{name} must be a whole number {limits}, not {shown!r}.")
    return number


def flag(value: object, name: str) -> bool:
    """Text such as "no" would otherwise count as true."""
    if not isinstance(value, Integral | np.bool_) or value not in (True, False):
        raise InputError(f"{name} must be True or False, not {value!r:.60}.")
    return bool(value)


def check_cells(rows: int, columns: int, what: str, remedy: str) -> None:
    if rows * columns > MOST_CELLS:
        raise InputError(
            f"{what} would hold {rows:,} by {columns:,} numbers, over the limit of 2 GiB. {remedy}"
        )


def generator(seed: int | np.random.Generator | None) -> np.random.Generator:
    if seed is None or isinstance(seed, np.random.Generator):
        return np.random.default_rng(seed)
    return np.random.default_rng(whole(seed, "seed"))
