"""Brings the arrays of a batch to one shape, without copying or converting them."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from curvewise.data.columns import Column, as_errors, as_numbers, read_column
from curvewise.data.frames import column_keys, column_names, is_pandas, select
from curvewise.data.outcomes import as_shares, as_sides, read_readings, sigma_of_trials
from curvewise.data.places import Places
from curvewise.data.predictors import Predictors, as_predictors
from curvewise.data.source import Labels
from curvewise.data.units import DAYS, split_unit
from curvewise.errors import InputError


class Members(NamedTuple):
    """Of long-form data: each curve's label in each column of `by`, and the rows that it has."""

    labels: dict[str, Any]
    rows: list[Any]
    places: Places | None

    def title(self, job: int) -> str:
        return ", ".join(column[job] for column in self.labels.values())

    def places_of(self, job: int) -> Places | None:
        if self.places is None:
            return None
        return self.places._replace(runs=[("", list(map(self.places.of, self.rows[job])))])


class Inputs(NamedTuple):
    """Arrays whose leading axes are those of the curves, or have length 1 where they are shared.

    After those, x has `(n, k)`, y has `(n,)`, the next three `(n,)` or `(1,)`, and the values
    in `start` and `fixed` nothing. Dates count from `origin`, if all curves have the same.
    """

    x: Any
    y: Any
    sigma: Any
    sigma_x: Any
    censored: Any
    start: dict[str, Any]
    fixed: dict[str, Any]
    labels: Labels
    origin: np.datetime64 | None
    # The unit of each response, if the last column of x numbers several.
    responses: dict[str, str] | None = None
    members: Members | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.y.shape[:-1]

    @property
    def count(self) -> int:  # type: ignore[override]
        return math.prod(self.shape)

    def mapped(self, change: Callable[[Any], Any]) -> "Inputs":
        arrays = (None if array is None else change(array) for array in self[:5])
        start, fixed = ({name: change(v) for name, v in given.items()} for given in self[5:7])
        return Inputs._make((*arrays, start, fixed, *self[7:]))

    def block(self, slices: tuple[slice, ...]) -> "Inputs":
        """Some of the curves."""

        def cut(array: Any) -> Any:
            lengths = zip(slices, array.shape, strict=False)
            return array[(*(part if length > 1 else slice(None) for part, length in lengths), ...)]

        return self.mapped(cut)

    def take(self, jobs: Any) -> "Inputs":
        """These curves in memory, along one axis."""
        axes, index = len(self.shape), np.unravel_index(jobs, self.shape or (1,))

        def pick(array: Any) -> Any:
            if math.prod(array.shape[:axes]) == 1:
                return array.reshape(1, *array.shape[axes:])
            own = tuple(each % length for each, length in zip(index, array.shape, strict=False))
            return (array.vindex if is_lazy(array) else array)[own]

        return self._replace(members=None).mapped(pick).computed()

    def computed(self) -> "Inputs":
        """With any Dask arrays in memory."""
        return self.mapped(lambda array: array.compute() if is_lazy(array) else array)


def arrange(
    x: Any,
    y: Any,
    sigma: Any,
    sigma_x: Any,
    start: Any,
    fixed: Any,
    origin: Any,
    trials: Any = None,
    censored: Any = None,
) -> Inputs:
    try:
        response = _read(y, "Y")
    except InputError:
        response, censored = read_readings(y, censored, "Y")
    y = response.numbers("Y")
    if not y.ndim or not y.shape[-1]:
        raise InputError(f"Y must have the shape (..., n), with n above 0, not {y.shape}.")
    x = _as_x(x, y.shape, origin)
    x_unit = DAYS if x.values.dtype.kind == "M" else x.error_unit
    sigma = _errors(sigma, "sigma", y.shape, response.unit_text, response.sigma)
    sigma_x = _errors(sigma_x, "sigma_x", y.shape, x_unit, x.sigma)
    if trials is not None:
        sigma = sigma_of_trials(trials := _errors(trials, "trials", y.shape, "", None), sigma)
        y = as_shares(y, trials, sigma)
    if censored is not None:
        censored = _errors(as_sides(censored), "censored", y.shape, "", None)
    start, fixed = by_name(start, "start", y.shape[:-1]), by_name(fixed, "fixed", y.shape[:-1])
    labels = Labels(x.names, "", x.units, response.unit_text, trials is not None)
    return Inputs(x.values, y, sigma, sigma_x, censored, start, fixed, labels, x.origin)


