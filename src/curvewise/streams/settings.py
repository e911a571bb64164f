"""What a stream was asked to fit."""

import numbers
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from curvewise.data.columns import read_column
from curvewise.data.gathering import as_shared_sigma
from curvewise.data.source import Source, Totals
from curvewise.errors import InputError
from curvewise.linalg.triangle import Triangle
from curvewise.models.basis import Basis
from curvewise.models.linear import Linear
from curvewise.models.short_names import as_model
from curvewise.priors.base import Prior
from curvewise.priors.short_names import as_prior
from curvewise.probability.arguments import flag
from curvewise.regression.merging.summary import Summary
from curvewise.regression.merging.tally import Tally


@dataclass(frozen=True)
class Settings:
    model: Basis
    sigma: Any  # None, a number, or a quantity, which is converted to the unit of y.
    prior: Prior
    forget: float
    rescale: bool

    @classmethod
    def checked(cls, model: Any, sigma: Any, prior: Any, forget: Any, rescale: Any) -> "Settings":
        rescale = flag(rescale, "rescale")
        forget = 1.0 if forget is None else forget
        if not isinstance(forget, numbers.Real) or not 0 < float(forget) <= 1:
            raise InputError(
                f"forget must be above 0 and at most 1, not {forget!r:.60}. "
                "To remember about the last m rows, pass 1 - 1/m."
            )
        prior = _as_prior(prior)
        return cls(_as_basis(model, prior), _as_sigma(sigma), prior, float(forget), rescale)

    @property
    def is_frozen(self) -> bool:
        """Whether fits must use `model` just as it is, because the prior is in its terms."""
        return self.prior.frozen_model is not None

    def first_bound(self, rows: Source) -> Basis:
        """The model for the first rows, which show whether the prior has its size."""
        model: Any = self.model.bind(rows)
        if isinstance(model, Basis):
            params = np.full(model.size, np.nan)
            model = model.checked(rows, params).frozen(rows, params)
        if not isinstance(model, Basis):
            raise _not_linear(self.model)
        self.prior.check(model)
        return model

    def empty_summary(self) -> Summary:
        """The summary of no rows, for a prior that is a distribution by itself."""
        if not self.prior.is_proper or not isinstance(self.sigma, float):
            raise InputError(
                "The stream has no rows yet. Add some first, or give it a Normal prior and a sigma."
            )
        model = self.model
        if not model.is_bound:
            if any(isinstance(basis, Linear) for basis in getattr(model, "bases", [model])):
                raise InputError(
                    "The stream has no rows yet, and Linear needs one for its columns."
                )
            model = self.first_bound(no_rows(1, None))
        rows = no_rows(model.columns, model.origin)
        rows.n, rows.sigma, rows.totals = 0, self.sigma, Totals(0.0, 0.0, 0.0, 0.0, 0.0)
        nothing = Triangle(np.zeros((model.size + 1, model.size + 1)), 0)
        return Summary(model, nothing, 0.0, rows.x_range, Tally.of(rows))

    def require_same(self, other: "Settings") -> None:
        """Refuse to merge streams that would make different fits of the same rows."""
        from curvewise.saving.fields import plain
        from curvewise.saving.priors import PRIORS

        priors = [plain(PRIORS.write(each.prior.given)) for each in (self, other)]
        for name, same in (
            ("model", self.model.is_like(other.model) or other.model.is_like(self.model)),
            ("prior", priors[0] == priors[1]),
            ("forget", self.forget == other.forget),
            ("rescale", self.rescale == other.rescale),
        ):
            if not same:
                raise InputError(f"The streams differ in their {name}. Give both the same.")


def no_rows(columns: int, origin: np.datetime64 | None) -> Source:
    """Enough for binding a model that has frozen all that it needs."""
    rows = Source()
    rows.columns, rows.origin, rows.x_range = columns, origin, (0.0, 1.0)
    return rows


def _as_basis(model: Any, prior: Prior) -> Basis:
    if isinstance(model, str) and model.strip().lower() == "auto":
        raise _not_linear(model)
    basis: Any = as_model(model)
    if earlier := prior.frozen_model:
        basis = prior.bind(basis, no_rows(getattr(earlier, "columns", 1), earlier.origin))
    # Only the first rows can show what a function does, or which names in a formula are columns.
    probe = basis if earlier else None
    if probe is None and not (callable(model) or isinstance(basis, Basis)):
        with suppress(InputError):
            probe = basis.bind(no_rows(1, None))
    if probe is not None and not isinstance(probe, Basis):
        raise _not_linear(model)
    if basis.needs_range:
        raise InputError(
            f"{basis!r} needs the range of x in advance, which a stream cannot know. "
            "Give it its span, or its centers and width, or use the model of an earlier fit."
        )
    return basis


def _not_linear(model: Any) -> InputError:
    return InputError(
        f"A stream cannot fit {model!r:.60}, which is not linear in its parameters, so that no "
        'summary can stand for its rows. Give it a basis such as "poly:1" or a linear formula, '
        "or fit a file with cw.fit."
    )


def _as_prior(given: Any) -> Prior:
    prior = as_prior(given)
    if prior.needs_rows:
        raise InputError(
            f"{type(prior).__name__}({prior.rule!r}) needs the rows again, and a stream does not "
            'keep them. Give it a number, or use Ridge("evidence"), "auto" or "ard".'
        )
    return prior


def _as_sigma(sigma: Any) -> Any:
    if sigma is None:
        return None
    if (column := read_column(sigma, "sigma")).values.ndim:
        raise InputError("A stream's sigma is one number. Pass those of single rows to add.")
    return as_shared_sigma(sigma) if column.unit is None else sigma
