"""Holding each line to the layout: it is a row, or is skipped and counted, or is refused."""

import re
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from curvewise.data.tables.cells import TEXT, VALUE, is_blank, kind, shorten, split
from curvewise.data.tables.files import TableFile
from curvewise.data.tables.grid import Grid
from curvewise.errors import InputError
from curvewise.present.wording import counted

Row: TypeAlias = tuple[int, list[str]]

_TOTAL = re.compile(
    r"(?i)(?:(?:grand )?totals?|sum|summe|gesamt|mean|mittelwert|average|avg)[ :.]*"
)
_SUMMARY = re.compile(
    rf"{_TOTAL.pattern}|checksum|median|m(?:in|ax)(?:imum)?|sd|std?\.? ?(?:dev)?|standard \w+"
    r"|count|n|points|rows|[^\W\d]\D*[:=]"
)
_STARTS_AS_NUMBER = re.compile(r"[-+]?\.?\d")
# No footer is made of this many lines that each could be a row.
_MAX_DOUBTFUL = 1000
# Nor of this many lines of one form, or fewer if they start with a number.
_MAX_ALIKE, _MAX_ALIKE_NUMBERS = 20, 5
_NUMERAL = re.compile(r"[-+−]?[.\d]*\d(?:[eE][-+]?\d+)?")


class _Stray(NamedTuple):
    line: int
    text: str


class RowSorter:
    """Sorts the lines of one pass over a file, in order.

    Whether an odd line is a footer or a fault depends on what comes after it. Until that is
    known it waits: among the doubtful if it could be a row with a flaw, else as the stray.
    """

    def __init__(self, grid: Grid, file: TableFile) -> None:
        self._grid, self._file = grid, file
        self._doubtful: list[Row] = []
        self._stray: _Stray | None = None
        self._after_gap = False
        self._latest: deque[str] = deque(maxlen=_MAX_ALIKE)

    @property
    def footer(self) -> int | None:
        """The first of the lines that wait, if any do."""
        if self._doubtful:
            return self._doubtful[0][0]
        return self._stray.line if self._stray else None

    def sort(self, records: Iterable[tuple[int, str]], limit: float) -> list[Row]:
        """The rows among these lines, up to `limit` of them."""
        rows: list[Row] = []
        grid, leading = self._grid, self._grid.value_columns[0]
        for line, text in records:
            if len(rows) >= limit:
                return rows[: int(limit)]
            cells = split(text, grid.separator)
            row = grid.fit(cells)
            starts_plainly = row and not leading and _STARTS_AS_NUMBER.match(row[0])
            if row and starts_plainly and self._is_calm and "\n" not in text:
                rows.append((line, row))
            elif is_blank(text) or not any(cells) or grid.is_remark(text):
                self._after_gap = True
            else:
                self._refuse_swallowed_rows(line, text)
                self._refuse_table_in_footer(text)
                rows += self._sort_odd(line, text, cells, row)
        return rows if len(rows) < limit else rows[: int(limit)]

    def pass_over(self, ends_in_row: bool) -> None:
        """Note lines that the fast path has sorted."""
        self._after_gap = not ends_in_row

    @property
    def _is_calm(self) -> bool:
        return not (self._after_gap or self._doubtful or self._stray)

    def _sort_odd(self, line: int, text: str, cells: list[str], row: list[str] | None) -> list[Row]:
        resembles = self._grid.resembles_row(cells)
        found = self._grid.value_shape(row) if row else ""
        summary = self._is_summary(next(cell for cell in cells if cell))
        if row is None and resembles and not summary and not (self._stray and len(cells) == 1):
            if self._stray and self._is_setting(cells):
                return []
            raise self.interruption() if self._stray else self._ragged(line, text, len(cells))
        is_wordy = VALUE not in found and TEXT in found and len(found) > 1 and not resembles
        if row is None or (is_wordy and not self._starts_as_number(row)):
            self._stray = self._stray or _Stray(line, text)
            return []
        sound = TEXT not in found and VALUE in found
        if self._stray:
            if sound and not summary and not self._is_setting(cells):
                raise self.interruption()
            return []
        self._doubtful.append((line, row))
        adjoins = not self._after_gap and len(self._doubtful) == 1
        certain = sound or resembles or (adjoins and (VALUE in found or TEXT in found))
        certain = certain or not any(kind(cell) == TEXT for cell in row)
        # One line of a footer may start with a number, as "6 rows" does. Two are flawed rows.
        certain = certain or sum(self._starts_as_number(r) for _, r in self._doubtful[-2:]) == 2
        if (summary or not certain) and len(self._doubtful) < _MAX_DOUBTFUL:
            return []
        rows, self._doubtful, self._after_gap = self._doubtful, [], False
        return rows

    def _starts_as_number(self, row: list[str]) -> bool:
        return bool(_STARTS_AS_NUMBER.match(row[self._grid.value_columns[0]]))

    def _is_summary(self, first: str) -> bool:
        """Where rows have labels, a label such as "max" may be just another of them."""
        labelled = self._grid.kinds[0] != VALUE
        return bool((_TOTAL if labelled else _SUMMARY).fullmatch(first))

    def _is_setting(self, cells: list[str]) -> bool:
        """Whether a line in a footer starts with a word where rows have a value."""
        return self._grid.kinds[0] == VALUE and kind(cells[0]) == TEXT

    def _refuse_swallowed_rows(self, line: int, text: str) -> None:
        if any(map(self._grid.is_sound, text.split("\n")[1:])) and self._grid.kinds[0] == VALUE:
            raise InputError(
                f"{self._file.where(line)}: a quotation mark is left open, and would swallow the "
                "rows after it. Close or remove it."
            )

    def _refuse_table_in_footer(self, text: str) -> None:
        """Lines that differ only in their numbers are rows, though not of this table's kind."""
        if self._stray is None:
            return
        self._latest.append(form := _NUMERAL.sub("0", "".join(text.split())))
        needed = _MAX_ALIKE_NUMBERS if form.startswith("0") else _MAX_ALIKE
        if "0" in form and list(self._latest)[-needed:] == [form] * needed:
            raise self.interruption()

    def _ragged(self, line: int, text: str, width: int) -> InputError:
        expected = self._grid.margin + len(self._grid.kinds)
        return InputError(
            f"{self._file.where(line)}: {shorten(text)} has {counted(width, 'cell')} where "
            f"the other rows have {expected}. Correct the line, or leave it out with a # before "
            "it, skip= (--skip) or rows= (--rows)."
        )

    def interruption(self) -> InputError:
        """For when rows turn out to follow the lines that wait."""
        line, text = self._stray or (self._doubtful[0][0], " ".join(self._doubtful[0][1]))
        return InputError(
            f"{self._file.where(line)}: {shorten(text)} interrupts the rows, or starts a second "
            "table. Put a # before a remark; for one table of two, use rows= (--rows) or "
            f"skip={self._file.in_file(line) - 1} (--skip)."
        )
