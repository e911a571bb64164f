"""Chooses the conventional one among parameters that give the same curve.

The formula's structure only proposes moves. A move is kept if, with the linear parameters solved
again, the residual sum is as it was. All work on a stack of points, for one curve or for many.
"""

import math
from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np

from curvewise.data.source import Source
from curvewise.kernels.arrays import Array
from curvewise.models.base import Model
from curvewise.models.formula.anatomy import Anatomy, anatomy_of
from curvewise.models.formula.model import Formula, as_curve
from curvewise.solvers.constraints import Box
from curvewise.solvers.nonlinear.engines import Data, Engine, engine_for, some_of
from curvewise.solvers.nonlinear.levenberg import Optimum
from curvewise.solvers.nonlinear.local import descend

_UNKNOWN = Anatomy()
_Test = Callable[[Array, Array], Any]


def anatomy(model: Model) -> Anatomy:
    return anatomy_of(model.program) if isinstance(model, Formula) else _UNKNOWN


def as_started(model: Model, rows: Source, box: Box, optimum: Optimum) -> Optimum:
    """`Mirrors.follow_start` for one fit. Most need nothing, and find that out at once."""
    point, known = optimum.point, anatomy(model)
    negative = {j for j, value in enumerate(point.tolist()) if value < 0}
    if negative:
        negative -= {*known.positions, *optimum.local.columns[: optimum.local.linear].tolist()}
    if not optimum.converged or not (negative or _have_crossed(known, box.start, point)):
        return optimum
    sample, points = rows.sample(256) if isinstance(model, Formula) else rows.held(), point[None]
    mirrors = Mirrors(engine_for(model, box, sample.x, points), as_curve(sample), points.copy())
    if not mirrors.follow_start(box.start[None]).any():
        return optimum
    return descend(model, rows, box.starting(mirrors.points[0]))


def _have_crossed(known: Anatomy, start: Array, point: Array) -> bool:
    return bool(known.twins) and any(
        (start[a] < start[b]) != (point[a] < point[b])
        for first, second in known.twins
        for a, b in zip(first, second, strict=True)
    )


def with_small_phases(model: Model, rows: Source, box: Box, point: Array) -> Array:
    """Within half a turn of their starts, or of 0. With x far from 0, any step adds many."""
    for j, rate, is_shift_of_x in anatomy(model).phases:
        centre = 0.0 if math.isnan(box.start[j]) else box.start[j]
        if not is_shift_of_x and point[j] != centre:
            anywhere, moved = np.zeros((1, rows.columns)), point.copy()
            period = 2 * math.pi / abs(rate.evaluate(anywhere, point[None], 1).item())
            moved[j] = centre + math.remainder(point[j] - centre, period)
            if abs(point[j] - centre) > period / 2 and box.lower[j] <= moved[j] <= box.upper[j]:
                x = rows.sample(32).x
                curve = model.evaluate(x, point)
                if np.abs(model.evaluate(x, moved) - curve).max() <= 1e-3 * np.ptp(curve):
                    point = moved
    return point


