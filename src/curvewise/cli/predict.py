"""`curvewise predict`."""

from typing import Any

import click

import curvewise as cw
from curvewise.cli import output, questions
from curvewise.cli.columns import open_table, position_of, positions_of, reader_options
from curvewise.cli.options import Command, Options, option, section
from curvewise.cli.parsing import items, load_fit, position
from curvewise.errors import InputError
from curvewise.present.listing import Listing, rounded
from curvewise.present.wording import counted

_MOST_STEPS = 1_000_000
_EXAMPLES = """\b
Examples:
  curvewise predict fit.json --at 0,2.5,10
  curvewise predict fit.json --grid 0 10 101 > curve.csv
  curvewise predict fit.json new.csv -x t --of data
  curvewise predict calibration.json --invert 0.42,0.57
  curvewise predict calibration.json samples.csv --invert absorbance
"""


@click.command("predict", cls=Command, epilog=_EXAMPLES)
@click.argument("saved", metavar="FIT.json")
@click.argument("file", required=False)
@section(
    "Where",
    option(
        "--at",
        "X,X,...",
        "Numbers or ISO dates. With several columns of x, one point each time.",
        multiple=True,
    ),
    option(
        "--grid",
        "A B N",
        "N even steps from A to B.",
        type=(str, str, click.IntRange(2, _MOST_STEPS)),
    ),
    option(
        "-x",
        "COL",
        "Columns of FILE. Default: those that were fitted.",
        multiple=True,
        needs="FILE",
    ),
    option("--sigma", "COL", "The column with the sigma of each new reading.", needs="FILE"),
    option(
        "--of",
        "curve|data",
        "The band for the true curve (the default), or for new readings.",
        type=click.Choice(["curve", "data"]),
        default="curve",
        needs="FILE, --at, --grid",
    ),
)
@questions.question_options
@section("Output", output.FORMAT)
@reader_options
def command(saved: str, file: str | None, form: str | None, **options: Any) -> None:
    """Print a saved fit's curve and band, as CSV."""
    column = options["invert"] if file else ()
    is_asked = questions.is_asked(options | {"invert": ()} if file else options)
    if sum(map(bool, [file, options["at"], options["grid"], is_asked])) != 1:
        raise InputError("Give one of FILE, --at, --grid, or questions such as --invert.")
    if options["sigma"] and options["new_sigma"] is not None:
        raise InputError("--sigma and --new-sigma each give the sigma of new readings. Keep one.")
    fit = load_fit(saved)
    if is_asked:
        from curvewise.display.summary import estimate_table

        table = estimate_table(questions.answers(fit, options), "quantity", options["level"])
    elif file and column:
        table = _inverted(fit, file, column, options)
    elif file:
        table = _from_file(fit, file, form, options)
    else:
        table = _band_table(fit, _typed(fit, options), options["new_sigma"], form, options)
    output.print_tables(form or "csv", table)


def _typed(fit: "cw.Fit", options: Options) -> list[Any]:
    """The columns of x, from --at or --grid."""
    count = fit.rows.own_columns
    if options["grid"]:
        low, high = (position(text, "--grid") for text in options["grid"][:2])
        if count > 1 or type(low) is not type(high):
            raise InputError("--grid needs two numbers or two dates, and a fit with one x.")
        steps = options["grid"][2] - 1
        return [[low + (high - low) * step / steps for step in range(steps)] + [high]]
    if count == 1:
        return [[position(text, "--at") for text in items(options["at"])]]
    points = [items([point]) for point in options["at"]]
    if any(len(point) != count for point in points):
        raise InputError(f"The fit has {count} columns of x, so each --at needs {count} values.")
    return [
        list(texts) if levels else [position(text, "--at") for text in texts]
        for texts, levels in zip(zip(*points, strict=True), _levels(fit), strict=True)
    ]


