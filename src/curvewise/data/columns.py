"""Turns whatever users call a column into float64 numbers, or into dates."""

import datetime
import decimal
import math
import numbers
import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from curvewise.errors import InputError
from curvewise.kernels.arrays import Array

FLOAT = np.dtype(np.float64)
DAY = np.timedelta64(1, "D")
_DATE = "datetime64[us]"
_FINE_UNITS = ("ns", "ps", "fs", "as")


class Predictors(NamedTuple):
    """x as `(n,)` or `(n, k)` numbers. Dates have become days since `origin`."""

    values: Array
    names: tuple[str, ...]
    origin: np.datetime64 | None


def as_array(values: Any, argument: str) -> NDArray[Any]:
    """An array of float64 or of dates, of any shape, in which what is missing is NaN or NaT."""
    if type(values) is np.ndarray and values.dtype is FLOAT:
        return values
    if isinstance(values, np.ma.MaskedArray):
        mask = np.ma.getmaskarray(values)
        cells = np.where(mask, np.nan, values) if values.dtype == object else values.data
        array = as_array(cells, argument)
        return np.where(
            mask, np.datetime64("NaT", "D") if array.dtype.kind == "M" else np.nan, array
        )
    if isinstance(values, str | bytes):
        raise InputError(
            f"{argument} is the text {values!r}. To name a column, pass its table as data=."
        )
    # Dates with a time zone would become objects, one by one.
    is_zoned = getattr(getattr(values, "dtype", None), "tz", None) is not None
    try:
        array = np.asarray(values, f"datetime64[{values.dtype.unit}]" if is_zoned else None)
    except ValueError:
        raise InputError(f"{argument} has rows of different lengths. Make them equal.") from None
    kind = array.dtype.kind
    if kind in "fiub":
        return array.astype(FLOAT, copy=False)
    if kind == "M":
        return array
    if kind == "m":
        return _in_days(array)
    return _from_objects(np.asarray(values, dtype=object), argument)


def as_numbers(values: Any, argument: str) -> Array:
    """As `as_array`, where dates make no sense."""
    array = as_array(values, argument)
    if array.dtype.kind == "M":
        raise InputError(f"{argument} holds dates, which only x may. Pass numbers.")
    return array


def as_column(values: Any, argument: str) -> Array:
    """One column of numbers."""
    array = as_numbers(values, argument)
    if array.ndim == 1:
        return array
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    remedy = "To fit many curves at once, use fit_many."
    if argument == "sigma":
        remedy = "Pass a covariance matrix as noise=cw.Covariance(matrix)."
    raise InputError(
        f"{argument} must be one column of numbers, but has shape {array.shape}. {remedy}"
    )


def as_predictors(x: Any, origin: np.datetime64 | None = None) -> Predictors:
    """Read x: an array, a frame, or a dict of columns. Dates count from `origin` if given."""
    names: tuple[str, ...] = ()
    if type(x) is np.ndarray and x.dtype is FLOAT:
        values = x
    else:
        names = column_names(x)
        if isinstance(x, dict) or (hasattr(x, "columns") and not _all_floats(x)):
            labels = list(x) if isinstance(x, dict) else list(x.columns)
            parts = [as_array(x[label], f"x column {label!r}") for label in labels]
        else:
            parts = [as_array(x, "x")]
        if dated := [part for part in parts if part.dtype.kind == "M"]:
            origin = _earliest(dated) if origin is None else origin
            parts = [days_since(part, origin) if part.dtype.kind == "M" else part for part in parts]
        values = parts[0] if len(parts) == 1 else _side_by_side(parts)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    return Predictors(values, names, origin)


def column_names(values: Any) -> tuple[str, ...]:
    """The names that a frame, dict or series gives its columns; none unless all have one."""
    if isinstance(values, dict):
        labels = list(values)
    else:
        labels = list(getattr(values, "columns", [getattr(values, "name", None)]))
    return tuple(labels) if all(isinstance(label, str) and label for label in labels) else ()


def days_since(dates: NDArray[Any], origin: np.datetime64) -> Array:
    """Nanoseconds are set apart, as a difference of over 292 years would overflow in them."""
    if np.datetime_data(dates.dtype)[0] not in _FINE_UNITS:
        return (dates - origin) / DAY
    whole = dates.astype(_DATE)
    return (whole - origin) / DAY + _in_days(dates - whole)


def _in_days(durations: Any) -> Any:
    """Months and years have their mean length."""
    unit = np.datetime_data(durations.dtype)[0]
    if unit in _FINE_UNITS:
        return durations / np.timedelta64(1, "us") / 86_400e6
    return (durations.astype("timedelta64[s]") if unit in ("Y", "M") else durations) / DAY


def _all_floats(frame: Any) -> bool:
    """Such a frame converts whole, often without a copy."""
    return all(isinstance(dtype, np.dtype) and dtype.kind == "f" for dtype in frame.dtypes)


def _earliest(columns: list[NDArray[Any]]) -> np.datetime64:
    present = [column[~np.isnat(column)] for column in columns]
    if not all(dates.size for dates in present):
        raise InputError("x has no dates that are not missing. Pass at least one.")
    return min(dates.min().astype(_DATE) for dates in present)


def _side_by_side(columns: list[Array]) -> Array:
    if len({column.shape for column in columns}) != 1 or columns[0].ndim > 1:
        shapes = [column.shape for column in columns]
        raise InputError(f"x needs columns of one length, but their shapes are {shapes}.")
    return np.atleast_2d(np.array(columns).T)


def _from_objects(cells: NDArray[Any], argument: str) -> NDArray[Any]:
    values = [_from_object(cell) for cell in cells.flat]
    dated = any(isinstance(value, np.datetime64) for value in values)
    for index, value in enumerate(values):
        if value is not None and not isinstance(value, np.datetime64 if dated else float):
            place = f" in row {np.unravel_index(index, cells.shape)[0]}" if cells.ndim else ""
            raise InputError(
                f"{argument} holds {value!r:.60}{place}, which is not a "
                f"{'date' if dated else 'real number'}. Convert it, or put None if it is missing."
            )
    return np.array(values, dtype=_DATE if dated else FLOAT).reshape(cells.shape)


def _from_object(cell: Any) -> Any:
    """A float, a date, None for a missing value, or the cell itself if it is none of these."""
    if cell is np.ma.masked or type(cell).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(cell, datetime.timedelta | np.timedelta64):
        return float(_in_days(np.timedelta64(getattr(cell, "asm8", cell))))
    if isinstance(cell, int) and abs(cell) > sys.float_info.max:
        return math.inf if cell > 0 else -math.inf
    if isinstance(cell, numbers.Real | decimal.Decimal | np.bool_):
        return None if cell != cell else float(cell)
    if type(cell).__name__ == "Period":
        cell = cell.start_time
    if isinstance(cell, datetime.datetime) and cell.tzinfo is not None:
        cell = cell.astimezone(datetime.UTC).replace(tzinfo=None)
    return np.datetime64(cell, "us") if isinstance(cell, datetime.date) else cell
