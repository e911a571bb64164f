"""Numbers written to the digits that their errors justify."""

import math

# Beyond these powers of ten, numbers are written with an exponent.
_SMALLEST, _LARGEST = -4, 6


def with_error(value: float, error: float, *others: float) -> list[str]:
    """The value, its error to two digits, and any others, all to the same decimal place."""
    if not (0 < error < math.inf and math.isfinite(value)):
        return [plain_number(number) for number in (value, error, *others)]
    magnitude = _exponent(max(abs(value), error))
    place = _exponent(float(f"{error:.1e}")) - 1
    if magnitude - place > 14:
        return [f"{value:.15g}", f"{error:.1e}", *(f"{other:.15g}" for other in others)]
    shift = 0 if _SMALLEST <= magnitude < _LARGEST or -3 <= place <= 0 else magnitude
    return [_to_place(number, place, shift) for number in (value, error, *others)]


def plain_number(number: float, digits: int = 6) -> str:
    """A number that has no error to be rounded to."""
    if math.isinf(number):
        return "∞" if number > 0 else "-∞"
    return "n/a" if math.isnan(number) else f"{number:.{digits}g}"


def _exponent(number: float) -> int:
    return math.floor(math.log10(number))


def _to_place(number: float, place: int, shift: int) -> str:
    if not math.isfinite(number):
        return plain_number(number)
    # Adding zero turns a negative zero into a plain one.
    mantissa = round(number / 10.0**shift, shift - place) + 0.0
    return f"{mantissa:.{max(shift - place, 0)}f}" + (f"e{shift}" if shift else "")
