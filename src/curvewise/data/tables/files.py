"""What the reader asks of one file, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from curvewise.data.tables.columns import Piece
from curvewise.data.tables.header import Header
from curvewise.data.tables.storage import Stored


class TableFile(ABC):
    """`kinds` tells for each column whether it holds values, text or nothing.

    `row_count`, `skipped` and `footer` (its first line) are known once a pass has finished.
    """

    stored: Stored
    header: Header
    kinds: str
    form: str
    dated: frozenset[int] = frozenset()
    decimal = "."
    line_word = "line"
    row_count: int | None = None
    skipped = 0
    footer: int | None = None

    @abstractmethod
    def pieces(self, columns: Sequence[int], as_text: Sequence[int] = ()) -> Iterator[Piece]:
        """One pass over the rows. Columns in `as_text` are not parsed on the way."""

    def sample(self, column: int) -> list[str]:
        """The first cells of a column, where the format leaves their spelling open."""
        return []

    def where(self, line: int) -> str:
        return f"{self.stored.name}, {self.line_word} {line}"
