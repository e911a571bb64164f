"""Opening a table, and going through it in blocks."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from curvewise.data.tables.columns import Column, Lines, as_text
from curvewise.data.tables.contents import Contents, fold
from curvewise.data.tables.files import TableFile
from curvewise.data.tables.options import Options
from curvewise.data.tables.storage import Stored, find_files
from curvewise.data.tables.table import Table
from curvewise.data.tables.text import TextFile
from curvewise.data.tables.workbooks import Sheet, is_workbook
from curvewise.errors import InputError


@dataclass(frozen=True)
class Block:
    """Consecutive rows of the chosen columns. `bytes_done` counts towards the scan's `size`."""

    columns: list[Column]
    lines: Lines
    bytes_done: int
    _where: Callable[[int], str]

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, row: int) -> str:
        """The file and line of a row of this block, for a message."""
        return self._where(self.lines[row])


class Scan(Contents):
    """A table left on disk, to be gone through in blocks as often as needed."""

    @property
    def size(self) -> int:
        """The bytes on disk, of all the files."""
        return sum(file.stored.size for file in self._files)

    def read(self) -> Table:
        """All of it, in memory."""
        return Table(self._name, self._files, self._options)

    def blocks(
        self, columns: Sequence[str | int], text: Sequence[str | int] = ()
    ) -> Iterator[Block]:
        """One pass: `columns` as numbers or dates, followed by the `text` columns as strings."""
        numeric, labels = [self.index(c) for c in columns], [self.index(c) for c in text]
        before = 0
        for file in self._files:
            converters = [self._converter(file, i, partial(self._survey, i)) for i in numeric]
            for lines, cells, done in file.pieces([*numeric, *labels], labels):
                arrays = [
                    c.values(cells[i], lines) for c, i in zip(converters, numeric, strict=True)
                ]
                arrays += [as_text(cells[i]) for i in labels]
                yield Block(arrays, lines, before + done, file.where)
            before += file.stored.size

    def _survey(self, column: int) -> Iterator[str]:
        for file in self._files:
            for piece in file.pieces([column], [column]):
                yield from piece.cells[column]


def scan(path: str | os.PathLike[str], **overrides: Any) -> Scan:
    """Open a table without reading more than its head. The arguments are those of `read`."""
    options = Options(**overrides)
    files = [_open(stored, options) for stored in find_files(path)]
    for file in files[1:]:
        if _labels(file) != _labels(files[0]):
            raise InputError(
                f"{file.stored.name} and {files[0].stored.name} do not have the same columns, in "
                "the same order and units. Narrow the pattern to files that do."
            )
    return Scan(files[0].stored.name if len(files) == 1 else os.fspath(path), files, options)


def read(
    path: str | os.PathLike[str],
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip: int | None = None,
    rows: int | None = None,
    header: bool | None = None,
    sheet: str | int | None = None,
    dates: str | None = None,
) -> Table:
    """Read a table from text (also compressed), a workbook or Parquet.

    `path` may be a pattern such as "runs/*.csv", or "-" for standard input. The layout is found
    from the file, and `table.description` says what was found. Each option overrides one guess:

    separator: one character, "tab", or "space" for any run of spaces and tabs.
    decimal: "." or ",". The other of the two then marks thousands.
    encoding: needed only for text that is not UTF-8, UTF-16 or Windows-1252.
    skip: the number of lines to ignore at the top.
    rows: the number of rows after which to stop.
    header: whether the columns have names above them.
    sheet: a sheet's name, or its position from 1.
    dates: "dmy", "mdy" or "ymd", the order in dates such as 01/02/03.
    """
    overrides = {name: value for name, value in locals().items() if name != "path"}
    return scan(path, **overrides).read()


def _open(stored: Stored, options: Options) -> TableFile:
    if stored.magic.startswith(b"PAR1\x15"):
        from curvewise.data.tables.parquet import ParquetFile

        return ParquetFile(stored, options)
    return Sheet(stored, options) if is_workbook(stored) else TextFile(stored, options)


def _labels(file: TableFile) -> tuple[list[str], list[str]]:
    return list(map(fold, file.header.names)), file.header.units
