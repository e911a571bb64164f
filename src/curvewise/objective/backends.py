"""Many small descents at once: of one curve from many starts, or of many curves."""

import copy
import math
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from curvewise.data.rows import Rows
from curvewise.kernels import formula_fits as kernel
from curvewise.kernels.arrays import Array
from curvewise.kernels.levenberg import CONVERGED
from curvewise.likelihoods.base import GAUSSIAN, Likelihood
from curvewise.linalg.triangle import Triangle
from curvewise.models.base import Model
from curvewise.objective.levenberg import ITERATIONS, Dense, Optimum, minimise
from curvewise.regression.constraints import Box

# x is `(m, n, k)`, and y and the sigmas are `(m, n)`, or `(1, 0)` for none. m may be 1 for all.
Data = tuple[Array, Array, Array]
NO_SIGMAS = np.empty((1, 0))

_ONE_STEP = 1e100


class Descents(NamedTuple):
    """For each job: its last point, its triangle over the backend's `columns`, and its report."""

    points: Array
    triangles: Array
    report: Array

    @property
    def rss(self) -> Array:
        """Infinite where the curve was undefined at the start."""
        return self.report[:, kernel.RSS]

    @property
    def converged(self) -> NDArray[np.bool_]:
        return self.report[:, kernel.OUTCOME] == CONVERGED

    @property
    def n(self) -> Array:
        return self.report[:, kernel.COUNT]

    @property
    def magnitude(self) -> Array:
        """The length of the weighted y."""
        return self.report[:, kernel.Y_LENGTH]

    @property
    def doubt(self) -> Array:
        """The correlation of neighbouring residuals, in its own standard deviations.

        It is large for a job that did not converge, and NaN for one with nothing to gain.
        """
        return self.report[:, kernel.DOUBT]

    def beats(self, rss: Array) -> NDArray[np.bool_]:
        """Where the residual sum is lower than `rss`, by more than one optimum's would vary."""
        return self.rss < rss * (1 - 0.01 / np.maximum(self.n, 1))

    def improve(self, jobs: NDArray[np.intp], others: "Descents") -> None:
        """Take the `others` in place of these jobs, wherever they are better."""
        better = others.beats(self.rss[jobs])
        for old, new in zip(self, others, strict=True):
            old[jobs[better]] = new[better]


class Backend:
    """Moves the free parameters, `columns`, of which the first `linear` enter linearly."""

    model: Any
    box: Box
    columns: NDArray[np.intp]
    linear: int

    def descend(self, data: Data, points: Array, iterations: int, tolerance: float) -> Descents:
        return self._run(data, points, len(self.columns), iterations, tolerance)

    def from_starts(
        self, data: Data, starts: Array, tolerance: float, iterations: int = ITERATIONS
    ) -> Descents:
        """`descend` from a user's starts, by a second path wherever the first is in doubt.

        Solving for the linear parameters on the way follows narrow valleys, but it can also turn
        a peak upside down before that has found its place.
        """
        found = self.descend(data, starts, iterations, tolerance)
        if 0 < self.linear < len(self.columns) and (
            len(jobs := found.report[:, kernel.PROJECTED].nonzero()[0])
        ):
            # With more ways to bend, even a wrong optimum can leave residuals like noise.
            if len(self.columns) - self.linear <= 2 and is_in_order(data[0]):
                jobs = jobs[~((found.doubt < 1.5) & (found.n > 20))[jobs]]
            if len(jobs):
                plain = copy.copy(self)
                plain.linear = 0
                again = plain.descend(some_of(data, jobs), starts[jobs], iterations, tolerance)
                again.rss[~again.converged] = math.inf
                # Of two mirror images, the one nearer the start keeps the user's meanings.
                first = Descents(*(array[jobs] for array in found))
                gain = _distances(first.points, starts[jobs]) - _distances(
                    again.points, starts[jobs]
                )
                found.rss[jobs[(gain > 0.1) & again.converged & ~first.beats(again.rss)]] = math.inf
                found.improve(jobs, again)
        return found

    def project(self, data: Data, points: Array, *, exactly: bool = False) -> Descents:
        """Solve for the linear parameters alone."""
        return self._run(data, points, self.linear, *((3, 1e-4) if exactly else (0, _ONE_STEP)))

    def values(self, x: Array, points: Array, count: int = 1) -> Array:
        """The curve and its derivatives in the first `count - 1` columns: `(points, count, n)`."""
        raise NotImplementedError

    def _run(
        self, data: Data, points: Array, size: int, iterations: int, tolerance: float
    ) -> Descents:
        raise NotImplementedError


