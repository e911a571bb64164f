"""`bias_variance`: the expected squared error of a fit, split by its causes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from curvewise.data.columns import ColumnLike, ColumnsLike
from curvewise.data.frames import DataLike
from curvewise.data.gathering import gather
from curvewise.data.lookup import gather_from
from curvewise.data.rows import Rows
from curvewise.data.weighting import sample_in_order
from curvewise.errors import InputError
from curvewise.inference.prediction import as_points
from curvewise.kernels.arrays import Array
from curvewise.models.base import Model
from curvewise.present import choosing
from curvewise.present.listing import Listing, Rounded
from curvewise.present.synopsis import Displayed, Synopsis
from curvewise.priors.short_names import PriorLike
from curvewise.probability.arguments import finite, generator, whole
from curvewise.selection import simulation
from curvewise.selection.candidates import (
    Candidate,
    Entries,
    Entry,
    as_arguments,
    as_candidates,
    sweep_of,
)
from curvewise.selection.criteria import midpoints, values_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GRID_POINTS, _MOST_ROWS = 200, 2000
_MOST_SETS = 1_000_000


def bias_variance(
    x: ColumnsLike,
    y: ColumnLike | Callable[[Array], ArrayLike],
    models: Entry | Entries = "auto",
    *,
    prior: PriorLike | Iterable[PriorLike] = None,
    noise_sd: float | None = None,
    n: int | None = None,
    sets: int = 200,
    grid: ColumnsLike | None = None,
    data: DataLike | None = None,
    sigma: ColumnLike | None = None,
    seed: int = 0,
    **options: Any,
) -> "Decomposition":
    """Fit many sets of rows, and split the error into bias², variance and noise.

    Parameters
    ----------
    x : array_like
        The points of every set; or with `n` the range `(low, high)` to draw them from.
    y : callable or array_like
        The true function, to simulate from. Or data, of whose rows random halves are fitted.
    models, prior
        One model, or several entries as for `compare`; and one prior, or a list of them to try with
        each model.
    noise_sd : float, optional
        The standard deviation of the simulated noise; by default `sigma`.
    n : int, optional
        How many points to draw afresh for each simulated set.
    sets : int
        How many sets to fit.
    grid : array_like, optional
        Where the fits meet the truth; by default 200 even points, or x if it has columns.
    data, sigma, seed, **options
        As for `fit`.

    Returns
    -------
    Decomposition
        `bias2`, `variance`, `noise` and `total`, with a value for each model and prior.

    Examples
    --------
    >>> x = np.linspace(0, 3, 20)
    >>> terms = cw.bias_variance(x, np.sin, ["poly:0", "poly:2", "poly:9"], noise_sd=0.3, sets=5)
    >>> terms.best, terms.noise.round(2)
    (1, array([0.09, 0.09, 0.09]))
    """
    candidates = _settings(models, prior, {"seed": seed, **options})
    sets, rng = whole(sets, "sets", 2, _MOST_SETS), generator(seed)
    if callable(y):
        if data is not None:
            raise InputError("With a true function for y, pass x as numbers, and no data=.")
        noise_sd = _as_noise(sigma if noise_sd is None else noise_sd)
        points = _as_grid(grid, design := _design(x, y, sigma, n))
        draws = simulation.simulated(design, n, y, noise_sd, sets, rng)
        trials = simulation.run_trials(draws, candidates, points, points[:0])
        means, variances = trials.on_grid.means.copy(), trials.on_grid.variances
        for index, candidate in enumerate(candidates if n is None else ()):
            if exact := simulation.exact_terms(design, candidate, noise_sd, points):
                means[index], variances[index] = exact
        truth = values_of(y, points)
        bias2, noise = np.square(means - truth).mean(axis=1), np.full(len(means), noise_sd**2)
        terms = bias2, variances.mean(axis=1), noise, bias2 + noise
        return Decomposition(candidates, *terms, points, truth, trials, sets, design)
    if noise_sd is not None or n is not None:
        raise InputError("noise_sd and n are for simulation. Pass a function as y, or omit them.")
    rows = gather_from(data, x, y, sigma)
    points = _as_grid(grid, rows)
    trials = simulation.run_trials(simulation.halves(rows, sets, rng), candidates, points, rows.x)
    moments = trials.held_out
    weights = moments.counts / np.square(rows.errors)
    missed = np.average(np.square(moments.means - rows.y), 1, weights)
    unknown = np.full(len(candidates), np.nan)
    terms = unknown, np.average(moments.variances, 1, weights), unknown, missed
    return Decomposition(candidates, *terms, points, None, trials, sets, rows)


def _settings(models: Any, prior: Any, options: dict[str, Any]) -> list[Candidate]:
    models = [models] if _is_one_entry(models) else models
    if isinstance(prior, str) or not isinstance(prior, Iterable):
        return as_candidates(models, {"prior": prior, **options})
    entries = models.values() if isinstance(models, Mapping) else models
    swept = [{**as_arguments(entry), "prior": each} for entry, each in product(entries, prior)]
    return as_candidates(swept, options)


def _is_one_entry(models: Any) -> bool:
    if isinstance(models, tuple) and len(models) == 2:
        second = models[1]
        is_model = isinstance(second, Model | str) or callable(second)
        return not is_model or second in ("auto", "ard")
    if isinstance(models, Mapping):
        return "model" in models
    return isinstance(models, str) or not isinstance(models, Iterable)


def _as_noise(noise_sd: Any) -> float:
    if noise_sd is None or np.ndim(noise_sd) or finite(noise_sd, "noise_sd") < 0:
        raise InputError("A true function needs noise_sd=, one number of zero or more.")
    return float(noise_sd)


def _design(x: Any, truth: Callable[[Array], Any], sigma: Any, n: int | None) -> Rows:
    """The truth at x, without noise."""
    points = finite(x, "x", 2)
    if n is not None:
        whole(n, "n", 1, 10**8)
        if points.shape != (2,) or not points[0] < points[1]:
            raise InputError("With n, x must be the range (low, high) to draw from.")
    elif points.shape in ((), (2,)):
        raise InputError("x must list the points of a set. With a range (low, high), pass n=.")
    return gather(points, values_of(truth, points), sigma)


def _as_grid(grid: Any, rows: Rows) -> Array:
    if grid is not None:
        points = finite(as_points(grid, rows)[0], "grid")
        if not len(points):
            raise InputError("grid is empty. Give it points, or leave it out.")
        return points
    if rows.columns == 1:
        return midpoints(*rows.x_range, _GRID_POINTS)
    return rows.x if rows.n <= _MOST_ROWS else sample_in_order(rows, _MOST_ROWS).x


@dataclass(frozen=True, eq=False, repr=False)
class Decomposition(Displayed):
    """The terms of the expected squared error, with one value for each of `names`.

    Without a `truth`, `bias2` and `noise` are NaN, and only `bias2_and_noise` is known.
    """

    _candidates: Sequence[Candidate]
    bias2: Array
    variance: Array
    noise: Array
    bias2_and_noise: Array
    grid: Array
    truth: Array | None
    _trials: simulation.Trials
    sets: int
    _rows: Rows

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each setting: a model with a prior."""
        return tuple(each.name for each in self._candidates)

    @property
    def total(self) -> Array:
        """bias² + variance + noise."""
        return self.bias2_and_noise + self.variance

    @property
    def best(self) -> int:
        """The position of the setting with the least total."""
        return int(self.total.argmin())

    @property
    def curves(self) -> Array:
        """The first 100 fits at the grid: `(settings, sets, points)`, NaN where one failed."""
        return self._trials.curves

    @property
    def averages(self) -> Array:
        """The average of all the fits at the grid: `(settings, points)`."""
        return self._trials.on_grid.means

    def table(self) -> Listing:
        """A row for each setting, with its terms."""
        terms = self._terms()
        cells = [[Rounded(v, f"{v:.4g}") for v in values.tolist()] for values in terms.values()]
        return Listing(("model", *terms), zip(self.names, *cells, strict=True))

    def summary(self) -> Synopsis:
        """What `print` and notebooks show."""
        source = "random halves of the rows" if self.truth is None else "simulated sets"
        facts = [("fitted to", f"{self.sets:,} {source}"), ("best", self.names[self.best])]
        failures = self.sets - self._trials.on_grid.counts[:, 0].astype(int)
        findings = [
            ("failed", f"{name}: {count:,} fits failed, and are left out.")
            for name, count in zip(self.names, failures, strict=True)
            if count
        ]
        notes = ["Without the truth, bias² and noise cannot be told apart."] * (self.truth is None)
        return Synopsis("Expected squared error", facts, [self.table()], findings, notes)

    def plot(self) -> "Figure":
        """The terms against the penalty, the degree or the names."""
        return choosing.draw_terms(sweep_of(self._candidates), self._terms())

    def plot_fits(self, which: Sequence[int] | None = None) -> "Figure":
        """Draw some of the fits, and the average of all.

        Parameters
        ----------
        which : list of int, optional
            The positions of the settings to show. By default the first, the best and the last.

        Returns
        -------
        matplotlib.figure.Figure
        """
        if self._rows.columns != 1:
            raise InputError("Fits can be drawn along one column of x only. Use plot().")
        last = len(self.names) - 1
        shown = sorted({0, self.best, last}) if which is None else which
        panels = {
            self.names[index]: (self.curves[index], self.averages[index])
            for index in (whole(index, "A setting's position", 0, last) for index in shown)
        }
        sample = sample_in_order(self._rows, _MOST_ROWS)
        target = (sample.x.ravel(), sample.y) if self.truth is None else self.truth
        return choosing.draw_fits(self.grid, panels, target)

    def _terms(self) -> dict[str, Array]:
        if self.truth is None:
            known = {"bias² + noise": self.bias2_and_noise, "variance": self.variance}
        else:
            known = {"bias²": self.bias2, "variance": self.variance, "noise": self.noise}
        return {**known, "total": self.total}
