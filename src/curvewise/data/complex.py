"""Complex y, as two responses with one level of noise: the real parts, and then the imaginary."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from curvewise.data.lookup import match_column, names_in
from curvewise.data.responses import gather_responses
from curvewise.data.rows import Rows
from curvewise.errors import InputError
from curvewise.kernels.arrays import Array

PARTS = ("real", "imag")


def is_complex(y: Any, data: Any = None) -> bool:
    """Whether y holds complex numbers, names a column of them, or names a pair of columns."""
    if isinstance(y, complex):
        return True
    if (dtype := getattr(y, "dtype", None)) is not None:
        return getattr(dtype, "kind", "") == "c"
    if hasattr(y, "iloc"):
        return any(dtype.kind == "c" for dtype in y.dtypes)
    if isinstance(y, str):
        return is_complex(_column(data, y))
    if not isinstance(y, list | tuple):
        return False
    if y and isinstance(y[0], list | np.ndarray):
        return any(map(is_complex, y))
    is_pair = data is not None and len(names_in(y)) == 2
    return is_pair or any(issubclass(k, complex | np.complexfloating) for k in set(map(type, y)))


def gather_complex(gather: Callable[..., Rows], columns: dict[str, Any], data: Any) -> Rows:
    """The long form of y. A sigma is that of each part, unless it is complex or a pair too."""
    name = columns["y"] if isinstance(columns["y"], str) else getattr(columns["y"], "name", "")
    rows = gather_responses(gather, as_responses(columns, data))
    name = name if isinstance(name, str) else ""
    rows.labels = rows.labels._replace(y=name, y_unit=rows.response_units[0], is_complex=True)
    return rows


def as_responses(columns: dict[str, Any], data: Any = None) -> dict[str, Any]:
    """The arguments, with each that is complex as a dict of its parts."""
    return columns | {
        argument: dict(zip(PARTS, _parts(columns[argument], data), strict=True))
        for argument in ("y", "sigma")
        if is_complex(columns[argument], data)
    }


def with_parts(rows: Rows) -> Rows:
    """Rows whose last column of x is the part of a complex y, marked as such."""
    if rows.is_complex:
        return rows
    own = rows.x[:, :-1]
    return rows.replace(
        labels=rows.labels._replace(is_complex=True),
        response_names=PARTS,
        response_units=(rows.labels.y_unit,) * 2,
        x_range=(float(own.min(initial=np.inf)), float(own.max(initial=-np.inf))),
    )


def _split_parts(values: Any) -> tuple[Any, Any]:
    """The real and imaginary parts, in the same kind of array. If one is NaN, both are."""
    if isinstance(values, list | tuple | complex):
        values = np.array(values, complex)
    if hasattr(values, "iloc"):  # pandas keeps its labels, which must match those of x.
        real, imag = (type(values)(part, *values.axes) for part in _split_parts(values.to_numpy()))
        return real, imag
    gaps = np.where(values != values, np.nan, 1.0)
    return values.real * gaps, values.imag * gaps


def joined(real: Array, imag: Array) -> NDArray[np.complex128]:
    values = np.array(real, complex)
    values.imag = imag
    return values


def in_parts(compute: Callable[[Array], Any], x: Array) -> Array:
    """A complex function of the user's x, at x in long form."""
    is_imag, own = x[:, -1] != 0, x[:, 0] if x.shape[1] == 2 else x[:, :-1]
    first, second, values = own[~is_imag], own[is_imag], np.empty(len(x))
    if len(first):
        values[~is_imag] = np.real(curve := compute(first))
    if len(second):
        values[is_imag] = np.imag(curve if np.array_equal(first, second) else compute(second))
    return values


def _parts(given: Any, data: Any) -> Any:
    if isinstance(given, str):
        return _split_parts(_column(data, given))
    return names_in(given) or _split_parts(given)


def _column(data: Any, name: str) -> Any:
    """The column of a frame or a dict. Those of a file are never complex."""
    if not (isinstance(data, dict) or hasattr(type(data), "iloc") or hasattr(data, "data_vars")):
        return None
    try:
        return data[match_column(data, name, "y")]
    except InputError:  # Gathering the rows will say so, with the right argument.
        return None
