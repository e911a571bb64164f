"""What a table's files hold: its columns by name, and a line that describes them."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import partial
from numbers import Integral
from typing import cast

from curvewise.data.tables.cells import EMPTY, TEXT, VALUE
from curvewise.data.tables.columns import Converter
from curvewise.data.tables.files import TableFile
from curvewise.data.tables.numerals import unit_shown
from curvewise.data.tables.options import Options
from curvewise.data.units import require_same_unit
from curvewise.errors import InputError, suggest
from curvewise.present.wording import counted

_DECORATED = re.compile(
    r"[<>~≈$€£(]? ?[-+−]?\d+[.,:]\d"
    # Dates and times in spellings that are not read.
    r"|.{0,12}\b\d\d?:\d\d|\d\d?[-/. ]+(?:\w{1,9}[-/. ]+)?(?:19|20)\d\d\b"
    r"|(?:19|20)\d\d[- ]?[QWH]\d|(?:19|20)\d\d\D\d\d?\D|[QH][1-4][-/ ]\d\d"
    r"|(?i:(?:\d\d?[-. ])?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[-. ]+\d)"
)


class Contents:
    """What a table in memory and a table on disk have in common."""

    _counted: tuple[int, int] | None = None

    def __init__(self, name: str, files: Sequence[TableFile], options: Options) -> None:
        self.name, self._files, self._options = name, files, options
        self._header = files[0].header
        self.names: list[str] = list(self._header.names)
        self._cell_units = [
            unit_shown(files[0].sample(i)[:50]) if kind == TEXT else ""
            for i, kind in enumerate(files[0].kinds)
        ]
        self.units = [a or b for a, b in zip(self._cell_units, self._header.units, strict=True)]
        # Where the first cells of a column leave its spelling in doubt, these files settle it.
        self._whole = files

    def index(self, column: str | int) -> int:
        """The position, from 0, of a column. A name may differ in case, spaces and unit."""
        count = len(self.names)
        if isinstance(column, Integral):
            if not -count <= int(column) < count:
                raise InputError(f"{self.name} has only {counted(count, 'column')}.")
            return int(column) % count
        if not isinstance(column, str):
            raise InputError(f"A column is a name or a position, not {type(column).__name__}.")
        if column in self.names:
            return self.names.index(column)
        # Case counts at first, since t and T may both be there.
        for simplify in (_squeeze, fold):
            for spellings in ([[name] for name in self.names], self._header.aliases):
                wanted = simplify(column)
                found = [i for i, known in enumerate(spellings) if wanted in map(simplify, known)]
                if len(found) == 1:
                    return found[0]
                if found:
                    raise InputError(
                        f"{self.name} has {len(found)} columns called {column!r}. "
                        "Choose one by its position."
                    )
        raise InputError(f"{self.name} has no column {column!r}. {suggest(column, self.names)}")

    def column(self, column: str | int) -> str:
        """The name, which no other column has, of a column given by any spelling or position."""
        return self.names[self.index(column)]

    def __contains__(self, column: str) -> bool:
        spellings = zip(self.names, self._header.aliases, strict=True)
        return any(fold(str(column)) in map(fold, [name, *known]) for name, known in spellings)

    def check_errors(self, errors: object, values: object) -> None:
        """If both are names of columns, refuse errors that are not in the unit of their values."""
        if isinstance(errors, str) and isinstance(values, str):
            i, j = self.index(errors), self.index(values)
            require_same_unit(self.names[i], self.units[i], repr(self.names[j]), self.units[j])

    @property
    def data_columns(self) -> list[int]:
        """The columns of numbers or dates, without the row counter that pandas and R add."""
        file, unnamed = self._files[0], self._header.unnamed
        columns = [
            i for i, kind in enumerate(file.kinds) if kind == VALUE or self._is_numeric_text(i)
        ]
        # A named column that starts out empty must not hand its part to the next.
        between = range(columns[0], columns[-1]) if columns else ()
        columns = sorted(
            {*columns, *(i for i in between if file.kinds[i] == EMPTY and not unnamed[i])}
        )
        # Every trip through pandas adds another.
        counters = list(range(sum(unnamed)))
        lead = all(unnamed[i] for i in counters) and columns[:-2][: len(counters)] == counters
        if lead and all(cell.isdecimal() for i in counters for cell in file.sample(i)):
            del columns[: len(counters)]
        # Where a time takes its date from the column before, the two count as one.
        return [i for i in columns if i + 1 not in file.dated]

    @property
    def counts(self) -> tuple[int, int] | None:
        """The rows, and the lines skipped, once a pass has finished here or elsewhere."""
        if any(file.row_count is None for file in self._files):
            return self._counted
        rows = sum(file.row_count or 0 for file in self._files)
        return rows, sum(file.skipped for file in self._files)

    @counts.setter
    def counts(self, counts: tuple[int, int]) -> None:
        self._counted = counts

    @property
    def description(self) -> str:
        """One line that says what was understood."""
        files = self._files
        shown = ", ".join(self.names[:8]) + ", ..." * (len(self.names) > 8)
        parts = [counted(len(self.names), "column") + f" ({shown})" * bool(self._header.line_count)]
        rows, skipped = self.counts or (None, 0)
        if rows is not None:
            parts.insert(0, counted(rows, "row"))
        if len(files) > 1:
            parts.insert(0, counted(len(files), "file"))
        if not self._header.line_count:
            parts.append("no header")
        if skipped:
            footer = files[0].footer if len(files) == 1 else None
            note = f" (a footer from {files[0].line_word} {footer})" if footer else ""
            parts.append(f"{counted(skipped, 'line')} skipped{note}")
        forms = " or ".join(dict.fromkeys(file.form for file in files))
        line = f"{self.name}: {', '.join(parts)}; {forms}"
        return "".join(letter if letter.isprintable() else "?" for letter in line)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.description}>"

    def _is_numeric_text(self, column: int) -> bool:
        """Whether it holds the likes of "2 mV", "$4.50" or "2024Q1", which are no mere labels."""
        cells = self._files[0].sample(column)[:50]
        decorated = 2 * sum(bool(_DECORATED.match(cell)) for cell in cells) > len(cells)
        return decorated or bool(self._cell_units[column])

    def _converter(self, file: TableFile, column: int) -> Converter:
        name, sample, unit = self.names[column], file.sample(column), self._cell_units[column]
        survey = partial(self._cells, column)
        return Converter(name, file.where, sample, survey, file.decimal, self._options, unit)

    def _cells(self, column: int) -> Iterator[str]:
        """A pass over the text of one column."""
        for file in self._whole:
            for piece in file.pieces([column], [column]):
                yield from cast(list[str], piece.cells[column])


def _squeeze(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).split())


def fold(name: str) -> str:
    """A name without its spaces and case."""
    return _squeeze(name).casefold()
