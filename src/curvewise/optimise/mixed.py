"""Mixed effects: the curves and the spreads between groups are improved in turn.

1. Every group starts from the fit of all rows together.
2. The spreads are chosen on the model's linearisation, as in `priors.spread`.
3. Levenberg-Marquardt minimises the rows' and the penalty's squares, on the block-arrow triangle.
   If the curves moved, step 2 follows again.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from curvewise.data.weighting import sample_in_order
from curvewise.errors import FitError
from curvewise.kernels.arrays import Array
from curvewise.kernels.reml import GROUPS, RSS
from curvewise.linalg.triangle import Triangle
from curvewise.models.formula.model import as_curve
from curvewise.models.grouped import Grouped
from curvewise.models.mixed import Mixed
from curvewise.objective.backends import CompiledBackend
from curvewise.objective.groups import GroupRows
from curvewise.objective.objective import Objective
from curvewise.objective.problem import Problem
from curvewise.optimise.joint_starts import SeparateFits
from curvewise.optimise.multistart.branches import are_preferred
from curvewise.optimise.multistart.search import SAMPLES, multistart
from curvewise.priors.random_effects import GroupPenalty
from curvewise.priors.spread import Spread
from curvewise.regression.block_arrow import columns_of
from curvewise.regression.constraints import Box, box_of
from curvewise.regression.evidence import default_marginal, log_density
from curvewise.regression.mixed import MixedCovariance
from curvewise.regression.solution import Finding, Marginal, Solution, rescaled
from curvewise.regression.subspace import bounds_reached, own_covariance

# In standard errors: how far the curves may still move in the end, and while starts are compared.
_TOLERANCE, _ROUGH = 1e-3, 1.0
_ROUNDS = 120
# A difference in deviance that chance reaches about one time in twenty.
_DECISIVE = 4.0


class _State(NamedTuple):
    """Where the rounds ended: `misfit` includes the penalty. `first` is the first spread."""

    point: Array
    spread: Spread
    misfit: float
    first: Spread
    converged: bool


def solve_mixed(problem: Problem, penalty: Any = None, near: Solution | None = None) -> Solution:
    """For independent normal noise. A `penalty` is held; an earlier solution is `near`."""
    model: Any = problem.model
    box = box_of(problem.constraints, model.names)
    rounds = _Rounds(problem, model, box)
    findings: tuple[Finding, ...] = ()
    if penalty is not None:
        best = rounds.descend(rounds.start_near(near), penalty.spread, _TOLERANCE / 1000, 200)
        return rounds.solution(best, penalty)
    if near is not None or model.is_linear or box.is_started:
        spread = None if near is None else near.penalty.spread
        state = rounds.settle(rounds.start_near(near), _TOLERANCE, spread)
    else:
        state, findings = _search(rounds)
    if model.blocks is None and (spread := state.spread.correlated()):
        state = rounds.settle(state.point, _TOLERANCE, spread)
    if not state.converged:
        raise FitError(
            "The mixed fit did not converge. Give a start or bounds, or name fewer parameters "
            "in random."
        )
    solution = rounds.solution(state)
    solution.findings += findings
    return solution


class _Rounds:
    """`count` is the number of rows that estimate the noise, or infinite if that is known."""

    def __init__(self, problem: Problem, model: Mixed, box: Box) -> None:
        self.problem, self.model, self.box = problem, model, box
        self.objective = Objective(problem.model, problem.rows)
        self.parts = self.objective.parts
        self.count = problem.rows.n if problem.estimates_noise else math.inf
        self._is_free = box.free[self.model.places[-1, columns_of(self.model)[0]]]
        # Even exact data get this much noise, so that the spreads have a finite ratio to it.
        y, sigmas = self.parts.pooled.y, self.parts.pooled.errors
        rounding = 1e-18 * np.square((y - y[0]) / sigmas) + 1e-28 * np.square(y / sigmas)
        self._least_misfit = float(rounding.sum()) + 1e-200

    def start_near(self, near: Solution | None) -> Array:
        if near is not None:
            return near.coefficients
        start = np.zeros(self.model.size) if self.model.is_linear else self.box.start
        return self.box.starting(start).start

    def settle(self, point: Array, tolerance: float, near: Spread | None = None) -> _State:
        stack = self.parts.stack(point)
        if not np.isfinite(stack).all():
            raise FitError("The model is not finite on all rows. Check its logarithms and roots.")
        spread, share, moves = Spread.initial(self.model, stack, near), 1.0, [math.inf]
        first, mixing = None, None
        for count in range(_ROUNDS):
            if mixing is None or mixing.shape[1] < len(spread.root) + self._is_free.sum() + 1:
                mixing = self._mixing(stack, spread.units)
            spread = spread.towards(self._chosen(spread, stack, point, mixing), share)
            # The spreads are about to change again, so a descent need not finish.
            state = self.descend(point, spread, tolerance, 1 + (count == 0) + 7 * (count > 7))
            moves.append(self._distance(stack, state.point - point, state.misfit))
            first, point = first or spread, state.point
            is_still = moves[-1] <= tolerance * 1.15 ** max(count - 20, 0)
            # A linear model's second round only regains the digits that a far start lost.
            if is_still or (self.model.is_linear and count and state.converged):
                return state._replace(first=first, converged=True)
            # Ever shorter steps end an oscillation between two spreads.
            share *= 0.7 if count > 10 and moves[-1] > 0.9 * moves[-3] else 1
            stack = self.parts.stack(point)
        return state._replace(converged=False)

    def descend(self, point: Array, spread: Spread, tolerance: float, steps: int) -> _State:
        self.objective.penalty = spread.rows
        best = self.objective.minimise(self.box.starting(point), tolerance, iterations=steps)
        return _State(
            best.point, spread, best.objective + self._least_misfit, spread, best.converged
        )

    def _mixing(self, stack: Array, units: Array) -> Array:
        """From a group's columns to those of the linear mixed model, none of them dependent."""
        size, width = len(units), stack.shape[2]
        pooled = Triangle.of_block(stack.reshape(-1, width).T[np.append(self._is_free, True)])
        fixed, rank = own_covariance(Triangle(pooled.matrix, self.parts.pooled.n), self.model.model)
        mixing = np.zeros((width, size + rank + 1))
        mixing[:size, :size], mixing[-1, -1] = units, 1
        mixing[:-1][self._is_free, size:-1] = fixed.root
        return mixing

    def _chosen(self, spread: Spread, stack: Array, point: Array, mixing: Array) -> Spread:
        lines, size = stack @ mixing, len(spread.root)
        lines[:, :, -1:] += stack[:, :, :size] @ self.model.deviations(point)[:, :, None]
        lines[0, -1, -1] = math.hypot(lines[0, -1, -1], math.sqrt(self._least_misfit))
        return spread.fitted(lines, float(max(self.count - (mixing.shape[1] - size - 1), 1)))

    def _distance(self, stack: Array, step: Array, misfit: float) -> float:
        """How far a step moves the curves, in units of the noise."""
        moves = stack[:, :, :-1] @ step[self.parts.places][:, :, None]
        variance = max(misfit / self.parts.pooled.n, self.count == math.inf)
        return math.sqrt(np.vdot(moves, moves) / variance)

    def deviance(self, state: _State) -> float:
        """-2 log(likelihood), with the groups' values integrated out by Laplace's method."""
        occam, is_known = state.spread.report[GROUPS] / 2, self.count == math.inf
        return -2 * float(log_density(occam, state.misfit, self.problem.rows.n, is_known))

    def solution(self, state: _State, penalty: Any = None) -> Solution:
        problem, model, (point, spread, misfit, *_) = self.problem, self.model, state
        rows, stack = problem.rows, self.parts.stack(point)
        factor = MixedCovariance(model, stack, rows.n, self.box.free, spread.rows, spread.variants)
        rss, rank = float(np.square(stack[:, :, -1]).sum()), factor.shared.root.shape[1]
        if self.count <= rank:
            raise FitError("No row is left to estimate the spreads. Use fewer parameters.")
        params, errors, _ = factor.report(model, point, point[:0])
        solution = Solution(point, params, errors, factor, 1.0, rss, factor.effective)
        if problem.estimates_noise:
            solution.t_dof = max(rows.n - solution.effective, 1)
            solution.scale = math.sqrt(misfit / (rows.n - rank))
            solution.stderr = rescaled(solution.stderr, solution.scale)
        solution.penalty = penalty or GroupPenalty(model, spread, solution.scale)
        solution.prior = solution.penalty.chosen
        if problem.is_confined:
            solution.findings = bounds_reached(model.names, self.box, solution.params)
        # Each element of Λ costs what a parameter that rests on the groups does in the BIC.
        occam = (spread.report[GROUPS] + spread.pattern.sum() * math.log(len(stack))) / 2
        solution.marginal = partial(_marginal, problem, occam, rank, misfit)
        return solution


