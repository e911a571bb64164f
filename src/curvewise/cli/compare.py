"""`curvewise compare`."""

import re
from typing import Any

import click

import curvewise as cw
from curvewise.cli import output, problem, writing
from curvewise.cli.columns import column_options, open_table, reader_options
from curvewise.cli.options import Command, option, section
from curvewise.cli.parsing import prior_of
from curvewise.cli.systems import columns_for, model_of
from curvewise.errors import InputError

_EXAMPLES = """\b
Examples:
  curvewise compare run.csv
  curvewise compare run.csv -m line -m decay -m "a*x^b"
  curvewise compare run.csv -m poly:0-9 --by loo --plot errors.png
  curvewise compare run.csv -m poly:9 -m poly:9@auto -m splines:20@auto --save best.json
"""


@click.command("compare", cls=Command, epilog=_EXAMPLES)
@click.argument("file")
@section(
    "Comparison",
    option(
        "-m --model models",
        "M[@PRIOR]",
        "A model, as for fit, or a range such as poly:0-9. Repeat it. Default: the laws "
        "that suit the data.",
        multiple=True,
    ),
    option(
        "--by", "RULE", "evidence (the default), loo, cv, holdout, aicc or bic.", default="evidence"
    ),
    option("--folds", "K", "The number of folds.", type=int, needs="--by cv"),
    option("--test", "SHARE", "The share of rows held out.", type=float, needs="--by holdout"),
    option("--train-weight", "H", "Score H * training error + (1 - H) * test error.", type=float),
)
@column_options
@problem.fitting_options
@section(
    "Output",
    option("--json as_json", None, "Print the comparison as JSON."),
    output.FORMAT,
    option("--plot", "FILE", "Draw the training and test errors: .png, .pdf or .svg."),
    option("--save", "FILE", "Save the best fit as JSON, for `curvewise predict`."),
)
@reader_options
def command(file: str, plot: str | None, save: str | None, **options: Any) -> None:
    """Rank models of the same rows."""
    writing.check_outputs([file, *problem.other_inputs(options)], plot=plot, save=save)
    table = open_table(file, options)
    first = (*options["models"], "auto")[0].partition("@")[0]
    columns, *others = columns_for(model_of(first), table, options)
    if others:
        raise InputError("Models are compared on one y at a time. Give a single -y.")
    models = dict(entry for text in options["models"] for entry in _entries(text)) or None
    arguments = problem.fitting_arguments(options)
    for name in ("folds", "test", "train_weight"):
        if options[name] is not None:
            arguments[name] = options[name]
    with problem.scheduler(options):
        comparison = cw.compare(models=models, by=options["by"], **columns, **arguments)
    if save:
        comparison.best.save(save)
    if plot:
        writing.save_figure(comparison.plot, plot)
    output.remark(table.description)
    output.print_result(comparison, options)


def _entries(text: str) -> list[tuple[str, Any]]:
    """The name and the entry of each model that one --model stands for."""
    model, sign, prior = (piece.strip() for piece in text.partition("@"))
    models = [model]
    if span := re.fullmatch(r"(\w+):(\d{1,4})-(\d{1,4})", model):
        low, high = sorted(map(int, span.groups()[1:]))
        models = [f"{span[1]}:{size}" for size in range(low, high + 1)]
    own = {"prior": prior_of(prior)} if sign else {}
    return [(each + sign + prior, {"model": model_of(each), **own}) for each in models]
