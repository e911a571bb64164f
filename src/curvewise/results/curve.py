"""What every result of fitting can do, whether it is one model or an average of several."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

from numpy.typing import ArrayLike

from curvewise.data.columns import ColumnLike, ColumnsLike
from curvewise.data.gathering import join
from curvewise.data.groups import without_codes
from curvewise.data.new_rows import gather_more
from curvewise.data.source import Source
from curvewise.inference.diagnostics.identifiability import diagnose_solution
from curvewise.inference.estimates import BandKind, Estimate
from curvewise.inference.fitted import FittedCurve
from curvewise.inference.prediction import as_points, selected
from curvewise.kernels.arrays import Array
from curvewise.present.listing import Listing
from curvewise.present.synopsis import Displayed, Synopsis
from curvewise.present.writing import Location
from curvewise.probability.arguments import check_cells, generator, whole
from curvewise.regression.solution import Finding

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from curvewise.display.report import Appendix
    from curvewise.saving.fields import Record


class Curve(FittedCurve, Displayed):
    """A fitted curve with its uncertainty. Call it for its values.

    A `Fit` is a curve with parameters. The automatic curve and the `average` of a comparison mix
    several models, and have `members`, `weights` and `best` instead. A curve is immutable.

    Examples
    --------
    >>> curve = cw.fit(np.arange(8), [1, 3, 4, 8, 9, 11, 12, 15])
    >>> isinstance(curve, cw.Curve), isinstance(curve, cw.Fit)
    (True, False)
    >>> curve.band([2.5, 3.5]).lower.shape
    (2,)
    """

    @cached_property
    def loo(self) -> float:
        """The mean squared leave-one-out residual: exact for linear fits, else to first order."""
        from curvewise.inference.leave_one_out import mean_squared_loo

        return mean_squared_loo(self)

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        """Warnings from the diagnostics, each with a fixed `code` and a `message`."""
        from curvewise.inference.diagnostics.residuals import diagnose_noise

        return (*diagnose_solution(self.problem, self.solution), *diagnose_noise(self))

    def invert(
        self,
        y: ArrayLike,
        *,
        sigma: ArrayLike | None = None,
        readings: int = 1,
        level: float = 0.95,
        span: ColumnLike | None = None,
        group: ColumnLike | None = None,
        response: str | None = None,
        trials: ArrayLike | None = None,
    ) -> Any:
        """Inverse prediction (calibration): the x at which a new reading was taken.

        Parameters
        ----------
        y : float or array_like
            The reading, or an array of them.
        sigma : float or array_like, optional
            The standard deviation of one reading; by default as fitted. 0 makes y an exact level.
        readings : int
            How many readings y is the mean of.
        level : float
            The coverage probability of the interval.
        span : (low, high), optional
            Where to look. By default within the data, and failing that beyond them.
        group : optional
            For a joint fit: the label of one group.
        response : str, optional
            For a fit of several responses: the name of one.
        trials : int, optional
            Under binomial noise, a new reading is the share of successes in this many.

        Returns
        -------
        Estimate or Inversion
            An interval is unbounded if the curve may be flat. For an array there are arrays
            `value`, `lower` and `upper`, which are NaN, with a `reason`, where y has no single x.

        Raises
        ------
        InputError
            The curve equals a single y at no x, or at several.

        Examples
        --------
        >>> fit = cw.fit([0, 1, 2, 3, 4], [1, 3, 4, 8, 9], "line")
        >>> fit.invert(6)
        x = 2.48 ± 0.42 (95%: 1.11 to 4.00)
        """
        from curvewise.inference.inversion import invert

        sigma = self._with_trials(sigma, trials)
        return invert(self, y, sigma, readings, level, span, selected(group, response))

    def derivative(
        self,
        x: ColumnsLike,
        level: float = 0.95,
        *,
        column: str | None = None,
        group: ColumnLike | None = None,
        response: str | None = None,
    ) -> Any:
        """The curve's slope, with its error by the delta method.

        Parameters
        ----------
        x : array_like
            Where to evaluate the curve. Dates are accepted if the fit had them.
        level : float
            The coverage probability of the interval.
        column : str, optional
            If x has several columns: the one to differentiate by.
        group : optional
            For a joint fit: one label, or one for each x.
        response : str, optional
            For a fit of several responses: the name of one.

        Returns
        -------
        Estimate or Band
            An `Estimate` at one x, and a `Band` at several.

        Examples
        --------
        >>> fit = cw.fit([0, 1, 2, 3, 4], [1, 3, 4, 8, 9], "line")
        >>> fit.derivative(2)
        slope = 2.10 ± 0.25 (95%: 1.30 to 2.90)
        """
        from curvewise.inference.calculus import derivative

        return derivative(self, x, level, column, selected(group, response))

    def integral(
        self,
        low: ColumnLike,
        high: ColumnLike,
        level: float = 0.95,
        *,
        group: ColumnLike | None = None,
        response: str | None = None,
    ) -> Estimate:
        """The area under the curve, with its error by the delta method.

        Parameters
        ----------
        low, high : float or date
            The limits. They may be infinite if the curve falls to zero.
        level : float
            The coverage probability of the interval.
        group : optional
            For a joint fit: the label of one group.
        response : str, optional
            For a fit of several responses: the name of one.

        Returns
        -------
        Estimate

        Examples
        --------
        >>> fit = cw.fit([0, 1, 2, 3, 4], [1, 3, 4, 8, 9], "line")
        >>> fit.integral(0, 4)
        integral = 20.0 ± 1.4 (95%: 15.5 to 24.5)
        """
        from curvewise.inference.calculus import integral

        return integral(self, low, high, level, selected(group, response))

    def sample(
        self,
        k: int,
        seed: int | None = 0,
        x: ColumnsLike | None = None,
        group: ColumnLike | None = None,
        response: str | None = None,
    ) -> Array:
        """Draw curves from the posterior.

        Parameters
        ----------
        k : int
            How many draws.
        seed : int or None
            Sets the draws.
        x : array_like, optional
            Where to evaluate the curves; by default at the fitted rows.
        group : optional
            For a joint fit: one label, or one for each x.
        response : str, optional
            For a fit of several responses: the name of one.

        Returns
        -------
        ndarray
            `(k, len(x))`.
        """
        rows, group = self.rows, selected(group, response)
        points, shape = (rows.held().x, (self.n,)) if x is None else as_points(x, rows, group)
        check_cells(whole(k, "k"), max(len(points), 1), "The curves", "Lower k, or give fewer x.")
        return self.draw_curves(k, points, generator(seed)).reshape(k, *shape)

    def update(
        self,
        x: ColumnsLike,
        y: ColumnsLike,
        sigma: ArrayLike | None = None,
        sigma_x: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        trials: ArrayLike | None = None,
        censored: ArrayLike | None = None,
        cluster: ArrayLike | None = None,
    ) -> Self:
        """Fit the rows so far together with new ones.

        A model keeps its knots and centers. The automatic curve chooses afresh.

        Parameters
        ----------
        x, y : array_like
            The new rows.
        sigma, sigma_x, groups, trials, censored, cluster : array_like, optional
            As for `fit`, for the new rows.

        Returns
        -------
        Curve
            A new result of the same kind. This one does not change.

        Examples
        --------
        >>> fit = cw.fit([0, 1, 2, 3, 4], [1, 3, 4, 8, 9], "line")
        >>> fit.update([5, 6], [11, 14]).n
        7
        """
        added = gather_more(self.rows, x, y, sigma, sigma_x, groups, trials, censored, cluster)
        if self.rows.in_memory:
            rows = join(without_codes(self.rows.held()), added)
            if rows.window is not None and rows.window.omits(added.x).any():
                rows = rows.window.applied(rows)
            return self.refit(rows)
        from curvewise.inference.updating import updated

        # `updated` refuses an average, which keeps no triangle.
        return type(self)(*updated(self, added))

    @abstractmethod
    def refit(self, rows: Source) -> Self:
        """The same request on other rows."""

    def to_dict(self) -> dict[str, Any]:
        """All that `save` writes, as strict JSON data.

        Returns
        -------
        dict
            Infinity is "inf", and NaN is None.

        Examples
        --------
        >>> fit = cw.fit([0, 1, 2, 3, 4], [1, 3, 4, 8, 9], "line")
        >>> fit.to_dict()["names"]
        ['a', 'b']
        """
        from curvewise.saving.fits import fit_document

        return fit_document(self.rows, *self._records())

    def save(self, path: Location) -> None:
        """Write a JSON file that `load` opens. It holds the results, and not the rows.

        Parameters
        ----------
        path : str or path-like
            An earlier file there is replaced only once the new one is complete.

        Examples
        --------
        >>> cw.fit([0, 1, 2, 3, 4], [1, 3, 4, 8, 9], "line").save("line.json")
        """
        from curvewise.saving.text import write_document

        write_document(self.to_dict(), path)

    @abstractmethod
    def summary(self, level: float = 0.95) -> Synopsis:
        """The model, noise, estimates and findings, as `print(fit)` and notebooks show them.

        Parameters
        ----------
        level : float
            The coverage probability of the intervals.

        Returns
        -------
        Synopsis
            It has `to_text` and `to_html`.

        Examples
        --------
        >>> fit = cw.fit([0, 1, 2, 3, 4], [1, 3, 4, 8, 9], "line")
        >>> fit.summary().title
        'y against x'
        """

    @abstractmethod
    def table(self, level: float = 0.95) -> Listing:
        """The parameters of a fit, or the members and weights of an average.

        Parameters
        ----------
        level : float
            The coverage probability of the intervals.

        Returns
        -------
        Listing
            It has `to_csv`, `to_markdown`, `to_latex`, `to_pandas` and more.

        Examples
        --------
        >>> fit = cw.fit([0, 1, 2, 3, 4], [1, 3, 4, 8, 9], "line")
        >>> fit.table().to_csv().splitlines()[0]
        'parameter,value,stderr,lower 95%,upper 95%'
        """

    def plot(
        self,
        ax: "Axes | Sequence[Axes] | None" = None,
        *,
        level: float = 0.95,
        of: BandKind = "curve",
        logx: bool = False,
        logy: bool = False,
        components: bool = False,
        residuals: bool = True,
        span: ColumnLike | None = None,
        response: str | None = None,
        xlabel: str | None = None,
        ylabel: str | None = None,
        page: int | None = None,
        kind: Literal["nyquist", "bode"] | None = None,
    ) -> "Figure":
        """Draw the data, curve, band and residuals. Those of an image are drawn as images.

        Parameters
        ----------
        ax : Axes or pair of Axes, optional
            The axes for the curve, or two for the curve and the residuals.
        level : float
            The coverage probability of the band.
        of : {"curve", "data", "group"}
            "data" adds the band for new readings, and "group" that of a new random group.
        logx, logy : bool
            Use a logarithmic axis. That of x keeps rows at zero.
        components : bool
            Also draw each term of a sum.
        residuals : bool
            Give a new figure a panel of residuals.
        span : (low, high), optional
            The x over which the curve is drawn; by default that of the data.
        response : str, optional
            Draw only this response. By default each gets a panel.
        xlabel, ylabel : str, optional
            Labels for the axes, in place of the names of the columns.
        page : int, optional
            Give each group a panel, 30 to a page, and draw this page. The first is 1.
        kind : {"nyquist", "bode"}, optional
            For a complex y: draw only this plot. By default both are drawn.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> fit = cw.fit([0, 1, 2, 3, 4], [1, 3, 4, 8, 9], "line")
        >>> figure = fit.plot(of="data", span=(0, 6))
        """
        from curvewise.display.figures import plot_fit

        options = {"logx": logx, "logy": logy, "components": components, "span": span}
        options |= {"xlabel": xlabel, "ylabel": ylabel, "response": response}
        return plot_fit(self, ax, residuals, page, kind, level=level, of=of, **options)

    def report(
        self,
        path: Location,
        *,
        title: str | None = None,
        call: str | None = None,
        estimates: Iterable[Estimate] = (),
        **look: Any,
    ) -> None:
        """Write one self-contained HTML page: summary, plot, correlations and code.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        title : str, optional
            By default the names of y and x.
        call : str, optional
            Replaces the code that the page gives to reproduce the fit.
        estimates : iterable of Estimate
            Further quantities to list, such as those of `derive`.
        **look
            `level`, `of`, `logx`, `logy`, `components` and `span`, as for `plot`.

        Examples
        --------
        >>> cw.fit([0, 1, 2, 3, 4], [1, 3, 4, 8, 9], "line").report("line.html")
        """
        from curvewise.display.call import script_of
        from curvewise.display.report import write_report

        summary = self.summary(look.get("level", 0.95))
        summary = replace(summary, title=title or summary.title)
        call = call or script_of(self._call(), self.rows)
        write_report(self, path, summary, self._appendix(), call, estimates, look)

    @abstractmethod
    def _name(self) -> str:
        """What the table of an average calls this member."""

    @abstractmethod
    def _call(self) -> str:
        """The Python expression that gives this curve."""

    @abstractmethod
    def _appendix(self) -> "Appendix":
        """What a report shows besides the summary and the plot."""

    @abstractmethod
    def _records(self) -> tuple["Record", "Record"]:
        """The fields of a saved file: the results that people read, and what predictions need."""
