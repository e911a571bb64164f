"""The cells of a table of many fits, which leave out the numbers that the data do not determine."""

import math
from typing import Any

from curvewise.present.listing import Rounded, rounded
from curvewise.present.numbers import plain_number
from curvewise.regression.solution import Finding

SUFFIXES = ("", "_stderr", "_lower", "_upper")
_UNDETERMINED = "n/d"
KEY = "In brackets, {} intervals. n/d: the data do not determine it."


def estimate_cells(value: float, stderr: float, lower: float, upper: float) -> list[Any]:
    cells = _numbers(value, stderr, lower, upper)
    if stderr == math.inf and not (math.isfinite(upper - lower) and lower != 0):
        cells[0] = Rounded(value, _UNDETERMINED)
    return cells


def dose_cells(numbers: Any, doses: tuple[float, float]) -> list[Any]:
    """`estimate_cells` of a place along x, which beyond the `doses` reads as a limit."""
    if not (limit := limit_of(numbers[0], doses)):
        return _numbers(*numbers)
    # A curve that shows no effect at all must not pass for that of a very potent drug.
    is_vague = numbers[0] < doses[0] and not numbers[3] < doses[1]
    return [_UNDETERMINED if is_vague else limit, None, *map(_short, numbers[2:])]


def brief_cell(cells: list[Any]) -> str:
    """Such as "0.033 (0.016 to 0.162)"."""
    value, _, lower, upper = (getattr(cell, "text", cell) for cell in cells)
    return f"{value} ({lower} to {upper})" if value else ""


def _numbers(value: float, stderr: float, lower: float, upper: float) -> list[Any]:
    """Rounded to the error, or to the nearer limit where the error says little."""
    if math.isnan(value):
        return [Rounded(math.nan, "")] * 4
    error = min((e for e in (stderr, value - lower, upper - value) if e > 0), default=0.0)
    error = min(error, abs(value)) if error < stderr or stderr == math.inf else error
    own, _, *limits = rounded(value, error, lower, upper)
    # Digits down to the error would be many for a far limit, and none for one near zero.
    near, far = 0.1 * error, 1e3 * (abs(value) + error)
    limits = [each if near < abs(each.value) < far else _short(each.value) for each in limits]
    return [own, rounded(value, stderr)[1], *(limits if stderr else [own, own])]


def _short(number: float) -> Rounded:
    return Rounded(number, plain_number(number, 2))


def limit_of(value: float, doses: tuple[float, float]) -> str:
    """Such as "> 10"; empty for a value among the doses."""
    if value > doses[1]:
        return f"> {plain_number(doses[1])}"
    return f"< {plain_number(doses[0])}" if value < doses[0] else ""


def beyond_doses(name: str, value: float, doses: tuple[float, float]) -> tuple[Finding, ...]:
    if not (limit := limit_of(value, doses)):
        return ()
    message = f"The midpoint lies beyond the data ({name} {limit}), so its value is a guess."
    return (Finding("beyond_range", message),)
