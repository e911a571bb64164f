"""One least-squares descent from a start, by the fastest route for the model and the rows."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from curvewise.data.source import Source
from curvewise.data.triangle import Triangle
from curvewise.kernels.arrays import Array
from curvewise.kernels.levenberg import CONVERGED
from curvewise.models.base import Model
from curvewise.models.basis import Basis
from curvewise.models.formula.model import Formula, as_curve
from curvewise.solvers.constraints import Box
from curvewise.solvers.engines import engine_for
from curvewise.solvers.levenberg import ITERATIONS, TOLERANCE, Optimum, minimise
from curvewise.solvers.reduction import reduce

# Up to this many products in one pass, a whole descent is short enough for one kernel call.
_SMALL = 1 << 19
_PILOT_ROWS = 4096
# With many rows, standard errors are so small that this share of one is all the digits.
_BIG_TOLERANCE = 1e-7


class Local(NamedTuple):
    """The triangle at an optimum, over the free parameters `columns`. The first are `linear`."""

    triangle: Triangle
    columns: Any
    linear: int


def descend(model: Model, rows: Source, box: Box, tolerance: float = TOLERANCE) -> Optimum:
    """The optimum nearest to `box.start`. Its point is in parameters, and it has a `Local`."""
    if isinstance(model, Basis):
        triangle = reduce(model, rows).dense()
        triangle = triangle.transformed(model.to_coefficients(np.eye(model.size)))
        return _driven(lambda point: triangle.shifted(-point), box, box.free, rows, tolerance)
    if not isinstance(model, Formula):
        return _at_once(model, rows.held(), box, tolerance)
    if rows.in_memory and rows.n * (model.size + 1) ** 2 <= _SMALL:
        return _at_once(model, rows, box, tolerance)
    linearise = partial(model.linearise, rows)
    if rows.n > 8 * _PILOT_ROWS and tolerance <= TOLERANCE:
        pilot = _at_once(model, rows.sample(_PILOT_ROWS), box, 1e-2).point
        # The sample may have missed a narrow feature, and wandered off.
        box, linearise = _better_start(linearise, box, pilot)
    linear = model.program.linear_among(box.free)
    return _driven(linearise, box, linear, rows, max(tolerance, _BIG_TOLERANCE))


def magnitude_of(rows: Source) -> float:
    """About the size of one weighted y, or 0 where each row has its own sigma."""
    largest = max(map(abs, rows.y_range))
    return 0.0 if rows.sigma_per_row or largest == math.inf else largest / (rows.sigma or 1.0)


def _at_once(model: Model, rows: Any, box: Box, tolerance: float) -> Optimum:
    starts = box.start[None]
    engine = engine_for(model, box, rows.x, starts)
    points, triangles, report = engine.descend(as_curve(rows), starts, ITERATIONS, tolerance)
    rss, outcome, *_ = report[0].tolist()
    triangle = Triangle(triangles[0], rows.n)
    if rows.sigma is not None:
        triangle, rss = triangle.scaled(1 / rows.sigma), rss / rows.sigma**2
    local = Local(triangle, engine.columns, engine.linear)
    return Optimum(points[0], rss, local, outcome == CONVERGED)


def _better_start(linearise: Any, box: Box, other: Array) -> tuple[Box, Any]:
    """The box with the better of two starts, and a `linearise` that remembers its triangle."""
    tried = [(point, linearise(point)) for point in (other, box.start)]
    start, known = min(tried, key=lambda pair: np.nan_to_num(pair[1].rss(0 * other), nan=math.inf))
    return box.starting(start), lambda point: known if (point == start).all() else linearise(point)


def _driven(linearise: Any, box: Box, linear: Any, rows: Source, tolerance: float) -> Optimum:
    magnitude = magnitude_of(rows) * math.sqrt(rows.n)
    found = minimise(linearise, box, linear=linear, tolerance=tolerance, magnitude=magnitude)
    columns = np.r_[np.flatnonzero(linear), np.flatnonzero(box.free & ~linear)]
    with np.errstate(all="ignore"):
        triangle = found.local.triangle.transformed(np.eye(len(linear))[:, columns])
    return found._replace(local=Local(triangle, columns, int(linear.sum())))
