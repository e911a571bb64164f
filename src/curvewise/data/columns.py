"""Turns whatever users call a column into float64 numbers or dates, with a unit and sigma."""

import datetime
import decimal
import math
import numbers
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from curvewise.data.frames import column_keys, is_pandas, select
from curvewise.data.uncertain import is_uncertain, split_sigma
from curvewise.data.units import DURATION, Unit, may_have_unit, split_unit
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.kernels.threads import as_float64

# Numbers, dates, durations or labels: one or many. With `data`, also the name of a column.
ColumnLike: TypeAlias = ArrayLike | date | timedelta | Sequence[object]
ColumnsLike: TypeAlias = ColumnLike | Mapping[str, ColumnLike]

FLOAT = np.dtype(np.float64)
DAY = np.timedelta64(1, "D")
DATE = "datetime64[us]"
_FINE_UNITS = ("ns", "ps", "fs", "as")
_PLAIN_NUMBERS = frozenset({float, int, np.float64, np.int64})


@dataclass(slots=True)
class Column:
    """Float64 or dates of any shape, with NaN or NaT for gaps, and any unit and sigma they had."""

    values: NDArray[Any]
    unit: Unit | None = None
    sigma: Array | None = None

    @property
    def unit_text(self) -> str:
        return "" if self.unit is None else self.unit.text

    def to(self, target: str, argument: str, is_difference: bool = False) -> "Column":
        """In the target unit. Plain numbers are taken to be in it already."""
        unit, sigma = self.unit, self.sigma
        if unit is None:
            return self
        values = np.asarray(unit.to(target, self.values, argument, is_difference))
        sigma = None if sigma is None else np.asarray(unit.to(target, sigma, argument, True))
        return Column(values, Unit(target), sigma)

    def mapped(self, change: Callable[[Any], Any]) -> "Column":
        sigma = None if self.sigma is None else change(self.sigma)
        return Column(change(self.values), self.unit, sigma)

    def numbers(self, argument: str) -> Array:
        """The values, where dates make no sense."""
        if self.values.dtype.kind == "M":
            raise InputError(f"{argument} holds dates, which only x may. Pass numbers.")
        return self.values


def read_column(values: Any, argument: str) -> Column:
    """Read an array, list, series, quantity or table of one column. Durations become days."""
    kind = type(values)
    if kind is np.ndarray and values.dtype is FLOAT:
        return Column(values)
    if kind is Column:
        return values
    if kind is float or kind is np.float64:
        return Column(np.array(values))
    if kind is np.ndarray or kind in _PLAIN_NUMBERS:
        return _from_array(values, argument)
    if is_pandas(values) and values.ndim == 1 and _is_numeric(values.dtype):
        return _from_array(values.to_numpy(), argument)
    if isinstance(values, (str, bytes)):
        raise InputError(
            f"{argument} is the text {values!r}. To name a column, pass its table as data=."
        )
    if isinstance(values, (list, tuple)):
        return _from_list(values, argument)
    if hasattr(kind, "jd1"):
        return _from_astropy_time(values, argument)
    if (keys := column_keys(values)) and len(keys) == 1:
        column = read_column(select(values, keys)[keys[0]], argument)
        return column.mapped(lambda array: array[..., None])
    values, unit = split_unit(values)
    is_masked = isinstance(values, np.ma.MaskedArray) or hasattr(type(values), "unmasked")
    column = (_from_masked if is_masked else _from_array)(values, argument)
    return Column(column.values, column.unit or unit, column.sigma)


def as_array(values: Any, argument: str) -> NDArray[Any]:
    """The values of a column that can use neither a unit nor a sigma. Durations become days."""
    if type(values) is np.ndarray and values.dtype is FLOAT:
        return values
    column = _exact(read_column(values, argument), argument)
    return (column if column.unit is DURATION else column.to("", argument)).values


def as_numbers(values: Any, argument: str) -> Array:
    """As `as_array`, where dates make no sense."""
    if type(values) is np.ndarray and values.dtype is FLOAT:
        return values
    return Column(as_array(values, argument)).numbers(argument)


def as_errors(given: Any, argument: str, unit: str, own: Array | None = None) -> Any:
    """Standard deviations in the unit of their values: those given, the values' own, or None."""
    if given is None:
        return own
    if own is not None:
        raise InputError(
            f"{argument} is given twice, since the values bring their own. Leave {argument} out, "
            "or pass the nominal values."
        )
    column = _exact(read_column(given, argument), argument)
    return column.to(unit, argument, is_difference=True).numbers(argument)


def one_column(array: Array, argument: str) -> Array:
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


def days_since(dates: NDArray[Any], origin: np.datetime64) -> Array:
    """Whole microseconds are subtracted first, since nanoseconds overflow beyond 292 years."""
    if np.datetime_data(dates.dtype)[0] not in _FINE_UNITS:
        return (dates - origin) / DAY
    whole = dates.astype(DATE)
    return (whole - origin) / DAY + in_days(dates - whole)


def in_days(durations: Any) -> Any:
    """Durations as days. Months and years have their mean length."""
    unit = np.datetime_data(durations.dtype)[0]
    if unit in _FINE_UNITS:
        return durations / np.timedelta64(1, "us") / 86_400e6
    return (durations.astype("timedelta64[s]") if unit in ("Y", "M") else durations) / DAY


