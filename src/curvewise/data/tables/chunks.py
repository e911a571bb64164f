"""The fast path: a kernel reads the plain numbers in a chunk of lines.

It leaves other cells as text. A chunk with a line that may be no row is declined, and `rows`
then decides line by line.
"""

from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import numpy as np

from curvewise.data.tables.cells import COMMENT_MARKS, TEXT, UNSEEN, VALUE, is_blank, split
from curvewise.data.tables.columns import Cells, Column, Lines, PartlyRead
from curvewise.data.tables.layout import Layout
from curvewise.data.tables.numerals import decimal_shown, is_missing, is_number
from curvewise.kernels import parsing

_NEWLINE, _RETURN = b"\n\r"
# As a decimal mark, a byte that no text holds lets only whole numbers through.
_NO_MARK = "\0"


class Parsed(NamedTuple):
    """`offsets` holds each row's line within the chunk, from 0."""

    offsets: Lines
    line_count: int
    cells: dict[int, Cells]


class ChunkParser:
    """Parses chosen columns. Those in `as_text`, or spelled unusually, are left as text."""

    def __init__(
        self, layout: Layout, decimal: str | None, columns: Sequence[int], as_text: Sequence[int]
    ) -> None:
        grid = self._grid = layout.grid
        self._marks = {i: None if i in as_text else _mark(layout, i, decimal) for i in columns}
        self._roles = np.full((grid.margin + len(grid.kinds), 2), [parsing.IGNORE, parsing.AS_TEXT])
        self._roles[: grid.margin, 0] = parsing.REQUIRE_BLANK
        for slot, (i, mark) in enumerate(self._marks.items()):
            self._roles[grid.margin + i] = slot, ord(mark) if mark else parsing.AS_TEXT
        self._leading = grid.margin + grid.value_columns[0]

    def parse(self, chunk: bytes) -> Parsed | None:
        if chunk[-1] not in (_NEWLINE, _RETURN) or self._has_oddities(chunk):
            return None
        text = np.frombuffer(chunk, np.uint8)
        room = np.count_nonzero(text <= _RETURN)
        numbers, lines = np.empty((len(self._marks) + 1, room)), np.empty(room, np.int64)
        spans = np.empty((*numbers.shape, 2), np.int64)
        arguments = ord(self._grid.separator), self._roles, self._leading, _powers_of_ten()
        count, line_count, all_plain = parsing.split_rows(text, *arguments, numbers, spans, lines)
        numbers, offsets = (
            numbers[:, :count],
            range(count) if count == line_count else lines[:count],
        )
        if all_plain:
            return Parsed(offsets, line_count, dict(zip(self._marks, numbers, strict=False)))

        def texts(slot: int, rows: Column) -> list[str]:
            places = zip(*spans[slot, rows].T.tolist(), strict=True)
            return [chunk[start:stop].decode("utf-8", "backslashreplace") for start, stop in places]

        is_odd = np.isnan(numbers[-1])
        odd = self._odd_rows(np.flatnonzero(is_odd), texts(-1, np.flatnonzero(is_odd)))
        if odd is None:
            return None
        kept = ~is_odd
        kept[list(odd)] = True
        cells: dict[int, Cells] = {}
        for slot, (i, mark) in enumerate(self._marks.items()):
            left = np.empty(count, object)
            unread = np.isnan(numbers[slot]) | is_odd
            rows = np.flatnonzero(unread & ~is_odd)
            left[rows] = list(map(str.strip, texts(slot, rows)))
            left[list(odd)] = [row[i] for row in odd.values()]
            rest, places = left[unread & kept].tolist(), np.flatnonzero(unread[kept])
            cells[i] = PartlyRead(numbers[slot, kept], places, rest, mark) if mark else rest
        return Parsed(offsets if kept.all() else lines[:count][kept], line_count, cells)

    def _has_oddities(self, chunk: bytes) -> bool:
        """Whether the chunk has something that the kernel would let pass unnoticed."""
        if any(mark[:1] in chunk and mark in chunk for mark in map(str.encode, UNSEEN)):
            return True
        # The kernel takes a tab for padding before a quotation mark, and `split` does not.
        if self._grid.separator not in "\t " and b"\t" in chunk and b'"' in chunk:
            return True
        marks = [mark.encode() for mark in COMMENT_MARKS if self._leading and mark != "#"]
        starts = [end + mark for mark in marks if mark[:1] in chunk for end in (b"\n", b"\r", b" ")]
        return chunk.startswith(tuple(marks)) or any(start in chunk for start in starts)

    def _odd_rows(self, rows: Column, lines: list[str]) -> dict[int, list[str]] | None:
        """The cells of those lines that are rows; None unless the others are blanks or remarks."""
        grid, found = self._grid, {}
        for row, line in zip(rows.tolist(), lines, strict=True):
            if is_blank(line) or grid.is_remark(line):
                continue
            cells = grid.fit(split(line, grid.separator))
            if not cells or not any(cells) or line.count('"') % 2:
                return None
            if TEXT in grid.value_shape(cells):
                return None
            found[row] = cells
        return found


def _mark(layout: Layout, column: int, decimal: str | None) -> str | None:
    """The decimal mark of a column of numbers, as far as its first cells show it."""
    sample = [row[column] for row in layout.sample]
    first = [cell for cell in sample if not is_missing(cell)][:9]
    if layout.grid.kinds[column] != VALUE or 2 * sum(map(is_number, first)) <= len(first):
        return None
    is_likely = layout.grid.separator == "," or any(layout.decimal in cell for cell in sample)
    usual = layout.decimal if is_likely else _NO_MARK
    mark = decimal or decimal_shown(sample) or usual
    # Within quotes a comma may be both, and the kernel would take a separator for the mark.
    return _NO_MARK if mark == layout.grid.separator else mark


@cache
def _powers_of_ten() -> Column:
    """The high and low part of each."""
    exact = [Fraction(10) ** power for power in range(-parsing.MAX_POWER, parsing.MAX_POWER + 1)]
    return np.array([(float(power), float(power - Fraction(float(power)))) for power in exact])
