"""Counts, lists and levels in words."""

from collections.abc import Sequence


def listed(names: Sequence[object], most: int = 12) -> str:
    """Names joined as in a sentence."""
    words = [str(name) for name in names[:most]]
    if len(names) > most:
        words.append(f"{len(names) - most} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def percent(level: float) -> str:
    return f"{100 * level:g}%"
