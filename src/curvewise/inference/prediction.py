"""Checks the arguments of predictions: new x, their sigma, and parameter names."""

from typing import Any, NamedTuple

import numpy as np

from curvewise.data.alignment import check_alignment
from curvewise.data.columns import as_numbers
from curvewise.data.groups import codes_of
from curvewise.data.new_rows import as_own_points
from curvewise.data.responses import response_code, with_response
from curvewise.data.source import Source, plain_variables
from curvewise.data.weighting import first_column, sample_in_order
from curvewise.errors import InputError, suggest
from curvewise.kernels.arrays import Array
from curvewise.models.base import Model


def parameter_index(name: str, names: tuple[str, ...]) -> int:
    if name not in names:
        raise InputError(f"There is no parameter {name!r}. {suggest(str(name), names)}")
    return names.index(name)


def check_band_kind(of: str, rows: Source | None = None) -> None:
    if of not in ("curve", "data") and not (of == "group" and rows and rows.has_population):
        raise InputError(f'of must be "curve" or "data", or with random= "group", not {of!r}.')


class Selection(NamedTuple):
    """Stands for a `group` wherever a response is chosen too."""

    group: Any
    response: Any


def selected(group: Any, response: Any) -> Any:
    return group if response is None else Selection(group, response)


def as_points(x: Any, rows: Source, group: Any = None) -> tuple[Array, tuple[int, ...]]:
    """New x in the form of the fitted x, and the shape that results at it should have."""
    points, shape = as_own_points(x, rows)
    group, response = group if isinstance(group, Selection) else (group, None)
    if rows.response_names:
        points = with_response(points, response_code(response, rows.response_names))
    elif response is not None:
        raise InputError("The fit has one column of y. Leave response out.")
    if rows.has_population and group is None:
        return np.column_stack([points, np.full(len(points), len(rows.group_names))]), shape
    if rows.is_coded:
        check_alignment(x=x, group=group)
        return np.column_stack([points, codes_of(group, rows.group_names, len(points))]), shape
    if group is not None:
        raise InputError("The fit has no groups. Leave group out.")
    return points, shape


class Along:
    """The one axis of x, within one group if there are any."""

    def __init__(self, rows: Source, group: Any, subject: str) -> None:
        if rows.own_columns != 1:
            raise InputError(f"{subject} needs a fit with one column of x, not {rows.own_columns}.")
        self.rows, self.code = rows, as_points(0.0, rows, group)[0].ravel()[1:]
        self.ends, self.known = rows.x_range, np.empty(0)
        self.extent = self.ends[1] - self.ends[0] or abs(self.ends[0]) or 1.0
        if rows.in_memory:
            self.known = first_column(sample_in_order(rows, 2048).x)

    def position(self, x: Any, argument: str, *, may_be_infinite: bool = False) -> float:
        if may_be_infinite and isinstance(x, float | np.floating) and np.isinf(x):
            return float(x)
        points, shape = as_own_points(x, self.rows)
        if shape or not np.isfinite(points).all():
            raise InputError(f"{argument} must be one finite x, not {x!r:.60}.")
        return points.item()

    def points(self, x: Array) -> Array:
        return np.column_stack([x, np.tile(self.code, (len(x), 1))]) if len(self.code) else x

    def grid(self, low: float, high: float, count: int, landmarks: Array) -> Array:
        """`count` even steps, and enough others to resolve whatever the data could have shown.

        Those are the data's own x, or as many stand-ins where the rows are not all at hand, and
        steps that widen away from the ends of the data and from each of the `landmarks`.
        """
        (first, last), parts = self.ends, [self.known, np.linspace(low, high, count)]
        if len(self.known) < self.rows.n:
            steps = int(min(self.rows.n, 16 * count + 4096))
            parts.append(np.linspace(first, last, steps))
        if first > 0:
            parts.append(np.geomspace(first, last, 129))
        centers = np.r_[first, last, landmarks[(first < landmarks) & (landmarks < last)]]
        near = self.extent * np.exp2(np.arange(-26.0, -4))
        parts.append(np.add.outer(centers, np.r_[-near, 0, near]).ravel())
        if reach := max(first - low, high - last, 0):
            far = np.exp2(np.arange(np.log2(self.extent) - 4, np.log2(reach), 0.5))
            parts += [first - far, last + far]
        x = np.unique(np.concatenate(parts))
        x = x[(low < x) & (x < high)]
        # Two x that differ only by rounding could pass for two solutions.
        return np.r_[low, x[np.diff(x, prepend=low) > 4 * abs(np.spacing(x))], high]


def landmarks_of(model: Model, params: Array) -> Array:
    """Values that may be places along x, such as the center of a narrow peak."""
    return params[: 0 if model.is_linear else 200]


def as_deviations(sigma: Any, shape: tuple[int, ...]) -> Array:
    """Positive standard deviations: one, or one for each point, flattened."""
    values = as_numbers(sigma, "sigma")
    if values.shape not in ((), shape):
        raise InputError(f"sigma must be one number or have shape {shape}, not {values.shape}.")
    if not ((values > 0) & (values < np.inf)).all():
        raise InputError("sigma must be positive and finite. Correct it.")
    return values.ravel()


def x_names(rows: Source) -> list[str]:
    return list(rows.labels.x or plain_variables(rows.own_columns))
