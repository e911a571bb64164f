"""What every iterative fit minimises: the deviance of the rows, plus the penalty of the prior.

    F(u) = D(y, f(x; u)) + |L u - target|²

`linearise` gives the Gauss-Newton model of F as a triangle, by whichever backend suits the parts:
a formula's compiled tape, the block-arrow of groups, or the model's own Jacobian.
"""

import math
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from curvewise.data.rows import Rows
from curvewise.data.source import Source
from curvewise.kernels.arrays import Array
from curvewise.kernels.formula_fits import ONLY_LINEARISE, ONLY_MULTIPLY, OUTCOME, RSS
from curvewise.kernels.levenberg import CONVERGED
from curvewise.kernels.linearising import LEAST_PIVOT, factorise
from curvewise.likelihoods.base import GAUSSIAN, Likelihood
from curvewise.linalg.triangle import Triangle
from curvewise.models.base import Model, curve_of
from curvewise.models.formula.model import as_curve
from curvewise.models.formula.tape import most_rows
from curvewise.objective.backends import (
    CompiledBackend,
    Data,
    Descents,
    backend_for,
    report_of,
    with_readings,
)
from curvewise.objective.groups import GroupRows
from curvewise.objective.levenberg import (
    ITERATIONS,
    TOLERANCE,
    Dense,
    Optimum,
    Quadratic,
    Structured,
    minimise,
)
from curvewise.regression.constraints import Box

# Up to these many rows, and products in one pass, a descent is short enough for one kernel call.
_FEW_ROWS, _FEW_PRODUCTS = 1 << 15, 1 << 22
_PILOT_ROWS = 4096
# With many rows, the last step, which is taken unseen, gains several digits on this.
_BIG_TOLERANCE = 1e-5


class Local(NamedTuple):
    """A stack of one descent, over the free parameters `columns`. The first are `linear`."""

    found: Descents
    columns: NDArray[np.intp]
    linear: int


