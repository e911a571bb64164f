"""Evaluates a fit at new x, block by block."""

from collections.abc import Callable
from typing import Any

import numpy as np

from curvewise.data.columns import as_numbers, as_predictors, column_names
from curvewise.data.source import Source
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array
from curvewise.kernels.threads import run_ranges


def as_points(x: Any, rows: Source) -> tuple[Array, tuple[int, ...]]:
    """New x in the form of the fitted x, and the shape that results at it should have."""
    if (given := column_names(x)) and rows.labels.x and (rows.columns > 1 or len(given) > 1):
        if missing := [name for name in rows.labels.x if name not in given]:
            raise InputError(f"x lacks the column {missing[0]!r}, which the fit had. Add it.")
        x = {name: x[name] for name in rows.labels.x}
    values, _, origin = as_predictors(x, rows.origin)
    if origin is not None and rows.origin is None:
        raise InputError("x holds dates, but the fit was made on numbers. Pass numbers.")
    if rows.columns == 1:
        return np.ascontiguousarray(values).ravel(), np.shape(values)
    if np.shape(values)[-1:] != (rows.columns,):
        raise InputError(
            f"x needs {rows.columns} columns, as the fit had, but has shape {np.shape(values)}."
        )
    return values.reshape(-1, rows.columns), values.shape[:-1]


def in_blocks(function: Callable[[Array], Array], points: Array, step: int) -> Array:
    """One value for each of the points, from a function of at most `step` of them."""
    if 0 < len(points) <= step:
        return function(points)
    values = np.empty(len(points))

    def fill(start: int, stop: int) -> None:
        values[start:stop] = function(points[start:stop])

    run_ranges(fill, len(points), step)
    return values


def sigma_of_new_rows(sigma: Any, rows: Source) -> Any:
    """The sigma that was passed for new rows, or else the one that the fitted rows shared."""
    if sigma is None and rows.sigma_per_row:
        raise InputError("The fit had a sigma for each row, so pass sigma= for the new ones too.")
    return rows.sigma if sigma is None else sigma


def as_deviations(sigma: Any, shape: tuple[int, ...]) -> Array:
    """Positive standard deviations: one, or one for each point, flattened."""
    values = as_numbers(sigma, "sigma")
    if values.shape not in ((), shape):
        raise InputError(f"sigma must be one number or have shape {shape}, not {values.shape}.")
    if not ((values > 0) & (values < np.inf)).all():
        raise InputError("sigma must be positive and finite. Correct it.")
    return values.ravel()
