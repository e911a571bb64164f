"""Finds the ordinary rows among outliers, which may be nearly half of them.

Several starts are tried, each of which some pattern of outliers could fool. From each, the rows
are split and fitted in turn until the split stays. The most probable split wins.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from curvewise.data.rows import Rows
from curvewise.errors import FitError
from curvewise.kernels.arrays import EPSILON, Array
from curvewise.models.base import Model
from curvewise.models.basis import Basis
from curvewise.noise.base import Fitter, Trial

Mask = NDArray[np.bool_]

_SAMPLE, _SCORED = 600, 200
_ROUNDS = 12
# Beyond this many parameters, a random handful of rows is hardly ever free of outliers.
_MOST_EXACT = 16
# Minus the log odds of having any outlier, and of each one, beside the ways to choose them.
_ANY, _EACH = 2.5, 0.7


class _Split(NamedTuple):
    cost: float
    trial: Trial


def trimmed_fit(rows: Rows, model: Model | None, fit: Fitter, is_estimated: bool) -> Trial:
    """The least-squares fit of the ordinary rows. The rows must be in order of x."""
    size = 0 if model is None else model.size
    # A supple curve, or one for each group, needs all its rows.
    sample = rows.sample(max(_SAMPLE, 40 * size) if size and not rows.is_coded else rows.n)
    splitter = _Splitter(sample, fit, is_estimated)
    is_simple = isinstance(model, Basis) and model.size <= 4
    for kept in _starts(sample, by_neighbours=rows.own_columns == 1 and not is_simple):
        splitter.settle(kept, None)
    if 0 < size <= _MOST_EXACT and splitter.splits:
        near = splitter.best().trial
        if (kept := _best_half(sample, near)) is not None:
            splitter.settle(kept, near)
    best = splitter.best().trial
    if sample is rows:
        return best
    splitter = _Splitter(rows, fit, is_estimated)
    splitter.settle(splitter.split(best, np.zeros(rows.n, bool))[0], best)
    return splitter.best().trial


def least_scale(rows: Rows) -> float:
    """The scale of residuals that are mere rounding."""
    sizes = np.abs(rows.y / rows.errors)
    least = max(EPSILON**2 * (rows.y_range[1] - rows.y_range[0]) / np.mean(rows.errors), 1e-150)
    return max(64 * EPSILON * float(np.partition(sizes, rows.n // 2)[rows.n // 2 :].mean()), least)


class _Splitter:
    def __init__(self, rows: Rows, fit: Fitter, is_estimated: bool) -> None:
        self.rows, self.fit, self.is_estimated = rows, fit, is_estimated
        self.splits: dict[bytes, _Split] = {}
        self.failure = FitError("No fit was found for the ordinary rows. Pass start.")
        middle = np.sort(rows.y)[[rows.n // 4, rows.n // 2, 3 * rows.n // 4]]
        sigma = float(np.mean(rows.errors))
        spread = middle[2] - middle[0] or rows.y_range[1] - rows.y_range[0] or 1.0
        # Costs are in this unit, so that each parameter is charged for the range it spans.
        self.unit = spread / sigma if is_estimated else 1.0
        self.least = max(64 * EPSILON * max(np.abs(middle).max(), spread) / sigma, 1e-140)
        ways = np.log(np.arange(rows.n, 0, -1) / np.arange(1, rows.n + 1))
        self.odds = np.append(0.0, np.cumsum(ways + _EACH) + _ANY)

    def best(self) -> _Split:
        if not self.splits:
            raise self.failure
        return min(self.splits.values(), key=lambda split: split.cost)

    def settle(self, kept: Mask, near: Trial | None) -> None:
        try:
            for _ in range(_ROUNDS):
                if (key := kept.tobytes()) in self.splits and near is not None:
                    return
                near = self.fit(self.rows if kept.all() else self.rows.take(kept), near)
                kept, cost = self.split(near, kept)
                if key not in self.splits or cost < self.splits[key].cost:
                    self.splits[key] = _Split(cost, near)
        except FitError as failure:
            self.failure = failure

    def split(self, trial: Trial, kept: Mask) -> tuple[Mask, float]:
        """The likeliest split for the trial's curve, and the cost of the one it was fitted to.

        A cost is -log(probability), where ordinary residuals are normal, and outliers are
        equally likely to be of any order of magnitude.
        """
        rows = self.rows
        own = trial.variance(rows.x) / np.square(rows.errors)
        variance = np.maximum(np.where(kept, 1 - own, 1 + own), 1e-6)
        sizes = np.abs(rows.y - trial.curve(rows.x)) / (rows.errors * np.sqrt(variance))
        sizes = np.fmin(np.maximum(sizes, self.least) / self.unit, 1e150)
        ranked = np.sort(sizes)
        fewest = min(math.ceil(0.5 * (rows.n + trial.effective + 1)), rows.n)
        counts = np.arange(fewest, rows.n + 1)
        squares = np.cumsum(np.square(ranked))[fewest - 1 :]
        far = np.append(np.cumsum(np.log(ranked[: fewest - 1 : -1]))[::-1], 0.0)
        count = counts[self._cost(counts, squares, far, trial.effective).argmin()]
        inside, cost = sizes[kept], math.inf
        if len(inside) >= fewest or not self.splits:
            outside = np.log(np.maximum(sizes[~kept], inside.max(initial=0.0))).sum()
            cost = float(self._cost(max(len(inside), 1), inside @ inside, outside, trial.effective))
        return sizes <= ranked[count - 1], cost

    def _cost(self, count: Array, squares: Array, far: Array, effective: float) -> Array:
        ordinary = 0.5 * squares
        if self.is_estimated:
            ordinary = 0.5 * (count - effective) * (np.log(squares / count + 1e-300) + 1)
        return ordinary + far + self.odds[self.rows.n - count]


def _starts(rows: Rows, by_neighbours: bool) -> Iterator[Mask]:
    """All the rows, and then those that lie nearest to a running median."""
    yield np.ones(rows.n, bool)
    if by_neighbours and rows.n >= 10:
        for reach in sorted({2, max(2, rows.n // 10)}):
            padded = np.pad(rows.y, reach, mode="reflect")
            windows = np.lib.stride_tricks.sliding_window_view(padded, 2 * reach + 1)
            gaps = np.abs(rows.y - np.partition(windows, reach)[:, reach]) / rows.errors
            yield gaps <= np.partition(gaps, 7 * rows.n // 10)[7 * rows.n // 10]


def _best_half(rows: Rows, near: Trial) -> Mask | None:
    """The half of the rows nearest to the best of many curves that each pass through a few."""
    block = near.tangent(rows)
    size = len(block) - 1
    half = math.ceil(0.5 * (rows.n + size + 1))
    if not size or half >= rows.n or not np.isfinite(block).all():
        return None
    chosen = block.T[_handfuls(rows.n, size)]
    products = chosen[:, :, :-1].transpose(0, 2, 1) @ chosen
    # Rows that repeat one another would make their system singular.
    jitter = 1e-12 * np.trace(products, axis1=1, axis2=2)[:, None, None] + 1e-300
    with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
        steps = np.linalg.solve(products[..., :-1] + jitter * np.eye(size), products[..., -1:])
        few = block[:, :: math.ceil(rows.n / _SCORED)]
        squares = np.square(few[-1] - steps[..., 0] @ few[:-1])
        squares.partition(share := (half - 1) * few.shape[1] // rows.n)
        best = steps[np.fmin(squares[:, : share + 1].sum(axis=1), np.inf).argmin(), :, 0]
        gaps = np.abs(block[-1] - best @ block[:-1])
        return gaps <= np.partition(gaps, half - 1)[half - 1] * (1 + 1e-9)
    return None


@lru_cache(maxsize=16)
def _handfuls(count: int, size: int) -> NDArray[np.intp]:
    """Enough sets of `size` rows that some are clean where a third of the rows are outliers."""
    sets = min(math.ceil(16 / 0.6**size), 300)
    return np.random.default_rng(0).random((sets, count)).argpartition(size)[:, :size]
