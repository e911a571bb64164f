"""The files that `curvewise fit` writes."""

import re
import shlex
from collections.abc import Iterable
from functools import partial
from typing import Any

import click

import curvewise as cw
from curvewise.cli import writing
from curvewise.cli.options import Options, option, section
from curvewise.cli.questions import span_of
from curvewise.errors import InputError

_FIGURE = "--plot, --report"

product_options = section(
    "Files to write",
    option("--save", "FILE", "The fit as JSON, for `curvewise predict`."),
    option("--report", "FILE", "A self-contained HTML page."),
    option("--plot", "FILE", "The data, curve and residuals: .png, .pdf or .svg."),
    option("--profile", "NAME FILE", "A picture of a parameter's profile.", nargs=2),
    option("--ellipse", "A B FILE", "A picture of two parameters' joint regions.", nargs=3),
    option("--logx", None, "Draw x on a logarithmic axis.", needs=_FIGURE),
    option("--logy", None, "Draw y on a logarithmic axis.", needs=_FIGURE),
    option("--panels", None, "Give each of the --groups a panel, on pages.", needs="--plot"),
    option("--components", None, "Draw each term of the model.", needs=_FIGURE),
    option("--xlabel", "TEXT", "The label of the x axis.", needs=_FIGURE),
    option("--ylabel", "TEXT", "The label of the y axis.", needs=_FIGURE),
    option("--plot-span", "A B", "Draw the curve from A to B.", nargs=2, needs=_FIGURE),
)


def file_name(parts: Iterable[str]) -> str:
    """What stands for {} in the paths of a curve with these labels."""
    return re.sub(r"[^\w-]+", "_", "-".join(parts))


def paths_for(options: Options, curves: list[str]) -> dict[str, list[str]]:
    """By option, the path of each of these curves."""
    templates = _paths_of(options, "{}")
    for flag, template in templates.items():
        if len(curves) > 1 and "{}" not in template:
            raise InputError(f"There are {len(curves)} curves, so --{flag} needs {{}} in its name.")
    return {flag: [_paths_of(options, curve)[flag] for curve in curves] for flag in templates}


def _paths_of(options: Options, curve: str) -> dict[str, str]:
    """By option, with the curve's name in place of {}."""
    typed = {flag: options[flag] for flag in ("save", "report", "plot")}
    typed |= {flag: options[flag] and options[flag][-1] for flag in ("profile", "ellipse")}
    return {flag: path.replace("{}", curve) for flag, path in typed.items() if path is not None}


def look_of(options: Options) -> dict[str, Any]:
    """The arguments of `plot`."""
    names = ("level", "logx", "logy", "components", "xlabel", "ylabel")
    span = span_of(options["plot_span"], "--plot-span")
    return {name: options[name] for name in names} | {"span": span}


def write_products(
    fit: "cw.Fit", answers: list["cw.Estimate"], curve: str, options: Options
) -> None:
    paths, look = _paths_of(options, curve), look_of(options)
    if "save" in paths:
        fit.save(paths["save"])
    if "report" in paths:
        call = shlex.join(["curvewise", *click.get_current_context().obj])
        writing.draw_off_screen()
        fit.report(paths["report"], call=call, estimates=answers, **look)
    if options["panels"]:
        from curvewise.display.figures import count_panels
        from curvewise.display.panels import count_pages

        pages = count_pages(count_panels(fit))
        writing.save_pages(lambda page: fit.plot(page=page, **look), pages, paths["plot"])
    elif "plot" in paths:
        writing.save_figure(partial(fit.plot, **look), paths["plot"])
    if "profile" in paths:
        draw = partial(fit.plot_profile, options["profile"][0], options["level"])
        writing.save_figure(draw, paths["profile"])
    if "ellipse" in paths:
        writing.save_figure(partial(fit.plot_ellipse, *options["ellipse"][:2]), paths["ellipse"])
