"""Takes the labels off xarray's arrays, so that they can be put on the results."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from curvewise.errors import InputError, suggest


def is_labelled(array: Any) -> bool:
    return hasattr(array, "dims") and hasattr(array, "coords")


def unlabelled(given: dict[str, Any], dim: Any) -> tuple[dict[str, Any], Any]:
    """The arguments with the curves' axis last, and an array with the labels of the curves."""
    y, x = given["y"], given["x"]
    if not hasattr(y, "dtype"):
        raise InputError('Y is a Dataset. Choose one of its variables, as in data["signal"].')
    x = dim if x is None else x
    if isinstance(x, str):
        if x not in y.coords and x not in y.dims:
            raise InputError(f"Y has no coordinate {x!r}. {suggest(x, map(str, y.coords))}")
        x = y[x]
    if dim is None and is_labelled(x) and x.ndim == 1:
        dim = x.dims[0]
    if dim not in y.dims:
        raise InputError(
            f"dim must name the dimension along which the curves run, not {dim!r}. "
            + suggest(str(dim), map(str, y.dims))
        )
    y = y.transpose(..., dim)
    frame = y.isel({dim: 0}, drop=True)
    frame = frame.drop_vars([name for name in frame.coords if dim in y[name].dims])
    plain = {"y": y.data}
    for argument in ("sigma", "sigma_x"):
        plain[argument] = _in_order(given[argument], argument, y)
    for argument in ("start", "fixed"):
        plain[argument] = values = given[argument]
        if isinstance(values, Mapping):
            plain[argument] = {name: _in_order(v, argument, frame) for name, v in values.items()}
    plain["x"] = values = _in_order(x, "x", y)
    if is_labelled(x) and x.dims == (dim,) and isinstance(x.name, str):
        plain["x"] = {x.name: np.asarray(values).ravel()}
    return plain, frame


def _in_order(array: Any, argument: str, like: Any) -> Any:
    """Its values along the dimensions of `like`, with a length of 1 for those that it lacks."""
    if not is_labelled(array):
        return array
    for dim in array.dims:
        if dim not in like.dims:
            raise InputError(f"{argument} cannot vary along {dim!r}. Select one position of it.")
        is_indexed = dim in array.indexes and dim in like.indexes
        if is_indexed and not array.indexes[dim].equals(like.indexes[dim]):
            raise InputError(f"{argument} and Y have different labels along {dim!r}. Align them.")
    lacking = [dim for dim in like.dims if dim not in array.dims]
    return array.variable.set_dims([*lacking, *array.dims]).transpose(*like.dims).data
