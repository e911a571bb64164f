"""`curvewise fit`."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import click

import curvewise as cw
from curvewise.cli import many, output, problem, writing
from curvewise.cli.columns import column_options, open_table, reader_options
from curvewise.cli.options import Command, Options, option, section
from curvewise.cli.products import file_name, paths_for, product_options, write_products
from curvewise.cli.questions import answers, question_options
from curvewise.cli.systems import columns_for, convolved, model_of
from curvewise.cli.wording import as_options
from curvewise.errors import FitError, InputError
from curvewise.present.listing import Listing, rounded
from curvewise.present.progress import progress
from curvewise.present.wording import counted

_EXAMPLES = """\b
Examples:
  curvewise fit run.csv
  curvewise fit run.csv -x t -y volts --sigma dv --model poly:2 --plot run.png
  curvewise fit run.csv --model "a*exp(-t/tau) + c" --derive "half_life=tau*log(2)"
  curvewise fit counts.xlsx --sheet 2 --model decay --noise poisson --report fit.html
  curvewise fit standards.csv --model line --invert 0.42 --save line.json
  curvewise fit run.csv --model "A' = -k1*A; B' = k1*A - k2*B; B(0) = 0"
  curvewise fit plate.csv --by drug --model hill --logx --plot curves.pdf
  curvewise fit plate.csv -y all --model hill --format csv > table.csv
  curvewise fit runs/*.csv --model decay --plot "plots/{}.png"
"""

_Outcome = tuple["cw.Fit", list["cw.Estimate"]]


class _Curve(NamedTuple):
    """One y of one file. `name` tells it from the others."""

    file: str
    name: str
    columns: dict[str, Any]


@click.command("fit", cls=Command, epilog=_EXAMPLES)
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@section(
    "Model",
    option(
        "-m --model",
        "M",
        'A formula such as "a*exp(-x/tau)"; a name such as line, decay, gaussian or hill; or a '
        "basis such as poly:3, splines:20, linear or poly:1+fourier:2:365.25. "
        "Several responses or differential equations go between semicolons. "
        "Default: the data choose.",
        default="auto",
    ),
    option(
        "--convolve",
        "COL|FILE",
        "Convolve the model with this response (a file's last column), and add a constant, c0.",
        needs="--model",
    ),
)
@column_options
@many.options
@problem.fitting_options
@question_options
@section(
    "What to print",
    option("--json as_json", None, "The whole fit as JSON."),
    output.FORMAT,
    option("--bootstrap", "K", "Check the errors by K refits to resampled residuals.", type=int),
    option("--each", None, "A row for each file of a quoted pattern."),
)
@product_options
@reader_options
def command(files: tuple[str, ...], **options: Any) -> None:
    """Fit a curve to the columns of a file.

    FILE is text, a workbook or Parquet, or - for standard input. A quoted pattern such as
    "runs/*.csv" is read as one table. Several files, or several y (-y a,b or -y all), are fitted
    one by one and give one table; {} in the name of an output file then stands for each curve.
    """
    if options["labels"]:
        many.fit_by(files, options)
        return
    curves = _plan(files, options)
    is_table = len(curves) > 1 or options["each"] or options["y"] == ("all",)
    if is_table and options["bootstrap"] is not None:
        raise InputError("--bootstrap checks one fit at a time. Give one file and one y.")
    has_intervals = any(options[name] for name in ("as_json", "plot", "report", "profile"))
    if is_table and options["level"] != 0.95 and not has_intervals:
        raise InputError("--level has no effect on a table of many fits, which gives errors.")
    paths = paths_for(options, [curve.name for curve in curves])
    writing.check_outputs([*files, *problem.other_inputs(options)], **paths)
    arguments = {"model": model_of(options["model"]), **problem.fitting_arguments(options)}

    def run(curve: _Curve) -> _Outcome:
        model = convolved(arguments["model"], curve.columns["data"], options)
        fit = cw.fit(**curve.columns, **arguments | {"model": model})
        found = answers(fit, options)
        write_products(fit, found, curve.name, options)
        return fit, found

    with problem.scheduler(options):
        if is_table:
            _fit_each(curves, run, options)
        else:
            _print_one(*run(curves[0]), curves[0].columns["data"].description, options)


def _plan(files: tuple[str, ...], options: Options) -> deque[_Curve]:
    if options["each"]:
        from curvewise.data.tables.storage import find_paths

        files = tuple(path for name in files for path in find_paths(name))
    curves: deque[_Curve] = deque()
    for file in files:
        table = open_table(file, options)
        choices = columns_for(model_of(options["model"]), table, options)
        for columns in choices:
            parts = [Path(file).stem] if len(files) > 1 or len(choices) == 1 else []
            parts += [columns["y"]] if len(choices) > 1 else []
            curves.append(_Curve(file, file_name(parts), columns))
    return curves


def _print_one(
    fit: "cw.Fit", found: list["cw.Estimate"], description: str, options: Options
) -> None:
    from curvewise.display.summary import estimate_table, title_of

    level, draws = options["level"], options["bootstrap"]
    check = None if draws is None else fit.bootstrap(draws, seed=options["seed"])
    dropped = f", less {fit.dropped:,} with a missing value" if fit.dropped else ""
    output.remark(f"{description}; fitted {title_of(fit.rows)}{dropped}")
    if options["as_json"]:
        more = {}
        if check:
            errors = {"stderr": check.stderr, "interval": check.interval(level)}
            more["bootstrap"] = errors | {"failed": check.failed}
        output.print_json(output.as_record(fit, found, **more))
        return
    asked = [estimate_table(found, "quantity", level)] if found else []
    checked = [check.table(level)] if check else []
    if options["form"]:
        for finding in fit.findings:
            output.remark(f"! {as_options(finding.message)} [{finding.code}]")
        output.print_tables(options["form"], *_joined(fit.table(level), asked), *checked)
    else:
        summary = fit.summary(level)
        failures = [f"{check.failed:,} refits failed."] if check and check.failed else []
        tables, notes = [*summary.tables, *asked, *checked], [*summary.notes, *failures]
        output.print_summary(replace(summary, tables=tables, notes=notes))


def _joined(own: Listing, asked: list[Listing]) -> list[Listing]:
    """Answers go under the parameters. An average has none: its table is of its members."""
    if asked and own.header[1:] == asked[0].header[1:]:
        return [Listing(own.header, own.rows + asked[0].rows)]
    return asked or [own]


def _fit_each(curves: deque[_Curve], run: Callable[[_Curve], _Outcome], options: Options) -> None:
    """Print a row for each curve, even if some fail. Only records are kept, to free the data."""
    describe: Any = output.as_record if options["as_json"] else _cells
    records: list[dict[Any, Any]] = []
    failures = []
    total, first = len(curves), curves[0].columns["data"]
    with progress("Fitting", total) as report:
        while curves:
            curve = curves.popleft()
            y = curve.columns["y"]
            names = {"file": curve.file, "y": y if isinstance(y, str) else " ".join(y)}
            try:
                records.append(describe(*run(curve), **names))
            except (InputError, FitError) as error:
                records.append(names | {"error": str(error)})
                cause = f"{names['y']} of {curve.file}: {error}"
                failures.append((isinstance(error, InputError), cause))
            report(len(records))
    if len(failures) < total and options["as_json"]:
        output.print_json(records)
    elif len(failures) < total:
        keys = dict.fromkeys(key for record in records for key in record)
        order = sorted(keys, key=lambda key: (key == "error", key == "findings"))
        rows = ([record.get(key) for key in order] for record in records)
        output.print_tables(options["form"] or "text", Listing(list(map("".join, order)), rows))
    if failures:
        is_bad_input, cause = failures[0]
        kind = InputError if is_bad_input else FitError
        raise kind(f"{len(failures)} of {total} fits failed, first {cause}")
    others = len({record["file"] for record in records}) - 1
    output.remark(first.description + f"; and {counted(others, 'more file')}" * (others > 0))


def _cells(fit: "cw.Curve", found: list["cw.Estimate"], **names: str) -> dict[Any, Any]:
    """Parameters have pairs for keys, so that one called n or y displaces nothing."""
    cells: dict[Any, Any] = {**names, "rows": fit.n, "dropped": fit.dropped}
    if not isinstance(fit, cw.Fit):
        cells["model"] = dict(fit.summary().facts)["model"]
        estimates = []
    else:
        estimates = list(zip(fit.names, fit.params, fit.stderr, strict=True))
    estimates += [(each.name, each.value, each.stderr) for each in found]
    for name, value, error in estimates:
        cells[name, ""], cells[name, "_stderr"] = rounded(value, error)
    codes = " ".join(finding.code for finding in fit.findings)
    return cells | {"rss": fit.rss, "findings": codes}