def _exact(column: Column, argument: str) -> Column:
    if column.sigma is not None:
        raise InputError(f"{argument} cannot have errors of its own. Pass its nominal values.")
    return column


def _is_numeric(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "fiub"


def _from_array(values: Any, argument: str) -> Column:
    # Dates with a time zone would become objects, one by one.
    is_zoned = getattr(getattr(values, "dtype", None), "tz", None) is not None
    try:
        array = np.asarray(values, f"datetime64[{values.dtype.unit}]" if is_zoned else None)
    except ValueError:
        raise InputError(f"{argument} has rows of different lengths. Make them equal.") from None
    kind = array.dtype.kind
    if kind in "fiub":
        return Column(array if array.dtype == FLOAT else as_float64(array))
    if kind == "M":
        return Column(array)
    if kind == "m":
        return Column(np.asarray(in_days(array)), DURATION)
    cells = np.asarray(values, dtype=object) if kind in "US" else array.astype(object)
    kinds, sigma = set(map(type, cells.flat)), None
    # Plain cells are converted together. Huge integers and time zones are left for later.
    with suppress(OverflowError, TypeError):
        if kinds <= {float, int, type(None)}:
            return Column(cells.astype(FLOAT))
        if cells.ndim and kinds in ({datetime.date}, {datetime.datetime}):
            elapsed = (cells - next(iter(kinds))(1970, 1, 1)) // datetime.timedelta.resolution
            return Column(elapsed.astype(np.int64).view(DATE))
    if cells.ndim and any(map(may_have_unit, kinds)):
        return _from_list(cells.tolist(), argument)
    if any(map(is_uncertain, kinds)):
        cells, sigma = split_sigma(cells, argument)
    is_duration = any(issubclass(each, datetime.timedelta | np.timedelta64) for each in kinds)
    if is_duration and any(isinstance(cell, int | float) and cell == cell for cell in cells.flat):
        raise _partly_without_unit(argument)
    return Column(_from_objects(cells, argument), DURATION if is_duration else None, sigma)


def _from_list(items: Any, argument: str) -> Column:
    """Items that have units are brought to the first of these. NumPy would drop them."""
    kinds = set(map(type, items))
    if kinds <= _PLAIN_NUMBERS or not _holds_units(items, kinds):
        return _from_array(items, argument)
    columns = [read_column(item, argument) for item in items]
    unit = next((column.unit for column in columns if column.unit), None)
    if unit is not None:
        if any(not (each.unit or np.isnan(each.values).all()) for each in columns):
            raise _partly_without_unit(argument)
        columns = [column.to(unit.text, argument) for column in columns]
    values = _from_array([column.values for column in columns], argument).values
    if all(column.sigma is None for column in columns):
        return Column(values, unit)
    sigmas = [0 * each.values if each.sigma is None else each.sigma for each in columns]
    return Column(values, unit, np.array(sigmas))


def _partly_without_unit(argument: str) -> InputError:
    return InputError(f"Some values of {argument} have a unit and others none. Give each one.")


def _holds_units(items: Any, kinds: set[type]) -> bool:
    if kinds <= {list, tuple}:
        kinds = {type(cell) for item in items for cell in item}
    return Column in kinds or any(map(may_have_unit, kinds))


def _from_masked(values: Any, argument: str) -> Column:
    if isinstance(values, np.ma.MaskedArray):
        mask, cells = np.ma.getmaskarray(values), values.data
    else:  # astropy has a masked array of its own.
        mask, cells = values.mask, values.unmasked
    column = read_column(
        np.where(mask, np.nan, cells) if cells.dtype == object else cells, argument
    )
    gap = np.datetime64("NaT", "D") if column.values.dtype.kind == "M" else np.nan
    return Column(np.where(mask, gap, column.values), column.unit, column.sigma)


def _from_astropy_time(time: Any, argument: str) -> Column:
    if hasattr(type(time), "to"):  # A TimeDelta.
        return Column(read_column(time.to_value("d"), argument).values, DURATION)
    if time.scale != "utc":
        raise InputError(
            f"{argument} is on the {time.scale} scale, but dates are in UTC. Pass its .utc, or "
            "its .mjd to keep the scale."
        )
    return read_column(time.datetime64, argument)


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
    return np.array(values, dtype=DATE if dated else FLOAT).reshape(cells.shape)


def _from_object(cell: Any) -> Any:
    """A float, a date, None for a missing value, or the cell itself if it is none of these."""
    if cell is np.ma.masked or type(cell).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(cell, datetime.timedelta | np.timedelta64):
        return float(in_days(np.timedelta64(getattr(cell, "asm8", cell))))
    if isinstance(cell, int) and abs(cell) > sys.float_info.max:
        return math.inf if cell > 0 else -math.inf
    if isinstance(cell, numbers.Real | decimal.Decimal | np.bool_):
        return None if cell != cell else float(cell)
    if type(cell).__name__ == "Period":
        cell = cell.start_time
    if isinstance(cell, datetime.datetime) and cell.tzinfo is not None:
        cell = cell.astimezone(datetime.UTC).replace(tzinfo=None)
    return np.datetime64(cell, "us") if isinstance(cell, datetime.date) else cell
