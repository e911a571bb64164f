"""The lasso penalty."""

from dataclasses import KW_ONLY, dataclass

from curvewise.priors.ridge import Ridge, check_penalty
from curvewise.probability.arguments import whole


@dataclass(frozen=True)
class Lasso:
    """Minimises rss/2 + lam Σ|w|. `lam` is a number, or "cv" to choose one over `folds` folds.

    A number acts on the reported coefficients, and a chosen one on those of standardised
    columns, unless `standardize` says otherwise. The constant is spared unless
    `penalize_constant`. The fit has no errors, band or evidence: they are NaN.
    """

    lam: float | str = "cv"
    _: KW_ONLY
    penalize_constant: bool = False
    standardize: bool | None = None
    folds: int = 5

    def __post_init__(self) -> None:
        check_penalty(self, "Lasso", ("cv",))
        whole(self.folds, "folds", 2)

    @property
    def is_standardized(self) -> bool:
        return isinstance(self.lam, str) if self.standardize is None else self.standardize

    def as_ridge(self) -> Ridge:
        """A ridge that acts on the same coefficients."""
        return Ridge(penalize_constant=self.penalize_constant, standardize=self.is_standardized)

    def __str__(self) -> str:
        if isinstance(self.lam, str):
            return repr(self)
        return f"lasso, lam = {self.lam:.4g}" + " on standardised columns" * self.is_standardized