class Objective:
    """A bound model on rows, under a noise whose own parameters are held.

    `penalty` has the rows `[L | target]`, if there are any. Points are the coefficients, unless
    a `ParameterMap` supplies the `change` that takes points to coefficients.
    """

    def __init__(
        self,
        model: Model,
        rows: Source,
        noise: Likelihood = GAUSSIAN,
        penalty: Array | None = None,
        change: Array | None = None,
    ) -> None:
        self.model, self.rows, self.noise, self.change = model, rows, noise, change
        self.penalty = penalty if penalty is not None and len(penalty) else None

    def linearise(self, point: Array) -> Dense:
        coefficients = point if self.change is None else self.change @ point
        data = self.linearise_rows(coefficients)
        if self.penalty is None and self.change is None:
            return data
        triangle, objective = data.triangle, data.objective
        if self.penalty is not None:
            gaps = self.penalty[:, -1] - self.penalty[:, :-1] @ coefficients
            triangle = triangle.with_rows(np.column_stack([self.penalty[:, :-1], gaps]))
            objective += float(gaps @ gaps)
        change = self.change
        return Dense(triangle if change is None else triangle.transformed(change), objective)

    def linearise_rows(self, coefficients: Array) -> Dense:
        """The part of `linearise` that the rows give, over the coefficients."""
        if self.noise.is_normal or self._working_tape is None:
            return Dense(*self.noise.linearise(self.model, self.rows, coefficients))
        rows, size = self.rows, self.model.size

        def reduced(how: int) -> tuple[Array, float]:
            work = partial(self._run_tape, coefficients, how)
            return rows.fold(work, partial(_merged, how), most_rows(size))

        # As for least squares, products are faster than QR, and serve if they keep enough digits.
        if rows.n > _FEW_ROWS:
            matrix, deviance = reduced(ONLY_MULTIPLY)
        if rows.n <= _FEW_ROWS or not factorise(matrix, np.empty(size), LEAST_PIVOT):
            matrix, deviance = reduced(ONLY_LINEARISE)
        return Dense(Triangle(matrix, rows.n), deviance)

    def minimise(
        self,
        box: Box,
        tolerance: float = TOLERANCE,
        *,
        is_near: bool = False,
        iterations: int = ITERATIONS,
    ) -> Optimum:
        """The optimum nearest to `box.start`. It has a `Local`, or with groups their arrow.

        Many rows are approached through a sample, unless the start `is_near` already.
        """
        model, rows, noise = self.model, self.rows, self.noise
        is_bare = self.penalty is None and self.change is None and noise.is_independent
        limits: dict[str, Any]
        if (is_bare and model.groups) or model.random:
            limits = {"tolerance": tolerance, "iterations": iterations}
            return minimise(self.linearise_groups, box, magnitude=self._magnitude, **limits)
        is_few = rows.n <= min(_FEW_ROWS, _FEW_PRODUCTS // (model.size + 1) ** 2)
        if is_bare and noise.is_least_squares:
            if (is_few and rows.in_memory) if model.program else not model.is_linear:
                return self._as_batch_of_one(box, tolerance, iterations)
        elif is_bare and is_few and self._working_tape is not None:
            backend, data = CompiledBackend(model, box, noise), _readings(rows.held())
            found = backend.descend(data, box.start[None], iterations, tolerance)
            return _optimum(Local(found, backend.columns, 0))
        is_far = rows.n > _FEW_ROWS and not is_near and tolerance < _BIG_TOLERANCE
        if is_bare and is_far and model.is_pointwise:
            box = self._approach(box)
        linear = np.zeros(len(box.start), bool)
        if is_bare and noise.is_least_squares and model.program:
            linear = model.program.linear_among(box.free)
        tolerance = tolerance if is_few else max(tolerance, _BIG_TOLERANCE)
        limits = {"tolerance": tolerance, "iterations": iterations, "magnitude": self._magnitude}
        best = minimise(self.linearise, box, linear=linear, **limits)
        columns = np.concatenate([np.flatnonzero(linear), np.flatnonzero(box.free & ~linear)])
        triangle = best.local.triangle
        if columns.tolist() != list(range(len(linear))):
            with np.errstate(all="ignore"):
                triangle = triangle.transformed(np.eye(len(linear))[:, columns])
        report = np.array([report_of(best, triangle.n, 0.0, self._magnitude)])
        found = Descents(best.point[None], triangle.matrix[None], report)
        return best._replace(local=Local(found, columns, int(linear.sum())))

    def linearise_groups(self, point: Array) -> Quadratic:
        """`linearise` as a block-arrow triangle, whose cost is linear in the number of groups."""
        if self.noise.is_least_squares:
            return Structured(self.parts.linearise(point, self.penalty))
        curve = partial(curve_of, self.model, point)
        rows, deviance = self.noise.newton_rows(self.rows.held(), curve)
        arrow = GroupRows(self.model, rows).linearise(point, self.penalty)
        if (
            deviance is not None and self.penalty is not None
        ):  # A penalty's rows follow those of the data.
            deviance += np.square(arrow.stack[:, -len(self.penalty) :, -1]).sum()
        return Structured(arrow, deviance)

    @cached_property
    def parts(self) -> GroupRows:
        return GroupRows(self.model, self.rows.held())

    def _as_batch_of_one(self, box: Box, tolerance: float, iterations: int) -> Optimum:
        rows, starts = self.rows.held(), box.start[None]
        backend = backend_for(self.model, box, rows.x, starts)
        found = backend.from_starts(as_curve(rows), starts, tolerance, iterations)
        if rows.sigma is not None:
            found.triangles[:] /= rows.sigma
            found.rss[:] /= rows.sigma**2
            found.magnitude[:] /= rows.sigma
        return _optimum(Local(found, backend.columns, backend.linear))

    def _approach(self, box: Box) -> Box:
        """Start from a sample's optimum, unless the sample may have missed a narrow feature."""
        sample = Objective(self.model, some := self.rows.sample(_PILOT_ROWS), self.noise)
        pilot, before = sample.minimise(box, 1e-2), sample.linearise(box.start).objective
        margin = (50 + 5 * self.model.size) / sample.rows.n
        if not before > pilot.objective * (1 + margin):
            return box
        # A parameter rests on too few rows if one of them has over a fifth of its summed slopes.
        with np.errstate(all="ignore"):
            slopes = np.abs([self.model.jacobian(some.x, p) for p in (box.start, pilot.point)])
            is_seen = (5 * slopes.max(axis=2) <= slopes.sum(axis=2))[:, box.free].all()
        return box.starting(pilot.point) if is_seen else box

    @cached_property
    def _magnitude(self) -> float:
        """About the length of the weighted y, where that limits the objective's digits."""
        rows, largest = self.rows, max(map(abs, self.rows.y_range))
        if not self.noise.is_least_squares or largest == math.inf:
            return 0.0
        if rows.sigma_per_row:
            if not rows.in_memory:
                return 0.0
            some = rows.sample(_PILOT_ROWS)
            return float(np.linalg.norm(some.y / some.sigmas)) * math.sqrt(rows.n / some.n)
        return largest * math.sqrt(rows.n) / (rows.sigma or 1.0)

    @cached_property
    def _working_tape(self) -> Any:
        plan = self.noise.compiled(self.model, np.ones(self.model.size, bool))
        return plan and plan.tape

    def _run_tape(self, coefficients: Array, how: int, rows: Rows) -> tuple[Array, float]:
        columns = rows.x, rows.y, np.broadcast_to(rows.errors, rows.n)
        return self._working_tape.reduce(columns, coefficients, how, with_readings)


def _readings(rows: Rows) -> Data:
    return with_readings(rows.x.reshape(rows.n, -1), rows.y[None], rows.errors)


def _optimum(local: Local) -> Optimum:
    report = local.found.report
    return Optimum(
        local.found.points[0], report.item(RSS), local, report.item(OUTCOME) == CONVERGED
    )


def _merged(how: int, first: tuple[Array, float], last: tuple[Array, float]) -> tuple[Array, float]:
    if how == ONLY_MULTIPLY:
        return first[0] + last[0], first[1] + last[1]
    return Triangle(first[0], 0).merge(Triangle(last[0], 0)).matrix, first[1] + last[1]