def _marginal(problem: Problem, occam: float, rank: int, misfit: float) -> Marginal:
    total, is_known = (
        max(problem.rows.totals.squares_about_mean, misfit),
        not problem.estimates_noise,
    )
    density, spared = default_marginal(problem.rows.n, rank, misfit, total, is_known)
    return Marginal(density - occam, spared)


def _search(rounds: _Rounds) -> tuple[_State, tuple[Finding, ...]]:
    """The best of the fits from the optima of all rows together, or from the groups' own."""
    model, x = rounds.model, rounds.parts.pooled.x
    box = Box(*(values[: model.model.size] for values in rounds.box))
    optima = _pooled_optima(rounds, box)
    images = list(_mirror_images(model, box, optima[0], x))
    starts = [optima[0], *images, *optima[1:]]
    points = [rounds.box.starting(_joined(model, start, start)).start for start in starts]
    states = [rounds.settle(point, _ROUGH if starts[1:] else _TOLERANCE) for point in points]
    # Of two labellings that fit about as well, the one meant is that in which all `random` vary.
    # Any other optimum must beat the conventional one decisively.
    costs = [state.spread.idle * bool(images) for state in states[: 1 + len(images)]]
    costs = _DECISIVE * np.array(costs + [min(costs) + 1] * len(optima[1:]))
    deviances = np.array(list(map(rounds.deviance, states)))
    chosen = int(np.argmin(deviances + costs + 1e-2 * np.arange(len(states))))
    best = states[chosen]
    if _may_be_local(rounds, best):
        with suppress(FitError):
            other = rounds.settle(_from_separate_fits(rounds, best.point), _ROUGH)
            best = other if rounds.deviance(other) < deviances[chosen] - _DECISIVE else best
    del states[1 : 1 + len(images)]
    findings = _other_optima(rounds, best, states[chosen <= len(images) :])
    if starts[1:] or best is not states[0]:
        best = rounds.settle(best.point, _TOLERANCE, best.spread)
    return best, findings


