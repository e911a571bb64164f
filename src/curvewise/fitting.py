"""`fit`: arguments in, a `Fit` out."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from curvewise.data.columns import ColumnLike, ColumnsLike
from curvewise.data.frames import DataLike
from curvewise.data.gathering import gather
from curvewise.data.groups import rows_of_group, with_codes, without_codes
from curvewise.data.rows import Rows
from curvewise.data.source import Source
from curvewise.data.windows import windowed
from curvewise.errors import InputError
from curvewise.likelihoods.base import AUTO, GAUSSIAN, Likelihood, NoiseLike
from curvewise.models.base import Model, ModelLike
from curvewise.models.grouped import Grouped
from curvewise.models.short_names import as_model, has_responses
from curvewise.objective.problem import Problem
from curvewise.optimise.checking import solve_checked, with_model
from curvewise.optimise.pipeline import solve, with_chosen_noise
from curvewise.priors.automatic import Automatic
from curvewise.priors.base import FLAT, Prior
from curvewise.priors.short_names import PriorLike, as_prior
from curvewise.probability.arguments import flag, whole
from curvewise.regression.constraints import BoundsLike, Constraints
from curvewise.results.fit import Fit
from curvewise.streams.sources import find_any

if TYPE_CHECKING:
    from curvewise.optimise.step_sizes import Descent


def fit(
    x: ColumnsLike,
    y: ColumnsLike,
    model: ModelLike = "auto",
    *,
    data: DataLike | None = None,
    sigma: ColumnsLike | None = None,
    rescale: bool = False,
    sigma_x: ColumnsLike | None = None,
    noise: NoiseLike = "auto",
    trials: ColumnLike | None = None,
    censored: ColumnLike | None = None,
    prior: PriorLike = None,
    shape: str | Sequence[str] | None = None,
    start: Mapping[str, float] | None = None,
    bounds: BoundsLike | None = None,
    fixed: Mapping[str, float | str] | None = None,
    within: ColumnLike | None = None,
    exclude: ColumnLike | None = None,
    groups: ColumnLike | None = None,
    shared: str | Sequence[str] | None = None,
    random: Sequence[str | Sequence[str]] | None = None,
    cluster: ColumnLike | None = None,
    solver: "Descent | None" = None,
    seed: int = 0,
) -> Fit | Any:  # The automatic curve is a Curve, but type checkers should allow `.params`.
    """Fit a curve to y against x. Rows with a missing value are left out and counted.

    Parameters
    ----------
    x : array_like or str
        `(n,)` or `(n, k)`, or the names of columns in `data`. It may hold dates.
    y : array_like, str or dict
        The readings, or their name in `data`. They may be an image; a dict of several responses,
        for a dict of models or an `ODE`; or complex, also as the names of the two parts.
    model : Model, str, callable or dict
        A model such as `Polynomial(3)`, a short name such as "poly:3" or "decay", a formula such as
        "a*exp(-x/tau)", or a function `f(x, a, b)`. By default the data choose the curve; for
        several columns of x, that is as a rule an `Additive` model.
    data : data frame, dict, Table or path, optional
        Where to find columns by name, also for `sigma` and the other arguments with a value for
        each row. It may be a Dask frame, or a pattern such as "runs/*.csv".
    sigma : float or array_like, optional
        The standard deviation of y, taken as absolute. Without it the noise is estimated.
    rescale : bool
        Keep only the ratios of `sigma`, and estimate their scale.
    sigma_x : float or array_like, optional
        The standard deviation of x, for an errors-in-variables fit.
    noise : str, Covariance or list
        "auto" lets the residuals choose, and "normal" is textbook least squares. Or a distribution:
        "relative", "proportional", "varying", "poisson", "negative_binomial", "binomial" or
        "robust"; a correlation: "ar1", "replicates" or a `Covariance`; or a list of one of each.
    trials : int or array_like, optional
        For binomial noise, the number of trials of which y counts the successes.
    censored : array_like, optional
        For each row, -1 if the truth is below y, 1 if above, and 0 if y was measured. Text such as
        "<0.1" in y means the same.
    prior : Normal, Ridge, Lasso, dict or {"auto", "ard"}, optional
        "auto" lets the data choose a penalty, and "ard" is automatic relevance determination. A
        dict gives a `Normal` by parameter name.
    start, bounds, fixed : dict, optional
        By parameter name, and each may be partial. A bound is `(low, high)`, with None for no
        limit. A formula in `fixed` ties a parameter to others, as in `{"m2": "m1 + 3.67"}`.
    shape : str or list of str, optional
        "increasing", "decreasing", "convex" or "concave", or a list of two, which the automatic
        curve or splines then obey.
    within, exclude : (low, high) or a list of them, optional
        Stretches of x to fit, and to leave out.
    groups : array_like, optional
        A label for each row. The groups are fitted jointly, each with its own parameters.
    shared : list of str, optional
        The parameters that all groups have in common.
    random : list of str, optional
        With `groups`, the parameters that vary normally between them. The rest are shared.
    cluster : array_like, optional
        A label for each row. The errors then allow for any correlation within a cluster.
    solver : GradientDescent or SGD, optional
        In place of the one that suits the problem.
    seed : int
        Sets whatever is random, such as the search for a start.

    Returns
    -------
    Fit
        Or, for the automatic curve along one x, a `Curve`, which has no parameters.

    Raises
    ------
    InputError
        The input cannot be used.
    FitError
        No trustworthy fit was found.

    Examples
    --------
    >>> fit = cw.fit([0, 1, 2, 3, 4], [8.1, 3.9, 2.1, 0.9, 0.5], "a*exp(-x/tau)", sigma=0.1)
    >>> f"{fit['tau']:.2f}"
    '1.42 ± 0.03'
    """
    frozen = model if prior is None else as_prior(prior).frozen_model or model
    origin = getattr(frozen, "origin", None)
    columns = {"x": x, "y": y, "sigma": sigma, "sigma_x": sigma_x, "groups": groups}
    columns |= {"trials": trials, "censored": censored, "cluster": cluster}
    are_several = has_responses(frozen, y)
    is_plain = (
        type(x) is type(y) is np.ndarray
        and x.ndim < 3
        and y.dtype.kind != "c"
        and x.dtype.kind not in "OV"
    )
    if is_plain and data is trials is censored is cluster is None and not are_several:
        rows: Source = gather(x, y, sigma, sigma_x, groups, origin=origin, takes_limits=True)
    else:
        in_blocks = isinstance(noise, str) and noise in ("auto", "normal") and solver is None
        in_blocks &= within is None and exclude is None
        is_open = type(model) is str and model == "auto" and groups is None
        factors = getattr(frozen, "is_additive", is_open and _is_automatic(as_prior(prior)))
        rows = find_any(data, columns, origin, frozen if in_blocks else None, are_several, factors)
    return fit_rows(
        windowed(rows, within, exclude),
        model,
        rescale=rescale,
        noise=noise,
        prior=prior,
        shape=shape,
        start=start,
        bounds=bounds,
        fixed=fixed,
        shared=shared,
        random=random,
        solver=solver,
        seed=seed,
    )


def fit_rows(rows: Source, model: Any = "auto", **options: Any) -> Fit | Any:
    """`fit` for rows that are already gathered."""
    if type(model) is str and model == "auto":
        prior = options.get("prior")
        if frozen := as_prior(prior).frozen_model:
            return fit_rows(rows, frozen, **options)
        if options.get("random") is not None or rows.cluster_names:
            raise InputError(
                "random and cluster need a model with parameters, which the automatic curve has "
                'not. Give a formula, or a basis such as "line" or "splines:6".'
            )
        if rows.is_complex:
            raise InputError('A complex y needs a model, such as "R/(1 + 2j*pi*x*tau)".')
        if rows.columns == 1:
            from curvewise.results.automatic import AutomaticFit

            stand_in = "poly:0" if options.get("shape") is None else "splines:3"
            return AutomaticFit.of(pose(rows, stand_in, **options))
        options["prior"] = "auto" if prior is None else prior
        model = _for_several_columns(rows, options)
    return Fit(*with_chosen_noise(*solve_checked(pose(rows, model, **options), solve)))


def _for_several_columns(rows: Source, options: dict[str, Any]) -> Any:
    """A sum of smooths, unless the rows are few or the arguments speak of a plane's parameters."""
    from curvewise.models.additive import Additive

    asked = [options.get(name) for name in ("start", "bounds", "fixed", "solver")]
    is_free = all(each is None for each in (*asked, rows.groups, rows.sigma_x))
    is_free &= _is_automatic(as_prior(options["prior"]))
    return Additive() if is_free and (rows.labels.levels or Additive.can_bend(rows)) else "linear"


