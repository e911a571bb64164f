"""The spellings of a number."""

import re
from collections import Counter
from collections.abc import Iterable

OTHER_MARK = {".": ",", ",": "."}
MISSING = frozenset(
    {"", "-", "--", "---", "–", "—", ".", "?", "na", "n/a", "n.a.", "<na>", "#n/a", "#nv"}
    | {"nan", "-nan", "+nan", "nat", "null", "none", "missing"}
    | {"nan(ind)", "-nan(ind)", "-1.#ind", "1.#qnan"}  # NaN as C on Windows prints it.
)

_SPACERS = " '’\u00a0\u2009\u202f"
# Without a space or a decimal mark, 1A is more likely a label.
_WITH_UNIT = re.compile(
    r"(?=[^ ]*[\s.,%‰°])([-+−]?[\d.,]{1,40}+(?:[eE][-+]?\d+)?+)\s?((?:[^\W\d]|[%‰°€$£])\S{0,9})"
)
_BARE_EXPONENT = re.compile(r"(?<=\d)(?=[-+])")
_SIGNS = {"−": "-", "–": "-", "d": "e", "D": "e", "∞": "inf"}


def _pattern(decimal: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{OTHER_MARK[decimal]}{_SPACERS}]\d{{3}})+"
    digits = rf"(?:\d+(?:[{decimal}]\d*)?|[{decimal}]\d+)"
    # Fortran writes 1.5D+03. Without a decimal mark or a sign, 1D3 is more likely a label.
    exponent = rf"(?:[eE][-+−]?\d+|[dD][-+]\d+)?|\d*[{decimal}]\d+[dD]\d+"
    # It leaves out the letter before an exponent of three digits.
    exponent += rf"|\d?[{decimal}]\d{{3,}}[-+][1-3]\d\d"
    return re.compile(
        rf"[-+−–]?(?:{digits}{exponent}|{grouped}(?:[{decimal}]\d*)?|(?ai:inf(?:inity)?)|∞)"
    )


_NUMBER = {decimal: _pattern(decimal) for decimal in OTHER_MARK}
_TO_PYTHON = {
    decimal: str.maketrans({**_SIGNS, **dict.fromkeys(other + _SPACERS), decimal: "."})
    for decimal, other in OTHER_MARK.items()
}


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def is_number(cell: str) -> bool:
    return bool(_NUMBER["."].fullmatch(cell) or _NUMBER[","].fullmatch(cell))


def parse_number(cell: str, decimal: str) -> float | None:
    """The value of a cell under one decimal mark, or None if it is then no number."""
    if not _NUMBER[decimal].fullmatch(cell):
        return None
    text = cell.translate(_TO_PYTHON[decimal])
    return float(text if text[-4:-3] not in "+-" else _BARE_EXPONENT.sub("e", text))


def is_ambiguous(cell: str) -> bool:
    """Whether the decimal mark changes a cell's value, as it does for 1,234."""
    marked = "," in cell or "." in cell
    return marked and all(number.fullmatch(cell) for number in _NUMBER.values())


def decimal_shown(cells: Iterable[str]) -> str | None:
    """The decimal mark of the first cell that is a number under only one of the two."""
    for cell in cells:
        if "," in cell or "." in cell:
            marks = [mark for mark, number in _NUMBER.items() if number.fullmatch(cell)]
            if len(marks) == 1:
                return marks[0]
    return None


def unit_shown(cells: Iterable[str]) -> str:
    """What most of the cells have after a number, as "2.5 mV" and "40%" do, if most have any."""
    filled = [cell for cell in cells if not is_missing(cell)]
    matches = filter(None, map(_WITH_UNIT.fullmatch, filled))
    units = Counter(match[2] for match in matches if is_number(match[1]))
    return units.most_common(1)[0][0] if 2 * units.total() > len(filled) else ""
