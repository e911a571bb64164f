"""The result of fitting many curves."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from curvewise.data.lookup import names_in
from curvewise.display.batches import (
    KEY,
    SUFFIXES,
    beyond_doses,
    brief_cell,
    dose_cells,
    estimate_cells,
)
from curvewise.display.summary import title_of
from curvewise.errors import FitError, InputError, import_extra, suggest
from curvewise.inference.estimates import Estimate
from curvewise.inference.immutable import Immutable, read_only
from curvewise.inference.prediction import parameter_index
from curvewise.kernels.arrays import Array
from curvewise.likelihoods.base import GAUSSIAN
from curvewise.objective.problem import Problem
from curvewise.present.listing import MOST_ROWS, Listing, rounded, shown_rows
from curvewise.present.synopsis import Displayed, Synopsis
from curvewise.present.wording import counted
from curvewise.probability.arguments import fraction
from curvewise.regression.solution import Finding
from curvewise.results.fit import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame
    from xarray import Dataset

_QUANTILES = (0.05, 0.5, 0.95)
_PER_NAME = ("params", "stderr")
# The most whole fits that are held at once.
_KEPT = 256


@dataclass
class Numbers:
    """What a batch keeps of each curve, with one line for each."""

    params: Array
    stderr: Array
    rss: Array
    n: Any
    ok: Any

    @classmethod
    def blank(cls, size: int, count: int) -> "Numbers":
        """Memory that is not touched until it is filled. No curve is `ok` yet."""
        params, stderr = np.empty((count, size)), np.empty((count, size))
        return cls(params, stderr, np.empty(count), np.empty(count, int), np.zeros(count, bool))

    def put(self, jobs: Any, others: "Numbers") -> None:
        for name, array in vars(self).items():
            array[jobs] = getattr(others, name)

    def estimate_noise(self, jobs: Any, effective: Any) -> None:
        """Scale errors that are for a noise of 1. Those of zero and infinity stay so."""
        count, stderr = self.n[jobs], self.stderr[jobs]
        dof = count - effective
        with np.errstate(all="ignore"):
            scale = np.sqrt(self.rss[jobs] / dof)
        scale[dof <= 1e-9 * count] = math.inf
        if 0 < scale.min() <= scale.max() < math.inf:
            for column in stderr.T:  # NumPy is slow along a short last axis.
                column *= scale
        else:
            np.multiply(stderr, scale[:, None], stderr, where=(stderr > 0) & (stderr < math.inf))
        if not isinstance(jobs, slice):
            self.stderr[jobs] = stderr


class Curves(Protocol):
    """What can give the whole fit of any curve. `problem` has the model, noise and prior."""

    problem: Problem
    members: Any

    def fit_of(self, job: int, params: Array) -> Fit: ...

    def limits(self, jobs: Any, numbers: Numbers, level: float) -> Array:
        """Their intervals, or NaN for those that need their own fit."""

    def doses(self, jobs: Any) -> Array:
        """Their least and greatest x."""


class Fits(Immutable, Displayed):
    """One fit for each curve, as arrays in the shape of the curves.

    An index gives a `Fit`, a slice or mask gives `Fits`, and a name that parameter's values.
    A label of `by` gives its curve's `Fit`.
    The arrays are `DataArray`s if the curves were one.
    """

    _curves: Curves
    _numbers: Numbers
    # The line of `_numbers` for each curve; or their shape, if these are all of them in order.
    _places: Any
    _limits: dict[float, Array]
    _kept: dict[int, Fit]

    def __init__(self, curves: Curves, numbers: Numbers, places: Any) -> None:
        self.__dict__.update(_curves=curves, _numbers=numbers, _places=places, _limits={}, _kept={})

    @classmethod
    def of(cls, curves: Curves, numbers: Numbers, shape: tuple[int, ...], frame: Any) -> "Fits":
        """`frame` is None, or a `DataArray` with the labels of the curves."""
        if frame is None:
            return cls(curves, numbers, shape)
        places = frame.copy(data=np.arange(len(numbers.ok)).reshape(shape)).drop_attrs(deep=False)
        return cls(curves, numbers, places)

    @property
    def names(self) -> tuple[str, ...]:
        """The parameters' names."""
        return self._curves.problem.model.names

    @property
    def noise(self) -> Any:
        """The kind of noise of all the curves, which can be passed as `noise=`."""
        noise = self._curves.problem.noise
        if noise.argument != "auto":
            return noise
        return noise.having(inner=GAUSSIAN) if noise.is_pooled else noise.around(GAUSSIAN)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape in which the curves are arranged."""
        return self._places if isinstance(self._places, tuple) else self._places.shape

    @cached_property
    def params(self) -> Any:
        """`(..., p)`, in the order of `names`; NaN for a curve that failed."""
        return self._labelled("params")

    @cached_property
    def stderr(self) -> Any:
        """`(..., p)`: infinite for what a curve does not determine, and zero for what was fixed."""
        return self._labelled("stderr")

    @cached_property
    def rss(self) -> Any:
        """The residual sum of squares of each curve; chi-square with `sigma`."""
        return self._labelled("rss")

    @cached_property
    def n(self) -> Any:
        """How many points of each curve were fitted."""
        return self._labelled("n")

    @cached_property
    def ok(self) -> Any:
        """Whether each curve was fitted."""
        return self._labelled("ok")

    @cached_property
    def labels(self) -> tuple[Any, ...]:
        """Each curve's label in `by`, as text; a tuple of them if `by` had several columns."""
        columns = list(self._keys().values())
        return tuple(zip(*columns, strict=True) if columns[1:] else columns[0].tolist())

    @cached_property
    def findings(self) -> tuple[tuple[Finding, ...], ...]:
        """Those of each curve, in the order of the table. Each curve is fitted again for them."""
        middle, found = self._midpoint, []
        for index, job in enumerate(self._jobs):
            if not self._numbers.ok[job]:
                found.append((Finding("failed", f"This curve {self._failure(job)}."),))
                continue
            own = self._at(job).findings
            if middle is not None:
                value = self._numbers.params[job, middle]
                own += beyond_doses(self.names[middle], value, self._doses[index])
            found.append(own)
        return tuple(found)

    def interval(self, level: float = 0.95) -> Any:
        """Confidence intervals of all the curves: those of `Fit.interval`, found together.

        Parameters
        ----------
        level : float
            The coverage probability of the intervals.

        Returns
        -------
        ndarray
            `(..., p, 2)`: the lower and upper limits, or NaN for a curve that failed.

        Examples
        --------
        >>> fits = cw.fit_many([0, 1, 2, 3, 4], [[1, 3, 4, 8, 9], [9, 8, 4, 3, 1]], "line")
        >>> fits.interval()[:, 1].round(1)
        array([[ 1.3,  2.9],
               [-2.9, -1.3]])
        """
        from curvewise.inference.profile.together import intervals_of

        level, numbers = fraction(level, "level"), self._numbers
        if level not in self._limits:
            is_ok = numbers.ok[self._jobs]
            jobs, limits = self._jobs[is_ok], np.full((len(is_ok), len(self.names), 2), math.nan)
            found = self._curves.limits(jobs, numbers, level)
            left = np.flatnonzero(np.isnan(found).any(axis=(1, 2)))
            for some in np.split(left, range(_KEPT, len(left), _KEPT)) if len(left) else ():
                found[some] = intervals_of(list(map(self._at, jobs[some])), level)
            limits[is_ok] = found
            self._limits[level] = read_only(limits.reshape(*self.shape, *limits.shape[1:]))
        return self._limits[level]

    def plot(self, page: int = 1, **look: Any) -> "Figure":
        """Draw a panel for each curve, with its data and band, 30 to a page.

        Parameters
        ----------
        page : int
            Which page, from 1 to `pages`.
        **look
            `level`, `of`, `logx`, `logy`, `components`, `span` and `response`, as for `Fit.plot`.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> figure = cw.fit_many([0, 1, 2, 3], [[1, 3, 4, 8], [9, 8, 4, 3]], "line").plot()
        """
        from curvewise.display.figures import pictures_of
        from curvewise.display.panels import draw_page
        from curvewise.present.style import new_figure, style

        if not len(self._jobs):
            raise InputError("There are no curves to draw.")
        keys = list(self._keys().values())

        def panel(index: int) -> tuple[str, Any]:
            job, title = self._jobs[index], ", ".join(str(column[index]) for column in keys)
            pictures = pictures_of(self._at(job), **look) if self._numbers.ok[job] else [None]
            if pictures[1:]:
                raise InputError("A panel holds one response. Choose it with response=.")
            return title, pictures[0]

        with style():
            return draw_page(new_figure(), len(self._jobs), page, panel)

    @property
    def pages(self) -> int:
        """How many pages `plot` needs for all the curves."""
        from curvewise.display.panels import count_pages

        return count_pages(len(self._jobs))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("The fits of a single curve have no length. Index them with ().")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        is_label = isinstance(key, str) or (isinstance(key, tuple) and key and names_in(key))
        if is_label and self._curves.members is not None and key not in self.names:
            if key not in self.labels:
                known = [*self.names, *map(str, self.labels)]
                raise InputError(f"No parameter or curve is {key!r}. {suggest(str(key), known)}")
            return self[self.labels.index(key)]
        if isinstance(key, str):
            values = self.params[..., parameter_index(key, self.names)]
            return values.drop_vars("param").rename(key) if self._is_labelled else values
        if self._is_labelled and getattr(key, "ndim", 0) > 1 and key.dtype == bool:
            return self._at(self._lines.values[np.asarray(key)])
        return self._at(self._lines[key])

    def sel(self, *indexers: Any, **options: Any) -> Any:
        """Index the fits of a `DataArray` by label.

        Parameters
        ----------
        *indexers, **options
            As for `DataArray.sel`.

        Returns
        -------
        Fit or Fits
        """
        if not self._is_labelled:
            raise InputError(
                "sel is for the fits of a DataArray. Index these by position or label."
            )
        return self._at(self._places.sel(*indexers, **options))

    def summary(self) -> Synopsis:
        """What `print(fits)` and notebooks show: how each parameter varies over the curves."""
        problem, ok = self._curves.problem, self._plain("ok").ravel()
        params, stderr = (self._plain(name).reshape(-1, len(self.names)) for name in _PER_NAME)
        facts = [("model", str(problem.model))]
        if problem.rows.labels.x_units or problem.rows.labels.y_unit:
            facts.append(("data", title_of(problem.rows)))
        if len(self.shape) > 1:
            facts.append(("shape", " × ".join(f"{length:,}" for length in self.shape)))
        if problem.noise.is_chosen or not problem.noise.is_least_squares:
            kind = " and ".join(np.atleast_1d(self.noise.argument))
            facts.append(("noise", kind + ", chosen by the data" * problem.noise.is_chosen))
        if not problem.prior.is_flat:
            facts.append(("prior", repr(problem.prior.given)))
        rows = []
        for j, name in enumerate(self.names if ok.any() else ()):
            low, middle, high = np.quantile(params[ok, j], _QUANTILES)
            error = np.quantile(stderr[ok, j], 0.5, method="lower")
            rows.append([name, *rounded(middle, error, low, high)])
        table = Listing(["parameter", "median", "median stderr", "5%", "95%"], rows)
        findings = []
        if failed := int(np.count_nonzero(~ok)):
            findings.append(("failed", f"{failed:,} could not be fitted: see fits.ok."))
        if vague := int(np.isinf(stderr).any(axis=1).sum()):
            message = f"{vague:,} have a parameter that is not determined: its stderr is infinite."
            findings.append(("unidentified", message))
        title = f"Fits of {counted(ok.size, 'curve')}"
        if self._curves.members is not None:
            is_long = len(self) > MOST_ROWS
            shown = (self[np.array(shown_rows(len(self)))] if is_long else self).table(brief=True)
            table = Listing(shown.header, shown.rows, len(self))
            return Synopsis(title, facts, [table], [], [KEY.format("95%")])
        note = "Index one curve for its intervals and its findings."
        return Synopsis(title, facts, [table] * bool(rows), findings, [note])

    def table(
        self,
        level: float | None = None,
        names: Sequence[str] | None = None,
        ask: Callable[[Fit], Iterable[Estimate]] | None = None,
        brief: bool = False,
    ) -> Listing:
        """A row for each curve. A midpoint beyond its doses reads as a limit, such as "> 10".

        Parameters
        ----------
        level : float, optional
            Add intervals and findings. Fits that were made with `by` have them, at 0.95.
        names : list of str, optional
            The parameters to show. By default all.
        ask : callable, optional
            Takes a curve's `Fit`, and returns further estimates to show.
        brief : bool
            As in a paper: one cell for each estimate with its interval, and no errors.

        Returns
        -------
        Listing
            It has `to_csv`, `to_markdown`, `to_latex` and more.

        Examples
        --------
        >>> fits = cw.fit_many([0, 1, 2, 3, 4], [[1, 3, 4, 8, 9], [9, 8, 4, 3, 1]], "line")
        >>> fits.table(0.95, ["b"]).header[:5]
        ('curve', 'b', 'b_stderr', 'b_lower', 'b_upper')
        """
        level = 0.95 if brief and level is None else level
        keys, (estimates, others) = self._keys(), self._columns(level, names)
        cells: dict[Any, Any] = {}
        for name, numbers in estimates.items():
            lines = np.transpose(numbers).tolist()
            if len(numbers) == 2:
                cells[name, 2] = [rounded(*line) for line in lines]
            elif self.names.index(name) == self._midpoint:
                cells[name, 4] = list(map(dose_cells, lines, self._doses))
            else:
                cells[name, 4] = [estimate_cells(*line) for line in lines]
        for index, job in enumerate(self._jobs if ask else ()):
            for each in ask(self._at(job)) if ask and self._numbers.ok[job] else ():
                line = each.value, each.stderr, *each.interval
                column = cells.setdefault((each.name, 4), [[None] * 4] * len(self._jobs))
                is_dose = re.fullmatch(r"ED[\d.]+", each.name)
                column[index] = (
                    dose_cells(line, self._doses[index]) if is_dose else estimate_cells(*line)
                )
        others["ok"] = np.where(others["ok"], "yes", "no")
        if brief:
            cells = {(name, 1): [[brief_cell(c)] for c in own] for (name, _), own in cells.items()}
            del others["rss"], others["ok"]
        labels = [key if key.dtype.kind in "fiu" else key.astype(str) for key in keys.values()]
        header = [name + suffix for name, width in cells for suffix in SUFFIXES[:width]]
        columns = [column for lines in cells.values() for column in zip(*lines, strict=True)]
        first, last = ([column.tolist() for column in part] for part in (labels, others.values()))
        rows = zip(*first, *columns, *last, strict=True)
        return Listing([*map(str, keys), *header, *others], rows)

    def to_pandas(self, level: float | None = None) -> "DataFrame":
        """The numbers of `table` as a frame.

        Parameters
        ----------
        level : float, optional
            As for `table`.

        Returns
        -------
        pandas.DataFrame
            It is indexed by the curves' places or labels.
        """
        pandas, keys = import_extra("pandas", "pandas"), self._keys()
        estimates, others = self._columns(level, None)
        columns = [
            (name + suffix, column)
            for name, numbers in estimates.items()
            for suffix, column in zip(SUFFIXES, numbers, strict=False)
        ] + list(others.items())
        index = None
        if keys:
            index = pandas.MultiIndex.from_arrays(list(keys.values()), names=list(keys))
            index = index if len(keys) > 1 else index.get_level_values(0)
        frame = pandas.DataFrame(dict(enumerate(column for _, column in columns)), index=index)
        return frame.set_axis([name for name, _ in columns], axis=1)

    def to_xarray(self) -> "Dataset":
        """A `Dataset` of `params`, `stderr`, `rss`, `n` and `ok`."""
        xarray = import_extra("xarray", "xarray")
        return xarray.Dataset({name: self._data_array(name) for name in vars(self._numbers)})

    def __reduce__(self) -> Any:
        return Fits, (self._curves, self._numbers, self._places)

    @property
    def _is_labelled(self) -> bool:
        return hasattr(self._places, "dims")

    @cached_property
    def _lines(self) -> Any:
        is_whole = isinstance(self._places, tuple)
        return np.arange(len(self._numbers.ok)).reshape(self.shape) if is_whole else self._places

    @cached_property
    def _jobs(self) -> Any:
        return np.ravel(np.asarray(self._lines))

    @cached_property
    def _midpoint(self) -> int | None:
        from curvewise.inference.doses import midpoint_of

        problem = self._curves.problem
        return midpoint_of(problem.model) if problem.rows.origin is None else None

    @cached_property
    def _doses(self) -> Any:
        return np.broadcast_to(self._curves.doses(self._jobs), (len(self._jobs), 2))

    def _failure(self, job: int) -> str:
        return "did not converge" if self._numbers.n[job] else "has no points"

    def _at(self, places: Any) -> Any:
        if places.ndim:
            return Fits(self._curves, self._numbers, places)
        job, numbers = int(places), self._numbers
        if not numbers.ok[job]:
            cause = self._failure(job)
            raise FitError(f"This curve {cause}. Use fits[fits.ok] for those that were fitted.")
        if job in self._kept:
            return self._kept[job]
        fit = self._curves.fit_of(job, numbers.params[job])
        # A curve that is solved again agrees only to within the tolerance of its route.
        solution, model = fit.solution, fit.model
        solution.params, solution.stderr = numbers.params[job].copy(), numbers.stderr[job].copy()
        solution.rss = float(numbers.rss[job])
        if not model.is_linear:
            solution.coefficients = solution.params.copy()
        # A table and a figure need each labelled curve's fit several times.
        if self._curves.members is not None and len(self._kept) < _KEPT:
            self._kept[job] = fit
        return fit

    def _plain(self, name: str) -> Any:
        array = getattr(self._numbers, name)
        if isinstance(self._places, tuple):
            return read_only(array.reshape(self.shape + array.shape[1:]))
        return read_only(np.asarray(array[np.asarray(self._places)]))

    def _labelled(self, name: str) -> Any:
        return self._data_array(name) if self._is_labelled else self._plain(name)

    def _data_array(self, name: str) -> Any:
        dims, coords = list(self._axes()), dict(self._places.coords) if self._is_labelled else {}
        if self._curves.members is not None:
            coords = self._axes()
        if name in _PER_NAME:
            dims, coords["param"] = [*dims, "param"], list(self.names)
        return import_extra("xarray", "xarray").DataArray(self._plain(name), coords, dims, name)

    def _axes(self) -> dict[Any, Any]:
        if self._is_labelled:
            return {dim: self._places[dim].values for dim in self._places.dims}
        if self._curves.members is not None and len(self.shape) == 1:
            return {"curve": [self._curves.members.title(job) for job in self._jobs]}
        names = ["curve"] if len(self.shape) == 1 else [f"axis_{i}" for i in range(len(self.shape))]
        return dict(zip(names, map(np.arange, self.shape), strict=True))

    def _keys(self) -> dict[Any, Any]:
        """The columns that tell the curves apart."""
        if (members := self._curves.members) is not None:
            return {name: column[self._jobs] for name, column in members.labels.items()}
        axes = self._axes()
        return dict(
            zip(axes, map(np.ravel, np.meshgrid(*axes.values(), indexing="ij")), strict=True)
        )

    def _columns(self, level: float | None, names: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """For each parameter its values, errors and any limits; and the other columns."""
        level = 0.95 if level is None and self._curves.members is not None else level
        titles = {"rss": "rss", "n": "points", "ok": "ok"}
        others = {title: self._plain(name).ravel() for name, title in titles.items()}
        names = self.names if names is None else names_in(names)
        chosen = {name: parameter_index(name, self.names) for name in names}
        parts = list(map(self._plain, _PER_NAME))
        if level is not None:
            parts += list(np.moveaxis(self.interval(level), -1, 0))
            others["findings"] = np.array([" ".join(f.code for f in own) for own in self.findings])
        return {
            name: [part[..., j].ravel() for part in parts] for name, j in chosen.items()
        }, others
