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


def require_plain_basis(prior: Any, is_plain_basis: bool) -> None:
    """Refuse the priors that are solved for bases alone."""
    if is_plain_basis:
        return
    if isinstance(prior, Lasso | Relevance) or getattr(prior, "lam", None) == "loo":
        name = {Lasso: "Lasso", Relevance: 'prior="ard"', Ridge: 'Ridge("loo")'}[type(prior)]
        raise InputError(
            f"{name} works with bases, and not with formulas, functions, start, bounds or fixed. "
            "Use a basis such as cw.Linear() or cw.Functions(...), or cw.Normal(...)."
        )
