"""Least trimmed squares: finds the ordinary rows among outliers, which may be nearly half.

Several starts are tried, each of which some pattern of outliers could fool. From each, the rows
are split and fitted in turn until the split stays. The most probable split wins. The work is on
a stack of curves, of which a single fit has one.

Rousseeuw and Van Driessen (2006), Computing LTS regression for large data sets, Data Min. Knowl.
Discov. 12, 29.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from curvewise.data.rows import Rows
from curvewise.data.weighting import rounding_sd
from curvewise.errors import FitError
from curvewise.kernels import trimming
from curvewise.kernels.arrays import EPSILON, Array
from curvewise.likelihoods.base import Fitter, WorkingFit
from curvewise.models.base import Model

_SAMPLE, _SCORED = 400, 150
_ROUNDS, _MOST_STARTS = 12, 4
# Beyond this many parameters, an elemental subset is hardly ever free of outliers.
_MOST_EXACT = 16
# Minus the log odds of having any outlier, and of each one, beside the ways to choose them.
_ANY, _EACH = 2.5, 0.7


class Subsets:
    """A stack of curves in order of x, any of whose rows it can fit by least squares.

    `y` and `errors` have a line for each curve, and `rows` are like those of any. Fits are arrays
    of the type `kind`, with an item for each of some `jobs`. `rounding` is that of y.
    """

    rows: Rows
    y: Array
    errors: Array
    kind: Any
    rounding = 0.0

    def sample(self, count: int) -> Self:
        raise NotImplementedError

    def fit(self, jobs: Any, kept: Array, near: Any) -> Any:
        """The fits of the rows `kept`, from earlier fits or else from the start of this number."""
        raise NotImplementedError

    def look(self, jobs: Any, fits: Any) -> tuple[Array, Array, Array]:
        """All the rows' weighted residuals and leverages, and the effective parameters or NaN."""
        raise NotImplementedError

    def tangents(self, jobs: Any, fits: Any) -> Array:
        """The weighted `[directions | residuals]` of each fit."""
        raise NotImplementedError

    def sampled_for(self, model: Model | None) -> Self:
        """A supple curve, or one for each group, needs all its rows."""
        is_few = model is not None and model.size and not self.rows.is_coded
        count = max(_SAMPLE, 40 * model.size) if model and is_few else self.rows.n
        return self.sample(count) if count < self.rows.n else self

    def starts(self, model: Model | None) -> Iterator[Array]:
        """All the rows, and then those that lie nearest to a running median."""
        y, count = self.y, self.rows.n
        yield np.ones(y.shape)
        is_simple = model is not None and model.is_linear and model.size <= 4
        if self.rows.own_columns == 1 and not is_simple and count >= 10:
            from scipy.ndimage import median_filter

            for reach in sorted({2, min(max(2, count // 10), 100)}):
                # SciPy's filter is fast along one line only, so the mirrored curves are joined.
                padded = np.concatenate([y[:, reach:0:-1], y, y[:, -2 : -2 - reach : -1]], axis=1)
                medians = median_filter(padded.ravel(), 2 * reach + 1).reshape(padded.shape)
                gaps = np.abs(y - medians[:, reach:-reach]) / self.errors
                yield _nearest(gaps, 7 * count // 10 + 1)


def trimmed_fit(rows: Rows, model: Model | None, fit: Fitter, is_estimated: bool) -> WorkingFit:
    """The least-squares fit of the ordinary rows. The rows must be in order of x."""
    failures = [FitError("No fit was found for the ordinary rows. Pass start.")]
    jobs, fits = trimmed_fits(_OneCurve(rows, fit, failures), model, is_estimated)
    if not len(jobs):
        raise failures[-1]
    return fits[0]


def trimmed_fits(curves: Subsets, model: Model | None, is_estimated: bool) -> tuple[Any, Any]:
    """The curves for which ordinary rows were found, and the fits of those rows."""
    sample = curves.sampled_for(model)
    splitter = _Splitter(sample, is_estimated)
    for number, kept in enumerate(sample.starts(model)):
        splitter.settle(np.arange(len(kept)), kept, number)
    jobs, fits = splitter.best()
    if model is not None and 0 < model.size <= _MOST_EXACT and len(jobs):
        if (half := _best_half(sample.tangents(jobs, fits))) is not None:
            splitter.settle(jobs, half, fits)
        jobs, fits = splitter.best()
    if sample is curves or not len(jobs):
        return jobs, fits
    splitter = _Splitter(curves, is_estimated)
    sizes, _, splits = splitter.split(jobs, fits, 0.0)
    splitter.settle(jobs, (sizes <= splits[:, :1]).astype(float), fits)
    return splitter.best()


def least_scale(rows: Rows) -> float:
    """The scale of residuals that are mere rounding."""
    sizes = np.abs(rows.y / rows.errors)
    least = max(EPSILON**2 * (rows.y_range[1] - rows.y_range[0]), rounding_sd(rows))
    least = max(least / np.mean(rows.errors), 1e-150)
    return max(64 * EPSILON * float(np.partition(sizes, rows.n // 2)[rows.n // 2 :].mean()), least)


class _OneCurve(Subsets):
    """Any model and prior, through their `Fitter`. A fit that failed is None."""

    kind = object

    def __init__(self, rows: Rows, fitter: Fitter, failures: list[FitError]) -> None:
        self.rows, self.fitter, self.failures = rows, fitter, failures
        self.y, self.errors = rows.y[None], np.reshape(rows.errors, (1, -1))
        self.rounding = rounding_sd(rows)

    def sample(self, count: int) -> Self:
        return type(self)(self.rows.sample(count), self.fitter, self.failures)

    def fit(self, jobs: Any, kept: Array, near: Any) -> Any:
        places, fits = kept[0].nonzero()[0], np.empty(1, object)
        rows = self.rows if len(places) == self.rows.n else self.rows.take(places)
        try:
            fits[0] = self.fitter(rows, None if isinstance(near, int) else near[0])
        except FitError as failure:
            self.failures.append(failure)
        return fits

    def look(self, jobs: Any, fits: Any) -> tuple[Array, Array, Array]:
        (fit,), x, errors = fits, self.rows.x, self.errors
        if fit is None:
            return self.y, self.y, np.array([math.nan])
        leverages = fit.variance(x) / np.square(errors)
        return (self.y - fit.curve(x)) / errors, leverages, np.array([fit.effective], float)

    def tangents(self, jobs: Any, fits: Any) -> Array:
        return fits[0].tangent(self.rows)[None]


class _Splitter:
    def __init__(self, curves: Subsets, is_estimated: bool) -> None:
        self.curves, self.is_estimated, (count, n) = curves, is_estimated, curves.y.shape
        self.history = np.full((count, _MOST_STARTS * _ROUNDS + 1, 3), math.inf)
        self.fits = np.empty(self.history.shape[:2], curves.kind)
        ordered, sigma = np.sort(curves.y), curves.errors.mean(axis=1, keepdims=True)
        low, high = ordered[:, n // 4, None], ordered[:, 3 * n // 4, None]
        spread = np.where(high > low, high - low, ordered[:, -1:] - ordered[:, :1])
        spread[spread == 0] = 1.0
        # Costs are in this unit, so that each parameter is charged for the range it spans.
        self.unit = spread / sigma if is_estimated else np.ones((count, 1))
        # Rounded readings that a curve passes through exactly are no proof of small noise.
        least = 64 * EPSILON * np.maximum(np.maximum(-low, high), spread)
        self.least = np.maximum(np.maximum(least, curves.rounding) / sigma, 1e-140)
        ways = np.log(np.arange(n, 0, -1) / np.arange(1, n + 1))
        self.odds = np.concatenate([[0.0], (ways + _EACH).cumsum() + _ANY])

    def best(self) -> tuple[Any, Any]:
        """A loose split, whose curve would take other rows back, wins only if all are loose."""
        costs, is_loose = self.history[..., trimming.COST], self.history[..., trimming.IS_LOOSE]
        places = np.where(is_loose > is_loose.min(axis=1)[:, None], math.inf, costs).argmin(axis=1)
        jobs = (costs[:, 0] < math.inf).nonzero()[0]
        return jobs, self.fits[jobs, places[jobs]]

    def settle(self, jobs: Any, kept: Array, near: Any) -> None:
        """Fit and split in turn, until a split comes that has been fitted as well before."""
        for _ in range(_ROUNDS):
            near, out = self.curves.fit(jobs, kept, near), np.empty((len(jobs), 2))
            sizes, effective, splits = self.split(jobs, near, kept)
            costs = effective, self.odds, self.is_estimated
            trimming.record(sizes, *costs, splits, jobs, kept, self.history, out)
            # The last place is never read, and takes the fits that were not entered.
            self.fits[jobs, out[:, 0].astype(int)] = near
            if not len(moving := out[:, 1].nonzero()[0]):
                return
            jobs, kept, near = jobs[moving], kept[moving], near[moving]

    def split(self, jobs: Any, fits: Any, kept: Any) -> tuple[Array, Array, Array]:
        """The sizes of the residuals, the effective parameters, and the likeliest splits.

        The sizes are scaled to be alike in the rows `kept` for the fit and in the rest.
        """
        gaps, leverages, effective = self.curves.look(jobs, fits)
        sizes = np.abs(gaps) / np.sqrt(np.maximum(1 + (1 - 2 * kept) * leverages, 1e-6))
        sizes = np.fmin(np.maximum(sizes, self.least[jobs]) / self.unit[jobs], 1e150)
        splits = np.empty((len(jobs), 2))
        trimming.likeliest(np.sort(sizes), effective, self.odds, self.is_estimated, splits)
        return sizes, effective, splits


def _best_half(blocks: Array) -> Array | None:
    """The half of the rows nearest to the best of many curves that each pass through a few."""
    size, count = blocks.shape[1] - 1, blocks.shape[2]
    if not size or (half := math.ceil(0.5 * (count + size + 1))) >= count:
        return None
    few = np.ascontiguousarray(blocks[..., :: math.ceil(count / _SCORED)])
    share, subsets = (half - 1) * few.shape[2] // count + 1, _elemental_subsets(count, size)
    room, steps = np.empty(few.shape[1:]), np.zeros((len(blocks), size))
    trimming.best_steps(np.ascontiguousarray(blocks), subsets, few, share, room, steps)
    with np.errstate(all="ignore"):
        gaps = np.abs(blocks[:, -1] - (steps[:, None] @ blocks[:, :-1])[:, 0])
        return _nearest(np.fmin(gaps, math.inf), half, 1 + 1e-9)


def _nearest(gaps: Array, count: int, margin: float = 1.0) -> Array:
    """1 at the `count` least of each line, and at any that tie with them."""
    return (gaps <= np.partition(gaps, count - 1)[:, count - 1, None] * margin).astype(float)


@lru_cache(maxsize=16)
def _elemental_subsets(count: int, size: int) -> NDArray[np.int64]:
    """Enough sets of `size` rows that some are clean where a third of the rows are outliers."""
    sets = min(math.ceil(16 / 0.6**size), 200)
    return np.random.default_rng(0).random((sets, count)).argpartition(size)[:, :size].copy()
