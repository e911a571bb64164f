"""Splits delimited text into cells, and reads the plain decimal numbers among them.

Whatever is not plain, a cell or a whole line, is only pointed out, for the general reader.
"""

from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from curvewise.kernels.arrays import IntMatrix, Layout, Matrix, OutIntVector, OutMatrix
from curvewise.kernels.compensated import exact_sum, multiply_add
from curvewise.kernels.compiling import BORROW, kernel, routine

Bytes: TypeAlias = Annotated[NDArray[np.uint8], Layout("uint8", 1)]
OutSpans: TypeAlias = Annotated[NDArray[np.int64], Layout("int64", 3, writable=True)]
# Positions are unsigned, which spares the test for wraparound. So are digits, for a 19th.
Unsigned: TypeAlias = Any

# Within this power of ten, neither part of a product can overflow or lose digits.
MAX_POWER = 280
# What to do with a cell that has no slot, and with one that is not to be read as a number.
IGNORE, REQUIRE_BLANK, AS_TEXT = -1, -2, -1

_TAB, _NEWLINE, _RETURN, _SPACE, _QUOTE, _HASH, _PLUS, _MINUS, _POINT, _ZERO = b'\t\n\r "#+-.0'
_EXPONENT, _LOWER_CASE = ord("e"), 32
_ONE, _TEN = np.uint64(1), np.uint64(10)


@routine(BORROW, inline=True)
def _rounded(digits: Unsigned, power: int, powers: Matrix) -> float:
    """digits * 10^power, correctly rounded; or NaN if 100 bits cannot settle the rounding."""
    if abs(power) > MAX_POWER:
        return np.nan
    high, low = exact_sum(
        2048.0 * int(np.int64(digits >> np.uint64(11))), int(np.int64(digits) & 2047)
    )
    line = np.uint64(power + MAX_POWER)
    value, rest = multiply_add(high, low, powers[line, 0], powers[line, 1], 0.0, 0.0)
    doubt = value * 2.0**-90
    above = value + (rest + doubt)
    return above if above == value + (rest - doubt) else np.nan


@routine(BORROW, inline=True)
def _digits(text: Bytes, at: Unsigned, digits: Unsigned) -> tuple[Unsigned, Unsigned, Any]:
    """Append a run of digits: where it ends, the new number, and whether that fits 64 bits."""
    while at + np.uint64(8) <= len(text) and digits < np.uint64(10**11):
        word = np.uint64(0)
        for i in range(8):
            word |= np.uint64(text[at + np.uint64(i)]) << np.uint64(8 * i)
        word ^= np.uint64(0x3030303030303030)
        if (word | (word + np.uint64(0x7676767676767676))) & np.uint64(0x8080808080808080):
            break
        # Eight digits at once: neighbours join into pairs, then fours, then one number.
        word = (word * _TEN + (word >> np.uint64(8))) & np.uint64(0x00FF00FF00FF00FF)
        word = (word * np.uint64(100) + (word >> np.uint64(16))) & np.uint64(0x0000FFFF0000FFFF)
        word = (word * np.uint64(10**4) + (word >> np.uint64(32))) & np.uint64(0xFFFFFFFF)
        at, digits = at + np.uint64(8), digits * np.uint64(10**8) + word
    fits = True
    while text[at] ^ _ZERO < 10:
        fits &= digits < np.uint64(10**18)
        at, digits = at + _ONE, digits * _TEN + np.uint64(text[at] ^ _ZERO)
    return at, digits, fits


