"""A table in a text file."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from curvewise.data.tables import dates
from curvewise.data.tables.cells import records, split_lines
from curvewise.data.tables.columns import Piece
from curvewise.data.tables.files import TableFile
from curvewise.data.tables.layout import HEAD_LINES, find_layout
from curvewise.data.tables.numerals import is_missing
from curvewise.data.tables.options import SEPARATOR_NAMES, Options
from curvewise.data.tables.rows import RowSorter
from curvewise.data.tables.storage import Stored, guess_encoding, text_chunks
from curvewise.errors import InputError
from curvewise.kernels.threads import map_items

# Below this, loading the kernel takes longer than it saves.
FAST_PATH_BYTES = 2**18
_HEAD_BYTES = 2**20


class TextFile(TableFile):
    def __init__(self, stored: Stored, options: Options) -> None:
        if options.sheet is not None:
            raise InputError(f"{stored.name} is not a workbook, so it has no sheets.")
        self.stored, self.options = stored, options
        self._encoding = options.encoding or guess_encoding(stored)
        self._settle()
        self.is_divisible = self._divides_at_any_line()
        separator = self.layout.grid.separator
        mark = "comma" if self.decimal == "," else "point"
        self.form = f"{SEPARATOR_NAMES.get(separator, repr(separator))}-separated, decimal {mark}"

    def _chunks(self) -> Iterator[tuple[bytes, int]]:
        return text_chunks(self.stored, self._encoding, self.span)

    def _divides_at_any_line(self) -> bool:
        if self.stored.is_packed or self.options.rows or self.options.skip:
            return False
        if any("\n" in cell for row in self.layout.sample for cell in row):
            return False
        return self._encoding in ("utf_8", "cp1252") and b"\n" in next(self._chunks())[0]

    def in_file(self, line: int) -> int:
        return line + (self.stored.lines_before(self.span[0]) if self.span else 0)

    def _settle(self) -> None:
        skip = self.options.skip or 0
        layout = find_layout(self._head(skip), skip + 1, self.options, self.where)
        if layout is None:
            raise InputError(
                f"{self.stored.name} has no rows of numbers. If they are written in an unusual "
                "way, give separator= (--separator) or encoding= (--encoding)."
            )
        self.layout, self.header = layout, layout.header
        self.kinds, self.decimal = layout.grid.kinds, layout.decimal
        # A time of day takes its date from the column before it.
        self.dated = frozenset(filter(self._is_time_after_date, range(1, len(self.kinds))))

    def _head(self, skip: int) -> list[str]:
        lines: list[str] = []
        size = 0
        for chunk, _ in self._chunks_after(skip):
            lines += split_lines(b"".join(chunk.splitlines(True)[: HEAD_LINES[-1]]))
            size += len(chunk)
            if size >= _HEAD_BYTES and len(lines) > 5:
                break
        return lines

    def _chunks_after(self, skip: int) -> Iterator[tuple[bytes, int]]:
        for chunk, done in self._chunks():
            if skip:
                lines = chunk.splitlines(True)
                chunk, skip = b"".join(lines[skip:]), max(0, skip - len(lines))
            if chunk:
                yield chunk, done

    def _is_time_after_date(self, column: int) -> bool:
        day, time = self.layout.sample[0][column - 1 : column + 1] if self.layout.sample else "  "
        return bool(dates.CLOCK.fullmatch(time)) and dates.is_date(f"{day} 0:00")

    def sample(self, column: int) -> list[str]:
        rows = self.layout.sample
        if column in self.dated:
            return [_join(row[column - 1], row[column]) for row in rows]
        return [row[column] for row in rows]

    def pieces(self, columns: Sequence[int], as_text: Sequence[int] = ()) -> Iterator[Piece]:
        dated = self.dated.intersection(columns)
        days = [i - 1 for i in dated]
        for piece in self._pieces(sorted({*columns, *days}), [*as_text, *dated, *days]):
            for i in dated:
                texts: Any = piece.cells
                texts[i] = list(map(_join, texts[i - 1], texts[i]))
            yield piece

    def _pieces(self, columns: list[int], as_text: list[int]) -> Iterator[Piece]:
        sorter = RowSorter(self.layout.grid, self)
        start, stop = self.span or (0, self.stored.size)
        line, count, limit = (
            1 if start else self.layout.first_line,
            0,
            self.options.rows or math.inf,
        )
        for chunk, done, parsed in self._parse_ahead(line - 1, columns, as_text):
            if parsed and sorter.footer is None and count + len(parsed[0]) <= limit:
                offsets, line_count, cells = parsed
                is_range = isinstance(offsets, range)
                lines = range(line, line + line_count) if is_range else line + offsets
                sorter.pass_over(line + line_count - 1 in lines[-1:])
            else:
                text = split_lines(chunk)
                rows = sorter.sort(records(text, line), limit - count)
                lines, line_count = np.array([n for n, _ in rows], np.int64), len(text)
                cells = {i: [row[i] for _, row in rows] for i in columns}
            line, count = line + line_count, count + len(lines)
            if len(lines):
                yield Piece(lines, cells, done)
            if count >= limit:
                line = int(lines[-1]) + 1
                break
        if sorter.footer and stop < self.stored.size:
            raise sorter.interruption()
        self.row_count, self.footer = count, sorter.footer
        self.skipped = line - 1 - count - (0 if start else self.header.line_count)

    def _parse_ahead(
        self, skip: int, columns: list[int], as_text: list[int]
    ) -> Iterator[tuple[bytes, int, Any]]:
        """Each chunk, the bytes done, and what the fast path made of it on another thread."""
        chunks = self._chunks_after(skip)
        first = list(islice(chunks, 1))
        if not first or len(first[0][0]) < FAST_PATH_BYTES:
            yield from ((chunk, done, None) for chunk, done in chain(first, chunks))
            return
        from curvewise.data.tables.chunks import ChunkParser

        parser = ChunkParser(self.layout, self.options.decimal, columns, as_text)

        def parse(item: tuple[bytes, int]) -> tuple[bytes, int, Any]:
            return *item, parser.parse(item[0]) if len(item[0]) > FAST_PATH_BYTES else None

        yield from map_items(parse, chain(first, chunks))


def _join(day: str, time: str) -> str:
    return "" if is_missing(day) or is_missing(time) else f"{day} {time}"