def _pooled_optima(rounds: _Rounds, box: Box) -> list[Array]:
    """Those that could be the best once the groups differ, with the conventional one first."""
    model, rows = rounds.model.model, rounds.parts.pooled
    found, equivalent = multistart(model, rows, box, rounds.problem.seed)
    share = _DECISIVE / len(rounds.model.groups)
    reach = found[0].objective * (1 + share)
    points = [found[0].point, *([] if equivalent is None else [equivalent])]
    rivals = [rival.point for rival in found[1:4] if rival.objective < reach]
    is_open = np.isnan(box.start[box.free]).all() and equivalent is None
    if not (is_open and model.program and reach < math.inf):
        return points + rivals
    backend, sample = CompiledBackend(model, box), sample_in_order(rows, SAMPLES[0])
    if pairs := model.structure.like_terms:
        # A covariate in one of two like terms makes their exchange another optimum.
        starts = box.starting(np.array([points[0], *(_exchanged(points[0], *p) for p in pairs)]))
        data = as_curve(sample)
        ends = backend.descend(data, backend.project(data, starts.start).points, 30, 1e-3)
        gaps = abs(ends.rss / ends.rss[0] - 1) if ends.rss[0] else ends.rss
        rivals += list(ends.points[(gaps > 1e-6) & (gaps < share)][:1])
    if rivals and are_preferred(backend, rivals[-1][None], points[0][None])[0]:
        return [rivals[-1], points[0], *rivals[:-1]]
    return points + rivals


