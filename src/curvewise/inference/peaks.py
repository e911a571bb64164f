"""What is asked of fitted peaks: their centers, heights, widths and areas."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from curvewise.errors import InputError
from curvewise.inference.estimates import Estimate
from curvewise.inference.intervals import Intervals
from curvewise.present.listing import Listing, rounded
from curvewise.present.wording import percent
from curvewise.probability.arguments import fraction


class Peak(NamedTuple):
    """One peak, without its baseline. `fwhm` is its full width at half its height."""

    center: Estimate
    height: Estimate
    fwhm: Estimate
    area: Estimate


class FittedPeaks(Sequence[Peak]):
    """The peaks of a fit in order of their centers, which print as a table.

    Examples
    --------
    >>> import curvewise as cw
    >>> x = np.linspace(0, 10, 200)
    >>> y = 3 * np.exp(-((x - 4) ** 2)) + np.random.default_rng(0).normal(0, 0.05, 200)
    >>> cw.fit(x, y, cw.Peaks("gaussian")).peaks.table().header[:3]
    ('peak', 'center', '± center')
    """

    def __init__(self, intervals: Intervals, level: float = 0.95) -> None:
        self._intervals = intervals
        model, params = intervals.problem.model, intervals.solution.params
        if model.groups:
            raise InputError(
                'A joint fit has no table of peaks. Ask for fit["center1[A]"], or derive.'
            )
        if not model.peaks:
            raise InputError(
                f'{model} has no peaks. Use a model like cw.Peaks("gaussian") + "line".'
            )
        lines = [(term, line) for term, places in model.peaks for line in places]
        lines.sort(key=lambda each: params[each[1][0]])
        self._peaks = []
        for term, line in lines:
            nodes = term.measures([model.names[j] for j in line], params[line])
            self._peaks.append(Peak(*(intervals.derive(nodes[key], level, key) for key in nodes)))

    def __len__(self) -> int:
        return len(self._peaks)

    def __getitem__(self, index: Any) -> Any:
        return self._peaks[index]

    def table(self, level: float | None = None) -> Listing:
        """A line for each peak, with `to_latex`, `to_csv`, `to_markdown` and `to_pandas`.

        Parameters
        ----------
        level : float, optional
            Give intervals at this level, in place of standard errors.

        Returns
        -------
        Listing
        """
        peaks = self if level is None else FittedPeaks(self._intervals, fraction(level, "level"))
        beside = ["±"] if level is None else [f"lower {percent(level)}", f"upper {percent(level)}"]
        header = [f"{mark} {key}".strip() for key in Peak._fields for mark in ("", *beside)]

        def cells(each: Estimate) -> list[Any]:
            if level is None:
                return rounded(each.value, each.stderr)
            value, _, *limits = rounded(each.value, each.stderr, *each.interval)
            return [value, *limits]

        lines = ([j, *(c for each in peak for c in cells(each))] for j, peak in enumerate(peaks, 1))
        return Listing(["peak", *header], lines)

    def __repr__(self) -> str:
        return self.table().to_text()

    def _repr_html_(self) -> str:
        return self.table().to_html()