class CompiledBackend(Backend):
    """The compiled backend. Under a `noise` that is not normal it takes `with_readings` data."""

    def __init__(self, model: Model, box: Box, noise: Likelihood = GAUSSIAN) -> None:
        self.model, self.box, self.plan = model, box, noise.compiled(model, box.lower < box.upper)
        self.columns, self.linear = self.plan.order[: self.plan.size], self.plan.linear

    def values(self, x: Array, points: Array, count: int = 1) -> Array:
        return self.plan.tape.evaluate(x, points.take(self.plan.order, 1), count)

    def _run(
        self, data: Data, points: Array, size: int, iterations: int, tolerance: float
    ) -> Descents:
        plan, points = self.plan, np.array(points, order="C")
        triangles = np.empty((len(points), size + 1, size + 1))
        found = Descents(points, triangles, np.empty((len(points), kernel.REPORT_SIZE)))
        bounds = plan.order, self.box.lower, self.box.upper
        tape = plan.tape.linearising(size, len(points) * data[1].shape[1], data[2])
        room = kernel.room_for(tape.layout, size, data[0], len(points))
        given: Any = *tape, *data, *bounds, self.linear, iterations, tolerance, *room, *found
        kernel.descend(*given)
        return found


class PythonBackend(Backend):
    """For a model that only Python can compute. Its linear parameters are found by trial."""

    def __init__(self, model: Model, box: Box, x: Array, points: Array) -> None:
        self.model, self.box = model, box
        tried = box.free & (model.structure.trajectory is None)
        if (sketch := model.structure.sketch) is not None:
            linear = np.flatnonzero(sketch.linear_among(box.free)).tolist()
        else:
            linear = _linear_by_trial(model, x, points, np.flatnonzero(tried))
        others = [j for j in np.flatnonzero(box.free) if j not in linear]
        self.columns, self.linear = np.array(linear + others, int), len(linear)

    def values(self, x: Array, points: Array, count: int = 1) -> Array:
        x = x[:, 0] if x.shape[1:] == (1,) else x
        return np.array([self._block(x, point, count - 1) for point in points])

    def _block(self, x: Array, point: Array, size: int) -> Array:
        return self.model.value_and_columns(x, point, self.columns[:size])

    def _run(
        self, data: Data, points: Array, size: int, iterations: int, tolerance: float
    ) -> Descents:
        triangles = np.zeros((len(points), size + 1, size + 1))
        found = Descents(points.copy(), triangles, np.zeros((len(points), kernel.REPORT_SIZE)))
        columns = self.columns[:size]
        for job, point in enumerate(found.points):
            rows = rows_of(data, job)
            linearise = partial(self._linearise, rows, point, columns)
            if not rows.n:
                found.report[job, kernel.RSS] = math.inf
                continue
            magnitude = float(np.linalg.norm(rows.y / rows.errors))
            with np.errstate(all="ignore"):
                if iterations == kernel.ONLY_LINEARISE:
                    local = linearise(point[columns])
                    optimum = Optimum(point[columns], local.rss, local)
                else:
                    optimum = minimise(
                        linearise,
                        Box(point[columns], self.box.lower[columns], self.box.upper[columns]),
                        linear=np.arange(size) < self.linear,
                        tolerance=max(tolerance, self.model.precision),
                        iterations=iterations,
                        magnitude=magnitude,
                    )
                point[columns], triangles[job] = optimum.point, optimum.local.triangle.matrix
                serial = 0.0
                if iterations > 0:
                    gaps = (rows.y - self.model.evaluate(rows.x, point)) / rows.errors
                    serial = gaps[1:] @ gaps[:-1] / (gaps @ gaps)
            found.report[job] = report_of(optimum, rows.n, serial * math.sqrt(rows.n), magnitude)
        found.doubt[found.n <= size] = math.nan
        return found

    def _linearise(
        self, rows: Rows, point: Array, columns: NDArray[np.intp], values: Array
    ) -> Dense:
        point = point.copy()
        point[columns] = values
        block = self._block(rows.x, point, len(columns))
        return Dense(Triangle.of_block(np.vstack([block[1:], rows.y - block[0]]) / rows.errors))