class Mirrors:
    """Moves `points`, in place. Its two methods return a mask of those that moved."""

    def __init__(self, engine: Engine, data: Data, points: Array) -> None:
        self.engine, self.data, self.points = engine, data, points
        self.anatomy = anatomy(engine.model)
        started = ~np.isnan(np.atleast_2d(engine.box.start)[0])
        self.linear = engine.columns[: engine.linear]
        self.nonlinear = engine.columns[engine.linear :].tolist()
        self.movable = [j for j in self.nonlinear if not started[j]]
        self.moved = np.zeros(len(points), bool)

    def make_conventional(self) -> Any:
        """Positive widths, rates and amplitudes of waves; small phases; twins in rising order.

        Parameters that have a start keep their meaning.
        """
        self._flip_signs()
        for phase in self.anatomy.phases:
            if phase.parameter in self.movable:
                self._turn(*phase)
        self._sort_twins(self.movable, None)
        return self.follow_start(None)

    def follow_start(self, starts: Array | None) -> Any:
        """Make positive whatever the curve is even in; keep twins in the order of their starts."""
        for j in self.nonlinear:
            if j not in self.anatomy.positions and (starts is not None or j not in self.movable):
                jobs = np.flatnonzero(self.points[:, j] < 0)
                trials = self.points[jobs]
                trials[:, j] *= -1
                self._attempt(jobs, trials, _are_unchanged)
        if starts is not None:
            self._sort_twins(self.nonlinear, starts)
        return self.moved

    def _flip_signs(self) -> None:
        widths = [j for j in self.movable if j not in self.anatomy.positions]
        for j in widths:
            for group in ((j,), *(wave for wave in self.anatomy.waves if j in wave and wave[1:])):
                if j == next(k for k in group if k not in self.anatomy.positions):
                    self._flip(np.flatnonzero(self.points[:, j] < 0), group)
        if (self.points[:, widths] < 0).any():
            for pair in combinations(widths[:12], 2):
                self._flip(np.flatnonzero((self.points[:, pair] < 0).all(axis=1)), pair)

    def _flip(self, jobs: Any, group: tuple[int, ...]) -> None:
        if len(jobs):
            trials = self.points[jobs]
            trials[:, [j for j in group if j in self.movable]] *= -1
            self._attempt(jobs, trials)

    def _turn(self, j: int, rate: Any, is_shift_of_x: bool) -> None:
        x, everyone = self.data[0], np.arange(len(self.points))
        with np.errstate(all="ignore"):
            half = math.pi / np.abs(rate.evaluate(x[0, :1], self.points, 1)[:, 0, 0])
            centre = np.clip(0, np.nanmin(x[..., 0]), np.nanmax(x[..., 0])) if is_shift_of_x else 0
            jobs = everyone[(self.points[:, self.linear] < 0).any(axis=1)]
            trials = self.points[jobs]
            trials[:, j] -= np.copysign(half[jobs], trials[:, j] - centre)
            self._attempt(jobs, trials, lambda old, new: _negatives(new) < _negatives(old))
            # The square of a wave, or a tangent, repeats after half a turn.
            for period in (2 * half, half):
                turns = np.rint((self.points[:, j] - centre) / period)
                jobs = everyone[np.abs(turns) > 0]
                trials = self.points[jobs]
                trials[:, j] -= (turns * period)[jobs]
                self._attempt(jobs, trials, lambda old, new: _negatives(new) <= _negatives(old))

    def _sort_twins(self, movable: list[int], starts: Array | None) -> None:
        swaps: dict[Any, None] = {}
        for first, second in self.anatomy.twins:
            pairs = [(a, b) for a, b in zip(first, second, strict=True) if a in self.nonlinear]
            if pairs and all(j in movable for pair in pairs for j in pair):
                swaps[tuple(sorted(pairs, key=self._precedence))] = None
        # A part of a swap, such as of two centres without their widths, would only fail.
        whole = [pairs for pairs in swaps if not any(set(pairs) < set(other) for other in swaps)]
        for pairs in sorted(whole):
            left, right = map(list, zip(*pairs, strict=True))
            wanted = 1 if starts is None else np.sign(starts[:, right[0]] - starts[:, left[0]])
            jobs = np.flatnonzero((self.points[:, left[0]] - self.points[:, right[0]]) * wanted > 0)
            trials = self.points[jobs]
            trials[:, left + right] = trials[:, right + left]
            self._attempt(jobs, trials)

    def _precedence(self, pair: tuple[int, int]) -> tuple[int, int]:
        """Twins are ordered by frequency, else by position, else by their first parameter."""
        j, known = pair[0], self.anatomy
        if any(j == phase.parameter for phase in known.phases):
            return 3, j
        return 0 if any(j in wave for wave in known.waves) else 1 + (j not in known.positions), j

    def _attempt(self, jobs: Any, trials: Array, allows: _Test | None = None) -> None:
        """`allows` judges the linear parameters, before and after."""
        if not len(jobs):
            return
        engine, data = self.engine, some_of(self.data, jobs)
        before = engine.project(data, self.points[jobs], exactly=True)
        after = engine.project(data, trials, exactly=True)
        weighted = data[1] / data[2] if data[2].size else data[1]
        rounding = 1e-20 * np.nansum(np.square(weighted), axis=1)
        kept = after.rss <= before.rss * (1 + 0.02 / np.maximum(after.n, 1)) + rounding
        inside = (engine.box.lower <= trials) & (trials <= engine.box.upper)
        kept &= (inside | (trials == self.points[jobs])).all(axis=1)
        if allows is not None:
            kept &= allows(before.points[:, self.linear], after.points[:, self.linear])
        self.points[jobs[kept]], self.moved[jobs[kept]] = after.points[kept], True


def _negatives(values: Array) -> Any:
    return (values < 0).sum(axis=1)


def _are_unchanged(old: Array, new: Array) -> Any:
    return (np.abs(new - old) <= 1e-6 * np.abs(old)).all(axis=1)
