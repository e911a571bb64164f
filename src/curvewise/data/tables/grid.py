"""What the rows of a table look like, and whether a line is one of them."""

import re
from dataclasses import dataclass
from functools import cached_property

from curvewise.data.tables.cells import TEXT, VALUE, is_comment, kind, shape, split
from curvewise.data.tables.header import repeats_names
from curvewise.data.tables.options import SPACES

_HOLDS_NUMBER = re.compile(r"^[<>~≈$€£(]? ?[-+−]?\.?\d|\d[.,]\d")
_NOT_IN_NUMBERS = re.compile(r"[^-+−\d.,;|eE\s]|^\D*$")


@dataclass(frozen=True)
class Grid:
    """What a row looks like: `kinds` has a letter for each column, after `margin` blank ones."""

    separator: str
    kinds: str
    margin: int = 0
    names: tuple[str, ...] = ()

    @cached_property
    def value_columns(self) -> list[int]:
        return [i for i, letter in enumerate(self.kinds) if letter == VALUE]

    def fit(self, cells: list[str]) -> list[str] | None:
        """One cell for each column, or None if there are too many or too few.

        Blank cells at the end, and text after the last value, are optional.
        """
        if self.margin:
            if any(cells[: self.margin]):
                return None
            cells = cells[self.margin :]
        width = len(self.kinds)
        if len(cells) == width:
            return cells
        ends_in_words = self.separator == SPACES and self.kinds.endswith(TEXT)
        if ends_in_words and len(cells) > width and kind(cells[width - 1]) == TEXT:
            return [*cells[: width - 1], " ".join(cells[width - 1 :])]
        if len(cells) <= self.kinds.rfind(VALUE) or any(cells[width:]):
            return None
        return cells[:width] + [""] * (width - len(cells))

    def value_shape(self, row: list[str]) -> str:
        return shape([row[i] for i in self.value_columns])

    def is_sound(self, line: str) -> bool:
        """Whether a line is a row with values, and no text where values belong."""
        row = self.fit(split(line, self.separator))
        found = self.value_shape(row) if row else ""
        return VALUE in found and TEXT not in found

    def is_remark(self, line: str) -> bool:
        """Whether a line is a comment, and not a row whose label starts with the same mark."""
        if not is_comment(line) or (self.names and repeats_names(line, self.separator, self.names)):
            return False
        spaced = line.lstrip('"')[1:2] == " "
        return spaced or not self.kinds.startswith(TEXT) or not self.is_sound(line)

    def resembles_row(self, cells: list[str]) -> bool:
        """Whether a line that is no sound row was still meant as data."""
        cells = cells[self.margin :]
        leading = "".join(cells[self.value_columns[0] :][:1])
        numeric = [cell for cell in cells if kind(cell) == VALUE or _HOLDS_NUMBER.search(cell)]
        if self._has_every_value(cells):
            return True
        if kind(leading) == VALUE:
            return 2 * len(numeric) >= shape(cells).count(TEXT) - self.kinds.count(TEXT) + 1
        return len(numeric) >= max(2, len(self.value_columns)) and leading in numeric

    def _has_every_value(self, cells: list[str]) -> bool:
        """Whether it is a row but for a note after it, or for a slip in its separators."""
        if len(cells) == 1 and not _NOT_IN_NUMBERS.search(cells[0]) and kind(cells[0]) == TEXT:
            return len(self.value_columns) > 1
        found = shape(cells).ljust(len(self.kinds))
        return len(self.value_columns) > 1 and all(found[i] == VALUE for i in self.value_columns)
