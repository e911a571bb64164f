"""Several responses in long form: their rows are stacked, in the order of their names.

Each row's response is numbered in the column of x that follows the user's own. The groups of a
joint fit, if there are any, come after that.
"""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from curvewise.data.frames import column_keys
from curvewise.data.gathering import join
from curvewise.data.groups import own_x
from curvewise.data.lookup import names_in
from curvewise.data.places import Places
from curvewise.data.rows import Rows
from curvewise.errors import InputError, suggest
from curvewise.kernels.arrays import Array

_SHARED_BY_ALL = ("x", "sigma", "sigma_x", "groups", "trials", "censored", "cluster")


def _named_responses(y: Any) -> dict[str, Any]:
    """Each response's column, from a dict, a frame or a list of the names of columns."""
    if names := names_in(y):
        return {name: name for name in names}
    keys = list(y) if isinstance(y, Mapping) else column_keys(y)
    if not keys or not all(isinstance(key, str) for key in keys):
        raise InputError(
            'The model has several responses, so y must name its columns: {"A": a, "B": b}. '
            "For one column of y, give one formula, or give the ODE observe=."
        )
    return {key: y[key] for key in keys}


def split_responses(columns: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Each response's arguments. Any of them may be a dict with an entry for each response."""
    responses = _named_responses(columns["y"])
    parts = {name: columns | {"y": y} for name, y in responses.items()}
    for argument in _SHARED_BY_ALL:
        given = columns.get(argument)
        # A dict may also name the columns of an x that all responses share.
        if isinstance(given, Mapping) and (argument != "x" or given.keys() & parts.keys()):
            for name, part in parts.items():
                if given.get(name) is None:
                    raise InputError(f"{argument} has nothing for the response {name!r}. Add it.")
                part[argument] = given[name]
    return parts


def gather_responses(gather: Callable[..., Rows], columns: dict[str, Any]) -> Rows:
    """`stack` the rows that `gather(**arguments)` gives for each response."""
    parts: dict[str, Rows] = {}
    for name, arguments in split_responses(columns).items():
        try:
            parts[name] = gather(**arguments)
        except InputError as error:
            raise InputError(f"Response {name!r}: {error}") from None
    if len(origins := {rows.origin for rows in parts.values() if rows.origin is not None}) > 1:
        return gather_responses(gather, columns | {"origin": min(origins)})
    return stack(parts)


def stack(parts: dict[str, Rows]) -> Rows:
    """The long form of these responses."""
    first, coded, runs = next(iter(parts.values())), [], []
    for code, (name, rows) in enumerate(parts.items()):
        is_alike = rows.columns == first.columns and rows.origin == first.origin
        if not is_alike or rows.labels.x_units != first.labels.x_units:
            raise InputError(f"The x of response {name!r} needs the columns and units of the rest.")
        given = None if rows.given_x is None else with_response(rows.given_x, code)
        coded.append(rows.replace(x=with_response(rows.x, code), given_x=given))
        runs.append((name, range(rows.n + rows.dropped)))
    places = Places(runs, "row", in_file=False)
    if first.places is not None and len(first.places.runs) == 1:
        places = Places([(name, first.places.runs[0][1]) for name in parts], first.places.word)
    lows, highs = zip(*(rows.x_range for rows in coded), strict=True)
    return reduce(join, coded).replace(
        columns=first.columns + 1,
        x_range=(min(lows), max(highs)),
        labels=first.labels._replace(y="", y_unit=""),
        response_names=tuple(parts),
        response_units=tuple(rows.labels.y_unit for rows in coded),
        places=places,
        skipped=first.skipped,
    )


def with_response(x: Array, code: float) -> Array:
    return np.column_stack([x, np.full(len(x), code)])


def rows_of_response(rows: Rows, code: int) -> Rows:
    """One response's rows, as if no others had been given. They must have no column of groups."""
    own = rows.take(np.flatnonzero(rows.responses == code))
    own = own.replace(x=own_x(own.x), columns=rows.columns - 1, response_names=())
    if rows.given_x is None or rows.kept is None:
        return own
    is_member = rows.given_x[:, -1] == code
    return own.replace(given_x=own_x(rows.given_x[is_member]), kept=rows.kept[is_member])


def response_code(response: Any, names: tuple[str, ...]) -> int:
    """The position of a response that the user names."""
    if response is None and len(names) > 1:
        raise InputError(f"The fit has several responses. Choose one: response={names[0]!r}.")
    if response is not None and not (isinstance(response, str) and response in names):
        raise InputError(f"There is no response {response!r:.60}. {suggest(str(response), names)}")
    return 0 if response is None else names.index(response)
