"""Turns what users pass as a prior into one."""

from typing import Any

from curvewise.errors import InputError
from curvewise.priors.ridge import Automatic, Ridge
from curvewise.probability.normal import Normal


def as_prior(prior: Any) -> Any:
    if isinstance(prior, Automatic | Ridge | Normal):
        return prior
    if isinstance(prior, str) and prior == "auto":
        return Automatic()
    raise InputError(
        'prior must be None, "auto", "ard", cw.Normal(...), cw.Ridge(...) or cw.Lasso(...), '
        f"not {prior!r:.60}."
    )
