"""Opening a table, and finding the columns that the user typed or left to the defaults."""

import re
from typing import TYPE_CHECKING, Any

from curvewise.cli.options import Options, option, section
from curvewise.errors import InputError

if TYPE_CHECKING:
    from curvewise.data.tables import Scan
    from curvewise.data.tables.contents import Contents

_READER = {
    "sheet": option("--sheet", "NAME", "Sheet of a workbook: a name, or a position from 1."),
    "separator": option("--separator", "C", "One character, tab, space, comma, semicolon or bar."),
    "decimal": option("--decimal", ".|,", "The decimal sign."),
    "encoding": option("--encoding", "NAME", "Of the text, such as cp1251."),
    "dates": option("--dates", "dmy|mdy|ymd", "The order of day, month and year."),
    "skip": option("--skip", "N", "Ignore N lines at the top.", type=int),
    "rows": option("--rows", "N", "Stop after N rows.", type=int),
    "header": option("--header/--no-header", None, "Whether the columns have names.", default=None),
}
reader_options = section(
    "Reading, where a guess must be overridden",
    *(each | {"needs": "FILE"} for each in _READER.values()),
)
column_options = section(
    "Columns, by name or by position from 1",
    option("-x", "COL", "One or more (a,b or 2-5), or row. Default: the first.", multiple=True),
    option("-y", "COL", "Default: the second column. For a state, also A=COL.", multiple=True),
    option("--sigma", "COL|0.1", "Standard deviation of y; a number has a point.", multiple=True),
    option("--sigma-x", "COL|0.1", "Standard deviation of x."),
    option("--trials", "COL|10.0", "For --noise binomial: the trials of which y counts successes."),
    option("--censored", "COL", "-1 where the truth is below y, 1 above. Or write <0.1 in y."),
    option("--cluster", "COL", "Labels of subjects or runs, whose rows may be correlated."),
    option("--groups", "COL", "Labels of groups, for one joint fit."),
)
_CHANNEL = re.compile(r"(?i)(?:ch|chan|channel|kanal)[ _]?(?:\d+|\b[a-h])\b")


def open_table(path: str, options: Options) -> "Scan":
    """A file, a glob or "-", of which only the head is read so far."""
    from curvewise.data.tables import scan

    return scan(path, **{keyword: options[keyword] for keyword in _READER})


def position_of(table: "Contents", typed: str) -> int:
    """Where a column is, counting from 0, given its name or its position from 1: 2 or @2."""
    digits, count = typed.strip().removeprefix("@"), len(table.names)
    is_position = digits.isdecimal() and 1 <= int(digits) <= count
    if typed in table or not digits.isdecimal():
        index = table.index(typed)
        if is_position and index + 1 != int(digits) and table.names[0] != "0":
            raise InputError(
                f"{typed} is the name of one column and the position of another. Write "
                f"@{index + 1} for the column of that name, or @{digits} for the other."
            )
        return index
    if not is_position:
        raise InputError(f"There is no column {typed}. Positions run from 1 to {count}.")
    return int(digits) - 1


def positions_of(table: "Contents", typed: tuple[str, ...]) -> list[int]:
    """Columns from a repeated option, each use of which may be a list (a,b) or a range (2-5)."""
    positions: list[int] = []
    for text in typed:
        for piece in [text] if text in table else text.split(","):
            if piece not in table and (ends := re.fullmatch(r" *(@?\d+)-(@?\d+) *", piece)):
                span = range(position_of(table, ends[1]), position_of(table, ends[2]) + 1)
                positions += span or [table.index(piece)]
            else:
                positions.append(position_of(table, piece))
    return positions


