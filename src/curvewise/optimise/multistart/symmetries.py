"""Symmetries and label switching: the canonical one among parameters that give the same curve.

    sign       s -> -s, alone or with another parameter
    phase      p -> p + 2 pi, or p + pi with the amplitude reversed
    alias      w -> w - 2 pi k / dx, on rows that are dx apart
    exchange   the parameters of two like terms change places

The model's structure only proposes such moves. One is kept if, with the linear parameters solved
again, the residual sum is as it was. Ordering the terms is the identifiability constraint that
Stephens (2000) discusses in "Dealing with label switching in mixture models", JRSS B 62, 795.
"""

import math
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

from curvewise.data.source import Source
from curvewise.kernels.arrays import Array
from curvewise.models.base import Model
from curvewise.models.formula.model import as_curve
from curvewise.models.structure import Structure
from curvewise.objective.backends import Backend, Data, backend_for, some_of
from curvewise.objective.levenberg import Optimum
from curvewise.objective.objective import Objective
from curvewise.regression.constraints import Box

# A fast wave stands only if it beats its slow alias by this many noise variances.
_ALIAS_MARGIN = 10.0
# The iterations and the tolerance, in standard errors, of a descent that completes a move.
_REFIT = 60, 1e-3
_MOST_PARTNERS, _PROBES = 12, 16
_Test = Callable[[Array, Array], Any]


def as_started(model: Model, rows: Source, box: Box, optimum: Optimum) -> Optimum:
    """`Symmetries.follow_start` for one fit, and the descent that follows a move."""
    point, structure = optimum.point, model.structure
    negative = {j for j, value in enumerate(point.tolist()) if value < 0}
    if negative:
        negative -= {*structure.positions, *optimum.local.columns[: optimum.local.linear].tolist()}
    crossed = _have_crossed(structure, box.start, point)
    if not optimum.converged or not (negative or crossed):
        return optimum
    sample, points = rows.sample(256) if structure.has_graph else rows.held(), point[None]
    backend, data = backend_for(model, box, sample.x, points), as_curve(sample)
    if not (crossed or _any_flip_fits(backend, data, point.tolist(), negative, None)):
        return optimum
    symmetries = Symmetries(backend, data, points.copy())
    if not symmetries.follow_start(box.start[None]).any():
        return optimum
    return Objective(model, rows).minimise(box.starting(symmetries.points[0]))


def _have_crossed(structure: Structure, start: Array, point: Array) -> bool:
    return bool(structure.like_terms) and any(
        (start[a] < start[b]) != (point[a] < point[b])
        for first, second in structure.like_terms
        for a, b in zip(first, second, strict=True)
    )


def with_small_phases(model: Model, rows: Source, box: Box, point: Array) -> Array:
    """The point with its phases within half a turn of their starts, or of 0.

    With x far from 0, the least change of a frequency moves a phase by many turns.
    """
    for j, rate, is_shift_of_x in model.structure.phases:
        centre = 0.0 if math.isnan(box.start[j]) else box.start[j]
        if not is_shift_of_x and point[j] != centre:
            anywhere, moved = np.zeros((1, rows.columns)), point.copy()
            if not (radians := abs(rate.evaluate(anywhere, point[None], 1).item())):
                continue
            period = 2 * math.pi / radians
            moved[j] = centre + math.remainder(point[j] - centre, period)
            if abs(point[j] - centre) > period / 2 and box.lower[j] <= moved[j] <= box.upper[j]:
                x = rows.sample(32).x
                curve = model.evaluate(x, point)
                if np.abs(model.evaluate(x, moved) - curve).max() <= 1e-3 * np.ptp(curve):
                    point = moved
    return point


def may_move(backend: Backend, data: Data, points: Array) -> bool:
    """A quick test of one curve's points, which is False only if they are canonical."""
    structure, nonlinear = backend.model.structure, backend.columns.tolist()[backend.linear :]
    if structure.waves or structure.like_terms or structure.phases:
        return True
    signed, plateaus = structure.positions - structure.splittings, structure.plateaus
    if not all(math.isnan(backend.box.start[j]) for j in plateaus):
        return True
    for point in points.tolist():
        if plateaus and point[plateaus[0]] > point[plateaus[1]]:
            return True
        negative = {j for j in nonlinear if point[j] < 0} - signed
        partners = None if plateaus else nonlinear
        if negative and _any_flip_fits(backend, data, point, negative, partners):
            return True
    return False


