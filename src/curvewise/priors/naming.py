"""Turns what users pass as a prior into one."""

from typing import Any

from curvewise.errors import InputError
from curvewise.priors.lasso import Lasso
from curvewise.priors.relevance import Relevance
from curvewise.priors.ridge import Automatic, Ridge
from curvewise.probability.normal import Normal


def as_prior(prior: Any) -> Any:
    if isinstance(prior, Automatic | Ridge | Normal | Lasso | Relevance):
        return prior
    if isinstance(prior, str) and prior in ("auto", "ard"):
        return Automatic() if prior == "auto" else Relevance()
    raise InputError(
        'prior must be None, "auto", "ard", cw.Normal(...), cw.Ridge(...) or cw.Lasso(...), '
        f"not {prior!r:.60}."
    )


def name_if_linear_only(prior: Any) -> str | None:
    """What users call the prior, if it is one of those that need a linear model."""
    if isinstance(prior, Ridge):
        return 'Ridge("loo")' if prior.lam == "loo" else None
    return {Lasso: "Lasso", Relevance: 'prior="ard"'}.get(type(prior))
