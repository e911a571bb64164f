"""Between values and strict JSON data, in which infinity is "inf" and NaN is null."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, Generic, TypeVar

import numpy as np

from curvewise.errors import InputError
from curvewise.kernels.arrays import Array

Value = TypeVar("Value")
Reader = TypeVar("Reader", bound=Callable[..., Any])
Record = dict[str, Any]

_INFINITIES = {"inf": math.inf, "-inf": -math.inf}
_DATE = re.compile(r"-?\d{3,6}-\d\d-\d\dT[\d:.]+")
_LARGEST_ROOT = math.sqrt(np.finfo(float).max)
_MOST_ROWS = 2**63 - 1


def plain(value: Any) -> Any:
    """The value as dicts, lists, text and finite numbers."""
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind == "f" and np.isfinite(value).all():
            return value.tolist()
        is_date = value.dtype.kind == "M"
        value = (value.astype("datetime64[us]").astype(str) if is_date else value).tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


class Fields:
    """An object from an untrusted file. Each getter checks what it hands out.

    Kernels do not check their indices, so no array leaves here without a checked shape.
    """

    def __init__(self, record: Any, place: str = "") -> None:
        if not isinstance(record, dict):
            raise InputError(f"{place.rstrip('.') or 'The content'} must be an object.")
        self.record, self._place = record, place

    def wrong(self, key: str, needed: str) -> InputError:
        return InputError(f"{self._place}{key} must be {needed}.")

    def with_defaults(self, **defaults: Any) -> "Fields":
        """The same object, in which these fields may be absent."""
        return Fields(defaults | self.record, self._place)

    def has(self, key: str) -> bool:
        """Whether a field that may be null holds something."""
        return self._get(key) is not None

    def optional(self, key: str, read: Callable[[str], Value]) -> Value | None:
        return read(key) if self.has(key) else None

    def part(self, key: str) -> "Fields":
        return Fields(self._get(key), f"{self._place}{key}.")

    def parts(self, key: str) -> list["Fields"]:
        items = self._typed(key, list, "a list")
        return [Fields(item, f"{self._place}{key}[{i}].") for i, item in enumerate(items)]

    def flag(self, key: str) -> bool:
        return self._typed(key, bool, "true or false")

    def text(self, key: str) -> str:
        return self._typed(key, str, "text")

    def texts(self, key: str, *counts: int) -> tuple[str, ...]:
        """A list of texts, whose length is one of the `counts` if any are given."""
        items = self._typed(key, list, "a list of texts")
        if not _types(items) <= {str} or (counts and len(items) not in counts):
            raise self.wrong(key, f"a list of {f'{counts[-1]} ' if counts else ''}texts")
        return tuple(items)

    def whole(self, key: str, least: int = 0, most: int = _MOST_ROWS) -> int:
        if not least <= (value := self._typed(key, int, "a whole number")) <= most:
            raise self.wrong(key, f"between {least} and {most}")
        return value

    def count(self, key: str, finite: bool = True) -> Any:
        """A number of rows or parameters, which has a fraction where they count only in part."""
        return self.whole(key) if type(self._get(key)) is int else self.number(key, 0, finite)

    def number(self, key: str, least: float = -math.inf, finite: bool = True) -> float:
        value = float(self.array(key, finite=finite))
        if least > -math.inf and not value >= least:
            raise self.wrong(key, f"at least {least:g}")
        return value

    def deviation(self, key: str) -> float:
        """A standard deviation: infinite, or else with a finite square."""
        if _LARGEST_ROOT < (value := self.number(key, least=0, finite=False)) < math.inf:
            raise self.wrong(key, "a number whose square is finite")
        return value

    def positive(self, key: str) -> float:
        if not (value := self.number(key)) > 0:
            raise self.wrong(key, "positive")
        return value

    def span(self, key: str) -> tuple[float, float]:
        low, high = self.array(key, 2).tolist()
        if low > high:
            raise self.wrong(key, "a lower and then an upper end")
        return low, high

    def date(self, key: str) -> np.datetime64:
        return self._dates(key, [self.text(key)])[0]

    def dates(self, key: str) -> Any:
        return self._dates(key, self.texts(key))

    def holds_texts(self, key: str) -> bool:
        return _types(self._typed(key, list, "a list")) == {str}

    def array(self, key: str, *shape: int | None, finite: bool = True) -> Array:
        """Nested lists of numbers. None in the shape stands for any length."""
        cells, found = [self._get(key)], []
        for length in shape:
            lengths = set(map(len, cells)) if _types(cells) <= {list} else {-1, -2}
            found.append(min(lengths, default=length or 0))
            if len(lengths) > 1 or length not in (None, found[-1]):
                wanted = " by ".join("any" if each is None else str(each) for each in shape)
                raise self.wrong(key, f"an array of {wanted} numbers")
            cells = list(chain.from_iterable(cells))
        return self._numbers(key, cells, finite).reshape(found)

    def upper_triangle(self, key: str, size: int) -> Array:
        """A square matrix whose lines are listed from the diagonal on."""
        lines = self._typed(key, list, "a list")
        if _types(lines) != {list} or list(map(len, lines)) != list(range(size, 0, -1)):
            raise self.wrong(key, f"an upper triangle of {size} lines")
        matrix = np.zeros((size, size))
        matrix[np.triu_indices(size)] = self._numbers(key, list(chain.from_iterable(lines)), True)
        if abs(matrix[-1, -1]) > _LARGEST_ROOT:
            raise self.wrong(key, "a triangle whose residual sum is finite")
        return matrix

    def _dates(self, key: str, texts: Sequence[str]) -> Any:
        # NumPy would also take "now" and "NaT".
        with suppress(ValueError):
            if all(map(_DATE.fullmatch, texts)):
                return np.array(texts, dtype="datetime64[us]")
        raise self.wrong(key, "in the form 2024-12-31T23:59:59.000000")

    def _numbers(self, key: str, cells: list[Any], finite: bool) -> Array:
        if not finite:
            cells = [_INFINITIES.get(cell, cell) if type(cell) is str else cell for cell in cells]
            cells = [math.nan if cell is None else cell for cell in cells]
        try:
            values = np.array(cells, dtype=float) if _types(cells) <= {int, float} else None
        except OverflowError:
            values = None
        if values is None or (finite and not np.isfinite(values).all()):
            raise self.wrong(key, "numeric and finite" if finite else "numeric")
        return values

    def _typed(self, key: str, kind: type[Value], needed: str) -> Value:
        if type(value := self._get(key)) is not kind:
            raise self.wrong(key, needed)
        return value

    def _get(self, key: str) -> Any:
        if key not in self.record:
            raise InputError(f"{self._place}{key} is missing.")
        return self.record[key]


def _types(items: Iterable[Any]) -> set[type]:
    return set(map(type, items))


class UnknownKindError(InputError):
    """The file is sound, but holds something that this release cannot rebuild."""


class Kinds(Generic[Value]):
    """The kinds of one thing. Each is written as an object whose "kind" names its reader.

    A file chooses only among these readers, so it can never name code to run.
    """

    def __init__(self, thing: str) -> None:
        self._thing = thing
        self._writers: dict[type, tuple[str, Callable[[Any], Record]]] = {}
        self._readers: dict[str, Callable[..., Value]] = {}

    def add(
        self, kind: str, cls: type, write: Callable[[Any], Record], read: Callable[..., Value]
    ) -> None:
        """`read` gets the fields that `write` returned, and then the context of `self.read`."""
        self._writers[cls], self._readers[kind] = (kind, write), read

    def reader(
        self, kind: str, cls: type, write: Callable[[Any], Record]
    ) -> Callable[[Reader], Reader]:
        """`add`, as a decorator of `read`."""

        def register(read: Reader) -> Reader:
            self.add(kind, cls, write, read)
            return read

        return register

    def write(self, value: Any) -> Record | None:
        if value is None:
            return None
        if type(value) not in self._writers:
            return python_code(value)
        kind, write = self._writers[type(value)]
        return {"kind": kind} | write(value)

    def read(self, fields: Fields, *context: Any) -> Value:
        kind = fields.text("kind")
        if kind == "python":
            raise UnknownKindError(
                f"its {self._thing} is Python code, which a file cannot hold. Fit again."
            )
        if kind not in self._readers:
            raise UnknownKindError(
                f"this release knows no {self._thing} of the kind {kind!r:.60}. Upgrade curvewise."
            )
        return self._readers[kind](fields, *context)

    def read_optional(self, fields: Fields, key: str, *context: Any) -> Value | None:
        return self.read(fields.part(key), *context) if fields.has(key) else None


def python_code(value: Any) -> Record:
    """Stands in for what only Python code can rebuild. Such a record is shown but never saved."""
    return {"kind": "python", "text": repr(value)}


def find_python_code(record: Any) -> str | None:
    """The text of the first `python_code` in the record."""
    if isinstance(record, dict) and record.get("kind") == "python":
        return record["text"]
    inner = list(record.values()) if isinstance(record, dict) else record
    if isinstance(record, dict) or (isinstance(record, list) and _types(record[:1]) == {dict}):
        return next(filter(None, map(find_python_code, inner)), None)
    return None
