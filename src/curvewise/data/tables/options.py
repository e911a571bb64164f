"""The overrides, one for each guess that the reader makes."""

from dataclasses import dataclass
from numbers import Integral

from curvewise.errors import InputError

# As a separator, a space stands for any run of spaces and tabs.
SPACES = " "
SEPARATOR_NAMES = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", SPACES: "space"}
DATE_ORDERS = ("dmy", "mdy", "ymd")

_SEPARATORS = {name: mark for mark, name in SEPARATOR_NAMES.items()} | {"\\t": "\t"}


@dataclass
class Options:
    """What the user has said about a file. None leaves the matter to the reader."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    skip: int | None = None
    rows: int | None = None
    header: bool | None = None
    sheet: str | int | None = None
    dates: str | None = None

    def __post_init__(self) -> None:
        if self.separator is not None:
            mark = self.separator = _SEPARATORS.get(self.separator, self.separator)
            valid = isinstance(mark, str) and len(mark) == 1 and mark.isascii()
            valid = valid and not mark.isalnum() and mark not in '"+-.\r\n\0'
            self._require("separator", valid, "a mark such as ';', or 'tab' or 'space'")
        self._require("decimal", self.decimal in (".", ","), "'.' or ','")
        self._require("dates", self.dates in DATE_ORDERS, "'dmy', 'mdy' or 'ymd'")
        self._require("header", isinstance(self.header, bool), "True or False")
        self._require("skip", isinstance(self.skip, Integral) and self.skip >= 0, "0 or more")
        self._require("rows", isinstance(self.rows, Integral) and self.rows >= 1, "1 or more")
        self._require("encoding", _is_encoding(self.encoding), "a name such as 'cp1251'")

    def _require(self, name: str, valid: bool, expected: str) -> None:
        if not valid and (value := getattr(self, name)) is not None:
            raise InputError(f"{name} must be {expected}, not {value!r}.")


def _is_encoding(name: str | None) -> bool:
    try:
        "1".encode(str(name or "ascii"))
    except (LookupError, ValueError):
        return False
    return True