def _levels(fit: "cw.Fit") -> Any:
    return fit.rows.labels.levels or [()] * fit.rows.own_columns


def _from_file(fit: "cw.Fit", file: str, form: str | None, options: Options) -> Listing:
    from curvewise.data.units import require_same_unit

    table, names, count = open_table(file, options).read(), fit.rows.labels.x, fit.rows.own_columns
    chosen = positions_of(table, options["x"])
    if not chosen and len(table.data_columns) == count and not any(name in table for name in names):
        chosen = table.data_columns
    chosen = chosen or [table.index(name) for name in names]
    if len(chosen) != count:
        raise InputError(f"The fit has {counted(count, 'column')} of x. Name as many with -x.")
    for index, unit in zip(chosen, fit.rows.labels.x_units, strict=False):
        require_same_unit(table.names[index], table.units[index], "the fit's x", unit)
    pairs = zip(chosen, _levels(fit), strict=True)
    columns = [(table.text if levels else table.numbers)(index) for index, levels in pairs]
    listing = _band_table(fit, columns, _new_sigma(table, options), form, options)
    output.remark(table.description)
    return listing


def _new_sigma(table: "cw.Table", options: Options) -> Any:
    column = options["sigma"]
    return table.numbers(position_of(table, column)) if column else options["new_sigma"]


def _inverted(fit: "cw.Fit", file: str, column: tuple[str, ...], options: Options) -> Listing:
    """The file's rows, each with the x of its reading."""
    from curvewise.data.units import require_same_unit

    if column[1:] or options["x"]:
        raise InputError("With FILE, --invert names one column of readings, and -x has no use.")
    table = open_table(file, options).read()
    index, sigma = position_of(table, column[0]), _new_sigma(table, options)
    require_same_unit(table.names[index], table.units[index], "the fit's y", fit.rows.labels.y_unit)
    questions.require_sigma(fit, sigma)
    how = {"sigma": sigma, "readings": options["readings"], "level": options["level"]}
    how["span"] = questions.span_of(options["span"], "--span")
    given = [table.text(j).tolist() for j in range(len(table.names))]
    given[index] = [None if y != y else y for y in table.numbers(index).tolist()]
    curves, rows = questions.curves_asked(fit, options), []
    for curve in curves:
        found = fit.invert(table.numbers(index), **how, **curve).table()
        pairs = zip(*given, found.rows, strict=True)
        rows += [(*curve.values(), *own, *row[1:]) for *own, row in pairs]
    output.remark(table.description)
    return Listing([*curves[0], *table.names, *found.header[1:]], rows)


def _band_table(
    fit: "cw.Fit", columns: list[Any], sigma: Any, form: str | None, options: Options
) -> Listing:
    import numpy as np

    from curvewise.data.columns import as_array
    from curvewise.inference.prediction import x_names

    if sigma is not None and options["of"] == "curve":
        raise InputError("A new reading's sigma widens only the band for data. Add --of data.")
    if options["of"] == "data":
        questions.require_sigma(fit, sigma)
    x = {
        name: np.asarray(each) if levels else as_array(each, name)
        for name, each, levels in zip(x_names(fit.rows), columns, _levels(fit), strict=True)
    }
    typed = (np.datetime_as_string(c, "auto") if c.dtype.kind == "M" else c for c in x.values())
    places = list(zip(*(column.tolist() for column in typed), strict=True))
    curves, rows = questions.curves_asked(fit, options), []
    for curve in curves:
        band = fit.band(x, options["level"], options["of"], sigma, **curve)
        results = np.column_stack([band.mean, band.sd, band.lower, band.upper]).tolist()
        if form not in (None, "csv"):
            results = [rounded(*row) for row in results]
        label = curve.values()
        rows += [(*label, *place, *row) for place, row in zip(places, results, strict=True)]
    header = [*x, fit.rows.labels.y or "y", "sd", "lower", "upper"]
    return Listing([*curves[0], *header], rows)
