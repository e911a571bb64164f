"""The fitted terms of an additive model."""

from dataclasses import dataclass, field

import numpy as np

from curvewise.data.columns import ColumnLike
from curvewise.data.factors import with_levels
from curvewise.data.predictors import as_predictors
from curvewise.inference.estimates import Band
from curvewise.inference.fitted import FittedCurve
from curvewise.kernels.arrays import Array
from curvewise.models.effects import Effect
from curvewise.priors.smoothing import Smoothing
from curvewise.regression.solution import rescaled


@dataclass(frozen=True)
class FittedTerm:
    """What one column adds to the mean of an additive fit. It averages zero over the rows.

    Attributes
    ----------
    form : {"curved", "straight", "factor", "absent"}
    share : float
        Its variance over the rows, as a share of the sum of all the terms' variances.
    effective : float
        Its effective number of parameters.
    """

    form: str
    share: float
    effective: float
    fit: FittedCurve = field(repr=False)
    column: int = field(repr=False)

    @property
    def effect(self) -> Effect:
        return self.fit.model.effects[self.column][0]

    def band(self, x: ColumnLike, level: float = 0.95) -> Band:
        """The term and its confidence band.

        Parameters
        ----------
        x : array_like
            Values of its own column: numbers, dates, or a factor's labels.
        level : float
            The probability that the band holds the truth at each x.

        Returns
        -------
        Band
            `mean`, `sd`, `lower` and `upper`, one for each x.

        Examples
        --------
        >>> x = np.random.default_rng(0).random((200, 2))
        >>> fit = cw.fit(x, np.sin(6 * x[:, 0]) + 2 * x[:, 1], sigma=0.1)
        >>> fit.terms["x2"].band([0, 1]).mean.round().astype(int)
        array([-1,  1])
        """
        rows, effect = self.fit.rows, self.effect
        x = with_levels({effect.name: x}, (effect.levels,))[effect.name]
        units = rows.labels.x_units[self.column : self.column + 1]
        return self.band_at(as_predictors(x, rows.origin, units).values.ravel(), level)

    def band_at(self, values: Array, level: float) -> Band:
        """`band` at values in the form of the fitted x."""
        solution, place = self.fit.solution, self.fit.model.effects[self.column][1]
        functions = self.effect.at(values)
        mean = solution.coefficients[place] @ functions
        spreads = np.linalg.norm(solution.cov_factor.root[place].T @ functions, axis=0)
        return Band.symmetric(mean, rescaled(spreads, solution.scale), level, solution.t_dof)


def terms_of(fit: FittedCurve) -> dict[str, FittedTerm]:
    """By the names of their columns; none unless the evidence chose an additive model's terms."""
    if not isinstance(prior := fit.solution.prior, Smoothing):
        return {}
    terms = {}
    for column, (effect, _) in enumerate(fit.model.effects):
        plain, bends = prior.effective[2 * column : 2 * column + 2]
        form = "factor" if effect.levels else "curved" if bends else "straight"
        form = form if plain or bends else "absent"
        terms[effect.name] = FittedTerm(form, prior.shares[column], plain + bends, fit, column)
    return terms
