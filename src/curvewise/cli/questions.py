"""What can be asked of a fit: derived quantities, inverse prediction, slopes and areas."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import click

import curvewise as cw
from curvewise.cli.options import Options, option, section
from curvewise.cli.parsing import items, number, position
from curvewise.errors import InputError

_LEVEL = click.FloatRange(0, 1, min_open=True, max_open=True)
_OF_CURVE = "--ed, --invert, --derivative, --integral, --at, --grid, FILE"

question_options = section(
    "Questions, of which the first five may be repeated",
    option("--derive", "[NAME=]FORMULA", "A function of the parameters.", multiple=True),
    option("--ed", "P", "The effective dose: 10 for ED10.", multiple=True),
    option(
        "--invert",
        "Y",
        "The x of a new reading Y, or of column Y of predict's FILE.",
        multiple=True,
    ),
    option("--derivative", "X", "The slope of the curve at X.", multiple=True),
    option("--integral", "A B", "The area under the curve from A to B.", multiple=True, nargs=2),
    option("--new-sigma", "S", "Of new readings.", type=float, needs="--invert, --of data"),
    option("--readings", "N", "Of which Y is the mean.", type=int, default=1, needs="--invert"),
    option("--span", "A B", "Where to look, if several x give Y.", nargs=2, needs="--invert"),
    option("--group", "NAME", "The group that is asked about. Default: each.", needs=_OF_CURVE),
    option(
        "--response", "NAME", "The response that is asked about. Default: each.", needs=_OF_CURVE
    ),
    option("--level", "P", "Of intervals and bands. Default: 0.95.", type=_LEVEL, default=0.95),
)


def is_asked(options: Options) -> bool:
    return any(options[name] for name in ("derive", "ed", "invert", "derivative", "integral"))


def span_of(ends: tuple[str, str] | None, flag: str) -> list[Any] | None:
    return None if ends is None else [position(end, flag) for end in ends]


def curves_asked(fit: "cw.Fit", options: Options) -> list[dict[str, Any]]:
    """The `group` and `response` of each curve, as far as the fit has them."""
    names = {"group": fit.rows.group_names, "response": fit.rows.response_names}
    names |= {key: (options[key],) for key in names if options[key] is not None}
    names = {key: each for key, each in names.items() if each}
    return [dict(zip(names, choice, strict=True)) for choice in product(*names.values())]


def require_sigma(fit: "cw.Fit", sigma: Any) -> None:
    if sigma is None and fit.rows.sigma_per_row:
        raise InputError("Each fitted row had its own sigma, so new readings need --new-sigma.")


def answers(fit: "cw.Fit", options: Options) -> list["cw.Estimate"]:
    """An `Estimate` for each question, named as it was asked."""
    named = []
    for text in options["derive"]:
        name, _, formula = text.partition("=")
        named.append((name.strip(), fit.derive(formula or name, level=options["level"])))
    for curve in curves_asked(fit, options):
        suffix = f" [{', '.join(curve.values())}]" if curve else ""
        named += [(name + suffix, each) for name, each in _of_curve(fit, curve, options)]
    return [cw.Estimate(name, e.value, e.stderr, e.interval, e.level) for name, e in named]


def _of_curve(
    fit: "cw.Fit", curve: dict[str, str], options: Options
) -> Iterator[tuple[str, "cw.Estimate"]]:
    where: dict[str, Any] = {"level": options["level"], **curve}
    for text in items(options["ed"]):
        dose = fit.effective_dose(number(text, "--ed"), **where)
        yield dose.name, dose
    for text in items(options["invert"]):
        require_sigma(fit, options["new_sigma"])
        found = fit.invert(
            number(text, "--invert"),
            sigma=options["new_sigma"],
            readings=options["readings"],
            span=span_of(options["span"], "--span"),
            **where,
        )
        yield f"{found.name} where {fit.rows.labels.y or 'y'} is {text}", found
    for text in items(options["derivative"]):
        yield f"slope at {text}", fit.derivative(position(text, "--derivative"), **where)
    for ends in options["integral"]:
        low, high = (position(end, "--integral") for end in ends)
        yield "integral from {} to {}".format(*ends), fit.integral(low, high, **where)
