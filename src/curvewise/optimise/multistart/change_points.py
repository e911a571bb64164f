"""Change points: moves a model's jumps from one gap between rows to another.

The residual sum is smooth in a change point t only while x[i] < t < x[i+1], so no derivative leads
past a row. Each move tries the middles of other gaps, solves for the linear parameters there, and
descends from the best. See Hudson (1966), "Fitting segmented curves whose join points have to be
estimated", JASA 61, 1097.
"""

import math
from itertools import combinations
from typing import Any

import numpy as np

from curvewise.data.source import Source
from curvewise.kernels.arrays import Array
from curvewise.models.base import Model
from curvewise.models.formula.model import as_curve
from curvewise.models.structure import ChangePoint
from curvewise.objective.backends import Backend, Data, Descents, backend_for, some_of
from curvewise.objective.levenberg import ITERATIONS, Optimum
from curvewise.objective.objective import Objective
from curvewise.regression.constraints import Box

# How many rows a jump may pass in one move. A near move passes a few, or this share of them.
_STEPS = np.unique(np.rint(1.3 ** np.arange(80)).astype(int))
_NEAR_ROWS, _NEAR_SHARE = 4, 0.05
# A cusp may fit best just past a row. Steps count from the middle of a gap, so the row is at 0.5.
_JUST_PAST = 0.501
_MOST_MOVES = 30
_MOST_PAIRED = 4
_TOLERANCE, _ROUGH_ITERATIONS = 1e-2, 10
# Among so few rows, passing one moves every other parameter too, so each trial descends.
_FEW_ROWS = 40


def refine_change_points(model: Model, rows: Source, box: Box, optimum: Optimum) -> Optimum:
    """The optimum of one fit, after any near moves of its jumps that improve it."""
    if not (rows.in_memory and model.structure.change_points):
        return optimum
    data, points = as_curve(rows.held()), optimum.point[None]
    backend = backend_for(model, box, rows.held().x, points)
    found = backend.descend(data, points, 0, _TOLERANCE)
    before = found.rss.copy()
    move_change_points(backend, data, found, np.array([0]), _TOLERANCE, far=False)
    if not found.beats(before)[0]:
        return optimum
    return Objective(model, rows).minimise(box.starting(found.points[0]), is_near=True)


def move_change_points(
    backend: Backend, data: Data, found: Descents, jobs: Any, tolerance: float, *, far: bool
) -> None:
    """Improve these jobs for as long as a move does. Only `far` moves leave the neighbourhood."""
    changes = [
        change
        for change in backend.model.structure.change_points
        if change.parameter in backend.columns
    ]
    reach = max(data[1].shape[1] * (1 if far else _NEAR_SHARE), _NEAR_ROWS)
    steps = _STEPS[: np.searchsorted(_STEPS, reach, "right")]
    steps = np.r_[-steps[::-1], -_JUST_PAST, 0, _JUST_PAST, steps]
    jobs = jobs[found.rss[jobs] < math.inf]
    for _ in range(_MOST_MOVES if changes else 0):
        if not len(jobs):
            break
        some, before = some_of(data, jobs), found.rss[jobs]
        trials = _trials(changes, some[0], found.points[jobs], steps)
        best = _best_of(backend, some, trials)
        moved = backend.descend(some, best, ITERATIONS, tolerance)
        found.improve(jobs, moved)
        jobs = jobs[moved.beats(before)]


def _trials(changes: list[ChangePoint], x: Array, points: Array, steps: Any) -> Array:
    """`(moves, jobs, parameters)`. Pairs move together too, as a pulse's centre and width must."""
    places = {change.parameter: _places(change, x, points, steps) for change in changes}
    moves = [{j: values} for j, values in places.items()]
    for j, k in combinations(list(places)[:_MOST_PAIRED], 2):
        moves += [{j: places[j], k: places[k]}, {j: places[j], k: places[k][::-1]}]
    trials = np.tile(points, (len(moves), len(steps), 1, 1))
    for trial, move in zip(trials, moves, strict=True):
        for j, values in move.items():
            trial[..., j] = values
    return trials.reshape(-1, *points.shape)


def _places(change: ChangePoint, x: Array, points: Array, steps: Any) -> Array:
    """`(steps, jobs)`: values of the parameter so many rows from the middle of its gap."""
    count, values = len(change.tape.outputs), points[:, [change.parameter]]
    if len(x) == 1:
        shifts = change.tape.evaluate(x[0], points, count)
    else:
        pairs = zip(x, points[:, None], strict=True)
        shifts = np.concatenate([change.tape.evaluate(own, point, count) for own, point in pairs])
    shifts = np.sort(np.where(np.isfinite(shifts), shifts, math.nan).reshape(len(points), -1))
    # Repeated x leave no gap.
    shifts[:, 1:][shifts[:, 1:] == shifts[:, :-1]] = math.nan
    shifts.sort()
    last = np.isfinite(shifts).sum(axis=1, keepdims=True) - 1
    whole = np.rint(steps).astype(int)
    after = np.clip((shifts <= 0).sum(axis=1, keepdims=True) + whole, 1, np.maximum(last, 0))
    low, high = np.take_along_axis(shifts, after - 1, 1), np.take_along_axis(shifts, after, 1)
    share = 0.5 if change.is_only_role else 0.5 + steps - whole
    return (values + np.nan_to_num(low + share * (high - low))).T


def _best_of(backend: Backend, data: Data, trials: Array) -> Array:
    """For each job, the trial that fits best once its linear parameters are solved."""
    box, jobs = backend.box, np.arange(trials.shape[1])
    trials = np.where(box.free, trials.clip(box.lower, box.upper), trials)
    # One curve's trials go to the kernel together, unless that would keep Ctrl-C waiting.
    is_small = len(jobs) == 1 and data[1].size <= 1 << 16
    stacks = [trials[:, 0]] if is_small else trials
    found = [backend.project(data, stack) for stack in stacks]
    if is_small and data[1].size <= _FEW_ROWS:
        found = [backend.descend(data, found[0].points, _ROUGH_ITERATIONS, _TOLERANCE)]
    rss = np.concatenate([each.rss for each in found]).reshape(-1, len(jobs))
    points = np.concatenate([each.points for each in found]).reshape(trials.shape)
    return points[rss.argmin(axis=0), jobs]
