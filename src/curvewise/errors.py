"""The two errors that curvewise raises, and help in wording them."""

from collections.abc import Iterable
from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """The input cannot be used. The message names the cause and the way out."""


class FitError(RuntimeError):
    """The input was usable, but no trustworthy fit was found."""


def suggest(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to a mistyped name, or else lists the choices."""
    from difflib import get_close_matches

    choices = list(choices)
    if nearest := get_close_matches(name, choices, n=1):
        return f"Did you mean {nearest[0]!r}?"
    more = ", ..." if len(choices) > 20 else "."
    return f"Choose from {', '.join(map(repr, choices[:20]))}{more}"


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {error.name}. Install it by running "
            f'pip install ".[{extra}]" in the curvewise folder.',
            name=error.name,
        ) from error
