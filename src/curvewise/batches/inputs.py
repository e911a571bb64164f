"""Brings the arrays of a batch to one shape, without copying or converting them."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from curvewise.data.columns import as_array, as_numbers, as_predictors, column_names
from curvewise.data.source import Labels
from curvewise.errors import InputError


class Inputs(NamedTuple):
    """Arrays whose leading axes are those of the curves, or have length 1 where they are shared.

    After those, x has `(n, k)`, y has `(n,)`, the sigmas `(n,)` or `(1,)`, and the values in
    `start` and `fixed` nothing. Dates count from `origin`, if all curves have the same.
    """

    x: Any
    y: Any
    sigma: Any
    sigma_x: Any
    start: dict[str, Any]
    fixed: dict[str, Any]
    labels: Labels
    origin: np.datetime64 | None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.y.shape[:-1]

    @property
    def count(self) -> int:  # type: ignore[override]
        return math.prod(self.shape)

    def mapped(self, change: Callable[[Any], Any]) -> "Inputs":
        x, y, sigma, sigma_x = (None if array is None else change(array) for array in self[:4])
        start, fixed = ({name: change(v) for name, v in given.items()} for given in self[4:6])
        return Inputs(x, y, sigma, sigma_x, start, fixed, self.labels, self.origin)

    def block(self, slices: tuple[slice, ...]) -> "Inputs":
        """Some of the curves."""

        def cut(array: Any) -> Any:
            lengths = zip(slices, array.shape, strict=False)
            return array[(*(part if length > 1 else slice(None) for part, length in lengths), ...)]

        return self.mapped(cut)


def arrange(
    x: Any, y: Any, sigma: Any, sigma_x: Any, start: Any, fixed: Any, origin: Any
) -> Inputs:
    is_pandas = hasattr(x, "iloc") and hasattr(y, "iloc") and x.ndim < y.ndim
    if is_pandas and x.index.equals(y.index) and not x.index.equals(y.columns):
        raise InputError("Y has a curve in each column, but needs one in each row. Pass Y.T.")
    y = _as_values(y, "Y")
    if not y.ndim or not y.shape[-1]:
        raise InputError(f"Y must have the shape (..., n), with n above 0, not {y.shape}.")
    x, names, origin = _as_x(x, y.shape, origin)
    sigma, sigma_x = _errors(sigma, "sigma", y.shape), _errors(sigma_x, "sigma_x", y.shape)
    start, fixed = _by_name(start, "start", y.shape[:-1]), _by_name(fixed, "fixed", y.shape[:-1])
    return Inputs(x, y, sigma, sigma_x, start, fixed, Labels(names), origin)


def is_lazy(array: Any) -> bool:
    return hasattr(array, "__dask_graph__") and hasattr(array, "rechunk")


def _as_values(values: Any, argument: str, convert: Any = as_numbers) -> Any:
    """An array as it is, if a part of it can become float64 when that is needed."""
    if hasattr(values, "__array__") and not (is_lazy(values) or np.ma.isMaskedArray(values)):
        values = np.asarray(values)
    if isinstance(values, list | tuple) and any(map(np.ma.isMaskedArray, values)):
        values = [convert(line, argument) for line in values]
    kinds = "fiubM" if convert is as_array else "fiub"
    is_ready = hasattr(values, "__array__") and values.ndim and values.dtype.kind in kinds
    return values if is_ready else convert(values, argument)


def _as_x(x: Any, shape: tuple[int, ...], origin: Any) -> tuple[Any, tuple[str, ...], Any]:
    names = column_names(x)
    if isinstance(x, dict) or (hasattr(x, "columns") and x.shape != shape):
        x, names, origin = as_predictors(x, origin)
        x = np.atleast_1d(x)[:, None] if x.ndim < 2 else x
    else:
        x = _as_values(x, "x", as_array)
        if x.shape[-1:] == shape[-1:] and _spreads_to(x.shape, shape):
            x, names = x[..., None], names * (len(names) == 1)
    has_points = x.ndim > 1 and x.shape[-1] and x.shape[-2] == shape[-1]
    if not has_points or not _spreads_to(x.shape[:-1], shape):
        is_turned = len(shape) > 1 and x.shape[:1] == shape[:1]
        raise InputError(
            f"x has the shape {x.shape}, but each curve of Y, {shape}, has {shape[-1]} points. "
            + (
                "Pass Y.T: curves run along the last axis."
                if is_turned
                else "Give each point an x."
            )
        )
    return x[(None,) * (len(shape) + 1 - x.ndim)], names, origin


def _errors(values: Any, argument: str, shape: tuple[int, ...]) -> Any:
    if values is None:
        return None
    array = _as_values(values, argument)
    if not _spreads_to(array.shape, shape):
        raise InputError(
            f"{argument} has the shape {array.shape}, which does not broadcast to that of Y, "
            f"{shape}. For one value for each curve, pass {argument}[..., None]."
        )
    return array[(None,) * (len(shape) - array.ndim)]


def _by_name(given: Any, argument: str, shape: tuple[int, ...]) -> dict[str, Any]:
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
        if not _spreads_to(array.shape, shape):
            raise InputError(
                f"{argument}[{name!r}] has the shape {array.shape}. Give one number, or one for "
                f"each curve: {shape}."
            )
        arrays[name] = array.reshape((1,) * (len(shape) - array.ndim) + array.shape)
    return arrays


def _spreads_to(small: tuple[int, ...], large: tuple[int, ...]) -> bool:
    pairs = zip(reversed(small), reversed(large), strict=False)
    return len(small) <= len(large) and all(length in (1, whole) for length, whole in pairs)