def _is_automatic(prior: Prior) -> bool:
    return prior.is_flat or prior.code == Automatic.code


def pose(
    rows: Source,
    model: Any,
    *,
    rescale: bool = False,
    noise: Any = "normal",
    prior: Any = None,
    shape: Any = None,
    start: Any = None,
    bounds: Any = None,
    fixed: Any = None,
    shared: Any = None,
    random: Any = None,
    solver: Any = None,
    seed: int = 0,
) -> Problem:
    """Check the arguments of `fit`, and bind the model to the rows."""
    rescale = rescale is not False and flag(rescale, "rescale")
    prior = FLAT if prior is None else as_prior(prior)
    bound = as_model(model)
    if bound.is_additive and _is_automatic(prior):
        from curvewise.priors.smoothing import Smoothing

        prior = Smoothing()
    elif rows.labels.levels and not bound.is_additive:
        raise InputError(
            "x has a column of labels, which only the additive model takes. Leave out the model, "
            "prior, groups, sigma_x and limits on parameters, or turn the labels into numbers."
        )
    if rows.response_names[1:] and not (bound.has_responses or rows.is_complex):
        raise InputError("y has several responses. Give a dict with a model for each, or an ODE.")
    seed, constraints = whole(seed, "seed", 0, 2**63 - 1), None
    if start is not None or bounds is not None or fixed is not None:
        constraints = Constraints(start, bounds, fixed)
    if random is not None or bound.random:
        from curvewise.priors.random_effects import with_random_effects

        if bound.lacks_count and rows.group_names:
            bound = _in_groups(rows.held(), bound, None, constraints, seed)[1]
        others = {"prior": prior.given, "shared": shared, "solver": solver}
        rows, bound, prior = with_random_effects(rows, bound, random, constraints, others)
    elif rows.group_names:
        rows, bound = _in_groups(rows.held(), bound, shared, constraints, seed)
    elif shared is not None or bound.groups:
        subject = "The model of a joint fit" if shared is None else "shared"
        raise InputError(f"{subject} needs groups: pass groups=, with a label for each row.")
    if not rows.is_coded or prior.frozen_model:
        bound = _completed(prior.bind(bound, rows), lambda: [rows.held()], constraints, seed)
    bound.check_complex(rows)
    if (domain := bound.domain) or bound.ties:
        constraints = (constraints or Constraints()).within(domain, bound.formulas)
    likelihood = _likelihood(noise, rows, bound, prior, solver)
    problem = Problem(rows, bound, rescale, constraints, seed, prior, likelihood, solver)
    if shape is not None:
        from curvewise.optimise.shapes import with_shape

        problem = with_shape(problem, shape)
    return problem if bound.is_pointwise else with_model(problem, bound)


