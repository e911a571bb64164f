"""The options that override the reader's guesses, and the columns that users type."""

from typing import TYPE_CHECKING

from curvewise.cli.options import Options, option, section
from curvewise.errors import InputError

if TYPE_CHECKING:
    from curvewise.data.tables import Scan
    from curvewise.data.tables.contents import Contents

reader_options = section(
    "Reading, where a guess must be overridden",
    option("--sheet", "NAME", "Sheet of a workbook: a name, or a position from 1."),
    option("--separator", "C", "One character, or tab, space, comma, semicolon or bar."),
    option("--decimal", ".|,", "The decimal sign."),
    option("--encoding", "NAME", "Of the text, such as cp1251."),
    option("--dates", "dmy|mdy|ymd", "The order of day, month and year."),
    option("--skip", "N", "Ignore N lines at the top.", type=int),
    option("--rows", "N", "Stop after N rows.", type=int),
    option("--header/--no-header", None, "Whether the columns have names.", default=None),
)
_KEYWORDS = ("sheet", "separator", "decimal", "encoding", "dates", "skip", "rows", "header")


def open_table(path: str, options: Options) -> "Scan":
    """A file, a glob or "-", of which only the head is read so far. Other options are ignored."""
    from curvewise.data.tables import scan

    return scan(path, **{keyword: options[keyword] for keyword in _KEYWORDS})


def position_of(table: "Contents", typed: str) -> int:
    """Where a column is, counting from 0, given its name or its position from 1."""
    if typed in table or not typed.strip().isdecimal():
        return table.index(typed)
    if not 1 <= int(typed) <= len(table.names):
        raise InputError(f"There is no column {typed}. Positions run from 1 to {len(table.names)}.")
    return int(typed) - 1


def positions_of(table: "Contents", typed: tuple[str, ...]) -> list[int]:
    """Columns from a repeated option, each use of which may be a list (a,b) or a range (2-5)."""
    positions: list[int] = []
    for text in typed:
        for piece in [text] if text in table else text.split(","):
            first, _, last = piece.strip().partition("-")
            if piece not in table and first.isdecimal() and last.isdecimal():
                span = range(position_of(table, first), position_of(table, last) + 1)
                positions += span or [table.index(piece)]
            else:
                positions.append(position_of(table, piece))
    return positions