def is_lazy(array: Any) -> bool:
    return hasattr(array, "__dask_graph__") and hasattr(array, "rechunk")


def _read(given: Any, argument: str) -> Column:
    """`read_column`, but an array stays as it is if its parts can become float64 when needed."""
    if type(given) is np.ndarray and given.dtype.kind == "f" and given.ndim:
        return Column(given)
    if not is_pandas(given) and (keys := column_keys(given)):
        columns = [read_column(each, argument) for each in select(given, keys).values()]
        return read_column(columns, argument).mapped(np.transpose)
    values, unit = split_unit(given)
    is_special = is_lazy(values) or np.ma.isMaskedArray(values) or hasattr(type(values), "mask")
    if is_pandas(values) or (hasattr(values, "__array__") and not is_special):
        values = np.asarray(values)
    if isinstance(values, list | tuple) and any(map(np.ma.isMaskedArray, values)):
        return read_column([read_column(curve, argument) for curve in values], argument)
    is_array = type(values) is np.ndarray or is_lazy(values) or np.ma.isMaskedArray(values)
    if is_array and values.ndim and values.dtype.kind in "fiubM":
        return Column(values, unit)
    return read_column(given, argument)


def _as_x(given: Any, shape: tuple[int, ...], origin: Any) -> Predictors:
    if column_keys(given) is not None and getattr(given, "shape", None) != shape:
        x, names, origin, units, sigma = as_predictors(given, origin)
        x = np.atleast_1d(x)[:, None] if x.ndim < 2 else x
    else:
        column, names = _read(given, "x"), column_names(given)
        x, sigma = column.values, column.sigma
        if x.shape[-1:] == shape[-1:] and _broadcasts_to(x.shape, shape):
            x, names = x[..., None], names * (len(names) == 1)
        elif sigma is not None:
            raise InputError("Only a single column of x can have errors. Pass its nominal values.")
        units = (column.unit_text,) * x.shape[-1] if column.unit_text and x.ndim else ()
    has_points = x.ndim > 1 and x.shape[-1] and x.shape[-2] == shape[-1]
    if not has_points or not _broadcasts_to(x.shape[:-1], shape):
        is_turned = len(shape) > 1 and x.shape[:1] == shape[:1]
        raise InputError(
            f"x has the shape {x.shape}, but each curve of Y, {shape}, has {shape[-1]} points. "
            + (
                "Pass Y.T: curves run along the last axis."
                if is_turned
                else "Give each point an x."
            )
        )
    return Predictors(x[(None,) * (len(shape) + 1 - x.ndim)], names, origin, units, sigma)


def _errors(given: Any, argument: str, shape: tuple[int, ...], unit: str, own: Any) -> Any:
    if given is None and own is None:
        return None
    if own is None and (column := _read(given, argument)).sigma is None:
        array = column.numbers(argument)
        array = column.unit.to(unit, array, argument, True) if column.unit else array
    else:
        array = as_errors(given, argument, unit, own)
    if not _broadcasts_to(array.shape, shape):
        raise InputError(
            f"{argument} has the shape {array.shape}, which does not broadcast to that of Y, "
            f"{shape}. For one value for each curve, pass {argument}[..., None]."
        )
    return array[(None,) * (len(shape) - array.ndim)]


def by_name(given: Any, argument: str, shape: tuple[int, ...]) -> dict[str, Any]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise InputError(
            f'{argument} must be a dict by parameter name, such as {{"tau": 2.5}}, '
            f"not {given!r:.60}."
        )
    arrays = {}
    for name, value in given.items():
        array = np.array(as_numbers(value, f"{argument}[{name!r}]"))
        if not _broadcasts_to(array.shape, shape):
            raise InputError(
                f"{argument}[{name!r}] has the shape {array.shape}. Give one number, or one for "
                f"each curve: {shape}."
            )
        arrays[name] = array.reshape((1,) * (len(shape) - array.ndim) + array.shape)
    return arrays


def _broadcasts_to(small: tuple[int, ...], large: tuple[int, ...]) -> bool:
    pairs = zip(reversed(small), reversed(large), strict=False)
    return len(small) <= len(large) and all(length in (1, whole) for length, whole in pairs)