def _likelihood(noise: Any, rows: Source, model: Model, prior: Prior, solver: Any) -> Likelihood:
    """The `noise` that was asked for, suited to the rows' errors in x, responses and limits."""
    name = noise if type(noise) is str else None
    if name == "auto" and (plain := plain_noise(rows)) != "normal":
        noise = name = plain
    is_open, has_sigma_x = name == "auto" and not model.random, rows.sigma_x is not None
    per_response = len(rows.response_names) > 1 and not (rows.has_sigma or rows.is_complex)
    if has_sigma_x or per_response or name not in ("auto", "normal"):
        from curvewise.likelihoods.short_names import as_noise

        likelihood = as_noise(noise, has_sigma_x, per_response)
        if is_open and not has_sigma_x and rows.censored is None:
            likelihood = undecided_within(likelihood, rows, prior, solver)
    else:
        likelihood = undecided(rows, prior, solver) if is_open else GAUSSIAN
    if rows.censored is not None or rows.labels.per_trial:
        from curvewise.likelihoods.outcomes import for_outcomes

        likelihood = for_outcomes(likelihood, rows)
    return likelihood


def plain_noise(rows: Source) -> str:
    """What `noise="auto"` assumes before it has seen any residuals."""
    return "binomial" if rows.labels.per_trial else "normal"


def undecided_within(outer: Likelihood, rows: Source, prior: Prior, solver: Any) -> Likelihood:
    """`undecided`, inside the levels of responses or the limits that `outer` has."""
    inner = undecided(rows, prior, solver)
    return outer.around(inner).having(is_chosen=inner.is_chosen)


def undecided(rows: Source, prior: Prior, solver: Any) -> Likelihood:
    """What `noise="auto"` means: least squares where the noise is stated, or cannot be seen."""
    is_stated = rows.has_sigma or bool(rows.cluster_names)
    is_stated = is_stated or prior.is_textbook or solver is not None
    return AUTO if rows.in_memory and not is_stated else GAUSSIAN


def _completed(model: Model, curves: Callable[[], list[Rows]], limits: Any, seed: int) -> Model:
    """A bound model with the number of its peaks chosen on the `curves`, and with its ties."""
    if model.lacks_count:
        from curvewise.optimise.multistart.search import with_peak_count

        model = with_peak_count(model, curves(), limits, seed)
    if limits is not None and limits.ties:
        from curvewise.models.tied import Tied

        model = Tied(model.untied, {**model.formulas, **limits.ties})
    return model


def _in_groups(rows: Rows, model: Model, shared: Any, limits: Any, seed: int) -> tuple[Rows, Model]:
    if isinstance(model, Grouped):
        shared, model = model.shared if shared is None else shared, model.model
    rows, count = without_codes(rows), len(rows.group_names)
    if model.lacks_count or (limits is not None and limits.ties):
        some = range(0, count, count // 8 + 1)
        curves = [rows_of_group(with_codes(rows), group) for group in some]
        model = _completed(model.bind(rows), lambda: curves, limits, seed)
    return with_codes(rows), Grouped.of(model, rows, shared)