def _exchanged(point: Array, first: tuple[int, ...], second: tuple[int, ...]) -> Array:
    image = point.copy()
    image[[*first, *second]] = point[[*second, *first]]
    return image


def _other_optima(rounds: _Rounds, best: _State, others: list[_State]) -> tuple[Finding, ...]:
    names = rounds.model.model.names
    for other in others:
        own, values = best.point[: len(names)], other.point[: len(names)]
        spans = np.ptp(best.point[rounds.model.places], axis=0)
        is_apart = (abs(values - own) > spans + 0.2 * abs(own)).any()
        if is_apart and rounds.deviance(other) < rounds.deviance(best) + _DECISIVE:
            listing = ", ".join(f"{n} = {v:.4g}" for n, v in zip(names, values, strict=True))
            message = (
                f"Another optimum fits about as well: {listing}. The errors describe one alone. "
                "Choose with start or bounds."
            )
            return (Finding("several_optima", message),)
    return ()


def _mirror_images(model: Mixed, box: Box, point: Array, x: Array) -> Iterator[Array]:
    """Like terms exchanged, if the curve is the same and other parts of it then vary."""
    base = model.model
    is_random = np.array([name in model.random for name in base.names])
    for first, second in base.structure.like_terms:
        image = _exchanged(point, first, second)
        is_open = np.isnan(box.start[[*first, *second]]).all() and box.contains(image)
        if is_open and (is_random != _exchanged(is_random, first, second)).any():
            curve = base.evaluate(x, point)
            if abs(base.evaluate(x, image) - curve).max() <= 1e-9 * abs(curve).max():
                yield image


def _may_be_local(rounds: _Rounds, state: _State) -> bool:
    """Whether the groups went far from the start, or some or all of them are fitted badly."""
    parts, rows = rounds.parts, rounds.parts.pooled
    squares = np.square(parts.stack(state.point)[:, :, -1]).sum(axis=1)
    counts, total = np.maximum(parts.counts, 1), rows.totals.squares_about_mean
    usual = np.maximum(squares.sum() * (1 + 8 / np.sqrt(counts)), 0.02 * total) * counts / rows.n
    is_poor = squares.sum() > 0.25 * total or (squares > usual).any()
    return is_poor or not state.converged or state.first.report[RSS] > 2 * state.misfit


def _from_separate_fits(rounds: _Rounds, point: Array) -> Array:
    model, rows = rounds.model, rounds.problem.rows.held()
    apart = Grouped.of(model, rows, model.shared)
    box = Box(*(np.empty(apart.size) for _ in range(3)))
    for own, values in zip(box, rounds.box, strict=True):
        own[apart.places] = values[model.places[:-2]]
    values = SeparateFits(GroupRows(apart, rows), box, rounds.problem.seed).starts()[0][
        apart.places
    ]
    # A group with few rows may have run far away.
    middle = np.median(values, axis=0)
    reach = 8 * np.median(abs(values - middle), axis=0)
    return rounds.box.starting(
        _joined(model, middle, values.clip(middle - reach, middle + reach))
    ).start


def _joined(model: Mixed, population: Array, groups: Array) -> Array:
    point = np.empty(model.size)
    point[model.places[:-2]] = groups
    point[model.places[-1]] = population
    return point