@routine(BORROW, inline=True)
def _number(text: Bytes, start: Unsigned, mark: int, powers: Matrix) -> tuple[Unsigned, float]:
    """Where the number at `start` ends, and its value or NaN."""
    negative = text[start] == _MINUS
    first = start + np.uint64(negative | (text[start] == _PLUS))
    at, digits, valid = _digits(text, first, np.uint64(0))
    count, power = np.int64(at - first), 0
    if text[at] == mark:
        first = at + _ONE
        at, digits, fits = _digits(text, first, digits)
        power, valid = -int(np.int64(at - first)), valid & fits
    valid &= count - power > 0
    if text[at] | _LOWER_CASE == _EXPONENT:
        sign = text[at + _ONE]
        first = at + _ONE + np.uint64((sign == _MINUS) | (sign == _PLUS))
        at, exponent, _ = _digits(text, first, np.uint64(0))
        valid &= 0 < np.int64(at - first) < 5
        power += int(np.int64(exponent)) * (-1 if sign == _MINUS else 1)
    value = _rounded(digits, power, powers) if valid else np.nan
    return at, value * (1 - 2 * negative)


@routine(BORROW, inline=True)
def _past_padding(text: Bytes, at: Unsigned, separator: int) -> Unsigned:
    while text[at] == _SPACE or (text[at] == _TAB and separator != _TAB):
        at += _ONE
    return at


@routine(BORROW, inline=True)
def _ends_line(letter: int) -> bool:
    return (letter == _NEWLINE) | (letter == _RETURN)


@routine(BORROW, inline=True)
def _ends_cell(letter: int, closer: int) -> bool:
    return (letter == closer) | _ends_line(letter) | ((closer == _SPACE) & (letter == _TAB))


@kernel(BORROW)
def split_rows(
    text: Bytes,
    separator: int,
    roles: IntMatrix,
    leading: int,
    powers: Matrix,
    numbers: OutMatrix,
    spans: OutSpans,
    lines: OutIntVector,
) -> tuple[int, int, bool]:
    """Read text that ends with a line end. Gives the rows, the lines, and whether all was plain.

    A space as `separator` stands for any run of spaces and tabs. `roles` has a slot and a decimal
    mark for each cell of a row. A cell goes to `numbers[slot, row]`, or that is NaN and
    `spans[slot, row]` holds its place. The last slot does the same for the line: it is NaN
    unless the line has the right cells, and cell number `leading` starts like a number.
    """
    at, row, line, all_plain = np.uint64(0), 0, 0, True
    while at < len(text):
        line_start, cell, plain = at, 0, True
        while not _ends_line(text[line_start]):
            slot, mark = (
                (roles[cell, 0], roles[cell, 1]) if cell < len(roles) else (REQUIRE_BLANK, AS_TEXT)
            )
            at = _past_padding(text, at, separator)
            closer = _QUOTE if text[at] == _QUOTE else separator
            at = start = at + np.uint64(closer == _QUOTE)
            if cell == leading:
                first = text[start + np.uint64((text[start] == _MINUS) | (text[start] == _PLUS))]
                plain &= (first ^ _ZERO < 10) | ((first == _POINT) & (mark == _POINT))
            value = np.nan
            if mark != AS_TEXT:
                at, value = _number(text, at, mark, powers)
                if closer != _SPACE:
                    at = _past_padding(text, at, separator)
            while not _ends_cell(text[at], closer):
                plain &= (text[at] != _HASH) & (text[at] != _QUOTE)
                at, value = at + _ONE, np.nan
            if slot >= 0:
                numbers[slot, row] = value
                if value != value:
                    spans[slot, row, 0], spans[slot, row, 1], all_plain = start, at, False
            plain &= (slot != REQUIRE_BLANK) | (at == start)
            if closer == _QUOTE:
                closed = text[at] == _QUOTE
                at += np.uint64(closed)
                plain &= closed & _ends_cell(text[at], separator)
            if separator == _SPACE:
                plain &= at > start or closer == _QUOTE
                at = _past_padding(text, at, separator)
            cell += 1
            if _ends_line(text[at]):
                break
            at += np.uint64(separator != _SPACE)
        if cell:
            numbers[-1, row], lines[row] = 0.0, line
            if not plain or cell < len(roles):
                numbers[-1, row], all_plain = np.nan, False
                spans[-1, row, 0], spans[-1, row, 1] = line_start, at
            row += 1
        pair = text[at] == _RETURN and at + _ONE < len(text) and text[at + _ONE] == _NEWLINE
        at, line = at + _ONE + np.uint64(pair), line + 1
    return row, line, all_plain
