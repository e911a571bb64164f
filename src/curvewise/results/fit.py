"""The result of fitting one model."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from curvewise.data.columns import ColumnLike, ColumnsLike
from curvewise.data.groups import with_codes
from curvewise.data.source import Source
from curvewise.errors import InputError
from curvewise.inference.estimates import Estimate
from curvewise.inference.fitted import FittedModel
from curvewise.inference.immutable import read_only
from curvewise.inference.prediction import as_points, selected
from curvewise.kernels.arrays import Array
from curvewise.likelihoods.base import AUTO
from curvewise.models.base import curve_of
from curvewise.optimise.checking import on_rows, solve_checked, with_model
from curvewise.optimise.pipeline import solve, with_chosen_noise
from curvewise.present.listing import Listing
from curvewise.present.synopsis import Synopsis
from curvewise.present.wording import listed
from curvewise.priors.posterior import Posterior
from curvewise.probability.arguments import check_cells, fraction, generator, whole
from curvewise.probability.normal import Normal
from curvewise.regression.evidence import log_evidence
from curvewise.regression.path import Path
from curvewise.results.curve import Curve

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from curvewise.display.report import Appendix
    from curvewise.inference.bootstrap import Bootstrap
    from curvewise.inference.hypotheses import HypothesisTest
    from curvewise.inference.peaks import FittedPeaks
    from curvewise.inference.terms import FittedTerm
    from curvewise.saving.fields import Record


class Fit(Curve, FittedModel):
    """A `Curve` with parameters. Call it for its values; index it by name for a parameter.

    `fit`, `load` and `Stream.fit` return one. It is immutable.

    Examples
    --------
    >>> fit = cw.fit([0, 1, 2, 3, 4], [1, 3, 4, 8, 9], "line")
    >>> fit.names, fit.params.round(1)
    (('a', 'b'), array([0.8, 2.1]))
    >>> fit["b"]
    b = 2.10 ± 0.25 (95%: 1.30 to 2.90)
    """

    @cached_property
    def leverages(self) -> Array:
        """The diagonal of the hat matrix: how far the curve at each row follows that row's y."""
        if not self.solution.noise.is_least_squares:
            from curvewise.inference.leave_one_out import working_leverages

            return read_only(working_leverages(self))
        rows = self.rows.held()
        variance = self._unscaled_variance(rows.x, self.solution.influence)
        return read_only(variance / np.square(rows.errors))

    @cached_property
    def log_evidence(self) -> float:
        """The log marginal likelihood: y's log density with the parameters integrated out."""
        if self.solution.noise.is_least_squares:
            return log_evidence(self.problem, self.solution)
        from curvewise.inference.evidence import noisy_log_evidence

        return noisy_log_evidence(self.problem, self.solution, self.curve_at)

    @cached_property
    def random_sd(self) -> dict[str, Estimate]:
        """For each parameter in `random`, its standard deviation between groups.

        Examples
        --------
        >>> x, y = [0, 1] * 4, [1, 2, 4, 6, 2, 3, 7, 8]
        >>> fit = cw.fit(x, y, "line", groups=list("aabbccdd"), random=["a"])
        >>> round(fit.random_sd["a"].value, 1)
        2.7
        """
        return self.spreads(0.95, "sd({})")

    @property
    def random_corr(self) -> Array:
        """The correlations between groups of the parameters in `random_sd`, in that order."""
        return self.prior.corr if self.model.random else np.empty((0, 0))

    @cached_property
    def path(self) -> Path:
        """The parameters at every penalty of a ridge or lasso, or along the search of "ard"."""
        problem, triangle, path = self.problem, self.solution.triangle, None
        if not problem.prior.is_flat and self.model.size > self.model.constants:
            if not self.model.is_linear or problem.is_confined:
                raise InputError(
                    "The path needs a model that is linear in its parameters, without bounds or "
                    "fixed. Fit at each penalty instead."
                )
            if not problem.noise.is_least_squares or triangle is None:
                raise InputError(
                    "The path needs normal noise and the fit's rows. Fit them again for it."
                )
            path = problem.prior.path(problem, self.solution, triangle.dense())
        if path is None:
            raise InputError(
                'This fit has no path. Pass cw.Ridge(...), cw.Lasso(...) or "ard" as the prior of '
                "a model with more than a constant."
            )
        return path

    @property
    def history(self) -> Path:
        """The parameters and the residual sum along the steps of `GradientDescent` or `SGD`."""
        if not isinstance(self.solution.details, Path):
            raise InputError(
                "This fit has no history. Pass solver=cw.GradientDescent() or cw.SGD() to get one."
            )
        return self.solution.details

    def effective_dose(
        self,
        percent: ArrayLike,
        level: float = 0.95,
        *,
        group: ColumnLike | None = None,
        response: str | None = None,
    ) -> Any:
        """The x at which the curve has gone a share of the way from its first plateau to its last.

        Parameters
        ----------
        percent : float or list of float
            10 for ED10.
        level : float
            The coverage probability of the interval, which is by profile likelihood.
        group, response : optional
            Which curve, if the fit has several.

        Returns
        -------
        Estimate, or a list of them

        Examples
        --------
        >>> fit = cw.fit([0, 1, 2, 4, 8, 16], [0.1, 3.3, 5.1, 6.6, 8.1, 8.8], "top*x/(k + x)")
        >>> round(fit.effective_dose(90).value / fit["k"].value, 6)
        9.0
        """
        from curvewise.inference.doses import effective_dose

        where = fraction(level, "level"), selected(group, response)
        found = [effective_dose(self, each, *where) for each in np.ravel(percent).tolist()]
        return found if np.ndim(percent) else found[0]

    def test(self, reduced: "Fit") -> "HypothesisTest":
        """Test a simpler fit of the same rows: by F, or by likelihood ratio if the noise is known.

        Parameters
        ----------
        reduced : Fit
            A fit whose curves this model can also draw. It is judged under this fit's noise.

        Returns
        -------
        HypothesisTest
            A small `p` says that the added parameters are needed.

        Raises
        ------
        InputError
            The fits are not nested, or saw other rows.

        Examples
        --------
        >>> x, y = [0, 1, 2, 3, 4], [1, 3, 4, 8, 9]
        >>> cw.fit(x, y, "line").test(cw.fit(x, y, "poly:0"))
        F(1, 3) = 69.63, p = 0.00361
        """
        from curvewise.inference.hypotheses import nested_test

        return nested_test(self, reduced)

    def lack_of_fit(self) -> "HypothesisTest":
        """Test whether the means of replicates miss the curve by more than their scatter allows.

        Returns
        -------
        HypothesisTest
            A small `p` says that the model lacks something.

        Examples
        --------
        >>> cw.fit([0, 0, 1, 1, 2, 2], [1, 2, 2, 3, 8, 9], "line", noise="normal").lack_of_fit()
        F(1, 3) = 16.67, p = 0.0265
        """
        from curvewise.inference.hypotheses import lack_of_fit

        return lack_of_fit(self)

    def bootstrap(
        self, k: int = 1000, *, by: Literal["residuals", "rows"] = "residuals", seed: int | None = 0
    ) -> "Bootstrap":
        """Check the errors by refitting to resampled data.

        Parameters
        ----------
        k : int
            How many refits.
        by : {"residuals", "rows"}
            What to resample. "rows" also allows for noise of uneven size.
        seed : int or None
            Sets the draws.

        Returns
        -------
        Bootstrap
            It has `samples`, `stderr`, `interval()` and `table()`.

        Examples
        --------
        >>> fit = cw.fit([0, 1, 2, 3, 4], [1, 3, 4, 8, 9], "line")
        >>> fit.bootstrap(50).samples.shape
        (50, 2)
        """
        from curvewise.inference.bootstrap import bootstrap

        return bootstrap(self, k, by, seed)

    @cached_property
    def peaks(self) -> "FittedPeaks":
        """Those of `Peaks`, in order: each has a `center`, `height`, `fwhm` and `area`."""
        from curvewise.inference.peaks import FittedPeaks

        return FittedPeaks(self.intervals)

    @cached_property
    def terms(self) -> dict[str, "FittedTerm"]:
        """Those of `Additive`, by column: each has a `form`, `share`, `effective` and `band`."""
        from curvewise.inference.terms import terms_of

        return terms_of(self)

    @cached_property
    def posterior(self) -> Posterior:
        """The parameters as a `Normal`, which can be the prior of a later fit."""
        if unknown := np.array(self.names)[~np.isfinite(self.stderr)].tolist():
            raise InputError(
                f"There is no posterior, because {listed(unknown)} have no finite error. "
                "Add rows, sigma or a Gaussian prior."
            )
        factor = self.solution.scale * self.solution.cov_factor.root
        posterior = Posterior(self.model, self.params, self.solution.coefficients, factor)
        posterior.labels = self.rows.labels
        return posterior

    def sample(
        self,
        k: int,
        seed: int | None = 0,
        x: ColumnsLike | None = None,
        group: ColumnLike | None = None,
        response: str | None = None,
    ) -> Array:
        """Draw parameters from `posterior`, or with `x` the curves that they give.

        Parameters
        ----------
        k : int
            How many draws.
        seed : int or None
            The same seed gives the same parameters, with or without `x`.
        x : array_like, optional
            Where to evaluate the curves.
        group : optional
            For a joint fit: one label, or one for each x.
        response : str, optional
            For a fit of several responses: the name of one.

        Returns
        -------
        ndarray
            `(k, p)` parameters, or `(k, len(x))` curves.

        Examples
        --------
        >>> cw.fit([0, 1, 2, 3, 4], [1, 3, 4, 8, 9], "line").sample(6, x=[0, 2, 4]).shape
        (6, 3)
        """
        posterior, solution = self.posterior, self.solution
        if self.problem.shape:
            check_cells(whole(k, "k"), len(self.names), "The draws", "Lower k.")
            draws = solution.cov_factor.draw(k, generator(seed), self.params, solution.scale)
        if x is None:
            return draws if self.problem.shape else posterior.sample(k, seed)
        points, shape = as_points(x, self.rows, selected(group, response))
        check_cells(whole(k, "k"), max(len(points), 1), "The curves", "Lower k, or give fewer x.")
        if not self.problem.shape:
            # Coefficients keep digits that the parameters of a polynomial far from zero would lose.
            draws = Normal.from_root(posterior.coefficients, posterior.factor).sample(k, seed)
        return np.reshape([curve_of(self.model, draw, points) for draw in draws], (k, *shape))

    def summary(self, level: float = 0.95) -> Synopsis:
        from curvewise.display.summary import summarise

        return summarise(self, fraction(level, "level"))

    def table(self, level: float = 0.95) -> Listing:
        from curvewise.display.summary import parameter_table

        return parameter_table(self, level)

    def plot_ellipse(
        self, first: str, second: str, levels: ArrayLike = (0.68, 0.95), ax: "Axes | None" = None
    ) -> "Figure":
        """Draw the joint confidence regions of two parameters, from their covariance.

        Parameters
        ----------
        first, second : str
            The parameters on the horizontal and the vertical axis.
        levels : float or sequence of float
            The probability within each ellipse.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> fit = cw.fit([0, 1, 2, 3, 4], [1, 3, 4, 8, 9], "line")
        >>> figure = fit.plot_ellipse("a", "b")
        """
        from curvewise.display.parameters import plot_ellipse

        return plot_ellipse(self, first, second, levels, ax)

    def plot_profile(self, name: str, level: float = 0.95, ax: "Axes | None" = None) -> "Figure":
        """Draw a parameter's profile likelihood, for which the others are refitted at each value.

        Parameters
        ----------
        name : str
            One of `names`.
        level : float
            The coverage probability of the interval.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> fit = cw.fit([0, 1, 2, 3, 4], [1, 3, 4, 8, 9], "line")
        >>> figure = fit.plot_profile("b")
        """
        from curvewise.display.parameters import plot_profile

        return plot_profile(self, name, level, ax)

    def refit(self, rows: Source) -> Self:
        """The same model, noise and prior on other rows."""
        if self.rows.is_coded and not rows.is_coded:
            rows = with_codes(rows.held()).replace(has_population=self.rows.has_population)
        model = self.problem.prior.frozen_model or self.model.bind(rows)
        problem = with_model(on_rows(self.problem, rows), model)
        if problem.noise.is_chosen:
            undecided = problem.noise.marginal.around(AUTO).having(is_chosen=True)
            problem = replace(problem, noise=undecided)
        return type(self)(*with_chosen_noise(*solve_checked(problem, solve)))

    def _name(self) -> str:
        return str(self.model)

    def _call(self) -> str:
        from curvewise.display.call import fit_call

        return fit_call(self.problem)

    def _appendix(self) -> "Appendix":
        from curvewise.display.report import correlations_of

        return correlations_of(self)

    def _records(self) -> tuple["Record", "Record"]:
        from curvewise.saving.fits import write_model, write_parameters, write_results

        return write_parameters(self) | write_results(self), write_model(self)
