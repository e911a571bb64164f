"""The questions behind a fit: derived quantities, inverse prediction, slopes and areas."""

from collections.abc import Iterator
from typing import Any

import click

import curvewise as cw
from curvewise.cli.options import option, section
from curvewise.cli.parsing import items, number, position

_LEVEL = click.FloatRange(0, 1, min_open=True, max_open=True)

question_options = section(
    "Questions, each of which may be repeated",
    option("--derive", "[NAME=]FORMULA", "A function of the parameters.", multiple=True),
    option("--invert", "Y", "The x at which a new reading Y was taken.", multiple=True),
    option("--derivative", "X", "The slope of the curve at X.", multiple=True),
    option("--integral", "A B", "The area under the curve from A to B.", multiple=True, nargs=2),
    option("--new-sigma", "S", "Standard deviation of new readings.", type=float),
    option("--group", "NAME", "The group that is asked about."),
    option("--level", "P", "Of intervals and bands. Default: 0.95.", type=_LEVEL, default=0.95),
)


def has_questions(options: dict[str, Any]) -> bool:
    return any(options[name] for name in ("derive", "invert", "derivative", "integral"))


def where_asked(options: dict[str, Any]) -> dict[str, Any]:
    """The keywords that every question about the curve takes."""
    group = {} if options["group"] is None else {"group": options["group"]}
    return {"level": options["level"], **group}


def answers(fit: Any, options: dict[str, Any]) -> list[Any]:
    """An `Estimate` for each question, named as it was asked."""
    return [
        cw.Estimate(name, each.value, each.stderr, each.interval, each.level)
        for name, each in _asked(fit, options)
    ]


def _asked(fit: Any, options: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    where = where_asked(options)
    for text in options["derive"]:
        name, _, formula = text.partition("=")
        yield name.strip(), fit.derive(formula or name, level=options["level"])
    for text in items(options["invert"]):
        reading = number(text, "--invert")
        yield f"x at {text}", fit.invert(reading, sigma=options["new_sigma"], **where)
    for text in items(options["derivative"]):
        yield f"slope at {text}", fit.derivative(position(text, "--derivative"), **where)
    for ends in options["integral"]:
        low, high = (position(end, "--integral") for end in ends)
        yield "integral from {} to {}".format(*ends), fit.integral(low, high, **where)
