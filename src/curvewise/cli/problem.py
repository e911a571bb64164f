"""The options that `fit` and `compare` share: noise, prior, constraints and solver."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from curvewise.cli import parsing
from curvewise.cli.options import Options, option, section
from curvewise.cli.parsing import by_name

fitting_options = section(
    "Fitting",
    option(
        "--prior",
        "P",
        "auto, ard, ridge[:LAM|loo|evidence], lasso[:LAM|cv], normal:MEAN:VARIANCE, "
        "NAME=normal:MEAN:VARIANCE,... or posterior:FIT.json.",
    ),
    option(
        "--noise",
        "KIND",
        "auto, normal, relative, proportional, varying, poisson, negative_binomial, binomial, "
        "robust, ar1, replicates or covariance:FILE.",
        default="auto",
    ),
    option(
        "--rescale", None, "Keep only the ratios of --sigma.", needs="--sigma, --sigma-x, --noise"
    ),
    option("--shape", "S", "increasing, decreasing, convex or concave; or two.", multiple=True),
    option("--start", "a=1,b=2", "Starting values. None are needed.", multiple=True),
    option("--bounds", "a=0:1,b=0:", "Limits on parameters.", multiple=True),
    option("--fixed", "c=0,s2=s1", "Parameters to hold, or to tie by a formula.", multiple=True),
    option("--within", "A B", "Fit only the rows with x from A to B.", nargs=2, multiple=True),
    option("--exclude", "A B", "Leave out the rows with x from A to B.", nargs=2, multiple=True),
    option(
        "--shared", "a,b", "Parameters that all --groups share.", multiple=True, needs="--groups"
    ),
    option(
        "--random",
        "a,b",
        "Parameters that vary normally between --groups. The rest are shared.",
        multiple=True,
        needs="--groups",
    ),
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
        "shape": parsing.items(options["shape"]) or None,
        "start": by_name(options["start"], "--start", "a=1,tau=2.5", parsing.number),
        "bounds": by_name(options["bounds"], "--bounds", "a=0:10,tau=0:", parsing.limits),
        "fixed": by_name(options["fixed"], "--fixed", "c=0,s2=s1", parsing.number_or_formula),
        "within": parsing.stretches(options["within"], "--within"),
        "exclude": parsing.stretches(options["exclude"], "--exclude"),
        "shared": parsing.items(options["shared"]) or None,
        "random": parsing.items(options["random"]) or None,
        "solver": parsing.solver_of(options["solver"]),
        "seed": options["seed"],
    }


def other_inputs(options: Options) -> list[str]:
    """The files that options name, which no output may overwrite."""
    prior = parsing.file_named(options["prior"], "posterior")
    covariance = parsing.file_named(options["noise"], "covariance")
    return list(filter(None, [prior, covariance, options.get("convolve")]))


def scheduler(options: Options) -> AbstractContextManager[Any]:
    if options["scheduler"] is None:
        return nullcontext()
    from curvewise.streams.cluster import connect

    return connect(options["scheduler"])