def column_arguments(table: "Scan", options: Options) -> list[dict[str, Any]]:
    """The arguments of `curvewise.fit` that name the data: one set for each y."""
    sigmas = [error for text in options["sigma"] for error in _errors(table, text, "--sigma")]
    sigma_x = _errors(table, options["sigma_x"], "--sigma-x") if options["sigma_x"] else []
    groups = [position_of(table, options["groups"])] if options["groups"] else []
    cluster = [position_of(table, options["cluster"])] if options["cluster"] else []
    trials = _errors(table, options["trials"], "--trials") if options["trials"] else []
    censored = [position_of(table, options["censored"])] if options["censored"] else []
    errors = [error for error in [*sigmas, *sigma_x, *trials, *censored] if isinstance(error, int)]
    labels = positions_of(table, options.get("labels", ()))
    xs, ys = _x_and_y(table, options, [*errors, *groups, *cluster, *labels])
    for column in set(errors) & {*xs, *ys}:
        raise InputError(
            f"Column {column + 1} ({table.names[column]}) cannot be both data and their errors. "
            f"For a standard deviation of {column + 1}, write {column + 1}.0."
        )
    if len(sigmas) not in (0, 1, len(ys)) or len(sigma_x) > 1:
        raise InputError("Give one --sigma, or one for each y, and at most one --sigma-x.")
    if len(ys) > 1 and not options["scheduler"]:
        table.cache([*xs, *ys, *errors])

    def named(values: list[Any], index: int = 0) -> Any:
        value = values[index % len(values)] if values else None
        return table.column(value) if isinstance(value, int) else value

    x = list(map(table.column, xs)) if len(xs) > 1 else named(xs)
    x = x or {"row": range(1, len(table.read()) + 1)}
    others = {"sigma_x": sigma_x, "groups": groups, "cluster": cluster}
    others |= {"trials": trials, "censored": censored}
    shared = {"x": x, "data": table} | {name: named(each) for name, each in others.items() if each}
    return [{"y": named(ys, i), "sigma": named(sigmas, i), **shared} for i in range(len(ys))]


def _x_and_y(table: "Contents", options: Options, taken: list[int]) -> tuple[list[int], list[int]]:
    """Those not named are the first data columns that have no other use. -x row gives no x."""
    by_row = options["x"] == ("row",) and "row" not in table
    wants_all = options["y"] == ("all",) and "all" not in table
    xs = [] if by_row else positions_of(table, options["x"])
    ys = [] if wants_all else positions_of(table, options["y"])
    free = [column for column in table.data_columns if column not in {*xs, *ys, *taken}]
    if not options["x"]:
        xs, free = free[:1], free[1:]
    elif free[1:] and table.is_empty(free[0]) and (by_row or free[0] < min(xs)):
        del free[0]  # The empty column that was meant for x.
    ys = ys or (free if wants_all else free[:1])
    if not (ys and (xs or by_row)):
        hint = " A --sigma without a decimal point is a column's position." * bool(taken)
        raise InputError(
            f"Found no column of numbers left for {'x' if ys else 'y'} in {table.description}. "
            f"Name the columns with -x and -y, or set --separator. If the file has no x, -x row "
            f"fits against the row number.{hint}"
        )
    if not options["x"] and (cause := _why_no_x(table, xs[0], ys[0])):
        raise InputError(
            f"{table.name} seems to have no x: {cause}. Fit against the row number with -x row, "
            "or name a column with -x."
        )
    return xs, ys


def _why_no_x(table: "Contents", x: int, y: int) -> str | None:
    names = table.names[x], table.names[y]
    if table.is_empty(x):
        return f"the column {names[0]!r} is empty"
    # Numbered twins are channels if they share a unit. Without one they may be R's V1 and V2.
    stems = {re.sub(r"\d+|\b[A-H]$", "", name) for name in names}
    are_twins = len(stems) == 1 and table.units[x] == table.units[y] != ""
    if are_twins or all(map(_CHANNEL.match, names)):
        return "{!r} and {!r} are two channels".format(*names)
    return None


def _errors(table: "Contents", text: str, flag: str) -> list[Any]:
    """Positions of columns as ints, or a standard deviation as a float."""
    if text in table or (text.isdecimal() and 1 <= int(text) <= len(table.names)):
        return [position_of(table, text)]
    if text.isdecimal():
        raise InputError(f"There is no column {text} for {flag}. For that number, write {text}.0.")
    try:
        return [float(text)]
    except ValueError:
        return positions_of(table, (text,))
