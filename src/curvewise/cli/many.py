"""`curvewise fit --by`: a fit for each label in a long-form file, as one table and one figure."""

from dataclasses import replace
from functools import partial
from typing import Any

import curvewise as cw
from curvewise.cli import output, problem, writing
from curvewise.cli.columns import open_table, positions_of
from curvewise.cli.options import Options, option, section
from curvewise.cli.parsing import items
from curvewise.cli.products import file_name, look_of, paths_for, write_products
from curvewise.cli.questions import answers, is_asked
from curvewise.cli.systems import columns_for, convolved, model_of
from curvewise.errors import FitError, InputError
from curvewise.present.wording import percent

options = section(
    "A fit for each label",
    option("--by labels", "COL", "One or more columns that tell the curves apart.", multiple=True),
    option(
        "--show", "a,b", "The parameters in the table. Default: all.", multiple=True, needs="--by"
    ),
)


def fit_by(files: tuple[str, ...], options: Options) -> None:
    for name in ("groups", "bootstrap", "each", "panels", "scheduler", "cluster", "random"):
        if options.get(name):
            raise InputError(f"--by fits each curve alone, and takes no --{name}. Keep one.")
    if options["model"] == "auto":
        raise InputError("--by needs a model with parameters, such as --model hill.")
    table, model = open_table(files[0], options), model_of(options["model"])
    columns, *others = columns_for(model, table, options)
    model = convolved(model, table, options)
    if others or files[1:]:
        raise InputError('--by takes one y, and one file or a quoted pattern such as "runs/*.csv".')
    inputs = [*files, *problem.other_inputs(options)]
    writing.check_outputs(inputs, plot=options["plot"])
    by = list(map(table.column, positions_of(table, options["labels"])))
    arguments = columns | problem.fitting_arguments(options)
    arguments = {name: value for name, value in arguments.items() if value is not None}
    fits = cw.fit_many(arguments.pop("x"), arguments.pop("y"), model, by=by, **arguments)
    if not fits.ok.any():
        raise FitError(f"None of the {len(fits):,} curves could be fitted. Try another model.")
    if options["plot"]:
        writing.save_pages(partial(fits.plot, **look_of(options)), fits.pages, options["plot"])
    fitted = fits[fits.ok]
    _write_each(fitted, inputs, options)
    output.remark(table.description)
    if options["as_json"]:
        pairs = zip(fitted.labels, fitted, strict=True)
        output.print_json([output.as_record(f, _answered(f, options), label=k) for k, f in pairs])
    else:
        _print(fits, options)


def _print(fits: "cw.Fits", options: Options) -> None:
    from curvewise.display.batches import KEY

    ask = partial(_answered, options=options) if is_asked(options) else None
    form, level = options["form"], options["level"]
    table = fits.table(level, items(options["show"]) or None, ask, brief=form != "csv")
    if form:
        output.print_tables(form, table)
    else:
        notes = [KEY.format(percent(level))]
        output.print_summary(replace(fits.summary(), tables=[table], notes=notes))


def _answered(fit: "cw.Fit", options: Options) -> list["cw.Estimate"]:
    """A question that one curve cannot answer leaves its cells empty, and spares the others."""
    try:
        return answers(fit, options)
    except (InputError, FitError) as error:
        output.remark(f"! {error}")
        return []


def _write_each(fits: Any, inputs: list[str], options: Options) -> None:
    """The files other than the figure, of which each curve has its own."""
    own = options | {"plot": None}
    names = [file_name([key] if isinstance(key, str) else key) for key in fits.labels]
    paths = paths_for(own, names)
    writing.check_outputs(inputs, plot=options["plot"], **paths)
    for name, fit in zip(names, fits, strict=True) if paths else ():
        write_products(fit, _answered(fit, options), name, own)
