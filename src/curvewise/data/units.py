"""Units are labels, and are never converted. A clash that is beyond doubt is refused."""

import re

from curvewise.errors import InputError

_PREFIXED = re.compile(
    r"([pnuµμmckMG]?)(m|g|s|A|K|mol|Hz|N|Pa|J|W|V|F|Ω|[Oo]hm|S|T|H|L|l|M|eV|bar|rad)((?:/.+)?)"
)
_TIMES = frozenset({"ns", "us", "ms", "s", "min", "h"})
_MICRO = str.maketrans("µμ", "uu")


def require_same_unit(name: str, unit: str, other_name: str, other_unit: str) -> None:
    """Refuse the likes of mV beside V, min beside s, and % beside V."""
    units = {unit.translate(_MICRO), other_unit.translate(_MICRO)}
    found = [match.groups()[1:] for match in map(_PREFIXED.fullmatch, units) if match]
    is_scaled = len(found) == 2 and found[0] == found[1]
    if len(units) == 2 and (is_scaled or units <= _TIMES or (found and "%" in units)):
        raise InputError(
            f"{name!r} is in {unit}, but {other_name} is in {other_unit}. Units are not "
            f"converted, so give both in {other_unit}."
        )
