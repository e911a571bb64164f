"""The options that override the reader's guesses, and the columns that users type."""

from collections.abc import Callable
from typing import Any

import click

from curvewise.errors import InputError

_OVERRIDES: dict[str, dict[str, Any]] = {
    "--sheet": {"metavar": "NAME", "help": "Sheet of a workbook: a name, or a position from 1."},
    "--separator": {"metavar": "C", "help": "One character, or tab, space, comma, semicolon, bar."},
    "--decimal": {"metavar": ".|,", "help": "The decimal sign."},
    "--encoding": {"metavar": "NAME", "help": "Of the text, such as cp1252."},
    "--dates": {"metavar": "dmy|mdy|ymd", "help": "The order of day, month and year."},
    "--skip": {"type": int, "metavar": "N", "help": "Ignore N lines at the top."},
    "--rows": {"type": int, "metavar": "N", "help": "Stop after N rows."},
    "--header/--no-header": {"default": None, "help": "Whether the columns have names."},
}
_KEYWORDS = [flags.split("/")[0].lstrip("-") for flags in _OVERRIDES]


def reader_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for flags, settings in reversed(_OVERRIDES.items()):
        command = click.option(flags, **settings)(command)
    return command


def open_table(path: str, options: dict[str, Any]) -> Any:
    """A file, a glob or "-", of which only the head is read so far. Other options are ignored."""
    from curvewise.data.tables import scan

    return scan(path, **{keyword: options[keyword] for keyword in _KEYWORDS})


def position_of(table: Any, typed: str) -> int:
    """Where a column is, counting from 0, given its name or its position from 1."""
    if typed in table or not typed.strip().isdecimal():
        return table.index(typed)
    if not 1 <= int(typed) <= len(table.names):
        raise InputError(f"There is no column {typed}. Positions run from 1 to {len(table.names)}.")
    return int(typed) - 1


def positions_of(table: Any, typed: tuple[str, ...]) -> list[int]:
    """Columns from a repeated option, each use of which may be a list (a,b) or a range (2-5)."""
    positions: list[int] = []
    for text in typed:
        for piece in [text] if text in table else text.split(","):
            first, _, last = piece.strip().partition("-")
            if piece not in table and first.isdecimal() and last.isdecimal():
                positions += range(position_of(table, first), position_of(table, last) + 1) or [
                    table.index(piece)
                ]
            else:
                positions.append(position_of(table, piece))
    return positions
