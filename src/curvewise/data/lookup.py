"""Looks up the columns that arguments name in `data=`: a frame, a dict, a table or a file."""

import os
from numbers import Integral
from typing import TYPE_CHECKING, Any

from curvewise.data.columns import Column
from curvewise.data.frames import column_keys, is_pandas, select
from curvewise.data.gathering import gather
from curvewise.data.rows import Rows
from curvewise.data.units import Unit
from curvewise.errors import InputError, suggest

if TYPE_CHECKING:
    from curvewise.data.tables import Table


def gather_from(data: Any, x: Any, y: Any, sigma: Any = None, **more: Any) -> Rows:
    """`gather`, where any argument may be the name of a column of `data`, and x a list of them."""
    if data is None:
        return gather(x, y, sigma, **more)
    for argument, given in ("x", x), ("y", y):
        if isinstance(given, Integral):
            raise InputError(
                f"With data=, {argument} is the name of a column, not a position such as {given}. "
                "Give its name, or pass the columns themselves and leave data out."
            )
    from curvewise.data.tables import Table

    others = {"y": y, "sigma": sigma, **more}
    names = {argument: name for argument, name in others.items() if isinstance(name, str)}
    if isinstance(data := loaded(data), Table):
        return _from_table(data, x, others, names)
    x_keys = [match_column(data, name, "x") for name in names_in(x)]
    keys = {argument: match_column(data, name, argument) for argument, name in names.items()}
    columns = select(data, [*x_keys, *keys.values()])
    if x_keys:
        x = data[x_keys] if x_keys[1:] and is_pandas(data) else select(columns, x_keys)
    rows = gather(x, **others | {argument: columns[key] for argument, key in keys.items()})
    if "y" in keys:
        rows.labels = rows.labels._replace(y=keys["y"])
    return rows


def loaded(data: Any) -> Any:
    """The `Table` of a path or a `Scan`. Anything else is left as it is."""
    from curvewise.data.tables import Scan, read

    if isinstance(data, str | os.PathLike):
        return read(data)
    return data.read() if isinstance(data, Scan) else data


def names_in(x: Any) -> list[str]:
    """The column names that x consists of; none if it holds values."""
    if isinstance(x, str):
        return [x]
    if isinstance(x, list | tuple) and all(isinstance(name, str) for name in x):
        return list(x)
    return []


def match_column(data: Any, name: str, argument: str) -> str:
    """The label of the column that a name means, whatever its case and stray spaces."""
    labels = list(data.variables) if hasattr(type(data), "data_vars") else column_keys(data)
    if labels is None and hasattr(data, "keys"):
        labels = list(data.keys())
    if not labels:
        raise InputError("data has no named columns. Pass a data frame, a dict or a file's path.")
    alike = [label for label in labels if str(label).strip().casefold() == name.strip().casefold()]
    found = [label for label in alike if label == name] or alike
    if len(found) > 1:
        raise InputError(f"{argument}: data has several columns called {name!r}. Rename them.")
    if not found:
        raise InputError(
            f"{argument}: data has no column {name!r}. {suggest(name, map(str, labels))}"
        )
    return found[0]


def _from_table(table: "Table", x: Any, others: dict[str, Any], names: dict[str, str]) -> Rows:
    """`names` has those of the `others` that name a column."""

    def column(argument: str, name: str | int) -> Any:
        if argument in ("groups", "cluster"):
            return table.labels(name)
        read = table.readings if argument == "y" else table.numbers
        return Column(read(name), Unit(table.units[table.index(name)]))

    table.check_errors(names.get("sigma"), names.get("y"))
    table.check_errors(names.get("sigma_x"), x)
    x_columns = [table.index(name) for name in names_in(x)]
    may_be_text = others.get("takes_factors") and len(x_columns) > 1
    own = {
        table.names[i]: table.text(i) if may_be_text and table.holds_labels(i) else column("x", i)
        for i in x_columns
    }
    columns = {argument: column(argument, name) for argument, name in names.items()}
    rows = gather(own or x, **others | columns, place=table.where)
    rows.skipped = table.ignored
    if "y" in names:
        rows.places, rows.labels = table.places, rows.labels._replace(y=table.column(names["y"]))
    return rows
