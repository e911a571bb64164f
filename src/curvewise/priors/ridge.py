"""The ridge penalty, and the automatic prior."""

import math
import numbers
from dataclasses import KW_ONLY, dataclass
from typing import Any

from curvewise.data.columns import as_numbers
from curvewise.errors import InputError
from curvewise.probability.arguments import flag


@dataclass(frozen=True)
class Ridge:
    """Minimises rss/2 + lam |w|²/2. `lam` is a number, or "loo" or "evidence" to choose one.

    A number acts on the reported coefficients, and a chosen one on those of standardised
    columns, unless `standardize` says otherwise. The constant is spared unless
    `penalize_constant`. A fit's `prior` has the number that was chosen.
    """

    lam: float | str = "evidence"
    _: KW_ONLY
    penalize_constant: bool = False
    standardize: bool | None = None

    def __post_init__(self) -> None:
        check_penalty(self, "Ridge", ("loo", "evidence"))

    @property
    def is_standardized(self) -> bool:
        return isinstance(self.lam, str) if self.standardize is None else self.standardize


@dataclass(frozen=True)
class Automatic:
    """The model's own unit-free prior, `prior="auto"`.

    `strengths` has one number for each basis in a sum. The evidence sets them if they are None.
    """

    strengths: tuple[float, ...] | None = None


def check_penalty(penalty: Any, prior: str, rules: tuple[str, ...]) -> None:
    """Its `lam` must be a number of zero or more, or the name of a rule that chooses one."""
    lam = penalty.lam
    flag(penalty.penalize_constant, "penalize_constant")
    if penalty.standardize is not None:
        flag(penalty.standardize, "standardize")
    is_number = isinstance(lam, numbers.Real) and 0 <= as_numbers(lam, prior) < math.inf
    if not is_number and not (isinstance(lam, str) and lam in rules):
        choices = " or ".join(map(repr, rules))
        raise InputError(f"{prior} takes a number of zero or more, or {choices}, not {lam!r:.60}.")
