"""Turns what users type into the arguments of the library."""

import datetime
import re
from collections.abc import Callable, Iterable
from typing import Any

import curvewise as cw
from curvewise.errors import InputError, suggest

_WORDS = {"true": True, "false": False, "none": None}
# A comma inside the brackets of a group's name, or of a function, does not end an item.
_COMMA = re.compile(r",(?![^\[]*\]|[^(]*\))")


def items(typed: Iterable[str]) -> list[str]:
    """From an option that may be repeated, and may hold a list each time."""
    return [item.strip() for text in typed for item in _COMMA.split(text) if item.strip()]


def number(text: str, option: str) -> float:
    try:
        return float(text.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        raise InputError(f"{option} needs a number, such as 2.5, not {text!r:.60}.") from None


def position(text: str, option: str) -> Any:
    """A value of x: a number or an ISO date."""
    if not re.match(r"\s*\d{4}-\d", text):
        return number(text, option)
    try:
        date = datetime.datetime.fromisoformat(text.strip())
    except ValueError:
        raise InputError(f"{option} needs a date such as 2024-03-31, not {text!r:.60}.") from None
    return date.astimezone(datetime.UTC).replace(tzinfo=None) if date.tzinfo else date


def number_or_formula(text: str, option: str) -> float | str:
    try:
        return number(text, option)
    except InputError:
        return text


def stretches(typed: Iterable[tuple[str, str]], option: str) -> list[Any] | None:
    return [[position(end, option) for end in ends] for ends in typed] or None


def prior_of(text: str | None) -> Any:
    if text is None or text.lower() == "none":
        return None
    if text.lower() in ("auto", "ard"):
        return text.lower()
    if "=" in text.partition(":")[0]:
        return by_name([text], "--prior", "r=normal:0.75:2.5e-5", lambda each, _: prior_of(each))
    if path := file_named(text, "posterior"):
        return load_fit(path).posterior
    kinds = {"ridge": "Ridge", "lasso": "Lasso", "normal": "Normal"}
    return _constructed(text, "--prior", kinds, "ridge:0.1, lasso:cv or normal:0:4", "auto", "ard")


def solver_of(text: str | None) -> Any:
    kinds = {"gd": "GradientDescent", "sgd": "SGD"}
    return text and _constructed(text, "--solver", kinds, "gd or sgd:0.05:decay=100")


def noise_of(text: str) -> Any:
    if not (path := file_named(text, "covariance")):
        names = [name.strip() for name in text.lower().split(",")]
        return names if names[1:] else names[0]
    import numpy as np

    table = cw.read(path)
    return cw.Covariance(np.column_stack([table.numbers(index) for index in table.data_columns]))


def file_named(text: str | None, kind: str) -> str | None:
    """The FILE of `kind:FILE`."""
    name, _, path = (text or "").partition(":")
    return path if name.lower() == kind else None


def load_fit(path: str) -> "cw.Fit | Any":
    """A saved fit, or the fit so far of a saved stream."""
    loaded = cw.load(path)
    return loaded if isinstance(loaded, cw.Curve) else loaded.fit()


def by_name(
    typed: Iterable[str], option: str, example: str, convert: Callable[[str, str], Any]
) -> dict[str, Any] | None:
    """From items such as name=value."""
    found = {}
    for item in items(typed):
        name, _, value = (piece.strip() for piece in item.rpartition("="))
        if not name:
            raise InputError(f"Cannot read {item!r:.60} in {option}. Write it like {example}.")
        if name in found:
            raise InputError(f"{option} names {name!r} twice. Keep one.")
        found[name] = convert(value, option)
    return found or None


def limits(text: str, option: str) -> tuple[float | None, ...]:
    ends = text.split(":")
    if len(ends) != 2:
        raise InputError(f"{option} needs LOW:HIGH, as in a=0:10 or tau=0:, not {text!r:.60}.")
    return tuple(number(end, option) if end.strip() else None for end in ends)


def _constructed(text: str, option: str, kinds: dict[str, str], example: str, *others: str) -> Any:
    """`kind:value:name=value` stands for the call `Kind(value, name=value)`."""
    kind, *pieces = (piece.strip() for piece in text.lower().split(":"))
    if kind not in kinds:
        raise InputError(f"{option} cannot be {kind!r:.60}. {suggest(kind, [*others, *kinds])}")
    settings = [piece.rpartition("=") for piece in pieces]
    values = [_setting(value) for name, _, value in settings if not name]
    named = {name.replace("-", "_"): _setting(value) for name, _, value in settings if name}
    try:
        return getattr(cw, kinds[kind])(*values, **named)
    except TypeError:
        raise InputError(f"Cannot read {option} {text!r:.60}. Write it like {example}.") from None


def _setting(text: str) -> Any:
    if "," in text:
        return [_setting(piece) for piece in text.split(",")]
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return _WORDS.get(text, text)
