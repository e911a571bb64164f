"""The options that `fit` and `compare` share: which columns, and how to fit them."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

from curvewise.cli import parsing
from curvewise.cli.options import Options, option, section
from curvewise.cli.reading import position_of, positions_of
from curvewise.errors import InputError

if TYPE_CHECKING:
    from curvewise.data.tables.contents import Contents

column_options = section(
    "Columns, by name or by position from 1",
    option("-x", "COL", "One or more: a,b or 2-5. Default: the first column.", multiple=True),
    option("-y", "COL", "Default: the second column.", multiple=True),
    option(
        "--sigma", "COL|0.1", "Standard deviation of y; a number needs its point.", multiple=True
    ),
    option("--sigma-x", "COL|0.1", "Standard deviation of x."),
    option("--groups", "COL", "Labels of groups, for one joint fit."),
)

fitting_options = section(
    "Fitting",
    option(
        "--prior",
        "P",
        "auto, ard, ridge[:LAM|loo|evidence], lasso[:LAM|cv], normal:MEAN:VARIANCE or "
        "posterior:FIT.json.",
    ),
    option(
        "--noise",
        "KIND",
        "normal, poisson, robust, ar1, varying or covariance:FILE.",
        default="normal",
    ),
    option("--rescale", None, "Keep only the ratios of --sigma.", is_flag=True),
    option("--start", "a=1,b=2", "Starting values. None are needed.", multiple=True),
    option("--bounds", "a=0:1,b=0:", "Limits on parameters.", multiple=True),
    option("--fixed", "c=0", "Parameters to hold.", multiple=True),
    option("--shared", "a,b", "Parameters that all --groups share.", multiple=True),
    option("--solver", "S", "gd or sgd, with settings as in sgd:0.05:decay=100."),
    option("--seed", "N", "For whatever is random. Default: 0.", type=int, default=0),
    option("--scheduler", "ADDRESS", "A Dask scheduler, whose workers read large files."),
)


def fitting_arguments(options: Options) -> dict[str, Any]:
    """The arguments of `curvewise.fit`, apart from the model and the columns."""
    return {
        "rescale": options["rescale"],
        "noise": parsing.noise_of(options["noise"]),
        "prior": parsing.prior_of(options["prior"]),
        "start": parsing.values_by_name(options["start"], "--start"),
        "bounds": parsing.bounds_by_name(options["bounds"]),
        "fixed": parsing.values_by_name(options["fixed"], "--fixed"),
        "shared": parsing.items(options["shared"]) or None,
        "solver": parsing.solver_of(options["solver"]),
        "seed": options["seed"],
    }


def other_inputs(options: Options) -> list[str]:
    """The files that options name, which no output may overwrite."""
    prior = parsing.file_named(options["prior"], "posterior")
    return list(filter(None, [prior, parsing.file_named(options["noise"], "covariance")]))


def cluster(options: Options) -> AbstractContextManager[Any]:
    if options["scheduler"] is None:
        return nullcontext()
    from curvewise.streams.cluster import connect

    return connect(options["scheduler"])


def column_arguments(table: "Contents", options: Options) -> Iterator[dict[str, Any]]:
    """The arguments of `curvewise.fit` that name the data: one set for each y."""
    sigmas = [error for text in options["sigma"] for error in _errors(table, text, "--sigma")]
    sigma_x = options["sigma_x"] and _errors(table, options["sigma_x"], "--sigma-x")
    groups = [position_of(table, options["groups"])] if options["groups"] else []
    errors = [error for error in [*sigmas, *(sigma_x or [])] if isinstance(error, int)]
    xs, ys = _x_and_y(table, options, [*errors, *groups])
    if clash := set(errors) & {*xs, *ys}:
        raise _error_is_data(table, min(clash))
    if len(sigmas) not in (0, 1, len(ys)) or len(sigma_x or []) > 1:
        raise InputError("Give one --sigma, or one for each y, and at most one --sigma-x.")

    def named(values: list[Any] | None, index: int = 0) -> Any:
        value = values[index % len(values)] if values else None
        return table.column(value) if isinstance(value, int) else value

    for index in range(len(ys)):
        yield {
            "x": [table.column(column) for column in xs] if len(xs) > 1 else named(xs),
            "y": named(ys, index),
            "sigma": named(sigmas, index),
            "sigma_x": named(sigma_x),
            "groups": named(groups),
            "data": table,
        }


def _x_and_y(table: "Contents", options: Options, taken: list[int]) -> tuple[list[int], list[int]]:
    """Those not named are the first columns of numbers that have no other part."""
    wants_all = options["y"] == ("all",) and "all" not in table
    xs = positions_of(table, options["x"])
    ys = [] if wants_all else positions_of(table, options["y"])
    free = [column for column in table.data_columns if column not in {*xs, *ys, *taken}]
    if not xs:
        xs, free = free[:1], free[1:]
    ys = ys or (free if wants_all else free[:1])
    if not (xs and ys):
        hint = " A --sigma without a decimal point is a column's position." * bool(taken)
        raise InputError(
            f"Found no column of numbers left for {'y' if xs else 'x'} in {table.description}. "
            f"Name the columns with -x and -y, or set --separator.{hint}"
        )
    return xs, ys


def _errors(table: "Contents", text: str, flag: str) -> list[Any]:
    """Positions of columns as ints, or a standard deviation as a float."""
    if text in table:
        return [table.index(text)]
    if text.isdecimal() and not 1 <= int(text) <= len(table.names):
        raise InputError(f"There is no column {text} for {flag}. For that number, write {text}.0.")
    try:
        return [int(text) - 1 if text.isdecimal() else float(text)]
    except ValueError:
        return positions_of(table, (text,))


def _error_is_data(table: "Contents", column: int) -> InputError:
    return InputError(
        f"Column {column + 1} ({table.names[column]}) cannot be both data and their errors. "
        f"For a standard deviation of {column + 1}, write {column + 1}.0."
    )