def backend_for(model: Model, box: Box, x: Array, points: Array) -> Backend:
    """`points` are some at which a model that is not a formula may be tried on x."""
    if model.program is not None:
        return CompiledBackend(model, box)
    return PythonBackend(model, box, x, points)


def report_of(optimum: Optimum, n: int, doubt: float, magnitude: float) -> tuple[float, ...]:
    """What the kernel would have reported."""
    doubt = doubt if optimum.converged else kernel.UNSETTLED
    return optimum.objective, CONVERGED * optimum.converged, n, doubt, magnitude, 1.0


def with_readings(x: Array, y: Array, sigmas: Any) -> Data:
    """The data for a likelihood's tape, which reads y and sigma as columns and aims at zero."""
    columns = np.empty((*y.shape, x.shape[-1] + 2))
    columns[..., :-2], columns[..., -2], columns[..., -1] = x, y, sigmas
    return columns, np.zeros((1, y.shape[1])), NO_SIGMAS


def is_present(data: Data) -> Any:
    """Which rows have no NaN, of one job or of each."""
    x, y, sigmas = data
    return ~(np.isnan(y + sigmas if sigmas.size else y) | np.isnan(x).any(axis=-1))


def rows_of(data: Data, job: int) -> Rows:
    """The rows of one job that have no NaN."""
    x, y, sigmas = (array[min(job, len(array) - 1)] for array in data)
    kept = is_present((x, y, sigmas))
    rows = Rows(x[kept, 0] if x.shape[1] == 1 else x[kept], y[kept])
    return rows.replace(columns=x.shape[1], sigmas=sigmas[kept] if len(sigmas) else sigmas)


def is_in_order(x: Array) -> bool:
    return not (x[:, 1:, 0] < x[:, :-1, 0]).any()


def some_of(data: Data, jobs: slice | list[int] | NDArray[np.intp]) -> Data:
    x, y, sigmas = (array if len(array) == 1 else array[jobs] for array in data)
    return x, y, sigmas


def _distances(points: Array, starts: Array) -> Array:
    """Free of units: each parameter adds from 0 to 1."""
    sizes = np.abs(points) + np.abs(starts)
    return (np.abs(points - starts) / np.where(sizes > 0, sizes, 1.0)).sum(axis=1)


def _linear_by_trial(model: Model, x: Array, points: Array, free: NDArray[np.intp]) -> list[int]:
    """Parameters that move the curve along a straight line, at the first few usable points."""

    def bend(point: Array, moved: list[int]) -> float:
        step = np.zeros(len(point))
        step[moved] = np.where(point[moved], point[moved], 1.0) * (0.6 + 0.3 * np.cos(moved))
        first, second, third = (model.evaluate(x, point + k * step) for k in range(3))
        change = np.abs(third - first).max()
        if not 1e-5 * np.abs(first).max() < change < math.inf:
            return math.nan
        return float(np.abs(first - 2 * second + third).max() / change)

    linear: list[int] = []
    with np.errstate(all="ignore"):
        for j in free:
            bends = (max(bend(point, [j]), bend(point, [*linear, j])) for point in points)
            telling = list(islice(filter(math.isfinite, bends), 5))
            if telling and max(telling) < 1e-9:
                linear.append(int(j))
    return linear
