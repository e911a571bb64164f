"""Turns what users pass as a prior into one."""

from typing import Any

from curvewise.errors import InputError
from curvewise.priors.lasso import Lasso
from curvewise.priors.relevance import Relevance
from curvewise.priors.ridge import Automatic, Ridge
from curvewise.probability.normal import Normal

Prior = Automatic | Ridge | Normal | Lasso | Relevance


def as_prior(prior: Any) -> Prior:
    if isinstance(prior, Prior):
        return prior
    if isinstance(prior, str) and prior in ("auto", "ard"):
        return Automatic() if prior == "auto" else Relevance()
    raise InputError(
        'prior must be None, "auto", "ard", cw.Normal(...), cw.Ridge(...) or cw.Lasso(...), '
        f"not {prior!r:.60}."
    )


def name_of(prior: Any) -> str:
    """What users call a prior that only some models can take."""
    if isinstance(prior, Ridge):
        return f'Ridge("{prior.lam}")' if isinstance(prior.lam, str) else "Ridge(standardize=True)"
    return {Lasso: "Lasso", Relevance: 'prior="ard"', Automatic: 'prior="auto"'}[type(prior)]


def rule_of(prior: Prior | None) -> str | None:
    """The name of the rule by which a ridge or a lasso chooses its strength, if it has one."""
    return prior.lam if isinstance(prior, Ridge | Lasso) and isinstance(prior.lam, str) else None


def needs_rows(prior: Prior | None) -> bool:
    """Whether the prior chooses its strength by leaving rows out."""
    return rule_of(prior) in ("loo", "cv")


def name_if_linear_only(prior: Prior) -> str | None:
    """The prior's name, if it is one of those that need a linear model."""
    is_linear_only = isinstance(prior, Lasso | Relevance) or rule_of(prior) == "loo"
    return name_of(prior) if is_linear_only else None
