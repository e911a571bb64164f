"""Factors: columns of x that hold labels. Rows keep each label's position among the levels."""

import math
import re
from itertools import islice
from typing import Any

import numpy as np

from curvewise.data.frames import column_keys, select
from curvewise.data.groups import number_groups
from curvewise.errors import InputError, suggest

Levels = tuple[tuple[str, ...], ...]

_MOST_LEVELS, _CELLS_SEEN = 1000, 1000
_NUMERAL = re.compile(r"\s*[<>]?\s*[-+]?[\d.,]+([eE][-+]?\d+)?\s*")


def number_factors(x: Any) -> tuple[Any, Levels]:
    """x with numbers for labels, and each column's levels. There are none if x has no factor."""
    if (keys := column_keys(x)) is not None:
        columns = select(x, keys)
    elif isinstance(x, np.ndarray) and x.dtype == object and x.ndim == 2:
        columns = dict(enumerate(x.T))
    else:
        return x, ()
    factors = [key for key, column in columns.items() if _is_factor(column)]
    if not factors or len(columns) < max(len(keys or ()), 2):
        return x, ()
    levels = dict.fromkeys(columns, ())
    for key in factors:
        columns[key], levels[key] = number_groups(columns[key], f"x column {key!r}")
        if (count := len(levels[key])) > min(_MOST_LEVELS, max(0.9 * len(columns[key]), 2)):
            raise InputError(
                f"x column {key!r} has {count:,} different labels, too many for a factor. "
                "Leave it out if it names the rows, or convert it to numbers or dates."
            )
    return columns, tuple(levels.values())


def with_levels(x: Any, levels: Levels) -> Any:
    """New x, whose columns are in the fitted order, with numbers for its labels."""
    keys = column_keys(x)
    cells: Any = np.array(x, dtype=object) if keys is None else select(x, keys)
    if (cells.shape[-1:] if keys is None else (len(keys),)) != (len(levels),):
        raise InputError(f"x needs {len(levels)} columns, as the fit had.")
    for index, known in enumerate(levels):
        if known:
            key, name = ((..., index), index) if keys is None else (keys[index],) * 2
            cells[key] = _codes(cells[key], known, f"x column {name!r}")
    return cells


def _codes(column: Any, known: tuple[str, ...], argument: str) -> Any:
    numbered, labels = number_groups(column if np.ndim(column) == 1 else np.ravel(column), argument)
    for label in labels:
        if label not in known:
            raise InputError(
                f"{argument} has the level {label!r}, which was not fitted. {suggest(label, known)}"
            )
    codes = np.array([*map(known.index, labels), np.nan])
    return codes[np.nan_to_num(numbered, nan=-1).astype(int)].reshape(np.shape(column))


def _is_factor(column: Any) -> bool:
    """Whether it is categorical, or mostly text. Numbers with a stray word are not a factor."""
    dtype = getattr(column, "dtype", getattr(column, "type", None))
    if getattr(dtype, "kind", "O") not in "OUT" or not np.iterable(column):
        return False
    if str(dtype).lower().startswith(("categor", "enum", "dictionary")):
        return True
    cells = (cell.as_py() for cell in column) if hasattr(column, "to_pylist") else iter(column)
    # None and NaN mark gaps, and say nothing about the column.
    given = (c for c in cells if c is not None and not (isinstance(c, float) and math.isnan(c)))
    seen = list(islice(given, _CELLS_SEEN))
    words = sum(isinstance(cell, str) and not _NUMERAL.fullmatch(cell) for cell in seen)
    return 2 * words > len(seen)
