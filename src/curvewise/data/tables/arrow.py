"""The fast path: Arrow parses a chunk in which every line is a plain row.

It declines any other chunk, and `rows` then decides line by line.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from curvewise.data.tables.cells import COMMENT_MARKS, VALUE
from curvewise.data.tables.columns import Cells, Column, Lines
from curvewise.data.tables.layout import Layout
from curvewise.data.tables.numerals import MISSING, decimal_shown, is_missing, is_number
from curvewise.data.tables.options import SPACES

_NEWLINE, _RETURN, _SPACE = b"\n\r "
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?")
_NULLS = sorted({*MISSING, *map(str.upper, MISSING), "NaN", "NaT", "None"})


class ChunkParser:
    """Parses chosen columns. Those in `as_text`, or spelled unusually, are left as text."""

    def __init__(self, layout: Layout, columns: Sequence[int], as_text: Sequence[int]) -> None:
        grid = self._grid = layout.grid
        self._columns = list(columns)
        self._width = max(layout.usual_width, grid.margin + max(columns, default=0) + 1)
        self._aligned = grid.separator == SPACES
        self._decimal = layout.decimal
        self._types = {
            i + grid.margin: pa.string() if i in as_text else _type_of(layout, i) for i in columns
        }
        self._typed = [i for i in columns if self._types[i + grid.margin] != pa.string()]
        blank = (*range(grid.margin), *range(grid.margin + len(grid.kinds), self._width))
        self._types |= dict.fromkeys(blank, pa.null())

    def parse(self, chunk: bytes) -> tuple[Lines, int, dict[int, Cells]] | None:
        """Each row's line within the chunk, the number of lines, and the cells; or None."""
        quoted = b'"' in chunk
        if not chunk.endswith(b"\n") or self._has_oddities(chunk, quoted):
            return None
        table = self._read(chunk, quoted)
        if table is None and self._aligned and not quoted:
            table = self._read(_single_spaced(chunk), quoted)
        if table is None:
            return None
        cells = {i: _cells(table.column(str(i + self._grid.margin))) for i in self._columns}
        line_count = int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == _NEWLINE))
        lines = range(line_count) if table.num_rows == line_count else _filled_lines(chunk)
        if len(lines) != table.num_rows or not self._all_are_rows(table, cells):
            return None
        return lines, line_count, cells

    def _has_oddities(self, chunk: bytes, quoted: bool) -> bool:
        """Whether the chunk has something that Arrow would accept but read differently."""
        if b"\0" in chunk or (quoted and chunk.count(b'"') % 2):
            return True
        if quoted and not self._aligned and b' "' in chunk:
            return True
        if self._aligned and b":" in chunk:
            return True
        if 0 in self._typed and not self._grid.margin:
            return b"#" in chunk
        return any(mark[0].encode() in chunk and mark.encode() in chunk for mark in COMMENT_MARKS)

    def _read(self, chunk: bytes, quoted: bool) -> Any:
        if self._aligned and (chunk.startswith(b" ") or b"\t" in chunk):
            return None
        names = list(map(str, range(self._width)))
        try:
            return csv.read_csv(
                pa.BufferReader(chunk),
                csv.ReadOptions(column_names=names, use_threads=False, block_size=len(chunk) + 1),
                csv.ParseOptions(self._grid.separator, quote_char='"' if quoted else False),
                csv.ConvertOptions(
                    column_types={str(i): kind for i, kind in self._types.items()},
                    include_columns=list(map(str, self._types)),
                    # Between spaces, an empty cell is only a second space.
                    null_values=_NULLS[1:] if self._aligned else _NULLS,
                    decimal_point=self._decimal,
                ),
            )
        except pa.ArrowInvalid:
            return None

    def _all_are_rows(self, table: Any, cells: dict[int, Cells]) -> bool:
        """A line with no value in any chosen column may be a blank or a remark."""
        if not self._typed:
            return False
        if any(table.column(str(i + self._grid.margin)).null_count == 0 for i in self._typed):
            return True
        return not np.logical_and.reduce([np.isnan(cells[i]) for i in self._typed]).any()


def _type_of(layout: Layout, column: int) -> Any:
    sample = [row[column] for row in layout.sample if not is_missing(row[column])]
    if layout.grid.kinds[column] != VALUE or not sample:
        return pa.string()
    if all(map(_ISO_DATE.fullmatch, sample)):
        return pa.timestamp("us")
    plain = all(map(is_number, sample)) and decimal_shown(sample) in (None, layout.decimal)
    return pa.float64() if plain else pa.string()


def _single_spaced(chunk: bytes) -> bytes:
    """Aligned columns, with one space between cells and none at the ends of lines."""
    data = np.frombuffer(chunk.replace(b"\t", b" "), np.uint8)
    keep = data != _SPACE
    keep[:-1] |= data[1:] > _SPACE
    data = data[keep]
    keep = data != _SPACE
    keep[1:] |= data[:-1] != _NEWLINE
    return data[keep].tobytes()


def _filled_lines(chunk: bytes) -> Column:
    data = np.frombuffer(chunk, np.uint8)
    ends = np.flatnonzero(data == _NEWLINE)
    lengths = np.diff(ends, prepend=-1) - 1
    return np.flatnonzero(lengths > (data[ends - 1] == _RETURN))


def _cells(column: Any) -> Cells:
    if pa.types.is_string(column.type):
        return [cell.strip() for cell in column.to_pylist()]
    return to_numpy(column.chunk(0) if column.num_chunks == 1 else column.combine_chunks())


def to_numpy(array: Any) -> Column:
    """An array of float64 or of timestamps. Arrow's own conversion would import pandas."""
    is_time = pa.types.is_timestamp(array.type)
    dtype = f"datetime64[{array.type.unit}]" if is_time else "float64"
    if len(array) == 0:
        return np.empty(0, dtype)
    validity, data = array.buffers()
    values = np.frombuffer(data, dtype, len(array), 8 * array.offset)
    if not array.null_count:
        return values
    bits = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")
    valid = bits[array.offset : array.offset + len(array)].view(bool)
    return np.where(valid, values, np.array("NaT" if is_time else "nan", dtype))