def _any_flip_fits(
    backend: Backend, data: Data, point: list[float], negative: set[int], partners: list[int] | None
) -> bool:
    """Whether a point fits as well with one of the `negative` negated, perhaps with a partner.

    Without `partners`, the linear parameters too must stay as they are.
    """
    groups = [(), *((j, k) for j in negative for k in partners or [j])]
    trials = [[-v if j in group else v for j, v in enumerate(point)] for group in groups]
    found = backend.project(data, np.array(trials), exactly=True)
    limit = _as_good(found.rss.item(0), found.n.item(0), found.magnitude.item(0))
    fits = [job for job, rss in enumerate(found.rss.tolist()) if job and rss <= limit]
    if partners or not fits:
        return bool(fits)
    linear = found.points.take(backend.columns[: backend.linear], 1)
    return any(_are_unchanged(linear[:1], linear.take(fits, 0)))


class Symmetries:
    """Moves a stack of `points`, of one curve or of many, in place.

    The methods that move them return a mask of all that have moved so far.
    """

    def __init__(self, backend: Backend, data: Data, points: Array) -> None:
        self.backend, self.data, self.points = backend, data, points
        self.structure = backend.model.structure
        started = ~np.isnan(np.atleast_2d(backend.box.start)[0])
        self.linear = backend.columns[: backend.linear]
        self.nonlinear = backend.columns[backend.linear :].tolist()
        self.movable = [j for j in self.nonlinear if not started[j]]
        self.moved = np.zeros(len(points), bool)

    def canonicalise(self, *, sorts_terms: bool = True) -> Any:
        """Positive widths, rates and amplitudes of waves; small phases; like terms in rising order.

        Parameters that have a start keep their meaning.
        """
        if self.structure.plateaus and self.backend.box.free[list(self.structure.plateaus)].all():
            self._order_plateaus()
            self._flip_even(self.movable)
        else:
            self._flip_signs()
        for phase in self.structure.phases:
            if phase.parameter in self.movable:
                self._wrap_phase(*phase)
        if sorts_terms:
            self._sort_terms(self.movable, None)
        return self.follow_start(None)

    def fold_aliases(self) -> Any:
        """Replace each wave by its slowest alias on evenly spaced rows, if that fits as well."""
        angles, x = self.structure.angles, self.data[0][0]
        if angles is None or x.shape[1] > 1 or len(x := np.unique(x[np.isfinite(x)])) < 2:
            return self.moved
        neighbours = x[len(x) // 2] + np.array([0, np.sort(np.diff(x))[len(x) // 2 - 1]])

        def steps(points: Array) -> Array:
            """The radians by which each wave advances from one row to the next."""
            return np.diff(angles.evaluate(neighbours, points, len(angles.outputs)))[..., 0]

        if not (np.abs(steps(self.points)) > math.pi / 2).any():
            return self.moved
        for wave, members in enumerate(self.structure.waves):
            rates = [j for j in members if j in self.movable and j not in self.structure.positions]
            # The square of a wave repeats after half a turn. A rate may be written as a period.
            for j, turn, power in product(rates, (2 * math.pi, math.pi), (1, -1)):
                step, scaled = steps(self.points)[:, wave], self.points.copy()
                scaled[:, j] *= 2.0**power
                with np.errstate(all="ignore"):
                    own = steps(scaled)[:, wave] - step
                    factor = (1 - turn * np.rint(step / turn) / own) ** power
                    trials = self.points.copy()
                    trials[:, j] *= factor
                    is_slower = np.abs(steps(trials)[:, wave]) <= 0.501 * turn
                jobs = np.flatnonzero(is_slower & (np.abs(step) > 0.501 * turn))
                self._attempt_alias(jobs, trials[jobs], lambda p, w=wave: np.abs(steps(p)[:, w]))
        return self.moved

    def _attempt_alias(self, jobs: Any, trials: Array, speed: Callable[..., Array]) -> None:
        if not len(jobs):
            return
        backend, data = self.backend, some_of(self.data, jobs)
        before = backend.project(data, self.points[jobs], exactly=True)
        best = backend.descend(data, backend.box.starting(trials).start, *_REFIT)
        kept = best.rss <= _as_good(before.rss, before.n, before.magnitude, _ALIAS_MARGIN)
        kept &= speed(best.points) < 0.99 * speed(before.points)
        self.points[jobs[kept]], self.moved[jobs[kept]] = best.points[kept], True

    def exchanged(self) -> Array:
        """The points with two like terms exchanged, where that needs other amplitudes."""
        found = [self.points[:0]]
        for left, right in self._swaps(self.movable):
            # Terms that have parameters of their own can only be relabelled.
            if not self.structure.reused.isdisjoint(left + right):
                trials = self._swapped(slice(None), left, right)
                found.append(self.backend.project(self.data, trials, exactly=True).points)
        return np.concatenate(found)

    def follow_start(self, starts: Array | None) -> Any:
        """Make positive whatever the curve is even in, and order like terms as their starts are."""
        self._flip_even([j for j in self.nonlinear if starts is not None or j not in self.movable])
        if starts is not None:
            self._sort_terms(self.nonlinear, starts)
        return self.moved

    def _flip_even(self, parameters: list[int]) -> None:
        """Make those positive whose sign affects nothing else."""
        for j in parameters:
            if j not in self.structure.positions:
                # Evenness belongs to the formula, so a few curves of a batch speak for the rest.
                jobs = np.flatnonzero(self.points[:, j] < 0)
                self._flip(jobs[:_PROBES], [j], _are_unchanged)
                if (self.points[jobs[:_PROBES], j] > 0).any():
                    self._flip(jobs[_PROBES:], [j], _are_unchanged)

    def _flip_signs(self) -> None:
        structure = self.structure
        if not (self.points[:, self.movable] < 0).any():
            return
        scales = [j for j in self.movable if j not in structure.positions]
        for j in scales:
            for group in ((j,), *(wave for wave in structure.waves if j in wave and wave[1:])):
                if j == next(k for k in group if k not in structure.positions):
                    movable = [k for k in group if k in self.movable]
                    self._flip(np.flatnonzero(self.points[:, j] < 0), movable)
        for j in sorted(structure.splittings.intersection(self.movable)):
            self._flip(np.flatnonzero(self.points[:, j] < 0), [j])
        # A pair may flip together if both are negative, or if the other matters less: widths
        # come first, then rates, then positions.
        rank = {j: (j in scales) * (1 + (j in structure.divisors)) for j in self.movable}
        for j in scales:
            if not (self.points[:, j] < 0).any():
                continue
            for k in [k for k in self.movable if k != j][:_MOST_PARTNERS]:
                takes_sign = (rank[k] < rank[j]) | (self.points[:, k] < 0)
                self._flip(np.flatnonzero((self.points[:, j] < 0) & takes_sign), [j, k])

    def _order_plateaus(self) -> None:
        """Put `top` above `bottom`, or in the order of their starts, by the sign of a slope."""
        low, high = self.structure.plateaus
        start = np.atleast_2d(self.backend.box.start)[0]
        wanted = -1 if start[high] < start[low] else 1
        for j in reversed(self.movable):
            jobs = np.flatnonzero(wanted * self.points[:, high] < wanted * self.points[:, low])
            if len(jobs) and j not in self.structure.positions:
                trials = self.points[jobs]
                trials[:, [low, high]] = trials[:, [high, low]]
                trials[:, j] *= -1
                self._attempt(jobs, trials)

    def _flip(self, jobs: Any, group: list[int], allows: _Test | None = None) -> None:
        if len(jobs):
            trials = self.points[jobs]
            trials[:, group] *= -1
            self._attempt(jobs, trials, allows)

    def _wrap_phase(self, j: int, rate: Any, is_shift_of_x: bool) -> None:
        """Use half turns to make amplitudes positive, and whole ones to make the phase small."""
        x, everyone = self.data[0], np.arange(len(self.points))
        with np.errstate(all="ignore"):
            half = math.pi / np.abs(rate.evaluate(x[0, :1], self.points, 1)[:, 0, 0])
            centre = np.clip(0, np.nanmin(x[..., 0]), np.nanmax(x[..., 0])) if is_shift_of_x else 0
            jobs = everyone[(self.points[:, self.linear] < 0).any(axis=1)]
            trials = self.points[jobs]
            trials[:, j] -= np.copysign(half[jobs], trials[:, j] - centre)
            self._attempt(jobs, trials, lambda old, new: _negatives(new) < _negatives(old))
            # Half a turn also reverses an amplitude that is not linear, as that of a modulation.
            for k in sorted(set(self.movable) - self.structure.positions):
                jobs = everyone[self.points[:, k] < 0]
                trials = self.points[jobs]
                trials[:, j] -= np.copysign(half[jobs], trials[:, j] - centre)
                trials[:, k] *= -1
                self._attempt(jobs, trials, lambda old, new: _negatives(new) <= _negatives(old))
            # The square of a wave, or a tangent, repeats after half a turn.
            for period in (2 * half, half):
                turns = np.rint((self.points[:, j] - centre) / period)
                jobs = everyone[np.abs(turns) > 0]
                trials = self.points[jobs]
                trials[:, j] -= (turns * period)[jobs]
                self._attempt(jobs, trials, lambda old, new: _negatives(new) <= _negatives(old))

    def _sort_terms(self, movable: list[int], starts: Array | None) -> None:
        for left, right in self._swaps(movable):
            wanted = 1 if starts is None else np.sign(starts[:, right[0]] - starts[:, left[0]])
            jobs = np.flatnonzero((self.points[:, left[0]] - self.points[:, right[0]]) * wanted > 0)
            if len(jobs):
                self._attempt(jobs, self._swapped(jobs, left, right))

    def _swaps(self, movable: list[int]) -> list[tuple[list[int], list[int]]]:
        """The nonlinear parameters of each two like terms, led by those that set their order."""
        swaps: dict[Any, None] = {}
        for first, second in self.structure.like_terms:
            pairs = [(a, b) for a, b in zip(first, second, strict=True) if a in self.nonlinear]
            if pairs and all(j in movable for pair in pairs for j in pair):
                swaps[tuple(sorted(pairs, key=self._precedence))] = None
        # A part of a swap, such as of two centres without their widths, would only fail.
        whole = [pairs for pairs in swaps if not any(set(pairs) < set(other) for other in swaps)]
        return [([a for a, _ in pairs], [b for _, b in pairs]) for pairs in whole]

    def _swapped(self, jobs: Any, left: list[int], right: list[int]) -> Array:
        """These jobs with two terms exchanged, and nonlinear amplitudes such as 1/V refitted."""
        backend, trials = self.backend, self.points[jobs].copy()
        trials[:, left + right] = trials[:, right + left]
        held = [
            j for j in self.nonlinear if j not in self.structure.amplitudes or j in left + right
        ]
        if len(held) == len(self.nonlinear):
            return trials
        data = some_of(self.data, jobs)
        rest = backend_for(backend.model, backend.box.holding(held, 0.0), data[0][0], trials)
        return rest.descend(data, trials, *_REFIT).points

    def _precedence(self, pair: tuple[int, int]) -> tuple[int, int]:
        """Like terms are ordered by frequency, else by position, else by their first parameter."""
        j, structure = pair[0], self.structure
        if any(j == phase.parameter for phase in structure.phases):
            return 3, j
        return 0 if any(j in wave for wave in structure.waves) else 1 + (
            j not in structure.positions
        ), j

    def _attempt(self, jobs: Any, trials: Array, allows: _Test | None = None) -> None:
        """Keep the trials that fit as well. `allows` compares old and new linear parameters."""
        if not len(jobs):
            return
        backend, data = self.backend, some_of(self.data, jobs)
        before = backend.project(data, self.points[jobs], exactly=True)
        after = backend.project(data, trials, exactly=True)
        kept = after.rss <= _as_good(before.rss, before.n, before.magnitude)
        if not np.count_nonzero(kept):
            return
        inside = (backend.box.lower <= trials) & (trials <= backend.box.upper)
        kept &= (inside | (trials == self.points[jobs])).all(axis=1)
        if allows is not None:
            kept &= allows(before.points[:, self.linear], after.points[:, self.linear])
        self.points[jobs[kept]], self.moved[jobs[kept]] = after.points[kept], True


def _as_good(rss: Any, n: Any, magnitude: Any, margin: float = 0.02) -> Any:
    """The greatest residual sum within a `margin` of noise variances, and rounding, of this."""
    return rss * (1 + margin / (n + (n == 0))) + 1e-20 * magnitude * magnitude


def _negatives(values: Array) -> Any:
    return (values < 0).sum(axis=1)


def _are_unchanged(old: Array, new: Array) -> Any:
    return (np.abs(new - old) <= 1e-6 * np.abs(old)).all(axis=1)
