"""`curvewise fit`."""

import re
import shlex
from collections import deque
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import click

import curvewise as cw
from curvewise.cli import ARGUMENTS, output, problem
from curvewise.cli.options import Command, option, section
from curvewise.cli.questions import answers, question_options
from curvewise.cli.reading import open_table, reader_options
from curvewise.errors import FitError, InputError
from curvewise.present.listing import Listing
from curvewise.present.progress import progress

_WRITTEN = ("plot", "report", "save")
_EXAMPLES = """\b
Examples:
  curvewise fit run.csv
  curvewise fit run.csv -x t -y volts --sigma dv --model poly:2 --plot run.png
  curvewise fit run.csv --model "a*exp(-t/tau) + c" --derive "half_life=tau*log(2)"
  curvewise fit counts.xlsx --sheet 2 --model decay --noise poisson --report fit.html
  curvewise fit standards.csv --model line --invert 0.42 --save line.json
  curvewise fit plate.csv -y all --model hill --format csv > table.csv
  curvewise fit runs/*.csv --model decay --plot "plots/{}.png"
"""


class _Curve(NamedTuple):
    """One y of one file. `name` tells it from the others."""

    file: str
    name: str
    columns: dict[str, Any]

    def path(self, template: str) -> str:
        return template.replace("{}", self.name)


@click.command("fit", cls=Command, epilog=_EXAMPLES)
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@section(
    "Model",
    option(
        "-m --model",
        "M",
        'A formula such as "a*exp(-x/tau)"; a name such as line, decay, gaussian or hill; or a '
        "basis such as poly:3, splines:20, linear or poly:1+fourier:2:365.25. "
        "Default: the data choose.",
        default="auto",
    ),
)
@problem.column_options
@problem.fitting_options
@question_options
@section(
    "Output",
    option("--json as_json", None, "Print the whole fit as JSON.", is_flag=True),
    output.FORMAT,
    option("--plot", "FILE", "Draw the fit: .png, .pdf or .svg."),
    option("--report", "FILE", "Write a self-contained HTML page."),
    option("--save", "FILE", "Save the fit as JSON, for `curvewise predict`."),
    option("--logx", None, "Draw x on a logarithmic axis.", is_flag=True),
    option("--logy", None, "Draw y on a logarithmic axis.", is_flag=True),
    option("--components", None, "Draw each term of the model.", is_flag=True),
    option("--each", None, "Fit the files of a quoted pattern one by one.", is_flag=True),
)
@reader_options
def command(files: tuple[str, ...], **options: Any) -> None:
    """Fit a curve to the columns of a file.

    FILE is text, a workbook or Parquet, or - for standard input. A quoted pattern such as
    "runs/*.csv" is read as one table. Several files, or several y (-y a,b or -y all), are fitted
    one by one and give one table; {} in the name of an output file then stands for each curve.
    """
    output.refuse_two_forms(options)
    curves = _plan(files, options)
    paths = {
        flag: _paths(flag, options[flag], curves) for flag in _WRITTEN if options[flag] is not None
    }
    output.check_outputs([*files, *problem.other_inputs(options)], **paths)
    arguments = {"model": options["model"], **problem.fitting_arguments(options)}

    def run(curve: _Curve) -> tuple[Any, list[Any]]:
        fit = cw.fit(**curve.columns, **arguments)
        found = answers(fit, options)
        _write(fit, found, {flag: curve.path(options[flag]) for flag in paths}, options)
        return fit, found

    with problem.cluster(options):
        if len(curves) > 1 or options["each"] or options["y"] == ("all",):
            _fit_each(curves, run, options)
        else:
            _print_one(*run(curves[0]), curves[0].columns["data"], options)


def _plan(files: tuple[str, ...], options: dict[str, Any]) -> deque[_Curve]:
    if options["each"] and "-" not in files:
        from curvewise.data.tables.storage import find_files

        files = tuple(stored.name for name in files for stored in find_files(name))
    curves: deque[_Curve] = deque()
    for file in files:
        table = open_table(file, options)
        choices = list(problem.column_arguments(table, options))
        for columns in choices:
            parts = [Path(file).stem] if len(files) > 1 or len(choices) == 1 else []
            parts += [columns["y"]] if len(choices) > 1 else []
            curves.append(_Curve(file, re.sub(r"[^\w-]+", "_", "-".join(parts)), columns))
    return curves


def _paths(flag: str, template: str, curves: deque[_Curve]) -> list[str]:
    if len(curves) > 1 and "{}" not in template:
        raise InputError(
            f"There are {len(curves)} curves, so --{flag} needs {{}} in its name to stand for each."
        )
    return [curve.path(template) for curve in curves]


def _write(fit: Any, found: list[Any], paths: dict[str, str], options: dict[str, Any]) -> None:
    look = {name: options[name] for name in ("level", "logx", "logy", "components")}
    if "save" in paths:
        fit.save(paths["save"])
    if "plot" in paths:
        output.save_figure(lambda: fit.plot(**look), paths["plot"])
    if "report" in paths:
        call = shlex.join(["curvewise", *click.get_current_context().meta[ARGUMENTS]])
        output.draw_off_screen()
        fit.report(paths["report"], call=call, estimates=found, **look)


def _print_one(fit: Any, found: list[Any], table: Any, options: dict[str, Any]) -> None:
    from curvewise.results.summary import estimate_table, title_of

    level = options["level"]
    dropped = f", less {fit.dropped:,} with a missing value" if fit.dropped else ""
    output.remark(f"{table.description}; fitted {title_of(fit.rows)}{dropped}")
    if options["as_json"]:
        output.print_json(output.as_record(fit, found))
        return
    asked = estimate_table(found, "quantity", level)
    if not options["form"]:
        summary = fit.summary(level)
        output.print_summary(replace(summary, tables=[*summary.tables, *[asked] * bool(found)]))
        return
    for finding in fit.findings:
        output.remark(f"! {finding.message} [{finding.code}]")
    own = fit.table(level)
    if found:  # The table of an average lists its members, among which answers have no place.
        own = asked if hasattr(fit, "members") else Listing(own.header, own.rows + asked.rows)
    output.print_table(own, options["form"])


def _fit_each(curves: deque[_Curve], run: Any, options: dict[str, Any]) -> None:
    """A curve that fails spares the rest. Each is let go once fitted, and its rows with it."""
    from curvewise.cli.many import Outcomes

    outcomes, total, first = Outcomes(options["as_json"]), len(curves), curves[0].columns["data"]
    with progress("Fitting", total) as report:
        while curves:
            curve = curves.popleft()
            try:
                outcomes.add(curve.file, curve.columns["y"], *run(curve))
            except (InputError, FitError) as error:
                outcomes.add_failure(curve.file, curve.columns["y"], error)
            report(total - len(curves))
    outcomes.finish(first.description, options["form"])
